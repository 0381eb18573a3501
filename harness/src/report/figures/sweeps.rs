//! Metrics against the probe interval, or any other swept key.

use std::collections::{BTreeMap, BTreeSet};

use laglab_node::Mode;
use serde_json::Value;

use super::{MAX_OWN_METRICS, has_data};
use crate::address::slug;
use crate::analysis::stats::Estimate;
use crate::analysis::{Group, Summary};
use crate::metrics;
use crate::report::chart::{COLOUR_COUNT, Chart, FAINT, Figure, Series, Style, colour, colour_of};
use crate::units::{Rate, Share, Span, millis};

/// Lines beyond those with a colour of their own are grey, and beyond this many they are left out.
const MAX_SERIES: usize = 256;

/// A figure to draw against a key. It gets a line for each combination of the other keys.
pub struct Line<'a> {
    /// The flow or link that it is of, if any.
    pub subject: String,
    pub estimate: Box<EstimateOf<'a>>,
}

type EstimateOf<'a> = dyn Fn(&Group) -> Option<Estimate> + 'a;

impl<'a> Line<'a> {
    fn of_metric(metric: &'a str) -> Self {
        Self {
            subject: String::new(),
            estimate: Box::new(move |group| group.metrics.get(metric).copied()),
        }
    }
}

struct Curve {
    label: String,
    mode: Option<Mode>,
    points: Vec<(f64, Estimate)>,
}

fn against(
    summary: &Summary,
    key: &str,
    lines: &[Line],
    x_of: impl Fn(&Group) -> Option<f64>,
) -> Vec<Series> {
    let mut curves = Vec::<Curve>::new();
    for line in lines {
        for group in &summary.combinations {
            let Some(point) = x_of(group).zip((line.estimate)(group)) else {
                continue;
            };

            let has_other_axes = group.mode.is_some() || group.values.len() > 1;
            let others = has_other_axes.then(|| group.combination.label_without(key));
            let parts = [line.subject.clone()].into_iter().chain(others);
            let label = Vec::from_iter(parts.filter(|it| !it.is_empty())).join(", ");

            match curves.iter().position(|curve| curve.label == label) {
                Some(place) => curves[place].points.push(point),
                None if curves.len() < MAX_SERIES => curves.push(Curve {
                    label,
                    mode: group.mode,
                    points: vec![point],
                }),
                None => {}
            }
        }
    }

    let modes: BTreeSet<_> = curves.iter().map(|it| it.mode.map(Mode::name)).collect();
    let is_by_mode = modes.len() == curves.len();
    let others = curves.split_off(curves.len().min(COLOUR_COUNT));
    let mut grey_label = format!("the other {}", others.len());

    let mut series = Vec::new();
    for curve in others {
        series.push(Series::estimates(
            std::mem::take(&mut grey_label),
            FAINT,
            curve.points,
        ));
    }
    for (index, curve) in curves.into_iter().enumerate() {
        let colour = colour_of(curve.mode.filter(|_| is_by_mode), index);
        series.push(Series::estimates(curve.label, colour, curve.points));
    }
    series
}

pub fn against_interval(summary: &Summary, metric: &str) -> Vec<Series> {
    against(
        summary,
        "probe_interval",
        &[Line::of_metric(metric)],
        |group| group.probe_interval_ms,
    )
}

/// The first family's overhead, whole and in its parts.
pub fn overhead_parts(summary: &Summary) -> Vec<Series> {
    let parts = [
        "overhead_payload_pct",
        "overhead_probes_pct",
        "overhead_headers_pct",
        "overhead_relaying_pct",
        "overhead_control_pct",
    ];
    let series = |(index, part): (usize, &str)| {
        let label = if index == 0 {
            "all payload"
        } else {
            metrics::label(part)
        }
        .into();
        Some(Series {
            label,
            colour: colour([1, 0, 2, 3, 5][index]),
            ..against_interval(summary, part).into_iter().next()?
        })
    };
    parts.into_iter().enumerate().filter_map(series).collect()
}

pub fn probe_interval(summary: &Summary) -> Vec<Figure> {
    if summary
        .combinations
        .iter()
        .all(|group| group.probe_interval_ms.is_none() || group.valid == 0)
    {
        return Vec::new();
    }
    let chart = |y_label: &str, series| Chart::new("probe interval (ms)", y_label, series);
    let caption = "Means over trials, with 95% intervals.";
    let mut figures = vec![
        Figure::chart(
            "convergence",
            "Convergence against probe interval",
            "Trials that never converged are counted in the table, and are not in these means.",
            chart(
                "convergence (ms)",
                against_interval(summary, "convergence_ms"),
            ),
        ),
        Figure::chart(
            "overhead",
            "Payload overhead against probe interval",
            caption,
            chart("overhead (%)", overhead_parts(summary)),
        ),
        Figure::chart(
            "overhead-wire",
            "Wire overhead against probe interval",
            "With IP and UDP headers.",
            chart(
                "overhead (%)",
                against_interval(summary, "overhead_wire_pct"),
            ),
        ),
    ];
    let choices = &summary.probe_intervals[..summary.probe_intervals.len().min(40)];
    if choices.len() > 1 {
        let points = |best| {
            choices
                .iter()
                .filter(move |it| it.best_trade_off == best)
                .map(|it| (it.overhead_wire_pct.mean, it.convergence_ms))
        };
        let chosen = choices
            .iter()
            .filter(|it| it.cheapest_within_limit)
            .map(|it| (it.overhead_wire_pct.mean, it.convergence_ms.mean));
        let mut series = vec![Series {
            style: Style::Dots,
            ..Series::estimates("best trade-offs", colour(1), points(true))
        }];
        series.extend([
            Series {
                style: Style::Dots,
                ..Series::estimates("others", FAINT, points(false))
            },
            Series::new("cheapest within the limit", colour(0), Style::Rings, chosen),
        ]);
        series.retain(|series| !series.points.is_empty());
        let notes = choices
            .iter()
            .map(|it| {
                (
                    it.overhead_wire_pct.mean,
                    it.convergence_ms.mean,
                    format!("{} ms", it.probe_interval_ms),
                )
            })
            .collect();
        let caption = "A best trade-off is one that no other interval beats on both.";
        figures.push(Figure::chart(
            "trade-off",
            "Convergence against overhead",
            caption,
            Chart {
                notes,
                ..Chart::new("wire overhead (%)", "convergence (ms)", series)
            },
        ));
    }
    figures.retain(has_data);
    figures
}

/// Swept values as numbers in one unit, if they all are.
fn numbers(values: &[&String]) -> Option<(Vec<f64>, &'static str)> {
    type Reader = fn(Value) -> Option<f64>;
    let readers: [(Reader, &str); 4] = [
        (
            |value| {
                value
                    .as_str()?
                    .parse()
                    .ok()
                    .filter(|number: &f64| number.is_finite())
            },
            "",
        ),
        (
            |value| Span::try_from(value).ok().map(|span| millis(span.0)),
            " (ms)",
        ),
        (
            |value| Share::try_from(value).ok().map(|share| share.0 * 100.0),
            " (%)",
        ),
        (
            |value| Rate::try_from(value).ok()?.0.map(|bits| bits / 1e6),
            " (Mbit/s)",
        ),
    ];
    readers.into_iter().find_map(|(read, unit)| {
        Some((
            values
                .iter()
                .map(|value| read(value.as_str().into()))
                .collect::<Option<_>>()?,
            unit,
        ))
    })
}

pub fn against_key(summary: &Summary, key: &str, metric: &str) -> Chart {
    chart(
        summary,
        key,
        metrics::label(metric),
        &[Line::of_metric(metric)],
    )
}

pub fn chart(summary: &Summary, key: &str, y_label: &str, lines: &[Line]) -> Chart {
    let mut seen = BTreeSet::new();
    let values: Vec<_> = summary
        .combinations
        .iter()
        .filter_map(|group| group.values.get(key))
        .filter(|&value| seen.insert(value))
        .collect();
    let (places, unit, categories) = match numbers(&values) {
        Some((numbers, unit)) => (numbers, unit, Vec::new()),
        None => (
            (0..values.len()).map(|place| place as f64).collect(),
            "",
            values.iter().map(|&value| value.clone()).collect(),
        ),
    };
    let x_of: BTreeMap<_, _> = values.into_iter().zip(places).collect();
    let series = against(summary, key, lines, |group| {
        x_of.get(group.values.get(key)?).copied()
    });
    Chart {
        categories,
        ..Chart::new(format!("{key}{unit}"), y_label, series)
    }
}

pub fn of_key(summary: &Summary, key: &str) -> Vec<Figure> {
    let ours = [
        "worst_pair_latency_p50_ms",
        "worst_pair_late_pct",
        "latency_mean_ms",
        "settled_ms",
        "overhead_wire_pct",
        "players_improved",
    ];
    let mut wanted: Vec<_> = summary
        .users_metrics()
        .into_iter()
        .take(MAX_OWN_METRICS)
        .collect();
    wanted.extend(
        ours.into_iter()
            .filter(|_| summary.combinations[0].mode.is_some()),
    );
    let figure = |(index, metric): (usize, &str)| {
        let (name, title) = (
            format!("sweep-{}-{}-{}", slug(key), index + 1, slug(metric)),
            format!("{metric} against {key}"),
        );
        Figure::chart(
            name,
            title,
            "Means over trials, with 95% intervals.",
            against_key(summary, key, metric),
        )
    };
    wanted
        .into_iter()
        .enumerate()
        .map(figure)
        .filter(has_data)
        .collect()
}
