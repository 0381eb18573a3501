//! Who the hosts are: listed, counted, picked from a matrix or generated.

use std::collections::BTreeMap;
use std::sync::Arc;

use laglab_node::derive_seed;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use serde::Deserialize;
use serde_json::Value;

use super::forms::Many;
use super::source::Fault;
use super::spec::{MatrixSpec, Shape, Spec};
use crate::data::matrix::Matrix;
use crate::data::{Files, generate};
use crate::network::Host;
use crate::text::suggest;
use crate::units::{millis, text_of, time_unit, written_as};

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
            (Some(count @ (0..2 | 1001..)), _) => {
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

fn numbered(count: usize) -> Vec<String> {
    (1..=count).map(|number| format!("h{number}")).collect()
}

impl Hosts {
    /// `written` is the whole scenario: a random pick always includes the hosts that it names.
    pub fn of(spec: &Spec, written: &Value, files: &Files, seed: u64) -> Result<Self, Fault> {
        let seed = derive_seed(seed, "hosts", 0);
        let (key, names, delays) = match (&spec.hosts, &spec.matrix, &spec.generate) {
            (Some(HostList::Count(count)), None, None) => ("hosts", numbered(*count), None),
            (Some(HostList::Named(names)), None, None) => ("hosts", names.clone(), None),
            (None, Some(matrix), None) => {
                let (names, delays) = pick(matrix, written, files, seed)?;
                ("matrix", names, Some(delays))
            }
            (None, None, Some(generated)) => {
                let (players, side) = (
                    generated.players,
                    generated.size.map_or(100.0, |size| millis(size.0)),
                );
                if !(2..MAX_HOSTS).contains(&players) {
                    return Fault::at(
                        "generate.players",
                        format!("generate 2 to {} players", MAX_HOSTS - 1),
                    );
                }
                match generated.layout {
                    Shape::Plane => (
                        "generate",
                        [numbered(players), vec!["server".into()]].concat(),
                        Some(generate::plane(players, side, seed)),
                    ),
                    Shape::Internet => (
                        "generate",
                        numbered(players),
                        Some(generate::internet(players, side, seed)),
                    ),
                }
            }
            (None, None, None) => {
                return Fault::at(
                    "",
                    "the scenario has no hosts; add `hosts: [a, b]`, `matrix` or `generate`",
                );
            }
            (_, matrix, _) => {
                return Fault::at(
                    if matrix.is_some() {
                        "matrix"
                    } else {
                        "generate"
                    },
                    "give only one of `hosts`, `matrix` and `generate`",
                );
            }
        };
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

pub fn load_matrix(spec: &MatrixSpec, files: &Files) -> Result<Arc<Matrix>, Fault> {
    files
        .load(&spec.file, "matrix", Matrix::parse)
        .map_err(|error| Fault::new("matrix.file", error))
}

fn pick(
    spec: &MatrixSpec,
    written: &Value,
    files: &Files,
    seed: u64,
) -> Result<(Vec<String>, Vec<f64>), Fault> {
    let seconds = time_unit(spec.unit.trim())
        .ok_or_else(|| Fault::new("matrix.unit", "the unit is us, ms or s"))?;
    let matrix = load_matrix(spec, files)?;
    if matrix.stated_unit.is_some_and(|stated| stated != seconds) {
        let message = format!(
            "the header of {} names another unit than `{}`; change one of them",
            spec.file, spec.unit
        );
        return Fault::at("matrix.unit", message);
    }

    let all = matrix.names.len();
    let row_of = |name: &str| {
        matrix
            .names
            .iter()
            .position(|known| known.to_lowercase() == name.to_lowercase())
    };
    let rows = match &spec.pick {
        None if all > MAX_HOSTS => {
            return Fault::at(
                "matrix",
                format!("its {all} hosts are over the limit of {MAX_HOSTS}; add `pick: 16`"),
            );
        }
        None => (0..all).collect(),
        Some(HostList::Count(count)) if *count > all => {
            return Fault::at("matrix.pick", format!("the matrix has only {all} hosts"));
        }
        Some(HostList::Count(count)) => {
            let mut named = Vec::new();
            named_hosts(written, false, &mut named);
            let named: Vec<_> = named.iter().filter_map(|name| row_of(name)).collect();
            let mut rows: Vec<_> = (0..all).collect();
            rows.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
            rows.sort_by_key(|row| !named.contains(row));
            rows.truncate(*count);
            rows.sort_unstable();
            rows
        }
        Some(HostList::Named(names)) => {
            let unknown = |name| {
                format!(
                    "the matrix has no host `{name}`; {}",
                    suggest(name, matrix.names.iter().map(String::as_str))
                )
            };
            names
                .iter()
                .map(|name| row_of(name).ok_or_else(|| Fault::new("matrix.pick", unknown(name))))
                .collect::<Result<_, _>>()?
        }
    };
    let one_way = |from, to| {
        matrix
            .round_trip(from, to)
            .filter(|_| from != to)
            .map_or(f64::NAN, |rtt| rtt * (seconds * 1e3) / 2.0)
    };
    let delays: Vec<_> = rows
        .iter()
        .flat_map(|&from| rows.iter().map(move |&to| one_way(from, to)))
        .collect();
    if let Some(longest) = delays
        .iter()
        .copied()
        .filter(|&ms| ms > 3.6e6)
        .reduce(f64::max)
    {
        return Fault::at(
            "matrix.unit",
            format!(
                "this unit makes a delay of {:.0} s, which is over an hour",
                longest / 1e3
            ),
        );
    }
    Ok((
        rows.iter().map(|&row| matrix.names[row].clone()).collect(),
        delays,
    ))
}

fn named_hosts(value: &Value, is_host: bool, found: &mut Vec<String>) {
    const KEYS: [&str; 13] = [
        "down",
        "up",
        "between",
        "from",
        "to",
        "host",
        "access",
        "partition",
        "kill",
        "restart",
        "server",
        "master",
        "landmarks",
    ];
    match value {
        Value::Object(map) => map
            .iter()
            .for_each(|(key, inner)| named_hosts(inner, KEYS.contains(&key.as_str()), found)),
        Value::Array(items) => items
            .iter()
            .for_each(|item| named_hosts(item, is_host, found)),
        scalar => found.extend(is_host.then(|| text_of(scalar))),
    }
}
