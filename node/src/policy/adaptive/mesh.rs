//! `adaptive`: each source chooses its own tree, and a receiver asks a neighbour for a lost message while it can still
//! arrive in time.

use std::time::Duration;

use super::Control;
use super::journey::CROWDED;
use super::link::Link;
use super::monitor::Monitor;
use super::repair::Repairs;
use super::routing::Router;
use super::view::View;
use crate::policy::{Context, Policy};
use crate::wire::{Frame, Malformed, Onward, Routed, Seq};
use crate::{LinkStats, NodeId, Path, Time};

#[derive(Default)]
pub struct Mesh {
    deadline: Duration,
    monitor: Monitor,
    router: Router,
    repairs: Repairs,
    repair_at: Option<Time>,
}

impl Mesh {
    pub fn new(deadline: Duration) -> Self {
        Self {
            deadline,
            repairs: Repairs::new(deadline),
            ..Self::default()
        }
    }

    fn review(&mut self, cx: &mut Context) {
        let first_hops = self.router.first_hops(cx.peers);
        let rescued = self.router.review(&View::new(cx, &self.monitor), cx.rng);
        self.monitor
            .verify(cx.now, self.router.first_hops(cx.peers) - first_hops);
        self.monitor.spend(cx, Vec::new());

        // Those who could not be reached get the latest message now, not a tick later.
        let latest = self.repairs.latest_own(cx.now, cx.me);
        let Some((seq, payload)) = latest.filter(|_| self.monitor.toll(cx.now) < CROWDED) else {
            return;
        };
        for receiver in rescued {
            let mut hops = self.route(receiver);
            hops.push(receiver);
            let pair = |place: usize| [hops[place].0, (hops.len() - 1 - place) as u8];
            let chain = Vec::from_iter((1..hops.len()).flat_map(pair));
            let onward = Onward::new(&chain);
            cx.send(
                hops[0],
                Frame::Message(Routed {
                    onward,
                    ..Routed::direct(seq, payload)
                }),
            );
        }
    }
}

impl Policy for Mesh {
    fn send(&mut self, cx: &mut Context, seq: Seq, payload: &[u8]) {
        self.repairs.keep(cx.now, cx.me, seq, payload);
        cx.multicast(&mut self.router.routes, seq, payload);
    }

    fn start(&mut self, cx: &mut Context) {
        self.monitor.start(cx, self.deadline);
    }

    fn on_frame(
        &mut self,
        cx: &mut Context,
        sender: NodeId,
        frame: Frame,
        fresh: bool,
    ) -> Result<(), Malformed> {
        if let Some((asker, Control::Again { source, seq })) =
            self.monitor.on_frame(cx, sender, frame)?
        {
            self.repairs.on_request(cx, asker, source, seq);
        }
        if let (Frame::Message(message), true) = (frame, fresh) {
            let due = self.repairs.on_message(cx.now, sender, message);
            self.repair_at = Time::earliest([self.repair_at, due]);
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
        if self.repair_at.is_some_and(|due| due <= cx.now) {
            self.repair_at = self.repairs.poll(cx, &View::rough(cx, &self.monitor));
        }
        if self.monitor.poll(cx) {
            self.review(cx);
        }
    }

    fn next_deadline(&self) -> Option<Time> {
        Time::earliest([self.monitor.next_deadline(), self.repair_at])
    }

    fn on_member_change(&mut self, cx: &mut Context, member: NodeId) {
        self.monitor.on_member_change(cx, member);
        self.repairs.forget(member);
    }

    fn link(&self, peer: NodeId) -> Option<LinkStats> {
        self.monitor.links.get(peer).map(Link::stats)
    }

    fn route(&self, peer: NodeId) -> Path {
        self.router.routes.tree().path_to(peer)
    }
}
