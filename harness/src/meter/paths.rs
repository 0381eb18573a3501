//! The direct and the best possible paths, from the scenario's own links at time zero.

use laglab_node::{NodeId, NodeSet, Tree};

use crate::network::{Condition, Host};
use crate::outcome::Way;
use crate::trial::Trial;
use crate::units::millis;

/// In choosing the best path, a point of loss weighs as much as 2 ms.
const LOSS_MS: f64 = 200.0;
/// Of equally good paths, the one with fewer hops wins.
const HOP_MS: f64 = 1e-6;

pub struct Ways {
    hosts: usize,
    links: Vec<Option<Condition>>,
    trees: Vec<(Tree, NodeSet)>,
}

impl Ways {
    /// Only `members` relay.
    pub fn of(trial: &Trial, members: &[Host]) -> Self {
        let hosts = trial.hosts.len();
        let mut network = trial.still_network();
        let mut links = vec![None; hosts * hosts];
        for (from, to) in trial.layout.pairs() {
            links[from * hosts + to] = network.condition(from, to);
        }

        let cost = |link: &Option<Condition>| {
            link.filter(|it| it.loss < 1.0)
                .map(|it| millis(it.delay) + HOP_MS - LOSS_MS * (1.0 - it.loss).ln())
        };
        let costs: Vec<_> = links.iter().map(cost).collect();

        let members: NodeSet = members.iter().map(|&host| NodeId(host as u8)).collect();
        let tree = |source| {
            Tree::shortest(source, members.without(source), |from, to| {
                costs[from.index() * hosts + to.index()]
            })
        };
        Self {
            hosts,
            links,
            trees: (0..hosts).map(|host| tree(NodeId(host as u8))).collect(),
        }
    }

    pub fn along(&self, from: Host, via: Vec<Host>, to: Host) -> Option<Way> {
        let mut delay_ms = 0.0;
        let mut kept = 1.0;
        for (&a, &b) in [from].iter().chain(&via).zip(via.iter().chain([&to])) {
            let link = self.links[a * self.hosts + b]?;
            delay_ms += millis(link.delay);
            kept *= 1.0 - link.loss;
        }
        Some(Way {
            via,
            delay_ms,
            loss_pct: 100.0 * (1.0 - kept),
        })
    }

    pub fn direct(&self, from: Host, to: Host) -> Option<Way> {
        self.along(from, Vec::new(), to)
    }

    pub fn best(&self, from: Host, to: Host) -> Option<Way> {
        let (tree, reached) = &self.trees[from];
        let receiver = NodeId(to as u8);
        self.along(from, super::hosts_of(&tree.path_to(receiver)), to)
            .filter(|_| reached.contains(receiver))
    }
}
