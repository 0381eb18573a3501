//! A host's `eth0`, with its addresses and routes.

use std::fs::{self, File};
use std::net::IpAddr;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result};

use super::netlink::{self, Netlink, Request, Veth};
use crate::address::{self, GATEWAY, GATEWAY_V6};
use crate::backend::live::sandbox::blocked;
use crate::machine::sysctl;
use crate::network::Host;

const LOOPBACK: u32 = 1;
/// Past the tunnel devices that some kernels put in every namespace.
const ETH0: u32 = 100;
const FIRST_HUB_INTERFACE: u32 = 101;
const IPV6_SETTINGS: &str = "/proc/sys/net/ipv6/conf";

static HAS_IPV6: LazyLock<bool> = LazyLock::new(|| Path::new(IPV6_SETTINGS).exists());

pub fn hub_interface(host: Host) -> u32 {
    FIRST_HUB_INTERFACE + host as u32
}

pub fn hub_interface_name(host: Host) -> String {
    format!("host{host}")
}

/// The host at the other end of one of the hub's interfaces.
pub fn hub_side_of(interface: u32) -> Option<Host> {
    interface
        .checked_sub(FIRST_HUB_INTERFACE)
        .map(|host| host as Host)
}

/// Whether hosts may hand the network many segments as one batch.
#[derive(Clone, Copy, PartialEq)]
pub enum Offloads {
    On,
    Off,
}

/// Keeps the hub's own ends of the veths from sending anything.
pub fn silence_hub() -> Result<()> {
    set_ipv6("default/disable_ipv6", "1")
}

/// Has the host that this thread is on keep its IPv6 address when its interface goes down, as it keeps the other.
pub fn keep_addresses() -> Result<()> {
    set_ipv6("all/keep_addr_on_down", "1")
}

fn set_ipv6(name: &str, value: &str) -> Result<()> {
    if *HAS_IPV6 {
        fs::write(Path::new(IPV6_SETTINGS).join(name), value)
            .map_err(|error| blocked(&format!("set IPv6's {name}"), error))?;
    }
    Ok(())
}

pub struct Interface {
    pub host: Host,
    pub offloads: Offloads,
    /// The sample game needs no link-local address, and is quicker to start without one.
    pub for_programs: bool,
    /// An algorithm that only the route can give this host's connections.
    pub route_congestion_control: Option<String>,
}

impl Interface {
    /// This thread must be in `namespace`.
    pub fn create(&self, in_hub: &Netlink, namespace: &File) -> Result<()> {
        let on_host = Netlink::open().map_err(|error| blocked("open a host's namespace", error))?;
        if self.for_programs {
            // Without this an idle host would solicit routers.
            set_ipv6("default/accept_ra", "0")?;
        }

        let veth = Veth {
            index: hub_interface(self.host),
            name: hub_interface_name(self.host),
            peer_index: ETH0,
            peer_namespace: namespace.as_raw_fd(),
            peer_mac: address::mac(self.host),
            peer_offloads: self.offloads == Offloads::On,
        };
        in_hub.ask(vec![veth.request()]).context(
            "cannot create a veth pair; if the kernel's veth module is not loaded, run `sudo modprobe veth`",
        )?;

        // The hub's end is up already, so this end has its carrier at once and its first packet is not lost.
        let mut requests = Vec::new();
        if *HAS_IPV6 && !self.for_programs {
            requests.push(netlink::no_link_local(ETH0));
        }
        requests.extend([netlink::up(LOOPBACK), netlink::up(ETH0)]);
        requests.extend(self.families().map(|it| netlink::address(ETH0, it.own)));
        on_host
            .ask(requests)
            .context("cannot give a host its addresses")?;

        on_host
            .ask(self.routing())
            .with_context(|| self.routing_failure())
    }

    /// Puts back what the kernel forgets when the interface goes down. This thread must be on the host.
    pub fn restore(&self) -> Result<()> {
        let on_host = Netlink::open()?;
        for request in self.routing() {
            // A program may have been quicker, and its own routes stand.
            let _ = on_host.ask(vec![request]);
        }
        Ok(())
    }

    /// Sends everything through the gateway, so that a host has one neighbour and not one for each peer.
    ///
    /// The kernel adds a direct route to the subnet whenever the interface comes up. That carries the first packets
    /// after `ip link set eth0 up`, until [`Self::restore`] has run.
    fn routing(&self) -> Vec<Request> {
        let algorithm = self.route_congestion_control.as_deref();
        let requests = self.families().flat_map(|family| {
            [
                netlink::permanent_neighbour(ETH0, family.gateway),
                netlink::default_route(ETH0, family.gateway, algorithm),
                netlink::remove_subnet_route(ETH0, family.gateway),
            ]
        });
        requests.collect()
    }

    fn routing_failure(&self) -> String {
        match &self.route_congestion_control {
            Some(name) => format!(
                "`tcp` asks for {name}, and this kernel has {}; choose one of those, or run `sudo modprobe tcp_{name}`",
                sysctl("net/ipv4/tcp_available_congestion_control").replace(' ', ", ")
            ),
            None => "cannot give a host its addresses and routes".into(),
        }
    }

    fn families(&self) -> impl Iterator<Item = Family> {
        let v4 = Family {
            own: address::v4(self.host).into(),
            gateway: GATEWAY.into(),
        };
        let v6 = Family {
            own: address::v6(self.host).into(),
            gateway: GATEWAY_V6.into(),
        };
        [v4].into_iter().chain(HAS_IPV6.then_some(v6))
    }
}

/// IPv4 or IPv6, as one host has it.
struct Family {
    own: IpAddr,
    gateway: IpAddr,
}
