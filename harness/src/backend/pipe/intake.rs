//! From the frames that hosts send to the network's packets.

use std::net::IpAddr;
use std::rc::Rc;

use laglab_node::Time;

use super::batch::{self, Batch};
use super::capture::Capture;
use super::fragments::Fragments;
use super::frame::{self, Frame, Purpose};
use super::piece::Piece;
use crate::address::{self, BROADCAST_MAC, GATEWAY_MAC, Mac};
use crate::network::{Datagram, Destination, Host, InterfaceId, Network, Owner};
use crate::sys::VlanTag;

pub struct Intake {
    pub network: Network<Piece>,
    pub capture: Option<Capture>,
    /// The wall clock less the shared one.
    pub clock_offset: i64,
    fragments: Fragments,
    first_stray: Option<Stray>,
}

/// A frame for an address that nobody has.
struct Stray {
    from: InterfaceId,
    to: String,
}

impl Intake {
    pub fn new(network: Network<Piece>, capture: Option<Capture>, clock_offset: i64) -> Self {
        Self {
            network,
            capture,
            clock_offset,
            fragments: Fragments::default(),
            first_stray: None,
        }
    }

    /// Adds to the host's capture, if there is one.
    pub fn record(&self, host: Host, time: Time, frame: impl FnOnce() -> Vec<u8>) {
        if let Some(capture) = &self.capture {
            let on_wall_clock = time.as_nanos().saturating_add_signed(self.clock_offset);
            capture.add(host, Time::from_nanos(on_wall_clock), frame());
        }
    }

    pub fn admit(
        &mut self,
        now: Time,
        from: InterfaceId,
        written: Frame,
        vlan_tag: Option<VlanTag>,
    ) {
        let bytes = batch::without_jumbo_header(written).map_or_else(|| written.0.into(), Rc::from);
        let mut datagram = Piece::whole(bytes, vlan_tag);
        if datagram.payload.purpose == Purpose::Membership {
            return;
        }

        self.fragments.complete(
            from,
            Frame(&datagram.payload.frame),
            &mut datagram.header.flow,
        );
        self.network.advance(now);
        let destination = self.address(from, &mut datagram);
        let Some(batch) = Batch::of(Frame(&datagram.payload.frame)) else {
            return self.offer(now, from, destination, datagram);
        };

        // A capture shows the packets that a wire would.
        let together = match self.capture {
            Some(_) => 1,
            None => batch.most_together(),
        };
        for first in (0..batch.segments()).step_by(together) {
            let segments = first..batch.segments().min(first + together);
            self.offer(
                now,
                from,
                destination,
                Piece::run(&datagram, batch, segments),
            );
        }
    }

    /// Finds whom a frame is for, and gives it the MAC address that they accept.
    ///
    /// What a host sends to the gateway goes by its IP address. Any other frame goes by its MAC address, which is how
    /// a program's own route through another host is followed.
    fn address(&mut self, from: InterfaceId, datagram: &mut Datagram<Piece>) -> Destination {
        let (layout, addresses) = (self.network.layout(), self.network.addresses());
        let mac = Frame(&datagram.payload.frame).destination_mac();
        let ip = datagram.header.flow.destination;
        let goes_by_ip = mac == GATEWAY_MAC && datagram.payload.purpose == Purpose::Routed;

        let destination = match goes_by_ip {
            true => addresses.destination(ip),
            false => addresses.destination_of_mac(mac),
        };
        let is_anothers =
            |to: InterfaceId| layout.interfaces[to].host != layout.interfaces[from].host;
        let accepted = match destination {
            Destination::Routed(Owner::Interface(to)) | Destination::Neighbour(to)
                if is_anothers(to) =>
            {
                addresses.mac(to)
            }
            Destination::Routed(Owner::Router(_) | Owner::Nat(_)) => GATEWAY_MAC,
            Destination::Everyone if goes_by_ip => BROADCAST_MAC,
            Destination::Everyone => mac,
            _ => {
                self.note_stray(from, goes_by_ip.then_some(ip), mac);
                return Destination::Nobody;
            }
        };

        let frame = Rc::get_mut(&mut datagram.payload.frame).expect("nothing shares it yet");
        frame::set_destination_mac(frame, accepted);
        destination
    }

    fn note_stray(&mut self, from: InterfaceId, ip: Option<IpAddr>, mac: Mac) {
        self.first_stray.get_or_insert_with(|| Stray {
            from,
            to: ip.map_or_else(|| address::show_mac(mac), |ip| ip.to_string()),
        });
    }

    fn offer(&mut self, now: Time, from: InterfaceId, to: Destination, datagram: Datagram<Piece>) {
        let host = self.network.layout().interfaces[from].host;
        self.record(host, now, || datagram.payload.on_wire(&datagram.header));

        if to == Destination::Everyone {
            let crosses_routers = datagram.payload.purpose == Purpose::FindingNeighbours;
            self.network
                .broadcast(now, from, &datagram, crosses_routers);
        } else {
            self.network.send_to(now, from, to, datagram);
        }
    }

    pub fn note_on_strays(&self) -> Option<String> {
        let Stray { from, to } = self.first_stray.as_ref()?;
        let sender = self.network.layout().name_of(Owner::Interface(*from));
        Some(format!(
            "{sender} sent packets to {to}, an address that no host has; they were dropped"
        ))
    }
}
