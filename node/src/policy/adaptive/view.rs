//! All that a node knows of the network, on one clock.
//!
//! No one-way delay can be measured without the clocks' offset. But every path to a receiver has the same offset, so
//! whole paths compare exactly. Only the time left before the deadline needs a guess: that most links are symmetric.

use super::air;
use super::journey::Journey;
use super::link::Link;
use super::monitor::{Monitor, RECENT};
use super::rating::Rating;
use crate::policy::Context;
use crate::{NodeId, NodeSet, PerNode, Time};

/// Added for a dead link, so that a path that is merely late is better, and fewer dead links are better than more.
const DEAD: Journey = Journey {
    kept: 0.0,
    ..Journey::of_ms(2000.0)
};

/// From one member straight to another.
#[derive(Clone, Copy)]
pub struct Edge {
    pub journey: Journey,
    pub price: f64,
}

pub struct View<'a> {
    pub now: Time,
    pub me: NodeId,
    pub peers: NodeSet,
    pub monitor: &'a Monitor,
    /// Each member's clock less this node's.
    offsets_ms: PerNode<f64>,
    own_toll: f64,
    shares_air: bool,
}

impl<'a> View<'a> {
    /// Takes every link for symmetric.
    pub fn rough(cx: &Context, monitor: &'a Monitor) -> Self {
        Self {
            now: cx.now,
            me: cx.me,
            peers: cx.peers,
            monitor,
            offsets_ms: PerNode::default(),
            own_toll: 0.0,
            shares_air: false,
        }
    }

    pub fn new(cx: &Context, monitor: &'a Monitor) -> Self {
        let mut view = Self::rough(cx, monitor);
        view.own_toll = monitor.toll(cx.now);
        view.shares_air = air::is_shared(&monitor.links);
        view.offsets_ms.insert(cx.me, 0.0);
        for peer in cx.peers {
            *view.offsets_ms.slot(peer) = view.rating(cx.me, peer).map(|it| it.offset.ms_near(0.0));
        }
        for peer in cx.peers {
            *view.offsets_ms.slot(peer) = view.median_offset_ms(peer);
        }
        view
    }

    fn median_offset_ms(&self, member: NodeId) -> Option<f64> {
        let mut guesses: Vec<f64> = Vec::new();
        for (from, &from_ms) in self.offsets_ms.iter() {
            let near_ms = guesses.first().map_or(0.0, |first| first - from_ms);
            let rating = self.rating(from, member);
            guesses.extend(rating.map(|it| from_ms + it.offset.ms_near(near_ms)));
        }

        // Of an even number, the mean of the middle two.
        guesses.sort_by(f64::total_cmp);
        Some((guesses.get(guesses.len() / 2)? + guesses[(guesses.len() - 1) / 2]) / 2.0)
    }

    fn advertised(&self, from: NodeId, to: NodeId) -> Option<Rating> {
        self.monitor
            .adverts
            .others
            .get(to)?
            .ratings
            .get(from)
            .copied()
    }

    pub fn rating(&self, from: NodeId, to: NodeId) -> Option<Rating> {
        let link = |peer| self.monitor.links.get(peer);
        if to == self.me {
            return link(from)?.inbound_rating();
        }
        let advertised = self.advertised(from, to);
        if from != self.me {
            return advertised.or_else(|| Some(self.advertised(to, from)?.mirrored()));
        }

        let is_fresh = self.now - link(to)?.outbound.sampled_at < RECENT;
        let own = link(to)?.outbound_rating();
        if is_fresh {
            own.or(advertised)
        } else {
            advertised.or(own)
        }
    }

    pub fn is_down(&self, from: NodeId, to: NodeId) -> bool {
        let says_down = |at: NodeId, peer| match self.monitor.adverts.others.get(at) {
            _ if at == self.me => self.monitor.links.get(peer).is_none_or(Link::is_down),
            Some(advert) => advert.down.contains(peer),
            None => !self.peers.contains(at),
        };
        says_down(from, to) || says_down(to, from)
    }

    /// Worse than it seems by `errors` standard errors. A link with no rating is as good or as bad as it could be.
    pub fn edge(&self, from: NodeId, to: NodeId, errors: f64) -> Edge {
        let rating = self.rating(from, to);
        let mut journey = match rating {
            Some(rating) => rating.journey(errors),
            None if errors > 0.0 => DEAD.then(DEAD),
            None => Journey::of_ms(self.least_delay_ms(from, to).unwrap_or(0.0)),
        };

        let offsets_ms = self.offsets_ms.get(from).zip(self.offsets_ms.get(to));
        if let Some((rating, (from_ms, to_ms))) = rating.zip(offsets_ms) {
            journey.delay_ms += rating.offset.ms_near(to_ms - from_ms) - (to_ms - from_ms);
        }
        if self.is_down(from, to) {
            journey = journey.then(DEAD);
        }

        let toll = self
            .monitor
            .adverts
            .others
            .get(from)
            .map_or(f64::from(from == self.me) * self.own_toll, |it| {
                it.toll.get()
            });
        let mut price = rating.map_or(0.0, |it| it.price.get()).max(toll);
        if self.shares_air {
            let loss = |rating: Option<Rating>| rating.map_or(0.0, |it| it.loss(0.0));
            price = air::price(price, loss(rating).min(loss(self.rating(to, from))));
        }
        Edge { journey, price }
    }

    /// A few slow or lost first probes must not pass for a slow link, so this is less than half the wait.
    fn least_delay_ms(&self, from: NodeId, to: NodeId) -> Option<f64> {
        let link = self.monitor.links.get(to).filter(|_| from == self.me)?;
        Some(0.4 * link.unanswered_ms(self.now)? - 5.0)
    }
}
