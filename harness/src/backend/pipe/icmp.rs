//! What routers say to the senders of packets: RFC 792, 1191 and 1812 for IPv4, and 4443 for IPv6.

use std::net::{IpAddr, Ipv4Addr};

use etherparse::{IcmpEchoHeader, Icmpv4Type, Icmpv6Type, IpNumber, PacketBuilder, icmpv4, icmpv6};

use super::frame::{Frame, IP};
use crate::address::{self, GATEWAY_MAC, GATEWAY_V6};
use crate::network::Answer;
use crate::sys::VNET_HEADER;

/// An error quotes as much as keeps it within 576 bytes, or for IPv6 within 1,280.
const QUOTED_V4: usize = 548;
const QUOTED_V6: usize = 1232;
/// Enough for the way back from anywhere that a packet can reach.
const TTL: u8 = u8::MAX;
const ICMP_HEADER: usize = 8;

#[derive(Clone, Copy)]
enum Message {
    Error(Answer),
    EchoReply(IcmpEchoHeader),
}

/// The frame that answers this one, if it is to have any. Without a speaker it comes from the gateway.
pub fn answer(frame: Frame, answer: Answer, speaker: Option<Ipv4Addr>) -> Option<Vec<u8>> {
    let transport = frame.transport()?;
    let to = frame.parse().1.flow.source;
    let is_later_fragment = transport.fragment.is_some_and(|it| !it.is_first);
    // Only the sender can make an IPv6 fragment smaller, so it must hear of each that is too big.
    let must_answer = frame.is_v6() && matches!(answer, Answer::TooBig { .. });
    if (is_later_fragment && !must_answer) || to.is_unspecified() || to.is_multicast() {
        return None;
    }

    let most = if frame.is_v6() { QUOTED_V6 } else { QUOTED_V4 };
    let quoted = &frame.0[IP..frame.0.len().min(IP + most)];
    let (message, body) = match (transport.protocol, transport.bytes) {
        (IpNumber::ICMP, [icmpv4::TYPE_ECHO_REQUEST, ..])
        | (IpNumber::IPV6_ICMP, [icmpv6::TYPE_ECHO_REQUEST, ..])
            if answer == Answer::Reached =>
        {
            let (header, body) = transport.bytes.split_first_chunk::<ICMP_HEADER>()?;
            let echo = IcmpEchoHeader::from_bytes(*header.last_chunk()?);
            transport
                .fragment
                .is_none()
                .then_some((Message::EchoReply(echo), body))?
        }
        // Errors are never answered, and a router has no use for any other ICMP of its own.
        _ if transport.is_icmp_error() => return None,
        (IpNumber::ICMP | IpNumber::IPV6_ICMP, _) if answer == Answer::Reached => return None,
        _ => (Message::Error(answer), quoted),
    };

    let ethernet = PacketBuilder::ethernet2(GATEWAY_MAC, frame.source_mac());
    let mut reply = vec![0; VNET_HEADER];
    let written = match to {
        IpAddr::V4(to) => {
            let from = speaker.unwrap_or(address::gateway_beside(to));
            let ip = ethernet.ipv4(from.octets(), to.octets(), TTL);
            ip.icmpv4(v4_type(message)).write(&mut reply, body)
        }
        IpAddr::V6(to) => {
            let from = speaker.map_or(GATEWAY_V6, address::v6_beside);
            let ip = ethernet.ipv6(from.octets(), to.octets(), TTL);
            ip.icmpv6(v6_type(message)).write(&mut reply, body)
        }
    };
    written.ok().map(|()| reply)
}

fn v4_type(message: Message) -> Icmpv4Type {
    use icmpv4::DestUnreachableHeader as Unreachable;

    let unreachable = match message {
        Message::EchoReply(echo) => return Icmpv4Type::EchoReply(echo),
        Message::Error(Answer::TimeExceeded) => {
            return Icmpv4Type::TimeExceeded(icmpv4::TimeExceededCode::TtlExceededInTransit);
        }
        Message::Error(Answer::TooBig { mtu }) => Unreachable::FragmentationNeeded {
            next_hop_mtu: mtu as u16,
        },
        Message::Error(Answer::Unreachable) => Unreachable::Network,
        Message::Error(Answer::Reached) => Unreachable::Port,
    };
    Icmpv4Type::DestinationUnreachable(unreachable)
}

fn v6_type(message: Message) -> Icmpv6Type {
    use icmpv6::DestUnreachableCode as Unreachable;

    match message {
        Message::EchoReply(echo) => Icmpv6Type::EchoReply(echo),
        Message::Error(Answer::TimeExceeded) => {
            Icmpv6Type::TimeExceeded(icmpv6::TimeExceededCode::HopLimitExceeded)
        }
        Message::Error(Answer::TooBig { mtu }) => Icmpv6Type::PacketTooBig { mtu },
        Message::Error(Answer::Unreachable) => {
            Icmpv6Type::DestinationUnreachable(Unreachable::NoRoute)
        }
        Message::Error(Answer::Reached) => Icmpv6Type::DestinationUnreachable(Unreachable::Port),
    }
}
