//! Pictures of a network: a graph when it is small, a heat map when it is large, and a floor plan for radio.

use std::f64::consts::TAU;

use laglab_node::Point;
use plotters::style::RGBColor;
use plotters::style::text_anchor::HPos;

use super::chart::{Colour, Content, FAINT, Figure, INK, Shape, WIDTH, colour};
use crate::network::{Host, Radio};
use crate::text::clipped;
use crate::units::round;

/// More hosts than this are drawn as a heat map.
pub const GRAPH_HOSTS: usize = 8;
/// A heat map has at most this many cells a side; beyond it, each is the mean of a block.
const MAX_CELLS: usize = 60;
const GREY: Colour = RGBColor(110, 110, 110);

/// One directed pair.
pub struct Edge {
    pub from: Host,
    pub to: Host,
    /// The direct link's delay in ms and loss in percent.
    pub direct: Option<(f64, f64)>,
    /// The path to show, and the latency along it.
    pub via: Vec<Host>,
    pub latency_ms: Option<f64>,
}

/// `darkest_ms` is shared between maps, so that their shades compare.
pub fn network(
    name: String,
    title: String,
    hosts: &[String],
    edges: &[Edge],
    tint: Colour,
    darkest_ms: f64,
) -> Figure {
    let (caption, content) = if hosts.len() <= GRAPH_HOSTS {
        (
            "Links with their one-way delay and loss at time zero. Coloured lines are paths through a relay; a dashed link is one that they avoid.",
            graph(hosts, edges, tint),
        )
    } else {
        (
            "One-way latency from each row's host to each column's. A dot marks a path through a relay; grey means none.",
            heat_map(hosts, edges, darkest_ms),
        )
    };
    Figure {
        name,
        title,
        caption: caption.into(),
        content,
    }
}

fn xy(point: Point) -> (f64, f64) {
    (point.x, point.y)
}

fn graph(hosts: &[String], edges: &[Edge], tint: Colour) -> Content {
    let centre = Point::new(
        f64::from(WIDTH) / 2.0,
        if hosts.len() == 3 { 245.0 } else { 215.0 },
    );
    let around = |host: Host, radius: f64| {
        // Anticlockwise, ending at the top; two hosts stand side by side.
        let turn =
            (host + 1) as f64 / hosts.len() as f64 + if hosts.len() == 2 { 0.25 } else { 0.0 };
        Point::new(
            centre.x - 1.35 * radius * (TAU * turn).sin(),
            centre.y - radius * (TAU * turn).cos(),
        )
    };
    let place = |host| around(host, 140.0);
    let (mut shapes, mut labels) = (Vec::new(), Vec::new());
    for edge in edges {
        let back = edges
            .iter()
            .find(|other| (other.to, other.from) == (edge.from, edge.to));
        let Some(link) = edge
            .direct
            .filter(|_| edge.from < edge.to || back.is_none_or(|back| back.direct.is_none()))
        else {
            continue;
        };
        let (a, b) = (place(edge.from), place(edge.to));
        let avoided = !edge.via.is_empty() && back.is_none_or(|back| !back.via.is_empty());
        let dashes = (0..if avoided { 15 } else { 1 }).map(|dash| {
            if avoided {
                [0.0, 0.5].map(|end| (f64::from(dash) + end + 0.25) / 15.0)
            } else {
                [0.0, 1.0]
            }
        });
        shapes.extend(
            dashes.map(|ends| {
                Shape::Line(ends.map(|share| xy(a.towards(b, share))).into(), FAINT, 2)
            }),
        );
        let both = |figure: fn((f64, f64)) -> f64| match back
            .and_then(|back| back.direct)
            .map(figure)
            .filter(|&other| round(other) != round(figure(link)))
        {
            Some(other) => format!("{}/{}", round(figure(link)), round(other)),
            None => round(figure(link)),
        };
        let loss = if link.1 > 0.005
            || back
                .and_then(|back| back.direct)
                .is_some_and(|it| it.1 > 0.005)
        {
            format!(", {}%", both(|it| it.1))
        } else {
            String::new()
        };
        if hosts.len() <= 5 || avoided {
            let (text, at) = (
                format!("{} ms{loss}", both(|it| it.0)),
                a.towards(b, if hosts.len() > 3 { 0.36 } else { 0.5 }),
            );
            let half = text.len() as f64 * 3.7 + 3.0;
            labels.extend([
                Shape::Block(
                    (at.x - half, at.y - 9.0),
                    (at.x + half, at.y + 9.0),
                    RGBColor(255, 255, 255),
                ),
                Shape::Text(xy(at), text, HPos::Center, 15, INK),
            ]);
        }
    }
    let mut detours: Vec<Vec<Host>> = edges
        .iter()
        .filter(|edge| !edge.via.is_empty())
        .map(|edge| [&[edge.from][..], &edge.via, &[edge.to]].concat())
        .collect();
    detours
        .iter_mut()
        .filter(|path| path[0] > path[path.len() - 1])
        .for_each(|path| path.reverse());
    detours.sort();
    detours.dedup();
    for (index, path) in detours.iter().enumerate() {
        let radius = if hosts.len() == 3 { 95.0 } else { 132.0 } - 5.0 * (index % 5) as f64;
        shapes.push(Shape::Line(
            path.iter().map(|&host| xy(around(host, radius))).collect(),
            tint,
            3,
        ));
    }
    shapes.append(&mut labels);
    for (host, name) in hosts.iter().enumerate() {
        let outside = around(host, 162.0);
        let side = match outside.x - centre.x {
            ..-60.0 => HPos::Right,
            60.0.. => HPos::Left,
            _ => HPos::Center,
        };
        shapes.extend([
            Shape::Dot(xy(place(host)), 9, INK),
            Shape::Text(xy(outside), clipped(name, 12), side, 18, INK),
        ]);
    }
    Content::Drawing(shapes, 400)
}

fn shade(share: f64) -> Colour {
    let mix = |light: f64, dark: f64| (light + (dark - light) * share.clamp(0.0, 1.0)) as u8;
    RGBColor(mix(255.0, 140.0), mix(247.0, 30.0), mix(215.0, 20.0))
}

fn heat_map(hosts: &[String], edges: &[Edge], darkest_ms: f64) -> Content {
    let (block, (left, top, side)) = (hosts.len().div_ceil(MAX_CELLS), (130.0, 44.0, 380.0));
    let count = hosts.len().div_ceil(block);
    let (cell, mut sums) = (side / count as f64, vec![(0.0, 0, false); count * count]);
    for edge in edges {
        let sum = &mut sums[edge.from / block * count + edge.to / block];
        *sum = (
            sum.0 + edge.latency_ms.unwrap_or(0.0),
            sum.1 + u32::from(edge.latency_ms.is_some()),
            sum.2 || !edge.via.is_empty(),
        );
    }
    let mut shapes = Vec::new();
    for (index, (sum, known, relayed)) in sums.into_iter().enumerate() {
        let (x, y) = (
            left + (index % count) as f64 * cell,
            top + (index / count) as f64 * cell,
        );
        shapes.push(Shape::Block(
            (x, y),
            (x + cell, y + cell),
            if known == 0 {
                FAINT
            } else {
                shade(sum / f64::from(known) / darkest_ms)
            },
        ));
        shapes.extend((relayed && block == 1).then(|| {
            Shape::Dot(
                (x + cell / 2.0, y + cell / 2.0),
                (cell / 7.0).max(1.0) as u32,
                colour(1),
            )
        }));
    }
    for row in (0..count).step_by(count.div_ceil(24)) {
        shapes.push(Shape::Text(
            (left - 6.0, top + (row as f64 + 0.5) * cell),
            clipped(&hosts[row * block], 16),
            HPos::Right,
            13,
            INK,
        ));
    }
    shapes.push(Shape::Text(
        (left + side / 2.0, top + side + 14.0),
        "receivers, in the same order".into(),
        HPos::Center,
        14,
        GREY,
    ));
    for step in 0..20 {
        let y = top + side - f64::from(step + 1) * side / 20.0;
        shapes.push(Shape::Block(
            (left + side + 20.0, y),
            (left + side + 36.0, y + side / 20.0),
            shade((f64::from(step) + 0.5) / 20.0),
        ));
    }
    let scale = |share: f64| {
        Shape::Text(
            (left + side + 42.0, top + side * (1.0 - share)),
            format!("{} ms", round(darkest_ms * share)),
            HPos::Left,
            14,
            INK,
        )
    };
    shapes.extend([0.0, 0.5, 1.0].map(scale));
    Content::Drawing(shapes, 452)
}

pub fn floor_plan(hosts: &[String], radio: &Radio, seconds: f64) -> Figure {
    let walked = |host: usize| -> Vec<(f64, Point)> {
        let track = &radio.tracks[host];
        track
            .points()
            .iter()
            .copied()
            .filter(|point| point.0 < seconds)
            .take(200)
            .chain([(seconds, track.at(seconds))])
            .collect()
    };
    let all: Vec<_> = (0..radio.tracks.len())
        .flat_map(walked)
        .map(|point| point.1)
        .chain(radio.walls.iter().flat_map(|wall| [wall.from, wall.to]))
        .collect();
    let bound = |pick: fn(f64, f64) -> f64| {
        all.iter()
            .copied()
            .reduce(|a, b| Point::new(pick(a.x, b.x), pick(a.y, b.y)))
            .unwrap_or_default()
    };
    let (low, high) = (bound(f64::min), bound(f64::max));
    let scale = (440.0 / (high.x - low.x).max(1.0)).min(290.0 / (high.y - low.y).max(1.0));
    let middle = low.towards(high, 0.5);
    let at = |point: Point| {
        (
            300.0 + (point.x - middle.x) * scale,
            205.0 - (point.y - middle.y) * scale,
        )
    };
    let mut shapes: Vec<_> = radio
        .walls
        .iter()
        .map(|wall| Shape::Line(vec![at(wall.from), at(wall.to)], GREY, 5))
        .collect();
    for (host, name) in hosts.iter().enumerate().take(radio.tracks.len()) {
        let track = walked(host);
        shapes.push(Shape::Line(
            track.iter().map(|point| at(point.1)).collect(),
            colour(host),
            2,
        ));
        for stay in track.chunk_by(|a, b| a.1 == b.1).filter(|stay| {
            stay[0].1 != track[0].1 && track.len() < 12 && hosts.len() <= GRAPH_HOSTS
        }) {
            let ((x, y), (first, last)) = (at(stay[0].1), (stay[0].0, stay[stay.len() - 1].0));
            let when = if last > first {
                format!("{first:.0} to {last:.0} s")
            } else {
                format!("{first:.0} s")
            };
            shapes.extend([
                Shape::Dot((x, y), 4, colour(host)),
                Shape::Text((x + 10.0, y), when, HPos::Left, 14, colour(host)),
            ]);
        }
        let (x, y) = at(track[0].1);
        shapes.extend([
            Shape::Dot((x, y), 8, colour(host)),
            Shape::Text((x + 12.0, y - 10.0), clipped(name, 14), HPos::Left, 18, INK),
        ]);
    }
    let metres = 10_f64.powf((150.0 / scale).log10().floor());
    shapes.extend([
        Shape::Line(vec![(20.0, 384.0), (20.0 + metres * scale, 384.0)], INK, 2),
        Shape::Text(
            (28.0 + metres * scale, 384.0),
            format!("{metres} m"),
            HPos::Left,
            14,
            INK,
        ),
    ]);
    let caption = "Where each host starts and walks. Grey bars are walls.".into();
    Figure {
        name: "floor-plan".into(),
        title: "Floor plan".into(),
        caption,
        content: Content::Drawing(shapes, 400),
    }
}
