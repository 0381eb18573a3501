//! One 802.11 channel in ad-hoc mode. `signal` says who hears whom, and `medium` who sends when.

mod medium;
mod signal;
mod standard;
mod station;

use std::time::Duration;

use laglab_node::Point;
use serde::{Deserialize, Serialize};

pub use self::medium::{AirUsage, Medium, Report};
pub use self::standard::Standard;
use super::Track;

/// With the first attempt, 802.11's `dot11ShortRetryLimit`.
pub const USUAL_RETRIES: u32 = 6;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Wall {
    pub from: Point,
    pub to: Point,
    pub loss_db: f64,
}

impl Wall {
    fn blocks(&self, a: Point, b: Point) -> bool {
        let left = |p: Point, q: Point, r: Point| {
            (q.x - p.x) * (r.y - p.y) - (q.y - p.y) * (r.x - p.x) > 0.0
        };
        left(a, b, self.from) != left(a, b, self.to)
            && left(self.from, self.to, a) != left(self.from, self.to, b)
    }
}

/// It is part of the stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Radio {
    pub tracks: Vec<Track>,
    pub walls: Vec<Wall>,
    pub power_dbm: f64,
    pub exponent: f64,
    pub shadowing_db: f64,
    pub shadowing_time: Duration,

    #[serde(default)]
    pub standard: Standard,
    /// For each host, the Mbit/s that it keeps to whatever its signal.
    #[serde(default)]
    pub fixed_rates: Vec<Option<f64>>,
    /// Without a limit, a frame is sent until it is acknowledged.
    #[serde(default)]
    pub retries: Option<u32>,
}
