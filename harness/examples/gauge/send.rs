//! Sends numbered datagrams, each stamped just before its system call.

use std::io::IoSlice;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Args;
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;
use serde_json::{Value, json};

use crate::wall_nanos;

#[derive(Args)]
pub struct Send {
    to: String,
    #[arg(long)]
    count: u32,
    /// Datagrams a second
    #[arg(long)]
    rate: f64,
    /// UDP payload, at least 12 bytes
    #[arg(long, default_value_t = 64)]
    size: usize,
    /// Hand the kernel this many at once, with UDP_SEGMENT
    #[arg(long, default_value_t = 1)]
    batch: u32,
    /// Make this many system calls one after another, and then rest
    #[arg(long, default_value_t = 1)]
    burst: u32,
    /// Rest for random times, as a Poisson process does, and not for even ones
    #[arg(long)]
    poisson: bool,
    /// Send from this many ports in turn
    #[arg(long, default_value_t = 1)]
    flows: usize,
}

fn connect(to: SocketAddr) -> Result<UdpSocket> {
    let anywhere = match to {
        SocketAddr::V4(_) => IpAddr::from([0; 4]),
        SocketAddr::V6(_) => IpAddr::from([0; 16]),
    };
    let socket = UdpSocket::bind((anywhere, 0))?;
    socket.set_broadcast(true)?;
    socket.connect(to)?;
    Ok(socket)
}

impl Send {
    pub fn run(&self) -> Result<Value> {
        let to = self.to.to_socket_addrs()?.next().context("no such host")?;
        let sockets: Vec<_> = (0..self.flows)
            .map(|_| connect(to))
            .collect::<Result<_>>()?;
        nix::sys::prctl::set_timerslack(1)?;

        let segment = self.size as u16;
        let offload = [ControlMessage::UdpGsoSegments(&segment)];
        let offload = &offload[..usize::from(self.batch > 1)];
        let mut buffer = vec![0; self.size * self.batch as usize];
        let mut rng = ChaCha8Rng::seed_from_u64(1);

        let start = Instant::now();
        let mean_rest_s = f64::from(self.burst * self.batch) / self.rate;
        let mut due_s = 0.0;
        let mut refused = 0;
        let calls = (0..self.count).step_by(self.batch as usize);

        for (first, socket) in calls.zip(sockets.iter().cycle()) {
            if (first / self.batch).is_multiple_of(self.burst) {
                std::thread::sleep(Duration::from_secs_f64(due_s).saturating_sub(start.elapsed()));
                due_s += mean_rest_s * if self.poisson { rng.sample(Exp1) } else { 1.0 };
            }

            let now = wall_nanos();
            for (datagram, number) in buffer.chunks_mut(self.size).zip(first..) {
                datagram[..4].copy_from_slice(&number.to_le_bytes());
                datagram[4..12].copy_from_slice(&now.to_le_bytes());
            }
            let parts = [IoSlice::new(&buffer)];
            let sent = sendmsg::<()>(socket.as_raw_fd(), &parts, offload, MsgFlags::empty(), None);
            refused += u32::from(sent.is_err());
        }

        let offered = f64::from(self.count) / start.elapsed().as_secs_f64();
        Ok(json!({ "offered_per_second": offered, "refused": refused }))
    }
}
