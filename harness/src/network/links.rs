//! All the links of a running network: the shared ones, and each pair's own from when it is first used.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::time::Duration;

use laglab_node::{Time, derive_seed};
use rustc_hash::FxHashMap;

use super::link::{LinkState, Seeds, Surroundings};
use super::queue::Signals;
use super::{
    Capacity, Cause, FULL_MTU, Heading, Host, Layout, LinkId, Node, Paths, Place, Size, Usage,
};

/// Throughput over time is kept for every shared link with a rate and for this many others, in at most this many steps.
const TIMED_LINKS: usize = 64;
const MAX_STEPS: usize = 2000;

pub struct Links<P> {
    states: Vec<LinkState<P>>,
    shared: usize,
    own: FxHashMap<(u32, u32), LinkId>,
    /// The ends of the own links, in their order.
    own_ends: Vec<(Host, Host)>,
    /// What pairs without an own link were refused.
    refused: BTreeMap<(Host, Host), Usage>,
    /// They come from names, so that adding a node changes nobody else's draws.
    node_seeds: Vec<u64>,

    needs_round_trips: bool,
    /// Time zero once it has come, and until then when the network was made.
    origin: Time,
    has_started: bool,
    step_nanos: u64,
    timed: usize,
}

impl<P> Index<LinkId> for Links<P> {
    type Output = LinkState<P>;

    fn index(&self, id: LinkId) -> &LinkState<P> {
        &self.states[id as usize]
    }
}

impl<P> IndexMut<LinkId> for Links<P> {
    fn index_mut(&mut self, id: LinkId) -> &mut LinkState<P> {
        &mut self.states[id as usize]
    }
}

impl<P> Links<P> {
    pub fn new(layout: &Layout, paths: &mut Paths, seed: u64, now: Time, step: Duration) -> Self {
        let node_seed = |name: &String| derive_seed(seed, name, 0);
        let mut links = Self {
            states: Vec::new(),
            shared: layout.shared.len(),
            own: FxHashMap::default(),
            own_ends: Vec::new(),
            refused: BTreeMap::new(),
            node_seeds: layout.names.iter().map(node_seed).collect(),

            needs_round_trips: layout
                .settings()
                .any(|patch| matches!(patch.queue, Some(Some(Capacity::RoundTrips(_))))),
            origin: now,
            has_started: false,
            step_nanos: step.as_nanos() as u64,
            timed: 0,
        };

        let round_trips = if links.needs_round_trips {
            paths.longest_round_trips(layout)
        } else {
            vec![Duration::ZERO; links.shared]
        };

        let host_mtus = layout.host_mtus();
        for (shared, round_trip) in layout.shared.iter().zip(round_trips) {
            let hosts = match &shared.place {
                Place::Uplink(host) | Place::Downlink(host) => std::slice::from_ref(host),
                Place::Bottleneck { crossed_by, .. } => &crossed_by.from,
                Place::Wire { .. } => &[],
            };
            let surroundings = Surroundings {
                seeds: links.seeds_of(&shared.place, seed),
                round_trip,
                hosts_mtu: hosts
                    .iter()
                    .map(|&host| host_mtus[host])
                    .fold(FULL_MTU, u32::max),
            };
            let state = LinkState::new(shared.link, surroundings, layout, now);
            links.states.push(state);
        }
        links
    }

    fn seeds_of(&self, place: &Place, seed: u64) -> Seeds {
        let (both_ways, is_backward) = match place {
            Place::Wire { from, to } => return self.seeds_between(*from, *to),
            Place::Uplink(host) => (derive_seed(self.node_seeds[*host], "access", 0), false),
            Place::Downlink(host) => (derive_seed(self.node_seeds[*host], "access", 0), true),
            Place::Bottleneck { name, heading, .. } => {
                (derive_seed(seed, name, 1), *heading == Heading::Backward)
            }
        };
        Seeds {
            one_way: derive_seed(both_ways, "direction", is_backward.into()),
            both_ways,
        }
    }

    /// Without hashing anew, since a large mesh has a million pairs.
    fn seeds_between(&self, from: Node, to: Node) -> Seeds {
        let (from, to) = (self.node_seeds[from], self.node_seeds[to]);
        Seeds {
            one_way: from.rotate_left(1) ^ to,
            both_ways: from.wrapping_add(to),
        }
    }

    pub fn ids(&self) -> std::ops::Range<LinkId> {
        0..self.states.len() as LinkId
    }

    /// A pair's own link, if it has been used or changed.
    pub fn own(&self, from: Host, to: Node) -> Option<LinkId> {
        self.own.get(&(from as u32, to as u32)).copied()
    }

    /// A pair's own link as it is if nothing has touched it.
    pub fn untouched_own(
        &self,
        layout: &Layout,
        paths: &mut Paths,
        from: Host,
        to: Host,
    ) -> LinkState<P> {
        let mut round_trip = Duration::ZERO;
        if self.needs_round_trips {
            round_trip = paths.round_trip(layout, from, to, &mut Vec::new());
        }
        let surroundings = Surroundings {
            seeds: self.seeds_between(from, to),
            round_trip,
            hosts_mtu: FULL_MTU,
        };

        let settings = layout.pair_links.link(from, to).unwrap_or_default();
        let mut state = LinkState::new(settings, surroundings, layout, self.origin);
        if self.has_started && settings.drop.is_some() {
            state.start(self.origin, layout, &mut Signals::default());
        }
        state
    }

    pub fn add_own(&mut self, layout: &Layout, paths: &mut Paths, from: Host, to: Host) -> LinkId {
        let id = self.states.len() as LinkId;
        let mut state = self.untouched_own(layout, paths, from, to);
        state.usage = self.refused.remove(&(from, to)).unwrap_or_default();

        self.states.push(state);
        self.own.insert((from as u32, to as u32), id);
        self.own_ends.push((from, to));
        id
    }

    /// Each link must then be started too.
    pub fn start(&mut self, zero: Time) {
        self.origin = zero;
        self.has_started = true;
        self.timed = 0;
        self.refused.clear();
    }

    /// Books to their pair packets that never set out.
    pub fn turn_away(&mut self, from: Host, to: Node, cause: Cause, packets: u64) {
        let usage = match self.own(from, to) {
            Some(id) => &mut self[id].usage,
            None if cause == Cause::NoLink => self.refused.entry((from, to)).or_default(),
            None => return,
        };
        *usage.dropped.entry(cause).or_default() += packets;
    }

    /// Books what comes out of a link at `exit`.
    pub fn count(&mut self, id: LinkId, exit: Time, size: Size) {
        let link = &mut self.states[id as usize];
        link.usage.packets += u64::from(size.packets);
        link.usage.bytes += u64::from(size.bytes);

        if link.usage.bytes_by_step.is_empty() {
            let is_first = link.usage.packets == u64::from(size.packets);
            let is_bottleneck = (id as usize) < self.shared && link.mean_rate().is_some();
            if !is_first || !(is_bottleneck || self.timed < TIMED_LINKS) {
                return;
            }
            self.timed += usize::from(!is_bottleneck);
        }

        let step = ((exit - self.origin).as_nanos() as u64 / self.step_nanos) as usize;
        if step < MAX_STEPS {
            let steps = &mut link.usage.bytes_by_step;
            steps.resize(steps.len().max(step + 1), 0);
            steps[step] += u64::from(size.bytes);
        }
    }

    /// How many packets wait for any link or are being sent.
    pub fn held(&self) -> u64 {
        self.states.iter().map(LinkState::held).sum()
    }

    pub fn into_usage(self, layout: &Layout) -> Vec<(String, Usage)> {
        let wire = |&(from, to): &(Node, Node)| Place::Wire { from, to };
        let shared = layout.shared.iter().map(|shared| shared.place.clone());
        let places = shared.chain(self.own_ends.iter().map(wire));
        let refused = self.refused.into_iter();

        places
            .zip(self.states.into_iter().map(|state| state.usage))
            .chain(refused.map(|(ends, usage)| (wire(&ends), usage)))
            .filter(|(_, usage)| usage.packets > 0 || !usage.dropped.is_empty())
            .map(|(place, usage)| (place.describe(&layout.names), usage))
            .collect()
    }
}
