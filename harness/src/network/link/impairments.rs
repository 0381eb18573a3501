//! What a link does to packets by chance or by rule, apart from making them wait for its rate.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use laglab_node::Time;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;

use super::jitter::OrderedJitter;
use super::{Gilbert, Link, Patch, Police, Seeds, Spells};
use crate::network::observe::keep_ends;
use crate::network::{Cause, Layout};

/// A link remembers so many of its bad spells.
const MOST_SPELLS: usize = 1000;

pub struct Impairments {
    rng: Xoshiro256PlusPlus,
    /// Jitter draws more or less often with the traffic, so it must not share the losses' generator.
    jitter_rng: Xoshiro256PlusPlus,
    jitter: OrderedJitter,
    was_last_lost: Option<bool>,
    spells: SpellClock,
    /// Up to its latest packet.
    pub bad_spells: Vec<Range<Time>>,
    bucket: Option<Bucket>,
    drop_list: Option<DropList>,
}

/// Spells follow the clock and their own generator, so that every mode meets the same ones.
struct SpellClock {
    seed: u64,
    origin: Time,
    current: Option<Spell>,
}

struct Spell {
    rng: Xoshiro256PlusPlus,
    is_bad: bool,
    until: Time,
}

/// A policer's tokens, in bytes.
struct Bucket {
    tokens: f64,
    as_of: Time,
}

struct DropList {
    /// In order.
    numbers: Arc<[u64]>,
    seen: u64,
}

impl Impairments {
    pub fn new(seeds: Seeds, origin: Time) -> Self {
        Self {
            rng: Xoshiro256PlusPlus::seed_from_u64(seeds.chances()),
            jitter_rng: Xoshiro256PlusPlus::seed_from_u64(seeds.jitter()),
            jitter: OrderedJitter::default(),
            was_last_lost: None,
            spells: SpellClock::new(seeds.spells(), origin),
            bad_spells: Vec::new(),
            bucket: None,
            drop_list: None,
        }
    }

    /// Counts packets from now on against one of the layout's lists.
    pub fn follow_drop_list(&mut self, list: Option<usize>, layout: &Layout) {
        self.drop_list = list.map(|index| DropList {
            numbers: layout.drop_lists[index].clone(),
            seen: 0,
        });
    }

    pub fn change(&mut self, now: Time, before: &Link, patch: &Patch, layout: &Layout) {
        let after = before.patched(patch);
        if after.spells != before.spells {
            self.spells = SpellClock::new(self.spells.seed, now);
            if let Some(last) = self.bad_spells.last_mut() {
                last.end = last.end.min(now);
            }
        }
        if after.jitter != before.jitter || after.jitter_shape != before.jitter_shape {
            self.jitter = OrderedJitter::default();
        }
        if after.police != before.police {
            self.bucket = None;
        }
        if let Some(list) = patch.drop {
            self.follow_drop_list(list, layout);
        }
    }

    pub fn happens(&mut self, chance: f64) -> bool {
        chance > 0.0 && self.rng.random_bool(chance)
    }

    pub fn draw(&mut self) -> u32 {
        self.rng.random()
    }

    /// The link's spells, if this is a bad one.
    pub fn bad_spell(&mut self, now: Time, link: &Link) -> Option<Spells> {
        let spells = link.spells?;
        let is_bad = self.spells.is_bad(now, &spells, &mut self.bad_spells);
        if self.bad_spells.len() > 2 * MOST_SPELLS {
            keep_ends(&mut self.bad_spells, MOST_SPELLS);
        }
        is_bad.then_some(spells)
    }

    /// Why a packet that comes now does not reach the queue. `loss` is the link's, or its trace's.
    pub fn refusal(&mut self, now: Time, bytes: u32, link: &Link, loss: f64) -> Option<Cause> {
        if self.drop_list.as_mut().is_some_and(DropList::has_next) {
            return Some(Cause::Listed);
        }

        let spell_loss = self.bad_spell(now, link).map_or(0.0, |spell| spell.loss);
        if self.loses(loss, link.burst) || self.happens(spell_loss) {
            return Some(Cause::Loss);
        }

        let police = link.police?;
        let bucket = self.bucket.get_or_insert(Bucket {
            tokens: police.burst_bytes as f64,
            as_of: now,
        });
        (!bucket.takes(now, bytes, police)).then_some(Cause::Policer)
    }

    fn loses(&mut self, loss: f64, burst: f64) -> bool {
        let chance = match (Gilbert::new(loss, burst), self.was_last_lost) {
            (Some(gilbert), Some(true)) => 1.0 - gilbert.leave,
            (Some(gilbert), Some(false)) => gilbert.enter,
            _ => loss,
        };
        let is_lost = self.happens(chance);
        self.was_last_lost = Some(is_lost);
        is_lost
    }

    pub fn jittered(&mut self, now: Time, delay: Duration, link: &Link) -> Duration {
        if link.jitter.is_zero() {
            return delay;
        }

        let rng = &mut self.jitter_rng;
        let deviations = if link.keep_order {
            self.jitter.at(now, link.jitter, link.jitter_shape, rng)
        } else {
            link.jitter_shape.draw(rng)
        };
        let seconds = delay.as_secs_f64() + link.jitter.as_secs_f64() * deviations;
        Duration::from_secs_f64(seconds.max(0.0))
    }
}

impl SpellClock {
    fn new(seed: u64, origin: Time) -> Self {
        Self {
            seed,
            origin,
            current: None,
        }
    }

    /// Adds each bad spell to `log` as it begins.
    fn is_bad(&mut self, now: Time, spells: &Spells, log: &mut Vec<Range<Time>>) -> bool {
        let length = |rng: &mut Xoshiro256PlusPlus, is_bad| {
            let mean = if is_bad { spells.bad } else { spells.good };
            mean.mul_f64(rng.sample(Exp1))
        };

        let spell = self.current.get_or_insert_with(|| {
            let mut rng = Xoshiro256PlusPlus::seed_from_u64(self.seed);
            let is_bad = rng.random_bool(spells.bad.div_duration_f64(spells.good + spells.bad));
            let until = self.origin + length(&mut rng, is_bad);
            log.extend(is_bad.then_some(self.origin..until));
            Spell { rng, is_bad, until }
        });
        while spell.until <= now {
            let since = spell.until;
            spell.is_bad = !spell.is_bad;
            spell.until += length(&mut spell.rng, spell.is_bad);
            log.extend(spell.is_bad.then_some(since..spell.until));
        }
        spell.is_bad
    }
}

impl Bucket {
    fn takes(&mut self, now: Time, bytes: u32, police: Police) -> bool {
        let earned = (now - self.as_of).as_secs_f64() * police.rate / 8.0;
        self.tokens = (self.tokens + earned).min(police.burst_bytes as f64);
        self.as_of = self.as_of.max(now);

        let conforms = self.tokens >= f64::from(bytes);
        if conforms {
            self.tokens -= f64::from(bytes);
        }
        conforms
    }
}

impl DropList {
    fn has_next(&mut self) -> bool {
        self.seen += 1;
        self.numbers.binary_search(&self.seen).is_ok()
    }
}
