//! Settings of the modes that have a server.

use std::f64::consts::FRAC_PI_2;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::NodeId;

/// Which of the paper's algorithms chooses the direct links in `server-location`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Procedure {
    /// Figure 3: the slowest pair first, stopping at the first that has no free degree.
    TimeConstraint,
    /// Figure 5: every slow pair in turn, then pairs whose quality precedence reaches the importance level.
    QualityControl,
    /// Figures 7 and 8: every slow pair in turn, then the rules of Table 1.
    #[default]
    MessageExchange,
}

/// Makes the server send each player one bundle a tick, in place of relaying each update at once.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Snapshots {
    /// The tick.
    pub period: Duration,
    /// Keep only this many leading bytes of each update.
    pub condensed_to: Option<u8>,
}

/// Settings of the server modes. The paper gives none of the thresholds; the defaults are ours.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServerConfig {
    /// The member that relays. By default it is the one that hosts the game.
    pub server: NodeId,
    /// How long the server holds each update.
    pub processing: Duration,
    /// The server relays only between characters at most this far apart.
    pub interest: Option<f64>,
    /// Bundling, if any.
    pub snapshots: Option<Snapshots>,
    /// Pads each snapshot to a size that this gives for its number of entries and a random number above 0 and up to 1.
    #[serde(skip)]
    pub padded_size: Option<fn(usize, f64) -> usize>,
    /// The one-way time at which a pair is too slow. Without one, the deadline.
    pub limit: Option<Duration>,
    /// The most direct links that this node's upload carries.
    pub degree: u8,
    /// The members that players ping to be placed. Without any, the first three players.
    pub landmarks: Vec<NodeId>,
    /// The algorithm.
    pub procedure: Procedure,
    /// The weight of closeness in quality precedence; latency has the rest.
    pub closeness_weight: f64,
    /// The quality precedence at which a pair talks directly.
    pub importance: f64,
    /// Characters at most this far apart are virtually close.
    pub virtually_close: f64,
    /// Players less than this one-way time apart are physically close.
    pub physically_close: Duration,
    /// How wide a character sees, in radians.
    pub field_of_view: f64,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            server: NodeId(0),
            processing: Duration::from_millis(2),
            interest: None,
            snapshots: None,
            padded_size: None,
            limit: None,
            degree: 2,
            landmarks: Vec::new(),
            procedure: Procedure::default(),
            closeness_weight: 0.5,
            importance: 0.7,
            virtually_close: 250.0,
            physically_close: Duration::from_millis(25),
            field_of_view: FRAC_PI_2,
        }
    }
}

impl ServerConfig {
    pub(crate) fn fault(&self) -> Option<&'static str> {
        if !(0.0..=1.0).contains(&self.closeness_weight) {
            Some("the closeness weight lies between 0 and 1")
        } else if self
            .snapshots
            .is_some_and(|it| it.period < Duration::from_millis(1) || it.condensed_to == Some(0))
        {
            Some("snapshots are at least 1 ms apart and keep at least a byte of each update")
        } else {
            None
        }
    }

    pub(crate) fn limit_ms(&self) -> f64 {
        self.limit.map_or(f64::INFINITY, crate::time::millis)
    }

    /// How long an update stays at the server, with a snapshot's mean wait where there is one.
    pub(crate) fn hold(&self) -> Duration {
        self.processing + self.snapshots.map_or(Duration::ZERO, |it| it.period / 2)
    }

    /// The paper's L = l_i + l_j + D_p.
    pub(crate) fn via_server_ms(&self, first_ms: f64, second_ms: f64) -> f64 {
        first_ms + second_ms + crate::time::millis(self.hold())
    }

    pub(crate) fn landmarks_among(&self, members: crate::NodeSet) -> crate::NodeSet {
        match self.landmarks.as_slice() {
            [] => members.without(self.server).iter().take(3).collect(),
            named => named.iter().copied().collect(),
        }
    }
}
