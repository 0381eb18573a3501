//! Middleware for real-time multiplayer games that finds better paths than the direct ones.
//!
//! A player's message goes to every other player, or to those that it names. A [`Mode`] decides which way it travels: straight there, through
//! other players, or through a server. [`Session`] runs that on a UDP socket with tokio; [`Endpoint`] is the same
//! protocol without I/O, for an engine with its own loop.
//!
//! ```no_run
#![doc = include_str!("../examples/chat.rs")]
//! ```
#![warn(missing_docs)]

mod config;
mod driver;
mod endpoint;
mod error;
mod event;
mod id;
mod lobby;
mod machine;
pub mod policy;
mod pose;
mod rejection;
mod roster;
mod route;
mod security;
mod seed;
mod session;
pub mod socket;
mod stats;
mod time;
mod transport;
mod way;
mod window;
pub mod wire;

pub use config::{
    AngelConfig, Config, Election, Entry, LONGEST_ON_ETHERNET, MAX_MESSAGE, Mode, Probing, Profile,
    Security, Tested,
};
pub use endpoint::Endpoint;
pub use error::Error;
pub use event::{Departure, Event, Message, Reach};
pub use id::{MAX_PLAYERS, NodeId, NodeSet, PerNode};
pub use machine::{Machine, Transmit};
pub use pose::{Point, Pose};
pub use rejection::Rejected;
pub use route::{MAX_RELAYS, Path, Tree};
pub use security::{Identity, PublicKey};
pub use seed::derive_seed;
pub use session::Session;
pub use stats::{LinkStats, MemberInfo, PeerStats, Stats, Tally, Traffic};
pub use time::Time;
pub use window::Window;
