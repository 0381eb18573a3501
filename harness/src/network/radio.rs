//! 802.11b in ad-hoc mode: path loss, walls, fading, rates, retries and one shared medium.

use std::collections::{BTreeMap, VecDeque};
use std::f64::consts::FRAC_PI_2;
use std::time::Duration;

use laglab_node::{Point, Time, derive_seed};
use rand::rngs::{ChaCha8Rng, Xoshiro256PlusPlus};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use super::{Cause, Condition, Host, Track};

/// Free-space loss at one metre and 2.4 GHz.
const LOSS_AT_1M_DB: f64 = 40.05;
/// Mbit/s, and the sensitivity in dBm from one card's data sheet; the fastest first.
const RATES: [(f64, f64); 4] = [(11.0, -82.0), (5.5, -85.0), (2.0, -88.0), (1.0, -91.0)];
/// A rate is used only this far above its sensitivity.
const RATE_MARGIN_DB: f64 = 3.0;
/// Sensitivity is the level at which 8% of frames fail.
const ODDS_AT_SENSITIVITY: f64 = 0.92 / 0.08;
/// Fast fading, which differs from one retry to the next.
const FADING_DB: f64 = 2.0;
const FADING_SECONDS: f64 = 0.01;
const ATTEMPTS: u32 = 7;
const SLOT: Duration = Duration::from_micros(20);
/// DIFS, the long preamble, SIFS and an acknowledgement at 1 Mbit/s.
const FIXED_AIRTIME: Duration = Duration::from_micros(50 + 192 + 10 + 304);
/// MAC header, LLC and checksum.
const FRAMING_BYTES: u32 = 36;
const QUEUE_PACKETS: usize = 50;
/// The sample game's, with its headers.
const SMALL_PACKET: u32 = 76;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Wall {
    pub from: Point,
    pub to: Point,
    pub loss_db: f64,
}

impl Wall {
    fn blocks(&self, a: Point, b: Point) -> bool {
        let left = |p: Point, q: Point, r: Point| {
            (q.x - p.x) * (r.y - p.y) - (q.y - p.y) * (r.x - p.x) > 0.0
        };
        left(a, b, self.from) != left(a, b, self.to)
            && left(self.from, self.to, a) != left(self.from, self.to, b)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Radio {
    pub tracks: Vec<Track>,
    pub walls: Vec<Wall>,
    pub power_dbm: f64,
    pub exponent: f64,
    pub shadowing_db: f64,
    pub shadowing_time: Duration,
}

/// A standard normal value that drifts smoothly, is new after each whole step, and depends on nothing but its arguments.
fn drift(seed: u64, steps: f64) -> f64 {
    let knot = |index: u64| {
        Xoshiro256PlusPlus::seed_from_u64(seed ^ index).sample::<f64, _>(StandardNormal)
    };
    let (rising, falling) = (steps.fract() * FRAC_PI_2).sin_cos();
    knot(steps as u64) * falling + knot(steps as u64 + 1) * rising
}

/// One attempt's airtime at the rate that this signal allows, and that rate's sensitivity.
fn sending_at(signal: f64, size: u32) -> (Duration, f64) {
    let (mbit, sensitivity) = RATES
        .into_iter()
        .find(|rate| signal >= rate.1 + RATE_MARGIN_DB)
        .unwrap_or(RATES[3]);
    let airtime =
        FIXED_AIRTIME + Duration::from_secs_f64(f64::from((size + FRAMING_BYTES) * 8) / mbit / 1e6);
    (airtime, sensitivity)
}

fn failure_chance(margin_db: f64) -> f64 {
    1.0 / (1.0 + ODDS_AT_SENSITIVITY * margin_db.exp())
}

pub struct Medium {
    seed: u64,
    zero: Time,
    senders: Vec<Sender>,
    /// When the air is taken: each start with its end.
    booked: BTreeMap<Time, Time>,
}

struct Sender {
    rng: ChaCha8Rng,
    /// When it will be done with each packet that it holds.
    held: VecDeque<Time>,
}

impl Medium {
    pub fn new(hosts: usize, seed: u64, zero: Time) -> Self {
        let sender = |host| Sender {
            rng: ChaCha8Rng::seed_from_u64(derive_seed(seed, "radio", host)),
            held: [].into(),
        };
        let senders = (0..hosts as u64).map(sender).collect();
        Self {
            seed: derive_seed(seed, "fading", 0),
            zero,
            senders,
            booked: BTreeMap::new(),
        }
    }

    /// Both directions of a pair fade alike.
    fn pair_seed(&self, a: Host, b: Host) -> u64 {
        self.seed ^ (a.min(b) as u64) << 52 ^ (a.max(b) as u64) << 41
    }

    pub fn signal_dbm(&self, radio: &Radio, now: Time, from: Host, to: Host) -> f64 {
        let seconds = (now - self.zero).as_secs_f64();
        let (a, b) = (
            radio.tracks[from.min(to)].at(seconds),
            radio.tracks[from.max(to)].at(seconds),
        );
        let walls: f64 = radio
            .walls
            .iter()
            .filter(|wall| wall.blocks(a, b))
            .map(|wall| wall.loss_db)
            .sum();
        let shadow = radio.shadowing_db
            * drift(
                self.pair_seed(from, to),
                seconds / radio.shadowing_time.as_secs_f64(),
            );
        radio.power_dbm
            - LOSS_AT_1M_DB
            - 10.0 * radio.exponent * a.distance(b).max(1.0).log10()
            - walls
            + shadow
    }

    /// What a small packet would meet on idle air now: a first attempt's mean time, and the share that would run out of
    /// retries, leaving fast fading aside.
    pub fn condition(&self, radio: &Radio, now: Time, from: Host, to: Host) -> Condition {
        let signal = self.signal_dbm(radio, now, from, to);
        let (airtime, sensitivity) = sending_at(signal, SMALL_PACKET);
        Condition {
            delay: airtime + SLOT * 31 / 2,
            loss: failure_chance(signal - sensitivity).powi(ATTEMPTS as i32),
        }
    }

    /// When the packet's turn comes at its sender, and when it arrives.
    pub fn pass(
        &mut self,
        radio: &Radio,
        now: Time,
        from: Host,
        to: Host,
        size: u32,
    ) -> Result<(Time, Time), Cause> {
        while self
            .booked
            .first_entry()
            .filter(|first| *first.get() <= now)
            .map(|first| first.remove())
            .is_some()
        {}
        let held = &mut self.senders[from].held;
        while held.pop_front_if(|done| *done <= now).is_some() {}
        if held.len() >= QUEUE_PACKETS {
            return Err(Cause::QueueFull);
        }
        let turn = held.back().copied().unwrap_or(now);
        let signal = self.signal_dbm(radio, turn, from, to);
        let (airtime, sensitivity) = sending_at(signal, size);
        let mut time = turn;
        let arrived = (0..ATTEMPTS).any(|attempt| {
            let backoff = SLOT * self.senders[from].rng.random_range(0..32 << attempt.min(5));
            time = self.book(time + backoff, airtime);
            let fade = FADING_DB
                * drift(
                    !self.pair_seed(from, to),
                    (time - self.zero).as_secs_f64() / FADING_SECONDS,
                );
            !self.senders[from]
                .rng
                .random_bool(failure_chance(signal + fade - sensitivity))
        });
        self.senders[from].held.push_back(time);
        if arrived {
            Ok((turn, time))
        } else {
            Err(Cause::WeakSignal)
        }
    }

    /// Takes the first free stretch of air from `earliest` on, and returns its end.
    fn book(&mut self, earliest: Time, airtime: Duration) -> Time {
        let mut start = self
            .booked
            .range(..earliest)
            .next_back()
            .map_or(earliest, |(_, &end)| end.max(earliest));
        for (&taken, &end) in self.booked.range(earliest..) {
            if start + airtime <= taken {
                break;
            }
            start = end;
        }
        self.booked.insert(start, start + airtime);
        start + airtime
    }
}
