//! A UDP sender with a scalable congestion control in the manner of TCP Prague, and its receiver.
//!
//! It sends ECT(1), paces its window over the round trip, grows it by a packet a round, and in a round with marks
//! shrinks it by half of their moving share (RFC 8257).

use std::io::IoSliceMut;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, SockaddrIn, recvmsg, setsockopt, sockopt};
use nix::sys::time::TimeSpec;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::wall_nanos;

const ECT_1: i32 = 1;
const CE: u8 = 3;
/// A full-size IPv4 packet's.
const PAYLOAD: usize = 1472;
const GAIN: f64 = 1.0 / 16.0;
const LEAST_WINDOW: f64 = 2.0;
/// It paces a little faster than its window allows, so that the window and not the timer sets its rate.
const PACING_HEADROOM: f64 = 1.05;
const SILENCE: Duration = Duration::from_secs(1);

/// A packet, which comes back with the rest filled in as its acknowledgement.
#[derive(Default, Serialize, Deserialize)]
struct Stamp {
    number: u64,
    sent_at: i64,
    arrived_at: i64,
    is_marked: bool,
}

/// Ends once nothing has come for a while.
pub fn acknowledge(address: SocketAddr) -> Result<Value> {
    let socket = UdpSocket::bind(address)?;
    setsockopt(&socket, sockopt::IpRecvTos, &true)?;
    setsockopt(&socket, sockopt::ReceiveTimestampns, &true)?;

    let mut buffer = [0; PAYLOAD];
    let mut control = nix::cmsg_space!(TimeSpec, u8);
    for received in 0.. {
        let mut parts = [IoSliceMut::new(&mut buffer)];
        let fd = socket.as_raw_fd();
        let Ok(message) =
            recvmsg::<SockaddrIn>(fd, &mut parts, Some(&mut control), MsgFlags::empty())
        else {
            return Ok(json!({ "received": received }));
        };
        let sender = SocketAddr::from(message.address.context("it has a sender")?);
        let notes: Vec<_> = message.cmsgs()?.collect();

        let mut stamp: Stamp = postcard::from_bytes(&buffer)?;
        for note in notes {
            match note {
                ControlMessageOwned::Ipv4Tos(tos) => stamp.is_marked = tos & CE == CE,
                ControlMessageOwned::ScmTimestampns(at) => {
                    stamp.arrived_at = Duration::from(at).as_nanos() as i64
                }
                _ => {}
            }
        }
        socket.send_to(&postcard::to_vec(&stamp)?, sender)?;
        if received == 0 {
            socket.set_read_timeout(Some(SILENCE))?;
        }
    }
    unreachable!("the count does not run out")
}

struct Window {
    packets: f64,
    round_trip: Duration,
    /// The moving share of marked packets.
    alpha: f64,
    is_starting: bool,
    /// Those before these numbers have been sent, and acknowledged or lost.
    sent: u64,
    settled: u64,
    round: Round,
}

#[derive(Default)]
struct Round {
    ends_with: u64,
    acknowledged: u32,
    marked: u32,
    has_loss: bool,
}

impl Window {
    fn has_room(&self) -> bool {
        ((self.sent - self.settled) as f64) < self.packets
    }

    fn gap(&self) -> Duration {
        self.round_trip.div_f64(self.packets * PACING_HEADROOM)
    }

    fn on_acknowledgement(&mut self, stamp: &Stamp) {
        let round_trip = Duration::from_nanos((wall_nanos() - stamp.sent_at) as u64);
        self.round_trip = (self.round_trip * 7 + round_trip) / 8;
        self.round.acknowledged += 1;
        self.round.marked += u32::from(stamp.is_marked);
        self.round.has_loss |= stamp.number > self.settled;
        self.settled = self.settled.max(stamp.number + 1);
        if stamp.number < self.round.ends_with {
            return;
        }

        let share = f64::from(self.round.marked) / f64::from(self.round.acknowledged);
        self.alpha += GAIN * (share - self.alpha);
        self.is_starting &= share == 0.0 && !self.round.has_loss;
        let next = if self.is_starting {
            self.packets * 2.0
        } else if self.round.has_loss {
            self.packets / 2.0
        } else if share > 0.0 {
            self.packets * (1.0 - self.alpha / 2.0) + 1.0
        } else {
            self.packets + 1.0
        };

        self.packets = next.max(LEAST_WINDOW);
        self.round = Round {
            ends_with: self.sent,
            ..Round::default()
        };
    }
}

/// Its figures are of the second half of the time, when it and any other flows have settled.
pub fn send(to: &str, seconds: f64) -> Result<Value> {
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    socket.connect(to)?;
    socket.set_nonblocking(true)?;
    setsockopt(&socket, sockopt::Ipv4Tos, &ECT_1)?;

    let mut window = Window {
        packets: 4.0,
        round_trip: Duration::from_millis(20),
        alpha: 1.0,
        is_starting: true,
        sent: 0,
        settled: 0,
        round: Round::default(),
    };
    let start = Instant::now();
    let mut buffer = [0; PAYLOAD];
    let mut due = start;
    let mut least_delay = i64::MAX;
    let mut measured = Vec::new();

    while start.elapsed().as_secs_f64() < seconds {
        if window.has_room() && Instant::now() >= due {
            let stamp = Stamp {
                number: window.sent,
                sent_at: wall_nanos(),
                ..Stamp::default()
            };
            postcard::to_slice(&stamp, &mut buffer)?;
            socket.send(&buffer)?;
            window.sent += 1;
            due = (due + window.gap()).max(Instant::now());
        }

        let patience = if window.has_room() {
            due - Instant::now()
        } else {
            SILENCE
        };
        let mut watched = [PollFd::new(socket.as_fd(), PollFlags::POLLIN)];
        if ppoll(&mut watched, Some(patience.into()), None)? == 0 && !window.has_room() {
            window.settled = window.sent;
        }

        while socket.recv(&mut buffer).is_ok() {
            let stamp: Stamp = postcard::from_bytes(&buffer)?;
            window.on_acknowledgement(&stamp);
            least_delay = least_delay.min(stamp.arrived_at - stamp.sent_at);
            if start.elapsed().as_secs_f64() > seconds / 2.0 {
                measured.push(stamp);
            }
        }
    }
    summarise(&measured, least_delay, seconds / 2.0)
}

fn summarise(stamps: &[Stamp], least_delay: i64, seconds: f64) -> Result<Value> {
    ensure!(!stamps.is_empty(), "nothing was acknowledged");
    let queued_ms = |stamp: &Stamp| (stamp.arrived_at - stamp.sent_at - least_delay) as f64 / 1e6;
    let mut queued_ms: Vec<_> = stamps.iter().map(queued_ms).collect();
    queued_ms.sort_by(f64::total_cmp);

    let count = stamps.len() as f64;
    Ok(json!({
        "prague_mbit": count * PAYLOAD as f64 * 8e-6 / seconds,
        "marked_pct": 100.0 * stamps.iter().filter(|it| it.is_marked).count() as f64 / count,
        "queue_p50_ms": queued_ms[stamps.len() / 2],
        "queue_p99_ms": queued_ms[stamps.len() * 99 / 100],
    }))
}
