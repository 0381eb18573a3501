//! One attempt's folder. It is written beside its place and renamed into it, so it is there whole or not at all.

mod format1;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{DRAFT, Folder, Manifest, TrialId, logs, parse_json, read_file, read_json};
use crate::outcome::{Detail, Figures, NetworkTables, Outcome, PairRow, PairTable};

pub(super) const FIGURES: &str = "trial.json";
pub(super) const PAIRS: &str = "pairs.json";
const DETAIL: &str = "detail.json";
const NETWORK: &str = "network.json";
const CHECKSUMS: &str = "checksums.json";

/// One attempt at a trial.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stored {
    /// One of the manifest's `run_ids`. Format 1 has none.
    pub run_id: Option<String>,
    pub number: usize,
    pub attempt: u32,
    pub combination: usize,
    pub repeat: u32,
    pub seed: u64,
    pub figures: Figures,
    /// Of each file that laglab wrote in the folder.
    #[serde(skip)]
    pub(super) checksums: BTreeMap<String, Checksum>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Checksum {
    pub length: u64,
    /// Format 1 has only lengths.
    pub blake3: Option<String>,
}

impl Checksum {
    fn of(bytes: &[u8]) -> Self {
        Self {
            length: bytes.len() as u64,
            blake3: Some(crate::data::digest_text(blake3::hash(bytes))),
        }
    }
}

/// How closely to look at the files that are not needed yet.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scrutiny {
    Length,
    Content,
}

fn folder_name(number: usize, attempt: u32) -> String {
    format!("{number:05}-{attempt}")
}

impl Stored {
    pub fn new(id: TrialId, attempt: u32, seed: u64, figures: Figures) -> Self {
        Self {
            run_id: None,
            number: id.number,
            attempt,
            combination: id.combination,
            repeat: id.repeat,
            seed,
            figures,
            checksums: BTreeMap::new(),
        }
    }

    pub fn folder_name(&self) -> String {
        folder_name(self.number, self.attempt)
    }

    pub(super) fn read(path: &Path, manifest: &Manifest, scrutiny: Scrutiny) -> Result<Self> {
        let stored = match manifest.format {
            1 => format1::read_trial(path)?,
            _ => Self::read_current(path)?,
        };

        for (name, checksum) in &stored.checksums {
            let file = path.join(name);
            // Reports need only the JSON, so the other files may be cleared away.
            if !name.ends_with(".json") && !file.exists() {
                continue;
            }
            let has_its_length = file
                .metadata()
                .is_ok_and(|found| found.len() == checksum.length);
            ensure!(has_its_length, "{} is damaged", file.display());
            if scrutiny == Scrutiny::Content {
                read_checked(path, name, &stored.checksums)?;
            }
        }

        ensure!(
            stored.belongs_to(manifest) && path.ends_with(stored.folder_name()),
            "{} belongs to another run",
            path.display()
        );
        Ok(stored)
    }

    fn read_current(path: &Path) -> Result<Self> {
        let checksums = read_json(&path.join(CHECKSUMS))?;
        let bytes = read_checked(path, FIGURES, &checksums)?;
        Ok(Self {
            checksums,
            ..parse_json(&path.join(FIGURES), &bytes)?
        })
    }

    fn belongs_to(&self, manifest: &Manifest) -> bool {
        let seeds = manifest
            .combinations
            .get(self.combination)
            .map(|it| &it.seeds);
        let seed = seeds.and_then(|seeds| seeds.get((self.repeat as usize).checked_sub(1)?));
        let is_of_run = self
            .run_id
            .as_ref()
            .is_none_or(|id| manifest.run_ids.contains(id));
        is_of_run && seed == Some(&self.seed)
    }

    fn read_part<T: DeserializeOwned>(&self, path: &Path, name: &str) -> Result<T> {
        parse_json(
            &path.join(name),
            &read_checked(path, name, &self.checksums)?,
        )
    }

    pub(super) fn detail(&self, path: &Path) -> Result<Detail> {
        self.read_part(path, DETAIL)
    }

    pub(super) fn network(&self, path: &Path, format: u32) -> Result<NetworkTables> {
        match format {
            1 => Ok(format1::network(self.read_part(path, DETAIL)?)),
            _ => self.read_part(path, NETWORK),
        }
    }

    pub(super) fn pairs(&self, path: &Path) -> Result<PairTable> {
        let table: PairTable = self.read_part(path, PAIRS)?;

        let has_known_hosts = |row: &PairRow| {
            let ways = row
                .final_via
                .iter()
                .chain(row.best.iter().map(|way| &way.via));
            let mut hosts = ways.flatten().chain([&row.from, &row.to]);
            hosts.all(|&host| host < table.hosts.len())
        };

        ensure!(
            table.rows.iter().all(has_known_hosts),
            "{} is damaged",
            path.join(PAIRS).display()
        );
        Ok(table)
    }
}

fn read_checked(
    folder: &Path,
    name: &str,
    checksums: &BTreeMap<String, Checksum>,
) -> Result<Vec<u8>> {
    let path = folder.join(name);
    let bytes = read_file(&path)?;

    let is_whole = checksums
        .get(name)
        .is_some_and(|expected| expected.blake3.is_none() || *expected == Checksum::of(&bytes));
    ensure!(is_whole, "{} is damaged", path.display());
    Ok(bytes)
}

/// Judges the timing of attempts, which are in order, by another tolerance. Several attempts at one trial may then
/// stand, and only the first counts, as it would have in a run with that tolerance.
pub fn judge_again(trials: &mut [Stored], tolerance: Duration) {
    let mut settled = BTreeSet::new();
    for stored in trials {
        let figures = &mut stored.figures;
        figures.judge_timing(Some(tolerance));

        if figures.is_final() && !settled.insert(stored.number) {
            let fault = "an earlier attempt at this trial counts in its place";
            figures.timing_faults.push(fault.into());
        }
    }
}

/// A trial's folder while it runs. Unless it is committed, it is removed.
pub struct Draft<'a> {
    folder: &'a Folder,
    path: PathBuf,
    place: PathBuf,
    attempt: u32,
}

impl<'a> Draft<'a> {
    /// Its name has the run's id, so that it is never the draft of a run that comes to have the same folder.
    pub(super) fn create(
        folder: &'a Folder,
        trials: &Path,
        number: usize,
        attempt: u32,
    ) -> Result<Self> {
        let name = folder_name(number, attempt);
        let run_id = folder.manifest.run_ids.first().map_or("", String::as_str);
        let path = trials.join(format!("{DRAFT}{name}-{run_id}"));
        fs::create_dir(&path).with_context(|| format!("cannot create {}", path.display()))?;

        Ok(Self {
            folder,
            path,
            place: trials.join(name),
            attempt,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn commit(self, id: TrialId, seed: u64, outcome: &Outcome) -> Result<()> {
        let stored = Stored {
            run_id: self.folder.manifest.run_ids.first().cloned(),
            ..Stored::new(id, self.attempt, seed, outcome.figures.clone())
        };

        self.folder.check_still_ours()?;
        self.write(&stored, outcome).with_context(|| {
            format!(
                "cannot store trial {} in {}",
                id.number,
                self.place.display()
            )
        })?;
        self.put_in_place()
    }

    fn write(&self, stored: &Stored, outcome: &Outcome) -> Result<()> {
        open_up(&self.path);

        let mut files = logs::of_trial(outcome)?;
        files.insert(PAIRS, serde_json::to_vec(&outcome.pairs)?);
        files.insert(DETAIL, serde_json::to_vec(&outcome.detail)?);
        files.insert(NETWORK, serde_json::to_vec(&outcome.network)?);
        files.insert(FIGURES, serde_json::to_vec_pretty(stored)?);

        let mut checksums = BTreeMap::new();
        for (name, bytes) in files {
            fs::write(self.path.join(name), &bytes)?;
            checksums.insert(name, Checksum::of(&bytes));
        }
        Ok(fs::write(
            self.path.join(CHECKSUMS),
            serde_json::to_vec(&checksums)?,
        )?)
    }

    pub(super) fn put_in_place(self) -> Result<()> {
        self.folder.check_still_ours()?;
        fs::rename(&self.path, &self.place)
            .with_context(|| format!("cannot create {}", self.place.display()))
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        let _ = remove_draft(&self.path);
    }
}

pub(super) fn remove_draft(path: &Path) -> io::Result<()> {
    open_up(path);
    fs::remove_dir_all(path)
}

/// Lets the owner read, copy and remove all that programs left in a folder, as Go's module cache for one forbids.
fn open_up(path: &Path) {
    const OWNER_READS: u32 = 0o400;
    const OWNER_DOES_ALL: u32 = 0o700;

    let Ok(found) = path.symlink_metadata() else {
        return;
    };
    let mode = found.permissions().mode();
    let needed = if found.is_dir() {
        OWNER_DOES_ALL
    } else {
        OWNER_READS
    };
    if mode & needed != needed {
        // Whatever then fails names the file.
        let _ = fs::set_permissions(path, Permissions::from_mode(mode | needed));
    }

    if found.is_dir() {
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            open_up(&entry.path());
        }
    }
}
