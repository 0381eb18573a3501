//! Frames as the rings give them: a virtio-net header, Ethernet, and mostly IP.

use std::net::IpAddr;

use etherparse::checksum::Sum16BitWords;
use etherparse::{EtherType, IpNumber, icmpv4, icmpv6};

use crate::address::Mac;
use crate::network::{Ecn, Flow, Header, Protocol};
use crate::sys::VNET_HEADER;

pub const ETHERNET_HEADER: usize = 14;
/// Where the IP header begins.
pub const IP: usize = VNET_HEADER + ETHERNET_HEADER;
pub const V4_HEADER: usize = 20;
pub const V6_HEADER: usize = 40;
/// All that a NAT changes lies within this much of a transport's header.
const TRANSPORT_REACH: usize = 18;
/// In an IPv4 header's seventh and eighth bytes.
pub const DONT_FRAGMENT: u16 = 0x4000;
pub const MORE_FRAGMENTS: u16 = 0x2000;
const FRAGMENT_OFFSET: u16 = 0x1fff;

/// The fields of the virtio-net header.
pub const NEEDS_CHECKSUM: u8 = 1;
pub const CHECKSUM_START: usize = 6;
const CHECKSUM_OFFSET: usize = 8;

#[derive(Clone, Copy)]
pub struct Frame<'a>(pub &'a [u8]);

/// What an IP packet carries.
pub struct Transport<'a> {
    pub protocol: IpNumber,
    /// From its header on. They are empty for any fragment but the first.
    pub bytes: &'a [u8],
    pub fragment: Option<Fragment>,
}

impl Transport<'_> {
    /// The types are in RFC 792 and 4443.
    pub fn is_icmp_error(&self) -> bool {
        matches!(
            (self.protocol, self.bytes),
            (IpNumber::ICMP, [3..=5 | 11 | 12, ..]) | (IpNumber::IPV6_ICMP, [..128, ..])
        )
    }

    /// The source's, and the destination's.
    fn ports(&self) -> [u16; 2] {
        let Some(&[a, b, c, d, e, f]) = self.bytes.first_chunk() else {
            return [0; 2];
        };
        let identifier = u16::from_be_bytes([e, f]);

        match (self.protocol, a) {
            (IpNumber::ICMP, icmpv4::TYPE_ECHO_REQUEST)
            | (IpNumber::IPV6_ICMP, icmpv6::TYPE_ECHO_REQUEST) => [identifier, 0],
            (IpNumber::ICMP, icmpv4::TYPE_ECHO_REPLY)
            | (IpNumber::IPV6_ICMP, icmpv6::TYPE_ECHO_REPLY) => [0, identifier],
            (other, _) if Protocol::of(other.0).has_ports() => {
                [[a, b], [c, d]].map(u16::from_be_bytes)
            }
            _ => [0; 2],
        }
    }
}

#[derive(Clone, Copy)]
pub struct Fragment {
    /// All of one packet's have the same.
    pub id: u32,
    pub is_first: bool,
    pub is_last: bool,
}

/// What a frame is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// IP that routers pass on.
    Routed,
    /// ARP, or IPv6's neighbour discovery.
    FindingNeighbours,
    /// IGMP or MLD: a host tells the gateway which multicast groups it is in.
    Membership,
    /// It is not IP.
    Other,
}

pub fn sum(bytes: &[u8]) -> Sum16BitWords {
    Sum16BitWords::new().add_slice(bytes)
}

pub fn put(bytes: &mut [u8], at: usize, value: u16) {
    bytes[at..at + 2].copy_from_slice(&value.to_be_bytes());
}

impl<'a> Frame<'a> {
    pub fn word(self, at: usize) -> u16 {
        u16::from_be_bytes([self.0[at], self.0[at + 1]])
    }

    /// The virtio-net header is in the machine's own byte order.
    pub fn offload_field(self, at: usize) -> usize {
        u16::from_ne_bytes([self.0[at], self.0[at + 1]]).into()
    }

    pub fn destination_mac(self) -> Mac {
        *self.0[VNET_HEADER..]
            .first_chunk()
            .expect("a frame has an Ethernet header")
    }

    pub fn source_mac(self) -> Mac {
        *self.0[..IP - 2]
            .last_chunk()
            .expect("a frame has an Ethernet header")
    }

    pub fn ether_type(self) -> u16 {
        self.word(IP - 2)
    }

    pub fn is_v6(self) -> bool {
        self.ether_type() == EtherType::IPV6.0
    }

    pub fn ip_size(self) -> u32 {
        (self.0.len() - IP) as u32
    }

    /// Without IPv6's extension headers.
    pub fn ip_header_size(self) -> usize {
        if self.is_v6() {
            V6_HEADER
        } else {
            (usize::from(self.0[IP] & 0xf) * 4).max(V4_HEADER)
        }
    }

    /// None, unless it is IP with a whole header.
    pub fn transport(self) -> Option<Transport<'a>> {
        let ip = &self.0[IP..];
        match EtherType(self.ether_type()) {
            EtherType::IPV4 if ip.len() >= V4_HEADER => {
                let flags = self.word(IP + 6);
                let bytes = ip.get(self.ip_header_size()..)?;
                Some(Transport {
                    protocol: IpNumber(ip[9]),
                    bytes: if flags & FRAGMENT_OFFSET == 0 {
                        bytes
                    } else {
                        &[]
                    },
                    fragment: (flags & (MORE_FRAGMENTS | FRAGMENT_OFFSET) != 0).then(|| Fragment {
                        id: self.word(IP + 4).into(),
                        is_first: flags & FRAGMENT_OFFSET == 0,
                        is_last: flags & MORE_FRAGMENTS == 0,
                    }),
                })
            }
            EtherType::IPV6 if ip.len() >= V6_HEADER => {
                Some(past_extensions(IpNumber(ip[6]), &ip[V6_HEADER..]))
            }
            _ => None,
        }
    }

    /// What it is for, and its fields if it is IP.
    pub fn parse(self) -> (Purpose, Header) {
        let Some(transport) = self.transport() else {
            let is_arp = self.ether_type() == EtherType::ARP.0;
            let purpose = if is_arp {
                Purpose::FindingNeighbours
            } else {
                Purpose::Other
            };
            return (purpose, Header::default());
        };

        // ICMPv6's types are in RFC 2710, 3810 and 4861.
        match (transport.protocol, transport.bytes.first()) {
            (IpNumber::IGMP, _) | (IpNumber::IPV6_ICMP, Some(130..=132 | 143)) => {
                (Purpose::Membership, Header::default())
            }
            (IpNumber::IPV6_ICMP, Some(135 | 136)) => {
                (Purpose::FindingNeighbours, Header::default())
            }
            _ => (Purpose::Routed, self.header(&transport)),
        }
    }

    fn header(self, transport: &Transport) -> Header {
        let ip = &self.0[IP..];
        let address = |at: usize| match self.is_v6() {
            true => ip[at..]
                .first_chunk::<16>()
                .map(|&octets| IpAddr::from(octets)),
            false => ip[at..]
                .first_chunk::<4>()
                .map(|&octets| IpAddr::from(octets)),
        };
        let (source, destination) = if self.is_v6() { (8, 24) } else { (12, 16) };

        let [source_port, destination_port] = transport.ports();

        Header {
            flow: Flow {
                source: address(source).expect("the header is whole"),
                destination: address(destination).expect("the header is whole"),
                protocol: transport.protocol.0,
                source_port,
                destination_port,
            },
            is_translated: false,
            ttl: self.0[self.ttl_at()],
            ecn: self.ecn(),
        }
    }

    fn ttl_at(self) -> usize {
        if self.is_v6() { IP + 7 } else { IP + 8 }
    }

    /// Of the two bits within the header's second byte.
    fn ecn_shift(self) -> u8 {
        if self.is_v6() { 4 } else { 0 }
    }

    fn ecn(self) -> Ecn {
        match self.0[IP + 1] >> self.ecn_shift() & 3 {
            0 => Ecn::NotCapable,
            1 => Ecn::Scalable,
            2 => Ecn::Classic,
            _ => Ecn::Congested,
        }
    }

    /// How much of it the network may change.
    pub fn changeable_length(self) -> usize {
        self.0
            .len()
            .min(IP + self.ip_header_size() + TRANSPORT_REACH)
    }

    /// Whether the network has changed none of the fields of this IP packet.
    pub fn agrees_with(self, header: &Header) -> bool {
        !header.is_translated && self.0[self.ttl_at()] == header.ttl && self.ecn() == header.ecn
    }
}

/// Passes IPv6's extension headers (RFC 8200, section 4).
fn past_extensions(mut protocol: IpNumber, mut bytes: &[u8]) -> Transport<'_> {
    let mut fragment = None;
    while let &[next, length, high, low, ..] = bytes {
        let length = match protocol {
            IpNumber::IPV6_HEADER_HOP_BY_HOP
            | IpNumber::IPV6_ROUTE_HEADER
            | IpNumber::IPV6_DESTINATION_OPTIONS => 8 + usize::from(length) * 8,
            IpNumber::IPV6_FRAGMENTATION_HEADER => {
                let is_first = u16::from_be_bytes([high, low]) >> 3 == 0;
                let id = bytes[4..].first_chunk().copied().unwrap_or_default();
                fragment = Some(Fragment {
                    id: u32::from_be_bytes(id),
                    is_first,
                    is_last: low & 1 == 0,
                });
                if is_first { 8 } else { bytes.len() }
            }
            _ => break,
        };
        protocol = IpNumber(next);
        bytes = bytes.get(length..).unwrap_or_default();
    }

    Transport {
        protocol,
        bytes,
        fragment,
    }
}

pub fn set_destination_mac(frame: &mut [u8], mac: Mac) {
    frame[VNET_HEADER..][..mac.len()].copy_from_slice(&mac);
}

/// Writes the TTL, the ECN field and the IP checksum into the start of a frame, which must be [`Frame::changeable_length`] long.
pub fn rewrite(start: &mut [u8], header: &Header) {
    let frame = Frame(start);
    let (ttl_at, shift) = (frame.ttl_at(), frame.ecn_shift());
    let v4_header = (!frame.is_v6()).then(|| IP..IP + frame.ip_header_size());

    start[ttl_at] = header.ttl;
    start[IP + 1] = start[IP + 1] & !(3 << shift) | (header.ecn as u8) << shift;
    if let Some(v4_header) = v4_header {
        seal_v4_header(&mut start[v4_header]);
    }
}

pub fn seal_v4_header(header: &mut [u8]) {
    put(header, 10, 0);
    let checksum = sum(header).ones_complement().to_be();
    put(header, 10, checksum);
}

/// Does what a network card would: finishes the checksum, so that the receiver checks it.
pub fn complete_checksum(frame: &mut [u8]) {
    let start = VNET_HEADER + Frame(frame).offload_field(CHECKSUM_START);
    let field = start + Frame(frame).offload_field(CHECKSUM_OFFSET);
    if frame[0] & NEEDS_CHECKSUM != 0 && field + 2 <= frame.len() {
        let checksum = sum(&frame[start..])
            .to_ones_complement_with_no_zero()
            .to_be();
        put(frame, field, checksum);
    }
    frame[..VNET_HEADER].fill(0);
}

/// Flips one bit after the Ethernet header.
pub fn corrupt(frame: &mut [u8], draw: u32) {
    complete_checksum(frame);
    if let Some(bit) = (draw as usize).checked_rem((frame.len() - IP) * 8) {
        frame[IP + bit / 8] ^= 1 << (bit % 8);
    }
}
