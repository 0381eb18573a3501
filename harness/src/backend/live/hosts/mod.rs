//! Each host is a network namespace with a veth for each interface, whose other end lies in the hub: the sandbox's own namespace.

mod carrier;
mod diag;
mod interface;
pub mod netlink;
mod overlay;
mod router;
mod sockets;
mod sysfs;
mod tcp;

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::{Pid, sethostname};

use self::interface::Interface;
pub use self::interface::{hub_interface, hub_interface_name, hub_side_of};
use self::netlink::Netlink;
pub use self::router::Router;
pub use self::sockets::{Connection, Counters};
use super::resolver::Resolver;
use super::sandbox::blocked;
use crate::address;
use crate::network::{Addresses, Host, InterfaceId, Layout, Owner};
use crate::trial::{Tcp, Trial};

const OWN_NAMESPACE: &str = "/proc/thread-self/ns/net";

/// One host's network namespace.
struct Namespace {
    file: File,
    interfaces: Vec<Interface>,
    /// A program or an event has taken one of them down at some time.
    has_been_down: AtomicBool,
    tcp: Tcp,
    /// The kernel is slower to find a sysctl the more namespaces have used it, so most wait for the host's first program.
    is_configured: AtomicBool,
}

pub struct Hosts {
    hub: File,
    hub_inode: u64,
    namespaces: Arc<[Namespace]>,
    by_inode: HashMap<u64, Host>,
    pub resolver: Resolver,
    tcp_buffer: u64,
    pub slugs: Vec<String>,
}

impl Hosts {
    /// `batch_segments` says for an MTU how many segments a host may hand the network at once.
    pub fn create(trial: &Trial, batch_segments: impl Fn(u32) -> u32) -> Result<Self> {
        let hub = File::open(OWN_NAMESPACE)?;
        let in_hub = Netlink::open()?;
        interface::silence_hub()?;

        let layout = &trial.layout;
        let addresses = Addresses::new(layout);
        let ttl = layout.ttl();
        let mut namespaces = Vec::new();
        let mut by_inode = HashMap::new();
        for (host, mtu) in layout.host_mtus().into_iter().enumerate() {
            unshare(CloneFlags::CLONE_NEWNET)
                .map_err(|errno| blocked("create a host's namespace", errno))?;
            let file = File::open(OWN_NAMESPACE)
                .map_err(|error| blocked("open a host's namespace", error))?;

            let ids: Vec<_> = layout.interfaces_of(host).collect();
            let route_congestion_control = tcp::refused_congestion_control(&trial.tcp[host]);
            let interface = |(rank, &id): (u32, &InterfaceId)| Interface {
                id,
                name: layout.interfaces[id].device().to_owned(),
                rank: (ids.len() > 1).then_some(rank),
                mac: addresses.mac(id),
                v4: addresses.v4(Owner::Interface(id)).to_bits().into(),
                has_carrier: true.into(),
                mtu,
                ttl,
                batch_segments: batch_segments(mtu),
                for_programs: !trial.is_game_only(),
                route_congestion_control: route_congestion_control.clone(),
            };
            let interfaces: Vec<_> = (0..).zip(&ids).map(interface).collect();
            for interface in &interfaces {
                interface.create(&in_hub, &file)?;
            }

            if let Some(directory) = trial.diverted().filter(|it| it.has_member(host)) {
                overlay::divert(host, &interfaces, directory)?;
            }

            by_inode.insert(file.metadata()?.ino(), host);
            namespaces.push(Namespace {
                file,
                interfaces,
                has_been_down: false.into(),
                tcp: trial.tcp[host].clone(),
                is_configured: false.into(),
            });
        }
        setns(&hub, CloneFlags::CLONE_NEWNET)?;

        let namespaces: Arc<[Namespace]> = namespaces.into();
        // The game never takes an interface down.
        if !trial.is_game_only() {
            carrier::watch(namespaces.clone())?;
        }
        Ok(Self {
            hub_inode: hub.metadata()?.ino(),
            hub,
            namespaces,
            by_inode,
            resolver: Resolver::new(addresses, trial.diverted().cloned()),
            tcp_buffer: trial.tcp_buffer(),
            slugs: address::slugs(&trial.hosts),
        })
    }

    /// Does something with this thread on a host.
    fn on<T>(&self, host: Host, act: impl FnOnce() -> Result<T>) -> Result<T> {
        setns(&self.namespaces[host].file, CloneFlags::CLONE_NEWNET)?;
        let result = act();
        setns(&self.hub, CloneFlags::CLONE_NEWNET)?;
        result
    }

    /// Starts one of laglab's own processes. The thread moves, not the child, so that it can be started without
    /// copying this process's pages under the emulator.
    pub fn spawn_node(&self, host: Host, command: &mut Command) -> Result<Child> {
        self.on(host, || Ok(command.spawn()?))
    }

    /// Opens sockets, or starts a thread that will, with the host set up as it is for programs.
    pub fn with_sockets<T>(&self, host: Host, act: impl FnOnce() -> Result<T>) -> Result<T> {
        self.on(host, || {
            let namespace = &self.namespaces[host];
            if !namespace.is_configured.swap(true, Ordering::Relaxed) {
                tcp::configure(&namespace.tcp, self.tcp_buffer)?;
                interface::configure(&namespace.interfaces)?;
            }
            act()
        })
    }

    /// Does something in all the namespaces of a user's command, which also give it the host's name, and its view of `/sys` and of the others' names.
    pub fn as_program<T>(
        &self,
        layout: &Layout,
        host: Host,
        act: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.with_sockets(host, || {
            unshare(CloneFlags::CLONE_NEWUTS)?;
            sethostname(&self.slugs[host])?;
            sysfs::with_own_interfaces(|| {
                self.resolver.mount_view_of(layout, host)?;
                act()
            })
        })
    }

    pub fn mtu(&self, host: Host) -> u32 {
        self.namespaces[host].interfaces[0].mtu
    }

    /// Whether any of the host's interfaces has been down at any time.
    pub fn has_been_down(&self, host: Host) -> bool {
        self.namespaces[host].has_been_down.load(Ordering::Relaxed)
    }

    /// The hub's end goes down, which is to the host as if a cable were pulled.
    pub fn set_carrier(&self, layout: &Layout, id: InterfaceId, is_up: bool) -> Result<()> {
        let host = layout.interfaces[id].host;
        self.namespaces[host]
            .has_been_down
            .store(true, Ordering::Relaxed);

        let set = if is_up { netlink::up } else { netlink::down };
        Netlink::open()?.ask(vec![set(hub_interface(id))])?;
        self.on_interface(host, id, |interface| interface.follow_carrier(is_up))
    }

    pub fn readdress(&self, layout: &Layout, owner: Owner, number: usize) -> Result<()> {
        let v4 = self.resolver.readdress(layout, owner, number)?;
        match owner {
            Owner::Interface(id) => {
                self.on_interface(layout.interfaces[id].host, id, |it| it.readdress(v4))
            }
            Owner::Nat(_) | Owner::Router(_) => Ok(()),
        }
    }

    fn on_interface(
        &self,
        host: Host,
        id: InterfaceId,
        act: impl FnOnce(&Interface) -> Result<()>,
    ) -> Result<()> {
        let mut interfaces = self.namespaces[host].interfaces.iter();
        let interface = interfaces.find(|it| it.id == id).expect("it is the host's");
        self.on(host, || act(interface))
    }

    /// The host that a living process is on, unless it has made a network namespace of its own.
    pub fn host_of(&self, process: Pid) -> Option<Host> {
        self.by_inode.get(&namespace_of(process)?).copied()
    }

    /// Whether a living process is in the hub, as only laglab's own helpers are.
    pub fn is_in_hub(&self, process: Pid) -> bool {
        namespace_of(process) == Some(self.hub_inode)
    }
}

/// The inode of a process's network namespace.
fn namespace_of(process: Pid) -> Option<u64> {
    let namespace = fs::metadata(format!("/proc/{process}/ns/net"));
    Some(namespace.ok()?.ino())
}
