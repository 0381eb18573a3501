//! The hosts' and routers' addresses and names inside a trial. They are the same in every trial and on every back end.
//!
//! Whatever has addresses has a number, which is their last 16 bits less one. A host's is its place in the list.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;

use crate::ids::{InterfaceId, NatId, Node};

pub const NETWORK: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 0);
/// Behind any NAT. No two hosts have the same address even there.
pub const PRIVATE_NETWORK: Ipv4Addr = Ipv4Addr::new(192, 168, 0, 0);
pub const NETWORK_V6: Ipv6Addr = Ipv6Addr::new(0xfd77, 0, 0, 0, 0, 0, 0, 0);
pub const PREFIX: u8 = 16;
pub const PREFIX_V6: u8 = 64;

/// Nobody has the gateway's addresses. Routing through them leaves each host with one neighbour, not one for each peer.
const GATEWAY: Ipv4Addr = Ipv4Addr::new(10, 77, 255, 254);
pub const GATEWAY_V6: Ipv6Addr = Ipv6Addr::new(0xfd77, 0, 0, 0, 0, 0, 0, 0xfffe);
pub const GATEWAY_MAC: Mac = mac_of(GATEWAY);
pub const BROADCAST_MAC: Mac = [0xff; 6];
pub const GAME_PORT: u16 = 47_700;
/// IPv4's and UDP's.
pub const HEADERS: usize = 28;

/// Each kind has numbers of its own, so that adding a host does not move the others.
pub const NEW_ADDRESSES: Range<usize> = 0x1000..0x4000;
const FIRST_FURTHER_INTERFACE: usize = 0x4000;
const FIRST_ROUTER: usize = 0x8000;
const FIRST_NAT: usize = 0xc000;
const WITHIN_SUBNET: u32 = u32::MAX >> PREFIX;
/// In the first byte of a multicast or broadcast MAC address.
const GROUP_BIT: u8 = 0x01;

/// The number of a host or a router.
pub fn of_node(node: Node, hosts: usize) -> usize {
    node.checked_sub(hosts)
        .map_or(node, |router| FIRST_ROUTER + router)
}

/// A host's first interface has the host's number.
pub fn of_interface(id: InterfaceId, hosts: usize) -> usize {
    id.checked_sub(hosts)
        .map_or(id, |further| FIRST_FURTHER_INTERFACE + further)
}

pub fn of_nat(id: NatId) -> usize {
    FIRST_NAT + id
}

pub fn v4(number: usize) -> Ipv4Addr {
    Ipv4Addr::from_bits(NETWORK.to_bits() + number as u32 + 1)
}

pub fn private_v4(number: usize) -> Ipv4Addr {
    Ipv4Addr::from_bits(PRIVATE_NETWORK.to_bits() + number as u32 + 1)
}

pub fn v6(number: usize) -> Ipv6Addr {
    Ipv6Addr::from_bits(NETWORK_V6.to_bits() + number as u128 + 1)
}

/// The other address of whatever has this one.
pub fn v6_beside(v4: Ipv4Addr) -> Ipv6Addr {
    v6(number_in(v4))
}

/// It does not look at the subnet.
pub fn number_in(v4: Ipv4Addr) -> usize {
    (v4.to_bits().wrapping_sub(1) & WITHIN_SUBNET) as usize
}

pub fn number_in_v6(v6: Ipv6Addr) -> Option<usize> {
    let number = v6.to_bits().checked_sub(NETWORK_V6.to_bits() + 1)?;
    number.try_into().ok()
}

pub fn subnet_of(v4: Ipv4Addr) -> Ipv4Addr {
    Ipv4Addr::from_bits(v4.to_bits() & !WITHIN_SUBNET)
}

pub fn broadcast_beside(v4: Ipv4Addr) -> Ipv4Addr {
    Ipv4Addr::from_bits(v4.to_bits() | WITHIN_SUBNET)
}

pub fn gateway_beside(v4: Ipv4Addr) -> Ipv4Addr {
    Ipv4Addr::from_bits(broadcast_beside(v4).to_bits() - 1)
}

pub fn is_broadcast(v4: Ipv4Addr) -> bool {
    v4.is_broadcast()
        || [NETWORK, PRIVATE_NETWORK]
            .map(broadcast_beside)
            .contains(&v4)
}

pub type Mac = [u8; 6];

/// Locally administered, with the IPv4 address in its last four bytes.
const fn mac_of(address: Ipv4Addr) -> Mac {
    let [a, b, c, d] = address.octets();
    [0x02, 0, a, b, c, d]
}

pub fn mac(number: usize) -> Mac {
    mac_of(v4(number))
}

pub fn is_group(mac: Mac) -> bool {
    mac[0] & GROUP_BIT != 0
}

/// The interface that would have this MAC address, by its last two bytes.
pub fn interface_with(mac: Mac, hosts: usize) -> Option<InterfaceId> {
    let number = usize::from(u16::from_be_bytes([mac[4], mac[5]])).checked_sub(1)?;
    let further = number.checked_sub(FIRST_FURTHER_INTERFACE);
    Some(further.map_or(number, |further| hosts + further))
}

pub fn show_mac(mac: Mac) -> String {
    mac.map(|byte| format!("{byte:02x}")).join(":")
}

/// What the kernel would make of a MAC address (RFC 4291, appendix A).
pub fn link_local([a, b, c, d, e, f]: Mac) -> Ipv6Addr {
    Ipv6Addr::from([
        0xfe,
        0x80,
        0,
        0,
        0,
        0,
        0,
        0,
        a ^ 0x02,
        b,
        c,
        0xff,
        0xfe,
        d,
        e,
        f,
    ])
}

/// A form of any text that is safe as a file's name and as a host's.
pub fn slug(name: &str) -> String {
    let kept = name.chars().map(|c| {
        if c.is_alphanumeric() || c == '_' {
            c
        } else {
            '-'
        }
    });
    let slug: String = kept
        .scan(0, |bytes, c| {
            Some(c).filter(|c| {
                *bytes += c.len_utf8();
                *bytes <= 56
            })
        })
        .collect();
    match slug.trim_matches('-') {
        "" => "x".into(),
        slug => slug.into(),
    }
}

/// Each host's slug, made unique. A resolver would take one of only digits for an address, so it gets a letter.
pub fn slugs(names: &[String]) -> Vec<String> {
    let mut taken = BTreeSet::from(["localhost".to_owned()]);
    let unique = |name: &String| {
        let slug = slug(name);
        let slug = if slug.bytes().all(|byte| byte.is_ascii_digit()) {
            format!("h{slug}")
        } else {
            slug
        };
        let mut forms = [slug.clone()]
            .into_iter()
            .chain((2..).map(|number| format!("{slug}-{number}")));
        forms
            .find(|form| taken.insert(form.to_lowercase()))
            .expect("the forms never run out")
    };
    names.iter().map(unique).collect()
}
