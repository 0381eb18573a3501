//! An axis fitted to its values: its ends, its ticks, and where a value lies along it.

use super::{Axis, Scale, WIDE_RANGE};
use crate::units::{short, tidy};

/// Room beyond the outermost values, as a share of their range.
const MARGIN: f64 = 0.05;
const MOST_TICKS: f64 = 6.0;
/// Over fewer powers of ten than this, a logarithmic axis also has ticks at 2 and 5.
const FEW_DECADES: f64 = 2.7;

pub struct Ruler {
    low: f64,
    high: f64,
    pub is_log: bool,
    pub ticks: Vec<Tick>,
}

pub struct Tick {
    pub value: f64,
    pub text: String,
}

/// What an axis has to hold.
#[derive(Default)]
pub struct Extent {
    pub values: Vec<f64>,
    /// The ends of intervals. They have no say in the scale.
    pub ends: Vec<f64>,
    /// On a linear scale, so that sizes can be compared by eye.
    pub from_zero: bool,
}

fn least(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::INFINITY, f64::min)
}

fn most(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::NEG_INFINITY, f64::max)
}

impl Ruler {
    pub fn new(axis: &Axis, extent: &Extent) -> Self {
        let values = || extent.values.iter().copied();
        let is_positive = least(values()) > 0.0 && !extent.values.is_empty();
        let is_wide = most(values()) >= least(values()) * WIDE_RANGE;

        match &axis.scale {
            Scale::Categories(names) | Scale::Sequence(names) => Self::of_names(names),
            Scale::Log if is_positive => Self::logarithmic(axis, extent),
            Scale::Auto if is_positive && is_wide => Self::logarithmic(axis, extent),
            _ => Self::linear(axis, extent),
        }
    }

    fn of_names(names: &[String]) -> Self {
        let tick = |(name, place): (&String, u32)| Tick {
            value: place.into(),
            text: name.clone(),
        };
        Self {
            low: -0.5,
            high: names.len() as f64 - 0.5,
            is_log: false,
            ticks: names.iter().zip(0..).map(tick).collect(),
        }
    }

    fn linear(axis: &Axis, extent: &Extent) -> Self {
        let zero = (extent.from_zero || extent.values.is_empty()).then_some(0.0);
        let all = || {
            extent
                .values
                .iter()
                .chain(&extent.ends)
                .copied()
                .chain(zero)
        };
        let mut low = least(all());
        let mut high = most(all());
        if high - low <= high.abs() * 1e-9 {
            high += high.abs().max(1.0);
        }

        let margin = (high - low) * MARGIN;
        // A line along zero must still clear the axis.
        low -= if low == 0.0 { margin / 2.0 } else { margin };
        high += margin;
        if let Some(range) = axis.range.as_ref().filter(|it| it.start() < it.end()) {
            low = *range.start();
            high = *range.end();
        }

        let rough = (high - low) / MOST_TICKS;
        let power = 10_f64.powf(rough.log10().floor());
        let steps = [1.0, 2.0, 5.0].map(|step| step * power);
        let mut step = steps
            .into_iter()
            .find(|&it| it >= rough)
            .unwrap_or(10.0 * power);
        if !extent.from_zero && extent.values.iter().all(|it| it.fract() == 0.0) {
            step = step.max(1.0);
        }

        let multiples = (low / step).ceil() as i64..=(high / step).floor() as i64;
        Self {
            low,
            high,
            is_log: false,
            ticks: multiples.map(|it| Tick::at(it as f64 * step)).collect(),
        }
    }

    fn logarithmic(axis: &Axis, extent: &Extent) -> Self {
        // An interval that reaches towards zero would stretch the axis without end.
        let smallest = least(extent.values.iter().copied());
        let ends = extent.ends.iter().filter(|&&end| end > smallest / 10.0);
        let all = || extent.values.iter().chain(ends.clone()).copied();

        let mut low = least(all()).log10();
        let mut high = most(all()).log10();
        let margin = ((high - low) * MARGIN).max(MARGIN);
        low -= margin;
        high += margin;
        if let Some(range) = axis.range.as_ref().filter(|it| *it.start() > 0.0) {
            low = range.start().log10();
            high = range.end().log10();
        }

        let multiples: &[f64] = match high - low {
            ..1.0 => &[1.0, 1.5, 2.0, 3.0, 5.0, 7.0],
            ..FEW_DECADES => &[1.0, 2.0, 5.0],
            _ => &[1.0],
        };
        let stride = ((high - low) / (MOST_TICKS + 2.0)).ceil().max(1.0) as usize;
        let powers = (low.floor() as i32..=high.ceil() as i32).step_by(stride);
        let ticks = powers
            .flat_map(|power| multiples.iter().map(move |it| it * 10_f64.powi(power)))
            .filter(|value| (low..=high).contains(&value.log10()));

        Self {
            low,
            high,
            is_log: true,
            ticks: ticks.map(Tick::at).collect(),
        }
    }

    /// From 0 at its low end to 1 at its high end. A value beyond an end lies on it.
    pub fn share(&self, value: f64) -> f64 {
        let value = match self.is_log {
            true => value.max(f64::MIN_POSITIVE).log10(),
            false => value,
        };
        ((value - self.low) / (self.high - self.low)).clamp(0.0, 1.0)
    }
}

impl Tick {
    fn at(value: f64) -> Self {
        let value = tidy(value);
        let is_plain = value == 0.0 || (1e-4..1e7).contains(&value.abs());
        Self {
            value,
            text: if is_plain {
                short(value)
            } else {
                format!("{value:e}")
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn ruler(values: &[f64]) -> Ruler {
        let extent = Extent {
            values: values.into(),
            from_zero: true,
            ..Extent::default()
        };
        Ruler::new(&Axis::default(), &extent)
    }

    #[test]
    fn only_a_wide_positive_range_is_logarithmic() {
        assert!(ruler(&[5.0, 2500.0]).is_log);
        assert!(!ruler(&[5.0, 25.0]).is_log && !ruler(&[0.0, 2500.0]).is_log);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn every_value_lies_inside_and_ticks_say_their_values(
            digits in prop::collection::vec(-2.0..10.0_f64, 1..6),
            power in -8..12_i32,
        ) {
            let values = Vec::from_iter(digits.iter().map(|it| it * 10_f64.powi(power)));
            let ruler = ruler(&values);

            prop_assert!(values.iter().all(|&it| 0.0 < ruler.share(it) && ruler.share(it) < 1.0));
            prop_assert!((2..=12).contains(&ruler.ticks.len()));
            prop_assert!(ruler.ticks.iter().all(|it| it.text.parse() == Ok(it.value)));
        }
    }
}
