//! What a node has yet to send, and to tell its game.

use std::collections::VecDeque;
use std::time::Duration;

use crate::wire::{self, Frame, Routed};
use crate::{Event, MAX_MESSAGE, NodeId, NodeSet, Path, PerNode, Rejected, Tally, Time, Traffic};

const MAX_UNREAD: usize = 1 << 16;

/// An encoded frame for a member.
pub(crate) struct Outgoing {
    pub is_game: bool,
    pub to: NodeId,
    pub frame: Vec<u8>,
}

/// A frame that has yet to be sealed and put in an envelope.
pub(crate) struct Detour {
    pub relays: Path,
    pub to: NodeId,
    pub frame: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct Outbox {
    pub events: VecDeque<Event>,
    pub traffic: Traffic,
    pub rejected: Rejected,
    pub detours: VecDeque<Detour>,

    pub sent_twice_to: NodeSet,
    pub withheld_from: NodeSet,
    /// How long a game message waits for others to share its datagram.
    pub bundling_wait: Duration,

    ready: VecDeque<Outgoing>,
    /// Second copies, which leave after the rest so that they hold nothing up.
    copies: VecDeque<Outgoing>,
    waiting: PerNode<Vec<Vec<u8>>>,
    release_at: Option<Time>,
}

impl Outbox {
    pub fn emit(&mut self, event: Event) {
        if self.events.len() < MAX_UNREAD {
            self.events.push_back(event);
        } else {
            self.rejected.unread += 1;
        }
    }

    pub fn push(&mut self, now: Time, to: NodeId, frame: Frame) {
        if !frame.is_game() {
            let outgoing = self.counted(to, frame);
            return self.ready.push_back(outgoing);
        }
        if self.withheld_from.contains(to) {
            return;
        }
        // A snapshot is a bundle already.
        if !self.bundling_wait.is_zero() && !matches!(frame, Frame::Snapshot(_)) {
            return self.hold(now, to, frame.encode());
        }

        let outgoing = self.counted(to, frame);
        self.ready.push_back(outgoing);
        if self.sent_twice_to.contains(to) {
            self.push_copy(to, frame);
        }
    }

    fn push_copy(&mut self, to: NodeId, frame: Frame) {
        let copy = match frame {
            Frame::Message(Routed { repair: true, .. }) | Frame::Private { repair: true, .. } => {
                return;
            }
            Frame::Private { seq, payload, .. } => Frame::Private {
                seq,
                repair: true,
                payload,
            },
            Frame::Message(message) => Frame::Message(Routed {
                repair: true,
                ..message
            }),
            _ => frame,
        };
        let outgoing = self.counted(to, copy);
        self.copies.push_back(outgoing);
    }

    fn counted(&mut self, to: NodeId, frame: Frame) -> Outgoing {
        let tally = match frame {
            Frame::Probe(_) | Frame::Echo(_) => &mut self.traffic.probes,
            Frame::Control(_) | Frame::Passed(_) => &mut self.traffic.control,
            Frame::Lobby(_) => &mut self.traffic.lobby,
            _ => &mut self.traffic.game,
        };
        let is_game = frame.is_game();
        let frame = frame.encode();
        *tally += Tally::of(1, frame.len());
        Outgoing { is_game, to, frame }
    }

    fn hold(&mut self, now: Time, to: NodeId, frame: Vec<u8>) {
        let held = self.waiting.get(to).into_iter().flatten();
        if wire::bundle_size(held.chain([&frame])) > MAX_MESSAGE {
            self.release_to(to);
        }

        // No second one of its size could join it.
        let is_large = 2 * frame.len() > MAX_MESSAGE;
        self.waiting.slot(to).get_or_insert_default().push(frame);
        if is_large {
            return self.release_to(to);
        }
        self.release_at.get_or_insert(now + self.bundling_wait);
    }

    fn release_to(&mut self, to: NodeId) {
        if let Some(frames) = self.waiting.slot(to).take() {
            let frame = wire::bundle(frames);
            self.traffic.game += Tally::of(1, frame.len());
            self.ready.push_back(Outgoing {
                is_game: true,
                to,
                frame,
            });
        }
    }

    pub fn on_timeout(&mut self, now: Time) {
        if self.release_at.take_if(|due| *due <= now).is_some() {
            for to in self.waiting.select(|_| true) {
                self.release_to(to);
            }
        }
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.release_at
    }

    pub fn pop(&mut self) -> Option<Outgoing> {
        self.ready.pop_front().or_else(|| self.copies.pop_front())
    }
}
