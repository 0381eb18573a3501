//! Joins the shards of one run.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{Folder, Manifest};

/// Copies the folders' trials into `out`. Also returns the shards that none of them holds, as `2/4`.
pub fn merge(paths: &[PathBuf], out: &Path) -> Result<(Folder, Vec<String>)> {
    let folders: Vec<_> = paths
        .iter()
        .map(|path| Folder::open(path))
        .collect::<Result<_>>()?;
    let first = &folders[0];
    let count = first.manifest.shard.map_or(1, |shard| shard.count);
    let mut holders = std::collections::BTreeMap::new();
    for folder in &folders {
        let (path, (index, its_count)) = (
            folder.path.display(),
            folder
                .manifest
                .shard
                .map_or((1, 1), |shard| (shard.index, shard.count)),
        );
        if let Some(difference) = first.manifest.differs_from(&folder.manifest) {
            bail!(
                "{path} and {} are not parts of one run ({difference})",
                first.path.display()
            );
        }
        ensure!(
            its_count == count,
            "{path} is one of {its_count} shards, and {} one of {count}",
            first.path.display()
        );
        if let Some(other) = holders.insert(index, &folder.path) {
            bail!(
                "shard {index}/{count} is there twice: {} and {path}; leave one out",
                other.display()
            );
        }
    }
    let merged = Folder::begin(
        out,
        &Manifest {
            shard: None,
            ..first.manifest.clone()
        },
    )?;
    // A trial that has been run in `out` itself since an earlier merge must not count twice.
    let settled = merged
        .trials()?
        .into_iter()
        .filter(|it| it.figures.faults.is_empty() || it.figures.failure.is_some());
    let settled: std::collections::BTreeSet<_> = settled.map(|stored| stored.number).collect();
    for folder in &folders {
        for stored in folder
            .trials()?
            .iter()
            .filter(|it| !settled.contains(&it.number) && !merged.trial_path(it).exists())
        {
            let draft = merged.draft(stored.number, stored.attempt)?;
            copy_tree(&folder.trial_path(stored), draft.path())
                .with_context(|| format!("cannot copy {}", folder.trial_path(stored).display()))?;
            fs::rename(draft.path(), merged.trial_path(stored))?;
        }
    }
    Ok((
        merged,
        (1..=count)
            .filter(|index| !holders.contains_key(index))
            .map(|index| format!("{index}/{count}"))
            .collect(),
    ))
}

fn copy_tree(from: &Path, to: &Path) -> std::io::Result<()> {
    fs::create_dir_all(to)?;
    fs::read_dir(from)?.try_for_each(|entry| {
        let (entry, kind) = entry.and_then(|entry| entry.file_type().map(|kind| (entry, kind)))?;
        match to.join(entry.file_name()) {
            target if kind.is_dir() => copy_tree(&entry.path(), &target),
            target if kind.is_symlink() => {
                std::os::unix::fs::symlink(fs::read_link(entry.path())?, target)
            }
            target if kind.is_file() => fs::copy(entry.path(), target).map(drop),
            _ => Ok(()),
        }
    })
}
