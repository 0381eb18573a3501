//! What a link could carry, what it did carry, and how long packets waited for it.

use std::ops::{AddAssign, Range};
use std::sync::Arc;
use std::time::Duration;

use laglab_node::Time;

use super::steps::Steps;
use super::{Bounds, Course};
use crate::distribution::Distribution;
use crate::network::Trace;
use crate::units::millis;

/// A link at which a packet has waited this long is a bottleneck.
pub const NOTABLE_WAIT_MS: f64 = 1.0;

/// What a link can carry, until it is next changed.
#[derive(Clone)]
pub enum Supply {
    Unlimited,
    /// Bits a second.
    Rate(f64),
    Trace {
        trace: Arc<Trace>,
        /// Where in the trace this begins, in ns.
        position: u64,
    },
}

#[derive(Clone, Copy, Default)]
struct LinkStep {
    bytes: u64,
    waited_ms: f32,
    packets: u32,
    dropped: u32,
}

impl AddAssign for LinkStep {
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.waited_ms += other.waited_ms;
        self.packets = self.packets.saturating_add(other.packets);
        self.dropped = self.dropped.saturating_add(other.dropped);
    }
}

/// Only a link that has had a limited rate or a queue has one.
#[derive(Default)]
pub struct LinkMeter {
    /// Each from its time until the next one's.
    supplies: Vec<(Time, Supply)>,
    /// Sent while the rate was limited.
    limited_bytes: u64,
    pub(in crate::network) waits_ms: Distribution,
    /// Of those that had their turn. It is worked out at the end.
    median_wait_ms: Option<f64>,
    /// Whether it has held packets up or run out of room.
    pub(in crate::network) is_bottleneck: bool,
    /// A large mesh follows a link over time only from when it proves a bottleneck.
    followed: Option<Followed>,
}

struct Followed {
    since: Time,
    steps: Steps<LinkStep>,
}

impl LinkMeter {
    pub fn follow_from(&mut self, since: Time) {
        self.followed.get_or_insert_with(|| Followed {
            since,
            steps: Steps::default(),
        });
    }

    pub fn supply_from(&mut self, now: Time, supply: Supply) {
        self.supplies.push((now, supply));
    }

    fn step(&mut self, bounds: Bounds, now: Time) -> Option<&mut LinkStep> {
        Some(self.followed.as_mut()?.steps.at(bounds.since_zero(now)?))
    }

    fn prove_bottleneck(&mut self, now: Time) {
        self.is_bottleneck = true;
        self.follow_from(now);
    }

    /// A packet's turn has come.
    pub fn wait(&mut self, bounds: Bounds, now: Time, waited: Duration) {
        let ms = millis(waited);
        if now >= bounds.from {
            self.waits_ms.add(ms);
        }
        if ms >= NOTABLE_WAIT_MS {
            self.prove_bottleneck(now);
        }
        if let Some(step) = self.step(bounds, now) {
            step.waited_ms += ms as f32;
            step.packets = step.packets.saturating_add(1);
        }
    }

    /// A packet's turn has not come by the end. It would have waited longer, so it counts only if it has outwaited most.
    pub fn leave_waiting(&mut self, bounds: Bounds, now: Time, waited: Duration) {
        let usual_ms = *self
            .median_wait_ms
            .get_or_insert_with(|| self.waits_ms.quantile(0.5).unwrap_or(0.0));
        if millis(waited) > usual_ms {
            self.wait(bounds, now, waited);
        }
    }

    /// A packet's last bit has left.
    pub fn send(&mut self, bounds: Bounds, now: Time, bytes: u32) {
        let is_limited = !matches!(self.supplies.last(), None | Some((_, Supply::Unlimited)));
        if is_limited && bounds.is_measured(now) {
            self.limited_bytes += u64::from(bytes);
        }
        if let Some(step) = self.step(bounds, now) {
            step.bytes += u64::from(bytes);
        }
    }

    /// Its queue or its policer has dropped a packet.
    pub fn overflow(&mut self, bounds: Bounds, now: Time) {
        self.prove_bottleneck(now);
        if let Some(step) = self.step(bounds, now) {
            step.dropped = step.dropped.saturating_add(1);
        }
    }

    /// The bits that it could have carried in the part of this time when its rate was limited, if there is one.
    fn capacity(&self, time: Range<Time>) -> Option<f64> {
        let after_start = self.supplies.partition_point(|it| it.0 <= time.start);
        let mut total = None;

        for (place, (since, supply)) in (0..).zip(&self.supplies).skip(after_start.max(1) - 1) {
            let next = self.supplies.get(place + 1).map(|(next, _)| *next);
            let from = time.start.max(*since);
            let until = next.map_or(time.end, |next| next.min(time.end));
            if from >= time.end {
                break;
            }

            let bits = match supply {
                Supply::Unlimited => continue,
                Supply::Rate(rate) => rate * (until - from).as_secs_f64(),
                Supply::Trace { trace, position } => {
                    let in_trace = |time: Time| position + (time - *since).as_nanos() as u64;
                    trace.bits_between(in_trace(from), in_trace(until))
                }
            };
            *total.get_or_insert(0.0) += bits;
        }
        total
    }

    pub(in crate::network) fn capacity_mbit(&self, bounds: Bounds) -> Option<f64> {
        let seconds = (bounds.until - bounds.from).as_secs_f64();
        let is_always_limited = self
            .supplies
            .iter()
            .all(|(_, supply)| !matches!(supply, Supply::Unlimited));
        let bits = self.capacity(bounds.from..bounds.until)?;
        is_always_limited.then(|| bits / 1e6 / seconds)
    }

    pub(in crate::network) fn utilisation_pct(&self, bounds: Bounds) -> Option<f64> {
        let bits = self.capacity(bounds.from..bounds.until)?;
        // The first packet may have been begun before the time.
        (bits > 0.0).then(|| (800.0 * self.limited_bytes as f64 / bits).min(100.0))
    }

    pub(in crate::network) fn courses(mut self, subject: &str, bounds: Bounds) -> Vec<Course> {
        let Some(Followed { since, steps }) = self.followed.take() else {
            return Vec::new();
        };
        let stepped = steps.finish(bounds.until - bounds.zero);
        let on_clock = |span: &Range<Duration>| bounds.zero + span.start..bounds.zero + span.end;
        let seconds = |span: &Range<Duration>| (span.end - span.start).as_secs_f64();

        let course = |metric, value: &dyn Fn(&Range<Duration>, &LinkStep) -> Option<f64>| {
            Course::of_link(subject, metric, &stepped, |span, step| {
                value(span, step).filter(|_| since <= on_clock(span).start)
            })
        };
        vec![
            course("mbit", &|span, step| {
                Some(step.bytes as f64 * 8e-6 / seconds(span))
            }),
            course("capacity_mbit", &|span, _| {
                Some(self.capacity(on_clock(span))? / 1e6 / seconds(span))
            }),
            course("queue_delay_mean_ms", &|_, step| {
                (step.packets > 0).then(|| f64::from(step.waited_ms) / f64::from(step.packets))
            }),
            course("queue_drops", &|_, step| Some(step.dropped.into())),
        ]
    }
}
