//! The network as it is at the start, and after each moment at which it changes.

use std::collections::BTreeMap;
use std::time::Duration;

use laglab_node::Time;

use crate::network::{Hop, Host, Joined, LinkId, LinkView, Network, Node};
use crate::trial::Trial;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LinkKey {
    Shared(LinkId),
    Own { from: Host, to: Host },
}

impl LinkKey {
    fn of(hop: Hop, from: Host, to: Node) -> Option<Self> {
        match hop {
            Hop::Shared(id) => Some(Self::Shared(id)),
            Hop::OwnLink => Some(Self::Own { from, to }),
            Hop::Air | Hop::Router(_) => None,
        }
    }
}

/// How a host's packets for one node set out.
pub struct Start {
    /// As far as the pair's own link or the first wire. There are none if the pair has no link.
    pub links: Vec<LinkKey>,
    pub has_own_link: bool,
    pub is_partitioned: bool,
}

pub struct Moment {
    /// None for the state before time zero.
    pub at: Option<Duration>,
    pub links: BTreeMap<LinkKey, LinkView>,
    pub starts: BTreeMap<(Host, Node), Start>,
    /// For a router and a destination, the next node.
    pub routes: BTreeMap<(Node, Node), Option<Node>>,
    /// Of each pair of hosts that has one.
    pub paths: Vec<Vec<LinkKey>>,
}

/// Each is worked out as it is asked for, since a long list of events would not fit in memory.
pub fn moments(trial: &Trial) -> impl Iterator<Item = Moment> {
    let mut times: Vec<_> = trial.layout.changes.iter().map(|it| Some(it.at)).collect();
    times.dedup();

    let mut network = trial.network(Time::ZERO);
    network.start(Time::ZERO);
    [None].into_iter().chain(times).map(move |at| {
        if let Some(at) = at {
            network.advance(Time::ZERO + at);
        }
        look_at(&mut network, at)
    })
}

fn look_at(network: &mut Network<()>, at: Option<Duration>) -> Moment {
    let layout = network.layout();
    let (hosts, nodes) = (layout.hosts, layout.names.len());
    let mut moment = Moment {
        at,
        links: (0..layout.shared.len() as LinkId)
            .map(|id| (LinkKey::Shared(id), network.shared_link(id)))
            .collect(),
        starts: BTreeMap::new(),
        routes: BTreeMap::new(),
        paths: Vec::new(),
    };

    let pairs = (0..nodes).flat_map(|from| (0..nodes).map(move |to| (from, to)));
    for (from, to) in pairs.filter(|(from, to)| from != to) {
        if from >= hosts {
            moment.routes.insert((from, to), network.next_hop(from, to));
            continue;
        }

        let key = |hop| LinkKey::of(hop, from, to);
        let start = Start {
            links: network
                .first_links(from, to)
                .into_iter()
                .filter_map(key)
                .collect(),
            has_own_link: network.joined(from, to) == Some(Joined::ByOwnLink),
            is_partitioned: network.is_partitioned(from, to),
        };
        moment.starts.insert((from, to), start);

        if let Some(own) = network.own_link(from, to) {
            moment.links.insert(LinkKey::Own { from, to }, own);
        }
        if let Some(path) = network.path(from, to).filter(|_| to < hosts) {
            moment
                .paths
                .push(path.into_iter().filter_map(key).collect());
        }
    }
    moment
}
