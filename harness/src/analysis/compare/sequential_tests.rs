//! The error rates of a run that goes on until it is decided, and the repeats that it takes.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand_distr::{Distribution, LogNormal, Normal};
use serde_json::{Value as Json, json};

use super::tests::{MOST_FALSE_REGRESSIONS, MOST_UNDESERVED_PASSES, figures_of, plan_of};
use crate::analysis::{Summary, Verdict};
use crate::measure::Value;
use crate::store::Stored;

const COMPARISONS: usize = 1000;

/// Of many runs.
struct Ends {
    passes: f64,
    regressions: f64,
    mean_repeats: f64,
}

/// `draw` is told whether the trial is the new variant's.
fn simulate(
    repeat: Json,
    matters: f64,
    runs: usize,
    draw: impl Fn(&mut ChaCha8Rng, bool) -> f64,
) -> Ends {
    let plan = plan_of(json!({
        "hosts": 2,
        "programs": [{ "host": "h1", "run": ":" }],
        "variants": { "old": {}, "new": {} },
        "repeat": repeat,
        "expect": { "m": { "better": "lower", "matters": matters } },
    }));
    let trial = plan.trial(plan.manifest.trials()[0]).unwrap();
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    let mut passes = 0;
    let mut regressions = 0;
    let mut repeats = 0;

    for _ in 0..runs {
        let mut manifest = plan.manifest.clone();
        let mut trials = Vec::<Stored>::new();
        let verdict = loop {
            for id in manifest.trials() {
                if trials.iter().all(|it| it.number != id.number) {
                    let sample = |_| Value::Number(draw(&mut rng, id.combination == 1));
                    let figures = figures_of(&trial, 1, 1, sample);
                    trials.push(Stored::new(id, 1, id.repeat.into(), figures));
                }
            }
            trials.sort_by_key(|it| it.number);

            let comparison = Summary::of(&manifest, &trials, None).comparison.unwrap();
            match &mut manifest.looks {
                Some(looks) if !looks.is_at_last() && comparison.wants_more_repeats() => {
                    looks.go_on()
                }
                _ => break comparison.verdict,
            }
        };

        passes += usize::from(verdict == Verdict::Pass);
        regressions += usize::from(verdict == Verdict::Fail);
        repeats += trials.len() / 2;
    }

    let share = |count: usize| count as f64 / runs as f64;
    Ends {
        passes: share(passes),
        regressions: share(regressions),
        mean_repeats: share(repeats),
    }
}

/// With a deviation of 1, and this much worse in the new variant.
fn normal(worsening: f64) -> impl Fn(&mut ChaCha8Rng, bool) -> f64 {
    move |rng, is_new| Normal::new(40.0, 1.0).unwrap().sample(rng) + worsening * f64::from(is_new)
}

fn until_decided() -> Json {
    json!({ "min": 3, "max": 30 })
}

#[test]
fn looking_several_times_keeps_the_error_rates() {
    for matters in [0.5, 1.0, 2.0] {
        let unchanged = simulate(until_decided(), matters, COMPARISONS, normal(0.0));
        let worse = simulate(until_decided(), matters, COMPARISONS, normal(matters));
        println!(
            "normal, {matters} matters: {} false regressions, {} undeserved passes; {} of the unchanged pass",
            unchanged.regressions, worse.passes, unchanged.passes
        );
        assert!(unchanged.regressions <= MOST_FALSE_REGRESSIONS);
        assert!(worse.passes <= MOST_UNDESERVED_PASSES);
    }
}

#[test]
fn looking_several_times_keeps_the_error_rates_of_a_long_tailed_metric() {
    for (sigma, factor) in [(0.5, 1.5), (1.0, 2.0)] {
        let matters = (factor - 1.0) * f64::exp(sigma * sigma / 2.0);
        let times = |factor: f64| {
            let log_normal = LogNormal::new(0.0, sigma).unwrap();
            move |rng: &mut ChaCha8Rng, is_new| {
                log_normal.sample(rng) * if is_new { factor } else { 1.0 }
            }
        };

        let unchanged = simulate(until_decided(), matters, COMPARISONS, times(1.0));
        let worse = simulate(until_decided(), matters, COMPARISONS, times(factor));
        println!(
            "log-normal, sigma {sigma}: {} false regressions, {} undeserved passes",
            unchanged.regressions, worse.passes
        );
        assert!(unchanged.regressions <= MOST_FALSE_REGRESSIONS);
        assert!(worse.passes <= MOST_UNDESERVED_PASSES);
    }
}

#[test]
fn a_clear_regression_takes_far_fewer_repeats_than_a_fixed_count() {
    const POWER: f64 = 0.8;
    const RUNS: usize = 300;

    for matters in [1.0, 1.5] {
        let finds = |&count: &u32| {
            simulate(json!(count), matters, RUNS, normal(matters)).regressions >= POWER
        };
        let fixed = (8..).find(finds).unwrap();
        let repeat = json!({ "min": 3, "max": fixed });
        let [twice, thrice] = [2.0, 3.0]
            .map(|times| simulate(repeat.clone(), matters, RUNS, normal(times * matters)));

        println!(
            "{matters} matters: {fixed} fixed repeats; twice that takes {}, and thrice {}",
            twice.mean_repeats, thrice.mean_repeats
        );
        assert!(twice.regressions > 0.99);
        assert!(twice.mean_repeats <= 0.6 * f64::from(fixed));
    }
}
