//! What one trial found. These types are the stored format.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use laglab_node::Point;
use serde::{Deserialize, Serialize};

pub use crate::deliveries::{Step, shortfall_pct};
use crate::distribution::Distribution;
use crate::map::Map;
use crate::measure::{Reading, TimeSeries};
use crate::network::{Course, FlowRow, Host, Incident, Ledger, LinkRow, Radio, ServiceFigures};
use crate::timing::{Timing, Wait};
use crate::trial::Event;
use crate::units::tidy;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub figures: Figures,
    pub pairs: PairTable,
    pub detail: Detail,
    pub network: NetworkTables,
    /// In no order.
    pub timeline: Vec<Incident>,
}

/// Every flow and link.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct NetworkTables {
    pub flows: Vec<FlowRow>,
    pub links: Vec<LinkRow>,
    pub courses: Vec<Course>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Figures {
    /// A program or a node failed.
    pub failure: Option<String>,
    /// Why the trial cannot be trusted, apart from its timing.
    pub faults: Vec<String>,
    /// They follow from the scenario, so another attempt is of no use.
    pub faults_would_recur: bool,
    pub timing: Timing,
    /// What was made of `timing` when it was last judged.
    pub timing_faults: Vec<String>,
    /// Why the trial, though valid, cannot show that all is well.
    pub doubts: Vec<String>,
    pub notes: Vec<String>,

    /// The columns of `trials.csv`. A figure that does not exist is absent.
    pub metrics: BTreeMap<String, f64>,
    /// What the user's programs reported, host by host and pooled.
    pub readings: Vec<Reading>,
    /// The hosts that sent TCP with each congestion control.
    pub tcp: BTreeMap<String, Vec<String>>,
    pub packets: Ledger,
    /// The flows and links that have figures across trials.
    pub flows: Vec<ServiceFigures>,
    pub links: Vec<LinkRow>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Valid,
    /// It shows nothing, either way.
    Invalid,
    Failed,
}

impl Figures {
    /// A failure while the machine stalled may be the machine's.
    pub fn standing(&self) -> Standing {
        if !self.timing_faults.is_empty() {
            Standing::Invalid
        } else if self.failure.is_some() {
            Standing::Failed
        } else if !self.faults.is_empty() {
            Standing::Invalid
        } else {
            Standing::Valid
        }
    }

    pub fn is_valid(&self) -> bool {
        self.standing() == Standing::Valid
    }

    /// Whether the trial is not to be run again. A failure stands, or a retry would hide a crash.
    pub fn is_final(&self) -> bool {
        self.standing() != Standing::Invalid || self.faults_would_recur
    }

    pub fn all_faults(&self) -> impl Iterator<Item = &String> {
        self.timing_faults.iter().chain(&self.faults)
    }

    pub fn set(&mut self, metric: &str, value: impl Into<Option<f64>>) {
        if let Some(value) = value.into().filter(|value| value.is_finite()) {
            self.metrics.insert(metric.to_owned(), tidy(value));
        }
    }

    /// Without a tolerance, the limits follow the harm.
    pub fn judge_timing(&mut self, tolerance: Option<Duration>) {
        self.timing_faults = match self.failure {
            Some(_) => self.timing.disruptions(tolerance),
            None => self.timing.faults(tolerance),
        };
    }

    /// Puts the timing among the metrics.
    pub fn show_timing(&mut self) {
        for (who, lateness) in [
            ("emulator", self.timing.emulator),
            ("nodes", self.timing.nodes),
        ] {
            let Some(late) = lateness else { continue };
            self.set(&format!("{who}_late_mean_ms"), late.mean_ms);
            self.set(&format!("{who}_late_p50_ms"), late.p50_ms);
            self.set(&format!("{who}_late_p99_ms"), late.p99_ms);
            self.set(&format!("{who}_late_max_ms"), late.max_ms);
        }
        self.set("machine_stalled_ms", self.timing.stalls.total_ms);

        let worst_pct = |waited_ms: fn(&Wait) -> f64| {
            let waits = self.timing.waits.iter();
            waits
                .map(|wait| 100.0 * waited_ms(wait) / wait.alive_ms)
                .reduce(f64::max)
        };
        let own = worst_pct(|wait| wait.own_ms);
        let others = worst_pct(|wait| wait.others_ms);
        self.set("programs_waited_own_pct", own);
        self.set("programs_waited_others_pct", others);
    }
}

impl Outcome {
    /// The stretches of the trial whose length is itself a figure, in ms from time zero.
    pub fn timed_stretches_ms(&self) -> impl Iterator<Item = Range<f64>> {
        let harmed_at = self.detail.harmed_at_ms;
        let starts = [
            ("convergence_ms", Some(0.0)),
            ("switch_ms", Some(0.0)),
            ("recovery_ms", harmed_at),
        ];

        starts
            .into_iter()
            .filter_map(|(metric, start)| Some(start?..start? + self.figures.metrics.get(metric)?))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PairTable {
    pub hosts: Vec<String>,
    pub rows: Vec<PairRow>,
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

/// The game's messages from one host to another, or without a game all packets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PairRow {
    pub from: Host,
    pub to: Host,
    pub sent: u64,
    pub delivered: u64,
    /// Delivered before the game's deadline.
    pub timely: Option<u64>,
    pub latency_mean_ms: Option<f64>,
    pub latency_p50_ms: Option<f64>,
    pub latency_p99_ms: Option<f64>,
    /// Only packets have these.
    pub mbit: Option<f64>,
    pub longest_gap_ms: Option<f64>,
    /// The relays of the last message, if any came.
    pub final_via: Option<Vec<Host>>,
    /// By the scenario's links at time zero.
    pub direct: Option<Way>,
    pub best: Option<Way>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Detail {
    /// How long the trial ran, and the step of its series, in seconds.
    pub seconds: f64,
    pub step: f64,
    pub latency_ms: Distribution,
    /// The pair behind `worst_pair_late_pct`. In format 1 it is the one that lost and waited most over the whole trial.
    pub worst_pair: Option<(Host, Host)>,
    pub worst_latency_ms: Distribution,
    /// Messages by when they were sent.
    pub all_steps: Vec<Step>,
    pub worst_steps: Vec<Step>,
    /// The pair behind `worst_pair_latency_p50_ms`. Format 1 has neither this nor the next four.
    pub slowest: Option<PairDetail>,
    pub sent: Option<SentCounts>,
    pub deadline_ms: Option<f64>,
    #[serde(default)]
    pub measure_from_s: f64,
    #[serde(default)]
    pub link_histories: Vec<LinkHistory>,
    pub route_changes: Vec<RouteChange>,
    /// When a path in use was first harmed, in ms.
    pub harmed_at_ms: Option<f64>,
    pub replay: Option<Replay>,
    pub radio: Option<Radio>,
    #[serde(default)]
    pub map: Option<Map>,

    /// What the user's programs reported.
    pub reported: BTreeMap<String, Distribution>,
    #[serde(default)]
    pub series: Vec<TimeSeries>,
    #[serde(default)]
    pub events: Vec<Event>,
}

/// The messages behind `latency_ms` and `worst_latency_ms`, with those that were lost.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SentCounts {
    pub all: u64,
    pub worst: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PairDetail {
    pub from: Host,
    pub to: Host,
    pub sent: u64,
    pub latency_ms: Distribution,
    pub steps: Vec<Step>,
}

/// The direct way from one member to another, by the links' settings and without their queues.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinkHistory {
    pub from: Host,
    pub to: Host,
    /// The first is at time zero, and each holds until the next.
    pub states: Vec<LinkState>,
}

impl LinkHistory {
    pub fn at(&self, time_s: f64) -> LinkState {
        let begun = self
            .states
            .partition_point(|it| f64::from(it.at_s) <= time_s);
        self.states[begun.saturating_sub(1)]
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LinkState {
    pub at_s: f32,
    /// There is none while the way is cut.
    pub delay_ms: Option<f32>,
    pub loss_pct: f32,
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
    /// In format 1 it is the one host that does not play.
    pub server: Option<Host>,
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
