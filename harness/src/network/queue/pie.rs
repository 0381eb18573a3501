//! PIE, by RFC 8033. Of its options it takes those that Linux does: delay from timestamps, ECN below a
//! probability of 10% (5.1), derandomisation (5.4) and the cap on each step (5.5).

use std::time::Duration;

use laglab_node::Time;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::{Aqm, Backlog, Cause, Fifo, Signals, Waiting};

/// The controller's gains, in Hz.
const ALPHA: f64 = 0.125;
const BETA: f64 = 1.25;
/// Below each of these probabilities, a step is divided by this much.
const GENTLER_STEPS: [(f64, f64); 6] = [
    (1e-6, 2048.0),
    (1e-5, 512.0),
    (1e-4, 128.0),
    (1e-3, 32.0),
    (1e-2, 8.0),
    (1e-1, 2.0),
];
/// From this probability on, steps are capped and packets are dropped even if they could be marked.
const HEAVY: f64 = 0.1;
const LARGEST_HEAVY_STEP: f64 = 0.02;
/// Each update while the queue stays empty leaves this share of the probability.
const IDLE_DECAY: f64 = 0.98;
/// Below this probability, a queue under half the target is spared.
const SPARING: f64 = 0.2;
const BURST_ALLOWANCE: Duration = Duration::from_millis(150);
/// No drop comes before the probabilities since the last add up to the first of these, and one must by the second.
const LEAST_ACCUMULATED: f64 = 0.85;
const MOST_ACCUMULATED: f64 = 8.5;

pub struct Pie<P> {
    aqm: Aqm,
    mtu: u64,
    fifo: Fifo<P>,
    rng: Xoshiro256PlusPlus,
    probability: f64,
    accumulated: f64,
    burst_allowance: Duration,
    /// Of the last packet to leave, and what that was at the last update.
    delay: Duration,
    old_delay: Duration,
    update_at: Time,
}

impl<P> Pie<P> {
    pub fn new(aqm: Aqm, mtu: u32, seed: u64, now: Time) -> Self {
        Self {
            aqm,
            mtu: mtu.into(),
            fifo: Fifo::default(),
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            probability: 0.0,
            accumulated: 0.0,
            burst_allowance: BURST_ALLOWANCE,
            delay: Duration::ZERO,
            old_delay: Duration::ZERO,
            update_at: now + aqm.interval,
        }
    }

    pub fn backlog(&self) -> Backlog {
        self.fifo.backlog()
    }

    pub fn enqueue(&mut self, mut waiting: Waiting<P>, signals: &mut Signals<P>) {
        self.catch_up(waiting.since);

        if self.drops_early() {
            self.accumulated = 0.0;
            let may_mark = self.aqm.ecn && self.probability <= HEAVY;
            if !(may_mark && signals.mark(&mut waiting)) {
                return signals.drop(waiting, Cause::Pie);
            }
        }
        self.fifo.push(waiting);
    }

    pub fn dequeue(&mut self, now: Time) -> Option<Waiting<P>> {
        self.catch_up(now);

        let head = self.fifo.pop();
        self.delay = match &head {
            Some(head) if self.fifo.backlog().packets > 0 => now - head.since,
            _ => Duration::ZERO,
        };
        head
    }

    pub fn drain(&mut self) -> Vec<Waiting<P>> {
        self.fifo.drain().collect()
    }

    fn drops_early(&mut self) -> bool {
        let is_calm = self.old_delay < self.aqm.target / 2 && self.probability < SPARING;
        let is_short = self.fifo.backlog().bytes <= 2 * self.mtu;
        if !self.burst_allowance.is_zero() || is_calm || is_short {
            return false;
        }

        self.accumulated = if self.probability > 0.0 {
            self.accumulated + self.probability
        } else {
            0.0
        };
        match self.accumulated {
            ..LEAST_ACCUMULATED => false,
            MOST_ACCUMULATED.. => true,
            _ => self.rng.random_bool(self.probability),
        }
    }

    /// Makes the updates that a timer would have made by now. Nothing that they read changes between packets.
    fn catch_up(&mut self, now: Time) {
        while self.update_at <= now {
            self.update();

            let is_at_rest = self.probability == 0.0 && self.delay.is_zero();
            self.update_at = if is_at_rest && self.burst_allowance == BURST_ALLOWANCE {
                self.update_at.next_after(now, self.aqm.interval)
            } else {
                self.update_at + self.aqm.interval
            };
        }
    }

    fn update(&mut self) {
        let delay_s = self.delay.as_secs_f64();
        let mut step = ALPHA * (delay_s - self.aqm.target.as_secs_f64())
            + BETA * (delay_s - self.old_delay.as_secs_f64());
        match GENTLER_STEPS.iter().find(|it| self.probability < it.0) {
            Some((_, divisor)) => step /= divisor,
            None => step = step.min(LARGEST_HEAVY_STEP),
        }

        self.probability = (self.probability + step).clamp(0.0, 1.0);
        if self.delay.is_zero() && self.old_delay.is_zero() {
            self.probability *= IDLE_DECAY;
        }

        let is_low = self.delay.max(self.old_delay) < self.aqm.target / 2;
        self.burst_allowance = if self.probability == 0.0 && is_low {
            BURST_ALLOWANCE
        } else {
            self.burst_allowance.saturating_sub(self.aqm.interval)
        };
        self.old_delay = self.delay;
    }
}
