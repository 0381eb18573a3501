//! Which elements a packet crosses, and in what order.
//!
//! They are its sender's uplink and NATs, any bottlenecks, the air, the pair's own link or a path through routers, and its
//! receiver's NATs and downlink. Nothing is kept for a pair, so memory does not grow with their number.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::routing::Routing;
use super::{Heading, Host, InterfaceId, Layout, LinkId, Node, Owner, Place};

/// The receiver of a packet for an address that no node has.
pub const NOBODY: Node = u32::MAX as Node;

/// What joins a pair. It is fixed at the start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Joined {
    ByOwnLink,
    ByRouters,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hop {
    Shared(LinkId),
    Air,
    OwnLink,
    /// A router takes the packet in, to pass it on.
    Router(Node),
}

pub enum Step {
    Cross(Hop),
    LeaveNats,
    EnterNats,
    Arrived,
    /// At this router, or else at the sender.
    NoRoute(Option<Node>),
}

/// What lies next on a packet's way.
#[derive(Clone, Copy)]
enum Leg {
    Uplink,
    OutOfNats,
    /// Its place among the pair's.
    Bottleneck(u8),
    Air,
    Middle,
    IntoRouter {
        router: u32,
        is_first: bool,
    },
    OutOfRouter {
        router: u32,
        is_first: bool,
    },
    IntoNats,
    Downlink,
    Arrival,
}

/// The NATs on a packet's way.
#[derive(Clone, Copy, Default)]
pub struct Crossing {
    /// How many of its sender's it leaves.
    pub outward: u8,
    /// The first that it enters.
    pub inward: Option<u16>,
}

/// How far a packet has come.
#[derive(Clone, Copy)]
pub struct Progress {
    from: u32,
    to: u32,
    /// The interfaces of those two, where they are hosts.
    sender: u16,
    receiver: u16,
    crossing: Crossing,
    joined: Joined,
    leg: Leg,
    /// The router that it has just left, unless it has left another link since.
    last_router: Option<u32>,
}

impl Progress {
    /// Between their first interfaces, and past any NATs.
    pub fn from_host(from: Host, to: Node, joined: Joined) -> Self {
        Self {
            from: from as u32,
            to: to as u32,
            sender: from as u16,
            receiver: to as u16,
            crossing: Crossing::default(),
            joined,
            leg: Leg::Uplink,
            last_router: None,
        }
    }

    pub fn between(self, sender: InterfaceId, receiver: InterfaceId) -> Self {
        Self {
            sender: sender as u16,
            receiver: receiver as u16,
            ..self
        }
    }

    pub fn through(self, crossing: Crossing) -> Self {
        Self { crossing, ..self }
    }

    /// The way back to its sender, from a router, from one of the sender's NATs, or else from the gateway, which is
    /// right beside the host. An answer is to the packet as it was sent, so the NATs have nothing to do.
    pub fn of_answer(self, speaker: Option<Owner>) -> Self {
        let (from, leg) = match speaker {
            Some(Owner::Router(router)) => {
                let leg = Leg::OutOfRouter {
                    router: router as u32,
                    is_first: false,
                };
                (router, leg)
            }
            Some(_) => (self.from(), Leg::Downlink),
            None => (self.from(), Leg::Arrival),
        };
        let back = Self::from_host(from, self.from(), Joined::ByRouters);
        Self {
            leg,
            receiver: self.sender,
            ..back
        }
    }

    /// A NAT has found whom it is for.
    pub fn redirect(&mut self, to: Host, interface: InterfaceId) {
        self.to = to as u32;
        self.receiver = interface as u16;
    }

    pub fn sender(self) -> InterfaceId {
        self.sender.into()
    }

    pub fn receiver(self) -> InterfaceId {
        self.receiver.into()
    }

    pub fn crossing(self) -> Crossing {
        self.crossing
    }

    pub fn from(self) -> Node {
        self.from as Node
    }

    pub fn to(self) -> Node {
        self.to as Node
    }

    pub fn last_router(self) -> Option<Node> {
        self.last_router.map(|router| router as Node)
    }
}

/// Interfaces that are on the same sides of all bottlenecks are of one class.
type Class = u32;

pub struct Paths {
    hosts: usize,
    has_air: bool,
    uplinks: Vec<Option<LinkId>>,
    downlinks: Vec<Option<LinkId>>,
    class_of: Vec<Class>,
    /// For each class, the bottlenecks that it sends through, and those that it receives through.
    classes: Vec<Sides>,
    chains: FxHashMap<(Class, Class), SmallVec<LinkId, 2>>,
    first_routing: Routing,
    /// Once it differs from the first.
    routing: Option<Routing>,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Sides {
    sending: Vec<LinkId>,
    receiving: Vec<LinkId>,
}

impl Paths {
    pub fn new(layout: &Layout) -> Self {
        let mut sides = vec![Sides::default(); layout.interfaces.len()];
        for (id, shared) in (0..).zip(&layout.shared) {
            if let Place::Bottleneck {
                crossed_by,
                bypassed_by,
                ..
            } = &shared.place
            {
                let crossing = |&host: &Host| {
                    layout
                        .interfaces_of(host)
                        .filter(|it| !bypassed_by.contains(it))
                };
                for interface in crossed_by.from.iter().flat_map(crossing) {
                    sides[interface].sending.push(id);
                }
                for interface in crossed_by.to.iter().flat_map(crossing) {
                    sides[interface].receiving.push(id);
                }
            }
        }

        let mut classes = Vec::new();
        let mut known = BTreeMap::new();
        let classify = |sides: Sides| {
            *known.entry(sides).or_insert_with_key(|sides| {
                classes.push(sides.clone());
                classes.len() as Class - 1
            })
        };
        let class_of = sides.into_iter().map(classify).collect();

        let mut paths = Self {
            hosts: layout.hosts,
            has_air: layout.radio.is_some(),
            uplinks: vec![None; layout.interfaces.len()],
            downlinks: vec![None; layout.interfaces.len()],
            class_of,
            classes,
            chains: FxHashMap::default(),
            first_routing: Routing::new(layout),
            routing: None,
        };
        paths.add_access_links(layout);
        paths
    }

    /// An event can give a host these while the network runs.
    pub fn add_access_links(&mut self, layout: &Layout) {
        for (id, shared) in (0..).zip(&layout.shared) {
            match shared.place {
                Place::Uplink(interface) => self.uplinks[interface] = Some(id),
                Place::Downlink(interface) => self.downlinks[interface] = Some(id),
                _ => {}
            }
        }
    }

    /// What the routers believe now.
    pub fn routing(&mut self) -> &mut Routing {
        self.routing.as_mut().unwrap_or(&mut self.first_routing)
    }

    pub fn reroute(&mut self, wire: LinkId, is_usable: bool) {
        self.routing
            .get_or_insert_with(|| self.first_routing.clone())
            .set_usable(wire, is_usable);
    }

    /// A pair uses its own listed link; without one, a path through routers; and without that, the default link.
    pub fn joined(&mut self, layout: &Layout, from: Host, to: Node) -> Option<Joined> {
        if layout.pair_links.listed.contains_key(&(from, to)) {
            Some(Joined::ByOwnLink)
        } else if self.first_routing.next(from, to).is_some() {
            Some(Joined::ByRouters)
        } else if to < self.hosts && layout.pair_links.link(from, to).is_some() {
            Some(Joined::ByOwnLink)
        } else {
            None
        }
    }

    /// Moves a packet on by one element.
    pub fn step(&mut self, layout: &Layout, progress: &mut Progress) -> Step {
        let (from, to) = (progress.from(), progress.to());
        progress.last_router = None;

        loop {
            let hop = match progress.leg {
                Leg::Uplink => {
                    progress.leg = Leg::OutOfNats;
                    self.uplinks[progress.sender()].map(Hop::Shared)
                }
                Leg::OutOfNats => {
                    progress.leg = if from == to {
                        Leg::IntoNats
                    } else {
                        Leg::Bottleneck(0)
                    };
                    if progress.crossing.outward > 0 {
                        return Step::LeaveNats;
                    }
                    None
                }
                Leg::Bottleneck(place) => {
                    let link = self.bottleneck(layout, *progress, place);
                    progress.leg = link.map_or(Leg::Air, |_| Leg::Bottleneck(place + 1));
                    link.map(Hop::Shared)
                }
                Leg::Air => {
                    progress.leg = Leg::Middle;
                    self.has_air.then_some(Hop::Air)
                }
                Leg::Middle if progress.joined == Joined::ByOwnLink => {
                    progress.leg = Leg::IntoNats;
                    Some(Hop::OwnLink)
                }
                Leg::Middle => return self.step_from_host(progress),
                Leg::IntoRouter { router, .. } if router as Node == to => return Step::Arrived,
                Leg::IntoRouter { router, is_first } => {
                    progress.leg = Leg::OutOfRouter { router, is_first };
                    Some(Hop::Router(router as Node))
                }
                Leg::OutOfRouter { router, is_first } => {
                    return self.step_from_router(progress, router, is_first);
                }
                Leg::IntoNats => {
                    progress.leg = Leg::Downlink;
                    if progress.crossing.inward.is_some() {
                        return Step::EnterNats;
                    }
                    None
                }
                Leg::Downlink => {
                    progress.leg = Leg::Arrival;
                    self.downlinks[progress.receiver()].map(Hop::Shared)
                }
                Leg::Arrival => return Step::Arrived,
            };

            if let Some(hop) = hop {
                return Step::Cross(hop);
            }
        }
    }

    fn step_from_host(&mut self, progress: &mut Progress) -> Step {
        let routing = self.routing();
        let edge = routing.next(progress.from(), progress.to());
        let Some(edge) = edge.or_else(|| routing.default_edge(progress.from())) else {
            return Step::NoRoute(None);
        };

        progress.leg = Leg::IntoRouter {
            router: edge.to as u32,
            is_first: true,
        };
        Step::Cross(Hop::Shared(edge.wire))
    }

    fn step_from_router(&mut self, progress: &mut Progress, router: u32, is_first: bool) -> Step {
        let hosts = self.hosts;
        let routing = self.routing();
        let Some(edge) = routing.next(router as Node, progress.to()) else {
            return Step::NoRoute(Some(router as Node));
        };
        progress.last_router = Some(router);

        let is_last = edge.to < hosts;
        if let Some(self_loop) = routing
            .self_loop(router as Node)
            .filter(|_| is_first && is_last)
        {
            progress.leg = Leg::OutOfRouter {
                router,
                is_first: false,
            };
            return Step::Cross(Hop::Shared(self_loop));
        }

        progress.leg = if is_last {
            Leg::IntoNats
        } else {
            Leg::IntoRouter {
                router: edge.to as u32,
                is_first: false,
            }
        };
        Step::Cross(Hop::Shared(edge.wire))
    }

    fn bottleneck(&mut self, layout: &Layout, progress: Progress, place: u8) -> Option<LinkId> {
        if progress.to() >= self.hosts {
            return None;
        }

        let pair = (
            self.class_of[progress.sender()],
            self.class_of[progress.receiver()],
        );
        let sending = &self.classes[pair.0 as usize].sending;
        if sending.is_empty() {
            return None;
        }

        let receiving = &self.classes[pair.1 as usize].receiving;
        let chain = self.chains.entry(pair).or_insert_with(|| {
            let crossed = sending.iter().filter(|id| receiving.contains(id));
            in_order_of_travel(layout, crossed.copied().collect())
        });
        chain.get(usize::from(place)).copied()
    }

    /// The elements from a host to a node as things stand, if it can be reached that way.
    pub fn walk(
        &mut self,
        layout: &Layout,
        from: Host,
        to: Node,
        joined: Joined,
    ) -> Option<SmallVec<Hop, 8>> {
        self.walk_on(layout, Progress::from_host(from, to, joined))
    }

    pub(super) fn walk_on(
        &mut self,
        layout: &Layout,
        mut progress: Progress,
    ) -> Option<SmallVec<Hop, 8>> {
        let mut hops = SmallVec::new();
        loop {
            match self.step(layout, &mut progress) {
                Step::Cross(hop) => hops.push(hop),
                Step::LeaveNats | Step::EnterNats => {}
                Step::Arrived => return Some(hops),
                Step::NoRoute(_) => return None,
            }
        }
    }
}

/// Packets that go backward through their first bottleneck in the list meet them all in reverse. Those with one direction keep their places.
fn in_order_of_travel(layout: &Layout, listed: SmallVec<LinkId, 2>) -> SmallVec<LinkId, 2> {
    let heading = |id: LinkId| match layout.shared[id as usize].place {
        Place::Bottleneck { heading, .. } => heading,
        _ => Heading::OneWay,
    };
    let is_two_way = |id: &LinkId| heading(*id) != Heading::OneWay;

    let mut two_way: Vec<_> = listed.iter().copied().filter(is_two_way).collect();
    if two_way.first().map(|&id| heading(id)) != Some(Heading::Backward) {
        return listed;
    }
    let reversed = |id| match is_two_way(&id) {
        true => two_way.pop().unwrap_or(id),
        false => id,
    };
    listed.into_iter().map(reversed).collect()
}
