//! Making, keeping and releasing direct links.
//!
//! A link takes one of a node's degrees from the first request, so crossed or lost requests cannot overdraw them. The
//! talk goes over the link itself, which proves it both ways before any update relies on it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Control, Precedence};
use crate::policy::Context;
use crate::{Event, NodeId, NodeSet, PerNode, Time};

const KEEP_ALIVE: Duration = Duration::from_millis(150);
const SILENCE: Duration = Duration::from_millis(700);
const NEGOTIATION: Duration = Duration::from_secs(2);
const REST_AFTER_REFUSAL: Duration = Duration::from_millis(300);
const REST_AFTER_FAILURE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Talk {
    Ask,
    Accept,
    Here,
    Release,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Asking,
    Accepting,
    InUse,
}

struct Link {
    stage: Stage,
    precedence: Precedence,
    expires_at: Time,
    sent_at: Time,
}

#[derive(Default)]
pub struct DirectLinks {
    links: PerNode<Link>,
    in_use: NodeSet,
    rest_until: PerNode<Time>,
}

fn say(cx: &mut Context, peer: NodeId, talk: Talk) {
    cx.send_control(peer, &Control::Link(talk));
}

impl DirectLinks {
    pub fn in_use(&self) -> NodeSet {
        self.in_use
    }

    pub fn note_sent(&mut self, now: Time) {
        for (_, link) in self.links.iter_mut() {
            link.sent_at = now;
        }
    }

    fn has_room(&self, peer: NodeId, wishes: &Wishes) -> bool {
        // Degrees that the server has planned for are not for others to take.
        (self.links.select(|_| true) | wishes.reserved)
            .with(peer)
            .len()
            <= wishes.degree.into()
    }

    fn open(&mut self, cx: &mut Context, peer: NodeId, stage: Stage, precedence: Precedence) {
        self.links.insert(
            peer,
            Link {
                stage,
                precedence,
                expires_at: cx.now + NEGOTIATION,
                sent_at: cx.now,
            },
        );
        say(
            cx,
            peer,
            if stage == Stage::Asking {
                Talk::Ask
            } else {
                Talk::Accept
            },
        );
    }

    pub fn close(&mut self, cx: &mut Context, peer: NodeId, rest: Duration) {
        if self.links.remove(peer).is_some() {
            self.rest_until.insert(peer, cx.now + rest);
        }
        if self.in_use.contains(peer) {
            self.in_use.remove(peer);
            cx.emit(Event::Unlinked(peer));
        }
    }

    /// Repeats what is unanswered, drops what has failed or is no longer wanted, and asks for what is.
    pub fn review(&mut self, cx: &mut Context, wishes: &Wishes) {
        let overdrawn =
            (self.links.select(|_| true) | wishes.reserved).len() > wishes.degree.into();
        for peer in self.links.select(|_| true) {
            let Some(link) = self.links.get_mut(peer) else {
                continue;
            };

            let must_make_room = overdrawn && !wishes.reserved.contains(peer);
            if link.expires_at <= cx.now {
                say(cx, peer, Talk::Release);
                self.close(cx, peer, REST_AFTER_FAILURE);
            } else if wishes.of(peer).is_none() || must_make_room {
                say(cx, peer, Talk::Release);
                self.close(cx, peer, Duration::ZERO);
            } else if link.stage == Stage::Asking {
                say(cx, peer, Talk::Ask);
            } else if link.stage != Stage::InUse {
                say(cx, peer, Talk::Accept);
            } else if cx.now - link.sent_at >= KEEP_ALIVE {
                link.sent_at = cx.now;
                say(cx, peer, Talk::Here);
            }
        }

        for &(peer, precedence) in &wishes.peers {
            let rested = self
                .rest_until
                .get(peer)
                .is_none_or(|&until| until <= cx.now);
            if rested && self.links.get(peer).is_none() && self.has_room(peer, wishes) {
                self.open(cx, peer, Stage::Asking, precedence);
            }
        }
    }

    pub fn on_talk(
        &mut self,
        cx: &mut Context,
        peer: NodeId,
        talk: Talk,
        wishes: impl FnOnce(&Context) -> Wishes,
    ) {
        match (talk, self.links.get(peer).map(|link| link.stage)) {
            (Talk::Release, _) => self.close(cx, peer, REST_AFTER_REFUSAL),
            (Talk::Ask, Some(_)) => say(cx, peer, Talk::Accept),
            (Talk::Ask, None) => {
                let wishes = wishes(cx);
                match wishes.of(peer).filter(|_| self.has_room(peer, &wishes)) {
                    Some(precedence) => self.open(cx, peer, Stage::Accepting, precedence),
                    None => say(cx, peer, Talk::Release),
                }
            }
            (Talk::Accept, Some(_)) => {
                self.on_proof(cx, peer);
                say(cx, peer, Talk::Here);
            }
            (Talk::Accept | Talk::Here, _) => self.on_proof(cx, peer),
        }
    }

    /// The peer sent something that it sends only after hearing from this node.
    pub fn on_proof(&mut self, cx: &mut Context, peer: NodeId) {
        let Some(link) = self.links.get_mut(peer) else {
            return say(cx, peer, Talk::Release);
        };
        link.expires_at = cx.now + SILENCE;
        if std::mem::replace(&mut link.stage, Stage::InUse) != Stage::InUse {
            self.in_use.insert(peer);
            cx.emit(Event::Linked(peer, link.precedence));
        }
    }
}

/// The links that a player would like now, the most pressing first.
pub struct Wishes {
    pub peers: Vec<(NodeId, Precedence)>,
    pub reserved: NodeSet,
    pub degree: u8,
}

impl Wishes {
    fn of(&self, peer: NodeId) -> Option<Precedence> {
        self.peers
            .iter()
            .find(|wish| wish.0 == peer)
            .map(|wish| wish.1)
    }
}
