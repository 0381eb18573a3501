//! How two runs differ.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Combination, Manifest};
use crate::backend::Backend;
use crate::units::text_of;

const SHOWN_DIGEST: usize = 8;

/// Settings by their names.
type Leaves = BTreeMap<String, String>;

impl Manifest {
    /// What keeps the two from being parts of one run, if anything does.
    pub fn differs_from(&self, other: &Self) -> Option<String> {
        let labels = |run: &Self| Vec::from_iter(run.combinations.iter().map(Combination::label));

        if self.laglab != other.laglab || self.format != other.format {
            Some("laglab's version".into())
        } else if let Some(first) = self.differences(other).into_iter().next() {
            Some(first)
        } else if self.backend != other.backend {
            Some("the back end".into())
        } else if labels(self) != labels(other) {
            Some("the order of the swept keys".into())
        } else if self.baseline != other.baseline {
            Some("--baseline".into())
        } else if self.pcap != other.pcap {
            Some("--pcap".into())
        } else {
            None
        }
    }

    /// How the scenarios, their files and their TCP differ, one line for each value.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let mut lines = compare(&self.settings(other), &other.settings(self));
        lines.extend(compare(&self.tcp_settings(), &other.tcp_settings()));
        lines
    }

    /// The simulator's figures owe nothing to the kernel.
    pub fn kernel_difference(&self, other: &Self) -> Option<String> {
        (self.kernel != other.kernel && self.backend != Backend::Sim)
            .then(|| format!("kernel: {} -> {}", self.kernel, other.kernel))
    }

    /// Those that can be set beside `other`'s.
    fn settings(&self, other: &Self) -> Leaves {
        let mut leaves = Leaves::new();
        flatten("", &self.scenario, &mut leaves);
        for setting in &self.sweep {
            let values = Value::from(setting.values.clone());
            leaves.insert(format!("sweep of {}", setting.key), values.to_string());
        }

        // A file that only one of the two found is most likely what the programs write, unless it stands in for another.
        let is_own = |run: &Self, other: &Self, name: &String| {
            run.named_files.contains_key(name) && !other.named_files.contains_key(name)
        };
        let other_has_its_own = other
            .named_files
            .keys()
            .any(|name| is_own(other, self, name));
        let named = self
            .named_files
            .iter()
            .filter(|(name, _)| other_has_its_own || !is_own(self, other, name));
        let programs = self.programs.iter().filter(|_| other.format > 1);
        for (name, digest) in self.files.iter().chain(programs).chain(named) {
            let digest = digest.chars().take(SHOWN_DIGEST).collect();
            leaves.insert(format!("content of {name}"), digest);
        }
        leaves
    }

    fn tcp_settings(&self) -> Leaves {
        let mut leaves = Leaves::new();
        if let Some(tcp) = &self.tcp {
            let record = serde_json::to_value(tcp).expect("it holds only numbers and text");
            flatten("the hosts' tcp", &record, &mut leaves);
        }
        leaves
    }
}

fn compare(old: &Leaves, new: &Leaves) -> Vec<String> {
    let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let show = |leaves: &Leaves, key: &str| leaves.get(key).cloned().unwrap_or("not set".into());

    keys.into_iter()
        .filter(|&key| old.get(key) != new.get(key))
        .map(|key| format!("{key}: {} -> {}", show(old, key), show(new, key)))
        .collect()
}

fn flatten(path: &str, value: &Value, leaves: &mut Leaves) {
    match value {
        Value::Object(map) => {
            for (key, inner) in map {
                flatten(&format!("{path}.{key}"), inner, leaves);
            }
        }
        Value::Array(items) if items.iter().any(Value::is_object) => {
            for (index, item) in items.iter().enumerate() {
                flatten(&format!("{path}[{index}]"), item, leaves);
            }
        }
        leaf => _ = leaves.insert(path.trim_start_matches('.').into(), text_of(leaf)),
    }
}
