//! What two runs show about one figure: how much worse it may be, and how surely it is worse at all.

use crate::analysis::exact::CountedChange;
use crate::analysis::series::Observations;
use crate::analysis::stats::{Difference, Interval, ONE_SIDED_95, TWO_SIDED_95};
use crate::metrics::Better;

/// Logarithms are taken of each value plus this share of the base's mean, so that values near 0 do not rule them.
const LOG_OFFSET: f64 = 0.125;

/// Student's bound alone will do at this confidence, which leaves room for any likely skew.
const BEYOND_SKEW: f64 = 0.9999;

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Rise,
    Fall,
}

#[derive(Clone, Copy)]
pub struct Evidence {
    pub difference: Difference,
    /// Where nobody has said which way is better, a change either way counts.
    better: Option<Better>,
    /// Pairing halves the degrees of freedom, which with few trials costs more than it gains unless the seed decides the
    /// figure. So a worsening may show either way, and its chance is doubled for looking twice.
    unpaired: Option<Difference>,
    /// Whole numbers that vary can differ by the same in every trial through chance alone.
    is_coarse: bool,
    ratio: Option<Ratio>,
    counted: Option<CountedChange>,
    /// Of the error rates, if the same figure is looked at several times.
    share: f64,
}

/// The change as a factor. A figure that cannot be negative often spreads in proportion to its size, with a long tail.
/// A few trials then tend to miss the tail and its spread together, and Student's bound alone would be too low.
#[derive(Clone, Copy)]
struct Ratio {
    logs: Difference,
    /// The base's mean, with the offset.
    level: f64,
}

impl Ratio {
    fn between(base: &Observations, new: &Observations) -> Option<Self> {
        let mean = base.mean().filter(|&mean| mean > 0.0)?;
        if base
            .values
            .iter()
            .chain(&new.values)
            .any(|&value| value < 0.0)
        {
            return None;
        }

        let offset = mean * LOG_OFFSET;
        let log = |value: f64| (value + offset).ln();
        Some(Self {
            logs: Difference::between(&base.map(log), &new.map(log))?,
            level: mean + offset,
        })
    }

    /// In the figure's own unit.
    fn bounds(self, confidence: f64) -> Interval {
        let logs = self.logs.bounds(confidence);
        Interval {
            low: self.level * logs.low.exp_m1(),
            high: self.level * logs.high.exp_m1(),
        }
    }
}

impl Evidence {
    /// Each run needs two trials.
    pub fn of(
        base: &Observations,
        new: &Observations,
        better: Option<Better>,
        counted: Option<CountedChange>,
    ) -> Option<Self> {
        let difference = Difference::between(base, new)?;
        let varies = |side: &Observations| side.values.iter().any(|&value| value != side.values[0]);
        let are_whole = base
            .values
            .iter()
            .chain(&new.values)
            .all(|value| value.fract() == 0.0);

        Some(Self {
            difference,
            better,
            unpaired: Difference::unpaired(base, new).filter(|_| difference.is_paired),
            is_coarse: are_whole && (varies(base) || varies(new)),
            ratio: Ratio::between(base, new).filter(|_| counted.is_none()),
            counted,
            share: 1.0,
        })
    }

    /// The same means and spreads, from this many times the trials.
    pub fn times(self, factor: f64) -> Self {
        Self {
            difference: self.difference.times(factor),
            better: self.better,
            unpaired: self.unpaired.map(|it| it.times(factor)),
            is_coarse: self.is_coarse,
            ratio: self.ratio.map(|ratio| Ratio {
                logs: ratio.logs.times(factor),
                ..ratio
            }),
            counted: self.counted.map(|counted| counted.times(factor)),
            share: self.share,
        }
    }

    pub fn with_share(self, share: f64) -> Self {
        Self { share, ..self }
    }

    /// What a single look must have, for all of them together to have this.
    fn confidence_for(&self, overall: f64) -> f64 {
        1.0 - (1.0 - overall) * self.share
    }

    /// By more than chance, where it is known which way is better.
    pub fn is_improvement(&self) -> bool {
        self.better.is_some() && self.worst_of(self.interval()) < 0.0
    }

    pub fn counts_either_way(&self) -> bool {
        self.better.is_none()
    }

    fn bad_directions(&self) -> &'static [Direction] {
        match self.better {
            Some(Better::Lower) => &[Direction::Rise],
            Some(Better::Higher) => &[Direction::Fall],
            None => &[Direction::Rise, Direction::Fall],
        }
    }

    /// How far an interval of changes reaches the wrong way.
    fn worst_of(&self, changes: Interval) -> f64 {
        let reach = |direction: &Direction| match direction {
            Direction::Rise => changes.high,
            Direction::Fall => -changes.low,
        };
        self.bad_directions()
            .iter()
            .map(reach)
            .fold(f64::MIN, f64::max)
    }

    pub fn worsening(&self) -> f64 {
        let change = self.difference.value;
        self.worst_of(Interval {
            low: change,
            high: change,
        })
    }

    /// Exact bounds take the events for independent, and Student's show when trials differ more than that allows.
    fn bounds(&self, confidence: f64) -> Interval {
        let confidence = self.confidence_for(confidence);
        let student = self.difference.bounds(confidence);
        match self.counted.filter(|counted| counted.is_needed()) {
            Some(counted) => student.covering(counted.bounds(confidence)),
            None => student,
        }
    }

    /// The 95% interval of the change.
    pub fn interval(&self) -> Interval {
        self.bounds(TWO_SIDED_95)
    }

    /// With 95% confidence.
    pub fn rules_out(&self, worsening: f64) -> bool {
        let excludes = |bounds| self.worst_of(bounds) < worsening;
        let holds_as_ratio = self
            .ratio
            .is_none_or(|ratio| excludes(ratio.bounds(self.confidence_for(ONE_SIDED_95))));

        excludes(self.bounds(if holds_as_ratio {
            ONE_SIDED_95
        } else {
            BEYOND_SKEW
        }))
    }

    fn students_chance(&self, change: f64) -> f64 {
        let chance = |test: Difference| {
            let test = if self.is_coarse {
                test.with_rounding_noise()
            } else {
                test
            };
            test.chance_of(change)
        };

        match self.unpaired {
            Some(unpaired) => 2.0 * chance(self.difference).min(chance(unpaired)),
            None => chance(self.difference),
        }
    }

    /// Of so great a worsening, were there no change.
    pub fn chance(&self) -> f64 {
        let counted = self.counted.filter(|counted| counted.is_needed());
        let chance = |direction: &Direction| {
            let (change, counted) = match direction {
                Direction::Rise => (self.difference.value, counted),
                Direction::Fall => (-self.difference.value, counted.map(CountedChange::reversed)),
            };
            let exact = counted.map_or(0.0, CountedChange::chance_of_rise);
            self.students_chance(change).max(exact)
        };

        let directions = self.bad_directions();
        let least = directions.iter().map(chance).fold(1.0, f64::min);
        (least * directions.len() as f64 / self.share).min(1.0)
    }
}
