//! Bandwidth-delay products: how much one connection must keep in flight to fill the network.

use std::time::Duration;

use super::paths::Progress;
use super::routing::Routing;
use super::{Capacity, FULL_MTU, Hop, Host, InterfaceId, Layout, Link, LinkId, Paths, Place};

/// A path without any rate is taken to be this fast, in bits a second.
const UNLIMITED_RATE: f64 = 1e9;

/// The extremes of several links.
#[derive(Clone, Copy, Default)]
struct Extremes {
    delay_s: f64,
    rate: f64,
    queue_bytes: f64,
    queue_round_trips: f64,
}

impl Extremes {
    fn include(&mut self, link: &Link, layout: &Layout) {
        let spell = link.spells.map(|spells| spells.delay).unwrap_or_default();
        let delay = link.delay + link.jitter * 3 + spell;
        self.delay_s = self.delay_s.max(delay.as_secs_f64());

        let Some(rate) = layout.mean_rate(link) else {
            return;
        };
        let queue_bytes = match link.capacity(rate) {
            Capacity::Packets(packets) => packets as f64 * f64::from(FULL_MTU),
            Capacity::Bytes(bytes) => bytes as f64,
            Capacity::Time(wait) => wait.as_secs_f64() * rate / 8.0,
            Capacity::RoundTrips(count) => {
                self.queue_round_trips = self.queue_round_trips.max(count);
                0.0
            }
            Capacity::Unlimited => 0.0,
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
                Place::Uplink(_) | Place::Downlink(_) => access.include(&shared.link, self),
                Place::Wire { .. } | Place::Radio(_) => {}
            }
        }

        let own = self.pair_links.all_delays().max().unwrap_or_default();
        let routed = Routing::new(self).diameter();
        let middle_s = any.delay_s.max(own.max(routed).as_secs_f64());
        let round_trip_s = 2.0 * (middle_s + 2.0 * access.delay_s + bottlenecks_s);

        let rate = any.rate.max(UNLIMITED_RATE);
        let bits = round_trip_s * (rate + any.queue_round_trips * any.rate);
        (bits / 8.0 + any.queue_bytes) as u64
    }
}

impl Paths {
    /// The delay of a pair's own link or of its path through routers, at the start.
    pub fn middle_delay(&mut self, layout: &Layout, from: Host, to: Host) -> Option<Duration> {
        let mut crossed = Vec::new();
        let whole = self.one_way(layout, from, to, &mut crossed)?;

        let shared = crossed.into_iter().map(|id| &layout.shared[id as usize]);
        let others = shared.filter(|it| !matches!(it.place, Place::Wire { .. }));
        Some(whole - others.map(|it| layout.first_delay(&it.link)).sum())
    }

    /// For each shared link, the longest round trip of any pair that crosses it at the start. One that only a later
    /// route will use has the longest of all pairs.
    pub(super) fn longest_round_trips(&mut self, layout: &Layout) -> Vec<Duration> {
        let mut longest = vec![None; layout.shared.len()];
        let mut longest_of_all = Duration::ZERO;
        let mut crossed = Vec::new();

        let interfaces = &layout.interfaces;
        let pairs = (0..interfaces.len()).flat_map(|to| (0..to).map(move |from| (from, to)));
        for (from, to) in pairs.filter(|&(from, to)| interfaces[from].host != interfaces[to].host) {
            let round_trip = self.round_trip(layout, from, to, &mut crossed);
            longest_of_all = longest_of_all.max(round_trip);
            for id in crossed.drain(..) {
                longest[id as usize] = longest[id as usize].max(Some(round_trip));
            }
        }
        Vec::from_iter(longest.into_iter().map(|it| it.unwrap_or(longest_of_all)))
    }

    /// Without any queueing. A pair that has only one direction is taken to be as slow in the other.
    pub(super) fn round_trip(
        &mut self,
        layout: &Layout,
        from: InterfaceId,
        to: InterfaceId,
        crossed: &mut Vec<LinkId>,
    ) -> Duration {
        let there = self.one_way(layout, from, to, crossed);
        let back = self.one_way(layout, to, from, crossed);
        there.or(back).unwrap_or_default() + back.or(there).unwrap_or_default()
    }

    /// Adds the shared links on the way to `crossed`.
    fn one_way(
        &mut self,
        layout: &Layout,
        sender: InterfaceId,
        receiver: InterfaceId,
        crossed: &mut Vec<LinkId>,
    ) -> Option<Duration> {
        let from = layout.interfaces[sender].host;
        let to = layout.interfaces[receiver].host;
        let joined = self.joined(layout, from, to)?;
        let progress = Progress::from_host(from, to, joined).between(sender, receiver);
        let mut delay = Duration::ZERO;

        for hop in self.walk_on(layout, progress)? {
            match hop {
                Hop::Shared(id) => {
                    crossed.push(id);
                    delay += layout.first_delay(&layout.shared[id as usize].link);
                }
                Hop::OwnLink => delay += layout.first_delay(&layout.pair_links.link(from, to)?),
                Hop::Air | Hop::Router(_) => {}
            }
        }
        Some(delay)
    }
}
