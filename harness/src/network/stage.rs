//! One link in operation. The order is Dummynet's: loss, queue, rate, delay.

use std::sync::Arc;
use std::time::Duration;

use laglab_node::Time;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, StandardNormal};

use super::queue::Queue;
use super::{Cause, JitterShape, Link, Patch, Spells, Trace, Usage};

pub struct Stage {
    pub link: Link,
    pub plain: bool,
    pub usage: Usage,
    seed: u64,
    /// Made when first needed: most links of a large mesh never draw.
    rng: Option<Box<ChaCha8Rng>>,
    losing: Option<bool>,
    weather: Weather,
    queue: Queue,
    trace_origin: Time,
    /// What events have set since the trace began, which then wins over the trace.
    overrides: Overrides,
    last_exit: Time,
}

#[derive(Default)]
struct Overrides {
    delay: bool,
    loss: bool,
    rate: bool,
}

/// Spells follow the clock and their own generator, so that every mode meets the same ones.
struct Weather {
    seed: u64,
    current: Option<(Box<ChaCha8Rng>, bool, Time)>,
    origin: Time,
}

impl Weather {
    fn is_bad(&mut self, now: Time, spells: &Spells) -> bool {
        let length = |rng: &mut ChaCha8Rng, bad| {
            if bad { spells.bad } else { spells.good }.mul_f64(rng.sample(Exp1))
        };
        let (rng, bad, until) = self.current.get_or_insert_with(|| {
            let mut rng = Box::new(ChaCha8Rng::seed_from_u64(self.seed));
            let bad = rng.random_bool(spells.bad.div_duration_f64(spells.good + spells.bad));
            let until = self.origin + length(&mut rng, bad);
            (rng, bad, until)
        });
        while *until <= now {
            *bad = !*bad;
            *until += length(rng, *bad);
        }
        *bad
    }
}

impl Stage {
    pub fn new(link: Link, seed: u64, weather_seed: u64, zero: Time) -> Self {
        let (usage, rng, losing, queue, overrides) = Default::default();
        let weather = Weather {
            seed: weather_seed,
            current: None,
            origin: zero,
        };
        Self {
            link,
            plain: link.is_plain(),
            usage,
            seed,
            rng,
            losing,
            weather,
            queue,
            trace_origin: zero,
            overrides,
            last_exit: zero,
        }
    }

    pub fn change(&mut self, now: Time, patch: &Patch) {
        let before = self.link;
        self.link = before.patched(patch);
        self.plain = self.link.is_plain();
        if self.link.spells != before.spells {
            (self.weather.current, self.weather.origin) = (None, now);
        }
        if patch.trace.is_some() {
            (self.trace_origin, self.overrides) = (now, Overrides::default());
            self.queue.rewind();
        } else {
            // No loss is also what a blackout ends with, and then the trace's own loss is wanted back.
            self.overrides.loss = patch.loss.map_or(self.overrides.loss, |loss| loss > 0.0);
            self.overrides.delay |= patch.delay.is_some();
            self.overrides.rate |= patch.rate.is_some();
        }
    }

    fn rng(&mut self) -> &mut ChaCha8Rng {
        self.rng
            .get_or_insert_with(|| Box::new(ChaCha8Rng::seed_from_u64(self.seed)))
    }

    pub fn happens(&mut self, chance: f64) -> bool {
        chance > 0.0 && self.rng().random_bool(chance)
    }

    pub fn draw(&mut self) -> u32 {
        self.rng().random()
    }

    /// The delay and loss in force, before any chance.
    pub fn setting(&self, now: Time, traces: &[Arc<Trace>]) -> (Duration, f64) {
        let traced = self
            .link
            .trace
            .map(|trace| traces[trace].state((now - self.trace_origin).as_nanos() as u64));
        let (delay, loss) = traced.unwrap_or_default();
        let (delay, loss) = (
            delay.filter(|_| !self.overrides.delay),
            loss.filter(|_| !self.overrides.loss),
        );
        (
            delay.unwrap_or(self.link.delay),
            loss.unwrap_or(self.link.loss),
        )
    }

    /// The trace that limits the rate, if one does.
    fn pacing<'a>(&self, traces: &'a [Arc<Trace>]) -> Option<&'a Trace> {
        Some(&*traces[self.link.trace?])
            .filter(|trace| !self.overrides.rate && trace.mean_rate().is_some())
    }

    /// How long a lone small packet would wait for a trace to let it through.
    pub fn outage(&self, now: Time, traces: &[Arc<Trace>]) -> Duration {
        let start = (now - self.trace_origin).as_nanos() as u64;
        let trace = self.pacing(traces);
        Duration::from_nanos(trace.map_or(0, |trace| {
            trace.finish(&mut Default::default(), start, 1) - start
        }))
    }

    /// When a packet that enters at `now` comes out.
    pub fn pass(&mut self, now: Time, size: u32, traces: &[Arc<Trace>]) -> Result<Time, Cause> {
        if self.plain {
            self.last_exit = self.last_exit.max(now + self.link.delay);
            return Ok(self.last_exit);
        }
        let (mut delay, loss) = self.setting(now, traces);
        let spell = self
            .link
            .spells
            .filter(|spells| self.weather.is_bad(now, spells));
        if self.loses(loss) || spell.is_some_and(|spell| self.happens(spell.loss)) {
            return Err(Cause::Loss);
        }
        let trace = self.pacing(traces).map(|trace| (trace, self.trace_origin));
        let (turn, sent) = self.queue.admit(now, size, &self.link, trace)?;
        self.usage.waited(turn - now);
        if self.happens(self.link.reorder) {
            return Ok(sent);
        }
        delay += spell.map_or(Duration::ZERO, |spell| spell.delay);
        let exit = sent + self.jittered(delay);
        self.last_exit = self.last_exit.max(exit);
        Ok(if self.link.keep_order {
            self.last_exit
        } else {
            exit
        })
    }

    fn loses(&mut self, loss: f64) -> bool {
        let chance = match ((Link { loss, ..self.link }).gilbert(), self.losing) {
            (Some((_, leave)), Some(true)) => 1.0 - leave,
            (Some((enter, _)), Some(false)) => enter,
            _ => loss,
        };
        let lost = self.happens(chance);
        self.losing = Some(lost);
        lost
    }

    fn jittered(&mut self, delay: Duration) -> Duration {
        if self.link.jitter.is_zero() {
            return delay;
        }
        let (shape, jitter) = (self.link.jitter_shape, self.link.jitter.as_secs_f64());
        let rng = self.rng();
        let e = std::f64::consts::E;
        // Each has mean 0 and standard deviation 1.
        let deviation = match shape {
            JitterShape::Uniform => rng.random_range(-1.0..1.0) * 3_f64.sqrt(),
            JitterShape::Normal => rng.sample(StandardNormal),
            JitterShape::LongTail => {
                (rng.sample::<f64, _>(StandardNormal).exp() - e.sqrt()) / (e * e - e).sqrt()
            }
        };
        Duration::from_secs_f64((delay.as_secs_f64() + jitter * deviation).max(0.0))
    }
}
