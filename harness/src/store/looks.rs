//! A run that goes on until its comparisons are decided looks at them several times. Each look could err, so they
//! share out the gate's error rates, and by Bonferroni's inequality the whole run then keeps within them.

use serde::{Deserialize, Serialize};

/// Each look has about this many times the repeats of the one before.
const GROWTH: f64 = 1.5;
/// A look so nearly the last would add little but its chance of error.
const TOO_NEAR_LAST: f64 = 0.8;
/// The last look must decide what the others could not, so it keeps this share of the error rates.
const LAST_LOOKS_SHARE: f64 = 0.5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Looks {
    /// The repeats at each, from the least to the most.
    counts: Vec<u32>,
    /// The place of the one that the run has come to.
    present: usize,
}

impl Looks {
    pub fn between(least: u32, most: u32) -> Self {
        let next = |&count: &u32| Some((f64::from(count) * GROWTH).ceil() as u32);
        let is_early =
            |&count: &u32| count == least || f64::from(count) < f64::from(most) * TOO_NEAR_LAST;

        let mut counts: Vec<_> = std::iter::successors(Some(least), next)
            .take_while(is_early)
            .collect();
        if least < most {
            counts.push(most);
        }
        Self { counts, present: 0 }
    }

    pub fn is_sound(&self) -> bool {
        self.present < self.counts.len()
    }

    /// Of each combination, so far.
    pub fn repeats(&self) -> u32 {
        self.counts[self.present]
    }

    pub fn most_repeats(&self) -> u32 {
        self.counts[self.counts.len() - 1]
    }

    pub fn is_at_last(&self) -> bool {
        self.present + 1 == self.counts.len()
    }

    pub fn go_on(&mut self) {
        self.present += usize::from(!self.is_at_last());
    }

    /// The present look's share of the error rates.
    pub fn share(&self) -> f64 {
        match self.counts.len() - 1 {
            0 => 1.0,
            _ if self.is_at_last() => LAST_LOOKS_SHARE,
            earlier => (1.0 - LAST_LOOKS_SHARE) / earlier as f64,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_looks_rise_from_the_least_to_the_most_and_their_shares_add_up_to_one() {
        for least in 2..20 {
            for most in least..200 {
                let mut looks = Looks::between(least, most);
                assert_eq!((looks.repeats(), looks.most_repeats()), (least, most));
                assert!(looks.counts.is_sorted_by(|a, b| a < b));

                let mut shares = looks.share();
                while !looks.is_at_last() {
                    looks.go_on();
                    shares += looks.share();
                }
                assert!((shares - 1.0).abs() < 1e-12);
            }
        }
    }
}
