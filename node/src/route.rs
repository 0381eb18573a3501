use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{NodeId, NodeSet};

/// The most relays that a message passes through.
pub const MAX_RELAYS: usize = 15;

/// The relays between a message's source and its receiver, in order. It is empty for a direct path.
pub type Path = SmallVec<NodeId, 8>;

/// One source's distribution tree. A member that it does not mention gets its copy straight from the source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tree {
    relay_of: BTreeMap<NodeId, NodeId>,
}

/// A member that the source sends to itself, with the part of the tree that the member passes the message on to.
#[derive(Clone, Debug)]
pub(crate) struct Branch {
    pub first_hop: NodeId,
    pub onward: Vec<u8>,
}

impl Tree {
    /// Makes `relay` pass the source's messages to `member`.
    pub fn attach(&mut self, member: NodeId, relay: NodeId) {
        self.relay_of.insert(member, relay);
    }

    /// Gives `member` another relay, or with `None` its copy straight from the source.
    pub fn reattach(&mut self, member: NodeId, relay: Option<NodeId>) {
        match relay {
            Some(relay) => self.attach(member, relay),
            None => _ = self.relay_of.remove(&member),
        }
    }

    /// Who passes the source's messages to `member`, unless the source does.
    pub fn relay_of(&self, member: NodeId) -> Option<NodeId> {
        self.relay_of.get(&member).copied()
    }

    /// The members that have a relay.
    pub fn relayed(&self) -> NodeSet {
        self.relay_of.keys().copied().collect()
    }

    /// Those that `relay` passes messages to itself.
    fn children(&self, relay: NodeId) -> impl Iterator<Item = NodeId> {
        self.relay_of
            .iter()
            .filter(move |it| *it.1 == relay)
            .map(|it| *it.0)
    }

    /// All whose messages pass through `relay`, in a tree without loops.
    pub(crate) fn below(&self, relay: NodeId) -> NodeSet {
        self.children(relay)
            .fold(NodeSet::default(), |all, it| all.with(it) | self.below(it))
    }

    /// The most hops from `relay` to one of those.
    pub(crate) fn depth_below(&self, relay: NodeId) -> usize {
        self.children(relay)
            .map(|it| 1 + self.depth_below(it))
            .max()
            .unwrap_or(0)
    }

    /// The relays on the way to `member`. A chain that loops or is too long counts as direct.
    pub fn path_to(&self, member: NodeId) -> Path {
        let relays = std::iter::successors(self.relay_of(member), |&relay| self.relay_of(relay));
        let mut path: Path = relays.take(MAX_RELAYS + 1).collect();
        path.reverse();
        if path.len() > MAX_RELAYS {
            Path::new()
        } else {
            path
        }
    }

    /// Branches that reach each of `peers` exactly once, whatever this tree says of loops or of members now gone.
    pub(crate) fn branches(&self, peers: NodeSet) -> Vec<Branch> {
        let sound = |peer| {
            let path = self.path_to(peer);
            path.last()
                .copied()
                .filter(|_| path.iter().all(|&relay| peers.contains(relay)))
        };
        let relayed: Vec<_> = peers
            .iter()
            .filter_map(|peer| Some((peer, sound(peer)?)))
            .collect();
        let first_hops = peers - relayed.iter().map(|&(peer, _)| peer).collect();
        let branch = |first_hop| {
            let mut onward = Vec::new();
            write_below(first_hop, &relayed, &mut onward);
            Branch { first_hop, onward }
        };
        first_hops.iter().map(branch).collect()
    }

    /// Dijkstra's algorithm over `peers`. `cost(from, to)` is `None` where there is no link to use.
    ///
    /// Also returns the peers that were reached; the tree leaves the others direct.
    pub fn shortest(
        source: NodeId,
        peers: NodeSet,
        cost: impl Fn(NodeId, NodeId) -> Option<f64>,
    ) -> (Self, NodeSet) {
        // Meshes are dense, so scanning beats a heap.
        let mut open: Vec<_> = peers
            .iter()
            .map(|id| (id, f64::INFINITY, source, 0))
            .collect();
        let mut tree = Self::default();
        let mut reached = NodeSet::default();
        let mut at = source;
        let mut distance = 0.0;
        let mut hops = 0;
        loop {
            for (id, best, parent, best_hops) in open.iter_mut().filter(|_| hops <= MAX_RELAYS) {
                if let Some(total) = cost(at, *id)
                    .map(|cost| distance + cost)
                    .filter(|total| total < best)
                {
                    *best = total;
                    *parent = at;
                    *best_hops = hops + 1;
                }
            }
            let nearest = (0..open.len()).min_by(|&a, &b| open[a].1.total_cmp(&open[b].1));
            let Some(nearest) = nearest.filter(|&i| open[i].1.is_finite()) else {
                return (tree, reached);
            };
            let parent;
            (at, distance, parent, hops) = open.remove(nearest);
            reached.insert(at);
            if parent != source {
                tree.attach(at, parent);
            }
        }
    }
}

/// Writes the members below `relay` in the form of [`crate::wire::Onward`].
fn write_below(relay: NodeId, relayed: &[(NodeId, NodeId)], out: &mut Vec<u8>) {
    for &(member, _) in relayed.iter().filter(|&&(_, parent)| parent == relay) {
        out.extend([member.0, 0]);
        let start = out.len();
        write_below(member, relayed, out);
        out[start - 1] = ((out.len() - start) / 2) as u8;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
            #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
            #[test]
            fn any_tree_reaches_each_peer_once(edges in prop::collection::vec((0u8..30, 0u8..30), 0..40)) {
                let mut tree = Tree::default();
    for &(member, relay) in edges.iter() { tree.attach(NodeId(member), NodeId(relay)); }
                let mut reached: Vec<u8> = Vec::new();
                for branch in tree.branches((1..25).map(NodeId).collect()) {
                    reached.push(branch.first_hop.0);
                    reached.extend(branch.onward.iter().step_by(2));
                }
                reached.sort();
                prop_assert_eq!(reached, (1..25).collect::<Vec<_>>());
            }

            #[test]
            fn dijkstra_agrees_with_floyd_warshall(costs in prop::array::uniform8(prop::array::uniform8(1u32..100))) {
                let mut best = costs;
                for (via, a, b) in (0..512).map(|i| (i / 64, i / 8 % 8, i % 8)) {
                    best[a][b] = best[a][b].min(best[a][via] + best[via][b]);
                }
                let peers = (1..8).map(NodeId).collect();
                let (tree, _) = Tree::shortest(NodeId(0), peers, |a, b| Some(costs[a.index()][b.index()].into()));
                for peer in peers {
                    let hops: Vec<_> = [NodeId(0)].into_iter().chain(tree.path_to(peer)).chain([peer]).collect();
                    let total: u32 = hops.windows(2).map(|hop| costs[hop[0].index()][hop[1].index()]).sum();
                    prop_assert_eq!(total, best[0][peer.index()]);
                }
            }
        }
}
