//! The server's choice of the pairs that talk directly: those that save the most missed messages, within their degrees.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Control;
use super::journey::{COST_OF_DATAGRAM, Journey};
use super::matching::most_links;
use super::rating::Fixed;
use super::view::View;
use crate::policy::Context;
use crate::time::millis;
use crate::{NodeId, NodeSet, PerNode, Time};

const REPEAT: Duration = Duration::from_millis(300);
/// After this many in a row, a player is sent a plan only this often.
const CREDIT: u32 = 5;
const PLAN_PRICE: Duration = Duration::from_secs(2);
/// A direct path loads its sender's uplink, so it must gain this much, when worse than it seems by so many standard
/// errors. Smaller gains are left to copies.
const LEAST_GAIN: f64 = 0.1;
const CAUTION: f64 = 1.5;
/// The server backs up a direct path that loses more than this, even if its own messages come late.
const UNRELIABLE: f64 = 0.2;
/// As many pairs as possible are linked that gain the first of these, then the next. The rest go by their gain.
const TIERS: [f64; 2] = [1.5, 0.7];
/// A new choice must gain this much more, beside a share of the old one's gain.
const MARGIN: f64 = 0.3;
const MARGIN_SHARE: f64 = 0.01;

/// One player's sending straight to another.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Shortcut {
    /// In missed messages.
    pub gain: Fixed<10>,
    /// Whether the server should relay as well, to make up for what the direct path misses.
    pub is_backed: bool,
}

/// A [`Shortcut`] that is being considered, before its gain is rounded for the wire.
struct Offer {
    gain: f64,
    is_backed: bool,
}

/// What the server tells one player.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    pub serial: u32,
    pub shortcuts: PerNode<Shortcut>,
}

type Pair = (NodeId, NodeId);

#[derive(Default)]
pub struct Planner {
    /// How long the server holds an update.
    pub hold: Duration,
    links: Vec<Pair>,
    plans: PerNode<Plan>,
    serial: u32,
    /// When to send each plan that is unconfirmed.
    tell_at: PerNode<Time>,
    /// When the budget will have paid for all that each player has been sent.
    paid_at: PerNode<Time>,
}

impl Planner {
    pub fn forget(&mut self, member: NodeId) {
        self.plans.remove(member);
        self.tell_at.remove(member);
    }

    pub fn on_taken(&mut self, player: NodeId, serial: u32) {
        if self.plans.get(player).is_some_and(|it| it.serial == serial) {
            self.tell_at.remove(player);
        }
    }

    /// Through the server, which holds each update for a while.
    fn relayed(&self, view: &View, from: NodeId, to: NodeId) -> Journey {
        let up = view.edge(from, view.me, 0.0).journey;
        let down = view.edge(view.me, to, 0.0).journey;
        up.then(Journey::of_ms(millis(self.hold))).then(down)
    }

    /// What `from` gains by sending straight to `to`, if that is worth a link.
    fn weigh(&self, view: &View, from: NodeId, to: NodeId) -> Option<Offer> {
        let deadline_ms = view.monitor.pace.deadline_ms;
        let relayed = self.relayed(view, from, to);
        let relayed_misses = 1.0 - relayed.timely(deadline_ms);
        if relayed_misses <= LEAST_GAIN || view.is_down(from, to) {
            return None;
        }

        // Nothing is repaired beside a server, so the link's whole loss counts.
        let loss = view.rating(from, to)?.loss(0.0);
        let direct = view.edge(from, to, CAUTION).journey;
        let unrepaired = Journey {
            kept: 1.0 - loss,
            ..direct
        };
        let direct_misses = 1.0 - unrepaired.timely(deadline_ms);

        let saved_by_backing = direct_misses * (1.0 - relayed_misses);
        let backing_price = COST_OF_DATAGRAM + view.edge(view.me, to, 0.0).price;
        let is_backed = saved_by_backing > backing_price || loss > UNRELIABLE;

        let gain = if is_backed {
            relayed_misses * direct.timely(deadline_ms)
        } else {
            relayed.cost(deadline_ms) - direct.cost(deadline_ms)
        };
        (gain > LEAST_GAIN).then_some(Offer { gain, is_backed })
    }

    pub fn review(&mut self, cx: &mut Context, view: &View) {
        let adverts = &view.monitor.adverts.others;
        let (mut gains, mut shortcuts) = (BTreeMap::<Pair, f64>::new(), BTreeMap::new());
        for (from, advert) in adverts.iter() {
            let room = f64::from(advert.room) / f64::from(advert.degree.max(1));
            for to in adverts.select(|_| true).without(from) {
                if let Some(Offer { gain, is_backed }) = self.weigh(view, from, to) {
                    *gains.entry((from.min(to), from.max(to))).or_default() += gain * room;
                    let gain = Fixed::new(gain);
                    shortcuts.insert((from, to), Shortcut { gain, is_backed });
                }
            }
        }

        let degrees: PerNode<u8> = adverts.iter().map(|(id, it)| (id, it.degree)).collect();
        self.choose(&gains, &degrees);

        let mut plans: PerNode<PerNode<Shortcut>> =
            cx.peers.iter().map(|it| (it, PerNode::default())).collect();
        for (from, to) in self.links.iter().flat_map(|&(a, b)| [(a, b), (b, a)]) {
            if let Some((plan, &shortcut)) = plans.get_mut(from).zip(shortcuts.get(&(from, to))) {
                plan.insert(to, shortcut);
            }
        }
        for (player, shortcuts) in plans.iter_mut() {
            if !view.is_down(cx.me, player) {
                self.tell(cx, player, std::mem::take(shortcuts));
            }
        }
    }

    fn choose(&mut self, gains: &BTreeMap<Pair, f64>, degrees: &PerNode<u8>) {
        let mut ranked = Vec::from_iter(gains.keys().copied());
        ranked.sort_by(|a, b| gains[b].total_cmp(&gains[a]));
        let filled = |first: &[Pair]| {
            let mut links = Vec::new();
            let mut free = degrees.clone();
            for &(a, b) in first
                .iter()
                .chain(&ranked)
                .filter(|it| gains.contains_key(it))
            {
                let has_room = [a, b].iter().all(|&end| free.get(end) > Some(&0));
                if has_room && !links.contains(&(a, b)) {
                    links.push((a, b));
                    for end in [a, b] {
                        *free.slot(end).get_or_insert(1) -= 1;
                    }
                }
            }
            links
        };

        let mut matched = Vec::new();
        let mut free = degrees.clone();
        for least in TIERS {
            let is_open = |it: &Pair| gains[it] >= least && !matched.contains(it);
            let open = Vec::from_iter(ranked.iter().copied().filter(is_open));
            matched.extend(most_links(&open, &mut free));
        }

        let total = |links: &[Pair]| links.iter().map(|it| gains[it]).sum::<f64>();
        self.links = filled(&self.links);
        for rival in [filled(&matched), filled(&[])] {
            if total(&rival) > total(&self.links) * (1.0 + MARGIN_SHARE) + MARGIN {
                self.links = rival;
            }
        }
    }

    fn tell(&mut self, cx: &mut Context, player: NodeId, shortcuts: PerNode<Shortcut>) {
        let plan = self.plans.slot(player).get_or_insert_default();
        let outline = |of: &PerNode<Shortcut>| [of.select(|_| true), of.select(|it| it.is_backed)];
        let [old, new]: [[NodeSet; 2]; 2] = [outline(&plan.shortcuts), outline(&shortcuts)];
        if old != new {
            self.serial += 1;
            *plan = Plan {
                serial: self.serial,
                shortcuts,
            };
            self.tell_at.insert(player, cx.now);
        }

        let paid_at = self.paid_at.slot(player).get_or_insert_default();

        let is_affordable = *paid_at - cx.now <= PLAN_PRICE * (CREDIT - 1);
        if let Some(due) = self
            .tell_at
            .get_mut(player)
            .filter(|due| **due <= cx.now && is_affordable)
        {
            *paid_at = cx.now.max(*paid_at) + PLAN_PRICE;
            *due = cx.now + REPEAT;
            cx.send_control(player, &Control::Plan(plan.clone()));
        }
    }
}
