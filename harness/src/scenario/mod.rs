//! From a scenario's YAML to a [`Trial`] that a back end can run.

mod expect;
mod forms;
mod game;
mod hosts;
mod lineup;
mod link_spec;
mod nat_spec;
mod presets;
mod programs;
mod radio;
mod repeat;
pub mod shipped;
mod source;
mod spec;
mod sweep;
mod tcp;
mod traffic;
mod watched;
mod wiring;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use laglab_node::Mode;

pub use self::expect::{Expectation, Over};
pub use self::game::reads;

pub use self::repeat::Repeat;
pub use self::source::{Fault, Source, parse_value};
pub use self::spec::Spec;
pub use self::sweep::Setting;
use self::wiring::Wiring;
pub use self::wiring::live::LiveWiring;
use crate::address::GAME_PORT;
use crate::data::matrix::Matrix;
use crate::data::{Files, read_text};
use crate::network::Watchlist;
use crate::text::suggest;
use crate::traffic::Stream;
use crate::trial::{Event, Origin, Trial};
use crate::units::text_of;

const MAX_SCENARIO_BYTES: u64 = 16 << 20;
const USUAL_DURATION: Duration = Duration::from_secs(10);
pub const MAX_TRIALS: usize = 1_000_000;

/// Reads a file, or else the shipped scenario of that name, which `shipped:NAME` always means.
/// Also returns the folder that its paths start from.
pub fn open(name: &str) -> Result<(Source, Files)> {
    let path = Path::new(name);
    let short_name = name.trim_start_matches("shipped:");
    if let Some(text) = shipped::text_of(short_name).filter(|_| !path.is_file()) {
        return Ok((
            Source::parse(short_name.to_lowercase(), text)?,
            Files::new(".".into()),
        ));
    } else if !path.exists() {
        let advice = suggest(name, shipped::SHIPPED.iter().map(|(name, _)| *name));
        bail!("there is no file or shipped scenario called `{name}`; {advice}");
    }
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    Ok((
        Source::parse(name.to_owned(), &read_text(path, MAX_SCENARIO_BYTES)?)?,
        Files::new(folder.into()),
    ))
}

/// As `between: [a,b], loss: 5%`.
pub fn describe_event(written: &serde_json::Value) -> String {
    let keys = written.as_object().into_iter().flatten();
    let described: Vec<_> = keys
        .filter(|(key, _)| *key != "at")
        .map(|(key, value)| format!("{key}: {}", text_of(value).replace('"', "")))
        .collect();
    described.join(", ")
}

/// A scenario whose keys have been checked.
pub struct Scenario {
    pub source: Source,
    pub spec: Spec,
    files: Arc<Files>,
}

impl Scenario {
    pub fn new(source: Source, files: Arc<Files>) -> Result<Self> {
        let spec = source.typed().map_err(|fault| source.explain(fault))?;
        let scenario = Self {
            source,
            spec,
            files,
        };
        scenario
            .check()
            .map_err(|fault| scenario.source.explain(fault))?;
        Ok(scenario)
    }

    /// The same with another source.
    pub fn with_source(&self, source: Source) -> Result<Self> {
        Self::new(source, self.files.clone())
    }

    /// The same with these keys set.
    pub fn with(self: &Arc<Self>, settings: &[(String, serde_json::Value)]) -> Result<Arc<Self>> {
        if settings.is_empty() {
            return Ok(self.clone());
        }
        let mut source = self.source.clone();
        source.set_all(settings)?;
        Self::new(source, self.files.clone()).map(Arc::new)
    }

    fn check(&self) -> Result<(), Fault> {
        if self.duration().is_zero() {
            return Fault::at("duration", "a trial needs some time, such as `10s`");
        } else if self
            .spec
            .measure_from
            .is_some_and(|from| from.0 >= self.duration())
        {
            return Fault::at(
                "measure_from",
                "this is not before the trial's end; lower it, or raise `duration`",
            );
        }
        if self.spec.overlay.is_some() && self.spec.game.is_some() {
            return Fault::at(
                "overlay",
                "the modes carry either your programs or the sample game; remove `game` or `overlay`",
            );
        }
        let modes = self.modes();
        if let Some((_, twice)) = modes
            .iter()
            .enumerate()
            .find(|(place, mode)| modes[..*place].contains(mode))
        {
            return Fault::at(
                self.source.protocol_key("modes"),
                format!("`{twice}` is listed twice; keep one"),
            );
        }
        for (metric, expectation) in &self.spec.expect {
            let could_be_users = !self.spec.programs.is_empty()
                && crate::metrics::check_users_name(metric, self.spec.has_modes()).is_ok();
            expectation.check(metric, could_be_users)?;
        }
        Ok(())
    }

    pub fn duration(&self) -> Duration {
        let ends = self.spec.traffic.iter().filter_map(|entry| entry.end());
        let given = self.spec.duration.map(|span| span.0);
        given.unwrap_or_else(|| ends.fold(USUAL_DURATION, Duration::max))
    }

    /// Repeats count from 1. Two runs with different seeds share no trial. It stays small enough for any spreadsheet.
    pub fn seed_of(&self, repeat: u32) -> u64 {
        laglab_node::derive_seed(self.spec.seed.unwrap_or(1), "repeat", repeat.into()) >> 24
    }

    pub fn modes(&self) -> Vec<Mode> {
        self.spec
            .protocol()
            .map(|game| game.modes())
            .unwrap_or_default()
    }

    pub fn matrix(&self) -> Option<Arc<Matrix>> {
        lineup::load_matrix(self.spec.matrix.as_ref()?, &self.files).ok()
    }

    /// What the user should know of how its data files were read.
    pub fn remarks_on_files(&self) -> Vec<String> {
        self.files.remarks()
    }

    /// Without a mode, the trial has no game.
    pub fn trial(&self, mode: Option<Mode>, seed: u64) -> Result<Trial> {
        self.resolve(mode, seed)
            .map_err(|fault| self.source.explain(fault))
    }

    /// Calls `visit` with each of `inputs` and the folder that it starts from, and gives an error its place.
    pub fn for_each_input(&self, mut visit: impl FnMut(&str, &Path) -> Result<()>) -> Result<()> {
        let names = self.spec.inputs.iter().flat_map(|many| &many.0);
        for (index, name) in names.enumerate() {
            visit(name, self.files.folder()).map_err(|error| {
                self.source
                    .explain(Fault::new(format!("inputs[{index}]"), error))
            })?;
        }
        Ok(())
    }

    /// The settings that do nothing in one of its trials.
    pub fn idle_settings(&self, trial: &Trial) -> Vec<String> {
        let mut idle = wiring::idle::idle_settings(&trial.layout);

        let has_failures = self.spec.events.iter().any(|event| event.down.is_some());
        if self.spec.reroute_after.is_some() && !has_failures {
            idle.push("`reroute_after` does nothing without a `down` event".into());
        }

        let for_programs = [
            ("tcp", self.spec.tcp.is_some()),
            ("inputs", self.spec.inputs.is_some()),
            ("vars", !self.spec.vars.is_empty()),
        ];
        for (key, is_set) in for_programs {
            if is_set && trial.is_game_only() {
                idle.push(format!("`{key}` does nothing without `programs`"));
            }
        }

        for (index, entry) in self.spec.traffic.iter().enumerate() {
            if entry.end().is_some_and(|end| end > trial.duration) {
                idle.push(format!("traffic[{index}] is cut short by `duration`"));
            }
        }

        idle.extend(
            trial
                .traffic
                .iter()
                .filter_map(|it| traffic::note_on_nats(it, &trial.layout)),
        );
        for stream in trial
            .traffic
            .iter()
            .filter(|it| it.planned(trial.duration).is_empty())
        {
            idle.push(format!(
                "the traffic {} sends too few datagrams to have a rate; raise `udp`, or lower `size`",
                stream.service().name(&trial.hosts)
            ));
        }

        for (metric, expected) in &self.spec.expect {
            if expected.compare == Some(false)
                && (expected.matters.is_some() || expected.better.is_some())
            {
                idle.push(format!(
                    "expect.{metric}: `matters` and `better` do nothing with `compare: false`"
                ));
            }
        }
        idle
    }

    /// In order of time, each with its keys as they were written.
    fn events(&self) -> Vec<Event> {
        let written = self.source.value["events"].as_array().into_iter().flatten();
        let mut events: Vec<_> = self
            .spec
            .events
            .iter()
            .zip(written)
            .map(|(spec, written)| Event {
                at: spec.at.0,
                label: describe_event(written),
                is_live: false,
            })
            .collect();
        events.sort_by_key(|event| event.at);
        events
    }

    fn resolve(&self, mode: Option<Mode>, seed: u64) -> Result<Trial, Fault> {
        let (spec, duration) = (&self.spec, self.duration());
        let hosts = lineup::hosts_of(spec, &self.source.value, &self.files, seed)?;
        let Wiring {
            mut layout,
            lives,
            trace_names,
            assumptions,
            ..
        } = Wiring::new(spec, &hosts, self.files.clone(), duration, seed)?;
        layout.radio = spec
            .radio
            .as_ref()
            .map(|radio| radio.resolve(&hosts, &self.files, seed, duration))
            .transpose()?;
        let game = match (mode, &spec.game, &spec.overlay) {
            (Some(mode), Some(game), _) => {
                Some(game.resolve(mode, &hosts, &layout, seed, duration)?)
            }
            (Some(mode), _, Some(overlay)) => {
                Some(overlay.resolve(mode, &hosts, &layout, seed, duration)?)
            }
            _ => None,
        };

        let traffic = traffic::resolve(&spec.traffic, &hosts, duration, seed)?;
        let measure_from = spec.measure_from.map(|span| span.0).unwrap_or_default();
        let mut watchlist = Watchlist {
            measure_from,
            services: traffic.iter().map(Stream::service).collect(),
            planned: Vec::from_iter(
                traffic
                    .iter()
                    .map(|it| (it.service(), it.planned(duration))),
            ),
            game_port: (spec.game.is_some() && game.is_some()).then_some(GAME_PORT),
            ..Watchlist::default()
        };

        let mut trial = Trial {
            game,
            traffic,
            origin: None,
            watched: watched::resolve(spec, &layout, &mut watchlist)?,
            watchlist,
            programs: programs::resolve(&spec.programs, spec.has_modes(), &hosts, duration)?,
            environment: programs::environment(&spec.vars)?,
            tcp: tcp::resolve(spec.tcp.as_ref().map_or(&[], |many| &many.0), &hosts)?,
            hosts: hosts.names,
            layout,
            trace_names,
            assumptions,
            map: None,
            lives,
            duration,
            measure_from,
            tolerance: spec.tolerance.map(|span| span.0),
            expected: spec.expect.keys().cloned().collect(),
            counts: spec
                .expect
                .iter()
                .filter(|(_, it)| it.is_count())
                .map(|(metric, _)| metric.clone())
                .collect(),
            events: self.events(),
            seed,
        };

        trial.watchlist.bare = trial.bare_watch();
        trial.watchlist.is_game_only = trial.is_game_only();
        if !trial.is_game_only() {
            trial.watchlist.follows_idle_links = true;
            trial.origin = Some(Origin {
                scenario: self.source.value.to_string(),
                folder: self.files.folder().into(),
            });
        }
        Ok(trial)
    }
}
