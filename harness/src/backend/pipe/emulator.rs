//! The emulator's loop: read the rings into the link model, send what is due, wait.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use laglab_node::Time;

use super::capture::Capture;
use super::frame::{self, Frame, Headers};
use super::pacer::{Pacer, Woken};
use super::priority::Priority;
use super::{Controls, too_big};
use crate::address::{self, Destination};
use crate::backend::live::{Carried, LatenessMeter, hub_interface, hub_side_of};
use crate::network::{Cause, Host, Network};
use crate::sys::{self, Outgoing, Ring, Sender};
use crate::trial::Trial;

/// Reading and sending take turns at least this often, in frames and in bytes.
const TURN: usize = 64;
const TURN_BYTES: usize = 256 << 10;

/// Frames go on arriving during a turn, but a turn hardly takes this long.
const LONGEST_TURN: Duration = Duration::from_millis(1);

/// A frame, or one segment of a batch.
#[derive(Clone)]
struct Payload {
    frame: Rc<[u8]>,
    segment: Option<u16>,
}

struct Departure {
    to: Host,
    frame: Rc<[u8]>,
    /// Segments of one batch that are all due already go on as a batch, as a network card's GRO would pass them up.
    segments: Option<Range<usize>>,
    due: Time,
    packets: u64,
}

pub struct Emulator {
    rings: Vec<Ring>,
    pacer: Pacer,
    sender: Sender,
    links: Links,
    departures: Vec<Departure>,
    pieces: Vec<(Headers, Range<usize>)>,
    lateness: LatenessMeter,
    refused: BTreeMap<Host, u64>,
}

/// The link model, as it sees frames.
struct Links {
    names: Vec<String>,
    network: Network<Payload>,
    capture: Option<Capture>,
    /// The wall clock less the shared one.
    clock_offset: i64,
    icmp_errors: Vec<(Host, Vec<u8>)>,
    first_stray: Option<Stray>,
}

/// A packet to an address that nobody has.
struct Stray {
    from: Host,
    to: IpAddr,
}

impl Emulator {
    pub fn new(
        trial: Trial,
        rings: Vec<Ring>,
        capture: Option<Capture>,
        crowd: usize,
    ) -> Result<Self> {
        let ring_holds = if trial.is_game_only() {
            Duration::from_millis(25)
        } else {
            Duration::from_micros(500)
        };
        let pacer = Pacer::new(trial.layout.shortest_delay(), ring_holds, crowd)?;
        let step = trial.step();
        let network = Network::new(trial.layout, trial.seed, sys::now(), step);
        let links = Links {
            names: trial.hosts,
            network,
            capture,
            clock_offset: sys::wall_clock_offset(),
            icmp_errors: Vec::new(),
            first_stray: None,
        };
        Ok(Self {
            rings,
            pacer,
            sender: Sender::default(),
            links,
            departures: Vec::new(),
            pieces: Vec::new(),
            lateness: LatenessMeter::default(),
            refused: BTreeMap::new(),
        })
    }

    pub fn run(
        mut self,
        controls: &Controls,
        mut priority: Priority,
        ready: impl FnOnce(),
    ) -> Result<Carried> {
        sys::keep_freed_memory();
        ready();
        let (mut zero, mut read_at, mut woken) = (None, Time::ZERO, Woken::ToRead);
        while !controls.stop.load(Ordering::Acquire) {
            if zero.is_none()
                && let nanos @ 1.. = controls.zero.load(Ordering::Acquire)
            {
                self.links
                    .network
                    .start(*zero.insert(Time::from_nanos(nanos)));
            }

            let mut emptied = true;
            if std::mem::replace(&mut woken, Woken::ToRead) == Woken::ToRead
                || self.links.network.has_hops_ahead()
            {
                read_at = sys::now();
                emptied = self.read(read_at);
                // With frames still unread, the links must not be moved past them.
                if emptied {
                    self.links.network.advance(read_at);
                }
            }
            priority.review(read_at);
            let all_sent = self.send(zero);
            controls.longest_transit.store(
                self.links.network.longest_transit().as_nanos() as u64,
                Ordering::Relaxed,
            );
            if emptied && all_sent {
                let due_after = |time| self.links.network.time_after(time);
                woken = self
                    .pacer
                    .wait(read_at, due_after, &self.rings, &controls.bell)?;
            }
        }
        self.close()
    }

    /// Says whether the rings were emptied.
    fn read(&mut self, now: Time) -> bool {
        // The wall clock is slewed with the other, so the offset moves only when someone sets the time.
        if (sys::wall_clock().as_nanos() as i64 - now.as_nanos() as i64 - self.links.clock_offset)
            .abs()
            > 20_000
        {
            self.links.clock_offset = sys::wall_clock_offset();
        }
        let mut bytes = 0;
        for _ in 0..TURN {
            let heads = self
                .rings
                .iter()
                .enumerate()
                .filter_map(|(ring, frames)| Some((ring, frames.peek()?)));
            let Some((ring, arrival)) = heads.min_by_key(|(_, arrival)| arrival.stamped) else {
                return true;
            };
            let stamped = Time::from_nanos(
                arrival
                    .stamped
                    .as_nanos()
                    .saturating_add_signed(-self.links.clock_offset),
            );
            // A frame stamped before the wall clock was set back would seem to come from the future.
            let stamped = if stamped > now + LONGEST_TURN {
                stamped.min(sys::now())
            } else {
                stamped
            };
            self.pacer.heard(stamped);
            match (hub_side_of(arrival.interface), arrival.bytes) {
                (Some(from), Some(frame)) => self.links.admit(stamped, from, Frame(frame)),
                (Some(_), None) => self.links.network.ledger.turn_away(Cause::Kernel, 1),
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

    /// Says whether all that was due has gone.
    fn send(&mut self, zero: Option<Time>) -> bool {
        let now = sys::now();
        let all = self.collect(now);
        if self.departures.is_empty() {
            return true;
        }
        let pieces = |departure: &Departure| match departure
            .segments
            .clone()
            .zip(Frame(&departure.frame).batch())
        {
            Some((segments, batch)) => batch.cut(segments),
            None => (Headers::new(), 0..departure.frame.len()),
        };
        self.pieces.clear();
        self.pieces.extend(self.departures.iter().map(pieces));
        let frames = self
            .departures
            .iter()
            .zip(&self.pieces)
            .map(|(departure, (head, body))| Outgoing {
                interface: hub_interface(departure.to),
                ether_type: Frame(&departure.frame).ether_type(),
                pieces: [head, &departure.frame[body.clone()]],
            });
        self.sender.send(&self.rings[0], frames, |place| {
            let departure = &self.departures[place];
            *self.refused.entry(departure.to).or_default() += departure.packets;
        });
        self.pacer.sent(now, self.departures.len());
        // A batch takes time to send; each frame is charged its place in it.
        let (took, count) = (sys::now() - now, self.departures.len() as u32);
        for ((departure, (head, body)), place) in
            self.departures.drain(..).zip(&self.pieces).zip(1..)
        {
            let left_at = now + took * place / count;
            if zero.is_some_and(|zero| zero <= departure.due) {
                self.lateness.add(departure.due, left_at, departure.packets);
            }
            // The host may answer before the batch has gone, so the capture takes the time at which it began.
            self.links.record(departure.to, now, || {
                [head, &departure.frame[body.clone()]].concat()
            });
        }
        all
    }

    fn collect(&mut self, now: Time) -> bool {
        let whole = |to, frame, due, packets| Departure {
            to,
            frame,
            segments: None,
            due,
            packets,
        };
        self.departures.extend(
            self.links
                .icmp_errors
                .drain(..)
                .map(|(to, frame)| whole(to, frame.into(), now, 0)),
        );
        let mut bytes = 0;
        while self.departures.len() < TURN && bytes < TURN_BYTES {
            let Some((due, packet)) = self.links.network.take_arrival(now) else {
                return true;
            };
            let Payload { frame, segment } = packet.content;
            bytes += packet.size as usize;
            match (
                segment.map(usize::from),
                packet.corruption,
                self.departures.last_mut(),
            ) {
                (_, Some(draw), _) => {
                    let mut alone = single(Frame(&frame), segment);
                    frame::corrupt(&mut alone, draw);
                    self.departures.push(whole(packet.to, alone.into(), due, 1));
                }
                (
                    Some(segment),
                    _,
                    Some(Departure {
                        to,
                        frame: last,
                        segments: Some(run),
                        packets,
                        ..
                    }),
                ) if *to == packet.to
                    && run.end == segment
                    && Rc::ptr_eq(last, &frame)
                    && self.links.capture.is_none() =>
                {
                    (run.end, *packets) = (segment + 1, *packets + 1);
                }
                (segment, ..) => {
                    self.departures.push(Departure {
                        segments: segment.map(|it| it..it + 1),
                        ..whole(packet.to, frame, due, 1)
                    });
                }
            }
        }
        false
    }

    fn close(mut self) -> Result<Carried> {
        // What was overdue at the end counts as late too, or a stall then would go unseen.
        while !self.read(sys::now()) {}
        let now = sys::now();
        if let Some(due) = self.links.network.next_time().filter(|&due| due < now) {
            self.lateness.add(due, now, 1);
        }
        for ring in &self.rings {
            self.links
                .network
                .ledger
                .turn_away(Cause::RingFull, ring.take_drops()?);
        }

        let mut notes = Vec::new();
        if let Some(capture) = self.links.capture {
            notes.extend(capture.finish()?);
        }
        if let Some(Stray { from, to }) = self.links.first_stray {
            notes.push(format!(
                "{} sent packets to {to}, an address that no host has; they were dropped",
                self.links.names[from]
            ));
        }

        let mean_transit = self.links.network.mean_transit();
        let (ledger, links) = self.links.network.close(&self.links.names);
        sys::close_without_waiting(self.rings);
        Ok(Carried {
            ledger,
            links,
            refused: self.refused,
            lateness: self.lateness.finish(),
            mean_transit,
            notes,
        })
    }
}

impl Links {
    fn record(&self, host: Host, time: Time, frame: impl FnOnce() -> Vec<u8>) {
        if let Some(capture) = &self.capture {
            capture.add(
                host,
                Time::from_nanos(time.as_nanos().saturating_add_signed(self.clock_offset)),
                frame(),
            );
        }
    }

    fn admit(&mut self, now: Time, from: Host, frame: Frame) {
        let Some(destination) = frame.destination() else {
            return;
        };
        let to = match address::destination(destination, self.names.len()) {
            Destination::Host(to) if to != from => Some(to),
            Destination::Everyone => None,
            _ => {
                self.first_stray.get_or_insert(Stray {
                    from,
                    to: destination,
                });
                return self.network.ledger.turn_away(Cause::NoSuchHost, 1);
            }
        };
        let (mtu, plain) = to.map_or((u32::MAX, false), |to| self.network.limits(now, from, to));

        let mut bytes: Rc<[u8]> = frame.0.into();
        frame::address_to(Rc::get_mut(&mut bytes).expect("nothing shares it yet"), to);

        let Some(batch) = frame.batch().filter(|_| !plain || self.capture.is_some()) else {
            return self.offer(
                now,
                from,
                to,
                if plain { u32::MAX } else { mtu },
                frame.ip_size(),
                Payload {
                    frame: bytes,
                    segment: None,
                },
            );
        };
        for segment in 0..batch.segments() {
            self.offer(
                now,
                from,
                to,
                mtu,
                batch.ip_size(segment),
                Payload {
                    frame: bytes.clone(),
                    segment: Some(segment as u16),
                },
            );
        }
    }

    /// Without a receiver it goes to everyone.
    fn offer(
        &mut self,
        now: Time,
        from: Host,
        to: Option<Host>,
        mtu: u32,
        size: u32,
        payload: Payload,
    ) {
        let alone = || single(Frame(&payload.frame), payload.segment);
        self.record(from, now, alone);
        let Some(to) = to else {
            return self.network.broadcast(now, from, size, &payload);
        };
        if size <= mtu {
            return self.network.send(now, from, to, size, payload);
        }
        let Some(fragments) = too_big::fragments(alone(), mtu) else {
            self.network.ledger.turn_away(Cause::TooBig, 1);
            if payload.segment.is_none_or(|segment| segment == 0) {
                self.icmp_errors
                    .push((from, too_big::icmp_error(Frame(&alone()), from, mtu)));
            }
            return;
        };
        for fragment in fragments {
            self.network.send(
                now,
                from,
                to,
                Frame(&fragment).ip_size(),
                Payload {
                    frame: fragment.into(),
                    segment: None,
                },
            );
        }
    }
}

/// A frame or one of its segments, standing alone.
fn single(frame: Frame, segment: Option<u16>) -> Vec<u8> {
    match segment.map(usize::from).zip(frame.batch()) {
        Some((segment, batch)) => {
            let (head, body) = batch.cut(segment..segment + 1);
            [&head, &frame.0[body]].concat()
        }
        None => frame.0.to_vec(),
    }
}
