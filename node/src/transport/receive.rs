//! Finds out whom a datagram is from, and what its coming says of the path.

use std::borrow::Cow;
use std::net::SocketAddr;
use std::time::Duration;

use super::Transport;
use super::peer::Standing;
use crate::lobby::{Handshake, Lobby};
use crate::rejection::Rejection;
use crate::security::{self, is_lobby_seal};
use crate::way::Way;
use crate::wire::{self, Purpose};
use crate::{NodeId, Reach, Time};

/// A member is followed to a new address once its old one has been silent this long. So a copy of a datagram, sent
/// ahead of it from elsewhere, does not draw the traffic away.
const BEFORE_MOVING: Duration = Duration::from_millis(100);

pub enum Opened<'a> {
    Lobby(Lobby),
    Frames {
        sender: NodeId,
        plaintext: Cow<'a, [u8]>,
    },
}

impl Transport {
    pub fn open<'a>(
        &mut self,
        now: Time,
        way: &Way,
        datagram: &'a [u8],
    ) -> Result<Opened<'a>, Rejection> {
        let Some(keys) = &mut self.keys else {
            return self.open_plain(way, datagram);
        };
        if is_lobby_seal(datagram) {
            return Ok(Opened::Lobby(wire::unpack_lobby(
                &keys.lobby.open(now, datagram)?,
            )?));
        }

        let sender = security::sender_of(datagram).ok_or(Rejection::Malformed)?;
        let peer = self
            .peers
            .get_mut(sender)
            .filter(|_| way.member().is_none_or(|it| it == sender));
        let channel = peer
            .and_then(|peer| peer.channel.as_mut())
            .ok_or(Rejection::Foreign)?;
        Ok(Opened::Frames {
            sender,
            plaintext: channel.open(datagram)?.into(),
        })
    }

    fn open_plain<'a>(&self, way: &Way, datagram: &'a [u8]) -> Result<Opened<'a>, Rejection> {
        if wire::is_lobby(datagram) {
            return Ok(Opened::Lobby(wire::unpack_lobby(datagram)?));
        }

        let (name, frames) = wire::split_name(datagram)?;
        let sender = match name {
            Some(name) => self.member_with(name.id, name.token),
            None => way.member().or_else(|| self.member_at(way.address()?)),
        };
        Ok(Opened::Frames {
            sender: sender.ok_or(Rejection::Foreign)?,
            plaintext: frames.into(),
        })
    }

    fn member_with(&self, id: NodeId, token: u64) -> Option<NodeId> {
        self.peers
            .get(id)
            .filter(|peer| peer.entry.token == token)
            .and(Some(id))
    }

    pub fn member_at(&self, address: SocketAddr) -> Option<NodeId> {
        self.by_address.get(&address).copied()
    }

    /// Takes note of a datagram that is known to be the member's. A policy's route says nothing of the path in use.
    pub fn on_heard(&mut self, now: Time, id: NodeId, way: &Way, is_routed: bool) {
        let Some(peer) = self
            .peers
            .get_mut(id)
            .filter(|peer| peer.standing != Standing::Left)
        else {
            return;
        };
        peer.heard_at = now;
        if peer.standing != Standing::Present {
            self.arrive(now, id);
            self.wake_for(id);
        }

        match way.address() {
            Some(address) => self.on_heard_directly(now, id, address),
            None if is_routed => {}
            None => self.on_heard_relayed(now, id, way),
        }
    }

    fn on_heard_directly(&mut self, now: Time, id: NodeId, address: SocketAddr) {
        let Some(peer) = self.peers.get_mut(id) else {
            return;
        };
        let has_moved = peer.address != Some(address);
        if has_moved
            && peer
                .heard_directly_at
                .is_some_and(|at| now - at < BEFORE_MOVING)
        {
            return;
        }

        peer.heard_directly_at = Some(now);
        let was_checked = peer.lost_at().is_some();
        if peer.is_direct() {
            peer.on_path_heard(now);
        }
        if was_checked {
            self.wake_for(id);
        }
        if has_moved {
            self.set_address(id, address);
        }
    }

    fn on_heard_relayed(&mut self, now: Time, id: NodeId, way: &Way) {
        let Some(peer) = self.peers.get_mut(id) else {
            return;
        };
        match peer.reach {
            Reach::Direct => {}
            // The two sides may use different relays. A path that has stopped working is left for the other's.
            Reach::Relayed(_) if peer.reach != way.reach() && peer.lost_at().is_none() => {}
            Reach::Relayed(_) | Reach::Unreachable => self.set_reach(now, id, way.reach()),
        }
    }

    pub(super) fn greet(&mut self, now: Time, id: NodeId, way: &Way) {
        let channel = self
            .peers
            .get_mut(id)
            .and_then(|peer| peer.channel.as_mut());
        let greeting = channel
            .zip(self.keys.as_ref())
            .and_then(|(channel, keys)| channel.greeting(keys));
        if let Some(noise) = greeting {
            self.send_handshake(now, id, way, Lobby::Greeting, noise);
        }
    }

    fn send_handshake(
        &mut self,
        now: Time,
        id: NodeId,
        way: &Way,
        half: fn(Handshake) -> Lobby,
        noise: Vec<u8>,
    ) {
        if let Some((from, peer)) = self.me.zip(self.peers.get(id)) {
            let handshake = Handshake {
                to: peer.entry.token,
                from,
                from_token: self.token,
                noise,
            };
            self.send_lobby(now, way, &half(handshake));
        }
    }

    fn author_of(&self, handshake: &Handshake) -> Option<NodeId> {
        self.member_with(handshake.from, handshake.from_token)
            .filter(|_| handshake.to == self.token && !self.has_left)
    }

    pub fn on_greeting(&mut self, now: Time, way: &Way, greeting: &Handshake) -> Option<()> {
        let id = self.author_of(greeting)?;
        let channel = self.peers.get_mut(id)?.channel.as_mut()?;
        let was_open = channel.is_open();

        let noise = channel.on_greeting(self.keys.as_ref()?, &greeting.noise)?;
        self.send_handshake(now, id, way, Lobby::Welcome, noise);
        (!was_open).then(|| self.on_channel_opened(now, id, way))
    }

    pub fn on_welcome(&mut self, now: Time, way: &Way, welcome: &Handshake) -> Option<()> {
        let id = self.author_of(welcome)?;
        let channel = self
            .peers
            .get_mut(id)?
            .channel
            .as_mut()
            .filter(|it| !it.is_open())?;

        channel.on_welcome(&welcome.noise);
        channel
            .is_open()
            .then(|| self.on_channel_opened(now, id, way))
    }

    fn on_channel_opened(&mut self, now: Time, id: NodeId, way: &Way) {
        self.on_heard(now, id, way, false);
        self.set_reach(now, id, way.reach());
    }

    /// Seals a lobby message with the game's key, if there is one, and sends it.
    pub fn send_lobby(&mut self, now: Time, way: &Way, message: &Lobby) {
        let mut datagram = wire::pack_lobby(message);
        self.traffic.lobby += crate::Tally::of(1, datagram.len());
        if let Some(keys) = &mut self.keys {
            datagram = keys.lobby.seal(&datagram);
        }
        self.send_by(now, way, Purpose::Lobby, datagram);
    }
}
