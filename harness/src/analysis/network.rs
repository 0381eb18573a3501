//! A combination's flows and links, across its valid trials.

use std::collections::BTreeMap;

use serde::Serialize;

use super::series::Observations;
use super::stats::Estimate;
use crate::metrics::Possible;
use crate::store::Stored;

/// A flow with less payload than this in its mean packet is taken for another's acknowledgements.
const LEAST_PAYLOAD: f64 = 8.0;
/// So many UDP datagrams are a stream of their own, however small they are.
const LEAST_DATAGRAMS: u64 = 5;

/// One flow or link.
#[derive(Debug, Serialize)]
pub struct Part {
    pub name: String,
    /// With the congestion control of built-in traffic.
    #[serde(skip)]
    pub label: String,
    /// A flow that carries data, or a link that was a bottleneck in any trial.
    #[serde(skip)]
    pub is_notable: bool,
    pub metrics: BTreeMap<&'static str, Estimate>,
    #[serde(skip)]
    pub observations: BTreeMap<&'static str, Observations>,
}

impl Part {
    /// `parts` are in the order of their names.
    pub fn find<'a>(parts: &'a [Self], name: &str) -> Option<&'a Self> {
        let place = parts.binary_search_by(|part| part.name.as_str().cmp(name));
        Some(&parts[place.ok()?])
    }

    pub fn mean(&self, metric: &str) -> f64 {
        self.metrics.get(metric).map_or(0.0, |it| it.mean)
    }
}

#[derive(Default)]
struct Gathered {
    label: String,
    is_notable: bool,
    observations: BTreeMap<&'static str, Observations>,
}

impl Gathered {
    fn add(&mut self, seed: u64, named: &[(&'static str, Option<f64>)]) {
        for &(metric, value) in named {
            if let Some(value) = value {
                let observations = self.observations.entry(metric).or_default();
                observations.seeds.push(seed);
                observations.values.push(value);
            }
        }
    }
}

fn estimate(gathered: BTreeMap<&String, Gathered>) -> Vec<Part> {
    let part = |(name, it): (&String, Gathered)| {
        let estimate = |(&metric, seen): (&&'static str, &Observations)| {
            Some((
                metric,
                Estimate::within(&seen.values, Possible::of_metric(metric))?,
            ))
        };
        Part {
            name: name.clone(),
            label: it.label,
            is_notable: it.is_notable,
            metrics: it.observations.iter().filter_map(estimate).collect(),
            observations: it.observations,
        }
    };
    gathered.into_iter().map(part).collect()
}

/// In the order of their names.
pub fn flows(valid: &[&Stored]) -> Vec<Part> {
    let mut gathered = BTreeMap::<_, Gathered>::new();
    for stored in valid {
        for flow in &stored.figures.flows {
            let all = gathered.entry(&flow.name).or_default();
            let figures = &flow.figures;
            all.label = flow.label();
            let has_payload = figures.bytes as f64 >= figures.delivered as f64 * LEAST_PAYLOAD;
            let is_udp_stream = flow.name.contains(":udp/") && figures.packets >= LEAST_DATAGRAMS;
            let has_figures = figures.delivered + figures.lost > 0;
            all.is_notable |= has_figures && (has_payload || is_udp_stream);
            all.add(stored.seed, &figures.named());
        }
    }
    estimate(gathered)
}

pub fn links(valid: &[&Stored]) -> Vec<Part> {
    let mut gathered = BTreeMap::<_, Gathered>::new();
    for stored in valid {
        for link in &stored.figures.links {
            let all = gathered.entry(&link.name).or_default();
            all.label.clone_from(&link.name);
            all.is_notable |= link.is_bottleneck;
            all.add(stored.seed, &link.figures.named());
        }
    }
    estimate(gathered)
}

/// The notable ones that have the most of a metric, still in the order of their names.
pub fn leading<'a>(parts: &'a [Part], by: &str, most: usize) -> Vec<&'a Part> {
    let mut parts: Vec<_> = parts.iter().filter(|part| part.is_notable).collect();
    parts.sort_by(|a, b| b.mean(by).total_cmp(&a.mean(by)));
    parts.truncate(most);
    parts.sort_by_key(|part| &part.name);
    parts
}
