//! Which elements a packet crosses, and in what order.
//!
//! They are its sender's uplink, any bottlenecks, the air, the pair's own link or a path through routers, and its
//! receiver's downlink. Nothing is kept for a pair, so memory does not grow with their number.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::routing::Routing;
use super::{Heading, Host, Layout, LinkId, Node, Place};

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
    Arrived,
    /// At this router, or else at the sender.
    NoRoute(Option<Node>),
}

/// What lies next on a packet's way.
#[derive(Clone, Copy)]
enum Leg {
    Uplink,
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
    Downlink,
    Arrival,
}

/// How far a packet has come.
#[derive(Clone, Copy)]
pub struct Progress {
    from: u32,
    to: u32,
    joined: Joined,
    leg: Leg,
    /// The router that it has just left, unless it has left another link since.
    last_router: Option<u32>,
}

impl Progress {
    pub fn from_host(from: Host, to: Node, joined: Joined) -> Self {
        Self {
            from: from as u32,
            to: to as u32,
            joined,
            leg: Leg::Uplink,
            last_router: None,
        }
    }

    /// For an answer from a router, or else from the gateway, which is right beside the host.
    pub fn of_answer(router: Option<Node>, to: Host) -> Self {
        let leg = router.map_or(Leg::Arrival, |router| Leg::OutOfRouter {
            router: router as u32,
            is_first: false,
        });
        Self {
            leg,
            ..Self::from_host(router.unwrap_or(to), to, Joined::ByRouters)
        }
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

/// Hosts that are on the same sides of all bottlenecks are of one class.
type Class = u32;

pub struct Paths {
    hosts: usize,
    has_air: bool,
    uplinks: Vec<Option<LinkId>>,
    downlinks: Vec<Option<LinkId>>,
    class_of: Vec<Class>,
    /// For each class, the bottlenecks that it sends through, and those that it receives through.
    classes: Vec<Sides>,
    chains: FxHashMap<(Class, Class), SmallVec<[LinkId; 2]>>,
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
        let mut sides = vec![Sides::default(); layout.hosts];
        for (id, shared) in (0..).zip(&layout.shared) {
            if let Place::Bottleneck { crossed_by, .. } = &shared.place {
                for &host in &crossed_by.from {
                    sides[host].sending.push(id);
                }
                for &host in &crossed_by.to {
                    sides[host].receiving.push(id);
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
            uplinks: vec![None; layout.hosts],
            downlinks: vec![None; layout.hosts],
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
                Place::Uplink(host) => self.uplinks[host] = Some(id),
                Place::Downlink(host) => self.downlinks[host] = Some(id),
                Place::Bottleneck { .. } | Place::Wire { .. } => {}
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
                    progress.leg = Leg::Bottleneck(0);
                    self.uplinks[from].map(Hop::Shared)
                }
                Leg::Bottleneck(place) => {
                    let link = self.bottleneck(layout, from, to, place);
                    progress.leg = link.map_or(Leg::Air, |_| Leg::Bottleneck(place + 1));
                    link.map(Hop::Shared)
                }
                Leg::Air => {
                    progress.leg = Leg::Middle;
                    self.has_air.then_some(Hop::Air)
                }
                Leg::Middle if progress.joined == Joined::ByOwnLink => {
                    progress.leg = Leg::Downlink;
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
                Leg::Downlink => {
                    progress.leg = Leg::Arrival;
                    self.downlinks[to].map(Hop::Shared)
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
            Leg::Downlink
        } else {
            Leg::IntoRouter {
                router: edge.to as u32,
                is_first: false,
            }
        };
        Step::Cross(Hop::Shared(edge.wire))
    }

    fn bottleneck(&mut self, layout: &Layout, from: Host, to: Node, place: u8) -> Option<LinkId> {
        let pair = (self.class_of[from], *self.class_of.get(to)?);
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
    ) -> Option<SmallVec<[Hop; 8]>> {
        let mut progress = Progress::from_host(from, to, joined);
        let mut hops = SmallVec::new();
        loop {
            match self.step(layout, &mut progress) {
                Step::Cross(hop) => hops.push(hop),
                Step::Arrived => return Some(hops),
                Step::NoRoute(_) => return None,
            }
        }
    }
}

/// Packets that go backward through their first bottleneck in the list meet them all in reverse. Those with one direction keep their places.
fn in_order_of_travel(layout: &Layout, listed: SmallVec<[LinkId; 2]>) -> SmallVec<[LinkId; 2]> {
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
