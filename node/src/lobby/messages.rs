//! What nodes say to join and to leave. A message names its receiver's token, so it is of no use to any other node.

use serde::{Deserialize, Serialize};

use crate::roster::Member;
use crate::{Mode, NodeId, NodeSet, PublicKey};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Lobby {
    Knock(Knock),
    Challenge {
        to: u64,
        answer: u64,
    },
    Refusal {
        to: u64,
    },
    Roster(RosterPage),
    Agreed {
        to: u64,
        from: NodeId,
        digest: u64,
    },
    /// The two halves of a pair's handshake.
    Greeting(Handshake),
    Welcome(Handshake),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Knock {
    pub token: u64,
    pub key: Option<PublicKey>,
    pub mode: Mode,
    pub wanted: Option<NodeId>,
    /// To the challenge, once there has been one.
    pub answer: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RosterPage {
    pub to: u64,
    pub from: NodeId,
    /// Of the whole roster.
    pub digest: u64,
    pub playing: bool,
    pub members: Vec<Member>,
    /// Those of them whom a newcomer need not wait for.
    pub timed_out: NodeSet,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Handshake {
    pub to: u64,
    pub from: NodeId,
    pub from_token: u64,
    pub noise: Vec<u8>,
}
