//! A metric of one subject, which can be read from any combination, with the words to say it in.

use std::collections::BTreeSet;

use serde::Serialize;

use super::network::{Part, leading};
use super::series::Observations;
use super::stats::Estimate;
use super::{Group, Summary};
use crate::measure::Subject;
use crate::metrics::{self, Better, Matters};
use crate::units::round;

/// The finding and the first plots are of at most this many of the programs' metrics, or of flows.
const MOST_OWN: usize = 6;
const MOST_FLOWS: usize = 3;

/// What players feel of the sample game or of an overlay, the gravest first.
pub const FELT: [&str; 4] = [
    "late_pct",
    "worst_pair_late_pct",
    "worst_pair_latency_p50_ms",
    "latency_mean_ms",
];
pub const OVERHEAD: &str = "overhead_wire_pct";

/// For a metric that has no size of its own.
const USUALLY_MATTERS: Matters = Matters {
    amount: 1e-9,
    share_of_base: 0.05,
};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Of {
    /// All hosts together.
    All,
    Host(String),
    /// By its name, which leaves out its congestion control.
    Flow(String),
    Link(String),
}

#[derive(Clone, Debug)]
pub struct Quantity {
    pub of: Of,
    /// Its name in the tables.
    pub metric: String,
    /// The metric in words. A program's own keeps its name.
    pub words: String,
    /// The subject in words. It is empty for all hosts together.
    pub subject: String,
    pub unit: &'static str,
    pub better: Option<Better>,
    pub matters: Matters,
    /// Whether it is one of the programs' metrics.
    pub is_own: bool,
}

impl Quantity {
    /// A column of `trials.csv`.
    pub fn named(summary: &Summary, name: &str) -> Self {
        let mut combinations = summary.combinations.iter().map(|it| &it.combination);
        let expected = combinations.clone().find_map(|it| it.expect.get(name));
        let of_network = combinations.find_map(|it| it.of_network.get(name));
        let is_reported = |group: &Group| group.reporters(name).next().is_some();
        let ours = metrics::find(name).filter(|_| !summary.combinations.iter().any(is_reported));

        let mut quantity = Self {
            of: Of::All,
            metric: name.into(),
            words: name.into(),
            subject: String::new(),
            unit: "",
            better: None,
            matters: USUALLY_MATTERS,
            is_own: true,
        };
        if let Some(metric) = of_network {
            let subject = name.strip_suffix(metric.as_str()).unwrap_or(name);
            quantity = Self {
                metric: name.into(),
                ..Self::of_network(Of::All, subject.trim_end_matches('.'), metric)
            };
        } else if let Some(ours) = ours {
            quantity.words = ours.words.into();
            quantity.unit = metrics::unit(name);
            quantity.better = ours.matters.map(|_| Better::Lower);
            quantity.matters = ours.matters.unwrap_or(USUALLY_MATTERS);
            quantity.is_own = false;
        }

        if let Some(expected) = expected {
            quantity.better = expected.direction().or(quantity.better);
            if let Some(amount) = expected.matters {
                quantity.matters = Matters {
                    amount,
                    share_of_base: 0.0,
                };
            }
        }
        quantity
    }

    fn of_network(of: Of, subject: &str, metric: &str) -> Self {
        let judging = metrics::judging_of_network(metric);
        Self {
            of,
            metric: metric.into(),
            words: metrics::words_of_network(metric).into(),
            subject: with_arrow(subject),
            unit: metrics::unit(metric),
            better: judging.better,
            matters: judging.matters,
            is_own: false,
        }
    }

    /// Another metric of the same flow or link.
    pub fn with_metric(&self, metric: &str) -> Self {
        Self {
            subject: self.subject.clone(),
            ..Self::of_network(self.of.clone(), "", metric)
        }
    }

    /// Each of the flows that carry the most in any combination.
    pub fn of_flows(summary: &Summary, metric: &str, most_in_each: usize) -> Vec<Self> {
        let groups = summary.combinations.iter();
        let flows = groups.flat_map(|group| leading(&group.flows, "bytes", most_in_each));

        let quantity = |flow: &Part| {
            // Its congestion control may be what the run varies.
            let has_one_label = summary.combinations.iter().all(|group| {
                Part::find(&group.flows, &flow.name).is_none_or(|it| it.label == flow.label)
            });
            let subject = if has_one_label {
                &flow.label
            } else {
                &flow.name
            };
            Self::of_network(Of::Flow(flow.name.clone()), subject, metric)
        };
        each_once(flows).map(quantity).collect()
    }

    /// Each link that is a bottleneck in any combination.
    pub fn of_links(summary: &Summary, metric: &str) -> Vec<Self> {
        let links = summary.combinations.iter().flat_map(|group| &group.links);
        each_once(links.filter(|link| link.is_notable))
            .map(|link| Self::of_network(Of::Link(link.name.clone()), &link.name, metric))
            .collect()
    }

    /// The same metric on each host that reports it.
    pub fn on_each_host(&self, summary: &Summary) -> Vec<Self> {
        let hosts = summary.combinations.iter().flat_map(|group| &group.hosts);
        let reporting = hosts.filter(|(_, estimates)| estimates.contains_key(&self.metric));

        let on_host = |host: &String| Self {
            of: Of::Host(host.clone()),
            subject: host.clone(),
            ..self.clone()
        };
        let hosts = BTreeSet::from_iter(reporting.map(|(host, _)| host));
        hosts.into_iter().map(on_host).collect()
    }

    /// Those by which a run is judged, the gravest first.
    pub fn leading(summary: &Summary) -> Vec<Self> {
        let mut names = summary.users_metrics();
        names.truncate(MOST_OWN);
        let has_own = !names.is_empty();
        if summary.has_modes() {
            names.extend(FELT);
        }
        let mut quantities = Vec::from_iter(names.iter().map(|it| Self::named(summary, it)));

        if !has_own {
            for metric in ["mbit", "delay_p95_ms"] {
                let flows = Self::of_flows(summary, metric, MOST_FLOWS);
                quantities.extend(flows.into_iter().take(MOST_FLOWS));
            }
        }
        quantities.retain(|quantity| quantity.is_in(summary));
        quantities
    }

    pub fn is_in(&self, summary: &Summary) -> bool {
        let mut groups = summary.combinations.iter();
        groups.any(|group| self.estimate(group).is_some())
    }

    pub fn estimate(&self, group: &Group) -> Option<Estimate> {
        let metric = self.metric.as_str();
        let found = match &self.of {
            Of::All => group.metrics.get(metric),
            Of::Host(host) => group.hosts.get(host)?.get(metric),
            Of::Flow(name) => Part::find(&group.flows, name)?.metrics.get(metric),
            Of::Link(name) => Part::find(&group.links, name)?.metrics.get(metric),
        };
        found.copied()
    }

    /// Its value in each valid trial that has it.
    pub fn observe(&self, group: &Group) -> Observations {
        let of_part = |parts, name| {
            let found = Part::find(parts, name)?.observations.get(&*self.metric);
            found.cloned()
        };

        match &self.of {
            Of::All => group.observe(&self.metric),
            Of::Host(host) => group.observe_on(&self.metric, &Subject::Host(host.clone())),
            Of::Flow(name) => of_part(&group.flows, name).unwrap_or_default(),
            Of::Link(name) => of_part(&group.links, name).unwrap_or_default(),
        }
    }

    /// As `mean latency`, `throughput of a→b tcp/5201` or `rtt_ms on a`.
    pub fn name(&self) -> String {
        match &self.of {
            _ if self.subject.is_empty() => self.words.clone(),
            Of::Host(_) => format!("{} on {}", self.words, self.subject),
            _ => format!("{} of {}", self.words, self.subject),
        }
    }

    /// As `40.2 ms` or `3.10%`.
    pub fn show(&self, value: f64) -> String {
        with_unit(&round(value), self.unit)
    }
}

pub fn with_unit(number: &str, unit: &str) -> String {
    match unit {
        "" | "%" => format!("{number}{unit}"),
        _ => format!("{number} {unit}"),
    }
}

/// The name of a flow or a link, as prose has it: `a→b tcp/5201`.
pub fn with_arrow(name: &str) -> String {
    name.replacen('>', "→", 1).replacen(':', " ", 1)
}

fn each_once<'a>(parts: impl Iterator<Item = &'a Part>) -> impl Iterator<Item = &'a Part> {
    let mut seen = BTreeSet::new();
    parts.filter(move |part| seen.insert(&part.name))
}
