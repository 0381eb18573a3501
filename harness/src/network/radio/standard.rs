//! The rates and times of 802.11b (DSSS, with the long preamble) and 802.11g (OFDM alone, with the short slot).

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const SIFS: Duration = Duration::from_micros(10);
/// In slots: `aCWmax` + 1.
pub const WIDEST_WINDOW: u32 = 1024;

/// MAC header, LLC and checksum.
const FRAMING_BYTES: u32 = 36;
const ACK_BYTES: u32 = 14;
/// A rate is chosen only this far above its sensitivity.
const RATE_MARGIN_DB: f64 = 3.0;

const OFDM_SYMBOL_US: f64 = 4.0;
/// The service field and the tail.
const OFDM_EXTRA_BITS: f64 = 22.0;
/// The silence after each of 802.11g's frames.
const SIGNAL_EXTENSION_US: f64 = 6.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DataRate {
    pub mbit: f64,
    pub sensitivity_dbm: f64,
    /// Acknowledgements may be sent at it.
    is_basic: bool,
}

const fn rate(mbit: f64, sensitivity_dbm: f64) -> DataRate {
    DataRate {
        mbit,
        sensitivity_dbm,
        is_basic: false,
    }
}

const fn basic(mbit: f64, sensitivity_dbm: f64) -> DataRate {
    DataRate {
        is_basic: true,
        ..rate(mbit, sensitivity_dbm)
    }
}

/// The sensitivities are from one card's data sheet.
const B_RATES: [DataRate; 4] = [
    rate(11.0, -82.0),
    rate(5.5, -85.0),
    rate(2.0, -88.0),
    basic(1.0, -91.0),
];

/// The sensitivities are 9 dB better than the standard demands, which gives both standards one range.
const G_RATES: [DataRate; 8] = [
    rate(54.0, -74.0),
    rate(48.0, -75.0),
    rate(36.0, -79.0),
    basic(24.0, -83.0),
    rate(18.0, -86.0),
    basic(12.0, -88.0),
    rate(9.0, -90.0),
    basic(6.0, -91.0),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Standard {
    #[default]
    #[serde(rename = "11b", alias = "b", alias = "802.11b")]
    B,
    #[serde(rename = "11g", alias = "g", alias = "802.11g")]
    G,
}

impl Standard {
    pub fn name(self) -> &'static str {
        match self {
            Self::B => "802.11b",
            Self::G => "802.11g",
        }
    }

    /// The fastest first.
    pub fn rates(self) -> &'static [DataRate] {
        match self {
            Self::B => &B_RATES,
            Self::G => &G_RATES,
        }
    }

    pub fn rate_of(self, mbit: f64) -> Option<DataRate> {
        self.rates().iter().copied().find(|it| it.mbit == mbit)
    }

    pub(super) fn slowest_rate(self) -> DataRate {
        self.rates()[self.rates().len() - 1]
    }

    fn fastest_rate(self, is_fit: impl Fn(&DataRate) -> bool) -> DataRate {
        let fastest = self.rates().iter().copied().find(is_fit);
        fastest.unwrap_or(self.slowest_rate())
    }

    pub(super) fn rate_for(self, signal_dbm: f64) -> DataRate {
        self.fastest_rate(|it| signal_dbm >= it.sensitivity_dbm + RATE_MARGIN_DB)
    }

    pub(super) fn ack_rate(self, data: DataRate) -> DataRate {
        self.fastest_rate(|it| it.is_basic && it.mbit <= data.mbit)
    }

    fn micros(self, of_b: u64, of_g: u64) -> Duration {
        Duration::from_micros(match self {
            Self::B => of_b,
            Self::G => of_g,
        })
    }

    pub(super) fn slot(self) -> Duration {
        self.micros(20, 9)
    }

    /// How long a station takes to notice a frame (`aCCATime`). Those that begin within it collide.
    pub(super) fn sensing_time(self) -> Duration {
        self.micros(15, 4)
    }

    /// With the physical layer's header.
    fn preamble(self) -> Duration {
        self.micros(192, 20)
    }

    pub(super) fn difs(self) -> Duration {
        SIFS + self.slot() * 2
    }

    pub(super) fn ack_timeout(self) -> Duration {
        SIFS + self.slot() + self.preamble()
    }

    /// In slots: `aCWmin` + 1.
    pub(super) fn narrowest_window(self) -> u32 {
        match self {
            Self::B => 32,
            Self::G => 16,
        }
    }

    pub(super) fn data_time(self, ip_bytes: u32, rate: DataRate) -> Duration {
        self.frame_time(ip_bytes + FRAMING_BYTES, rate)
    }

    pub(super) fn ack_time(self, rate: DataRate) -> Duration {
        self.frame_time(ACK_BYTES, rate)
    }

    fn frame_time(self, bytes: u32, rate: DataRate) -> Duration {
        let bits = f64::from(bytes * 8);
        let micros = match self {
            Self::B => (bits / rate.mbit).ceil(),
            Self::G => {
                let symbols = (bits + OFDM_EXTRA_BITS) / (rate.mbit * OFDM_SYMBOL_US);
                symbols.ceil() * OFDM_SYMBOL_US + SIGNAL_EXTENSION_US
            }
        };
        self.preamble() + Duration::from_micros(micros as u64)
    }
}
