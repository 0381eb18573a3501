//! Changes to a scenario from the command line.

use anyhow::{Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::forms::HasMainKey;
use super::link_spec::{AqmSpec, TopologySpec, TraceSpec};
use super::source::{Source, normal_key, normal_value, parse_value};
use crate::text::suggest;
use crate::units::text_of;

/// The top keys whose values are lists.
const LISTS: [&str; 7] = [
    "links",
    "access",
    "bottlenecks",
    "nats",
    "events",
    "programs",
    "traffic",
];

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
        let mut at = &mut self.value;
        let mut path = String::new();
        // The outermost path that the scenario did not have.
        let mut made = None;

        let mut parts = parts_of(key).into_iter().peekable();
        while let Some(part) = parts.next() {
            if at.is_null() {
                made.get_or_insert(path.clone());
                *at = if LISTS.contains(&path.as_str()) {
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
                    check_is_known(&path, map, &name).map_err(|why| anyhow!("{place}: {why}"))?;
                    if parts.peek().is_none() && path != "vars" {
                        remove_rival(map, &name);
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

/// Any name would be valid under these keys, so a misspelt one would silently change nothing.
fn check_is_known(path: &str, map: &Map<String, Value>, name: &str) -> Result<(), String> {
    match path {
        _ if map.contains_key(name) => Ok(()),
        "variants" => {
            let advice = suggest(name, map.keys().map(String::as_str));
            Err(format!("the scenario has no such variant; {advice}"))
        }
        "vars" => Err("the scenario has no such value under `vars`; add it there first".into()),
        _ => Ok(()),
    }
}

/// Either of `delay` and `rtt` replaces the other.
fn remove_rival(map: &mut Map<String, Value>, name: &str) {
    match name {
        "delay" => map.shift_remove("rtt"),
        "rtt" => map.shift_remove("delay"),
        _ => None,
    };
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

/// Whether `part` is an entry's name, its host, or its two ends joined by a hyphen.
fn is_called(entry: &Value, part: &str) -> bool {
    let is = |text: String| text.to_lowercase() == part.to_lowercase();
    let joins = |a: &Value, b: &Value| is(format!("{}-{}", text_of(a), text_of(b)));
    let has_name = |key: &&str| entry.get(key).is_some_and(|name| is(text_of(name)));

    let [first, second, third] = [0, 1, 2].map(|place| &entry["between"][place]);
    (third.is_null() && (joins(first, second) || joins(second, first)))
        || joins(&entry["from"], &entry["to"])
        || joins(&entry["host"], &entry["interface"])
        || ["name", "host"].iter().any(has_name)
}

/// The place of the entry that `part` names. A link or an access link that is not listed yet is added.
fn find_entry(
    list: &str,
    entries: &mut Vec<Value>,
    part: &str,
    default_link: Option<&Value>,
) -> Result<usize, String> {
    let mut found = (0..entries.len()).filter(|&index| is_called(&entries[index], part));
    match (found.next(), found.next()) {
        (Some(only), None) => return Ok(only),
        (Some(first), Some(_)) => {
            return Err(format!(
                "several entries of `{list}` match `{part}`; use a place, as in `{list}.{first}`"
            ));
        }
        (None, _) => {}
    }
    if let Some(place) = part.parse().ok().filter(|&place| place < entries.len()) {
        return Ok(place);
    }

    let added = match (list, Vec::from_iter(part.split('-')).as_slice()) {
        ("links", [a, b]) => {
            let mut link = default_link
                .and_then(Value::as_object)
                .cloned()
                .unwrap_or_default();
            link.insert("between".into(), json!([a, b]));
            link.into()
        }
        ("access", _) => json!({ "host": part }),
        _ => {
            let count = entries.len();
            return Err(format!(
                "`{list}` has no entry `{part}`; it has {count}, counted from 0"
            ));
        }
    };
    entries.push(added);
    Ok(entries.len() - 1)
}
