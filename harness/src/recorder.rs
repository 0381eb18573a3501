//! Takes a trial's samples one at a time, in memory that does not grow with their number.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::distribution::Distribution;
use crate::measure::{Bin, Digest, Domain, Reading, Sample, Subject, TimeSeries, When};
use crate::network::step_for;
use crate::outcome::Outcome;
use crate::text::listed;
use crate::trial::Trial;
use crate::units::{counted, show_span, tidy};

const MAX_METRICS: usize = 200;

pub struct Recorder<'a> {
    trial: &'a Trial,
    step: f64,
    tallies: BTreeMap<String, BTreeMap<Subject, Tally>>,
}

/// One metric of one subject.
#[derive(Default)]
struct Tally {
    /// The samples from `measure_from` on.
    measured: Distribution,
    domain: Domain,
    /// A count that is known to be 0 if it has no samples.
    is_complete: bool,
    bins: BTreeMap<u32, Bin>,
    untimed: u64,
    /// Untimed, and counted although they may be from before `measure_from`.
    maybe_too_early: u64,
}

impl<'a> Recorder<'a> {
    /// `seconds` is how long the trial ran.
    pub fn new(trial: &'a Trial, seconds: f64) -> Self {
        Self {
            trial,
            step: step_for(Duration::from_secs_f64(seconds)).as_secs_f64(),
            tallies: BTreeMap::new(),
        }
    }

    fn tally(&mut self, metric: &str, subject: &Subject) -> Result<&mut Tally, String> {
        if !self.tallies.contains_key(metric) {
            crate::metrics::check_users_name(metric, self.trial.game.is_some())?;
            if self.trial.watched.iter().any(|it| it.column == metric) {
                return Err(format!(
                    "under `expect`, `{metric}` is a figure of the network's; rename the program's metric"
                ));
            }
            if self.tallies.len() == MAX_METRICS {
                return Err(format!("a trial has at most {MAX_METRICS} metrics"));
            }
            self.tallies.insert(metric.to_owned(), BTreeMap::new());
        }

        let by_subject = self.tallies.get_mut(metric).expect("it was just added");
        if !by_subject.contains_key(subject) {
            by_subject.insert(subject.clone(), Tally::default());
        }
        Ok(by_subject.get_mut(subject).expect("it was just added"))
    }

    /// Says whether the sample counts, which those before `measure_from` do not.
    pub fn add(&mut self, sample: Sample) -> Result<bool, String> {
        let number = sample.value.as_number();
        if number < 0.0 && self.trial.counts.contains(sample.metric) {
            return Err(format!(
                "`{}` is a count, and cannot be {number}",
                sample.metric
            ));
        }

        let (step, measure_from) = (self.step, self.trial.measure_from);
        let tally = self.tally(sample.metric, sample.subject)?;
        let (earliest, latest) = match sample.when {
            When::At(time) => {
                tally.add_to_bin(time, step, number);
                (time, time)
            }
            When::Untimed { earliest, latest } => {
                tally.untimed += 1;
                (earliest, latest)
            }
        };

        if latest < measure_from {
            return Ok(false);
        }
        tally.maybe_too_early += u64::from(earliest < measure_from);
        tally.measured.add(number);
        tally.domain = tally.domain.max(sample.value.domain());
        Ok(true)
    }

    /// Says that nothing of this count was missed, so that no samples mean 0.
    pub fn complete_count(&mut self, metric: &str, subject: &Subject) -> Result<(), String> {
        self.tally(metric, subject)?.is_complete = true;
        Ok(())
    }

    /// Gives the outcome its readings, its columns and its series, and says what became of samples that do not count.
    pub fn finish(self, outcome: &mut Outcome) {
        self.explain(outcome);

        for (metric, by_subject) in &self.tallies {
            let mut pooled = Tally::default();
            for (subject, tally) in by_subject {
                pooled.measured.merge(&tally.measured);
                pooled.domain = pooled.domain.max(tally.domain);
                pooled.is_complete |= tally.is_complete;

                outcome
                    .figures
                    .readings
                    .extend(tally.reading(metric, subject));
                outcome.detail.series.push(TimeSeries {
                    subject: subject.clone(),
                    metric: metric.clone(),
                    step: self.step,
                    bins: tally.bins.values().copied().collect(),
                    untimed: tally.untimed,
                });
            }

            if let Some(reading) = pooled.reading(metric, &Subject::All) {
                self.set_columns(&reading, outcome);
                outcome.figures.readings.push(reading);
                outcome
                    .detail
                    .reported
                    .insert(metric.clone(), pooled.measured);
            }
        }
    }

    fn set_columns(&self, pooled: &Reading, outcome: &mut Outcome) {
        let Reading { metric, digest, .. } = pooled;
        if self.trial.counts.contains(metric) {
            outcome.figures.set(metric, digest.sum);
            return;
        }

        outcome.figures.set(metric, digest.mean());
        for (suffix, value) in [("p50", digest.p50), ("p99", digest.p99)] {
            let column = format!("{metric}_{suffix}");
            if digest.samples > 1 && !self.tallies.contains_key(&column) {
                outcome.figures.set(&column, value);
            }
        }
    }

    fn explain(&self, outcome: &mut Outcome) {
        let figures = &mut outcome.figures;
        let measure_from = show_span(self.trial.measure_from);

        for (metric, by_subject) in &self.tallies {
            let total = |count: fn(&Tally) -> u64| by_subject.values().map(count).sum::<u64>();
            let all_early: BTreeSet<_> = by_subject
                .iter()
                .filter(|(_, tally)| !tally.has_figure())
                .filter_map(|(subject, _)| subject.host())
                .collect();

            if !all_early.is_empty() {
                let remark = format!(
                    "every sample of `{metric}` on {} came before `measure_from` ({measure_from})",
                    listed(all_early)
                );
                // An entry may be for one of the metric's percentiles.
                let mut endings = self
                    .trial
                    .expected
                    .iter()
                    .filter_map(|it| it.strip_prefix(metric));
                if endings.any(|ending| ending.is_empty() || ending.starts_with('_')) {
                    figures.doubts.push(remark);
                } else {
                    figures.notes.push(remark);
                }
            }

            let remedy = "write each as it is made, or give it `@time`";
            if let unsure @ 1.. = total(|tally| tally.maybe_too_early) {
                figures.notes.push(format!(
                    "{} of `{metric}` came in a batch, so `measure_from` ({measure_from}) could not leave out the early ones; {remedy}",
                    counted(unsure as usize, "untimed sample")
                ));
            } else if total(|tally| tally.untimed) > 0 && !self.trial.events.is_empty() {
                figures.notes.push(format!(
                    "the samples of `{metric}` came in a batch and are untimed, so they cannot be set against the events; {remedy}"
                ));
            }
        }
    }
}

impl Tally {
    fn add_to_bin(&mut self, time: Duration, step: f64, number: f64) {
        let index = (time.as_secs_f64() / step) as u32;
        let bin = self.bins.entry(index).or_default();
        bin.index = index;
        bin.samples += 1;
        bin.sum += number;
    }

    fn has_figure(&self) -> bool {
        self.is_complete || self.measured.count() > 0
    }

    fn reading(&self, metric: &str, subject: &Subject) -> Option<Reading> {
        let quantile = |share| tidy(self.measured.quantile(share).unwrap_or(0.0));

        self.has_figure().then(|| Reading {
            subject: subject.clone(),
            metric: metric.to_owned(),
            digest: Digest {
                samples: self.measured.count(),
                sum: tidy(self.measured.sum()),
                p01: Some(quantile(0.01)),
                p50: quantile(0.5),
                p99: quantile(0.99),
                domain: self.domain,
            },
        })
    }
}
