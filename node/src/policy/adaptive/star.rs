//! `server-adaptive`: a server relays, and players also send straight to those that its plan names, as far as their
//! uplinks have room.

use std::time::Duration;

use super::Control;
use super::link::Link;
use super::monitor::{Extra, Monitor};
use super::planner::{Plan, Planner};
use super::view::View;
use crate::policy::server::{self, Precedence, Relay};
use crate::policy::{Context, Policy};
use crate::wire::{Frame, Malformed, Seq};
use crate::{Config, Event, LinkStats, NodeId, NodeSet, Path, PerNode, Pose, Time};

pub struct Star {
    server: NodeId,
    is_server: bool,
    limit: Duration,
    monitor: Monitor,

    relay: Relay,
    planner: Planner,
    poses: PerNode<Pose>,

    plan: Plan,
    /// Those that this player sends to directly.
    linked: NodeSet,
}

impl Star {
    pub fn new(config: &Config) -> Self {
        let mut monitor = Monitor::default();
        let mut planner = Planner::default();
        monitor.server = Some(config.server.server);
        monitor.degree = config.server.degree;
        planner.hold = config.server.hold();
        Self {
            server: config.server.server,
            is_server: false,
            limit: config.server.limit.unwrap_or(config.deadline),
            monitor,
            relay: Relay::new(&config.server),
            planner,
            poses: PerNode::default(),
            plan: Plan::default(),
            linked: NodeSet::default(),
        }
    }

    fn follow_plan(&mut self, cx: &mut Context) {
        let is_heard = |peer| {
            self.monitor
                .links
                .get(peer)
                .is_some_and(|it| !it.is_unheard(cx.now))
        };
        let planned = self.plan.shortcuts.iter().filter(|it| is_heard(it.0));
        let extras = planned
            .take(self.monitor.degree.into())
            .map(|(peer, shortcut)| Extra {
                peer,
                is_copy: false,
                gain: shortcut.gain.get(),
            });
        let extras = extras.collect();
        let linked = self.monitor.spend(cx, extras);

        for peer in self.linked - linked {
            cx.emit(Event::Unlinked(peer));
        }
        for peer in linked - self.linked {
            cx.emit(Event::Linked(peer, Precedence::Critical));
        }
        self.linked = linked;
    }
}

impl Policy for Star {
    fn send(&mut self, cx: &mut Context, seq: Seq, payload: &[u8]) {
        let served = self.linked - self.plan.shortcuts.select(|it| it.is_backed);
        server::send(cx, self.server, self.linked, served, seq, payload);
    }

    fn on_direct_path(&mut self, cx: &mut Context, peer: NodeId) {
        self.monitor.on_direct_path(cx, peer);
    }

    fn start(&mut self, cx: &mut Context) {
        self.is_server = cx.me == self.server;
        if self.is_server {
            self.relay.start(cx);
        }
        self.monitor.start(cx, self.limit);
    }

    fn on_frame(
        &mut self,
        cx: &mut Context,
        sender: NodeId,
        frame: Frame,
        fresh: bool,
    ) -> Result<(), Malformed> {
        match self.monitor.on_frame(cx, sender, frame)? {
            Some((origin, Control::Plan(plan))) if origin == self.server => {
                cx.send_control(origin, &Control::PlanTaken(plan.serial));
                if self.plan.serial < plan.serial {
                    self.plan = plan;
                    self.follow_plan(cx);
                }
            }
            Some((player, Control::PlanTaken(serial))) => self.planner.on_taken(player, serial),
            _ if self.is_server && fresh => self.relay.accept(cx, sender, frame),
            _ => {}
        }
        Ok(())
    }

    fn note_for(&mut self, now: Time, peer: NodeId, datagram: &[u8]) -> Option<Vec<u8>> {
        self.monitor.note_for(now, peer, datagram)
    }

    fn on_note(&mut self, cx: &mut Context, sender: NodeId, note: &[u8]) -> Result<(), Malformed> {
        self.monitor.on_note(cx, sender, note)
    }

    fn on_timeout(&mut self, cx: &mut Context) {
        self.relay.poll(cx, &self.poses);
        if self.monitor.poll(cx) {
            if self.is_server {
                self.planner.review(cx, &View::new(cx, &self.monitor));
            }
            self.follow_plan(cx);
        }
    }

    fn next_deadline(&self) -> Option<Time> {
        Time::earliest([self.monitor.next_deadline(), self.relay.next_deadline()])
    }

    fn on_member_change(&mut self, cx: &mut Context, member: NodeId) {
        self.monitor.on_member_change(cx, member);
        self.planner.forget(member);
        self.poses.remove(member);
        if member == self.server {
            self.plan = Plan::default();
        }
    }

    fn set_pose(&mut self, player: NodeId, pose: Pose) {
        self.poses.insert(player, pose);
    }

    fn link(&self, peer: NodeId) -> Option<LinkStats> {
        self.monitor.links.get(peer).map(Link::stats)
    }

    fn route(&self, peer: NodeId) -> Path {
        let is_direct = self.is_server || peer == self.server || self.linked.contains(peer);
        Path::from_iter((!is_direct).then_some(self.server))
    }
}
