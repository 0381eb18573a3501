//! Carries control messages to members whose direct link is bad or missing, before any route to them is known.
//!
//! Each holder of a message hands it to a few neighbours, until one has a good link to the receiver. On a healthy
//! network that costs nothing.

use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::Context;
use crate::window::SeqWindow;
use crate::wire::{self, Frame, Malformed, Seq};
use crate::{NodeId, NodeSet, PerNode};

const HELPERS: usize = 3;

#[derive(Clone, Serialize, Deserialize)]
struct Parcel {
    origin: NodeId,
    seq: Seq,
    receivers: NodeSet,
    visited: NodeSet,
    body: Vec<u8>,
}

#[derive(Default)]
pub struct Courier {
    /// Peers whose link loses too much to rely on.
    pub weak: NodeSet,
    /// Those of them that do not answer at all.
    pub silent: NodeSet,
    next_seq: Seq,
    helped: PerNode<SeqWindow>,
}

impl Courier {
    /// A receiver may get the message more than once.
    pub fn send(&mut self, cx: &mut Context, receivers: NodeSet, message: &impl Serialize) {
        let receivers = receivers & cx.peers;
        let body = wire::pack(message);
        for receiver in receivers {
            cx.send(receiver, Frame::Control(&body));
        }
        if !(receivers & self.weak).is_empty() {
            self.next_seq = self.next_seq.plus(1);
            self.hand_on(
                cx,
                Parcel {
                    origin: cx.me,
                    seq: self.next_seq,
                    receivers,
                    visited: NodeSet::only(cx.me),
                    body,
                },
            );
        }
    }

    fn hand_on(&self, cx: &mut Context, mut parcel: Parcel) {
        parcel.receivers = parcel.receivers & self.weak;
        if parcel.receivers.is_empty() {
            return;
        }
        let mut helpers: Vec<_> = (cx.peers - self.silent - parcel.visited).iter().collect();
        helpers.shuffle(cx.rng);
        helpers.sort_by_key(|&helper| self.weak.contains(helper));
        helpers.retain(|&helper| parcel.receivers != NodeSet::only(helper));
        helpers.truncate(HELPERS);
        parcel.visited = parcel.visited | helpers.iter().copied().collect();
        let packed = wire::pack(&parcel);
        for helper in helpers {
            cx.send(helper, Frame::Passed(&packed));
        }
    }

    /// Passes a parcel on, and returns its origin and body if it is for this node.
    pub fn on_passed(
        &mut self,
        cx: &mut Context,
        packed: &[u8],
    ) -> Result<Option<(NodeId, Vec<u8>)>, Malformed> {
        let mut parcel: Parcel = wire::unpack(packed)?;
        if !cx.peers.contains(parcel.origin) {
            return Ok(None);
        }

        let mine = parcel
            .receivers
            .contains(cx.me)
            .then(|| (parcel.origin, parcel.body.clone()));
        parcel.receivers = parcel.receivers & cx.peers;

        let helped = self.helped.slot(parcel.origin).get_or_insert_default();
        if !parcel.receivers.is_empty() && helped.accept(cx.now, parcel.seq) {
            for receiver in parcel.receivers - self.silent {
                let last_leg = Parcel {
                    receivers: NodeSet::only(receiver),
                    visited: NodeSet::default(),
                    ..parcel.clone()
                };
                cx.send(receiver, Frame::Passed(&wire::pack(&last_leg)));
            }
            self.hand_on(cx, parcel);
        }
        Ok(mine)
    }

    pub fn forget(&mut self, member: NodeId) {
        self.helped.remove(member);
    }
}
