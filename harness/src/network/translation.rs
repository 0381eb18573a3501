//! Takes packets through the NATs on their way.
//!
//! Those around the sender lie just beyond its uplink, and those around the receiver just before its downlink. A NAT adds
//! no delay, so all that lie in one place are one step.

use std::net::SocketAddr;

use laglab_node::Time;

use super::admission::Aim;
use super::nat::{Inside, Surroundings};
use super::observe::{FlowEnds, Site};
use super::paths::Crossing;
use super::{
    Answer, Cause, Datagram, Flow, InterfaceId, Layout, NOBODY, NatId, Network, Owner, Packet,
    Payload, Protocol,
};

/// The flow that a NAT knows a packet by. An ICMP error goes as an answer to the packet that it quotes would.
#[derive(Clone, Copy)]
struct Tracked {
    flow: Flow,
    is_error: bool,
}

impl Tracked {
    fn of<P: Payload>(datagram: &Datagram<P>) -> Self {
        let quoted = P::quoted(datagram);
        Self {
            flow: quoted.map_or(datagram.header.flow, Flow::reversed),
            is_error: quoted.is_some(),
        }
    }

    /// Makes the packet follow a translated flow.
    fn rewrite<P: Payload>(self, datagram: &mut Datagram<P>, new: Flow) {
        if new == self.flow {
            return;
        }

        let header = &mut datagram.header;
        header.is_translated = true;
        if self.is_error {
            header.flow.source = new.source;
            header.flow.destination = new.destination;
            P::requote(datagram, new.reversed());
        } else {
            header.flow = new;
        }
    }
}

impl<P: Payload> Network<P> {
    fn around(&self, id: NatId) -> Surroundings<'_> {
        Surroundings {
            id,
            layout: &self.layout,
            addresses: &self.addresses,
        }
    }

    /// The NAT that a packet for this interface meets next after `outer`.
    fn nat_within(&self, outer: NatId, interface: InterfaceId) -> Option<NatId> {
        let around = self.layout.nats_around(Owner::Interface(interface));
        around.take_while(|&id| id != outer).last()
    }

    pub(super) fn aim_through_nats(
        &self,
        from: InterfaceId,
        to: Owner,
        datagram: &Datagram<P>,
        aim: &mut Aim,
    ) {
        let (layout, sender) = (&self.layout, Owner::Interface(from));
        aim.crossing = Crossing {
            outward: layout.nats_between(sender, to).count() as u8,
            inward: layout.nats_between(to, sender).last().map(|id| id as u16),
        };
        if datagram.header.flow.destination.is_ipv4() && layout.is_hidden_from(from, to) {
            aim.refusal = Some(Cause::PrivateAddress);
        }

        let Owner::Nat(nat) = to else { return };
        aim.crossing.inward.get_or_insert(nat as u16);
        if layout.nats_around(sender).any(|id| id == nat) && !layout.nats[nat].hairpins {
            aim.refusal.get_or_insert(Cause::NoHairpin);
        }

        // In a hole punch the mapping is made while the packet is on its way. Until then it heads for the first host.
        let behind = &self.behind_nats[nat];
        let found = self.look_inside(nat, Tracked::of(datagram).flow);
        aim.interface = found.map_or(behind.first, |inside| inside.interface);
        aim.node = layout.interfaces[aim.interface].host;
        aim.shown = match found.is_some() || behind.is_one_host {
            true => aim.node,
            false => NOBODY,
        };
        aim.shown_port = found.map_or(aim.shown_port, |inside| inside.endpoint.port());
    }

    /// Where a packet for a NAT's address would end up as things stand.
    fn look_inside(&self, mut nat: NatId, mut flow: Flow) -> Option<Inside> {
        let mut interface = self.behind_nats[nat].first;
        loop {
            let inside = self.nats[nat].inside_of(self.around(nat), &flow, interface)?;
            flow = flow.with_receiver(inside.endpoint);
            interface = inside.interface;
            match self.nat_within(nat, interface) {
                Some(inner) => nat = inner,
                None => return Some(inside),
            }
        }
    }

    pub(super) fn leave_nats(&mut self, now: Time, mut packet: Packet<P>) {
        let interface = packet.progress.sender();
        let mut next = self.layout.interfaces[interface].nat;

        for _ in 0..packet.progress.crossing().outward {
            let nat = next.expect("it is behind that many");
            if packet.datagram.header.ttl <= 1 {
                self.answer(now, &packet, Answer::TimeExceeded, Some(Owner::Nat(nat)));
            }
            if let Err(cause) = self.leave(now, nat, interface, &mut packet.datagram) {
                return self.discard_at(now, Site::Nat(nat), &packet, cause);
            }
            next = self.layout.nats[nat].parent;
        }
        self.carry(now, packet);
    }

    fn leave(
        &mut self,
        now: Time,
        id: NatId,
        interface: InterfaceId,
        datagram: &mut Datagram<P>,
    ) -> Result<(), Cause> {
        count_down(datagram)?;
        let tracked = Tracked::of(datagram);
        let (layout, addresses) = (&self.layout, &self.addresses);
        let around = Surroundings {
            id,
            layout,
            addresses,
        };
        let table = &mut self.nats[id];
        table.expire(around, now);

        let known = table.outside_of(around, &tracked.flow);
        let outside = if tracked.is_error {
            let is_in_session =
                |&outside: &SocketAddr| table.knows(&tracked.flow.with_sender(outside));
            known.filter(is_in_session).ok_or(Cause::NoMapping)?
        } else {
            let segment = P::contents(datagram).segment;
            table.pass_outward(around, now, &tracked.flow, segment, interface)?
        };

        if known.is_none() {
            let flow = tracked.flow;
            self.drops.add_remark(now, Site::Nat(id), || {
                let (inside, remote) = (flow.sender(), flow.receiver());
                let protocol = Protocol::of(flow.protocol);
                format!("maps {protocol} {inside} to {outside}, for {remote}")
            });
        }
        tracked.rewrite(datagram, tracked.flow.with_sender(outside));
        Ok(())
    }

    pub(super) fn enter_nats(&mut self, now: Time, mut packet: Packet<P>) {
        let mut interface = packet.progress.receiver();
        let mut next = packet.progress.crossing().inward.map(NatId::from);

        while let Some(nat) = next {
            match self.enter_nat(now, nat, interface, &mut packet.datagram) {
                Ok(found) => interface = found,
                Err(cause) => return self.discard_at(now, Site::Nat(nat), &packet, cause),
            }
            next = self.nat_within(nat, interface);
        }

        let ends = FlowEnds {
            from: packet.sender(),
            to: self.layout.interfaces[interface].host,
            from_port: packet.own_port,
            to_port: packet.datagram.header.flow.destination_port,
        };
        let is_redirected = ends.to != packet.receiver();
        packet.progress.redirect(ends.to, interface);
        packet.flow = self.flows.rebook(self.bounds, ends, &packet);

        if is_redirected && self.outages.cuts(ends.from, ends.to) {
            return self.discard(now, &packet, Cause::Partition);
        }
        self.carry(now, packet);
    }

    fn enter_nat(
        &mut self,
        now: Time,
        id: NatId,
        interface: InterfaceId,
        datagram: &mut Datagram<P>,
    ) -> Result<InterfaceId, Cause> {
        count_down(datagram)?;
        let tracked = Tracked::of(datagram);
        let (layout, addresses) = (&self.layout, &self.addresses);
        let around = Surroundings {
            id,
            layout,
            addresses,
        };
        let table = &mut self.nats[id];
        table.expire(around, now);

        let inside = if tracked.is_error {
            let inside = table.inside_of(around, &tracked.flow, interface);
            let is_in_session = table.knows(&tracked.flow.reversed());
            inside.filter(|_| is_in_session).ok_or(Cause::NoMapping)?
        } else {
            let segment = P::contents(datagram).segment;
            table.pass_inward(around, now, &tracked.flow, segment, interface)?
        };

        tracked.rewrite(datagram, tracked.flow.with_receiver(inside.endpoint));
        Ok(inside.interface)
    }
}

/// A NAT is a router too.
fn count_down<P>(datagram: &mut Datagram<P>) -> Result<(), Cause> {
    let ttl = &mut datagram.header.ttl;
    *ttl = ttl.saturating_sub(1);
    if *ttl == 0 {
        Err(Cause::TtlExpired)
    } else {
        Ok(())
    }
}

/// The interfaces behind one NAT, at any depth.
#[derive(Clone, Copy)]
pub(super) struct Behind {
    first: InterfaceId,
    is_one_host: bool,
}

impl Behind {
    /// For each NAT.
    pub fn all(layout: &Layout) -> Vec<Self> {
        let mut all = vec![None; layout.nats.len()];
        for (id, interface) in layout.interfaces.iter().enumerate() {
            for nat in layout.nats_around(Owner::Interface(id)) {
                let behind: &mut Self = all[nat].get_or_insert(Self {
                    first: id,
                    is_one_host: true,
                });
                behind.is_one_host &= layout.interfaces[behind.first].host == interface.host;
            }
        }
        let all = all.into_iter();
        all.map(|it| it.expect("no NAT is empty")).collect()
    }
}
