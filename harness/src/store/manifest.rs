//! What a run set out to do.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use laglab_node::Mode;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{FORMAT, read_json};
use crate::backend::Backend;
use crate::scenario::{Expectation, Setting};
use crate::units::short;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub laglab: String,
    pub kernel: String,
    pub created: String,
    pub name: String,
    pub backend: Backend,
    pub pcap: bool,
    pub shard: Option<Shard>,
    pub only_trial: Option<usize>,
    /// Where the scenario's paths start, and a digest of each file that it reads.
    pub folder: PathBuf,
    pub files: BTreeMap<String, String>,
    /// Those of the first trial.
    pub hosts: Vec<String>,
    /// With the command line's single values set.
    pub scenario: Value,
    pub sweep: Vec<Setting>,
    pub combinations: Vec<Combination>,
}

/// Part `index` of `count`, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl std::str::FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            text.split_once('/')
                .and_then(|(index, count)| index.trim().parse().ok().zip(count.trim().parse().ok()))
        };
        parse()
            .filter(|&(index, count)| (1..=count).contains(&index))
            .map(|(index, count)| Self { index, count })
            .ok_or("expected I/N with I from 1 to N, as in 1/4")
    }
}

/// One mode with one value of each swept key that it reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Combination {
    pub mode: Option<Mode>,
    pub probe_interval_ms: Option<f64>,
    pub values: BTreeMap<String, String>,
    /// One for each repeat.
    pub seeds: Vec<u64>,
    pub expect: BTreeMap<String, Expectation>,
}

impl Combination {
    /// As `angel 100ms, links.a-b.loss=1%`.
    pub fn label(&self) -> String {
        self.label_without("")
    }

    pub fn label_without(&self, key: &str) -> String {
        let interval = self
            .probe_interval_ms
            .filter(|_| key != "probe_interval")
            .map(|ms| format!(" {}ms", short(ms)))
            .unwrap_or_default();
        let values = self
            .values
            .iter()
            .filter(|(swept, _)| *swept != key)
            .map(|(key, value)| format!("{key}={value}"));
        let parts: Vec<_> = self
            .mode
            .map(|mode| format!("{mode}{interval}"))
            .into_iter()
            .chain(values)
            .collect();
        if parts.is_empty() {
            "all trials".into()
        } else {
            parts.join(", ")
        }
    }
}

/// Trials and repeats count from 1, combinations from 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TrialId {
    pub number: usize,
    pub combination: usize,
    pub repeat: u32,
}

impl Manifest {
    pub fn read(path: &Path) -> Result<Self> {
        let value: Value = read_json(path)?;
        let format = value["format"]
            .as_u64()
            .with_context(|| format!("{} is not a laglab manifest", path.display()))?;
        ensure!(
            format == u64::from(FORMAT),
            "{} has format {format}, and this laglab reads {FORMAT}; upgrade laglab",
            path.display()
        );
        let manifest: Self = serde_json::from_value(value)
            .with_context(|| format!("{} is damaged", path.display()))?;
        ensure!(
            !manifest.combinations.is_empty() && manifest.shard.is_none_or(|shard| shard.count > 0),
            "{} is damaged",
            path.display()
        );
        Ok(manifest)
    }

    /// The trials that belong in this folder.
    pub fn trials(&self) -> Vec<TrialId> {
        let repeats = |(combination, it): (usize, &Combination)| {
            (1..=it.seeds.len() as u32).map(move |repeat| (combination, repeat))
        };
        let all = self
            .combinations
            .iter()
            .enumerate()
            .flat_map(repeats)
            .zip(1..);
        let all = all.map(|((combination, repeat), number)| TrialId {
            number,
            combination,
            repeat,
        });
        all.filter(|id| {
            self.shard
                .is_none_or(|shard| (id.number - 1) % shard.count + 1 == shard.index)
        })
        .filter(|id| self.only_trial.is_none_or(|only| only == id.number))
        .collect()
    }

    fn labels(&self) -> impl Iterator<Item = String> {
        self.combinations.iter().map(Combination::label)
    }

    /// What keeps the two from being parts of one run, if anything does.
    pub fn differs_from(&self, other: &Self) -> Option<String> {
        let mut differences = self.differences(other);
        let others = [
            (self.backend != other.backend, "the back end"),
            (
                !self.labels().eq(other.labels()),
                "the order of the swept keys",
            ),
            (self.pcap != other.pcap, "--pcap"),
            (self.laglab != other.laglab, "laglab's version"),
        ];
        differences.extend(
            others
                .into_iter()
                .filter(|it| it.0)
                .map(|it| it.1.to_owned()),
        );
        differences.into_iter().next()
    }

    /// How the scenarios differ, one line for each value.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let flat = |manifest: &Self| {
            let mut leaves = BTreeMap::new();
            flatten(String::new(), &manifest.scenario, &mut leaves);
            leaves.extend(manifest.sweep.iter().map(|it| {
                (
                    format!("sweep of {}", it.key),
                    Value::from(it.values.clone()).to_string(),
                )
            }));
            leaves.extend(manifest.files.iter().map(|(name, digest)| {
                (
                    format!("content of {name}"),
                    digest.chars().take(8).collect(),
                )
            }));
            leaves
        };
        let (old, new) = (flat(self), flat(other));
        let keys: std::collections::BTreeSet<_> = old
            .keys()
            .chain(new.keys())
            .filter(|&key| old.get(key) != new.get(key))
            .collect();
        let show = |value: Option<&String>| value.cloned().unwrap_or_else(|| "not set".into());
        keys.into_iter()
            .map(|key| format!("{key}: {} -> {}", show(old.get(key)), show(new.get(key))))
            .collect()
    }
}

fn flatten(path: String, value: &Value, leaves: &mut BTreeMap<String, String>) {
    match value {
        Value::Object(map) => map
            .iter()
            .for_each(|(key, inner)| flatten(format!("{path}.{key}"), inner, leaves)),
        Value::Array(items) if items.iter().any(Value::is_object) => {
            items
                .iter()
                .enumerate()
                .for_each(|(index, item)| flatten(format!("{path}[{index}]"), item, leaves));
        }
        leaf => {
            _ = leaves.insert(
                path.trim_start_matches('.').into(),
                crate::units::text_of(leaf),
            )
        }
    }
}
