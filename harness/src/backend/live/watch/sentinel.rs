//! A thread that only keeps time. It notices a freeze when no packet is due, and anyone setting the wall clock.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Result, anyhow};
use laglab_node::Time;

use crate::backend::live::lateness::{Period, STALL};
use crate::sys;

const BEAT: Duration = Duration::from_millis(50);
/// Only waits far longer than this are of interest, so beats may share a wake-up with other work.
const SLACK: Duration = Duration::from_millis(5);

pub struct Sentinel {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Seen>,
}

#[derive(Default)]
pub struct Seen {
    pub stalls: Vec<Period>,
    pub clock_step: Duration,
}

#[derive(Clone, Copy)]
struct Clocks {
    now: Time,
    /// Both move at the shared clock's rate. This offset changes only by a step of the wall clock, or a suspension.
    wall_offset_ns: i64,
}

impl Clocks {
    fn read() -> Self {
        Self {
            now: sys::now(),
            wall_offset_ns: sys::wall_clock_offset(),
        }
    }
}

impl Seen {
    fn on_beat(&mut self, before: Clocks, after: Clocks) {
        let wait = Period {
            from: before.now + BEAT,
            until: after.now,
        };
        if wait.length() >= STALL {
            self.stalls.push(wait);
        }

        let step = Duration::from_nanos(after.wall_offset_ns.abs_diff(before.wall_offset_ns));
        self.clock_step = self.clock_step.max(step);
    }
}

impl Sentinel {
    pub fn start() -> Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let mut before = Clocks::read();

        let thread = std::thread::Builder::new().spawn(move || {
            sys::wake_promptly(SLACK);
            let mut seen = Seen::default();
            loop {
                let goes_on = stopped.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout);
                let after = Clocks::read();
                seen.on_beat(before, after);
                before = after;
                if !goes_on {
                    return seen;
                }
            }
        })?;
        Ok(Self { stop, thread })
    }

    pub fn finish(self) -> Result<Seen> {
        drop(self.stop);
        self.thread
            .join()
            .map_err(|_| anyhow!("the thread that keeps time crashed"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clocks(now_ms: u64, wall_offset_ms: i64) -> Clocks {
        Clocks {
            now: Time::from_nanos(now_ms * 1_000_000),
            wall_offset_ns: wall_offset_ms * 1_000_000,
        }
    }

    #[test]
    fn it_tells_a_freeze_from_a_step_of_the_wall_clock() {
        let mut seen = Seen::default();

        seen.on_beat(clocks(0, 9000), clocks(54, 9000));
        assert!(seen.stalls.is_empty() && seen.clock_step.is_zero());

        seen.on_beat(clocks(54, 9000), clocks(104, 8700));
        assert!(seen.stalls.is_empty());
        assert_eq!(seen.clock_step, Duration::from_millis(300));

        seen.on_beat(clocks(104, 8700), clocks(2154, 8700));
        assert_eq!(seen.stalls[0].length(), Duration::from_secs(2));
    }
}
