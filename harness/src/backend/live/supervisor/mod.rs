//! Conducts a trial from inside its sandbox: set-up, time zero, events, and the end.

mod ending;
mod events;

use std::collections::VecDeque;
use std::ffi::OsString;
use std::os::unix::net::UnixListener;
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use laglab_node::Time;

use nix::sys::wait::{Id, WaitPidFlag, waitid, waitpid};
use nix::unistd::{Pid, getpid};
use signal_hook::consts::SIGCHLD;
use signal_hook::iterator::Signals;

use super::control::{self, Named};
use super::launcher::{Launcher, Notice};
use super::nodes::Nodes;
use super::programs::Programs;
use super::traffic::Traffic;
use super::watch::Watch;
use super::{Engine, sandbox};
use crate::backend::{
    self, JOIN_LIMIT, Job, MAX_TRAFFIC_DRAIN, blank_outcome, give_up_draining, not_joined,
};
use crate::meter::MAX_DRAIN;
use crate::network::{Change, Host};
use crate::outcome::Outcome;
use crate::scenario::LiveWiring;
use crate::sys;
use crate::trial::{Event, Life, LifeEvent, Trial};

const LONGEST_NAP: Duration = Duration::from_millis(500);
/// A nap that lasts this long means that the supervisor itself was held up.
const OVERSLEPT: Duration = Duration::from_secs(2);

/// The command of `laglab shell`.
#[derive(Clone, Copy)]
struct Guest {
    pid: Pid,
    status: Option<i32>,
}

pub struct Supervisor<'a> {
    trial: &'a Trial,
    launcher: Launcher<'a>,
    engine: Box<dyn Engine>,
    notices: Receiver<Notice>,
    programs: Programs<'a>,
    nodes: Option<Nodes<'a>>,
    traffic: Traffic<'a>,
    guest: Option<Guest>,
    /// A shell has no figures to guard.
    watch: Option<Watch<'a>>,

    /// What `shell --name` called the network.
    name: Option<String>,
    /// It is made for the first live event.
    wiring: Option<LiveWiring>,
    live_events: Vec<Event>,

    /// The events on processes that are still to come.
    lives: VecDeque<LifeEvent>,
    /// So are these changes, which the hosts' kernels have a part in.
    interface_changes: VecDeque<Change>,
    /// Restarts that wait for the old node to let go of its port.
    reviving: Vec<LifeEvent>,
    began: Time,
    may_start_programs: bool,
    zero: Option<Time>,
    /// Nothing more is measured, though packets may still be waited for.
    is_over: bool,
    is_stopping: bool,
}

impl<'a> Supervisor<'a> {
    pub fn new(job: &'a Job) -> Result<Self> {
        ensure!(
            getpid().as_raw() == 1,
            "a trial must run in its own PID namespace"
        );
        sys::raise_file_limit();

        let (sender, notices) = mpsc::channel();
        let mut signals = Signals::new([SIGCHLD])?;
        let on_signal = sender.clone();
        std::thread::Builder::new().spawn(move || {
            signals
                .forever()
                .try_for_each(|_| on_signal.send(Notice::ChildEnded).ok())
        })?;

        let trial = &job.trial;
        let (hosts, engine) = backend::build(job)?;
        if trial.origin.is_some() {
            answer_calls(control::listen_inside()?, sender.clone())?;
        }
        let launcher = Launcher {
            job,
            hosts,
            notices: sender,
        };

        let for_kernels = trial
            .layout
            .changes
            .iter()
            .filter(|it| it.action.shows_on_hosts());
        Ok(Self {
            trial,
            programs: Programs::new(trial, &launcher)?,
            nodes: trial.game.as_ref().map(|game| Nodes::new(trial, game)),
            traffic: Traffic::new(trial, &launcher.hosts)?,
            launcher,
            engine,
            notices,
            guest: None,
            watch: None,
            name: None,
            wiring: None,
            live_events: Vec::new(),
            lives: trial.lives.iter().copied().collect(),
            interface_changes: for_kernels.cloned().collect(),
            reviving: Vec::new(),
            began: sys::now(),
            may_start_programs: false,
            zero: None,
            is_over: false,
            is_stopping: false,
        })
    }

    /// Lets `ctl` and `attach` reach it from outside.
    pub fn answer_to(&mut self, named: Named) -> Result<()> {
        self.name = Some(named.name);
        answer_calls(named.listener, self.launcher.notices.clone())
    }

    /// `set_up` is called once every process that starts before time zero has been started.
    pub fn run_trial(mut self, set_up: impl FnOnce()) -> Result<Outcome> {
        let mut outcome = blank_outcome(self.trial);
        self.watch = Some(Watch::start(self.trial, self.launcher.job.crowd)?);

        // Programs need their overlay from their first packet. The sample game is better not kept waiting for them.
        if self.trial.has_overlay() {
            self.join(|| ())?;
            self.start_programs()?;
            set_up();
        } else {
            self.start_programs()?;
            self.join(set_up)?;
        }
        if self.has_failed() {
            return self.finish(outcome);
        }

        if self.joining().next().is_some() {
            outcome.figures.failure = Some(not_joined(self.trial, self.joining()));
        } else {
            self.play(&mut outcome)?;
        }
        self.finish(outcome)
    }

    fn start_programs(&mut self) -> Result<()> {
        let have_all_joined = self.joining().next().is_none();
        self.may_start_programs = have_all_joined;
        self.run_until(None, |it| {
            !it.may_start_programs || it.programs.prelude_is_ready()
        })
    }

    /// Starts the nodes, and gives them their time to find one another.
    fn join(&mut self, started: impl FnOnce()) -> Result<()> {
        if let Some((nodes, game)) = self.nodes.as_mut().zip(self.trial.game.as_ref()) {
            for (id, part) in game.nodes() {
                nodes.spawn(&self.launcher, id.index(), part, sys::now())?;
            }
        }
        started();
        self.run_until(Some(sys::now() + JOIN_LIMIT), |it| {
            it.joining().next().is_none()
        })
    }

    fn joining(&self) -> impl Iterator<Item = Host> {
        self.nodes.iter().flat_map(Nodes::joining)
    }

    fn play(&mut self, outcome: &mut Outcome) -> Result<()> {
        // Nodes need a moment to hear when play begins.
        let notice_ms = match self.nodes {
            Some(_) => 10 + self.trial.hosts.len() as u64 / 2,
            None => 0,
        };
        let zero = self.start(sys::now() + Duration::from_millis(notice_ms));
        let end = zero + self.trial.duration;
        self.engine.end_at(end);

        // Traffic that is given a length runs its course, even if the programs end first.
        let traffic_ends = self.trial.traffic.iter().filter_map(|it| it.until).max();
        self.run_until(Some(zero + traffic_ends.unwrap_or_default()), |_| false)?;

        self.run_until(Some(end), |it| {
            (it.nodes.is_none() || it.trial.has_overlay())
                && it.programs.are_done(|host| it.will_restart(host))
        })?;
        let end = sys::now().min(end);
        outcome.detail.seconds = (end - zero).as_secs_f64();
        self.end_measuring(end);

        if !self.trial.traffic.is_empty() {
            let drain = self.engine.longest_transit().min(MAX_TRAFFIC_DRAIN);
            self.run_until(Some(end + drain), |_| false)?;
        }

        // How long the game's last messages need may grow while they are waited for.
        while let Some(nodes) = self.nodes.as_ref().filter(|_| !self.has_failed()) {
            let drain = nodes.meter.drain(self.engine.longest_transit());
            if drain > MAX_DRAIN {
                give_up_draining(&mut outcome.figures);
                break;
            } else if sys::now() >= end + drain {
                break;
            }
            self.run_until(Some(end + drain), |_| false)?;
        }
        Ok(())
    }

    fn end_measuring(&mut self, end: Time) {
        self.is_over = true;
        self.engine.end_at(end);
        self.traffic.stop();
        if let Some(nodes) = &mut self.nodes {
            nodes.end_measuring(end);
        }
    }

    fn will_restart(&self, host: Host) -> bool {
        self.lives
            .iter()
            .any(|event| event.host == host && event.what == Life::Restart)
    }

    /// Runs `command` on a host, with this process's own input and output, for as long as it takes.
    pub fn run_guest(mut self, host: Host, command: &[OsString]) -> Result<(Option<i32>, Outcome)> {
        self.join(|| ())?;
        ensure!(
            self.joining().next().is_none(),
            not_joined(self.trial, self.joining())
        );
        self.start_programs()?;

        if !self.has_failed() {
            self.start(sys::now());
            self.change_interfaces(sys::now())?;
            self.programs.poll(&self.launcher, sys::now(), self.zero)?;

            let mut guest = Command::new(&command[0]);
            guest.args(&command[1..]);
            let pid = self
                .launcher
                .spawn_guest(guest, host)
                .with_context(|| format!("cannot run {}", command[0].display()))?;

            self.guest = Some(Guest { pid, status: None });
            self.run_until(None, |it| {
                it.guest.is_some_and(|guest| guest.status.is_some())
            })?;
        }

        let status = self.guest.and_then(|guest| guest.status);
        let outcome = blank_outcome(self.trial);
        Ok((status, self.finish(outcome)?))
    }

    fn start(&mut self, zero: Time) -> Time {
        self.engine.start(zero);
        self.traffic.start(zero);
        if let Some(nodes) = &mut self.nodes {
            nodes.start(zero);
        }
        *self.zero.insert(zero)
    }

    fn has_failed(&self) -> bool {
        self.programs.has_failed() || self.nodes.as_ref().is_some_and(Nodes::has_failed)
    }

    /// Returns early on a failure, unless someone is at the shell or the trial is being wound up.
    fn run_until(&mut self, deadline: Option<Time>, is_done: impl Fn(&Self) -> bool) -> Result<()> {
        loop {
            let now = sys::now();
            let due = if self.is_stopping {
                None
            } else {
                self.do_what_is_due(now)?
            };

            let gives_up = self.has_failed() && self.guest.is_none() && !self.is_stopping;
            if is_done(self) || gives_up || deadline.is_some_and(|deadline| deadline <= now) {
                return Ok(());
            }

            let due = Time::earliest([due, deadline]);
            let look_at = self.watch_programs(due)?;
            let wake_at = Time::earliest([due, look_at]);
            self.nap(wake_at.map_or(LONGEST_NAP, |at| (at - sys::now()).min(LONGEST_NAP)));

            let woke = sys::now();
            match &mut self.nodes {
                Some(nodes) if woke - now > OVERSLEPT => nodes.excuse_silence(woke),
                Some(nodes) => nodes.look_for_hangs(woke),
                None => {}
            }
        }
    }

    fn watch_programs(&mut self, due: Option<Time>) -> Result<Option<Time>> {
        let Some(watch) = &mut self.watch else {
            return Ok(None);
        };

        let hosts = &self.launcher.hosts;
        let is_node = |process| {
            self.nodes
                .as_ref()
                .is_some_and(|nodes| nodes.includes(process))
        };
        let host_of = |process| {
            let as_daemon = || hosts.host_of(process).filter(|_| !is_node(process));
            self.programs.host_of(process).or_else(as_daemon)
        };
        watch.poll(hosts, due, host_of)
    }

    /// Waits for a notice, and handles all that have come.
    fn nap(&mut self, longest: Duration) {
        let first = self.notices.recv_timeout(longest).ok();
        let notices: Vec<_> = first.into_iter().chain(self.notices.try_iter()).collect();
        let now = sys::now();

        for notice in notices {
            match notice {
                Notice::Printed(index) => self.programs.on_line(index),
                Notice::Reported(index, report) => {
                    let nodes = self.nodes.as_mut().expect("only nodes report");
                    nodes.on_report(index, report, now);
                }
                Notice::Called(call) => self.take_call(call),
                Notice::ChildEnded => while self.reap(WaitPidFlag::WNOHANG) {},
            }
        }
    }

    /// Reaps one process that has ended, and says whether there was one.
    fn reap(&mut self, flags: WaitPidFlag) -> bool {
        let peeking = flags | WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT;
        let Some((process, status)) = waitid(Id::All, peeking).ok().and_then(sandbox::status_of)
        else {
            return false;
        };

        if let Some(watch) = &mut self.watch {
            watch.on_exit(process, self.programs.host_of(process));
        }
        let _ = waitpid(process, None);

        self.programs.on_exit(process, status);
        if let Some(guest) = self.guest.as_mut().filter(|guest| guest.pid == process) {
            guest.status = Some(status);
        }
        true
    }

    /// Returns when something is next due.
    fn do_what_is_due(&mut self, now: Time) -> Result<Option<Time>> {
        let next_change = self.change_interfaces(now)?;
        let next_life = self.make_life_events(now)?;
        let next_program = if self.may_start_programs {
            self.programs.poll(&self.launcher, now, self.zero)?
        } else {
            None
        };
        Ok(Time::earliest([next_change, next_life, next_program]))
    }
}

fn answer_calls(listener: UnixListener, notices: std::sync::mpsc::Sender<Notice>) -> Result<()> {
    control::serve(listener, move |call| {
        notices.send(Notice::Called(call)).map_err(drop)
    })
}
