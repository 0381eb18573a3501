//! The few bytes that ride on a datagram to time a link and count its losses.

use crate::Time;
use crate::wire::Malformed;

#[derive(Clone, Copy)]
pub struct Note {
    /// Datagrams sent on this link so far.
    pub count: u16,
    /// The sender's own [`clock`].
    pub clock: u16,
    /// The count of the peer's last note, and how long ago it came.
    pub echo: Option<(u16, u16)>,
    /// Asks for the echo on the very next datagram.
    pub hurry: bool,
    /// The latest of the peer's adverts that this node has.
    pub version_held: u8,
}

/// In ms, wrapping. Two nodes' clocks do not agree, so only changes in their difference mean anything.
pub fn clock(now: Time) -> u16 {
    (now.as_nanos() / 1_000_000) as u16
}

impl Note {
    pub fn encode(self) -> Vec<u8> {
        let (echoed, held) = self.echo.unwrap_or((0, u16::MAX));
        let words = [self.count, self.clock, echoed, held].map(u16::to_be_bytes);
        [
            words.as_flattened(),
            &[self.version_held << 1 | u8::from(self.hurry)],
        ]
        .concat()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let (&[count, clock, echoed, held], &[last]) = bytes.as_chunks() else {
            return Err(Malformed);
        };
        let [count, clock, echoed, held] = [count, clock, echoed, held].map(u16::from_be_bytes);
        let echo = (held != u16::MAX).then_some((echoed, held));
        Ok(Self {
            count,
            clock,
            echo,
            hurry: last & 1 == 1,
            version_held: last >> 1,
        })
    }
}
