//! Turns a host's packets for the overlay's other hosts into its TUN device. The host keeps its addresses and `eth0`.

use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Context, Result};
use laglab_node::NodeId;

use super::interface::{HAS_IPV6, Interface, set_ipv4};
use super::netlink::{self, DeviceRoute, Netlink};
use crate::network::Host;
use crate::overlay::{BARE_MARK, DEVICE, Device, Directory, WHOLE_PACKET};

/// It is looked at before the tables of a host with several interfaces.
const TABLE: u32 = 900;
const MULTICAST: Ipv4Addr = Ipv4Addr::new(224, 0, 0, 0);
const MULTICAST_PREFIX: u8 = 4;
/// IP's and TCP's.
const V4_HEADERS: u32 = 40;
const V6_HEADERS: u32 = 60;

/// This thread must be on the host.
pub fn divert(host: Host, interfaces: &[Interface], directory: &Directory) -> Result<()> {
    let first = &interfaces[0];
    let device = Device::open(DEVICE, first.mtu)?;
    let index = device.index()?;
    device.persist()?;

    // A member's packets now come by one device and its datagrams by another.
    for name in ["all", DEVICE]
        .into_iter()
        .chain(interfaces.iter().map(|it| it.name.as_str()))
    {
        set_ipv4(&format!("conf/{name}/rp_filter"), "0")?;
    }

    // A broadcast from a bound socket leaves by the device that was last given its address, whatever the routes say.
    let mut requests = vec![netlink::fit_to_pump(index)];
    requests.extend(HAS_IPV6.then(|| netlink::no_link_local(index)));
    requests.extend([
        netlink::up(index),
        netlink::lone_address(index, first.v4().into()),
    ]);

    let route = |destination: IpAddr| DeviceRoute {
        table: TABLE,
        // As a VPN would, it has TCP send segments that need no cutting.
        largest_segment: Some(
            first.mtu.min(WHOLE_PACKET as u32)
                - if destination.is_ipv4() {
                    V4_HEADERS
                } else {
                    V6_HEADERS
                },
        ),
        congestion_control: first.route_congestion_control.clone(),
        ..DeviceRoute::to(destination, index)
    };
    for (&address, &owner) in directory
        .owners
        .iter()
        .filter(|(it, _)| it.is_ipv4() || *HAS_IPV6)
    {
        if owner != NodeId(host as u8) {
            requests.push(route(address).request());
        } else if address.is_ipv6() {
            // With it here too, it outlasts a `readdress`, as the other does.
            requests.push(netlink::lone_address(index, address));
        }
    }
    requests.push(route(Ipv4Addr::BROADCAST.into()).request());
    requests.push(
        DeviceRoute {
            prefix: MULTICAST_PREFIX,
            ..route(MULTICAST.into())
        }
        .request(),
    );
    requests.push(netlink::unmarked_rule(MULTICAST.into(), BARE_MARK, TABLE));
    requests.extend(
        HAS_IPV6
            .then(|| netlink::unmarked_rule(crate::address::NETWORK_V6.into(), BARE_MARK, TABLE)),
    );

    let on_host = Netlink::open()?;
    on_host
        .ask(requests)
        .context("cannot route a host's packets into the overlay")?;
    let broadcasts = directory
        .broadcasts
        .iter()
        .map(|&it| netlink::broadcast_route(index, it));
    on_host
        .replace(broadcasts.collect())
        .context("cannot route a host's broadcasts into the overlay")
}
