//! Results on disk.

mod baseline;
mod differences;
mod folder;
mod logs;
mod looks;
mod manifest;
mod merge;
mod network_tables;
mod tables;
pub mod timeline;
mod trial;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

pub use self::baseline::{Baseline, MODE, PROBE_INTERVAL, VARIANT};
pub use self::folder::Folder;
pub use self::looks::Looks;
pub use self::manifest::{Combination, Manifest, Shard, TcpRecord, TrialId};
pub use self::merge::merge;
pub use self::tables::{SweptColumns, number_cell, text_cell, write_csv};
pub use self::trial::{Stored, judge_again};

pub const FORMAT: u32 = 2;
pub const MANIFEST: &str = "manifest.json";
const TRIALS: &str = "trials";
/// It begins the name of anything that is still being written.
const DRAFT: &str = ".draft-";

/// Whether a folder is one that laglab has written results to.
pub fn holds_results(path: &Path) -> bool {
    path.join(MANIFEST).is_file() && path.join(TRIALS).is_dir()
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn parse_json<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).with_context(|| format!("{} is damaged", path.display()))
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    parse_json(path, &read_file(path)?)
}

/// Writes a file through a temporary one, so that a failure leaves the old one whole.
pub fn replace(path: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let name = path.file_name().unwrap_or_default();
    let draft = path.with_file_name(format!("{DRAFT}{}", name.display()));

    let written = write(&draft).and_then(|()| Ok(fs::rename(&draft, path)?));
    if written.is_err() {
        let _ = fs::remove_file(&draft);
    }
    written.with_context(|| format!("cannot write {}", path.display()))
}

pub fn write_file(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    replace(path, |draft| Ok(fs::write(draft, content)?))
}

/// Writes every CSV table that has a row for each trial, or for each part of one.
pub fn write_tables(folder: &Folder, trials: &[Stored]) -> Result<()> {
    tables::write(folder, trials)?;
    network_tables::write(folder, trials)
}
