use std::net::SocketAddr;
use std::ops::{AddAssign, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{NodeId, Path, PublicKey, Reach, Rejected};

/// Datagrams and their UDP payload bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// How many datagrams.
    pub packets: u64,
    /// Their size in all.
    pub bytes: u64,
}

impl Tally {
    /// `packets` datagrams of `size` bytes each.
    pub fn of(packets: usize, size: usize) -> Self {
        Self {
            packets: packets as u64,
            bytes: (packets * size) as u64,
        }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.packets += other.packets;
        self.bytes += other.bytes;
    }
}

impl Sub for Tally {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            packets: self.packets - earlier.packets,
            bytes: self.bytes - earlier.bytes,
        }
    }
}

/// What a node has sent, by purpose.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    /// Game messages, its own and those it relayed or repaired, with their headers and routes.
    pub game: Tally,
    /// Probes, echoes, and the bytes of measuring that rode on game messages.
    pub probes: Tally,
    /// Reports, orders, elections, replicated state and link negotiation.
    pub control: Tally,
    /// Joining and leaving.
    pub lobby: Tally,
    /// What the mode's baseline would have sent for the same messages.
    pub baseline: Tally,
}

impl AddAssign for Traffic {
    fn add_assign(&mut self, other: Self) {
        self.game += other.game;
        self.probes += other.probes;
        self.control += other.control;
        self.lobby += other.lobby;
        self.baseline += other.baseline;
    }
}

impl Sub for Traffic {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            game: self.game - earlier.game,
            probes: self.probes - earlier.probes,
            control: self.control - earlier.control,
            lobby: self.lobby - earlier.lobby,
            baseline: self.baseline - earlier.baseline,
        }
    }
}

impl Traffic {
    /// Bytes that encryption adds to each datagram, beyond those tallied here.
    pub const AUTHENTICATION: usize = crate::security::OVERHEAD;
}

/// Who another member is, and how it is reached.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MemberInfo {
    /// It was pinned when the member joined. A game without a key has none.
    pub public_key: Option<PublicKey>,
    /// Where it was last heard from, or else where it joined from.
    pub address: Option<SocketAddr>,
    /// Whether there is a direct path. The mode may still choose a detour.
    pub reach: Reach,
}

/// The direct link to a peer, as last measured.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LinkStats {
    /// The mean round trip, if any probe came back.
    pub rtt: Option<Duration>,
    /// The standard deviation of round trips.
    pub jitter: Duration,
    /// The share of round trips lost, from 0 to 1.
    pub loss: f64,
}

/// One peer's link and route.
#[derive(Clone, Debug, PartialEq)]
pub struct PeerStats {
    /// The peer.
    pub id: NodeId,
    /// The direct link, in modes that measure it.
    pub link: Option<LinkStats>,
    /// The relays that this node's messages take to the peer.
    pub route: Path,
}

/// A node's view of its game.
#[derive(Clone, Debug, PartialEq)]
pub struct Stats {
    /// Every other member.
    pub peers: Vec<PeerStats>,
    /// ANGEL's masters, the root first.
    pub masters: Vec<NodeId>,
    /// What it sent.
    pub traffic: Traffic,
    /// What it dropped.
    pub rejected: Rejected,
}
