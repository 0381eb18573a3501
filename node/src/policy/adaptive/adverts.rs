//! Tells every node the ratings of every other's links, sparingly: only changes that matter, within a budget.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Control;
use super::estimate::Rating;
use super::link::Link;
use crate::policy::Context;
use crate::policy::courier::Courier;
use crate::{NodeId, NodeSet, PerNode, Time};

/// Adverts that may follow one another before the budget slows them.
const CREDIT: u32 = 4;
/// Peers that cannot confirm an advert, having no link, get it again this often.
const REFRESH: Duration = Duration::from_secs(4);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Advert {
    version: u32,
    pub ratings: PerNode<Rating>,
    pub down: NodeSet,
    /// Its uplink filled when it relayed.
    pub refusing: bool,
}

#[derive(Default)]
pub struct Adverts {
    own: Advert,
    others: PerNode<Advert>,
    news: bool,
    changed_at: Option<Time>,
    published_at: Time,
    /// When the budget will have paid for all adverts so far.
    paid_at: Time,
    refresh_at: Time,
    resent_at: PerNode<Time>,
}

impl Adverts {
    pub fn of(&self, member: NodeId) -> Option<&Advert> {
        self.others.get(member)
    }

    pub fn version_of(&self, member: NodeId) -> u8 {
        self.of(member)
            .map_or(0, |advert| advert.version as u8 & 0x7f)
    }

    /// Whether anything that routes depend on has changed since the last call.
    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.news)
    }

    pub fn forget(&mut self, member: NodeId) {
        self.others.remove(member);
        self.news = true;
    }

    pub fn on_advert(&mut self, origin: NodeId, advert: Advert) {
        if self
            .of(origin)
            .is_none_or(|held| held.version < advert.version)
        {
            self.others.insert(origin, advert);
            self.news = true;
        }
    }

    pub fn on_version_held(
        &mut self,
        cx: &mut Context,
        peer: NodeId,
        version: u8,
        round_trip: Duration,
    ) {
        let sent_at = self
            .published_at
            .max(self.resent_at.get(peer).copied().unwrap_or_default());
        if version != self.own.version as u8 & 0x7f
            && cx.now - sent_at > round_trip + Duration::from_millis(30)
        {
            self.resent_at.insert(peer, cx.now);
            cx.send_control(peer, &Control::Advert(self.own.clone()));
        }
    }

    /// Sends a new advert if one is called for and allowed. If it must wait, returns until when.
    pub fn publish(
        &mut self,
        cx: &mut Context,
        courier: &mut Courier,
        links: &PerNode<Link>,
        refusing: bool,
    ) -> Option<Time> {
        let ratings: PerNode<_> = links
            .iter()
            .filter_map(|(peer, link)| Some((peer, link.rating()?)))
            .collect();
        let down = links.select(Link::is_down);
        let urgent = refusing != self.own.refusing
            || (down - self.own.down)
                .iter()
                .any(|id| self.own.ratings.get(id).is_some());
        let rerated = ratings.iter().any(|(id, new)| {
            self.own
                .ratings
                .get(id)
                .is_none_or(|&told| new.differs_from(told))
        });
        if !urgent && !rerated && down == self.own.down {
            self.changed_at = None;
            if self.refresh_at <= cx.now && self.own.version > 0 {
                self.refresh_at = cx.now + REFRESH;
                courier.send(
                    cx,
                    links.select(|link| link.is_unheard(cx.now)),
                    &Control::Advert(self.own.clone()),
                );
            }
            return None;
        }
        self.news |= self.changed_at.is_none() || down != self.own.down;
        // An advert's size and its number of receivers both grow with the game, so larger games speak less often.
        let size = cx.peers.len() as u32;
        let (gather, price) = (
            Duration::from_millis(12) * size,
            Duration::from_millis(1000 + 200 * u64::from(size)),
        );
        let complete = (ratings.select(|_| true) | down) == cx.peers;
        let changed_at = *self.changed_at.get_or_insert(cx.now);
        let affordable_at =
            Time::ZERO + (self.paid_at - Time::ZERO).saturating_sub(price * (CREDIT - 1));
        let gathered_at = if complete && self.own.version == 0 {
            cx.now
        } else {
            changed_at + gather
        };
        let due = if urgent {
            self.published_at + Duration::from_millis(20)
        } else {
            gathered_at.max(affordable_at)
        };
        if cx.now < due {
            return Some(due);
        }
        self.own = Advert {
            version: self.own.version + 1,
            ratings,
            down,
            refusing,
        };
        (self.changed_at, self.published_at, self.news) = (None, cx.now, true);
        self.paid_at = (self.paid_at.max(cx.now) + price).min(cx.now + price * CREDIT);
        // An urgent one is repeated soon for those who cannot confirm it.
        self.refresh_at = cx.now
            + if urgent {
                Duration::from_millis(100)
            } else {
                REFRESH
            };
        courier.send(cx, cx.peers, &Control::Advert(self.own.clone()));
        urgent.then_some(self.refresh_at)
    }
}
