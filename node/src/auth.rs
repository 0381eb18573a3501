//! Proves that a datagram came from a holder of the game's key, for this receiver, and only once.

use crate::window::Window;
use crate::{NodeId, PerNode};

const COUNTER: usize = 8;
const TAG: usize = 16;
/// Bytes that authentication adds to a datagram.
pub(crate) const TRAILER: usize = COUNTER + TAG;

/// The random tokens of a datagram's sender and receiver. They are new at every start, so a datagram recorded in one
/// game, or between other members, is worthless in another. Lobby frames use zeros and guard themselves.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ends {
    pub sender: u64,
    pub receiver: u64,
}

pub(crate) struct Guard {
    key: [u8; 32],
    sent: PerNode<u64>,
    received: PerNode<(u64, Window)>,
}

impl Guard {
    pub fn new(secret: &[u8]) -> Self {
        let key = blake3::derive_key("laglab-node datagram authentication 1", secret);
        Self {
            key,
            sent: PerNode::default(),
            received: PerNode::default(),
        }
    }

    fn tag(&self, ends: Ends, covered: &[u8]) -> [u8; TAG] {
        let mut hasher = blake3::Hasher::new_keyed(&self.key);
        hasher
            .update(&ends.sender.to_le_bytes())
            .update(&ends.receiver.to_le_bytes())
            .update(covered);
        *hasher
            .finalize()
            .as_bytes()
            .first_chunk()
            .expect("a hash has 32 bytes")
    }

    pub fn seal(&mut self, to: Option<NodeId>, ends: Ends, datagram: &mut Vec<u8>) {
        let counter = to.map_or(0, |to| {
            let counter = self.sent.slot(to).get_or_insert(0);
            *counter += 1;
            *counter
        });
        datagram.extend(counter.to_le_bytes());
        datagram.extend(self.tag(ends, datagram));
    }

    /// The frame and its counter, if the tag is right.
    pub fn open<'a>(&self, ends: Ends, datagram: &'a [u8]) -> Option<(&'a [u8], u64)> {
        let (covered, tag) = datagram.split_last_chunk::<TAG>()?;
        let (frame, counter) = covered.split_last_chunk::<COUNTER>()?;
        constant_time_eq::constant_time_eq_n(tag, &self.tag(ends, covered))
            .then_some((frame, u64::from_le_bytes(*counter)))
    }

    /// Whether this is the first time that the member with this token has used `counter`.
    pub fn is_fresh(&mut self, from: NodeId, token: u64, counter: u64) -> bool {
        let slot = self.received.slot(from);
        slot.take_if(|(known, _)| *known != token);
        slot.get_or_insert_with(|| (token, Window::default()))
            .1
            .accept(counter)
    }
}
