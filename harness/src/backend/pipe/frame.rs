//! Frames as the rings give them: a virtio-net header, Ethernet, IP. One may be an offloaded batch of many segments.

use std::net::IpAddr;
use std::ops::Range;

use etherparse::checksum::Sum16BitWords;
use smallvec::SmallVec;

use crate::address::{self, BROADCAST_MAC, Mac};
use crate::network::Host;
use crate::sys::VNET_HEADER;

/// Where the IP header begins.
pub const IP: usize = VNET_HEADER + 14;
const NEEDS_CHECKSUM: u8 = 1;
const UDP_SEGMENTS: u8 = 5;
const TCP_FIN_PSH: u8 = 0x09;
const TCP_CWR: u8 = 0x80;
const GSO_ECN: u8 = 0x80;
/// In the first byte of a multicast or broadcast MAC address.
const GROUP_BIT: u8 = 0x01;

pub type Headers = SmallVec<[u8; 128]>;

#[derive(Clone, Copy)]
pub struct Frame<'a>(pub &'a [u8]);

fn sum(bytes: &[u8]) -> Sum16BitWords {
    Sum16BitWords::new().add_slice(bytes)
}

fn put(bytes: &mut [u8], at: usize, value: u16) {
    bytes[at..at + 2].copy_from_slice(&value.to_be_bytes());
}

impl<'a> Frame<'a> {
    fn word(self, at: usize) -> u16 {
        u16::from_be_bytes([self.0[at], self.0[at + 1]])
    }

    /// The virtio-net header is in the machine's own byte order.
    fn offload_field(self, at: usize) -> usize {
        u16::from_ne_bytes([self.0[at], self.0[at + 1]]).into()
    }

    pub fn ether_type(self) -> u16 {
        self.word(IP - 2)
    }

    pub fn is_v6(self) -> bool {
        self.ether_type() == 0x86dd
    }

    pub fn ip_size(self) -> u32 {
        (self.0.len() - IP) as u32
    }

    /// Where it is going, unless it is not IP or only a host telling routers of its multicast groups.
    pub fn destination(self) -> Option<IpAddr> {
        let ip = self.0.get(IP..)?;
        match self.ether_type() {
            0x0800 if ip.len() >= 20 && ip[9] != 2 => {
                Some(IpAddr::from(*ip[16..].first_chunk::<4>()?))
            }
            0x86dd if ip.len() >= 40 => {
                let is_mld = ip[6] == 0
                    && ip.get(40) == Some(&58)
                    && matches!(ip.get(48), Some(130..=132 | 143));
                (!is_mld).then_some(IpAddr::from(*ip[24..].first_chunk::<16>()?))
            }
            _ => None,
        }
    }

    pub fn batch(self) -> Option<Batch<'a>> {
        let (kind, size, transport) = (
            self.0[1],
            self.offload_field(4),
            VNET_HEADER + self.offload_field(6),
        );
        if kind == 0 || size == 0 || transport < IP + 20 {
            return None;
        }
        let payload = transport
            + if kind == UDP_SEGMENTS {
                8
            } else {
                usize::from(self.0.get(transport + 12)? >> 4).max(5) * 4
            };
        (payload < self.0.len()).then_some(Batch {
            frame: self,
            transport,
            payload,
            size,
        })
    }
}

#[derive(Clone, Copy)]
pub struct Batch<'a> {
    frame: Frame<'a>,
    transport: usize,
    payload: usize,
    size: usize,
}

impl Batch<'_> {
    pub fn segments(self) -> usize {
        (self.frame.0.len() - self.payload).div_ceil(self.size)
    }

    fn body(self, segments: &Range<usize>) -> Range<usize> {
        self.payload + segments.start * self.size
            ..(self.payload + segments.end * self.size).min(self.frame.0.len())
    }

    pub fn ip_size(self, segment: usize) -> u32 {
        (self.payload - IP + self.body(&(segment..segment + 1)).len()) as u32
    }

    /// Headers for some of its segments, as the kernel's own segmentation would write them, and where their payload lies.
    pub fn cut(self, segments: Range<usize>) -> (Headers, Range<usize>) {
        let (body, at) = (self.body(&segments), self.transport);
        let mut head = Headers::from_slice(&self.frame.0[..self.payload]);
        let transport_size = (self.payload - at + body.len()) as u16;
        let ip_size = (at - IP) as u16 + transport_size;
        let is_udp = head[1] == UDP_SEGMENTS;
        if self.frame.is_v6() {
            put(&mut head, IP + 4, ip_size - 40);
        } else {
            put(&mut head, IP + 2, ip_size);
            put(
                &mut head,
                IP + 4,
                self.frame.word(IP + 4).wrapping_add(segments.start as u16),
            );
            seal_v4_header(&mut head[IP..at]);
        }
        if is_udp {
            put(&mut head, at + 4, transport_size);
        } else {
            let number =
                u32::from(self.frame.word(at + 4)) << 16 | u32::from(self.frame.word(at + 6));
            head[at + 4..at + 8].copy_from_slice(
                &number
                    .wrapping_add((body.start - self.payload) as u32)
                    .to_be_bytes(),
            );
            if segments.end < self.segments() {
                head[at + 13] &= !TCP_FIN_PSH;
            }
            if segments.start > 0 {
                (head[at + 13], head[1]) = (head[at + 13] & !TCP_CWR, head[1] & !GSO_ECN);
            }
        }
        // Until it is completed, the checksum field holds the sum of the pseudo-header.
        let addresses = if self.frame.is_v6() {
            IP + 8..IP + 40
        } else {
            IP + 12..IP + 20
        };
        let pseudo = sum(&head[addresses])
            .add_2bytes([0, if is_udp { 17 } else { 6 }])
            .add_2bytes(transport_size.to_be_bytes());
        put(
            &mut head,
            at + if is_udp { 6 } else { 16 },
            !pseudo.ones_complement().to_be(),
        );
        head[2..4].copy_from_slice(&((self.payload - VNET_HEADER) as u16).to_ne_bytes());
        if segments.len() == 1 {
            head[1..6].fill(0);
        }
        (head, body)
    }
}

/// Hosts send to the gateway's MAC address, and accept only their own. Without a receiver the frame is for everyone.
pub fn address_to(frame: &mut [u8], receiver: Option<Host>) {
    let destination = &mut frame[VNET_HEADER..][..size_of::<Mac>()];
    let is_for_group = destination[0] & GROUP_BIT != 0;

    match receiver {
        Some(host) => destination.copy_from_slice(&address::mac(host)),
        None if is_for_group => {}
        None => destination.copy_from_slice(&BROADCAST_MAC),
    }
}

pub fn seal_v4_header(header: &mut [u8]) {
    put(header, 10, 0);
    let checksum = sum(header).ones_complement().to_be();
    put(header, 10, checksum);
}

/// Does what a network card would: finishes the checksum, so that the receiver checks it.
pub fn complete_checksum(frame: &mut [u8]) {
    let start = VNET_HEADER + Frame(frame).offload_field(6);
    let field = start + Frame(frame).offload_field(8);
    if frame[0] & NEEDS_CHECKSUM != 0 && field + 2 <= frame.len() {
        let checksum = sum(&frame[start..])
            .to_ones_complement_with_no_zero()
            .to_be();
        put(frame, field, checksum);
    }
    frame[..VNET_HEADER].fill(0);
}

/// Flips one bit of the IP packet.
pub fn corrupt(frame: &mut [u8], draw: u32) {
    complete_checksum(frame);
    let bit = draw as usize % ((frame.len() - IP) * 8);
    frame[IP + bit / 8] ^= 1 << (bit % 8);
}

#[cfg(test)]
mod tests {
    use etherparse::PacketBuilder;

    use super::*;

    fn tcp(v6: bool, number: u32, id: u16, payload: &[u8]) -> Vec<u8> {
        let ethernet = PacketBuilder::ethernet2([1; 6], [2; 6]);
        let mut header = etherparse::Ipv4Header::new(
            0,
            64,
            etherparse::IpNumber::TCP,
            [10, 77, 0, 1],
            [10, 77, 0, 2],
        )
        .unwrap();
        header.identification = id;
        let ip = if v6 {
            ethernet.ipv6([3; 16], [4; 16], 64)
        } else {
            ethernet.ip(etherparse::IpHeaders::Ipv4(header, Default::default()))
        };
        let mut frame = vec![0; VNET_HEADER];
        ip.tcp(1, 2, number, 512)
            .write(&mut frame, payload)
            .unwrap();
        frame
    }

    #[test]
    fn a_segment_is_what_a_packet_library_builds_from_scratch() {
        let payload: Vec<u8> = (0..2501).map(|i| (i * 7) as u8).collect();
        for v6 in [false, true] {
            let mut whole = tcp(v6, u32::MAX - 1500, 7, &payload);
            let fields = [0_u16, 1000, if v6 { 54 } else { 34 }, 16].map(u16::to_ne_bytes);
            whole[..VNET_HEADER].copy_from_slice(
                &[
                    &[NEEDS_CHECKSUM, if v6 { 4 } else { 1 }],
                    fields.as_flattened(),
                ]
                .concat(),
            );
            let batch = Frame(&whole).batch().unwrap();
            assert_eq!(batch.segments(), 3);
            for (index, part) in payload.chunks(1000).enumerate() {
                let (head, body) = batch.cut(index..index + 1);
                let mut segment = [&head[..], &whole[body]].concat();
                complete_checksum(&mut segment);
                assert_eq!(
                    segment,
                    tcp(
                        v6,
                        (u32::MAX - 1500).wrapping_add(1000 * index as u32),
                        7 + index as u16,
                        part
                    )
                );
                assert_eq!(batch.ip_size(index), Frame(&segment).ip_size());
            }
        }
    }
}
