//! Who is in the game. Rosters merge in any order to the same result, so any member can admit a player.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::{MAX_PLAYERS, NodeId, NodeSet, PerNode};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub id: NodeId,
    /// How many have held this number before.
    pub generation: u32,
    /// Random, and new at every start of a node.
    pub token: u64,
    pub left: bool,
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
    by_address: BTreeMap<SocketAddr, NodeId>,
    present: NodeSet,
}

impl Roster {
    pub fn get(&self, id: NodeId) -> Option<&Member> {
        self.members.get(id)
    }

    pub fn at(&self, address: SocketAddr) -> Option<&Member> {
        self.get(*self.by_address.get(&address)?)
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
        self.by_address.retain(|_, id| *id != member.id);
        if let Some(address) = member
            .address
            .filter(|address| !member.left || self.at(*address).is_none())
        {
            self.by_address.insert(address, member.id);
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

    /// A number for a newcomer. Each admitter counts from its own place, so that two seldom pick the same at once.
    pub fn free_number(&self, admitter: NodeId, wanted: Option<NodeId>) -> Option<NodeId> {
        let from_own_place =
            (0..MAX_PLAYERS).map(|i| NodeId(((admitter.index() * 37 + i) % MAX_PLAYERS) as u8));
        wanted
            .into_iter()
            .chain(from_own_place)
            .find(|&id| id.index() < MAX_PLAYERS && !self.present.contains(id))
    }
}
