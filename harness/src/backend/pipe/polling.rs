//! Decides when the emulator may stay awake between departures, on a core that nobody else wants.
//!
//! An idle core takes tens of microseconds to wake, and how many varies. When packets are too frequent for a short spin
//! before each, that is most of their delay's error.

use std::time::Duration;

use laglab_node::Time;
use procfs::FromRead;
use procfs::process::Schedstat;

const REVIEW_EVERY: Duration = Duration::from_millis(10);
/// Below this many packets a second, the pacer's usual share of spinning is enough.
const LEAST_RATE: f64 = 5000.0;
/// If carrying the packets takes more of a core than this, their programs need the rest, and batches are cheaper.
const MOST_WORK: f64 = 0.35;
/// Another process wants the core if a departure is late, and the thread has of late waited this long for its turn.
const LONG_IN_QUEUE: Duration = Duration::from_millis(1);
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
    queued: Duration,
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
            queued: Duration::ZERO,
        }
    }

    pub fn is_on(&self) -> bool {
        self.is_on
    }

    pub fn on_waited(&mut self, span: Duration) {
        self.waited += span;
    }

    /// `time_queued` gives how long this thread has waited for a core in all, if the kernel says.
    pub fn on_sent(
        &mut self,
        now: Time,
        frames: usize,
        is_late: bool,
        time_queued: impl FnOnce() -> Option<Duration>,
    ) {
        self.frames += frames;
        let elapsed = now - self.reviewed_at;
        if !self.is_allowed || (elapsed < REVIEW_EVERY && !is_late) {
            return;
        }

        let rate = self.frames as f64 / elapsed.as_secs_f64();
        let work = 1.0 - self.waited.div_duration_f64(elapsed);
        let was_on = self.is_on;
        let is_useful = if is_late {
            was_on
        } else {
            rate >= LEAST_RATE && work <= MOST_WORK
        };

        // A virtual machine is also held up by its host, which resting would not mend.
        let queued = is_useful.then(time_queued).flatten();
        let had_to_queue =
            queued.is_none_or(|queued| queued.saturating_sub(self.queued) > LONG_IN_QUEUE);
        if was_on && is_late && had_to_queue {
            self.begin_rest(now);
        }

        self.is_on = is_useful && now >= self.rests_until;
        if self.is_on && !was_on {
            self.began_at = now;
        }
        self.reviewed_at = now;
        self.frames = 0;
        self.waited = Duration::ZERO;
        self.queued = queued.unwrap_or_default();
    }

    fn begin_rest(&mut self, now: Time) {
        self.rest = if now - self.began_at < SOON {
            LONGEST_REST.min(self.rest * 2)
        } else {
            SHORTEST_REST
        };
        self.rests_until = now + self.rest;
    }
}

pub fn time_queued() -> Option<Duration> {
    let statistics = Schedstat::from_file("/proc/thread-self/schedstat").ok()?;
    Some(Duration::from_nanos(statistics.run_delay))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, Copy, PartialEq)]
    enum Machine {
        Quiet,
        /// Another process takes the core whenever it can.
        Busy,
        /// The virtual machine stands still now and then.
        HeldUp,
    }

    /// The share of ten seconds in which it polls, if each departure takes `work_us`.
    fn share_polled(gap_us: u64, work_us: u64, machine: Machine) -> f64 {
        let mut polling = Polling::new(true);
        let mut queued = Duration::ZERO;
        let departures = 10_000_000 / gap_us;

        let polled = (0..departures).filter(|number| {
            let is_crowded_out = machine == Machine::Busy && polling.is_on();
            let is_late = is_crowded_out || (machine == Machine::HeldUp && number % 1000 == 999);
            queued += LONG_IN_QUEUE * 3 * u32::from(is_crowded_out);

            polling.on_waited(Duration::from_micros(gap_us - work_us));
            polling.on_sent(Time::from_nanos(number * gap_us * 1000), 1, is_late, || {
                Some(queued)
            });
            polling.is_on()
        });
        polled.count() as f64 / departures as f64
    }

    #[test]
    fn it_polls_only_for_frequent_light_work_on_a_free_core() {
        assert!(share_polled(50, 10, Machine::Quiet) > 0.99);
        assert!(share_polled(50, 10, Machine::HeldUp) > 0.99);
        assert!(share_polled(50, 10, Machine::Busy) < 1e-4);
        assert_eq!(share_polled(1000, 10, Machine::Quiet), 0.0);
        assert_eq!(share_polled(10, 5, Machine::Quiet), 0.0);
    }
}
