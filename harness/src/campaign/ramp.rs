//! `--jobs auto`. What programs need is not known beforehand, so it is measured: one trial starts, and their number
//! doubles each second for as long as the cores and the memory have room.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::load::{FAITHFUL_SHARE, free_memory};
use crate::machine::CoreTimes;
use crate::sys::cores;

const REVIEW_EVERY: Duration = Duration::from_secs(1);
/// After an invalid trial, no more than this part of those that ran beside it may run at once.
const BACK_OFF: f64 = 0.7;
/// Of the memory that was free at the start.
const MEMORY_SHARE: f64 = 0.5;

pub struct Ramp {
    /// How many trials may run until the next review, and how many the machine would hold.
    limit: usize,
    fitting: usize,
    /// No more may ever run again.
    ceiling: usize,
    most_running: usize,
    backed_off_at: Option<Instant>,
    reviewed_at: Instant,
    times: CoreTimes,
    free_at_start: Option<f64>,
}

impl Ramp {
    pub fn start() -> Result<Self> {
        Ok(Self {
            limit: 1,
            fitting: 1,
            ceiling: usize::MAX,
            most_running: 0,
            backed_off_at: None,
            reviewed_at: Instant::now(),
            times: CoreTimes::read()?,
            free_at_start: free_memory(),
        })
    }

    /// Whether so many may run, within this part of what the machine would hold.
    pub fn allows(&self, running: usize, room: f64) -> bool {
        running <= self.limit && running as f64 <= self.fitting.min(self.ceiling) as f64 * room
    }

    /// Call it often.
    pub fn review(&mut self, running: usize) -> Result<()> {
        self.most_running = self.most_running.max(running);
        let elapsed = self.reviewed_at.elapsed();
        if elapsed < REVIEW_EVERY || running == 0 {
            return Ok(());
        }

        let times = CoreTimes::read()?;
        let idle_cores = (times.idle_s - self.times.idle_s) / elapsed.as_secs_f64();
        let busy_cores = times.cores as f64 - idle_cores;
        self.times = times;
        self.reviewed_at = Instant::now();

        // As parts of what they may take. Other work is charged to the trials, which errs on the safe side.
        let of_cores = busy_cores / (cores() as f64 * FAITHFUL_SHARE);
        let memory = self.free_at_start.zip(free_memory());
        let of_memory = memory.map_or(0.0, |(at_start, now)| (1.0 - now / at_start) / MEMORY_SHARE);

        let fitting = running as f64 / of_cores.max(of_memory).max(f64::MIN_POSITIVE);
        self.fitting = fitting as usize;
        self.limit = running * 2;
        Ok(())
    }

    /// Many trials that one crowd spoils lower the ceiling once, not once each.
    pub fn back_off(&mut self, trial_began: Instant) {
        if self.backed_off_at.is_none_or(|at| at < trial_began) {
            let fewer = (self.most_running as f64 * BACK_OFF) as usize;
            self.ceiling = self.ceiling.min(fewer.max(1));
            self.most_running = 0;
            self.backed_off_at = Some(Instant::now());
        }
    }
}
