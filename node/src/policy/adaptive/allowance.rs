//! How many streams a node sends beyond those that it must. It backs off as congestion control does.

use std::time::Duration;

use crate::Time;

const STEP: Duration = Duration::from_millis(800);
/// Congestion this soon after a step is put down to it.
const BLAME: Duration = Duration::from_millis(2500);
/// The wait before a step that failed is tried again. It grows with each failure in a row.
const BACK_OFF: Duration = Duration::from_secs(3);
const GROWTH: u32 = 4;
const MOST_FAILURES: u32 = 3;

#[derive(Default)]
pub struct Allowance {
    streams: usize,
    /// As many as have not been seen to fail.
    safe: usize,
    stepped_at: Time,
    is_trying: bool,
    failures: u32,
    retry_at: Time,
}

impl Allowance {
    pub fn grant(&mut self, now: Time, wanted: usize, is_congested: bool) -> usize {
        let since_step = now - self.stepped_at;
        if is_congested {
            if self.streams > 0 && since_step < BLAME {
                self.safe = self.streams - 1;
                self.retry_at = now + BACK_OFF * GROWTH.pow(self.failures.min(MOST_FAILURES));
                self.failures += 1;
            }
            // With none, the queue drains soonest.
            self.streams = 0;
            self.is_trying = false;
            return 0;
        }

        if self.is_trying && since_step >= BLAME {
            self.failures = 0;
            self.is_trying = false;
        }
        if self.streams < wanted.min(self.safe) {
            self.streams = wanted.min(self.safe);
            self.stepped_at = now;
        } else if self.streams < wanted && self.retry_at <= now && since_step >= STEP {
            self.safe += 1;
            self.streams = self.safe;
            self.stepped_at = now;
            self.is_trying = true;
        }
        self.streams.min(wanted)
    }

    /// The most streams that there is room for, while it backs off.
    pub fn limit(&self) -> Option<usize> {
        (self.failures > 1).then_some(self.safe)
    }
}
