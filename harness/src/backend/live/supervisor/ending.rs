//! Winds a trial up, and gathers its outcome from the engine, the nodes, the programs and the watch.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use laglab_node::Time;
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::WaitPidFlag;
use nix::unistd::{Pid, getpgid};

use super::Supervisor;
use crate::backend::live::node::Cue;
use crate::backend::live::watch::Exposure;
use crate::backend::live::{Carried, Hosts, Period};
use crate::network::{Cause, Host, Incident, seconds_from};
use crate::outcome::{Figures, Outcome};
use crate::sys;
use crate::text::listed;
use crate::timing::Lateness;
use crate::trial::Trial;
use crate::units::{millis, show_span};

/// How long processes have to end after SIGTERM.
const GRACE: Duration = Duration::from_secs(2);
/// A stall this shortly before a failure may be its cause.
const BEFORE_FAILURE: Duration = Duration::from_secs(5);

impl Supervisor<'_> {
    pub(super) fn finish(mut self, mut outcome: Outcome) -> Result<Outcome> {
        let trial = self.trial;
        let stopped_at = sys::now();
        self.end_measuring(stopped_at);
        let unfinished = self.programs.unfinished();
        let was_played = !self.has_failed() && outcome.figures.failure.is_none();

        self.stop_processes(was_played)?;
        let carried = self.engine.finish();
        // For PID 1 this means every other process of the sandbox, and no others.
        let _ = kill(Pid::from_raw(-1), Signal::SIGKILL);
        while self.reap(WaitPidFlag::empty()) {}

        let period = Period {
            from: self.began,
            until: sys::now(),
        };
        let zero = self.zero.unwrap_or(stopped_at);
        let hosts = &self.launcher.hosts;
        let mut carried = carried?;
        book_kernel_drops(&mut carried, hosts, trial)?;

        let mut stalls = std::mem::take(&mut carried.lateness.stalls);
        if let Some(mut nodes) = self.nodes {
            nodes
                .meter
                .take_bare(std::mem::take(&mut carried.observed.bare));
            let is_whole = was_played && !nodes.has_failed();
            let lateness = nodes.finish(is_whole, &mut carried.ledger, &mut outcome)?;
            outcome.figures.timing.nodes = Lateness::of(&lateness.ms);
            stalls.extend(lateness.stalls);
        }

        // The watch goes first, so that reading the samples is not taken for part of the trial.
        let has_failed = !was_played || outcome.figures.failure.is_some();
        if let Some(watch) = self.watch {
            let exposure = exposure(
                trial,
                &outcome,
                period,
                zero,
                has_failed.then_some(stopped_at),
            );
            let stalls = watch.finish(hosts, stalls, &exposure, &mut outcome.figures)?;
            outcome
                .timeline
                .extend(stalls.iter().map(|stall| stall_incident(*stall, zero)));
        }
        self.traffic.finish(&mut outcome.figures)?;
        self.programs.finish(period, zero, &mut outcome)?;

        if was_played && self.guest.is_none() {
            explain_unfinished(trial, &unfinished, &mut outcome.figures);
            explain_unreached(trial, stopped_at - zero, &mut outcome.figures);
        }
        explain_full_sockets(&mut outcome.figures);

        outcome.figures.notes.extend(carried.notes);
        outcome.figures.timing.emulator = Lateness::of(&carried.lateness.ms);
        outcome.figures.timing.path_delay_ms = millis(carried.mean_transit);
        outcome.figures.show_timing();
        outcome.figures.judge_timing(trial.tolerance);
        outcome.account(trial, carried.ledger, carried.observed);

        // A shell lasts for as long as it likes.
        if self.guest.is_some() {
            outcome.detail.seconds = (stopped_at - zero).as_secs_f64();
        }
        outcome.detail.events.extend(self.live_events);
        outcome.detail.events.sort_by_key(|event| event.at);
        Ok(outcome)
    }

    /// Gives every process its time to end, and waits for the nodes' last records if they are wanted.
    fn stop_processes(&mut self, wants_records: bool) -> Result<()> {
        self.is_stopping = true;
        let processes = self.users_processes()?;
        self.programs.on_stop(sys::now(), &processes);
        self.terminate(&processes);
        if let Some(nodes) = &mut self.nodes {
            nodes.cue(None, &Cue::Stop);
        }

        let are_gone = |it: &Self| it.users_processes().is_ok_and(|left| left.is_empty());
        self.run_until(Some(sys::now() + GRACE), are_gone)?;
        self.programs.on_grace_over();

        self.run_until(None, |it| match &it.nodes {
            Some(nodes) if wants_records => nodes.has_failed() || !nodes.is_running_on(None),
            _ => true,
        })
    }

    /// Sends each process one SIGTERM. A program's group gets it as a whole, which also reaches a child just forked.
    fn terminate(&self, processes: &[Pid]) {
        let mut groups = BTreeSet::new();
        let mut strays = Vec::new();
        for &process in processes {
            match self
                .programs
                .host_of(process)
                .and(getpgid(Some(process)).ok())
            {
                Some(group) => _ = groups.insert(group),
                None => strays.push(process),
            }
        }

        // A stopped process would not act on it.
        for signal in [Signal::SIGTERM, Signal::SIGCONT] {
            groups.iter().for_each(|&group| _ = killpg(group, signal));
            strays.iter().for_each(|&process| _ = kill(process, signal));
        }
    }
}

/// Packets that the kernel would not pass are a fault, unless an interface had been taken down.
fn book_kernel_drops(carried: &mut Carried, hosts: &Hosts, trial: &Trial) -> Result<()> {
    for host in 0..trial.hosts.len() {
        let cause = if hosts.has_been_down(host) {
            Cause::InterfaceDown
        } else {
            Cause::Kernel
        };

        let refused = carried.refused.get(&host).copied().unwrap_or(0);
        carried.ledger.take_back(cause, refused);
        carried
            .ledger
            .turn_away(cause, hosts.dropped_sending(host)?);
    }
    Ok(())
}

fn stall_incident(stall: Period, zero: Time) -> Incident {
    Incident {
        at_s: seconds_from(zero, stall.from),
        subject: "machine".into(),
        what: format!("stalled for {:.0} ms", millis(stall.length())),
    }
}

fn exposure(
    trial: &Trial,
    outcome: &Outcome,
    period: Period,
    zero: Time,
    failed_at: Option<Time>,
) -> Exposure {
    let after_zero = |ms: f64| zero + Duration::from_secs_f64(ms.max(0.0) / 1e3);
    let timed = outcome.timed_stretches_ms().map(|stretch| Period {
        from: after_zero(stretch.start),
        until: after_zero(stretch.end),
    });
    let before_failure = failed_at.map(|at| Period {
        from: Time::ZERO + (at - (Time::ZERO + BEFORE_FAILURE)),
        until: at,
    });

    Exposure {
        whole: Period {
            // The game measures nothing while its players join.
            from: if trial.is_game_only() {
                zero
            } else {
                period.from
            },
            until: period.until,
        },
        crucial: timed.chain(before_failure).collect(),
    }
}

fn explain_unfinished(trial: &Trial, unfinished: &[Host], figures: &mut Figures) {
    if trial.programs.iter().any(|program| !program.background) {
        figures.set("programs_cut_off", unfinished.len() as f64);
    }

    if !unfinished.is_empty() {
        figures.notes.push(format!(
            "programs on {} had not finished at `duration`; what they had yet to report is in no figure",
            listed(unfinished.iter().map(|&host| &trial.hosts[host]))
        ));
    }
}

/// A trial that ends before its first event has not met what its expectations are about.
fn explain_unreached(trial: &Trial, lasted: Duration, figures: &mut Figures) {
    let reached = trial.events.partition_point(|event| event.at <= lasted);
    let unreached = &trial.events[reached..];
    if unreached.is_empty() {
        return;
    }

    let described = unreached
        .iter()
        .map(|event| format!("`{}` at {}", event.label, show_span(event.at)));
    let remark = format!(
        "the programs ended, and the trial with them, before {}",
        listed(described)
    );
    if reached == 0 && !trial.expected.is_empty() {
        figures.doubts.push(remark);
    } else {
        figures.notes.push(remark);
    }
}

fn explain_full_sockets(figures: &mut Figures) {
    let dropping: Vec<_> = figures
        .timing
        .waits
        .iter()
        .filter(|wait| wait.drops > 0)
        .collect();
    if !dropping.is_empty() {
        figures.notes.push(format!(
            "programs on {} let their UDP sockets overflow, and lost datagrams that the links had delivered",
            listed(dropping.iter().map(|wait| &wait.host))
        ));
    }
}
