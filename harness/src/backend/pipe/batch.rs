//! Offloaded batches: one frame that stands for many TCP segments or UDP datagrams.

use std::ops::Range;

use etherparse::IpNumber;
use smallvec::SmallVec;

use super::frame::{CHECKSUM_START, Frame, IP, V4_HEADER, V6_HEADER, put, seal_v4_header, sum};
use crate::network::Size;
use crate::sys::{VNET_HEADER, VlanTag};

/// The fields of the virtio-net header.
const KIND: usize = 1;
const HEADERS_LENGTH: usize = 2;
const SEGMENT_SIZE: usize = 4;
const KIND_UDP: u8 = 5;
/// With this in its kind, only a batch's first segment has CWR. Accurate ECN counts in that bit, and keeps it.
const KIND_CLASSIC_ECN: u8 = 0x80;

const TCP_FIN_PSH: u8 = 0x09;
const TCP_CWR: u8 = 0x80;
const UDP_HEADER: usize = 8;
/// An interface takes batches up to this length with their Ethernet header, and still has room for a VLAN tag.
const LONGEST_BATCH: usize = 65_531;
/// The hop-by-hop header in which BIG TCP keeps the length on some kernels (RFC 2675), after its first byte.
const JUMBO_OPTION: [u8; 3] = [0, 0xc2, 4];
const JUMBO_HEADER: usize = 8;

pub type Headers = SmallVec<u8, 128>;

#[derive(Clone, Copy)]
pub struct Batch<'a> {
    frame: Frame<'a>,
    /// Where these begin.
    transport: usize,
    payload: usize,
    segment_size: usize,
}

/// Some of a batch's segments, as a batch of their own or as one packet.
pub struct Cut {
    pub headers: Headers,
    /// Where their payload lies in the whole batch's frame.
    pub body: Range<usize>,
}

impl Cut {
    pub fn joined(self, frame: &[u8]) -> Vec<u8> {
        [&self.headers, &frame[self.body]].concat()
    }

    /// Its headers, which reach at least to the IP header.
    pub fn headers_mut(&mut self, frame: Frame) -> &mut Headers {
        if self.headers.is_empty() {
            self.headers.extend(&frame.0[..IP]);
            self.body.start = IP;
        }
        &mut self.headers
    }

    pub fn insert_tag(&mut self, frame: Frame, tag: VlanTag) {
        self.headers_mut(frame).insert_from_slice_copy(IP - 2, &tag);

        for field in [HEADERS_LENGTH, CHECKSUM_START] {
            if let offset @ 1.. = Frame(&self.headers).offload_field(field) {
                let moved = (offset + tag.len()) as u16;
                self.headers[field..][..2].copy_from_slice(&moved.to_ne_bytes());
            }
        }
    }
}

/// A BIG TCP batch without its jumbo header, which is no part of any segment.
pub fn without_jumbo_header(frame: Frame) -> Option<Vec<u8>> {
    let (before, rest) = frame.0.split_at_checked(IP + V6_HEADER)?;
    let is_jumbo = frame.is_v6()
        && frame.0[KIND] != 0
        && IpNumber(before[IP + 6]) == IpNumber::IPV6_HEADER_HOP_BY_HOP
        && rest.get(1..4) == Some(&JUMBO_OPTION);
    if !is_jumbo {
        return None;
    }

    let mut bytes = [before, rest.get(JUMBO_HEADER..)?].concat();
    bytes[IP + 6] = rest[0];
    let transport = frame
        .offload_field(CHECKSUM_START)
        .checked_sub(JUMBO_HEADER)?;
    bytes[CHECKSUM_START..][..2].copy_from_slice(&(transport as u16).to_ne_bytes());
    Some(bytes)
}

impl<'a> Batch<'a> {
    pub fn of(frame: Frame<'a>) -> Option<Self> {
        let kind = frame.0[KIND];
        let segment_size = frame.offload_field(SEGMENT_SIZE);
        let transport = VNET_HEADER + frame.offload_field(CHECKSUM_START);
        if kind == 0 || segment_size == 0 || transport < IP + V4_HEADER {
            return None;
        }

        let transport_header = match kind {
            KIND_UDP => UDP_HEADER,
            _ => usize::from(frame.0.get(transport + 12)? >> 4).max(5) * 4,
        };
        let payload = transport + transport_header;
        (payload < frame.0.len()).then_some(Self {
            frame,
            transport,
            payload,
            segment_size,
        })
    }

    pub fn segments(self) -> usize {
        (self.frame.0.len() - self.payload).div_ceil(self.segment_size)
    }

    /// The payload's bytes before a segment.
    pub fn offset_of(self, segment: usize) -> u32 {
        (segment * self.segment_size) as u32
    }

    /// How many of its segments can be handed to a host at once.
    pub fn most_together(self) -> usize {
        if self.frame.0.len() - VNET_HEADER <= LONGEST_BATCH {
            return self.segments();
        }
        let room = LONGEST_BATCH.saturating_sub(self.payload - VNET_HEADER);
        (room / self.segment_size).max(1)
    }

    fn body(self, segments: &Range<usize>) -> Range<usize> {
        let start = self.payload + segments.start * self.segment_size;
        let end = self.payload + segments.end * self.segment_size;
        start..end.min(self.frame.0.len())
    }

    pub fn size(self, segments: &Range<usize>) -> Size {
        let headers = self.payload - IP;
        let body = self.body(segments).len();
        Size {
            packets: segments.len() as u32,
            bytes: (headers * segments.len() + body) as u32,
            longest: (headers + body.min(self.segment_size)) as u32,
        }
    }

    /// The headers are what the kernel's own segmentation would write.
    pub fn cut(self, segments: Range<usize>) -> Cut {
        let body = self.body(&segments);
        let mut headers = Headers::from(&self.frame.0[..self.payload]);
        let transport_size = (self.payload - self.transport + body.len()) as u16;

        self.write_ip(&mut headers, segments.start, transport_size);
        if headers[KIND] == KIND_UDP {
            put(&mut headers, self.transport + 4, transport_size);
            self.write_pseudo_sum(&mut headers, IpNumber::UDP, transport_size);
        } else {
            self.write_tcp(&mut headers, &segments);
            self.write_pseudo_sum(&mut headers, IpNumber::TCP, transport_size);
        }

        let length = (self.payload - VNET_HEADER) as u16;
        headers[HEADERS_LENGTH..][..2].copy_from_slice(&length.to_ne_bytes());
        if segments.len() == 1 {
            headers[KIND..CHECKSUM_START].fill(0);
        }
        Cut { headers, body }
    }

    fn write_ip(self, headers: &mut [u8], first_segment: usize, transport_size: u16) {
        let ip_size = (self.transport - IP) as u16 + transport_size;
        if self.frame.is_v6() {
            return put(headers, IP + 4, ip_size - V6_HEADER as u16);
        }

        let id = self.frame.word(IP + 4).wrapping_add(first_segment as u16);
        put(headers, IP + 2, ip_size);
        put(headers, IP + 4, id);
        seal_v4_header(&mut headers[IP..self.transport]);
    }

    fn write_tcp(self, headers: &mut [u8], segments: &Range<usize>) {
        let sequence_at = self.transport + 4;
        let flags_at = self.transport + 13;
        let first = u32::from(self.frame.word(sequence_at)) << 16
            | u32::from(self.frame.word(sequence_at + 2));
        let sequence = first.wrapping_add(self.offset_of(segments.start));
        headers[sequence_at..][..4].copy_from_slice(&sequence.to_be_bytes());

        if segments.end < self.segments() {
            headers[flags_at] &= !TCP_FIN_PSH;
        }
        if segments.start > 0 && headers[KIND] & KIND_CLASSIC_ECN != 0 {
            headers[flags_at] &= !TCP_CWR;
            headers[KIND] &= !KIND_CLASSIC_ECN;
        }
    }

    /// Until it is completed, the checksum field holds the sum of the pseudo-header.
    fn write_pseudo_sum(self, headers: &mut [u8], protocol: IpNumber, transport_size: u16) {
        let addresses = match self.frame.is_v6() {
            true => IP + 8..IP + V6_HEADER,
            false => IP + 12..IP + V4_HEADER,
        };
        let pseudo = sum(&headers[addresses])
            .add_2bytes([0, protocol.0])
            .add_2bytes(transport_size.to_be_bytes());

        let field = if protocol == IpNumber::UDP { 6 } else { 16 };
        put(
            headers,
            self.transport + field,
            !pseudo.ones_complement().to_be(),
        );
    }
}

#[cfg(test)]
mod tests {
    use etherparse::PacketBuilder;

    use super::*;
    use crate::backend::pipe::frame::{NEEDS_CHECKSUM, complete_checksum};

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
            let batch = Batch::of(Frame(&whole)).unwrap();
            assert_eq!(batch.segments(), 3);
            for (index, part) in payload.chunks(1000).enumerate() {
                let Cut { headers, body } = batch.cut(index..index + 1);
                let mut segment = [&headers[..], &whole[body]].concat();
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
                assert_eq!(
                    batch.size(&(index..index + 1)).bytes,
                    Frame(&segment).ip_size()
                );
            }
        }
    }
}
