//! Decides when the emulator may stay awake between departures, on a core that nobody else wants.
//!
//! An idle core takes tens of microseconds to wake, and how many varies. When packets are too frequent for a short spin
//! before each, that is most of their delay's error.

use std::time::Duration;

use laglab_node::Time;

const REVIEW_EVERY: Duration = Duration::from_millis(10);
/// Below this many packets a second, the pacer's usual share of spinning is enough.
const LEAST_RATE: f64 = 5000.0;
/// If carrying the packets takes more of a core than this, their programs need the rest, and batches are cheaper.
const MOST_WORK: f64 = 0.35;
/// After another process has wanted the core, polling rests. The rest doubles each time that this soon happens again.
const SHORTEST_REST: Duration = Duration::from_millis(100);
const LONGEST_REST: Duration = Duration::from_secs(30);
const SOON: Duration = Duration::from_millis(200);

pub struct Polling {
    /// Trials that run side by side want one another's cores.
    is_allowed: bool,
    is_on: bool,
    rest: Duration,
    rests_until: Time,
    began_at: Time,

    reviewed_at: Time,
    frames: usize,
    waited: Duration,
}

impl Polling {
    pub fn new(is_allowed: bool) -> Self {
        Self {
            is_allowed,
            is_on: false,
            rest: SHORTEST_REST,
            rests_until: Time::ZERO,
            began_at: Time::ZERO,
            reviewed_at: Time::ZERO,
            frames: 0,
            waited: Duration::ZERO,
        }
    }

    pub fn is_on(&self) -> bool {
        self.is_on
    }

    pub fn on_waited(&mut self, span: Duration) {
        self.waited += span;
    }

    pub fn on_sent(&mut self, now: Time, frames: usize) {
        self.frames += frames;
        let elapsed = now - self.reviewed_at;
        if elapsed < REVIEW_EVERY {
            return;
        }

        let rate = self.frames as f64 / elapsed.as_secs_f64();
        let work = 1.0 - self.waited.div_duration_f64(elapsed);
        let is_useful = rate >= LEAST_RATE && work <= MOST_WORK;
        let was_on = self.is_on;
        self.is_on = self.is_allowed && is_useful && now >= self.rests_until;
        if self.is_on && !was_on {
            self.began_at = now;
        }

        self.reviewed_at = now;
        self.frames = 0;
        self.waited = Duration::ZERO;
    }

    /// A departure has had to wait for the core.
    pub fn on_contention(&mut self, now: Time) {
        if !std::mem::take(&mut self.is_on) {
            return;
        }

        self.rest = if now - self.began_at < SOON {
            LONGEST_REST.min(self.rest * 2)
        } else {
            SHORTEST_REST
        };
        self.rests_until = now + self.rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of ten seconds in which it polls, if each departure takes `work` and perhaps meets a busy core.
    fn share_polled(gap_us: u64, work_us: u64, is_contended: bool) -> f64 {
        let mut polling = Polling::new(true);
        let departures = 10_000_000 / gap_us;

        let polled = (0..departures).filter(|number| {
            let now = Time::from_nanos(number * gap_us * 1000);
            polling.on_waited(Duration::from_micros(gap_us - work_us));
            polling.on_sent(now, 1);

            let is_on = polling.is_on();
            if is_contended {
                polling.on_contention(now);
            }
            is_on
        });
        polled.count() as f64 / departures as f64
    }

    #[test]
    fn it_polls_only_for_frequent_light_work_on_a_free_core() {
        assert!(share_polled(50, 10, false) > 0.99);
        assert_eq!(share_polled(1000, 10, false), 0.0);
        assert_eq!(share_polled(10, 5, false), 0.0);
        assert!(share_polled(50, 10, true) < 1e-4);
    }
}
