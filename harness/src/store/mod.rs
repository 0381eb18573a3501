//! The result folder. A trial is written beside its place and renamed into it, so it is there whole or not at all.

mod manifest;
mod merge;
mod tables;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::manifest::{Combination, Manifest, Shard, TrialId};
pub use self::merge::merge;
pub use self::tables::{KEY_COLUMNS, number_cell, text_cell, write_tables};
use crate::console::warn;
use crate::outcome::{Detail, Figures, Outcome, PairTable};

pub const FORMAT: u32 = 1;
pub const MANIFEST: &str = "manifest.json";
const TRIALS: &str = "trials";
const DRAFT: &str = ".draft-";
const FIGURES: &str = "trial.json";
const PAIRS: &str = "pairs.json";
const DETAIL: &str = "detail.json";

/// One attempt at a trial.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stored {
    pub number: usize,
    pub attempt: u32,
    pub combination: usize,
    pub repeat: u32,
    pub seed: u64,
    pub figures: Figures,
    /// The lengths of the trial's other files, by which a cut one is noticed without reading it.
    lengths: BTreeMap<String, u64>,
}

impl Stored {
    pub fn folder_name(&self) -> String {
        folder_name(self.number, self.attempt)
    }
}

fn folder_name(number: usize, attempt: u32) -> String {
    format!("{number:05}-{attempt}")
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    serde_json::from_slice(&bytes).with_context(|| format!("{} is damaged", path.display()))
}

/// Writes a file through a temporary one, so that a failure leaves the old one whole.
pub fn replace(path: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let draft = path.with_file_name(format!(
        "{DRAFT}{}",
        path.file_name().unwrap_or_default().display()
    ));
    let written = write(&draft).and_then(|()| Ok(fs::rename(&draft, path)?));
    if written.is_err() {
        let _ = fs::remove_file(&draft);
    }
    written.with_context(|| format!("cannot write {}", path.display()))
}

pub fn write_file(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    replace(path, |draft| Ok(fs::write(draft, content)?))
}

pub struct Folder {
    pub path: PathBuf,
    pub manifest: Manifest,
    /// Held while this process may write.
    _lock: Option<File>,
}

fn lock(path: &Path) -> Result<File> {
    let folder = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    match folder.try_lock() {
        Err(fs::TryLockError::WouldBlock) => {
            bail!(
                "{} is in use by another laglab; wait for it, or choose another --out",
                path.display()
            )
        }
        // Some network file systems have no locks.
        _ => Ok(folder),
    }
}

impl Folder {
    /// A folder of results, to read.
    pub fn open(path: &Path) -> Result<Self> {
        ensure!(
            path.join(MANIFEST).is_file(),
            "{} holds no laglab results: it has no {MANIFEST}",
            path.display()
        );
        Ok(Self {
            path: path.into(),
            manifest: Manifest::read(&path.join(MANIFEST))?,
            _lock: None,
        })
    }

    /// The same, to write to.
    pub fn open_locked(path: &Path) -> Result<Self> {
        let folder = Self::open(path)?;
        Ok(Self {
            _lock: Some(lock(path)?),
            ..folder
        })
    }

    /// A new folder under `results`, named for the scenario and the time.
    pub fn fresh_path(name: &str) -> Result<PathBuf> {
        let stem = format!(
            "{}-{}",
            crate::address::slug(name),
            jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S")
        );
        fs::create_dir_all("results")
            .context("cannot create the folder `results` here; give another with --out")?;
        for attempt in 1.. {
            let path = Path::new("results").join(if attempt == 1 {
                stem.clone()
            } else {
                format!("{stem}-{attempt}")
            });
            match fs::create_dir(&path) {
                Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
                made => {
                    return made.map(|()| path).context(
                        "cannot create a folder under `results`; give another with --out",
                    );
                }
            }
        }
        unreachable!("the attempts never run out")
    }

    /// Starts a run in an empty folder, or takes up the same run where it stopped.
    pub fn begin(path: &Path, manifest: &Manifest) -> Result<Self> {
        fs::create_dir_all(path).with_context(|| format!("cannot create {}", path.display()))?;
        let held = lock(path)?;
        if path.join(MANIFEST).exists() {
            let old = Manifest::read(&path.join(MANIFEST))?;
            let part = ((old.shard, old.only_trial) != (manifest.shard, manifest.only_trial))
                .then(|| "--shard or --trial".into());
            if let Some(difference) = old.differs_from(manifest).or(part) {
                bail!(
                    "{} holds a different run ({difference}); choose another --out",
                    path.display()
                );
            }
        } else {
            let foreign = fs::read_dir(path)?
                .flatten()
                .any(|entry| !entry.file_name().to_string_lossy().starts_with(DRAFT));
            ensure!(
                !foreign,
                "{} is not empty and holds no laglab run; choose another --out",
                path.display()
            );
            write_file(&path.join(MANIFEST), serde_json::to_vec_pretty(manifest)?)?;
        }
        let folder = Self {
            _lock: Some(held),
            ..Self::open(path)?
        };
        fs::create_dir_all(path.join(TRIALS))
            .with_context(|| format!("cannot write in {}", path.display()))?;
        folder.clear_wreckage()?;
        Ok(folder)
    }

    /// Takes back a run that never stored a trial, so that it leaves nothing.
    pub fn remove_if_unused(&self) {
        if fs::remove_dir(self.path.join(TRIALS)).is_ok()
            && fs::remove_file(self.path.join(MANIFEST)).is_ok()
        {
            let _ = fs::remove_dir(&self.path);
        }
    }

    /// Removes the drafts of a killed run. A damaged trial is set aside, and so counts as missing.
    fn clear_wreckage(&self) -> Result<()> {
        for entry in fs::read_dir(self.path.join(TRIALS))? {
            let (path, name) = entry.map(|entry| {
                (
                    entry.path(),
                    entry.file_name().to_string_lossy().into_owned(),
                )
            })?;
            if name.starts_with(DRAFT) {
                fs::remove_dir_all(&path)
                    .with_context(|| format!("cannot remove {}", path.display()))?;
            } else if is_trial(&name) && self.read_trial(&path).is_err() {
                let aside = path.with_file_name(format!(
                    "damaged-{name}-{}",
                    jiff::Timestamp::now().as_second()
                ));
                warn(format!(
                    "trial {name} is damaged; it is now {} and will be run again",
                    aside.display()
                ));
                fs::rename(&path, aside)?;
            }
        }
        Ok(())
    }

    fn read_trial(&self, path: &Path) -> Result<Stored> {
        let stored: Stored = read_json(&path.join(FIGURES))?;
        for (name, &length) in &stored.lengths {
            // Reports need only the JSON, so the other files may be cleared away.
            let is_whole = fs::metadata(path.join(name))
                .map_or(!name.ends_with(".json"), |file| file.len() == length);
            ensure!(is_whole, "{} is damaged", path.join(name).display());
        }
        let seed = self
            .manifest
            .combinations
            .get(stored.combination)
            .and_then(|it| it.seeds.get((stored.repeat as usize).checked_sub(1)?));
        ensure!(
            seed == Some(&stored.seed) && path.ends_with(stored.folder_name()),
            "{} belongs to another run",
            path.display()
        );
        Ok(stored)
    }

    /// Every attempt stored, in order.
    pub fn trials(&self) -> Result<Vec<Stored>> {
        let mut trials = Vec::new();
        for entry in fs::read_dir(self.path.join(TRIALS)).into_iter().flatten() {
            let entry = entry?;
            if is_trial(&entry.file_name().to_string_lossy()) {
                let advice = "a stored trial cannot be read; run the same command with the same --out to replace it";
                trials.push(self.read_trial(&entry.path()).context(advice)?);
            }
        }
        trials.sort_by_key(|stored| (stored.number, stored.attempt));
        Ok(trials)
    }

    pub fn trial_path(&self, stored: &Stored) -> PathBuf {
        self.path.join(TRIALS).join(stored.folder_name())
    }

    pub fn pairs(&self, stored: &Stored) -> Result<PairTable> {
        let path = self.trial_path(stored).join(PAIRS);
        let table: PairTable = read_json(&path)?;
        let hosts = table.rows.iter().flat_map(|row| {
            [row.from, row.to].into_iter().chain(
                row.final_via
                    .iter()
                    .chain(row.best.iter().map(|way| &way.via))
                    .flatten()
                    .copied(),
            )
        });
        let hosts = hosts.chain(table.by_host.iter().map(|row| row.host));
        ensure!(
            hosts
                .max()
                .is_none_or(|highest| highest < table.hosts.len()),
            "{} is damaged",
            path.display()
        );
        Ok(table)
    }

    pub fn detail(&self, stored: &Stored) -> Result<Detail> {
        read_json(&self.trial_path(stored).join(DETAIL))
    }

    pub fn draft(&self, number: usize, attempt: u32) -> Result<Draft> {
        let name = folder_name(number, attempt);
        let trials = std::path::absolute(self.path.join(TRIALS))?;
        let draft = Draft {
            path: trials.join(format!("{DRAFT}{name}")),
            place: trials.join(name),
            attempt,
        };
        fs::create_dir(&draft.path)
            .with_context(|| format!("cannot create {}", draft.path.display()))?;
        Ok(draft)
    }
}

fn is_trial(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_digit())
}

/// A trial's folder while it runs. Unless it is committed, it is removed.
pub struct Draft {
    path: PathBuf,
    place: PathBuf,
    attempt: u32,
}

impl Draft {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn commit(self, id: TrialId, seed: u64, outcome: &Outcome) -> Result<()> {
        let write = || {
            fs::write(self.path.join(PAIRS), serde_json::to_vec(&outcome.pairs)?)?;
            fs::write(self.path.join(DETAIL), serde_json::to_vec(&outcome.detail)?)?;
            tables::write_trial_files(&self.path, outcome)?;
            let mut lengths = BTreeMap::new();
            for entry in fs::read_dir(&self.path)? {
                let (name, file) =
                    entry.and_then(|entry| Ok((entry.file_name(), entry.metadata()?)))?;
                lengths.extend(
                    file.is_file()
                        .then(|| (name.to_string_lossy().into(), file.len())),
                );
            }
            let (
                TrialId {
                    number,
                    combination,
                    repeat,
                },
                figures,
            ) = (id, outcome.figures.clone());
            let stored = Stored {
                number,
                attempt: self.attempt,
                combination,
                repeat,
                seed,
                figures,
                lengths,
            };
            fs::write(self.path.join(FIGURES), serde_json::to_vec_pretty(&stored)?)?;
            anyhow::Ok(fs::rename(&self.path, &self.place)?)
        };
        write().with_context(|| {
            format!(
                "cannot store trial {} in {}",
                id.number,
                self.place.display()
            )
        })
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}
