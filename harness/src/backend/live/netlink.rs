//! The few rtnetlink requests that make a host, sent in batches.

use std::io;
use std::net::IpAddr;
use std::os::fd::RawFd;

use netlink_packet_core::{
    NLM_F_ACK, NLM_F_CREATE, NLM_F_EXCL, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload,
};
use netlink_packet_route::address::{AddressAttribute, AddressFlags, AddressMessage, CacheInfo};
use netlink_packet_route::link::{
    AfSpecInet6, AfSpecUnspec, In6AddrGenMode, InfoData, InfoKind, InfoVeth, LinkAttribute,
    LinkFlags, LinkInfo, LinkMessage,
};
use netlink_packet_route::neighbour::{
    NeighbourAddress, NeighbourAttribute, NeighbourMessage, NeighbourState,
};
use netlink_packet_route::route::{
    RouteAttribute, RouteFlags, RouteHeader, RouteMessage, RouteProtocol, RouteType,
};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Request};
use netlink_sys::Socket;

use crate::address::{BROADCAST, MAC, PREFIX, PREFIX_V6};

/// Talks to the namespace that the thread was in when it was opened.
pub struct Netlink(Socket);

impl Netlink {
    pub fn open() -> io::Result<Self> {
        Socket::new(netlink_sys::protocols::NETLINK_ROUTE).map(Self)
    }

    pub fn ask(&self, requests: Vec<Request>) -> io::Result<()> {
        let (mut bytes, last) = (Vec::new(), requests.len() - 1);
        for (place, request) in requests.into_iter().enumerate() {
            let creates = !matches!(request, Request::SetLink(_));
            let mut message = NetlinkMessage::from(request);
            message.header.flags = NLM_F_REQUEST
                | if creates {
                    NLM_F_CREATE | NLM_F_EXCL
                } else {
                    0
                }
                | if place == last { NLM_F_ACK } else { 0 };
            message.finalize();
            let start = bytes.len();
            bytes.resize(start + message.buffer_len(), 0);
            message.serialize(&mut bytes[start..]);
        }
        self.0.send(&bytes, 0)?;
        // The first answer is the first error, or else the last request's acknowledgement.
        let mut answer = Vec::with_capacity(4096);
        self.0.recv(&mut answer, 0)?;
        match NetlinkMessage::<Request>::deserialize(&answer)
            .map_err(io::Error::other)?
            .payload
        {
            NetlinkPayload::Error(error) if error.code.is_some() => Err(error.to_io()),
            _ => Ok(()),
        }
    }
}

fn link(index: u32, flags: LinkFlags, attributes: Vec<LinkAttribute>) -> LinkMessage {
    let mut link = LinkMessage::default();
    (
        link.header.index,
        link.header.flags,
        link.header.change_mask,
        link.attributes,
    ) = (index, flags, flags, attributes);
    link
}

fn family(address: IpAddr) -> AddressFamily {
    if address.is_ipv4() {
        AddressFamily::Inet
    } else {
        AddressFamily::Inet6
    }
}

/// A pair with one end here, up, and the other as `eth0` in `namespace`. With `single_segments` that end does no offloading.
pub fn veth(
    index: u32,
    name: String,
    peer_index: u32,
    namespace: RawFd,
    single_segments: bool,
) -> Request {
    // Saying that one queue is wanted spares the kernel making one for each core and taking them away again.
    let end = |name| {
        vec![
            LinkAttribute::IfName(name),
            LinkAttribute::NumTxQueues(1),
            LinkAttribute::NumRxQueues(1),
        ]
    };
    let mut peer = end("eth0".into());
    peer.extend([
        LinkAttribute::NetNsFd(namespace),
        LinkAttribute::Address(MAC.into()),
    ]);
    peer.extend(single_segments.then_some(LinkAttribute::GsoMaxSegs(1)));
    let peer = InfoData::Veth(InfoVeth::Peer(link(peer_index, LinkFlags::Noarp, peer)));
    let mut own = end(name);
    own.push(LinkAttribute::LinkInfo(vec![
        LinkInfo::Kind(InfoKind::Veth),
        LinkInfo::Data(peer),
    ]));
    Request::NewLink(link(index, LinkFlags::Up, own))
}

pub fn up(index: u32) -> Request {
    Request::SetLink(link(index, LinkFlags::Up, Vec::new()))
}

/// Without a link-local address an idle host solicits no router.
pub fn no_link_local(index: u32) -> Request {
    let none = AfSpecUnspec::Inet6(vec![AfSpecInet6::AddrGenMode(In6AddrGenMode::None)]);
    Request::SetLink(link(
        index,
        LinkFlags::empty(),
        vec![LinkAttribute::AfSpecUnspec(vec![none])],
    ))
}

/// An address with no route of its own, so that even its neighbours are reached through the gateway.
pub fn address(index: u32, address: IpAddr) -> Request {
    let mut message = AddressMessage::default();
    (message.header.family, message.header.index) = (family(address), index);
    message.header.prefix_len = if address.is_ipv4() { PREFIX } else { PREFIX_V6 };
    message.attributes = vec![
        AddressAttribute::Local(address),
        AddressAttribute::Address(address),
    ];
    if address.is_ipv4() {
        message.attributes.extend([
            AddressAttribute::Broadcast(BROADCAST),
            AddressAttribute::Flags(AddressFlags::Noprefixroute),
        ]);
    } else {
        // Never preferred, so that a name resolves to IPv4 first, as servers that bind 0.0.0.0 need (RFC 6724, rule 3).
        let mut lifetimes = CacheInfo::default();
        lifetimes.ifa_valid = u32::MAX;
        let flags = AddressAttribute::Flags(AddressFlags::Noprefixroute | AddressFlags::Nodad);
        message
            .attributes
            .extend([flags, AddressAttribute::CacheInfo(lifetimes)]);
    }
    Request::NewAddress(message)
}

/// A permanent neighbour, which Linux's limit on neighbours does not count, and the default route through it.
pub fn gateway(index: u32, gateway: IpAddr) -> [Request; 2] {
    let mut neighbour = NeighbourMessage::default();
    (
        neighbour.header.family,
        neighbour.header.ifindex,
        neighbour.header.state,
    ) = (family(gateway), index, NeighbourState::Permanent);
    let destination = match gateway {
        IpAddr::V4(v4) => NeighbourAddress::Inet(v4),
        IpAddr::V6(v6) => NeighbourAddress::Inet6(v6),
    };
    neighbour.attributes = vec![
        NeighbourAttribute::Destination(destination),
        NeighbourAttribute::LinkLayerAddress(MAC.into()),
    ];
    let mut route = RouteMessage::default();
    (route.header.address_family, route.header.table) =
        (family(gateway), RouteHeader::RT_TABLE_MAIN);
    (route.header.protocol, route.header.kind, route.header.flags) = (
        RouteProtocol::Static,
        RouteType::Unicast,
        RouteFlags::Onlink,
    );
    route.attributes = vec![
        RouteAttribute::Gateway(gateway.into()),
        RouteAttribute::Oif(index),
    ];
    [Request::NewNeighbour(neighbour), Request::NewRoute(route)]
}
