//! The objective. Every cost is in missed messages: 1 is a message that is lost or late.

/// Latency breaks ties: a ms is as bad as missing one message in 10,000.
pub const COST_OF_MS: f64 = 1e-4;
/// Bytes break what ties remain: one more datagram a message must save this much.
pub const COST_OF_DATAGRAM: f64 = 2.5 * COST_OF_MS;
/// From this price on, a link is spared whatever is unlikely to help.
pub const CROWDED: f64 = 0.01;
/// A message that never comes is a little worse than one that comes late.
const COST_OF_LOSS: f64 = 0.05;
/// No delay is known more exactly than this share of the deadline.
const BLUR: f64 = 0.015;
/// Makes the logistic curve match the normal distribution's.
const LOGISTIC_SCALE: f64 = 1.7;

/// What a message meets on some links in a row.
#[derive(Clone, Copy)]
pub struct Journey {
    pub delay_ms: f64,
    pub variance: f64,
    /// The share that arrives at all.
    pub kept: f64,
}

impl Journey {
    pub const NONE: Self = Self::of_ms(0.0);

    pub const fn of_ms(delay_ms: f64) -> Self {
        Self {
            delay_ms,
            variance: 0.0,
            kept: 1.0,
        }
    }

    pub fn then(self, next: Self) -> Self {
        Self {
            delay_ms: self.delay_ms + next.delay_ms,
            variance: self.variance + next.variance,
            kept: self.kept * next.kept,
        }
    }

    /// The share that arrives before the deadline.
    pub fn timely(self, deadline_ms: f64) -> f64 {
        let deviation_ms = (self.variance + (BLUR * deadline_ms).powi(2)).sqrt();
        let spare = (deadline_ms - self.delay_ms) / deviation_ms;
        self.kept / (1.0 + (-LOGISTIC_SCALE * spare).exp())
    }

    pub fn cost(self, deadline_ms: f64) -> f64 {
        let missed = 1.0 - self.timely(deadline_ms);
        missed + COST_OF_LOSS * (1.0 - self.kept) + COST_OF_MS * self.delay_ms
    }
}
