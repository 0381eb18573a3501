//! Who is in the game. Rosters merge in any order to the same result, so any member can admit a player.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::{MAX_PLAYERS, NodeId, NodeSet, PerNode, PublicKey};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub id: NodeId,
    /// How many have held this number before.
    pub generation: u32,
    /// Random, and new at every start of a node.
    pub token: u64,
    pub left: bool,
    /// There is none in a game without a key.
    pub key: Option<PublicKey>,
    /// A node does not know how others reach it, so its own entry has none.
    pub address: Option<SocketAddr>,
}

impl Member {
    fn rank(&self) -> (u32, u64, bool) {
        (self.generation, self.token, self.left)
    }
}

#[derive(Default)]
pub(crate) struct Roster {
    members: PerNode<Member>,

    present: NodeSet,
}

impl Roster {
    pub fn get(&self, id: NodeId) -> Option<&Member> {
        self.members.get(id)
    }

    pub fn present(&self) -> NodeSet {
        self.present
    }

    pub fn entries(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().map(|(_, member)| member)
    }

    /// Takes `member` in if it is newer than what its number holds, and says whether it was.
    pub fn merge(&mut self, member: Member) -> bool {
        let old = self.members.get(member.id).copied();
        if member.id.index() >= MAX_PLAYERS || old.is_some_and(|old| old.rank() >= member.rank()) {
            return false;
        }
        self.present = if member.left {
            self.present.without(member.id)
        } else {
            self.present.with(member.id)
        };
        self.members.insert(member.id, member);
        true
    }

    /// Equal on two nodes when they know the same members.
    pub fn digest(&self) -> u64 {
        let mut hasher = blake3::Hasher::new();
        for member in self.entries() {
            hasher
                .update(&[member.id.0, member.left.into()])
                .update(&member.token.to_le_bytes());
        }
        crate::seed::first_word(&hasher)
    }

    /// A number for a newcomer. Each admitter counts from its own place, so that two seldom pick the same at once. The
    /// number of a member that has timed out is given away only on request, or when there is no other.
    pub fn free_number(
        &self,
        admitter: NodeId,
        wanted: Option<NodeId>,
        timed_out: NodeSet,
    ) -> Option<NodeId> {
        if let Some(wanted) = wanted.filter(|&id| timed_out.contains(id)) {
            return Some(wanted);
        }
        let from_own_place =
            (0..MAX_PLAYERS).map(|i| NodeId(((admitter.index() * 37 + i) % MAX_PLAYERS) as u8));
        wanted
            .into_iter()
            .chain(from_own_place)
            .find(|&id| id.index() < MAX_PLAYERS && !self.present.contains(id))
            .or(timed_out.iter().next())
    }
}
