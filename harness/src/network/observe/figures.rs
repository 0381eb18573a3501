//! The figures of flows and links. These types are part of the stored format.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Incident;
use super::steps::Stepped;
use crate::network::{Cause, Node, Usage};

/// All that a network saw.
#[derive(Default)]
pub struct Observed {
    pub flows: Vec<FlowRow>,
    /// Those that are watched or are not the game's, the largest first.
    pub services: Vec<ServiceFigures>,
    pub pairs: Vec<PairFigures>,
    /// Bottlenecks first, and then the busiest.
    pub links: Vec<LinkRow>,
    pub courses: Vec<Course>,
    pub incidents: Vec<Incident>,
    pub radio: Option<RadioFigures>,
    /// What was left out.
    pub notes: Vec<String>,
    pub bare: super::BareCounts,
}

/// Of one station, or of the whole channel.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct RadioFigures {
    /// The share of the time for which it, or any, was sending.
    pub airtime_pct: f64,
    pub attempts: u64,
    pub retries: u64,
    pub collisions: u64,
}

/// Of the packets that were sent from `measure_from` on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FlowFigures {
    pub packets: u64,
    pub delivered: u64,
    pub lost: u64,
    /// Of payload, delivered.
    pub bytes: u64,
    pub start_s: f64,
    pub end_s: f64,
    pub mbit: Option<f64>,
    pub wire_mbit: Option<f64>,
    /// The time that both rates are over.
    pub lasted_s: Option<f64>,
    pub share_pct: Option<f64>,
    pub loss_pct: Option<f64>,
    pub delay_mean_ms: Option<f64>,
    pub delay_p50_ms: Option<f64>,
    pub delay_p95_ms: Option<f64>,
    pub delay_p99_ms: Option<f64>,
    pub longest_gap_ms: Option<f64>,
    pub dropped: BTreeMap<Cause, u64>,
}

impl FlowFigures {
    /// By their metrics' names, in the order of `flows.csv`.
    pub fn named(&self) -> [(&'static str, Option<f64>); 14] {
        [
            ("mbit", self.mbit),
            ("loss_pct", self.loss_pct),
            ("delay_p50_ms", self.delay_p50_ms),
            ("delay_p95_ms", self.delay_p95_ms),
            ("delay_p99_ms", self.delay_p99_ms),
            ("longest_gap_ms", self.longest_gap_ms),
            ("delay_mean_ms", self.delay_mean_ms),
            ("wire_mbit", self.wire_mbit),
            ("lasted_s", self.lasted_s),
            ("share_pct", self.share_pct),
            ("bytes", Some(self.bytes as f64)),
            ("packets", Some(self.packets as f64)),
            ("delivered", Some(self.delivered as f64)),
            ("lost", Some(self.lost as f64)),
        ]
    }
}

/// One direction of a conversation. A row for the rest of a service has no ports, and one for the rest of a pair has
/// no protocol either.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FlowRow {
    pub from: String,
    pub to: String,
    pub protocol: Option<String>,
    pub from_port: Option<u16>,
    pub to_port: Option<u16>,
    /// What it is known by across trials.
    pub name: String,
    /// The congestion control of built-in traffic.
    pub cc: Option<String>,
    pub figures: FlowFigures,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServiceFigures {
    pub name: String,
    pub cc: Option<String>,
    pub figures: FlowFigures,
}

impl ServiceFigures {
    /// As `a>b:tcp/47701 (cubic)`.
    pub fn label(&self) -> String {
        match &self.cc {
            Some(cc) => format!("{} ({cc})", self.name),
            None => self.name.clone(),
        }
    }
}

pub struct PairFigures {
    pub from: Node,
    pub to: Node,
    pub figures: FlowFigures,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LinkFigures {
    pub packets: u64,
    /// In IP bytes.
    pub mbit: Option<f64>,
    pub capacity_mbit: Option<f64>,
    pub utilisation_pct: Option<f64>,
    pub queue_delay_mean_ms: Option<f64>,
    pub queue_delay_p50_ms: Option<f64>,
    pub queue_delay_p95_ms: Option<f64>,
    pub queue_delay_p99_ms: Option<f64>,
    pub queue_delay_max_ms: Option<f64>,
    pub dropped: BTreeMap<Cause, u64>,
    pub marked: u64,
    pub fairness: Option<f64>,
    pub radio: Option<RadioFigures>,
}

impl LinkFigures {
    /// Those that its counters give, over this long.
    pub fn of(usage: Usage, length: Duration) -> Self {
        Self {
            packets: usage.packets,
            mbit: (!length.is_zero()).then(|| usage.bytes as f64 * 8e-6 / length.as_secs_f64()),
            dropped: usage.dropped,
            marked: usage.marked,
            ..Self::default()
        }
    }

    /// By their metrics' names, in the order of `links.csv`.
    pub fn named(&self) -> [(&'static str, Option<f64>); 16] {
        let dropped: u64 = self.dropped.values().sum();
        let count = |count: fn(RadioFigures) -> u64| self.radio.map(|it| count(it) as f64);
        [
            ("utilisation_pct", self.utilisation_pct),
            ("queue_delay_p50_ms", self.queue_delay_p50_ms),
            ("queue_delay_p95_ms", self.queue_delay_p95_ms),
            ("queue_delay_p99_ms", self.queue_delay_p99_ms),
            ("dropped", Some(dropped as f64)),
            ("marked", Some(self.marked as f64)),
            ("fairness", self.fairness),
            ("mbit", self.mbit),
            ("capacity_mbit", self.capacity_mbit),
            ("queue_delay_mean_ms", self.queue_delay_mean_ms),
            ("queue_delay_max_ms", self.queue_delay_max_ms),
            ("packets", Some(self.packets as f64)),
            ("airtime_pct", self.radio.map(|it| it.airtime_pct)),
            ("attempts", count(|it| it.attempts)),
            ("retries", count(|it| it.retries)),
            ("collisions", count(|it| it.collisions)),
        ]
    }
}

/// One direction of a link.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinkRow {
    pub name: String,
    /// It held a packet up for a millisecond, or its queue or its policer dropped one.
    pub is_bottleneck: bool,
    pub figures: LinkFigures,
}

/// One metric of a service or of a link, step by step from time zero.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Course {
    pub subject: String,
    pub is_of_link: bool,
    pub metric: String,
    pub step_s: f64,
    pub values: Vec<Option<f32>>,
}

impl Course {
    pub(in crate::network) fn of_flow<T>(
        subject: &str,
        metric: &str,
        stepped: &Stepped<T>,
        value: impl Fn(&Range<Duration>, &T) -> Option<f64>,
    ) -> Self {
        let values = stepped.sums.iter().map(|(span, sum)| value(span, sum));
        Self {
            subject: subject.to_owned(),
            is_of_link: false,
            metric: metric.to_owned(),
            step_s: stepped.step.as_secs_f64(),
            values: values.map(|value| Some(value? as f32)).collect(),
        }
    }

    pub(in crate::network) fn of_link<T>(
        subject: &str,
        metric: &str,
        stepped: &Stepped<T>,
        value: impl Fn(&Range<Duration>, &T) -> Option<f64>,
    ) -> Self {
        Self {
            is_of_link: true,
            ..Self::of_flow(subject, metric, stepped, value)
        }
    }

    /// The middle of each step in seconds, with its value.
    pub fn points(&self) -> impl Iterator<Item = (f64, Option<f64>)> {
        let middles = (0..).map(|index| (f64::from(index) + 0.5) * self.step_s);
        middles.zip(self.values.iter().map(|value| value.map(f64::from)))
    }
}
