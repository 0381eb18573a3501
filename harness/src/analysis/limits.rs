//! Holds each combination to the limits under `expect`.

use serde::Serialize;

use super::series::Statistic;
use super::{Group, Verdict};
use crate::measure::Subject;
use crate::metrics;
use crate::scenario::{Expectation, Over};
use crate::text::listed;
use crate::units::round;
use crate::units::short;

/// One `expect` entry against one combination.
#[derive(Debug, Serialize)]
pub struct Check {
    pub combination: String,
    pub metric: String,
    pub verdict: Verdict,
    pub detail: String,
}

struct Finding {
    verdict: Verdict,
    detail: String,
}

impl Finding {
    fn new(verdict: Verdict, detail: impl Into<String>) -> Self {
        Self {
            verdict,
            detail: detail.into(),
        }
    }
}

pub fn check(group: &Group, all: &[Group]) -> Vec<Check> {
    let check = |(name, expected): (&String, &Expectation)| {
        let finding = if !expected.has_limits() {
            check_name(name, group, all)?
        } else if is_held_to(name, expected, group, all) {
            check_limits(name, expected, group)
        } else {
            return None;
        };

        Some(Check {
            combination: group.label.clone(),
            metric: name.clone(),
            verdict: finding.verdict,
            detail: finding.detail,
        })
    };
    group.combination.expect.iter().filter_map(check).collect()
}

fn has_figure(group: &Group, name: &str) -> bool {
    group.has(group.column(name).metric)
}

/// An entry without limits does nothing if its name is misspelt.
fn check_name(name: &str, group: &Group, all: &[Group]) -> Option<Finding> {
    let is_known = metrics::find(name).is_some()
        || has_figure(group, name)
        || all.iter().any(|other| has_figure(other, name));

    let detail = match group.combination.of_network.contains_key(name) {
        true => "no trial has this figure",
        false => "no program reported it; check its name",
    };
    (group.valid > 0 && !is_known).then(|| Finding::new(Verdict::Inconclusive, detail))
}

/// A mode that cannot have the metric is not expected to. But a limit that no mode can have has not been met.
fn is_held_to(name: &str, expected: &Expectation, group: &Group, all: &[Group]) -> bool {
    let can_have = |group: &Group| metrics::applies(name, group.mode);

    match &expected.modes {
        Some(modes) => group
            .mode
            .is_some_and(|mode| modes.iter().any(|it| it == mode.name())),
        None => {
            can_have(group)
                || !all
                    .iter()
                    .any(|other| can_have(other) || has_figure(other, name))
        }
    }
}

fn check_limits(name: &str, expected: &Expectation, group: &Group) -> Finding {
    if group.valid == 0 {
        return Finding::new(Verdict::Inconclusive, "no valid trial");
    }

    let column = group.column(name);
    let mut subjects: Vec<_> = group.reporters(column.metric).collect();
    if subjects.is_empty() || expected.over == Some(Over::All) {
        subjects = vec![&Subject::All];
    }

    // A figure that only a leader has passes from host to host. One that all had in some trial is owed by all in each.
    let has_in = |subject: &&Subject, seed| group.series(column.metric, subject).has_trial(seed);
    let is_everyones = group
        .seeds
        .iter()
        .any(|&seed| subjects.iter().all(|it| has_in(it, seed)));
    let lacking = subjects
        .iter()
        .filter(|it| is_everyones && group.series(column.metric, it).trials() < group.valid);
    let lacking: Vec<_> = lacking.filter_map(|subject| subject.host()).collect();

    let mean_of = |subject| {
        let series = group.series(column.metric, subject);
        let mean = match column.statistic {
            Statistic::Samples if series.trials() > 0 && is_everyones => {
                series.samples_in(&group.seeds).mean()?
            }
            statistic => series.mean(statistic)?,
        };
        Some(Mean {
            subject,
            value: crate::units::tidy(mean),
        })
    };
    let mut means: Vec<_> = subjects.iter().copied().filter_map(mean_of).collect();
    means.sort_by(|a, b| a.value.total_cmp(&b.value));

    if let Some(breach) = breach(expected, &means) {
        return Finding::new(Verdict::Fail, breach);
    }

    // Where a doubt explains why the figure is missing, the trial has shown nothing either way.
    let if_missing = if group.doubts.is_empty() {
        Verdict::Fail
    } else {
        Verdict::Inconclusive
    };
    let having = group.observe(name).values.len();
    match means.as_slice() {
        [] => Finding::new(if_missing, "no trial has this figure"),
        _ if having < group.valid => Finding::new(
            if_missing,
            format!("only {having} of {} trials have this figure", group.valid),
        ),
        _ if !lacking.is_empty() => Finding::new(
            Verdict::Inconclusive,
            format!(
                "some trials lack this figure on {}; if that is in order, add `over: all`",
                listed(lacking)
            ),
        ),
        _ if !group.doubts.is_empty() => Finding::new(
            Verdict::Inconclusive,
            "what was reported is within the limit, but is not all",
        ),
        [only] => Finding::new(
            Verdict::Pass,
            format!("{} is within the limit", round(only.value)),
        ),
        [lowest, .., highest] => Finding::new(
            Verdict::Pass,
            format!(
                "all {} hosts are within the limit, from {} to {}",
                means.len(),
                round(lowest.value),
                round(highest.value)
            ),
        ),
    }
}

/// Over the trials.
struct Mean<'a> {
    subject: &'a Subject,
    value: f64,
}

/// Names the worst. `means` are in rising order.
fn breach(expected: &Expectation, means: &[Mean]) -> Option<String> {
    let describe = |breaking: Vec<&Mean>, how: &str, limit: f64| {
        let worst = breaking.first()?;
        // Rounding must not hide a narrow breach.
        let is_narrow = (worst.value - limit).abs() < limit.abs() / 100.0;
        let rounded = round(worst.value).parse().ok().filter(|_| !is_narrow);
        let value = short(rounded.unwrap_or(worst.value));

        let mut words = format!("{value} is {how} of {}", short(limit));
        if let Some(host) = worst.subject.host() {
            words += &format!(" on {host}");
        }
        if breaking.len() > 1 {
            let others = breaking[1..].iter().filter_map(|mean| mean.subject.host());
            words += &format!(", and the limit is also broken on {}", listed(others));
        }
        Some(words)
    };

    let under = |min| {
        describe(
            means.iter().filter(|it| it.value < min).collect(),
            "under the minimum",
            min,
        )
    };
    let over = |max| {
        describe(
            means.iter().rev().filter(|it| it.value > max).collect(),
            "over the maximum",
            max,
        )
    };
    expected
        .min
        .and_then(under)
        .or_else(|| expected.max.and_then(over))
}
