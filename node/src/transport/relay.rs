//! Envelopes, in which members carry what two others have sealed for each other.

use rand::seq::SliceRandom;

use super::Transport;
use crate::rejection::Rejection;
use crate::way::Way;
use crate::wire::{Envelope, Frame, Purpose};
use crate::{MAX_RELAYS, NodeId, Path, Tally, Time};

/// How many members a search is handed to at each step.
const HELPERS: usize = 3;

impl Transport {
    /// The encoded frame that takes `sealed` to `target` through `relays`.
    pub fn envelope(
        &mut self,
        purpose: Purpose,
        relays: &[NodeId],
        target: NodeId,
        further_relays: u32,
        sealed: &[u8],
    ) -> Option<Vec<u8>> {
        self.envelopes_sent += 1;
        let envelope = Envelope {
            purpose,
            origin: self.me?,
            target,
            relays: &Vec::from_iter(relays.iter().take(MAX_RELAYS).map(|id| id.0)),
            further_relays: further_relays.min(MAX_RELAYS as u32 - 1) as u8,
            serial: self.envelopes_sent,
            sealed,
        };
        Some(Frame::Envelope(envelope).encode())
    }

    /// Members that may know a way: the anchor, and others at random.
    pub(super) fn helpers(&mut self, except: &[NodeId]) -> Vec<NodeId> {
        // Without checks on the paths, any member may be a neighbour.
        let neighbours = if self.timeout.is_some() {
            self.direct
        } else {
            self.present
        };
        let mut helpers = Vec::from_iter(neighbours.iter().filter(|id| !except.contains(id)));
        helpers.shuffle(&mut self.rng);
        helpers.sort_by_key(|&id| (Some(id) != self.anchor, !self.direct.contains(id)));
        helpers.truncate(HELPERS);
        helpers
    }

    /// Lets each envelope through once, however many ways it comes by.
    pub fn admit_envelope(&mut self, envelope: &Envelope) -> Result<(), Rejection> {
        let origin = self
            .peers
            .get_mut(envelope.origin)
            .ok_or(Rejection::Foreign)?;
        if !origin.envelopes.accept(envelope.serial) {
            return Err(Rejection::Duplicate);
        }
        Ok(())
    }

    /// Passes on an envelope that is for another member, unless it follows a policy's route.
    pub fn pass_on(&mut self, now: Time, me: NodeId, envelope: Envelope) {
        let Some(next) = envelope.hop_after(me) else {
            return;
        };
        if self
            .peers
            .get(next)
            .is_some_and(|peer| peer.is_direct() || self.timeout.is_none())
        {
            self.send_envelope(
                now,
                next,
                envelope.purpose,
                Frame::Envelope(envelope).encode(),
            );
        }

        let has_room = envelope.further_relays > 0 && envelope.relays.len() < MAX_RELAYS;
        if next != envelope.target || self.direct.contains(next) || !has_room {
            return;
        }
        let mut visited: Path = envelope.relays.iter().map(|&id| NodeId(id)).collect();
        visited.extend([envelope.origin, envelope.target]);
        for helper in self.helpers(&visited) {
            let longer = Envelope {
                relays: &[envelope.relays, &[helper.0]].concat(),
                further_relays: envelope.further_relays - 1,
                ..envelope
            };
            self.send_envelope(
                now,
                helper,
                envelope.purpose,
                Frame::Envelope(longer).encode(),
            );
        }
    }

    fn send_envelope(&mut self, now: Time, next: NodeId, purpose: Purpose, frame: Vec<u8>) {
        *self.tally_of(purpose) += Tally::of(1, frame.len());
        self.send_to_neighbour(now, next, purpose, frame);
    }

    fn send_to_neighbour(&mut self, now: Time, next: NodeId, purpose: Purpose, frame: Vec<u8>) {
        if purpose == Purpose::Fallback {
            self.on_use(now, next);
        }
        self.send_directly(next, frame);
    }

    fn tally_of(&mut self, purpose: Purpose) -> &mut Tally {
        match purpose {
            Purpose::Lobby => &mut self.traffic.lobby,
            Purpose::Upkeep => &mut self.traffic.probes,
            Purpose::Fallback | Purpose::Routed => &mut self.traffic.game,
        }
    }

    /// Sends a datagram that is sealed for its receiver, and has been counted.
    pub(super) fn send_by(&mut self, now: Time, way: &Way, purpose: Purpose, datagram: Vec<u8>) {
        let (target, relays, further_relays) = match way {
            &Way::Direct(address) => {
                self.ports.on_send(now, address);
                return self.socket.push(address, datagram);
            }
            Way::Through { member, relays } => (*member, &relays[..], 0),
            Way::Search {
                member,
                helper,
                further_relays,
            } => (*member, std::slice::from_ref(helper), *further_relays),
        };

        if let Some(frame) = self.envelope(purpose, relays, target, further_relays, &datagram) {
            self.tally_of(purpose).bytes += (frame.len() - datagram.len()) as u64;
            self.send_to_neighbour(now, relays[0], purpose, frame);
        }
    }
}
