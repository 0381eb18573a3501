//! Notices when relaying fills this node's uplink: every one of its links then worsens together.

use std::time::Duration;

use super::adverts::Adverts;
use super::estimate::QUEUE_MS;
use super::link::Link;
use crate::{NodeId, PerNode, Time};

/// A new load is watched closely for this long, on this many of the nearest links.
const WATCH: Duration = Duration::from_millis(800);
const WATCHED_LINKS: usize = 3;
const RECENT: Duration = Duration::from_secs(1);
/// Loss, as a penalty, that counts as overload.
const PENALTY_MS: f64 = 6.0;
/// The first refusal. Each later one is five times as long.
const REFUSAL: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Overload {
    relayed_at: PerNode<Time>,
    /// Each link's round trip and outbound loss while nothing was being relayed.
    unloaded: PerNode<Unloaded>,
    refusals: u32,
    refuse_until: Time,
}

struct Unloaded {
    rtt_ms: f64,
    penalty_ms: f64,
}

impl Overload {
    pub fn on_relayed(&mut self, now: Time, source: NodeId, links: &mut PerNode<Link>) {
        if self.relayed_at.slot(source).replace(now).is_none_or(|last| now - last > RECENT) {
            let mut nearest: Vec<_> = links.iter_mut().map(|(_, link)| link).collect();
            nearest.sort_by_key(|link| link.round_trip());
            nearest.into_iter().take(WATCHED_LINKS).for_each(|link| link.watch_until = now + WATCH);
        }
    }

    /// Whether this node should not be used as a relay now.
    pub fn judge(&mut self, now: Time, me: NodeId, links: &PerNode<Link>, adverts: &Adverts) -> bool {
        let relaying = self.relayed_at.iter().any(|(_, &at)| now - at < RECENT);
        let (mut sampled, mut worsened) = (0, 0);
        for (peer, link) in links.iter().filter(|(_, link)| link.rating().is_some()) {
            let outbound = adverts.of(peer).and_then(|advert| advert.ratings.get(me));
            let penalty_ms =
                |errors: f64| outbound.map_or(0.0, |rating| rating.penalty_ms() + errors * rating.doubt_ms());
            let unloaded = self.unloaded.slot(peer);
            if !relaying || unloaded.is_none() {
                let rtt_ms = link.estimate.rtts_ms.iter().copied().fold(0.0, f64::max) + 2.0 * link.estimate.jitter_ms;
                *unloaded = Some(Unloaded { rtt_ms, penalty_ms: penalty_ms(2.0) });
            } else if let Some(unloaded) = unloaded.as_ref().filter(|_| now - link.sampled_at < RECENT) {
                let queued = link.estimate.rtts_ms.iter().rev().take(2).all(|&rtt| rtt > unloaded.rtt_ms + QUEUE_MS);
                sampled += 1;
                worsened += u32::from(queued || penalty_ms(-3.0) > unloaded.penalty_ms + PENALTY_MS);
            }
        }
        if self.refuse_until <= now && sampled >= 2 && worsened == sampled {
            self.refuse_until = now + REFUSAL * 5_u32.pow(self.refusals.min(4));
            self.refusals += 1;
        }
        now < self.refuse_until
    }
}
