//! Which probe interval to choose: convergence against overhead.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Group;
use super::stats::Estimate;

#[derive(Debug, Serialize)]
pub struct Choice {
    pub label: String,
    pub probe_interval_ms: f64,
    pub convergence_ms: Estimate,
    pub overhead_wire_pct: Estimate,
    /// No other interval, all else being equal, is both quicker and cheaper. Every trial converged.
    pub best_trade_off: bool,
    /// The cheapest whose whole 95% interval lies within the user's limit.
    pub cheapest_within_limit: bool,
}

pub fn choices(groups: &[Group], limit_ms: Option<f64>) -> Vec<Choice> {
    let mut families = BTreeMap::<_, Vec<_>>::new();
    for group in groups {
        if let (Some(interval), Some(&time), Some(&cost)) = (
            group.probe_interval_ms,
            group.metrics.get("convergence_ms"),
            group.metrics.get("overhead_wire_pct"),
        ) {
            families.entry(&group.values).or_default().push((
                group,
                interval,
                time,
                cost,
                time.n == group.valid,
            ));
        }
    }
    let mut choices = Vec::new();
    for family in families.values() {
        let sure = || family.iter().filter(|it| it.4);
        let within = sure()
            .filter(|it| limit_ms.is_some_and(|limit| it.2.high.unwrap_or(it.2.mean) <= limit));
        let cheapest = within
            .min_by(|a, b| a.3.mean.total_cmp(&b.3.mean))
            .map(|it| it.1);
        choices.extend(
            family.iter().map(
                |&(group, probe_interval_ms, time, cost, converged)| Choice {
                    label: group.label.clone(),
                    probe_interval_ms,
                    convergence_ms: time,
                    overhead_wire_pct: cost,
                    best_trade_off: converged
                        && !sure()
                            .any(|other| other.2.mean < time.mean && other.3.mean < cost.mean),
                    cheapest_within_limit: cheapest == Some(probe_interval_ms),
                },
            ),
        );
    }
    choices
}

/// The answer to `--converge-within`.
pub fn advice(choices: &[Choice], limit_ms: f64) -> String {
    let cheapest = choices.iter().filter(|choice| choice.cheapest_within_limit);
    let named: Vec<_> = cheapest
        .map(|it| {
            format!(
                "{} ({} ms, {}% on the wire)",
                it.label,
                it.convergence_ms.show(),
                it.overhead_wire_pct.show()
            )
        })
        .collect();
    match named.as_slice() {
        [] => format!("No probe interval is sure to converge within {limit_ms} ms."),
        named => format!(
            "The cheapest interval that converges within {limit_ms} ms: {}.",
            named.join("; ")
        ),
    }
}
