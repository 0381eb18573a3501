//! A scenario's text as plain values, with the place that each came from. Every error about a scenario names a path
//! such as `links[0].loss`, and is given its file and line here.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, anyhow, bail};
use serde::de::{self, Deserialize, DeserializeOwned, Deserializer, MapAccess, SeqAccess};
use serde_json::{Map, Value};
use serde_yaml::Spanned;

use crate::text::{NO_BREAK_SPACES, suggest};

const MAX_NODES: usize = 2_000_000;
const MAX_DEPTH: usize = 16;
/// Maps whose keys are the user's own names, and so keep their case.
const USERS_KEYS: [&str; 8] = [
    "variants",
    "topology.attach",
    "vars",
    "sweep",
    "expect",
    "radio.positions",
    "radio.waypoints",
    "radio.rates",
];
/// Keys whose values are our words, in any case.
const KEYWORDS: [&str; 20] = [
    "modes",
    "profile",
    "jitter_shape",
    "aqm",
    "preset",
    "direction",
    "sync",
    "workload",
    "join",
    "procedure",
    "relay",
    "layout",
    "better",
    "kind",
    "over",
    "type",
    "mapping",
    "filtering",
    "ports",
    "standard",
];

/// What is wrong, and at which path.
#[derive(Debug)]
pub struct Fault {
    pub path: String,
    pub message: String,
}

impl Fault {
    pub fn new(path: impl Into<String>, message: impl fmt::Display) -> Self {
        Self {
            path: path.into(),
            message: format!("{message:#}"),
        }
    }

    pub fn at<T>(path: impl Into<String>, message: impl fmt::Display) -> Result<T, Self> {
        Err(Self::new(path, message))
    }
}

#[derive(Clone, Debug)]
pub struct Source {
    /// The file, or the name of a shipped scenario.
    pub origin: String,
    pub value: Value,
    /// For each path, where it was written.
    places: BTreeMap<String, String>,
}

impl Source {
    pub fn from_value(origin: String, value: Value) -> Self {
        Self {
            origin,
            value,
            places: BTreeMap::new(),
        }
    }

    pub fn parse(origin: String, text: &str) -> Result<Self> {
        // Text that is copied from a web page has these in place of spaces, and YAML would take them for letters.
        let text = &text.replace(NO_BREAK_SPACES, " ");

        let node = read_yaml(text).map_err(|error| {
            let line = error.location().map_or(1, |at| at.line().max(1));
            let message = error
                .without_snippet()
                .render_with_formatter(&serde_yaml::UserMessageFormatter);
            let advice = if message.contains("duplicate") {
                "; keep one of them".into()
            } else if message.contains("budget") || message.contains("too large") {
                format!(
                    "; a scenario may have {MAX_NODES} keys and values, nested {MAX_DEPTH} deep"
                )
            } else {
                String::new()
            };
            anyhow!("{origin}:{line}: {message}{advice}")
        })?;
        let mut source = Self::from_value(origin, Value::Null);
        source.value = source
            .flatten("", text, node)
            .map_err(|fault| source.explain(fault))?;
        match source.value {
            Value::Object(_) => Ok(source),
            Value::Null => {
                bail!(
                    "{}:1: the scenario is empty; `laglab init wired` writes one to start from",
                    source.origin
                )
            }
            _ => bail!(
                "{}:1: a scenario is a list of keys, such as `hosts: [a, b]`",
                source.origin
            ),
        }
    }

    fn flatten(&mut self, path: &str, text: &str, node: Spanned<Node>) -> Result<Value, Fault> {
        if let Some(typed) = as_typed(path, text, &node) {
            return Ok(typed);
        }
        let place = |source: &mut Self, path: &str, line| {
            source
                .places
                .insert(path.into(), format!("{}:{line}", source.origin))
        };
        Ok(match node.value {
            Node::Scalar(value) => value,
            Node::List(items) => {
                let item = |(index, item): (usize, Spanned<Node>)| {
                    let path = format!("{path}[{index}]");
                    place(self, &path, item.referenced.line());
                    self.flatten(&path, text, item)
                };
                Value::Array(
                    items
                        .into_iter()
                        .enumerate()
                        .map(item)
                        .collect::<Result<_, _>>()?,
                )
            }
            Node::Map(entries) => {
                let mut map = Map::new();
                for (key, value) in entries {
                    let name = normal_key(path, &key.value);
                    let inner = if path.is_empty() {
                        name.clone()
                    } else {
                        format!("{path}.{name}")
                    };
                    place(self, &inner, key.referenced.line());
                    let value = normal_value(&inner, self.flatten(&inner, text, value)?);
                    if map.insert(name, value).is_some() {
                        return Fault::at(inner, "this key is given twice; keep one of them");
                    }
                }
                Value::Object(map)
            }
        })
    }

    /// Says that the value at `path` now comes from somewhere else, such as an option.
    pub fn credit(&mut self, path: &str, place: String) {
        self.places.retain(|known, _| {
            !known
                .strip_prefix(path)
                .is_some_and(|rest| rest.starts_with(['.', '[']))
        });
        self.places.insert(path.into(), place);
    }

    /// Takes out one of the top keys.
    pub fn remove(&mut self, key: &str) {
        self.value
            .as_object_mut()
            .map(|keys| keys.shift_remove(key));
        self.credit(key, self.origin.clone());
    }

    /// The full name of a key of the modes, which lies under `overlay` if there is one and otherwise under `game`.
    pub fn protocol_key(&self, key: &str) -> String {
        let section = if self.value.get("overlay").is_some() {
            "overlay"
        } else {
            "game"
        };
        format!("{section}.{key}")
    }

    /// As `game.yaml:7`.
    pub fn place_of(&self, path: &str) -> String {
        let mut outer = std::iter::successors(Some(path), |path| {
            path.rfind(['.', '[']).map(|end| &path[..end])
        });
        outer
            .find_map(|path| self.places.get(path))
            .cloned()
            .unwrap_or_else(|| format!("{}:1", self.origin))
    }

    pub fn explain(&self, Fault { path, message }: Fault) -> anyhow::Error {
        let place = self.place_of(&path);
        if path.is_empty() {
            anyhow!("{place}: {message}")
        } else {
            anyhow!("{place}: {path}: {message}")
        }
    }

    pub fn typed<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        if let Some(path) = find_null("", &self.value) {
            return Fault::at(path, "this has no value; give one, or remove it");
        }
        serde_path_to_error::deserialize(&self.value).map_err(|error| {
            let path = error.path().to_string();
            let message = error.inner().to_string();
            let message = reworded(&message);
            Fault::new(if path == "." { String::new() } else { path }, message)
        })
    }
}

/// One of serde's messages, in the words of the manual.
fn reworded(message: &str) -> String {
    const KINDS: [(&str, &str); 10] = [
        ("struct ", "keys of "),
        ("sequence", "list"),
        ("a boolean", "`true` or `false`"),
        ("floating point", "number"),
        ("f64", "a number"),
        ("usize", "a whole number of zero or more"),
        ("u64", "a whole number of zero or more"),
        ("u32", "a whole number of zero or more"),
        ("u16", "a whole number from 0 to 65535"),
        ("u8", "a whole number from 0 to 255"),
    ];

    let mut quoted = message.split('`').skip(1).step_by(2);
    match (message.split('`').next(), quoted.next()) {
        (Some("unknown field "), Some(word)) => {
            return format!("unknown key `{word}`; {}", suggest(word, quoted));
        }
        (Some("unknown variant "), Some(word)) => {
            return format!("unknown value `{word}`; {}", suggest(word, quoted));
        }
        (Some("missing field "), Some(word)) => return format!("`{word}` is missing; add it"),
        _ => {}
    }

    let Some((found, expected)) = message.rsplit_once(", expected ") else {
        return message.to_owned();
    };
    let in_words = |text: &str| {
        KINDS.iter().fold(text.to_owned(), |text, (serdes, ours)| {
            text.replace(serdes, ours)
        })
    };

    match found.strip_prefix("invalid type: string ") {
        Some(text)
            if text.trim_matches('"').parse::<f64>().is_ok()
                && in_words(expected).contains("number") =>
        {
            format!("{text} is text because of its quotation marks; remove them")
        }
        Some(text) => format!("expected {}, not {text}", in_words(expected)),
        None => {
            let found = found.split_once(": ").map_or(found, |(_, found)| found);
            format!("expected {}, not {}", in_words(expected), in_words(found))
        }
    }
}

fn find_null(path: &str, value: &Value) -> Option<String> {
    match value {
        Value::Null => Some(path.trim_start_matches('.').to_owned()),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| find_null(&format!("{path}[{index}]"), item)),
        Value::Object(map) => map
            .iter()
            .find_map(|(key, value)| find_null(&format!("{path}.{key}"), value)),
        _ => None,
    }
}

pub fn normal_key(parent: &str, key: &str) -> String {
    // A variant's keys are read when they are set.
    if USERS_KEYS.contains(&parent) || parent.starts_with("variants.") {
        key.to_owned()
    } else {
        key.trim().to_lowercase().replace(['-', ' '], "_")
    }
}

pub fn normal_value(path: &str, value: Value) -> Value {
    let is_users = ["vars.", "sweep.", "variants."]
        .iter()
        .any(|it| path.starts_with(it));
    let is_keyword = !is_users
        && path
            .rsplit('.')
            .next()
            .is_some_and(|key| KEYWORDS.contains(&key));
    match value {
        Value::String(word) if is_keyword => word.to_lowercase().replace('_', "-").into(),
        Value::Array(words) if is_keyword => words
            .into_iter()
            .map(|word| normal_value(path, word))
            .collect(),
        other => other,
    }
}

/// A key's value from the command line, read as YAML.
pub fn parse_value(key: &str, text: &str) -> Value {
    let under = if is_under_vars(&key.to_lowercase()) {
        "vars"
    } else {
        "other"
    };
    let source = Source::parse(String::new(), &format!("{under}:\n  value: {text}"));
    source.map_or_else(
        |_| text.into(),
        |source| source.value[under]["value"].clone(),
    )
}

fn is_under_vars(path: &str) -> bool {
    path.trim_start_matches("sweep.").starts_with("vars.")
        || (path.starts_with("variants.") && path.contains(".vars."))
}

/// A number under `vars` is the user's text, so `1.10` and `007` stay as they were typed.
fn as_typed(path: &str, text: &str, node: &Spanned<Node>) -> Option<Value> {
    let (Node::Scalar(Value::Number(number)), span) = (&node.value, node.defined.span()) else {
        return None;
    };
    let typed = text
        .get(span.byte_offset()? as usize..)?
        .get(..span.byte_len()? as usize)?;
    (is_under_vars(path) && typed != number.to_string()).then(|| typed.into())
}

fn read_yaml(text: &str) -> Result<Spanned<Node>, serde_yaml::Error> {
    let options = serde_yaml::options! {
        strict_booleans: true,
        non_finite_float_policy: serde_yaml::NonFiniteFloatPolicy::AsString,
        budget: serde_yaml::budget! { enforce_alias_anchor_ratio: false, max_nodes: MAX_NODES, max_events: 2 * MAX_NODES, max_depth: MAX_DEPTH },
    };
    serde_yaml::from_str_with_options(text, options)
}

enum Node {
    Scalar(Value),
    List(Vec<Spanned<Node>>),
    Map(Vec<(Spanned<String>, Spanned<Node>)>),
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {
        $(fn $method<E: de::Error>(self, value: $type) -> Result<Node, E> {
            Ok(Node::Scalar(value.into()))
        })*
    };
}

impl<'de> de::Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a YAML value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E: de::Error>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Node::Map)
    }
}
