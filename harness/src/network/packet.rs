//! What the network knows of a packet, and what it may ask of the bytes behind it.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use laglab_node::Time;

use super::observe::FlowId;
use super::paths::Progress;
use super::{InterfaceId, LinkId, Node};

/// Linux's.
pub const DEFAULT_TTL: u8 = 64;
pub const UDP: u8 = 17;
/// The bytes of both headers.
pub const UDP_OVER_IPV4: u32 = crate::address::HEADERS as u32;
/// What a packet in flight needs beside its own bytes.
pub(super) const BOOKKEEPING: u64 = 128;

/// The two bits of RFC 3168.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ecn {
    NotCapable = 0,
    /// ECT(1), which asks for low latency (RFC 9331).
    Scalable = 1,
    /// ECT(0).
    Classic = 2,
    /// CE.
    Congested = 3,
}

/// One direction of a conversation. Protocols without ports have zeros, but a ping's identifier stands for its asker's port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Flow {
    pub source: IpAddr,
    pub destination: IpAddr,
    pub protocol: u8,
    pub source_port: u16,
    pub destination_port: u16,
}

impl Flow {
    pub fn sender(&self) -> SocketAddr {
        SocketAddr::new(self.source, self.source_port)
    }

    pub fn receiver(&self) -> SocketAddr {
        SocketAddr::new(self.destination, self.destination_port)
    }

    pub fn with_sender(self, sender: SocketAddr) -> Self {
        Self {
            source: sender.ip(),
            source_port: sender.port(),
            ..self
        }
    }

    pub fn with_receiver(self, receiver: SocketAddr) -> Self {
        Self {
            destination: receiver.ip(),
            destination_port: receiver.port(),
            ..self
        }
    }

    pub fn reversed(self) -> Self {
        self.with_sender(self.receiver())
            .with_receiver(self.sender())
    }
}

/// The fields that the network reads and changes. They are written back into the frame on its way out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Header {
    pub flow: Flow,
    /// A NAT has changed the flow.
    pub is_translated: bool,
    pub ttl: u8,
    pub ecn: Ecn,
}

/// For a frame that is not IP.
impl Default for Header {
    fn default() -> Self {
        Self {
            flow: Flow {
                source: Ipv4Addr::UNSPECIFIED.into(),
                destination: Ipv4Addr::UNSPECIFIED.into(),
                protocol: 0,
                source_port: 0,
                destination_port: 0,
            },
            is_translated: false,
            ttl: u8::MAX,
            ecn: Ecn::NotCapable,
        }
    }
}

/// In IP bytes. An offloaded batch counts as the packets that a network card would make of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size {
    pub packets: u32,
    pub bytes: u32,
    pub longest: u32,
}

impl Size {
    pub fn single(bytes: u32) -> Self {
        Self {
            packets: 1,
            bytes,
            longest: bytes,
        }
    }

    pub(super) fn memory(self) -> u64 {
        u64::from(self.bytes) + u64::from(self.packets) * BOOKKEEPING
    }
}

/// A packet, or a batch of them, apart from where it is going.
#[derive(Clone)]
pub struct Datagram<P> {
    pub header: Header,
    pub size: Size,
    pub payload: P,
}

/// A datagram in the network.
#[derive(Clone)]
pub struct Packet<P> {
    pub datagram: Datagram<P>,
    /// A random number that picks the bit to flip, if the packet is to be corrupted.
    pub corruption: Option<u32>,
    pub(super) progress: Progress,
    pub(super) flow: FlowId,
    /// Its sender's, before any NAT.
    pub(super) own_port: u16,
    /// Its pair's own link, unless it is routed.
    pub(super) own_link: Option<LinkId>,
    /// A number that all copies of one broadcast have.
    pub(super) broadcast: Option<u32>,
    pub(super) entered: Time,
    /// Packets that are due together keep the order in which they were sent.
    pub(super) serial: u64,
}

impl<P> Packet<P> {
    pub fn sender(&self) -> Node {
        self.progress.from()
    }

    pub fn receiver(&self) -> Node {
        self.progress.to()
    }

    /// Whether it is measured, and neither a duplicate nor a later fragment that the network has made.
    pub fn is_original(&self) -> bool {
        self.flow != FlowId::NONE && self.serial.is_multiple_of(super::SERIAL_STEP)
    }

    pub fn receiving_interface(&self) -> InterfaceId {
        self.progress.receiver()
    }

    pub fn bytes(&self) -> u32 {
        self.datagram.size.bytes
    }

    /// Sets CE, if the sender can hear of congestion that way.
    pub(super) fn mark(&mut self) -> bool {
        let ecn = &mut self.datagram.header.ecn;
        let is_capable = *ecn != Ecn::NotCapable;
        if is_capable {
            *ecn = Ecn::Congested;
        }
        is_capable
    }

    /// One of its segments or fragments, which goes on from the same place.
    pub(super) fn part(&self, datagram: Datagram<P>, serial: u64) -> Self {
        Self {
            datagram,
            serial,
            ..*self
        }
    }
}

/// What a router has to tell a packet's sender.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    TimeExceeded,
    TooBig {
        mtu: u32,
    },
    Unreachable,
    /// The packet was for the router itself.
    Reached,
}

/// What a datagram carries for a program.
#[derive(Clone, Copy)]
pub struct Contents {
    /// Without the headers of IP and of its transport.
    pub bytes: u32,
    pub segment: Option<TcpSegment>,
}

#[derive(Clone, Copy)]
pub struct TcpSegment {
    pub sequence: u32,
    pub is_syn: bool,
    pub is_fin: bool,
    pub is_reset: bool,
}

/// The bytes of a packet. The defaults are for UDP datagrams that are never batched, fragmented or answered.
pub trait Payload: Clone {
    fn contents(datagram: &Datagram<Self>) -> Contents {
        let Size { packets, bytes, .. } = datagram.size;
        Contents {
            bytes: bytes.saturating_sub(packets * UDP_OVER_IPV4),
            segment: None,
        }
    }

    /// One packet of a batch.
    fn segment(_batch: &Datagram<Self>, _index: u32) -> Datagram<Self> {
        unreachable!("this payload is never a batch")
    }

    /// Its fragments, unless it must not be fragmented.
    fn fragments(_whole: &Datagram<Self>, _mtu: u32) -> Option<Vec<Datagram<Self>>> {
        None
    }

    /// The ICMP message for its sender, if it is to have one. It comes from a router or a NAT, or else from the hosts' gateway.
    fn answer(
        _packet: &Packet<Self>,
        _answer: Answer,
        _speaker: Option<Ipv4Addr>,
    ) -> Option<Datagram<Self>> {
        None
    }

    /// If it is an ICMP error, the flow of the packet that it is about.
    fn quoted(_datagram: &Datagram<Self>) -> Option<Flow> {
        None
    }

    /// Changes that.
    fn requote(_error: &mut Datagram<Self>, _quoted: Flow) {}
}

impl Payload for () {}
impl Payload for Vec<u8> {}
