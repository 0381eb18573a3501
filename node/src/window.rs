//! Tells new sequence numbers from repeated ones.

use std::time::Duration;

use crate::Time;
use crate::wire::Seq;

const WORDS: u64 = 64;
/// One word is kept spare, so that advancing clears whole words (RFC 6479).
const SPAN: u64 = (WORDS - 1) * 64;
/// After this long with nothing new, a sender may have gone right round its numbers unheard.
const SILENCE: Duration = Duration::from_secs(10);
const RECENT: usize = 16;

/// Accepts each counter value once. Values more than 4,032 behind the highest are refused.
#[derive(Clone)]
pub struct Window {
    highest: u64,
    seen: Box<[u64; WORDS as usize]>,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            highest: 0,
            seen: Box::new([0; WORDS as usize]),
        }
    }
}

impl Window {
    /// Whether `value` is new.
    pub fn accept(&mut self, value: u64) -> bool {
        if value > self.highest {
            for word in (self.highest / 64 + 1..=value / 64).take(WORDS as usize) {
                self.seen[(word % WORDS) as usize] = 0;
            }
            self.highest = value;
        } else if self.highest - value > SPAN {
            return false;
        }
        let word = &mut self.seen[(value / 64 % WORDS) as usize];
        let bit = 1 << (value % 64);
        let fresh = *word & bit == 0;
        *word |= bit;
        fresh
    }
}

/// A [`Window`] over sequence numbers that wrap.
#[derive(Clone, Default)]
pub(crate) struct SeqWindow {
    window: Window,
    last_new: Option<Time>,
    /// The last few accepted, each at its number's place.
    recent: [Option<Seq>; RECENT],
}

impl SeqWindow {
    /// For a sender that has started again. News of that can come after its first messages, whose copies may follow.
    pub fn restart(&mut self) {
        *self = Self {
            recent: self.recent,
            ..Self::default()
        };
    }

    pub fn accept(&mut self, now: Time, seq: Seq) -> bool {
        let place = seq.since(Seq::default()).rem_euclid(RECENT as i16) as usize;
        if self.recent[place] == Some(seq) {
            return false;
        }
        let highest = self.window.highest;
        let mut step = i64::from(seq.since(Seq::new(highest as u16)));
        // A late copy of one of the last few is still a copy, however long the sender has been quiet.
        let lapped = self
            .last_new
            .is_none_or(|last| now - last > SILENCE && step < -64);
        if lapped {
            step += 2 * i64::from(Seq::RANGE);
        }
        let fresh = self.window.accept(highest.saturating_add_signed(step));
        if fresh {
            self.last_new = Some(now);
            self.recent[place] = Some(seq);
        }
        fresh
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn agrees_with_a_set_across_wrapping(steps in prop::collection::vec((0u64..900, 0u64..3000), 1..400)) {
            let mut window = SeqWindow::default();
            let mut seen = BTreeSet::new();
            let mut front = 30_000;
            for (advance, lag) in steps {
                front += advance;
                for value in [front, front - lag] {
                    prop_assert_eq!(window.accept(Time::ZERO, Seq::new(value as u16)), seen.insert(value));
                }
            }
        }
    }

    #[test]
    fn a_sender_that_lapped_during_a_partition_is_heard_again() {
        let mut window = SeqWindow::default();
        assert!(window.accept(Time::ZERO, Seq::new(5)));
        let later = Time::ZERO + Duration::from_secs(1000);
        assert!(!window.accept(later, Seq::new(5)));
        assert!(window.accept(later, Seq::new(20_005)));
        assert!(window.accept(later, Seq::new(20_006)));
    }
}
