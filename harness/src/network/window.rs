//! How much one connection must keep in flight to fill the network.

use super::{Capacity, FULL_MTU, Layout, Link, Place};

/// A path without any rate is taken to be this fast, in bits a second.
const UNLIMITED_RATE: f64 = 1e9;

/// The extremes of several links.
#[derive(Clone, Copy, Default)]
struct Extremes {
    delay_s: f64,
    rate: f64,
    queue_bytes: f64,
}

impl Extremes {
    fn include(&mut self, link: &Link, layout: &Layout) {
        let spell = link.spells.map(|spells| spells.delay).unwrap_or_default();
        let delay = link.delay + link.jitter * 3 + spell;
        self.delay_s = self.delay_s.max(delay.as_secs_f64());

        let traced = link
            .trace
            .and_then(|trace| layout.traces[trace].mean_rate());
        let Some(rate) = traced.or(link.rate) else {
            return;
        };
        let queue_bytes = match link.capacity(rate) {
            Capacity::Packets(packets) => packets as f64 * f64::from(FULL_MTU),
            Capacity::Bytes(bytes) => bytes as f64,
            Capacity::Time(wait) => wait.as_secs_f64() * rate / 8.0,
        };
        self.rate = self.rate.max(rate);
        self.queue_bytes = self.queue_bytes.max(queue_bytes);
    }
}

impl Layout {
    /// The bytes that fill the longest path at the highest rate, and the deepest queue as well. It errs on the large
    /// side, since it joins the extremes of different links and of different times.
    pub fn widest_window(&self) -> u64 {
        let mut any = Extremes::default();
        for patch in self.settings() {
            any.include(&Link::default().patched(&patch), self);
        }

        let mut access = Extremes::default();
        let mut bottlenecks_s = 0.0;
        for shared in &self.shared {
            match shared.place {
                Place::Bottleneck { .. } => bottlenecks_s += shared.link.delay.as_secs_f64(),
                _ => access.include(&shared.link, self),
            }
        }

        let measured_ms = self.delays.iter().flatten().copied().fold(0.0, f64::max);
        let own_s = any.delay_s.max(measured_ms / 1e3);
        let round_trip_s = 2.0 * (own_s + 2.0 * access.delay_s + bottlenecks_s);
        let rate = any.rate.max(UNLIMITED_RATE);
        (round_trip_s * rate / 8.0 + any.queue_bytes) as u64
    }
}
