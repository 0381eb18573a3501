//! The emulator's loop: read the rings into the network, send what is due, wait.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use anyhow::Result;
use laglab_node::Time;

use super::batch::Cut;
use super::capture::Capture;
use super::departure::Departure;
use super::frame::Frame;
use super::intake::Intake;
use super::pacer::{Pacer, Woken};
use super::priority::Priority;
use super::{Controls, Order};
use crate::backend::live::{Carried, LatenessMeter, hub_interface, hub_side_of};
use crate::network::{Cause, Host, Network};
use crate::sys::{self, Outgoing, Ring, Sender};
use crate::trial::Trial;

/// Reading and sending take turns at least this often, in frames and in bytes.
const TURN: usize = 64;
const TURN_BYTES: usize = 256 << 10;

/// Frames go on arriving during a turn, but a turn hardly takes this long.
const LONGEST_TURN: Duration = Duration::from_millis(1);
/// The two clocks are read this close together unless the thread is interrupted.
const CLOCK_TOLERANCE_NANOS: i64 = 20_000;

/// How long the rings can be trusted not to overflow.
const RINGS_HOLD_GAME: Duration = Duration::from_millis(25);
const RINGS_HOLD_PROGRAMS: Duration = Duration::from_micros(500);

pub struct Emulator {
    rings: Vec<Ring>,
    pacer: Pacer,
    sender: Sender,
    intake: Intake,
    departures: Vec<Departure>,
    /// The departures' frames.
    cuts: Vec<Cut>,
    lateness: LatenessMeter,
    refused: BTreeMap<Host, u64>,
    zero: Option<Time>,
}

impl Emulator {
    pub fn new(
        trial: Trial,
        rings: Vec<Ring>,
        capture: Option<Capture>,
        crowd: usize,
    ) -> Result<Self> {
        let rings_hold = if trial.is_game_only() {
            RINGS_HOLD_GAME
        } else {
            RINGS_HOLD_PROGRAMS
        };
        let pacer = Pacer::new(trial.layout.shortest_delay(), rings_hold, crowd)?;

        let network = Network::new(trial.layout, trial.seed, sys::now(), trial.watchlist);
        Ok(Self {
            rings,
            pacer,
            sender: Sender::default(),
            intake: Intake::new(network, capture, sys::wall_clock_offset()),
            departures: Vec::new(),
            cuts: Vec::new(),
            lateness: LatenessMeter::default(),
            refused: BTreeMap::new(),
            zero: None,
        })
    }

    pub fn run(
        mut self,
        controls: &Controls,
        orders: &Receiver<Order>,
        mut priority: Priority,
        ready: impl FnOnce(),
    ) -> Result<Carried> {
        sys::keep_freed_memory();
        ready();

        let mut read_at = Time::ZERO;
        let mut woken = Woken::ToRead;
        while !controls.stop.load(Ordering::Acquire) {
            for order in orders.try_iter() {
                self.obey(order);
            }

            let mut emptied = true;
            let must_read = std::mem::replace(&mut woken, Woken::ToRead) == Woken::ToRead;
            let now = sys::now();
            if must_read || self.intake.network.known_until(now) < now {
                read_at = now;
                emptied = self.read(read_at);
                // With frames still unread, the network must not be moved past them.
                if emptied {
                    self.intake.network.advance(read_at);
                }
            }
            priority.review(read_at, self.pacer.is_polling());

            let all_sent = self.send();
            let network = &self.intake.network;
            let longest_transit = network.longest_transit().as_nanos() as u64;
            controls
                .longest_transit
                .store(longest_transit, Ordering::Relaxed);

            if emptied && all_sent {
                let due_after = |time| network.deadline_after(time);
                woken = self
                    .pacer
                    .wait(read_at, due_after, &self.rings, &controls.bell)?;
            }
        }
        for order in orders.try_iter() {
            self.obey(order);
        }
        self.close()
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Start(zero) => {
                self.zero = Some(zero);
                self.intake.network.start(zero);
            }
            Order::EndAt(end) => self.intake.network.end_at(end),
            Order::Amend(amendment, made) => {
                // What was sent before the event meets the network as it was.
                let now = sys::now();
                while !self.read(now) && sys::now() < now + LONGEST_TURN {}

                let network = &mut self.intake.network;
                network.amend(now, *amendment);
                self.pacer
                    .set_shortest_delay(network.layout().shortest_delay());
                let _ = made.send(());
            }
        }
    }

    /// Says whether the rings were emptied.
    fn read(&mut self, now: Time) -> bool {
        // The wall clock is slewed with the other, so the offset moves only when someone sets the time.
        let offset = sys::wall_clock().as_nanos() as i64 - now.as_nanos() as i64;
        if (offset - self.intake.clock_offset).abs() > CLOCK_TOLERANCE_NANOS {
            self.intake.clock_offset = sys::wall_clock_offset();
        }

        let mut bytes = 0;
        for _ in 0..TURN {
            let rings = self.rings.iter().enumerate();
            let heads = rings.filter_map(|(ring, frames)| Some((ring, frames.peek()?)));
            let Some((ring, arrival)) = heads.min_by_key(|(_, arrival)| arrival.stamped) else {
                return true;
            };

            let stamped = self.on_shared_clock(arrival.stamped, now);
            self.pacer.heard(stamped);
            match (hub_side_of(arrival.interface), arrival.bytes) {
                (Some(from), Some(frame)) => {
                    self.intake
                        .admit(stamped, from, Frame(frame), arrival.vlan_tag)
                }
                (Some(_), None) => self.intake.network.ledger.turn_away(Cause::HugeBatch, 1),
                (None, _) => {}
            }

            bytes += arrival.bytes.map_or(0, <[u8]>::len);
            self.rings[ring].release();
            if bytes >= TURN_BYTES {
                break;
            }
        }
        false
    }

    fn on_shared_clock(&self, stamped: Time, now: Time) -> Time {
        let nanos = stamped
            .as_nanos()
            .saturating_add_signed(-self.intake.clock_offset);
        let stamped = Time::from_nanos(nanos);

        // A frame stamped before the wall clock was set back would seem to come from the future.
        if stamped > now + LONGEST_TURN {
            stamped.min(sys::now())
        } else {
            stamped
        }
    }

    /// Says whether all that was due has gone.
    fn send(&mut self) -> bool {
        let now = sys::now();
        let is_all = self.collect(now);
        if self.departures.is_empty() {
            return true;
        }

        self.cuts.clear();
        let addresses = self.intake.network.addresses();
        let cuts = self.departures.iter().map(|it| it.cut(addresses));
        self.cuts.extend(cuts);
        let frames = self
            .departures
            .iter()
            .zip(&self.cuts)
            .map(|(it, cut)| Outgoing {
                interface: hub_interface(it.interface),
                ether_type: it.piece.ether_type(),
                pieces: [&cut.headers, &it.piece.frame[cut.body.clone()]],
            });
        self.sender.send(&self.rings[0], frames, |place| {
            let departure = &self.departures[place];
            *self.refused.entry(departure.to).or_default() += departure.packets();
        });
        self.pacer.sent(now, self.departures.len());

        // A batch takes time to send; each frame is charged its place in it.
        let took = sys::now() - now;
        let count = self.departures.len() as u32;
        for (departure, place) in self.departures.drain(..).zip(1..) {
            if self.zero.is_some_and(|zero| zero <= departure.due) {
                let left_at = now + took * place / count;
                self.lateness
                    .add(departure.due, left_at, departure.packets());
            }
            // The host may answer before the batch has gone, so the capture takes the time at which it began.
            let frame = || departure.cut(addresses).joined(&departure.piece.frame);
            self.intake.record(departure.to, now, frame);
        }
        is_all
    }

    /// Says whether it has taken all that is due.
    fn collect(&mut self, now: Time) -> bool {
        let limit = self.intake.network.known_until(now);
        let mut bytes = 0;
        while self.departures.len() < TURN && bytes < TURN_BYTES {
            let Some((due, packet)) = self.intake.network.take_arrival_due_by(limit, now) else {
                return true;
            };
            bytes += packet.bytes() as usize;

            let departure = Departure::new(due, packet);
            let last = self
                .departures
                .last_mut()
                .filter(|_| self.intake.capture.is_none());
            if !last.is_some_and(|last| last.absorbs(&departure)) {
                self.departures.push(departure);
            }
        }
        false
    }

    fn close(mut self) -> Result<Carried> {
        // What was overdue at the end counts as late too, or a stall then would go unseen.
        while !self.read(sys::now()) {}
        let now = sys::now();
        let network = &mut self.intake.network;
        if let Some(due) = network.deadline_after(Time::ZERO).filter(|&due| due < now) {
            self.lateness.add(due, now, 1);
        }
        network.advance(now);
        for ring in &self.rings {
            network
                .ledger
                .turn_away(Cause::RingFull, ring.take_drops()?);
        }

        let mut notes = Vec::from_iter(self.intake.note_on_strays());
        if let Some(capture) = self.intake.capture {
            notes.extend(capture.finish()?);
        }

        let mean_transit = self.intake.network.mean_transit();
        let (ledger, observed) = self.intake.network.close();
        sys::close_without_waiting(self.rings);
        Ok(Carried {
            ledger,
            observed,
            refused: self.refused,
            lateness: self.lateness.finish(),
            mean_transit,
            notes,
        })
    }
}
