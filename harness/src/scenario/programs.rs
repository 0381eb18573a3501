//! The `programs` and `vars` keys.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::forms::Many;
use super::hosts::{Hosts, Names};
use super::source::Fault;
use crate::measure::lines::Patterns;
use crate::metrics;
use crate::trial::{Program, Ready};
use crate::units::{Span, show_span, text_of};

const MAX_PROGRAMS: usize = 2000;
const OUR_VARIABLES: [&str; 5] = ["HOST", "SEED", "OUT", "TMP", "METRICS"];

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
    /// The exit statuses that are no failure (0).
    ok_status: Option<Many<u8>>,
    /// Patterns that find samples in its output.
    metrics: Option<Many<PatternSpec>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PatternSpec {
    /// A regular expression. Each named group is a metric, and one called `host` credits another host.
    #[serde(rename = "match")]
    pattern: String,
}

pub fn resolve(
    specs: &[ProgramSpec],
    has_modes: bool,
    hosts: &Hosts,
    duration: Duration,
) -> Result<Vec<Program>, Fault> {
    let mut programs = Vec::new();
    for (entry, program) in specs.iter().enumerate() {
        let path = format!("programs[{entry}]");
        program.check(&path, duration)?;
        let patterns = program.patterns(&path, has_modes)?;
        let ok_status = match &program.ok_status {
            Some(statuses) => statuses.0.iter().copied().map(i32::from).collect(),
            None => vec![0],
        };

        for host in hosts.group(&format!("{path}.host"), &program.host)? {
            programs.push(Program {
                entry,
                host,
                command: program.run.0.clone(),
                background: program.background,
                ready: program.ready.clone(),
                at: program.at.map(|at| at.0),
                timeout: program.timeout.map(|limit| limit.0),
                ok_status: ok_status.clone(),
                patterns: patterns.clone(),
            });
        }
        if programs.len() > MAX_PROGRAMS {
            return Fault::at(
                path,
                format!("a trial runs at most {MAX_PROGRAMS} programs"),
            );
        }
    }
    Ok(programs)
}

impl ProgramSpec {
    fn check(&self, path: &str, duration: Duration) -> Result<(), Fault> {
        let at = self.at.map_or(Duration::ZERO, |at| at.0);
        let outlasts_trial = self.timeout.is_some_and(|limit| at + limit.0 >= duration);

        if self.run.0.is_empty() {
            Fault::at(format!("{path}.run"), "the command is empty")
        } else if at >= duration {
            Fault::at(
                format!("{path}.at"),
                "this is not before the trial's end; raise `duration`, or move it",
            )
        } else if outlasts_trial && !self.background {
            let advice = format!(
                "the trial would end first, at {}; raise `duration`, or lower this",
                show_span(duration)
            );
            Fault::at(format!("{path}.timeout"), advice)
        } else {
            Ok(())
        }
    }

    fn patterns(&self, path: &str, has_game: bool) -> Result<Vec<String>, Fault> {
        let specs = self.metrics.iter().flat_map(|many| &many.0);
        let patterns: Vec<_> = specs.map(|spec| spec.pattern.clone()).collect();

        for (index, pattern) in patterns.iter().enumerate() {
            let path = format!("{path}.metrics[{index}].match");
            let compiled = Patterns::new(std::slice::from_ref(pattern))
                .map_err(|error| Fault::new(&path, error))?;

            if compiled.metrics().next().is_none() {
                return Fault::at(
                    path,
                    "name a group after its metric, as in `time=(?<rtt_ms>[0-9.]+)`",
                );
            } else if patterns[..index].contains(pattern) {
                return Fault::at(path, "this pattern is given twice; keep one");
            }
            for (name, _) in compiled.metrics() {
                metrics::check_users_name(name, has_game).map_err(|why| Fault::new(&path, why))?;
            }
        }
        Ok(patterns)
    }
}

/// The environment that `vars` gives programs.
pub fn environment(vars: &BTreeMap<String, Value>) -> Result<BTreeMap<String, String>, Fault> {
    let mut environment = BTreeMap::new();
    for (name, value) in vars {
        let path = format!("vars.{name}");
        let variable = name.to_uppercase().replace('-', "_");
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
