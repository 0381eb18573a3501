//! From stored trials to means, intervals and verdicts.

mod caveats;
pub mod compare;
pub mod design;
mod exact;
pub mod factor;
pub mod finding;
mod group;
pub mod intervals;
mod limits;
pub mod network;
pub mod quantity;
pub mod series;
pub mod stats;

use std::collections::BTreeSet;

use serde::{Serialize, Serializer};

use self::design::Design;
use self::finding::{Finding, Statement};
pub use self::group::{Column, Group};
pub use self::limits::Check;
use crate::backend::Backend;
use crate::store::{Manifest, Stored};

/// How a command ends. The number is its exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass = 0,
    Fail = 1,
    Inconclusive = 3,
}

impl Verdict {
    pub fn worst(verdicts: impl IntoIterator<Item = Self>) -> Self {
        let gravity = |verdict: &Self| match verdict {
            Self::Pass => 0,
            Self::Inconclusive => 1,
            Self::Fail => 2,
        };
        verdicts
            .into_iter()
            .max_by_key(gravity)
            .unwrap_or(Self::Pass)
    }
}

/// A whole run; this is `summary.json`.
#[derive(Debug, Serialize)]
pub struct Summary {
    pub name: String,
    pub backend: Backend,
    #[serde(flatten, serialize_with = "serialize_finding")]
    pub finding: Finding,
    pub verdict: Verdict,
    /// Why the run cannot pass, apart from failures and limits.
    pub doubts: Vec<String>,
    /// What the machine did to the valid trials.
    pub caveats: Vec<String>,
    pub combinations: Vec<Group>,
    pub expectations: Vec<Check>,
    /// Of its variants, or along the key of `--baseline`.
    pub comparison: Option<compare::Comparison>,
    pub probe_intervals: Vec<intervals::Choice>,
    #[serde(skip)]
    pub design: Design,
    #[serde(skip)]
    users_metrics: Vec<String>,
    /// In a run with modes, the hosts whose programs no mode carries.
    #[serde(skip)]
    uncarried_hosts: BTreeSet<String>,
}

fn serialize_finding<S: Serializer>(finding: &Finding, to: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Fields<'a> {
        finding: String,
        statements: &'a [Statement],
    }

    let fields = Fields {
        finding: finding.text(),
        statements: &finding.statements,
    };
    fields.serialize(to)
}

impl Summary {
    pub fn of(manifest: &Manifest, trials: &[Stored], converge_within_ms: Option<f64>) -> Self {
        let groups = groups_of(manifest, trials);
        let expectations: Vec<_> = groups
            .iter()
            .flat_map(|group| limits::check(group, &groups))
            .collect();
        let doubts = doubts_of(&groups);
        let users_metrics = users_metrics_of(manifest, &groups);

        let mut verdicts: Vec<_> = expectations.iter().map(|check| check.verdict).collect();
        if groups.iter().any(|group| group.failed > 0) {
            verdicts.push(Verdict::Fail);
        }
        if !doubts.is_empty() {
            verdicts.push(Verdict::Inconclusive);
        }

        let valid = trials
            .iter()
            .map(|stored| &stored.figures)
            .filter(|figures| figures.is_valid());
        let timings: Vec<_> = valid.map(|figures| &figures.timing).collect();

        let mut summary = Self {
            name: manifest.name.clone(),
            backend: manifest.backend,
            finding: Finding::default(),
            verdict: Verdict::worst(verdicts),
            doubts,
            caveats: caveats::of(&timings),
            probe_intervals: intervals::choices(&groups, converge_within_ms),
            comparison: compare::within(manifest, &groups, &expectations),
            design: Design::of(manifest, &groups),
            combinations: groups,
            expectations,
            users_metrics,
            uncarried_hosts: manifest.uncarried_hosts.clone(),
        };
        summary.finding = Finding::of(manifest, &summary);
        summary
    }

    /// Leaves out all other combinations. The verdicts remain those of the whole run.
    pub fn retain(&mut self, manifest: &Manifest, is_kept: impl Fn(&Group) -> bool) {
        self.combinations.retain(is_kept);
        self.design = Design::of(manifest, &self.combinations);
        self.finding = Finding::of(manifest, self);
    }

    /// Whether the run has the sample game or an overlay.
    pub fn has_modes(&self) -> bool {
        self.combinations.iter().any(|group| group.mode.is_some())
    }

    /// A combination in words. The only one of a run is known by its mode, if it has one.
    pub fn name_of(&self, combination: usize) -> String {
        let name = self.design.name(combination);
        match self.combinations[combination].mode {
            Some(mode) if name.is_empty() => mode.to_string(),
            _ => name,
        }
    }

    /// Whether a program's metric comes from a host that the modes never touched.
    pub fn is_uncarried(&self, metric: &str) -> bool {
        let mut hosts = self.combinations.iter().flat_map(|group| &group.hosts);
        hosts.any(|(host, estimates)| {
            self.uncarried_hosts.contains(host) && estimates.contains_key(metric)
        })
    }

    /// The metrics that the user's programs reported, without their percentiles, and the network's figures that
    /// `expect` names. Those under `expect` come first.
    pub fn users_metrics(&self) -> Vec<&str> {
        self.users_metrics.iter().map(String::as_str).collect()
    }
}

/// A shard may have no trial of some combinations, and those are left out.
fn groups_of(manifest: &Manifest, trials: &[Stored]) -> Vec<Group> {
    let mut planned = vec![0; manifest.combinations.len()];
    for id in manifest.trials() {
        planned[id.combination] += 1;
    }
    let mut attempts = vec![Vec::new(); manifest.combinations.len()];
    for stored in trials {
        attempts[stored.combination].push(stored);
    }

    let rivals = manifest.rivals();
    let mut groups = Vec::new();
    for (index, baseline) in manifest.baselines().into_iter().enumerate() {
        if planned[index] > 0 {
            let combination = &manifest.combinations[index];
            let mut group = Group::of(combination, index, planned[index], &attempts[index]);
            group.baseline = rivals[index].or(baseline);
            if let Some(looks) = &manifest.looks {
                group.combination.seeds.truncate(looks.repeats() as usize);
            }
            groups.push(group);
        }
    }
    groups
}

fn doubts_of(groups: &[Group]) -> Vec<String> {
    let total = |count: fn(&Group) -> usize| groups.iter().map(count).sum::<usize>();
    let planned = total(|group| group.planned);
    let valid = total(|group| group.valid);

    let mut doubts = Vec::new();
    if valid + total(|group| group.failed) < planned {
        doubts.push(format!(
            "only {valid} of the {planned} planned trials are valid"
        ));
    }

    let of_trials: BTreeSet<_> = groups.iter().flat_map(|group| &group.doubts).collect();
    doubts.extend(of_trials.into_iter().cloned());
    doubts
}

fn users_metrics_of(manifest: &Manifest, groups: &[Group]) -> Vec<String> {
    let mut names: BTreeSet<_> = groups.iter().flat_map(Group::users_metrics).collect();
    for group in groups {
        let named = group.combination.of_network.keys().map(String::as_str);
        names.extend(named.filter(|name| group.has(name)));
    }
    let mut names: Vec<_> = names.into_iter().map(str::to_owned).collect();

    let expect = &manifest.combinations[0].expect;
    names.sort_by_key(|name| expect.get(name).is_none_or(|it| it.compare == Some(false)));
    names
}
