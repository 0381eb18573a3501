//! The hosts' names, and how a scenario refers to them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::forms::Many;
use super::source::Fault;
use crate::network::Host;
use crate::text::suggest;
use crate::units::{text_of, written_as};

pub const MAX_HOSTS: usize = 1000;
const MAX_NAME: usize = 100;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Name(pub String);
written_as!(Name, { "type": ["string", "integer"] });

impl TryFrom<Value> for Name {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::Array(_) | Value::Object(_) => Err(format!("expected one name, not `{value}`")),
            scalar => Ok(Self(text_of(&scalar).trim().to_owned())),
        }
    }
}

/// A host, a list of hosts, or `"*"` for all.
pub type Names = Many<Name>;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub enum HostList {
    Count(usize),
    Named(Vec<String>),
}
written_as!(HostList, { "type": ["integer", "array"], "items": { "type": ["string", "integer"] } });

impl TryFrom<Value> for HostList {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let count = value
            .as_u64()
            .map(|count| count as usize)
            .or(value.as_array().map(Vec::len));
        match (count, value) {
            (Some(count), _) if !(2..=MAX_HOSTS).contains(&count) => {
                Err(format!("a network has 2 to {MAX_HOSTS} hosts, not {count}"))
            }
            (_, Value::Array(names)) => names
                .into_iter()
                .map(|name| Ok(Name::try_from(name)?.0))
                .collect::<Result<_, _>>()
                .map(Self::Named),
            (Some(count), _) => Ok(Self::Count(count)),
            (None, other) => Err(format!(
                "expected a list such as `[a, b, c]` or a count, not `{}`",
                text_of(&other)
            )),
        }
    }
}

pub struct Hosts {
    pub names: Vec<String>,
    /// One-way delays in ms, where a matrix or a generator gives them.
    pub delays: Option<Vec<f64>>,
    by_name: BTreeMap<String, Host>,
}

pub fn check_name(path: &str, name: &str, whose: &str) -> Result<(), Fault> {
    if name.is_empty() || name.len() > MAX_NAME || name == "*" || name.contains(char::is_control) {
        let message =
            format!("{name:?} cannot be a {whose}'s name; use 1 to {MAX_NAME} printable bytes");
        return Fault::at(path, message);
    }
    Ok(())
}

impl Hosts {
    /// `key` is the one of the scenario that the names come from.
    pub fn new(key: &str, names: Vec<String>, delays: Option<Vec<f64>>) -> Result<Self, Fault> {
        let mut by_name = BTreeMap::new();
        for (host, name) in names.iter().enumerate() {
            let path = format!("{key}[{host}]");
            check_name(&path, name, "host")?;
            if by_name.insert(name.to_lowercase(), host).is_some() {
                return Fault::at(path, format!("host `{name}` is listed twice; keep one"));
            }
        }
        Ok(Self {
            names,
            delays,
            by_name,
        })
    }

    pub fn one(&self, path: &str, name: &str) -> Result<Host, Fault> {
        let unknown = || {
            Fault::new(
                path,
                format!(
                    "unknown host `{name}`; {}",
                    suggest(name, self.names.iter().map(String::as_str))
                ),
            )
        };
        self.by_name
            .get(&name.to_lowercase())
            .copied()
            .ok_or_else(unknown)
    }

    pub fn group(&self, path: &str, names: &Names) -> Result<Vec<Host>, Fault> {
        if names.0.iter().any(|name| name.0 == "*") {
            return Ok((0..self.names.len()).collect());
        }
        let group: Vec<_> = names
            .0
            .iter()
            .map(|name| self.one(path, &name.0))
            .collect::<Result<_, _>>()?;
        match group
            .iter()
            .enumerate()
            .find(|(place, host)| group[..*place].contains(host))
        {
            Some((_, &twice)) => Fault::at(
                path,
                format!("host `{}` is named twice; keep one", self.names[twice]),
            ),
            None => Ok(group),
        }
    }
}
