//! Everything that is drawn or tabled from stored results.

pub mod chart;
pub mod claims;
pub mod comparison;
pub mod draw;
pub mod figure;
pub mod figures;
pub mod map;
pub mod matrix;
pub mod network;
mod page;
pub mod papers;
pub mod problems;
mod routes;
mod run;
mod summaries;
pub mod table;
pub mod tables;
pub mod topology;
pub mod trend;

use std::time::Duration;

use anyhow::Result;

use self::figures::Figures;
use self::figures::shown::Shown;
use crate::analysis::Summary;
use crate::store::{Folder, Manifest, Stored, write_file, write_tables};

pub const PAGE: &str = "report.html";

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub converge_within_ms: Option<f64>,
    /// The one that the trials have been judged again by.
    pub tolerance: Option<Duration>,
}

/// Writes the tables, the summary, the plots and the page from a folder's trials.
pub fn write(folder: &Folder, trials: &[Stored], options: Options) -> Result<Summary> {
    let summary = Summary::of(&folder.manifest, trials, options.converge_within_ms);

    folder.check_still_ours()?;
    write_tables(folder, trials)?;
    summaries::write(folder, &summary)?;
    write_file(
        &folder.path.join("summary.json"),
        serde_json::to_vec_pretty(&summary)?,
    )?;

    let shown = Shown::read(folder, trials, &summary)?;
    let figures = Figures::of(&shown);
    figure::save_all(&figures.all(), &folder.path.join("plots"))?;

    let run = run::Run {
        folder,
        trials,
        shown: &shown,
        figures: &figures,
        options,
    };
    write_file(&folder.path.join(PAGE), run.page()?)?;
    Ok(summary)
}

/// What made a run, and when.
fn provenance(manifest: &Manifest) -> String {
    format!(
        "Run by laglab {} on the {} back end and Linux {}, at {}.",
        manifest.laglab, manifest.backend, manifest.kernel, manifest.created
    )
}
