//! Notices when relaying fills this node's uplink: a long queue delays all its links together, and a short one
//! delays them a little and drops packets.

use std::time::Duration;

use super::adverts::Adverts;
use super::estimate::{QUEUE_MS, Sample};
use super::link::Link;
use crate::{NodeId, PerNode, Time};

/// A new load is watched closely for this long, on this many of the nearest links.
const WATCH: Duration = Duration::from_millis(800);
const WATCHED_LINKS: usize = 3;
const RECENT: Duration = Duration::from_secs(1);
/// Loss and queueing that together show a short queue overflowing.
const OVERFLOW_LOSS: f64 = 0.005;
const OVERFLOW_QUEUE_MS: f64 = 5.0;
/// The first refusal. Each later one is five times as long.
const REFUSAL: Duration = Duration::from_secs(900);

#[derive(Default)]
pub struct Overload {
    relayed_at: PerNode<Time>,
    /// Each link's longest recent times while nothing was being relayed.
    unloaded: PerNode<Sample>,
    refusals: u32,
    refuse_until: Time,
}

impl Overload {
    pub fn on_relayed(&mut self, now: Time, source: NodeId, links: &mut PerNode<Link>) {
        if self
            .relayed_at
            .slot(source)
            .replace(now)
            .is_none_or(|last| now - last > RECENT)
        {
            let mut nearest: Vec<_> = links.iter_mut().map(|(_, link)| link).collect();
            nearest.sort_by_key(|link| link.round_trip());
            nearest
                .into_iter()
                .take(WATCHED_LINKS)
                .for_each(|link| link.watch_until = now + WATCH);
        }
    }

    /// Whether this node should not be used as a relay now.
    pub fn judge(
        &mut self,
        now: Time,
        me: NodeId,
        links: &PerNode<Link>,
        adverts: &Adverts,
    ) -> bool {
        let relaying = self.relayed_at.iter().any(|(_, &at)| now - at < RECENT);
        let (mut sampled, mut queued, mut losing, mut queueing) = (0, 0, false, false);
        for (peer, link) in links.iter().filter(|(_, link)| link.rating().is_some()) {
            let (unloaded, samples) = (self.unloaded.slot(peer), || link.estimate.samples.iter());
            if !relaying || unloaded.is_none() {
                let highest = |of: fn(&Sample) -> f64| {
                    samples().map(of).fold(f64::MIN, f64::max) + 2.0 * link.estimate.jitter_ms
                };
                *unloaded = Some(Sample {
                    rtt_ms: highest(|it| it.rtt_ms),
                    outbound_ms: highest(|it| it.outbound_ms),
                });
            } else if let Some(unloaded) = unloaded.filter(|_| now - link.sampled_at < RECENT) {
                // A round trip alone could be the peer's queue, and one way alone the drift of its clock.
                let risen = |it: &Sample| {
                    (it.rtt_ms - unloaded.rtt_ms).min(it.outbound_ms - unloaded.outbound_ms)
                };
                sampled += 1;
                queued += u32::from(
                    samples()
                        .rev()
                        .take(2)
                        .all(|sample| risen(sample) > QUEUE_MS),
                );
                queueing |= link.estimate.outbound_queue_ms() > OVERFLOW_QUEUE_MS;
            }
            let outbound = adverts.of(peer).and_then(|advert| advert.ratings.get(me));
            losing |= outbound.is_some_and(|rating| rating.loss(-1.5) > OVERFLOW_LOSS);
        }
        if self.refuse_until <= now && ((sampled >= 2 && queued == sampled) || (losing && queueing))
        {
            self.refuse_until = now + REFUSAL * 5_u32.pow(self.refusals.min(4));
            self.refusals += 1;
        }
        now < self.refuse_until
    }
}
