//! Follows the messages of one source, and notices which are missing: by a gap in their numbers, or by the clock.

use std::time::Duration;

use crate::time::{from_millis, millis};
use crate::wire::Seq;
use crate::{Path, Time};

/// Only this many of the latest messages can be repaired.
pub const KEPT: usize = 8;
const REACH: i16 = KEPT as i16;
/// After a loss, a steady source's messages are missed by the clock for this long, not only when the next one comes.
const WARY: Duration = Duration::from_secs(30);
/// The period and its wobble are means over about this many messages.
const MEMORY: f64 = 8.0;
const GRACE_MS: f64 = 2.0;

pub struct Missing {
    pub seq: Seq,
    pub expected_at: Time,
    pub ask_at: Time,
    pub asks: u32,
}

/// A message that is new to this node.
pub struct Arrival {
    pub seq: Seq,
    /// Those who sent it on its way, from the source to the last relay.
    pub hops: Path,
    pub is_repair: bool,
}

pub struct Stream {
    /// Of the latest to arrive by its usual path.
    last: Seq,
    last_at: Time,
    pub hops: Path,
    /// The highest number that has arrived or been missed.
    front: Seq,
    period_ms: f64,
    wobble_ms: f64,
    lost_at: Option<Time>,
    pub missing: Vec<Missing>,
}

impl Stream {
    pub fn new(now: Time, seq: Seq) -> Self {
        Self {
            last: seq,
            last_at: now,
            hops: Path::new(),
            front: seq,
            period_ms: 0.0,
            wobble_ms: 0.0,
            lost_at: None,
            missing: Vec::new(),
        }
    }

    /// Says whether it had been asked for.
    pub fn on_arrival(
        &mut self,
        now: Time,
        Arrival {
            seq,
            hops,
            is_repair,
        }: Arrival,
    ) -> bool {
        let was_asked_for = self.missing.iter().any(|it| it.seq == seq && it.asks > 0);
        self.missing.retain(|missing| missing.seq != seq);

        let step = seq.since(self.last);
        if is_repair || step > 1 {
            self.lost_at = Some(now);
        }
        if !is_repair && !(-REACH..=0).contains(&step) {
            self.follow_pace(now, step, &hops);
            self.last = seq;
            self.last_at = now;
            self.hops = hops;
        }

        if !(-REACH..=REACH).contains(&seq.since(self.front)) {
            self.front = seq;
        }
        while seq.since(self.front) > 1 {
            self.miss_next(now);
        }
        if seq.since(self.front) > 0 {
            self.front = seq;
        }
        was_asked_for
    }

    fn follow_pace(&mut self, now: Time, step: i16, hops: &Path) {
        let gap_ms = millis(now - self.last_at) / f64::from(step.max(1));
        if self.period_ms == 0.0 {
            self.period_ms = gap_ms;
        } else if *hops == self.hops {
            self.wobble_ms += ((gap_ms - self.period_ms).abs() - self.wobble_ms) / MEMORY;
            self.period_ms += (gap_ms - self.period_ms) / MEMORY;
        }
    }

    fn expected_at(&self, seq: Seq) -> Time {
        let offset_ns = (f64::from(seq.since(self.last)) * self.period_ms * 1e6) as i64;
        Time::from_nanos(self.last_at.as_nanos().saturating_add_signed(offset_ns))
    }

    /// When the next message is overdue, for a steady source on a path that has been losing.
    fn overdue_at(&self) -> Option<Time> {
        let is_steady = self.period_ms > 0.0 && self.wobble_ms < self.period_ms / 4.0;
        let is_wary = self.lost_at.is_some_and(|at| self.last_at - at < WARY)
            && self.front.since(self.last) < REACH;
        let grace = from_millis(GRACE_MS + 3.0 * self.wobble_ms);
        (is_steady && is_wary).then(|| self.expected_at(self.front.plus(1)) + grace)
    }

    pub fn miss_overdue(&mut self, now: Time) {
        while self.overdue_at().is_some_and(|at| at <= now) {
            self.miss_next(now);
        }
    }

    fn miss_next(&mut self, now: Time) {
        self.front = self.front.plus(1);
        self.missing.push(Missing {
            seq: self.front,
            expected_at: self.expected_at(self.front).min(now),
            ask_at: now,
            asks: 0,
        });
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.missing
            .iter()
            .map(|missing| missing.ask_at)
            .chain(self.overdue_at())
            .min()
    }
}
