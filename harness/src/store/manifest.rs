//! What a run set out to do.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use laglab_node::Mode;
use rand::TryRng;
use rand::rngs::SysRng;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Baseline, FORMAT, Looks, VARIANT, read_json};
use crate::backend::Backend;
use crate::scenario::{Expectation, Setting};
use crate::units::short;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub laglab: String,
    pub kernel: String,
    /// What the hosts' TCP was set to, in a run with programs.
    pub tcp: Option<TcpRecord>,
    pub created: String,
    /// Each trial bears one of these. The first is this folder's own, and the others are of shards merged into it.
    #[serde(default)]
    pub run_ids: Vec<String>,
    pub name: String,
    pub backend: Backend,
    pub pcap: bool,
    pub shard: Option<Shard>,
    pub only_trial: Option<usize>,
    /// Where the scenario's paths start, and a digest of each file that it reads.
    pub folder: PathBuf,
    pub files: BTreeMap<String, String>,
    /// Digests of `inputs`, and of the executables that the commands name.
    #[serde(default)]
    pub programs: BTreeMap<String, String>,
    /// Digests of the other files that the commands name.
    #[serde(default)]
    pub named_files: BTreeMap<String, String>,
    /// Those of the first trial.
    pub hosts: Vec<String>,
    /// In a run with modes, the hosts whose programs no mode carries.
    #[serde(default)]
    pub uncarried_hosts: BTreeSet<String>,
    /// What a user should know before reading any figure.
    #[serde(default)]
    pub notes: Vec<String>,
    /// With the command line's single values set.
    pub scenario: Value,
    pub sweep: Vec<Setting>,
    pub combinations: Vec<Combination>,
    /// What its other combinations are held to.
    pub baseline: Option<Baseline>,
    /// For a run that goes on until that is decided.
    pub looks: Option<Looks>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TcpRecord {
    /// Each that some host was given. A program may have chosen another, which its trial records.
    pub congestion_control: String,
    /// The most that a socket could buffer each way, in the combination with the most.
    pub buffer_bytes: u64,
    /// The machine's limits on what a program sets for itself.
    pub rmem_max: Option<u64>,
    pub wmem_max: Option<u64>,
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
    /// One for each repeat that it may come to.
    pub seeds: Vec<u64>,
    pub expect: BTreeMap<String, Expectation>,
    /// For each of those that names a flow or a link, the bare metric.
    #[serde(default)]
    pub of_network: BTreeMap<String, String>,
}

impl Combination {
    /// As `angel 100ms, links.a-b.loss=1%`.
    pub fn label(&self) -> String {
        let interval = self.probe_interval_ms.map(|ms| format!(" {}ms", short(ms)));
        let mode = self
            .mode
            .map(|mode| format!("{mode}{}", interval.unwrap_or_default()));
        let values = self
            .values
            .iter()
            .map(|(key, value)| format!("{key}={value}"));

        let parts: Vec<_> = mode.into_iter().chain(values).collect();
        if parts.is_empty() {
            "all trials".into()
        } else {
            parts.join(", ")
        }
    }

    pub fn is_count(&self, metric: &str) -> bool {
        self.expect.get(metric).is_some_and(Expectation::is_count)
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
    pub fn new_run_id() -> Result<String> {
        Ok(format!("{:016x}", SysRng.try_next_u64()?))
    }

    pub fn read(path: &Path) -> Result<Self> {
        let value: Value = read_json(path)?;
        let format = value["format"]
            .as_u64()
            .with_context(|| format!("{} is not a laglab manifest", path.display()))?;
        ensure!(
            (1..=u64::from(FORMAT)).contains(&format),
            "{} has format {format}, and this laglab reads 1 to {FORMAT}; upgrade laglab",
            path.display()
        );
        let manifest: Self = serde_json::from_value(value)
            .with_context(|| format!("{} is damaged", path.display()))?;
        ensure!(
            !manifest.combinations.is_empty()
                && manifest.shard.is_none_or(|shard| shard.count > 0)
                && manifest.looks.as_ref().is_none_or(Looks::is_sound),
            "{} is damaged",
            path.display()
        );
        Ok(manifest)
    }

    /// The keys of its combinations' values.
    pub fn axes(&self) -> impl Iterator<Item = &str> {
        let has_variants = self.combinations[0].values.contains_key(VARIANT);
        let swept = self.sweep.iter().map(|setting| setting.key.as_str());
        has_variants.then_some(VARIANT).into_iter().chain(swept)
    }

    /// The highest number of any trial that the run may come to.
    pub fn most_trials(&self) -> usize {
        self.combinations.iter().map(|it| it.seeds.len()).sum()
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
        .filter(|id| match (self.only_trial, &self.looks) {
            (Some(only), _) => id.number == only,
            (None, Some(looks)) => id.repeat <= looks.repeats(),
            (None, None) => true,
        })
        .collect()
    }

    /// For each combination, the place of the one that it is measured against: its mode's baseline, with the same value of
    /// every key that the baseline reads.
    pub fn baselines(&self) -> Vec<Option<usize>> {
        let mut keys_read = BTreeMap::new();
        let mut places = BTreeMap::new();
        for (place, it) in self.combinations.iter().enumerate() {
            let mode = it.mode.map(Mode::name);
            keys_read.entry(mode).or_insert(&it.values);
            places.insert((mode, Vec::from_iter(it.values.values())), place);
        }

        let baseline_of = |it: &Combination| {
            let baseline = it
                .mode
                .map(Mode::baseline)
                .filter(|&baseline| it.mode != Some(baseline))?;
            let mode = Some(baseline.name());
            let values = keys_read.get(&mode)?.keys().map(|key| it.values.get(key));
            places.get(&(mode, values.collect::<Option<_>>()?)).copied()
        };
        self.combinations.iter().map(baseline_of).collect()
    }

    pub fn picks_hosts_at_random(&self) -> bool {
        self.scenario
            .pointer("/matrix/pick")
            .is_some_and(Value::is_number)
    }

    /// As the scenario lists them, and then any that only some trials have.
    pub fn in_hosts_order<'a, T>(
        &self,
        by_host: &'a BTreeMap<String, T>,
    ) -> Vec<(&'a String, &'a T)> {
        let mut entries: Vec<_> = by_host.iter().collect();
        entries.sort_by_cached_key(|(host, _)| {
            self.hosts
                .iter()
                .position(|it| it == *host)
                .unwrap_or(usize::MAX)
        });
        entries
    }
}
