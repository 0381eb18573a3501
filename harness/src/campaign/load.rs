//! How much of the machine a trial takes, and how many fit.

use std::time::Duration;

use laglab_node::Mode;

use super::Plan;
use crate::backend::Backend;
use crate::store::TrialId;
use crate::sys::cores;
use crate::trial::Trial;

/// CPU time for a packet in a crowd of trials, from its sender through the emulator to its receiver; and in the simulator.
const LIVE_PACKET: f64 = 40e-6;
const SIM_PACKET: f64 = 0.5e-6;
/// Past this share of the cores, wake-ups begin to queue.
const FAITHFUL_SHARE: f64 = 0.6;
const PROCESS_BYTES: f64 = 2e6;
const PAIR_BYTES: f64 = 8e3;
const FILES_PER_TRIAL: f64 = 8.0;

/// Each combination's share of the machine. Trials run together while their shares add up to no more than 1.
pub struct Budget {
    shares: Vec<f64>,
    seconds: Vec<f64>,
}

fn packets_a_second(trial: &Trial) -> f64 {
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

fn free_memory() -> Option<f64> {
    let info = std::fs::read_to_string("/proc/meminfo").ok()?;
    let free: f64 = info
        .lines()
        .find_map(|line| line.strip_prefix("MemAvailable:"))?
        .split_whitespace()
        .next()?
        .parse()
        .ok()?;
    let cap = std::fs::read_to_string("/sys/fs/cgroup/memory.max")
        .ok()
        .and_then(|cap| cap.trim().parse().ok());
    Some((free * 1024.0).min(cap.unwrap_or(f64::INFINITY)))
}

impl Budget {
    pub fn new(plan: &Plan, jobs: Option<usize>) -> anyhow::Result<Self> {
        let (files, memory) = (
            crate::sys::raise_file_limit() as f64,
            free_memory().unwrap_or(2e9) / 2.0,
        );
        let (mut shares, mut seconds) = (Vec::new(), Vec::new());
        for combination in 0..plan.manifest.combinations.len() {
            let trial = plan.trial(TrialId {
                number: 0,
                combination,
                repeat: 1,
            })?;
            let (rate, hosts, duration) = (
                packets_a_second(&trial),
                trial.hosts.len() as f64,
                trial.duration.as_secs_f64(),
            );
            let is_sim = plan.manifest.backend == Backend::Sim;
            let cpu = match jobs {
                Some(jobs) => 1.0 / jobs as f64,
                None if is_sim => 1.0 / cores() as f64,
                // How much a user's program needs is not known beforehand.
                None if !trial.programs.is_empty() => 1.0,
                None => (rate * LIVE_PACKET + 5e-4) / (cores() as f64 * FAITHFUL_SHARE),
            };
            let room = if jobs.is_some() {
                0.0
            } else {
                ((hosts + 2.0) * PROCESS_BYTES + hosts * hosts * PAIR_BYTES) / memory
            };
            shares.push(
                cpu.max(room)
                    .max(FILES_PER_TRIAL / (files - 16.0).max(1.0))
                    .min(1.0),
            );
            seconds.push(if is_sim {
                2e-3 + rate * duration * SIM_PACKET
            } else {
                duration + 0.6 + hosts * 0.005
            });
        }
        Ok(Self { shares, seconds })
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
