//! Jitter that keeps packets in order, with the same distribution at any packet rate.
//!
//! Independent draws cannot do that: a packet would wait for the slowest of those just before it. Here the delay is a
//! function of time that falls more slowly than the clock runs, so nobody is overtaken. It is the zig-zag process of
//! Bierkens, Fearnhead and Roberts (Annals of Statistics, 2019): it moves in straight lines, and turns at random so
//! that it spends time at each value in proportion to the density there. The two speeds do not alter that.
//!
//! Values and times here are in standard deviations.

use std::f64::consts::E;
use std::time::Duration;

use laglab_node::Time;
use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;
use rand_distr::{Exp1, StandardNormal};

use super::JitterShape;

/// They are fast enough for values eight deviations apart in time to be nearly independent. Falling at 1 would
/// deliver all packets of a descent at the same moment.
const RISING_SPEED: f64 = 8.0;
const FALLING_SPEED: f64 = 0.9;
/// A flat density turns the process only at its ends, which would be periodic. So it also turns by chance, after this
/// far on average.
const UNIFORM_FREE_PATH: f64 = 2.0;
/// After this long without a packet, a fresh draw is as good as following the process, and quicker.
const FORGOTTEN_AFTER: f64 = 64.0;
/// The normal falls below this once in a billion draws.
const NORMAL_FLOOR: f64 = -6.0;

fn uniform_end() -> f64 {
    3_f64.sqrt()
}

/// Brings a log-normal value, whose logarithm is standard normal, to mean 0 and deviation 1.
fn from_log_normal(value: f64) -> f64 {
    (value - E.sqrt()) / (E * E - E).sqrt()
}

fn to_log_normal(value: f64) -> f64 {
    value * (E * E - E).sqrt() + E.sqrt()
}

impl JitterShape {
    /// An independent value, with mean 0 and deviation 1.
    pub(super) fn draw(self, rng: &mut Xoshiro256PlusPlus) -> f64 {
        match self {
            Self::Uniform => rng.random_range(-1.0..1.0) * uniform_end(),
            Self::Normal => rng.sample(StandardNormal),
            Self::LongTail => from_log_normal(rng.sample::<f64, _>(StandardNormal).exp()),
        }
    }

    /// The lowest value to be reckoned with.
    pub(super) fn floor(self) -> f64 {
        match self {
            Self::Uniform => -uniform_end(),
            Self::Normal => NORMAL_FLOOR,
            Self::LongTail => from_log_normal(0.0),
        }
    }

    /// Where the process turns, if it moves from `value` in `direction`, which is 1 or -1.
    fn turning_point(self, value: f64, direction: f64, rng: &mut Xoshiro256PlusPlus) -> f64 {
        let draw: f64 = rng.sample(Exp1);
        // It turns once the logarithm of the density has fallen by the draw. That is -z² / 2 for a normal value z.
        let turn = |z: f64| direction * ((direction * z).max(0.0).powi(2) + 2.0 * draw).sqrt();

        match self {
            Self::Uniform => {
                (value + direction * draw * UNIFORM_FREE_PATH).clamp(-uniform_end(), uniform_end())
            }
            Self::Normal => turn(value),
            // The same holds for a log-normal x, with z = ln x + 1.
            Self::LongTail => {
                let z = to_log_normal(value).max(f64::MIN_POSITIVE).ln() + 1.0;
                from_log_normal((turn(z) - 1.0).exp())
            }
        }
    }
}

/// One link's process.
#[derive(Default)]
pub struct OrderedJitter(Option<Stretch>);

/// The line that the process is on, and where it last was.
struct Stretch {
    seen_at: Time,
    value: f64,
    is_rising: bool,
    end: f64,
}

impl Stretch {
    fn new(
        seen_at: Time,
        value: f64,
        is_rising: bool,
        shape: JitterShape,
        rng: &mut Xoshiro256PlusPlus,
    ) -> Self {
        let direction = if is_rising { 1.0 } else { -1.0 };
        Self {
            seen_at,
            value,
            is_rising,
            end: shape.turning_point(value, direction, rng),
        }
    }
}

impl OrderedJitter {
    /// The value for a packet at `now`.
    pub fn at(
        &mut self,
        now: Time,
        deviation: Duration,
        shape: JitterShape,
        rng: &mut Xoshiro256PlusPlus,
    ) -> f64 {
        let elapsed = |stretch: &Stretch| (now - stretch.seen_at).div_duration_f64(deviation);
        let Some(stretch) = self.0.as_mut().filter(|it| elapsed(it) < FORGOTTEN_AFTER) else {
            let value = shape.draw(rng);
            let is_rising = rng.random_bool(FALLING_SPEED / (RISING_SPEED + FALLING_SPEED));
            self.0 = Some(Stretch::new(now, value, is_rising, shape, rng));
            return value;
        };

        let mut left = elapsed(stretch);
        stretch.seen_at = stretch.seen_at.max(now);
        loop {
            let velocity = if stretch.is_rising {
                RISING_SPEED
            } else {
                -FALLING_SPEED
            };
            let to_end = (stretch.end - stretch.value) / velocity;
            if left < to_end {
                stretch.value += velocity * left;
                return stretch.value;
            }

            left -= to_end;
            *stretch = Stretch::new(stretch.seen_at, stretch.end, !stretch.is_rising, shape, rng);
        }
    }
}
