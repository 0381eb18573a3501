//! How crowded a node's own line is, and how much the node then holds back.
//!
//! Both directions count. On a radio they share the air, and a queue at the server is relieved by everyone's restraint.

use std::time::Duration;

use super::journey::CROWDED;
use super::link::Link;
use super::way::{Way, halved};
use crate::time::from_millis;
use crate::{PerNode, Time};

/// Samples older than this say nothing of the line as it is now.
const SAMPLES_LAST: Duration = Duration::from_secs(3);
/// Holding back empties the queue that showed the need for it, so the price is remembered for a while.
const HALVES_IN_S: f64 = 10.0;
/// From this price on, the node holds back as far as it can.
const FULL_PRICE: f64 = 0.15;
const LONGEST_PROBE_STRETCH: f64 = 7.0;
/// Waiting to fill a datagram takes at most this share of the time that a message can spare.
const BUNDLING_SHARE: f64 = 0.25;

#[derive(Default)]
pub struct Crowding {
    current_price: f64,
    /// The highest of late.
    pub price: f64,
    updated_at: Time,
}

/// The price that the median datagram pays on `ways`.
fn typical_price<'a>(now: Time, ways: impl Iterator<Item = &'a Way>) -> f64 {
    let mut ways = Vec::from_iter(ways.filter(|way| now - way.sampled_at < SAMPLES_LAST));
    ways.sort_by(|a, b| a.price.total_cmp(&b.price));

    let mut below_median = ways.iter().map(|way| way.sent).sum::<f64>() / 2.0;
    for way in ways {
        below_median -= way.sent;
        if below_median <= 0.0 {
            return way.price;
        }
    }
    0.0
}

/// From 0 on a free line to 1 on a full one.
fn restraint(price: f64) -> f64 {
    (price / FULL_PRICE).min(1.0).sqrt()
}

impl Crowding {
    pub fn update(&mut self, now: Time, links: &PerNode<Link>) {
        let inbound = typical_price(now, links.iter().map(|(_, link)| &link.inbound));
        let outbound = typical_price(now, links.iter().map(|(_, link)| &link.outbound));
        self.current_price = inbound.max(outbound);

        let elapsed_s = (now - self.updated_at).as_secs_f64();
        let remembered = halved(self.price, elapsed_s / HALVES_IN_S);
        self.price = self.current_price.max(remembered);
        self.updated_at = now;
    }

    pub fn is_crowded(&self) -> bool {
        self.price > CROWDED
    }

    /// How many times as long an idle link goes between probes.
    pub fn probe_stretch(&self) -> f64 {
        1.0 + (LONGEST_PROBE_STRETCH - 1.0) * restraint(self.current_price)
    }

    /// How long a message waits for others to share its datagram. None waits unless the wait would pass `shortest_ms`.
    pub fn bundling_wait(&self, spare_ms: f64, shortest_ms: f64) -> Duration {
        let wait_ms = spare_ms * BUNDLING_SHARE * restraint(self.price);
        if wait_ms > shortest_ms {
            from_millis(wait_ms)
        } else {
            Duration::ZERO
        }
    }
}
