//! A packet's way from element to element.

use laglab_node::Time;

use super::link::Turn;
use super::observe::{FlowEnds, FlowId, Site};
use super::paths::Step;
use super::{
    Answer, Cause, Event, FULL_MTU, Hop, LinkId, NOBODY, Network, Node, Owner, Packet, Payload,
    SERIAL_STEP,
};

/// A link finishes a packet before it is offered another at the same moment.
const SENT_RANK: u64 = 0;

impl<P: Payload> Network<P> {
    pub(super) fn handle(&mut self, now: Time, event: Event<P>) {
        match event {
            Event::Enter(id, packet) => self.enter(now, id, packet),
            Event::EnterAir(packet) => self.enter_air(now, &packet),
            Event::Air => self.step_air(now),
            Event::LeaveNats(packet) => self.leave_nats(now, packet),
            Event::EnterNats(packet) => self.enter_nats(now, packet),
            Event::Sent(id) => self.finish_sending(now, id),
            Event::Resume(packet) => self.carry(now, packet),
        }
    }

    /// Takes a packet on from where it is at `now`, which may lie ahead of the clock. Routers and links that only delay
    /// keep no state that another packet could alter, so it crosses them at once, and a stretch of them costs one step.
    pub(super) fn carry(&mut self, mut now: Time, mut packet: Packet<P>) {
        let change_due = self.change_due();

        loop {
            self.longest_transit = self.longest_transit.max(now - packet.entered);
            if change_due.is_some_and(|due| due <= now) {
                return self.schedule(now, packet.serial, Event::Resume(packet));
            }

            let id = match self.paths.step(&self.layout, &mut packet.progress) {
                Step::Cross(Hop::Shared(id)) => id,
                Step::Cross(Hop::OwnLink) => packet.own_link.expect("it was given one"),
                Step::Cross(Hop::Air) => {
                    return self.schedule(now, packet.serial, Event::EnterAir(packet));
                }
                Step::Cross(Hop::Router(router)) if packet.datagram.header.ttl <= 1 => {
                    self.answer(
                        now,
                        &packet,
                        Answer::TimeExceeded,
                        Some(Owner::Router(router)),
                    );
                    return self.discard(now, &packet, Cause::TtlExpired);
                }
                Step::Cross(Hop::Router(_)) => {
                    packet.datagram.header.ttl -= 1;
                    continue;
                }
                Step::LeaveNats => {
                    return self.in_turn(now, packet.serial, Event::LeaveNats(packet));
                }
                Step::EnterNats => {
                    return self.in_turn(now, packet.serial, Event::EnterNats(packet));
                }
                Step::NoRoute(router) => return self.find_no_route(now, &packet, router),
                Step::Arrived => return self.arrive(now, packet),
            };

            let size = packet.datagram.size;
            let Some(exit) = self.links[id].pass_plainly(now, size.longest) else {
                return self.in_turn(now, packet.serial, Event::Enter(id, packet));
            };
            self.links.count(id, self.bounds, now, size);
            now = exit;
        }
    }

    fn schedule(&mut self, due: Time, rank: u64, event: Event<P>) {
        self.events.add_ranked(due, rank, event);
    }

    /// For what keeps state, and so must meet packets in order of time.
    fn in_turn(&mut self, now: Time, rank: u64, event: Event<P>) {
        let is_next = now <= self.clock && self.events.next_time().is_none_or(|next| next > now);
        if is_next {
            self.handle(now, event);
        } else {
            self.schedule(now, rank, event);
        }
    }

    fn arrive(&mut self, now: Time, packet: Packet<P>) {
        let receiver = packet.receiver();
        if self.layout.is_router(receiver) {
            self.deliver(now, now, &packet);
            self.answer(now, &packet, Answer::Reached, Some(Owner::Router(receiver)));
        } else if let Some(cause) = self.outages.of(receiver, packet.receiving_interface()) {
            self.discard(now, &packet, cause);
        } else if self
            .addresses
            .is_former(packet.datagram.header.flow.destination)
        {
            self.discard(now, &packet, Cause::FormerAddress);
        } else {
            self.arriving.add_ranked(now, packet.serial, packet);
        }
    }

    fn find_no_route(&mut self, now: Time, packet: &Packet<P>, router: Option<Node>) {
        if router.is_some() {
            self.answer(now, packet, Answer::Unreachable, router.map(Owner::Router));
        }

        let cause = match packet.receiver() {
            NOBODY => Cause::NoSuchHost,
            _ => Cause::NoRoute,
        };
        self.discard(now, packet, cause);
    }

    /// Tells a packet's sender what became of it. Without a speaker it is the gateway that does, at once.
    pub(super) fn answer(
        &mut self,
        now: Time,
        packet: &Packet<P>,
        answer: Answer,
        speaker: Option<Owner>,
    ) {
        if packet.broadcast.is_some() || self.layout.is_router(packet.sender()) {
            return;
        }

        let address = speaker.map(|speaker| self.addresses.v4(speaker));
        if let Some(datagram) = P::answer(packet, answer, address) {
            let progress = packet.progress.of_answer(speaker);
            let ends = FlowEnds {
                from: progress.from(),
                to: progress.to(),
                from_port: 0,
                to_port: 0,
            };
            let reply = self.new_packet(now, progress, ends, datagram);
            self.carry(now, reply);
        }
    }

    /// Drops a packet anywhere but on a link.
    pub(super) fn discard(&mut self, now: Time, packet: &Packet<P>, cause: Cause) {
        let (from, to) = (packet.sender(), packet.receiver());
        self.discard_at(now, Site::Path { from, to }, packet, cause);
    }

    pub(super) fn discard_on(&mut self, now: Time, id: LinkId, packet: &Packet<P>, cause: Cause) {
        if now >= self.bounds.from {
            let dropped = self.links[id].usage.dropped.entry(cause).or_default();
            *dropped += u64::from(packet.datagram.size.packets);
        }
        if cause.is_congestion() && self.has_started {
            self.links.meter(id, now).overflow(self.bounds, now);
        }
        self.discard_at(now, Site::Link(id), packet, cause);
    }

    pub(super) fn discard_at(&mut self, now: Time, site: Site, packet: &Packet<P>, cause: Cause) {
        let packets = packet.datagram.size.packets.into();
        self.memory -= packet.datagram.size.memory();
        self.ledger.drop(cause, packets);
        self.flows.lose(self.bounds, now, packet, cause);
        self.settle(packet, None);
        self.drops.add(now, site, cause, packets);
    }

    /// A packet comes to a link that may do more than delay it.
    fn enter(&mut self, now: Time, id: LinkId, packet: Packet<P>) {
        let link = self.links[id].settings();
        // Nobody could tell a broadcast's sender to send less.
        let mtu = match packet.broadcast.is_some() {
            true => link.mtu.max(FULL_MTU),
            false => link.mtu,
        };

        if link.is_down {
            self.discard_on(now, id, &packet, Cause::LinkDown);
        } else if packet.datagram.size.longest > mtu {
            self.enter_too_big(now, id, &packet, mtu);
        } else if packet.datagram.size.packets > 1 {
            for segment in segments_of(&packet) {
                self.enter_alone(now, id, segment);
            }
        } else {
            self.enter_alone(now, id, packet);
        }
    }

    fn enter_too_big(&mut self, now: Time, id: LinkId, packet: &Packet<P>, mtu: u32) {
        let mut is_answered = false;

        for segment in segments_of(packet) {
            if segment.bytes() <= mtu {
                self.enter_alone(now, id, segment);
            } else if let Some(fragments) = P::fragments(&segment.datagram, mtu) {
                self.memory -= segment.datagram.size.memory();
                let more = fragments.len() as u64 - 1;
                self.ledger.offered += more;
                self.flows.fragment(self.bounds, &segment, more);
                for (serial, fragment) in (segment.serial..).zip(fragments) {
                    self.memory += fragment.size.memory();
                    self.enter_alone(now, id, segment.part(fragment, serial));
                }
            } else {
                if !std::mem::replace(&mut is_answered, true) {
                    let router = segment.progress.last_router().map(Owner::Router);
                    self.answer(now, &segment, Answer::TooBig { mtu }, router);
                }
                self.discard_on(now, id, &segment, Cause::TooBig);
            }
        }
    }

    fn enter_alone(&mut self, now: Time, id: LinkId, packet: Packet<P>) {
        if self.links[id].duplicates() {
            self.ledger.duplicated += 1;
            self.memory += packet.datagram.size.memory();
            // Its flow counts only the original.
            let copy = Packet {
                flow: FlowId::NONE,
                ..packet.clone()
            };
            self.offer(now, id, copy);
        }
        self.offer(now, id, packet);
    }

    fn offer(&mut self, now: Time, id: LinkId, packet: Packet<P>) {
        let link = &mut self.links[id];
        if link.mean_rate().is_some() || link.settings().police.is_some() {
            self.flows.cross(self.bounds, &packet, id);
        }

        if let Some(cause) = link.refusal(now, packet.bytes()) {
            self.discard_on(now, id, &packet, cause);
        } else if link.mean_rate().is_some() {
            link.enqueue(now, packet, &mut self.signals);
            self.begin_sending(now, id);

            // So that a trial need not wait to learn that a queue will take days.
            if self.change_due().is_none() {
                let backlog = self.links[id].least_backlog_time();
                self.longest_transit = self.longest_transit.max(backlog);
            }
        } else {
            self.propagate(now, id, packet);
        }
    }

    fn begin_sending(&mut self, now: Time, id: LinkId) {
        let turn = self.links[id].begin_sending(now, self.bounds, &mut self.signals);
        self.follow_up(now, id, turn);
    }

    /// Books what a link's queue has done, and waits for the end of the turn that the link has begun.
    pub(super) fn follow_up(&mut self, now: Time, id: LinkId, turn: Option<Turn>) {
        let marked = std::mem::take(&mut self.signals.marked);
        if now >= self.bounds.from {
            self.links[id].usage.marked += marked;
        }
        self.ledger.marked += marked;
        while let Some((packet, cause)) = self.signals.dropped.pop() {
            self.discard_on(now, id, &packet, cause);
        }

        if let Some(turn) = turn {
            self.expect_transit(&turn);
            self.schedule(turn.until, SENT_RANK, Event::Sent(id));
        }
    }

    /// The next change may cut the turn short.
    pub(super) fn expect_transit(&mut self, turn: &Turn) {
        let sure_until = self
            .change_due()
            .map_or(turn.until, |due| due.min(turn.until));
        self.longest_transit = self.longest_transit.max(sure_until - turn.entered);
    }

    /// It does nothing if a change of rate has moved the end of the turn.
    pub(super) fn finish_sending(&mut self, now: Time, id: LinkId) {
        while let Some(packet) = self.links[id].finish_sending(now) {
            self.begin_sending(now, id);
            self.propagate(now, id, packet);
        }
    }

    fn propagate(&mut self, now: Time, id: LinkId, mut packet: Packet<P>) {
        let exit = self.links[id].propagate(now, &mut packet);
        self.links.count(id, self.bounds, now, packet.datagram.size);
        self.carry(exit, packet);
    }
}

/// The packets of a batch, or the packet itself if it is none.
pub(super) fn segments_of<P: Payload>(packet: &Packet<P>) -> impl Iterator<Item = Packet<P>> {
    let count = packet.datagram.size.packets;
    (0..count).map(move |index| {
        if count == 1 {
            return packet.clone();
        }
        let serial = packet.serial + u64::from(index) * SERIAL_STEP;
        packet.part(P::segment(&packet.datagram, index), serial)
    })
}
