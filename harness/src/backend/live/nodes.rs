//! The supervisor's side of the game's node processes.

use std::collections::VecDeque;
use std::io::BufReader;
use std::process::{ChildStdin, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use laglab_node::Time;
use nix::unistd::Pid;

use super::launcher::{Launcher, Notice};
use super::node::{self, Brief, Cue, Report};
use super::streams::{Output, Pump, Source};
use super::{LatenessRecord, get, host_path, myself, put};
use crate::game::player::{Part, Record};
use crate::meter::Meter;
use crate::network::{Cause, Host, Ledger};
use crate::outcome::Outcome;
use crate::trial::{Game, LAST_WORDS, Trial};

/// A node that reports nothing for this long has hung.
const SILENCE: Duration = Duration::from_secs(5);

/// One life of a host's node.
struct Node {
    host: Host,
    pid: Pid,
    cues: ChildStdin,
    output: Pump<Output>,
    born_at: Time,
    heard_at: Time,
    ready: bool,
    ended: bool,
}

/// What a node has reported, and when.
struct Batch {
    host: Host,
    records: Vec<Record>,
    came_at: Time,
}

pub struct Nodes<'a> {
    trial: &'a Trial,
    pub meter: Meter<'a>,
    /// Records wait here while a program may yet ask for an event that bears on how they count.
    held: Option<VecDeque<Batch>>,
    nodes: Vec<Node>,
    zero: Option<Time>,
    lateness: LatenessRecord,
    socket_drops: u64,
    refused: u64,
    unrouted: u64,
    failure: Option<(usize, String)>,
}

impl<'a> Nodes<'a> {
    pub fn new(trial: &'a Trial, game: &'a Game) -> Self {
        Self {
            trial,
            meter: Meter::new(trial, game),
            held: (!trial.programs.is_empty()).then(VecDeque::new),
            nodes: Vec::new(),
            zero: None,
            lateness: LatenessRecord::default(),
            socket_drops: 0,
            refused: 0,
            unrouted: 0,
            failure: None,
        }
    }

    pub fn spawn(&mut self, launcher: &Launcher, host: Host, part: &Part, now: Time) -> Result<()> {
        let job = launcher.job;
        let log = host_path(&job.folder, &launcher.hosts.slugs[host]).join("node.log");
        let (source, writer) = Source::pipe()?;
        let output = Pump::start(source, Output::new(log, &job.folder))?;

        let mut command = myself(node::ROLE);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(writer);
        let mut child = launcher
            .hosts
            .spawn_node(host, &mut command)
            .context("cannot start a node")?;

        let brief = Brief {
            part: part.clone(),
            overlay: self.trial.diverted().cloned(),
            mtu: launcher.hosts.mtu(host),
            timer_slack: job.timer_slack(),
        };
        let mut cues = child.stdin.take().expect("it was piped");
        // If it has died already, its reports end at once.
        let _ = put(&mut cues, &brief);

        let index = self.nodes.len();
        let notices = launcher.notices.clone();
        let mut reports = BufReader::new(child.stdout.take().expect("it was piped"));
        std::thread::Builder::new().spawn(move || {
            while let Ok(report) = get(&mut reports) {
                let _ = notices.send(Notice::Reported(index, Some(report)));
            }
            let _ = notices.send(Notice::Reported(index, None));
        })?;

        let pid = Pid::from_raw(child.id() as i32);
        self.nodes.push(Node {
            host,
            pid,
            cues,
            output,
            born_at: now,
            heard_at: now,
            ready: false,
            ended: false,
        });
        Ok(())
    }

    pub fn includes(&self, process: Pid) -> bool {
        self.nodes.iter().any(|node| node.pid == process)
    }

    pub fn joining(&self) -> impl Iterator<Item = Host> {
        self.nodes
            .iter()
            .filter(|node| !node.ready)
            .map(|node| node.host)
    }

    pub fn is_running_on(&self, host: Option<Host>) -> bool {
        self.nodes
            .iter()
            .any(|node| !node.ended && host.is_none_or(|host| host == node.host))
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    pub fn start(&mut self, zero: Time) {
        self.zero = Some(zero);
        for index in 0..self.nodes.len() {
            self.cue_start(index);
        }
    }

    fn cue_start(&mut self, index: usize) {
        let (Some(zero), node) = (self.zero, &mut self.nodes[index]) else {
            return;
        };
        let deaths = self.trial.deaths(node.host).map(|event| zero + event.at);
        let _ = put(
            &mut node.cues,
            &Cue::Start {
                zero,
                dies_at: deaths.filter(|&at| at > node.born_at).min(),
            },
        );
    }

    /// Cues one host's node, or all.
    pub fn cue(&mut self, host: Option<Host>, cue: &Cue) {
        for node in self
            .nodes
            .iter_mut()
            .filter(|node| !node.ended && host.is_none_or(|host| host == node.host))
        {
            let _ = put(&mut node.cues, cue);
        }
    }

    /// `None` means that the node's pipe has closed.
    pub fn on_report(&mut self, index: usize, report: Option<Report>, now: Time) {
        let node = &mut self.nodes[index];
        let Some(Report { records, end }) = report else {
            if !node.ended {
                node.ended = true;
                self.failure.get_or_insert((index, "crashed".into()));
            }
            return;
        };

        let just_joined = records.contains(&Record::Ready);
        node.heard_at = now;
        node.ready |= just_joined;
        if let Some(end) = end {
            node.ended = true;
            self.lateness.merge(end.lateness);
            self.socket_drops += end.socket_drops;
            self.refused += end.refused;
            self.unrouted += end.unrouted;
        }

        let host = node.host;
        self.take(Batch {
            host,
            records,
            came_at: now,
        });
        if just_joined {
            self.cue_start(index);
        }
    }

    fn take(&mut self, batch: Batch) {
        let Some(held) = &mut self.held else {
            for record in batch.records {
                self.meter.record(batch.host, record);
            }
            return;
        };

        let now = batch.came_at;
        held.push_back(batch);
        while let Some(old) = held.pop_front_if(|it| it.came_at + LAST_WORDS <= now) {
            for record in old.records {
                self.meter.record(old.host, record);
            }
        }
    }

    /// Takes note that there will be no more live events, and that what is sent from `end` on does not count.
    pub fn end_measuring(&mut self, end: Time) {
        if let Some(zero) = self.zero.filter(|_| self.trial.has_overlay()) {
            self.meter.end_after(end - zero);
            self.cue(None, &Cue::EndMeasuring);
        }
        for batch in self.held.take().into_iter().flatten() {
            self.take(batch);
        }
    }

    /// After the supervisor itself has been held up, silence proves nothing.
    pub fn excuse_silence(&mut self, now: Time) {
        for node in self.nodes.iter_mut() {
            node.heard_at = now;
        }
    }

    pub fn look_for_hangs(&mut self, now: Time) {
        if let Some(index) = self
            .nodes
            .iter()
            .position(|node| !node.ended && now - node.heard_at > SILENCE)
        {
            self.failure.get_or_insert((
                index,
                format!("hung: it reported nothing for {} s", SILENCE.as_secs()),
            ));
        }
    }

    /// Once all processes are gone. A game that was cut short has no figures.
    pub fn finish(
        self,
        whole: bool,
        ledger: &mut Ledger,
        outcome: &mut Outcome,
    ) -> Result<LatenessRecord> {
        for (index, node) in self.nodes.into_iter().enumerate() {
            let mut output = node.output.finish()?.sink;
            output.close(false)?;
            let last_lines = output.last_lines();
            if let Some((_, how)) = self.failure.as_ref().filter(|(failed, _)| *failed == index) {
                outcome.figures.failure = Some(format!(
                    "the node on {} {how}{last_lines}",
                    self.trial.hosts[node.host]
                ));
            }
        }
        ledger.take_back(Cause::SocketFull, self.socket_drops);
        ledger.turn_away(Cause::Kernel, self.refused);
        ledger.turn_away(Cause::InterfaceDown, self.unrouted);
        if whole {
            self.meter.finish(outcome);
        }
        Ok(self.lateness)
    }
}
