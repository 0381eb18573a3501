//! Tells others the ratings of this node's inbound links, sparingly: only changes that matter, within a budget.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Control;
use super::rating::{Change, Price, Rating};
use crate::policy::Context;
use crate::policy::courier::Courier;
use crate::{NodeId, NodeSet, PerNode, Time};

/// Adverts of great changes that may follow one another before the budget slows them.
const CREDIT: u32 = 5;
/// Those who cannot confirm an advert, having no link, get it again this often, and an urgent one sooner.
const REFRESH: Duration = Duration::from_secs(4);
const URGENT_REFRESH: Duration = Duration::from_millis(100);
const URGENT_GAP: Duration = Duration::from_millis(20);
const THRIFT: Duration = Duration::from_secs(3);
/// As much of a version as a note holds.
const VERSION_BITS: u32 = 0x7f;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Advert {
    pub version: u32,
    pub ratings: PerNode<Rating>,
    pub down: NodeSet,
    /// The price of its uplink.
    pub toll: Price,
    /// Beside a server: the direct links that it may have, and those that its uplink has room to send on.
    pub degree: u8,
    pub room: u8,
}

impl Advert {
    fn change_from(&self, told: &Self, deadline_ms: f64) -> Change {
        if self.down != told.down || self.room != told.room {
            return Change::Great;
        }
        let changes = self
            .ratings
            .iter()
            .map(|(peer, new)| match told.ratings.get(peer) {
                Some(&old) => new.change_from(old, deadline_ms),
                None => Change::Great,
            });
        changes.fold(Change::in_price(told.toll, self.toll), Change::max)
    }
}

#[derive(Default)]
pub struct Adverts {
    pub others: PerNode<Advert>,
    /// Whether anything that decisions depend on has changed.
    pub has_news: bool,
    /// How crowded this node's line has been of late.
    pub line_price: f64,
    own: Advert,
    changed_at: Option<Time>,
    published_at: Time,
    /// When the budget will have paid for all adverts so far.
    paid_at: Time,
    refresh_at: Time,
    resent_at: PerNode<Time>,
}

impl Adverts {
    /// Added to the time between adverts while the line is dear.
    fn thrift(&self) -> Duration {
        THRIFT.mul_f64(self.own.toll.get().max(self.line_price).sqrt())
    }

    pub fn version_of(&self, member: NodeId) -> u8 {
        let version = self.others.get(member).map_or(0, |it| it.version);
        (version & VERSION_BITS) as u8
    }

    pub fn on_advert(&mut self, origin: NodeId, advert: Advert) {
        if self
            .others
            .get(origin)
            .is_none_or(|it| it.version < advert.version)
        {
            self.others.insert(origin, advert);
            self.has_news = true;
        }
    }

    pub fn on_version_held(
        &mut self,
        cx: &mut Context,
        peer: NodeId,
        version: u8,
        round_trip: Duration,
    ) {
        let resent_at = self.resent_at.get(peer).copied().unwrap_or_default();
        let is_overdue = cx.now - self.published_at.max(resent_at)
            > (round_trip + URGENT_GAP * 2).max(self.thrift());
        if u32::from(version) != self.own.version & VERSION_BITS && is_overdue {
            self.resent_at.insert(peer, cx.now);
            cx.send_control(peer, &Control::Advert(self.own.clone()));
        }
    }

    /// Sends `new` if that is called for and allowed. If it must wait, returns until when.
    pub fn publish(
        &mut self,
        cx: &mut Context,
        courier: &mut Courier,
        audience: NodeSet,
        mut new: Advert,
        deadline_ms: f64,
    ) -> Option<Time> {
        let change = new.change_from(&self.own, deadline_ms);
        if change == Change::None {
            self.changed_at = None;
            if self.refresh_at <= cx.now && self.own.version > 0 {
                self.refresh_at = cx.now + REFRESH;
                let silent = audience & courier.silent;
                courier.send(cx, silent, &Control::Advert(self.own.clone()));
            }
            return None;
        }
        self.has_news |= self.changed_at.is_none();
        let changed_at = *self.changed_at.get_or_insert(cx.now);

        // An advert's size and its number of receivers both grow with the game, so larger games speak less often.
        let price = Duration::from_millis(1000 + 200 * audience.len() as u64) + self.thrift();
        let credit = price
            * if change == Change::Great {
                CREDIT - 1
            } else {
                1
            };
        let affordable_at = Time::ZERO + (self.paid_at - Time::ZERO).saturating_sub(credit);
        let rated = new.ratings.select(|_| true);
        let is_urgent = !((new.down - self.own.down) & rated).is_empty();
        let due = if is_urgent {
            self.published_at + URGENT_GAP
        } else if self.own.version == 0 && (rated | new.down) == cx.peers {
            cx.now
        } else {
            affordable_at.max(changed_at + Duration::from_millis(12) * cx.peers.len() as u32)
        };
        if cx.now < due {
            return Some(due);
        }

        new.version = self.own.version + 1;
        self.own = new;
        self.changed_at = None;
        self.published_at = cx.now;
        self.has_news = true;
        self.paid_at = (self.paid_at.max(cx.now) + price).min(cx.now + price * CREDIT);
        self.refresh_at = cx.now + if is_urgent { URGENT_REFRESH } else { REFRESH };
        courier.send(cx, audience, &Control::Advert(self.own.clone()));
        is_urgent.then_some(self.refresh_at)
    }
}
