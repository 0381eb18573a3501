//! What a router does with a packet that exceeds a link's MTU: it fragments it (RFC 791), or tells the sender (RFC 1191
//! and 8201).

use etherparse::icmpv4::DestUnreachableHeader;
use etherparse::{Icmpv4Type, Icmpv6Type, PacketBuilder};

use super::frame::{Frame, IP, complete_checksum, seal_v4_header};
use crate::address::{self, GATEWAY, GATEWAY_MAC, GATEWAY_V6};
use crate::network::Host;
use crate::sys::VNET_HEADER;

const DONT_FRAGMENT: u16 = 0x4000;
const MORE_FRAGMENTS: u16 = 0x2000;

/// Its fragments, unless it must not be fragmented.
pub fn fragments(mut frame: Vec<u8>, mtu: u32) -> Option<Vec<Vec<u8>>> {
    let (flags, payload) = (
        u16::from_be_bytes([frame[IP + 6], frame[IP + 7]]),
        IP + usize::from(frame[IP] & 0xf).max(5) * 4,
    );
    if Frame(&frame).is_v6() || flags & DONT_FRAGMENT != 0 {
        return None;
    }
    complete_checksum(&mut frame);
    let room = (mtu as usize - (payload - IP)) / 8 * 8;
    let last = (frame.len() - payload - 1) / room;
    let fragment = |(index, part): (usize, &[u8])| {
        let mut fragment = [&frame[..payload], part].concat();
        let flags = flags.wrapping_add((index * room / 8) as u16)
            | if index < last { MORE_FRAGMENTS } else { 0 };
        fragment[IP + 2..IP + 4]
            .copy_from_slice(&((payload - IP + part.len()) as u16).to_be_bytes());
        fragment[IP + 6..IP + 8].copy_from_slice(&flags.to_be_bytes());
        seal_v4_header(&mut fragment[IP..payload]);
        fragment
    };
    Some(
        frame[payload..]
            .chunks(room)
            .enumerate()
            .map(fragment)
            .collect(),
    )
}

/// The ICMP message that tells `sender` the MTU.
pub fn icmp_error(frame: Frame, sender: Host, mtu: u32) -> Vec<u8> {
    let (quoted, mut reply) = (
        &frame.0[IP..frame.0.len().min(IP + 512)],
        vec![0; VNET_HEADER],
    );
    let ethernet = PacketBuilder::ethernet2(GATEWAY_MAC, address::mac(sender));
    let written = if frame.is_v6() {
        let ip = ethernet.ipv6(GATEWAY_V6.octets(), address::v6(sender).octets(), 64);
        ip.icmpv6(Icmpv6Type::PacketTooBig { mtu })
            .write(&mut reply, quoted)
    } else {
        let reason = DestUnreachableHeader::FragmentationNeeded {
            next_hop_mtu: mtu as u16,
        };
        let ip = ethernet.ipv4(GATEWAY.octets(), address::v4(sender).octets(), 64);
        ip.icmpv4(Icmpv4Type::DestinationUnreachable(reason))
            .write(&mut reply, quoted)
    };
    written.expect("a short message fits a packet and a Vec");
    reply
}
