//! The trials of one combination. Only the valid ones are in its figures.

use std::collections::{BTreeMap, BTreeSet};

use laglab_node::Mode;
use serde::Serialize;

use super::network::{self, Part};
use super::series::{NO_SERIES, Observations, Series, Statistic};
use super::stats::Estimate;
use crate::measure::{Digest, Domain, Subject};
use crate::metrics::{self, Possible};
use crate::outcome::Standing;
use crate::store::{Combination, Stored};
use crate::text::listed;

const CONVERGENCE: &str = "convergence_ms";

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
    /// Why its valid trials cannot show that all is well.
    pub doubts: BTreeSet<String>,

    /// By the columns of `trials.csv`.
    pub metrics: BTreeMap<String, Estimate>,
    /// The programs' metrics again, for each host.
    pub hosts: BTreeMap<String, BTreeMap<String, Estimate>>,
    pub flows: Vec<Part>,
    /// Those with a limited rate or a queue.
    pub links: Vec<Part>,
    /// The hosts that sent TCP with each congestion control.
    pub tcp: BTreeMap<String, BTreeSet<String>>,

    /// Those of the valid trials.
    #[serde(skip)]
    pub seeds: Vec<u64>,
    /// By metric, whoever measured it.
    #[serde(skip)]
    series: BTreeMap<String, BTreeMap<Subject, Series>>,
    #[serde(skip)]
    pub combination: Combination,
    /// Its place among the manifest's combinations, and that of the one that it is measured against.
    #[serde(skip)]
    pub index: usize,
    #[serde(skip)]
    pub baseline: Option<usize>,
}

/// What a name in a table or under `expect` stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Column<'a> {
    pub metric: &'a str,
    pub statistic: Statistic,
}

impl Column<'_> {
    pub fn name(self) -> String {
        format!("{}{}", self.metric, self.statistic.suffix())
    }
}

impl Group {
    /// `attempts` are all of this combination's, in order.
    pub fn of(
        combination: &Combination,
        index: usize,
        planned: usize,
        attempts: &[&Stored],
    ) -> Self {
        let count = |standing| {
            attempts
                .iter()
                .filter(|it| it.figures.standing() == standing)
                .count()
        };
        let valid: Vec<_> = attempts
            .iter()
            .copied()
            .filter(|it| it.figures.is_valid())
            .collect();

        let mut group = Self {
            label: combination.label(),
            mode: combination.mode,
            probe_interval_ms: combination.probe_interval_ms,
            values: combination.values.clone(),
            planned,
            valid: valid.len(),
            invalid: count(Standing::Invalid),
            failed: count(Standing::Failed),
            never_converged: None,
            doubts: BTreeSet::new(),
            metrics: BTreeMap::new(),
            hosts: BTreeMap::new(),
            flows: network::flows(&valid),
            links: network::links(&valid),
            tcp: BTreeMap::new(),
            seeds: Vec::new(),
            series: BTreeMap::new(),
            combination: combination.clone(),
            index,
            baseline: None,
        };
        for stored in &valid {
            group.add(stored);
        }

        group.metrics = group.estimates(&valid);
        group.hosts = group.estimates_by_host();
        if group.mode.is_some() && metrics::applies(CONVERGENCE, group.mode) {
            let converged = group.metrics.get(CONVERGENCE).map_or(0, |it| it.n);
            group.never_converged = Some(group.valid - converged);
        }
        group
    }

    fn add(&mut self, stored: &Stored) {
        let figures = &stored.figures;
        self.seeds.push(stored.seed);
        self.doubts.extend(figures.doubts.iter().cloned());
        for (algorithm, hosts) in &figures.tcp {
            self.tcp
                .entry(algorithm.clone())
                .or_default()
                .extend(hosts.iter().cloned());
        }

        let mut push = |metric: &String, subject: &Subject, digest| {
            let by_subject = self.series.entry(metric.clone()).or_default();
            by_subject
                .entry(subject.clone())
                .or_default()
                .push(stored.seed, digest);
        };
        for reading in &figures.readings {
            push(&reading.metric, &reading.subject, reading.digest);
        }

        let is_reported = |name: &String| figures.readings.iter().any(|it| it.metric == *name);
        for (name, &value) in &figures.metrics {
            let is_ours =
                metrics::find(name).is_some() || self.combination.of_network.contains_key(name);
            if is_ours && !is_reported(name) {
                push(name, &Subject::All, Digest::of_one(value));
            }
        }
    }

    fn estimates(&self, valid: &[&Stored]) -> BTreeMap<String, Estimate> {
        let mut columns = BTreeMap::<_, Vec<_>>::new();
        for (name, &value) in valid.iter().flat_map(|stored| &stored.figures.metrics) {
            columns.entry(name).or_default().push(value);
        }

        let estimate = |(name, values): (&String, Vec<f64>)| {
            let estimate = Estimate::within(&values, self.possible(self.column(name)))?;
            Some((name.clone(), estimate))
        };
        columns.into_iter().filter_map(estimate).collect()
    }

    /// A program's metric is taken to be signed only if it has had negative samples.
    fn possible(&self, column: Column) -> Possible {
        let series = self.series(column.metric, &Subject::All);
        let is_negative = |digest: &Digest| digest.p01.unwrap_or(digest.p50) < 0.0;
        let is_reported = self.reporters(column.metric).next().is_some();
        let bare = self.combination.of_network.get(column.metric);

        match column.statistic {
            Statistic::Samples => Possible::NOT_NEGATIVE,
            _ if is_reported && series.digests().iter().any(is_negative) => Possible::ANY,
            Statistic::Sum => Possible::NOT_NEGATIVE,
            _ if is_reported && series.domain() != Domain::Numbers => Possible::FRACTION,
            _ => Possible::of_metric(bare.map_or(column.metric, String::as_str)),
        }
    }

    fn estimates_by_host(&self) -> BTreeMap<String, BTreeMap<String, Estimate>> {
        let mut by_host = BTreeMap::<String, BTreeMap<_, _>>::new();
        for (metric, by_subject) in &self.series {
            for (subject, series) in by_subject {
                let Some(host) = subject.host() else { continue };
                for column in self.shown_columns(metric, series) {
                    let values = series.observe(column.statistic).values;
                    if let Some(estimate) = Estimate::within(&values, self.possible(column)) {
                        by_host
                            .entry(host.to_owned())
                            .or_default()
                            .insert(column.name(), estimate);
                    }
                }
            }
        }
        by_host
    }

    /// A program's own metric keeps a name that one of these would have.
    fn shown_columns<'a>(&self, metric: &'a str, series: &Series) -> Vec<Column<'a>> {
        let main = self.main_column(metric);
        let mut others = Vec::new();
        if main.statistic == Statistic::Mean && series.digests().iter().any(|it| it.samples > 1) {
            others.extend([Statistic::Median, Statistic::HighTail, Statistic::Samples]);
        }

        let others = others
            .into_iter()
            .map(|statistic| Column { metric, statistic });
        let free = others.filter(|column| !self.has(&column.name()));
        [main].into_iter().chain(free).collect()
    }

    pub fn has(&self, metric: &str) -> bool {
        self.series.contains_key(metric)
    }

    pub fn series(&self, metric: &str, subject: &Subject) -> &Series {
        let found = self
            .series
            .get(metric)
            .and_then(|by_subject| by_subject.get(subject));
        found.unwrap_or(&NO_SERIES)
    }

    /// The hosts that report a metric. Only a program's has any.
    pub fn reporters(&self, metric: &str) -> impl Iterator<Item = &Subject> {
        let subjects = self.series.get(metric).into_iter().flat_map(BTreeMap::keys);
        subjects.filter(|subject| subject.host().is_some())
    }

    pub fn users_metrics(&self) -> impl Iterator<Item = &str> {
        let names = self.series.keys().map(String::as_str);
        names.filter(|metric| self.reporters(metric).next().is_some())
    }

    pub fn is_count(&self, metric: &str) -> bool {
        self.combination.is_count(metric)
    }

    pub fn main_column<'a>(&self, metric: &'a str) -> Column<'a> {
        let statistic = if self.is_count(metric) {
            Statistic::Sum
        } else {
            Statistic::Mean
        };
        Column { metric, statistic }
    }

    /// `rtt_ms_p99` is the tail of `rtt_ms`, unless a program has a metric of that very name.
    pub fn column<'a>(&self, name: &'a str) -> Column<'a> {
        let suffixed = Statistic::SUFFIXED.into_iter().find_map(|statistic| {
            let metric = name.strip_suffix(statistic.suffix())?;
            (self.has(metric) && !self.has(name)).then_some(Column { metric, statistic })
        });
        suffixed.unwrap_or_else(|| self.main_column(name))
    }

    /// A column's pooled value in each valid trial that has it.
    pub fn observe(&self, name: &str) -> Observations {
        self.observe_on(name, &Subject::All)
    }

    pub fn observe_on(&self, name: &str, subject: &Subject) -> Observations {
        let column = self.column(name);
        self.series(column.metric, subject)
            .observe(column.statistic)
    }

    pub fn mean(&self, name: &str) -> Option<f64> {
        self.metrics.get(name).map(|estimate| estimate.mean)
    }

    /// Whether the figure is one that its trials could have had, and none did.
    pub fn never_has(&self, name: &str) -> bool {
        name == CONVERGENCE && self.valid > 0 && self.never_converged == Some(self.valid)
    }

    /// A pooled figure with its interval.
    pub fn show(&self, name: &str) -> String {
        if self.never_has(name) {
            format!("never (0 of {})", self.valid)
        } else {
            self.show_estimate(self.metrics.get(name))
        }
    }

    /// With how many trials have the figure, if not all do.
    pub fn show_estimate(&self, estimate: Option<&Estimate>) -> String {
        match estimate {
            Some(it) if it.n < self.valid => format!("{} ({} of {})", it.show(), it.n, self.valid),
            Some(it) => it.show(),
            None => "-".into(),
        }
    }

    /// As `cubic`, or `bbr on a; cubic on b`. There is nothing if no TCP was carried.
    pub fn show_tcp(&self) -> Option<String> {
        let describe = |(algorithm, hosts): (&String, &BTreeSet<String>)| match self.tcp.len() {
            1 => algorithm.clone(),
            _ => format!("{algorithm} on {}", listed(hosts)),
        };
        let described: Vec<_> = self.tcp.iter().map(describe).collect();
        (!described.is_empty()).then(|| described.join("; "))
    }
}
