//! Seals what nodes say before they have a channel, so that only holders of the game's key read it, and only once.
//!
//! A datagram is a mark, its sender's token, a counter, the ciphertext and its tag. Each token has a key of its own, so
//! no two nodes use the same nonce.

use std::collections::BTreeMap;

use snow::params::CipherChoice;
use snow::resolvers::{CryptoResolver, DefaultResolver};
use snow::types::Cipher;

use super::{KEY, TAG};
use crate::rejection::Rejection;
use crate::window::Window;
use crate::{MAX_PLAYERS, Time};

/// No member has this number, which is how a channel's datagram begins.
const MARK: u8 = u8::MAX;
/// The sender heard longest ago is forgotten first. Its old messages then name a token that has gone, or are knocks,
/// which earn only a challenge.
const MOST_SENDERS: usize = 4 * MAX_PLAYERS;

struct Sender {
    counters: Window,
    heard_at: Time,
}

pub(crate) struct LobbySeal {
    key: [u8; KEY],
    token: u64,
    sent: u64,
    senders: BTreeMap<u64, Sender>,
}

pub(crate) fn is_lobby_seal(datagram: &[u8]) -> bool {
    datagram.first() == Some(&MARK)
}

impl LobbySeal {
    pub fn new(games_key: &[u8], token: u64) -> Self {
        Self {
            key: blake3::derive_key("laglab-node lobby 1", games_key),
            token,
            sent: 0,
            senders: BTreeMap::new(),
        }
    }

    fn cipher_of(&self, token: u64) -> Box<dyn Cipher> {
        let mut cipher = DefaultResolver
            .resolve_cipher(&CipherChoice::AESGCM)
            .expect("the cipher is compiled in");
        cipher.set(blake3::keyed_hash(&self.key, &token.to_be_bytes()).as_bytes());
        cipher
    }

    pub fn seal(&mut self, plaintext: &[u8]) -> Vec<u8> {
        self.sent += 1;
        let mut body = vec![0; plaintext.len() + TAG];
        self.cipher_of(self.token)
            .encrypt(self.sent, &[], plaintext, &mut body);
        [
            &[MARK][..],
            &self.token.to_be_bytes(),
            &self.sent.to_be_bytes(),
            &body,
        ]
        .concat()
    }

    pub fn open(&mut self, now: Time, datagram: &[u8]) -> Result<Vec<u8>, Rejection> {
        let (&token, rest) = datagram[1..].split_first_chunk().ok_or(Rejection::Forged)?;
        let (&counter, body) = rest.split_first_chunk().ok_or(Rejection::Forged)?;
        let [token, counter] = [token, counter].map(u64::from_be_bytes);

        let mut plaintext = vec![0; body.len().checked_sub(TAG).ok_or(Rejection::Forged)?];
        let opened = self
            .cipher_of(token)
            .decrypt(counter, &[], body, &mut plaintext);
        opened.map_err(|_| Rejection::Forged)?;

        if !self.sender(now, token).counters.accept(counter) {
            return Err(Rejection::Replayed);
        }
        Ok(plaintext)
    }

    fn sender(&mut self, now: Time, token: u64) -> &mut Sender {
        if self.senders.len() == MOST_SENDERS && !self.senders.contains_key(&token) {
            let oldest = self.senders.iter().min_by_key(|(_, it)| it.heard_at);
            let oldest = *oldest.expect("the table is full").0;
            self.senders.remove(&oldest);
        }

        let new = || Sender {
            counters: Window::default(),
            heard_at: now,
        };
        let sender = self.senders.entry(token).or_insert_with(new);
        sender.heard_at = now;
        sender
    }
}
