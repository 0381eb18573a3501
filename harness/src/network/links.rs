//! All the links of a running network: the shared ones, and each pair's own from when it is first used.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut, Range};
use std::time::Duration;

use laglab_node::{Time, derive_seed};
use rustc_hash::FxHashMap;

use super::link::{LinkState, Seeds, Surroundings};
use super::observe::{Bounds, LinkMeter, Supply, Watchlist};
use super::queue::Signals;
use super::{
    Capacity, Cause, FULL_MTU, Heading, Host, Layout, Link, LinkId, Node, Owner, Paths, Place,
    Size, Usage,
};

/// Own links are numbered from here, so that a shared one can be added at any time.
const FIRST_OWN: LinkId = 1 << 31;
/// So many own links are followed over time whether or not they prove bottlenecks, as all shared ones are.
const FOLLOWED_OWN_LINKS: LinkId = 1024;

pub struct Links<P> {
    shared: Vec<LinkState<P>>,
    own_states: Vec<LinkState<P>>,
    own: FxHashMap<(u32, u32), LinkId>,
    /// The ends of the own links, in their order. Each host's radio comes first, with the host at both ends. It only keeps
    /// the figures, which are like any link's.
    own_ends: Vec<(Host, Host)>,
    /// What pairs without an own link were refused.
    refused: BTreeMap<(Host, Host), Usage>,
    /// They come from names, so that adding a node changes nobody else's draws.
    node_seeds: Vec<u64>,

    needs_round_trips: bool,
    /// Time zero once it has come, and until then when the network was made.
    origin: Time,
    has_started: bool,
}

/// All that is known of a link once the network has closed.
pub struct ClosedLink {
    /// A pair that was refused for lack of a link has none.
    pub id: Option<LinkId>,
    pub name: String,
    /// The host whose radio it is.
    pub station: Option<Host>,
    pub is_watched: bool,
    pub usage: Usage,
    pub meter: LinkMeter,
    pub bad_spells: Vec<Range<Time>>,
}

impl<P> Index<LinkId> for Links<P> {
    type Output = LinkState<P>;

    fn index(&self, id: LinkId) -> &LinkState<P> {
        match id.checked_sub(FIRST_OWN) {
            Some(own) => &self.own_states[own as usize],
            None => &self.shared[id as usize],
        }
    }
}

impl<P> IndexMut<LinkId> for Links<P> {
    fn index_mut(&mut self, id: LinkId) -> &mut LinkState<P> {
        match id.checked_sub(FIRST_OWN) {
            Some(own) => &mut self.own_states[own as usize],
            None => &mut self.shared[id as usize],
        }
    }
}

impl<P> Links<P> {
    pub fn new(layout: &Layout, paths: &mut Paths, seed: u64, now: Time) -> Self {
        let node_seed = |name: &String| derive_seed(seed, name, 0);
        let mut links = Self {
            shared: Vec::new(),
            own_states: Vec::new(),
            own: FxHashMap::default(),
            own_ends: Vec::new(),
            refused: BTreeMap::new(),
            node_seeds: layout.names.iter().map(node_seed).collect(),

            needs_round_trips: layout
                .settings()
                .any(|patch| matches!(patch.queue, Some(Some(Capacity::RoundTrips(_))))),
            origin: now,
            has_started: false,
        };
        links.add_shared(layout, paths, seed);
        if layout.radio.is_some() {
            for host in 0..layout.hosts {
                links.add_radio(layout, host);
            }
        }
        links
    }

    fn add_radio(&mut self, layout: &Layout, host: Host) {
        let surroundings = Surroundings {
            seeds: self.seeds_between(host, host),
            round_trip: Duration::ZERO,
            hosts_mtu: FULL_MTU,
        };
        self.own_states.push(LinkState::new(
            Link::transparent(),
            surroundings,
            layout,
            self.origin,
        ));
        self.own_ends.push((host, host));
    }

    pub fn radio(&self, host: Host) -> LinkId {
        FIRST_OWN + host as LinkId
    }

    /// Adds those of the layout's shared links that it lacks.
    pub fn add_shared(&mut self, layout: &Layout, paths: &mut Paths, seed: u64) {
        let round_trips = if self.needs_round_trips {
            paths.longest_round_trips(layout)
        } else {
            vec![Duration::ZERO; layout.shared.len()]
        };

        let host_mtus = layout.host_mtus();
        for (shared, round_trip) in layout
            .shared
            .iter()
            .zip(round_trips)
            .skip(self.shared.len())
        {
            let hosts = match &shared.place {
                Place::Uplink(id) | Place::Downlink(id) => {
                    std::slice::from_ref(&layout.interfaces[*id].host)
                }
                Place::Bottleneck { crossed_by, .. } => &crossed_by.from,
                Place::Wire { .. } | Place::Radio(_) => &[],
            };
            let surroundings = Surroundings {
                seeds: self.seeds_of(&shared.place, layout, seed),
                round_trip,
                hosts_mtu: hosts
                    .iter()
                    .map(|&host| host_mtus[host])
                    .fold(FULL_MTU, u32::max),
            };
            let state = LinkState::new(shared.link, surroundings, layout, self.origin);
            self.shared.push(state);
        }
    }

    /// For a queue that is given in round trips while the network runs, where none was before.
    pub fn learn_round_trips(&mut self, layout: &Layout, paths: &mut Paths) {
        if std::mem::replace(&mut self.needs_round_trips, true) {
            return;
        }

        for (link, round_trip) in self
            .shared
            .iter_mut()
            .zip(paths.longest_round_trips(layout))
        {
            link.set_round_trip(round_trip);
        }
        for (link, &(from, to)) in self.own_states.iter_mut().zip(&self.own_ends) {
            link.set_round_trip(paths.round_trip(layout, from, to, &mut Vec::new()));
        }
    }

    fn seeds_of(&self, place: &Place, layout: &Layout, seed: u64) -> Seeds {
        let of_access = |id| {
            let name = layout.name_of(Owner::Interface(id));
            derive_seed(derive_seed(seed, &name, 0), "access", 0)
        };
        let (both_ways, is_backward) = match place {
            Place::Wire { from, to } => return self.seeds_between(*from, *to),
            Place::Radio(host) => return self.seeds_between(*host, *host),
            Place::Uplink(id) => (of_access(*id), false),
            Place::Downlink(id) => (of_access(*id), true),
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

    pub fn ids(&self) -> impl Iterator<Item = LinkId> + use<P> {
        let own = FIRST_OWN..FIRST_OWN + self.own_states.len() as LinkId;
        (0..self.shared.len() as LinkId).chain(own)
    }

    pub fn place(&self, id: LinkId, layout: &Layout) -> Place {
        match id.checked_sub(FIRST_OWN) {
            Some(own) => match self.own_ends[own as usize] {
                (from, to) if from == to => Place::Radio(from),
                (from, to) => Place::Wire { from, to },
            },
            None => layout.shared[id as usize].place.clone(),
        }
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
        let id = FIRST_OWN + self.own_states.len() as LinkId;
        let mut state = self.untouched_own(layout, paths, from, to);
        state.usage = self.refused.remove(&(from, to)).unwrap_or_default();

        self.own_states.push(state);
        self.own.insert((from as u32, to as u32), id);
        self.own_ends.push((from, to));
        self.note_supply(id, self.origin);
        id
    }

    /// Each link must then be started too.
    pub fn start(&mut self, zero: Time) {
        self.origin = zero;
        self.has_started = true;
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

    /// It is made when first needed: most links of a large mesh only delay.
    pub fn meter(&mut self, id: LinkId, now: Time) -> &mut LinkMeter {
        let origin = self.origin;
        self[id].meter.get_or_insert_with(|| {
            let mut meter = Box::<LinkMeter>::default();
            if now > origin {
                meter.supply_from(origin, Supply::Unlimited);
            }
            if id < FIRST_OWN + FOLLOWED_OWN_LINKS {
                meter.follow_from(now);
            }
            meter
        })
    }

    /// Takes note of what a link can carry from now on.
    pub fn note_supply(&mut self, id: LinkId, now: Time) {
        let supply = self[id].supply(now);
        let matters = self[id].meter.is_some() || !matches!(supply, Supply::Unlimited);
        if self.has_started && matters {
            self.meter(id, now).supply_from(now, supply);
        }
    }

    /// Books what a link has taken on, and now only delays.
    pub fn count(&mut self, id: LinkId, bounds: Bounds, now: Time, size: Size) {
        let link = &mut self[id];
        if bounds.is_measured(now) {
            link.usage.packets += u64::from(size.packets);
            link.usage.bytes += u64::from(size.bytes);
        }
        if let Some(meter) = &mut link.meter {
            meter.send(bounds, now, size.bytes);
        }
    }

    /// Empties the queues. Leaving out the packets that still wait would hide the longest waits of all.
    pub fn count_waits_so_far(&mut self, bounds: Bounds, now: Time) {
        for id in self.ids() {
            self[id].count_waits_so_far(bounds, now);
        }
    }

    /// How many packets wait for any link or are being sent.
    pub fn held(&self) -> u64 {
        self.ids().map(|id| self[id].held()).sum()
    }

    /// Those that were offered anything or are watched.
    pub fn close(mut self, layout: &Layout, watchlist: &Watchlist) -> Vec<ClosedLink> {
        let mut closed = Vec::new();
        for id in self.ids() {
            let place = self.place(id, layout);
            let is_watched = watchlist.links.contains(&place);
            let link = &mut self[id];
            let is_used = link.usage != Usage::default()
                || link.held() > 0
                || matches!(place, Place::Radio(_));

            if is_used || is_watched {
                closed.push(ClosedLink {
                    id: Some(id),
                    name: place.describe(layout),
                    station: match place {
                        Place::Radio(host) => Some(host),
                        _ => None,
                    },
                    is_watched,
                    usage: std::mem::take(&mut link.usage),
                    meter: link.meter.take().map(|meter| *meter).unwrap_or_default(),
                    bad_spells: link.take_bad_spells(),
                });
            }
        }

        for ((from, to), usage) in self.refused {
            closed.push(ClosedLink {
                id: None,
                name: Place::Wire { from, to }.describe(layout),
                station: None,
                is_watched: false,
                usage,
                meter: LinkMeter::default(),
                bad_spells: Vec::new(),
            });
        }
        closed
    }
}
