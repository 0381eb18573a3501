//! How much of the machine a trial takes, and how many fit.

use std::num::NonZeroUsize;
use std::time::Duration;

use laglab_node::Mode;
use procfs::{Current, Meminfo};

use super::Plan;
use crate::backend::Backend;
use crate::store::TrialId;
use crate::sys::cores;
use crate::traffic::{Load, Stream};
use crate::trial::Trial;

/// CPU time for a packet in a crowd of trials, from its sender through the emulator to its receiver; and in the simulator.
const LIVE_PACKET: f64 = 40e-6;
const SIM_PACKET: f64 = 0.5e-6;
/// Past this share of the cores, wake-ups begin to queue.
pub(super) const FAITHFUL_SHARE: f64 = 0.6;
const PROCESS_BYTES: f64 = 2e6;
const RING_BYTES: f64 = 60e6;
const PAIR_BYTES: f64 = 8e3;
const FILES_PER_TRIAL: f64 = 8.0;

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
    seconds: Vec<f64>,
    /// Some shares are only the least that they can be.
    pub needs_measuring: bool,
}

/// Nothing, where only running it can tell.
fn packets_a_second(trial: &Trial) -> Option<f64> {
    let of_stream = |stream: &Stream| match stream.load {
        Load::Udp(pacing) => Some(1.0 / pacing.interval_s),
        Load::Tcp { .. } => None,
    };
    let of_traffic = trial.traffic.iter().map(of_stream).sum::<Option<f64>>()?;
    trial
        .programs
        .is_empty()
        .then(|| of_traffic + games_packets_a_second(trial))
}

fn games_packets_a_second(trial: &Trial) -> f64 {
    let Some(part) = trial.game.as_ref().map(|game| game.shared()) else {
        return 0.0;
    };
    let probing = if part.config.mode == Mode::Angel {
        2.2 / part.config.angel.probe_interval.as_secs_f64()
    } else {
        1.0
    };
    let players = part.players.len() as f64;
    players * (players - 1.0) * (1.0 / part.rules.tick.as_secs_f64() + probing)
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
            seconds: Vec::new(),
            needs_measuring: false,
        };

        for combination in 0..plan.manifest.combinations.len() {
            let trial = plan.trial(TrialId {
                number: 0,
                combination,
                repeat: 1,
            })?;
            let rate = packets_a_second(&trial);
            let (hosts, duration) = (trial.hosts.len() as f64, trial.duration.as_secs_f64());

            let cpu = match (jobs, rate) {
                (Jobs::Fixed(jobs), _) => 1.0 / jobs.get() as f64,
                _ if is_sim => 1.0 / cores() as f64,
                (_, Some(rate)) => (rate * LIVE_PACKET + 5e-4) / (cores() as f64 * FAITHFUL_SHARE),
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
            let of_files = FILES_PER_TRIAL / (files - 16.0).max(1.0);

            budget.needs_measuring |= jobs == Jobs::Auto && rate.is_none();
            budget.shares.push(cpu.max(room).max(of_files).min(1.0));
            budget.seconds.push(match is_sim {
                true => 2e-3 + rate.unwrap_or(0.0) * duration * SIM_PACKET,
                false => duration + 0.6 + hosts * 0.005,
            });
        }
        Ok(budget)
    }

    pub fn share(&self, id: TrialId) -> f64 {
        self.shares[id.combination]
    }

    /// How long these trials take at most, if none has to be run again, and how many run at once.
    pub fn estimate(&self, trials: &[TrialId]) -> (Duration, usize) {
        let (mut waves, mut total, mut wave, mut widest) = (1, 0.0, (0.0, 0.0_f64, 0), 0);
        for &id in trials {
            if wave.0 + self.share(id) > 1.0 + 1e-9 {
                (waves, total, wave) = (waves + 1, total + wave.1, (0.0, 0.0, 0));
            }
            wave = (
                wave.0 + self.share(id),
                wave.1.max(self.seconds[id.combination]),
                wave.2 + 1,
            );
            widest = widest.max(wave.2);
        }
        let starting = if waves == 1 {
            widest as f64 * 0.02
        } else {
            0.0
        };
        (
            Duration::from_secs_f64((total + wave.1 + starting).max(1.0)),
            widest,
        )
    }
}
