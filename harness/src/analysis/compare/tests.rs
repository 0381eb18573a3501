//! The gate's error rates, on simulated runs that go the whole way from samples to the verdict.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, LogNormal, Normal, Poisson};
use serde_json::{Value as Json, json};

use super::{Comparison, Run, compare};
use crate::analysis::{Summary, Verdict};
use crate::campaign::{Plan, Request};
use crate::measure::{Sample, Subject, Value, When};
use crate::outcome::{Figures, Outcome};
use crate::recorder::Recorder;
use crate::store::{Manifest, Stored};
use crate::trial::Trial;

const COMPARISONS: usize = 2000;
pub const MOST_FALSE_REGRESSIONS: f64 = 0.015;
pub const MOST_UNDESERVED_PASSES: f64 = 0.065;

type Rng = ChaCha8Rng;

pub fn plan_of(scenario: Json) -> Plan {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("simulated.yaml");
    std::fs::write(&path, scenario.to_string()).unwrap();

    let request = Request {
        scenario: path.display().to_string(),
        ..Request::default()
    };
    Plan::new(&request).unwrap()
}

/// Of a trial in which the first hosts each report so many samples of `m`. `draw` is given the host.
pub fn figures_of(
    trial: &Trial,
    hosts: usize,
    samples: usize,
    mut draw: impl FnMut(usize) -> Value,
) -> Figures {
    let mut recorder = Recorder::new(trial, 1.0);
    for (host, name) in trial.hosts[..hosts].iter().enumerate() {
        let subject = Subject::Host(name.clone());
        for _ in 0..samples {
            let sample = Sample {
                when: When::At(std::time::Duration::ZERO),
                subject: &subject,
                metric: "m",
                value: draw(host),
            };
            recorder.add(sample).unwrap();
        }
    }

    let mut outcome = Outcome::default();
    recorder.finish(&mut outcome);
    outcome.figures
}

/// A scenario whose hosts each report the metric `m`.
struct Experiment {
    manifest: Manifest,
    trial: Trial,
    hosts: usize,
    samples: usize,
}

impl Experiment {
    fn new(repeats: usize, expect: Json) -> Self {
        let plan = plan_of(json!({
            "hosts": 3,
            "programs": [{ "host": "*", "run": ":" }],
            "repeat": repeats,
            "expect": expect,
        }));
        Self {
            trial: plan.trial(plan.manifest.trials()[0]).unwrap(),
            manifest: plan.manifest,
            hosts: 1,
            samples: 1,
        }
    }

    fn with(self, hosts: usize, samples: usize) -> Self {
        Self {
            hosts,
            samples,
            ..self
        }
    }

    /// `draw` is given the host. Runs with the same `first_seed` are paired.
    fn run(&self, first_seed: u64, mut draw: impl FnMut(usize) -> Value) -> Run {
        let mut trials = Vec::new();
        for id in self.manifest.trials() {
            let figures = figures_of(&self.trial, self.hosts, self.samples, &mut draw);
            trials.push(Stored::new(id, 1, first_seed + id.number as u64, figures));
        }

        Run {
            summary: Summary::of(&self.manifest, &trials, None),
            manifest: self.manifest.clone(),
        }
    }

    fn compare(
        &self,
        base: impl FnMut(usize) -> Value,
        new: impl FnMut(usize) -> Value,
    ) -> Comparison {
        compare(&self.run(0, base), &self.run(0, new)).unwrap()
    }

    /// Of the comparisons, half paired and half not, that end in `verdict`. `draw` is told whether the run is the new one.
    fn share(
        &self,
        verdict: Verdict,
        comparisons: usize,
        draw: impl Fn(&mut Rng, bool) -> Value,
    ) -> f64 {
        let mut rng = Rng::seed_from_u64(1);
        let ends_so = |number: &usize| {
            let base = self.run(0, |_| draw(&mut rng, false));
            let new = self.run(*number as u64 % 2 * 1000, |_| draw(&mut rng, true));
            compare(&base, &new).unwrap().verdict == verdict
        };
        (0..comparisons).filter(ends_so).count() as f64 / comparisons as f64
    }
}

/// `draw` is told whether the metric is worse by what matters.
fn assert_error_rates(name: &str, expect: Json, draw: impl Fn(&mut Rng, bool) -> Value) {
    for repeats in [3, 10] {
        let experiment = Experiment::new(repeats, json!({ "m": expect }));
        let false_regressions =
            experiment.share(Verdict::Fail, COMPARISONS, |rng, _| draw(rng, false));
        let undeserved_passes = experiment.share(Verdict::Pass, COMPARISONS, &draw);

        println!(
            "{name} at {repeats} repeats: {false_regressions} false regressions, {undeserved_passes} undeserved passes"
        );
        assert!(false_regressions <= MOST_FALSE_REGRESSIONS);
        assert!(undeserved_passes <= MOST_UNDESERVED_PASSES);
    }
}

fn normal(rng: &mut Rng, mean: f64, deviation: f64) -> Value {
    Value::Number(Normal::new(mean, deviation).unwrap().sample(rng))
}

#[test]
fn error_rates_hold_for_normal_metrics() {
    let expect = json!({ "better": "lower", "matters": 2 });
    assert_error_rates("normal", expect, |rng, is_worse| {
        normal(rng, if is_worse { 42.0 } else { 40.0 }, 1.0)
    });
}

#[test]
fn error_rates_hold_for_log_normal_metrics() {
    for (sigma, factor) in [(0.25, 1.1), (0.5, 2.0), (1.0, 1.5), (1.0, 3.0)] {
        let mean = f64::exp(sigma * sigma / 2.0);
        let expect = json!({ "better": "lower", "matters": (factor - 1.0) * mean });

        assert_error_rates(
            &format!("log-normal, sigma {sigma}, times {factor}"),
            expect,
            |rng, is_worse| {
                let value = LogNormal::new(0.0, sigma).unwrap().sample(rng);
                Value::Number(if is_worse { value * factor } else { value })
            },
        );
    }
}

#[test]
fn error_rates_hold_for_true_or_false_metrics() {
    for (chance, matters) in [(0.0, 0.1), (0.0, 0.3), (0.1, 0.4), (0.4, 0.5)] {
        let expect = json!({ "better": "lower", "matters": matters });

        assert_error_rates(
            &format!("true or false, {chance} and {matters} more"),
            expect,
            |rng, is_worse| {
                Value::Truth(rng.random_bool(if is_worse { chance + matters } else { chance }))
            },
        );
    }
}

#[test]
fn error_rates_hold_for_rare_counts() {
    for (rate, matters) in [(0.05, 0.3), (0.2, 1.0), (1.0, 2.0)] {
        let expect = json!({ "kind": "count", "better": "lower", "matters": matters });

        assert_error_rates(
            &format!("count, {rate} and {matters} more"),
            expect,
            |rng, is_worse| {
                let events = Poisson::new(if is_worse { rate + matters } else { rate });
                Value::Number(events.unwrap().sample(rng))
            },
        );
    }
}

#[test]
fn an_unchanged_metric_passes_when_its_deviation_is_half_of_what_matters() {
    for (hosts, samples, comparisons) in [(1, 1, COMPARISONS), (3, 1, COMPARISONS), (3, 50, 100)] {
        let experiment = Experiment::new(10, json!({ "m": { "matters": 2 } })).with(hosts, samples);
        let passes = experiment.share(Verdict::Pass, comparisons, |rng, _| normal(rng, 40.0, 1.0));

        println!("{hosts} hosts with {samples} samples each: {passes} pass");
        assert!(passes >= 0.9);
    }
}

#[test]
fn judging_every_host_and_percentile_raises_no_more_false_alarms() {
    let experiment = Experiment::new(3, json!({})).with(3, 20);
    let long_tailed =
        |rng: &mut Rng, _| Value::Number(LogNormal::new(3.0, 1.0).unwrap().sample(rng));
    assert!(experiment.share(Verdict::Fail, 1000, long_tailed) <= MOST_FALSE_REGRESSIONS);
}

#[test]
fn a_worse_tail_on_one_host_regresses_although_the_mean_and_median_hold() {
    let experiment = Experiment::new(3, json!({ "m": { "better": "lower" } })).with(3, 1000);
    let mut number = 0;
    let with_hitches = |host| {
        number += 1;
        Value::Number(if host == 1 && number % 50 == 0 {
            30.5
        } else {
            16.5
        })
    };

    let found = experiment.compare(|_| Value::Number(16.5), with_hitches);
    let regressed = found.rows.iter().filter(|row| row.verdict == Verdict::Fail);
    assert_eq!(
        Vec::from_iter(regressed.map(|row| row.figure())),
        ["m_p99 on h2"]
    );
}

#[test]
fn never_seeing_a_fault_takes_as_many_repeats_as_is_said() {
    let compare_at = |repeats, value| {
        let expect = json!({ "m": { "better": "lower", "matters": 0.1 } });
        Experiment::new(repeats, expect).compare(|_| value, |_| value)
    };

    // The least n for which 0.9 to the power n is under 5%.
    assert_eq!(compare_at(3, Value::Number(0.0)).repeats_needed, Some(29));
    assert_eq!(
        compare_at(28, Value::Truth(false)).verdict,
        Verdict::Inconclusive
    );
    assert_eq!(compare_at(29, Value::Truth(false)).verdict, Verdict::Pass);
    assert_eq!(compare_at(3, Value::Number(7.0)).verdict, Verdict::Pass);
}
