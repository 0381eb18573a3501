//! Named link settings. All are illustrative: round figures of the usual order, not measurements.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::network::{JitterShape, Patch, Spells};

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    Lan,
    Fibre,
    Dsl,
    #[serde(alias = "wifi-good")]
    GoodWifi,
    #[serde(alias = "wifi-bad")]
    BadWifi,
    Lte,
    /// Geostationary.
    Satellite,
}

impl Preset {
    /// One direction. Only a host's uplink gets the lower rate of an asymmetric line.
    pub fn patch(self, uplink: bool) -> Patch {
        let ms = |ms: f64| Duration::from_secs_f64(ms / 1e3);
        let (delay, jitter, loss_pct, down_mbit, up_mbit) = match self {
            Self::Lan => (0.25, 0.0, 0.0, 1000.0, 1000.0),
            Self::Fibre => (3.0, 0.2, 0.0, 300.0, 100.0),
            Self::Dsl => (12.0, 1.0, 0.05, 16.0, 1.0),
            Self::GoodWifi => (2.0, 1.0, 0.1, 100.0, 100.0),
            Self::BadWifi => (10.0, 10.0, 2.0, 5.0, 5.0),
            Self::Lte => (25.0, 8.0, 0.2, 20.0, 8.0),
            Self::Satellite => (300.0, 10.0, 0.5, 25.0, 3.0),
        };
        let bad = matches!(self, Self::BadWifi);
        let radio = matches!(self, Self::GoodWifi | Self::BadWifi | Self::Lte);
        Patch {
            delay: Some(ms(delay)),
            jitter: Some(ms(jitter)),
            jitter_shape: Some(if radio {
                JitterShape::LongTail
            } else {
                JitterShape::Normal
            }),
            loss: Some(loss_pct / 100.0),
            burst: Some(if bad { 3.0 } else { 0.0 }),
            spells: Some(bad.then(|| Spells {
                good: ms(5000.0),
                bad: ms(500.0),
                delay: ms(60.0),
                loss: 0.2,
            })),
            rate: Some(Some(if uplink { up_mbit } else { down_mbit } * 1e6)),
            ..Patch::default()
        }
    }
}
