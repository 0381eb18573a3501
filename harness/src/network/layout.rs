//! A network as a scenario describes it: who has which link, what is shared, and what changes when.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Link, Patch, Radio, Trace};

/// A host's place in the scenario's list.
pub type Host = usize;

/// Every directed pair from one group of hosts to another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pairs {
    pub from: Vec<Host>,
    pub to: Vec<Host>,
}

impl Pairs {
    pub fn iter(&self) -> impl Iterator<Item = (Host, Host)> {
        self.from
            .iter()
            .flat_map(|&from| self.to.iter().map(move |&to| (from, to)))
            .filter(|(from, to)| from != to)
    }

    pub fn contains(&self, from: Host, to: Host) -> bool {
        self.from.contains(&from) && self.to.contains(&to)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Place {
    Uplink(Host),
    Bottleneck { name: String, crossed_by: Pairs },
    Downlink(Host),
}

impl Place {
    pub fn describe(&self, names: &[String]) -> String {
        match self {
            Self::Uplink(host) => format!("{}'s uplink", names[*host]),
            Self::Downlink(host) => format!("{}'s downlink", names[*host]),
            Self::Bottleneck { name, crossed_by } => {
                format!("{name}, from {}'s side", names[crossed_by.from[0]])
            }
        }
    }
}

/// Capacity that several pairs cross.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shared {
    pub place: Place,
    pub link: Link,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    /// A pair without a link gets one.
    Patch(Pairs, Patch),
    PatchShared(usize, Patch),
    Partition(Pairs),
    Heal,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Layout {
    pub hosts: usize,
    pub default: Option<Link>,
    /// Measured one-way delays in ms, row by row, which replace the default link's. NaN means no link.
    pub delays: Option<Vec<f64>>,
    /// The settings of each entry under `links`, and the entry of each pair that has one.
    pub entries: Vec<Patch>,
    pub listed: BTreeMap<(Host, Host), usize>,
    pub shared: Vec<Shared>,
    pub radio: Option<Radio>,
    pub traces: Vec<Arc<Trace>>,
    /// In order of time.
    pub changes: Vec<(Duration, Action)>,
}

impl Layout {
    /// A pair's own link at the start.
    pub fn link(&self, from: Host, to: Host) -> Option<Link> {
        let measured = self.measured(from, to);
        match (self.listed.get(&(from, to)), &self.delays) {
            (Some(&entry), _) => Some(
                Link {
                    delay: measured.unwrap_or_default(),
                    ..Link::default()
                }
                .patched(&self.entries[entry]),
            ),
            (None, Some(_)) => Some(Link {
                delay: measured?,
                ..self.default.unwrap_or_default()
            }),
            (None, None) => self.default,
        }
    }

    pub fn measured(&self, from: Host, to: Host) -> Option<Duration> {
        let ms = self.delays.as_ref()?[from * self.hosts + to];
        (!ms.is_nan()).then(|| Duration::from_nanos((ms * 1e6).round() as u64))
    }

    pub fn pairs(&self) -> impl Iterator<Item = (Host, Host)> + use<> {
        let hosts = self.hosts;
        (0..hosts)
            .flat_map(move |from| (0..hosts).map(move |to| (from, to)))
            .filter(|(from, to)| from != to)
    }

    /// Every setting that any link has at any time.
    pub fn settings(&self) -> impl Iterator<Item = Patch> {
        let links = self
            .default
            .iter()
            .chain(self.shared.iter().map(|shared| &shared.link));
        links
            .map(|&link| link.into())
            .chain(self.entries.iter().copied())
            .chain(self.changes.iter().filter_map(|(_, action)| match action {
                Action::Patch(_, patch) | Action::PatchShared(_, patch) => Some(*patch),
                _ => None,
            }))
    }

    /// No packet ever crosses the network in less time than this.
    pub fn shortest_delay(&self) -> Duration {
        let hastens = |patch: Patch| {
            patch.jitter.is_some_and(|jitter| !jitter.is_zero())
                || patch.reorder > Some(0.0)
                || patch.trace > Some(None)
        };
        let measured = self
            .delays
            .iter()
            .flatten()
            .filter(|ms| !ms.is_nan())
            .map(|ms| Duration::from_secs_f64(ms / 1e3));
        let unmeasured = self.delays.is_none().then_some(Duration::ZERO);
        let listed = self
            .entries
            .iter()
            .filter_map(|patch| patch.delay.or(unmeasured));
        let own = self
            .default
            .and_then(|link| unmeasured.and(Some(link.delay)))
            .into_iter()
            .chain(listed);
        let changed = self.changes.iter().filter_map(|(_, action)| match action {
            Action::Patch(pairs, patch) => patch.delay.or(pairs
                .iter()
                .any(|(from, to)| self.link(from, to).is_none())
                .then_some(Duration::ZERO)),
            _ => None,
        });
        if self.settings().any(hastens) {
            Duration::ZERO
        } else {
            measured.chain(own).chain(changed).min().unwrap_or_default()
        }
    }
}
