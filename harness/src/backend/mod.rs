//! Three ways to run a trial, behind one interface.

mod account;
pub mod live;
mod netem;
mod pipe;
pub mod sim;

use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use self::live::{Engine, Hosts};
use crate::address::GAME_PORT;
use crate::outcome::{Figures, Outcome};
use crate::trial::Trial;

/// How long the players have to join, on the trial's own links.
const JOIN_LIMIT: Duration = Duration::from_secs(30);
/// Packets of built-in traffic that are in flight at the end are waited for this long at most.
const MAX_TRAFFIC_DRAIN: Duration = Duration::from_secs(1);
const MAX_SLACK: Duration = Duration::from_micros(100);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Backend {
    /// Real sockets in namespaces, through laglab's own emulator
    #[default]
    Pipe,
    /// Real sockets in namespaces, through the kernel's netem
    Netem,
    /// Virtual time; it needs no namespaces and runs no programs
    Sim,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pipe => "pipe",
            Self::Netem => "netem",
            Self::Sim => "sim",
        })
    }
}

/// A trial, and how to run it.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub trial: Trial,
    pub backend: Backend,
    /// Where hosts' output and captures go.
    pub folder: PathBuf,
    pub pcap: bool,
    /// How many trials share the machine.
    pub crowd: usize,
}

impl Job {
    /// How late its timers may ring. In a crowd they then ring together, which saves a quarter of the CPU time.
    fn timer_slack(&self) -> Duration {
        Duration::from_micros(self.crowd.saturating_sub(16) as u64)
            .min(
                self.trial
                    .tolerance
                    .map_or(MAX_SLACK, |tolerance| tolerance / 20),
            )
            .min(MAX_SLACK)
    }
}

impl Backend {
    /// Fails, naming the setting, if this back end would not honour all of the trial.
    pub fn accept(self, trial: &Trial, pcap: bool) -> Result<()> {
        let refused = match self {
            Self::Pipe => None,
            _ if pcap => Some("`--pcap`"),
            Self::Netem => netem::refusal(trial),
            Self::Sim => sim::refusal(trial),
        };
        match refused {
            Some(what) => bail!(
                "the {self} back end cannot honour {what}; remove it, or use `--backend pipe`"
            ),
            None => Ok(()),
        }
    }

    /// What it does for the trial, but not quite as the scenario says.
    pub fn caveats(self, trial: &Trial) -> Vec<String> {
        match self {
            Self::Netem => netem::caveats(trial),
            Self::Pipe | Self::Sim => Vec::new(),
        }
    }
}

/// `set_up` is called once the heavy part of starting is over. There is no outcome if `cancel` was raised.
pub fn run(job: &Job, cancel: &AtomicBool, set_up: impl FnOnce()) -> Result<Option<Outcome>> {
    if job.backend == Backend::Sim {
        set_up();
        return sim::run(&job.trial, cancel, |_, _| {});
    }
    live::launch(job, cancel, set_up)
}

/// Makes the hosts and what joins them, inside a sandbox.
pub fn build(job: &Job) -> Result<(Hosts, Box<dyn Engine>)> {
    match job.backend {
        Backend::Pipe => pipe::build(job),
        Backend::Netem => netem::build(job),
        Backend::Sim => bail!("the sim back end has no real hosts; use `--backend pipe`"),
    }
}

fn not_joined(trial: &Trial, absent: impl Iterator<Item = usize>) -> String {
    let names: Vec<_> = absent
        .take(10)
        .map(|host| trial.hosts[host].as_str())
        .collect();
    let of_nats = match trial.layout.nats.is_empty() {
        true => String::new(),
        false => format!(
            ", and a member that all can reach, such as one with `forward: udp/{GAME_PORT}` on its NAT"
        ),
    };
    format!(
        "{} had not heard of all players within {} s; joining needs links that work both ways{of_nats}",
        names.join(", "),
        JOIN_LIMIT.as_secs()
    )
}

/// For a trial whose links would hold the game's last messages for too long. Another attempt would meet the same.
fn give_up_draining(figures: &mut Figures) {
    figures.faults.push(format!("messages would still have been in flight {} s after the end; raise the rate, or shorten the queue", crate::meter::MAX_DRAIN.as_secs()));
    figures.faults_would_recur = true;
}

fn blank_outcome(trial: &Trial) -> Outcome {
    let mut outcome = Outcome::default();
    outcome.pairs.hosts = trial.hosts.clone();
    outcome.detail.measure_from_s = trial.measure_from.as_secs_f64();
    outcome.detail.seconds = trial.duration.as_secs_f64();
    outcome.detail.step = trial.step().as_secs_f64();
    outcome.detail.events = trial.events.clone();
    outcome.detail.map = trial.map.clone();
    outcome.detail.radio = trial.layout.radio.clone().filter(|_| {
        trial
            .game
            .as_ref()
            .is_none_or(|game| !game.shared().replay.is_zero())
    });
    outcome
}
