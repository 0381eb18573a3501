//! Which probe interval to choose: convergence against overhead.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Group;
use super::stats::Estimate;

#[derive(Debug, Serialize)]
pub struct Choice {
    /// Its place among the summary's combinations.
    #[serde(skip)]
    pub combination: usize,
    pub label: String,
    pub probe_interval_ms: f64,
    pub convergence_ms: Estimate,
    pub overhead_wire_pct: Estimate,
    #[serde(skip)]
    pub always_converged: bool,
    /// No other interval, all else being equal, is both quicker and cheaper. Every trial converged.
    pub best_trade_off: bool,
    /// The cheapest whose whole 95% interval lies within the user's limit.
    pub cheapest_within_limit: bool,
}

pub fn choices(groups: &[Group], limit_ms: Option<f64>) -> Vec<Choice> {
    let mut families = BTreeMap::<_, Vec<_>>::new();
    for (combination, group) in groups.iter().enumerate() {
        families
            .entry(&group.values)
            .or_default()
            .extend(Choice::of(combination, group));
    }

    for family in families.values_mut() {
        mark_best_trade_offs(family);
        if let Some(limit_ms) = limit_ms {
            mark_cheapest(family, limit_ms);
        }
    }
    families.into_values().flatten().collect()
}

impl Choice {
    fn of(combination: usize, group: &Group) -> Option<Self> {
        let convergence_ms = *group.metrics.get("convergence_ms")?;
        Some(Self {
            combination,
            label: group.label.clone(),
            probe_interval_ms: group.probe_interval_ms?,
            convergence_ms,
            overhead_wire_pct: *group.metrics.get("overhead_wire_pct")?,
            always_converged: convergence_ms.n == group.valid,
            best_trade_off: false,
            cheapest_within_limit: false,
        })
    }

    fn beats(&self, other: &Self) -> bool {
        self.always_converged
            && self.convergence_ms.mean < other.convergence_ms.mean
            && self.overhead_wire_pct.mean < other.overhead_wire_pct.mean
    }
}

fn mark_best_trade_offs(family: &mut [Choice]) {
    for place in 0..family.len() {
        let is_beaten = family.iter().any(|other| other.beats(&family[place]));
        family[place].best_trade_off = family[place].always_converged && !is_beaten;
    }
}

fn mark_cheapest(family: &mut [Choice], limit_ms: f64) {
    let is_within = |choice: &&mut Choice| {
        let time = choice.convergence_ms;
        choice.always_converged && time.high.unwrap_or(time.mean) <= limit_ms
    };
    let within = family.iter_mut().filter(is_within);

    let cheapest = within.min_by(|a, b| {
        a.overhead_wire_pct
            .mean
            .total_cmp(&b.overhead_wire_pct.mean)
    });
    if let Some(choice) = cheapest {
        choice.cheapest_within_limit = true;
    }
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
