//! How much of the machine a trial takes, and how many fit.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::num::NonZeroUsize;
use std::time::Duration;

use indicatif::HumanDuration;
use procfs::{Current, Meminfo};

use super::{Plan, forecast};
use crate::backend::Backend;
use crate::store::TrialId;
use crate::sys::cores;

/// CPU time for a packet in a crowd of trials, from its sender through the emulator to its receiver.
const LIVE_PACKET: f64 = 40e-6;
/// The share of a core that a trial takes without any.
const IDLE_TRIAL: f64 = 5e-4;
/// Past this share of the cores, wake-ups begin to queue.
pub(super) const FAITHFUL_SHARE: f64 = 0.6;
/// Shares that add up to 1 may come to this much more.
pub(super) const ROUNDING: f64 = 1e-9;
const PROCESS_BYTES: f64 = 2e6;
const RING_BYTES: f64 = 60e6;
const PAIR_BYTES: f64 = 8e3;
const FILES_PER_TRIAL: f64 = 8.0;
const OWN_FILES: f64 = 16.0;
/// Trials start in turn, this far apart.
const START_GAP: Duration = Duration::from_millis(20);
/// The tables and the page.
const REPORTING: Duration = Duration::from_secs(1);

/// However light they look, `--jobs auto` runs no more trials with programs than this on each core.
const MOST_AUTO_A_CORE: f64 = 16.0;

/// How many trials run at once.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Jobs {
    /// As many as an estimate allows, where there is one, and otherwise one.
    #[default]
    Estimated,
    /// The same, but where there is no estimate their need is measured.
    Auto,
    Fixed(NonZeroUsize),
}

impl std::str::FromStr for Jobs {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.eq_ignore_ascii_case("auto") {
            return Ok(Self::Auto);
        }
        text.parse()
            .map(Self::Fixed)
            .map_err(|_| "expected a number from 1 up, or `auto`")
    }
}

/// Each combination's share of the machine. Trials run together while their shares add up to no more than 1.
pub struct Budget {
    shares: Vec<f64>,
    lengths: Vec<Duration>,
    may_end_early: bool,
    /// Of the first combination that is more than the machine can carry.
    pub overload: Option<String>,
    /// Some shares are only the least that they can be.
    pub needs_measuring: bool,
}

pub(super) fn free_memory() -> Option<f64> {
    let free = Meminfo::current().ok()?.mem_available? as f64;
    let cap = std::fs::read_to_string("/sys/fs/cgroup/memory.max")
        .ok()
        .and_then(|cap| cap.trim().parse().ok());
    Some(free.min(cap.unwrap_or(f64::INFINITY)))
}

impl Budget {
    pub fn new(plan: &Plan, jobs: Jobs) -> anyhow::Result<Self> {
        let files = crate::sys::raise_file_limit() as f64;
        let memory = free_memory().unwrap_or(2e9) / 2.0;
        let is_sim = plan.manifest.backend == Backend::Sim;
        let mut budget = Self {
            shares: Vec::new(),
            lengths: Vec::new(),
            may_end_early: false,
            overload: None,
            needs_measuring: false,
        };

        for combination in 0..plan.manifest.combinations.len() {
            let trial = plan.trial(TrialId {
                number: 0,
                combination,
                repeat: 1,
            })?;
            let rate = forecast::packets_a_second(&trial);
            let hosts = trial.hosts.len() as f64;

            let cpu = match (jobs, rate) {
                (Jobs::Fixed(jobs), _) => 1.0 / jobs.get() as f64,
                _ if is_sim => 1.0 / cores() as f64,
                (_, Some(rate)) => {
                    (rate * LIVE_PACKET + IDLE_TRIAL) / (cores() as f64 * FAITHFUL_SHARE)
                }
                (Jobs::Auto, None) => 1.0 / (cores() as f64 * MOST_AUTO_A_CORE),
                (Jobs::Estimated, None) => 1.0,
            };
            let rings = if is_sim || trial.is_game_only() {
                0.0
            } else {
                RING_BYTES
            };
            let room = match jobs {
                Jobs::Fixed(_) => 0.0,
                _ => (rings + (hosts + 2.0) * PROCESS_BYTES + hosts * hosts * PAIR_BYTES) / memory,
            };
            let of_files = FILES_PER_TRIAL / (files - OWN_FILES).max(1.0);

            budget.needs_measuring |= jobs == Jobs::Auto && rate.is_none();
            budget.shares.push(cpu.max(room).max(of_files).min(1.0));
            budget
                .lengths
                .push(forecast::length(&trial, plan.manifest.backend));
            budget.may_end_early |= forecast::may_end_early(&trial);
            budget.overload = budget
                .overload
                .or_else(|| forecast::overload(&trial, plan.manifest.backend));
        }
        Ok(budget)
    }

    pub fn share(&self, id: TrialId) -> f64 {
        self.shares[id.combination]
    }

    pub fn length(&self, id: TrialId) -> Duration {
        self.lengths[id.combination]
    }

    /// What running these trials will take, if none has to be run again.
    pub fn estimate(&self, trials: &[TrialId]) -> Estimate {
        // When each running trial ends, with its number.
        let mut running = BinaryHeap::<Reverse<(Duration, usize)>>::new();
        let mut now = Duration::ZERO;
        let mut load = 0.0;
        let mut widest = 0;

        for (place, &id) in trials.iter().enumerate() {
            while load + self.share(id) > 1.0 + ROUNDING
                && let Some(Reverse((end, ended))) = running.pop()
            {
                now = end;
                load -= self.share(trials[ended]);
            }
            load += self.share(id);
            running.push(Reverse((now + self.length(id), place)));
            widest = widest.max(running.len());
        }

        let last_end = running.iter().map(|it| it.0.0).max().unwrap_or_default();
        Estimate {
            time: last_end + START_GAP * widest as u32 + REPORTING,
            is_upper_bound: self.may_end_early,
            widest,
        }
    }
}

pub struct Estimate {
    pub time: Duration,
    is_upper_bound: bool,
    /// The most trials at once.
    pub widest: usize,
}

impl std::fmt::Display for Estimate {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "about {}", HumanDuration(self.time))?;
        if self.is_upper_bound {
            write!(f, ", or less if the programs exit before `duration`")?;
        }
        Ok(())
    }
}
