//! One metric of one subject, across a combination's valid trials.

use crate::measure::{Digest, Domain};

/// What is taken of each trial's samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Statistic {
    Mean,
    /// It stands in place of the mean, for a count.
    Sum,
    Median,
    HighTail,
    LowTail,
    /// How many samples there were.
    Samples,
}

impl Statistic {
    /// Those that have a name of their own.
    pub const SUFFIXED: [Self; 4] = [Self::Median, Self::HighTail, Self::LowTail, Self::Samples];

    /// What follows the metric's name in tables and under `expect`.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Mean | Self::Sum => "",
            Self::Median => "_p50",
            Self::HighTail => "_p99",
            Self::LowTail => "_p01",
            Self::Samples => "_samples",
        }
    }

    fn of(self, digest: &Digest) -> Option<f64> {
        match self {
            Self::Sum => Some(digest.sum),
            Self::Samples => Some(digest.samples as f64),
            _ if digest.samples == 0 => None,
            Self::Mean => Some(crate::units::tidy(digest.mean())),
            Self::Median => Some(digest.p50),
            Self::HighTail => Some(digest.p99),
            Self::LowTail => digest.p01,
        }
    }
}

/// A number for each of some trials.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observations {
    pub seeds: Vec<u64>,
    pub values: Vec<f64>,
}

impl Observations {
    pub fn mean(&self) -> Option<f64> {
        let count = self.values.len();
        (count > 0).then(|| self.values.iter().sum::<f64>() / count as f64)
    }

    pub fn map(&self, change: impl Fn(f64) -> f64) -> Self {
        Self {
            seeds: self.seeds.clone(),
            values: self.values.iter().copied().map(change).collect(),
        }
    }
}

impl FromIterator<(u64, f64)> for Observations {
    fn from_iter<I: IntoIterator<Item = (u64, f64)>>(trials: I) -> Self {
        let (seeds, values) = trials.into_iter().unzip();
        Self { seeds, values }
    }
}

/// It holds only the trials that have the figure.
#[derive(Clone, Debug, Default)]
pub struct Series {
    seeds: Vec<u64>,
    digests: Vec<Digest>,
}

pub static NO_SERIES: Series = Series {
    seeds: Vec::new(),
    digests: Vec::new(),
};

impl Series {
    pub fn push(&mut self, seed: u64, digest: Digest) {
        self.seeds.push(seed);
        self.digests.push(digest);
    }

    pub fn digests(&self) -> &[Digest] {
        &self.digests
    }

    pub fn trials(&self) -> usize {
        self.digests.len()
    }

    pub fn has_trial(&self, seed: u64) -> bool {
        self.seeds.contains(&seed)
    }

    pub fn domain(&self) -> Domain {
        self.digests
            .iter()
            .map(|digest| digest.domain)
            .max()
            .unwrap_or_default()
    }

    pub fn mean(&self, statistic: Statistic) -> Option<f64> {
        self.observe(statistic).mean()
    }

    pub fn observe(&self, statistic: Statistic) -> Observations {
        let trials = self.seeds.iter().zip(&self.digests);
        trials
            .filter_map(|(&seed, digest)| Some((seed, statistic.of(digest)?)))
            .collect()
    }

    /// The number of samples in each of these trials, which include the series' own in their order.
    pub fn samples_in(&self, all_seeds: &[u64]) -> Observations {
        let mut own = self.seeds.iter().zip(&self.digests).peekable();
        let count = |&seed: &u64| {
            let found = own.next_if(|(own_seed, _)| **own_seed == seed);
            (seed, found.map_or(0.0, |(_, digest)| digest.samples as f64))
        };
        all_seeds.iter().map(count).collect()
    }
}
