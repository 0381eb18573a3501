//! A result folder: one run's manifest and its trials.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::trial::{self, Draft, Scrutiny, Stored};
use super::{DRAFT, MANIFEST, Manifest, TRIALS, write_file};
use crate::console::warn;
use crate::outcome::{Detail, NetworkTables, PairTable};
use crate::parallel;

pub struct Folder {
    pub path: PathBuf,
    pub manifest: Manifest,
    /// The folder itself, locked, while this process may write to it.
    lock: Option<File>,
}

fn lock(path: &Path) -> Result<File> {
    let folder = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    match folder.try_lock() {
        Err(fs::TryLockError::WouldBlock) => bail!(
            "{} is in use by another laglab; wait for it, or choose another --out",
            path.display()
        ),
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
            lock: None,
        })
    }

    /// The same, to write to.
    pub fn open_locked(path: &Path) -> Result<Self> {
        let folder = Self::open(path)?;
        Ok(Self {
            lock: Some(lock(path)?),
            ..folder
        })
    }

    /// A new folder under `results`, named for the scenario and the time.
    pub fn fresh_path(name: &str) -> Result<PathBuf> {
        let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
        let stem = format!("results/{}-{time}", crate::address::slug(name));
        fs::create_dir_all("results")
            .context("cannot create the folder `results` here; give another with --out")?;

        let mut path = stem.clone();
        let mut number = 1;
        while let Err(error) = fs::create_dir(&path) {
            if error.kind() != ErrorKind::AlreadyExists {
                return Err(error)
                    .context("cannot create a folder under `results`; give another with --out");
            }
            number += 1;
            path = format!("{stem}-{number}");
        }
        Ok(path.into())
    }

    /// Starts a run in an empty folder, or takes up the same run where it stopped.
    pub fn begin(path: &Path, manifest: &Manifest) -> Result<Self> {
        fs::create_dir_all(path).with_context(|| format!("cannot create {}", path.display()))?;
        let held = lock(path)?;

        if path.join(MANIFEST).exists() {
            check_same_run(path, manifest)?;
        } else {
            let is_foreign =
                |entry: fs::DirEntry| !entry.file_name().to_string_lossy().starts_with(DRAFT);
            ensure!(
                !fs::read_dir(path)?.flatten().any(is_foreign),
                "{} is not empty and holds no laglab run; choose another --out",
                path.display()
            );
            write_manifest(path, manifest)?;
        }

        let folder = Self {
            lock: Some(held),
            ..Self::open(path)?
        };
        fs::create_dir_all(path.join(TRIALS))
            .with_context(|| format!("cannot write in {}", path.display()))?;
        folder.clear_wreckage()?;
        Ok(folder)
    }

    /// Fails if the folder has been removed or emptied, since another run may now be at its path.
    pub fn check_still_ours(&self) -> Result<()> {
        let Some(lock) = &self.lock else {
            return Ok(());
        };
        let ours = lock.metadata()?;
        let is_ours = |found: fs::Metadata| (found.dev(), found.ino()) == (ours.dev(), ours.ino());

        ensure!(
            self.path.metadata().is_ok_and(is_ours) && self.path.join(MANIFEST).exists(),
            "{} was removed while this run was writing to it",
            self.path.display()
        );
        Ok(())
    }

    /// Lets the folder hold the trials of a run that is being merged into it.
    pub(super) fn adopt(&mut self, other: &Manifest) -> Result<()> {
        for id in &other.run_ids {
            if !self.manifest.run_ids.contains(id) {
                self.manifest.run_ids.push(id.clone());
            }
        }
        write_manifest(&self.path, &self.manifest)
    }

    /// Takes back a run that never stored a trial, so that it leaves nothing.
    pub fn remove_if_unused(&self) {
        if self.check_still_ours().is_ok()
            && fs::remove_dir(self.path.join(TRIALS)).is_ok()
            && fs::remove_file(self.path.join(MANIFEST)).is_ok()
        {
            let _ = fs::remove_dir(&self.path);
        }
    }

    /// Removes the drafts of a killed run. A damaged trial is set aside, and so counts as missing.
    fn clear_wreckage(&self) -> Result<()> {
        for entry in fs::read_dir(self.path.join(TRIALS))? {
            let path = entry?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy();

            if name.starts_with(DRAFT) {
                trial::remove_draft(&path)
                    .with_context(|| format!("cannot remove {}", path.display()))?;
            } else if is_trial(&name)
                && let Err(error) = Stored::read(&path, &self.manifest, Scrutiny::Content)
            {
                let now = jiff::Timestamp::now().as_millisecond();
                let aside = path.with_file_name(format!("damaged-{name}-{now}"));
                warn(format!(
                    "{error}; trial {name} is now {} and will be run again",
                    aside.display()
                ));
                fs::rename(&path, aside)?;
            }
        }
        Ok(())
    }

    /// Every attempt stored, in order.
    pub fn trials(&self) -> Result<Vec<Stored>> {
        let mut paths = Vec::new();
        for entry in fs::read_dir(self.path.join(TRIALS)).into_iter().flatten() {
            let entry = entry?;
            if is_trial(&entry.file_name().to_string_lossy()) {
                paths.push(entry.path());
            }
        }

        let read = parallel::map(&paths, |path| {
            Stored::read(path, &self.manifest, Scrutiny::Length)
        });
        let mut trials: Vec<_> = read
            .into_iter()
            .collect::<Result<_>>()
            .context(REPLACE_ADVICE)?;
        trials.sort_by_key(|stored| (stored.number, stored.attempt));
        Ok(trials)
    }

    pub fn trial_path(&self, stored: &Stored) -> PathBuf {
        self.path.join(TRIALS).join(stored.folder_name())
    }

    pub fn pairs(&self, stored: &Stored) -> Result<PairTable> {
        stored
            .pairs(&self.trial_path(stored))
            .context(REPLACE_ADVICE)
    }

    pub fn detail(&self, stored: &Stored) -> Result<Detail> {
        stored
            .detail(&self.trial_path(stored))
            .context(REPLACE_ADVICE)
    }

    pub fn network(&self, stored: &Stored) -> Result<NetworkTables> {
        stored
            .network(&self.trial_path(stored), self.manifest.format)
            .context(REPLACE_ADVICE)
    }

    /// Adds the repeats of the next look to the trials that belong here.
    pub fn go_on_to_next_look(&mut self) -> Result<()> {
        self.check_still_ours()?;
        if let Some(looks) = &mut self.manifest.looks {
            looks.go_on();
        }
        write_manifest(&self.path, &self.manifest)
    }

    pub fn draft(&self, number: usize, attempt: u32) -> Result<Draft<'_>> {
        self.check_still_ours()?;
        let trials = std::path::absolute(self.path.join(TRIALS))?;
        Draft::create(self, &trials, number, attempt)
    }
}

const REPLACE_ADVICE: &str =
    "a stored trial cannot be read; run the same command with the same --out to replace it";

fn is_trial(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_digit())
}

fn write_manifest(folder: &Path, manifest: &Manifest) -> Result<()> {
    write_file(&folder.join(MANIFEST), serde_json::to_vec_pretty(manifest)?)
}

fn check_same_run(path: &Path, manifest: &Manifest) -> Result<()> {
    let stored = Manifest::read(&path.join(MANIFEST))?;
    let is_other_part = stored.shard != manifest.shard || stored.only_trial != manifest.only_trial;
    let other_part = is_other_part.then(|| "--shard or --trial".into());

    if let Some(difference) = stored.differs_from(manifest).or(other_part) {
        bail!(
            "{} holds a different run ({difference}); choose another --out",
            path.display()
        );
    }
    if let Some(difference) = stored.kernel_difference(manifest) {
        warn(format!(
            "note: the trials in {} had another {difference}",
            path.display()
        ));
    }
    Ok(())
}
