//! IP packets as the library's messages, without I/O: whom a packet is for, and whose packet has come.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use laglab_node::{Endpoint, Event, Message, NodeId, NodeSet, Path, PerNode, Time};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::pieces::{Cutter, Joiner};

/// Where the source address lies in each header. The destination follows it.
const V4_SOURCE: usize = 12;
const V6_SOURCE: usize = 8;

/// Whose each address is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Directory {
    pub owners: FxHashMap<IpAddr, NodeId>,
    /// Beside 255.255.255.255.
    pub broadcasts: Vec<Ipv4Addr>,
}

impl Directory {
    pub fn has_member(&self, number: usize) -> bool {
        self.owners.values().any(|owner| owner.index() == number)
    }

    fn is_for_all(&self, destination: IpAddr) -> bool {
        let IpAddr::V4(v4) = destination else {
            return false;
        };
        v4.is_broadcast() || v4.is_multicast() || self.broadcasts.contains(&v4)
    }
}

/// What a pump has done or been told.
pub enum Passage {
    Sent {
        at: Time,
        to: NodeSet,
        bytes: usize,
    },
    /// `sent_at` is on the sender's clock.
    Received {
        from: NodeId,
        sent_at: Time,
        via: Path,
        repaired: bool,
    },
    Event(Event),
}

struct Ends {
    source: IpAddr,
    destination: IpAddr,
}

impl Ends {
    fn of(packet: &[u8]) -> Option<Self> {
        match packet.first()? >> 4 {
            4 => Self::from_bytes::<4, Ipv4Addr>(packet.get(V4_SOURCE..)?),
            6 => Self::from_bytes::<16, Ipv6Addr>(packet.get(V6_SOURCE..)?),
            _ => None,
        }
    }

    fn from_bytes<const N: usize, A: From<[u8; N]> + Into<IpAddr>>(bytes: &[u8]) -> Option<Self> {
        let (&source, rest) = bytes.split_first_chunk()?;
        Some(Self {
            source: A::from(source).into(),
            destination: A::from(*rest.first_chunk()?).into(),
        })
    }
}

pub struct Lan {
    pub endpoint: Endpoint,
    directory: Directory,
    cutter: Cutter,
    joiners: PerNode<Joiner>,
}

impl Lan {
    pub fn new(endpoint: Endpoint, directory: Directory) -> Self {
        Self {
            endpoint,
            directory,
            cutter: Cutter::default(),
            joiners: PerNode::default(),
        }
    }

    /// A packet for an address that no member has is dropped, as on any LAN.
    pub fn send(&mut self, now: Time, packet: &[u8]) -> Option<Passage> {
        let destination = Ends::of(packet)?.destination;
        let owner = self.directory.owners.get(&destination).copied();
        if owner.is_none() && !self.directory.is_for_all(destination) {
            return None;
        }

        // Sending fails only while this node is being admitted anew, which is one more way to lose a packet.
        let at = self.cutter.cut(now, packet, |piece| {
            let _ = match owner {
                Some(owner) => self.endpoint.send_to(now, [owner], piece),
                None => self.endpoint.send(now, piece),
            };
        });
        let to = owner.map_or_else(|| self.endpoint.roster(), NodeSet::only);
        Some(Passage::Sent {
            at,
            to,
            bytes: packet.len(),
        })
    }

    /// If the message completes a packet, appends that to `buffer`.
    pub fn receive(
        &mut self,
        now: Time,
        message: Message,
        buffer: &mut Vec<u8>,
    ) -> Option<Passage> {
        let start = buffer.len();
        let joiner = self.joiners.slot(message.from).get_or_insert_default();
        let stamp = joiner.join(&message.payload, buffer)?;

        // No member may pass for another, or use this machine as a way into its other networks.
        let ends = Ends::of(&buffer[start..])?;
        let owner_of = |address| self.directory.owners.get(&address).copied();
        let is_own = owner_of(ends.source) == Some(message.from) || ends.source.is_unspecified();
        let is_for_me = owner_of(ends.destination) == self.endpoint.id()
            || self.directory.is_for_all(ends.destination);

        (is_own && is_for_me).then(|| Passage::Received {
            from: message.from,
            sent_at: stamp.time_near(now),
            via: message.via,
            repaired: message.repaired,
        })
    }
}
