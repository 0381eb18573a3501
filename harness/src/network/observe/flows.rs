//! The table of flows. It is bounded: once it is full, a new flow is counted with the rest of its service, a new
//! service with the rest of its pair, and a new pair not at all. So what a service or a pair shows is always whole.

use std::ops::AddAssign;

use laglab_node::Time;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::services::{Protocol, Service, chosen_port};
use super::steps::Steps;
use super::tally::{Gaps, Stream, Tally};
use super::{Bounds, Watchlist};
use crate::network::{Cause, Datagram, LinkId, Node, Packet, Payload};
use crate::units::millis;

/// Of the flows, the services and the pairs. The largest game has fewer.
pub const MOST_KEPT: usize = 65_536;
/// So many services are followed over time, besides those that are watched.
const MOST_FOLLOWED: usize = 1024;

/// A packet's place in the table, if it is measured.
#[derive(Clone, Copy, PartialEq)]
pub struct FlowId(u32);

impl FlowId {
    pub const NONE: Self = Self(u32::MAX);
}

/// The ports are those that the two hosts' own programs see, whatever NATs make of them.
#[derive(Clone, Copy)]
pub struct FlowEnds {
    pub from: Node,
    pub to: Node,
    pub from_port: u16,
    pub to_port: u16,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FlowKey {
    from: u32,
    to: u32,
    protocol: Protocol,
    pub from_port: u16,
    pub to_port: u16,
}

impl FlowKey {
    fn of<P>(ends: FlowEnds, datagram: &Datagram<P>) -> Self {
        let protocol = Protocol::of(datagram.header.flow.protocol);
        let port = |port| if protocol.has_ports() { port } else { 0 };
        Self {
            from: ends.from as u32,
            to: ends.to as u32,
            protocol,
            from_port: port(ends.from_port),
            to_port: port(ends.to_port),
        }
    }

    fn reversed(self) -> Self {
        Self {
            from: self.to,
            to: self.from,
            protocol: self.protocol,
            from_port: self.to_port,
            to_port: self.from_port,
        }
    }

    fn service_at(self, port: u16) -> Service {
        Service {
            from: self.from as Node,
            to: self.to as Node,
            protocol: self.protocol,
            port,
        }
    }
}

/// One flow, or the rest of a service or of a pair.
pub struct Entry {
    /// Only one flow has it.
    pub key: Option<FlowKey>,
    pub service: Option<usize>,
    pub pair: usize,
    pub tally: Tally,
    pub gaps: Gaps,
    stream: Stream,
    /// The links with a limited rate that it has been offered to.
    pub crossed: SmallVec<LinkId, 4>,
}

pub struct ServiceEntry {
    pub service: Service,
    pub is_watched: bool,
    pub gaps: Gaps,
    pub steps: Option<Steps<FlowStep>>,
    pair: usize,
    rest: Option<FlowId>,
}

pub struct PairEntry {
    pub from: Node,
    pub to: Node,
    pub gaps: Gaps,
    rest: Option<FlowId>,
}

#[derive(Clone, Copy, Default)]
pub struct FlowStep {
    pub payload_bytes: u64,
    pub delivered: u64,
    pub lost: u64,
    pub delay_sum_ms: f64,
}

impl AddAssign for FlowStep {
    fn add_assign(&mut self, other: Self) {
        self.payload_bytes += other.payload_bytes;
        self.delivered += other.delivered;
        self.lost += other.lost;
        self.delay_sum_ms += other.delay_sum_ms;
    }
}

#[derive(Default)]
pub struct Flows {
    pub(in crate::network) entries: Vec<Entry>,
    pub(in crate::network) services: Vec<ServiceEntry>,
    pub(in crate::network) pairs: Vec<PairEntry>,
    /// Packets of pairs for which there was no room.
    pub(in crate::network) left_out: u64,

    ids: FxHashMap<FlowKey, FlowId>,
    service_places: FxHashMap<Service, usize>,
    pair_places: FxHashMap<(Node, Node), usize>,
    game_port: Option<u16>,
    is_game_only: bool,
    followed: usize,
}

impl Flows {
    pub fn new(watchlist: &Watchlist) -> Self {
        let mut flows = Self {
            game_port: watchlist.game_port,
            is_game_only: watchlist.is_game_only,
            ..Self::default()
        };

        for &(from, to) in &watchlist.pairs {
            flows.place_of_pair(from, to);
        }
        for &service in &watchlist.services {
            if let Some(place) = flows.place_of_service(service) {
                flows.services[place].is_watched = true;
                flows.services[place].steps.get_or_insert_default();
            }
        }
        flows
    }

    /// Books a packet that sets out.
    pub fn send<P: Payload>(
        &mut self,
        bounds: Bounds,
        now: Time,
        ends: FlowEnds,
        datagram: &Datagram<P>,
    ) -> FlowId {
        if now < bounds.zero {
            return FlowId::NONE;
        }

        let key = FlowKey::of(ends, datagram);
        let Some(id) = self.ids.get(&key).copied().or_else(|| self.add(key)) else {
            self.left_out += u64::from(datagram.size.packets);
            return FlowId::NONE;
        };

        let contents = P::contents(datagram);
        let entry = &mut self.entries[id.0 as usize];
        if now >= bounds.from {
            entry.tally.send(now, datagram.size, contents);
        }

        // The end of the trial closes every connection.
        if let Some(segment) = contents.segment.filter(|_| now <= bounds.until) {
            entry.stream.send(now, segment);
            if segment.is_reset
                && let Some(other) = self.ids.get(&key.reversed())
            {
                self.entries[other.0 as usize].stream.reset(now);
            }
        }
        id
    }

    /// Moves a packet to another flow, if a NAT has found it to be for another host or port than it seemed.
    pub fn rebook<P: Payload>(
        &mut self,
        bounds: Bounds,
        ends: FlowEnds,
        packet: &Packet<P>,
    ) -> FlowId {
        let right = self.ids.get(&FlowKey::of(ends, &packet.datagram));
        if packet.flow == FlowId::NONE || right == Some(&packet.flow) {
            return packet.flow;
        }

        if let Some(entry) = self.measuring(bounds, packet) {
            entry.tally.withdraw(packet.datagram.size);
        }
        self.send(bounds, packet.entered, ends, &packet.datagram)
    }

    /// Makes flows that fell silent last for as long as they were meant to. Call it once, at the end.
    pub(in crate::network) fn include_silences(&mut self, bounds: Bounds, watchlist: &Watchlist) {
        let mut planned = FxHashMap::<usize, Vec<Time>>::default();
        for (service, span) in &watchlist.planned {
            let from = bounds.from.max(bounds.zero + span.start);
            let until = bounds.until.min(bounds.zero + span.end);
            if let Some(&place) = self.service_places.get(service).filter(|_| from < until) {
                planned.entry(place).or_default().extend([from, until]);
            }
        }

        let mut flows_of = vec![0; self.services.len()];
        for place in self.entries.iter().filter_map(|entry| entry.service) {
            flows_of[place] += 1;
        }

        for entry in self.entries.iter_mut().filter(|it| it.key.is_some()) {
            let only_flow_of = entry.service.filter(|&place| flows_of[place] == 1);
            let planned = only_flow_of.and_then(|place| planned.get(&place));
            let open_until = entry.stream.open_until(bounds.until);
            for &time in planned.into_iter().flatten().chain(&open_until) {
                entry.tally.last_through(time);
            }
        }
    }

    fn add(&mut self, key: FlowKey) -> Option<FlowId> {
        let service = self.service_of(key);
        let Some(place) = self.place_of_service(service) else {
            let pair = self.place_of_pair(service.from, service.to)?;
            let rest = self.pairs[pair].rest;
            let rest = rest.unwrap_or_else(|| self.add_entry(None, None, pair));
            return Some(*self.pairs[pair].rest.insert(rest));
        };

        let pair = self.services[place].pair;
        if self.ids.len() < MOST_KEPT {
            let id = self.add_entry(Some(key), Some(place), pair);
            self.ids.insert(key, id);
            return Some(id);
        }

        let rest = self.services[place].rest;
        let rest = rest.unwrap_or_else(|| self.add_entry(None, Some(place), pair));
        Some(*self.services[place].rest.insert(rest))
    }

    fn add_entry(&mut self, key: Option<FlowKey>, service: Option<usize>, pair: usize) -> FlowId {
        self.entries.push(Entry {
            key,
            service,
            pair,
            tally: Tally::default(),
            gaps: Gaps::default(),
            stream: Stream::default(),
            crossed: SmallVec::new(),
        });
        FlowId(self.entries.len() as u32 - 1)
    }

    /// A port that is watched is the service's. Otherwise it is the one that a program chose, and failing that the
    /// one to which the conversation's first packet went.
    fn service_of(&self, key: FlowKey) -> Service {
        let at_receiver = key.service_at(key.to_port);
        let at_sender = key.service_at(key.from_port);
        let known = |service| Some(&self.services[*self.service_places.get(&service)?]);
        let is_watched = |&service: &Service| known(service).is_some_and(|it| it.is_watched);

        if let Some(watched) = [at_receiver, at_sender].into_iter().find(is_watched) {
            watched
        } else if let Some(port) = chosen_port(key.from_port, key.to_port) {
            key.service_at(port)
        } else if known(at_sender.reversed()).is_some() {
            at_sender
        } else {
            at_receiver
        }
    }

    fn place_of_service(&mut self, service: Service) -> Option<usize> {
        if let Some(&place) = self.service_places.get(&service) {
            return Some(place);
        }
        if self.services.len() == MOST_KEPT {
            return None;
        }

        let pair = self.place_of_pair(service.from, service.to)?;
        let is_followed = self.followed < MOST_FOLLOWED && !self.is_games(service);
        self.followed += usize::from(is_followed);
        self.service_places.insert(service, self.services.len());
        self.services.push(ServiceEntry {
            service,
            is_watched: false,
            gaps: Gaps::default(),
            steps: is_followed.then(Steps::default),
            pair,
            rest: None,
        });
        Some(self.services.len() - 1)
    }

    pub(in crate::network) fn is_games(&self, service: Service) -> bool {
        match service.protocol {
            Protocol::UDP => Some(service.port) == self.game_port,
            Protocol::ICMP => self.is_game_only,
            _ => false,
        }
    }

    fn place_of_pair(&mut self, from: Node, to: Node) -> Option<usize> {
        if let Some(&place) = self.pair_places.get(&(from, to)) {
            return Some(place);
        }
        if self.pairs.len() == MOST_KEPT {
            return None;
        }

        self.pair_places.insert((from, to), self.pairs.len());
        self.pairs.push(PairEntry {
            from,
            to,
            gaps: Gaps::default(),
            rest: None,
        });
        Some(self.pairs.len() - 1)
    }

    /// The packet's entry, if the packet counts in its figures.
    fn measuring<P>(&mut self, bounds: Bounds, packet: &Packet<P>) -> Option<&mut Entry> {
        let entry = self.entries.get_mut(packet.flow.0 as usize)?;
        (packet.entered >= bounds.from).then_some(entry)
    }

    fn step(&mut self, bounds: Bounds, now: Time, id: FlowId) -> Option<&mut FlowStep> {
        let service = self.entries.get(id.0 as usize)?.service?;
        let steps = self.services[service].steps.as_mut()?;
        Some(steps.at(bounds.since_zero(now)?))
    }

    pub fn cross<P>(&mut self, bounds: Bounds, packet: &Packet<P>, link: LinkId) {
        if let Some(entry) = self.measuring(bounds, packet)
            && !entry.crossed.contains(&link)
        {
            entry.crossed.push(link);
        }
    }

    pub fn fragment<P>(&mut self, bounds: Bounds, packet: &Packet<P>, more: u64) {
        if let Some(entry) = self.measuring(bounds, packet) {
            entry.tally.fragment(more);
        }
    }

    pub fn lose<P>(&mut self, bounds: Bounds, now: Time, packet: &Packet<P>, cause: Cause) {
        let packets = packet.datagram.size.packets.into();
        if let Some(entry) = self.measuring(bounds, packet) {
            entry.tally.lose(cause, packets);
        }
        if let Some(step) = self.step(bounds, now, packet.flow) {
            step.lost += packets;
        }
    }

    pub fn deliver<P: Payload>(&mut self, bounds: Bounds, now: Time, packet: &Packet<P>) {
        let Some(entry) = self.entries.get_mut(packet.flow.0 as usize) else {
            return;
        };
        let size = packet.datagram.size;
        let contents = P::contents(&packet.datagram);
        let payload_bytes = match entry.key {
            Some(_) => entry.stream.take(contents),
            None => contents.bytes.into(),
        };

        if packet.entered >= bounds.from {
            entry
                .tally
                .deliver(now, packet.entered, size, payload_bytes);
            entry.gaps.arrive(now);
            self.pairs[entry.pair].gaps.arrive(now);
            if let Some(service) = entry.service {
                self.services[service].gaps.arrive(now);
            }
        }

        if let Some(step) = self.step(bounds, now, packet.flow) {
            *step += FlowStep {
                payload_bytes,
                delivered: size.packets.into(),
                lost: 0,
                delay_sum_ms: millis(now - packet.entered) * f64::from(size.packets),
            };
        }
    }
}
