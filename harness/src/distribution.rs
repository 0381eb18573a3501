//! A histogram that stays small when values cluster, since a large game needs one for each pair.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Buckets are 0.1% wide, like HdrHistogram's at three digits. Each keeps its sum, so that a constant is given back exactly.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<(f64, u64)>", into = "Vec<(f64, u64)>")]
pub struct Distribution(BTreeMap<i32, (f64, u64)>);

impl Distribution {
    pub fn add(&mut self, value: f64) {
        self.add_many(value, 1);
    }

    pub fn add_many(&mut self, value: f64, count: u64) {
        // The exponent and the first ten bits of the fraction.
        let key = (value.abs().to_bits() >> 42) as i32;
        let bucket = self
            .0
            .entry(if value < 0.0 { -key } else { key })
            .or_default();
        *bucket = (bucket.0 + value * count as f64, bucket.1 + count);
    }

    pub fn merge(&mut self, other: &Self) {
        for (value, count) in other.iter() {
            self.add_many(value, count);
        }
    }

    /// Each bucket's mean and count, in order.
    pub fn iter(&self) -> impl Iterator<Item = (f64, u64)> + Clone {
        self.0
            .values()
            .map(|&(sum, count)| (sum / count as f64, count))
    }

    pub fn count(&self) -> u64 {
        self.0.values().map(|bucket| bucket.1).sum()
    }

    pub fn sum(&self) -> f64 {
        self.0.values().map(|bucket| bucket.0).sum()
    }

    pub fn mean(&self) -> Option<f64> {
        (!self.0.is_empty()).then(|| self.sum() / self.count() as f64)
    }

    /// The least value that at least this share of the samples do not exceed.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let rank = (share * self.count() as f64 - 1e-9).ceil() as u64;
        let mut seen = 0;
        self.iter().find_map(|(value, count)| {
            seen += count;
            (seen >= rank).then_some(value)
        })
    }
}

impl From<Vec<(f64, u64)>> for Distribution {
    fn from(buckets: Vec<(f64, u64)>) -> Self {
        let mut samples = Self::default();
        for (value, count) in buckets {
            if count > 0 {
                samples.add_many(value, count);
            }
        }
        samples
    }
}

impl From<Distribution> for Vec<(f64, u64)> {
    fn from(samples: Distribution) -> Self {
        samples.iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn quantiles_are_within_a_thousandth_of_sorting(mut values in prop::collection::vec(-1e4..1e6_f64, 1..300), share in 0.01..1.0_f64) {
            let samples = Distribution::from(values.iter().map(|&value| (value, 1)).collect::<Vec<_>>());
            values.sort_by(f64::total_cmp);
            let exact = values[(share * values.len() as f64).ceil() as usize - 1];
            prop_assert!((samples.quantile(share).unwrap() - exact).abs() <= exact.abs() * 1e-3);
        }
    }
}
