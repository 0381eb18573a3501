//! Sends each message twice on links where waiting to be asked for it would cost too much time.

use std::time::Duration;

use super::routing::{Known, View};
use crate::{NodeSet, PerNode, Time};

/// A copy doubles a link's bytes, so the link must lose this much, and repairs must add this much to its mean delay.
const LEAST_LOSS: f64 = 0.02;
const LEAST_WAIT_MS: f64 = 0.8;
/// Loss that grows by this much under copies comes from a full link, and they stop.
const GROWTH: f64 = 0.08;
const REST: Duration = Duration::from_secs(900);

#[derive(Default)]
pub struct Copies {
    /// The most that each link can have been losing when its copies began.
    loss_before: PerNode<f64>,
    rest_until: Time,
}

impl Copies {
    pub fn receivers(&self) -> NodeSet {
        self.loss_before.select(|_| true)
    }

    /// `first_hops` are the peers that this node sends its messages to itself.
    pub fn review(&mut self, view: &View, first_hops: NodeSet) {
        let known = std::mem::take(&mut self.loss_before);
        if view.now < self.rest_until {
            return;
        }
        for (peer, link) in view
            .links
            .iter()
            .filter(|(peer, _)| first_hops.contains(*peer))
        {
            let Known::Rated(rating) = view.link(view.me, peer) else {
                continue;
            };
            let before = known.get(peer).copied();
            if before.is_some_and(|before| {
                link.estimate.is_queued() || rating.loss(-2.0) > before + GROWTH
            }) {
                *self = Self {
                    rest_until: view.now + REST,
                    ..Self::default()
                };
                return;
            }
            let loss = rating.loss(if before.is_some() { 1.0 } else { -1.0 });
            if loss >= LEAST_LOSS
                && loss * rating.delay_ms() * 2.0 >= LEAST_WAIT_MS
                && !link.estimate.is_queued()
            {
                self.loss_before
                    .insert(peer, before.unwrap_or(rating.loss(2.0)));
            }
        }
    }
}
