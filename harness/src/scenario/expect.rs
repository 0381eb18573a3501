//! The `expect` key. The comments on its fields are the descriptions in the JSON Schema.

use laglab_node::Mode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::source::Fault;
use crate::metrics::Better;
use crate::text::suggest;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Over {
    /// Every host that reports the metric.
    Each,
    /// The samples of all hosts, pooled.
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// Samples are numbers of events, and are summed rather than averaged.
    Count,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expectation {
    /// The mean over trials is at least this.
    pub min: Option<f64>,
    /// The mean over trials is at most this.
    pub max: Option<f64>,
    /// What the limits and `compare` judge of a program's metric (each).
    pub over: Option<Over>,
    /// What a program's metric is, if not a measurement to be averaged.
    pub kind: Option<Kind>,
    /// The limits hold only for these modes (all).
    pub modes: Option<Vec<String>>,
    /// Which way is better, for `compare`. `max` alone implies lower, and `min` alone higher.
    pub better: Option<Better>,
    /// The smallest change that matters to `compare`, in the metric's unit.
    pub matters: Option<f64>,
    /// Whether `compare` judges it (true).
    pub compare: Option<bool>,
}

impl Expectation {
    pub fn is_count(&self) -> bool {
        self.kind == Some(Kind::Count)
    }

    pub fn has_limits(&self) -> bool {
        self.min.is_some() || self.max.is_some()
    }

    /// Which way is better, as said or as a lone limit implies.
    pub fn direction(&self) -> Option<Better> {
        let implied = match (self.min, self.max) {
            (Some(_), None) => Some(Better::Higher),
            (None, Some(_)) => Some(Better::Lower),
            _ => None,
        };
        self.better.or(implied)
    }

    /// `could_be_users` says whether a program of the scenario could report a metric of that name.
    pub(super) fn check(&self, metric: &str, could_be_users: bool) -> Result<(), Fault> {
        let path = format!("expect.{metric}");

        let mode_names = || Mode::ALL.into_iter().map(Mode::name);
        let is_unknown_mode = |name: &&String| !mode_names().any(|known| known == *name);

        if let Some(odd) = self.modes.iter().flatten().find(is_unknown_mode) {
            Fault::at(
                path,
                format!("unknown mode `{odd}`; {}", suggest(odd, mode_names())),
            )
        } else if *self == Self::default() || self.matters.is_some_and(|change| change <= 0.0) {
            Fault::at(
                path,
                "give `min`, `max`, `better`, `kind`, `compare`, or a `matters` above 0",
            )
        } else if self.min.zip(self.max).is_some_and(|(min, max)| min > max) {
            Fault::at(path, "`min` is above `max`; swap them")
        } else if !could_be_users && (self.kind.is_some() || self.over == Some(Over::Each)) {
            Fault::at(
                path,
                "`kind` and `over` are for programs' metrics, and this is one of laglab's own",
            )
        } else {
            Ok(())
        }
    }
}
