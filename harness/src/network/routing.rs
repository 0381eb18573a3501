//! Paths of least delay through the routers. Hosts begin and end paths, and never lie within one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxBuildHasher;

use super::{Layout, LinkId, Node};

const NONE: u32 = u32::MAX;

/// Of equally quick paths, the one with the fewest hops wins. The rest is settled by the nodes' names, alike in both
/// directions, so that a pair's packets and their answers take one path.
///
/// The three are packed into one number, in that order, since a search spends its time comparing them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Cost(u128);

impl Cost {
    const ZERO: Self = Self(0);
    const UNREACHED: Self = Self(u128::MAX);

    fn of_hop(delay: Duration, tie_break: u16) -> Self {
        Self(delay.as_nanos() << 64 | 1 << 32 | u128::from(tie_break))
    }

    fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    fn delay(self) -> Duration {
        Duration::from_nanos((self.0 >> 64) as u64)
    }

    fn hops(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub wire: LinkId,
    pub from: Node,
    pub to: Node,
}

/// An edge as the search meets it, at the node that it leads to.
#[derive(Clone, Copy)]
struct Incoming {
    /// In `edges`.
    place: u32,
    from: u32,
    /// From the delay at the start. Routers know of failures, but not of congestion or of later delays.
    cost: Cost,
}

/// What does not change.
struct Graph {
    hosts: usize,
    edges: Vec<Edge>,
    incoming: Vec<Vec<Incoming>>,
    /// For each node, places in `edges`.
    outgoing: Vec<Vec<u32>>,
    self_loops: Vec<Option<LinkId>>,
}

/// The paths from everywhere to one node.
struct Tree {
    /// For each node, the place of its next edge.
    next: Box<[u32]>,
    longest: Duration,
    /// The most routers that any host's path crosses.
    most_routers: u32,
}

/// What the routers believe.
#[derive(Clone)]
pub struct Routing {
    graph: Arc<Graph>,
    is_usable: Vec<bool>,
    /// Each is worked out when first needed. Hosts with one wire use their router's, so there are about as many as
    /// routers however many hosts there are.
    trees: Vec<Option<Arc<Tree>>>,
}

impl Routing {
    pub fn new(layout: &Layout) -> Self {
        let nodes = layout.names.len();
        let mut graph = Graph {
            hosts: layout.hosts,
            edges: Vec::new(),
            incoming: vec![Vec::new(); nodes],
            outgoing: vec![Vec::new(); nodes],
            self_loops: vec![None; nodes],
        };

        for wire in layout.wires() {
            if wire.from == wire.to {
                graph.self_loops[wire.from] = Some(wire.id);
                continue;
            }

            let ends = [&layout.names[wire.from], &layout.names[wire.to]];
            let ends = (ends[0].min(ends[1]), ends[0].max(ends[1]));
            let tie_break = FxBuildHasher.hash_one(ends) as u16;

            let place = graph.edges.len() as u32;
            graph.incoming[wire.to].push(Incoming {
                place,
                from: wire.from as u32,
                cost: Cost::of_hop(layout.first_delay(wire.link), tie_break),
            });
            graph.outgoing[wire.from].push(place);
            graph.edges.push(Edge {
                wire: wire.id,
                from: wire.from,
                to: wire.to,
            });
        }

        Self {
            is_usable: vec![true; graph.edges.len()],
            trees: vec![None; nodes],
            graph: Arc::new(graph),
        }
    }

    pub fn set_usable(&mut self, wire: LinkId, is_usable: bool) {
        let edges = &self.graph.edges;
        let Ok(place) = edges.binary_search_by_key(&wire, |edge| edge.wire) else {
            return;
        };
        self.is_usable[place] = is_usable;

        // A failure changes only the paths that used the wire.
        for tree in &mut self.trees {
            tree.take_if(|tree| is_usable || tree.next[edges[place].from] == place as u32);
        }
    }

    pub fn self_loop(&self, router: Node) -> Option<LinkId> {
        self.graph.self_loops[router]
    }

    /// The edge that a packet for `to` takes from `at`, if any leads there.
    pub fn next(&mut self, at: Node, to: Node) -> Option<Edge> {
        let place = match *self.graph.incoming.get(to)?.as_slice() {
            [] => return None,
            [only] if to < self.graph.hosts => {
                let router = only.from as Node;
                if !self.is_usable[only.place as usize] {
                    return None;
                } else if at == router {
                    only.place
                } else {
                    self.tree(router).next[at]
                }
            }
            _ => self.tree(to).next[at],
        };
        self.graph.edges.get(place as usize).copied()
    }

    /// Where a host sends what it has no path for, to be told so.
    pub fn default_edge(&self, host: Node) -> Option<Edge> {
        let places = self.graph.outgoing[host].iter().map(|&it| it as usize);
        let best = places.max_by_key(|&place| (self.is_usable[place], Reverse(place)))?;
        Some(self.graph.edges[best])
    }

    /// Works out now the paths to every host, so that no first packet waits for that.
    pub fn prepare(&mut self) {
        for host in 0..self.graph.hosts {
            self.next((host + 1) % self.graph.hosts, host);
        }
    }

    /// The most that any path between hosts crosses.
    pub fn most_routers(&mut self) -> u32 {
        self.prepare();
        let trees = self.trees.iter().flatten();
        trees.map(|tree| tree.most_routers).max().unwrap_or(0)
    }

    /// About the longest that any path between hosts is, and no less where wires go both ways.
    pub fn diameter(&mut self) -> Duration {
        let mut is_reached = vec![false; self.graph.hosts];
        let mut radius = Duration::ZERO;

        // One tree does for all the hosts that it reaches.
        for host in 0..self.graph.hosts {
            if !is_reached[host] && !self.graph.incoming[host].is_empty() {
                let tree = self.tree(host);
                radius = radius.max(tree.longest);
                for (is_reached, &next) in is_reached.iter_mut().zip(&tree.next) {
                    *is_reached |= next != NONE;
                }
            }
        }
        radius * 2
    }

    fn tree(&mut self, root: Node) -> &Tree {
        self.trees[root].get_or_insert_with(|| Arc::new(self.graph.tree(root, &self.is_usable)))
    }
}

impl Graph {
    /// Dijkstra's algorithm, against the direction of the edges.
    fn tree(&self, root: Node, is_usable: &[bool]) -> Tree {
        let mut next = vec![NONE; self.incoming.len()].into_boxed_slice();
        let mut best = vec![Cost::UNREACHED; self.incoming.len()];
        best[root] = Cost::ZERO;

        let mut frontier = BinaryHeap::from([Reverse((Cost::ZERO, root))]);
        while let Some(Reverse((cost, node))) = frontier.pop() {
            if best[node] < cost {
                continue;
            }

            for edge in &self.incoming[node] {
                let from = edge.from as Node;
                let through = cost.plus(edge.cost);
                if through < best[from] && is_usable[edge.place as usize] {
                    best[from] = through;
                    next[from] = edge.place;
                    if from >= self.hosts {
                        frontier.push(Reverse((through, from)));
                    }
                }
            }
        }

        let is_reached = |cost: &&Cost| **cost != Cost::UNREACHED;
        let farthest = best.iter().filter(is_reached).max();
        let hosts = best[..self.hosts].iter().filter(is_reached);
        let most_hops = hosts.map(|cost| cost.hops()).max().unwrap_or(0);
        Tree {
            most_routers: most_hops.saturating_sub(u32::from(root < self.hosts)),
            next,
            longest: farthest.map_or(Duration::ZERO, |cost| cost.delay()),
        }
    }
}
