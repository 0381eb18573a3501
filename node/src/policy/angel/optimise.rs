//! The path optimization function: a path changes only when it breaches a threshold and Dijkstra finds a better one.

use crate::policy::prober::Measure;
use crate::{NodeId, NodeSet, Profile, Tested, Tree};

/// Each hop costs this much round trip, and a new path must win by as much again, so that noise decides nothing.
const TIE_MS: f64 = 1.0;

/// Table 1. A figure at or over its threshold breaches it.
#[derive(Clone, Copy)]
pub struct Thresholds {
    rtt_ms: f64,
    loss: f64,
    pub jitter_ms: f64,
}

impl Thresholds {
    pub fn of(profile: Profile) -> Self {
        match profile {
            Profile::Wired => Self {
                rtt_ms: 200.0,
                loss: 0.5,
                jitter_ms: 65.0,
            },
            Profile::Wireless => Self {
                rtt_ms: 200.0,
                loss: 0.3,
                jitter_ms: 60.0,
            },
        }
    }
}

/// What one end of a link last reported of it.
#[derive(Clone, Copy)]
pub struct Reading {
    pub measure: Measure,
    pub is_moving: bool,
}

#[derive(Clone, Copy)]
enum Link {
    Unknown,
    Down,
    Up {
        rtt_ms: f64,
        delivery: f64,
        jitter_ms: f64,
        moving: bool,
        cost: f64,
    },
}

impl Link {
    /// Both ends probe the same round trip, so their windows are pooled.
    fn pooled(ends: [Option<Reading>; 2], limits: Thresholds) -> Self {
        let ends = || ends.iter().flatten();
        if ends().count() == 0 {
            return Self::Unknown;
        } else if ends().any(|end| end.measure.rtt_ms().is_none()) {
            return Self::Down;
        }

        let mean = |figure: fn(Measure) -> f64| {
            ends().map(|end| figure(end.measure)).sum::<f64>() / ends().count() as f64
        };
        let rtt_ms = mean(|end| end.rtt_ms().unwrap_or_default());
        let jitter_ms = mean(Measure::jitter_ms);
        let delivery = 1.0 - mean(Measure::loss);
        let moving = ends().any(|end| end.is_moving);

        // The paper gives no cost. Ours counts each figure as a share of its threshold; loss adds up by its logarithm.
        let least_jitter_ms = if moving { limits.jitter_ms } else { 0.0 };
        let cost = (rtt_ms + TIE_MS) / limits.rtt_ms
            + delivery.ln() / (1.0 - limits.loss).ln()
            + jitter_ms.max(least_jitter_ms) / limits.jitter_ms;
        Self::Up {
            rtt_ms,
            delivery,
            jitter_ms,
            moving,
            cost,
        }
    }
}

pub struct Graph {
    members: NodeSet,
    limits: Thresholds,
    side: usize,
    links: Vec<Link>,
}

impl Graph {
    /// `end(at, to)` is what `at` last reported of its link to `to`.
    pub fn new(
        members: NodeSet,
        limits: Thresholds,
        end: impl Fn(NodeId, NodeId) -> Option<Reading>,
    ) -> Self {
        let side = members.iter().last().map_or(0, |last| last.index() + 1);
        let mut links = vec![Link::Unknown; side * side];
        for a in members.iter() {
            for b in members.iter().take_while(|&b| b < a) {
                let link = Link::pooled([end(a, b), end(b, a)], limits);
                links[a.index() * side + b.index()] = link;
                links[b.index() * side + a.index()] = link;
            }
        }

        Self {
            members,
            limits,
            side,
            links,
        }
    }

    fn link(&self, a: NodeId, b: NodeId) -> Link {
        self.links[a.index() * self.side + b.index()]
    }

    fn breaches(&self, source: NodeId, tree: &Tree, receiver: NodeId) -> bool {
        let mut rtt = 0.0;
        let mut delivered = 1.0;
        let mut variance = 0.0;
        let mut at = source;
        for next in tree.path_to(receiver).into_iter().chain([receiver]) {
            match (self.members.contains(next) && next != source).then(|| self.link(at, next)) {
                None | Some(Link::Down | Link::Up { moving: true, .. }) => return true,
                Some(Link::Unknown) => {}
                Some(Link::Up {
                    rtt_ms,
                    delivery,
                    jitter_ms,
                    ..
                }) => {
                    rtt += rtt_ms;
                    delivered *= delivery;
                    variance += jitter_ms * jitter_ms;
                }
            }
            at = next;
        }

        let reaches = |figure: f64, limit: f64| figure >= limit - 1e-9;
        reaches(rtt, self.limits.rtt_ms)
            || reaches(1.0 - delivered, self.limits.loss)
            || reaches(variance.sqrt(), self.limits.jitter_ms)
    }

    /// The source's tree with better paths, where there are some and the thresholds call for them.
    pub fn improve(&self, source: NodeId, tree: &Tree, tested: Tested) -> Tree {
        let peers = self.members.without(source);
        let breaching_in = |tree: &Tree| -> NodeSet {
            peers
                .iter()
                .filter(|&peer| self.breaches(source, tree, peer))
                .collect()
        };

        let movable = match tested {
            Tested::PathInUse => breaching_in(tree),
            Tested::PathFound => peers - breaching_in(&self.search(source, tree, peers)),
        };
        self.search(source, tree, movable)
    }

    /// The best tree in which only the `movable` members have another relay than in `tree`.
    fn search(&self, source: NodeId, tree: &Tree, movable: NodeSet) -> Tree {
        if movable.is_empty() {
            return tree.clone();
        }
        let peers = self.members.without(source);
        let mut parents = vec![source; self.side];
        for peer in peers.iter() {
            parents[peer.index()] = tree.relay_of(peer).unwrap_or(source);
        }
        let (mut better, reached) = Tree::shortest(source, peers, |from, to| {
            match (self.link(from, to), parents[to.index()] == from) {
                (Link::Up { cost, .. }, true) => Some(cost),
                (Link::Unknown, true) => Some(1.0),
                (Link::Up { cost, .. }, false) if movable.contains(to) => {
                    Some(cost + TIE_MS / self.limits.rtt_ms)
                }
                _ => None,
            }
        });
        // One bad window on a member's only link is no reason to leave the relay that has it.
        for stranded in peers - reached {
            if reached.contains(parents[stranded.index()]) {
                better.attach(stranded, parents[stranded.index()]);
            }
        }
        better
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// The relay that node 0 gets for node 1, when their link shows `direct` and the other two links are `others` ms.
    fn relay(profile: Profile, direct: [Option<u64>; 5], others: u64) -> Option<NodeId> {
        let measure =
            |times: [Option<u64>; 5]| Measure::of(&times.map(|ms| ms.map(Duration::from_millis)));
        let end = |a: NodeId, b: NodeId| {
            let is_direct = a.0 + b.0 == 1;
            Some(Reading {
                measure: measure(if is_direct { direct } else { [Some(others); 5] }),
                is_moving: false,
            })
        };
        let graph = Graph::new((0..3).map(NodeId).collect(), Thresholds::of(profile), end);
        graph
            .improve(NodeId(0), &Tree::default(), Tested::PathInUse)
            .relay_of(NodeId(1))
    }

    #[test]
    fn a_path_changes_only_if_it_breaches_and_another_is_better() {
        assert_eq!(relay(Profile::Wired, [Some(200); 5], 40), Some(NodeId(2)));
        assert_eq!(relay(Profile::Wired, [Some(199); 5], 40), None);
        assert_eq!(relay(Profile::Wired, [Some(200); 5], 100), None);
    }

    #[test]
    fn loss_and_jitter_thresholds_follow_the_profile() {
        let two_lost = [Some(6), None, Some(6), None, Some(6)];
        assert_eq!(relay(Profile::Wired, two_lost, 6), None);
        assert_eq!(relay(Profile::Wireless, two_lost, 6), Some(NodeId(2)));
        let jitter_of_62 = [6, 6, 68, 130, 130].map(Some);
        assert_eq!(relay(Profile::Wired, jitter_of_62, 6), None);
        assert_eq!(relay(Profile::Wireless, jitter_of_62, 6), Some(NodeId(2)));
    }
}
