//! The coupled dual queue of RFC 9332, appendix A. Like Linux, it marks the low-latency queue by a step and not a
//! ramp, and shares the link between the two queues by weighted round robin.

use std::time::Duration;

use laglab_node::Time;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::{Aqm, Backlog, Cause, Fifo, Signals, Waiting};
use crate::network::Ecn;

/// The controller's gains, in Hz.
const ALPHA: f64 = 0.16;
const BETA: f64 = 3.2;
/// Scalable packets are marked with this many times the base probability, and classic ones with its square.
const COUPLING: f64 = 2.0;
/// The link's shares while both queues hold packets, in percent.
const CLASSIC_WEIGHT: i64 = 10;
const SCALABLE_WEIGHT: i64 = 90;

pub struct DualPi2<P> {
    aqm: Aqm,
    mtu: u32,
    classic: Fifo<P>,
    scalable: Fifo<P>,
    rng: Xoshiro256PlusPlus,
    /// The RFC's p'.
    probability: f64,
    old_delay: Duration,
    update_at: Time,
    /// The classic queue goes next when this is positive.
    classic_credit: i64,
}

fn is_scalable<P>(waiting: &Waiting<P>) -> bool {
    matches!(
        waiting.packet.datagram.header.ecn,
        Ecn::Scalable | Ecn::Congested
    )
}

impl<P> DualPi2<P> {
    pub fn new(aqm: Aqm, mtu: u32, seed: u64, now: Time) -> Self {
        Self {
            aqm,
            mtu,
            classic: Fifo::default(),
            scalable: Fifo::default(),
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            probability: 0.0,
            old_delay: Duration::ZERO,
            update_at: now + aqm.interval,
            classic_credit: Self::first_credit(mtu),
        }
    }

    fn first_credit(mtu: u32) -> i64 {
        i64::from(mtu) * (CLASSIC_WEIGHT - SCALABLE_WEIGHT)
    }

    pub fn backlog(&self) -> Backlog {
        let (classic, scalable) = (self.classic.backlog(), self.scalable.backlog());
        Backlog {
            packets: classic.packets + scalable.packets,
            bytes: classic.bytes + scalable.bytes,
        }
    }

    pub fn enqueue(&mut self, waiting: Waiting<P>) {
        self.catch_up(waiting.since);

        if is_scalable(&waiting) {
            self.scalable.push(waiting);
        } else {
            self.classic.push(waiting);
        }
    }

    pub fn dequeue(&mut self, now: Time, signals: &mut Signals<P>) -> Option<Waiting<P>> {
        self.catch_up(now);

        loop {
            let has_classic = self.classic.backlog().packets > 0;
            let has_scalable = self.scalable.backlog().packets > 0;
            let takes_scalable = has_scalable && !(has_classic && self.classic_credit > 0);
            let (fifo, weight) = if takes_scalable {
                (&mut self.scalable, CLASSIC_WEIGHT)
            } else {
                (&mut self.classic, -SCALABLE_WEIGHT)
            };
            let Some(mut head) = fifo.pop() else {
                self.classic_credit = Self::first_credit(self.mtu);
                return None;
            };

            if !self.survives(now, &mut head, signals) {
                signals.drop(head, Cause::DualPi2);
                continue;
            }
            if has_classic && has_scalable {
                self.classic_credit += weight * i64::from(head.packet.bytes());
            }
            return Some(head);
        }
    }

    pub fn drain(&mut self) -> Vec<Waiting<P>> {
        self.classic.drain().chain(self.scalable.drain()).collect()
    }

    /// Marks the packet if that is its lot, and says whether it goes on.
    fn survives(&mut self, now: Time, head: &mut Waiting<P>, signals: &mut Signals<P>) -> bool {
        let is_short = self.backlog().bytes < 2 * u64::from(self.mtu);
        let probability = if is_short { 0.0 } else { self.probability };
        let coupled = probability * COUPLING;
        let is_hit_as_classic = self.rng.random_bool(probability * probability);

        // Once marks can say no more, both queues drop alike.
        if coupled >= 1.0 && is_hit_as_classic {
            return false;
        }
        if !is_scalable(head) {
            return !is_hit_as_classic || signals.mark(head);
        }

        // A lone packet is spared, since on a slow link it waits this long for the one being sent.
        let is_over_step =
            now - head.since > self.aqm.threshold && self.scalable.backlog().packets > 0;
        if is_over_step || self.rng.random_bool(coupled.min(1.0)) {
            signals.mark(head);
        }
        true
    }

    /// Makes the updates that a timer would have made by now. The queues' heads do not change between packets.
    fn catch_up(&mut self, now: Time) {
        let oldest = Time::earliest([self.classic.head_since(), self.scalable.head_since()]);

        while self.update_at <= now {
            let delay = oldest.map_or(Duration::ZERO, |since| self.update_at - since);
            let delay_s = delay.as_secs_f64();
            let step = ALPHA * (delay_s - self.aqm.target.as_secs_f64())
                + BETA * (delay_s - self.old_delay.as_secs_f64());
            self.probability = (self.probability + step).clamp(0.0, 1.0);
            self.old_delay = delay;

            self.update_at = if oldest.is_none() && self.probability == 0.0 {
                self.update_at.next_after(now, self.aqm.interval)
            } else {
                self.update_at + self.aqm.interval
            };
        }
    }
}
