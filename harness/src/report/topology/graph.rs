//! A few hosts in a ring, with their links and the paths that go round them.

use std::collections::BTreeSet;
use std::f64::consts::TAU;

use super::{DirectLink, Edge};
use crate::network::Host;
use crate::report::draw::{Anchor, Colour, Drawing, Point, Shape, Stroke, Text, Tip, text};
use crate::units::round;

pub const WIDTH: f64 = 340.0;
pub const HEIGHT: f64 = 240.0;
/// Half the ring's width and height.
const REACH: Point = Point { x: 118.0, y: 88.0 };
/// With more hosts, only the lossy links and those that paths avoid have labels.
const MOST_HOSTS_LABELLED: usize = 4;
const NAME_ROOM: f64 = 96.0;
const LEAST_LOSS_PCT: f64 = 0.005;
const HEAVY_LOSS_PCT: f64 = 10.0;

/// Anticlockwise, ending at the top. `scale` is 1 on the ring.
pub fn place(host: Host, hosts: usize, scale: f64) -> Point {
    // Two hosts stand side by side, and a triangle is moved down to look centred.
    let (start, drop) = match hosts {
        2 => (0.25, 0.0),
        3 => (0.0, REACH.y / 4.0),
        _ => (0.0, 0.0),
    };
    let angle = TAU * (start + (host + 1) as f64 / hosts as f64);

    Point::new(
        WIDTH / 2.0 - scale * REACH.x * angle.sin(),
        HEIGHT / 2.0 + drop - scale * REACH.y * angle.cos(),
    )
}

/// The two directions between two hosts.
struct Link<'a> {
    forth: &'a Edge,
    back: Option<&'a Edge>,
}

pub fn draw(hosts: &[String], edges: &[Edge], tint: Colour) -> Drawing {
    let mut drawing = Drawing::new(WIDTH, HEIGHT);
    let mut labels = Vec::new();
    let mut tips = Vec::new();

    for link in links(edges) {
        let ends = [link.forth.from, link.forth.to];
        let [from, to] = ends.map(|host| place(host, hosts.len(), 1.0));
        drawing.add(Shape::line([from, to], link.stroke()));

        // The middles of a ring's diameters coincide.
        let is_diameter = hosts.len() > 3 && 2 * ends[0].abs_diff(ends[1]) == hosts.len();
        let at = from.towards(to, if is_diameter { 0.3 } else { 0.5 });
        let label = link.label();
        tips.push(Tip {
            at,
            text: format!("{} to {}: {label}", hosts[ends[0]], hosts[ends[1]]),
        });
        if hosts.len() <= MOST_HOSTS_LABELLED || link.is_avoided() || link.is_lossy() {
            let width = text::width(&label, text::SMALL) + 4.0;
            labels.push(Shape::block(at, width, text::SMALL + 4.0, Colour::Paper));
            labels.push(
                Text::new(at, label, Anchor::Middle)
                    .sized(text::SMALL)
                    .into(),
            );
        }
    }

    for (index, path) in detours(edges).into_iter().enumerate() {
        let outermost = if hosts.len() == 3 { 0.55 } else { 0.92 };
        let scale = outermost - 0.04 * (index % 5) as f64;
        let points = path.into_iter().map(|host| place(host, hosts.len(), scale));
        drawing.add(Shape::line(
            Vec::from_iter(points),
            Stroke::solid(tint, 2.5),
        ));
    }

    drawing.add(Shape::Series {
        label: String::new(),
        shapes: labels,
        tips,
    });
    draw_hosts(hosts, &mut drawing);
    drawing
}

fn draw_hosts(hosts: &[String], drawing: &mut Drawing) {
    for (host, name) in hosts.iter().enumerate() {
        let at = place(host, hosts.len(), 1.0);
        drawing.add(Shape::dot(at, 5.0, Colour::Ink));

        let is_high = at.y < HEIGHT / 2.0 + 1.0;
        let beside = Point::new(at.x, at.y + if is_high { -15.0 } else { 15.0 });
        let name = text::fitted(name, text::SIZE, NAME_ROOM);
        drawing.add(Text::new(beside, name, Anchor::Middle));
    }
}

fn links(edges: &[Edge]) -> impl Iterator<Item = Link<'_>> {
    let direct = || edges.iter().filter(|edge| edge.direct.is_some());
    direct().filter_map(move |forth| {
        let back = direct().find(|it| it.from == forth.to && it.to == forth.from);
        (forth.from < forth.to || back.is_none()).then_some(Link { forth, back })
    })
}

/// The paths through relays. A path and its reverse are one.
fn detours(edges: &[Edge]) -> BTreeSet<Vec<Host>> {
    let path = |edge: &Edge| {
        let mut path = [&[edge.from][..], &edge.via, &[edge.to]].concat();
        if edge.from > edge.to {
            path.reverse();
        }
        path
    };
    edges
        .iter()
        .filter(|it| !it.via.is_empty())
        .map(path)
        .collect()
}

impl Link<'_> {
    fn is_avoided(&self) -> bool {
        !self.forth.via.is_empty() && self.back.is_none_or(|back| !back.via.is_empty())
    }

    fn is_lossy(&self) -> bool {
        self.directions()
            .any(|link| link.loss_pct >= HEAVY_LOSS_PCT)
    }

    fn directions(&self) -> impl Iterator<Item = DirectLink> {
        let edges = [Some(self.forth), self.back].into_iter().flatten();
        edges.filter_map(|edge| edge.direct)
    }

    fn stroke(&self) -> Stroke {
        match self.is_avoided() {
            true => Stroke::dashed(Colour::Faint, 1.5),
            false => Stroke::solid(Colour::Faint, 1.5),
        }
    }

    /// As `20.0 ms`, or `20.0/35.0 ms, 2.00% lost` where the two directions differ in delay.
    fn label(&self) -> String {
        let directions = Vec::from_iter(self.directions());
        let show = |figure: fn(&DirectLink) -> f64| {
            let mut shown = Vec::from_iter(directions.iter().map(|it| round(figure(it))));
            shown.dedup();
            shown.join("/")
        };

        let delay = show(|link| link.delay_ms);
        match directions.iter().any(|it| it.loss_pct > LEAST_LOSS_PCT) {
            true => format!("{delay} ms, {}% lost", show(|link| link.loss_pct)),
            false => format!("{delay} ms"),
        }
    }
}
