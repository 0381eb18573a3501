//! The tables of flows and links.

use super::figures::Featured;
use super::table::Table;
use super::tables::drops;
use crate::analysis::network::Part;
use crate::analysis::{Group, Summary};
use crate::network::LinkRow;
use crate::units::round;

const FLOW_COLUMNS: [(&str, &str); 6] = [
    ("mbit", "Mbit/s"),
    ("share_pct", "share %"),
    ("delay_p50_ms", "one way\nmedian ms"),
    ("delay_p99_ms", "one way\np99 ms"),
    ("loss_pct", "loss %"),
    ("longest_gap_ms", "longest\ngap ms"),
];
const LINK_COLUMNS: [(&str, &str); 6] = [
    ("utilisation_pct", "used %"),
    ("queue_delay_p50_ms", "queue\nmedian ms"),
    ("queue_delay_p99_ms", "queue\np99 ms"),
    ("dropped", "dropped"),
    ("marked", "marked"),
    ("fairness", "fairness"),
];

const STATION_COLUMNS: [(&str, &str); 6] = [
    ("mbit", "Mbit/s"),
    ("airtime_pct", "airtime %"),
    ("attempts", "attempts"),
    ("retries", "retries"),
    ("collisions", "collisions"),
    ("dropped", "dropped"),
];

/// Those that carry data.
pub fn flows(summary: &Summary) -> Table {
    across_trials(
        summary,
        "flow",
        |group| &group.flows,
        |part| part.is_notable,
        &FLOW_COLUMNS,
    )
}

pub fn bottlenecks(summary: &Summary) -> Table {
    across_trials(
        summary,
        "bottleneck",
        |group| &group.links,
        |part| part.is_notable,
        &LINK_COLUMNS,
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
    columns: &[(&str, &str)],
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
    let columns: Vec<_> = columns.iter().filter(|it| says_something(it.0)).collect();

    let has_several = summary.combinations.len() > 1;
    let row = |&(group, part): &(&Group, &Part)| {
        let mut cells = Vec::from_iter(has_several.then(|| group.label.clone()));
        cells.push(part.label.clone());
        cells.extend(
            columns
                .iter()
                .map(|it| group.show_estimate(part.metrics.get(it.0))),
        );
        cells
    };

    let header = has_several.then_some("").into_iter().chain([kind]);
    Table::new(
        header.chain(columns.iter().map(|it| it.1)),
        shown.iter().map(row),
    )
}

/// All of one trial's, with the bottlenecks first.
pub fn links_of_first_trial(featured: &Featured) -> Table {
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
    Table::new(header, featured.network.links.iter().map(row))
}
