//! The server's relaying: each update is held for the processing delay, then sent to those it concerns.

use std::collections::VecDeque;
use std::time::Duration;

use rand::RngExt;
use rand::distr::OpenClosed01;

use super::{ServerConfig, Snapshots};
use crate::policy::Context;
use crate::wire::{Frame, RELAYED_HEADER, Routed, Seq, Snapshot};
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
    padded_size: Option<fn(usize, f64) -> usize>,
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
            padded_size,
            ..
        } = config;
        Self {
            processing,
            interest,
            snapshots,
            padded_size,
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
            for player in cx.peers.iter() {
                self.send_snapshots(cx, player, &ready, snapshots.condensed_to);
            }
            return;
        }
        for (update, audience) in ready {
            let message = Routed {
                trail: &[update.source.0],
                ..Routed::direct(update.seq, &update.payload)
            };
            for player in (audience - update.served).iter() {
                cx.send(player, Frame::Message(message));
            }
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
        let concerning = || {
            ready
                .iter()
                .filter(|(_, audience)| audience.contains(player))
                .map(|(update, _)| *update)
        };
        let mut without_direct_links = bundles_of(concerning(), width);
        let mut needed = bundles_of(concerning().filter(|it| !it.served.contains(player)), width);

        // Both get the same draw, so that their difference is what the direct links save.
        if let Some(padded_size) = self.padded_size {
            let quantile = cx.rng.sample(OpenClosed01);
            let firsts = [without_direct_links.first_mut(), needed.first_mut()];
            for bundle in firsts.into_iter().flatten() {
                bundle.pad_to(padded_size(bundle.count.into(), quantile));
            }
        }

        for bundle in without_direct_links {
            cx.count_baseline(Tally::of(1, Snapshot::HEADER + bundle.body.len()));
        }
        for bundle in needed {
            let seq = self.snapshot_seq.slot(player).get_or_insert_default();
            *seq = seq.plus(1);
            let snapshot = Snapshot {
                seq: *seq,
                count: bundle.count,
                width: width.unwrap_or(0),
                body: &bundle.body,
            };
            cx.send(player, Frame::Snapshot(snapshot));
        }
    }
}

/// The entries of one snapshot.
#[derive(Default)]
struct Bundle {
    count: u8,
    body: Vec<u8>,
}

impl Bundle {
    const ROOM: usize = MAX_SNAPSHOT - Snapshot::HEADER;

    fn pad_to(&mut self, snapshot_size: usize) {
        let size = snapshot_size.saturating_sub(Snapshot::HEADER);
        self.body.resize(size.clamp(self.body.len(), Self::ROOM), 0);
    }
}

/// An entry is its source, and then `width` bytes of its update, or else the update's length and all of it.
fn bundles_of<'a>(updates: impl Iterator<Item = &'a Update>, width: Option<u8>) -> Vec<Bundle> {
    let mut bundles: Vec<Bundle> = Vec::new();
    for update in updates {
        let size = 1 + width.map_or(2 + update.payload.len(), usize::from);
        let is_full = |it: &Bundle| it.count == u8::MAX || it.body.len() + size > Bundle::ROOM;
        if bundles.last().is_none_or(is_full) {
            bundles.push(Bundle::default());
        }

        let Bundle { count, body } = bundles.last_mut().expect("one was just added");
        let end = body.len() + size;
        body.push(update.source.0);
        if width.is_none() {
            body.extend((update.payload.len() as u16).to_be_bytes());
        }
        body.extend(&update.payload);
        body.resize(end, 0);
        *count += 1;
    }
    bundles
}
