//! The commands that work on stored results: `report`, `compare` and `trend`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::parse_span;
use crate::analysis::compare::{self, Run};
use crate::analysis::{Summary, Verdict, intervals};
use crate::console::{say, warn};
use crate::metrics;
use crate::report::matrix;
use crate::report::problems::{self};
use crate::report::{self, comparison, network, tables, trend};
use crate::scenario::Setting;
use crate::store::{self, Folder, Manifest, Stored, write_file};
use crate::units::{Span, millis};

const SHOWN_ROWS: usize = 60;
const SHOWN_HOST_ROWS: usize = 24;
const SHOWN_BESIDE_OWN: usize = 12;
const SHOWN_MATRICES: usize = 2;
const SHOWN_PROBLEMS: usize = 10;

#[derive(Args)]
pub struct Showing {
    /// Name the cheapest probe interval that converges within this time
    #[arg(long, value_name = "T", value_parser = parse_span)]
    converge_within: Option<Span>,
    /// Exit with the verdict on the variants, or on the key of --baseline, as `compare` would
    #[arg(long)]
    gate: bool,
    /// Print summary.json in place of the table
    #[arg(long)]
    json: bool,
}

#[derive(Args, Default)]
pub struct Judging {
    /// Judge the stored trials' timing again, by this tolerance. The trials themselves are not changed
    #[arg(long, value_name = "T", value_parser = parse_span)]
    tolerance: Option<Span>,
}

impl Judging {
    fn trials(&self, folder: &Folder) -> Result<Vec<Stored>> {
        let mut trials = folder.trials()?;
        if let Some(Span(tolerance)) = self.tolerance {
            store::judge_again(&mut trials, tolerance);
        }
        Ok(trials)
    }

    fn summarise(&self, path: &Path) -> Result<Run> {
        let folder = Folder::open(path)?;
        Ok(Run {
            summary: Summary::of(&folder.manifest, &self.trials(&folder)?, None),
            manifest: folder.manifest,
        })
    }
}

impl Showing {
    pub fn check_gate(&self, manifest: &Manifest) -> Result<()> {
        ensure!(
            !self.gate || manifest.baseline.is_some(),
            "--gate needs something to compare; add `variants`, or give `--baseline KEY=VALUE`"
        );
        Ok(())
    }

    /// Writes a folder's report, and prints what it found.
    pub fn report(&self, folder: &Folder, judging: &Judging) -> Result<Verdict> {
        let trials = judging.trials(folder)?;
        let options = report::Options {
            converge_within_ms: self.converge_within.map(|limit| millis(limit.0)),
            tolerance: judging.tolerance.map(|span| span.0),
        };
        let summary = report::write(folder, &trials, options)?;

        warn_of_problems(folder, &summary, &trials);
        if self.json {
            say(serde_json::to_string_pretty(&summary)?)?;
        } else {
            print_summary(folder, &summary, options)?;
        }
        let gated = summary.comparison.filter(|_| self.gate);
        Ok(gated.map_or(summary.verdict, |comparison| comparison.verdict))
    }
}

fn warn_of_problems(folder: &Folder, summary: &Summary, trials: &[Stored]) {
    let problems = problems::of(summary, trials);
    for problem in problems.iter().take(SHOWN_PROBLEMS) {
        warn(problem.line());
    }
    if problems.len() > SHOWN_PROBLEMS {
        warn(format!(
            "… and {} more in the report",
            problems.len() - SHOWN_PROBLEMS
        ));
    }

    let attempted: BTreeSet<_> = trials.iter().map(|stored| stored.number).collect();
    let missing = folder
        .manifest
        .trials()
        .len()
        .saturating_sub(attempted.len());
    if missing > 0 {
        warn(format!("{missing} of this run's trials have not been run"));
    }

    let settled = trials
        .iter()
        .filter(|stored| stored.figures.is_final())
        .count();
    if settled < attempted.len() && trials.iter().any(|it| !it.figures.timing_faults.is_empty()) {
        warn(format!(
            "The machine was too busy. Stop other work and run the same command with `--out {0}`, or accept more \
             lateness with `laglab report {0} --tolerance 10ms`.",
            folder.path.display()
        ));
    }
}

fn print_summary(folder: &Folder, summary: &Summary, options: report::Options) -> Result<()> {
    say(tables::headline(summary)
        .cut(SHOWN_ROWS, "summary.json")
        .text())?;
    let by_host = tables::headline_by_host(&folder.manifest, summary);
    if !by_host.rows.is_empty() {
        say(by_host.cut(SHOWN_HOST_ROWS, "host-summary.csv").text())?;
    }
    print_network(summary)?;
    if summary
        .combinations
        .iter()
        .any(|it| it.has(metrics::OF_RADIO[0]))
    {
        say(tables::labelled(summary, &metrics::OF_RADIO)
            .cut(SHOWN_ROWS, "summary.csv")
            .text())?;
    }
    for matrix in matrix::all(summary).iter().take(SHOWN_MATRICES) {
        say(format!(
            "{}. {}\n{}",
            matrix.title,
            matrix.key,
            matrix.table().text()
        ))?;
    }
    if !summary.expectations.is_empty() {
        say(tables::expectations(summary)
            .cut(SHOWN_ROWS, "summary.json")
            .text())?;
    }

    for statement in &summary.finding.statements {
        let indent = if statement.is_answer { "" } else { "  " };
        say(format!("{indent}{}", statement.text))?;
    }
    if let Some(found) = &summary.comparison {
        say(comparison::text(found))?;
    }
    if let Some(limit) = options.converge_within_ms {
        say(intervals::advice(&summary.probe_intervals, limit))?;
    }
    summary.caveats.iter().try_for_each(say)?;
    for doubt in summary.doubts.iter().take(SHOWN_PROBLEMS) {
        say(format!("Inconclusive: {doubt}."))?;
    }
    say(format!(
        "Report: {}",
        folder.path.join(report::PAGE).display()
    ))
}

/// Where the game or the programs give figures, those lead, and a long list of flows is left to the report.
fn print_network(summary: &Summary) -> Result<()> {
    let groups = &summary.combinations;
    if groups
        .iter()
        .all(|it| it.mode.is_some() && it.flows.is_empty())
    {
        return Ok(());
    }

    let has_own_figures = groups
        .iter()
        .any(|it| it.mode.is_some() || !it.hosts.is_empty());
    for (table, file) in [
        (
            network::flows(summary, &network::FLOW_COLUMNS),
            "flow-summary.csv",
        ),
        (
            network::bottlenecks(summary, &network::LINK_COLUMNS),
            "link-summary.csv",
        ),
    ] {
        let is_too_long = has_own_figures && table.rows.len() > SHOWN_BESIDE_OWN;
        if !table.rows.is_empty() && !is_too_long {
            say(table.cut(SHOWN_ROWS, file).text())?;
        }
    }
    Ok(())
}

#[derive(Args)]
pub struct Report {
    /// A result folder, or the folders of a run's shards
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Where to merge them
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Judge the other values of this swept key against this one
    #[arg(long, value_name = "KEY=VALUE")]
    baseline: Option<Setting>,
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    showing: Showing,
}

impl Report {
    pub fn execute(self) -> Result<i32> {
        let mut folder = match (self.folders.as_slice(), &self.out) {
            ([only], None) => Folder::open_locked(only)?,
            (_, None) => bail!("several folders are merged into a new one; name it with --out"),
            (folders, Some(out)) => {
                let (folder, missing) = store::merge(folders, out)?;
                for shard in missing {
                    warn(format!("shard {shard} is missing"));
                }
                folder
            }
        };
        if let Some(baseline) = &self.baseline {
            folder.manifest.set_baseline(baseline)?;
        }
        self.showing.check_gate(&folder.manifest)?;
        Ok(self.showing.report(&folder, &self.judging)? as i32)
    }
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
    #[command(flatten)]
    judging: Judging,
}

impl Compare {
    pub fn execute(self) -> Result<i32> {
        let base = self.judging.summarise(&self.base)?;
        let new = self.judging.summarise(&self.new)?;
        let found = compare::compare(&base, &new).context("these runs cannot be compared")?;

        // These may be /dev/stdout or a file that CI holds open, so they are not replaced by a rename.
        let write = |path: &Path, text: String| {
            std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
        };
        if let Some(path) = &self.markdown {
            write(path, comparison::markdown(&found))?;
        }
        if let Some(path) = &self.junit {
            write(path, comparison::junit(&found)?)?;
        }

        if self.json {
            say(serde_json::to_string_pretty(&found)?)?;
        } else {
            say(comparison::text(&found))?;
        }
        Ok(found.verdict as i32)
    }
}

#[derive(Args)]
pub struct Trend {
    /// Result folders, of one scenario or several
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Hold the runs after this one to it. It may be given once for each scenario [default: the oldest run]
    #[arg(long, value_name = "DIR")]
    baseline: Vec<PathBuf>,
    /// The page to write
    #[arg(long, value_name = "FILE", default_value = "trend.html")]
    out: PathBuf,
}

impl Trend {
    pub fn execute(self) -> Result<()> {
        let summarise = |path: &PathBuf| Judging::default().summarise(path);
        let linked = |path| {
            Ok(trend::Linked {
                run: summarise(path)?,
                report: self.address_of_report(path),
            })
        };
        let runs: Vec<_> = self.folders.iter().map(linked).collect::<Result<_>>()?;
        let baselines: Vec<_> = self.baseline.iter().map(summarise).collect::<Result<_>>()?;

        write_file(&self.out, trend::page(&runs, &baselines))?;
        say(format!("Trend: {}", self.out.display()))
    }

    /// Relative to the page, so that both can be moved or published together.
    fn address_of_report(&self, folder: &Path) -> Option<String> {
        const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
            .remove(b'/')
            .remove(b'.')
            .remove(b'-')
            .remove(b'_');

        let report = folder.join(report::PAGE).canonicalize().ok()?;
        let here = std::path::absolute(&self.out)
            .ok()?
            .parent()?
            .canonicalize()
            .ok()?;
        let relative = pathdiff::diff_paths(report, here)?;
        Some(percent_encode(relative.as_os_str().as_encoded_bytes(), RESERVED).to_string())
    }
}
