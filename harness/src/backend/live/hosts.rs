//! Each host is a network namespace with one veth, whose other end lies in the hub: the sandbox's own namespace.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command};

use anyhow::{Context, Result};
use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::{Pid, sethostname};

use super::netlink::{self, Netlink};
use super::sandbox::blocked;
use crate::address::{self, GATEWAY, GATEWAY_V6};
use crate::network::Host;

const OWN_NAMESPACE: &str = "/proc/thread-self/ns/net";
const LOOPBACK: u32 = 1;
/// Past the tunnel devices that some kernels put in every namespace.
const ETH0: u32 = 100;
const FIRST_HUB_INTERFACE: u32 = 101;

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

pub struct Hosts {
    hub: File,
    namespaces: Vec<File>,
    pub slugs: Vec<String>,
}

impl Hosts {
    pub fn create(names: &[String], offloads: Offloads) -> Result<Self> {
        let has_v6 = Path::new("/proc/sys/net/ipv6").exists();
        if has_v6 {
            fs::write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1")
                .map_err(|error| blocked("turn IPv6 off in the hub", error))?;
        }
        let mut hosts = Self {
            hub: File::open(OWN_NAMESPACE)?,
            namespaces: Vec::new(),
            slugs: address::slugs(names),
        };
        let in_hub = Netlink::open()?;
        for host in 0..names.len() {
            unshare(CloneFlags::CLONE_NEWNET)
                .map_err(|errno| blocked("create a host's namespace", errno))?;
            let opened =
                File::open(OWN_NAMESPACE).and_then(|namespace| Ok((namespace, Netlink::open()?)));
            let (namespace, on_host) =
                opened.map_err(|error| blocked("open a host's namespace", error))?;
            let veth = netlink::veth(
                hub_interface(host),
                hub_interface_name(host),
                ETH0,
                namespace.as_raw_fd(),
                offloads == Offloads::Off,
            );
            in_hub.ask(vec![veth]).context(
                "cannot create a veth pair; if the kernel's veth module is not loaded, run `sudo modprobe veth`",
            )?;
            // The hub's end is up already, so this end has its carrier at once and its first packet is not lost.
            let mut requests = Vec::from_iter(has_v6.then(|| netlink::no_link_local(ETH0)));
            requests.extend([
                netlink::up(LOOPBACK),
                netlink::up(ETH0),
                netlink::address(ETH0, address::v4(host).into()),
            ]);
            requests.extend(netlink::gateway(ETH0, GATEWAY.into()));
            if has_v6 {
                requests.push(netlink::address(ETH0, address::v6(host).into()));
                requests.extend(netlink::gateway(ETH0, GATEWAY_V6.into()));
            }
            on_host
                .ask(requests)
                .context("cannot give a host its addresses")?;
            hosts.namespaces.push(namespace);
        }
        setns(&hosts.hub, CloneFlags::CLONE_NEWNET)?;
        Ok(hosts)
    }

    /// Does something with this thread on a host.
    fn on<T>(&self, host: Host, act: impl FnOnce() -> std::io::Result<T>) -> Result<T> {
        setns(&self.namespaces[host], CloneFlags::CLONE_NEWNET)?;
        let result = act();
        setns(&self.hub, CloneFlags::CLONE_NEWNET)?;
        Ok(result?)
    }

    /// The thread moves, not the child, so that it can be started without copying this process's pages under the emulator.
    pub fn spawn(&self, host: Host, command: &mut Command) -> Result<Child> {
        self.on(host, || {
            unshare(CloneFlags::CLONE_NEWUTS)?;
            sethostname(&self.slugs[host])?;
            command.spawn()
        })
    }

    /// One of the host's tables under `/proc/net`.
    pub fn table(&self, host: Host, name: &str) -> Result<String> {
        self.on(host, || {
            fs::read_to_string(format!("/proc/thread-self/net/{name}"))
        })
    }

    /// Packets that the kernel dropped between a host and the hub.
    pub fn dropped_sending(&self, host: Host) -> Result<u64> {
        let table = self.table(host, "dev")?;
        let counters = table
            .lines()
            .find_map(|line| line.trim().strip_prefix("eth0:"));
        Ok(counters
            .and_then(|counters| counters.split_whitespace().nth(11)?.parse().ok())
            .unwrap_or(0))
    }

    /// Every process on a host, daemons too. `/proc` is the sandbox's own, so it shows no others.
    pub fn processes(&self, host: Host) -> Result<Vec<Pid>> {
        let wanted = self.namespaces[host].metadata()?.ino();
        let on_host = |entry: fs::DirEntry| {
            let pid = entry.file_name().to_str()?.parse().ok()?;
            (fs::metadata(entry.path().join("ns/net")).ok()?.ino() == wanted)
                .then_some(Pid::from_raw(pid))
        };
        Ok(fs::read_dir("/proc")?
            .flatten()
            .filter_map(on_host)
            .collect())
    }
}
