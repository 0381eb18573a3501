//! Makes a direct path between two members that so far talk through a relay.
//!
//! Each sends to where the other is seen, which opens its own NAT for the other's datagrams. If one NAT takes a new port
//! for each destination, the other member tries the ports near the foreseen one. If both do, they make a [`Round`].

use std::net::SocketAddr;
use std::time::Duration;

use super::Transport;
use super::peer::Attempts;
use super::upkeep::{Candidates, Upkeep};
use crate::way::Way;
use crate::{NodeId, Reach, Time};

const MOST_CANDIDATES: usize = 4;
/// Tries begin this far below a foreseen port, in case a destination was counted that took none.
const UNDERSHOOT: u16 = 4;
/// How many ports are tried near one that has been opened for this node.
const NEARBY_PORTS: u16 = 14;
/// The attempts at which those are first tried, and a round is first offered. Each comes again at twice its number.
const FIRST_SWEEP: u32 = 3;
const FIRST_ROUND: u32 = 4;
const ROUND_PATIENCE: Duration = Duration::from_millis(800);

/// One side's burst in a round.
///
/// Each datagram takes the sender's next port, and aims at one of the receiver's. If the two guesses are `a` and `b` too
/// low, then with strides of two and one, datagram `a + b` of the first side and datagram `2a + b` of the second aim at
/// each other's ports.
struct Burst {
    stride: u16,
    length: u16,
}

const OFFERERS_BURST: Burst = Burst {
    stride: 2,
    length: 24,
};
const ACCEPTERS_BURST: Burst = Burst {
    stride: 1,
    length: 36,
};

/// An offer that waits for its answer. Until then this node must open no mapping, or the port that it named would be wrong.
#[derive(Clone, Copy)]
pub struct Round {
    peer: NodeId,
    pub ends_at: Time,
}

fn is_due(attempt: u32, first: u32) -> bool {
    attempt.is_multiple_of(first) && (attempt / first).is_power_of_two()
}

impl Transport {
    /// Each host address that this node is seen at, the anchor's view first.
    fn public_addresses(&self) -> Vec<SocketAddr> {
        let witnesses = self.anchor.into_iter().chain(self.direct);
        let mut addresses: Vec<SocketAddr> = Vec::new();
        for seen in witnesses.filter_map(|id| self.peers.get(id)?.sees_me_at) {
            if addresses.iter().all(|known| known.ip() != seen.ip()) {
                addresses.push(seen);
            }
        }
        addresses.truncate(MOST_CANDIDATES);
        addresses
    }

    fn keeps_own_port(&self, public: &[SocketAddr]) -> bool {
        let is_kept = |seen: &SocketAddr| {
            self.local_addresses
                .iter()
                .any(|own| own.port() == seen.port())
        };
        public.first().is_some_and(is_kept)
    }

    pub(super) fn candidates_for(&self, id: NodeId) -> Candidates {
        let public = self.public_addresses();
        let target = self
            .peers
            .get(id)
            .and_then(|peer| peer.punch.candidates.public.first());
        let target = target.filter(|_| !self.keeps_own_port(&public));
        Candidates {
            foreseen_port: target.and_then(|&to| self.ports.towards(to)),
            local: self.local_addresses.clone(),
            public,
        }
    }

    pub(super) fn on_candidates(&mut self, now: Time, id: NodeId, mut candidates: Candidates) {
        let Some(peer) = self.peers.get_mut(id) else {
            return;
        };
        candidates.public.truncate(MOST_CANDIDATES);
        candidates.local.truncate(MOST_CANDIDATES);

        if candidates.public != peer.punch.candidates.public {
            peer.attempts = Attempts::starting(now);
        }
        peer.punch.candidates = candidates;
    }

    /// One attempt at a direct path to a member that a relay reaches.
    pub(super) fn punch(&mut self, now: Time, id: NodeId) {
        let Some(peer) = self.peers.get(id) else {
            return;
        };
        let attempt = peer.attempts.made;
        let theirs = peer.punch.candidates.clone();
        let own_public = self.public_addresses();

        let shares_nat = theirs
            .public
            .iter()
            .any(|it| own_public.iter().any(|own| own.ip() == it.ip()));
        let mut addresses = theirs.public.clone();
        addresses.extend(theirs.local.iter().filter(|_| shares_nat));
        addresses.extend(peer.address.filter(|it| !addresses.contains(it)));
        for address in addresses {
            self.send_hello(now, id, &Way::Direct(address));
        }

        let Some(port) = theirs.foreseen_port else {
            return;
        };
        if is_due(attempt, FIRST_SWEEP) {
            self.send_burst(
                now,
                id,
                port,
                &Burst {
                    stride: 1,
                    length: NEARBY_PORTS,
                },
            );
        }

        // The lower number offers, so no ring of nodes can wait for one another.
        let is_offerer = self.me.is_some_and(|me| me < id) && !self.keeps_own_port(&own_public);
        if let Some(next_port) = self
            .ports
            .next()
            .filter(|_| is_offerer && is_due(attempt, FIRST_ROUND))
        {
            self.round = Some(Round {
                peer: id,
                ends_at: now + ROUND_PATIENCE,
            });
            self.send_relayed(now, id, &Upkeep::Offer { next_port });
        }
    }

    pub(super) fn on_offer(&mut self, id: NodeId, next_port: u16) {
        if let Some(peer) = self.peers.get_mut(id) {
            peer.punch.offer = Some(next_port);
        }
    }

    /// Takes up the member's offer, if there is one and this node is in no round of its own.
    pub(super) fn accept_offer(&mut self, now: Time, id: NodeId) {
        let is_free = self.round.is_none();
        let offer = self
            .peers
            .get_mut(id)
            .and_then(|peer| peer.punch.offer.take_if(|_| is_free));
        if let Some((their_port, next_port)) = offer.zip(self.ports.next()) {
            self.send_burst(now, id, their_port, &ACCEPTERS_BURST);
            self.send_relayed(now, id, &Upkeep::Accepted { next_port });
        }
    }

    pub(super) fn on_accepted(&mut self, now: Time, id: NodeId, next_port: u16) {
        if self.round.take_if(|round| round.peer == id).is_some() {
            self.send_burst(now, id, next_port, &OFFERERS_BURST);
        }
    }

    fn send_burst(&mut self, now: Time, id: NodeId, foreseen_port: u16, burst: &Burst) {
        let peer = self.peers.get(id).filter(|peer| !peer.is_direct());
        let Some(&host) = peer.and_then(|peer| peer.punch.candidates.public.first()) else {
            return;
        };

        let first = foreseen_port.saturating_sub(UNDERSHOOT).max(1);
        let ports = (first..=u16::MAX).step_by(burst.stride.into());
        for port in ports.take(burst.length.into()) {
            self.send_hello(now, id, &Way::Direct((host.ip(), port).into()));
        }
    }

    fn send_relayed(&mut self, now: Time, id: NodeId, message: &Upkeep) {
        if let Some(Reach::Relayed(relays)) = self.peers.get(id).map(|peer| &peer.reach) {
            self.send_upkeep(now, id, &Way::through(id, relays.clone()), message);
        }
    }
}
