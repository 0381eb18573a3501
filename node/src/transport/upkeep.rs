//! What members say to one another to make their path and to keep it.

use std::net::SocketAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Time;

#[derive(Serialize, Deserialize)]
pub enum Upkeep {
    Hello(Hello),
    /// The two halves of a round of punching.
    Offer {
        next_port: u16,
    },
    Accepted {
        next_port: u16,
    },
}

#[derive(Default, Serialize, Deserialize)]
pub struct Hello {
    /// Asks for an answer that repeats this reading of the sender's clock.
    pub asks: Option<Stamp>,
    pub answers: Option<Stamp>,
    /// Where the hello that it answers came from.
    pub seen_at: Option<SocketAddr>,
    pub candidates: Option<Candidates>,
}

/// Milliseconds, which wrap.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Stamp(u16);

impl Stamp {
    pub fn of(now: Time) -> Self {
        Self((now - Time::ZERO).as_millis() as u16)
    }

    pub fn age(self, now: Time) -> Duration {
        Duration::from_millis(Self::of(now).0.wrapping_sub(self.0).into())
    }
}

/// Where a member may be reached.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Candidates {
    /// As others see it.
    pub public: Vec<SocketAddr>,
    /// As it sees itself, which serves those behind the same NAT.
    pub local: Vec<SocketAddr>,
    /// Its port towards the receiver if its NAT goes in order. A node that keeps its own port has none.
    pub foreseen_port: Option<u16>,
}
