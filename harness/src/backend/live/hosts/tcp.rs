//! Gives a host the same TCP on every machine, as far as the kernel allows.

use std::fs;
use std::io;

use anyhow::{Context, Result};

use crate::trial::Tcp;

/// Linux's own least and first sizes of the buffers, in bytes (ip-sysctl). Only the greatest is ours.
const RECEIVE_BUFFER_START: &str = "4096 131072";
const SEND_BUFFER_START: &str = "4096 16384";

fn set(name: &str, value: &str) -> io::Result<()> {
    fs::write(format!("/proc/sys/net/ipv4/{name}"), value)
}

fn must_set(name: &str, value: &str) -> Result<()> {
    set(name, value).with_context(|| format!("cannot set a host's {name}"))
}

/// Makes the algorithm that was asked for the default of this thread's namespace. Returns it if the kernel refuses.
/// A route can have any, but then overrides what a program chooses for its own socket (`tcp_ca_dst_init`).
pub fn refused_congestion_control(tcp: &Tcp) -> Option<String> {
    let asked = tcp.congestion_control.as_ref()?;
    set("tcp_congestion_control", asked)
        .is_err()
        .then(|| asked.clone())
}

/// The other settings of this thread's namespace.
pub fn configure(tcp: &Tcp, buffer_bytes: u64) -> Result<()> {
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
    if tcp.congestion_control.is_none() {
        must_set("tcp_congestion_control", tcp.algorithm())?;
    }
    Ok(())
}
