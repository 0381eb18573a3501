//! One station's part in the distributed coordination function: what it hears, and when it may send.

use std::collections::VecDeque;
use std::time::Duration;

use laglab_node::Time;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::Standard;
use super::signal::{Level, Power, SENSED};
use super::standard::WIDEST_WINDOW;
use crate::network::{Cause, Packet};

/// What waits for the air.
pub struct Frame<P> {
    /// One, or a broadcast's copies. A packet leaves once it has arrived, though its sender may not know and go on trying.
    pub packets: Vec<Packet<P>>,
    pub address: Address,
    pub bytes: u32,
    pub since: Time,
    /// When its packet was sent.
    pub entered: Time,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Address {
    Station(crate::network::Host),
    /// With the number that all its copies have.
    Broadcast(u32),
}

/// What became of a broadcast at each host.
pub struct PastBroadcast {
    pub number: u32,
    pub losses: Vec<Option<Cause>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Activity {
    Contending,
    Sending,
    AwaitingAck,
}

/// The one frame that a receiver is locked on to.
#[derive(Clone, Copy)]
pub struct Reception {
    pub transmission: u64,
    pub began: Time,
    pub level: Level,
    pub interference: Power,
    /// Another frame covered its preamble, so the station knows only that the air is busy.
    pub is_garbled: bool,
}

impl Reception {
    /// Whether the station knows that a frame is coming, and so stays with it.
    pub fn is_detected(&self) -> bool {
        self.level.power >= SENSED && !self.is_garbled
    }
}

pub struct Station<P> {
    pub queue: VecDeque<Frame<P>>,
    /// Of the first frame in the queue.
    pub failures: u32,
    pub past_broadcasts: VecDeque<PastBroadcast>,
    pub reception: Option<Reception>,
    /// Why it neither sends nor receives, while its host has crashed or its interface is down.
    pub outage: Option<Cause>,

    standard: Standard,
    rng: Xoshiro256PlusPlus,
    activity: Activity,
    /// Of all the others' frames on the air.
    power: Power,
    /// It takes the air for busy until then, to leave room for an acknowledgement that it may not hear.
    deferring_until: Time,
    /// What is left of its backoff, and while the air is free, the time from which that counts.
    slots: u32,
    counting_from: Option<Time>,
}

impl<P> Station<P> {
    pub fn new(standard: Standard, seed: u64, now: Time) -> Self {
        Self {
            queue: VecDeque::new(),
            failures: 0,
            past_broadcasts: VecDeque::new(),
            reception: None,
            outage: None,

            standard,
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            activity: Activity::Contending,
            power: 0,
            deferring_until: now,
            slots: 0,
            counting_from: Some(now),
        }
    }

    pub fn reseed(&mut self, seed: u64) {
        self.rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    }

    pub fn draw(&mut self) -> f64 {
        self.rng.random()
    }

    /// A frame that finds the air free and the backoff over goes at once.
    pub fn enqueue(&mut self, now: Time, frame: Frame<P>) {
        let is_busy = self.counting_from.is_none() || now < self.deferring_until;
        if self.queue.is_empty() && self.slots == 0 && is_busy {
            self.back_off();
        }
        self.queue.push_back(frame);
    }

    /// When it will send, if the air stays free.
    pub fn turn(&self) -> Option<Time> {
        let since = self.queue.front()?.since;
        Some(since.max(self.counting_from? + self.standard.slot() * self.slots))
    }

    /// It follows every attempt, even if no other frame waits.
    pub fn back_off(&mut self) {
        let doublings = self.failures.min(WIDEST_WINDOW.ilog2());
        let window = (self.standard.narrowest_window() << doublings).min(WIDEST_WINDOW);
        self.slots = self.rng.random_range(0..window);
    }

    pub fn set_activity(&mut self, now: Time, activity: Activity) {
        self.activity = activity;
        if activity == Activity::Sending {
            self.reception = None;
        }
        self.review(now);
    }

    pub fn defer(&mut self, now: Time, span: Duration) {
        self.freeze(now);
        self.deferring_until = now + span;
        self.review(now);
    }

    /// It notices another's frame, which began a moment ago.
    pub fn hear(&mut self, now: Time, transmission: u64, began: Time, level: Level) {
        let others = self.power;
        self.power += level.power;
        self.review(now);
        if self.activity == Activity::Sending {
            return;
        }

        if let Some(present) = &mut self.reception {
            let interference = self.power - present.level.power;
            present.interference = present.interference.max(interference);
            present.is_garbled |= began - present.began <= self.standard.sensing_time()
                && !present.level.stands_out_from(interference);
            if present.is_detected() || present.level.power >= level.power {
                return;
            }
        }

        self.reception = Some(Reception {
            transmission,
            began,
            level,
            interference: others,
            is_garbled: !level.stands_out_from(others),
        });
    }

    /// Another's frame ends. It gives the frame's reception, if it was locked on to it.
    pub fn stop_hearing(
        &mut self,
        now: Time,
        transmission: u64,
        level: Level,
    ) -> Option<Reception> {
        self.power -= level.power;
        self.review(now);
        self.reception.take_if(|it| it.transmission == transmission)
    }

    /// The backoff counts only while the air is free, and from DIFS after it became so.
    fn review(&mut self, now: Time) {
        if self.activity != Activity::Contending || self.power >= SENSED {
            self.freeze(now);
        } else if self.counting_from.is_none() {
            self.counting_from = Some(now.max(self.deferring_until) + self.standard.difs());
        }
    }

    fn freeze(&mut self, now: Time) {
        if let Some(from) = self.counting_from.take() {
            let passed = (now - from).as_nanos() as u64 / self.standard.slot().as_nanos() as u64;
            self.slots -= passed.min(self.slots.into()) as u32;
        }
    }
}
