//! Joins the shards of one run.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{Folder, Manifest, Shard, Stored};
use crate::console::warn;

const WHOLE: Shard = Shard { index: 1, count: 1 };

/// Copies the folders' trials into `out`. Also returns the shards that none of them holds, as `2/4`.
pub fn merge(paths: &[PathBuf], out: &Path) -> Result<(Folder, Vec<String>)> {
    let folders: Vec<_> = paths
        .iter()
        .map(|path| Folder::open(path))
        .collect::<Result<_>>()?;
    let missing = missing_shards(&folders)?;

    let manifest = Manifest {
        shard: None,
        run_ids: vec![Manifest::new_run_id()?],
        ..folders[0].manifest.clone()
    };
    let mut merged = Folder::begin(out, &manifest)?;

    let earlier = merged.trials()?;
    check_same_shards(&merged, &earlier, &folders)?;
    // A trial that has been run in `out` itself since an earlier merge must not count twice.
    let settled = earlier.iter().filter(|it| it.figures.is_final());
    let settled: BTreeSet<_> = settled.map(|stored| stored.number).collect();

    for folder in &folders {
        merged.adopt(&folder.manifest)?;
        for stored in folder.trials()? {
            if settled.contains(&stored.number) || merged.trial_path(&stored).exists() {
                continue;
            }

            let source = folder.trial_path(&stored);
            let draft = merged.draft(stored.number, stored.attempt)?;
            copy_tree(&source, draft.path())
                .with_context(|| format!("cannot copy {}", source.display()))?;
            draft.put_in_place()?;
        }
    }
    Ok((merged, missing))
}

/// Fails if `merged` has trials of a shard that has been run afresh since, as they would stand in for the new ones.
fn check_same_shards(merged: &Folder, earlier: &[Stored], folders: &[Folder]) -> Result<()> {
    for folder in folders {
        let numbers: BTreeSet<_> = folder
            .manifest
            .trials()
            .iter()
            .map(|id| id.number)
            .collect();
        let is_foreign = |id: &String| {
            Some(id) != merged.manifest.run_ids.first() && !folder.manifest.run_ids.contains(id)
        };
        let is_stale = |it: &Stored| {
            numbers.contains(&it.number) && it.run_id.as_ref().is_some_and(is_foreign)
        };

        ensure!(
            !earlier.iter().any(is_stale),
            "{} holds an earlier run of the trials in {}; choose another --out",
            merged.path.display(),
            folder.path.display()
        );
    }
    Ok(())
}

/// Fails unless the folders are different parts of one run.
fn missing_shards(folders: &[Folder]) -> Result<Vec<String>> {
    let first = &folders[0];
    let count = first.manifest.shard.unwrap_or(WHOLE).count;
    let mut holders = BTreeMap::new();

    for folder in folders {
        let (path, first_path) = (folder.path.display(), first.path.display());
        let shard = folder.manifest.shard.unwrap_or(WHOLE);

        if let Some(difference) = first.manifest.differs_from(&folder.manifest) {
            bail!("{path} and {first_path} are not parts of one run ({difference})");
        }
        ensure!(
            shard.count == count,
            "{path} is one of {} shards, and {first_path} one of {count}",
            shard.count
        );
        if let Some(other) = holders.insert(shard.index, &folder.path) {
            bail!(
                "shard {}/{count} is there twice: {} and {path}; leave one out",
                shard.index,
                other.display()
            );
        }
        if let Some(difference) = first.manifest.kernel_difference(&folder.manifest) {
            warn(format!(
                "note: {first_path} and {path} differ in their {difference}"
            ));
        }
    }

    let missing = (1..=count).filter(|index| !holders.contains_key(index));
    Ok(missing.map(|index| format!("{index}/{count}")).collect())
}

fn copy_tree(from: &Path, to: &Path) -> std::io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let kind = entry.file_type()?;
        let target = to.join(entry.file_name());

        if kind.is_dir() {
            copy_tree(&entry.path(), &target)?;
        } else if kind.is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(entry.path())?, target)?;
        } else if kind.is_file() {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}
