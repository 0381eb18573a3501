//! The process that plays on one host, on a real UDP socket.

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::{Context, Result};
use laglab_node::player::{Part, Player, Record};
use laglab_node::{Machine, Time};
use nix::poll::{PollFd, PollFlags};
use nix::sys::socket::{setsockopt, sockopt};
use serde::{Deserialize, Serialize};

use super::{LatenessMeter, LatenessRecord, get, put};
use crate::address::GAME_PORT;

use crate::sys;

pub const ROLE: &str = "--game-node";
/// Records go out in batches, which double as a sign of life.
const REPORT_EVERY: Duration = Duration::from_secs(2);
/// This many fit a pipe, so writing them does not block.
const REPORT_RECORDS: usize = 1000;
/// A wait may overrun by a thousandth.
const LONGEST_WAIT: Duration = Duration::from_millis(100);
/// From this long before the end, arrivals are reported soon: the supervisor works out from their relays how long to
/// wait for the rest.
const ENDGAME: Duration = Duration::from_millis(100);
const REPORT_SOON: Duration = Duration::from_millis(50);

/// From the supervisor. Times are on the shared clock.
#[derive(Serialize, Deserialize)]
pub enum Cue {
    /// A node that is to be killed ends by itself, without a word to the others, so that its records are not lost.
    Start {
        zero: Time,
        dies_at: Option<Time>,
    },
    /// It goes on reading its socket and reporting, so that it is not taken to have hung.
    Pause,
    Resume,
    Stop,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub records: Vec<Record>,
    pub end: Option<End>,
}

#[derive(Serialize, Deserialize)]
pub struct End {
    pub lateness: LatenessRecord,
    pub socket_drops: u64,
    pub refused: u64,
    /// Those for which the host had no route, as no interface was up.
    pub unrouted: u64,
}

pub fn main() -> Result<i32> {
    // Unbuffered, so that waiting on the one sees every cue, and a report is one write to the other.
    let mut cues = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut reports = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let (part, timer_slack) = get(&mut cues)?;
    let mut node = Node::new(part)?;
    sys::wake_promptly(timer_slack);
    let (mut records, mut report_at) = (Vec::new(), sys::now() + REPORT_EVERY);
    while node.dies_at.is_none_or(|at| sys::now() < at) {
        if node.step(&cues, report_at)? {
            match get(&mut cues) {
                Ok(Cue::Start { zero, dies_at }) => node.start(zero, dies_at),
                Ok(Cue::Pause) => node.player.pause(),
                Ok(Cue::Resume) => node.resume(),
                Ok(Cue::Stop) | Err(_) => break,
            }
        }
        let known = records.len();
        records.extend(std::iter::from_fn(|| node.player.poll_record()));
        let in_endgame = |record: &Record| matches!(record, Record::Received { at, .. } if *at + ENDGAME >= node.duration);
        if records[known..].iter().any(in_endgame) {
            report_at = report_at.min(node.now + REPORT_SOON);
        }
        if node.now >= report_at
            || records.len() >= REPORT_RECORDS
            || records[known..].contains(&Record::Ready)
        {
            put(
                &mut reports,
                &Report {
                    records: std::mem::take(&mut records),
                    end: None,
                },
            )?;
            report_at = node.now + REPORT_EVERY;
        }
    }
    node.player.finish();
    records.extend(std::iter::from_fn(|| node.player.poll_record()));
    let end = End {
        lateness: node.lateness.finish(),
        socket_drops: socket_drops()?,
        refused: node.refused,
        unrouted: node.unrouted,
    };
    // A successor may want the port as soon as this report is read.
    drop(node.socket);
    put(
        &mut reports,
        &Report {
            records,
            end: Some(end),
        },
    )?;
    Ok(0)
}

/// A player on a blocking socket. Hundreds of these share a core, each waking with cold caches, so an async runtime
/// would cost more than the game itself.
struct Node {
    player: Player,
    duration: Duration,
    socket: UdpSocket,
    buffer: Vec<u8>,
    /// When the last step began its work.
    now: Time,
    started_at: Option<Time>,
    dies_at: Option<Time>,
    lateness: LatenessMeter,
    refused: u64,
    unrouted: u64,
}

impl Node {
    fn new(part: Part) -> Result<Self> {
        let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, GAME_PORT));
        let socket = socket.with_context(|| format!("cannot bind UDP port {GAME_PORT}"))?;
        socket.set_broadcast(true)?;
        setsockopt(&socket, sockopt::RcvBuf, &(4 << 20))?;
        Ok(Self {
            duration: part.duration,
            player: Player::new(part, sys::now())?,
            socket,
            buffer: vec![0; 1 << 16],
            now: sys::now(),
            started_at: None,
            dies_at: None,
            lateness: LatenessMeter::default(),
            refused: 0,
            unrouted: 0,
        })
    }

    fn start(&mut self, zero: Time, dies_at: Option<Time>) {
        self.player.start_at(zero);
        self.player.fall_silent_at(dies_at);
        (self.started_at, self.dies_at) = (Some(sys::now()), dies_at);
    }

    fn resume(&mut self) {
        self.now = sys::now();
        self.player.resume(self.now);
        self.transmit();
    }

    fn transmit(&mut self) {
        while let Some(transmit) = self.player.poll_transmit() {
            let sent = self.socket.send_to(&transmit.datagram, transmit.to);
            match sent.map_err(|error| error.kind()) {
                Ok(_) => {}
                Err(std::io::ErrorKind::NetworkUnreachable) => self.unrouted += 1,
                Err(_) => self.refused += 1,
            }
        }
    }

    /// Waits until `limit` at most, hands the player its deadline or one datagram, and says whether a cue is waiting.
    fn step(&mut self, cues: &File, limit: Time) -> Result<bool> {
        let deadline = self.player.next_deadline();
        let mut watched =
            [self.socket.as_fd(), cues.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let wait = deadline.map_or(limit, |at| at.min(limit)) - sys::now();
        sys::wait_on(&mut watched, Some(wait.min(LONGEST_WAIT)))?;
        let [has_datagram, has_cue] = watched.map(|fd| fd.any() == Some(true));
        self.now = sys::now();
        if let Some(deadline) = deadline.filter(|&deadline| deadline <= self.now) {
            self.player.handle_timeout(self.now);
            if self
                .started_at
                .is_some_and(|started_at| started_at < deadline)
            {
                self.lateness.add(deadline, self.now, 1);
            }
        } else if has_datagram {
            let (length, from) = self.socket.recv_from(&mut self.buffer)?;
            self.player
                .handle_datagram(self.now, from, &self.buffer[..length]);
        }
        self.transmit();
        Ok(has_cue)
    }
}

fn socket_drops() -> Result<u64> {
    let (table, ours) = (
        std::fs::read_to_string("/proc/self/net/udp")?,
        format!(" 00000000:{GAME_PORT:04X} "),
    );
    Ok(table
        .lines()
        .find(|line| line.contains(&ours))
        .and_then(|line| line.split_whitespace().last()?.parse().ok())
        .unwrap_or(0))
}
