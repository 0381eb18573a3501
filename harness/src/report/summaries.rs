//! `summary.csv`, and its likes for hosts, flows and links: every mean and interval, a row each, ready for a
//! plotting tool or a paper.

use anyhow::Result;

use crate::analysis::network::Part;
use crate::analysis::stats::Estimate;
use crate::analysis::{Group, Summary};
use crate::store::{Folder, Manifest, SweptColumns, number_cell, text_cell, write_csv};

const FIGURE_COLUMNS: [&str; 7] = [
    "metric",
    "mean",
    "ci95_low",
    "ci95_high",
    "sd",
    "n",
    "valid_trials",
];

pub fn write(folder: &Folder, summary: &Summary) -> Result<()> {
    let manifest = &folder.manifest;

    write_csv(
        &folder.path.join("summary.csv"),
        header(manifest, None),
        |table| {
            for group in &summary.combinations {
                let leading = leading_cells(manifest, group);
                for (metric, estimate) in &group.metrics {
                    table.write_record(
                        leading.iter().chain(&figure_cells(group, metric, estimate)),
                    )?;
                }
            }
            Ok(())
        },
    )?;

    write_parts(folder, summary, "host", |group| {
        let hosts = manifest.in_hosts_order(&group.hosts).into_iter();
        let rows = hosts.flat_map(|(host, estimates)| {
            estimates.iter().map(move |(metric, estimate)| Row {
                subject: host,
                metric,
                estimate,
            })
        });
        rows.collect()
    })?;
    write_parts(folder, summary, "flow", |group| rows_of(&group.flows))?;
    write_parts(folder, summary, "link", |group| rows_of(&group.links))
}

struct Row<'a> {
    subject: &'a str,
    metric: &'a str,
    estimate: &'a Estimate,
}

fn rows_of(parts: &[Part]) -> Vec<Row<'_>> {
    let mut rows = Vec::new();
    for part in parts {
        let subject = &part.name;
        rows.extend(part.metrics.iter().map(|(metric, estimate)| Row {
            subject,
            metric,
            estimate,
        }));
    }
    rows
}

/// Only a run that has such subjects gets the file.
fn write_parts<'a>(
    folder: &Folder,
    summary: &'a Summary,
    kind: &str,
    rows: impl Fn(&'a Group) -> Vec<Row<'a>>,
) -> Result<()> {
    let manifest = &folder.manifest;
    let path = folder.path.join(format!("{kind}-summary.csv"));
    if summary.combinations.iter().all(|it| rows(it).is_empty()) && !path.exists() {
        return Ok(());
    }

    write_csv(&path, header(manifest, Some(kind)), |table| {
        for group in &summary.combinations {
            let leading = leading_cells(manifest, group);
            for row in rows(group) {
                let subject = text_cell(row.subject);
                let figures = figure_cells(group, row.metric, row.estimate);
                table.write_record(leading.iter().chain([&subject]).chain(&figures))?;
            }
        }
        Ok(())
    })
}

fn header(manifest: &Manifest, subject: Option<&str>) -> Vec<String> {
    let mut names = vec!["mode".into(), "probe_interval_ms".into()];
    names.extend(SweptColumns(manifest).names());
    names.extend(subject.into_iter().chain(FIGURE_COLUMNS).map(str::to_owned));
    names
}

fn leading_cells(manifest: &Manifest, group: &Group) -> Vec<String> {
    let mode = group.mode.map(|mode| mode.to_string()).unwrap_or_default();
    let mut cells = vec![mode, number_cell(group.probe_interval_ms)];
    cells.extend(SweptColumns(manifest).cells(&group.combination));
    cells
}

fn figure_cells(
    group: &Group,
    metric: &str,
    estimate: &Estimate,
) -> [String; FIGURE_COLUMNS.len()] {
    [
        text_cell(metric),
        number_cell(Some(estimate.mean)),
        number_cell(estimate.low),
        number_cell(estimate.high),
        number_cell(estimate.sd),
        estimate.n.to_string(),
        group.valid.to_string(),
    ]
}
