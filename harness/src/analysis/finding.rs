//! A run's result in one sentence.

use super::Group;
use super::stats::{Difference, round};
use crate::units::counted;

/// In the order in which they make the headline, with the least change worth naming.
const LEADS: [(&str, &str, &str, f64); 4] = [
    ("worst_pair_loss_pct", "the worst pair's loss", "%", 2.0),
    (
        "worst_pair_latency_p50_ms",
        "the worst pair's median latency",
        " ms",
        1.0,
    ),
    (
        "worst_pair_late_pct",
        "the worst pair's lost or late messages",
        "%",
        2.0,
    ),
    ("latency_mean_ms", "mean latency", " ms", 0.5),
];

pub fn of(groups: &[Group], users_metric: Option<&String>) -> String {
    let measured: Vec<_> = groups.iter().filter(|group| group.valid > 0).collect();
    let Some(first) = measured.first() else {
        return "No trial is valid, so there is no finding.".into();
    };
    if first.mode.is_none() {
        return match users_metric {
            Some(name) if measured.len() > 1 => {
                let last = measured[measured.len() - 1];
                format!(
                    "{name} was {} with {} and {} with {}.",
                    first.show(name),
                    first.label,
                    last.show(name),
                    last.label
                )
            }
            Some(name) => format!(
                "{name} was {} over {}.",
                first.show(name),
                counted(first.valid, "valid trial")
            ),
            None => format!(
                "{} ran validly; the programs reported no metrics.",
                counted(measured.iter().map(|group| group.valid).sum(), "trial")
            ),
        };
    }
    let baselines: Vec<_> = measured
        .iter()
        .filter(|group| group.mode.is_some_and(|mode| mode == mode.baseline()))
        .collect();
    let baseline_of = |group: &Group| {
        let mode = group
            .mode
            .map(|mode| mode.baseline())
            .filter(|&baseline| group.mode != Some(baseline))?;
        baselines.iter().find(|base| {
            base.mode == Some(mode)
                && base
                    .values
                    .iter()
                    .all(|(key, value)| group.values.get(key) == Some(value))
        })
    };
    let rivals: Vec<_> = measured
        .iter()
        .filter_map(|group| Some((*group, **baseline_of(group)?)))
        .collect();
    for (metric, words, unit, least) in LEADS {
        let changes = rivals.iter().filter_map(|&(group, base)| {
            Some((
                group,
                base,
                clear_change(base, group, metric).filter(|change| change.abs() >= least)?,
            ))
        });
        // Of those that do about as well, the first listed is named.
        let Some((group, base, change)) = changes.reduce(|best, next| {
            if next.2.abs() > best.2.abs() * 1.05 {
                next
            } else {
                best
            }
        }) else {
            continue;
        };
        let figure = |group: &Group, metric| group.mean(metric).map(round);
        let (verb, from, to) = (
            if change < 0.0 { "cut" } else { "raised" },
            figure(base, metric).unwrap_or_default(),
            figure(group, metric).unwrap_or_default(),
        );
        let converging = figure(group, "convergence_ms")
            .map(|ms| format!(", converging in {ms} ms"))
            .unwrap_or_default();
        let cost = figure(group, "overhead_payload_pct").zip(figure(group, "overhead_wire_pct"));
        let cost = cost
            .map(|(payload, wire)| format!(", for {payload}% more payload ({wire}% on the wire)"))
            .unwrap_or_default();
        return format!(
            "{} {verb} {words} from {from}{unit} ({}) to {to}{unit}{converging}{cost}.",
            group.label, base.label
        );
    }
    let state = format!(
        "the worst pair's median latency was {} ms and its loss {}%",
        first.show(LEADS[1].0),
        first.show(LEADS[0].0)
    );
    if rivals.is_empty() {
        format!("With {}, {state}.", first.label)
    } else {
        format!(
            "No mode clearly changed latency or loss: with {}, {state}.",
            first.label
        )
    }
}

/// The change, unless chance could explain it. A single trial is taken at its word.
fn clear_change(base: &Group, group: &Group, metric: &str) -> Option<f64> {
    let [(base_seeds, old), (seeds, new)]: [(Vec<_>, Vec<_>); 2] =
        [base.samples.get(metric)?, group.samples.get(metric)?]
            .map(|it| it.iter().copied().unzip());
    let change = group.mean(metric)? - base.mean(metric)?;
    Difference::of(&old, &new, base_seeds == seeds)
        .is_none_or(|difference| change.abs() > difference.margin(0.975))
        .then_some(change)
}
