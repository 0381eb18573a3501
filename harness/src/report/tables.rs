//! The tables that sum up a run.

use std::collections::BTreeMap;

use super::table::Table;
use crate::analysis::quantity::{FELT, OVERHEAD, Quantity};
use crate::analysis::{Group, Summary, Verdict};
use crate::network::Cause;

use crate::store::{MODE, Manifest, Stored};
use crate::units::counted;

/// The headline has this many of the programs' metrics.
const LEADING_METRICS: usize = 6;
/// Marks the figures of programs that the modes in the table never touched.
const NOT_CARRIED: &str = "(not carried)";

/// The groups of metrics under "All figures".
pub const OF_OUR_METRICS: [(&str, &[&str]); 7] = [
    (
        "Latency and loss",
        &[
            "latency_mean_ms",
            "latency_p50_ms",
            "latency_p99_ms",
            "loss_pct",
            "late_pct",
            "worst_pair_late_pct",
            "view_error",
        ],
    ),
    (
        "Paths",
        &[
            "convergence_ms",
            "switch_ms",
            "settled_ms",
            "recovery_ms",
            "unmended_ms",
            "route_changes",
            "pair_latency_mean_ms",
            "best_pair_latency_mean_ms",
        ],
    ),
    (
        "Payload overhead in parts (%)",
        &[
            "overhead_payload_pct",
            "overhead_headers_pct",
            "overhead_probes_pct",
            "overhead_control_pct",
            "overhead_relaying_pct",
            "overhead_auth_pct",
        ],
    ),
    (
        "Direct links beside the server",
        &[
            "pairs_within_limit",
            "players_within_limit",
            "direct_links",
            "pairs_brought_under",
            "pairs_made_worse",
            "players_improved",
            "position_error_ms",
        ],
    ),
    (
        "Load",
        &[
            "server_packets",
            "server_bytes",
            "upload_mean_kbit",
            "upload_max_kbit",
        ],
    ),
    (
        "Lateness",
        &[
            "emulator_late_mean_ms",
            "emulator_late_p50_ms",
            "emulator_late_p99_ms",
            "emulator_late_max_ms",
            "nodes_late_mean_ms",
            "nodes_late_p50_ms",
            "nodes_late_p99_ms",
            "nodes_late_max_ms",
        ],
    ),
    (
        "Stalls and waiting, of the worst host",
        &[
            "machine_stalled_ms",
            "programs_waited_own_pct",
            "programs_waited_others_pct",
        ],
    ),
];

fn trials_cell(group: &Group) -> String {
    let of_all = if group.valid < group.planned {
        format!(" of {}", group.planned)
    } else {
        String::new()
    };
    let others = [
        (group.invalid, "invalid attempt"),
        (group.failed, "failure"),
    ];
    let others = others
        .into_iter()
        .filter(|it| it.0 > 0)
        .map(|(count, what)| format!(", {}", counted(count, what)));
    format!("{}{of_all}{}", group.valid, others.collect::<String>())
}

/// A column for each factor, or for the mode if the run has only that.
pub fn factor_headings(summary: &Summary) -> Vec<String> {
    let factors = &summary.design.factors;
    match factors.is_empty() && summary.has_modes() {
        true => vec!["mode".into()],
        false => factors.iter().map(|factor| factor.name.clone()).collect(),
    }
}

pub fn factor_cells(summary: &Summary, group: &Group) -> Vec<String> {
    let factors = &summary.design.factors;
    let cell = |key: &str| group.combination.value_of(key).unwrap_or("-".into());
    match factors.is_empty() && summary.has_modes() {
        true => vec![cell(MODE)],
        false => factors.iter().map(|factor| cell(&factor.key)).collect(),
    }
}

pub fn heading(summary: &Summary, metric: &str) -> String {
    let quantity = Quantity::named(summary, metric);
    match quantity.unit {
        _ if summary.is_uncarried(metric) => format!("{metric} {NOT_CARRIED}"),
        "" => quantity.name(),
        unit => format!("{} ({unit})", quantity.name()),
    }
}

/// A row for each combination, and a column for each of these metrics that any has.
fn of_metrics(summary: &Summary, metrics: &[&str]) -> Table {
    let is_had = |metric: &&str| {
        let mut groups = summary.combinations.iter();
        groups.any(|group| group.metrics.contains_key(*metric) || group.never_has(metric))
    };
    let metrics = Vec::from_iter(metrics.iter().copied().filter(is_had));

    let mut header = factor_headings(summary);
    header.push("valid trials".into());
    header.extend(metrics.iter().map(|metric| heading(summary, metric)));

    let row = |group: &Group| {
        let mut cells = factor_cells(summary, group);
        cells.push(trials_cell(group));
        cells.extend(metrics.iter().map(|metric| group.show(metric)));
        cells
    };
    Table::new(header, summary.combinations.iter().map(row))
}

/// The same, but empty if none has any.
pub fn labelled(summary: &Summary, metrics: &[&str]) -> Table {
    let table = of_metrics(summary, metrics);
    match table.header.len() > factor_headings(summary).len() + 1 {
        true => table,
        false => Table::default(),
    }
}

/// The metrics to lead with.
pub fn leading_metrics(summary: &Summary) -> Vec<&str> {
    let groups = &summary.combinations;
    let mut metrics = summary.users_metrics();
    metrics.truncate(LEADING_METRICS);
    if !summary.has_modes() {
        return metrics;
    }

    let reaction = if groups.iter().any(|it| it.has("recovery_ms")) {
        "recovery_ms"
    } else if groups.iter().any(|it| it.never_converged.is_some()) {
        "convergence_ms"
    } else {
        "switch_ms"
    };
    metrics.extend(FELT);
    let is_of_sizes = summary
        .design
        .factors
        .iter()
        .any(|it| it.counted().is_some());
    metrics.extend([if is_of_sizes { "settled_ms" } else { reaction }, OVERHEAD]);

    let is_notable = |metric: &&str| groups.iter().any(|it| it.mean(metric) > Some(0.0));
    metrics.extend(
        ["unmended_ms", "players_improved"]
            .into_iter()
            .filter(is_notable),
    );
    metrics
}

pub fn headline(summary: &Summary) -> Table {
    let mut table = of_metrics(summary, &leading_metrics(summary));
    if summary.combinations.iter().any(|it| !it.tcp.is_empty()) {
        table.header.push("TCP".into());
        for (row, group) in table.rows.iter_mut().zip(&summary.combinations) {
            row.push(group.show_tcp().unwrap_or("-".into()));
        }
    }
    table
}

pub fn verdict_word(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "pass",
        Verdict::Fail => "FAIL",
        Verdict::Inconclusive => "inconclusive",
    }
}

pub fn expectations(summary: &Summary) -> Table {
    let rows = summary.expectations.iter().map(|it| {
        vec![
            it.combination.clone(),
            it.metric.clone(),
            verdict_word(it.verdict).into(),
            it.detail.clone(),
        ]
    });
    Table::new(["", "expected of", "verdict", "why"], rows)
}

pub fn drops(dropped: &BTreeMap<Cause, u64>) -> String {
    let causes: Vec<_> = dropped
        .iter()
        .map(|(cause, packets)| format!("{packets} ({})", cause.describe()))
        .collect();
    if causes.is_empty() {
        "0".into()
    } else {
        causes.join(", ")
    }
}

/// What became of every packet, over all trials.
pub fn packets(trials: &[Stored]) -> Table {
    let ledgers = || trials.iter().map(|stored| &stored.figures.packets);
    let mut dropped = BTreeMap::new();
    for (&cause, packets) in ledgers().flat_map(|ledger| &ledger.dropped) {
        *dropped.entry(cause).or_default() += packets;
    }
    let sum =
        |count: fn(&crate::network::Ledger) -> u64| ledgers().map(count).sum::<u64>().to_string();
    let row = vec![
        sum(|it| it.offered),
        sum(|it| it.duplicated),
        sum(|it| it.delivered),
        sum(|it| it.corrupted),
        sum(|it| it.marked),
        drops(&dropped),
        sum(|it| it.in_flight),
    ];
    Table::new(
        [
            "offered",
            "duplicated",
            "delivered",
            "of those, corrupted",
            "marked",
            "dropped",
            "in flight at the end",
        ],
        [row],
    )
}

/// These columns for each combination and host that has any of them.
pub fn by_host(manifest: &Manifest, summary: &Summary, columns: &[&str]) -> Table {
    let hosts = || {
        summary
            .combinations
            .iter()
            .flat_map(|group| group.hosts.values())
    };
    let is_had = |column: &&str| hosts().any(|estimates| estimates.contains_key(*column));
    let columns: Vec<_> = columns.iter().copied().filter(is_had).collect();

    let mut rows = Vec::new();
    for group in &summary.combinations {
        for (host, estimates) in manifest.in_hosts_order(&group.hosts) {
            if columns.iter().any(|&column| estimates.contains_key(column)) {
                let name = if manifest.uncarried_hosts.contains(host) {
                    format!("{host} {NOT_CARRIED}")
                } else {
                    host.clone()
                };
                let mut row = factor_cells(summary, group);
                row.push(name);
                row.extend(
                    columns
                        .iter()
                        .map(|&column| group.show_estimate(estimates.get(column))),
                );
                rows.push(row);
            }
        }
    }
    let mut header = factor_headings(summary);
    header.extend(["host"].into_iter().chain(columns).map(String::from));
    Table::new(header, rows)
}

/// The headline's metrics of programs again, where several hosts report one and the pooled figure may hide them.
pub fn headline_by_host(manifest: &Manifest, summary: &Summary) -> Table {
    let is_shared = |metric: &&str| {
        summary
            .combinations
            .iter()
            .any(|group| group.reporters(metric).count() > 1)
    };
    let leading = summary.users_metrics().into_iter().take(LEADING_METRICS);
    by_host(
        manifest,
        summary,
        &Vec::from_iter(leading.filter(is_shared)),
    )
}
