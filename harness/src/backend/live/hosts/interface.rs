//! A host's interfaces, with their addresses and routes.

use std::fs::{self, File};
use std::net::{IpAddr, Ipv4Addr};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use anyhow::{Context, Result};
use netlink_packet_route::route::RouteMessage;

use super::netlink::{self, LOOPBACK, Netlink, Request, RoutePlace, VethEnd};
use crate::address::{self, GATEWAY_MAC, GATEWAY_V6, Mac};
use crate::backend::live::sandbox::blocked;
use crate::machine::sysctl;
use crate::network::InterfaceId;
use crate::sys;

/// Past the tunnel devices that some kernels put in every namespace.
pub const ETH0: u32 = 100;
const FIRST_HUB_INTERFACE: u32 = 101;
/// With several interfaces, each has a routing table of its own, and a default route of its own rank in the main one.
const FIRST_TABLE: u32 = 1000;
const FIRST_PRIORITY: u32 = 100;
const IPV6_SETTINGS: &str = "/proc/sys/net/ipv6/conf";

pub static HAS_IPV6: LazyLock<bool> = LazyLock::new(|| Path::new(IPV6_SETTINGS).exists());

pub fn hub_interface(id: InterfaceId) -> u32 {
    FIRST_HUB_INTERFACE + id as u32
}

pub fn hub_interface_name(id: InterfaceId) -> String {
    format!("host{id}")
}

/// What is at the other end of one of the hub's interfaces.
pub fn hub_side_of(index: u32) -> Option<InterfaceId> {
    index
        .checked_sub(FIRST_HUB_INTERFACE)
        .map(|id| id as InterfaceId)
}

/// Keeps the hub's own ends of the veths from sending anything.
pub fn silence_hub() -> Result<()> {
    set_ipv6("default/disable_ipv6", "1")
}

/// Readies the host that this thread is on for users' programs.
pub fn configure(interfaces: &[Interface]) -> Result<()> {
    // It keeps its IPv6 address when its interface goes down, as it keeps the other.
    set_ipv6("all/keep_addr_on_down", "1")?;

    // A new namespace takes the machine's own IPv4 settings, and Docker for one turns forwarding on there.
    set_ipv4("ip_forward", "0")?;

    for interface in interfaces {
        stay_on_path(&interface.name)?;
        sys::turn_off_offloads(&interface.name, is_beyond_rings)
            .context("cannot set a host's offloads")?;
    }
    Ok(())
}

/// A node that forwards sends on the interface that it heard on, and must not tell the sender to go round it.
pub fn stay_on_path(device: &str) -> Result<()> {
    set_ipv4("conf/all/send_redirects", "0")?;
    set_ipv4(&format!("conf/{device}/send_redirects"), "0")?;
    set_ipv6(&format!("{device}/accept_redirects"), "0")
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
    pub id: InterfaceId,
    pub name: String,
    /// Its place among its host's, if that has several.
    pub rank: Option<u32>,
    pub mac: Mac,
    /// The bits of its IPv4 address, from which the other follows. An event may change it.
    pub v4: AtomicU32,
    /// Only events change it.
    pub has_carrier: AtomicBool,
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
            hub_interface(self.id),
            hub_interface_name(self.id),
            self.mtu,
        );
        let own_end = VethEnd {
            index: self.index(),
            name: self.name.clone(),
            mtu: self.mtu,
            namespace: Some(namespace.as_raw_fd()),
            mac: Some(self.mac),
            batch_segments: Some(self.batch_segments),
            has_arp: self.for_programs,
        };
        in_hub.ask(vec![netlink::veth(hub_end, own_end)]).context(
            "cannot create a veth pair; if the kernel's veth module is not loaded, run `sudo modprobe veth`",
        )?;

        // The hub's end is up already, so this end has its carrier at once and its first packet is not lost.
        let mut requests = Vec::new();
        if *HAS_IPV6 {
            requests.push(netlink::no_link_local(self.index()));
        }
        requests.extend([netlink::up(LOOPBACK), netlink::up(self.index())]);
        requests.extend(self.addressing());
        on_host
            .ask(requests)
            .context("cannot give a host its addresses")?;

        on_host
            .ask(self.routing())
            .with_context(|| self.routing_failure())
    }

    fn index(&self) -> u32 {
        ETH0 + self.rank.unwrap_or(0)
    }

    fn table(&self) -> Option<u32> {
        self.rank.map(|rank| FIRST_TABLE + rank)
    }

    fn addressing(&self) -> Vec<Request> {
        let mut requests = Vec::new();
        for Family { own, .. } in self.families() {
            requests.push(netlink::address(self.index(), own));
            requests.extend(
                self.table()
                    .map(|it| Request::NewRule(netlink::source_rule(own, it))),
            );
        }
        requests
    }

    /// A host with several stops choosing one that has lost its carrier, as a network manager would see to. Sockets
    /// that have its address go on sending into the void. This thread must be on the host.
    pub fn follow_carrier(&self, has_carrier: bool) -> Result<()> {
        self.has_carrier.store(has_carrier, Ordering::Relaxed);
        if has_carrier {
            return self.restore();
        }

        let on_host = Netlink::open()?;
        for Family { gateway, .. } in self.families() {
            if let Some(place) = self.place_in_main_table() {
                // A program may have removed it.
                let _ = on_host.ask(vec![Request::DelRoute(
                    self.default_route(gateway, Some(place)),
                )]);
            }
        }
        Ok(())
    }

    /// This thread must be on the host.
    pub fn readdress(&self, v4: Ipv4Addr) -> Result<()> {
        let on_host = Netlink::open()?;
        for Family { own, .. } in self.families() {
            // A program may have removed them.
            let _ = on_host.ask(vec![netlink::remove_address(self.index(), own)]);
            if let Some(table) = self.table() {
                let _ = on_host.ask(vec![Request::DelRule(netlink::source_rule(own, table))]);
            }
        }

        self.v4.store(v4.to_bits(), Ordering::Relaxed);
        on_host
            .ask(self.addressing())
            .context("cannot give a host its new addresses")?;
        self.restore()
    }

    /// Puts back what the kernel forgets when the interface goes down or loses its address. This thread must be on the host.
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
        let index = self.index();
        let mut requests = Vec::new();
        for Family { gateway, .. } in self.families() {
            requests.push(netlink::permanent_neighbour(index, gateway, GATEWAY_MAC));
            requests.extend(self.default_routes(gateway));
            requests.push(netlink::remove_subnet_route(index, gateway));
        }

        if self.for_programs && index == ETH0 {
            requests.push(netlink::show_subnet_on_link(index, self.v4().into()));
        }
        if self.for_programs && *HAS_IPV6 {
            requests.push(netlink::address(
                index,
                address::link_local(self.mac).into(),
            ));
        }
        requests
    }

    /// What has this interface's address leaves by it or not at all, since no other network would carry it.
    fn default_routes(&self, gateway: IpAddr) -> Vec<Request> {
        let route = |place| Request::NewRoute(self.default_route(gateway, place));
        let Some(table) = self.table() else {
            return vec![route(None)];
        };

        let in_own_table = |priority| RoutePlace { table, priority };
        let mut routes = vec![
            route(Some(in_own_table(FIRST_PRIORITY))),
            netlink::unreachable_route(gateway, in_own_table(FIRST_PRIORITY + 1)),
        ];
        if self.has_carrier.load(Ordering::Relaxed) {
            routes.push(route(self.place_in_main_table()));
        }
        routes
    }

    fn place_in_main_table(&self) -> Option<RoutePlace> {
        Some(RoutePlace {
            table: RoutePlace::MAIN_TABLE,
            priority: FIRST_PRIORITY + self.rank?,
        })
    }

    fn default_route(&self, gateway: IpAddr, place: Option<RoutePlace>) -> RouteMessage {
        let algorithm = self.route_congestion_control.as_deref();
        netlink::default_route(self.index(), gateway, place, self.ttl, algorithm)
    }

    pub fn v4(&self) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.v4.load(Ordering::Relaxed))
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
            own: self.v4().into(),
            gateway: address::gateway_beside(self.v4()).into(),
        };
        let v6 = Family {
            own: address::v6_beside(self.v4()).into(),
            gateway: GATEWAY_V6.into(),
        };
        [v4].into_iter().chain(HAS_IPV6.then_some(v6))
    }
}

/// IPv4 or IPv6, as one interface has it.
struct Family {
    own: IpAddr,
    gateway: IpAddr,
}
