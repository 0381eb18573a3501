//! A network's graph at time zero, as it is stored with a trial and drawn.

use std::collections::BTreeMap;

use laglab_node::Point;
use serde::{Deserialize, Serialize};

use crate::network::{AqmKind, Heading, Hop, InterfaceId, Layout, Link, Node, Owner, Paths, Place};
use crate::units::round;
use crate::units::{millis, show_rate};

/// With more hosts than this, the pairs' own links and the bottlenecks between them would only be a tangle.
const MOST_HOSTS_IN_PAIRS: usize = 12;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Map {
    /// The hosts, the routers, and then the bottlenecks.
    pub nodes: Vec<MapNode>,
    pub edges: Vec<MapEdge>,
    /// Whether it leaves out bottlenecks or links between hosts.
    pub is_partial: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Host,
    Router,
    Bottleneck,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MapNode {
    pub name: String,
    pub role: Role,
    /// Longitude and latitude.
    pub place: Option<Point>,
    /// A bottleneck's settings, those of a host's access links and its NATs, or those of a router's link to itself.
    pub settings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MapEdge {
    pub ends: [usize; 2],
    pub settings: Vec<String>,
    pub has_rate: bool,
    /// Packets go only from its first end to its second.
    pub is_one_way: bool,
}

/// A link's two directions. The first leads from the node with the lower number, or up from a host.
type Directions = [Option<Link>; 2];

impl Map {
    /// None for a network that is only a table of pairs, or a radio's floor plan.
    pub fn of(layout: &Layout) -> Option<Self> {
        let shows_pairs = layout.hosts <= MOST_HOSTS_IN_PAIRS;
        let has_shared = shows_pairs
            && (!layout.shared.is_empty() || !layout.nats.is_empty())
            && layout.radio.is_none();
        if layout.routers().is_empty() && !has_shared {
            return None;
        }

        let mut map = Self {
            nodes: nodes_of(layout),
            edges: Vec::new(),
            is_partial: false,
        };
        let mut links = BTreeMap::new();
        for wire in layout.wires() {
            if wire.from == wire.to {
                map.nodes[wire.from].settings = settings_of([Some(*wire.link), None], layout);
            } else {
                join(&mut links, wire.from, wire.to, *wire.link);
            }
        }

        if shows_pairs {
            map.add_pairs(layout, &mut links);
        } else {
            let is_bottleneck = |place: &Place| matches!(place, Place::Bottleneck { .. });
            map.is_partial = layout.pair_links.all_delays().next().is_some()
                || layout.shared.iter().any(|it| is_bottleneck(&it.place));
        }

        let edge = |([low, high], directions): ([usize; 2], Directions)| MapEdge {
            ends: if directions[0].is_some() {
                [low, high]
            } else {
                [high, low]
            },
            settings: settings_of(directions, layout),
            has_rate: directions
                .iter()
                .flatten()
                .any(|it| layout.mean_rate(it).is_some()),
            is_one_way: directions.contains(&None),
        };
        map.edges = links.into_iter().map(edge).collect();
        Some(map)
    }

    /// Follows each pair through its bottlenecks, as far as its receiver or its first router.
    fn add_pairs(&mut self, layout: &Layout, links: &mut BTreeMap<[usize; 2], Directions>) {
        let mut paths = Paths::new(layout);
        let mut bottlenecks = BTreeMap::<&String, (usize, Directions)>::new();

        for (from, to) in layout.pairs() {
            let joined = paths.joined(layout, from, to);
            let hops = joined.and_then(|joined| paths.walk(layout, from, to, joined));

            let mut at = from;
            for hop in hops.unwrap_or_default() {
                let (next, link) = match hop {
                    Hop::OwnLink if at == from => (to, layout.pair_links.link(from, to)),
                    Hop::OwnLink => (to, None),
                    Hop::Router(router) if at != from => (router, None),
                    Hop::Router(_) => break,
                    Hop::Shared(id) => {
                        let shared = &layout.shared[id as usize];
                        let Place::Bottleneck { name, heading, .. } = &shared.place else {
                            continue;
                        };
                        let next = self.nodes.len() + bottlenecks.len();
                        let (node, directions) =
                            bottlenecks.entry(name).or_insert((next, [None; 2]));
                        directions[usize::from(*heading == Heading::Backward)] = Some(shared.link);
                        (*node, None)
                    }
                    Hop::Air => continue,
                };

                join(links, at, next, link.unwrap_or_default());
                at = next;
                if layout.is_router(at) {
                    break;
                }
            }
        }

        let mut bottlenecks = Vec::from_iter(bottlenecks);
        bottlenecks.sort_by_key(|(_, (node, _))| *node);
        for (name, (_, directions)) in bottlenecks {
            self.nodes.push(MapNode {
                name: name.clone(),
                role: Role::Bottleneck,
                place: None,
                settings: settings_of(directions, layout),
            });
        }
    }
}

fn nodes_of(layout: &Layout) -> Vec<MapNode> {
    let mut access = vec![[None; 2]; layout.interfaces.len()];
    for shared in &layout.shared {
        match shared.place {
            Place::Uplink(id) => {
                access[id] = [Some(shared.link), access[id][1].or(Some(Link::default()))]
            }
            Place::Downlink(id) => {
                access[id] = [access[id][0].or(Some(Link::default())), Some(shared.link)]
            }
            _ => {}
        }
    }

    let of_interface = |id: InterfaceId| {
        let mut lines = settings_of(access[id], layout);
        let nats = layout.nats_around(Owner::Interface(id));
        lines.extend(nats.map(|nat| format!("behind {}", layout.nats[nat].name)));
        match &layout.interfaces[id].name {
            Some(name) if lines.is_empty() => vec![name.clone()],
            Some(name) => vec![format!("{name}: {}", lines.join(", "))],
            None => lines,
        }
    };
    let node = |(node, name): (Node, &String)| match node.checked_sub(layout.hosts) {
        None => MapNode {
            name: name.clone(),
            role: Role::Host,
            place: None,
            settings: layout.interfaces_of(node).flat_map(of_interface).collect(),
        },
        Some(router) => MapNode {
            name: name.clone(),
            role: Role::Router,
            place: layout.router_places.as_ref().map(|places| places[router]),
            settings: Vec::new(),
        },
    };
    layout.names.iter().enumerate().map(node).collect()
}

fn join(links: &mut BTreeMap<[usize; 2], Directions>, from: usize, to: usize, link: Link) {
    let directions = links.entry([from.min(to), from.max(to)]).or_default();
    directions[usize::from(from > to)] = Some(link);
}

/// The few that matter most, each with both directions' values where they differ.
fn settings_of(directions: Directions, layout: &Layout) -> Vec<String> {
    let both = |show: &dyn Fn(&Link) -> String, unit: &str, usual: &str| {
        let mut values: Vec<_> = directions.iter().flatten().map(show).collect();
        values.dedup();
        let is_set = values.iter().any(|value| value != usual);
        is_set.then(|| values.join("/") + unit)
    };

    let drop_tail = AqmKind::DropTail.name();
    let settings = [
        both(
            &|it| round(millis(layout.first_delay(it))),
            " ms",
            &round(0.0),
        ),
        both(
            &|it| layout.mean_rate(it).map_or("∞".into(), show_rate),
            "",
            "∞",
        ),
        both(&|it| round(it.loss * 100.0), "% loss", &round(0.0)),
        both(&|it| it.aqm.kind.name().into(), "", drop_tail),
    ];
    settings.into_iter().flatten().collect()
}
