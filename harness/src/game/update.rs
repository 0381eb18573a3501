//! A game message. Its first three bytes (the tick, and a coarse position) are all that a condensed snapshot keeps.

use std::time::Duration;

use laglab_node::Point;

use super::{Character, WORLD};

/// The smallest message; longer ones are padded.
pub const MIN_MESSAGE: usize = 19;
/// The leading bytes that make sense alone.
pub const CONDENSED: u8 = 3;
/// The first byte stays under 128, so that plain P2P can send the message with no header.
const TICKS: u64 = 128;
const SCALE: f64 = u16::MAX as f64 / WORLD;

/// What a player says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Update {
    /// When, from the start of play. It orders updates, and gives the testbed their latency.
    pub sent_at: Duration,
    /// The player's character then.
    pub character: Character,
}

impl Update {
    pub(super) fn encode(&self, tick: u64, size: usize) -> Vec<u8> {
        let Character {
            position,
            pointer,
            speed,
        } = self.character;
        let [x, y, to_x, to_y, speed] = [position.x, position.y, pointer.x, pointer.y, speed]
            .map(|value| ((value * SCALE).round() as u16).to_be_bytes());
        let mut message = Vec::with_capacity(size);
        message.extend([(tick % TICKS) as u8, x[0], y[0], x[1], y[1]]);
        message.extend([to_x, to_y, speed].as_flattened());
        message.extend((self.sent_at.as_nanos() as u64).to_be_bytes());
        message.resize(size, 0);
        message
    }

    pub(super) fn decode(message: &[u8]) -> Option<Self> {
        let (&[_, x0, y0, x1, y1, a, b, c, d, e, f], rest) = message.split_first_chunk()?;
        let [x, y, to_x, to_y, speed] = [[x0, x1], [y0, y1], [a, b], [c, d], [e, f]]
            .map(|bytes| f64::from(u16::from_be_bytes(bytes)) / SCALE);
        let character = Character {
            position: Point::new(x, y),
            pointer: Point::new(to_x, to_y),
            speed,
        };
        Some(Self {
            sent_at: Duration::from_nanos(u64::from_be_bytes(*rest.first_chunk()?)),
            character,
        })
    }

    /// The sending time is that of the latest tick with this number, and the heading comes from the last position.
    pub(super) fn decode_condensed(
        message: &[u8],
        now: Duration,
        phase: Duration,
        period: Duration,
        before: Option<Self>,
    ) -> Option<Self> {
        let &[tick, x, y] = message else { return None };
        let current = (now.checked_sub(phase)?.as_nanos() / period.as_nanos()) as u64;
        let tick = current.checked_sub(current.wrapping_sub(tick.into()) % TICKS)?;

        // Only the high bytes are sent, so each lies in the middle of what it could be.
        let [x, y] = [x, y].map(|high| f64::from(u16::from_be_bytes([high, 128])) / SCALE);
        let position = Point::new(x, y);
        let pointer = before.map_or(position, |before| match before.character {
            unmoved if unmoved.position == position => unmoved.pointer,
            moved => moved.position.towards(position, 2.0),
        });

        let sent_at = phase + Duration::from_nanos(period.as_nanos() as u64 * tick);
        Some(Self {
            sent_at,
            character: Character {
                position,
                pointer,
                speed: 0.0,
            },
        })
    }
}
