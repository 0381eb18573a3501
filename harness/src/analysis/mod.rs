//! From stored trials to means, intervals and verdicts.

pub mod compare;
mod finding;
pub mod intervals;
pub mod stats;

use std::collections::{BTreeMap, BTreeSet};

use laglab_node::Mode;
use serde::Serialize;

use self::stats::{Estimate, round};
use crate::backend::Backend;
use crate::store::{Combination, Manifest, Stored};
use crate::units::short;

/// How a command ends. The number is its exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass = 0,
    Fail = 1,
    Inconclusive = 3,
}

impl Verdict {
    pub fn worst(verdicts: impl IntoIterator<Item = Self>) -> Self {
        verdicts
            .into_iter()
            .max_by_key(|verdict| (*verdict == Self::Fail, *verdict == Self::Inconclusive))
            .unwrap_or(Self::Pass)
    }
}

/// A whole run; this is `summary.json`.
#[derive(Debug, Serialize)]
pub struct Summary {
    pub name: String,
    pub backend: Backend,
    pub finding: String,
    pub verdict: Verdict,
    pub combinations: Vec<Group>,
    pub expectations: Vec<Check>,
    pub probe_intervals: Vec<intervals::Choice>,
    #[serde(skip)]
    users_metrics: Vec<String>,
}

/// The trials of one combination. Only the valid ones are in its figures.
#[derive(Debug, Serialize)]
pub struct Group {
    pub label: String,
    pub mode: Option<Mode>,
    pub probe_interval_ms: Option<f64>,
    pub values: BTreeMap<String, String>,
    pub planned: usize,
    pub valid: usize,
    pub invalid: usize,
    pub failed: usize,
    /// Valid trials in which no path change was ordered, in a mode that orders them.
    pub never_converged: Option<usize>,
    pub metrics: BTreeMap<String, Estimate>,
    /// Each metric's value in each valid trial, with the trial's seed.
    #[serde(skip)]
    pub samples: BTreeMap<String, Vec<(u64, f64)>>,
    #[serde(skip)]
    pub combination: Combination,
    #[serde(skip)]
    pub index: usize,
}

impl Group {
    pub fn mean(&self, metric: &str) -> Option<f64> {
        self.metrics.get(metric).map(|estimate| estimate.mean)
    }

    /// A figure with its interval, and how many trials have it if not all do.
    pub fn show(&self, metric: &str) -> String {
        match self.metrics.get(metric) {
            Some(estimate) if estimate.n < self.valid => {
                format!("{} ({} of {})", estimate.show(), estimate.n, self.valid)
            }
            Some(estimate) => estimate.show(),
            None if metric == "convergence_ms" && self.never_converged > Some(0) => {
                format!("never (0 of {})", self.valid)
            }
            None => "-".into(),
        }
    }
}

/// One `expect` entry against one combination.
#[derive(Debug, Serialize)]
pub struct Check {
    pub combination: String,
    pub metric: String,
    pub verdict: Verdict,
    pub detail: String,
}

impl Summary {
    pub fn of(manifest: &Manifest, trials: &[Stored], converge_within_ms: Option<f64>) -> Self {
        let group = |(index, combination): (usize, &Combination)| Group {
            label: combination.label(),
            mode: combination.mode,
            probe_interval_ms: combination.probe_interval_ms,
            values: combination.values.clone(),
            planned: 0,
            valid: 0,
            invalid: 0,
            failed: 0,
            never_converged: None,
            metrics: BTreeMap::new(),
            samples: BTreeMap::new(),
            combination: combination.clone(),
            index,
        };
        let mut groups: Vec<_> = manifest
            .combinations
            .iter()
            .enumerate()
            .map(group)
            .collect();
        manifest
            .trials()
            .iter()
            .for_each(|id| groups[id.combination].planned += 1);
        for stored in trials {
            let (group, figures) = (&mut groups[stored.combination], &stored.figures);
            if figures.failure.is_some() {
                group.failed += 1;
            } else if !figures.is_valid() {
                group.invalid += 1;
            } else {
                group.valid += 1;
                figures.metrics.iter().for_each(|(name, &value)| {
                    group
                        .samples
                        .entry(name.clone())
                        .or_default()
                        .push((stored.seed, value))
                });
            }
        }
        groups.retain(|group| group.planned > 0);
        for group in &mut groups {
            let estimate = |samples: &[(u64, f64)]| {
                Estimate::of(&samples.iter().map(|sample| sample.1).collect::<Vec<_>>())
            };
            group.metrics = group
                .samples
                .iter()
                .filter_map(|(name, samples)| Some((name.clone(), estimate(samples)?)))
                .collect();
            let converged = group
                .metrics
                .get("convergence_ms")
                .map_or(0, |estimate| estimate.n);
            group.never_converged =
                (group.mode == Some(Mode::Angel)).then(|| group.valid - converged);
        }
        let expectations: Vec<_> = groups
            .iter()
            .flat_map(|group| check(group, &groups))
            .collect();
        let valid = trials
            .iter()
            .map(|stored| &stored.figures)
            .filter(|figures| figures.is_valid());
        let users_metrics: BTreeSet<_> = valid.flat_map(|figures| &figures.users_metrics).collect();
        let mut users_metrics: Vec<_> = users_metrics.into_iter().cloned().collect();
        users_metrics.sort_by_key(|name| {
            manifest.combinations[0]
                .expect
                .get(name)
                .is_none_or(|it| it.compare == Some(false))
        });
        let of_group = |group: &Group| match group {
            Group { failed: 1.., .. } => Verdict::Fail,
            Group { valid: 0, .. } => Verdict::Inconclusive,
            _ => Verdict::Pass,
        };
        Self {
            name: manifest.name.clone(),
            backend: manifest.backend,
            finding: finding::of(&groups, users_metrics.first()),
            verdict: Verdict::worst(
                groups
                    .iter()
                    .map(of_group)
                    .chain(expectations.iter().map(|check| check.verdict)),
            ),
            probe_intervals: intervals::choices(&groups, converge_within_ms),
            combinations: groups,
            expectations,
            users_metrics,
        }
    }

    /// The metrics that the user's programs reported, without their percentiles. Those under `expect` come first.
    pub fn users_metrics(&self) -> Vec<&str> {
        self.users_metrics.iter().map(String::as_str).collect()
    }
}

fn check(group: &Group, all: &[Group]) -> Vec<Check> {
    let mut checks = Vec::new();
    for (metric, expected) in &group.combination.expect {
        let has_it = |group: &Group| group.metrics.contains_key(metric);
        if expected.min.is_none() && expected.max.is_none() {
            if group.valid > 0
                && crate::metrics::find(metric).is_none()
                && !has_it(group)
                && !all.iter().any(has_it)
            {
                let (verdict, detail) = (
                    Verdict::Inconclusive,
                    "no program reported it; check its name".into(),
                );
                checks.push(Check {
                    combination: group.label.clone(),
                    metric: metric.clone(),
                    verdict,
                    detail,
                });
            }
            continue;
        }
        let named = expected.modes.as_ref().map(|modes| {
            modes
                .iter()
                .any(|name| group.mode.is_some_and(|mode| mode.name() == name))
        });
        // p2p never converges, and is not expected to. But a limit that no mode has a figure for has not been met.
        let not_its_kind = named.is_none()
            && !crate::metrics::applies(metric, group.mode)
            && all
                .iter()
                .any(|other| crate::metrics::applies(metric, other.mode) || has_it(other));
        if named == Some(false) || not_its_kind {
            continue;
        }
        let (verdict, detail) = match group.metrics.get(metric) {
            _ if group.valid == 0 => (Verdict::Inconclusive, "no valid trial".into()),
            None => (Verdict::Fail, "no trial has this figure".into()),
            Some(estimate) if estimate.n < group.valid => (
                Verdict::Fail,
                format!(
                    "only {} of {} trials have this figure",
                    estimate.n, group.valid
                ),
            ),
            Some(&Estimate { mean, .. }) => {
                match (
                    expected.min.filter(|&min| mean < min),
                    expected.max.filter(|&max| mean > max),
                ) {
                    (Some(min), _) => (
                        Verdict::Fail,
                        format!("{} is under the minimum of {}", short(mean), short(min)),
                    ),
                    (_, Some(max)) => (
                        Verdict::Fail,
                        format!("{} is over the maximum of {}", short(mean), short(max)),
                    ),
                    _ => (
                        Verdict::Pass,
                        format!("{} is within the limit", round(mean)),
                    ),
                }
            }
        };
        checks.push(Check {
            combination: group.label.clone(),
            metric: metric.clone(),
            verdict,
            detail,
        });
    }
    checks
}
