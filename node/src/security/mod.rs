//! Who a member is, and what keeps its datagrams private.
//!
//! Each pair of members has a [`Channel`] of its own. What comes before that, joining and the handshake itself, is sealed
//! with the game's key by a [`LobbySeal`].

mod channel;
mod identity;
mod lobby_seal;

pub(crate) use self::channel::{Channel, OVERHEAD, Pairing, sender_of};
pub use self::identity::{Identity, PublicKey};
pub(crate) use self::lobby_seal::{LobbySeal, is_lobby_seal};

/// AES-GCM's.
const TAG: usize = 16;
const KEY: usize = 32;

/// A node's secrets.
pub(crate) struct Keys {
    pub identity: Identity,
    pub lobby: LobbySeal,
    /// Mixed into every handshake, so that only holders of the game's key can make one.
    shared: [u8; KEY],
}

impl Keys {
    pub fn new(games_key: &[u8], identity: Identity, token: u64) -> Self {
        Self {
            identity,
            lobby: LobbySeal::new(games_key, token),
            shared: blake3::derive_key("laglab-node handshake 1", games_key),
        }
    }
}
