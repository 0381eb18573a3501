//! The link model. It does no I/O and reads no clock, so that the emulator and the simulator share it.
//!
//! A packet crosses its sender's uplink, any bottlenecks, the air, the pair's own link and the receiver's downlink.

mod layout;
mod ledger;
mod link;
mod mobility;
mod queue;
mod radio;
mod stage;
#[cfg(test)]
mod tests;
mod timetable;
mod trace;
mod window;

use std::time::Duration;

use laglab_node::{Time, derive_seed};
use smallvec::SmallVec;

pub use self::layout::{Action, Host, Layout, Pairs, Place, Shared};
pub use self::ledger::{Cause, Ledger, Usage};
pub use self::link::{Aqm, Capacity, FULL_MTU, JitterShape, Link, Patch, Spells};
pub use self::mobility::Track;
use self::radio::Medium;
pub use self::radio::{Radio, Wall};
use self::stage::Stage;
pub use self::timetable::Timetable;
pub use self::trace::{Table, Trace};

/// The most that packets in flight may take up, each counted with the bookkeeping that it needs.
pub const MEMORY_BOUND: u64 = 256 << 20;
const BOOKKEEPING: u64 = 128;
/// Throughput over time is kept for this many links, in at most this many steps.
const TIMED_LINKS: usize = 64;
const MAX_STEPS: usize = 2000;

/// A packet in the network.
#[derive(Clone)]
pub struct Packet<P> {
    pub from: Host,
    pub to: Host,
    /// IP bytes.
    pub size: u32,
    /// A random number that picks the bit to flip, if the packet is to be corrupted.
    pub corruption: Option<u32>,
    pub content: P,
    entered: Time,
    hop: u8,
}

#[derive(Clone, Copy)]
enum Hop {
    Stage(u32),
    Air,
}

struct Route {
    ends: (Host, Host),
    own: usize,
    exists: bool,
    hops: SmallVec<[Hop; 2]>,
}

/// What a pair's path does to a packet, apart from queueing and chance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Condition {
    pub delay: Duration,
    pub loss: f64,
}

pub struct Network<P> {
    layout: Layout,
    seed: u64,
    pub ledger: Ledger,
    clock: Time,
    zero: Time,
    starts_at: Option<Time>,
    next_change: usize,
    /// The shared ones first, then each pair's as it is first used.
    stages: Vec<Stage>,
    /// For each pair, its place in `routes` plus one.
    route_of: Vec<u32>,
    routes: Vec<Route>,
    cut: Vec<bool>,
    medium: Option<Medium>,
    between_hops: Timetable<Packet<P>>,
    arriving: Timetable<Packet<P>>,
    memory: u64,
    longest_transit: Duration,
    /// Over all packets delivered.
    total_transit: Duration,
    step: Duration,
}

impl<P: Clone> Network<P> {
    /// A network in its first state, which it keeps until [`Self::start`]. Throughput is kept in steps of `step`.
    pub fn new(layout: Layout, seed: u64, now: Time, step: Duration) -> Self {
        let pairs = layout.hosts * layout.hosts;
        let mut network = Self {
            next_change: layout.changes.len(),
            layout,
            seed,
            ledger: Ledger::default(),
            clock: now,
            zero: now,
            starts_at: None,
            stages: Vec::new(),
            route_of: vec![0; pairs],
            routes: Vec::new(),
            cut: vec![false; pairs],
            medium: None,
            between_hops: Timetable::default(),
            arriving: Timetable::default(),
            memory: 0,
            longest_transit: Duration::ZERO,
            total_transit: Duration::ZERO,
            step,
        };

        network.reset(now);
        network
    }

    /// Sets time zero. Events, traces, movement and every link's draws count from it, whatever went before.
    pub fn start(&mut self, zero: Time) {
        self.starts_at = Some(zero);
    }

    fn reset(&mut self, zero: Time) {
        self.zero = zero;
        self.routes
            .drain(..)
            .for_each(|route| self.route_of[route.ends.0 * self.layout.hosts + route.ends.1] = 0);
        let stage = |(index, shared): (usize, &Shared)| {
            let weather = match &shared.place {
                Place::Uplink(host) | Place::Downlink(host) => {
                    derive_seed(self.seed, "access spells", *host as u64)
                }
                Place::Bottleneck { name, .. } => derive_seed(self.seed, name, 0),
            };
            Stage::new(
                shared.link,
                derive_seed(self.seed, "shared", index as u64),
                weather,
                zero,
            )
        };
        self.stages = self.layout.shared.iter().enumerate().map(stage).collect();
        self.medium = self
            .layout
            .radio
            .as_ref()
            .map(|_| Medium::new(self.layout.hosts, self.seed, zero));
    }

    fn route(&mut self, from: Host, to: Host) -> usize {
        let pair = from * self.layout.hosts + to;
        if self.route_of[pair] == 0 {
            let (link, own) = (self.layout.link(from, to), self.stages.len());
            let seed =
                |purpose, a: Host, b: Host| derive_seed(self.seed, purpose, (a << 16 | b) as u64);
            let seeds = (
                seed("link", from, to),
                seed("spells", from.min(to), from.max(to)),
            );
            self.stages.push(Stage::new(
                link.unwrap_or_default(),
                seeds.0,
                seeds.1,
                self.zero,
            ));
            let shared = |test: &dyn Fn(&Place) -> bool| -> SmallVec<[Hop; 2]> {
                let crossed = self
                    .layout
                    .shared
                    .iter()
                    .enumerate()
                    .filter(|(_, shared)| test(&shared.place));
                crossed.map(|(index, _)| Hop::Stage(index as u32)).collect()
            };
            let mut hops = shared(&|place| *place == Place::Uplink(from));
            hops.extend(shared(
                &|place| matches!(place, Place::Bottleneck { crossed_by, .. } if crossed_by.contains(from, to)),
            ));
            hops.extend(self.medium.as_ref().map(|_| Hop::Air));
            hops.push(Hop::Stage(own as u32));
            hops.extend(shared(&|place| *place == Place::Downlink(to)));
            self.routes.push(Route {
                ends: (from, to),
                own,
                exists: link.is_some(),
                hops,
            });
            self.route_of[pair] = self.routes.len() as u32;
        }
        self.route_of[pair] as usize - 1
    }

    fn stages_of(&self, route: usize) -> impl Iterator<Item = &Stage> {
        self.routes[route].hops.iter().filter_map(|hop| match hop {
            Hop::Stage(index) => Some(&self.stages[*index as usize]),
            Hop::Air => None,
        })
    }

    fn change_due(&self) -> Option<Time> {
        self.starts_at.or_else(|| {
            self.layout
                .changes
                .get(self.next_change)
                .map(|(at, _)| self.zero + *at)
        })
    }

    /// Brings the network up to `now`: makes the changes due, and moves packets on from hop to hop.
    pub fn advance(&mut self, now: Time) {
        loop {
            let change = self.change_due().filter(|&due| due <= now);
            let before_change = |due: &Time| change.is_none_or(|change| *due < change);
            if let Some((due, packet)) = self
                .between_hops
                .next_time()
                .filter(before_change)
                .and_then(|_| self.between_hops.take(now))
            {
                self.enter_hop(due, packet);
            } else if let Some(due) = change {
                self.make_change(due);
            } else {
                self.clock = self.clock.max(now);
                return;
            }
        }
    }

    fn make_change(&mut self, now: Time) {
        if self.starts_at.take().is_some() {
            self.next_change = 0;
            return self.reset(now);
        }
        self.next_change += 1;
        match self.layout.changes[self.next_change - 1].1.clone() {
            Action::Patch(pairs, patch) => {
                for (from, to) in pairs.iter() {
                    let route = self.route(from, to);
                    self.routes[route].exists = true;
                    self.stages[self.routes[route].own].change(now, &patch);
                }
            }
            Action::PatchShared(index, patch) => self.stages[index].change(now, &patch),
            Action::Partition(pairs) => pairs
                .iter()
                .for_each(|(from, to)| self.cut[from * self.layout.hosts + to] = true),
            Action::Heal => self.cut.fill(false),
        }
    }

    /// The path's MTU, and whether it only delays, so that an offloaded batch may cross it whole.
    pub fn limits(&mut self, now: Time, from: Host, to: Host) -> (u32, bool) {
        self.advance(now);
        let route = self.route(from, to);
        let start = (FULL_MTU, self.medium.is_none());
        self.stages_of(route).fold(start, |(mtu, plain), stage| {
            (mtu.min(stage.link.mtu), plain && stage.plain)
        })
    }

    /// A pair's path as of the last [`Self::advance`], if it has one.
    pub fn condition(&mut self, from: Host, to: Host) -> Option<Condition> {
        let (route, now, traces) = (self.route(from, to), self.clock, &self.layout.traces);
        let air = self
            .medium
            .as_ref()
            .zip(self.layout.radio.as_ref())
            .map(|(air, radio)| air.condition(radio, now, from, to));
        let (mut delay, mut kept) =
            air.map_or((Duration::ZERO, 1.0), |air| (air.delay, 1.0 - air.loss));
        for stage in self.stages_of(route) {
            let (own_delay, loss) = stage.setting(now, traces);
            (delay, kept) = (
                delay + own_delay + stage.outage(now, traces),
                kept * (1.0 - loss),
            );
        }
        let open = self.routes[route].exists && !self.cut[from * self.layout.hosts + to];
        open.then_some(Condition {
            delay,
            loss: 1.0 - kept,
        })
    }

    /// A pair's own link as of the last [`Self::advance`]. Across a partition it loses everything.
    pub fn own_link(&mut self, from: Host, to: Host) -> Option<Link> {
        let route = self.route(from, to);
        let link = self.routes[route]
            .exists
            .then(|| self.stages[self.routes[route].own].link)?;
        Some(if self.cut[from * self.layout.hosts + to] {
            Link { loss: 1.0, ..link }
        } else {
            link
        })
    }

    pub fn send(&mut self, now: Time, from: Host, to: Host, size: u32, content: P) {
        self.advance(now);
        let route = self.route(from, to);
        let refusal = match () {
            () if !self.routes[route].exists => Cause::NoLink,
            () if self.cut[from * self.layout.hosts + to] => Cause::Partition,
            () if self.memory + u64::from(size) + BOOKKEEPING > MEMORY_BOUND => Cause::Memory,
            () => {
                self.ledger.offered += 1;
                self.memory += u64::from(size) + BOOKKEEPING;
                return self.enter_hop(
                    now,
                    Packet {
                        from,
                        to,
                        size,
                        corruption: None,
                        content,
                        entered: now,
                        hop: 0,
                    },
                );
            }
        };
        self.ledger.turn_away(refusal, 1);
        *self.stages[self.routes[route].own]
            .usage
            .dropped
            .entry(refusal)
            .or_default() += 1;
    }

    /// Sends a copy to each host that `from` has a link to.
    pub fn broadcast(&mut self, now: Time, from: Host, size: u32, content: &P) {
        self.advance(now);
        for to in (0..self.layout.hosts).filter(|&to| to != from) {
            let route = self.route(from, to);
            if self.routes[route].exists {
                self.send(now, from, to, size, content.clone());
            }
        }
    }

    fn enter_hop(&mut self, now: Time, packet: Packet<P>) {
        let route = self.route(packet.from, packet.to);
        if let Hop::Stage(index) = self.routes[route].hops[usize::from(packet.hop)] {
            let stage = &mut self.stages[index as usize];
            if stage.happens(stage.link.duplicate) {
                self.ledger.duplicated += 1;
                self.memory += u64::from(packet.size) + BOOKKEEPING;
                self.cross_hop(now, route, packet.clone());
            }
        }
        self.cross_hop(now, route, packet);
    }

    fn cross_hop(&mut self, now: Time, route: usize, mut packet: Packet<P>) {
        let Route { own, ref hops, .. } = self.routes[route];
        let hop = hops[usize::from(packet.hop)];
        // What the air does is booked to the pair's own link.
        let index = if let Hop::Stage(index) = hop {
            index as usize
        } else {
            own
        };
        let stage = &mut self.stages[index];
        let exit = match (hop, &mut self.medium, &self.layout.radio) {
            (Hop::Air, Some(medium), Some(radio)) => medium
                .pass(radio, now, packet.from, packet.to, packet.size)
                .map(|times| {
                    stage.usage.waited(times.0 - now);
                    times.1
                }),
            _ => stage.pass(now, packet.size, &self.layout.traces),
        };
        let exit = match exit {
            Ok(exit) => exit,
            Err(cause) => {
                *stage.usage.dropped.entry(cause).or_default() += 1;
                self.memory -= u64::from(packet.size) + BOOKKEEPING;
                return self.ledger.drop(cause, 1);
            }
        };
        if matches!(hop, Hop::Stage(_)) {
            if stage.happens(stage.link.corrupt) {
                packet.corruption = Some(stage.draw());
            }
            stage.usage.packets += 1;
            stage.usage.bytes += u64::from(packet.size);
            let step =
                ((exit - self.zero).as_nanos() as u64 / self.step.as_nanos() as u64) as usize;
            if index < TIMED_LINKS && step < MAX_STEPS {
                let steps = &mut stage.usage.bytes_by_step;
                steps.resize(steps.len().max(step + 1), 0);
                steps[step] += u64::from(packet.size);
            }
        }
        self.longest_transit = self.longest_transit.max(exit - packet.entered);
        packet.hop += 1;
        if usize::from(packet.hop) == hops.len() {
            &mut self.arriving
        } else {
            &mut self.between_hops
        }
        .add(exit, packet);
    }

    /// When a packet next arrives or moves on.
    pub fn next_time(&self) -> Option<Time> {
        Time::earliest([self.arriving.next_time(), self.between_hops.next_time()])
    }

    /// Whether any packet waits to enter another of its path's links.
    pub fn has_hops_ahead(&self) -> bool {
        self.between_hops.count() > 0
    }

    /// As [`Self::next_time`], leaving out all up to `time`.
    pub fn time_after(&self, time: Time) -> Option<Time> {
        Time::earliest([
            self.arriving.time_after(time),
            self.between_hops.time_after(time),
        ])
    }

    /// A packet that is due at its receiver by `now`, with the time when it was. Call [`Self::advance`] first.
    pub fn take_arrival(&mut self, now: Time) -> Option<(Time, Packet<P>)> {
        let (due, packet) = self.arriving.take(now)?;
        self.memory -= u64::from(packet.size) + BOOKKEEPING;
        self.ledger.delivered += 1;
        self.total_transit += due - packet.entered;
        self.ledger.corrupted += u64::from(packet.corruption.is_some());
        Some((due, packet))
    }

    /// The longest that any packet has needed so far.
    pub fn longest_transit(&self) -> Duration {
        self.longest_transit
    }

    pub fn mean_transit(&self) -> Duration {
        self.total_transit
            .div_f64(self.ledger.delivered.max(1) as f64)
    }

    /// The ledger, and the use of each link that carried anything, by its name.
    pub fn close(self, names: &[String]) -> (Ledger, Vec<(String, Usage)>) {
        let in_flight = (self.arriving.count() + self.between_hops.count()) as u64;
        let shared = self
            .layout
            .shared
            .iter()
            .map(|shared| shared.place.describe(names));
        let pairs = self
            .routes
            .iter()
            .map(|route| format!("{} > {}", names[route.ends.0], names[route.ends.1]));
        let links = shared
            .chain(pairs)
            .zip(self.stages.into_iter().map(|stage| stage.usage));
        let used = links.filter(|(_, usage)| usage.packets > 0 || !usage.dropped.is_empty());
        (
            Ledger {
                in_flight,
                ..self.ledger
            },
            used.collect(),
        )
    }
}
