use serde::{Deserialize, Serialize};

use crate::policy::server::Precedence;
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
    /// The game would not have this node: it is full, or plays another mode.
    Refused,
    /// A member joined.
    Joined(NodeId),
    /// A member left, or was replaced by a new start of the same node.
    Left(NodeId),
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
