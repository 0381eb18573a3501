//! What the network carries for the emulator: a frame, or some segments of a batch.

use std::net::Ipv4Addr;
use std::ops::Range;
use std::rc::Rc;

use etherparse::IpNumber;

use super::batch::{Batch, Cut, Headers};
use super::frame::{self, DONT_FRAGMENT, Frame, IP, MORE_FRAGMENTS, Purpose, put, seal_v4_header};
use super::{icmp, translate};
use crate::network::{Answer, Contents, Datagram, Flow, Header, Packet, Payload, Size, TcpSegment};
use crate::sys::VlanTag;

/// UDP's header and ICMP's are both this long.
const DATAGRAM_HEADER: usize = 8;
const TCP_FIN: u8 = 0x01;
const TCP_SYN: u8 = 0x02;
const TCP_RST: u8 = 0x04;

#[derive(Clone)]
pub struct Piece {
    /// As its sender wrote it, but for its destination MAC address.
    pub frame: Rc<[u8]>,
    /// Only 0, if the frame is not a batch.
    pub segments: Range<u16>,
    pub purpose: Purpose,
    pub vlan_tag: Option<VlanTag>,
}

impl Piece {
    /// A frame that is not a batch, as a datagram.
    pub fn whole(frame: Rc<[u8]>, vlan_tag: Option<VlanTag>) -> Datagram<Self> {
        let (purpose, header) = Frame(&frame).parse();
        Datagram {
            header,
            size: Size::single(Frame(&frame).ip_size()),
            payload: Self {
                frame,
                segments: 0..1,
                purpose,
                vlan_tag,
            },
        }
    }

    /// Some of the segments of the batch that `datagram` is cut from.
    pub fn run(datagram: &Datagram<Self>, batch: Batch, segments: Range<usize>) -> Datagram<Self> {
        Datagram {
            header: datagram.header,
            size: batch.size(&segments),
            payload: Self {
                segments: segments.start as u16..segments.end as u16,
                ..datagram.payload.clone()
            },
        }
    }

    /// Its frame on the way out, as new headers and the part of the old frame that follows them.
    pub fn cut(&self, header: &Header) -> Cut {
        let mut cut = self.cut_untagged(header);
        if let Some(tag) = self.vlan_tag {
            cut.insert_tag(Frame(&self.frame), tag);
        }
        cut
    }

    pub fn ether_type(&self) -> u16 {
        match self.vlan_tag {
            Some([high, low, ..]) => u16::from_be_bytes([high, low]),
            None => Frame(&self.frame).ether_type(),
        }
    }

    fn cut_untagged(&self, header: &Header) -> Cut {
        let frame = Frame(&self.frame);
        let is_changed = self.purpose == Purpose::Routed && !frame.agrees_with(header);

        let mut cut = match Batch::of(frame) {
            Some(batch) if is_changed || self.segments.len() < batch.segments() => {
                batch.cut(self.segments.start.into()..self.segments.end.into())
            }
            _ => {
                let copied = if is_changed {
                    frame.changeable_length()
                } else {
                    0
                };
                Cut {
                    headers: Headers::from(&self.frame[..copied]),
                    body: copied..self.frame.len(),
                }
            }
        };
        if is_changed {
            if header.is_translated {
                translate::write_flow(&mut cut.headers, &header.flow);
            }
            frame::rewrite(&mut cut.headers, header);
        }
        cut
    }

    /// Its frame in one piece, as a capture shows it.
    pub fn on_wire(&self, header: &Header) -> Vec<u8> {
        self.cut(header).joined(&self.frame)
    }

    /// The same without any VLAN tag, so that its IP header is in the usual place.
    pub fn assembled(&self, header: &Header) -> Vec<u8> {
        self.cut_untagged(header).joined(&self.frame)
    }

    /// The same with the addresses that its sender wrote, and a finished checksum.
    fn untranslated(&self, header: &Header) -> Vec<u8> {
        let mut bytes = self.assembled(&Header {
            is_translated: false,
            ..*header
        });
        frame::complete_checksum(&mut bytes);
        bytes
    }
}

impl Payload for Piece {
    fn contents(datagram: &Datagram<Self>) -> Contents {
        let (piece, size) = (&datagram.payload, datagram.size);
        let frame = Frame(&piece.frame);
        let after_headers =
            |headers: usize| size.bytes.saturating_sub(size.packets * headers as u32);

        let Some(transport) = frame.transport() else {
            return Contents {
                bytes: size.bytes,
                segment: None,
            };
        };
        if transport.bytes.is_empty() {
            return Contents {
                bytes: after_headers(frame.ip_header_size()),
                segment: None,
            };
        }

        let mut headers = frame.ip_size() as usize - transport.bytes.len();
        let mut segment = None;
        match (transport.protocol, transport.bytes) {
            (IpNumber::TCP, &[_, _, _, _, a, b, c, d, _, _, _, _, offset, flags, ..]) => {
                let skipped = Batch::of(frame)
                    .map_or(0, |batch| batch.offset_of(piece.segments.start.into()));
                headers += usize::from(offset >> 4) * 4;
                segment = Some(TcpSegment {
                    sequence: u32::from_be_bytes([a, b, c, d]).wrapping_add(skipped),
                    is_syn: flags & TCP_SYN != 0,
                    is_fin: flags & TCP_FIN != 0,
                    is_reset: flags & TCP_RST != 0,
                });
            }
            (IpNumber::UDP | IpNumber::ICMP | IpNumber::IPV6_ICMP, _) => headers += DATAGRAM_HEADER,
            _ => {}
        }
        Contents {
            bytes: after_headers(headers),
            segment,
        }
    }

    fn segment(datagram: &Datagram<Self>, index: u32) -> Datagram<Self> {
        let piece = &datagram.payload;
        let batch = Batch::of(Frame(&piece.frame)).expect("it has several segments");
        let segment = usize::from(piece.segments.start) + index as usize;
        Self::run(datagram, batch, segment..segment + 1)
    }

    /// By RFC 791.
    fn fragments(whole: &Datagram<Self>, mtu: u32) -> Option<Vec<Datagram<Self>>> {
        let written = Frame(&whole.payload.frame);
        if whole.payload.purpose != Purpose::Routed || written.is_v6() {
            return None;
        }
        let flags = written.word(IP + 6);
        if flags & DONT_FRAGMENT != 0 {
            return None;
        }

        let bytes = whole.payload.untranslated(&whole.header);
        let ip_header = written.ip_header_size();
        let (headers, body) = bytes.split_at(IP + ip_header);
        let room = (mtu as usize - ip_header) / 8 * 8;

        let fragment = |(index, part): (usize, &[u8])| {
            let offset = index * room;
            let more = if offset + room < body.len() {
                MORE_FRAGMENTS
            } else {
                0
            };
            let mut fragment = [headers, part].concat();
            put(&mut fragment, IP + 2, (ip_header + part.len()) as u16);
            put(
                &mut fragment,
                IP + 6,
                flags.wrapping_add((offset / 8) as u16) | more,
            );
            seal_v4_header(&mut fragment[IP..IP + ip_header]);
            Datagram {
                header: whole.header,
                ..Self::whole(fragment.into(), whole.payload.vlan_tag)
            }
        };
        Some(body.chunks(room).enumerate().map(fragment).collect())
    }

    fn answer(
        packet: &Packet<Self>,
        answer: Answer,
        speaker: Option<Ipv4Addr>,
    ) -> Option<Datagram<Self>> {
        let datagram = &packet.datagram;
        if datagram.payload.purpose != Purpose::Routed {
            return None;
        }

        // A batch is answered once, for its first segment.
        let first = datagram.payload.segments.start;
        let piece = Self {
            segments: first..first + 1,
            ..datagram.payload.clone()
        };
        let bytes = piece.untranslated(&datagram.header);

        let reply = icmp::answer(Frame(&bytes), answer, speaker)?;
        Some(Self::whole(reply.into(), datagram.payload.vlan_tag))
    }

    fn quoted(datagram: &Datagram<Self>) -> Option<Flow> {
        let quoted = translate::quoted_frame(Frame(&datagram.payload.frame))?;
        let (purpose, header) = Frame(&quoted).parse();
        (purpose == Purpose::Routed).then_some(header.flow)
    }

    fn requote(error: &mut Datagram<Self>, quoted: Flow) {
        if let Some(frame) = translate::requoted(Frame(&error.payload.frame), &quoted) {
            error.payload.frame = frame.into();
        }
    }
}
