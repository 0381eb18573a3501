//! What an endpoint does with a datagram: it opens it, passes on what is for others, and delivers each message once.

use smallvec::SmallVec;

use super::Endpoint;
use crate::lobby::Lobby;
use crate::rejection::Rejection;
use crate::transport::Opened;
use crate::way::Way;
use crate::wire::{self, Envelope, Frame, Purpose, Routed, Seq};
use crate::{Event, MAX_RELAYS, Message, NodeId, Path};

/// A policy's envelope may itself cross a hop in another, where there is no direct path.
const MOST_ENVELOPES: u8 = 2;

/// How a datagram has come.
pub struct Arrival {
    way: Way,
    /// The relays that it has passed in envelopes, from its sender on.
    via: Path,
    is_routed: bool,
    envelopes: u8,
}

impl Arrival {
    pub fn by(way: Way) -> Self {
        Self {
            way,
            via: Path::new(),
            is_routed: false,
            envelopes: 0,
        }
    }

    fn inside(&self, envelope: &Envelope) -> Self {
        let mut via = envelope.path();
        let relays = via.iter().rev().copied().collect();
        via.extend(&self.via);
        Self {
            way: Way::Through {
                member: envelope.origin,
                relays,
            },
            via,
            is_routed: envelope.purpose == Purpose::Routed,
            envelopes: self.envelopes + 1,
        }
    }
}

impl Endpoint {
    pub(super) fn receive(&mut self, arrival: &Arrival, datagram: &[u8]) -> Result<(), Rejection> {
        let (sender, plaintext) = match self.transport.open(self.now, &arrival.way, datagram)? {
            Opened::Frames { sender, plaintext } => (sender, plaintext),
            Opened::Lobby(message) => {
                self.on_lobby(&arrival.way, message);
                return Ok(());
            }
        };
        self.transport
            .on_heard(self.now, sender, &arrival.way, arrival.is_routed);
        self.follow_transport();

        let (note, frames) = wire::split_note(&plaintext)?;
        for frame in wire::unbundle(frames)? {
            // The other frames of a bundle are none the worse for it.
            if let Err(rejection) = self.on_frame(sender, arrival, Frame::decode(frame, self.bare)?)
            {
                self.outbox.rejected.count(rejection);
            }
        }

        if let Some(note) = note.filter(|_| arrival.envelopes == 0) {
            self.with_policy(|policy, cx| policy.on_note(cx, sender, note))
                .transpose()?;
        }
        Ok(())
    }

    fn on_lobby(&mut self, way: &Way, message: Lobby) {
        let roster_from = match &message {
            Lobby::Greeting(greeting) => {
                self.transport.on_greeting(self.now, way, greeting);
                return;
            }
            Lobby::Welcome(welcome) => {
                self.transport.on_welcome(self.now, way, welcome);
                return;
            }
            Lobby::Roster(page) => (page.to == self.membership.token).then_some(page.from),
            _ => None,
        };

        let at_address = way.address().and_then(|it| self.transport.member_at(it));
        self.membership
            .on_message(self.now, way, at_address, message);
        self.follow_membership();
        if let Some((author, address)) = roster_from.zip(way.address()) {
            self.transport.on_roster_from(author, address);
        }
    }

    fn on_frame(
        &mut self,
        sender: NodeId,
        arrival: &Arrival,
        frame: Frame,
    ) -> Result<(), Rejection> {
        if frame.is_game() && !arrival.is_routed {
            self.transport.on_use(self.now, sender);
        }
        match frame {
            Frame::Lobby(_) => return Err(Rejection::Malformed),
            Frame::Upkeep(body) => {
                self.transport
                    .on_upkeep(self.now, sender, &arrival.way, wire::unpack(body)?);
                return Ok(());
            }
            Frame::Envelope(envelope) if envelope.purpose != Purpose::Routed => {
                return self.on_envelope(arrival, envelope);
            }
            _ if !self.peers().contains(sender) => return Err(Rejection::Foreign),
            _ => {}
        }

        // The policy sees a repeat too, since it counts what its link has carried.
        let taken = self.take_in(sender, arrival, frame);
        let handled = self.with_policy(|policy, cx| {
            cx.is_relayed = arrival.envelopes > 0;
            policy.on_frame(cx, sender, frame, taken.is_ok())
        });
        handled.transpose()?;
        taken
    }

    fn take_in(
        &mut self,
        sender: NodeId,
        arrival: &Arrival,
        frame: Frame,
    ) -> Result<(), Rejection> {
        let message = |payload: &[u8]| Message {
            from: sender,
            via: arrival.via.clone(),
            repaired: false,
            payload: payload.into(),
        };

        match frame {
            Frame::Bare(payload) => self.outbox.emit(Event::Message(message(payload))),
            Frame::Message(routed) => self.relay_and_deliver(sender, arrival, routed)?,
            Frame::Envelope(envelope) => self.on_envelope(arrival, envelope)?,
            Frame::Private {
                seq,
                repair,
                payload,
            } => {
                let window = self
                    .privately_delivered
                    .slot(sender)
                    .get_or_insert_default();
                if !window.accept(self.now, seq) {
                    return Err(Rejection::Duplicate);
                }
                self.outbox.emit(Event::Message(Message {
                    repaired: repair,
                    ..message(payload)
                }));
            }
            Frame::Upload { seq, payload, .. } => {
                self.check_new(sender, seq)?;
                self.outbox.emit(Event::Message(message(payload)));
            }
            Frame::Snapshot(snapshot) => {
                self.check_new(sender, snapshot.seq)?;
                for (from, update) in snapshot.entries().flatten() {
                    let mut message = Message {
                        from,
                        ..message(update)
                    };
                    message.via.insert(0, sender);
                    self.outbox.emit(Event::Message(message));
                }
            }
            Frame::Probe(serial) => {
                _ = self.with_policy(|_, cx| cx.send(sender, Frame::Echo(serial)))
            }
            _ => {}
        }
        Ok(())
    }

    fn on_envelope(&mut self, arrival: &Arrival, envelope: Envelope) -> Result<(), Rejection> {
        let me = self.id().ok_or(Rejection::Foreign)?;
        if arrival.envelopes == MOST_ENVELOPES {
            return Err(Rejection::Malformed);
        }
        self.transport.admit_envelope(&envelope)?;

        if envelope.target == me {
            self.receive(&arrival.inside(&envelope), envelope.sealed)?;
        } else if envelope.purpose != Purpose::Routed {
            self.transport.pass_on(self.now, me, envelope);
        } else if let Some(next) = envelope.hop_after(me) {
            self.with_policy(|_, cx| cx.send(next, Frame::Envelope(envelope)));
        }
        Ok(())
    }

    fn relay_and_deliver(
        &mut self,
        sender: NodeId,
        arrival: &Arrival,
        message: Routed,
    ) -> Result<(), Rejection> {
        let from = message.source(sender);
        if !self.peers().contains(from) {
            return Err(Rejection::Foreign);
        }

        let trail: SmallVec<u8, 16> = message.trail.iter().copied().chain([sender.0]).collect();
        let is_new = self.check_new(from, message.seq);
        if is_new.is_ok() {
            let relays = trail[1..].iter().map(|&relay| NodeId(relay));
            self.outbox.emit(Event::Message(Message {
                from,
                via: relays.chain(arrival.via.iter().copied()).collect(),
                repaired: message.repair,
                payload: message.payload.into(),
            }));
        }

        // A copy has done its job if the first came through.
        let goes_on = trail.len() <= MAX_RELAYS && (is_new.is_ok() || !message.repair);
        for (next, onward) in message.onward.next_hops().filter(|_| goes_on) {
            let passed = Routed {
                trail: &trail,
                onward,
                ..message
            };
            self.with_policy(|_, cx| cx.send(next, Frame::Message(passed)));
        }
        is_new
    }

    fn check_new(&mut self, source: NodeId, seq: Seq) -> Result<(), Rejection> {
        let window = self.delivered.slot(source).get_or_insert_default();
        window.accept(self.now, seq).ok_or(Rejection::Duplicate)
    }
}
