//! Changes to a scenario from the command line.

use anyhow::{Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::forms::HasMainKey;
use super::link_spec::{AqmSpec, TopologySpec, TraceSpec};
use super::source::{Source, normal_key, normal_value, parse_value};
use crate::text::suggest;
use crate::units::text_of;

/// `KEY=V1,V2`: one value sets the key, and several sweep it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    pub key: String,
    pub values: Vec<Value>,
}

impl std::str::FromStr for Setting {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (key, list) = text
            .split_once('=')
            .ok_or("expected KEY=VALUE, as in links.a-b.loss=1%,5%")?;
        match parse_value(key.trim(), &format!("[{list}]")) {
            Value::Array(values) if !values.is_empty() => Ok(Self {
                key: key.trim().to_owned(),
                values,
            }),
            _ if list.trim().is_empty() => Err(format!("`{key}` has no value")),
            _ => Ok(Self {
                key: key.trim().to_owned(),
                values: list.split(',').map(Value::from).collect(),
            }),
        }
    }
}

impl Source {
    /// The default link's keys go first, since a pair that gets its own entry starts from it.
    pub fn set_all(&mut self, settings: &[(String, Value)]) -> Result<()> {
        let (default, others): (Vec<_>, Vec<_>) = settings
            .iter()
            .partition(|(key, _)| key.starts_with("default_link"));
        default
            .into_iter()
            .chain(others)
            .try_for_each(|(key, value)| self.set(key, value.clone()).map(drop))
    }

    /// Sets a dotted key, and returns its path. A list's entry is reached by its hosts (`links.a-b`), its host or name,
    /// or its place from 0.
    pub fn set(&mut self, key: &str, value: Value) -> Result<String> {
        let place = format!("--set {key}={}", text_of(&value));
        self.set_from(place, key, value)
    }

    /// `place` is what an error is to blame.
    pub fn set_from(&mut self, place: String, key: &str, value: Value) -> Result<String> {
        let default_link = self.value.get("default_link").cloned();
        let (mut at, mut path, mut made) = (&mut self.value, String::new(), None);
        let mut parts = parts_of(key).into_iter().peekable();
        while let Some(part) = parts.next() {
            if at.is_null() {
                made.get_or_insert(path.clone());
                *at = if [
                    "links",
                    "access",
                    "bottlenecks",
                    "nats",
                    "events",
                    "programs",
                    "traffic",
                ]
                .contains(&path.as_str())
                {
                    json!([])
                } else {
                    json!({})
                };
            }
            if let Some(main_key) = main_key_of(&path).filter(|_| at.is_string()) {
                *at = json!({ main_key: at.take() });
            }
            at = match at {
                Value::Object(map) => {
                    let name = normal_key(&path, part);
                    if path == "variants" && !map.contains_key(&name) {
                        let advice = suggest(&name, map.keys().map(String::as_str));
                        bail!("{place}: the scenario has no such variant; {advice}");
                    }
                    if path == "vars" && !map.contains_key(&name) {
                        bail!(
                            "{place}: the scenario has no such value under `vars`; add it there first"
                        );
                    }
                    // Either of the two replaces the other.
                    if let Some(other) = [("delay", "rtt"), ("rtt", "delay")]
                        .iter()
                        .find(|pair| pair.0 == name && parts.peek().is_none() && path != "vars")
                    {
                        map.shift_remove(other.1);
                    }
                    path = if path.is_empty() {
                        name.clone()
                    } else {
                        format!("{path}.{name}")
                    };
                    map.entry(name).or_insert(Value::Null)
                }
                Value::Array(entries) => {
                    let before = entries.len();
                    let index = find_entry(&path, entries, part, default_link.as_ref())
                        .map_err(|why| anyhow!("{place}: {why}"))?;
                    path = format!("{path}[{index}]");
                    if index == before {
                        made.get_or_insert(path.clone());
                    }
                    &mut entries[index]
                }
                _ => bail!("{place}: `{path}` is a single value, with no `{part}` in it"),
            };
        }
        if path.is_empty() {
            bail!("{place}: the key is empty");
        }
        *at = normal_value(&path, value);
        self.credit(made.as_ref().unwrap_or(&path), place);
        Ok(path)
    }
}

/// The name of a flow's or a link's metric has a dot of its own.
fn parts_of(key: &str) -> Vec<&str> {
    let entry = key
        .strip_prefix("expect.")
        .and_then(|it| it.rsplit_once('.'));
    match entry {
        Some((name, setting)) => vec!["expect", name, setting],
        None => Vec::from_iter(key.split(['.', '[', ']']).filter(|it| !it.is_empty())),
    }
}

/// The key that a single value at this path is short for.
fn main_key_of(path: &str) -> Option<&'static str> {
    match path
        .rsplit('.')
        .next()
        .filter(|_| !path.starts_with("vars."))?
    {
        "aqm" => Some(AqmSpec::MAIN_KEY),
        "trace" => Some(TraceSpec::MAIN_KEY),
        "topology" => Some(TopologySpec::MAIN_KEY),
        _ => None,
    }
}

fn find_entry(
    list: &str,
    entries: &mut Vec<Value>,
    part: &str,
    default_link: Option<&Value>,
) -> Result<usize, String> {
    let is = |text: String| text.to_lowercase() == part.to_lowercase();
    let joins = |a: &Value, b: &Value| is(format!("{}-{}", text_of(a), text_of(b)));
    let matches = |entry: &Value| {
        let between = &entry["between"];
        joins(&between[0], &between[1]) && between[2].is_null()
            || joins(&between[1], &between[0]) && between[2].is_null()
            || joins(&entry["from"], &entry["to"])
            || joins(&entry["host"], &entry["interface"])
            || ["name", "host"]
                .iter()
                .any(|&key| entry.get(key).is_some_and(|name| is(text_of(name))))
    };
    let found: Vec<_> = (0..entries.len())
        .filter(|&index| matches(&entries[index]))
        .collect();
    let mut added = Map::new();
    match (
        &found[..],
        part.parse::<usize>(),
        part.split('-').collect::<Vec<_>>().as_slice(),
    ) {
        (&[index], ..) => return Ok(index),
        ([first, ..], ..) => {
            return Err(format!(
                "several entries of `{list}` match `{part}`; use a place, as in `{list}.{first}`"
            ));
        }
        (_, Ok(index), _) if index < entries.len() => return Ok(index),
        (_, _, [a, b]) if list == "links" => {
            added.extend(
                default_link
                    .and_then(Value::as_object)
                    .cloned()
                    .unwrap_or_default(),
            );
            added.insert("between".into(), json!([a, b]));
        }
        _ if list == "access" => _ = added.insert("host".into(), part.into()),
        _ => {
            return Err(format!(
                "`{list}` has no entry `{part}`; it has {}, counted from 0",
                entries.len()
            ));
        }
    }
    entries.push(added.into());
    Ok(entries.len() - 1)
}
