//! ANGEL (Kaneda, Minematsu, Saito, Aida and Tokuda): nodes probe their links and report to elected masters, who order
//! a detour for any path that breaches a threshold.

mod election;
mod master;
mod optimise;
mod score;

use std::time::Duration;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use self::election::{Alive, Hierarchy};
use self::master::Master;
use self::score::Score;
use super::courier::Courier;
use super::prober::{Measure, Prober, WINDOW};
use super::{Context, Policy, Routes};
use crate::wire::{self, Frame, Malformed, Seq};
use crate::{AngelConfig, Event, LinkStats, NodeId, NodeSet, Path, PerNode, Probing, Time, Tree};

#[derive(Serialize, Deserialize)]
enum Control {
    Report(Report),
    Order { revision: u32, tree: Tree },
    Obeyed { revision: u32 },
    Ballot(Score),
    Alive(Alive),
    State { serial: u64, state: Vec<u8> },
}

/// A node's links over its last window. It names the tree in use too, so that a new master can take over.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Report {
    window: u8,
    power: u8,
    links: PerNode<Measure>,
    revision: u32,
    tree: Tree,
}

/// Every wait in the protocol, from the two that are settings.
#[derive(Clone, Copy)]
struct Pace {
    /// One window, which is also the time between alive packets.
    round: Duration,
    /// How far apart two nodes' windows can close.
    grace: Duration,
}

pub struct Angel {
    config: AngelConfig,
    pace: Pace,
    prober: Prober,
    courier: Courier,
    hierarchy: Hierarchy,
    /// Present while this node is one of the masters.
    master: Option<Master>,
    routes: Routes,
    report: Report,
    state: Option<Vec<u8>>,
    replicate_at: Option<Time>,
    state_sent: u64,
    state_seen: PerNode<u64>,
}

impl Angel {
    pub fn new(config: AngelConfig) -> Self {
        let (interval, timeout) = (config.probe_interval, config.probe_timeout);
        let pace = match config.probing {
            Probing::Overlapping => Pace {
                round: interval * WINDOW,
                grace: interval + timeout,
            },
            // Windows then differ in length, and the slowest link's is the one that matters.
            Probing::InTurn => {
                let round = interval.max(timeout) * WINDOW;
                Pace {
                    round,
                    grace: round,
                }
            }
        };
        let hierarchy = Hierarchy::new(config.election, pace);
        Self {
            pace,
            prober: Prober::new(config.probe_interval, config.probe_timeout, config.probing),
            courier: Courier::default(),
            master: None,
            routes: Routes::default(),
            report: Report {
                power: hierarchy.power(),
                ..Report::default()
            },
            hierarchy,
            state: None,
            replicate_at: None,
            state_sent: 0,
            state_seen: PerNode::default(),
            config,
        }
    }

    fn on_window(&mut self, cx: &mut Context, links: PerNode<Measure>) {
        self.courier.weak = links.select(|link| link.lost() > 1);
        self.courier.silent = links.select(|link| link.lost() == WINDOW);
        self.report.links = links;
        self.report.window = self.report.window.wrapping_add(1);
        self.hierarchy.set_score(cx, Score::of(&self.report));
        self.send_report(cx);
    }

    fn send_report(&mut self, cx: &mut Context) {
        if self.report.links.iter().next().is_none() {
            return;
        }
        let masters = self.hierarchy.masters().iter().copied().collect();
        self.courier
            .send(cx, masters, &Control::Report(self.report.clone()));
        if let Some(master) = &mut self.master {
            master.on_report(cx, cx.me, self.report.clone());
        }
    }

    /// Takes up or lays down a master's work as the hierarchy changes, and does what of it is due.
    fn follow_hierarchy(&mut self, cx: &mut Context) {
        self.hierarchy
            .poll(cx, &mut self.courier, self.master.as_ref());
        if self.hierarchy.take_change() {
            let masters = self.hierarchy.masters();
            let master = self
                .master
                .take()
                .unwrap_or_else(|| Master::new(self.config.profile, self.config.tested, self.pace));
            self.master = masters
                .iter()
                .position(|&id| id == cx.me)
                .map(|place| master.sharing(place, masters.len()));
            self.send_report(cx);
        }
        if let Some((revision, tree)) = self
            .master
            .as_mut()
            .and_then(|master| master.poll(cx, &mut self.courier))
        {
            self.obey(revision, tree);
        }
    }

    fn obey(&mut self, revision: u32, tree: Tree) {
        if revision > self.report.revision {
            self.report.revision = revision;
            self.report.tree = tree.clone();
            self.routes = Routes::new(tree);
        }
    }

    fn on_control(
        &mut self,
        cx: &mut Context,
        origin: NodeId,
        body: &[u8],
    ) -> Result<(), Malformed> {
        match wire::unpack(body)? {
            Control::Report(report) => {
                if let Some(master) = &mut self.master {
                    master.on_report(cx, origin, report);
                }
            }
            Control::Order { revision, tree } => {
                self.obey(revision, tree);
                self.courier
                    .send(cx, NodeSet::only(origin), &Control::Obeyed { revision });
            }
            Control::Obeyed { revision } => {
                if let Some(master) = &mut self.master {
                    master.on_obeyed(origin, revision);
                }
            }
            Control::Ballot(score) => {
                self.hierarchy
                    .on_ballot(cx, &mut self.courier, origin, score)
            }
            Control::Alive(alive) => self.hierarchy.on_alive(cx, origin, alive),
            Control::State { serial, state } => {
                let seen = self.state_seen.slot(origin).get_or_insert(0);
                if serial > *seen && self.hierarchy.masters().first() == Some(&origin) {
                    *seen = serial;
                    cx.emit(Event::State(state));
                }
            }
        }
        self.follow_hierarchy(cx);
        Ok(())
    }

    fn replicate(&mut self, cx: &mut Context) {
        let Some((due, period)) = self
            .replicate_at
            .zip(self.config.replication)
            .filter(|(due, _)| *due <= cx.now)
        else {
            return;
        };
        self.replicate_at = Some(due.next_after(cx.now, period));
        if let Some(state) = self
            .state
            .clone()
            .filter(|_| self.hierarchy.masters().first() == Some(&cx.me))
        {
            self.state_sent += 1;
            self.courier.send(
                cx,
                cx.peers,
                &Control::State {
                    serial: self.state_sent,
                    state,
                },
            );
        }
    }
}

impl Policy for Angel {
    fn send(&mut self, cx: &mut Context, seq: Seq, payload: &[u8]) {
        cx.multicast(&mut self.routes, seq, payload);
    }

    fn start(&mut self, cx: &mut Context) {
        // Real machines never start in step.
        self.prober
            .start(cx.now + self.config.probe_interval.mul_f64(cx.rng.random()));
        self.replicate_at = self.config.replication.map(|period| cx.now + period);
        self.hierarchy.start(cx);
        self.follow_hierarchy(cx);
    }

    fn on_frame(
        &mut self,
        cx: &mut Context,
        sender: NodeId,
        frame: Frame,
        _: bool,
    ) -> Result<(), Malformed> {
        match frame {
            Frame::Echo(serial) => self.prober.on_echo(cx.now, sender, serial),
            Frame::Control(body) => self.on_control(cx, sender, body)?,
            Frame::Passed(parcel) => {
                if let Some((origin, body)) = self.courier.on_passed(cx, parcel)? {
                    self.on_control(cx, origin, &body)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn on_timeout(&mut self, cx: &mut Context) {
        while let Some(links) = self.prober.poll(cx) {
            self.on_window(cx, links);
        }
        self.follow_hierarchy(cx);
        self.replicate(cx);
    }

    fn next_deadline(&self) -> Option<Time> {
        let master = self.master.as_ref().and_then(Master::next_deadline);
        Time::earliest([
            self.prober.next_deadline(),
            self.hierarchy.next_deadline(),
            master,
            self.replicate_at,
        ])
    }

    fn on_member_change(&mut self, cx: &mut Context, member: NodeId) {
        self.courier.forget(member);
        self.state_seen.remove(member);
        self.hierarchy.forget(cx, member);
        if let Some(master) = &mut self.master {
            master.forget(member);
        }
    }

    fn set_state(&mut self, state: &[u8]) {
        self.state = Some(state.to_vec());
    }

    fn link(&self, peer: NodeId) -> Option<LinkStats> {
        self.report.links.get(peer).map(|link| link.stats())
    }

    fn route(&self, peer: NodeId) -> Path {
        self.routes.tree().path_to(peer)
    }

    fn masters(&self) -> Vec<NodeId> {
        self.hierarchy.masters().to_vec()
    }
}
