//! Intervals and tests. Trials are the samples.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

use super::series::Observations;

use crate::metrics::Possible;
use crate::units::{places_for, round};

/// The confidence of each end of an interval.
pub const ONE_SIDED_95: f64 = 0.95;
pub const TWO_SIDED_95: f64 = 0.975;

fn student(freedom: f64) -> StudentsT {
    StudentsT::new(0.0, 1.0, freedom.max(1.0)).expect("the degrees of freedom are positive")
}

/// A mean with its 95% interval, which one trial alone does not have.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Estimate {
    pub n: usize,
    pub mean: f64,
    pub sd: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// Whether the interval was cut short where the possible values end.
    #[serde(skip)]
    is_cut: bool,
}

impl Estimate {
    pub fn of(values: &[f64]) -> Option<Self> {
        let (n, mean) = (values.len(), values.mean());
        let sd = (n > 1).then(|| values.std_dev());
        let half = sd.map(|sd| {
            if sd == 0.0 {
                0.0
            } else {
                student(n as f64 - 1.0).inverse_cdf(TWO_SIDED_95) * sd / (n as f64).sqrt()
            }
        });
        (n > 0).then(|| Self {
            n,
            mean,
            sd,
            low: half.map(|half| mean - half),
            high: half.map(|half| mean + half),
            is_cut: false,
        })
    }

    /// The same, with no part of its interval outside the possible values. The true mean cannot lie there, so the
    /// interval holds it as often as before. A limit that some trial breaks is taken to be none.
    pub fn within(values: &[f64], possible: Possible) -> Option<Self> {
        let mut estimate = Self::of(values)?;
        let (low, high) = (estimate.low, estimate.high);

        if values.iter().all(|&value| value >= possible.least) {
            estimate.low = low.map(|low| low.max(possible.least));
        }
        if values.iter().all(|&value| value <= possible.most) {
            estimate.high = high.map(|high| high.min(possible.most));
        }
        estimate.is_cut = (estimate.low, estimate.high) != (low, high);
        Some(estimate)
    }

    pub fn interval(&self) -> Option<Interval> {
        Some(Interval {
            low: self.low?,
            high: self.high?,
        })
    }

    /// As `40.2 ± 0.3`, or `67.7 (0 to 100)` if the interval is lopsided.
    pub fn show(&self) -> String {
        let places = places_for(self.mean);
        let mean = round(self.mean);
        let end = |value: f64| match value.fract() == 0.0 {
            true => format!("{:.0}", value + 0.0),
            false => format!("{value:.places$}"),
        };

        match self.interval() {
            Some(it) if self.is_cut => format!("{mean} ({} to {})", end(it.low), end(it.high)),
            Some(it) => format!("{mean} ± {:.places$}", it.high - self.mean),
            None => mean,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    pub fn holds(self, value: f64) -> bool {
        (self.low..=self.high).contains(&value)
    }

    /// The narrowest that holds both.
    pub fn covering(self, other: Self) -> Self {
        Self {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
        }
    }
}

/// The mean of `new` less that of `base`. The finding, the gate and the papers' claims all test with it.
#[derive(Clone, Copy, Debug)]
pub struct Difference {
    pub value: f64,
    /// Cohen's d, where the trials vary at all.
    pub effect_size: Option<f64>,
    pub is_paired: bool,
    error: f64,
    freedom: f64,
    /// Of the smaller side.
    trials: f64,
}

impl Difference {
    /// Trials on the same seeds are paired; otherwise it is Welch's test. Each side needs two.
    pub fn between(base: &Observations, new: &Observations) -> Option<Self> {
        Self::of(base, new, base.seeds == new.seeds)
    }

    /// Welch's test, whatever the seeds.
    pub fn unpaired(base: &Observations, new: &Observations) -> Option<Self> {
        Self::of(base, new, false)
    }

    fn of(base: &Observations, new: &Observations, is_paired: bool) -> Option<Self> {
        let (base, new) = (base.values.as_slice(), new.values.as_slice());
        let trials = base.len().min(new.len()) as f64;
        if trials < 2.0 {
            return None;
        }

        let variance_of_mean = |values: &[f64]| values.variance() / values.len() as f64;
        let (variance, freedom) = if is_paired {
            let changes: Vec<_> = base.iter().zip(new).map(|(base, new)| new - base).collect();
            (variance_of_mean(&changes), trials - 1.0)
        } else {
            let variance = variance_of_mean(base) + variance_of_mean(new);
            let weight = |side: &[f64]| variance_of_mean(side).powi(2) / (side.len() as f64 - 1.0);
            (variance, variance.powi(2) / (weight(base) + weight(new)))
        };

        let value = new.mean() - base.mean();
        let spread = ((base.variance() + new.variance()) / 2.0).sqrt();
        Some(Self {
            value,
            effect_size: (spread > 1e-9 * base.mean().abs()).then(|| value / spread),
            is_paired,
            error: variance.sqrt(),
            freedom,
            trials,
        })
    }

    /// The same means and spreads, from this many times the trials.
    pub fn times(self, factor: f64) -> Self {
        let trials = self.trials * factor;
        Self {
            error: self.error / factor.sqrt(),
            freedom: self.freedom * (trials - 1.0) / (self.trials - 1.0),
            trials,
            ..self
        }
    }

    /// With at least the error that rounding both sides to whole numbers gives.
    pub fn with_rounding_noise(self) -> Self {
        const ROUNDING_VARIANCE: f64 = 1.0 / 12.0;

        let least = (2.0 * ROUNDING_VARIANCE / self.trials).sqrt();
        Self {
            error: self.error.max(least),
            ..self
        }
    }

    /// Whether the two sides are the very same.
    pub fn is_nil(&self) -> bool {
        self.value == 0.0 && self.error == 0.0
    }

    /// Whether the 95% interval leaves out 0.
    pub fn is_clear(&self) -> bool {
        !self.bounds(TWO_SIDED_95).holds(0.0)
    }

    /// How far the true difference may lie from `value` on one side, with this confidence.
    pub fn margin(&self, confidence: f64) -> f64 {
        if self.error > 0.0 {
            student(self.freedom).inverse_cdf(confidence) * self.error
        } else {
            0.0
        }
    }

    /// Each end has this confidence.
    pub fn bounds(&self, confidence: f64) -> Interval {
        let margin = self.margin(confidence);
        Interval {
            low: self.value - margin,
            high: self.value + margin,
        }
    }

    /// The chance of a difference at least `size` in one given direction, were there none.
    pub fn chance_of(&self, size: f64) -> f64 {
        if self.error > 0.0 {
            student(self.freedom).sf(size / self.error)
        } else {
            f64::from(size <= 0.0)
        }
    }
}

/// Holm's adjustment for making all these tests at once.
pub fn holm(chances: &[f64]) -> Vec<f64> {
    let mut order: Vec<_> = (0..chances.len()).collect();
    order.sort_by(|&a, &b| chances[a].total_cmp(&chances[b]));
    let mut adjusted = vec![1.0; chances.len()];
    let mut floor = 0.0_f64;
    for (rank, index) in order.into_iter().enumerate() {
        floor = floor
            .max(chances[index] * (chances.len() - rank) as f64)
            .min(1.0);
        adjusted[index] = floor;
    }
    adjusted
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values are SciPy's: `t.interval`, `ttest_ind(equal_var=False)` and `ttest_rel`.
    #[test]
    fn agrees_with_scipy() {
        let base = [10.0, 12.0, 9.5, 11.0, 10.5];
        let new = [12.5, 13.0, 11.0, 15.0, 12.0];
        let near = |got: f64, expected: f64| {
            assert!((got - expected).abs() < 1e-5, "{got} is not {expected}")
        };
        near(Estimate::of(&base).unwrap().high.unwrap(), 11.794194);
        let on_seeds = |first: u64, values: [f64; 5]| (first..).zip(values).collect();
        let welch = Difference::between(&on_seeds(0, base), &on_seeds(9, new)).unwrap();
        let paired = Difference::between(&on_seeds(0, base), &on_seeds(0, new)).unwrap();
        near(welch.chance_of(welch.value), 0.016630);
        near(paired.chance_of(paired.value), 0.008525);
    }

    #[test]
    fn an_interval_ends_where_the_possible_values_do() {
        let show = |metric, values| {
            let estimate = Estimate::within(values, Possible::of_metric(metric));
            estimate.unwrap().show()
        };
        assert_eq!(show("late_pct", &[100.0, 100.0, 3.1]), "67.7 (0 to 100)");
        assert_eq!(show("late_pct", &[50.0, 51.0, 52.0]), "51.0 ± 2.5");
        assert_eq!(
            show("overhead_wire_pct", &[1.0, 99.0]),
            "50.0 (-100 to 672.6)"
        );
        assert_eq!(show("cpu_pct", &[99.0, 101.0, 103.0]), "101.0 ± 5.0");
    }

    #[test]
    fn holm_steps_down() {
        assert_eq!(holm(&[0.25, 0.0625, 0.1875]), [0.375, 0.1875, 0.375]);
    }
}
