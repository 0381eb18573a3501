//! The smallest change that matters, where the user has not said. Each statistic has a size that suits its noise, so
//! that an unchanged program can pass.

use crate::analysis::series::{Series, Statistic};
use crate::analysis::stats::Estimate;
use crate::measure::Digest;
use crate::metrics::Matters;

const USUAL: Matters = Matters {
    amount: 1e-9,
    share_of_base: 0.05,
};
const SAMPLES: Matters = Matters {
    amount: 1e-9,
    share_of_base: 0.1,
};

/// The 99th percentile of normal samples is 3.7 times as noisy as their mean.
const TAIL_FACTOR: f64 = 4.0;
/// A long tail rests on a few rare events, so it may grow by this share of its length. So may its pull on the mean.
const TAIL_GROWTH: f64 = 0.5;
/// But a figure that is steady from trial to trial gets no more of that than this many of its standard deviations.
const NOISE_DEVIATIONS: f64 = 3.0;
/// A tail this many times shorter than the other is a floor, such as the path's own delay, and is steady.
const FLOOR_RATIO: f64 = 2.0;

/// A count may move by this many of the standard deviations that chance alone gives it, and by one event.
const COUNT_DEVIATIONS: f64 = 2.0;
/// For something that is true or false of a whole trial.
const SHARE_OF_TRIALS: f64 = 0.1;
/// For something that is true or false many times in a trial, by the rarer of the two.
const SHARE_OF_SAMPLES: Matters = Matters {
    amount: 0.01,
    share_of_base: 0.1,
};

/// `given` is what the user has said of the metric's mean.
pub fn of(statistic: Statistic, base: &Series, given: Option<f64>) -> f64 {
    let level = |statistic| base.mean(statistic).unwrap_or_default();
    let mean = level(Statistic::Mean);
    let median = level(Statistic::Median);

    // A percentile of whole numbers cannot move by less than one.
    let is_whole = |it: &Digest| {
        [it.sum, it.p50, it.p99]
            .iter()
            .all(|value| value.fract() == 0.0)
    };
    let least_step = f64::from(base.digests().iter().all(is_whole));

    let as_far_as_noise_needs = |allowance: f64| {
        let estimate = Estimate::of(&base.observe(statistic).values);
        allowance.min(NOISE_DEVIATIONS * estimate.and_then(|it| it.sd).unwrap_or_default())
    };

    match statistic {
        Statistic::Samples => SAMPLES.at(level(statistic)),
        Statistic::Sum => {
            let by_chance = COUNT_DEVIATIONS * level(statistic).sqrt();
            USUAL.at(level(statistic)).max(by_chance).max(1.0)
        }
        Statistic::Mean => USUAL
            .at(mean)
            .max(as_far_as_noise_needs(TAIL_GROWTH * (mean - median).abs())),
        Statistic::Median => given
            .unwrap_or(USUAL.at(mean).max(USUAL.at(median)))
            .max(least_step),
        Statistic::HighTail | Statistic::LowTail => {
            let usual = (TAIL_FACTOR * USUAL.at(level(statistic))).max(USUAL.at(median));
            let least = given.map_or(usual, |given| TAIL_FACTOR * given);
            least
                .max(as_far_as_noise_needs(tail_growth(statistic, base)))
                .max(least_step)
        }
    }
}

fn tail_growth(tail: Statistic, base: &Series) -> f64 {
    let length = |tail| Some((base.mean(tail)? - base.mean(Statistic::Median)?).abs());
    let own = length(tail).unwrap_or_default();
    let longest = [Statistic::HighTail, Statistic::LowTail]
        .into_iter()
        .filter_map(length)
        .fold(0.0, f64::max);

    if own * FLOOR_RATIO < longest {
        0.0
    } else {
        own * TAIL_GROWTH
    }
}

/// For a metric that is true or false.
pub fn of_share(base: &Series, varies_within_trials: bool) -> f64 {
    let share = base.mean(Statistic::Mean).unwrap_or_default();
    if varies_within_trials {
        SHARE_OF_SAMPLES.at(share.min(1.0 - share))
    } else {
        SHARE_OF_TRIALS
    }
}
