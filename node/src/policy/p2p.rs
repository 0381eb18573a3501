//! The paper's baseline: each node sends its bytes to every other.

use super::{Context, Policy};
use crate::Tally;
use crate::wire::{Frame, Seq};

pub struct P2p;

impl Policy for P2p {
    fn send(&mut self, cx: &mut Context, _: Seq, payload: &[u8]) {
        for peer in cx.peers {
            cx.send(peer, Frame::Bare(payload));
        }
        cx.count_baseline(Tally::of(cx.peers.len(), payload.len()));
    }
}
