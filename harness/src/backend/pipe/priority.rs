//! Real-time priority for the emulator's thread, where the machine allows it.
//!
//! Such a thread runs before every ordinary one, so it gives the priority up for as long as it is very busy.

use std::time::Duration;

use laglab_node::Time;

use crate::sys;

/// The share of the cores that all trials' emulators together may take at this priority, and one of its own core.
const MOST_SHARE: f64 = 0.5;
const REVIEW_EVERY: Duration = Duration::from_millis(50);
/// The priority comes back at this part of the share at which it goes, so that it does not flap.
const RETURN_AT: f64 = 0.8;

pub struct Priority {
    timer_slack: Duration,
    share: f64,
    is_allowed: bool,
    is_held: bool,
    reviewed_at: Time,
    worked: Duration,
}

impl Priority {
    /// For the calling thread, one of `crowd` on the machine.
    pub fn take(timer_slack: Duration, crowd: usize) -> Self {
        sys::wake_promptly(timer_slack);
        let is_allowed = sys::set_real_time(true);

        Self {
            timer_slack,
            share: MOST_SHARE * (sys::cores() as f64 / crowd as f64).min(1.0),
            is_allowed,
            is_held: is_allowed,
            reviewed_at: sys::now(),
            worked: sys::thread_cpu_time(),
        }
    }

    /// Call it often, however busy the thread is.
    pub fn review(&mut self, now: Time) {
        let elapsed = now - self.reviewed_at;
        if !self.is_allowed || elapsed < REVIEW_EVERY {
            return;
        }

        let worked = sys::thread_cpu_time();
        let load = (worked - self.worked).as_secs_f64() / elapsed.as_secs_f64();
        self.reviewed_at = now;
        self.worked = worked;

        if self.is_held && load > self.share {
            self.is_held = !sys::set_real_time(false);
            sys::wake_promptly(self.timer_slack);
        } else if !self.is_held && load < self.share * RETURN_AT {
            self.is_held = sys::set_real_time(true);
        }
    }
}
