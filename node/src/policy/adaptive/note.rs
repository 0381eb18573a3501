//! The few bytes that ride on a datagram to time a link and count its losses.

use crate::Time;
use crate::wire::Malformed;

const TICKS_IN_MS: f64 = 4.0;

/// A time, or a difference between two clocks, that wraps after 16 s.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Stamp([u8; 2]);

impl Stamp {
    pub fn of_ms(ms: f64) -> Self {
        Self(((ms * TICKS_IN_MS).round() as i64 as u16).to_be_bytes())
    }

    /// Of all the times that it may stand for, the nearest to `ms`.
    pub fn ms_near(self, ms: f64) -> f64 {
        let near = (ms * TICKS_IN_MS) as i64;
        let ahead = u16::from_be_bytes(self.0).wrapping_sub(near as u16) as i16;
        (near + i64::from(ahead)) as f64 / TICKS_IN_MS
    }
}

pub fn clock_ms(now: Time) -> f64 {
    crate::time::millis(now - Time::ZERO)
}

/// What one note showed of its direction. The receiver tells the sender, so that both know.
#[derive(Clone, Copy)]
pub struct Sample {
    /// The receiver's clock less the sender's: the delay, plus an offset that nobody knows.
    pub lag: Stamp,
    /// Datagrams since the note before. Duplicates make `lost` negative.
    pub sent: i8,
    pub lost: i8,
}

#[derive(Clone, Copy)]
pub struct Note {
    /// Datagrams sent on this link so far.
    pub count: u16,
    pub clock: Stamp,
    /// Asks for a note on the very next datagram.
    pub hurry: bool,
    /// The latest of the peer's adverts that this node has.
    pub version_held: u8,
    pub echo: Option<Sample>,
}

impl Note {
    pub fn encode(self) -> Vec<u8> {
        let mut bytes = [self.count.to_be_bytes(), self.clock.0].concat();
        bytes.push(self.version_held << 1 | u8::from(self.hurry));
        if let Some(echo) = self.echo {
            bytes.extend(echo.lag.0);
            bytes.extend([echo.sent, echo.lost].map(i8::cast_unsigned));
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let (&count, rest) = bytes.split_first_chunk().ok_or(Malformed)?;
        let (&clock, rest) = rest.split_first_chunk().ok_or(Malformed)?;
        let (flags, echo) = match *rest {
            [flags] => (flags, None),
            [flags, high, low, sent, lost] => {
                let [sent, lost] = [sent, lost].map(u8::cast_signed);
                let lag = Stamp([high, low]);
                (flags, Some(Sample { lag, sent, lost }))
            }
            _ => return Err(Malformed),
        };

        Ok(Self {
            count: u16::from_be_bytes(count),
            clock: Stamp(clock),
            hurry: flags & 1 == 1,
            version_held: flags >> 1,
            echo,
        })
    }
}
