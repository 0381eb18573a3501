//! The server's relaying: each update is held for the processing delay, then sent to those it concerns.

use std::collections::VecDeque;
use std::time::Duration;

use super::{ServerConfig, Snapshots};
use crate::policy::Context;
use crate::wire::{Frame, RELAYED_HEADER, Routed, Seq, Snapshot};
use crate::workload::Draw;
use crate::{NodeId, NodeSet, PerNode, Pose, Tally, Time};

/// With authentication and IPv6 headers this still fits a 1,500-byte MTU.
const MAX_SNAPSHOT: usize = 1428;
const MAX_HELD: usize = 1 << 16;

struct Update {
    due: Time,
    source: NodeId,
    seq: Seq,
    served: NodeSet,
    payload: Vec<u8>,
}

pub struct Relay {
    processing: Duration,
    interest: Option<f64>,
    snapshots: Option<Snapshots>,
    snapshot_at: Option<Time>,
    snapshot_seq: PerNode<Seq>,
    held: VecDeque<Update>,
}

impl Relay {
    pub fn new(config: &ServerConfig) -> Self {
        let &ServerConfig {
            processing,
            interest,
            snapshots,
            ..
        } = config;
        Self {
            processing,
            interest,
            snapshots,
            snapshot_at: None,
            snapshot_seq: PerNode::default(),
            held: [].into(),
        }
    }

    pub fn start(&mut self, cx: &Context) {
        self.snapshot_at = self.snapshots.map(|snapshots| cx.now + snapshots.period);
    }

    /// Holds the update in `frame`, if there is one.
    pub fn accept(&mut self, cx: &Context, source: NodeId, frame: Frame) {
        let (seq, except, payload) = match frame {
            Frame::Message(message) => (message.seq, &[][..], message.payload),
            Frame::Upload {
                seq,
                except,
                payload,
            } => (seq, except, payload),
            _ => return,
        };
        if self.held.len() < MAX_HELD && payload.len() <= crate::MAX_MESSAGE {
            let served = except.iter().map(|&id| NodeId(id)).collect();
            self.held.push_back(Update {
                due: cx.now + self.processing,
                source,
                seq,
                served,
                payload: payload.into(),
            });
        }
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.snapshot_at
            .or(self.held.front().map(|update| update.due))
    }

    fn audience(&self, cx: &Context, source: NodeId, poses: &PerNode<Pose>) -> NodeSet {
        let Some((radius, centre)) = self.interest.zip(poses.get(source)) else {
            return cx.peers.without(source);
        };
        cx.peers.without(source)
            - poses.select(|pose| pose.position.distance(centre.position) > radius)
    }

    pub fn poll(&mut self, cx: &mut Context, poses: &PerNode<Pose>) {
        if self.next_deadline().is_none_or(|due| cx.now < due) {
            return;
        }
        let ready: Vec<_> = self
            .held
            .drain(..self.held.partition_point(|update| update.due <= cx.now))
            .collect();
        let ready: Vec<_> = ready
            .iter()
            .map(|update| (update, self.audience(cx, update.source, poses)))
            .collect();
        if let Some((due, snapshots)) = self.snapshot_at.zip(self.snapshots) {
            self.snapshot_at = Some(due.next_after(cx.now, snapshots.period));
            return cx.peers.iter().for_each(|player| {
                self.send_snapshots(cx, player, &ready, snapshots.condensed_to)
            });
        }
        for (update, audience) in ready {
            let message = Routed {
                trail: &[update.source.0],
                ..Routed::direct(update.seq, &update.payload)
            };
            (audience - update.served)
                .iter()
                .for_each(|player| cx.send(player, Frame::Message(message)));
            cx.count_baseline(Tally::of(
                audience.len(),
                RELAYED_HEADER + update.payload.len(),
            ));
        }
    }

    fn send_snapshots(
        &mut self,
        cx: &mut Context,
        player: NodeId,
        ready: &[(&Update, NodeSet)],
        width: Option<u8>,
    ) {
        let padding = width.map(|_| Draw::new(cx.rng));
        let concerning = || {
            ready
                .iter()
                .filter(|(_, audience)| audience.contains(player))
                .map(|(update, _)| *update)
        };
        for (_, body) in bundle(concerning(), width, padding) {
            cx.count_baseline(Tally::of(1, Snapshot::HEADER + body.len()));
        }
        for (count, body) in bundle(
            concerning().filter(|update| !update.served.contains(player)),
            width,
            padding,
        ) {
            let seq = self.snapshot_seq.slot(player).get_or_insert_default();
            *seq = seq.plus(1);
            cx.send(
                player,
                Frame::Snapshot(Snapshot {
                    seq: *seq,
                    count,
                    width: width.unwrap_or(0),
                    body: &body,
                }),
            );
        }
    }
}

/// Snapshot bodies, each with its number of entries.
fn bundle<'a>(
    updates: impl Iterator<Item = &'a Update>,
    width: Option<u8>,
    padding: Option<Draw>,
) -> Vec<(u8, Vec<u8>)> {
    const ROOM: usize = MAX_SNAPSHOT - Snapshot::HEADER;
    let mut bodies: Vec<(u8, Vec<u8>)> = Vec::new();
    for Update {
        source, payload, ..
    } in updates
    {
        let size = 1 + width.map_or(2 + payload.len(), usize::from);
        if bodies
            .last()
            .is_none_or(|(count, body)| *count == u8::MAX || body.len() + size > ROOM)
        {
            bodies.push((0, Vec::new()));
        }
        let (count, body) = bodies.last_mut().expect("one was just added");
        let end = body.len() + size;
        body.push(source.0);
        if width.is_none() {
            body.extend((payload.len() as u16).to_be_bytes());
        }
        body.extend(payload);
        body.resize(end, 0);
        *count += 1;
    }
    for ((count, body), draw) in bodies.iter_mut().zip(padding) {
        let drawn =
            (draw.server_size((*count).into()).round() as usize).saturating_sub(Snapshot::HEADER);
        body.resize(drawn.clamp(body.len(), ROOM), 0);
    }
    bodies
}
