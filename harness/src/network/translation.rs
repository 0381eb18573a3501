//! Takes packets through the NATs on their way.
//!
//! Those around the sender lie just beyond its uplink, and those around the receiver just before its downlink. A NAT adds
//! no delay, so all that lie in one place are one step.

use std::net::SocketAddr;
use std::time::Duration;

use laglab_node::Time;

use super::admission::Aim;
use super::nat::{Inside, Surroundings, Table};
use super::observe::{FlowEnds, Site};
use super::paths::Crossing;
use super::{
    Answer, Cause, Datagram, Flow, Host, InterfaceId, Layout, NOBODY, NatId, Network, Owner,
    Packet, Payload, Protocol,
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

    /// A NAT's table without the sessions that have expired by `now`.
    fn table_at(&mut self, id: NatId, now: Time) -> (&mut Table, Surroundings<'_>) {
        let around = Surroundings {
            id,
            layout: &self.layout,
            addresses: &self.addresses,
        };
        let table = &mut self.nats[id];
        table.expire(around, now);
        (table, around)
    }

    /// The NAT that a packet for this interface meets next after `outer`.
    fn nat_within(&self, outer: NatId, interface: InterfaceId) -> Option<NatId> {
        let around = self.layout.nats_around(Owner::Interface(interface));
        around.take_while(|&id| id != outer).last()
    }

    pub(super) fn aim_through_nats(
        &mut self,
        from: InterfaceId,
        to: Owner,
        datagram: &Datagram<P>,
        aim: &mut Aim,
    ) {
        let layout = &self.layout;
        let sender = Owner::Interface(from);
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

        // In a hole punch the mapping is made while the packet is on its way, so it sets out for the NAT itself.
        let found = self.look_inside(nat, Tracked::of(datagram).flow);
        aim.node = match found {
            Some(inside) => layout.interfaces[inside.interface].host,
            None => self.nearest_behind(nat, layout.interfaces[from].host),
        };
        let behind = &self.behind_nats[nat];
        aim.interface = found.map_or(behind.interface_of(aim.node), |inside| inside.interface);
        aim.shown = match found.is_some() || behind.hosts.len() == 1 {
            true => aim.node,
            false => NOBODY,
        };
        aim.shown_port = found.map_or(aim.shown_port, |inside| inside.endpoint.port());
    }

    /// A NAT is taken to lie where the nearest of its hosts does.
    fn nearest_behind(&mut self, nat: NatId, sender: Host) -> Host {
        let hosts = self.behind_nats[nat].hosts.iter().map(|&(host, _)| host);
        let distance = |&host: &Host| {
            let is_in_reach = host != sender && !self.outages.cuts(sender, host);
            let delay = is_in_reach.then(|| self.paths.middle_delay(&self.layout, sender, host));
            delay.flatten().unwrap_or(Duration::MAX)
        };
        hosts.min_by_key(distance).expect("no NAT is empty")
    }

    /// Whom a packet for a NAT's address is meant for, as far as can be told yet.
    fn look_inside(&self, mut nat: NatId, mut flow: Flow) -> Option<Inside> {
        let mut interface = self.behind_nats[nat].hosts[0].1;
        loop {
            let inside = self.nats[nat].meant_for(self.around(nat), &flow, interface)?;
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
        let (table, around) = self.table_at(id, now);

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
        let headed_for = packet.receiver();
        packet.progress.redirect(ends.to, interface);
        packet.flow = self.flows.rebook(self.bounds, ends, &packet);

        if ends.to == headed_for {
            return self.carry(now, packet);
        }

        // What its own receiver's way has more of delay lies behind the NAT.
        let [taken, own] =
            [headed_for, ends.to].map(|to| self.paths.middle_delay(&self.layout, ends.from, to));
        match own {
            _ if self.outages.cuts(ends.from, ends.to) => {
                self.discard(now, &packet, Cause::Partition)
            }
            None if ends.from != ends.to => self.discard(now, &packet, Cause::NoLink),
            own => {
                let further = own
                    .unwrap_or_default()
                    .saturating_sub(taken.unwrap_or_default());
                self.carry(now + further, packet);
            }
        }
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
        if self.addresses.is_former(tracked.flow.destination) {
            return Err(Cause::FormerAddress);
        }
        let (table, around) = self.table_at(id, now);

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

/// What is behind one NAT, at any depth.
#[derive(Clone, Default)]
pub(super) struct Behind {
    /// The first few, each with its interface there.
    hosts: Vec<(Host, InterfaceId)>,
}

impl Behind {
    /// Enough to tell where a NAT lies, and few enough to look through for each stray packet.
    const MOST_HOSTS: usize = 16;

    /// For each NAT.
    pub fn all(layout: &Layout) -> Vec<Self> {
        let mut all = vec![Self::default(); layout.nats.len()];
        for (id, interface) in layout.interfaces.iter().enumerate() {
            for nat in layout.nats_around(Owner::Interface(id)) {
                let hosts = &mut all[nat].hosts;
                if hosts.len() < Self::MOST_HOSTS
                    && hosts.iter().all(|&(host, _)| host != interface.host)
                {
                    hosts.push((interface.host, id));
                }
            }
        }
        all
    }

    fn interface_of(&self, host: Host) -> InterfaceId {
        let found = self.hosts.iter().find(|&&(known, _)| known == host);
        found.map_or(host, |&(_, interface)| interface)
    }
}
