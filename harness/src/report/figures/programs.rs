//! The programs' metrics: over time, as distributions, and host by host.

use std::collections::{BTreeMap, BTreeSet};

use super::distributions::{Samples, Source};
use super::facets::{Curve, SeriesOf};
use super::means::Means;
use super::shown::{Sample, Shown, Trials, with_events};
use crate::address::slug;
use crate::analysis::quantity::Quantity;
use crate::measure::{Bin, Subject, TimeSeries};
use crate::report::chart::{Axis, Chart, Datum, Pen, Scale, Series, Style};
use crate::report::figure::Figure;
use crate::units::{counted, short};

pub const MOST_METRICS: usize = 12;
/// A line breaks at a silence this many times as long as its usual gap.
const SILENCE_GAPS: u32 = 3;
/// A line of so few points gets a symbol at each.
const FEW_POINTS: usize = 12;

/// One of the programs' metrics.
struct Plotted<'a> {
    shown: &'a Shown<'a>,
    metric: &'a str,
    /// It begins its figures' names.
    name: String,
    is_count: bool,
}

/// The most telling figure of the first metric comes first.
pub fn figures<'a>(shown: &'a Shown<'a>) -> Vec<Figure> {
    let mut figures = Vec::new();
    let metrics = shown.summary.users_metrics().into_iter().take(MOST_METRICS);

    for (metric, number) in metrics.zip(1..) {
        let plotted = Plotted {
            shown,
            metric,
            name: format!("metric-{number}-{}", slug(metric)),
            is_count: shown.summary.combinations[0].is_count(metric),
        };
        figures.extend(plotted.over_time());
        figures.extend(plotted.by_host());
        figures.extend(plotted.distributions());
    }
    figures
}

impl Plotted<'_> {
    fn by_host(&self) -> Option<Figure> {
        let summary = self.shown.summary;
        let hosts = Quantity::named(summary, self.metric).on_each_host(summary);
        let means = (hosts.len() > 1).then(|| Means::by_subject(summary, &hosts, None))?;

        let title = format!("{}, by host", self.metric);
        means.figure(summary, format!("{}-by-host", self.name), title)
    }

    fn distributions(&self) -> Vec<Figure> {
        // A count's samples are only its instalments.
        if self.is_count {
            return Vec::new();
        }
        let samples = Samples {
            name: self.name.clone(),
            title: format!("All hosts' samples of {}", self.metric),
            axis: Axis::new(self.metric, ""),
            source: Source::Reported(self.metric),
        };
        let figures = [
            samples.cumulative(self.shown),
            samples.histogram(self.shown),
        ];
        figures.into_iter().flatten().collect()
    }

    fn series_of<'a>(&self, sample: &'a Sample, trials: Trials) -> Vec<&'a TimeSeries> {
        let all = sample.trials(trials).iter().flat_map(|it| &it.series);
        all.filter(|series| series.metric == self.metric).collect()
    }

    fn over_time(&self) -> Option<Figure> {
        let (shown, trials) = (self.shown, self.shown.trials_over_time());
        let all = Vec::from_iter(shown.samples().flat_map(|it| self.series_of(it, trials)));
        // A program that reports once, at its end, has no course to show.
        if !all.iter().any(|series| series.bins.len() > 1) {
            return None;
        }

        let step = all.iter().map(|series| series.step).fold(0.0, f64::max);
        let hosts = BTreeSet::from_iter(all.iter().map(|series| &series.subject));
        let is_by_host = shown.summary.combinations.len() == 1;
        let panels = shown.panels(SeriesOf::Combinations, |sample, curve| match is_by_host {
            true => self.lines_of_hosts(sample, trials, step),
            false => vec![self.line(sample, trials, step, None, curve)],
        });

        let what = if self.is_count { "Rates" } else { "Means" };
        let scope = shown.scope(trials, SeriesOf::Combinations, "series.csv");
        let mut caption = format!("{what} in steps of {} s. {scope}", short(step));
        match hosts.len() {
            ..=1 => {}
            _ if !is_by_host => caption += " Each line pools all hosts.",
            2..=Pen::COUNT => caption += " Each line is a host.",
            count => {
                caption += &format!(" Of {count} hosts, these have the highest and lowest figures.")
            }
        }
        if !self.is_count {
            caption += " A line breaks where there were no samples.";
        }
        if let untimed @ 1.. = all.iter().map(|series| series.untimed).sum::<u64>() {
            let samples = counted(untimed as usize, "sample");
            caption += &format!(" {samples} came in batches and cannot be shown.");
        }
        let panels = with_events(panels, &mut caption);

        let y = match self.is_count {
            true => Axis::new(format!("{} a second", self.metric), "").scaled(Scale::Linear),
            false => Axis::new(self.metric, ""),
        };
        let chart = Chart::new(shown.time_axis("time"), y, panels);
        let title = format!("{} over time", self.metric);
        Figure::chart(format!("{}-over-time", self.name), title, caption, chart)
    }

    /// Of many hosts, those with the highest and the lowest figures are shown.
    fn lines_of_hosts(&self, sample: &Sample, trials: Trials, step: f64) -> Vec<Series> {
        let all = self.series_of(sample, trials);
        let mut hosts = Vec::from_iter(BTreeSet::from_iter(all.iter().map(|it| &it.subject)));

        if hosts.len() > Pen::COUNT {
            let mean = |host| {
                sample
                    .group
                    .observe_on(self.metric, host)
                    .mean()
                    .unwrap_or_default()
            };
            hosts.sort_by(|a, b| mean(a).total_cmp(&mean(b)));
            hosts.drain(Pen::COUNT / 2..hosts.len() - Pen::COUNT / 2);
        }

        let is_alone = hosts.len() == 1;
        let line = |(place, host): (usize, &Subject)| {
            let curve = Curve {
                levels: Vec::new(),
                label: host.host().unwrap_or_default().into(),
                pen: if is_alone {
                    Pen::ALONE
                } else {
                    Pen::nth(place)
                },
            };
            self.line(sample, trials, step, Some(host), &curve)
        };
        hosts.into_iter().enumerate().map(line).collect()
    }

    /// Of one host, or of all.
    fn line(
        &self,
        sample: &Sample,
        trials: Trials,
        step: f64,
        host: Option<&Subject>,
        curve: &Curve,
    ) -> Series {
        let mut series = self.series_of(sample, trials);
        series.retain(|it| host.is_none_or(|host| it.subject == *host));
        let bins = pooled_bins(&series, step);

        let points = match self.is_count {
            true => rates(
                &bins,
                step,
                sample.first().seconds,
                sample.trials(trials).len(),
            ),
            false => means(&bins, step),
        };
        let style = if points.len() <= FEW_POINTS {
            Style::Joined
        } else {
            Style::Line
        };
        Series::new(&curve.label, curve.pen, style, points)
    }
}

fn middle(index: u32, step: f64) -> f64 {
    (f64::from(index) + 0.5) * step
}

fn pooled_bins(all: &[&TimeSeries], step: f64) -> BTreeMap<u32, Bin> {
    let mut pooled = BTreeMap::<_, Bin>::new();
    for series in all {
        let finer_by = (step / series.step).round() as u32;
        for bin in &series.bins {
            let sum = pooled.entry(bin.index / finer_by).or_default();
            sum.samples += bin.samples;
            sum.sum += bin.sum;
        }
    }
    pooled
}

fn rates(bins: &BTreeMap<u32, Bin>, step: f64, seconds: f64, trials: usize) -> Vec<Datum> {
    let datum = |index: u32| {
        let sum = bins.get(&index).map_or(0.0, |bin| bin.sum);
        Datum::new(middle(index, step), sum / step / trials as f64)
    };
    (0..(seconds / step).ceil() as u32).map(datum).collect()
}

fn means(bins: &BTreeMap<u32, Bin>, step: f64) -> Vec<Datum> {
    let silence = usual_gap(bins) * SILENCE_GAPS;
    let mut points = Vec::new();
    let mut previous = None;

    for (&index, bin) in bins {
        if previous.is_some_and(|previous| index - previous > silence) {
            points.push(Datum::new(middle(index, step), f64::NAN));
        }
        points.push(Datum::new(
            middle(index, step),
            bin.sum / f64::from(bin.samples),
        ));
        previous = Some(index);
    }
    points
}

/// The median, in steps.
fn usual_gap(bins: &BTreeMap<u32, Bin>) -> u32 {
    let neighbours = bins.keys().zip(bins.keys().skip(1));
    let mut gaps = Vec::from_iter(neighbours.map(|(earlier, later)| later - earlier));
    gaps.sort_unstable();
    gaps.get(gaps.len().saturating_sub(1) / 2)
        .copied()
        .unwrap_or(1)
}
