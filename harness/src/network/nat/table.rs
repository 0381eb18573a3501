//! What one NAT remembers.
//!
//! Every conversation through it has a session, which lasts until its time-out. A mapping gives an inside endpoint an
//! outside port, and lasts as long as any session uses it. Forwarded ports and untranslated packets need no mapping.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use laglab_node::Time;
use rustc_hash::FxHashMap;

use super::ports::PortPool;
use super::{Dependence, Nat, NatId};
use crate::network::{
    Addresses, Cause, Flow, InterfaceId, Layout, Owner, Protocol, TcpSegment, Timetable,
};

/// For a TCP connection that is opening or closing (RFC 5382, REQ-5).
const TRANSITORY_TIMEOUT: Duration = Duration::from_secs(240);
/// Linux's usual `nf_conntrack_max`.
const MAX_SESSIONS: usize = 262_144;
/// No endpoint is ordered before it.
const ANYWHERE: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), 0);

/// A NAT's settings, and its place in the network.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub id: NatId,
    pub layout: &'a Layout,
    pub addresses: &'a Addresses,
}

impl Surroundings<'_> {
    fn nat(&self) -> &Nat {
        &self.layout.nats[self.id]
    }

    /// Its outside address, if it translates packets like one that has this address.
    fn outside_address(self, like: IpAddr) -> Option<IpAddr> {
        let translates = self.nat().translates() && like.is_ipv4();
        translates.then(|| self.addresses.v4(Owner::Nat(self.id)).into())
    }

    fn forwarded(self, protocol: Protocol, port: u16) -> Option<Inside> {
        let interface = self.nat().forward_of(protocol, port)?;
        let address = self
            .addresses
            .seen_within(self.layout, Some(self.id), interface);
        Some(Inside {
            endpoint: (address, port).into(),
            interface,
        })
    }
}

/// Where an outside port leads.
#[derive(Clone, Copy)]
pub struct Inside {
    pub endpoint: SocketAddr,
    /// The host's, which may lie behind further NATs.
    pub interface: InterfaceId,
}

/// As it looks from outside.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Conversation {
    protocol: Protocol,
    outside: SocketAddr,
    remote: SocketAddr,
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Outward,
    Inward,
}

struct Session {
    expires: Time,
    /// When it is next looked at, which is no later.
    review_at: Time,
    opened: Direction,
    is_answered: bool,
    is_closing: bool,
}

/// Packets that agree in this share a mapping.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct MappingKey {
    protocol: Protocol,
    inside: SocketAddr,
    towards: SocketAddr,
}

impl MappingKey {
    fn of(flow: &Flow, mapping: Dependence) -> Self {
        Self {
            protocol: Protocol::of(flow.protocol),
            inside: flow.sender(),
            towards: match mapping {
                Dependence::None | Dependence::EndpointIndependent => ANYWHERE,
                Dependence::AddressDependent => (flow.destination, 0).into(),
                Dependence::AddressAndPortDependent => flow.receiver(),
            },
        }
    }
}

struct Mapping {
    key: MappingKey,
    interface: InterfaceId,
    sessions: usize,
}

pub struct Table {
    sessions: FxHashMap<Conversation, Session>,
    /// The same in order, so that those of one outside port, and of one remote address there, lie together.
    conversations: BTreeSet<Conversation>,
    reviews: Timetable<Conversation>,
    /// By outside port.
    mappings: FxHashMap<(Protocol, u16), Mapping>,
    outside_ports: FxHashMap<MappingKey, u16>,
    pool: PortPool,
    /// Whose each outside port has last been. It is never forgotten, so that what is lost for want of a mapping is
    /// booked to the host that it was meant for.
    last_holders: FxHashMap<(Protocol, u16), Inside>,
}

impl Table {
    pub fn new(seed: u64) -> Self {
        Self {
            sessions: FxHashMap::default(),
            conversations: BTreeSet::new(),
            reviews: Timetable::default(),
            mappings: FxHashMap::default(),
            outside_ports: FxHashMap::default(),
            pool: PortPool::new(seed),
            last_holders: FxHashMap::default(),
        }
    }

    pub fn rebind(&mut self) {
        self.pool.spend(self.mappings.keys().copied());
        self.forget();
    }

    pub fn forget(&mut self) {
        self.sessions.clear();
        self.conversations.clear();
        self.reviews = Timetable::default();
        self.mappings.clear();
        self.outside_ports.clear();
    }

    /// Call it before all else at each moment.
    pub fn expire(&mut self, around: Surroundings, now: Time) {
        while let Some((due, conversation)) = self.reviews.take(now) {
            let session = self.sessions.get_mut(&conversation);
            match session.filter(|it| it.review_at == due) {
                Some(session) if session.expires > now => {
                    session.review_at = session.expires;
                    self.reviews.add(session.expires, conversation);
                }
                Some(_) => self.close(around, conversation),
                None => {}
            }
        }
    }

    fn close(&mut self, around: Surroundings, conversation: Conversation) {
        self.sessions.remove(&conversation);
        self.conversations.remove(&conversation);

        if let Some(mapping) = self.mapping_of(around, conversation) {
            mapping.sessions -= 1;
            if mapping.sessions == 0 {
                let key = mapping.key;
                self.outside_ports.remove(&key);
                self.mappings
                    .remove(&(key.protocol, conversation.outside.port()));
            }
        }
    }

    fn mapping_of(&mut self, around: Surroundings, of: Conversation) -> Option<&mut Mapping> {
        around.outside_address(of.outside.ip())?;
        self.mappings.get_mut(&(of.protocol, of.outside.port()))
    }

    /// The source that an outward packet would get from what is there already.
    pub fn outside_of(&self, around: Surroundings, flow: &Flow) -> Option<SocketAddr> {
        let Some(address) = around.outside_address(flow.source) else {
            return Some(flow.sender());
        };

        let key = MappingKey::of(flow, around.nat().mapping);
        let forwarded = around.forwarded(key.protocol, flow.source_port);
        let port = match forwarded.filter(|it| it.endpoint == key.inside) {
            Some(_) => flow.source_port,
            None => *self.outside_ports.get(&key)?,
        };
        Some((address, port).into())
    }

    /// Where an inward packet would go, if the filter let it. Untranslated, it goes on to `interface`.
    pub fn inside_of(
        &self,
        around: Surroundings,
        flow: &Flow,
        interface: InterfaceId,
    ) -> Option<Inside> {
        let Some(address) = around.outside_address(flow.destination) else {
            let endpoint = flow.receiver();
            return Some(Inside {
                endpoint,
                interface,
            });
        };
        if flow.destination != address {
            return None;
        }

        let protocol = Protocol::of(flow.protocol);
        let port = flow.destination_port;
        let mapped = self.mappings.get(&(protocol, port)).map(|it| Inside {
            endpoint: it.key.inside,
            interface: it.interface,
        });
        mapped.or_else(|| around.forwarded(protocol, port))
    }

    /// Whom an inward packet is meant for, whether or not it would still get there.
    pub fn meant_for(
        &self,
        around: Surroundings,
        flow: &Flow,
        interface: InterfaceId,
    ) -> Option<Inside> {
        let protocol = Protocol::of(flow.protocol);
        let port = flow.destination_port;
        let last_holder = || self.last_holders.get(&(protocol, port)).copied();
        self.inside_of(around, flow, interface)
            .or_else(last_holder)
            .or_else(|| around.forwarded(protocol, port))
    }

    /// Whether a packet that looks like this outside belongs to a session.
    pub fn knows(&self, outward: &Flow) -> bool {
        self.sessions.contains_key(&Conversation {
            protocol: Protocol::of(outward.protocol),
            outside: outward.sender(),
            remote: outward.receiver(),
        })
    }

    /// Lets a packet out, and gives its new source.
    pub fn pass_outward(
        &mut self,
        around: Surroundings,
        now: Time,
        flow: &Flow,
        segment: Option<TcpSegment>,
        interface: InterfaceId,
    ) -> Result<SocketAddr, Cause> {
        let protocol = Protocol::of(flow.protocol);
        let conversation = |outside| Conversation {
            protocol,
            outside,
            remote: flow.receiver(),
        };

        let known = self.outside_of(around, flow);
        let outside = match known.filter(|&it| self.sessions.contains_key(&conversation(it))) {
            Some(outside) => outside,
            None => {
                self.check_opening(around, flow)?;
                let outside = known.map_or_else(|| self.map(around, flow, interface), Ok)?;
                self.open(around, conversation(outside), Direction::Outward, now);
                outside
            }
        };

        self.refresh(
            around,
            now,
            conversation(outside),
            Direction::Outward,
            segment,
        );
        Ok(outside)
    }

    /// Lets a packet in, and says where it goes.
    pub fn pass_inward(
        &mut self,
        around: Surroundings,
        now: Time,
        flow: &Flow,
        segment: Option<TcpSegment>,
        interface: InterfaceId,
    ) -> Result<Inside, Cause> {
        let nat = around.nat();
        let conversation = Conversation {
            protocol: Protocol::of(flow.protocol),
            outside: flow.receiver(),
            remote: flow.sender(),
        };

        let is_new = !self.sessions.contains_key(&conversation);
        if is_new {
            self.check_opening(around, flow)?;
        }
        let inside = self.inside_of(around, flow, interface);
        let inside = inside.ok_or(Cause::NoMapping)?;

        if is_new {
            let is_open = nat.filtering == Dependence::None
                || nat.forward_of(conversation.protocol, flow.destination_port)
                    == Some(inside.interface);
            let expires = match is_open {
                true => now + nat.udp_timeout,
                false => self.permission(nat, conversation).ok_or(Cause::Filtered)?,
            };
            self.open(around, conversation, Direction::Inward, expires);
        }

        if nat.inbound_refresh || conversation.protocol == Protocol::TCP {
            self.refresh(around, now, conversation, Direction::Inward, segment);
        }
        Ok(inside)
    }

    fn check_opening(&self, around: Surroundings, flow: &Flow) -> Result<(), Cause> {
        let protocol = Protocol::of(flow.protocol);
        let is_translated = around.outside_address(flow.source).is_some();
        let can_translate = matches!(protocol, Protocol::TCP | Protocol::UDP | Protocol::ICMP);

        if around.nat().blocks(protocol, flow.destination_port) {
            Err(Cause::Firewall)
        } else if is_translated && !can_translate {
            Err(Cause::Untranslatable)
        } else if self.sessions.len() == MAX_SESSIONS {
            Err(Cause::NatFull)
        } else {
            Ok(())
        }
    }

    /// If another session lets this remote end in too, when that one expires.
    fn permission(&self, nat: &Nat, new: Conversation) -> Option<Time> {
        let lowest = match nat.filtering {
            Dependence::None | Dependence::EndpointIndependent => ANYWHERE,
            Dependence::AddressDependent => (new.remote.ip(), 0).into(),
            Dependence::AddressAndPortDependent => return None,
        };
        let from = Conversation {
            remote: lowest,
            ..new
        };

        let other = self.conversations.range(from..).next()?;
        let is_of_same_port = (other.protocol, other.outside) == (new.protocol, new.outside);
        let is_with_same_address = lowest == ANYWHERE || other.remote.ip() == new.remote.ip();
        (is_of_same_port && is_with_same_address).then(|| self.sessions[other].expires)
    }

    fn map(
        &mut self,
        around: Surroundings,
        flow: &Flow,
        interface: InterfaceId,
    ) -> Result<SocketAddr, Cause> {
        let nat = around.nat();
        if self.mappings.len() == nat.max_mappings {
            return Err(Cause::NatFull);
        }

        let key = MappingKey::of(flow, nat.mapping);
        let protocol = key.protocol;
        let is_free = |port| {
            !self.mappings.contains_key(&(protocol, port))
                && nat.forward_of(protocol, port).is_none()
        };
        let port = self
            .pool
            .choose(nat.ports, protocol, flow.source_port, is_free);
        let port = port.ok_or(Cause::NatFull)?;

        let mapping = Mapping {
            key,
            interface,
            sessions: 0,
        };
        self.mappings.insert((protocol, port), mapping);
        self.outside_ports.insert(key, port);
        let holder = Inside {
            endpoint: key.inside,
            interface,
        };
        self.last_holders.insert((protocol, port), holder);
        Ok((around.addresses.v4(Owner::Nat(around.id)), port).into())
    }

    fn open(
        &mut self,
        around: Surroundings,
        conversation: Conversation,
        opened: Direction,
        expires: Time,
    ) {
        let session = Session {
            expires,
            review_at: expires,
            opened,
            is_answered: false,
            is_closing: false,
        };
        self.sessions.insert(conversation, session);
        self.conversations.insert(conversation);
        self.reviews.add(expires, conversation);

        if let Some(mapping) = self.mapping_of(around, conversation) {
            mapping.sessions += 1;
        }
    }

    fn refresh(
        &mut self,
        around: Surroundings,
        now: Time,
        conversation: Conversation,
        direction: Direction,
        segment: Option<TcpSegment>,
    ) {
        let nat = around.nat();
        let session = self.sessions.get_mut(&conversation).expect("it is open");
        session.is_answered |= direction != session.opened;
        if let Some(segment) = segment {
            session.is_closing =
                segment.is_fin || segment.is_reset || (session.is_closing && !segment.is_syn);
        }

        let timeout = match conversation.protocol {
            Protocol::TCP if session.is_answered && !session.is_closing => nat.tcp_timeout,
            Protocol::TCP => nat.tcp_timeout.min(TRANSITORY_TIMEOUT),
            _ => nat.udp_timeout,
        };
        session.expires = now + timeout;
        if session.expires < session.review_at {
            session.review_at = session.expires;
            self.reviews.add(session.expires, conversation);
        }
    }
}
