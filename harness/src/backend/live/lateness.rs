//! How late things ran. It is counted for every packet, so adding usually touches one word of memory.

use std::time::Duration;

use hdrhistogram::Histogram;
use laglab_node::Time;
use serde::{Deserialize, Serialize};

use crate::distribution::Distribution;

/// Waiting this long is more than the scheduler's ordinary turn-taking.
pub const STALL: Duration = Duration::from_millis(50);
const AN_HOUR_IN_MICROS: u64 = 3_600_000_000;

/// A stretch of the shared clock.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Period {
    pub from: Time,
    pub until: Time,
}

impl Period {
    pub fn length(self) -> Duration {
        self.until - self.from
    }

    /// The part that lies in both, which may have no length.
    pub fn within(self, other: Self) -> Self {
        Self {
            from: self.from.max(other.from),
            until: self.until.min(other.until),
        }
    }

    /// Adds this to periods that are in order, joining it with the last if they overlap.
    pub fn append_to(self, periods: &mut Vec<Self>) {
        match periods.last_mut() {
            Some(last) if self.from <= last.until => last.until = last.until.max(self.until),
            _ => periods.push(self),
        }
    }
}

pub struct LatenessMeter {
    /// Whole µs, to 1%.
    micros: Histogram<u64>,
    stalls: Vec<Period>,
}

/// What a [`LatenessMeter`] found, in a form that can be sent and joined.
#[derive(Default, Serialize, Deserialize)]
pub struct LatenessRecord {
    /// Rounded up.
    pub ms: Distribution,
    pub stalls: Vec<Period>,
}

impl Default for LatenessMeter {
    fn default() -> Self {
        Self {
            micros: Histogram::new_with_max(AN_HOUR_IN_MICROS, 2)
                .expect("an hour to two figures is a valid range"),
            stalls: Vec::new(),
        }
    }
}

impl LatenessMeter {
    pub fn add(&mut self, due: Time, done: Time, count: u64) {
        let late = done - due;
        self.micros
            .saturating_record_n(late.as_micros() as u64, count);

        if late >= STALL {
            let stall = Period {
                from: due,
                until: done,
            };
            stall.append_to(&mut self.stalls);
        }
    }

    pub fn finish(self) -> LatenessRecord {
        let mut ms = Distribution::default();
        for bucket in self.micros.iter_recorded() {
            ms.add_many(
                bucket.value_iterated_to() as f64 / 1e3,
                bucket.count_at_value(),
            );
        }

        LatenessRecord {
            ms,
            stalls: self.stalls,
        }
    }
}

impl LatenessRecord {
    pub fn merge(&mut self, other: Self) {
        self.ms.merge(&other.ms);
        self.stalls.extend(other.stalls);
    }
}
