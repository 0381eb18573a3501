//! The encryption between two members: a Noise handshake on the public keys in the roster, and then AES-GCM.
//!
//! A datagram is its sender's number, seven bytes of counter, the ciphertext and its tag. The number lets a member be
//! known at any address.

use snow::{Builder, HandshakeState, StatelessTransportState};

use super::{KEY, Keys, PublicKey, TAG};
use crate::NodeId;
use crate::rejection::Rejection;
use crate::window::Window;

/// In KK each side knows the other's public key beforehand, so the handshake proves the one that was pinned.
const NOISE: &str = "Noise_KKpsk0_25519_AESGCM_SHA256";
/// Each of its two messages is an ephemeral key and a tag.
const HANDSHAKE_MESSAGE: usize = KEY + TAG;
const HEADER: usize = 8;
pub(crate) const OVERHEAD: usize = HEADER + TAG;

/// The two ends of a channel. Tokens are new at every start of a node, so a handshake holds for these lives alone.
#[derive(Clone, Copy)]
pub(crate) struct Pairing {
    pub own_token: u64,
    pub peer_token: u64,
    pub peer_key: PublicKey,
}

impl Pairing {
    fn is_initiator(self) -> bool {
        self.own_token < self.peer_token
    }

    fn begin(self, keys: &Keys) -> Result<HandshakeState, snow::Error> {
        let mut tokens = [self.own_token, self.peer_token];
        tokens.sort_unstable();
        let prologue = tokens.map(u64::to_le_bytes).concat();

        let secret = keys.identity.to_bytes();
        let builder = Builder::new(NOISE.parse()?)
            .prologue(&prologue)?
            .psk(0, &keys.shared)?
            .local_private_key(&secret)?
            .remote_public_key(&self.peer_key.0)?;
        if self.is_initiator() {
            builder.build_initiator()
        } else {
            builder.build_responder()
        }
    }
}

pub(crate) struct Channel {
    pairing: Pairing,
    handshake: Option<Box<HandshakeState>>,
    /// This side's half of the handshake, kept in case it is lost.
    own_message: Option<Vec<u8>>,
    ciphers: Option<StatelessTransportState>,
    sent: u64,
    received: Window,
}

/// Who a datagram claims to be from.
pub(crate) fn sender_of(datagram: &[u8]) -> Option<NodeId> {
    datagram.first().copied().map(NodeId)
}

fn write_half(handshake: &mut HandshakeState) -> Option<Vec<u8>> {
    let mut message = vec![0; HANDSHAKE_MESSAGE];
    handshake.write_message(&[], &mut message).ok()?;
    Some(message)
}

impl Channel {
    pub fn new(pairing: Pairing) -> Self {
        Self {
            pairing,
            handshake: None,
            own_message: None,
            ciphers: None,
            sent: 0,
            received: Window::default(),
        }
    }

    pub fn is_open(&self) -> bool {
        self.ciphers.is_some()
    }

    /// The handshake's first message, if this side is the one to send it.
    pub fn greeting(&mut self, keys: &Keys) -> Option<Vec<u8>> {
        if !self.pairing.is_initiator() || self.is_open() {
            return None;
        }
        if self.own_message.is_none() {
            let mut handshake = self.pairing.begin(keys).ok()?;
            self.own_message = write_half(&mut handshake);
            self.handshake = Some(Box::new(handshake));
        }
        self.own_message.clone()
    }

    /// Gives the answer. A greeting that comes again gets the same one.
    pub fn on_greeting(&mut self, keys: &Keys, greeting: &[u8]) -> Option<Vec<u8>> {
        if self.pairing.is_initiator() {
            return None;
        }
        if !self.is_open() {
            let mut handshake = self.pairing.begin(keys).ok()?;
            handshake.read_message(greeting, &mut []).ok()?;
            self.own_message = write_half(&mut handshake);
            self.ciphers = handshake.into_stateless_transport_mode().ok();
        }
        self.own_message.clone()
    }

    pub fn on_welcome(&mut self, welcome: &[u8]) {
        let completes =
            |handshake: &mut Box<HandshakeState>| handshake.read_message(welcome, &mut []).is_ok();
        if let Some(handshake) = self.handshake.take_if(completes) {
            self.ciphers = handshake.into_stateless_transport_mode().ok();
        }
    }

    pub fn seal(&mut self, me: NodeId, plaintext: &[u8]) -> Option<Vec<u8>> {
        let ciphers = self.ciphers.as_ref()?;
        self.sent += 1;

        let mut datagram = vec![0; plaintext.len() + OVERHEAD];
        let (header, body) = datagram.split_at_mut(HEADER);
        header.copy_from_slice(&self.sent.to_be_bytes());
        header[0] = me.0;
        ciphers.write_message(self.sent, plaintext, body).ok()?;
        Some(datagram)
    }

    pub fn open(&mut self, datagram: &[u8]) -> Result<Vec<u8>, Rejection> {
        let ciphers = self.ciphers.as_ref().ok_or(Rejection::Foreign)?;
        let (&(mut header), body) = datagram
            .split_first_chunk::<HEADER>()
            .ok_or(Rejection::Forged)?;
        header[0] = 0;
        let counter = u64::from_be_bytes(header);

        let mut plaintext = vec![0; body.len().checked_sub(TAG).ok_or(Rejection::Forged)?];
        ciphers
            .read_message(counter, body, &mut plaintext)
            .map_err(|_| Rejection::Forged)?;
        if !self.received.accept(counter) {
            return Err(Rejection::Replayed);
        }
        Ok(plaintext)
    }
}
