//! What is done for each member as time passes: greeting it, checking its path, looking for another, and giving it up.

use std::time::Duration;

use super::Transport;
use super::peer::{Attempts, Peer, Standing};
use crate::way::Way;
use crate::{Departure, Event, NodeId, Reach, Time};

/// A path that is lost is usually replaced within a round trip, so the game hears of it only after this long.
const REPORT_UNREACHABLE: Duration = Duration::from_secs(2);
/// Searches pass through one relay at first, and after this many attempts through ever more.
const NEAR_SEARCHES: u32 = 4;

impl Transport {
    pub fn next_deadline(&self) -> Option<Time> {
        self.wake_at
    }

    pub(super) fn wake_by(&mut self, time: Time) {
        self.wake_at = Time::earliest([self.wake_at, Some(time)]);
    }

    pub(super) fn wake_for(&mut self, id: NodeId) {
        self.wake_at = Time::earliest([self.wake_at, self.deadline_of(id)]);
    }

    fn deadline_of(&self, id: NodeId) -> Option<Time> {
        let peer = self
            .peers
            .get(id)
            .filter(|peer| peer.standing != Standing::Left && !self.has_left)?;
        let Some(timeout) = self.timeout else {
            return peer.attempt_at().filter(|_| !peer.is_open());
        };

        let round_ends_at = self.round.map(|round| round.ends_at);
        let is_held_up = round_ends_at.is_some() && matches!(peer.reach, Reach::Relayed(_));
        Time::earliest([
            if is_held_up {
                round_ends_at
            } else {
                peer.attempt_at()
            },
            peer.hello_at(timeout, self.anchor == Some(id)),
            peer.lost_at(),
            report_at(peer),
            time_out_at(peer, timeout),
        ])
    }

    pub fn on_timeout(&mut self, now: Time) {
        if self.wake_at.take_if(|due| *due <= now).is_none() {
            return;
        }
        self.round.take_if(|round| round.ends_at <= now);

        let known = self.peers.select(|_| true);
        for id in known {
            self.accept_offer(now, id);
        }
        for id in known {
            if self.deadline_of(id).is_some_and(|due| due <= now) {
                self.check_path(now, id);
                self.make_attempt(now, id);
            }
        }

        self.wake_at = known.iter().filter_map(|id| self.deadline_of(id)).min();
    }

    fn check_path(&mut self, now: Time, id: NodeId) {
        let Some((peer, timeout)) = self.peers.get_mut(id).zip(self.timeout) else {
            return;
        };
        let is_due = |time: Option<Time>| time.is_some_and(|time| time <= now);

        if is_due(time_out_at(peer, timeout)) {
            self.depart(id, Departure::TimedOut);
        } else if is_due(report_at(peer)) {
            self.report_reach(id);
        } else if is_due(peer.lost_at()) {
            self.set_reach(now, id, Reach::Unreachable);
        } else if is_due(peer.hello_at(timeout, self.anchor == Some(id))) {
            peer.on_hello_sent(now);
            if let Some(way) = self.way_to(id) {
                self.send_hello(now, id, &way);
            }
        }
    }

    fn make_attempt(&mut self, now: Time, id: NodeId) {
        let Some(peer) = self.peers.get_mut(id) else {
            return;
        };
        let is_relayed = matches!(peer.reach, Reach::Relayed(_));
        if peer.attempt_at().is_none_or(|due| now < due) || (is_relayed && self.round.is_some()) {
            return;
        }
        peer.attempts.count_one(now);

        if is_relayed {
            // The hello goes first, since it names the ports that the attempt before has opened.
            if let Some(way) = self.way_to(id) {
                self.send_hello(now, id, &way);
            }
            return self.punch(now, id);
        }

        let is_open = peer.is_open();
        for way in self.ways_to_search(id) {
            if is_open {
                self.send_hello(now, id, &way);
            } else {
                self.greet(now, id, &way);
            }
        }
    }

    fn ways_to_search(&mut self, id: NodeId) -> Vec<Way> {
        let Some(peer) = self.peers.get(id) else {
            return Vec::new();
        };
        let mut ways = Vec::from_iter(peer.address.map(Way::Direct));

        // Most members answer the first attempt, which spares the relays when many join at once.
        let made = peer.attempts.made;
        if made == 1 && peer.standing == Standing::Awaited && !ways.is_empty() {
            return ways;
        }

        let further_relays = match peer.standing {
            Standing::TimedOut => 0,
            _ => 2 * made.saturating_sub(NEAR_SEARCHES),
        };
        for helper in self.helpers(&[id]) {
            ways.push(Way::Search {
                member: id,
                helper,
                further_relays,
            });
        }
        ways
    }

    pub(super) fn arrive(&mut self, now: Time, id: NodeId) {
        let Some(peer) = self.peers.get_mut(id) else {
            return;
        };
        let was = std::mem::replace(&mut peer.standing, Standing::Present);
        self.present.insert(id);
        self.events.push_back(Event::Joined(id));

        // A partition that has healed for one has probably healed for all.
        if was == Standing::TimedOut {
            for (_, other) in self
                .peers
                .iter_mut()
                .filter(|(_, it)| it.standing == Standing::TimedOut)
            {
                other.attempts = Attempts::starting(now);
            }
            self.wake_by(now);
        }
    }

    pub(super) fn depart(&mut self, id: NodeId, reason: Departure) {
        let Some(peer) = self.peers.get_mut(id) else {
            return;
        };
        let standing = match reason {
            Departure::TimedOut => Standing::TimedOut,
            _ => Standing::Left,
        };
        if std::mem::replace(&mut peer.standing, standing) == Standing::Present {
            self.events
                .extend([Event::Left(id), Event::Departed(id, reason)]);
        }

        peer.reported = Reach::Direct;
        self.present.remove(id);
        self.direct.remove(id);
        self.choose_anchor();
    }

    pub(super) fn report_reach(&mut self, id: NodeId) {
        if let Some(peer) = self
            .peers
            .get_mut(id)
            .filter(|peer| peer.reported != peer.reach)
        {
            peer.reported = peer.reach.clone();
            self.events.push_back(Event::Reach(id, peer.reach.clone()));
        }
    }
}

fn is_expected(peer: &Peer) -> bool {
    matches!(peer.standing, Standing::Awaited | Standing::Present)
}

fn report_at(peer: &Peer) -> Option<Time> {
    let is_untold = peer.reach == Reach::Unreachable && peer.reported != Reach::Unreachable;
    (is_untold && is_expected(peer)).then(|| peer.reach_since + REPORT_UNREACHABLE)
}

fn time_out_at(peer: &Peer, timeout: Duration) -> Option<Time> {
    (peer.reach == Reach::Unreachable && is_expected(peer)).then(|| peer.heard_at + timeout)
}
