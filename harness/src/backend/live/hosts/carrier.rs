//! Notices a program taking its host's interface down, and gives the host its routes again when it comes back up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use netlink_packet_core::NetlinkPayload;
use netlink_packet_route::RouteNetlinkMessage;
use netlink_packet_route::link::{LinkAttribute, LinkFlags, LinkMessage};
use netlink_sys::{Socket, SocketAddr};
use nix::sched::{CloneFlags, setns};

use super::{Namespace, hub_side_of, netlink};
use crate::network::Host;

pub struct CarrierWatch {
    has_been_down: Arc<[AtomicBool]>,
}

impl CarrierWatch {
    /// The hub's end of a veth loses its carrier with the host's, so one socket in the hub hears of all hosts.
    pub fn start(namespaces: Arc<[Namespace]>) -> Result<Self> {
        let mut socket = Socket::new(netlink_sys::protocols::NETLINK_ROUTE)?;
        socket.bind(&SocketAddr::new(0, libc::RTMGRP_LINK as u32))?;

        let has_been_down: Arc<[_]> = namespaces.iter().map(|_| false.into()).collect();
        let mut listener = Listener {
            times_up: vec![1; namespaces.len()],
            has_been_down: has_been_down.clone(),
            namespaces,
        };
        std::thread::Builder::new().spawn(move || listener.listen(&socket))?;
        Ok(Self { has_been_down })
    }

    pub fn has_been_down(&self, host: Host) -> bool {
        self.has_been_down[host].load(Ordering::Relaxed)
    }
}

struct Listener {
    namespaces: Arc<[Namespace]>,
    has_been_down: Arc<[AtomicBool]>,
    /// How often each carrier is known to have come up. The kernel merges notices of quick changes, but counts them all.
    times_up: Vec<u32>,
}

impl Listener {
    /// It ends with the sandbox.
    fn listen(&mut self, socket: &Socket) {
        loop {
            // The notices of a large network's own start can overflow the socket, which does no harm.
            for payload in netlink::receive(socket).unwrap_or_default() {
                if let NetlinkPayload::InnerMessage(RouteNetlinkMessage::NewLink(link)) = payload {
                    self.on_link(&link);
                }
            }
        }
    }

    fn on_link(&mut self, link: &LinkMessage) {
        let host = hub_side_of(link.header.index).filter(|&host| host < self.namespaces.len());
        let times_up = link.attributes.iter().find_map(|it| match it {
            LinkAttribute::CarrierUpCount(count) => Some(*count),
            _ => None,
        });
        let Some((host, times_up)) = host.zip(times_up) else {
            return;
        };

        let is_up = link.header.flags.contains(LinkFlags::LowerUp);
        let is_back = is_up && times_up > self.times_up[host];
        if is_back || !is_up {
            self.has_been_down[host].store(true, Ordering::Relaxed);
        }

        if is_back {
            self.times_up[host] = times_up;
            let namespace = &self.namespaces[host];
            if setns(&namespace.file, CloneFlags::CLONE_NEWNET).is_ok() {
                // Should this fail, the kernel's own route to the subnet still reaches every host.
                let _ = namespace.interface.restore();
            }
        }
    }
}
