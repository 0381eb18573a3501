//! What both policies share: measuring the links, telling others of them, and spending the uplink's spare room.

use std::time::Duration;

use super::Control;
use super::adverts::{Advert, Adverts};
use super::air;
use super::allowance::Allowance;
use super::crowding::Crowding;
use super::journey::{COST_OF_DATAGRAM, COST_OF_MS, CROWDED, Journey};
use super::link::Link;
use super::note::Note;
use super::rating::Price;
use super::way::{Pace, Way};
use crate::policy::Context;
use crate::policy::courier::Courier;
use crate::time::millis;
use crate::wire::{self, Frame, Malformed};
use crate::{NodeId, NodeSet, PerNode, Time};

/// Up to this many peers get a burst of probes at the start. In a larger game the burst would itself be a load.
const BURST_PEERS: usize = 7;
/// An advert rates only the quickest links, so that it fits a datagram.
const MOST_RATINGS: usize = 70;
/// New evidence is weighed this soon, and decisions are reviewed this often. Both grow with the game.
const THINK: Duration = Duration::from_millis(4);
const THINK_A_PEER: Duration = Duration::from_millis(1);
const REVIEW: Duration = Duration::from_millis(200);
const REVIEW_A_PEER: Duration = Duration::from_millis(16);
/// Trouble on this share of the links in use lies on this node's own line.
const OWN_LINE: f64 = 0.45;
const SHORTEST_BUNDLING_MS: f64 = 1.0;
pub const RECENT: Duration = Duration::from_secs(1);

/// A stream that a node could send beyond those that it must.
pub struct Extra {
    pub peer: NodeId,
    pub is_copy: bool,
    /// In missed messages.
    pub gain: f64,
}

#[derive(Default)]
pub struct Monitor {
    pub links: PerNode<Link>,
    pub adverts: Adverts,
    pub pace: Pace,
    /// If there is one, it alone hears adverts, and nothing is repaired.
    pub server: Option<NodeId>,
    pub degree: u8,
    allowance: Allowance,
    crowding: Crowding,
    courier: Courier,
    has_started: bool,
    /// No link's timer is due before this.
    wake_at: Option<Time>,
    /// The deadlines of the links that have not changed since they were last asked. Asking all is a large game's main cost.
    known_deadlines: PerNode<Time>,
    think_at: Option<Time>,
    review_at: Time,
}

impl Monitor {
    pub fn start(&mut self, cx: &mut Context, deadline: Duration) {
        self.has_started = true;
        self.pace.deadline_ms = millis(deadline);
        for peer in cx.peers {
            self.on_member_change(cx, peer);
        }
    }

    pub fn on_member_change(&mut self, cx: &mut Context, member: NodeId) {
        let has_burst = self.server.is_none() && cx.peers.len() <= BURST_PEERS;
        let is_present = self.has_started && cx.peers.contains(member);
        *self.links.slot(member) = is_present.then(|| Link::new(cx, has_burst));
        self.known_deadlines.remove(member);

        self.adverts.others.remove(member);
        self.adverts.has_news = true;
        self.courier.forget(member);
        self.wake_at = Some(cx.now);
        self.think_soon(cx);
    }

    /// Returns the control message in it, with its origin, if that is for the policy.
    pub fn on_frame(
        &mut self,
        cx: &mut Context,
        sender: NodeId,
        frame: Frame,
    ) -> Result<Option<(NodeId, Control)>, Malformed> {
        if self.links.get(sender).is_none() {
            return Ok(None);
        }
        if !cx.is_relayed {
            self.on_datagram(cx.now, sender, frame);
        }

        let (origin, control) = match frame {
            Frame::Control(body) => (sender, wire::unpack(body)?),
            Frame::Passed(parcel) => match self.courier.on_passed(cx, parcel)? {
                Some((origin, body)) => (origin, wire::unpack(&body)?),
                None => return Ok(None),
            },
            _ => return Ok(None),
        };
        let Control::Advert(advert) = control else {
            return Ok(Some((origin, control)));
        };
        self.adverts.on_advert(origin, advert);
        self.think_soon(cx);
        Ok(None)
    }

    fn on_datagram(&mut self, now: Time, sender: NodeId, frame: Frame) {
        let Some(link) = self.links.get_mut(sender) else {
            return;
        };
        let source = match frame {
            Frame::Message(message) if !message.repair => Some(message.source(sender)),
            Frame::Envelope(envelope) => Some(envelope.origin),
            Frame::Upload { .. } | Frame::Snapshot(_) | Frame::Private { repair: false, .. } => {
                Some(sender)
            }
            _ => None,
        };

        link.on_datagram(now, source);
        self.pace.tick_ms = link.hiccups.tick().map_or(self.pace.tick_ms, millis);

        let deadline = link.next_deadline();
        self.known_deadlines.insert(sender, deadline);
        self.wake_at = Time::earliest([self.wake_at, Some(deadline)]);
    }

    pub fn on_direct_path(&mut self, cx: &Context, peer: NodeId) {
        if let Some(link) = self.links.get_mut(peer) {
            link.probe_afresh(cx.now);
            self.known_deadlines.remove(peer);
            self.wake_at = Some(cx.now);
        }
        if let Some(advert) = self.adverts.others.get_mut(peer) {
            advert.down.remove(cx.me);
        }
    }

    pub fn note_for(&mut self, now: Time, peer: NodeId, datagram: &[u8]) -> Option<Vec<u8>> {
        let link = self.links.get_mut(peer)?;
        self.known_deadlines.remove(peer);
        let frames = wire::unbundle(datagram).ok()?;
        let frame = Frame::decode(frames.first()?, false).ok()?;
        if frame.is_game() {
            link.used_at = Some(now);
            link.is_used_privately = matches!(frame, Frame::Private { .. } | Frame::Envelope(_));
        }
        let is_probe = matches!(frame, Frame::Probe(_) | Frame::Echo(_));
        let note = link.on_send(now, frames.len(), is_probe, self.adverts.version_of(peer))?;
        Some(note.encode())
    }

    pub fn on_note(
        &mut self,
        cx: &mut Context,
        sender: NodeId,
        note: &[u8],
    ) -> Result<(), Malformed> {
        let note = Note::decode(note)?;
        let hears_adverts = self.audience(cx).contains(sender);
        if let Some(link) = self.links.get_mut(sender) {
            self.adverts.has_news |= link.on_note(cx.now, note, self.pace);
            self.known_deadlines.remove(sender);
            if hears_adverts {
                self.adverts
                    .on_version_held(cx, sender, note.version_held, link.round_trip());
            }
            self.think_soon(cx);
        }
        Ok(())
    }

    fn audience(&self, cx: &Context) -> NodeSet {
        self.server
            .map_or(cx.peers, |it| NodeSet::only(it) & cx.peers)
    }

    fn think_soon(&mut self, cx: &Context) {
        let soon = cx.now + THINK + THINK_A_PEER * cx.peers.len() as u32;
        self.think_at = Time::earliest([self.think_at, Some(soon)]);
    }

    pub fn next_deadline(&self) -> Option<Time> {
        Time::earliest([self.wake_at, self.think_at])
    }

    /// Checks links that are about to be relied on.
    pub fn verify(&mut self, now: Time, peers: NodeSet) {
        for (peer, link) in self.links.iter_mut().filter(|it| peers.contains(it.0)) {
            link.verify(now);
            self.known_deadlines.remove(peer);
            self.wake_at = Some(now);
        }
    }

    /// Does what is due, and says whether the policy should review its decisions.
    pub fn poll(&mut self, cx: &mut Context) -> bool {
        if self.wake_at.take_if(|due| *due <= cx.now).is_some() {
            self.poll_links(cx);
        }
        if self.think_at.take_if(|due| *due <= cx.now).is_none() {
            return false;
        }

        self.spare_the_line(cx);
        let audience = self.audience(cx);
        let advert = self.advert(cx.now);
        let deadline_ms = self.pace.deadline_ms;
        self.think_at = self
            .adverts
            .publish(cx, &mut self.courier, audience, advert, deadline_ms);

        let is_waiting = !self
            .links
            .select(|it| it.unanswered_ms(cx.now).is_some())
            .is_empty();
        if is_waiting {
            self.think_soon(cx);
        }
        let is_due =
            std::mem::take(&mut self.adverts.has_news) || is_waiting || self.review_at <= cx.now;
        if is_due {
            self.review_at = cx.now + REVIEW + REVIEW_A_PEER * cx.peers.len() as u32;
        }
        is_due
    }

    fn poll_links(&mut self, cx: &mut Context) {
        for (peer, link) in self.links.iter_mut() {
            let known = self.known_deadlines.slot(peer);
            if known.is_none_or(|deadline| deadline <= cx.now) {
                if link.poll(cx, peer) {
                    self.think_at = Some(cx.now);
                    self.adverts.has_news = true;
                }
                *known = Some(link.next_deadline());
            }
            self.wake_at = Time::earliest([self.wake_at, *known]);
        }
    }

    /// Holds back probes and control messages while the line is crowded.
    fn spare_the_line(&mut self, cx: &Context) {
        self.crowding.update(cx.now, &self.links);
        self.adverts.line_price = self.crowding.price;
        let is_in_trouble = self
            .links
            .iter()
            .any(|(_, link)| link.is_in_trouble(cx.now));
        let needs_detour = is_in_trouble && self.server.is_none() && !self.crowding.is_crowded();
        for (peer, link) in self.links.iter_mut() {
            link.pace_probes(cx.now, self.crowding.probe_stretch(), needs_detour);
            let deadline = link.next_deadline();
            self.known_deadlines.insert(peer, deadline);
            self.wake_at = Time::earliest([self.wake_at, Some(deadline)]);
        }

        // A full line makes every link lose, and sending round them all would fill it further.
        self.courier.silent = self.links.select(|link| link.is_unheard(cx.now));
        self.courier.weak = if self.crowding.is_crowded() {
            self.courier.silent
        } else {
            self.links.select(|link| link.is_weak(cx.now))
        };
    }

    /// What at least half of the links with recent samples cost in one direction, and so is the price of this node's own line.
    fn own_price(&self, now: Time, way: fn(&Link) -> &Way) -> f64 {
        let ways = self.links.iter().map(|(_, link)| way(link));
        let fresh = ways.filter(|it| now - it.sampled_at < RECENT);
        let mut prices = Vec::from_iter(fresh.map(|it| it.price));
        prices.sort_by(f64::total_cmp);
        prices
            .get(prices.len().saturating_sub(1) / 2)
            .copied()
            .unwrap_or(0.0)
    }

    pub fn toll(&self, now: Time) -> f64 {
        self.own_price(now, |link| &link.outbound)
    }

    fn advert(&self, now: Time) -> Advert {
        let rated = |(peer, link): (NodeId, &Link)| Some((peer, link.inbound_rating()?));
        let mut ratings = Vec::from_iter(self.links.iter().filter_map(rated));
        ratings.sort_by(|a, b| a.1.delay_ms.get().total_cmp(&b.1.delay_ms.get()));
        ratings.truncate(MOST_RATINGS);

        // An idle link has few samples, and would seem a cheap way round a full downlink.
        let downlink = self.own_price(now, |link| &link.inbound);
        for (_, rating) in &mut ratings {
            rating.price = Price::new(rating.price.get().max(downlink));
        }
        Advert {
            version: 0,
            ratings: ratings.into_iter().collect(),
            down: self.links.select(Link::is_down),
            toll: Price::new(self.toll(now)),
            degree: self.degree,
            room: self
                .allowance
                .limit()
                .unwrap_or(usize::MAX)
                .min(self.degree.into()) as u8,
        }
    }

    /// Gives the uplink's spare room to the best of `extras` and of copies. Returns the peers of the `extras` taken.
    pub fn spend(&mut self, cx: &mut Context, mut extras: Vec<Extra>) -> NodeSet {
        let dead = self.links.select(Link::is_down);
        cx.withhold_from(self.not_worth_the_line(cx, dead));

        let used = self
            .links
            .select(|it| it.used_at.is_some_and(|at| cx.now - at < RECENT))
            - dead;
        cx.bundle_for(self.bundling_wait(cx, used));

        let share_of_used = |test: fn(&Way, Pace) -> bool| {
            let passing = used & self.links.select(|it| test(&it.outbound, self.pace));
            passing.len() as f64 / used.len().max(1) as f64
        };
        let is_congested = share_of_used(Way::is_filling) >= OWN_LINE;
        if share_of_used(Way::is_busy) < OWN_LINE {
            extras.extend(used.iter().filter_map(|peer| self.copies_to(peer)));
        }

        extras.sort_by(|a, b| b.gain.total_cmp(&a.gain));
        extras.truncate(self.allowance.grant(cx.now, extras.len(), is_congested));
        let (copies, others): (Vec<_>, Vec<_>) = extras.iter().partition(|it| it.is_copy);
        cx.send_twice_to(copies.iter().map(|it| it.peer).collect());
        others.iter().map(|it| it.peer).collect()
    }

    /// On a radio, a dead link takes the most air of all. If every link is dead, there is nobody to spare.
    fn not_worth_the_line(&self, cx: &Context, dead: NodeSet) -> NodeSet {
        if self.toll(cx.now) <= CROWDED || dead == cx.peers {
            NodeSet::default()
        } else if air::is_shared(&self.links) {
            dead | air::hopeless(&self.links)
        } else {
            dead
        }
    }

    fn bundling_wait(&self, cx: &Context, used: NodeSet) -> Duration {
        let delays_ms = used
            .iter()
            .filter_map(|peer| Some(self.links.get(peer)?.least_delay_ms()));
        // A message may have another such link to cross.
        let spare_ms = self.pace.deadline_ms - 2.0 * delays_ms.fold(0.0, f64::max);

        // A player's messages come a tick apart, and a server's at any time.
        let shortest_ms = if self.server == Some(cx.me) {
            0.0
        } else {
            self.pace.tick_ms
        };
        self.crowding
            .bundling_wait(spare_ms, shortest_ms.max(SHORTEST_BUNDLING_MS))
    }

    /// A copy saves a lost message, or the wait for its repair if that would be in time.
    fn copies_to(&self, peer: NodeId) -> Option<Extra> {
        let link = self.links.get(peer)?;
        let rating = link.outbound_rating()?;
        let rtt_ms = link.rtt_ms()?;
        let journey = Journey {
            kept: 1.0,
            ..rating.journey(0.0)
        };
        let in_time = journey
            .then(Journey::of_ms(millis(link.round_trip())))
            .timely(self.pace.deadline_ms);
        let repaired = match self.server {
            Some(_) => 0.0,
            // The request and the repair must then both cross this link.
            None if link.is_used_privately => in_time * (1.0 - rating.loss(0.0)).powi(2),
            None => in_time,
        };

        let saved =
            journey.timely(self.pace.deadline_ms) - repaired + repaired * rtt_ms * COST_OF_MS;
        let price = rating.price.get().max(self.crowding.price);
        let gain = rating.loss(-1.0) * saved - price - COST_OF_DATAGRAM;
        (gain > 0.0).then_some(Extra {
            peer,
            is_copy: true,
            gain,
        })
    }
}
