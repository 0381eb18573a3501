//! Who has which address now, and by which of them others can reach it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::{InterfaceId, Layout, NatId, Node};
use crate::address::{self, Mac};

/// Anything that has an address.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Owner {
    Interface(InterfaceId),
    Router(Node),
    /// Its outside.
    Nat(NatId),
}

/// Whom a packet is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Destination {
    /// By IP address.
    Routed(Owner),
    /// By MAC address, which no NAT passes on.
    Neighbour(InterfaceId),
    Everyone,
    Nobody,
}

#[derive(Clone)]
pub struct Addresses {
    hosts: usize,
    of_interfaces: Vec<Ipv4Addr>,
    of_nats: Vec<Ipv4Addr>,
    /// By the number that both of an owner's addresses are made from. A former one stays, so that what is sent there
    /// is lost on its way to the owner.
    owners: FxHashMap<usize, Owner>,
    former: FxHashSet<IpAddr>,
}

impl Addresses {
    /// As they are at the start.
    pub fn new(layout: &Layout) -> Self {
        let mut addresses = Self {
            hosts: layout.hosts,
            of_interfaces: vec![Ipv4Addr::UNSPECIFIED; layout.interfaces.len()],
            of_nats: vec![Ipv4Addr::UNSPECIFIED; layout.nats.len()],
            owners: FxHashMap::default(),
            former: FxHashSet::default(),
        };

        for id in 0..layout.interfaces.len() {
            let number = address::of_interface(id, layout.hosts);
            addresses.assign(layout, Owner::Interface(id), number);
        }
        for (id, nat) in layout.nats.iter().enumerate() {
            addresses.assign(layout, Owner::Nat(id), address::of_nat(id));
            // One that does not translate only speaks from its address.
            if !nat.translates() {
                addresses.owners.remove(&address::of_nat(id));
            }
        }
        for router in layout.routers() {
            let number = address::of_node(router, layout.hosts);
            addresses.owners.insert(number, Owner::Router(router));
        }
        addresses
    }

    pub fn readdress(&mut self, layout: &Layout, owner: Owner, number: usize) {
        let v4 = self.v4(owner);
        let v6 = self.v6(owner);
        self.former.extend([IpAddr::from(v4), IpAddr::from(v6)]);

        self.assign(layout, owner, number);
    }

    pub fn is_former(&self, ip: IpAddr) -> bool {
        self.former.contains(&ip)
    }

    fn assign(&mut self, layout: &Layout, owner: Owner, number: usize) {
        let v4 = match layout.is_private(owner) {
            true => address::private_v4(number),
            false => address::v4(number),
        };
        match owner {
            Owner::Interface(id) => self.of_interfaces[id] = v4,
            Owner::Nat(id) => self.of_nats[id] = v4,
            Owner::Router(_) => unreachable!("a router keeps its address"),
        }
        self.owners.insert(number, owner);
    }

    pub fn v4(&self, owner: Owner) -> Ipv4Addr {
        match owner {
            Owner::Interface(id) => self.of_interfaces[id],
            Owner::Nat(id) => self.of_nats[id],
            Owner::Router(node) => address::v4(address::of_node(node, self.hosts)),
        }
    }

    pub fn v6(&self, owner: Owner) -> Ipv6Addr {
        address::v6_beside(self.v4(owner))
    }

    /// An interface keeps it through any change of address.
    pub fn mac(&self, interface: InterfaceId) -> Mac {
        address::mac(address::of_interface(interface, self.hosts))
    }

    /// The IPv4 address that stands for an interface just inside a NAT that it is behind, or else in public.
    pub fn seen_within(&self, layout: &Layout, nat: Option<NatId>, of: InterfaceId) -> Ipv4Addr {
        let own = Owner::Interface(of);
        let between = layout.nats_around(own).take_while(|&it| Some(it) != nat);
        let outermost = between.filter(|&it| layout.nats[it].translates()).last();
        self.v4(outermost.map_or(own, Owner::Nat))
    }

    /// An interface's own IPv4 address if `viewer` can reach that, and otherwise its public one.
    pub fn seen_from(&self, layout: &Layout, viewer: InterfaceId, of: InterfaceId) -> Ipv4Addr {
        let own = Owner::Interface(of);
        let is_own_host = layout.interfaces[viewer].host == layout.interfaces[of].host;
        match is_own_host || !layout.is_hidden_from(viewer, own) {
            true => self.v4(own),
            false => self.seen_within(layout, None, of),
        }
    }

    pub fn destination(&self, ip: IpAddr) -> Destination {
        let owner = match ip {
            _ if ip.is_multicast() => return Destination::Everyone,
            IpAddr::V4(v4) if address::is_broadcast(v4) => return Destination::Everyone,
            IpAddr::V4(v4) => {
                let owner = self.owners.get(&address::number_in(v4));
                owner.filter(|&&owner| self.v4(owner) == v4 || self.is_former(ip))
            }
            IpAddr::V6(v6) => {
                let owner = address::number_in_v6(v6).and_then(|it| self.owners.get(&it));
                owner.filter(|owner| !matches!(owner, Owner::Nat(_)))
            }
        };
        owner.map_or(Destination::Nobody, |&owner| Destination::Routed(owner))
    }

    pub fn destination_of_mac(&self, mac: Mac) -> Destination {
        if address::is_group(mac) {
            return Destination::Everyone;
        }

        let interface = address::interface_with(mac, self.hosts);
        let known = interface.filter(|&id| id < self.of_interfaces.len() && self.mac(id) == mac);
        known.map_or(Destination::Nobody, Destination::Neighbour)
    }
}

impl Layout {
    /// The names that resolve: those of the nodes, and then those of the NATs.
    pub fn slugs(&self) -> Vec<String> {
        let of_nats = self.nats.iter().map(|nat| &nat.name);
        address::slugs(&Vec::from_iter(self.names.iter().chain(of_nats).cloned()))
    }

    /// The NATs that something is behind, from the innermost.
    pub fn nats_around(&self, owner: Owner) -> impl Iterator<Item = NatId> + Clone {
        let innermost = match owner {
            Owner::Interface(id) => self.interfaces[id].nat,
            Owner::Nat(id) => self.nats[id].parent,
            Owner::Router(_) => None,
        };
        std::iter::successors(innermost, |&id| self.nats[id].parent)
    }

    /// Those of them that the other is not behind as well.
    pub fn nats_between(&self, inner: Owner, other: Owner) -> impl Iterator<Item = NatId> {
        let is_shared = move |id| self.nats_around(other).any(|theirs| theirs == id);
        self.nats_around(inner)
            .take_while(move |&id| !is_shared(id))
    }

    pub fn is_private(&self, owner: Owner) -> bool {
        self.nats_around(owner).any(|id| self.nats[id].translates())
    }

    /// Whether an owner's own IPv4 address means nothing where `viewer` is.
    pub fn is_hidden_from(&self, viewer: InterfaceId, owner: Owner) -> bool {
        let mut between = self.nats_between(owner, Owner::Interface(viewer));
        between.any(|id| self.nats[id].translates())
    }
}
