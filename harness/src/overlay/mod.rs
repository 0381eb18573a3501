//! Carries unmodified programs' IP packets between the members of a game, by its mode.
//!
//! The scenario key `overlay` and `laglab tunnel` both run a [`Pump`]. It takes packets from a TUN device and sends them
//! as the library's messages, and does the reverse with what arrives.

mod device;
mod lan;
mod pieces;
mod pump;
mod socket;

pub use self::device::{DEVICE, Device, MOST_SEGMENTS, QUEUE};
pub use self::lan::{Directory, Passage};
pub use self::pieces::{PIECE_HEADER, WHOLE_PACKET};
pub use self::pump::{Pump, Stepped};

/// On a host of the testbed, what is sent with this mark stays out of the overlay.
pub const BARE_MARK: u32 = 0x1a6;
