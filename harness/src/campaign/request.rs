//! Joins a scenario with the command line's settings, and finds which keys are swept.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::variants::{self, Variant};
use crate::backend::Backend;
use crate::data::Files;
use crate::scenario::{self, Setting, Source};
use crate::store::{self, Manifest};

pub(super) const INTERVAL: &str = "probe_interval";
/// These keys of the modes take a list themselves.
const LISTS: [&str; 2] = ["modes", INTERVAL];

/// What the user asked to run.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// A scenario file, a shipped scenario's name, or a result folder's `manifest.json`.
    pub scenario: String,
    pub settings: Vec<Setting>,
    /// Those whose keys lie under `game` or `overlay`, whichever the scenario has.
    pub protocol_settings: Vec<Setting>,
    pub backend: Option<Backend>,
    pub pcap: bool,
    pub baseline: Option<Setting>,
}

/// A scenario with its single values set.
pub struct Opened {
    pub source: Source,
    pub files: Arc<Files>,
    /// The keys that are set for each combination.
    pub sweep: Vec<Setting>,
    pub variants: Vec<Variant>,
    /// The run that it was taken from.
    pub(super) stored: Option<Manifest>,
}

impl Request {
    pub fn open(&self) -> Result<Opened> {
        let path = Path::new(&self.scenario);
        let stored = path
            .file_name()
            .is_some_and(|name| name == store::MANIFEST)
            .then(|| Manifest::read(path))
            .transpose()?;
        let (mut source, files) = match &stored {
            Some(manifest) => (
                Source::from_value(self.scenario.clone(), manifest.scenario.clone()),
                Files::new(manifest.folder.clone()),
            ),
            None => scenario::open(&self.scenario)?,
        };
        let written = source
            .typed::<scenario::Spec>()
            .map_err(|fault| source.explain(fault))?
            .sweep;
        let written = written.into_iter().map(|(key, values)| Setting {
            key,
            values: values.0,
        });
        let written = stored
            .iter()
            .flat_map(|manifest| manifest.sweep.clone())
            .chain(written);
        source.remove("sweep");

        let of_protocol = Vec::from_iter(self.protocol_settings.iter().map(|it| Setting {
            key: source.protocol_key(&it.key),
            values: it.values.clone(),
        }));
        let is_for_variant = |it: &Setting| it.key.to_lowercase().starts_with("variants.");
        let (for_variants, given): (Vec<_>, Vec<_>) = self
            .settings
            .iter()
            .cloned()
            .chain(of_protocol)
            .partition(is_for_variant);
        for Setting { key, values } in for_variants {
            ensure!(
                values.len() == 1,
                "`{key}` can have only one value; add a variant for each other"
            );
            source.set(&key, values[0].clone())?;
        }
        let variants = variants::read(&mut source)?;

        let mut settings = merge(&source, written.collect(), &given)?;
        check_apart(&source, &variants, &settings)?;
        let lists = LISTS.map(|key| source.protocol_key(key));
        for listed in settings.extract_if(.., |setting| lists.contains(&setting.key)) {
            source.set(&listed.key, listed.values.into())?;
        }
        // A pair that is not listed starts from the default link, so it must wait for that link's swept values.
        let default_is_swept = settings
            .iter()
            .any(|it| it.values.len() > 1 && it.key.starts_with("default_link"));
        let is_fixed = |it: &mut Setting| {
            it.values.len() == 1 && !(default_is_swept && it.key.starts_with("links"))
        };
        let fixed: Vec<_> = settings
            .extract_if(.., is_fixed)
            .map(|it| (it.key, it.values[0].clone()))
            .collect();
        source.set_all(&fixed)?;
        Ok(Opened {
            source,
            files: Arc::new(files),
            sweep: settings,
            variants,
            stored,
        })
    }
}

/// The file's sweeps, less those that the command line replaces, and then the command line's. Keys are compared by what
/// they reach, however they are spelt.
fn merge(source: &Source, written: Vec<Setting>, given: &[Setting]) -> Result<Vec<Setting>> {
    let mut trial_copy = source.clone();
    let mut merged = Vec::<(String, bool, Setting)>::new();
    let all = written
        .into_iter()
        .map(|it| (false, it))
        .chain(given.iter().map(|it| (true, it.clone())));
    for (is_given, Setting { key, values }) in all {
        let path = trial_copy.set(&key, values[0].clone())?;
        ensure!(
            !path.starts_with("sweep"),
            "`{key}`: to sweep a key, give it several values, as in `--set KEY=A,B`"
        );
        ensure!(
            !path.starts_with("game.") || source.value.get("game").is_some(),
            "`{key}` is for the sample game, and {} has no `game`",
            source.origin
        );
        let reach = reach_of(&path);
        merged.retain(|(other, other_is_given, _)| {
            *other_is_given || !is_given || !other.starts_with(&reach)
        });
        if let Some((.., other)) = merged.iter().find(|it| overlap(&it.0, &reach)) {
            bail!(
                "`{}` and `{key}` set the same thing twice; keep one",
                other.key
            );
        }
        // An entry of a list keeps the name that the user gave it.
        let key = match key.split_once(['.', '[']).zip(path.split_once('[')) {
            Some(((first, _), (list, _))) if !list.contains('.') => key.replacen(first, list, 1),
            _ => path,
        };
        merged.push((reach, is_given, Setting { key, values }));
    }
    Ok(merged.into_iter().map(|it| it.2).collect())
}

/// What a path sets, in a form that begins with that of all that holds it.
fn reach_of(path: &str) -> String {
    let path = path
        .strip_suffix(".rtt")
        .map_or(path.to_owned(), |link| format!("{link}.delay"));
    path.replace('[', ".") + "."
}

fn overlap(reach: &str, other: &str) -> bool {
    reach.starts_with(other) || other.starts_with(reach)
}

/// A variant would undo what is swept or given on the command line.
fn check_apart(source: &Source, variants: &[Variant], settings: &[Setting]) -> Result<()> {
    for variant in variants {
        let mut copy = source.clone();
        let own = variant.apply_to(&mut copy)?;

        for Setting { key, values } in settings {
            let reach = reach_of(&copy.set(key, values[0].clone())?);
            ensure!(
                !own.iter().any(|path| overlap(&reach_of(path), &reach)),
                "`{key}` is also set by the variant `{0}`; change that one, as in `--set variants.{0}.{key}=VALUE`",
                variant.name
            );
        }
    }
    Ok(())
}
