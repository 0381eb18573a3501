//! Pictures of the network, and of the paths that the game's messages took through it.

use super::shown::{Sample, Shown};
use crate::network::Host;
use crate::outcome::{Detail, PairRow};
use crate::report::draw::Colour;
use crate::report::figure::{Content, Figure, Picture};
use crate::report::map;
use crate::report::topology::{self, DirectLink, Edge, GRAPH_HOSTS, floor_plan};
use crate::units::round;

/// In weighing links against one another, a point of loss counts as this much delay.
pub const MS_PER_POINT_OF_LOSS: f64 = 2.0;

pub fn figures(shown: &Shown) -> Vec<Figure> {
    let focus = shown.focus();
    let Some(first) = focus.first() else {
        return Vec::new();
    };
    let detail = first.first();

    let mut figures = Vec::new();
    if let Some(radio) = &detail.radio {
        figures.push(floor_plan::figure(
            &first.pairs.hosts,
            radio,
            detail.seconds,
        ));
    }
    if let Some(graph) = &detail.map {
        let title = match shown.summary.combinations.len() {
            1 => "The network".into(),
            _ => format!("The network, with {}", first.name),
        };
        figures.push(map::figure(graph, title));
    }
    if shown.summary.has_modes() {
        figures.push(paths(shown, &focus));
    }
    figures
}

fn paths(shown: &Shown, focus: &[&Sample]) -> Figure {
    let rows = focus.iter().flat_map(|it| &it.pairs.rows);
    let darkest_ms = rows
        .filter_map(|row| row.latency_p50_ms)
        .fold(1.0, f64::max);
    let picture = |sample: &Sample, heading, colour, edge: &dyn Fn(&PairRow) -> Edge| {
        let edges = Vec::from_iter(sample.pairs.rows.iter().map(edge));
        let drawing = topology::network(&sample.pairs.hosts, &edges, colour, darkest_ms);
        Picture { heading, drawing }
    };

    let mut pictures = Vec::new();
    let mut links_changed = false;
    for sample in focus {
        let is_graph = sample.pairs.hosts.len() <= GRAPH_HOSTS;
        let colour = sample.pen.colour;

        pictures.push(match worst_moment(sample.first()).filter(|_| is_graph) {
            Some(time_s) => {
                links_changed = true;
                let heading = format!("{}, at {} s", sample.name, round(time_s));
                picture(sample, heading, colour, &|row| edge_at(sample, row, time_s))
            }
            None => picture(sample, sample.name.clone(), colour, &final_edge),
        });
    }
    // Other combinations may have other networks.
    let is_one_network = focus
        .iter()
        .all(|it| it.group.values == focus[0].group.values);
    if is_one_network && !links_changed {
        pictures.push(picture(
            focus[0],
            "the best possible".into(),
            Colour::Ink,
            &best_edge,
        ));
    }

    let (title, when) = match links_changed {
        true => (
            "Paths when the links were at their worst",
            "as they were then",
        ),
        false => ("Paths at the end", "as they were at time zero"),
    };
    let mut keys = Vec::from_iter(
        focus
            .iter()
            .map(|it| topology::how_to_read(it.pairs.hosts.len())),
    );
    keys.dedup();
    Figure {
        name: "paths".into(),
        title: title.into(),
        caption: format!(
            "The first valid trial of each, with the links {when}.{} {}",
            shown.scope_of_focus(),
            keys.join(" ")
        ),
        content: Content::Pictures(pictures),
    }
}

fn final_edge(row: &PairRow) -> Edge {
    Edge {
        from: row.from,
        to: row.to,
        direct: row.direct.as_ref().map(|way| DirectLink {
            delay_ms: way.delay_ms,
            loss_pct: way.loss_pct,
        }),
        via: row.final_via.clone().unwrap_or_default(),
        latency_ms: row.latency_p50_ms,
    }
}

fn best_edge(row: &PairRow) -> Edge {
    let best = row.best.as_ref();
    Edge {
        via: best.map(|way| way.via.clone()).unwrap_or_default(),
        latency_ms: best.map(|way| way.delay_ms),
        ..final_edge(row)
    }
}

fn edge_at(sample: &Sample, row: &PairRow, time_s: f64) -> Edge {
    let detail = sample.first();
    let changes = detail.route_changes.iter();
    let mut own = changes.filter(|it| it.from == row.from && it.to == row.to);
    let latest = own.rfind(|change| change.at_ms <= time_s * 1e3);

    Edge {
        direct: link_at(detail, row.from, row.to, time_s),
        via: latest.map_or_else(|| Vec::from_iter(server_of(sample)), |it| it.via.clone()),
        ..final_edge(row)
    }
}

/// There is none while it is cut, or if it was not kept.
pub fn link_at(detail: &Detail, from: Host, to: Host, time_s: f64) -> Option<DirectLink> {
    let mut histories = detail.link_histories.iter();
    let state = histories
        .find(|it| it.from == from && it.to == to)?
        .at(time_s);
    Some(DirectLink {
        delay_ms: state.delay_ms?.into(),
        loss_pct: state.loss_pct.into(),
    })
}

/// Every path goes through it at first. In format 1 it is known only as the one host that does not play.
pub fn server_of(sample: &Sample) -> Option<Host> {
    let recorded = sample.first().replay.as_ref().and_then(|it| it.server);
    let plays = |host: &Host| sample.pairs.rows.iter().any(|row| row.from == *host);

    sample.group.mode.filter(|mode| mode.has_server())?;
    recorded.or_else(|| (0..sample.pairs.hosts.len()).find(|host| !plays(host)))
}

/// The end of the stretch in which the links were at their worst, when a mode has had the most time to react. There is
/// none if they never changed.
fn worst_moment(detail: &Detail) -> Option<f64> {
    /// A moment before the next change.
    const JUST_BEFORE_S: f64 = 1e-3;

    let states = detail.link_histories.iter().flat_map(|it| &it.states[1..]);
    let mut ends = Vec::from_iter(states.map(|it| f64::from(it.at_s) - JUST_BEFORE_S));
    if ends.is_empty() {
        return None;
    }
    ends.push(detail.seconds);
    ends.sort_by(f64::total_cmp);
    ends.dedup();

    let badness = |time_s: f64| -> f64 {
        let states = detail.link_histories.iter().map(|it| it.at(time_s));
        states
            .map(|it| {
                f64::from(it.delay_ms.unwrap_or(0.0))
                    + MS_PER_POINT_OF_LOSS * f64::from(it.loss_pct)
            })
            .sum()
    };
    ends.into_iter()
        .max_by(|&a, &b| badness(a).total_cmp(&badness(b)))
}
