//! Hellos, which show that a path works both ways and keep its NATs' mappings alive.

use std::net::SocketAddr;
use std::time::Duration;

use super::Transport;
use super::upkeep::{Hello, Stamp, Upkeep};
use crate::way::Way;
use crate::wire::{self, Frame, Purpose};
use crate::{NodeId, Reach, Tally, Time};

/// A hello by a relay may have set out before the direct path was made. After this long it shows that the path is
/// broken for the other side.
const CROSSING: Duration = Duration::from_millis(500);
const LONGEST_ROUND_TRIP: Duration = Duration::from_secs(5);

impl Transport {
    pub(super) fn send_hello(&mut self, now: Time, id: NodeId, way: &Way) {
        let hello = Hello {
            asks: Some(Stamp::of(now)),
            ..self.blank_hello(id, way)
        };
        self.send_upkeep(now, id, way, &Upkeep::Hello(hello));
    }

    fn blank_hello(&self, id: NodeId, way: &Way) -> Hello {
        Hello {
            candidates: way.address().is_none().then(|| self.candidates_for(id)),
            ..Hello::default()
        }
    }

    pub(super) fn send_upkeep(&mut self, now: Time, id: NodeId, way: &Way, message: &Upkeep) {
        let mut frame = Frame::Upkeep(&wire::pack(message)).encode();
        if let Some(me) = self.me.filter(|_| self.keys.is_none()) {
            frame = wire::with_name(me, self.token, &frame);
        }

        self.traffic.probes += Tally::of(1, frame.len());
        if let Some(datagram) = self.seal(id, frame) {
            self.send_by(now, way, Purpose::Upkeep, datagram);
        }
    }

    pub fn on_upkeep(&mut self, now: Time, id: NodeId, way: &Way, message: Upkeep) {
        match message {
            Upkeep::Hello(hello) => self.on_hello(now, id, way, hello),
            Upkeep::Offer { next_port } => self.on_offer(id, next_port),
            Upkeep::Accepted { next_port } => {
                self.on_accepted(now, id, next_port);
                // Other members' attempts have been waiting.
                self.wake_by(now);
            }
        }
        self.accept_offer(now, id);
        self.wake_for(id);
    }

    fn on_hello(&mut self, now: Time, id: NodeId, way: &Way, hello: Hello) {
        if let Some(candidates) = hello.candidates {
            self.on_candidates(now, id, candidates);
        }
        if let Some(stamp) = hello.answers {
            self.on_answer(now, id, way, stamp.age(now));
        }
        if let Some((witness, seen_at)) = way.address().zip(hello.seen_at) {
            self.on_seen(now, id, witness, seen_at);
        }

        let Some((stamp, peer)) = hello.asks.zip(self.peers.get(id)) else {
            return;
        };
        let is_broken_for_peer =
            peer.is_direct() && now - peer.reach_since > CROSSING + peer.likely_round_trip();
        // Only an answer shows that the member hears this node, so the first direct hello is asked back.
        let asks_back = way.address().is_some() && !peer.is_direct() && hello.answers.is_none();
        if way.address().is_none() && is_broken_for_peer {
            self.set_reach(now, id, way.reach());
        }

        let answer = Hello {
            asks: asks_back.then(|| Stamp::of(now)),
            answers: Some(stamp),
            seen_at: way.address(),
            ..self.blank_hello(id, way)
        };
        self.send_upkeep(now, id, way, &Upkeep::Hello(answer));
    }

    fn on_answer(&mut self, now: Time, id: NodeId, way: &Way, round_trip: Duration) {
        let Some(peer) = self.peers.get_mut(id) else {
            return;
        };
        if way.address().is_some() || !peer.is_direct() {
            peer.round_trip = Some(round_trip.min(LONGEST_ROUND_TRIP));
        }
        if let Some(address) = way.address().filter(|_| !peer.is_direct()) {
            self.set_address(id, address);
            self.set_reach(now, id, Reach::Direct);
        }
    }

    fn on_seen(&mut self, now: Time, id: NodeId, witness: SocketAddr, seen_at: SocketAddr) {
        let Some(peer) = self.peers.get_mut(id) else {
            return;
        };
        let before = peer.sees_me_at.replace(seen_at);

        if self.anchor == Some(id) && before.is_some_and(|before| before != seen_at) {
            for (_, other) in self.peers.iter_mut().filter(|(other, _)| *other != id) {
                other.sees_me_at = None;
            }
            let destinations = self
                .present
                .iter()
                .filter_map(|it| self.peers.get(it)?.address);
            self.ports.start_over(now, destinations);
        }
        self.ports.on_seen(witness, seen_at.port());
    }
}
