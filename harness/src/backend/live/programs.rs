//! Starts the user's programs in order, and follows them to their end.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use laglab_node::Time;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::output::Output;
use super::supervisor::{Happening, Stage};
use super::{host_folder, reported};
use crate::network::Host;
use crate::outcome::Outcome;
use crate::trial::{Program, Ready};
use crate::units::show_span;

/// How long a program without a `timeout` may take to become ready.
const READY_LIMIT: Duration = Duration::from_secs(30);
const PORT_POLL: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, PartialEq)]
enum State {
    Waiting,
    Running(Pid),
    /// Told to end, because the trial has.
    Stopping(Pid),
    /// Killed by an event; a restart brings it back.
    Killed,
    Ended,
}

struct Run<'a> {
    program: &'a Program,
    state: State,
    started_at: Time,
    ready: bool,
    cut_off: bool,
    folder: Option<PathBuf>,
    outputs: Vec<Output>,
}

pub struct Programs<'a> {
    runs: Vec<Run<'a>>,
    /// The programs up to this entry start before time zero.
    prelude: Option<usize>,
    /// The first to fail, and how.
    failure: Option<(usize, String)>,
}

impl<'a> Programs<'a> {
    pub fn new(programs: &'a [Program]) -> Self {
        let run = |program| Run {
            program,
            state: State::Waiting,
            started_at: Time::ZERO,
            ready: false,
            cut_off: false,
            folder: None,
            outputs: Vec::new(),
        };
        let prelude = programs
            .iter()
            .filter(|program| program.background && program.at.is_none())
            .map(|program| program.entry)
            .max();
        Self {
            runs: programs.iter().map(run).collect(),
            prelude,
            failure: None,
        }
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    pub fn prelude_is_ready(&self) -> bool {
        self.runs.iter().all(|run| {
            run.ready || run.program.at.is_some() || Some(run.program.entry) > self.prelude
        })
    }

    /// Whether there are programs in the foreground, and all have ended for good.
    pub fn are_done(&self, restarts: impl Fn(Host) -> bool) -> bool {
        let mut foreground = self
            .runs
            .iter()
            .filter(|run| !run.program.background)
            .peekable();
        let over = |run: &Run| {
            run.state == State::Ended || (run.state == State::Killed && !restarts(run.program.host))
        };
        foreground.peek().is_some() && foreground.all(over)
    }

    pub fn any_running(&self) -> bool {
        self.runs
            .iter()
            .any(|run| matches!(run.state, State::Running(_) | State::Stopping(_)))
    }

    /// Starts those whose turn has come, looks at ports and time limits, and returns when it is next needed.
    pub fn poll(&mut self, stage: &Stage, now: Time, zero: Option<Time>) -> Result<Option<Time>> {
        let (mut next, mut blocking_entry) = (None, None);
        for index in 0..self.runs.len() {
            let (run, mut wake_by) = (&mut self.runs[index], |at| {
                next = Time::earliest([next, Some(at)])
            });
            let program = run.program;
            if run.state == State::Waiting
                && blocking_entry.is_none_or(|entry| entry == program.entry)
            {
                let early = program.at.is_none() && Some(program.entry) <= self.prelude;
                match if early {
                    Some(now)
                } else {
                    zero.map(|zero| zero + program.at.unwrap_or_default())
                } {
                    Some(at) if at <= now => run.start(stage, index, now)?,
                    Some(at) => wake_by(at),
                    None => {}
                }
            }
            let started = !matches!(run.state, State::Waiting | State::Killed);
            if started && !run.ready {
                run.ready = run.has_bound_its_port(stage)?;
                wake_by(now + PORT_POLL);
            }
            let limit = program.timeout.or((!run.ready).then_some(READY_LIMIT));
            if let Some(limit) =
                limit.filter(|_| started && (!run.ready || run.state != State::Ended))
            {
                wake_by(run.started_at + limit);
                if now >= run.started_at + limit {
                    let what = if run.ready {
                        "ran past its limit of"
                    } else {
                        "was not ready within"
                    };
                    self.failure
                        .get_or_insert((index, format!("{what} {}", show_span(limit))));
                }
            }
            if !run.ready && (program.at.is_none() || started) {
                blocking_entry.get_or_insert(program.entry);
            }
        }
        Ok(next)
    }

    pub fn on_line(&mut self, index: usize) {
        self.runs[index].ready = true;
    }

    pub fn on_exit(&mut self, pid: Pid, status: i32) {
        for (index, run) in self.runs.iter_mut().enumerate() {
            if run.state == State::Running(pid) && status != 0 {
                self.failure
                    .get_or_insert((index, format!("exited with status {status}")));
            }
            if run.state == State::Running(pid) || run.state == State::Stopping(pid) {
                run.state = State::Ended;
            }
        }
    }

    /// Takes note that a host's processes are being killed.
    pub fn on_kill(&mut self, host: Host) {
        let is_alive = |run: &Run| {
            matches!(run.state, State::Running(_))
                || (run.state == State::Ended && run.program.background)
        };
        for run in self
            .runs
            .iter_mut()
            .filter(|run| run.program.host == host && is_alive(run))
        {
            (run.state, run.cut_off, run.ready) = (State::Killed, true, true);
        }
    }

    pub fn restart(&mut self, host: Host) {
        for run in self
            .runs
            .iter_mut()
            .filter(|run| run.program.host == host && run.state == State::Killed)
        {
            (run.state, run.ready) = (State::Waiting, false);
        }
    }

    /// Asks those still running to end. Returns the host of each that is unfinished in the foreground.
    pub fn stop(&mut self) -> Vec<Host> {
        let is_awaited =
            |run: &Run| !run.ready && matches!(run.state, State::Running(_) | State::Ended);
        if let Some(index) = self.runs.iter().position(is_awaited)
            && self.runs[index..]
                .iter()
                .any(|run| run.state == State::Waiting)
        {
            self.failure.get_or_insert((
                index,
                "was never ready, so the programs after it did not start".into(),
            ));
        }
        let mut unfinished = Vec::new();
        for run in &mut self.runs {
            if let State::Running(pid) = run.state {
                let _ = killpg(pid, Signal::SIGTERM);
                (run.state, run.cut_off) = (State::Stopping(pid), true);
            }
            let is_over =
                run.program.background || matches!(run.state, State::Ended | State::Killed);
            unfinished.extend((!is_over).then_some(run.program.host));
        }
        unfinished
    }

    /// Once all processes are gone: their logs, their metrics, and the first failure.
    pub fn finish(mut self, stage: &Stage, outcome: &mut Outcome) -> Result<()> {
        let (mut samples, mut described) = (reported::Reported::default(), None);
        for (index, run) in self.runs.into_iter().enumerate() {
            let last_lines = run
                .outputs
                .into_iter()
                .map(Output::finish)
                .collect::<Result<Vec<_>>>()?
                .pop()
                .unwrap_or_default();
            if let Some(Err(flaw)) = run.folder.map(|folder| {
                reported::read(
                    &folder.join("metrics.jsonl"),
                    run.program.host,
                    run.cut_off,
                    &mut samples,
                )
            }) {
                self.failure.get_or_insert((index, flaw));
            }
            if let Some((_, how)) = self.failure.as_ref().filter(|(failed, _)| *failed == index) {
                let (command, host) = (
                    &run.program.command,
                    &stage.job.trial.hosts[run.program.host],
                );
                described = Some(format!(
                    "`{}` on {host} {how}{last_lines}",
                    command.chars().take(80).collect::<String>()
                ));
            }
        }
        let flaw = reported::summarise(samples, stage.job.trial.game.is_some(), outcome).err();
        outcome.figures.failure = outcome.figures.failure.take().or(described).or(flaw);
        Ok(())
    }
}

impl Run<'_> {
    fn start(&mut self, stage: &Stage, index: usize, now: Time) -> Result<()> {
        let (program, trial) = (self.program, &stage.job.trial);
        let folder = host_folder(&stage.job.folder, &stage.hosts.slugs[program.host])?
            .join(format!("program-{}", program.entry + 1));
        std::fs::create_dir_all(&folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        let (awaited, tell) = (
            if let Some(Ready::Line(text)) = &program.ready {
                Some(text.clone())
            } else {
                None
            },
            stage.tell.clone(),
        );
        let (output, pipe) = Output::keep(folder.join("output.log"), awaited, move || {
            _ = tell.send(Happening::Printed(index))
        })?;
        let mut command = Command::new("/bin/sh");
        command
            .arg("-c")
            .arg(&program.command)
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(pipe.try_clone()?)
            .stderr(pipe);
        stage.prepare(&mut command, program.host, &folder);
        let child = stage
            .hosts
            .spawn_program(program.host, &mut command)
            .with_context(|| format!("cannot start a program on {}", trial.hosts[program.host]))?;
        self.outputs.push(output);
        (self.state, self.started_at) = (State::Running(Pid::from_raw(child.id() as i32)), now);
        (self.ready, self.folder) = (program.ready.is_none(), Some(folder));
        Ok(())
    }

    fn has_bound_its_port(&self, stage: &Stage) -> Result<bool> {
        match self.program.ready {
            Some(Ready::Udp(port)) => stage.hosts.has_bound_udp(self.program.host, port),
            Some(Ready::Tcp(port)) => stage.hosts.listens_on_tcp(self.program.host, port),
            _ => Ok(false),
        }
    }
}
