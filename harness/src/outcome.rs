//! What one trial found. These types are the stored format.

use std::collections::BTreeMap;
use std::time::Duration;

use laglab_node::Point;
use serde::{Deserialize, Serialize};

use crate::distribution::Distribution;
use crate::network::{Host, Ledger, Radio, Usage};
use crate::units::{millis, show_span};

/// How many links' use is kept: those that dropped and carried the most.
const KEPT_LINKS: usize = 64;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub figures: Figures,
    pub pairs: PairTable,
    pub detail: Detail,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Figures {
    /// A program or a node failed.
    pub failure: Option<String>,
    /// Why the trial cannot be trusted.
    pub faults: Vec<String>,
    pub notes: Vec<String>,
    /// A figure that does not exist is absent.
    pub metrics: BTreeMap<String, f64>,
    /// Which of them the user's programs reported.
    pub users_metrics: Vec<String>,
    pub packets: Ledger,
}

impl Figures {
    pub fn is_valid(&self) -> bool {
        self.failure.is_none() && self.faults.is_empty()
    }

    pub fn set(&mut self, metric: &str, value: impl Into<Option<f64>>) {
        // Sums of floats leave dust in the last digits, which tables are better without.
        let tidy = |value: f64| format!("{value:.11e}").parse().unwrap_or(value);
        self.metrics.extend(
            value
                .into()
                .filter(|value| value.is_finite())
                .map(|value| (metric.to_owned(), tidy(value))),
        );
    }

    /// Records how late something ran, and applies the rule for too late.
    pub fn judge_lateness(&mut self, who: &str, lateness_ms: &Distribution, tolerance: Duration) {
        let rules = [
            ("p50", 0.5, "at the median", tolerance / 4),
            ("p99", 0.99, "at the 99th percentile", tolerance),
            ("max", 1.0, "at worst", tolerance * 50),
        ];
        let mut breach = None;
        for (name, share, words, limit) in rules {
            let late = lateness_ms.quantile(share);
            self.set(&format!("{who}_late_{name}_ms"), late);
            if let Some(late) = late.filter(|&late| late > millis(limit)) {
                breach = Some(format!(
                    "the {who} ran {late:.2} ms late {words} (limit {})",
                    show_span(limit)
                ));
            }
        }
        self.faults.extend(breach);
    }
}

impl Outcome {
    /// Takes the network's account, and applies the rule for drops that nobody asked for.
    pub fn account(&mut self, ledger: Ledger, mut links: Vec<(String, Usage)>) {
        let figures = &mut self.figures;
        for (cause, packets) in ledger
            .dropped
            .iter()
            .filter(|(cause, _)| !cause.is_asked_for())
        {
            figures.faults.push(format!(
                "{packets} packets were dropped unasked: {}",
                cause.describe()
            ));
        }
        if !ledger.balances() {
            figures.faults.push("the packets do not add up".into());
        }
        figures.set("packets_offered", ledger.offered as f64);
        figures.set("packets_delivered", ledger.delivered as f64);
        figures.set("packets_dropped", ledger.all_dropped() as f64);
        figures.packets = ledger;
        links.sort_by_key(|(_, usage)| {
            std::cmp::Reverse((
                usage.longest_queued_ms > 0.0,
                !usage.dropped.is_empty(),
                usage.bytes,
            ))
        });
        links.truncate(KEPT_LINKS);
        links.sort_by(|a, b| a.0.cmp(&b.0));
        self.detail.links = links;
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PairTable {
    pub hosts: Vec<String>,
    pub rows: Vec<PairRow>,
    pub by_host: Vec<HostRow>,
}

/// One of the user's metrics on one host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostRow {
    pub host: Host,
    pub metric: String,
    pub samples: u64,
    pub mean: f64,
    pub p50: f64,
    pub p99: f64,
}

impl PairTable {
    /// As `a>c>b`.
    pub fn path(&self, from: Host, via: &[Host], to: Host) -> String {
        [from]
            .iter()
            .chain(via)
            .chain([&to])
            .map(|&host| self.hosts[host].as_str())
            .collect::<Vec<_>>()
            .join(">")
    }
}

/// A path, and what it would do to a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Way {
    pub via: Vec<Host>,
    pub delay_ms: f64,
    pub loss_pct: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PairRow {
    pub from: Host,
    pub to: Host,
    pub sent: u64,
    pub delivered: u64,
    /// Delivered before the deadline.
    pub timely: u64,
    pub latency_mean_ms: Option<f64>,
    pub latency_p50_ms: Option<f64>,
    pub latency_p99_ms: Option<f64>,
    /// The relays of the last message, if any came.
    pub final_via: Option<Vec<Host>>,
    /// By the scenario's links at time zero.
    pub direct: Option<Way>,
    pub best: Option<Way>,
}

/// What `sent` lacks of `got`, as a percentage.
pub fn shortfall_pct(sent: u64, got: u64) -> Option<f64> {
    (sent > 0).then(|| 100.0 * sent.saturating_sub(got) as f64 / sent as f64)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Detail {
    /// How long the trial ran, and the step of its series, in seconds.
    pub seconds: f64,
    pub step: f64,
    pub latency_ms: Distribution,
    /// The pair with the most messages lost or late, and then the slowest.
    pub worst_pair: Option<(Host, Host)>,
    pub worst_latency_ms: Distribution,
    /// Messages by when they were sent.
    pub all_steps: Vec<Step>,
    pub worst_steps: Vec<Step>,
    pub route_changes: Vec<RouteChange>,
    /// When a path in use was first harmed, in ms.
    pub harmed_at_ms: Option<f64>,
    pub replay: Option<Replay>,
    pub radio: Option<Radio>,
    pub links: Vec<(String, Usage)>,
    /// What the user's programs reported.
    pub reported: BTreeMap<String, Distribution>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(from = "(u32, u32, f32)", into = "(u32, u32, f32)")]
pub struct Step {
    pub sent: u32,
    pub delivered: u32,
    pub latency_sum_ms: f32,
}

impl From<(u32, u32, f32)> for Step {
    fn from((sent, delivered, latency_sum_ms): (u32, u32, f32)) -> Self {
        Self {
            sent,
            delivered,
            latency_sum_ms,
        }
    }
}

impl From<Step> for (u32, u32, f32) {
    fn from(step: Step) -> Self {
        (step.sent, step.delivered, step.latency_sum_ms)
    }
}

impl Step {
    /// Adds one series to another.
    pub fn pool(sum: &mut Vec<Self>, series: &[Self]) {
        sum.resize(sum.len().max(series.len()), Self::default());
        for (sum, step) in sum.iter_mut().zip(series) {
            *sum = (
                sum.sent + step.sent,
                sum.delivered + step.delivered,
                sum.latency_sum_ms + step.latency_sum_ms,
            )
                .into();
        }
    }
}

/// The first message of a pair over another path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RouteChange {
    pub at_ms: f64,
    pub from: Host,
    pub to: Host,
    pub via: Vec<Host>,
}

/// The game through one player's eyes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replay {
    pub observer: Host,
    pub players: Vec<Host>,
    pub frames: Vec<ReplayFrame>,
}

/// Its time in ms, then for each player where it was and where the observer drew it.
pub type ReplayFrame = (u32, Vec<(Pixel, Option<Pixel>)>);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Pixel(pub u16, pub u16);

impl From<Point> for Pixel {
    fn from(point: Point) -> Self {
        Self(point.x.round() as u16, point.y.round() as u16)
    }
}
