//! Gives out a NAT's outside ports.

use std::ops::RangeInclusive;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rustc_hash::{FxHashMap, FxHashSet};

use super::PortChoice;
use crate::network::Protocol;

const GIVEN_OUT: RangeInclusive<u16> = 1024..=u16::MAX;
/// A sequence starts low enough that few trials see it wrap round.
const FIRST_IN_SEQUENCE: RangeInclusive<u16> = 1024..=30_000;

pub struct PortPool {
    rng: Xoshiro256PlusPlus,
    next_in_sequence: FxHashMap<Protocol, u16>,
    /// Those that were in use at any `rebind`. Were they kept again, it would change nothing for a host's peers.
    spent: FxHashSet<(Protocol, u16)>,
}

impl PortPool {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            next_in_sequence: FxHashMap::default(),
            spent: FxHashSet::default(),
        }
    }

    pub fn spend(&mut self, ports: impl Iterator<Item = (Protocol, u16)>) {
        self.spent.extend(ports);
    }

    /// `own` is the port on the inside.
    pub fn choose(
        &mut self,
        choice: PortChoice,
        protocol: Protocol,
        own: u16,
        is_free: impl Fn(u16) -> bool,
    ) -> Option<u16> {
        let can_keep = own != 0 && is_free(own) && !self.spent.contains(&(protocol, own));
        let first = match choice {
            PortChoice::Kept if can_keep => return Some(own),
            PortChoice::Kept | PortChoice::Random => self.rng.random_range(GIVEN_OUT),
            PortChoice::Sequential => *self
                .next_in_sequence
                .entry(protocol)
                .or_insert_with(|| self.rng.random_range(FIRST_IN_SEQUENCE)),
        };

        let mut in_turn = (first..=*GIVEN_OUT.end()).chain(*GIVEN_OUT.start()..first);
        let port = in_turn.find(|&port| is_free(port))?;
        let next = port.checked_add(1).unwrap_or(*GIVEN_OUT.start());
        self.next_in_sequence.insert(protocol, next);
        Some(port)
    }
}
