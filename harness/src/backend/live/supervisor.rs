//! Conducts a trial from inside its sandbox: set-up, time zero, kills and restarts, and the end.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use laglab_node::Time;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{Pid, getpid};

use super::node::Report;
use super::nodes::Nodes;
use super::programs::Programs;
use super::{Engine, Hosts, host_folder, sandbox};
use crate::backend::{self, JOIN_LIMIT, Job, blank_outcome, not_joined, undrained};
use crate::meter::MAX_DRAIN;
use crate::network::{Cause, Host};
use crate::outcome::Outcome;
use crate::sys;
use crate::trial::{Life, LifeEvent};

/// How long programs have to end after SIGTERM.
const GRACE: Duration = Duration::from_secs(2);
const LONGEST_NAP: Duration = Duration::from_millis(500);

pub enum Happening {
    ChildEnded,
    /// A program has printed the line that shows it ready.
    Printed(usize),
    Reported(usize, Option<Report>),
}

/// What starting any process needs.
pub struct Stage<'a> {
    pub job: &'a Job,
    pub hosts: Hosts,
    pub tell: Sender<Happening>,
}

impl Stage<'_> {
    /// Readies a user's command, to be started from this thread.
    pub fn prepare(&self, command: &mut Command, host: Host, folder: &Path) {
        let trial = &self.job.trial;
        sys::randomise_children(true);
        command
            .envs(&trial.environment)
            .env("LAGLAB_HOST", &trial.hosts[host])
            .env("LAGLAB_SEED", trial.seed.to_string());
        command
            .env("LAGLAB_OUT", folder)
            .env("LAGLAB_METRICS", folder.join("metrics.jsonl"));
    }
}

pub struct Supervisor<'a> {
    stage: Stage<'a>,
    engine: Box<dyn Engine>,
    happenings: Receiver<Happening>,
    programs: Programs<'a>,
    nodes: Option<Nodes<'a>>,
    lives: &'a [LifeEvent],
    /// Restarts that wait for the old node to let go of its port.
    reviving: Vec<LifeEvent>,
    zero: Option<Time>,
    stopping: bool,
    /// The command of `laglab shell`, and its status once it has one.
    guest: Option<(Pid, Option<i32>)>,
}

impl<'a> Supervisor<'a> {
    pub fn new(job: &'a Job) -> Result<Self> {
        ensure!(
            getpid().as_raw() == 1,
            "a trial must run in its own PID namespace"
        );
        sys::raise_file_limit();
        let (tell, happenings) = mpsc::channel();
        let (mut signals, bell) = (
            signal_hook::iterator::Signals::new([signal_hook::consts::SIGCHLD])?,
            tell.clone(),
        );
        std::thread::Builder::new().spawn(move || {
            signals
                .forever()
                .try_for_each(|_| bell.send(Happening::ChildEnded).ok())
        })?;
        let (hosts, engine) = backend::build(job)?;
        let trial = &job.trial;
        let (reviving, zero, stopping, guest) = Default::default();
        let (programs, nodes) = (
            Programs::new(&trial.programs),
            trial.game.as_ref().map(|game| Nodes::new(trial, game)),
        );
        let stage = Stage { job, hosts, tell };
        Ok(Self {
            stage,
            engine,
            happenings,
            programs,
            nodes,
            lives: &trial.lives,
            reviving,
            zero,
            stopping,
            guest,
        })
    }

    pub fn run_trial(mut self, set_up: impl FnOnce()) -> Result<Outcome> {
        let trial = &self.stage.job.trial;
        let mut outcome = blank_outcome(trial);
        self.run_until(None, |it| it.programs.prelude_is_ready())?;
        if let Some((nodes, game)) = self.nodes.as_mut().zip(trial.game.as_ref()) {
            game.parts.iter().try_for_each(|(id, part)| {
                nodes.spawn(&self.stage, id.index(), part, sys::now())
            })?;
        }
        set_up();
        let joining = |it: &Self| it.nodes.iter().flat_map(Nodes::joining).collect::<Vec<_>>();
        self.run_until(Some(sys::now() + JOIN_LIMIT), |it| joining(it).is_empty())?;
        if !self.has_failed() && !joining(&self).is_empty() {
            outcome.figures.failure = Some(not_joined(trial, joining(&self).into_iter()));
        } else if !self.has_failed() {
            self.play(&mut outcome)?;
        }
        self.finish(outcome)
    }

    fn play(&mut self, outcome: &mut Outcome) -> Result<()> {
        let trial = &self.stage.job.trial;
        // Nodes need a moment to hear when play begins.
        let notice = self
            .nodes
            .as_ref()
            .map_or(0, |_| 10 + trial.hosts.len() as u64 / 2);
        let zero = self.start(sys::now() + Duration::from_millis(notice));
        let restarts = |it: &Self, host| {
            it.lives
                .iter()
                .any(|event| event.host == host && event.what == Life::Restart)
        };
        self.run_until(Some(zero + trial.duration), |it| {
            it.nodes.is_none() && it.programs.are_done(|host| restarts(it, host))
        })?;
        outcome.detail.seconds = (sys::now() - zero).min(trial.duration).as_secs_f64();
        while let Some(drain) = self
            .nodes
            .as_ref()
            .map(|nodes| nodes.meter.drain(self.engine.longest_transit()))
        {
            let end = zero + trial.duration + drain.min(MAX_DRAIN);
            if sys::now() >= end || self.has_failed() {
                outcome
                    .figures
                    .faults
                    .extend((drain > MAX_DRAIN).then(undrained));
                break;
            }
            self.run_until(Some(end), |_| false)?;
        }
        Ok(())
    }

    /// Runs `command` on a host, with this process's own input and output, for as long as it takes.
    pub fn run_guest(mut self, host: Host, command: &[OsString]) -> Result<(Option<i32>, Outcome)> {
        self.run_until(None, |it| it.programs.prelude_is_ready())?;
        if !self.has_failed() {
            self.start(sys::now());
            self.programs.poll(&self.stage, sys::now(), self.zero)?;
            let mut guest = Command::new(&command[0]);
            self.stage.prepare(
                guest.args(&command[1..]),
                host,
                &host_folder(&self.stage.job.folder, &self.stage.hosts.slugs[host])?,
            );
            let child = self
                .stage
                .hosts
                .spawn_program(host, &mut guest)
                .with_context(|| format!("cannot run {}", command[0].display()))?;
            self.guest = Some((Pid::from_raw(child.id() as i32), None));
            self.run_until(None, |it| {
                it.guest.is_some_and(|(_, status)| status.is_some())
            })?;
        }
        let (status, outcome) = (
            self.guest.and_then(|(_, status)| status),
            blank_outcome(&self.stage.job.trial),
        );
        Ok((status, self.finish(outcome)?))
    }

    fn start(&mut self, zero: Time) -> Time {
        self.engine.start(zero);
        self.nodes.iter_mut().for_each(|nodes| nodes.start(zero));
        *self.zero.insert(zero)
    }

    fn has_failed(&self) -> bool {
        self.programs.has_failed() || self.nodes.as_ref().is_some_and(Nodes::has_failed)
    }

    /// Returns early on a failure, unless someone is at the shell or the trial is being wound up.
    fn run_until(&mut self, deadline: Option<Time>, done: impl Fn(&Self) -> bool) -> Result<()> {
        loop {
            let now = sys::now();
            let next = if self.stopping {
                None
            } else {
                self.do_what_is_due(now)?
            };
            if done(self)
                || deadline.is_some_and(|deadline| deadline <= now)
                || (self.has_failed() && self.guest.is_none() && !self.stopping)
            {
                return Ok(());
            }
            let nap = Time::earliest([next, deadline])
                .map_or(LONGEST_NAP, |wake| (wake - sys::now()).min(LONGEST_NAP));
            let first = self.happenings.recv_timeout(nap).ok();
            let woke = sys::now();
            for happening in first
                .into_iter()
                .chain(self.happenings.try_iter())
                .collect::<Vec<_>>()
            {
                self.on_happening(happening, woke);
            }
            if let Some(nodes) = &mut self.nodes {
                if woke - now > LONGEST_NAP * 4 {
                    nodes.excuse_silence(woke)
                } else {
                    nodes.look_for_hangs(woke)
                }
            }
        }
    }

    fn on_happening(&mut self, happening: Happening, now: Time) {
        match happening {
            Happening::Printed(index) => self.programs.on_line(index),
            Happening::Reported(index, report) => self
                .nodes
                .as_mut()
                .expect("only nodes report")
                .on_report(index, report, now),
            Happening::ChildEnded => {
                while let Some((pid, status)) = waitpid(None, Some(WaitPidFlag::WNOHANG))
                    .ok()
                    .and_then(sandbox::status_of)
                {
                    self.programs.on_exit(pid, status);
                    if let Some((_, result)) =
                        self.guest.as_mut().filter(|(guest, _)| *guest == pid)
                    {
                        *result = Some(status);
                    }
                }
            }
        }
    }

    fn do_what_is_due(&mut self, now: Time) -> Result<Option<Time>> {
        while let Some((event, later)) = self
            .lives
            .split_first()
            .filter(|(event, _)| self.zero.is_some_and(|zero| zero + event.at <= now))
        {
            self.lives = later;
            self.kill(event.host)?;
            self.reviving.retain(|waiting| waiting.host != event.host);
            if event.what == Life::Restart {
                self.programs.restart(event.host);
                self.reviving.push(*event);
            }
        }
        if let Some((nodes, game)) = self.nodes.as_mut().zip(self.stage.job.trial.game.as_ref()) {
            let free: Vec<_> = self
                .reviving
                .extract_if(.., |event| !nodes.is_running_on(Some(event.host)))
                .collect();
            for (event, part) in free
                .iter()
                .filter_map(|event| Some((event, game.part_after(event)?)))
            {
                nodes.spawn(&self.stage, event.host, &part, now)?;
            }
        }
        let next_life = self
            .zero
            .zip(self.lives.first())
            .map(|(zero, event)| zero + event.at);
        Ok(Time::earliest([
            self.programs.poll(&self.stage, now, self.zero)?,
            next_life,
        ]))
    }

    fn kill(&mut self, host: Host) -> Result<()> {
        self.programs.on_kill(host);
        self.nodes
            .iter_mut()
            .for_each(|nodes| nodes.stop(Some(host)));
        let spared: Vec<_> = self
            .nodes
            .iter()
            .flat_map(Nodes::pids)
            .chain(self.guest.map(|(pid, _)| pid))
            .collect();
        // Until none is left: one may have forked meanwhile, and a restart needs its ports free.
        for _ in 0..200 {
            let doomed: Vec<_> = sandbox::processes()?
                .into_iter()
                .filter(|&pid| self.stage.hosts.host_of(pid) == Some(host))
                .filter(|pid| !spared.contains(pid))
                .collect();
            if doomed.is_empty() {
                break;
            }
            doomed
                .into_iter()
                .for_each(|pid| _ = kill(pid, Signal::SIGKILL));
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    fn finish(mut self, mut outcome: Outcome) -> Result<Outcome> {
        let whole = !self.has_failed() && outcome.figures.failure.is_none();
        self.stopping = true;
        let unfinished = self.programs.stop();
        self.nodes.iter_mut().for_each(|nodes| nodes.stop(None));
        self.run_until(Some(sys::now() + GRACE), |it| !it.programs.any_running())?;
        self.run_until(None, |it| {
            !whole
                || it
                    .nodes
                    .as_ref()
                    .is_none_or(|nodes| nodes.has_failed() || !nodes.is_running_on(None))
        })?;
        let mut carried = self.engine.finish()?;
        // For PID 1 this means every other process of the sandbox, and no others.
        let _ = kill(Pid::from_raw(-1), Signal::SIGKILL);
        while waitpid(None, None).is_ok() {}
        let trial = &self.stage.job.trial;
        for host in 0..trial.hosts.len() {
            carried
                .ledger
                .turn_away(Cause::Kernel, self.stage.hosts.dropped_sending(host)?);
        }
        if let Some(nodes) = self.nodes {
            let whole = whole && !nodes.has_failed();
            nodes.finish(whole, &mut carried.ledger, &mut outcome)?;
        }
        self.programs.finish(&self.stage, &mut outcome)?;
        let has_foreground = trial.programs.iter().any(|program| !program.background);
        outcome.figures.set(
            "programs_cut_off",
            (whole && has_foreground).then_some(unfinished.len() as f64),
        );
        if whole && !unfinished.is_empty() && self.guest.is_none() {
            let hosts: Vec<_> = unfinished
                .iter()
                .take(10)
                .map(|&host| trial.hosts[host].as_str())
                .collect();
            let risk = "what they had yet to report is in no figure";
            outcome.figures.notes.push(format!(
                "programs on {} had not finished at `duration`; {risk}",
                hosts.join(", ")
            ));
        }
        outcome.figures.notes.extend(carried.note);
        outcome
            .figures
            .judge_lateness("emulator", &carried.lateness_ms, trial.tolerance);
        outcome.account(carried.ledger, carried.links);
        Ok(outcome)
    }
}
