//! How strongly each host hears each other, and whether a frame gets through.

use std::f64::consts::FRAC_PI_2;
use std::sync::Arc;
use std::time::Duration;

use laglab_node::{Time, derive_seed};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use super::Radio;
use super::standard::DataRate;
use crate::network::{Cause, Host};

/// Free-space loss at one metre and 2.4 GHz.
const LOSS_AT_1M_DB: f64 = 40.05;
/// Thermal noise in 20 MHz, and a noise figure of 6 dB.
const NOISE_DBM: f64 = -95.0;
/// Sensitivity is the level at which 8% of frames fail.
const ODDS_AT_SENSITIVITY: f64 = 0.92 / 0.08;
/// Fast fading, which differs from one retry to the next.
const FADING_DB: f64 = 2.0;
const FADING_SECONDS: f64 = 0.01;
/// With this margin, fewer than one frame in a billion would fail.
const SURE_MARGIN_DB: f64 = 22.0;
/// Levels are worked out again this often, or 20 times in each `shadowing_time`.
const LEVELS_LAST: Duration = Duration::from_millis(10);

/// In millionths of the noise. Being whole, powers can be added and taken away again without error.
pub type Power = u64;
const NOISE: Power = 1_000_000;
/// A station senses what is 4 dB over the noise, which is the slowest rates' sensitivity.
pub const SENSED: Power = NOISE * 5 / 2;
/// A thousand signals this strong still add up within a `Power`.
const STRONGEST_DBM: f64 = 0.0;

#[derive(Clone, Copy)]
pub struct Level {
    pub dbm: f64,
    pub power: Power,
}

impl Level {
    fn of(dbm: f64) -> Self {
        let dbm = dbm.min(STRONGEST_DBM);
        let power = NOISE as f64 * 10_f64.powf((dbm - NOISE_DBM) / 10.0);
        Self {
            dbm,
            power: power as Power,
        }
    }

    /// Whether a preamble can be made out beside this much of other signals. It needs 4 dB.
    pub fn stands_out_from(self, others: Power) -> bool {
        self.power / 5 * 2 >= others
    }
}

/// A frame as one station has heard it.
#[derive(Clone, Copy)]
pub struct Heard {
    pub from: Host,
    pub by: Host,
    pub rate: DataRate,
    pub level: Level,
    /// The most that other frames added at any time.
    pub interference: Power,
}

/// A standard normal value that drifts smoothly, is new after each whole step, and depends on nothing but its arguments.
fn drift(seed: u64, steps: f64) -> f64 {
    let knot = |index: u64| {
        Xoshiro256PlusPlus::seed_from_u64(seed ^ index).sample::<f64, _>(StandardNormal)
    };
    let (rising, falling) = (steps.fract() * FRAC_PI_2).sin_cos();
    knot(steps as u64) * falling + knot(steps as u64 + 1) * rising
}

pub fn failure_chance(margin_db: f64) -> f64 {
    1.0 / (1.0 + ODDS_AT_SENSITIVITY * margin_db.exp())
}

/// It depends only on the time and the seed, so all modes meet the same channel.
pub struct Signals {
    seed: u64,
    zero: Time,
    /// For each sender, its levels at all hosts and the time that they are of.
    known: Vec<Option<(Duration, Arc<[Level]>)>>,
}

impl Signals {
    pub fn new(hosts: usize, seed: u64, zero: Time) -> Self {
        Self {
            seed: derive_seed(seed, "fading", 0),
            zero,
            known: vec![None; hosts],
        }
    }

    /// Both directions of a pair fade alike.
    fn pair_seed(&self, a: Host, b: Host) -> u64 {
        self.seed ^ (a.min(b) as u64) << 52 ^ (a.max(b) as u64) << 41
    }

    /// Without fast fading.
    pub fn dbm(&self, radio: &Radio, now: Time, from: Host, to: Host) -> f64 {
        let seconds = (now - self.zero).as_secs_f64();
        let a = radio.tracks[from.min(to)].at(seconds);
        let b = radio.tracks[from.max(to)].at(seconds);

        let distance_db = 10.0 * radio.exponent * a.distance(b).max(1.0).log10();
        let crossed = radio.walls.iter().filter(|wall| wall.blocks(a, b));
        let walls_db: f64 = crossed.map(|wall| wall.loss_db).sum();
        let steps = seconds / radio.shadowing_time.as_secs_f64();
        let shadow_db = radio.shadowing_db * drift(self.pair_seed(from, to), steps);

        radio.power_dbm - LOSS_AT_1M_DB - distance_db - walls_db + shadow_db
    }

    /// At each host.
    pub fn levels(&mut self, radio: &Radio, now: Time, from: Host) -> Arc<[Level]> {
        let step = LEVELS_LAST.min(radio.shadowing_time / 20).as_nanos() as u64;
        let time = Duration::from_nanos((now - self.zero).as_nanos() as u64 / step * step);
        if let Some((_, levels)) = self.known[from].as_ref().filter(|it| it.0 == time) {
            return levels.clone();
        }

        let level = |to| Level::of(self.dbm(radio, self.zero + time, from, to));
        let levels: Arc<[Level]> = (0..self.known.len()).map(level).collect();
        self.known[from] = Some((time, levels.clone()));
        levels
    }

    /// Why a frame is lost, if it is. It is a collision only if the frame would have got through alone.
    pub fn loss(&self, now: Time, heard: Heard, draw: impl FnOnce() -> f64) -> Option<Cause> {
        let margin_db = heard.level.dbm - heard.rate.sensitivity_dbm;
        if heard.interference == 0 && margin_db > SURE_MARGIN_DB {
            return None;
        }

        let steps = (now - self.zero).as_secs_f64() / FADING_SECONDS;
        let alone_db = margin_db + FADING_DB * drift(!self.pair_seed(heard.from, heard.by), steps);
        let raised_noise_db = 10.0 * (1.0 + heard.interference as f64 / NOISE as f64).log10();

        let draw = draw();
        if draw < failure_chance(alone_db) {
            Some(Cause::WeakSignal)
        } else if draw < failure_chance(alone_db - raised_noise_db) {
            Some(Cause::Collision)
        } else {
            None
        }
    }
}
