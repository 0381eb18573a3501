//! Starts the user's programs in order, and follows them to their end.

mod account;
mod batches;
mod collect;
mod life;
mod writers;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use laglab_node::Time;
use nix::sys::signal::killpg;
use nix::unistd::{Pid, getpgid};

use self::life::{End, Exit, Life};
use self::writers::Writers;
use super::launcher::Launcher;
use super::sandbox::FIRST_SIGNAL_STATUS;
use crate::measure::lines::Patterns;
use crate::network::Host;
use crate::trial::{Program, Ready, Trial};
use crate::units::show_span;

/// How long a program without a `timeout` may take to become ready.
const READY_LIMIT: Duration = Duration::from_secs(30);
const PORT_POLL: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, PartialEq)]
enum State {
    Waiting,
    Running,
    /// By an event; a restart brings it back.
    Killed,
    Ended,
}

/// One program on one host.
struct Instance<'a> {
    program: &'a Program,
    patterns: Patterns,
    folder: PathBuf,
    state: State,
    is_ready: bool,
    lives: Vec<Life>,
}

struct Failure {
    index: usize,
    /// In words that follow the program's name.
    how: String,
}

pub struct Programs<'a> {
    trial: &'a Trial,
    instances: Vec<Instance<'a>>,
    /// The instance that each process group belongs to.
    groups: HashMap<Pid, usize>,
    /// The programs up to this entry start before time zero.
    prelude: Option<usize>,
    /// Programs on these hosts wait with starting.
    paused: BTreeSet<Host>,
    failure: Option<Failure>,
    stopped_at: Option<Time>,
    writers: Writers,
}

impl<'a> Programs<'a> {
    pub fn new(trial: &'a Trial, launcher: &Launcher) -> Result<Self> {
        let mut instances = Vec::new();
        for siblings in trial.programs.chunk_by(|a, b| a.entry == b.entry) {
            let patterns = Patterns::new(&siblings[0].patterns)?;
            for program in siblings {
                let slug = &launcher.hosts.slugs[program.host];
                let host_folder = super::host_path(&launcher.job.folder, slug);
                instances.push(Instance {
                    program,
                    patterns: patterns.clone(),
                    folder: host_folder.join(format!("program-{}", program.entry + 1)),
                    state: State::Waiting,
                    is_ready: false,
                    lives: Vec::new(),
                });
            }
        }

        let early = trial
            .programs
            .iter()
            .filter(|it| it.background && it.at.is_none());
        Ok(Self {
            trial,
            instances,
            groups: HashMap::new(),
            prelude: early.map(|program| program.entry).max(),
            paused: BTreeSet::new(),
            failure: None,
            stopped_at: None,
            writers: Writers::default(),
        })
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    fn fail(&mut self, index: usize, how: String) {
        self.failure.get_or_insert(Failure { index, how });
    }

    fn is_in_prelude(&self, program: &Program) -> bool {
        program.at.is_none() && Some(program.entry) <= self.prelude
    }

    pub fn prelude_is_ready(&self) -> bool {
        self.instances
            .iter()
            .all(|it| it.is_ready || !self.is_in_prelude(it.program))
    }

    /// Whether there are programs in the foreground, and all have ended for good.
    pub fn are_done(&self, will_restart: impl Fn(Host) -> bool) -> bool {
        let is_over = |instance: &Instance| match instance.state {
            State::Ended => true,
            State::Killed => !will_restart(instance.program.host),
            State::Waiting | State::Running => false,
        };

        let mut foreground = self
            .instances
            .iter()
            .filter(|it| !it.program.background)
            .peekable();
        foreground.peek().is_some() && foreground.all(is_over)
    }

    /// The host whose program's group a process is in. It holds for one that has exited, until it is reaped.
    pub fn host_of(&self, process: Pid) -> Option<Host> {
        let index = self.groups.get(&getpgid(Some(process)).ok()?)?;
        Some(self.instances[*index].program.host)
    }

    /// Starts those whose turn has come, looks at ports and time limits, and returns when it is next needed.
    pub fn poll(
        &mut self,
        launcher: &Launcher,
        now: Time,
        zero: Option<Time>,
    ) -> Result<Option<Time>> {
        let mut next = None;
        // The first entry that is not ready holds back all later ones.
        let mut awaited_entry = None;

        for index in 0..self.instances.len() {
            let program = self.instances[index].program;
            let may_start = awaited_entry.is_none_or(|entry| entry == program.entry)
                && !self.paused.contains(&program.host);
            if self.instances[index].state == State::Waiting && may_start {
                let start_at = if self.is_in_prelude(program) {
                    Some(now)
                } else {
                    zero.map(|zero| zero + program.at.unwrap_or_default())
                };

                if start_at.is_some_and(|at| at <= now) {
                    self.start(launcher, index)?;
                } else {
                    next = Time::earliest([next, start_at]);
                }
            }

            let has_started = matches!(self.instances[index].state, State::Running | State::Ended);
            if has_started {
                next = Time::earliest([next, self.follow(launcher, index, now)?]);
            }
            if !self.instances[index].is_ready && (program.at.is_none() || has_started) {
                awaited_entry.get_or_insert(program.entry);
            }
        }
        Ok(next)
    }

    fn start(&mut self, launcher: &Launcher, index: usize) -> Result<()> {
        let instance = &mut self.instances[index];
        let folder = &instance.folder;
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;

        let life = Life::start(
            launcher,
            instance.program,
            &instance.patterns,
            index,
            folder,
        )?;
        self.groups.insert(life.pid, index);
        instance.lives.push(life);
        instance.state = State::Running;
        instance.is_ready = instance.program.ready.is_none();
        Ok(())
    }

    /// Looks at a started program's port and its time limit, and returns when to look again.
    fn follow(&mut self, launcher: &Launcher, index: usize, now: Time) -> Result<Option<Time>> {
        let instance = &mut self.instances[index];
        let program = instance.program;
        if !instance.is_ready {
            instance.is_ready = match program.ready {
                Some(Ready::Udp(port)) => launcher.hosts.has_bound_udp(program.host, port)?,
                Some(Ready::Tcp(port)) => launcher.hosts.listens_on_tcp(program.host, port)?,
                Some(Ready::Line(_)) | None => false,
            };
        }

        let (limit, breach) = if !instance.is_ready {
            (
                program.timeout.or(Some(READY_LIMIT)),
                "was not ready within",
            )
        } else if instance.state == State::Running {
            (program.timeout, "ran past its limit of")
        } else {
            return Ok(None);
        };
        let poll_at = (!instance.is_ready).then(|| now + PORT_POLL);
        let Some((limit, life)) = limit.zip(instance.lives.last()) else {
            return Ok(poll_at);
        };

        let deadline = life.started_at + limit;
        if now >= deadline {
            self.fail(index, format!("{breach} {}", show_span(limit)));
            return Ok(None);
        }
        Ok(Time::earliest([poll_at, Some(deadline)]))
    }

    pub fn on_line(&mut self, index: usize) {
        self.instances[index].is_ready = true;
    }

    /// `status` is as a shell would give it.
    pub fn on_exit(&mut self, process: Pid, status: i32) {
        if self.stopped_at.is_some() {
            if status < FIRST_SIGNAL_STATUS {
                self.writers.on_orderly_exit(process);
            }
            return;
        }

        let Some(&index) = self.groups.get(&process) else {
            return;
        };
        let instance = &mut self.instances[index];
        let is_current = |life: &&mut Life| life.pid == process && life.end.is_none();
        let Some(life) = instance.lives.last_mut().filter(is_current) else {
            return;
        };

        life.end = Some(End::Exited);
        life.exit = Some(Exit {
            at: crate::sys::now(),
            status,
        });
        instance.state = State::Ended;
        if !instance.program.ok_status.contains(&status) {
            self.fail(index, format!("exited with status {status}"));
        }
    }

    /// Takes note that a host's processes are being killed.
    pub fn on_kill(&mut self, host: Host) {
        self.paused.remove(&host);
        for instance in self
            .instances
            .iter_mut()
            .filter(|it| it.program.host == host)
        {
            // A background program that has exited may have left a daemon.
            let is_daemon = instance.state == State::Ended && instance.program.background;
            if let Some(life) = instance.lives.last_mut()
                && (instance.state == State::Running || is_daemon)
            {
                life.end = Some(End::Killed);
                instance.state = State::Killed;
                instance.is_ready = true;
            }
        }
    }

    pub fn set_paused(&mut self, host: Host, is_paused: bool) {
        match is_paused {
            true => self.paused.insert(host),
            false => self.paused.remove(&host),
        };
    }

    pub fn restart(&mut self, host: Host) {
        for instance in &mut self.instances {
            if instance.program.host == host && instance.state == State::Killed {
                instance.state = State::Waiting;
                instance.is_ready = false;
            }
        }
    }

    /// The hosts of the foreground programs that have yet to end.
    pub fn unfinished(&self) -> Vec<Host> {
        let is_unfinished = |it: &&Instance| {
            !it.program.background && matches!(it.state, State::Waiting | State::Running)
        };
        self.instances
            .iter()
            .filter(is_unfinished)
            .map(|it| it.program.host)
            .collect()
    }

    /// Takes note that the trial is over, and that these processes are about to be told so.
    pub fn on_stop(&mut self, now: Time, processes: &[Pid]) {
        self.stopped_at = Some(now);

        let is_awaited =
            |it: &Instance| !it.is_ready && matches!(it.state, State::Running | State::Ended);
        if let Some(index) = self.instances.iter().position(is_awaited)
            && self.instances[index..]
                .iter()
                .any(|it| it.state == State::Waiting)
        {
            self.fail(
                index,
                "was never ready, so the programs after it did not start".into(),
            );
        }

        self.writers = Writers::among(processes);
    }

    /// Takes note of those that are still there when their time to end is up.
    pub fn on_grace_over(&mut self) {
        for life in self.instances.iter_mut().flat_map(|it| &mut it.lives) {
            life.outlived_grace = killpg(life.pid, None).is_ok();
        }
    }
}
