//! The supervisor's side of the game's node processes.

use std::io::BufReader;
use std::process::{ChildStdin, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use laglab_node::Time;
use laglab_node::player::{Part, Record};
use nix::unistd::Pid;

use super::node::{self, Cue, Report};
use super::output::Output;
use super::supervisor::{Happening, Stage};
use super::{get, myself, put};
use crate::distribution::Distribution;
use crate::meter::Meter;
use crate::network::{Cause, Host, Ledger};
use crate::outcome::Outcome;
use crate::trial::{Game, Trial};

/// A node that reports nothing for this long has hung.
const SILENCE: Duration = Duration::from_secs(5);

/// One life of a host's node.
struct Node {
    host: Host,
    pid: Pid,
    cues: ChildStdin,
    output: Output,
    born_at: Time,
    heard_at: Time,
    ready: bool,
    ended: bool,
}

pub struct Nodes<'a> {
    trial: &'a Trial,
    pub meter: Meter<'a>,
    nodes: Vec<Node>,
    zero: Option<Time>,
    lateness_ms: Distribution,
    socket_drops: u64,
    refused: u64,
    failure: Option<(usize, String)>,
}

impl<'a> Nodes<'a> {
    pub fn new(trial: &'a Trial, game: &'a Game) -> Self {
        let (nodes, zero, lateness_ms, socket_drops, refused, failure) = Default::default();
        Self {
            trial,
            meter: Meter::new(trial, game),
            nodes,
            zero,
            lateness_ms,
            socket_drops,
            refused,
            failure,
        }
    }

    pub fn spawn(&mut self, stage: &Stage, host: Host, part: &Part, now: Time) -> Result<()> {
        let log = stage
            .job
            .folder
            .join("hosts")
            .join(&stage.hosts.slugs[host])
            .join("node.log");
        let (output, pipe) = Output::keep(log, None, || {})?;
        let mut command = myself(node::ROLE);
        let mut child = stage
            .hosts
            .spawn_node(
                host,
                command
                    .stdin(Stdio::piped())
                    .stdout(Stdio::piped())
                    .stderr(pipe),
            )
            .context("cannot start a node")?;
        let (mut cues, reports) = child
            .stdin
            .take()
            .zip(child.stdout.take())
            .expect("both were piped");
        // If it has died already, its reports end at once.
        let _ = put(&mut cues, &(part, stage.job.timer_slack()));
        let (index, tell, mut reports) = (
            self.nodes.len(),
            stage.tell.clone(),
            BufReader::new(reports),
        );
        std::thread::Builder::new().spawn(move || {
            while get(&mut reports)
                .is_ok_and(|report| tell.send(Happening::Reported(index, Some(report))).is_ok())
            {
            }
            let _ = tell.send(Happening::Reported(index, None));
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

    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        self.nodes.iter().map(|node| node.pid)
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
        (0..self.nodes.len()).for_each(|index| self.cue_start(index));
    }

    fn cue_start(&mut self, index: usize) {
        let (Some(zero), node) = (self.zero, &mut self.nodes[index]) else {
            return;
        };
        let deaths = self
            .trial
            .lives
            .iter()
            .filter(|event| event.host == node.host)
            .map(|event| zero + event.at);
        let _ = put(
            &mut node.cues,
            &Cue::Start {
                zero,
                dies_at: deaths.filter(|&at| at > node.born_at).min(),
            },
        );
    }

    /// Stops one host's node, or all.
    pub fn stop(&mut self, host: Option<Host>) {
        for node in self
            .nodes
            .iter_mut()
            .filter(|node| !node.ended && host.is_none_or(|host| host == node.host))
        {
            let _ = put(&mut node.cues, &Cue::Stop);
        }
    }

    /// `None` means that the node's pipe has closed.
    pub fn on_report(&mut self, index: usize, report: Option<Report>, now: Time) {
        let node = &mut self.nodes[index];
        let Some(Report { records, end }) = report else {
            if !std::mem::replace(&mut node.ended, true) {
                self.failure.get_or_insert((index, "crashed".into()));
            }
            return;
        };
        node.heard_at = now;
        node.ready |= records.contains(&Record::Ready);
        let (host, just_joined) = (node.host, records.contains(&Record::Ready));
        if let Some(end) = end {
            node.ended = true;
            self.lateness_ms.merge(&end.lateness_ms);
            (self.socket_drops, self.refused) = (
                self.socket_drops + end.socket_drops,
                self.refused + end.refused,
            );
        }
        records
            .into_iter()
            .for_each(|record| self.meter.record(host, record));
        if just_joined {
            self.cue_start(index);
        }
    }

    /// After the supervisor itself has been held up, silence proves nothing.
    pub fn excuse_silence(&mut self, now: Time) {
        self.nodes.iter_mut().for_each(|node| node.heard_at = now);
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
    pub fn finish(self, whole: bool, ledger: &mut Ledger, outcome: &mut Outcome) -> Result<()> {
        for (index, node) in self.nodes.into_iter().enumerate() {
            let last_lines = node.output.finish()?;
            if let Some((_, how)) = self.failure.as_ref().filter(|(failed, _)| *failed == index) {
                outcome.figures.failure = Some(format!(
                    "the node on {} {how}{last_lines}",
                    self.trial.hosts[node.host]
                ));
            }
        }
        ledger.take_back(Cause::SocketFull, self.socket_drops);
        ledger.turn_away(Cause::Kernel, self.refused);
        if whole {
            outcome
                .figures
                .judge_lateness("nodes", &self.lateness_ms, self.trial.tolerance);
            self.meter.finish(outcome);
        }
        Ok(())
    }
}
