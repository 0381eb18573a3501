//! `summary.csv` and `host-summary.csv`: every mean and interval, a row each, ready for a plotting tool or a paper.

use anyhow::Result;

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

    let path = folder.path.join("host-summary.csv");
    if summary.users_metrics().is_empty() && !path.exists() {
        return Ok(());
    }
    write_csv(&path, header(manifest, Some("host")), |table| {
        for group in &summary.combinations {
            for (host, estimates) in manifest.in_hosts_order(&group.hosts) {
                let mut leading = leading_cells(manifest, group);
                leading.push(text_cell(host));
                for (metric, estimate) in estimates {
                    table.write_record(
                        leading.iter().chain(&figure_cells(group, metric, estimate)),
                    )?;
                }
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
