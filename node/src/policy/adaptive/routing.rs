//! A source's choice of its own tree: the one with the least cost to its receivers, plus the prices of its links.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::{Rng, RngExt};

use super::journey::{COST_OF_MS, CROWDED, Journey};
use super::view::View;
use super::way::halved;
use crate::policy::Routes;
use crate::{MAX_RELAYS, NodeId, NodeSet, PerNode, Time, Tree};

/// What passing through a relay costs beyond its links, and by how much a new path must win.
const RELAY: Journey = Journey::of_ms(0.2);
const MARGIN: f64 = 0.3 * COST_OF_MS;
/// A detour must win although it is this many standard errors worse than it seems, and the path in use as many better.
const CAUTION: f64 = 3.0;
/// Prices are rough, so the same goes for them by this factor.
const PRICE_CAUTION: f64 = 1.5;
/// A link that was given up costs this much more, which halves in this time. Both grow each time.
const REGRET: f64 = 50.0 * COST_OF_MS;
const REGRET_HALVES_IN_S: f64 = 2.0;
const MOST_REGRETS: f64 = 4.0;
const REGRETS_HALVE_IN_S: f64 = 60.0;
/// A relay that fills up this soon after it is taken, twice in a row, rests. The rest grows each time.
const BLAME: Duration = Duration::from_secs(3);
const REST_S: f64 = 10.0;
const REST_GROWTH: f64 = 4.0;
const MOST_FAILURES: i32 = 5;
/// Of a review moving one receiver to or from a link that has a price.
const SHIFT_CHANCE: f64 = 0.7;
const MOST_PASSES: usize = 4;

/// How often a link has been given up of late, as of when.
#[derive(Clone, Copy, Default)]
struct Regret {
    count: f64,
    at: Time,
    /// Of those times, how many in a row it filled up as soon as it was used.
    failures: i32,
}

impl Regret {
    fn cost(self, now: Time) -> f64 {
        let growth = (self.count - 1.0).exp2();
        let elapsed_s = (now - self.at).as_secs_f64();
        let is_resting =
            self.failures > 1 && elapsed_s < REST_S * REST_GROWTH.powi(self.failures - 2);
        f64::from(is_resting)
            + halved(
                REGRET * growth * growth,
                elapsed_s / (REGRET_HALVES_IN_S * growth),
            )
    }

    fn renew(&mut self, now: Time, has_failed: bool) {
        let count = halved(
            self.count,
            (now - self.at).as_secs_f64() / REGRETS_HALVE_IN_S,
        );
        self.count = MOST_REGRETS.min(count + 1.0);
        self.at = now;
        self.failures = if has_failed {
            MOST_FAILURES.min(self.failures + 1)
        } else {
            0
        };
    }
}

#[derive(Default)]
pub struct Router {
    pub routes: Routes,
    /// By sender and receiver.
    regrets: BTreeMap<(NodeId, NodeId), Regret>,
    moved_at: PerNode<Time>,
}

/// Along the path in `tree`, from `top` down to `member`.
fn journey(view: &View, tree: &Tree, top: NodeId, mut member: NodeId, errors: f64) -> Journey {
    let mut journey = Journey::NONE;
    while member != top {
        let parent = tree.relay_of(member).unwrap_or(view.me);
        journey = journey
            .then(view.edge(parent, member, errors).journey)
            .then(RELAY);
        member = parent;
    }
    journey
}

impl Router {
    pub fn forgive(&mut self, from: NodeId, to: NodeId) {
        self.regrets.remove(&(from, to));
    }

    pub fn first_hops(&self, peers: NodeSet) -> NodeSet {
        peers - self.routes.tree().relayed()
    }

    /// Moves one receiver at a time while that helps. Returns those whose old path was not delivering.
    pub fn review(&mut self, view: &View, rng: &mut impl Rng) -> NodeSet {
        let mut tree = self.routes.tree().clone();
        for member in tree.relayed() - view.peers {
            tree.reattach(member, None);
        }
        let wary = |tree: &Tree, it| (it, journey(view, tree, view.me, it, CAUTION));
        let mut relays: PerNode<_> = view.peers.iter().map(|it| wary(&tree, it)).collect();

        let mut rescued = NodeSet::default();
        // All sources see the same prices, and would swamp a link if they all moved to it at once.
        let mut may_shift_load = rng.random_bool(SHIFT_CHANCE);
        for _ in 0..MOST_PASSES {
            let before = tree.clone();
            for receiver in view.peers {
                let Some(parent) = self.better_parent(view, &tree, &relays, receiver) else {
                    continue;
                };
                let moved = tree.below(receiver).with(receiver);
                let old = tree.relay_of(receiver).unwrap_or(view.me);
                let is_priced = [old, parent]
                    .iter()
                    .any(|&it| view.edge(it, receiver, 0.0).price > MARGIN);
                if journey(view, &tree, view.me, receiver, CAUTION).kept == 0.0 {
                    rescued = rescued | moved;
                } else if is_priced && !std::mem::take(&mut may_shift_load) {
                    continue;
                }

                let moved_at = self.moved_at.slot(receiver).replace(view.now);
                let is_new = moved_at.is_some_and(|at| view.now - at < BLAME);
                let has_filled = old != view.me && view.edge(old, receiver, 0.0).price > CROWDED;
                self.regrets
                    .entry((old, receiver))
                    .or_default()
                    .renew(view.now, is_new && has_filled);
                tree.reattach(receiver, Some(parent).filter(|&it| it != view.me));
                for it in moved.iter() {
                    relays.insert(it, wary(&tree, it).1);
                }
            }
            if tree == before {
                break;
            }
        }

        self.routes = Routes::new(tree);
        rescued
    }

    /// `relays` has the journey to each member, seen with caution.
    fn better_parent(
        &self,
        view: &View,
        tree: &Tree,
        relays: &PerNode<Journey>,
        receiver: NodeId,
    ) -> Option<NodeId> {
        let branch = Branch::new(view, tree, receiver);
        let mut best = None;
        let mut best_gain = 0.0;
        for parent in std::iter::once(view.me).chain(view.peers - branch.members) {
            let gain = match relays.get(parent) {
                _ if parent == branch.parent => None,
                Some(&to_parent) => branch.gain_through(parent, to_parent),
                None => branch.gain_direct(),
            };
            let Some(gain) = gain else { continue };

            // A path that delivers nothing is left whatever has happened before.
            let regret = self
                .regrets
                .get(&(parent, receiver))
                .filter(|_| branch.is_reached());
            let gain = gain - MARGIN - regret.map_or(0.0, |it| it.cost(view.now));
            if gain > best_gain && branch.fits_below(parent) {
                best = Some(parent);
                best_gain = gain;
            }
        }
        best
    }
}

/// A receiver and all that it relays to, which move together.
struct Branch<'a> {
    view: &'a View<'a>,
    tree: &'a Tree,
    receiver: NodeId,
    parent: NodeId,
    members: NodeSet,
    /// From the receiver on to each of the members.
    onward: Vec<Journey>,
    /// The path in use at its best, and the price of its last link.
    hopeful: Journey,
    price: f64,
}

impl<'a> Branch<'a> {
    fn new(view: &'a View<'a>, tree: &'a Tree, receiver: NodeId) -> Self {
        let parent = tree.relay_of(receiver).unwrap_or(view.me);
        let members = tree.below(receiver).with(receiver);
        let onward = members
            .iter()
            .map(|it| journey(view, tree, receiver, it, 0.0));
        Self {
            view,
            tree,
            receiver,
            parent,
            members,
            onward: onward.collect(),
            hopeful: journey(view, tree, view.me, receiver, -CAUTION),
            price: view.edge(parent, receiver, 0.0).price,
        }
    }

    fn is_reached(&self) -> bool {
        self.hopeful.kept > 0.0
    }

    fn fits_below(&self, parent: NodeId) -> bool {
        parent == self.view.me
            || self.tree.path_to(parent).len() + self.tree.depth_below(self.receiver) < MAX_RELAYS
    }

    /// To all its members, if the receiver is reached by `journey`.
    fn cost(&self, journey: Journey) -> f64 {
        let deadline_ms = self.view.monitor.pace.deadline_ms;
        self.onward
            .iter()
            .map(|&it| journey.then(it).cost(deadline_ms))
            .sum()
    }

    /// The direct path needs nobody else, so it is taken back on the bare evidence.
    fn gain_direct(&self) -> Option<f64> {
        let Self { view, receiver, .. } = *self;
        if self.is_reached() && view.rating(view.me, receiver).is_none() {
            return None;
        }

        let direct = view.edge(view.me, receiver, 0.0);
        let kept = view.edge(view.me, receiver, -CAUTION / 2.0).journey.kept;
        let offered = Journey {
            kept,
            ..direct.journey
        };
        let in_use = journey(view, self.tree, view.me, receiver, 0.0);
        Some(self.cost(in_use) + self.price - self.cost(offered) - direct.price)
    }

    fn gain_through(&self, relay: NodeId, to_relay: Journey) -> Option<f64> {
        let edge = self.view.edge(relay, self.receiver, CAUTION);
        let offered = to_relay.then(edge.journey).then(RELAY);

        let is_no_better = offered.delay_ms >= self.hopeful.delay_ms
            && offered.kept <= self.hopeful.kept
            && edge.price >= self.price;
        let is_dead = offered.kept == 0.0 && self.is_reached();
        if is_no_better || is_dead {
            return None;
        }

        let old_cost = self.cost(self.hopeful) + self.price / PRICE_CAUTION;
        Some(old_cost - self.cost(offered) - edge.price * PRICE_CAUTION)
    }
}
