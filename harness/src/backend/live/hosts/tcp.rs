//! Gives a host the same TCP on every machine, as far as the kernel allows.

use std::fs;
use std::io;

use anyhow::{Context, Result};

use crate::machine::MACHINE;
use crate::trial::Tcp;

/// Linux's own least and first sizes of the buffers, in bytes (ip-sysctl). Only the greatest is ours.
const RECEIVE_BUFFER_START: &str = "4096 131072";
const SEND_BUFFER_START: &str = "4096 16384";

fn set(name: &str, value: &str) -> io::Result<()> {
    fs::write(format!("/proc/sys/net/ipv4/{name}"), value)
}

/// Sets up the namespace that this thread is in. Returns an algorithm that was asked for and could not be made its
/// default. A route can have any, but then overrides what a program chooses for its own socket (`tcp_ca_dst_init`).
pub fn configure(tcp: &Tcp, buffer_bytes: u64) -> Result<Option<String>> {
    let must_set = |name: &str, value: &str| {
        set(name, value).with_context(|| format!("cannot set a host's {name}"))
    };

    must_set(
        "tcp_rmem",
        &format!("{RECEIVE_BUFFER_START} {buffer_bytes}"),
    )?;
    must_set("tcp_wmem", &format!("{SEND_BUFFER_START} {buffer_bytes}"))?;
    // A daemon that is told to run as another user may still want its usual port.
    must_set("ip_unprivileged_port_start", "0")?;
    if let Some(ecn) = tcp.ecn {
        must_set("tcp_ecn", if ecn { "1" } else { "0" })?;
    }

    let Some(asked) = &tcp.congestion_control else {
        must_set("tcp_congestion_control", &MACHINE.congestion_control)?;
        return Ok(None);
    };
    let is_refused = set("tcp_congestion_control", asked).is_err();
    Ok(is_refused.then(|| asked.clone()))
}
