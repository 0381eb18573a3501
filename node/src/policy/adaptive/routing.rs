//! A source's choice of its own tree. A path changes when another is better by more than the doubt about both.

use std::time::Duration;

use super::adverts::Adverts;
use super::estimate::Rating;
use super::link::Link;
use crate::policy::{Context, Routes};
use crate::time::millis;
use crate::wire::{Frame, Onward, Routed, Seq};
use crate::{MAX_RELAYS, NodeId, NodeSet, PerNode, Time, Tree};

/// What passing through a relay costs beyond its links.
const RELAY_MS: f64 = 0.2;
/// Added for a relay whose uplink has filled: it is then used only as a last resort.
const REFUSING_MS: f64 = 300.0;
/// Standard errors by which a new path must win.
const CONFIDENCE: f64 = 3.0;
/// And by this much besides, doubled for each recent change of the same path.
const MARGIN_MS: f64 = 0.1;
const CHANGES_HALVE: Duration = Duration::from_secs(60);
/// A link that has been down may only have flickered back. It counts as this much worse, which halves at this pace.
const DISTRUST_MS: f64 = 50.0;
const DISTRUST_HALVES: Duration = Duration::from_secs(2);
const REVIEW: Duration = Duration::from_secs(1);

/// All that a node knows of the network.
pub struct View<'a> {
    pub now: Time,
    pub me: NodeId,
    pub links: &'a PerNode<Link>,
    pub adverts: &'a Adverts,
}

#[derive(Clone, Copy)]
pub enum Known {
    Down,
    Nothing,
    /// Not answered yet, and so at least this slow.
    AtLeast(f64),
    Rated(Rating),
}

impl View<'_> {
    fn end(&self, at: NodeId, peer: NodeId) -> Known {
        let (down, rating) = if at == self.me {
            self.links
                .get(peer)
                .map_or((true, None), |link| (link.is_down(), link.rating()))
        } else {
            let advert = self.adverts.of(at);
            advert.map_or((false, None), |advert| {
                (
                    advert.down.contains(peer),
                    advert.ratings.get(peer).copied(),
                )
            })
        };
        if down {
            Known::Down
        } else {
            rating.map_or(Known::Nothing, Known::Rated)
        }
    }

    /// The receiving end knows the loss; the sending end's rating stands in until it has spoken.
    pub fn link(&self, from: NodeId, to: NodeId) -> Known {
        match (self.end(to, from), self.end(from, to)) {
            (Known::Down, _) | (_, Known::Down) => Known::Down,
            (Known::Rated(told), Known::Rated(own)) if from == self.me => {
                let own_doubt_ms = self
                    .links
                    .get(to)
                    .map_or(0.0, |link| link.estimate.delay_error_ms());
                Known::Rated(Rating::new(
                    own.delay_ms(),
                    told.penalty_ms(),
                    told.doubt_ms().max(own_doubt_ms),
                ))
            }
            (Known::Rated(rating), _) | (_, Known::Rated(rating)) => Known::Rated(rating),
            _ => {
                let waited = self
                    .links
                    .get(to)
                    .filter(|_| from == self.me)
                    .and_then(|link| link.unanswered_for(self.now));
                waited.map_or(Known::Nothing, |waited| {
                    Known::AtLeast(millis(waited) / 2.0)
                })
            }
        }
    }

    fn toll_ms(&self, relay: NodeId) -> f64 {
        match self.adverts.of(relay) {
            _ if relay == self.me => 0.0,
            Some(advert) if advert.refusing => REFUSING_MS,
            _ => RELAY_MS,
        }
    }

    /// The cost of the way through `relays` to `receiver`, and its variance. A link not yet rated counts for as little
    /// as it could, or with `wary` for as much.
    fn cost(&self, relays: &[NodeId], receiver: NodeId, wary: bool) -> (f64, f64) {
        let (mut cost, mut variance, mut at) = (0.0, 0.0, self.me);
        for &next in relays.iter().chain([&receiver]) {
            match self.link(at, next) {
                Known::Rated(rating) => {
                    cost += rating.cost_ms() + self.toll_ms(at);
                    variance += rating.doubt_ms().powi(2);
                }
                // A few slow or lost first probes must not pass for a slow link.
                Known::AtLeast(delay) if !wary => cost += delay * 0.8 - 5.0,
                Known::Nothing if !wary => {}
                _ => return (f64::INFINITY, 0.0),
            }
            at = next;
        }
        (cost, variance)
    }
}

#[derive(Default)]
pub struct Router {
    pub routes: Routes,
    /// How often each receiver's path has changed of late, as of when.
    changes: PerNode<(f64, Time)>,
    stranded_since: PerNode<Time>,
    seen_down_at: PerNode<Time>,
    review_at: Time,
}

impl Router {
    pub fn is_due(&self, now: Time) -> bool {
        self.review_at <= now
    }

    fn recent_changes(&self, now: Time, receiver: NodeId) -> f64 {
        self.changes.get(receiver).map_or(0.0, |&(count, at)| {
            count * 0.5_f64.powf((now - at).div_duration_f64(CHANGES_HALVE))
        })
    }

    pub fn first_hops(&self, peers: NodeSet) -> NodeSet {
        peers
            .iter()
            .filter(|&peer| self.routes.tree().relay_of(peer).is_none())
            .collect()
    }

    fn distrust_ms(&self, now: Time, first_hop: NodeId) -> f64 {
        let halvings = |&at: &Time| (now - at).div_duration_f64(DISTRUST_HALVES);
        self.seen_down_at
            .get(first_hop)
            .map_or(0.0, |at| DISTRUST_MS * 0.5_f64.powf(halvings(at)))
    }

    /// Improves the tree, and returns the receivers whose old path was not delivering.
    pub fn review(&mut self, view: &View, peers: NodeSet) -> NodeSet {
        self.review_at = view.now + REVIEW;
        for peer in peers
            .iter()
            .filter(|&peer| matches!(view.link(view.me, peer), Known::Down))
        {
            self.seen_down_at.insert(peer, view.now);
        }
        let (ideal, reached) =
            Tree::shortest(view.me, peers, |from, to| match view.link(from, to) {
                Known::Rated(rating) => {
                    Some(rating.cost_ms() + rating.doubt_ms() + view.toll_ms(from))
                }
                _ => None,
            });
        let mut order: Vec<_> = reached.iter().collect();
        order.sort_by_cached_key(|&receiver| ideal.path_to(receiver).len());
        let (mut tree, mut rescued) = (self.routes.tree().clone(), NodeSet::default());
        for receiver in order {
            let relay = ideal.relay_of(receiver);
            let offered: crate::Path = relay
                .into_iter()
                .flat_map(|relay| tree.path_to(relay).into_iter().chain([relay]))
                .collect();
            let is_cut = view
                .cost(&tree.path_to(receiver), receiver, false)
                .0
                .is_infinite();
            if is_cut
                && (offered.contains(&receiver)
                    || view.cost(&offered, receiver, true).0.is_infinite())
            {
                // The relay's own path is not known to work, so it must move too.
                for hop in ideal.path_to(receiver).into_iter().chain([receiver]) {
                    tree.reattach(hop, ideal.relay_of(hop));
                }
                rescued.insert(receiver);
                continue;
            }
            if relay == tree.relay_of(receiver)
                || offered.contains(&receiver)
                || offered.len() > MAX_RELAYS
            {
                continue;
            }
            let (old, old_variance) = view.cost(&tree.path_to(receiver), receiver, false);
            let (new, new_variance) = view.cost(&offered, receiver, true);
            let changes = self.recent_changes(view.now, receiver);
            let distrust_ms =
                self.distrust_ms(view.now, offered.first().copied().unwrap_or(receiver));
            if old - new
                > distrust_ms
                    + MARGIN_MS * changes.exp2()
                    + CONFIDENCE * (old_variance + new_variance).sqrt()
            {
                if view
                    .cost(&tree.path_to(receiver), receiver, true)
                    .0
                    .is_infinite()
                {
                    rescued.insert(receiver);
                }
                tree.reattach(receiver, relay);
                self.changes.insert(receiver, (changes + 1.0, view.now));
            }
        }
        // Where nothing has worked for a while, the direct link at least needs nobody else.
        let since = |id| (id, self.stranded_since.get(id).copied().unwrap_or(view.now));
        self.stranded_since = (peers - reached).iter().map(since).collect();
        for stranded in self
            .stranded_since
            .select(|&since| view.now - since >= REVIEW * 2)
        {
            if view
                .cost(&tree.path_to(stranded), stranded, false)
                .0
                .is_infinite()
            {
                tree.reattach(stranded, None);
            }
        }
        if tree != *self.routes.tree() {
            self.routes = Routes::new(tree);
        }
        rescued
    }

    /// Sends a message once more to each of `receivers`, along its path.
    pub fn send_again(&self, cx: &mut Context, receivers: NodeSet, seq: Seq, payload: &[u8]) {
        for receiver in receivers {
            let hops: Vec<_> = self
                .routes
                .tree()
                .path_to(receiver)
                .into_iter()
                .chain([receiver])
                .collect();
            let chain: Vec<u8> = (1..hops.len())
                .flat_map(|i| [hops[i].0, (hops.len() - 1 - i) as u8])
                .collect();
            cx.send(
                hops[0],
                Frame::Message(Routed {
                    onward: Onward::new(&chain),
                    ..Routed::direct(seq, payload)
                }),
            );
        }
    }
}
