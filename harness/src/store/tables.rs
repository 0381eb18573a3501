//! The files that other tools read: CSV tables and HdrHistogram logs.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use hdrhistogram::Histogram;
use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};

use super::{Folder, Stored, replace};
use crate::distribution::Distribution;
use crate::metrics;
use crate::outcome::{Outcome, shortfall_pct};
use crate::text::printable;
use crate::units::short;

/// Both tables start with the first six, and `trials.csv` ends with the last two.
pub const KEY_COLUMNS: [&str; 8] = [
    "mode",
    "probe_interval_ms",
    "repeat",
    "seed",
    "backend",
    "valid",
    "trial",
    "problem",
];
const HOST_COLUMNS: [&str; 7] = ["host", "metric", "samples", "mean", "p50", "p99", "trial"];
const PAIR_COLUMNS: [&str; 14] = [
    "from",
    "to",
    "sent",
    "delivered",
    "loss_pct",
    "latency_p50_ms",
    "latency_p99_ms",
    "final_path",
    "late_pct",
    "latency_mean_ms",
    "direct_delay_ms",
    "best_path",
    "best_delay_ms",
    "trial",
];

/// Text that a spreadsheet will not take for a formula.
pub fn text_cell(text: &str) -> String {
    let is_formula =
        text.starts_with(['=', '+', '-', '@', '\t', '\r']) && text.parse::<f64>().is_err();
    let guard = if is_formula { "'" } else { "" };
    format!("{guard}{}", printable(text))
}

pub fn number_cell(number: Option<f64>) -> String {
    number.map(short).unwrap_or_default()
}

/// Ours in their own order, then the user's.
fn metric_columns(trials: &[Stored]) -> Vec<&str> {
    let present: BTreeSet<_> = trials
        .iter()
        .flat_map(|stored| stored.figures.metrics.keys())
        .map(String::as_str)
        .collect();
    let ours = metrics::ALL
        .iter()
        .filter(|metric| metric.always || present.contains(metric.name))
        .map(|metric| metric.name);
    ours.chain(
        present
            .iter()
            .copied()
            .filter(|name| metrics::find(name).is_none()),
    )
    .collect()
}

pub fn write_tables(folder: &Folder, trials: &[Stored]) -> Result<()> {
    let (manifest, columns) = (&folder.manifest, metric_columns(trials));
    let key_names = || {
        KEY_COLUMNS[..6]
            .iter()
            .copied()
            .chain(manifest.sweep.iter().map(|setting| setting.key.as_str()))
    };
    let keys = |stored: &Stored| {
        let combination = &manifest.combinations[stored.combination];
        let fixed = [
            combination
                .mode
                .map(|mode| mode.to_string())
                .unwrap_or_default(),
            number_cell(combination.probe_interval_ms),
            stored.repeat.to_string(),
            stored.seed.to_string(),
            manifest.backend.to_string(),
            stored.figures.is_valid().to_string(),
        ];
        let swept = manifest.sweep.iter().map(|setting| {
            combination
                .values
                .get(&setting.key)
                .map(|value| text_cell(value))
                .unwrap_or_default()
        });
        fixed.into_iter().chain(swept).collect::<Vec<_>>()
    };
    replace(&folder.path.join("trials.csv"), |path| {
        let mut table = csv::Writer::from_path(path)?;
        table.write_record(
            key_names()
                .chain(columns.iter().copied())
                .chain(KEY_COLUMNS[6..].iter().copied())
                .map(text_cell),
        )?;
        for stored in trials {
            let figures = &stored.figures;
            let problems: Vec<_> = figures
                .failure
                .iter()
                .chain(&figures.faults)
                .filter_map(|problem| problem.lines().next())
                .collect();
            let values = columns
                .iter()
                .map(|&column| number_cell(figures.metrics.get(column).copied()));
            table.write_record(
                keys(stored)
                    .into_iter()
                    .chain(values)
                    .chain([stored.folder_name(), text_cell(&problems.join("; "))]),
            )?;
        }
        Ok(table.flush()?)
    })?;
    let reporting = || {
        trials
            .iter()
            .filter(|stored| !stored.figures.users_metrics.is_empty())
    };
    if reporting().next().is_some() {
        replace(&folder.path.join("hosts.csv"), |path| {
            let mut table = csv::Writer::from_path(path)?;
            table.write_record(key_names().chain(HOST_COLUMNS).map(text_cell))?;
            for stored in reporting() {
                let (hosts, keys) = (folder.pairs(stored)?, keys(stored));
                for row in &hosts.by_host {
                    let names = [&hosts.hosts[row.host], &row.metric].map(|name| text_cell(name));
                    let numbers = [row.samples as f64, row.mean, row.p50, row.p99].map(short);
                    table.write_record(
                        keys.iter()
                            .chain(&names)
                            .chain(&numbers)
                            .chain([&stored.folder_name()]),
                    )?;
                }
            }
            Ok(table.flush()?)
        })?;
    }
    replace(&folder.path.join("pairs.csv"), |path| {
        let mut table = csv::Writer::from_path(path)?;
        table.write_record(key_names().chain(PAIR_COLUMNS).map(text_cell))?;
        for stored in trials {
            let (pairs, keys) = (folder.pairs(stored)?, keys(stored));
            for row in &pairs.rows {
                let path = |via: Option<&Vec<_>>| {
                    via.map(|via| text_cell(&pairs.path(row.from, via, row.to)))
                        .unwrap_or_default()
                };
                let cells = [
                    text_cell(&pairs.hosts[row.from]),
                    text_cell(&pairs.hosts[row.to]),
                    row.sent.to_string(),
                    row.delivered.to_string(),
                    number_cell(shortfall_pct(row.sent, row.delivered)),
                    number_cell(row.latency_p50_ms),
                    number_cell(row.latency_p99_ms),
                    path(row.final_via.as_ref()),
                    number_cell(shortfall_pct(row.sent, row.timely)),
                    number_cell(row.latency_mean_ms),
                    number_cell(row.direct.as_ref().map(|way| way.delay_ms)),
                    path(row.best.as_ref().map(|way| &way.via)),
                    number_cell(row.best.as_ref().map(|way| way.delay_ms)),
                    stored.folder_name(),
                ];
                table.write_record(keys.iter().chain(&cells))?;
            }
        }
        Ok(table.flush()?)
    })
}

pub(super) fn write_trial_files(folder: &Path, outcome: &Outcome) -> Result<()> {
    let Outcome { pairs, detail, .. } = outcome;
    let length = Duration::from_secs_f64(detail.seconds);
    if !pairs.rows.is_empty() {
        write_log(
            &folder.join("latency.hlog"),
            "one-way latency of all pairs, in microseconds",
            length,
            [(None, &detail.latency_ms)],
        )?;
        write_log(
            &folder.join("worst-pair.hlog"),
            "one-way latency of the worst pair, in microseconds",
            length,
            [(None, &detail.worst_latency_ms)],
        )?;
        let mut routes = csv::Writer::from_path(folder.join("routes.csv"))?;
        routes.write_record(["at_ms", "from", "to", "path"])?;
        for change in &detail.route_changes {
            let names = [
                &pairs.hosts[change.from],
                &pairs.hosts[change.to],
                &pairs.path(change.from, &change.via, change.to),
            ];
            routes.write_record(
                [short(change.at_ms)]
                    .into_iter()
                    .chain(names.map(|name| text_cell(name))),
            )?;
        }
        routes.flush()?;
    }
    if !detail.reported.is_empty() {
        // HdrHistogram holds whole numbers from zero up.
        let fitting = detail.reported.iter().filter(|(_, samples)| {
            samples
                .iter()
                .all(|(value, _)| (0.0..1e15).contains(&value))
        });
        let tagged = fitting.map(|(name, samples)| (Some(name.replace([',', ' '], "_")), samples));
        write_log(
            &folder.join("metrics.hlog"),
            "the programs' metrics, in thousandths",
            length,
            tagged,
        )?;
    }
    Ok(())
}

/// One interval for each histogram, with every value times 1,000.
fn write_log<'a>(
    path: &Path,
    what: &str,
    length: Duration,
    histograms: impl IntoIterator<Item = (Option<String>, &'a Distribution)>,
) -> Result<()> {
    let (mut bytes, mut serializer) = (Vec::new(), V2DeflateSerializer::new());
    let mut builder = IntervalLogWriterBuilder::new();
    let mut log = builder
        .add_comment(what)
        .with_max_value_divisor(1e3)
        .begin_log_with(&mut bytes, &mut serializer)?;
    for (tag, samples) in histograms {
        let mut histogram = Histogram::<u64>::new_with_max(
            (samples.quantile(1.0).unwrap_or(0.0) * 1e3) as u64 + 2048,
            3,
        )?;
        samples.iter().try_for_each(|(value, count)| {
            histogram.record_n((value * 1e3).round() as u64, count)
        })?;
        log.write_histogram(
            &histogram,
            Duration::ZERO,
            length,
            tag.as_deref().and_then(Tag::new),
        )?;
    }
    Ok(std::fs::write(path, bytes)?)
}
