//! Metrics against the probe interval, or any other swept key.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{MAX_OWN_METRICS, has_data};
use crate::address::slug;
use crate::analysis::{Group, Summary};
use crate::metrics;
use crate::report::chart::{Chart, FAINT, Figure, Series, Style, colour, colour_of};
use crate::units::{Rate, Share, Span, millis};

const MAX_SERIES: usize = 8;

/// A metric against one key, with a line for each combination of the others.
fn against(
    summary: &Summary,
    key: &str,
    metric: &str,
    x_of: impl Fn(&Group) -> Option<f64>,
) -> Vec<Series> {
    let mut lines = Vec::<(String, &Group, Vec<_>)>::new();
    for (group, point) in summary
        .combinations
        .iter()
        .filter_map(|group| Some((group, x_of(group).zip(group.metrics.get(metric).copied())?)))
    {
        let label = group.combination.label_without(key);
        match lines.iter().position(|line| line.0 == label) {
            Some(line) => lines[line].2.push(point),
            None if lines.len() < MAX_SERIES => lines.push((label, group, vec![point])),
            None => {}
        }
    }
    let by_mode = lines.iter().enumerate().all(|(index, line)| {
        lines[..index]
            .iter()
            .all(|other| other.1.mode != line.1.mode)
    });
    let series = |(index, (label, group, points)): (usize, (String, &Group, _))| {
        let label = if group.mode.is_none() && group.values.len() <= 1 {
            String::new()
        } else {
            label
        };
        Series::estimates(
            label,
            if by_mode {
                colour_of(group.mode, index)
            } else {
                colour(index)
            },
            points,
        )
    };
    lines.into_iter().enumerate().map(series).collect()
}

pub fn against_interval(summary: &Summary, metric: &str) -> Vec<Series> {
    against(summary, "probe_interval", metric, |group| {
        group.probe_interval_ms
    })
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
    let mut seen = std::collections::BTreeSet::new();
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
    let series = against(summary, key, metric, |group| {
        x_of.get(group.values.get(key)?).copied()
    });
    Chart {
        categories,
        ..Chart::new(format!("{key}{unit}"), metrics::label(metric), series)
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
