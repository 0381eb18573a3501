use serde::{Deserialize, Serialize};

use super::{Malformed, Reader};
use crate::{MAX_RELAYS, NodeId, Path};

/// Why a datagram goes through relays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    /// The routing policy chose them.
    Routed,
    /// It would have gone directly, but there is no direct path.
    Fallback,
    /// It checks a path, or helps to make one.
    Upkeep,
    /// It is for joining or leaving.
    Lobby,
}

/// A datagram that relays pass on and cannot read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope<'a> {
    /// Why it is relayed.
    pub purpose: Purpose,
    /// Who sealed it.
    pub origin: NodeId,
    /// Who can open it.
    pub target: NodeId,
    /// All of them, in order. There is at least one.
    pub relays: &'a [u8],
    /// How many the last relay may add, if it has no direct path to the target.
    pub further_relays: u8,
    /// The origin's count of its envelopes.
    pub serial: u64,
    /// The datagram.
    pub sealed: &'a [u8],
}

#[derive(Serialize, Deserialize)]
struct Head {
    purpose: Purpose,
    origin: NodeId,
    target: NodeId,
    serial: u64,
    further_relays: u8,
    relays: u8,
}

impl<'a> Envelope<'a> {
    pub(super) fn decode(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let (head, rest): (Head, _) = postcard::take_from_bytes(bytes).map_err(|_| Malformed)?;
        if !(1..=MAX_RELAYS).contains(&head.relays.into()) {
            return Err(Malformed);
        }

        let mut reader = Reader(rest);
        Ok(Self {
            purpose: head.purpose,
            origin: head.origin,
            target: head.target,
            relays: reader.take(head.relays.into())?,
            further_relays: head.further_relays,
            serial: head.serial,
            sealed: reader.0,
        })
    }

    pub(super) fn encode_after(self, kind: u8) -> Vec<u8> {
        let head = Head {
            purpose: self.purpose,
            origin: self.origin,
            target: self.target,
            serial: self.serial,
            further_relays: self.further_relays,
            relays: self.relays.len() as u8,
        };
        [&[kind][..], &super::pack(&head), self.relays, self.sealed].concat()
    }

    /// Whom `relay` is to pass it to, if that is one of its relays.
    pub fn hop_after(&self, relay: NodeId) -> Option<NodeId> {
        let place = self.relays.iter().position(|&id| id == relay.0)?;
        Some(
            self.relays
                .get(place + 1)
                .map_or(self.target, |&id| NodeId(id)),
        )
    }

    /// Its relays, from the origin to the target.
    pub fn path(&self) -> Path {
        self.relays.iter().map(|&id| NodeId(id)).collect()
    }
}
