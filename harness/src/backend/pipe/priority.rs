//! Real-time priority for the emulator's thread, where the machine allows it.
//!
//! Such a thread runs before every ordinary one, so it gives the priority up for as long as it is very busy, or
//! is polling.

use std::time::Duration;

use laglab_node::Time;

use crate::sys;

/// The share of the cores that all trials' emulators together may take at this priority, and one of its own core.
const MOST_SHARE: f64 = 0.5;
/// Each packet of a game wakes a node, which would push an ordinary thread aside. So a game that has a second core for
/// its nodes may take this much of the first.
const MOST_FOR_A_GAME: f64 = 0.9;
const REVIEW_EVERY: Duration = Duration::from_millis(50);
/// The priority comes back at this part of the share at which it goes, so that it does not flap.
const RETURN_AT: f64 = 0.8;

pub struct Priority {
    timer_slack: Duration,
    share: f64,
    is_allowed: bool,
    is_held: bool,
    is_too_busy: bool,
    has_polled: bool,
    reviewed_at: Time,
    worked: Duration,
}

impl Priority {
    /// For the calling thread, one of `crowd` on the machine.
    pub fn take(timer_slack: Duration, crowd: usize, is_game_only: bool) -> Self {
        sys::wake_promptly(timer_slack);
        let is_allowed = sys::set_real_time(true);

        let cores_each = sys::cores() as f64 / crowd as f64;
        let share = if is_game_only && cores_each >= 2.0 {
            MOST_FOR_A_GAME
        } else {
            MOST_SHARE * cores_each.min(1.0)
        };

        Self {
            timer_slack,
            share,
            is_allowed,
            is_held: is_allowed,
            is_too_busy: false,
            has_polled: false,
            reviewed_at: sys::now(),
            worked: sys::thread_cpu_time(),
        }
    }

    /// Call it often, however busy the thread is.
    pub fn review(&mut self, now: Time, is_polling: bool) {
        if !self.is_allowed {
            return;
        }
        self.has_polled |= is_polling;
        if now - self.reviewed_at >= REVIEW_EVERY {
            self.weigh_load(now);
        }

        let is_wanted = !self.is_too_busy && !is_polling;
        if is_wanted != self.is_held {
            self.is_allowed = sys::set_real_time(is_wanted);
            self.is_held = is_wanted;
            if !is_wanted {
                sys::wake_promptly(self.timer_slack);
            }
        }
    }

    fn weigh_load(&mut self, now: Time) {
        let worked = sys::thread_cpu_time();
        let load = (worked - self.worked).div_duration_f64(now - self.reviewed_at);
        self.reviewed_at = now;
        self.worked = worked;

        // Polling fills a core without being work.
        let has_polled = std::mem::take(&mut self.has_polled);
        let most = if self.is_too_busy {
            self.share * RETURN_AT
        } else {
            self.share
        };
        self.is_too_busy = load > most && !has_polled;
    }
}
