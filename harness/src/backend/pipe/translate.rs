//! Writes a NAT's addresses and ports into IPv4 packets. Checksums are adjusted by the difference (RFC 1624), which
//! needs only the headers, and so works for a first fragment and for the packet that an ICMP error quotes.

use std::net::IpAddr;

use etherparse::{IpNumber, icmpv4};
use smallvec::SmallVec;

use super::frame::{CHECKSUM_START, Frame, IP, NEEDS_CHECKSUM, put, seal_v4_header, sum};
use crate::network::Flow;
use crate::sys::VNET_HEADER;

/// Within an IPv4 header: the source, and then the destination.
const ADDRESSES: usize = 12;
const ICMP_HEADER: usize = 8;

/// What to change in a transport's header, and where.
struct Fields {
    /// Each with its place. A ping's identifier is its only one.
    ports: SmallVec<(usize, u16), 2>,
    checksum: usize,
    covers_addresses: bool,
}

impl Fields {
    fn of(frame: Frame, flow: &Flow) -> Option<Self> {
        let with_ports = |checksum| Self {
            ports: SmallVec::from([(0, flow.source_port), (2, flow.destination_port)]),
            checksum,
            covers_addresses: true,
        };
        let of_ping = |identifier| Self {
            ports: SmallVec::from([(4, identifier)]),
            checksum: 2,
            covers_addresses: false,
        };

        let transport = frame.transport()?;
        match (transport.protocol, transport.bytes.first_chunk::<8>()?) {
            (IpNumber::TCP, _) => Some(with_ports(16)),
            (IpNumber::UDP, _) => Some(with_ports(6)),
            (IpNumber::ICMP, [icmpv4::TYPE_ECHO_REQUEST, ..]) => Some(of_ping(flow.source_port)),
            (IpNumber::ICMP, [icmpv4::TYPE_ECHO_REPLY, ..]) => Some(of_ping(flow.destination_port)),
            _ => None,
        }
    }
}

/// The change in a one's complement sum.
#[derive(Clone, Copy, Default)]
struct Difference(u32);

impl Difference {
    fn replace(&mut self, bytes: &mut [u8], at: usize, new: u16) {
        self.0 += u32::from(!Frame(bytes).word(at)) + u32::from(new);
        put(bytes, at, new);
    }

    fn added_to(self, sum: u16) -> u16 {
        let folded = |sum: u32| (sum & 0xffff) + (sum >> 16);
        folded(folded(self.0 + u32::from(sum))) as u16
    }
}

/// `start` reaches to [`Frame::changeable_length`]. The IP header's own checksum
/// is left to the caller.
pub fn write_flow(start: &mut [u8], flow: &Flow) {
    let (IpAddr::V4(source), IpAddr::V4(destination)) = (flow.source, flow.destination) else {
        unreachable!("only IPv4 is translated");
    };
    let mut of_addresses = Difference::default();
    for (at, address) in [(ADDRESSES, source), (ADDRESSES + 4, destination)] {
        of_addresses.replace(start, IP + at, (address.to_bits() >> 16) as u16);
        of_addresses.replace(start, IP + at + 2, address.to_bits() as u16);
    }

    let transport = IP + Frame(start).ip_header_size();
    let Some(fields) = Fields::of(Frame(start), flow) else {
        return;
    };

    let mut of_all = match fields.covers_addresses {
        true => of_addresses,
        false => Difference::default(),
    };
    for (at, port) in fields.ports {
        of_all.replace(start, transport + at, port);
    }

    // A quoted TCP header may end before its checksum.
    let field = transport + fields.checksum;
    if field + 2 > start.len() {
        return;
    }

    // Until a network card completes it, the field holds only the sum of the pseudo-header.
    let frame = Frame(start);
    let is_unfinished = start[0] & NEEDS_CHECKSUM != 0
        && VNET_HEADER + frame.offload_field(CHECKSUM_START) == transport;
    let checksum = match (frame.word(field), IpNumber(flow.protocol)) {
        (old, _) if is_unfinished => of_addresses.added_to(old),
        // In UDP a zero means that there is no checksum, so one that comes out as zero is sent in its other form.
        (0, IpNumber::UDP) => 0,
        (old, IpNumber::UDP) if of_all.added_to(!old) == u16::MAX => u16::MAX,
        (old, _) => !of_all.added_to(!old),
    };
    put(start, field, checksum);
}

/// The packet that an ICMP error quotes, as a frame of its own.
pub fn quoted_frame(error: Frame) -> Option<Vec<u8>> {
    let transport = error.transport().filter(|it| it.is_icmp_error())?;
    let mut frame = [&error.0[..IP], transport.bytes.get(ICMP_HEADER..)?].concat();
    frame[..VNET_HEADER].fill(0);
    Some(frame)
}

/// An IPv4 error that quotes its packet with another flow.
pub fn requoted(error: Frame, flow: &Flow) -> Option<Vec<u8>> {
    let mut quoted = quoted_frame(error)?;
    write_flow(&mut quoted, flow);
    let ip_header = IP..IP + Frame(&quoted).ip_header_size();
    seal_v4_header(&mut quoted[ip_header]);

    let icmp = IP + error.ip_header_size();
    let mut frame = [&error.0[..icmp + ICMP_HEADER], &quoted[IP..]].concat();
    put(&mut frame, icmp + 2, 0);
    let checksum = sum(&frame[icmp..]).ones_complement().to_be();
    put(&mut frame, icmp + 2, checksum);
    Some(frame)
}
