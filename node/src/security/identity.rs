//! A player's Curve25519 key pair.

use std::fmt;

use rand::TryRng;
use rand::rngs::SysRng;
use serde::{Deserialize, Serialize};
use snow::params::DHChoice;
use snow::resolvers::{CryptoResolver, DefaultResolver};

use super::KEY;
use crate::Error;

/// What others know a player by. It is shown as 64 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PublicKey(pub [u8; KEY]);

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A player's secret key. Store its bytes to be the same player next time.
#[derive(Clone, Serialize, Deserialize)]
pub struct Identity([u8; KEY]);

impl Identity {
    /// A new one, from the system's randomness.
    pub fn generate() -> Result<Self, Error> {
        let mut secret = [0; KEY];
        SysRng
            .try_fill_bytes(&mut secret)
            .map_err(Error::without_randomness)?;
        Ok(Self(secret))
    }

    /// The one that [`Identity::to_bytes`] came from.
    pub fn from_bytes(secret: [u8; KEY]) -> Self {
        Self(secret)
    }

    /// The secret itself.
    pub fn to_bytes(&self) -> [u8; KEY] {
        self.0
    }

    /// What others see of it.
    pub fn public_key(&self) -> PublicKey {
        let mut pair = DefaultResolver
            .resolve_dh(&DHChoice::Curve25519)
            .expect("the curve is compiled in");
        pair.set(&self.0);
        PublicKey(pair.pubkey().try_into().expect("its keys have 32 bytes"))
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Identity({})", self.public_key())
    }
}
