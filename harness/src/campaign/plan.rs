//! Expands a scenario and its sweeps into combinations, each checked before anything starts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use laglab_node::{Entry, Mode, NodeId, NodeSet};

use serde_json::Value;

use super::inputs::{Inputs, Role};
use super::notes;
use super::request::{INTERVAL, Opened, Request};
use super::variants::Variant;
use crate::machine::MACHINE;
use crate::map::Map;
use crate::network::{Joined, Paths};
use crate::scenario::{self, MAX_TRIALS, Repeat, Scenario, Setting};
use crate::store::{self, Baseline, Combination, Looks, Manifest, TcpRecord, TrialId, VARIANT};
use crate::text::listed;
use crate::trial::Trial;
use crate::units::{millis, text_of};

const MAX_COMBINATIONS: usize = 20_000;
/// How much of each combination's first trial is kept for a replay.
const REPLAY: Duration = Duration::from_secs(30);
const REPLAYED_COMBINATIONS: usize = 2;

/// A report draws the first valid trial, which is hardly ever a later repeat than this.
const MAPPED_REPEATS: u32 = 3;

/// Keys, each with one value.
type Values = Vec<(String, Value)>;

/// What one combination changes in the scenario.
struct Choice {
    mode: Option<Mode>,
    variant: Option<Arc<Variant>>,
    values: Values,
}

impl Choice {
    fn apply_to(&self, base: &Arc<Scenario>) -> Result<Arc<Scenario>> {
        let Some(variant) = &self.variant else {
            return base.with(&self.values);
        };

        let mut source = base.source.clone();
        source.set_all(&self.values)?;
        variant.apply_to(&mut source)?;
        let scenario = base.with_source(source)?;
        ensure!(
            scenario.modes() == base.modes(),
            "{}: all variants have the same `game.modes`; set them outside `{}`",
            base.source.origin,
            variant.name
        );
        Ok(Arc::new(scenario))
    }
}

pub struct Plan {
    pub manifest: Manifest,

    pub(super) inputs: Inputs,
    base: Arc<Scenario>,
    /// For each of the manifest's combinations, what it sets in `base`.
    choices: Vec<Choice>,
}

impl Plan {
    pub fn new(request: &Request) -> Result<Self> {
        let Opened {
            source,
            files,
            sweep,
            variants,
            stored,
        } = request.open()?;
        let backend = request
            .backend
            .or(stored.as_ref().map(|manifest| manifest.backend))
            .unwrap_or_default();
        let base = Arc::new(Scenario::new(source, files.clone())?);

        let mut expansion = Expansion::default();
        for choice in choices_in(&base, &sweep, &variants)? {
            let scenario = choice.apply_to(&base)?;
            ensure!(
                scenario.spec.repeat == base.spec.repeat
                    || matches!(
                        (scenario.spec.repeat, base.spec.repeat),
                        (Repeat::Times(_), Repeat::Times(_))
                    ),
                "a `repeat` with `min` and `max` cannot be swept"
            );
            let trial = expansion.add(&scenario, choice)?;
            backend
                .accept(&trial, request.pcap)
                .and(check_joinable(&trial))
                .context(base.source.origin.clone())?;
            expansion.note(notes::on_network(&scenario, &trial));
            expansion.note(backend.caveats(&trial));
            expansion.note(notes::on_uncarried(&trial));
        }

        let own_name = Path::new(&base.source.origin)
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy();
        let mut manifest = Manifest {
            format: store::FORMAT,
            laglab: env!("CARGO_PKG_VERSION").into(),
            kernel: MACHINE.kernel.clone(),
            tcp: expansion.tcp_record(),
            created: jiff::Timestamp::now()
                .strftime("%Y-%m-%dT%H:%M:%S%.3fZ")
                .to_string(),
            run_ids: vec![Manifest::new_run_id()?],
            name: stored
                .as_ref()
                .map_or(own_name.into(), |manifest| manifest.name.clone()),
            backend,
            pcap: request.pcap,
            shard: None,
            only_trial: None,
            folder: std::path::absolute(files.folder())?,
            files: files.digests(),
            programs: expansion.inputs.digests(Role::Program),
            named_files: expansion.inputs.digests(Role::Named),
            hosts: expansion.hosts,
            uncarried_hosts: expansion.uncarried_hosts,
            notes: [expansion.idle_settings.unwrap_or_default(), expansion.notes].concat(),
            scenario: base.source.value.clone(),
            sweep,
            combinations: expansion.combinations,
            baseline: variants.first().map(|first| Baseline {
                key: VARIANT.into(),
                value: first.name.clone(),
            }),
            looks: None,
        };

        let stored_baseline = stored.as_ref().and_then(|it| it.baseline.clone());
        match &request.baseline {
            Some(given) => manifest.set_baseline(given)?,
            None => manifest.baseline = stored_baseline.or(manifest.baseline),
        }
        if let Repeat::UntilDecided { min, max } = base.spec.repeat {
            if manifest.baseline.is_none() {
                let message = "`min` and `max` need a comparison to decide; add `variants`, or give `--baseline KEY=VALUE`";
                return Err(base.source.explain(scenario::Fault::new("repeat", message)));
            }
            manifest.looks = Some(Looks::between(min, max));
        }

        manifest.notes.extend(unchecked_limits(&manifest));
        if let Some(stored) = &stored {
            manifest.notes.extend(check_repeatable(stored, &manifest)?);
        }
        Ok(Self {
            manifest,
            inputs: expansion.inputs,
            base,
            choices: expansion.choices,
        })
    }

    /// It is made anew each time, since thousands of copies of a large scenario would not fit in memory.
    pub fn scenario(&self, combination: usize) -> Result<Arc<Scenario>> {
        self.choices[combination].apply_to(&self.base)
    }

    pub fn trial(&self, id: TrialId) -> Result<Trial> {
        let combination = &self.manifest.combinations[id.combination];
        let mut trial = self
            .scenario(id.combination)?
            .trial(combination.mode, combination.seeds[id.repeat as usize - 1])?;
        if id.repeat <= MAPPED_REPEATS {
            trial.map = Map::of(&trial.layout);
        }

        let same_mode_before = self.manifest.combinations[..id.combination]
            .iter()
            .rev()
            .take_while(|other| other.mode == combination.mode);
        if let Some(game) = trial.game.as_mut().filter(|game| {
            game.overlay.is_none()
                && id.repeat == 1
                && same_mode_before.take(REPLAYED_COMBINATIONS).count() < REPLAYED_COMBINATIONS
        }) {
            for (_, part) in game.parts.iter_mut() {
                part.replay = REPLAY;
            }
        }
        Ok(trial)
    }
}

/// Gathers what the manifest needs from each combination in turn.
#[derive(Default)]
struct Expansion {
    combinations: Vec<Combination>,
    choices: Vec<Choice>,
    labels: BTreeSet<String>,
    trials: usize,
    /// The first combination's.
    hosts: Vec<String>,
    inputs: Inputs,
    uncarried_hosts: BTreeSet<String>,
    /// Those that are idle in every combination so far.
    idle_settings: Option<Vec<String>>,
    notes: Vec<String>,
    congestion_controls: BTreeSet<String>,
    tcp_buffer: u64,
}

impl Expansion {
    /// Returns the combination's first trial.
    fn add(&mut self, scenario: &Scenario, choice: Choice) -> Result<Trial> {
        self.trials += scenario.spec.repeat.most() as usize;
        ensure!(
            self.trials <= MAX_TRIALS,
            "the run is over the limit of {MAX_TRIALS} trials"
        );

        let trial = scenario.trial(choice.mode, scenario.seed_of(1))?;
        let combination = combination_of(scenario, &choice, &trial);
        let label = combination.label();
        ensure!(
            self.labels.insert(label.clone()),
            "`{label}` is in the sweep twice; list each value once"
        );

        if self.combinations.is_empty() {
            self.hosts = trial.hosts.clone();
        }
        self.combinations.push(combination);
        self.choices.push(choice);
        self.uncarried_hosts
            .extend(trial.uncarried_hosts().cloned());

        match &mut self.idle_settings {
            None => self.idle_settings = Some(scenario.idle_settings(&trial)),
            Some(idle) if idle.is_empty() => {}
            Some(idle) => {
                let here = scenario.idle_settings(&trial);
                idle.retain(|setting| here.contains(setting));
            }
        }

        scenario.for_each_input(|name, folder| self.inputs.add_declared(name, folder))?;
        self.inputs.add_named_by(&trial);
        for host in trial.hosts_with_programs() {
            self.congestion_controls
                .insert(trial.tcp[host].algorithm().to_owned());
        }
        if !self.congestion_controls.is_empty() {
            self.tcp_buffer = self.tcp_buffer.max(trial.tcp_buffer());
        }
        Ok(trial)
    }

    /// Keeps each once, however many combinations it holds for.
    fn note(&mut self, notes: impl IntoIterator<Item = String>) {
        for note in notes {
            if !self.notes.contains(&note) {
                self.notes.push(note);
            }
        }
    }

    fn tcp_record(&self) -> Option<TcpRecord> {
        (!self.congestion_controls.is_empty()).then(|| TcpRecord {
            congestion_control: listed(&self.congestion_controls),
            buffer_bytes: self.tcp_buffer,
            rmem_max: MACHINE.rmem_max,
            wmem_max: MACHINE.wmem_max,
        })
    }
}

/// Each mode, with each choice of the swept keys that it reads, in each variant.
fn choices_in(base: &Scenario, sweep: &[Setting], variants: &[Variant]) -> Result<Vec<Choice>> {
    let mut variants: Vec<_> = variants.iter().cloned().map(Arc::new).map(Some).collect();
    if variants.is_empty() {
        variants.push(None);
    }

    let interval_key = base.source.protocol_key(INTERVAL);
    let pointer = format!("/{}", interval_key.replace('.', "/"));
    let intervals = match base.source.value.pointer(&pointer) {
        Some(Value::Array(intervals)) => Some(Setting {
            key: interval_key,
            values: intervals.clone(),
        }),
        _ => None,
    };
    let axes: Vec<_> = sweep.iter().chain(&intervals).collect();
    let modes = if base.spec.has_modes() {
        base.modes().into_iter().map(Some).collect()
    } else {
        vec![None]
    };

    let size = axes
        .iter()
        .fold(modes.len() * variants.len(), |size, axis| {
            size.saturating_mul(axis.values.len())
        });
    ensure!(
        size <= MAX_COMBINATIONS,
        "the sweep has {size} combinations, over the limit of {MAX_COMBINATIONS}"
    );

    let mut choices = Vec::new();
    for mode in modes {
        for values in values_on(&axes, mode) {
            let in_variant = |variant: &Option<Arc<Variant>>| Choice {
                mode,
                variant: variant.clone(),
                values: values.clone(),
            };
            choices.extend(variants.iter().map(in_variant));
        }
    }
    Ok(choices)
}

fn unchecked_limits(manifest: &Manifest) -> Vec<String> {
    let is_run = |name: &String| {
        let mut modes = manifest.combinations.iter().filter_map(|it| it.mode);
        modes.any(|mode| mode.name() == name)
    };

    let limits = manifest.combinations[0].expect.iter();
    limits
        .filter(|(_, it)| {
            it.modes
                .as_ref()
                .is_some_and(|modes| !modes.iter().any(is_run))
        })
        .map(|(metric, _)| {
            format!(
                "the limits on `{metric}` are for modes that this run lacks, and are not checked"
            )
        })
        .collect()
}

/// A stored run's network must be what it was. Its programs may be a new build, and there is then a note of each.
fn check_repeatable(stored: &Manifest, now: &Manifest) -> Result<Vec<String>> {
    let changed = |old: &BTreeMap<String, String>, new: &BTreeMap<String, String>| {
        let differs = |name: &&String| new.get(*name).is_some_and(|digest| *digest != old[*name]);
        Vec::from_iter(old.keys().filter(differs).cloned())
    };

    if let Some(name) = changed(&stored.files, &now.files).first() {
        bail!("{name} has changed since that run, so its trials cannot be repeated");
    }
    let programs = [
        changed(&stored.programs, &now.programs),
        changed(&stored.named_files, &now.named_files),
    ];
    Ok(programs
        .concat()
        .iter()
        .map(|name| format!("{name} has changed since that run"))
        .collect())
}

fn combination_of(scenario: &Scenario, choice: &Choice, trial: &Trial) -> Combination {
    let spec = &scenario.spec;
    let angel = spec.protocol().filter(|_| choice.mode == Some(Mode::Angel));

    let interval_key = scenario.source.protocol_key(INTERVAL);
    let swept = choice.values.iter().filter(|(key, _)| *key != interval_key);
    let swept = swept.map(|(key, value)| (key.clone(), text_of(value)));
    let variant = choice
        .variant
        .iter()
        .map(|it| (VARIANT.to_owned(), it.name.clone()));

    // An entry may stand for several of the network's figures.
    let mut expect = spec.expect.clone();
    let mut of_network = BTreeMap::new();
    for watched in &trial.watched {
        expect.remove(&watched.key);
        expect.insert(watched.column.clone(), spec.expect[&watched.key].clone());
        of_network.insert(watched.column.clone(), watched.metric.clone());
    }

    Combination {
        mode: choice.mode,
        probe_interval_ms: angel.map(|game| millis(game.interval())),
        values: swept.chain(variant).collect(),
        seeds: (1..=spec.repeat.most())
            .map(|repeat| scenario.seed_of(repeat))
            .collect(),
        expect,
        of_network,
    }
}

/// Every choice of one value on each axis that the mode reads.
fn values_on(axes: &[&Setting], mode: Option<Mode>) -> impl Iterator<Item = Values> + use<> {
    let read = axes
        .iter()
        .filter(|axis| mode.is_none_or(|mode| scenario::reads(mode, &axis.key)));
    let widen = |choices: Vec<Values>, axis: &&Setting| {
        let with = |choice: &Values, value: &Value| {
            [choice.as_slice(), &[(axis.key.clone(), value.clone())]].concat()
        };
        choices
            .iter()
            .flat_map(|choice| axis.values.iter().map(|value| with(choice, value)))
            .collect()
    };
    read.fold(vec![Values::new()], widen).into_iter()
}

/// Players join through one another, over links that work both ways.
fn check_joinable(trial: &Trial) -> Result<()> {
    let Some(part) = trial.game.as_ref().map(|game| game.shared()) else {
        return Ok(());
    };
    let (members, layout) = (part.members, &trial.layout);
    let searches = matches!(part.entry, Entry::Search(_));

    let mut paths = Paths::new(layout);
    let mut works = |a: NodeId, b: NodeId| match paths.joined(layout, a.index(), b.index()) {
        Some(Joined::ByOwnLink) => layout
            .pair_links
            .link(a.index(), b.index())
            .is_some_and(|link| link.loss < 1.0),
        Some(Joined::ByRouters) => !searches,
        None => false,
    };

    let mut frontier: Vec<_> = members.iter().take(1).collect();
    let mut unreached = members - frontier.iter().copied().collect();
    while let Some(at) = frontier.pop() {
        let next: NodeSet = unreached
            .iter()
            .filter(|&other| works(at, other) && works(other, at))
            .collect();
        unreached = unreached - next;
        frontier.extend(next);
    }
    match unreached.iter().next().zip(members.iter().next()) {
        Some((cut_off, first)) => {
            let [cut_off, first] = [cut_off, first].map(|id| &trial.hosts[id.index()]);
            ensure!(
                !searches || layout.routers().is_empty(),
                "`join: pure` searches by broadcast, which routers do not pass on, so `{cut_off}` would never find `{first}`; remove it"
            );
            bail!(
                "no chain of two-way links joins `{cut_off}` to `{first}`, so the game cannot start; add a link or `default_link`, and cut it with an event at 0s if need be"
            )
        }
        None => Ok(()),
    }
}
