//! The `programs` and `vars` keys.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::hosts::{Hosts, Names};
use super::source::Fault;
use crate::trial::{Program, Ready};
use crate::units::{Span, show_span, text_of};

const MAX_PROGRAMS: usize = 2000;
const OUR_VARIABLES: [&str; 4] = ["HOST", "SEED", "OUT", "METRICS"];

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProgramSpec {
    /// It runs once on each of these.
    host: Names,
    /// A command for `sh -c`.
    run: super::hosts::Name,
    /// The trial does not wait for it to exit (false).
    #[serde(default)]
    background: bool,
    /// What the programs after it wait for.
    ready: Option<Ready>,
    /// When it starts, from time zero (as soon as those before it are ready).
    at: Option<Span>,
    /// It fails the trial if it runs for longer.
    timeout: Option<Span>,
}

pub fn resolve(
    specs: &[ProgramSpec],
    hosts: &Hosts,
    duration: Duration,
) -> Result<Vec<Program>, Fault> {
    let mut programs = Vec::new();
    for (entry, spec) in specs.iter().enumerate() {
        let path = format!("programs[{entry}]");
        if spec.run.0.is_empty() {
            return Fault::at(path + ".run", "the command is empty");
        } else if spec.at.is_some_and(|at| at.0 >= duration) {
            return Fault::at(
                path + ".at",
                "this is not before the trial's end; raise `duration`, or move it",
            );
        } else if !spec.background
            && spec.timeout.is_some_and(|limit| {
                limit.0 + spec.at.map_or(Duration::ZERO, |at| at.0) >= duration
            })
        {
            let advice = format!(
                "the trial would end first, at {}; raise `duration`, or lower this",
                show_span(duration)
            );
            return Fault::at(path + ".timeout", advice);
        }
        programs.extend(
            hosts
                .group(&format!("{path}.host"), &spec.host)?
                .into_iter()
                .map(|host| Program {
                    entry,
                    host,
                    command: spec.run.0.clone(),
                    background: spec.background,
                    ready: spec.ready.clone(),
                    at: spec.at.map(|at| at.0),
                    timeout: spec.timeout.map(|limit| limit.0),
                }),
        );
        if programs.len() > MAX_PROGRAMS {
            return Fault::at(
                path,
                format!("a trial runs at most {MAX_PROGRAMS} programs"),
            );
        }
    }
    Ok(programs)
}

/// The environment that `vars` gives programs.
pub fn environment(vars: &BTreeMap<String, Value>) -> Result<BTreeMap<String, String>, Fault> {
    let mut environment = BTreeMap::new();
    for (name, value) in vars {
        let (path, variable) = (
            format!("vars.{name}"),
            name.to_uppercase().replace('-', "_"),
        );
        if variable.is_empty()
            || !variable
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == '_')
        {
            return Fault::at(path, "a name has only letters, digits, `_` and `-`");
        } else if value.is_array() || value.is_object() {
            return Fault::at(
                path,
                format!("give one value here, and sweep it with `--set vars.{name}=A,B`"),
            );
        } else if OUR_VARIABLES.contains(&variable.as_str())
            || environment
                .insert(format!("LAGLAB_{variable}"), text_of(value))
                .is_some()
        {
            return Fault::at(
                path,
                format!("$LAGLAB_{variable} is taken; choose another name"),
            );
        }
    }
    Ok(environment)
}
