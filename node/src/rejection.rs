//! Why datagrams are dropped on arrival.

use crate::wire::Malformed;

/// Datagrams that were dropped on arrival, by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rejected {
    /// Not a valid frame.
    pub malformed: u64,
    /// Not from a member.
    pub foreign: u64,
    /// Not sealed with the game's key for this receiver.
    pub forged: u64,
    /// A sealed datagram seen before.
    pub replayed: u64,
    /// A message already delivered.
    pub duplicate: u64,
    /// Events dropped because the game left too many unread.
    pub unread: u64,
}

/// Why one datagram is dropped.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Rejection {
    Malformed,
    Foreign,
    Forged,
    Replayed,
    Duplicate,
}

impl From<Malformed> for Rejection {
    fn from(_: Malformed) -> Self {
        Self::Malformed
    }
}

impl Rejected {
    pub(crate) fn count(&mut self, rejection: Rejection) {
        *match rejection {
            Rejection::Malformed => &mut self.malformed,
            Rejection::Foreign => &mut self.foreign,
            Rejection::Forged => &mut self.forged,
            Rejection::Replayed => &mut self.replayed,
            Rejection::Duplicate => &mut self.duplicate,
        } += 1;
    }
}
