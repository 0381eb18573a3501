//! Takes packets in from the hosts, and finds whom each is for.

use laglab_node::Time;

use super::observe::{FlowEnds, FlowId};
use super::paths::{Crossing, Progress};
use super::{
    Cause, Datagram, Destination, InterfaceId, Joined, MEMORY_BOUND, NOBODY, Network, Node, Owner,
    Packet, Payload, SERIAL_STEP,
};

/// Where a packet is taken to be going as it sets out. A NAT has the last word when it gets there.
pub(super) struct Aim {
    pub node: Node,
    /// If the node is a host.
    pub interface: InterfaceId,
    pub crossing: Crossing,
    /// The receiver and its port, as the packet's flow is to show them.
    pub shown: Node,
    pub shown_port: u16,
    pub refusal: Option<Cause>,
}

impl<P: Payload> Network<P> {
    /// Sends a packet by its IP address.
    pub fn send(&mut self, now: Time, from: InterfaceId, datagram: Datagram<P>) {
        self.advance(now);
        match self.addresses.destination(datagram.header.flow.destination) {
            Destination::Everyone => self.broadcast(now, from, &datagram, false),
            to => self.admit(now, from, to, datagram, None),
        }
    }

    /// The same, where the driver has advanced the network and found the receiver already.
    pub fn send_to(
        &mut self,
        now: Time,
        from: InterfaceId,
        to: Destination,
        datagram: Datagram<P>,
    ) {
        self.admit(now, from, to, datagram, None);
    }

    /// Sends a copy on each of the sender's own links, to the hosts that no NAT parts it from. Routers pass on only
    /// what finds a neighbour's address, as they would with proxy ARP.
    pub fn broadcast(
        &mut self,
        now: Time,
        from: InterfaceId,
        datagram: &Datagram<P>,
        crosses_routers: bool,
    ) {
        self.advance(now);
        self.broadcasts = self.broadcasts.wrapping_add(1);
        let sender = self.layout.interfaces[from].host;
        let nat = self.layout.interfaces[from].nat;

        let mut is_heard = false;
        for host in (0..self.layout.hosts).filter(|&host| host != sender) {
            let is_beside = |&id: &InterfaceId| self.layout.interfaces[id].nat == nat;
            let Some(to) = self.layout.interfaces_of(host).find(is_beside) else {
                continue;
            };

            let joined = self.joined(sender, host);
            if joined == Some(Joined::ByOwnLink) || (joined.is_some() && crosses_routers) {
                let to = Destination::Neighbour(to);
                let number = Some(self.broadcasts);
                self.admit(now, from, to, datagram.clone(), number);
                is_heard = true;
            }
        }
        if !is_heard {
            self.ledger
                .turn_away(Cause::NoLink, datagram.size.packets.into());
        }
    }

    fn aim(&mut self, from: InterfaceId, to: Destination, datagram: &Datagram<P>) -> Aim {
        let interfaces = &self.layout.interfaces;
        let (node, interface) = match to {
            Destination::Routed(Owner::Interface(id)) | Destination::Neighbour(id) => {
                (interfaces[id].host, id)
            }
            Destination::Routed(Owner::Router(router)) => (router, 0),
            _ => (NOBODY, 0),
        };
        let mut aim = Aim {
            node,
            interface,
            crossing: Crossing::default(),
            shown: node,
            shown_port: datagram.header.flow.destination_port,
            refusal: None,
        };

        match to {
            Destination::Routed(owner) if !self.nats.is_empty() => {
                self.aim_through_nats(from, owner, datagram, &mut aim);
            }
            Destination::Neighbour(id) if interfaces[id].nat != interfaces[from].nat => {
                aim.refusal = Some(Cause::NoLink);
            }
            _ => {}
        }
        aim
    }

    fn admit(
        &mut self,
        now: Time,
        interface: InterfaceId,
        to: Destination,
        datagram: Datagram<P>,
        broadcast: Option<u32>,
    ) {
        // What a crashed host's kernel still says was never sent, and nor is anything without a carrier.
        let from = self.layout.interfaces[interface].host;
        if let Some(cause) = self.outages.of(from, interface) {
            return self.ledger.turn_away(cause, datagram.size.packets.into());
        }

        let aim = self.aim(interface, to, &datagram);
        let to = aim.node;
        let own_link = self.links.own(from, to).or_else(|| {
            let has_own =
                from != to && self.paths.joined(&self.layout, from, to) == Some(Joined::ByOwnLink);
            has_own.then(|| self.links.add_own(&self.layout, &mut self.paths, from, to))
        });
        let joined = own_link.map_or(Joined::ByRouters, |_| Joined::ByOwnLink);
        let progress = Progress::from_host(from, to, joined)
            .between(interface, aim.interface)
            .through(aim.crossing);

        let ends = FlowEnds {
            from,
            to: aim.shown,
            from_port: datagram.header.flow.source_port,
            to_port: aim.shown_port,
        };
        let mut packet = self.new_packet(now, progress, ends, datagram);
        packet.own_link = own_link;
        packet.broadcast = broadcast;

        let has_way =
            own_link.is_some() || from == to || self.paths.routing().default_edge(from).is_some();
        let refusal = if let Some(refusal) = aim.refusal {
            return self.discard(now, &packet, refusal);
        } else if !has_way && to == NOBODY {
            Cause::NoSuchHost
        } else if !has_way {
            Cause::NoLink
        } else if self.outages.cuts(from, to) {
            Cause::Partition
        } else if self.memory > MEMORY_BOUND {
            Cause::Memory
        } else {
            return self.carry(now, packet);
        };

        if now >= self.bounds.from {
            let packets = packet.datagram.size.packets.into();
            self.links.turn_away(from, to, refusal, packets);
        }
        self.discard(now, &packet, refusal);
    }

    /// Enters it in the ledger, and in its flow.
    pub(super) fn new_packet(
        &mut self,
        now: Time,
        progress: Progress,
        ends: FlowEnds,
        datagram: Datagram<P>,
    ) -> Packet<P> {
        let serial = self.next_serial;
        self.next_serial += u64::from(datagram.size.packets) * SERIAL_STEP;
        self.ledger.offered += u64::from(datagram.size.packets);
        self.memory += datagram.size.memory();

        // The gateway's answers cross no link, and nor does what a host sends itself through its NAT.
        let flow = match ends.from == ends.to {
            true => FlowId::NONE,
            false => self.flows.send(self.bounds, now, ends, &datagram),
        };

        Packet {
            datagram,
            flow,
            own_port: ends.from_port,
            corruption: None,
            progress,
            own_link: None,
            broadcast: None,
            entered: now,
            serial,
        }
    }
}
