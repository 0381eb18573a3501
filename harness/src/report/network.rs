//! The tables of flows and links.

use super::figures::shown::Sample;
use super::table::Table;
use super::tables::{drops, factor_cells, factor_headings};
use crate::analysis::network::Part;
use crate::analysis::{Group, Summary};
use crate::metrics;
use crate::network::LinkRow;
use crate::units::round;

pub const FLOW_COLUMNS: [&str; 6] = [
    "mbit",
    "share_pct",
    "delay_p50_ms",
    "delay_p99_ms",
    "loss_pct",
    "longest_gap_ms",
];
pub const LINK_COLUMNS: [&str; 6] = [
    "utilisation_pct",
    "queue_delay_p50_ms",
    "queue_delay_p99_ms",
    "dropped",
    "marked",
    "fairness",
];
const STATION_COLUMNS: [&str; 6] = [
    "mbit",
    "airtime_pct",
    "attempts",
    "retries",
    "collisions",
    "dropped",
];

/// Those that carry data.
pub fn flows(summary: &Summary, columns: &[&str]) -> Table {
    across_trials(
        summary,
        "flow",
        |group| &group.flows,
        |part| part.is_notable,
        columns,
    )
}

pub fn bottlenecks(summary: &Summary, columns: &[&str]) -> Table {
    across_trials(
        summary,
        "bottleneck",
        |group| &group.links,
        |part| part.is_notable,
        columns,
    )
}

pub fn stations(summary: &Summary) -> Table {
    let is_station = |part: &Part| part.metrics.contains_key("airtime_pct");
    across_trials(
        summary,
        "station",
        |group| &group.links,
        is_station,
        &STATION_COLUMNS,
    )
}

fn across_trials(
    summary: &Summary,
    kind: &str,
    parts: fn(&Group) -> &[Part],
    is_shown: fn(&Part) -> bool,
    columns: &[&str],
) -> Table {
    let mut shown = Vec::new();
    for group in &summary.combinations {
        let notable = parts(group).iter().filter(|part| is_shown(part));
        shown.extend(notable.map(|part| (group, part)));
    }

    // Few queues mark, so a column of zeros would be noise.
    let says_something = |metric: &str| {
        let mut estimates = shown
            .iter()
            .filter_map(|(_, part)| part.metrics.get(metric));
        estimates.any(|it| metric != "marked" || it.mean > 0.0)
    };
    let columns: Vec<_> = columns.iter().filter(|it| says_something(it)).collect();

    let row = |&(group, part): &(&Group, &Part)| {
        let mut cells = factor_cells(summary, group);
        cells.push(part.label.clone());
        cells.extend(
            columns
                .iter()
                .map(|&&it| group.show_estimate(part.metrics.get(it))),
        );
        cells
    };
    let heading = |metric: &&&str| match metrics::unit(metric) {
        "" => metrics::words_of_network(metric).to_owned(),
        unit => format!("{} ({unit})", metrics::words_of_network(metric)),
    };

    let mut header = factor_headings(summary);
    header.push(kind.into());
    header.extend(columns.iter().map(heading));
    Table::new(header, shown.iter().map(row))
}

/// All of one trial's, with the bottlenecks first.
pub fn links_of_first_trial(sample: &Sample) -> Table {
    let number = |value: Option<f64>| value.map_or("-".into(), round);
    let row = |link: &LinkRow| {
        let figures = &link.figures;
        vec![
            link.name.clone(),
            figures.packets.to_string(),
            number(figures.mbit),
            number(figures.utilisation_pct),
            number(figures.queue_delay_mean_ms),
            number(figures.queue_delay_max_ms),
            figures.marked.to_string(),
            drops(&figures.dropped),
        ]
    };

    let header = [
        "link",
        "packets",
        "Mbit/s",
        "used (%)",
        "mean queue delay (ms)",
        "highest (ms)",
        "marked",
        "dropped",
    ];
    Table::new(header, sample.network.links.iter().map(row))
}
