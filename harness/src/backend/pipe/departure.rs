//! Frames on their way out to the hosts.

use std::rc::Rc;

use laglab_node::Time;

use super::batch::{Batch, Cut};
use super::frame::{self, Frame, Purpose};
use super::piece::Piece;
use crate::address::GATEWAY_MAC;
use crate::network::{Addresses, Header, Host, InterfaceId, Packet};

pub struct Departure {
    pub to: Host,
    pub interface: InterfaceId,
    pub piece: Piece,
    pub header: Header,
    pub due: Time,
}

impl Departure {
    pub fn new(due: Time, packet: Packet<Piece>) -> Self {
        let (to, interface) = (packet.receiver(), packet.receiving_interface());
        let header = packet.datagram.header;
        let mut piece = packet.datagram.payload;

        if let Some(draw) = packet.corruption {
            let mut bytes = piece.assembled(&header);
            frame::corrupt(&mut bytes, draw);
            // It may be IP no longer, and must not be mended.
            piece = Piece {
                frame: bytes.into(),
                segments: 0..1,
                purpose: Purpose::Other,
                vlan_tag: piece.vlan_tag,
            };
        }
        Self {
            to,
            interface,
            piece,
            header,
            due,
        }
    }

    /// A frame that was sent to a NAT's address learns only now whose MAC address it needs.
    pub fn cut(&self, addresses: &Addresses) -> Cut {
        let mut cut = self.piece.cut(&self.header);
        let written = Frame(&self.piece.frame);
        if written.destination_mac() == GATEWAY_MAC {
            frame::set_destination_mac(cut.headers_mut(written), addresses.mac(self.interface));
        }
        cut
    }

    pub fn packets(&self) -> u64 {
        self.piece.segments.len() as u64
    }

    /// Takes the next in, if its segments follow these. Segments of one batch that are all due already go on as a
    /// batch, as a network card's GRO would pass them up.
    pub fn absorbs(&mut self, next: &Self) -> bool {
        let (own, theirs) = (&self.piece.segments, &next.piece.segments);
        let follows = own.end == theirs.start
            && Rc::ptr_eq(&self.piece.frame, &next.piece.frame)
            && self.interface == next.interface
            && self.header.flow == next.header.flow
            && self.header.ttl == next.header.ttl
            && self.header.ecn == next.header.ecn;
        let fits = || {
            let batch = Batch::of(Frame(&self.piece.frame));
            batch.is_some_and(|batch| own.len() + theirs.len() <= batch.most_together())
        };

        let absorbs = follows && fits();
        if absorbs {
            self.piece.segments.end = theirs.end;
        }
        absorbs
    }
}
