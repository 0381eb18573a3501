use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::{NodeId, Path, PerNode, Point};

/// Another player's message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// Who wrote it.
    pub from: NodeId,
    /// The relays that it came through.
    pub via: Path,
    /// Whether this is a second copy that made up for a lost one. Its path may not be the one in use.
    pub repaired: bool,
    /// What the player sent.
    pub payload: Vec<u8>,
}

/// Why a member is no longer in the game.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Departure {
    /// It said that it was leaving.
    Quit,
    /// Nothing was heard of it for [`Config::timeout`](crate::Config::timeout). It joins again if it is heard again.
    TimedOut,
    /// Its number has gone to a new start of the same node, or to another.
    Replaced,
}

/// How datagrams get to a member.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reach {
    /// Straight there.
    Direct,
    /// Through these members, since no direct path can be made.
    Relayed(Path),
    /// Not at all, for now.
    Unreachable,
}

/// Something that a game may want to know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Event {
    /// A message arrived.
    Message(Message),
    /// The master's replicated state arrived.
    State(Vec<u8>),
    /// This node is in the game, under this number.
    Admitted(NodeId),
    /// The game would not have this node: it is full, plays another mode, or has since admitted the same identity elsewhere.
    Refused,
    /// A member joined, and messages can now reach it.
    Joined(NodeId),
    /// A member is gone.
    Left(NodeId),
    /// Follows each [`Event::Left`] with the reason.
    Departed(NodeId, Departure),
    /// A member is no longer reached as it was. It starts as [`Reach::Direct`].
    Reach(NodeId, Reach),
    /// The system would not send to this address, for this reason. Each is reported once.
    SendFailed(SocketAddr, String),
    /// This node now takes that member for the root master.
    Master(NodeId),
    /// This node decided that a source's paths are to change.
    Ordered(NodeId),
    /// A direct link to a player came into use beside the server.
    Linked(NodeId, Precedence),
    /// That link went out of use.
    Unlinked(NodeId),
    /// The server placed the players from their landmark times, on a plane measured in ms of one-way delay.
    Located(PerNode<Point>),
}

/// Why a pair talks directly, the most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Precedence {
    /// Precedence 1: too slow through the server.
    Critical,
    /// Precedence 2: close in the game, facing each other, and far apart in the network.
    Large,
    /// Precedence 3: the same at an average network distance.
    Average,
    /// Figure 5: the pair's quality precedence reaches the importance level.
    Quality,
}
