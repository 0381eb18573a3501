//! `adaptive`: each source chooses its own tree, and a receiver asks a neighbour for a lost message while it can still
//! arrive in time.

use std::time::Duration;

use super::Control;
use super::journey::CROWDED;
use super::link::Link;
use super::monitor::Monitor;
use super::repair::{Help, Kept, Repairs, Request};
use super::routing::Router;
use super::stream::Arrival;
use super::view::View;
use crate::policy::{Context, Policy};
use crate::wire::{self, Frame, Malformed, Onward, Routed, Seq};
use crate::{LinkStats, NodeId, Path, Time};

#[derive(Default)]
pub struct Mesh {
    deadline: Duration,
    monitor: Monitor,
    router: Router,
    repairs: Repairs,
    private_repairs: Repairs,
}

impl Mesh {
    pub fn new(deadline: Duration) -> Self {
        Self {
            deadline,
            repairs: Repairs::for_all(deadline),
            private_repairs: Repairs::for_one(deadline),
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
        if self.monitor.toll(cx.now) < CROWDED {
            for receiver in rescued.iter() {
                self.send_latest_again(cx, receiver);
            }
        }
    }

    fn send_latest_again(&self, cx: &mut Context, receiver: NodeId) {
        if let Some(kept) = self.private_repairs.latest(cx.now, receiver) {
            self.send_privately(cx, receiver, kept, false);
        }
        let Some(kept) = self.repairs.latest(cx.now, cx.me) else {
            return;
        };

        let mut hops = self.route(receiver);
        hops.push(receiver);
        let pair = |place: usize| [hops[place].0, (hops.len() - 1 - place) as u8];
        let chain = Vec::from_iter((1..hops.len()).flat_map(pair));
        let message = Routed {
            onward: Onward::new(&chain),
            ..Routed::direct(kept.seq, &kept.payload)
        };
        cx.send(hops[0], Frame::Message(message));
    }

    fn send_privately(&self, cx: &mut Context, to: NodeId, kept: &Kept, repair: bool) {
        let frame = Frame::Private {
            seq: kept.seq,
            repair,
            payload: &kept.payload,
        };
        cx.send_along(self.route(to), to, frame);
    }

    fn on_control(&self, cx: &mut Context, asker: NodeId, control: Control) -> Option<()> {
        match control {
            Control::Again { source, seq } => {
                let trail: &[u8] = if source == cx.me { &[] } else { &[source.0] };
                let payload = &self.repairs.find(source, seq)?.payload;
                let repair = Routed {
                    trail,
                    repair: true,
                    ..Routed::direct(seq, payload)
                };
                cx.send(asker, Frame::Message(repair));
            }
            Control::PrivateAgain(seq) => {
                self.send_privately(cx, asker, self.private_repairs.find(asker, seq)?, true);
            }
            _ => {}
        }
        Some(())
    }

    fn on_new_frame(&mut self, now: Time, sender: NodeId, frame: Frame) {
        match frame {
            Frame::Message(message) => {
                let source = message.source(sender);
                let hops = message.trail.iter().map(|&id| NodeId(id)).chain([sender]);
                let arrival = Arrival {
                    seq: message.seq,
                    hops: hops.collect(),
                    is_repair: message.repair,
                };
                self.repairs.keep(now, source, message.seq, message.payload);
                self.repairs.on_arrival(now, source, arrival);
            }
            Frame::Private { seq, repair, .. } => {
                let arrival = Arrival {
                    seq,
                    hops: Path::new(),
                    is_repair: repair,
                };
                self.private_repairs.on_arrival(now, sender, arrival);
            }
            _ => {}
        }
    }

    fn ask_for_repairs(&mut self, cx: &mut Context) {
        let view = View::rough(cx, &self.monitor);
        let help = |source, hops: &[NodeId]| Help::from_neighbours(&view, source, hops);
        for Request {
            helper,
            source,
            seq,
        } in self.repairs.poll(cx.now, help)
        {
            cx.send_control(helper, &Control::Again { source, seq });
        }

        let tree = self.router.routes.tree();
        let help = |source, _: &[NodeId]| Help::from_source(&view, source, &tree.path_to(source));
        for Request { source, seq, .. } in self.private_repairs.poll(cx.now, help) {
            let request = wire::pack(&Control::PrivateAgain(seq));
            cx.send_along(tree.path_to(source), source, Frame::Control(&request));
        }
    }
}

impl Policy for Mesh {
    fn send(&mut self, cx: &mut Context, seq: Seq, payload: &[u8]) {
        self.repairs.keep(cx.now, cx.me, seq, payload);
        cx.multicast(&mut self.router.routes, seq, payload);
    }

    fn send_to(&mut self, cx: &mut Context, to: NodeId, seq: Seq, payload: &[u8]) {
        self.private_repairs.keep(cx.now, to, seq, payload);
        cx.send_along(self.route(to), to, Frame::private(seq, payload));
    }

    fn on_direct_path(&mut self, cx: &mut Context, peer: NodeId) {
        self.monitor.on_direct_path(cx, peer);
        self.router.forgive(cx.me, peer);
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
        if let Some((asker, control)) = self.monitor.on_frame(cx, sender, frame)? {
            self.on_control(cx, asker, control);
        }
        if fresh {
            self.on_new_frame(cx.now, sender, frame);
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
        self.ask_for_repairs(cx);
        if self.monitor.poll(cx) {
            self.review(cx);
        }
    }

    fn next_deadline(&self) -> Option<Time> {
        Time::earliest([
            self.monitor.next_deadline(),
            self.repairs.poll_at,
            self.private_repairs.poll_at,
        ])
    }

    fn on_member_change(&mut self, cx: &mut Context, member: NodeId) {
        self.monitor.on_member_change(cx, member);
        self.repairs.forget(member);
        self.private_repairs.forget(member);
    }

    fn link(&self, peer: NodeId) -> Option<LinkStats> {
        self.monitor.links.get(peer).map(Link::stats)
    }

    fn route(&self, peer: NodeId) -> Path {
        self.router.routes.tree().path_to(peer)
    }
}
