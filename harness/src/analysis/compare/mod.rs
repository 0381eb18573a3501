//! The regression gate. A figure passes when a worsening that matters is ruled out, and regresses when a worsening is
//! sure and not small. Anything else, and anything missing, is inconclusive.

mod evidence;
mod figures;
#[cfg(test)]
mod sequential_tests;
mod sizes;
#[cfg(test)]
mod tests;
mod within;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use laglab_node::Mode;
use serde::Serialize;

use self::figures::{Examined, Sides, Test};
pub use self::within::within;
use super::series::Statistic;
use super::stats::holm;
use super::{Check, Group, Summary, Verdict};
use crate::store::Manifest;
use crate::units::round;

/// The chance that a comparison of two unchanged set-ups reports any regression.
const FALSE_ALARMS: f64 = 0.01;
const MOST_REPEATS: usize = 10_000;

/// A stored run.
pub struct Run {
    pub manifest: Manifest,
    pub summary: Summary,
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub name: String,
    pub verdict: Verdict,
    /// About how many repeats, in each run, would decide all that is too uncertain.
    pub repeats_needed: Option<usize>,
    /// How the two set-ups differ.
    pub differences: Vec<String>,
    /// What the machine did to either run.
    pub caveats: Vec<String>,
    pub rows: Vec<Row>,
}

#[derive(Debug, Serialize)]
pub struct Row {
    pub combination: String,
    pub metric: String,
    /// Without one, it is of all hosts together.
    pub host: Option<String>,
    pub verdict: Verdict,
    pub reason: String,
    pub change: Option<Change>,
    pub repeats_needed: Option<usize>,
    #[serde(skip)]
    statistic: Statistic,
    /// More repeats would not change its verdict.
    #[serde(skip)]
    is_final: bool,
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub base: f64,
    pub new: f64,
    /// The 95% interval of `new - base`, which allows for looking several times.
    pub low: f64,
    pub high: f64,
    pub effect_size: Option<f64>,
    pub matters: f64,
    /// Of so great a worsening by chance, allowing for all the tests made.
    pub p_adjusted: f64,
    pub paired: bool,
    /// It is surely better, and by at least half of what matters.
    pub improved: bool,
}

impl Row {
    fn new(combination: &str, metric: &str, verdict: Verdict, reason: impl Into<String>) -> Self {
        Self {
            combination: combination.into(),
            metric: metric.into(),
            host: None,
            verdict,
            reason: reason.into(),
            change: None,
            repeats_needed: None,
            statistic: Statistic::Mean,
            is_final: false,
        }
    }

    /// As `lag_ms_p99 on b`.
    pub fn figure(&self) -> String {
        match &self.host {
            Some(host) => format!("{} on {host}", self.metric),
            None => self.metric.clone(),
        }
    }

    /// Whether it is one host's, or of something other than the mean.
    pub fn is_detail(&self) -> bool {
        self.host.is_some() || !self.statistic.suffix().is_empty()
    }
}

pub fn compare(base: &Run, new: &Run) -> Result<Comparison> {
    check_comparable(&base.manifest, &new.manifest)?;
    let by_label: BTreeMap<_, _> = new
        .summary
        .combinations
        .iter()
        .map(|it| (&it.label, it))
        .collect();

    let mut gate = Gate::with_share(1.0);
    let mut differences = base.manifest.differences(&new.manifest);
    differences.extend(base.manifest.kernel_difference(&new.manifest));

    let mut tcp_changes = BTreeSet::new();
    for old in &base.summary.combinations {
        let Some(&now) = by_label.get(&old.label) else {
            gate.doubt(old, "trials", "the new run lacks this combination");
            continue;
        };

        gate.add(Sides {
            base: old,
            new: now,
            hosts_vary: base.manifest.picks_hosts_at_random(),
        });
        if let Some((was, is)) = old
            .show_tcp()
            .zip(now.show_tcp())
            .filter(|(was, is)| was != is)
        {
            tcp_changes.insert(format!("the TCP that the programs ran: {was} -> {is}"));
        }
    }
    differences.extend(tcp_changes);
    differences.extend(additions(&base.summary, &new.summary));

    gate.add_verdicts(
        new.summary.combinations.iter(),
        new.summary.expectations.iter(),
    );
    let caveats = |side: &str, run: &Run| {
        Vec::from_iter(
            run.summary
                .caveats
                .iter()
                .map(|it| format!("In the {side} run: {it}")),
        )
    };

    Ok(Comparison {
        differences,
        caveats: [caveats("base", base), caveats("new", new)].concat(),
        ..gate.conclude(new.summary.name.clone())
    })
}

fn check_comparable(base: &Manifest, new: &Manifest) -> Result<()> {
    let joined = |names: BTreeSet<&str>| Vec::from_iter(names).join(", ");
    let modes = |run: &Manifest| {
        joined(
            run.combinations
                .iter()
                .map(|it| it.mode.map_or("none", Mode::name))
                .collect(),
        )
    };
    // Hosts picked at random differ with the seed, and are alike if they are as many.
    let hosts = |run: &Manifest| {
        if run.picks_hosts_at_random() {
            format!("{} at random", run.hosts.len())
        } else {
            joined(run.hosts.iter().map(String::as_str).collect())
        }
    };

    for (what, old, now) in [
        (
            "back ends",
            base.backend.to_string(),
            new.backend.to_string(),
        ),
        ("modes", modes(base), modes(new)),
        ("hosts", hosts(base), hosts(new)),
    ] {
        ensure!(
            old == now,
            "the runs have different {what} ({old} against {now})"
        );
    }
    Ok(())
}

/// The combinations and metrics that have no baseline.
fn additions(base: &Summary, new: &Summary) -> Vec<String> {
    fn names(summary: &Summary) -> BTreeSet<&str> {
        let labels = summary
            .combinations
            .iter()
            .map(|group| group.label.as_str());
        labels.chain(summary.users_metrics()).collect()
    }

    names(new)
        .difference(&names(base))
        .map(|name| format!("{name} is only in the new run, and is not judged"))
        .collect()
}

/// Gathers the rows, since no test can be decided before all are known.
struct Gate {
    /// Of the error rates, if this is one of several looks.
    share: f64,
    rows: Vec<Row>,
    /// Each with its place in `rows`.
    tests: Vec<(usize, Test)>,
}

impl Gate {
    fn with_share(share: f64) -> Self {
        Self {
            share,
            rows: Vec::new(),
            tests: Vec::new(),
        }
    }

    fn doubt(&mut self, group: &Group, about: &str, reason: impl Into<String>) {
        self.rows.push(Row {
            is_final: true,
            ..Row::new(&group.label, about, Verdict::Inconclusive, reason)
        });
    }

    fn add(&mut self, sides: Sides) {
        // The new run's failures get a row of their own.
        let doubts = [
            doubts("base", sides.base, sides.base.valid),
            doubts("new", sides.new, sides.new.valid + sides.new.failed),
        ];
        for reason in doubts.concat() {
            self.doubt(sides.new, "trials", reason);
        }

        let rows_before = self.rows.len();
        for figure in sides.figures() {
            let mut row = Row {
                host: figure.subject.host().map(str::to_owned),
                statistic: figure.column.statistic,
                ..Row::new(
                    &sides.new.label,
                    &figure.column.name(),
                    Verdict::Inconclusive,
                    "",
                )
            };

            match sides.examine(figure) {
                Examined::Skipped => continue,
                Examined::Testable(test) => {
                    let evidence = test.evidence.with_share(self.share);
                    self.tests
                        .push((self.rows.len(), Test { evidence, ..*test }));
                }
                Examined::Untestable(verdict, reason) => {
                    row.verdict = verdict;
                    row.reason = reason;
                }
            }
            self.rows.push(row);
        }

        if self.rows.len() == rows_before {
            let reason =
                "there are no figures to compare; report a metric, or name a flow under `expect`";
            self.doubt(sides.new, "metrics", reason);
        }
    }

    /// The new run's failures and broken limits, which need no baseline.
    fn add_verdicts<'a>(
        &mut self,
        groups: impl Iterator<Item = &'a Group>,
        checks: impl Iterator<Item = &'a Check>,
    ) {
        for group in groups.filter(|group| group.failed > 0) {
            let reason = format!("{} of {} trials failed", group.failed, group.planned);
            self.rows.push(Row {
                is_final: true,
                ..Row::new(&group.label, "trials", Verdict::Fail, reason)
            });
        }

        for check in checks.filter(|check| check.verdict != Verdict::Pass) {
            let metric = format!("expect {}", check.metric);
            self.rows.push(Row::new(
                &check.combination,
                &metric,
                check.verdict,
                &check.detail,
            ));
        }
    }

    fn conclude(mut self, name: String) -> Comparison {
        // A figure that is the same in every pair of trials can raise no false alarm, and need not be allowed for.
        let (same, changed): (Vec<_>, Vec<_>) = self
            .tests
            .into_iter()
            .partition(|(_, test)| test.evidence.difference.is_nil());
        let chances: Vec<_> = changed
            .iter()
            .map(|(_, test)| test.evidence.chance())
            .collect();

        let same = same.into_iter().map(|test| (test, 1.0));
        for ((place, test), chance) in changed.into_iter().zip(holm(&chances)).chain(same) {
            self.rows[place].decide(&test, chance, chances.len());
        }

        let rows = self.rows;
        Comparison {
            name,
            verdict: Verdict::worst(rows.iter().map(|row| row.verdict)),
            repeats_needed: rows.iter().filter_map(|row| row.repeats_needed).max(),
            differences: Vec::new(),
            caveats: Vec::new(),
            rows,
        }
    }
}

/// A lone shard has all the trials that it planned, so they are counted against the whole run's.
fn doubts(side: &str, group: &Group, accounted_for: usize) -> Vec<String> {
    let all = group.combination.seeds.len();
    let missing = (accounted_for < all).then(|| {
        format!(
            "only {} of the {side} run's {all} trials are valid",
            group.valid
        )
    });

    let of_trials = group
        .doubts
        .iter()
        .map(|doubt| format!("in the {side} run, {doubt}"));
    missing.into_iter().chain(of_trials).collect()
}

impl Row {
    fn decide(&mut self, test: &Test, adjusted_chance: f64, all_tests: usize) {
        let difference = test.evidence.difference;
        let interval = test.evidence.interval();
        let change = Change {
            base: test.base,
            new: test.new,
            low: interval.low,
            high: interval.high,
            effect_size: difference.effect_size,
            matters: test.matters,
            p_adjusted: adjusted_chance,
            paired: difference.is_paired,
            improved: test.evidence.is_improvement()
                && difference.value.abs() >= test.matters / 2.0,
        };

        let how = match (test.evidence.counts_either_way(), difference.value > 0.0) {
            (false, _) => "worse",
            (true, true) => "higher",
            (true, false) => "lower",
        };

        self.verdict = test.verdict(adjusted_chance);
        self.is_final = self.verdict != Verdict::Inconclusive;
        self.reason = match self.verdict {
            Verdict::Pass => "no worsening that matters".into(),
            Verdict::Fail if self.statistic == Statistic::Samples => {
                let verb = if change.new < change.base {
                    "fell"
                } else {
                    "rose"
                };
                format!(
                    "its samples {verb} from {} to {}",
                    round(change.base),
                    round(change.new)
                )
            }
            Verdict::Fail if test.evidence.counts_either_way() => {
                format!("{how}, and `better` is not set")
            }
            Verdict::Fail => how.into(),
            Verdict::Inconclusive => {
                let is_likely = test.evidence.worsening() > 0.0 && !interval.holds(0.0);
                let doubt = if is_likely {
                    format!("likely {how}, but not sure")
                } else {
                    "too uncertain".into()
                };
                self.repeats_needed = test.repeats_needed(all_tests);

                match self.repeats_needed {
                    Some(repeats) => format!("{doubt}; about {repeats} repeats would decide"),
                    None => format!(
                        "{doubt}; not even {MOST_REPEATS} repeats would decide, so set `matters`"
                    ),
                }
            }
        };
        self.change = Some(change);
    }
}

impl Test {
    fn verdict(&self, adjusted_chance: f64) -> Verdict {
        if self.evidence.rules_out(self.matters) {
            Verdict::Pass
        } else if adjusted_chance < FALSE_ALARMS && self.evidence.worsening() >= self.matters / 2.0
        {
            Verdict::Fail
        } else {
            Verdict::Inconclusive
        }
    }

    /// Were the means and spreads to stay as they are.
    fn repeats_needed(&self, all_tests: usize) -> Option<usize> {
        let decides = |&repeats: &usize| {
            let evidence = self.evidence.times(repeats as f64 / self.trials as f64);
            let chance = evidence.chance() * all_tests.max(1) as f64;
            Self { evidence, ..*self }.verdict(chance) != Verdict::Inconclusive
        };

        let a_little_more = |&repeats: &usize| Some(repeats + 1 + repeats / 32);
        std::iter::successors(Some(self.trials + 1), a_little_more)
            .take_while(|&repeats| repeats <= MOST_REPEATS)
            .find(decides)
    }
}
