//! A node that plays the sample game.

use std::fs::File;
use std::io::{ErrorKind, IoSliceMut};
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use anyhow::{Context, Result};
use laglab_node::{Machine, Mode, Time};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, SockaddrIn, recvmsg, setsockopt, sockopt};
use nix::sys::time::TimeSpec;

use super::{End, Work, socket_drops};
use crate::address::GAME_PORT;
use crate::backend::live::LatenessMeter;
use crate::game::player::{Part, Player, Record};
use crate::sys;

/// From this long before the end, arrivals are reported soon: the supervisor works out from their relays how long to
/// wait for the rest.
const ENDGAME: Duration = Duration::from_millis(100);
const REPORT_SOON: Duration = Duration::from_millis(50);

/// A player that gets datagrams closer together than this, and need not answer them, lets them gather in its socket.
/// Waking for each would cost a large game more than all else.
const FREQUENT: Duration = Duration::from_millis(2);
/// So many of the longest fit a socket's buffer, at Linux's usual size.
const MOST_GATHERED: u32 = 64;
const LONGEST_GATHERING: Duration = Duration::from_millis(25);
/// They are read this long before a tick, so that reading them does not delay it.
const BEFORE_TICK: Duration = Duration::from_millis(1);
/// After a datagram that it did answer, such as a newcomer's, it wakes for each for this long.
const ALERT: Duration = Duration::from_millis(500);

/// A player on a blocking socket. Hundreds of these share a core, each waking with cold caches, so an async runtime
/// would cost more than the game itself.
pub struct GameNode {
    player: Player,
    duration: Duration,
    socket: UdpSocket,
    buffer: Vec<u8>,
    /// How long datagrams may gather, if they may, and from when.
    gathering: Option<Duration>,
    alert_until: Time,
    /// The latest time that the player has been given.
    clock: Time,

    started_at: Option<Time>,
    lateness: LatenessMeter,
    refused: u64,
    unrouted: u64,
}

fn gathering_time(part: &Part) -> Option<Duration> {
    let needs_no_answers = part.config.mode == Mode::P2p && part.config.timeout.is_none();
    let gap = part.rules.tick / part.players.len() as u32;

    (needs_no_answers && gap < FREQUENT).then(|| LONGEST_GATHERING.min(gap * MOST_GATHERED))
}

impl GameNode {
    pub fn new(part: Part) -> Result<Self> {
        let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, GAME_PORT));
        let socket = socket.with_context(|| format!("cannot bind UDP port {GAME_PORT}"))?;
        socket.set_broadcast(true)?;
        setsockopt(&socket, sockopt::RcvBuf, &(4 << 20))?;
        let gathering = gathering_time(&part);
        setsockopt(&socket, sockopt::ReceiveTimestampns, &gathering.is_some())?;

        Ok(Self {
            gathering,
            alert_until: Time::ZERO,
            clock: Time::ZERO,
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

    /// Hands the player all that has gathered, each datagram with the time at which the kernel received it.
    fn read_gathered(&mut self) -> Result<()> {
        let wall_clock_offset = sys::wall_clock_offset();
        let mut controls = nix::cmsg_space!(TimeSpec);

        loop {
            let mut parts = [IoSliceMut::new(&mut self.buffer)];
            let flags = MsgFlags::MSG_DONTWAIT;
            let message = match recvmsg::<SockaddrIn>(
                self.socket.as_raw_fd(),
                &mut parts,
                Some(&mut controls),
                flags,
            ) {
                Err(Errno::EAGAIN) => return Ok(()),
                message => message?,
            };

            let now = sys::now();
            let stamp = message.cmsgs()?.find_map(|control| match control {
                ControlMessageOwned::ScmTimestampns(stamp) => {
                    Some(Duration::from(stamp).as_nanos() as u64)
                }
                _ => None,
            });
            let arrived = stamp.map_or(now, |stamp| {
                Time::from_nanos(stamp.saturating_add_signed(-wall_clock_offset))
            });
            self.clock = arrived.clamp(self.clock, now);

            let from = SocketAddr::from(message.address.context("a datagram has no sender")?);
            let length = message.bytes;
            self.player
                .handle_datagram(self.clock, from, &self.buffer[..length]);
            if self.transmit() {
                self.alert_until = now + ALERT;
            }
        }
    }

    /// Says whether a datagram is waiting, and whether a cue is.
    fn wait(&self, cues: &File, deadline: Option<Time>, limit: Time) -> Result<[bool; 2]> {
        let now = sys::now();
        let mut wait = deadline.map_or(limit, |at| at.min(limit)) - now;
        let mut datagrams = PollFlags::POLLIN;

        if let Some(gathering) = self
            .gathering
            .filter(|_| self.started_at.is_some() && now >= self.alert_until)
        {
            datagrams = PollFlags::empty();
            if wait > BEFORE_TICK * 2 {
                wait = gathering.min(wait - BEFORE_TICK);
            }
        }

        let mut watched = [
            PollFd::new(self.socket.as_fd(), datagrams),
            PollFd::new(cues.as_fd(), PollFlags::POLLIN),
        ];
        sys::wait_on(&mut watched, Some(wait))?;
        Ok(watched.map(|fd| fd.any() == Some(true)))
    }

    /// Says whether there was anything to send.
    fn transmit(&mut self) -> bool {
        let mut has_sent = false;
        while let Some(transmit) = self.player.poll_transmit() {
            has_sent = true;
            let sent = self.socket.send_to(&transmit.datagram, transmit.to);
            match sent.map_err(|error| error.kind()) {
                Ok(_) => {}
                Err(ErrorKind::NetworkUnreachable | ErrorKind::HostUnreachable) => {
                    self.unrouted += 1
                }
                Err(_) => self.refused += 1,
            }
        }
        has_sent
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

    /// Hands the player its deadline or its datagrams.
    fn step(&mut self, cues: &File, limit: Time, records: &mut Vec<Record>) -> Result<bool> {
        let deadline = self.player.next_deadline();
        let [has_datagram, has_cue] = self.wait(cues, deadline, limit)?;
        if self.gathering.is_some() {
            self.read_gathered()?;
        }

        let now = sys::now();
        if let Some(deadline) = deadline.filter(|&deadline| deadline <= now) {
            self.clock = now;
            self.player.handle_timeout(now);
            if self
                .started_at
                .is_some_and(|started_at| started_at < deadline)
            {
                self.lateness.add(deadline, now, 1);
            }
        } else if has_datagram && self.gathering.is_none() {
            let (length, from) = self.socket.recv_from(&mut self.buffer)?;
            self.player
                .handle_datagram(now, from, &self.buffer[..length]);
        }

        self.transmit();
        records.extend(std::iter::from_fn(|| self.player.poll_record()));
        Ok(has_cue)
    }
}
