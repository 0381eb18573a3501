//! The network that a tunnel's programs see.

use std::fs;
use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getegid, geteuid};

use crate::backend::live::netlink::{self, DeviceRoute, LOOPBACK, Netlink};
use crate::backend::live::sandbox::{blocked, enter_user_namespace};

/// Moves this process into a network of its own. It stays the same user, so its command has no new rights.
pub fn leave_machines_network() -> Result<()> {
    if !(geteuid().is_root() && unshare(CloneFlags::CLONE_NEWNET).is_ok()) {
        enter_user_namespace(geteuid(), getegid())?;
        unshare(CloneFlags::CLONE_NEWNET)
            .map_err(|errno| blocked("create a network namespace", errno))?;
    }

    // A ping that is set-user-ID root loses its right to raw sockets here.
    let group = getegid();
    fs::write(
        "/proc/sys/net/ipv4/ping_group_range",
        format!("{group} {group}"),
    )
    .map_err(|error| blocked("allow pings", error))
}

/// Where the LAN is all that there is, it also gets the default route, which broadcasts and multicasts take.
pub fn configure(index: u32, address: Ipv4Addr, is_enclosed: bool) -> Result<()> {
    let mut requests = vec![
        netlink::fit_to_pump(index),
        netlink::up(index),
        netlink::address(index, address.into()),
    ];
    if is_enclosed {
        let everything = DeviceRoute {
            prefix: 0,
            ..DeviceRoute::to(Ipv4Addr::UNSPECIFIED.into(), index)
        };
        requests.extend([netlink::up(LOOPBACK), everything.request()]);
    }
    Netlink::open()?
        .ask(requests)
        .with_context(|| format!("cannot give the interface {address}"))
}
