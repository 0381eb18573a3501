//! The `variants` key: named changes to a scenario, which run side by side on the same seeds.

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::scenario::{Fault, Source};

/// All variants must agree on these, or their trials could not be paired.
const SHARED_KEYS: [&str; 6] = [
    "seed",
    "repeat",
    "sweep",
    "variants",
    "game.modes",
    "overlay.modes",
];

#[derive(Clone)]
pub struct Variant {
    pub name: String,
    /// Keys as `--set` takes them, each with one value.
    pub settings: Vec<(String, Value)>,
}

impl Variant {
    /// Returns the paths that it has set. The default link's go first, since a pair that gets its own entry starts from it.
    pub fn apply_to(&self, source: &mut Source) -> Result<Vec<String>> {
        let place = source.place_of(&format!("variants.{}", self.name));
        let mut settings: Vec<_> = self.settings.iter().collect();
        settings.sort_by_key(|(key, _)| !key.starts_with("default_link"));

        let set = |(key, value): &(String, Value)| {
            source.set_from(
                format!("{place}: variant `{}`", self.name),
                key,
                value.clone(),
            )
        };
        settings.into_iter().map(set).collect()
    }
}

/// In the order of the file. A value under `vars` that every variant gives need not be in the scenario, and is added.
pub fn read(source: &mut Source) -> Result<Vec<Variant>> {
    let Some(written) = source.value.get("variants") else {
        return Ok(Vec::new());
    };
    let variants = parse(written).map_err(|fault| source.explain(fault))?;

    for (key, value) in &variants[0].settings {
        let all_set_it = variants
            .iter()
            .all(|it| it.settings.iter().any(|(other, _)| other == key));
        if let Some(name) = key.strip_prefix("vars.").filter(|_| all_set_it) {
            let scenario = source.value.as_object_mut().expect("a scenario has keys");
            if let Value::Object(vars) = scenario.entry("vars").or_insert(json!({})) {
                vars.entry(name).or_insert(value.clone());
            }
        }
    }
    Ok(variants)
}

fn parse(written: &Value) -> Result<Vec<Variant>, Fault> {
    let Some(written) = written.as_object().filter(|it| it.len() > 1) else {
        return Fault::at(
            "variants",
            "name at least two, of which the first is the baseline",
        );
    };

    let mut variants = Vec::new();
    for (name, keys) in written {
        let path = format!("variants.{name}");
        let Value::Object(keys) = keys else {
            return Fault::at(
                path,
                "give its keys, as in `{ vars.build: v2 }`, or `{}` for none",
            );
        };

        let mut settings = Map::new();
        flatten("", keys, &mut settings);
        if let Some(shared) = settings.keys().find(|key| is_shared(key)) {
            return Fault::at(
                path,
                format!("all variants have the same `{shared}`; set it outside them"),
            );
        }
        variants.push(Variant {
            name: name.clone(),
            settings: settings.into_iter().collect(),
        });
    }
    Ok(variants)
}

fn is_shared(key: &str) -> bool {
    let key = format!("{}.", key.to_lowercase());
    SHARED_KEYS
        .iter()
        .any(|shared| key.starts_with(&format!("{shared}.")))
}

/// `default_link: { loss: 1% }` changes only the loss, as `default_link.loss: 1%` does. Of two for one key the later
/// counts, which is the one that `--set variants.NAME.KEY` adds.
fn flatten(prefix: &str, keys: &Map<String, Value>, settings: &mut Map<String, Value>) {
    for (key, value) in keys {
        match value {
            Value::Object(inner) if !inner.is_empty() => {
                flatten(&format!("{prefix}{key}."), inner, settings)
            }
            _ => _ = settings.insert(format!("{prefix}{key}"), value.clone()),
        }
    }
}
