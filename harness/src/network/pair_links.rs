//! The links that pairs of hosts have to themselves.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Host, Link, Patch};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PairLinks {
    pub default: Option<Link>,
    /// Measured one-way delays in ms, row by row, which replace the default link's. NaN means no link.
    pub delays: Option<Vec<Vec<f64>>>,
    /// The settings of each entry under `links`, and the entry of each pair that has one.
    pub entries: Vec<Patch>,
    pub listed: BTreeMap<(Host, Host), usize>,
}

impl PairLinks {
    /// A pair's link at the start. A pair that is not listed uses it only if it has no path through routers.
    pub fn link(&self, from: Host, to: Host) -> Option<Link> {
        let measured = self.measured(from, to);
        if let Some(&entry) = self.listed.get(&(from, to)) {
            let bare = Link {
                delay: measured.unwrap_or_default(),
                ..Link::default()
            };
            return Some(bare.patched(&self.entries[entry]));
        }

        if self.delays.is_none() {
            return self.default;
        }
        Some(Link {
            delay: measured?,
            ..self.default.unwrap_or_default()
        })
    }

    pub fn measured(&self, from: Host, to: Host) -> Option<Duration> {
        let ms = self.delays.as_ref()?[from][to];
        (!ms.is_nan()).then(|| from_millis(ms))
    }

    /// The delays that its links have at the start.
    pub fn all_delays(&self) -> impl Iterator<Item = Duration> {
        let measured = self.delays.iter().flatten().flatten();
        let measured = measured
            .filter(|ms| !ms.is_nan())
            .map(|&ms| from_millis(ms));

        let is_measured = self.delays.is_some();
        let default = self.default.filter(|_| !is_measured).map(|link| link.delay);
        let otherwise = (!is_measured).then_some(Duration::ZERO);
        let entries = self.listed.values().map(|&entry| self.entries[entry].delay);
        let listed = entries.filter_map(move |delay| delay.or(otherwise));
        measured.chain(default).chain(listed)
    }
}

fn from_millis(ms: f64) -> Duration {
    Duration::from_nanos((ms * 1e6).round() as u64)
}
