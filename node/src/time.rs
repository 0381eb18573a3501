use std::ops::{Add, AddAssign, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A moment on the caller's own clock. Protocols use only differences, so any origin will do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(u64);

impl Time {
    /// The clock's origin.
    pub const ZERO: Self = Self(0);

    /// The moment `nanos` nanoseconds after the origin.
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// Nanoseconds since the origin.
    pub const fn as_nanos(self) -> u64 {
        self.0
    }

    /// The earliest of some optional deadlines.
    #[inline]
    pub fn earliest<const N: usize>(deadlines: [Option<Self>; N]) -> Option<Self> {
        // Drivers ask after every datagram, and `flatten().min()` compiles to far slower code.
        let mut earliest: Option<Self> = None;
        for deadline in deadlines {
            if let Some(deadline) = deadline
                && earliest.is_none_or(|earliest| deadline < earliest)
            {
                earliest = Some(deadline);
            }
        }
        earliest
    }

    /// The first moment after `now` on the schedule that runs from `self` in steps of `period`.
    pub fn next_after(self, now: Self, period: Duration) -> Self {
        let period = (period.as_nanos() as u64).max(1);
        Self(self.0 + (now.0.saturating_sub(self.0) / period + 1) * period)
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    #[inline]
    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span.as_nanos() as u64))
    }
}

impl AddAssign<Duration> for Time {
    fn add_assign(&mut self, span: Duration) {
        *self = *self + span;
    }
}

/// Stops at zero.
impl Sub for Time {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

pub(crate) fn millis(span: Duration) -> f64 {
    span.as_secs_f64() * 1e3
}

/// Stops at zero.
pub(crate) fn from_millis(ms: f64) -> Duration {
    Duration::from_nanos((ms * 1e6) as u64)
}
