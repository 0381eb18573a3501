//! A network as a scenario describes it: its nodes, its links, and what changes when.

use std::sync::Arc;
use std::time::Duration;

use laglab_node::Point;
use serde::{Deserialize, Serialize};

use super::{
    Capacity, DEFAULT_TTL, FULL_MTU, Joined, Link, Nat, NatId, Owner, PairLinks, Patch, Paths,
    Radio, Trace,
};

pub use crate::ids::{Host, InterfaceId, Node};

/// A link's place among the layout's shared ones. In a running network the pairs' own links follow them.
pub type LinkId = u32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Interface {
    pub host: Host,
    /// Only a host with one interface may leave it without.
    pub name: Option<String>,
    /// The innermost that it is behind.
    pub nat: Option<NatId>,
}

impl Interface {
    /// As its host's programs know it.
    pub fn device(&self) -> &str {
        self.name.as_deref().unwrap_or("eth0")
    }
}

/// Every directed pair from one group of nodes to another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pairs {
    pub from: Vec<Node>,
    pub to: Vec<Node>,
}

impl Pairs {
    pub fn reversed(&self) -> Self {
        Self {
            from: self.to.clone(),
            to: self.from.clone(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Node, Node)> {
        self.from
            .iter()
            .flat_map(|&from| self.to.iter().map(move |&to| (from, to)))
            .filter(|(from, to)| from != to)
    }
}

/// Which way the packets of one of a bottleneck's links go.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Heading {
    /// They meet the bottlenecks in the order of the list.
    Forward,
    Backward,
    /// It has no other direction.
    OneWay,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Place {
    Uplink(InterfaceId),
    /// A host's queue for the air. It is none of the layout's shared links.
    Radio(Host),
    Bottleneck {
        name: String,
        crossed_by: Pairs,
        /// Interfaces of those hosts that go another way.
        bypassed_by: Vec<InterfaceId>,
        heading: Heading,
    },
    /// A link with a router at one end or both. One from a router to itself joins that router's own hosts.
    Wire {
        from: Node,
        to: Node,
    },
    Downlink(InterfaceId),
}

impl Place {
    pub fn describe(&self, layout: &Layout) -> String {
        let names = &layout.names;
        match self {
            Self::Uplink(id) => format!("{}'s uplink", layout.name_of(Owner::Interface(*id))),
            Self::Downlink(id) => format!("{}'s downlink", layout.name_of(Owner::Interface(*id))),
            Self::Radio(host) => format!("{}'s radio", names[*host]),
            Self::Wire { from, to } => format!("{} > {}", names[*from], names[*to]),
            Self::Bottleneck {
                name,
                heading: Heading::OneWay,
                ..
            } => name.clone(),
            Self::Bottleneck {
                name, crossed_by, ..
            } => format!("{name}, from {}'s side", names[crossed_by.from[0]]),
        }
    }
}

/// One direction of a link that several pairs may cross.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shared {
    pub place: Place,
    pub link: Link,
}

/// A shared link between two nodes.
#[derive(Clone, Copy)]
pub struct Wire<'a> {
    pub id: LinkId,
    pub from: Node,
    pub to: Node,
    pub link: &'a Link,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    /// Changes these hosts' own links. A pair without one gets one.
    Patch(Pairs, Patch),
    PatchShared(Vec<LinkId>, Patch),
    /// The routers learn that a wire is down, or that it is up again.
    Reroute {
        wire: LinkId,
        is_usable: bool,
    },
    Partition(Pairs),
    Heal,
    /// A host crashes, so that it neither sends nor receives, or it comes back.
    Silence {
        host: Host,
        is_silent: bool,
    },
    Carrier {
        interface: InterfaceId,
        is_up: bool,
    },
    /// It forgets its mappings.
    Rebind(NatId),
    /// An interface or a NAT gets the addresses of this number.
    Readdress {
        owner: Owner,
        number: usize,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub at: Duration,
    pub action: Action,
}

/// What an event that is made live adds to a layout.
#[derive(Clone, Debug)]
pub struct Amendment {
    pub at: Duration,
    pub actions: Vec<Action>,
    /// They replace all that are still to come, since a link that fails or mends now changes which are needed.
    pub reroutes: Vec<Change>,
    pub shared: Vec<Shared>,
    pub traces: Vec<Arc<Trace>>,
    pub drop_lists: Vec<Arc<[u64]>>,
}

impl Amendment {
    pub(super) fn needs_round_trips(&self) -> bool {
        let mut patches = self.actions.iter().filter_map(Action::patch);
        patches.any(|patch| matches!(patch.queue, Some(Some(Capacity::RoundTrips(_)))))
    }
}

impl Action {
    /// Whether real hosts must be changed along with the network.
    pub fn shows_on_hosts(&self) -> bool {
        matches!(self, Self::Carrier { .. } | Self::Readdress { .. })
    }

    fn patch(&self) -> Option<Patch> {
        match self {
            Self::Patch(_, patch) | Self::PatchShared(_, patch) => Some(*patch),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Layout {
    /// Of every node.
    pub names: Vec<String>,
    /// How many of them are hosts.
    pub hosts: usize,
    pub interfaces: Vec<Interface>,
    pub nats: Vec<Nat>,
    /// Each router's longitude and latitude, if a file places them all.
    pub router_places: Option<Vec<Point>>,
    pub pair_links: PairLinks,
    pub shared: Vec<Shared>,
    pub radio: Option<Radio>,
    pub traces: Vec<Arc<Trace>>,
    /// Packets' numbers, each list in order.
    pub drop_lists: Vec<Arc<[u64]>>,
    /// In order of time.
    pub changes: Vec<Change>,
}

impl Layout {
    /// The first `made` of its changes are past, and stay as they are.
    pub fn amend(&mut self, amendment: Amendment, made: usize) {
        self.shared.extend(amendment.shared);
        self.traces.extend(amendment.traces);
        self.drop_lists.extend(amendment.drop_lists);

        let at = amendment.at;
        let mut to_come = self.changes.split_off(made);
        to_come.retain(|change| !matches!(change.action, Action::Reroute { .. }));
        to_come.extend(
            amendment
                .actions
                .into_iter()
                .map(|action| Change { at, action }),
        );
        to_come.extend(amendment.reroutes.into_iter().map(|change| Change {
            at: change.at.max(at),
            ..change
        }));
        to_come.sort_by_key(|change| change.at);
        self.changes.extend(to_come);
    }

    /// Whether a host may be seen at another address than its own, or than the one that it began with.
    pub fn has_shifting_addresses(&self) -> bool {
        let readdresses = |change: &Change| matches!(change.action, Action::Readdress { .. });
        !self.nats.is_empty()
            || self.interfaces.len() > self.hosts
            || self.changes.iter().any(readdresses)
    }

    pub fn interfaces_of(&self, host: Host) -> impl Iterator<Item = InterfaceId> {
        let further = self.hosts..self.interfaces.len();
        [host]
            .into_iter()
            .chain(further.filter(move |&id| self.interfaces[id].host == host))
    }

    /// As `phone.wifi`. An interface without a name goes by its host's.
    pub fn name_of(&self, owner: Owner) -> String {
        match owner {
            Owner::Router(node) => self.names[node].clone(),
            Owner::Nat(id) => self.nats[id].name.clone(),
            Owner::Interface(id) => match &self.interfaces[id] {
                Interface {
                    host,
                    name: Some(name),
                    ..
                } => format!("{}.{name}", self.names[*host]),
                unnamed => self.names[unnamed.host].clone(),
            },
        }
    }

    pub fn routers(&self) -> std::ops::Range<Node> {
        self.hosts..self.names.len()
    }

    pub fn is_router(&self, node: Node) -> bool {
        self.routers().contains(&node)
    }

    /// What hosts send with: Linux's usual TTL, unless a path could outlast that.
    pub fn ttl(&self) -> u8 {
        let depths = (0..self.nats.len()).map(|id| 1 + self.nats_around(Owner::Nat(id)).count());
        let nats_on_path = 2 * depths.max().unwrap_or(0);
        if self.routers().len() + nats_on_path < DEFAULT_TTL.into() {
            DEFAULT_TTL
        } else {
            u8::MAX
        }
    }

    /// Every directed pair of hosts.
    pub fn pairs(&self) -> impl Iterator<Item = (Host, Host)> + use<> {
        let hosts = self.hosts;
        (0..hosts)
            .flat_map(move |from| (0..hosts).map(move |to| (from, to)))
            .filter(|(from, to)| from != to)
    }

    /// Whether a pair of hosts has a link of its own at any time.
    pub fn has_own_link(&self, from: Node, to: Node) -> bool {
        let makes_one = |change: &Change| matches!(&change.action, Action::Patch(pairs, _) if pairs.from.contains(&from) && pairs.to.contains(&to));
        let is_of_hosts = from != to && from.max(to) < self.hosts;
        is_of_hosts
            && (Paths::new(self).joined(self, from, to) == Some(Joined::ByOwnLink)
                || self.changes.iter().any(makes_one))
    }

    pub fn wires(&self) -> impl Iterator<Item = Wire<'_>> {
        (0..).zip(&self.shared).filter_map(|(id, shared)| {
            let Place::Wire { from, to } = shared.place else {
                return None;
            };
            let link = &shared.link;
            Some(Wire { id, from, to, link })
        })
    }

    /// Every setting that any link has at any time.
    pub fn settings(&self) -> impl Iterator<Item = Patch> {
        let shared = self.shared.iter().map(|shared| &shared.link);
        let whole = self.pair_links.default.iter().chain(shared);
        let changed = self.changes.iter().filter_map(|it| it.action.patch());

        whole
            .map(|&link| link.into())
            .chain(self.pair_links.entries.iter().copied())
            .chain(changed)
    }

    /// In bits a second, if the link is limited.
    pub fn mean_rate(&self, link: &Link) -> Option<f64> {
        let trace = link.trace.map(|used| &self.traces[used.index]);
        trace.and_then(|trace| trace.mean_rate()).or(link.rate)
    }

    /// The link's delay, or else the first in its trace.
    pub fn first_delay(&self, link: &Link) -> Duration {
        let trace = link.trace.map(|used| &self.traces[used.index]);
        let traced = trace.and_then(|trace| trace.state(0).delay);
        traced.unwrap_or(link.delay)
    }

    /// For each host's interfaces: the largest that any of its own links or wires ever has, and at least Ethernet's.
    pub fn host_mtus(&self) -> Vec<u32> {
        let default = self.pair_links.default.map_or(0, |link| link.mtu);
        let mut mtus = vec![default.max(FULL_MTU); self.hosts];
        let mut raise = |nodes: &[Node], mtu: Option<u32>| {
            for &host in nodes.iter().filter(|&&node| node < self.hosts) {
                mtus[host] = mtus[host].max(mtu.unwrap_or(0));
            }
        };

        for (&(from, to), &entry) in &self.pair_links.listed {
            raise(&[from, to], self.pair_links.entries[entry].mtu);
        }
        for wire in self.wires() {
            raise(&[wire.from, wire.to], Some(wire.link.mtu));
        }
        for change in &self.changes {
            match &change.action {
                Action::Patch(pairs, patch) => {
                    raise(&pairs.from, patch.mtu);
                    raise(&pairs.to, patch.mtu);
                }
                Action::PatchShared(links, patch) => {
                    for &id in links {
                        if let Place::Wire { from, to } = self.shared[id as usize].place {
                            raise(&[from, to], patch.mtu);
                        }
                    }
                }
                _ => {}
            }
        }
        mtus
    }

    /// No packet that a host sends brings one to any host in less time than this.
    pub fn shortest_delay(&self) -> Duration {
        let hastens = |patch: Patch| {
            patch.jitter.is_some_and(|jitter| !jitter.is_zero())
                || patch.reorder > Some(0.0)
                || patch.trace.flatten().is_some()
        };
        if self.settings().any(hastens) {
            return Duration::ZERO;
        }

        let is_first_wire = |&id: &LinkId| matches!(self.shared[id as usize].place, Place::Wire { from, .. } if from < self.hosts);
        let first_wires = self.wires().filter(|wire| wire.from < self.hosts);
        let changed = self.changes.iter().filter_map(|it| match &it.action {
            Action::Patch(pairs, patch) => patch.delay.or_else(|| {
                let is_new = |(from, to)| self.pair_links.link(from, to).is_none();
                pairs.iter().any(is_new).then_some(Duration::ZERO)
            }),
            Action::PatchShared(links, patch) if links.iter().any(is_first_wire) => patch.delay,
            _ => None,
        });

        self.pair_links
            .all_delays()
            .chain(first_wires.map(|wire| wire.link.delay))
            .chain(changed)
            .min()
            .unwrap_or_default()
    }
}
