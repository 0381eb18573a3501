//! How a run's combinations lie along its factors, so that they can be compared one factor at a time.

use std::collections::{BTreeMap, BTreeSet};

use super::Group;
use super::factor::Factor;
use crate::store::{MODE, Manifest, PROBE_INTERVAL, VARIANT};

/// A level of each factor, by its place among the factor's.
pub type Levels = Vec<usize>;

/// Factors and combinations are known by their places, in `factors` and in the summary.
#[derive(Debug, Default)]
pub struct Design {
    /// Those with at least two levels: the variant, the mode, the probe interval, and then the swept keys.
    pub factors: Vec<Factor>,
    /// Each combination's. A factor that its mode does not read stands at its first level.
    levels: Vec<Levels>,
    combinations: BTreeMap<Levels, usize>,
    /// For each level of the mode, the factors that it reads.
    read_by_mode: BTreeMap<usize, BTreeSet<usize>>,
}

/// Combinations that differ in one factor alone.
pub struct Slice {
    /// The levels at which the other factors are held.
    pub held: Levels,
    pub members: Vec<Member>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Member {
    pub level: usize,
    pub combination: usize,
}

impl Design {
    pub fn of(manifest: &Manifest, groups: &[Group]) -> Self {
        let swept = manifest.axes().filter(|&key| key != VARIANT);
        let keys = [VARIANT, MODE, PROBE_INTERVAL].into_iter().chain(swept);
        let mut design = Self {
            factors: keys.filter_map(|key| factor_of(key, groups)).collect(),
            ..Self::default()
        };

        let places: Vec<BTreeMap<_, _>> = design
            .factors
            .iter()
            .map(|factor| factor.levels.iter().cloned().zip(0..).collect())
            .collect();
        for (combination, group) in groups.iter().enumerate() {
            let mut levels = vec![0; design.factors.len()];
            let mut read = Vec::new();
            for (place, factor) in design.factors.iter().enumerate() {
                if let Some(value) = group.combination.value_of(&factor.key) {
                    levels[place] = places[place][&value];
                    read.push(place);
                }
            }

            let mode = design.mode_at(&levels);
            design.read_by_mode.entry(mode).or_default().extend(read);
            design.combinations.insert(levels.clone(), combination);
            design.levels.push(levels);
        }
        design
    }

    pub fn factor(&self, key: &str) -> Option<usize> {
        self.factors.iter().position(|factor| factor.key == key)
    }

    fn mode_at(&self, levels: &Levels) -> usize {
        self.factor(MODE).map_or(0, |mode| levels[mode])
    }

    pub fn level(&self, combination: usize, factor: usize) -> usize {
        self.levels[combination][factor]
    }

    /// Whether a factor has any effect at these levels. The probe interval has none on `p2p`.
    pub fn reads(&self, levels: &Levels, factor: usize) -> bool {
        self.read_by_mode[&self.mode_at(levels)].contains(&factor)
    }

    /// The combination that stands for these levels, whatever those that its mode does not read.
    pub fn find(&self, levels: &Levels) -> Option<usize> {
        let as_read = |factor| match self.reads(levels, factor) {
            true => levels[factor],
            false => 0,
        };
        let levels: Levels = (0..levels.len()).map(as_read).collect();
        self.combinations.get(&levels).copied()
    }

    /// Each way in which the run sets all factors but these, which are left at their first level.
    pub fn settings_without(&self, left_out: &[usize]) -> Vec<Levels> {
        let mut settings = BTreeSet::new();
        for levels in &self.levels {
            let mut levels = levels.clone();
            for &factor in left_out.iter() {
                levels[factor] = 0;
            }
            settings.insert(levels);
        }
        settings.into_iter().collect()
    }

    /// The combinations at each level of a factor, with the others as given.
    pub fn along(&self, factor: usize, held: &Levels) -> Vec<Member> {
        let member = |level| {
            let mut levels = held.clone();
            levels[factor] = level;
            let combination = self.find(&levels)?;
            Some(Member { level, combination })
        };
        let levels = 0..self.factors[factor].levels.len();
        levels.filter_map(member).collect()
    }

    /// Every slice along a factor that has an effect there.
    pub fn slices(&self, factor: usize) -> Vec<Slice> {
        let settings = self.settings_without(&[factor]).into_iter();
        let slice = |held| Slice {
            members: self.along(factor, &held),
            held,
        };
        settings
            .filter(|held| self.reads(held, factor))
            .map(slice)
            .collect()
    }

    /// The levels in words, as `angel, 20 players`, without those of some factors.
    pub fn describe(&self, levels: &Levels, left_out: &[usize]) -> String {
        let is_of_any_mode = self.factor(MODE).is_some_and(|it| left_out.contains(&it));
        let is_shown = |&factor: &usize| {
            !left_out.contains(&factor) && (is_of_any_mode || self.reads(levels, factor))
        };

        let shown = (0..self.factors.len()).filter(is_shown);
        let words = shown.map(|factor| self.factors[factor].describe(levels[factor]));
        Vec::from_iter(words).join(", ")
    }

    /// Only its levels, as `angel, 20`.
    pub fn brief_name(&self, combination: usize) -> String {
        let levels = &self.levels[combination];
        let read = (0..levels.len()).filter(|&factor| self.reads(levels, factor));
        Vec::from_iter(read.map(|it| self.factors[it].levels[levels[it]].as_str())).join(", ")
    }

    /// A combination in words. In a run of only one, that is nothing.
    pub fn name(&self, combination: usize) -> String {
        self.describe(&self.levels[combination], &[])
    }
}

fn factor_of(key: &str, groups: &[Group]) -> Option<Factor> {
    let mut seen = BTreeSet::new();
    let levels: Vec<_> = groups
        .iter()
        .filter_map(|group| group.combination.value_of(key))
        .filter(|value| seen.insert(value.clone()))
        .collect();

    (levels.len() > 1 && is_free(key, groups)).then(|| Factor::new(key, levels))
}

/// A mode or a probe interval that only follows from the variant, or from a swept key, is no factor of its own.
fn is_free(key: &str, groups: &[Group]) -> bool {
    match key {
        MODE => {
            let variants = BTreeSet::from_iter(groups.iter().map(|it| it.values.get(VARIANT)));
            let with_modes = groups
                .iter()
                .map(|it| (it.values.get(VARIANT), it.combination.value_of(MODE)));
            BTreeSet::from_iter(with_modes).len() > variants.len()
        }
        PROBE_INTERVAL => {
            let others = groups
                .iter()
                .map(|it| (it.combination.value_of(MODE), &it.values));
            BTreeSet::from_iter(others).len() < groups.len()
        }
        _ => true,
    }
}
