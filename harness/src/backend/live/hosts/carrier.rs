//! Notices a program taking its host's interface down, and gives the host its routes again when it comes back up.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Result;
use netlink_packet_core::NetlinkPayload;
use netlink_packet_route::RouteNetlinkMessage;
use netlink_packet_route::link::{LinkAttribute, LinkFlags, LinkMessage};
use netlink_sys::{Socket, SocketAddr};
use nix::sched::{CloneFlags, setns};

use super::{Namespace, hub_interface, netlink};
use crate::network::Host;

/// The hub's end of a veth loses its carrier with the host's, so one socket in the hub hears of all hosts.
pub fn watch(namespaces: Arc<[Namespace]>) -> Result<()> {
    let socket = Socket::new(libc::NETLINK_ROUTE)?;
    socket.bind(&SocketAddr::new(0, libc::RTMGRP_LINK as u32))?;

    let mut carriers = HashMap::new();
    for (host, namespace) in namespaces.iter().enumerate() {
        for (rank, interface) in namespace.interfaces.iter().enumerate() {
            carriers.insert(
                hub_interface(interface.id),
                Carrier {
                    host,
                    rank,
                    times_up: 1,
                },
            );
        }
    }

    let mut listener = Listener {
        namespaces,
        carriers,
    };
    std::thread::Builder::new().spawn(move || listener.listen(&socket))?;
    Ok(())
}

struct Listener {
    namespaces: Arc<[Namespace]>,
    /// By the index of the hub's end.
    carriers: HashMap<u32, Carrier>,
}

struct Carrier {
    host: Host,
    /// Its interface's place among the host's.
    rank: usize,
    /// How often it is known to have come up. The kernel merges notices of quick changes, but counts them all.
    times_up: u32,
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
        let carrier = self.carriers.get_mut(&link.header.index);
        let times_up = link.attributes.iter().find_map(|it| match it {
            LinkAttribute::CarrierUpCount(count) => Some(*count),
            _ => None,
        });
        let Some((carrier, times_up)) = carrier.zip(times_up) else {
            return;
        };
        let namespace = &self.namespaces[carrier.host];

        let is_up = link.header.flags.contains(LinkFlags::LowerUp);
        let is_back = is_up && times_up > carrier.times_up;
        if is_back || !is_up {
            namespace.has_been_down.store(true, Ordering::Relaxed);
        }

        if is_back {
            carrier.times_up = times_up;
            if setns(&namespace.file, CloneFlags::CLONE_NEWNET).is_ok() {
                // Should this fail, the kernel's own route to the subnet still reaches every host.
                let _ = namespace.interfaces[carrier.rank].restore();
            }
        }
    }
}
