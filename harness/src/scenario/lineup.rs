//! Who the hosts of a trial are: listed, counted, picked from a matrix or generated.

use std::sync::Arc;

use laglab_node::derive_seed;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use serde_json::Value;

use super::hosts::{HostList, Hosts, MAX_HOSTS};
use super::source::Fault;
use super::spec::{GenerateSpec, MatrixSpec, Shape, Spec};
use crate::data::matrix::Matrix;
use crate::data::{Files, generate};
use crate::text::suggest;
use crate::units::{millis, text_of, time_unit};

const USUAL_MAP_SIZE_MS: f64 = 100.0;
const LONGEST_DELAY_MS: f64 = 3_600_000.0;
/// The keys whose values name hosts.
const KEYS_OF_HOSTS: [&str; 16] = [
    "access",
    "between",
    "crash",
    "down",
    "from",
    "host",
    "kill",
    "landmarks",
    "master",
    "partition",
    "pause",
    "restart",
    "resume",
    "server",
    "to",
    "up",
];

/// `written` is the whole scenario: a random pick always includes the hosts that it names.
pub fn hosts_of(spec: &Spec, written: &Value, files: &Files, seed: u64) -> Result<Hosts, Fault> {
    let seed = derive_seed(seed, "hosts", 0);
    let only_one = "give only one of `hosts`, `matrix` and `generate`";

    match (&spec.hosts, &spec.matrix, &spec.generate) {
        (Some(HostList::Count(count)), None, None) => Hosts::new("hosts", numbered(*count), None),
        (Some(HostList::Named(names)), None, None) => Hosts::new("hosts", names.clone(), None),
        (None, Some(matrix), None) => from_matrix(matrix, written, files, seed),
        (None, None, Some(generate)) => generated(generate, seed),
        (None, None, None) => Fault::at(
            "",
            "the scenario has no hosts; add `hosts: [a, b]`, `matrix` or `generate`",
        ),
        (_, Some(_), _) => Fault::at("matrix", only_one),
        (_, None, _) => Fault::at("generate", only_one),
    }
}

fn numbered(count: usize) -> Vec<String> {
    (1..=count).map(|number| format!("h{number}")).collect()
}

fn generated(spec: &GenerateSpec, seed: u64) -> Result<Hosts, Fault> {
    if !(2..MAX_HOSTS).contains(&spec.players) {
        let message = format!("generate 2 to {} players", MAX_HOSTS - 1);
        return Fault::at("generate.players", message);
    }

    let size_ms = spec.size.map_or(USUAL_MAP_SIZE_MS, |size| millis(size.0));
    let mut names = numbered(spec.players);
    let delays = match spec.layout {
        Shape::Plane => {
            names.push("server".into());
            generate::plane(spec.players, size_ms, seed)
        }
        Shape::Internet => generate::internet(spec.players, size_ms, seed),
    };
    Hosts::new("generate", names, Some(delays))
}

pub fn load_matrix(spec: &MatrixSpec, files: &Files) -> Result<Arc<Matrix>, Fault> {
    files
        .load(&spec.file, "matrix", Matrix::parse)
        .map_err(|error| Fault::new("matrix.file", error))
}

fn from_matrix(
    spec: &MatrixSpec,
    written: &Value,
    files: &Files,
    seed: u64,
) -> Result<Hosts, Fault> {
    let Some(seconds) = time_unit(spec.unit.trim()) else {
        return Fault::at("matrix.unit", "the unit is us, ms or s");
    };
    let matrix = load_matrix(spec, files)?;
    if matrix.stated_unit.is_some_and(|stated| stated != seconds) {
        let message = format!(
            "the header of {} names another unit than `{}`; change one of them",
            spec.file, spec.unit
        );
        return Fault::at("matrix.unit", message);
    }

    let rows = picked_rows(&matrix, spec.pick.as_ref(), written, seed)?;
    let one_way_ms = |from, to| {
        let round_trip = matrix.round_trip(from, to).filter(|_| from != to);
        round_trip.map_or(f64::NAN, |round_trip| round_trip * (seconds * 1e3) / 2.0)
    };
    let delays: Vec<_> = rows
        .iter()
        .flat_map(|&from| rows.iter().map(move |&to| one_way_ms(from, to)))
        .collect();

    let longest_ms = delays.iter().copied().fold(0.0, f64::max);
    if longest_ms > LONGEST_DELAY_MS {
        let seconds = longest_ms / 1e3;
        let message = format!("this unit makes a delay of {seconds:.0} s, which is over an hour");
        return Fault::at("matrix.unit", message);
    }

    let names = rows.iter().map(|&row| matrix.names[row].clone());
    Hosts::new("matrix", names.collect(), Some(delays))
}

fn picked_rows(
    matrix: &Matrix,
    pick: Option<&HostList>,
    written: &Value,
    seed: u64,
) -> Result<Vec<usize>, Fault> {
    let all = matrix.names.len();
    let lower_case = Vec::from_iter(matrix.names.iter().map(|name| name.to_lowercase()));
    let row_of = |name: &str| {
        let name = name.to_lowercase();
        lower_case.iter().position(|known| *known == name)
    };

    match pick {
        None if all > MAX_HOSTS => {
            let message =
                format!("its {all} hosts are over the limit of {MAX_HOSTS}; add `pick: 16`");
            Fault::at("matrix", message)
        }
        None => Ok((0..all).collect()),
        Some(&HostList::Count(count)) if count > all => {
            Fault::at("matrix.pick", format!("the matrix has only {all} hosts"))
        }
        Some(&HostList::Count(count)) => {
            let mut named = Vec::new();
            gather_named_hosts(written, false, &mut named);
            let named: Vec<_> = named.iter().filter_map(|name| row_of(name)).collect();

            let mut rows: Vec<_> = (0..all).collect();
            rows.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
            rows.sort_by_key(|row| !named.contains(row));
            rows.truncate(count);
            rows.sort_unstable();
            Ok(rows)
        }
        Some(HostList::Named(names)) => {
            let unknown = |name| {
                let advice = suggest(name, matrix.names.iter().map(String::as_str));
                Fault::new(
                    "matrix.pick",
                    format!("the matrix has no host `{name}`; {advice}"),
                )
            };
            names
                .iter()
                .map(|name| row_of(name).ok_or_else(|| unknown(name)))
                .collect()
        }
    }
}

fn gather_named_hosts(value: &Value, names_hosts: bool, found: &mut Vec<String>) {
    match value {
        Value::Object(map) => {
            for (key, inner) in map {
                gather_named_hosts(inner, KEYS_OF_HOSTS.contains(&key.as_str()), found);
            }
        }
        Value::Array(items) => {
            for item in items {
                gather_named_hosts(item, names_hosts, found);
            }
        }
        scalar if names_hosts => found.push(text_of(scalar)),
        _ => {}
    }
}
