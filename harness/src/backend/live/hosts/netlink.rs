//! The few rtnetlink requests that make a host, sent in batches.

use std::io;
use std::net::IpAddr;
use std::os::fd::RawFd;

use netlink_packet_core::{
    NLM_F_ACK, NLM_F_CREATE, NLM_F_EXCL, NLM_F_REQUEST, NetlinkDeserializable, NetlinkHeader,
    NetlinkMessage, NetlinkPayload, NetlinkSerializable,
};
use netlink_packet_route::AddressFamily;
pub use netlink_packet_route::RouteNetlinkMessage as Request;
use netlink_packet_route::address::{AddressAttribute, AddressFlags, AddressMessage, CacheInfo};
use netlink_packet_route::link::{
    AfSpecInet6, AfSpecUnspec, In6AddrGenMode, InfoData, InfoKind, InfoVeth, LinkAttribute,
    LinkFlags, LinkInfo, LinkMessage,
};
use netlink_packet_route::neighbour::{
    NeighbourAddress, NeighbourAttribute, NeighbourMessage, NeighbourState,
};
use netlink_packet_route::route::{
    RouteAttribute, RouteFlags, RouteHeader, RouteMessage, RouteMetric, RouteProtocol, RouteScope,
    RouteType,
};
use netlink_sys::Socket;

use crate::address::{BROADCAST, GATEWAY_MAC, Mac, NETWORK, NETWORK_V6, PREFIX, PREFIX_V6};

/// The kernel puts no more than this in one datagram of a dump.
const LONGEST_DATAGRAM: usize = 32 << 10;

/// Appends a message to those that are to be sent together.
pub fn encode(message: impl NetlinkSerializable, flags: u16, bytes: &mut Vec<u8>) {
    let mut header = NetlinkHeader::default();
    header.flags = NLM_F_REQUEST | flags;
    let mut message = NetlinkMessage::new(header, NetlinkPayload::InnerMessage(message));
    message.finalize();

    let start = bytes.len();
    bytes.resize(start + message.buffer_len(), 0);
    message.serialize(&mut bytes[start..]);
}

/// The messages in the socket's next datagram.
pub fn receive<T: NetlinkDeserializable>(socket: &Socket) -> io::Result<Vec<NetlinkPayload<T>>> {
    let mut datagram = Vec::with_capacity(LONGEST_DATAGRAM);
    socket.recv(&mut datagram, 0)?;

    let mut payloads = Vec::new();
    let mut rest = datagram.as_slice();
    while !rest.is_empty() {
        let message = NetlinkMessage::<T>::deserialize(rest)
            .map_err(|error| io::Error::other(error.to_string()))?;
        let length = (message.header.length as usize).next_multiple_of(4);
        rest = rest.get(length..).unwrap_or_default();
        payloads.push(message.payload);
    }
    Ok(payloads)
}

/// Talks to the namespace that the thread was in when it was opened.
pub struct Netlink(Socket);

impl Netlink {
    pub fn open() -> io::Result<Self> {
        Socket::new(netlink_sys::protocols::NETLINK_ROUTE).map(Self)
    }

    /// After an error the socket may hold further answers, unless there was only one request.
    pub fn ask(&self, requests: Vec<Request>) -> io::Result<()> {
        let last = requests.len() - 1;
        let mut bytes = Vec::new();
        for (place, request) in requests.into_iter().enumerate() {
            let creating = match request {
                Request::SetLink(_) | Request::DelRoute(_) => 0,
                _ => NLM_F_CREATE | NLM_F_EXCL,
            };
            let acknowledged = if place == last { NLM_F_ACK } else { 0 };
            encode(request, creating | acknowledged, &mut bytes);
        }
        self.0.send(&bytes, 0)?;

        // The first answer is the first error, or else the last request's acknowledgement.
        match receive::<Request>(&self.0)?.first() {
            Some(NetlinkPayload::Error(error)) if error.code.is_some() => Err(error.to_io()),
            _ => Ok(()),
        }
    }
}

fn link(index: u32, flags: LinkFlags, attributes: Vec<LinkAttribute>) -> LinkMessage {
    let mut link = LinkMessage::default();
    link.header.index = index;
    link.header.flags = flags;
    link.header.change_mask = flags;
    link.attributes = attributes;
    link
}

fn family(address: IpAddr) -> AddressFamily {
    match address {
        IpAddr::V4(_) => AddressFamily::Inet,
        IpAddr::V6(_) => AddressFamily::Inet6,
    }
}

fn prefix_length(address: IpAddr) -> u8 {
    match address {
        IpAddr::V4(_) => PREFIX,
        IpAddr::V6(_) => PREFIX_V6,
    }
}

/// A pair with one end here, up, and its peer as `eth0` in another namespace.
pub struct Veth {
    pub index: u32,
    pub name: String,
    pub peer_index: u32,
    pub peer_namespace: RawFd,
    pub peer_mac: Mac,
    pub peer_offloads: bool,
}

impl Veth {
    pub fn request(self) -> Request {
        // Saying that one queue is wanted spares the kernel making one for each core and taking them away again.
        let end = |name| {
            vec![
                LinkAttribute::IfName(name),
                LinkAttribute::NumTxQueues(1),
                LinkAttribute::NumRxQueues(1),
            ]
        };

        let mut peer = end("eth0".into());
        peer.push(LinkAttribute::NetNsFd(self.peer_namespace));
        peer.push(LinkAttribute::Address(self.peer_mac.into()));
        if !self.peer_offloads {
            peer.push(LinkAttribute::GsoMaxSegs(1));
        }
        let peer = link(self.peer_index, LinkFlags::Noarp, peer);

        let mut own = end(self.name);
        own.push(LinkAttribute::LinkInfo(vec![
            LinkInfo::Kind(InfoKind::Veth),
            LinkInfo::Data(InfoData::Veth(InfoVeth::Peer(peer))),
        ]));
        Request::NewLink(link(self.index, LinkFlags::Up, own))
    }
}

pub fn up(index: u32) -> Request {
    Request::SetLink(link(index, LinkFlags::Up, Vec::new()))
}

pub fn no_link_local(index: u32) -> Request {
    let none = AfSpecUnspec::Inet6(vec![AfSpecInet6::AddrGenMode(In6AddrGenMode::None)]);
    let attributes = vec![LinkAttribute::AfSpecUnspec(vec![none])];
    Request::SetLink(link(index, LinkFlags::empty(), attributes))
}

pub fn address(index: u32, address: IpAddr) -> Request {
    let mut message = AddressMessage::default();
    message.header.family = family(address);
    message.header.index = index;
    message.header.prefix_len = prefix_length(address);
    message.attributes = vec![
        AddressAttribute::Local(address),
        AddressAttribute::Address(address),
    ];

    if address.is_ipv4() {
        message
            .attributes
            .push(AddressAttribute::Broadcast(BROADCAST));
    } else {
        // Never preferred, so that a name resolves to IPv4 first, as servers that bind 0.0.0.0 need (RFC 6724, rule 3).
        let mut lifetimes = CacheInfo::default();
        lifetimes.ifa_valid = u32::MAX;
        message.attributes.extend([
            AddressAttribute::Flags(AddressFlags::Nodad),
            AddressAttribute::CacheInfo(lifetimes),
        ]);
    }
    Request::NewAddress(message)
}

/// Linux's limit on neighbours does not count permanent ones.
pub fn permanent_neighbour(index: u32, gateway: IpAddr) -> Request {
    let destination = match gateway {
        IpAddr::V4(v4) => NeighbourAddress::Inet(v4),
        IpAddr::V6(v6) => NeighbourAddress::Inet6(v6),
    };

    let mut neighbour = NeighbourMessage::default();
    neighbour.header.family = family(gateway);
    neighbour.header.ifindex = index;
    neighbour.header.state = NeighbourState::Permanent;
    neighbour.attributes = vec![
        NeighbourAttribute::Destination(destination),
        NeighbourAttribute::LinkLayerAddress(GATEWAY_MAC.into()),
    ];
    Request::NewNeighbour(neighbour)
}

fn route(index: u32, gateway: IpAddr, protocol: RouteProtocol) -> RouteMessage {
    let mut route = RouteMessage::default();
    route.header.address_family = family(gateway);
    route.header.table = RouteHeader::RT_TABLE_MAIN;
    route.header.protocol = protocol;
    route.header.kind = RouteType::Unicast;
    route.attributes = vec![RouteAttribute::Oif(index)];
    route
}

pub fn default_route(index: u32, gateway: IpAddr, congestion_control: Option<&str>) -> Request {
    let mut route = route(index, gateway, RouteProtocol::Static);
    route.header.flags = RouteFlags::Onlink;
    route
        .attributes
        .push(RouteAttribute::Gateway(gateway.into()));

    if let Some(name) = congestion_control {
        let metric = RouteMetric::CcAlgo(name.to_owned());
        route.attributes.push(RouteAttribute::Metrics(vec![metric]));
    }
    Request::NewRoute(route)
}

/// Removes the route that the kernel makes for the subnet that `gateway` is in.
pub fn remove_subnet_route(index: u32, gateway: IpAddr) -> Request {
    let subnet: IpAddr = match gateway {
        IpAddr::V4(_) => NETWORK.into(),
        IpAddr::V6(_) => NETWORK_V6.into(),
    };

    let mut route = route(index, gateway, RouteProtocol::Kernel);
    route.header.scope = RouteScope::NoWhere;
    route.header.destination_prefix_length = prefix_length(gateway);
    route
        .attributes
        .push(RouteAttribute::Destination(subnet.into()));
    Request::DelRoute(route)
}
