//! The hosts' and routers' addresses and names inside a trial. They are the same in every trial and on every back end.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::network::{Host, Layout, Node};

pub const NETWORK: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 0);
pub const NETWORK_V6: Ipv6Addr = Ipv6Addr::new(0xfd77, 0, 0, 0, 0, 0, 0, 0);
pub const PREFIX: u8 = 16;
pub const PREFIX_V6: u8 = 64;
pub const BROADCAST: Ipv4Addr = Ipv4Addr::new(10, 77, 255, 255);
/// Nobody has the gateway's addresses. Routing through them leaves each host with one neighbour, not one for each peer.
pub const GATEWAY: Ipv4Addr = Ipv4Addr::new(10, 77, 255, 254);
pub const GATEWAY_V6: Ipv6Addr = Ipv6Addr::new(0xfd77, 0, 0, 0, 0, 0, 0, 0xfffe);
pub const GATEWAY_MAC: Mac = mac_of(GATEWAY);
pub const BROADCAST_MAC: Mac = [0xff; 6];
pub const GAME_PORT: u16 = 47_700;
/// IPv4's and UDP's.
pub const HEADERS: usize = crate::network::UDP_OVER_IPV4 as usize;

/// Routers have the addresses of hosts with numbers from here on, so that adding a host does not move them.
const FIRST_ROUTER: usize = 0x8000;
/// In the first byte of a multicast or broadcast MAC address.
const GROUP_BIT: u8 = 0x01;

/// The number that gives a router its addresses, from its place among the routers.
pub fn of_router(router: usize) -> usize {
    FIRST_ROUTER + router
}

/// The number that gives a host or a router its addresses.
pub fn of_node(node: Node, hosts: usize) -> usize {
    node.checked_sub(hosts).map_or(node, of_router)
}

pub fn v4(host: Host) -> Ipv4Addr {
    Ipv4Addr::from_bits(NETWORK.to_bits() + host as u32 + 1)
}

pub fn v6(host: Host) -> Ipv6Addr {
    Ipv6Addr::from_bits(NETWORK_V6.to_bits() + host as u128 + 1)
}

pub type Mac = [u8; 6];

/// Locally administered, with the IPv4 address in its last four bytes.
const fn mac_of(address: Ipv4Addr) -> Mac {
    let [a, b, c, d] = address.octets();
    [0x02, 0, a, b, c, d]
}

pub fn mac(host: Host) -> Mac {
    mac_of(v4(host))
}

pub fn show_mac(mac: Mac) -> String {
    mac.map(|byte| format!("{byte:02x}")).join(":")
}

/// What the kernel would make of the host's MAC address (RFC 4291, appendix A).
pub fn link_local(host: Host) -> Ipv6Addr {
    let [a, b, c, d, e, f] = mac(host);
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

pub fn game(host: Host) -> SocketAddr {
    (v4(host), GAME_PORT).into()
}

#[derive(Clone, Copy)]
pub enum Destination {
    Node(Node),
    Everyone,
    Nobody,
}

pub fn destination(address: IpAddr, layout: &Layout) -> Destination {
    let number = match address {
        _ if address.is_multicast() => return Destination::Everyone,
        IpAddr::V4(v4) if v4.is_broadcast() || v4 == BROADCAST => return Destination::Everyone,
        IpAddr::V4(v4) => u128::from(v4.to_bits().wrapping_sub(NETWORK.to_bits() + 1)),
        IpAddr::V6(v6) => v6.to_bits().wrapping_sub(NETWORK_V6.to_bits() + 1),
    };

    let router = number.wrapping_sub(FIRST_ROUTER as u128);
    if number < layout.hosts as u128 {
        Destination::Node(number as usize)
    } else if router < layout.routers().len() as u128 {
        Destination::Node(layout.hosts + router as usize)
    } else {
        Destination::Nobody
    }
}

pub fn destination_of_mac(address: Mac, hosts: usize) -> Destination {
    if address[0] & GROUP_BIT != 0 {
        return Destination::Everyone;
    }

    let number = u16::from_be_bytes([address[4], address[5]]);
    match usize::from(number).checked_sub(1) {
        Some(host) if host < hosts && mac(host) == address => Destination::Node(host),
        _ => Destination::Nobody,
    }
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
