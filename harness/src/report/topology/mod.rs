//! Pictures of a network: a graph when it is small, a heat map when it is large, and a floor plan for radio.

pub mod floor_plan;
pub mod graph;
mod heat_map;

use super::draw::{Colour, Drawing};
use crate::network::Host;

/// More hosts than this are drawn as a heat map.
pub const GRAPH_HOSTS: usize = 8;

/// One directed pair.
pub struct Edge {
    pub from: Host,
    pub to: Host,
    pub direct: Option<DirectLink>,
    /// The path to show, and the latency along it.
    pub via: Vec<Host>,
    pub latency_ms: Option<f64>,
}

#[derive(Clone, Copy)]
pub struct DirectLink {
    pub delay_ms: f64,
    pub loss_pct: f64,
}

/// `darkest_ms` is shared between heat maps, so that their shades compare.
pub fn network(hosts: &[String], edges: &[Edge], tint: Colour, darkest_ms: f64) -> Drawing {
    match hosts.len() {
        ..=GRAPH_HOSTS => graph::draw(hosts, edges, tint),
        _ => heat_map::draw(hosts, edges, darkest_ms),
    }
}

pub fn how_to_read(hosts: usize) -> &'static str {
    match hosts {
        ..=GRAPH_HOSTS => {
            "Links have their one-way delay and any loss. A thick line is a path through a relay, and a dashed link \
             is one that such paths avoid."
        }
        _ => {
            "Each cell is the one-way latency from its row's host to its column's. A corner mark shows a path \
             through a relay, and an empty cell had no latency."
        }
    }
}
