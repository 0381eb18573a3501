//! What the network sees of the packets that it carries, flow by flow and link by link.

mod bare;
mod figures;
pub(super) mod flows;
mod incidents;
mod link_meter;
pub(super) mod services;
pub(super) mod steps;
pub(super) mod tally;

use std::ops::Range;
use std::time::Duration;

use laglab_node::Time;

pub use self::bare::{Absence, BareCounts, BareWatch};
pub use self::figures::{
    Course, FlowFigures, FlowRow, LinkFigures, LinkRow, Observed, PairFigures, RadioFigures,
    ServiceFigures,
};
pub(super) use self::flows::{FlowEnds, FlowId, Flows};
pub(super) use self::incidents::{DropLog, Site};
pub use self::incidents::{Incident, keep_ends, seconds_from};
pub(super) use self::link_meter::{LinkMeter, Supply};
pub use self::services::{Protocol, Service};
pub use self::steps::step_for;
use super::{Node, Place};

/// What to measure, beyond what there is room for anyway.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Watchlist {
    /// From time zero.
    pub measure_from: Duration,
    /// These are measured however many others there are.
    pub pairs: Vec<(Node, Node)>,
    pub services: Vec<Service>,
    pub links: Vec<Place>,
    /// When built-in traffic is meant to flow, from time zero.
    pub planned: Vec<(Service, Range<Duration>)>,
    /// The sample game has figures of its own, so its flows are only listed.
    pub game_port: Option<u16>,
    /// Where nothing else runs, any ICMP is a host's answer to the game, such as after its player has left.
    pub is_game_only: bool,
    /// Whether links that never hold a packet up are followed over time too.
    pub follows_idle_links: bool,
    pub bare: Option<BareWatch>,
}

/// The times that bound a trial's figures. Each lies in the far future until it is known.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub zero: Time,
    /// Packets that are sent from now on count.
    pub from: Time,
    /// Rates and series end here. Packets are followed for as long as the network lasts.
    pub until: Time,
}

impl Bounds {
    const NEVER: Time = Time::from_nanos(u64::MAX);
    pub const UNKNOWN: Self = Self {
        zero: Self::NEVER,
        from: Self::NEVER,
        until: Self::NEVER,
    };

    pub fn is_measured(self, time: Time) -> bool {
        self.from <= time && time <= self.until
    }

    pub fn measured_part(self, span: Range<Time>) -> Duration {
        span.end.min(self.until) - span.start.max(self.from)
    }

    /// Its place in a series, if it has one.
    pub fn since_zero(self, time: Time) -> Option<Duration> {
        (self.zero <= time && time < self.until).then(|| time - self.zero)
    }
}
