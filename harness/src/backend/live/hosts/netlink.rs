//! The few rtnetlink requests that make hosts and routers, sent in batches.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::os::fd::RawFd;

use netlink_packet_core::{
    Emitable, NLM_F_ACK, NLM_F_CREATE, NLM_F_EXCL, NLM_F_REPLACE, NLM_F_REQUEST,
    NetlinkDeserializable, NetlinkHeader, NetlinkMessage, NetlinkMessagePayload, NetlinkPayload,
};
use netlink_packet_route::AddressFamily;
pub use netlink_packet_route::RouteNetlinkMessage as Request;
use netlink_packet_route::address::{
    AddressAttribute, AddressCacheInfo, AddressFlags, AddressMessage,
};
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
use netlink_packet_route::rule::{RuleAction, RuleAttribute, RuleFlags, RuleMessage};
use netlink_sys::Socket;

use crate::address::{Mac, NETWORK_V6, PREFIX, PREFIX_V6, broadcast_beside, subnet_of};
use crate::network::DEFAULT_TTL;
use crate::overlay::{MOST_SEGMENTS, QUEUE};

pub const LOOPBACK: u32 = 1;
/// The kernel puts no more than this in one datagram of a dump.
const LONGEST_DATAGRAM: usize = 32 << 10;

/// Appends a message to those that are to be sent together.
pub fn encode(
    message: impl NetlinkMessagePayload,
    flags: u16,
    bytes: &mut Vec<u8>,
) -> io::Result<()> {
    let mut header = NetlinkHeader::default();
    header.flags = NLM_F_REQUEST | flags;

    let message = NetlinkMessage::new(header, NetlinkPayload::InnerMessage(message));
    message.emit(bytes).map_err(io::Error::other)
}

/// The messages in the socket's next datagram.
pub fn receive<T: NetlinkDeserializable>(socket: &Socket) -> io::Result<Vec<NetlinkPayload<T>>> {
    let mut datagram = [0; LONGEST_DATAGRAM];
    let length = socket.recv(&mut datagram, 0)?;

    let mut payloads = Vec::new();
    let mut rest = &datagram[..length];
    while !rest.is_empty() {
        let message = NetlinkMessage::<T>::deserialize(rest).map_err(io::Error::other)?;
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
        Socket::new(libc::NETLINK_ROUTE).map(Self)
    }

    /// After an error the socket may hold further answers, unless there was only one request.
    pub fn ask(&self, requests: Vec<Request>) -> io::Result<()> {
        self.send(requests, NLM_F_EXCL)
    }

    /// The same, where what is made takes the place of what was there.
    pub fn replace(&self, requests: Vec<Request>) -> io::Result<()> {
        self.send(requests, NLM_F_REPLACE)
    }

    fn send(&self, requests: Vec<Request>, if_present: u16) -> io::Result<()> {
        let last = requests.len() - 1;
        let mut bytes = Vec::new();
        for (place, request) in requests.into_iter().enumerate() {
            let creating = match request {
                Request::SetLink(_)
                | Request::DelRoute(_)
                | Request::DelAddress(_)
                | Request::DelRule(_) => 0,
                _ => NLM_F_CREATE | if_present,
            };
            let acknowledged = if place == last { NLM_F_ACK } else { 0 };
            encode(request, creating | acknowledged, &mut bytes)?;
        }
        self.0.send(&bytes, 0)?;

        // The first answer is the first error, or else the last request's acknowledgement.
        match receive::<Request>(&self.0)?.first() {
            Some(NetlinkPayload::Error(error)) if !error.is_ack() => Err(error.to_io()),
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

/// One end of a veth pair.
pub struct VethEnd {
    pub index: u32,
    pub name: String,
    pub mtu: u32,
    /// Where it is to be, if not here, and with which address.
    pub namespace: Option<RawFd>,
    pub mac: Option<Mac>,
    /// The most segments that it sends as one batch.
    pub batch_segments: Option<u32>,
    pub has_arp: bool,
}

impl VethEnd {
    pub fn in_hub(index: u32, name: String, mtu: u32) -> Self {
        Self {
            index,
            name,
            mtu,
            namespace: None,
            mac: None,
            batch_segments: None,
            has_arp: false,
        }
    }

    fn message(self, mut flags: LinkFlags) -> LinkMessage {
        // Saying that one queue is wanted spares the kernel making one for each core and taking them away again.
        let mut attributes = vec![
            LinkAttribute::IfName(self.name),
            LinkAttribute::Mtu(self.mtu),
            LinkAttribute::NumTxQueues(1),
            LinkAttribute::NumRxQueues(1),
        ];
        attributes.extend(self.namespace.map(LinkAttribute::NetNsFd));
        attributes.extend(self.mac.map(|mac| LinkAttribute::Address(mac.into())));
        attributes.extend(self.batch_segments.map(LinkAttribute::GsoMaxSegs));

        flags.set(LinkFlags::NoArp, !self.has_arp);
        link(self.index, flags, attributes)
    }
}

/// A pair whose first end is up.
pub fn veth(end: VethEnd, peer: VethEnd) -> Request {
    let peer = InfoVeth::Peer(peer.message(LinkFlags::empty()));
    let mut end = end.message(LinkFlags::Up);
    end.attributes.push(LinkAttribute::LinkInfo(vec![
        LinkInfo::Kind(InfoKind::Veth),
        LinkInfo::Data(InfoData::Veth(vec![peer])),
    ]));
    Request::NewLink(end)
}

pub fn up(index: u32) -> Request {
    Request::SetLink(link(index, LinkFlags::Up, Vec::new()))
}

pub fn down(index: u32) -> Request {
    let mut link = link(index, LinkFlags::empty(), Vec::new());
    link.header.change_mask = LinkFlags::Up;
    Request::SetLink(link)
}

pub fn no_link_local(index: u32) -> Request {
    let none = AfSpecUnspec::Inet6(vec![AfSpecInet6::AddrGenMode(In6AddrGenMode::None)]);
    let attributes = vec![LinkAttribute::AfSpecUnspec(vec![none])];
    Request::SetLink(link(index, LinkFlags::empty(), attributes))
}

/// Fits a TUN device to the pump that reads it. The ioctl for its queue would need the machine's root.
pub fn fit_to_pump(index: u32) -> Request {
    let limits = vec![
        LinkAttribute::GsoMaxSegs(MOST_SEGMENTS as u32),
        LinkAttribute::TxQueueLen(QUEUE),
    ];
    Request::SetLink(link(index, LinkFlags::empty(), limits))
}

/// An address without a subnet, for which the kernel makes no route.
pub fn lone_address(index: u32, address: IpAddr) -> Request {
    let mut message = address_message(index, address);
    message.header.prefix_len = whole_length(address);
    message
        .attributes
        .retain(|it| !matches!(it, AddressAttribute::Broadcast(_)));
    Request::NewAddress(message)
}

pub fn address(index: u32, address: IpAddr) -> Request {
    Request::NewAddress(address_message(index, address))
}

pub fn remove_address(index: u32, address: IpAddr) -> Request {
    Request::DelAddress(address_message(index, address))
}

fn address_message(index: u32, address: IpAddr) -> AddressMessage {
    let mut message = AddressMessage::default();
    message.header.family = family(address);
    message.header.index = index;
    message.header.prefix_len = prefix_length(address);
    message.attributes = vec![
        AddressAttribute::Local(address),
        AddressAttribute::Address(address),
    ];

    match address {
        IpAddr::V4(v4) => message
            .attributes
            .push(AddressAttribute::Broadcast(broadcast_beside(v4))),
        IpAddr::V6(v6) => {
            // Looking for another host with the address would be a broadcast, and would hold up the first packets.
            message
                .attributes
                .push(AddressAttribute::Flags(AddressFlags::NoDad));

            // Never preferred, so that a name resolves to IPv4 first, as servers that bind 0.0.0.0 need (RFC 6724, rule 3).
            if !v6.is_unicast_link_local() {
                let mut lifetimes = AddressCacheInfo::default();
                lifetimes.ifa_valid = u32::MAX;
                message
                    .attributes
                    .push(AddressAttribute::CacheInfo(lifetimes));
            }
        }
    }
    message
}

/// Linux's limit on neighbours does not count permanent ones.
pub fn permanent_neighbour(index: u32, gateway: IpAddr, mac: Mac) -> Request {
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
        NeighbourAttribute::LinkLayerAddress(mac.into()),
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

/// Where a route is kept, and its rank there. The lowest is taken.
#[derive(Clone, Copy)]
pub struct RoutePlace {
    pub table: u32,
    pub priority: u32,
}

impl RoutePlace {
    pub const MAIN_TABLE: u32 = RouteHeader::RT_TABLE_MAIN as u32;

    fn attributes(self) -> [RouteAttribute; 2] {
        [
            RouteAttribute::Table(self.table),
            RouteAttribute::Priority(self.priority),
        ]
    }
}

pub fn default_route(
    index: u32,
    gateway: IpAddr,
    place: Option<RoutePlace>,
    ttl: u8,
    congestion_control: Option<&str>,
) -> RouteMessage {
    let mut route = route(index, gateway, RouteProtocol::Static);
    route.header.flags = RouteFlags::OnLink;
    route
        .attributes
        .push(RouteAttribute::Gateway(gateway.into()));
    route
        .attributes
        .extend(place.into_iter().flat_map(RoutePlace::attributes));

    let mut metrics =
        Vec::from_iter(congestion_control.map(|name| RouteMetric::CcAlgo(name.into())));
    if ttl != DEFAULT_TTL {
        metrics.push(RouteMetric::HopLimit(ttl.into()));
    }
    if !metrics.is_empty() {
        route.attributes.push(RouteAttribute::Metrics(metrics));
    }
    route
}

/// A default route that leads nowhere, in the family of `like`.
pub fn unreachable_route(like: IpAddr, place: RoutePlace) -> Request {
    let mut route = route(0, like, RouteProtocol::Static);
    route.header.kind = RouteType::Unreachable;
    route.attributes = place.attributes().into();
    Request::NewRoute(route)
}

/// Packets from this address take their routes from this table, whose number is also the rule's priority.
pub fn source_rule(source: IpAddr, table: u32) -> RuleMessage {
    let mut rule = RuleMessage::default();
    rule.header.family = family(source);
    rule.header.src_len = whole_length(source);
    rule.header.action = RuleAction::ToTable;
    rule.attributes = vec![
        RuleAttribute::Source(source),
        RuleAttribute::Table(table),
        RuleAttribute::Priority(table),
    ];
    rule
}

/// Packets without this mark, in the family of `like`, look at this table first. Its number is also the rule's priority.
pub fn unmarked_rule(like: IpAddr, mark: u32, table: u32) -> Request {
    let mut rule = RuleMessage::default();
    rule.header.family = family(like);
    rule.header.action = RuleAction::ToTable;
    rule.header.flags = RuleFlags::Invert;
    rule.attributes = vec![
        RuleAttribute::FwMark(mark),
        RuleAttribute::Table(table),
        RuleAttribute::Priority(table),
    ];
    Request::NewRule(rule)
}

/// A route into a device that has no neighbours.
pub struct DeviceRoute {
    pub destination: IpAddr,
    pub prefix: u8,
    pub index: u32,
    pub table: u32,
    /// What TCP tells the other side that it can take.
    pub largest_segment: Option<u32>,
    pub congestion_control: Option<String>,
}

impl DeviceRoute {
    pub fn to(destination: IpAddr, index: u32) -> Self {
        Self {
            destination,
            prefix: whole_length(destination),
            index,
            table: RoutePlace::MAIN_TABLE,
            largest_segment: None,
            congestion_control: None,
        }
    }

    fn message(self) -> RouteMessage {
        let mut route = route(self.index, self.destination, RouteProtocol::Static);
        route.header.scope = RouteScope::Link;
        route.header.destination_prefix_length = self.prefix;

        let metrics = [
            self.largest_segment.map(RouteMetric::AdvMss),
            self.congestion_control.map(RouteMetric::CcAlgo),
        ];
        route.attributes.extend([
            RouteAttribute::Destination(self.destination.into()),
            RouteAttribute::Table(self.table),
            RouteAttribute::Metrics(metrics.into_iter().flatten().collect()),
        ]);
        route
    }

    pub fn request(self) -> Request {
        Request::NewRoute(self.message())
    }
}

/// Makes an address a broadcast that this host takes, and that it sends by this device.
pub fn broadcast_route(index: u32, address: Ipv4Addr) -> Request {
    let mut route = DeviceRoute {
        table: libc::RT_TABLE_LOCAL.into(),
        ..DeviceRoute::to(address.into(), index)
    }
    .message();
    route.header.kind = RouteType::Broadcast;
    Request::NewRoute(route)
}

fn whole_length(address: IpAddr) -> u8 {
    if address.is_ipv4() { 32 } else { 128 }
}

/// The route to one address: through a neighbour, or else nowhere.
pub fn route_to(index: u32, destination: IpAddr, through: Option<IpAddr>) -> Request {
    let mut route = route(index, destination, RouteProtocol::Static);
    route.header.destination_prefix_length = whole_length(destination);

    match through {
        Some(neighbour) => {
            route.header.flags = RouteFlags::OnLink;
            route
                .attributes
                .push(RouteAttribute::Gateway(neighbour.into()));
        }
        None => {
            route.header.kind = RouteType::Throw;
            route.attributes.clear();
        }
    }
    route
        .attributes
        .push(RouteAttribute::Destination(destination.into()));
    Request::NewRoute(route)
}

fn subnet_route(index: u32, inside: IpAddr) -> RouteMessage {
    let subnet: IpAddr = match inside {
        IpAddr::V4(v4) => subnet_of(v4).into(),
        IpAddr::V6(_) => NETWORK_V6.into(),
    };

    let mut route = route(index, inside, RouteProtocol::Kernel);
    route.header.destination_prefix_length = prefix_length(inside);
    route
        .attributes
        .push(RouteAttribute::Destination(subnet.into()));
    route
}

/// Removes the route that the kernel makes for the subnet that this address is in.
pub fn remove_subnet_route(index: u32, inside: IpAddr) -> Request {
    let mut route = subnet_route(index, inside);
    route.header.scope = RouteScope::Nowhere;
    Request::DelRoute(route)
}

/// Linux takes a route `via` an address only if another shows that address to be on the link. This one does, from the
/// table that is looked at last, so no packet takes it.
pub fn show_subnet_on_link(index: u32, inside: IpAddr) -> Request {
    let mut route = subnet_route(index, inside);
    route.header.table = libc::RT_TABLE_DEFAULT;
    route.header.scope = RouteScope::Link;
    Request::NewRoute(route)
}
