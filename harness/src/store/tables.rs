//! The CSV tables with a row for each trial, or for each part of one.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use anyhow::Result;

use super::{Combination, Folder, Manifest, Stored, replace};
use crate::metrics::{self, KEY_COLUMNS};
use crate::outcome::{PairRow, PairTable, shortfall_pct};
use crate::text::printable;
use crate::units::short;

const LEADING_COLUMNS: usize = 6;
const HOST_COLUMNS: [&str; 8] = [
    "host", "metric", "samples", "mean", "p50", "p99", "trial", "sum",
];
const PAIR_COLUMNS: [&str; 16] = [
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
    "mbit",
    "longest_gap_ms",
];

/// Text that a spreadsheet will not take for a formula.
pub fn text_cell(text: &str) -> String {
    let starts_like_a_formula = text.starts_with(['=', '+', '-', '@', '\t', '\r']);
    // A dash alone stands for a missing figure, and spreadsheets read it as text.
    let is_formula = starts_like_a_formula && text != "-" && text.parse::<f64>().is_err();
    let guard = if is_formula { "'" } else { "" };
    format!("{guard}{}", printable(text))
}

pub fn number_cell(number: Option<f64>) -> String {
    number.map(short).unwrap_or_default()
}

/// Writes a table whose rows `fill` gives.
pub fn write_csv(
    path: &Path,
    header: impl IntoIterator<Item = impl AsRef<str>>,
    fill: impl FnOnce(&mut csv::Writer<File>) -> Result<()>,
) -> Result<()> {
    replace(path, |draft| {
        let mut table = csv::Writer::from_path(draft)?;
        table.write_record(header.into_iter().map(|name| text_cell(name.as_ref())))?;
        fill(&mut table)?;
        Ok(table.flush()?)
    })
}

/// The columns of a run's variants and swept keys.
#[derive(Clone, Copy)]
pub struct SweptColumns<'a>(pub &'a Manifest);

impl SweptColumns<'_> {
    /// `seed` and `repeat` can be swept, and are columns already.
    pub fn names(self) -> Vec<String> {
        let name = |key: &str| match KEY_COLUMNS.contains(&key) {
            true => format!("sweep.{key}"),
            false => key.to_owned(),
        };
        self.0.axes().map(name).collect()
    }

    pub fn cells(self, combination: &Combination) -> Vec<String> {
        let cell = |key| combination.values.get(key).map(|value| text_cell(value));
        self.0
            .axes()
            .map(|key| cell(key).unwrap_or_default())
            .collect()
    }
}

/// The names that every table here starts with, and then these.
pub(super) fn header(manifest: &Manifest, others: &[&str]) -> Vec<String> {
    let mut names: Vec<_> = KEY_COLUMNS[..LEADING_COLUMNS]
        .iter()
        .map(|&name| name.to_owned())
        .collect();
    names.extend(SweptColumns(manifest).names());
    names.extend(others.iter().map(|&name| name.to_owned()));
    names
}

pub(super) fn leading_cells(manifest: &Manifest, stored: &Stored) -> Vec<String> {
    let combination = &manifest.combinations[stored.combination];
    let mut cells = vec![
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
    cells.extend(SweptColumns(manifest).cells(combination));
    cells
}

pub(super) fn write(folder: &Folder, trials: &[Stored]) -> Result<()> {
    write_trials(folder, trials)?;
    write_pairs(folder, trials)?;
    if trials
        .iter()
        .any(|stored| !stored.figures.readings.is_empty())
    {
        write_hosts(folder, trials)?;
    }
    Ok(())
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
        .filter(|metric| metric.always || present.contains(metric.name));
    let users = present.iter().filter(|name| metrics::find(name).is_none());
    ours.map(|metric| metric.name)
        .chain(users.copied())
        .collect()
}

fn write_trials(folder: &Folder, trials: &[Stored]) -> Result<()> {
    let columns = metric_columns(trials);
    let mut names = header(&folder.manifest, &[]);
    for &metric in &columns {
        // A program may call its metric what a swept key is called.
        let mut name = metric.to_owned();
        while names.contains(&name) || (name != metric && columns.contains(&name.as_str())) {
            name.insert_str(0, "metric.");
        }
        names.push(name);
    }
    names.extend(
        KEY_COLUMNS[LEADING_COLUMNS..]
            .iter()
            .map(|&name| name.to_owned()),
    );

    write_csv(&folder.path.join("trials.csv"), names, |table| {
        for stored in trials {
            let figures = &stored.figures;
            let problems = figures
                .failure
                .iter()
                .chain(figures.all_faults())
                .chain(&figures.doubts);
            let problems: Vec<_> = problems
                .filter_map(|problem| problem.lines().next())
                .collect();

            let mut cells = leading_cells(&folder.manifest, stored);
            cells.extend(
                columns
                    .iter()
                    .map(|&column| number_cell(figures.metrics.get(column).copied())),
            );
            cells.extend([stored.folder_name(), text_cell(&problems.join("; "))]);
            table.write_record(cells)?;
        }
        Ok(())
    })
}

fn write_hosts(folder: &Folder, trials: &[Stored]) -> Result<()> {
    let names = header(&folder.manifest, &HOST_COLUMNS);

    write_csv(&folder.path.join("hosts.csv"), names, |table| {
        for stored in trials {
            let leading = leading_cells(&folder.manifest, stored);
            for reading in &stored.figures.readings {
                let Some(host) = reading.subject.host() else {
                    continue;
                };
                let digest = reading.digest;
                let of_samples = |value| number_cell((digest.samples > 0).then_some(value));

                let cells = [
                    text_cell(host),
                    text_cell(&reading.metric),
                    digest.samples.to_string(),
                    of_samples(digest.mean()),
                    of_samples(digest.p50),
                    of_samples(digest.p99),
                    stored.folder_name(),
                    short(digest.sum),
                ];
                table.write_record(leading.iter().chain(&cells))?;
            }
        }
        Ok(())
    })
}

fn write_pairs(folder: &Folder, trials: &[Stored]) -> Result<()> {
    let names = header(&folder.manifest, &PAIR_COLUMNS);

    write_csv(&folder.path.join("pairs.csv"), names, |table| {
        for stored in trials {
            let pairs = folder.pairs(stored)?;
            let leading = leading_cells(&folder.manifest, stored);
            for row in &pairs.rows {
                table.write_record(leading.iter().chain(&pair_cells(&pairs, row, stored)))?;
            }
        }
        Ok(())
    })
}

fn pair_cells(pairs: &PairTable, row: &PairRow, stored: &Stored) -> [String; PAIR_COLUMNS.len()] {
    let path = |via: Option<&Vec<_>>| {
        via.map(|via| text_cell(&pairs.path(row.from, via, row.to)))
            .unwrap_or_default()
    };

    [
        text_cell(&pairs.hosts[row.from]),
        text_cell(&pairs.hosts[row.to]),
        row.sent.to_string(),
        row.delivered.to_string(),
        number_cell(shortfall_pct(row.sent, row.delivered)),
        number_cell(row.latency_p50_ms),
        number_cell(row.latency_p99_ms),
        path(row.final_via.as_ref()),
        number_cell(
            row.timely
                .and_then(|timely| shortfall_pct(row.sent, timely)),
        ),
        number_cell(row.latency_mean_ms),
        number_cell(row.direct.as_ref().map(|way| way.delay_ms)),
        path(row.best.as_ref().map(|way| &way.via)),
        number_cell(row.best.as_ref().map(|way| way.delay_ms)),
        stored.folder_name(),
        number_cell(row.mbit),
        number_cell(row.longest_gap_ms),
    ]
}
