//! The programs' metrics over time.

use std::collections::{BTreeMap, BTreeSet};

use super::{Featured, MAX_OWN_METRICS, over_time};
use crate::address::slug;
use crate::analysis::Summary;
use crate::measure::{Bin, Subject, TimeSeries};
use crate::report::chart::{Chart, Colour, Figure, Series, Style, colour};
use crate::units::{counted, short};

const MAX_HOSTS: usize = 8;
/// A line breaks at a silence this many times as long as its usual gap.
const SILENCE_GAPS: u32 = 3;
/// A line of so few points gets a dot at each, or a lone one would not show.
const FEW_POINTS: usize = 12;

/// One line of a plot: a host's samples, or all of a combination's.
struct Line<'a> {
    label: String,
    colour: Colour,
    series: Vec<&'a TimeSeries>,
    trials: usize,
}

pub fn over_time(summary: &Summary, featured: &[Featured]) -> Vec<Figure> {
    let metrics = summary.users_metrics().into_iter().take(MAX_OWN_METRICS);
    let figure = |(index, metric)| figure(index, metric, featured);
    metrics.enumerate().filter_map(figure).collect()
}

fn series_of<'a>(featured: &'a Featured, metric: &str) -> Vec<&'a TimeSeries> {
    let all = featured
        .alike_trials()
        .iter()
        .flat_map(|detail| &detail.series);
    all.filter(|series| series.metric == metric).collect()
}

fn figure(index: usize, metric: &str, featured: &[Featured]) -> Option<Figure> {
    let all: Vec<_> = featured
        .iter()
        .flat_map(|it| series_of(it, metric))
        .collect();
    // A program that reports once, at its end, has no course to show.
    if !all.iter().any(|series| series.bins.len() > 1) {
        return None;
    }
    let step = all.iter().map(|series| series.step).fold(0.0, f64::max);
    let is_count = featured[0].group.is_count(metric);

    let (lines, whose) = match featured {
        [only] => lines_of_hosts(only, metric),
        _ => (
            lines_of_combinations(featured, metric),
            "Each line pools all hosts.".into(),
        ),
    };

    let details = featured.iter().flat_map(|it| &it.details);
    let seconds = details.map(|detail| detail.seconds).fold(0.0, f64::max);
    let series = lines.iter().map(|line| line.draw(step, is_count, seconds));

    let y_label = if is_count {
        format!("{metric} a second")
    } else {
        metric.to_owned()
    };
    let mut chart = Chart::new("time (s)", y_label, series.collect());
    chart.x_range = Some((0.0, seconds));

    let what = if is_count { "Rates" } else { "Means" };
    let trials = match featured.iter().any(Featured::have_other_events) {
        true => "in the first trial alone, as each had its own events",
        false => "over the trials together",
    };
    let mut caption = format!("{what} in steps of {} s, {trials}. {whose}", short(step));
    if !is_count {
        caption += " A line breaks where there were no samples.";
    }
    if let untimed @ 1.. = all.iter().map(|series| series.untimed).sum::<u64>() {
        caption += &format!(
            " {} came in batches and cannot be shown.",
            counted(untimed as usize, "sample")
        );
    }
    caption += &over_time::mark_events(&mut chart, featured);

    let name = format!("metric-{}-{}-over-time", index + 1, slug(metric));
    Some(Figure::chart(
        name,
        format!("{metric} over time"),
        caption,
        chart,
    ))
}

fn lines_of_combinations<'a>(featured: &'a [Featured], metric: &str) -> Vec<Line<'a>> {
    let line = |it: &'a Featured| Line {
        label: it.group.label.clone(),
        colour: it.colour,
        series: series_of(it, metric),
        trials: it.alike_trials().len(),
    };
    featured.iter().map(line).collect()
}

/// Of many hosts, those with the highest and the lowest figures are shown. Also says which those are.
fn lines_of_hosts<'a>(featured: &'a Featured, metric: &str) -> (Vec<Line<'a>>, String) {
    let all = series_of(featured, metric);
    let subjects: BTreeSet<_> = all.iter().map(|series| &series.subject).collect();
    let mut subjects = Vec::from_iter(subjects);

    let mut whose = "Each line is a host.".to_owned();
    if subjects.len() > MAX_HOSTS {
        whose += &format!(
            " Of {} hosts, these have the highest and lowest figures.",
            subjects.len()
        );
        let statistic = featured.group.main_column(metric).statistic;
        let mean = |subject: &Subject| {
            featured
                .group
                .series(metric, subject)
                .mean(statistic)
                .unwrap_or_default()
        };
        subjects.sort_by(|a, b| mean(a).total_cmp(&mean(b)));
        subjects.drain(MAX_HOSTS / 2..subjects.len() - MAX_HOSTS / 2);
    }

    let line = |(index, subject): (usize, &Subject)| Line {
        label: subject.host().unwrap_or_default().to_owned(),
        colour: colour(index + 1),
        series: all
            .iter()
            .copied()
            .filter(|it| it.subject == *subject)
            .collect(),
        trials: featured.alike_trials().len(),
    };
    (subjects.into_iter().enumerate().map(line).collect(), whose)
}

impl Line<'_> {
    fn pooled_bins(&self, step: f64) -> BTreeMap<u32, Bin> {
        let mut pooled = BTreeMap::<_, Bin>::new();
        for series in &self.series {
            let finer_by = (step / series.step).round() as u32;
            for bin in &series.bins {
                let sum = pooled.entry(bin.index / finer_by).or_default();
                sum.samples += bin.samples;
                sum.sum += bin.sum;
            }
        }
        pooled
    }

    fn draw(&self, step: f64, is_count: bool, seconds: f64) -> Series {
        let bins = self.pooled_bins(step);
        let time = |index: u32| (f64::from(index) + 0.5) * step;

        let mut points = Vec::new();
        if is_count {
            for index in 0..(seconds / step).ceil() as u32 {
                let sum = bins.get(&index).map_or(0.0, |bin| bin.sum);
                points.push((time(index), sum / step / self.trials as f64));
            }
        } else {
            let silence = usual_gap(&bins) * SILENCE_GAPS;
            let mut previous = None;
            for (&index, bin) in &bins {
                if previous
                    .replace(index)
                    .is_some_and(|previous| index - previous > silence)
                {
                    points.push((time(index), f64::NAN));
                }
                points.push((time(index), bin.sum / f64::from(bin.samples)));
            }
        }

        let style = if points.len() <= FEW_POINTS {
            Style::Joined
        } else {
            Style::Line
        };
        Series::new(&self.label, self.colour, style, points)
    }
}

/// The median, in steps.
fn usual_gap(bins: &BTreeMap<u32, Bin>) -> u32 {
    let mut gaps: Vec<_> = bins
        .keys()
        .zip(bins.keys().skip(1))
        .map(|(a, b)| b - a)
        .collect();
    gaps.sort_unstable();
    gaps.get(gaps.len().saturating_sub(1) / 2)
        .copied()
        .unwrap_or(1)
}
