//! A run's result in one sentence.

use super::Group;
use super::network::{Part, leading};
use super::stats::Difference;
use crate::units::counted;
use crate::units::round;

/// A metric that can make the headline.
struct Lead {
    metric: &'static str,
    words: &'static str,
    unit: &'static str,
    /// The least change worth naming.
    least: f64,
}

const WORST_LOSS: &str = "worst_pair_loss_pct";
const WORST_LATENCY: &str = "worst_pair_latency_p50_ms";

/// In order of precedence.
const LEADS: [Lead; 4] = [
    Lead {
        metric: WORST_LOSS,
        words: "the worst pair's loss",
        unit: "%",
        least: 2.0,
    },
    Lead {
        metric: WORST_LATENCY,
        words: "the worst pair's median latency",
        unit: " ms",
        least: 1.0,
    },
    Lead {
        metric: "worst_pair_late_pct",
        words: "the worst pair's lost or late messages",
        unit: "%",
        least: 2.0,
    },
    Lead {
        metric: "latency_mean_ms",
        words: "mean latency",
        unit: " ms",
        least: 0.5,
    },
];

/// Of those that do about as well, the first listed is named.
const CLEARLY_MORE: f64 = 1.05;

#[derive(Clone, Copy)]
struct Rival<'a> {
    group: &'a Group,
    baseline: &'a Group,
}

pub fn of(groups: &[Group], users_metric: Option<&str>) -> String {
    let measured: Vec<_> = groups.iter().filter(|group| group.valid > 0).collect();

    match measured.first() {
        None => "No trial is valid, so there is no finding.".into(),
        Some(first) if first.mode.is_some() => of_game(&measured),
        Some(_) => of_programs(&measured, users_metric),
    }
}

fn of_programs(measured: &[&Group], metric: Option<&str>) -> String {
    let Some(metric) = metric else {
        return of_flows(measured);
    };

    match measured {
        [first, .., last] => format!(
            "{metric} was {} with {} and {} with {}.",
            first.show(metric),
            first.label,
            last.show(metric),
            last.label
        ),
        _ => {
            let only = measured[0];
            let trials = counted(only.valid, "valid trial");
            let range = range_of_hosts(only, metric).unwrap_or_default();
            let tcp = only
                .show_tcp()
                .map(|tcp| format!(", with TCP {tcp}"))
                .unwrap_or_default();
            format!(
                "{metric} was {} over {trials}{range}{tcp}.",
                only.show(metric)
            )
        }
    }
}

/// For programs that report nothing, and for traffic.
fn of_flows(measured: &[&Group]) -> String {
    const MOST_FLOWS: usize = 2;

    let describe = |group: &Group| {
        let flow = |flow: &Part| {
            let (mbit, delay) = (flow.metrics.get("mbit")?, flow.metrics.get("delay_p50_ms")?);
            Some(format!(
                "{} carried {} Mbit/s with a median delay of {} ms",
                flow.label,
                round(mbit.mean),
                round(delay.mean)
            ))
        };
        let flows: Vec<_> = leading(&group.flows, "bytes", MOST_FLOWS)
            .into_iter()
            .filter_map(flow)
            .collect();
        (!flows.is_empty()).then(|| flows.join(", and "))
    };

    let (first, last) = (measured[0], measured[measured.len() - 1]);
    match (describe(first), describe(last)) {
        (Some(only), _) if measured.len() == 1 => format!("{only}."),
        (Some(at_first), Some(at_last)) => format!(
            "With {}, {at_first}. With {}, {at_last}.",
            first.label, last.label
        ),
        _ => {
            let trials = counted(measured.iter().map(|group| group.valid).sum(), "trial");
            format!("{trials} ran validly; the programs gave no figures.")
        }
    }
}

/// A pooled figure can hide the one host that fared badly.
fn range_of_hosts(group: &Group, metric: &str) -> Option<String> {
    let means = || {
        let hosts = group.hosts.iter();
        hosts.filter_map(|(host, estimates)| Some((host, estimates.get(metric)?.mean)))
    };
    let (lowest_host, lowest) = means().min_by(|a, b| a.1.total_cmp(&b.1))?;
    let (highest_host, highest) = means().max_by(|a, b| a.1.total_cmp(&b.1))?;

    let (lowest, highest) = (round(lowest), round(highest));
    (lowest != highest)
        .then(|| format!(" (from {lowest} on {lowest_host} to {highest} on {highest_host})"))
}

fn of_game(measured: &[&Group]) -> String {
    let mut rivals = Vec::new();
    for group in measured {
        let find = |index| measured.binary_search_by_key(&index, |it| it.index).ok();
        if let Some(place) = group.baseline.and_then(find) {
            rivals.push(Rival {
                group,
                baseline: measured[place],
            });
        }
    }

    for lead in &LEADS {
        if let Some(rival) = greatest_change(&rivals, lead) {
            return describe_change(rival, lead);
        }
    }

    let first = measured[0];
    let state = format!(
        "the worst pair's median latency was {} ms and its loss {}%",
        first.show(WORST_LATENCY),
        first.show(WORST_LOSS)
    );
    if rivals.is_empty() {
        format!("With {}, {state}.", first.label)
    } else {
        format!(
            "{} clearly changed latency or loss: with {}, {state}.",
            if rivals.iter().all(|it| it.group.mode != it.baseline.mode) {
                "No mode"
            } else {
                "Nothing"
            },
            first.label
        )
    }
}

fn greatest_change<'a>(rivals: &[Rival<'a>], lead: &Lead) -> Option<Rival<'a>> {
    let mut greatest = None;
    let mut to_beat = lead.least;

    for &rival in rivals {
        if let Some(size) = rival.clear_change(lead.metric).map(f64::abs)
            && size >= to_beat
        {
            greatest = Some(rival);
            to_beat = size * CLEARLY_MORE;
        }
    }
    greatest
}

fn describe_change(rival: Rival, lead: &Lead) -> String {
    let Lead {
        metric,
        words,
        unit,
        ..
    } = lead;
    let from = rival.baseline.mean(metric).unwrap_or_default();
    let to = rival.group.mean(metric).unwrap_or_default();
    let verb = if to < from { "cut" } else { "raised" };

    let mut sentence = format!(
        "{} {verb} {words} from {}{unit} ({}) to {}{unit}",
        rival.group.label,
        round(from),
        rival.baseline.label,
        round(to)
    );
    // Convergence counts from time zero, which says nothing of a harm that comes later.
    if let Some(ms) = rival.group.mean("recovery_ms") {
        sentence += &format!(", reacting in {} ms", round(ms));
    } else if let Some(ms) = rival.group.mean("convergence_ms") {
        sentence += &format!(", converging in {} ms", round(ms));
    }
    if let Some(payload) = rival.extra_pct("overhead_payload_pct")
        && let Some(wire) = rival.extra_pct("overhead_wire_pct")
    {
        sentence += &format!(
            ", for {}% more payload ({}% on the wire)",
            round(payload),
            round(wire)
        );
    }
    sentence + "."
}

impl Rival<'_> {
    /// The change, unless chance could explain it. A single trial is taken at its word.
    fn clear_change(self, metric: &str) -> Option<f64> {
        let change = self.group.mean(metric)? - self.baseline.mean(metric)?;
        let difference =
            Difference::between(&self.baseline.observe(metric), &self.group.observe(metric));
        difference.is_none_or(|it| it.is_clear()).then_some(change)
    }

    /// Overheads are shares of the bare messages. The baseline has one too when it is authenticated.
    fn extra_pct(self, overhead: &str) -> Option<f64> {
        let sent = |group: &Group| Some(100.0 + group.mean(overhead)?);
        Some(100.0 * (sent(self.group)? / sent(self.baseline)? - 1.0))
    }
}
