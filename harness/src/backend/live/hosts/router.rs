//! A router made of the kernel's own parts: a namespace that forwards, with one veth to the hub.

use std::fs::File;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use nix::sched::{CloneFlags, setns, unshare};

use super::OWN_NAMESPACE;
use super::interface::{self, ETH0, HAS_IPV6, hub_interface, hub_interface_name};
use super::netlink::{self, LOOPBACK, Netlink, VethEnd};
use crate::address;
use crate::backend::live::sandbox::blocked;
use crate::network::{FULL_MTU, Layout, Node};

pub struct Router {
    hosts: usize,
    /// It also keeps the namespace alive.
    netlink: Netlink,
}

impl Router {
    /// It knows its neighbours, and has no routes yet. This thread must be in the hub.
    pub fn create(node: Node, layout: &Layout) -> Result<Self> {
        let hub = File::open(OWN_NAMESPACE)?;
        let in_hub = Netlink::open()?;
        unshare(CloneFlags::CLONE_NEWNET)
            .map_err(|errno| blocked("create a router's namespace", errno))?;

        let router = Self::set_up(node, layout, &in_hub);
        setns(&hub, CloneFlags::CLONE_NEWNET)?;
        router.context("cannot make a router")
    }

    fn set_up(node: Node, layout: &Layout, in_hub: &Netlink) -> Result<Self> {
        let namespace = File::open(OWN_NAMESPACE)?;
        let router = Self {
            hosts: layout.hosts,
            netlink: Netlink::open()?,
        };

        let hub_end = VethEnd::in_hub(hub_interface(node), hub_interface_name(node), FULL_MTU);
        let own_end = VethEnd {
            namespace: Some(namespace.as_raw_fd()),
            mac: Some(address::mac(address::of_node(node, layout.hosts))),
            ..VethEnd::in_hub(ETH0, "eth0".into(), FULL_MTU)
        };
        in_hub.ask(vec![netlink::veth(hub_end, own_end)])?;

        interface::set_ipv4("ip_forward", "1")?;
        interface::set_ipv6("all/forwarding", "1")?;
        interface::stay_on_path("eth0")?;
        // It answers every packet, as the emulator's routers do, whichever way it has come.
        interface::set_ipv4("icmp_ratemask", "0")?;
        interface::set_ipv6("../icmp/ratelimit", "0")?;
        interface::set_ipv4("conf/all/rp_filter", "0")?;
        interface::set_ipv4("conf/eth0/rp_filter", "0")?;

        let mut requests = Vec::from_iter(HAS_IPV6.then(|| netlink::no_link_local(ETH0)));
        requests.extend([netlink::up(LOOPBACK), netlink::up(ETH0)]);
        for own in router.addresses(node) {
            requests.push(netlink::address(ETH0, own));
            requests.push(netlink::remove_subnet_route(ETH0, own));
        }
        for wire in layout.wires().filter(|wire| wire.from == node) {
            let mac = address::mac(address::of_node(wire.to, layout.hosts));
            let addresses = router.addresses(wire.to);
            requests.extend(addresses.map(|it| netlink::permanent_neighbour(ETH0, it, mac)));
        }
        router.netlink.ask(requests)?;
        Ok(router)
    }

    /// Sends what is for a node to a neighbour, or else says that there is no way.
    pub fn route(&self, to: Node, through: Option<Node>) -> Result<()> {
        let mut neighbours = through.map(|node| self.addresses(node));
        let route = |to| netlink::route_to(ETH0, to, neighbours.as_mut().and_then(Iterator::next));

        self.netlink
            .replace(self.addresses(to).map(route).collect())
            .context("cannot give a router a route")
    }

    fn addresses(&self, node: Node) -> impl Iterator<Item = std::net::IpAddr> + use<> {
        let number = address::of_node(node, self.hosts);
        let v6 = HAS_IPV6.then(|| address::v6(number).into());
        [address::v4(number).into()].into_iter().chain(v6)
    }
}
