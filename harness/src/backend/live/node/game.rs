//! A node that plays the sample game.

use std::fs::File;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::AsFd;
use std::time::Duration;

use crate::game::player::{Part, Player, Record};
use anyhow::{Context, Result};
use laglab_node::{Machine, Time};
use nix::poll::{PollFd, PollFlags};
use nix::sys::socket::{setsockopt, sockopt};

use super::{End, Work, socket_drops};
use crate::address::GAME_PORT;
use crate::backend::live::LatenessMeter;
use crate::sys;

/// From this long before the end, arrivals are reported soon: the supervisor works out from their relays how long to
/// wait for the rest.
const ENDGAME: Duration = Duration::from_millis(100);
const REPORT_SOON: Duration = Duration::from_millis(50);

/// A player on a blocking socket. Hundreds of these share a core, each waking with cold caches, so an async runtime
/// would cost more than the game itself.
pub struct GameNode {
    player: Player,
    duration: Duration,
    socket: UdpSocket,
    buffer: Vec<u8>,

    started_at: Option<Time>,
    lateness: LatenessMeter,
    refused: u64,
    unrouted: u64,
}

impl GameNode {
    pub fn new(part: Part) -> Result<Self> {
        let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, GAME_PORT));
        let socket = socket.with_context(|| format!("cannot bind UDP port {GAME_PORT}"))?;
        socket.set_broadcast(true)?;
        setsockopt(&socket, sockopt::RcvBuf, &(4 << 20))?;
        Ok(Self {
            duration: part.duration,
            player: Player::new(part, sys::now())?,
            socket,
            buffer: vec![0; 1 << 16],

            started_at: None,

            lateness: LatenessMeter::default(),
            refused: 0,
            unrouted: 0,
        })
    }

    fn transmit(&mut self) {
        while let Some(transmit) = self.player.poll_transmit() {
            let sent = self.socket.send_to(&transmit.datagram, transmit.to);
            match sent.map_err(|error| error.kind()) {
                Ok(_) => {}
                Err(ErrorKind::NetworkUnreachable | ErrorKind::HostUnreachable) => {
                    self.unrouted += 1
                }
                Err(_) => self.refused += 1,
            }
        }
    }
}

impl Work for GameNode {
    fn report_within(&self, new: &[Record]) -> Option<Duration> {
        let is_in_endgame = |record: &Record| matches!(record, Record::Received { at, .. } if *at + ENDGAME >= self.duration);
        new.iter().any(is_in_endgame).then_some(REPORT_SOON)
    }

    fn start(&mut self, zero: Time, dies_at: Option<Time>) {
        self.player.start_at(zero);
        self.player.fall_silent_at(dies_at);
        self.started_at = Some(sys::now());
    }

    fn pause(&mut self) -> Result<()> {
        self.player.pause();
        Ok(())
    }

    fn resume(&mut self) -> Result<()> {
        self.player.resume(sys::now());
        self.transmit();
        Ok(())
    }

    fn finish(mut self: Box<Self>, records: &mut Vec<Record>) -> Result<End> {
        self.player.finish();
        records.extend(std::iter::from_fn(|| self.player.poll_record()));
        Ok(End {
            lateness: self.lateness.finish(),
            socket_drops: socket_drops()?,
            refused: self.refused,
            unrouted: self.unrouted,
        })
    }

    /// Hands the player its deadline or one datagram.
    fn step(&mut self, cues: &File, limit: Time, records: &mut Vec<Record>) -> Result<bool> {
        let deadline = self.player.next_deadline();
        let mut watched =
            [self.socket.as_fd(), cues.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let wait = deadline.map_or(limit, |at| at.min(limit)) - sys::now();
        sys::wait_on(&mut watched, Some(wait))?;
        let [has_datagram, has_cue] = watched.map(|fd| fd.any() == Some(true));

        let now = sys::now();
        if let Some(deadline) = deadline.filter(|&deadline| deadline <= now) {
            self.player.handle_timeout(now);
            if self
                .started_at
                .is_some_and(|started_at| started_at < deadline)
            {
                self.lateness.add(deadline, now, 1);
            }
        } else if has_datagram {
            let (length, from) = self.socket.recv_from(&mut self.buffer)?;
            self.player
                .handle_datagram(now, from, &self.buffer[..length]);
        }

        self.transmit();
        records.extend(std::iter::from_fn(|| self.player.poll_record()));
        Ok(has_cue)
    }
}
