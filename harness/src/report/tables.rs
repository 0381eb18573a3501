//! The tables that sum up a run.

use std::collections::BTreeMap;

use super::figures::Featured;
use super::table::Table;
use crate::analysis::{Group, Summary, Verdict};

use crate::metrics;
use crate::network::Cause;
use crate::outcome::shortfall_pct;
use crate::store::{Manifest, Stored};
use crate::units::counted;
use crate::units::round;

/// The headline has this many of the programs' metrics.
const LEADING_METRICS: usize = 6;
/// Marks the figures of programs that the modes in the table never touched.
const NOT_CARRIED: &str = "(not carried)";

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

/// A column for each of these metrics that any combination has.
pub fn of_metrics(summary: &Summary, columns: &[(&str, &str)]) -> Table {
    let shown = |&&(metric, _): &&(&str, &str)| {
        summary
            .combinations
            .iter()
            .any(|group| group.show(metric) != "-")
    };
    let columns: Vec<_> = columns.iter().filter(shown).collect();
    let row = |group: &Group| {
        [group.label.clone(), trials_cell(group)]
            .into_iter()
            .chain(columns.iter().map(|it| group.show(it.0)))
            .collect()
    };
    Table::new(
        ["", "valid\ntrials"]
            .into_iter()
            .chain(columns.iter().map(|it| it.1)),
        summary.combinations.iter().map(row),
    )
}

pub fn labelled(summary: &Summary, names: &[&str]) -> Table {
    of_metrics(
        summary,
        &names
            .iter()
            .map(|&name| (name, metrics::label(name)))
            .collect::<Vec<_>>(),
    )
}

fn users_heading(manifest: &Manifest, summary: &Summary, metric: &str) -> String {
    let is_uncarried = |group: &Group| {
        manifest.uncarried_hosts.iter().any(|host| {
            group
                .hosts
                .get(host)
                .is_some_and(|it| it.contains_key(metric))
        })
    };
    if summary.combinations.iter().any(is_uncarried) {
        format!("{metric}\n{NOT_CARRIED}")
    } else {
        metric.into()
    }
}

/// The figures to lead with.
pub fn headline(manifest: &Manifest, summary: &Summary) -> Table {
    let has = |metric| {
        summary
            .combinations
            .iter()
            .any(|group| group.metrics.contains_key(metric))
    };
    let mut columns = vec![
        ("worst_pair_latency_p50_ms", "worst pair\nmedian ms"),
        ("worst_pair_loss_pct", "worst pair\nloss %"),
        ("latency_mean_ms", "mean\nlatency ms"),
        if has("recovery_ms") {
            ("recovery_ms", "recovery\nms")
        } else if summary
            .combinations
            .iter()
            .any(|group| group.never_converged.is_some())
        {
            ("convergence_ms", "converged\nms")
        } else {
            ("switch_ms", "switched\nms")
        },
        ("unmended_ms", "unmended\nms"),
        ("players_improved", "players\nimproved"),
        ("overhead_payload_pct", "overhead\npayload %"),
        ("overhead_wire_pct", "overhead\nwire %"),
    ];
    if summary.combinations[0].mode.is_none() {
        columns.clear();
    }
    let names = Vec::from_iter(summary.users_metrics().into_iter().take(LEADING_METRICS));
    let headings = Vec::from_iter(
        names
            .iter()
            .map(|name| users_heading(manifest, summary, name)),
    );
    columns.extend(names.into_iter().zip(headings.iter().map(String::as_str)));

    let mut table = of_metrics(summary, &columns);
    if summary
        .combinations
        .iter()
        .any(|group| !group.tcp.is_empty())
    {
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
    ledgers()
        .flat_map(|ledger| &ledger.dropped)
        .for_each(|(&cause, packets)| *dropped.entry(cause).or_default() += packets);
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
                let mut row = vec![group.label.clone(), name];
                row.extend(
                    columns
                        .iter()
                        .map(|&column| group.show_estimate(estimates.get(column))),
                );
                rows.push(row);
            }
        }
    }
    Table::new(["", "host"].into_iter().chain(columns), rows)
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

/// The pairs with the most to gain: the best possible path beside each mode's, in the first trial.
pub fn paths(featured: &[Featured]) -> Table {
    let Some(first) = featured
        .first()
        .filter(|it| it.group.mode.is_some())
        .map(|it| &it.pairs)
    else {
        return Table::default();
    };
    let cost = |way: &Option<crate::outcome::Way>| {
        way.as_ref()
            .map_or(1e9, |way| way.delay_ms + 2.0 * way.loss_pct)
    };
    let mut rows: Vec<_> = first.rows.iter().collect();
    rows.sort_by(|a, b| {
        (cost(&b.direct) - cost(&b.best)).total_cmp(&(cost(&a.direct) - cost(&a.best)))
    });
    let cell = |path: String, ms: f64, loss: f64| {
        format!(
            "{path}: {} ms{}",
            round(ms),
            if loss > 0.005 {
                format!(", {}% lost", round(loss))
            } else {
                String::new()
            }
        )
    };
    let row = |row: &&crate::outcome::PairRow| {
        let way = |way: &Option<crate::outcome::Way>| {
            way.as_ref().map_or("none".into(), |way| {
                cell(
                    first.path(row.from, &way.via, row.to),
                    way.delay_ms,
                    way.loss_pct,
                )
            })
        };
        let achieved = |it: &Featured| {
            let own = it.pairs.rows.iter().find(|own| {
                (own.from, own.to) == (row.from, row.to) && it.pairs.hosts == first.hosts
            })?;
            Some(cell(
                first.path(own.from, own.final_via.as_ref()?, own.to),
                own.latency_p50_ms?,
                shortfall_pct(own.sent, own.delivered)?,
            ))
        };
        [way(&row.direct), way(&row.best)]
            .into_iter()
            .chain(featured.iter().map(|it| achieved(it).unwrap_or("-".into())))
            .collect()
    };
    Table::new(
        ["direct", "best possible"]
            .into_iter()
            .chain(featured.iter().map(|it| it.group.label.as_str())),
        rows.iter().take(12).map(row),
    )
}
