//! Which combination each is held to, when a run compares within itself.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Combination, Manifest};
use crate::scenario::Setting;
use crate::text::{listed, suggest};
use crate::units::{Span, millis, short, text_of};

/// The axes that are not a scenario's keys.
pub const VARIANT: &str = "variant";
pub const MODE: &str = "mode";
pub const PROBE_INTERVAL: &str = "probe_interval";

/// One value on one axis. A combination with another value there is held to the one with this, all else being equal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    pub key: String,
    pub value: String,
}

impl Baseline {
    pub fn label(&self) -> String {
        format!("{}={}", self.key, self.value)
    }
}

impl Combination {
    pub fn value_of(&self, key: &str) -> Option<String> {
        match key {
            MODE => self.mode.map(|mode| mode.to_string()),
            PROBE_INTERVAL => self.probe_interval_ms.map(show_interval),
            _ => self.values.get(key).cloned(),
        }
    }
}

fn show_interval(ms: f64) -> String {
    format!("{}ms", short(ms))
}

/// Keys and values are alike whatever their letter case, and whichever of `-` and `_` they have.
fn alike(one: &str, other: &str) -> bool {
    let plain = |text: &str| text.trim().to_lowercase().replace('-', "_");
    plain(one) == plain(other)
}

impl Manifest {
    /// Takes `--baseline KEY=VALUE`.
    pub fn set_baseline(&mut self, given: &Setting) -> Result<()> {
        self.baseline = Some(self.find_baseline(given).context("--baseline")?);
        ensure!(
            self.rivals().iter().any(Option::is_some),
            "--baseline: no combination differs from one of the baseline's in that alone"
        );
        Ok(())
    }

    fn find_baseline(&self, given: &Setting) -> Result<Baseline> {
        ensure!(given.values.len() == 1, "give one value");
        let key = self.find_axis(&given.key)?;

        Ok(Baseline {
            key: key.to_owned(),
            value: self.find_value(key, &given.values[0])?,
        })
    }

    /// Each once, in order.
    fn values_on(&self, axis: &str) -> Vec<String> {
        let mut seen = BTreeSet::new();
        let values = self.combinations.iter().filter_map(|it| it.value_of(axis));
        values.filter(|value| seen.insert(value.clone())).collect()
    }

    /// The axis that a user means by a key. The run has several values on it.
    pub fn find_axis(&self, key: &str) -> Result<&str> {
        let mut axes: Vec<_> = [MODE, PROBE_INTERVAL]
            .into_iter()
            .chain(self.axes())
            .collect();
        axes.retain(|axis| self.values_on(axis).len() > 1);
        ensure!(
            !axes.is_empty(),
            "this run sweeps nothing; add `--set KEY=A,B` or `variants`"
        );

        let is_any = |names: [&str; 3]| names.iter().any(|name| alike(key, name));
        let wanted = if is_any(["modes", "game.modes", "overlay.modes"]) {
            MODE
        } else if is_any([
            "probe_interval_ms",
            "game.probe_interval",
            "overlay.probe_interval",
        ]) {
            PROBE_INTERVAL
        } else {
            key
        };

        let found = axes.iter().copied().find(|axis| alike(axis, wanted));
        found.with_context(|| {
            let advice = suggest(wanted, axes.iter().copied());
            format!("this run does not sweep `{wanted}`; {advice}")
        })
    }

    /// The value on an axis that a user means.
    pub fn find_value(&self, axis: &str, given: &Value) -> Result<String> {
        let wanted = match Span::try_from(given.clone()) {
            Ok(interval) if axis == PROBE_INTERVAL => show_interval(millis(interval.0)),
            _ => text_of(given),
        };

        let values = self.values_on(axis);
        let exact = values.iter().find(|value| **value == wanted);
        let value = exact.or_else(|| values.iter().find(|value| alike(value, &wanted)));
        value
            .cloned()
            .with_context(|| format!("`{axis}` is never `{wanted}`; it is {}", listed(&values)))
    }

    /// For each combination, the place of the one that it is held to, if there is one.
    pub fn rivals(&self) -> Vec<Option<usize>> {
        let Some(Baseline { key, value }) = &self.baseline else {
            return vec![None; self.combinations.len()];
        };
        let is_baseline = |it: &Combination| it.value_of(key).as_ref() == Some(value);
        let family = |it: &Combination| it.mode.filter(|_| key != MODE).map(|mode| mode.name());

        // A baseline's mode may read fewer of the swept keys than its rival's does.
        let mut keys_read = BTreeMap::new();
        let mut places = BTreeMap::<_, Vec<_>>::new();
        for (place, it) in self
            .combinations
            .iter()
            .enumerate()
            .filter(|it| is_baseline(it.1))
        {
            let others = || it.values.iter().filter(|(other, _)| *other != key);
            keys_read
                .entry(family(it))
                .or_insert_with(|| Vec::from_iter(others().map(|it| it.0)));
            let values = Vec::from_iter(others().map(|it| it.1));
            places.entry((family(it), values)).or_default().push(place);
        }

        let held_to = |it: &Combination| {
            it.value_of(key).filter(|own| own != value)?;
            let values = keys_read
                .get(&family(it))?
                .iter()
                .map(|&key| it.values.get(key));
            let has_its_interval =
                |&place: &usize| self.combinations[place].probe_interval_ms == it.probe_interval_ms;

            match places
                .get(&(family(it), values.collect::<Option<_>>()?))?
                .as_slice()
            {
                &[only] => Some(only),
                several => several.iter().copied().find(has_its_interval),
            }
        };
        self.combinations.iter().map(held_to).collect()
    }
}
