//! A host's `eth0`, with its addresses and routes.

use std::fs::{self, File};
use std::net::IpAddr;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result};

use super::netlink::{self, Netlink, Request, VethEnd};
use crate::address::{self, GATEWAY, GATEWAY_MAC, GATEWAY_V6};
use crate::backend::live::sandbox::blocked;
use crate::machine::sysctl;
use crate::network::Host;
use crate::sys;

pub const LOOPBACK: u32 = 1;
/// Past the tunnel devices that some kernels put in every namespace.
pub const ETH0: u32 = 100;
const FIRST_HUB_INTERFACE: u32 = 101;
const IPV6_SETTINGS: &str = "/proc/sys/net/ipv6/conf";

pub static HAS_IPV6: LazyLock<bool> = LazyLock::new(|| Path::new(IPV6_SETTINGS).exists());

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

/// Keeps the hub's own ends of the veths from sending anything.
pub fn silence_hub() -> Result<()> {
    set_ipv6("default/disable_ipv6", "1")
}

/// Readies the host that this thread is on for users' programs.
pub fn configure() -> Result<()> {
    // It keeps its IPv6 address when its interface goes down, as it keeps the other.
    set_ipv6("all/keep_addr_on_down", "1")?;

    // A new namespace takes the machine's own IPv4 settings, and Docker for one turns forwarding on there.
    set_ipv4("ip_forward", "0")?;
    stay_on_path()?;

    sys::turn_off_offloads("eth0", is_beyond_rings).context("cannot set a host's offloads")
}

/// A node that forwards sends on the interface that it heard on, and must not tell the sender to go round it.
pub fn stay_on_path() -> Result<()> {
    set_ipv4("conf/all/send_redirects", "0")?;
    set_ipv4("conf/eth0/send_redirects", "0")?;
    set_ipv6("eth0/accept_redirects", "0")
}

/// A packet ring can describe a batch of TCP or UDP, but not one inside a tunnel, nor SCTP's checksum. Without these
/// offloads the host's own kernel does the work.
fn is_beyond_rings(offload: &str) -> bool {
    let is_plain = offload.starts_with("tx-tcp")
        || matches!(offload, "tx-udp-segmentation" | "tx-generic-segmentation");
    (offload.ends_with("-segmentation") && !is_plain)
        || matches!(offload, "tx-gso-list" | "tx-checksum-sctp")
}

pub fn set_ipv4(name: &str, value: &str) -> Result<()> {
    fs::write(format!("/proc/sys/net/ipv4/{name}"), value)
        .map_err(|error| blocked(&format!("set IPv4's {name}"), error))
}

pub fn set_ipv6(name: &str, value: &str) -> Result<()> {
    if *HAS_IPV6 {
        fs::write(Path::new(IPV6_SETTINGS).join(name), value)
            .map_err(|error| blocked(&format!("set IPv6's {name}"), error))?;
    }
    Ok(())
}

pub struct Interface {
    pub host: Host,
    pub mtu: u32,
    pub ttl: u8,
    /// The most segments that it hands the network as one batch.
    pub batch_segments: u32,
    /// The sample game needs neither a link-local address nor neighbours, and is quicker to start without them.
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

        let hub_end = VethEnd::in_hub(
            hub_interface(self.host),
            hub_interface_name(self.host),
            self.mtu,
        );
        let own_end = VethEnd {
            index: ETH0,
            name: "eth0".into(),
            mtu: self.mtu,
            namespace: Some(namespace.as_raw_fd()),
            mac: Some(address::mac(self.host)),
            batch_segments: Some(self.batch_segments),
            has_arp: self.for_programs,
        };
        in_hub.ask(vec![netlink::veth(hub_end, own_end)]).context(
            "cannot create a veth pair; if the kernel's veth module is not loaded, run `sudo modprobe veth`",
        )?;

        // The hub's end is up already, so this end has its carrier at once and its first packet is not lost.
        let mut requests = Vec::new();
        if *HAS_IPV6 {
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
        let mut requests = Vec::new();
        for family in self.families() {
            requests.extend([
                netlink::permanent_neighbour(ETH0, family.gateway, GATEWAY_MAC),
                netlink::default_route(ETH0, family.gateway, self.ttl, algorithm),
                netlink::remove_subnet_route(ETH0, family.gateway),
            ]);
        }

        if self.for_programs {
            requests.push(netlink::show_subnet_on_link(ETH0));
            if *HAS_IPV6 {
                requests.push(netlink::address(
                    ETH0,
                    address::link_local(self.host).into(),
                ));
            }
        }
        requests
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
