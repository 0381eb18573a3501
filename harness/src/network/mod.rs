//! The network, as a graph of links, queues, routers and NATs. It does no I/O and reads no clock, so that the emulator and
//! the simulator share it.
//!
//! A driver offers packets with [`Network::send`], moves time on with [`Network::advance`], and takes what has
//! arrived with [`Network::take_arrival`].

mod addresses;
mod admission;
mod air;
mod changes;
mod forwarding;
mod layout;
mod ledger;
mod link;
mod links;
mod mobility;
mod nat;
mod observe;
mod packet;
mod pair_links;
mod paths;
mod queue;
mod radio;
mod routing;
mod summary;
mod survey;
#[cfg(test)]
mod tests;
mod timetable;
mod trace;
mod translation;
mod window;

use std::time::Duration;

use laglab_node::{Time, derive_seed};

pub use self::addresses::{Addresses, Destination, Owner};
use self::changes::Outages;
pub use self::layout::{
    Action, Amendment, Change, Heading, Host, Interface, InterfaceId, Layout, LinkId, Node, Pairs,
    Place, Shared, Wire,
};
pub use self::ledger::{Cause, Ledger, Usage};
pub use self::link::{
    Capacity, FULL_MTU, JitterShape, Link, MAX_MTU, NO_MTU, Offset, Patch, Police, Spells, TraceUse,
};
use self::links::Links;
pub use self::mobility::Track;
pub use self::nat::{Dependence, Forward, Nat, NatId, PortChoice, Ports};
pub use self::observe::{
    Absence, BareCounts, BareWatch, Course, FlowFigures, FlowRow, Incident, LinkFigures, LinkRow,
    Observed, PairFigures, Protocol, RadioFigures, Service, ServiceFigures, Watchlist, keep_ends,
    seconds_from, step_for,
};
use self::observe::{Bounds, DropLog, Flows};
pub use self::packet::{
    Answer, Contents, DEFAULT_TTL, Datagram, Ecn, Flow, Header, Packet, Payload, Size, TcpSegment,
    UDP, UDP_OVER_IPV4,
};
pub use self::pair_links::PairLinks;
use self::translation::Behind;

pub use self::paths::{Hop, Joined, NOBODY, Paths};
use self::queue::Signals;
pub use self::queue::{Aqm, AqmKind, Limit};
use self::radio::Medium;
pub use self::radio::{Radio, Standard, USUAL_RETRIES, Wall};
pub use self::survey::{Condition, LinkView};
pub use self::timetable::Timetable;
pub use self::trace::{Table, Trace};

/// The most that packets in flight may take up, each counted with the bookkeeping that it needs.
pub const MEMORY_BOUND: u64 = 256 << 20;
/// Between one packet's serial number and the next there is room for those of its fragments.
const SERIAL_STEP: u64 = 256;

/// Something that is to happen inside the network.
enum Event<P> {
    /// A packet comes to a link that may do more than delay it.
    Enter(LinkId, Packet<P>),
    EnterAir(Packet<P>),
    /// The radio's next step is due.
    Air,
    LeaveNats(Packet<P>),
    EnterNats(Packet<P>),
    /// A link has sent a packet's last bit.
    Sent(LinkId),
    /// A packet goes on, whose way could not be known until the changes before this moment had been made.
    Resume(Packet<P>),
}

pub struct Network<P> {
    layout: Layout,
    seed: u64,
    pub ledger: Ledger,
    clock: Time,
    /// Time zero, once it is known, and whether it has come.
    zero: Option<Time>,
    has_started: bool,
    next_change: usize,
    paths: Paths,
    links: Links<P>,
    outages: Outages,
    addresses: Addresses,
    nats: Vec<nat::Table>,
    behind_nats: Vec<Behind>,
    medium: Option<Medium<P>>,
    air_due: Option<Time>,
    /// The number of the last.
    broadcasts: u32,
    events: Timetable<Event<P>>,
    arriving: Timetable<Packet<P>>,
    signals: Signals<P>,
    next_serial: u64,
    memory: u64,
    longest_transit: Duration,
    /// Over all packets delivered.
    total_transit: Duration,

    watchlist: Watchlist,
    bounds: Bounds,
    flows: Flows,
    bare: BareCounts,
    drops: DropLog,
}

impl<P: Payload> Network<P> {
    /// A network in its first state, which it keeps until [`Self::start`].
    pub fn new(layout: Layout, seed: u64, now: Time, watchlist: Watchlist) -> Self {
        let mut paths = Paths::new(&layout);
        paths.routing().prepare();
        let mut links = Links::new(&layout, &mut paths, seed, now);
        for place in &watchlist.links {
            if let &Place::Wire { from, to } = place
                && from < layout.hosts
                && links.own(from, to).is_none()
                && paths.joined(&layout, from, to) == Some(Joined::ByOwnLink)
            {
                links.add_own(&layout, &mut paths, from, to);
            }
        }

        let hosts = &layout.names[..layout.hosts];
        let medium = layout
            .radio
            .as_ref()
            .map(|it| Medium::new(it, hosts, seed, now));
        let table = |nat: &Nat| nat::Table::new(derive_seed(seed, &nat.name, 2));

        Self {
            outages: Outages::new(&layout),
            addresses: Addresses::new(&layout),
            nats: layout.nats.iter().map(table).collect(),
            behind_nats: Behind::all(&layout),
            layout,
            seed,
            ledger: Ledger::default(),
            clock: now,
            zero: None,
            has_started: false,
            next_change: 0,
            paths,
            links,
            medium,
            air_due: None,
            broadcasts: 0,
            events: Timetable::default(),
            arriving: Timetable::default(),
            signals: Signals::default(),
            next_serial: SERIAL_STEP,
            memory: 0,
            longest_transit: Duration::ZERO,
            total_transit: Duration::ZERO,

            flows: Flows::new(&watchlist),
            bare: BareCounts::default(),
            watchlist,
            bounds: Bounds::UNKNOWN,
            drops: DropLog::default(),
        }
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// As of the last [`Self::advance`].
    pub fn addresses(&self) -> &Addresses {
        &self.addresses
    }

    /// The interface that a host's kernel sends by when it is free to choose: the first that has a carrier.
    pub fn preferred_interface(&self, host: Host) -> InterfaceId {
        let mut interfaces = self.layout.interfaces_of(host);
        interfaces
            .find(|&id| self.outages.has_carrier(id))
            .unwrap_or(host)
    }

    /// Sets time zero. Events, traces, movement and every link's draws count from it, whatever went before.
    pub fn start(&mut self, zero: Time) {
        self.zero = Some(zero);
        self.bounds.zero = zero;
        self.bounds.from = zero + self.watchlist.measure_from;
    }

    /// Sets the trial's end, at which rates and series stop. Packets that are sent after it are still carried.
    pub fn end_at(&mut self, end: Time) {
        self.bounds.until = self.bounds.until.min(end);
    }

    /// Brings the network up to `now`: makes the changes due, and moves packets on.
    pub fn advance(&mut self, now: Time) {
        loop {
            let change = self.change_due().filter(|&due| due <= now);
            let is_first = |due: Time| change.is_none_or(|change| due < change);

            if self.events.next_time().is_some_and(is_first)
                && let Some((due, event)) = self.events.take(now)
            {
                self.clock = self.clock.max(due);
                self.handle(due, event);
            } else if let Some(due) = change {
                self.clock = self.clock.max(due);
                self.make_change(due);
            } else {
                self.clock = self.clock.max(now);
                return;
            }
        }
    }

    /// What joins a pair now. An event can give a link to one that had none.
    pub fn joined(&mut self, from: Host, to: Node) -> Option<Joined> {
        match self.links.own(from, to) {
            Some(_) => Some(Joined::ByOwnLink),
            None => self.paths.joined(&self.layout, from, to),
        }
    }

    /// When anything next happens to a packet.
    pub fn next_time(&self) -> Option<Time> {
        let event = self.events.next_time();
        let change = event.and(self.change_due());
        Time::earliest([self.arriving.next_time(), event, change])
    }

    /// The first moment after `time` at which a packet is due at a host, or the network must be advanced lest one be
    /// late. A driver in real time need not wake for what happens inside before then.
    pub fn deadline_after(&self, time: Time) -> Option<Time> {
        let arrival = self.arriving.first_between(time, None, |_| Duration::ZERO);
        self.advance_by(time, arrival).or(arrival)
    }

    /// The first moment between these two by which the network must be advanced.
    fn advance_by(&self, after: Time, before: Option<Time>) -> Option<Time> {
        self.events.next_time()?;
        let change = self
            .change_due()
            .filter(|&due| due > after && before.is_none_or(|before| due < before));

        // Half of the delay that is sure to follow leaves time to work out the rest.
        let slack = |event: &Event<P>| match event {
            Event::Sent(id) => self.links[*id].least_delay() / 2,
            Event::Enter(id, packet) if packet.bytes() <= self.links[*id].settings().mtu => {
                self.links[*id].least_delay() / 2
            }
            _ => Duration::ZERO,
        };
        self.events
            .first_between(after, change.or(before), slack)
            .or(change)
    }

    /// The latest time, up to `now`, by which every packet that is due is known to be so. One that is due later could
    /// overtake another that is still on its way inside.
    pub fn known_until(&self, now: Time) -> Time {
        let first_unknown = self.advance_by(Time::ZERO, Some(now + Duration::from_nanos(1)));
        first_unknown.map_or(now, |time| Time::from_nanos(time.as_nanos() - 1))
    }

    /// A packet that is due at a host by `now`, with the time when it was. Call [`Self::advance`] first.
    pub fn take_arrival(&mut self, now: Time) -> Option<(Time, Packet<P>)> {
        self.take_arrival_due_by(now, now)
    }

    /// The same for a driver whose clock has moved on since it advanced the network.
    pub fn take_arrival_due_by(&mut self, limit: Time, now: Time) -> Option<(Time, Packet<P>)> {
        let (due, packet) = self.arriving.take(limit)?;
        self.deliver(due, now, &packet);
        Some((due, packet))
    }

    /// Its flow is charged the time until `now`, which is what its receiver meets.
    fn deliver(&mut self, due: Time, now: Time, packet: &Packet<P>) {
        let size = packet.datagram.size;
        self.memory -= size.memory();
        self.ledger.delivered += u64::from(size.packets);
        self.ledger.corrupted += u64::from(packet.corruption.is_some());
        self.total_transit += (due - packet.entered) * size.packets;

        self.settle(packet, packet.corruption.is_none().then_some(now));
        match packet.corruption {
            None => self.flows.deliver(self.bounds, now, packet),
            Some(_) => self.flows.lose(self.bounds, now, packet, Cause::Corrupted),
        }
    }

    fn settle(&mut self, packet: &Packet<P>, arrived_at: Option<Time>) {
        if let Some(watch) = &self.watchlist.bare {
            self.bare.settle(watch, self.bounds, packet, arrived_at);
        }
    }

    /// The longest that any packet has needed, or is by now sure to need.
    pub fn longest_transit(&self) -> Duration {
        let on_air = self.medium.as_ref().map(Medium::longest_transit);
        self.longest_transit.max(on_air.unwrap_or_default())
    }

    pub fn mean_transit(&self) -> Duration {
        self.total_transit
            .div_f64(self.ledger.delivered.max(1) as f64)
    }

    pub fn close(mut self) -> (Ledger, Observed) {
        self.end_at(self.clock);

        let moving = self.events.things().filter_map(|event| match event {
            Event::Enter(_, packet)
            | Event::EnterAir(packet)
            | Event::LeaveNats(packet)
            | Event::EnterNats(packet)
            | Event::Resume(packet) => Some(packet),
            Event::Sent(_) | Event::Air => None,
        });
        let moving: u64 = moving
            .chain(self.arriving.things())
            .map(|packet| u64::from(packet.datagram.size.packets))
            .sum();

        let ledger = Ledger {
            in_flight: moving + self.links.held() + self.medium.as_ref().map_or(0, Medium::held),
            ..std::mem::take(&mut self.ledger)
        };
        (ledger, self.observed())
    }
}
