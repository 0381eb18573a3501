//! The commands that work on stored results: `report`, `compare` and `trend`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Args;

use super::parse_span;
use crate::analysis::{Summary, Verdict, compare, intervals};
use crate::console::say;
use crate::console::warn;
use crate::report::{self, comparison, tables, trend};
use crate::store::{self, Folder, Manifest, Stored, write_file};
use crate::units::{Span, millis};

const SHOWN_ROWS: usize = 60;
const SHOWN_PROBLEMS: usize = 10;

#[derive(Args)]
pub struct Showing {
    /// Name the cheapest probe interval that converges within this time
    #[arg(long, value_name = "T", value_parser = parse_span)]
    converge_within: Option<Span>,
    /// Print summary.json in place of the table
    #[arg(long)]
    json: bool,
}

impl Showing {
    /// Writes a folder's report, and prints what it found.
    pub fn report(&self, folder: &Folder) -> Result<Verdict> {
        let (trials, limit_ms) = (
            folder.trials()?,
            self.converge_within.map(|limit| millis(limit.0)),
        );
        let summary = report::write(folder, &trials, limit_ms)?;
        let problems = tables::problems(&summary, &trials);
        for row in problems.rows.iter().take(SHOWN_PROBLEMS) {
            warn(format!(
                "trial {} ({}) {}: {}",
                row[0], row[1], row[2], row[3]
            ));
        }
        if problems.rows.len() > SHOWN_PROBLEMS {
            warn(format!(
                "… and {} more in the report",
                problems.rows.len() - SHOWN_PROBLEMS
            ));
        }
        let is_late = |stored: &Stored| {
            stored
                .figures
                .faults
                .iter()
                .any(|fault| fault.contains(" ms late "))
        };
        if summary
            .combinations
            .iter()
            .any(|it| it.valid + it.failed < it.planned)
            && trials.iter().any(is_late)
        {
            warn("The machine is too busy for this `tolerance`: stop other work, or raise it.");
        }
        if self.json {
            say(serde_json::to_string_pretty(&summary)?)?;
        } else {
            say(tables::headline(&summary)
                .cut(SHOWN_ROWS, "summary.json")
                .text())?;
            if !summary.expectations.is_empty() {
                say(tables::expectations(&summary)
                    .cut(SHOWN_ROWS, "summary.json")
                    .text())?;
            }
            say(summary.finding)?;
            if let Some(limit) = limit_ms {
                say(intervals::advice(&summary.probe_intervals, limit))?;
            }
            say(format!(
                "Report: {}",
                folder.path.join("report.html").display()
            ))?;
        }
        let stored: std::collections::BTreeSet<_> =
            trials.iter().map(|stored| stored.number).collect();
        let missing = folder.manifest.trials().len().saturating_sub(stored.len());
        if missing > 0 {
            warn(format!("{missing} of this run's trials have not been run"));
        }
        Ok(Verdict::worst(
            [summary.verdict]
                .into_iter()
                .chain((missing > 0).then_some(Verdict::Inconclusive)),
        ))
    }
}

#[derive(Args)]
pub struct Report {
    /// A result folder, or the folders of a run's shards
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Where to merge them
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    showing: Showing,
}

impl Report {
    pub fn execute(self) -> Result<i32> {
        let folder = match (self.folders.as_slice(), &self.out) {
            ([only], None) => Folder::open_locked(only)?,
            (_, None) => bail!("several folders are merged into a new one; name it with --out"),
            (folders, Some(out)) => {
                let (folder, missing) = store::merge(folders, out)?;
                missing
                    .iter()
                    .for_each(|shard| warn(format!("shard {shard} is missing")));
                folder
            }
        };
        Ok(self.showing.report(&folder)? as i32)
    }
}

fn summarise(path: &Path) -> Result<(Manifest, Summary)> {
    let folder = Folder::open(path)?;
    let summary = Summary::of(&folder.manifest, &folder.trials()?, None);
    Ok((folder.manifest, summary))
}

#[derive(Args)]
pub struct Compare {
    /// The result folder to hold to
    base: PathBuf,
    /// The result folder to judge
    new: PathBuf,
    /// Print JSON in place of the table
    #[arg(long)]
    json: bool,
    /// Also write Markdown to this file
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Also write JUnit XML to this file
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

impl Compare {
    pub fn execute(self) -> Result<i32> {
        let (base, new) = (summarise(&self.base)?, summarise(&self.new)?);
        let found = compare::compare((&base.0, &base.1), (&new.0, &new.1))
            .context("these runs cannot be compared")?;
        for (path, text) in [
            (&self.markdown, comparison::markdown(&found)),
            (&self.junit, comparison::junit(&found)?),
        ] {
            path.iter().try_for_each(|path| {
                std::fs::write(path, &text)
                    .with_context(|| format!("cannot write {}", path.display()))
            })?;
        }
        say(if self.json {
            serde_json::to_string_pretty(&found)?
        } else {
            comparison::text(&found)
        })?;
        Ok(found.verdict as i32)
    }
}

#[derive(Args)]
pub struct Trend {
    /// Result folders, of one scenario or several
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// The page to write
    #[arg(long, value_name = "FILE", default_value = "trend.html")]
    out: PathBuf,
}

impl Trend {
    pub fn execute(self) -> Result<()> {
        let runs: Vec<_> = self
            .folders
            .iter()
            .map(|path| summarise(path))
            .collect::<Result<_>>()?;
        write_file(&self.out, trend::page(&runs)?)?;
        say(format!("Trend: {}", self.out.display()))?;
        Ok(())
    }
}
