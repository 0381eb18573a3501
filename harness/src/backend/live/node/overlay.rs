//! A node that carries its host's programs' packets, and records them as a player does its messages.

use std::fs::File;
use std::net::Ipv4Addr;
use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::{Context, Result};
use laglab_node::{Endpoint, Event, Tally, Time, Traffic, policy};
use nix::poll::{PollFd, PollFlags};

use super::{End, Work, socket_drops};
use crate::address::{GAME_PORT, HEADERS};
use crate::backend::live::LatenessMeter;
use crate::game::player::{Part, Record};
use crate::overlay::{BARE_MARK, DEVICE, Device, Directory, Passage, Pump};
use crate::sys;

/// The programs may end the trial at any moment, and the supervisor then needs to know how many relays are in use.
const REPORT_EVERY: Duration = Duration::from_millis(200);

/// Packets that the kernel dropped because this node was too slow for them.
#[derive(Clone, Copy, Default)]
struct Overflows {
    socket: u64,
    device: u64,
}

impl Overflows {
    fn read() -> Result<Self> {
        let devices = procfs::net::dev_status()?;
        Ok(Self {
            socket: socket_drops()?,
            device: devices.get(DEVICE).map_or(0, |it| it.sent_drop),
        })
    }
}

pub struct OverlayNode {
    part: Part,
    pump: Pump,
    is_ready: bool,
    is_paused: bool,
    zero: Option<Time>,
    /// What it had sent at time zero, and at the end.
    traffic_at_zero: Option<Traffic>,
    traffic_at_end: Option<Traffic>,
    /// What the programs would have sent on the bare network.
    baseline: Tally,
    lateness: LatenessMeter,
    /// Those that are no fault: from before it began, and while it was paused.
    excused: Overflows,
    at_pause: Overflows,
}

impl OverlayNode {
    pub fn new(part: Part, directory: Directory, mtu: u32) -> Result<Self> {
        let socket = laglab_node::socket::bind((Ipv4Addr::UNSPECIFIED, GAME_PORT).into());
        let socket = socket.with_context(|| format!("cannot bind UDP port {GAME_PORT}"))?;
        socket2::SockRef::from(&socket).set_mark(BARE_MARK)?;

        let policy = policy::for_mode(&part.config);
        let endpoint = Endpoint::seeded(
            &part.config,
            part.entry.clone(),
            sys::now(),
            part.seed,
            policy,
        )?;
        Ok(Self {
            part,
            pump: Pump::new(endpoint, directory, Device::open(DEVICE, mtu)?, socket)?,
            is_ready: false,
            is_paused: false,
            zero: None,
            traffic_at_zero: None,
            traffic_at_end: None,
            baseline: Tally::default(),
            lateness: LatenessMeter::default(),
            excused: Overflows::read()?,
            at_pause: Overflows::default(),
        })
    }

    fn traffic(&mut self) -> Traffic {
        let sent = self.pump.endpoint().stats().traffic;
        Traffic {
            baseline: self.baseline,
            ..sent - self.traffic_at_zero.unwrap_or(sent)
        }
    }
}

/// There is none of what was sent before time zero.
fn record_of(passage: Passage, now: Time, zero: Time) -> Option<Record> {
    match passage {
        Passage::Sent { at, to, .. } => (at >= zero).then(|| Record::SentTo { at: at - zero, to }),
        Passage::Received {
            from,
            sent_at,
            via,
            repaired,
        } => (sent_at >= zero).then(|| Record::Received {
            from,
            sent_at: sent_at - zero,
            at: now - zero,
            via,
            repaired,
        }),
        Passage::Event(event @ Event::Ordered(_)) => Some(Record::Event {
            at: now - zero,
            event,
        }),
        Passage::Event(_) => None,
    }
}

impl Work for OverlayNode {
    fn report_within(&self, _: &[Record]) -> Option<Duration> {
        Some(REPORT_EVERY)
    }

    fn start(&mut self, zero: Time, _: Option<Time>) {
        self.zero = Some(zero);
    }

    fn pause(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.is_paused, true) {
            self.at_pause = Overflows::read()?;
        }
        Ok(())
    }

    fn resume(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_paused) {
            let now = Overflows::read()?;
            self.excused.socket += now.socket - self.at_pause.socket;
            self.excused.device += now.device - self.at_pause.device;
            laglab_node::Machine::handle_timeout(self.pump.endpoint(), sys::now());
        }
        Ok(())
    }

    fn end_measuring(&mut self) {
        self.traffic_at_end = self.traffic_at_end.or(Some(self.traffic()));
    }

    fn step(&mut self, cues: &File, limit: Time, records: &mut Vec<Record>) -> Result<bool> {
        if self.is_paused {
            let mut watched = [PollFd::new(cues.as_fd(), PollFlags::POLLIN)];
            sys::wait_on(&mut watched, Some(limit - sys::now()))?;
            return Ok(watched[0].any() == Some(true));
        }

        let starts_at = self.zero.filter(|_| self.traffic_at_zero.is_none());
        if starts_at.is_some_and(|zero| zero <= sys::now()) {
            self.traffic_at_zero = Some(self.pump.endpoint().stats().traffic);
            self.pump.endpoint().start(sys::now());
        }

        let limit = starts_at.map_or(limit, |zero| zero.min(limit));
        let stepped = self.pump.step(cues.as_fd(), limit, |now, passage| {
            let Some(zero) = self.zero.filter(|&zero| zero <= now) else {
                return;
            };
            if let Passage::Sent { to, bytes, .. } = passage {
                self.baseline += Tally::of(to.len(), bytes.saturating_sub(HEADERS));
            }
            records.extend(record_of(passage, now, zero));
        })?;

        if let Some(deadline) = stepped
            .met_deadline
            .filter(|_| self.traffic_at_zero.is_some())
        {
            self.lateness.add(deadline, stepped.now, 1);
        }
        if !self.is_ready && self.part.is_ready(self.pump.endpoint()) {
            self.is_ready = true;
            records.push(Record::Ready);
        }
        Ok(stepped.is_called)
    }

    fn finish(mut self: Box<Self>, records: &mut Vec<Record>) -> Result<End> {
        self.resume()?;
        self.end_measuring();
        records.extend(self.traffic_at_end.map(Record::Traffic));

        let overflows = Overflows::read()?;
        Ok(End {
            lateness: self.lateness.finish(),
            socket_drops: overflows.socket - self.excused.socket,
            refused: self.pump.refused + overflows.device - self.excused.device,
            unrouted: self.pump.unrouted,
        })
    }
}
