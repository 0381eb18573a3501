//! From the frames that hosts send to the network's packets.

use std::net::IpAddr;
use std::rc::Rc;

use laglab_node::Time;

use super::batch::{self, Batch};
use super::capture::Capture;
use super::fragments::Fragments;
use super::frame::{self, Frame, Purpose};
use super::piece::Piece;
use crate::address::{self, BROADCAST_MAC, Destination, GATEWAY_MAC, Mac};
use crate::network::{Datagram, Host, NOBODY, Network};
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
    from: Host,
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

    pub fn admit(&mut self, now: Time, from: Host, written: Frame, vlan_tag: Option<VlanTag>) {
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
    fn address(&mut self, from: Host, datagram: &mut Datagram<Piece>) -> Destination {
        let layout = self.network.layout();
        let mac = Frame(&datagram.payload.frame).destination_mac();
        let ip = datagram.header.flow.destination;
        let goes_by_ip = mac == GATEWAY_MAC && datagram.payload.purpose == Purpose::Routed;

        let destination = match goes_by_ip {
            true => address::destination(ip, layout),
            false => address::destination_of_mac(mac, layout.hosts),
        };
        let accepted = match destination {
            Destination::Node(to) if to != from => address::mac(to),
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

    fn note_stray(&mut self, from: Host, ip: Option<IpAddr>, mac: Mac) {
        self.first_stray.get_or_insert_with(|| Stray {
            from,
            to: ip.map_or_else(|| address::show_mac(mac), |ip| ip.to_string()),
        });
    }

    fn offer(&mut self, now: Time, from: Host, to: Destination, datagram: Datagram<Piece>) {
        self.record(from, now, || datagram.payload.on_wire(&datagram.header));

        match to {
            Destination::Node(to) => self.network.send(now, from, to, datagram),
            Destination::Nobody => self.network.send(now, from, NOBODY, datagram),
            Destination::Everyone => {
                let crosses_routers = datagram.payload.purpose == Purpose::FindingNeighbours;
                self.network
                    .broadcast(now, from, &datagram, crosses_routers);
            }
        }
    }

    pub fn note_on_strays(&self) -> Option<String> {
        let Stray { from, to } = self.first_stray.as_ref()?;
        let sender = &self.network.layout().names[*from];
        Some(format!(
            "{sender} sent packets to {to}, an address that no host has; they were dropped"
        ))
    }
}
