//! Which of a combination's figures the gate judges, and how.

use std::collections::BTreeSet;

use super::evidence::Evidence;
use super::sizes;
use crate::analysis::exact::{CountedChange, Events, Model};
use crate::analysis::series::{Observations, Series, Statistic};
use crate::analysis::{Column, Group, Verdict};
use crate::measure::{Digest, Domain, Subject};
use crate::metrics::{self, Better, Judging};
use crate::scenario::{Expectation, Over};

/// With fewer samples in a trial, percentiles say nothing that the mean does not.
const SAMPLES_FOR_PERCENTILES: f64 = 10.0;
/// The one-sided 1% point of the normal distribution.
const CLEARLY: f64 = 2.33;

/// One combination in both runs.
#[derive(Clone, Copy)]
pub struct Sides<'a> {
    pub base: &'a Group,
    pub new: &'a Group,
    /// Each repeat has other hosts.
    pub hosts_vary: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Figure<'a> {
    pub column: Column<'a>,
    pub subject: &'a Subject,
}

/// A figure that can be tested.
#[derive(Clone, Copy)]
pub struct Test {
    pub base: f64,
    pub new: f64,
    pub matters: f64,
    pub trials: usize,
    pub evidence: Evidence,
}

pub enum Examined {
    Testable(Box<Test>),
    Untestable(Verdict, String),
    /// There is nothing to hold it to.
    Skipped,
}

impl<'a> Sides<'a> {
    fn expectation(self, name: &str) -> Option<&'a Expectation> {
        let of = |group: &'a Group| group.combination.expect.get(name);
        of(self.new).or(of(self.base))
    }

    /// The entry for this very column. `lag_p99` is not the tail's if a program has a metric of that name.
    fn own_expectation(self, column: Column) -> Option<&'a Expectation> {
        let name = column.name();
        self.expectation(&name)
            .filter(|_| name == column.metric || !self.base.has(&name))
    }

    /// A key of the column's own entry, or else of its metric's.
    fn setting<T>(self, column: Column, key: impl Fn(&Expectation) -> Option<T>) -> Option<T> {
        let of_metric = || self.expectation(column.metric).and_then(&key);
        self.own_expectation(column)
            .and_then(&key)
            .or_else(of_metric)
    }

    fn is_users(self, metric: &str) -> bool {
        self.base.reporters(metric).next().is_some()
    }

    fn main_column(self, metric: &'a str) -> Column<'a> {
        let is_count = self.expectation(metric).is_some_and(Expectation::is_count);
        let statistic = if is_count {
            Statistic::Sum
        } else {
            Statistic::Mean
        };
        Column { metric, statistic }
    }

    /// Our usual metrics, the user's own, and any under `expect`.
    pub fn figures(self) -> Vec<Figure<'a>> {
        let mut columns: Vec<_> = metrics::watched(self.base.mode.is_some())
            .map(|it| self.main_column(it))
            .collect();
        for metric in self.base.users_metrics() {
            columns.extend(self.usual_columns(metric));
        }

        let expected = self
            .new
            .combination
            .expect
            .keys()
            .chain(self.base.combination.expect.keys());
        columns.extend(expected.map(|name| match self.base.column(name) {
            column if column.metric == name => self.main_column(name),
            column => column,
        }));

        let mut seen = BTreeSet::new();
        columns.retain(|&column| self.is_wanted(column) && seen.insert(column));

        let figures = columns.into_iter().flat_map(|column| {
            let subjects = self.subjects(column).into_iter();
            subjects.map(move |subject| Figure { column, subject })
        });
        figures.collect()
    }

    fn is_wanted(self, column: Column) -> bool {
        let entry = self
            .own_expectation(column)
            .or(self.expectation(column.metric));
        entry.is_none_or(|it| it.compare != Some(false))
    }

    fn usual_columns(self, metric: &'a str) -> Vec<Column<'a>> {
        let main = self.main_column(metric);
        let mut statistics = vec![main.statistic];

        if main.statistic == Statistic::Mean {
            statistics.push(Statistic::Samples);
            if self.domain(metric) == Domain::Numbers {
                statistics.extend([Statistic::Median, Statistic::HighTail, Statistic::LowTail]);
            }
        }
        statistics
            .into_iter()
            .map(|statistic| Column { metric, statistic })
            .collect()
    }

    /// All hosts together, and each by itself unless that is the same thing.
    fn subjects(self, column: Column) -> Vec<&'a Subject> {
        let hosts: Vec<_> = self.base.reporters(column.metric).collect();
        let has_one_host =
            hosts.len() == 1 && self.new.reporters(column.metric).all(|it| it == hosts[0]);
        let is_pooled = self.setting(column, |it| it.over) == Some(Over::All);

        if hosts.is_empty() || has_one_host || is_pooled {
            return vec![&Subject::All];
        }

        // A pooled percentile jumps from one host's level to another's as their numbers of samples change, though no host is
        // any worse. So it is judged only where the hosts cannot all speak for themselves.
        let always_reports =
            |host: &&Subject| self.base.series(column.metric, host).trials() == self.base.valid;
        let hosts_suffice = !self.hosts_vary && hosts.iter().all(always_reports);
        let needs_pooled =
            matches!(column.statistic, Statistic::Mean | Statistic::Sum) || !hosts_suffice;
        needs_pooled
            .then_some(&Subject::All)
            .into_iter()
            .chain(hosts)
            .collect()
    }

    fn domain(self, metric: &str) -> Domain {
        let of = |group: &Group| group.series(metric, &Subject::All).domain();
        // Format 1 kept true and false as 1 and 0.
        match (of(self.base), of(self.new)) {
            (Domain::ZerosAndOnes, Domain::Truths) if self.new.has(metric) => Domain::Truths,
            (base, new) => base.max(new),
        }
    }

    /// For a metric that laglab itself measures.
    fn ours(self, metric: &str) -> Option<Judging> {
        if let Some(bare) = self.networks(metric) {
            return Some(metrics::judging_of_network(bare));
        }

        let own = metrics::find(metric).filter(|_| !self.is_users(metric))?;
        Some(Judging {
            better: Some(Better::Lower),
            matters: own.matters?,
        })
    }

    /// The bare metric, if this is a flow's or a link's.
    fn networks(self, name: &str) -> Option<&'a String> {
        let of = |group: &'a Group| group.combination.of_network.get(name);
        of(self.new).or(of(self.base))
    }

    fn better(self, column: Column) -> Option<Better> {
        let of_metric = self
            .expectation(column.metric)
            .and_then(Expectation::direction);
        let inherited = match column.statistic {
            // A build that is better by the metric may well give more samples of it.
            Statistic::Samples => of_metric.map(|_| Better::Higher),
            _ => of_metric,
        };

        let own = self
            .own_expectation(column)
            .and_then(Expectation::direction);
        own.or(inherited)
            .or(self.ours(column.metric).and_then(|it| it.better))
    }

    pub fn examine(self, figure: Figure) -> Examined {
        let Figure { column, subject } = figure;
        let names_it = |group: &Group| group.combination.of_network.contains_key(column.metric);
        match (names_it(self.base), names_it(self.new)) {
            (true, false) => return Examined::Skipped,
            (false, true) => {
                let reason = "the baseline did not name it under `expect`; make a new one";
                return Examined::Untestable(Verdict::Inconclusive, reason.into());
            }
            _ => {}
        }

        let [base, new] = [self.base, self.new].map(|group| group.series(column.metric, subject));
        if !self.is_worth_judging(figure, base, new) {
            return Examined::Skipped;
        }

        let (before, after) = match column.statistic {
            Statistic::Samples => (
                base.samples_in(&self.base.seeds),
                new.samples_in(&self.new.seeds),
            ),
            statistic => (base.observe(statistic), new.observe(statistic)),
        };
        if let Some(untestable) = self.has_become_rarer(figure, &before, &after) {
            return untestable;
        }

        let counted = self.counted(column, base, new);
        let Some(evidence) = Evidence::of(&before, &after, self.better(column), counted) else {
            return Examined::Untestable(
                Verdict::Inconclusive,
                "each run needs at least two trials".into(),
            );
        };
        Examined::Testable(Box::new(Test {
            base: before.mean().unwrap_or_default(),
            new: after.mean().unwrap_or_default(),
            matters: self.matters(column, base, new),
            trials: before.values.len().max(after.values.len()),
            evidence,
        }))
    }

    fn is_worth_judging(
        self,
        Figure { column, subject }: Figure,
        base: &Series,
        new: &Series,
    ) -> bool {
        let is_host = *subject != Subject::All;
        // A figure that the baseline itself seldom has, such as convergence on a healthy network, is noise.
        let is_asked_for = self.is_users(column.metric) || self.networks(column.metric).is_some();
        let is_seldom = base.trials() * 2 < self.base.valid && (is_host || !is_asked_for);
        let is_in_all = base.trials() == self.base.valid && new.trials() == self.new.valid;
        if base.trials() == 0
            || self.new.valid == 0
            || is_seldom
            || (is_host && self.hosts_vary && !is_in_all)
        {
            return false;
        }

        let samples = base.mean(Statistic::Samples).unwrap_or_default();
        // Format 1 has no low tail; and the mean's row tells of a metric that has gone.
        let both_have = |statistic| base.mean(statistic).and(new.mean(statistic)).is_some();
        match column.statistic {
            Statistic::Mean | Statistic::Sum => true,
            Statistic::Samples => samples > 1.0 || self.own_expectation(column).is_some(),
            statistic => {
                let has_enough =
                    samples >= SAMPLES_FOR_PERCENTILES || self.own_expectation(column).is_some();
                has_enough && both_have(statistic)
            }
        }
    }

    /// The trials that lack a figure may be the worst ones, so those that have it cannot speak for them.
    fn has_become_rarer(
        self,
        figure: Figure,
        before: &Observations,
        after: &Observations,
    ) -> Option<Examined> {
        let (had, has) = (before.values.len(), after.values.len());
        let (base_trials, new_trials) = (self.base.valid as f64, self.new.valid as f64);
        let fall = had as f64 / base_trials - has as f64 / new_trials;

        let overall = (had + has) as f64 / (base_trials + new_trials);
        let error = (overall * (1.0 - overall) * (1.0 / base_trials + 1.0 / new_trials)).sqrt();
        let is_clear = fall > CLEARLY * error;
        let was_always = had == self.base.valid;
        let is_never = has == 0;
        if fall <= 0.0 || !(was_always || is_never || is_clear) {
            return None;
        }

        // A program's metric may only have been renamed.
        let is_regression =
            !self.is_users(figure.column.metric) && (is_clear || (was_always && is_never));
        let verdict = if is_regression {
            Verdict::Fail
        } else {
            Verdict::Inconclusive
        };
        let reason = format!(
            "{has} of {new_trials} trials have this figure, against {had} of {base_trials}"
        );
        Some(Examined::Untestable(verdict, reason))
    }

    fn is_true_or_false(self, column: Column) -> bool {
        column.statistic == Statistic::Mean
            && match self.domain(column.metric) {
                Domain::Truths => true,
                Domain::ZerosAndOnes => self.setting(column, |it| it.matters).is_some(),
                Domain::Numbers => false,
            }
    }

    fn counted(self, column: Column, base: &Series, new: &Series) -> Option<CountedChange> {
        let change = |model, events: fn(&Digest) -> Events| {
            let total = |series: &Series| Events {
                count: series.digests().iter().map(|it| events(it).count).sum(),
                exposure: series.digests().iter().map(|it| events(it).exposure).sum(),
            };
            Some(CountedChange {
                model,
                base: total(base),
                new: total(new),
            })
        };

        if column.statistic == Statistic::Sum {
            change(Model::Poisson, |it| Events {
                count: it.sum,
                exposure: 1.0,
            })
        } else if !self.is_true_or_false(column) {
            None
        } else if varies_within_trials(base, new) {
            change(Model::Binomial, |it| Events {
                count: it.sum,
                exposure: it.samples as f64,
            })
        } else {
            // A trial's samples all agree, so they may be one fact repeated.
            change(Model::Binomial, |it| Events {
                count: it.mean(),
                exposure: 1.0,
            })
        }
    }

    fn matters(self, column: Column, base: &Series, new: &Series) -> f64 {
        if let Some(given) = self.own_expectation(column).and_then(|it| it.matters) {
            return given;
        }

        let given_for_mean = self.expectation(column.metric).and_then(|it| it.matters);
        if let Some(ours) = self.ours(column.metric) {
            ours.matters
                .at(base.mean(Statistic::Mean).unwrap_or_default())
        } else if self.is_true_or_false(column) {
            sizes::of_share(base, varies_within_trials(base, new))
        } else {
            sizes::of(column.statistic, base, given_for_mean)
        }
    }
}

fn varies_within_trials(base: &Series, new: &Series) -> bool {
    let mut digests = base.digests().iter().chain(new.digests());
    digests.any(|it| 0.0 < it.sum && it.sum < it.samples as f64)
}
