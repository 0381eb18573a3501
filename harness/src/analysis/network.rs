//! A combination's flows and links, across its valid trials.

use std::collections::BTreeMap;

use serde::Serialize;

use super::stats::Estimate;
use crate::store::Stored;

/// A flow with less payload than this in its mean packet is taken for another's acknowledgements.
const LEAST_PAYLOAD: f64 = 8.0;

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
}

impl Part {
    pub fn mean(&self, metric: &str) -> f64 {
        self.metrics.get(metric).map_or(0.0, |it| it.mean)
    }
}

#[derive(Default)]
struct Gathered {
    label: String,
    is_notable: bool,
    values: BTreeMap<&'static str, Vec<f64>>,
}

impl Gathered {
    fn add(&mut self, named: &[(&'static str, Option<f64>)]) {
        for &(metric, value) in named {
            self.values.entry(metric).or_default().extend(value);
        }
    }
}

fn estimate(gathered: BTreeMap<&String, Gathered>) -> Vec<Part> {
    let part = |(name, it): (&String, Gathered)| {
        let estimate = |(metric, values): (_, Vec<f64>)| Some((metric, Estimate::of(&values)?));
        Part {
            name: name.clone(),
            label: it.label,
            is_notable: it.is_notable,
            metrics: it.values.into_iter().filter_map(estimate).collect(),
        }
    };
    gathered.into_iter().map(part).collect()
}

/// In the order of their names.
pub fn flows(valid: &[&Stored]) -> Vec<Part> {
    let mut gathered = BTreeMap::<_, Gathered>::new();
    for flow in valid.iter().flat_map(|stored| &stored.figures.flows) {
        let (all, figures) = (gathered.entry(&flow.name).or_default(), &flow.figures);
        all.label = flow.label();
        all.is_notable |= figures.bytes as f64 >= figures.delivered as f64 * LEAST_PAYLOAD;
        all.add(&figures.named());
    }
    estimate(gathered)
}

pub fn links(valid: &[&Stored]) -> Vec<Part> {
    let mut gathered = BTreeMap::<_, Gathered>::new();
    for link in valid.iter().flat_map(|stored| &stored.figures.links) {
        let all = gathered.entry(&link.name).or_default();
        all.label.clone_from(&link.name);
        all.is_notable |= link.is_bottleneck;
        all.add(&link.figures.named());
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
