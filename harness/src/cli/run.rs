//! `laglab run`.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use anyhow::{Result, ensure};
use clap::Args;

use super::results::{Judging, Showing};
use super::{CampaignArgs, interruption};
use crate::analysis::Verdict;
use crate::campaign::{self, Ending, Jobs, Plan};
use crate::console::warn;
use crate::store::{Folder, Shard};

/// What a shell gives a command that Ctrl-C has ended.
pub const INTERRUPTED: i32 = 130;

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    campaign: CampaignArgs,
    /// The result folder. The same command with the same folder runs only what is missing [default: results/NAME-TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Run only this share of the trials; `report` merges the shares
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Run only the trial with this number, as trials.csv gives it
    #[arg(long, value_name = "N", conflicts_with = "shard", value_parser = trial_number)]
    trial: Option<usize>,
    #[command(flatten)]
    showing: Showing,
}

/// Takes `00012-1` as well as `12`.
fn trial_number(text: &str) -> Result<usize, std::num::ParseIntError> {
    text.split('-').next().unwrap_or_default().parse()
}

impl Run {
    pub fn execute(self) -> Result<i32> {
        let mut plan = Plan::new(&self.campaign.request())?;
        let spec = &plan.scenario(0)?.spec;
        ensure!(
            spec.overlay.is_none() || !spec.programs.is_empty(),
            "{}: `overlay` has nothing to carry; add `programs`",
            self.campaign.scenario.scenario
        );
        ensure!(
            spec.game.is_some() || !spec.programs.is_empty() || !spec.traffic.is_empty(),
            "{}: there is nothing to run; add `game`, `programs` or `traffic`, or use `laglab shell`",
            self.campaign.scenario.scenario
        );
        self.showing.check_gate(&plan.manifest)?;
        ensure!(
            self.shard.is_none() || plan.manifest.looks.is_none(),
            "--shard: a run that goes on until it is decided needs all its trials in one place; give `--repeat N`"
        );

        let all = plan.manifest.most_trials();
        plan.manifest.shard = self.shard;
        plan.manifest.only_trial = self.trial;
        ensure!(
            self.trial.is_none_or(|number| (1..=all).contains(&number)),
            "--trial: this run has trials 1 to {all}"
        );
        ensure!(
            self.shard.is_none_or(|shard| shard.count <= all),
            "--shard: this run has only {all} trials to share"
        );
        for note in &plan.manifest.notes {
            warn(format!("note: {note}"));
        }
        let out = self
            .out
            .map_or_else(|| Folder::fresh_path(&plan.manifest.name), Ok)?;
        let (folder, ending) = run_into(
            &plan,
            &out,
            self.campaign.jobs.unwrap_or_default(),
            &*interruption()?,
        )?;
        let verdict: Verdict = self.showing.report(&folder, &Judging::default())?;
        if ending == Ending::Interrupted {
            warn(format!(
                "Interrupted. The finished trials are kept; run the same command with `--out {}` for the rest.",
                out.display()
            ));
            return Ok(INTERRUPTED);
        }
        Ok(verdict as i32)
    }
}

pub fn run_into(
    plan: &Plan,
    out: &std::path::Path,
    jobs: Jobs,
    interrupt: &AtomicBool,
) -> Result<(Folder, Ending)> {
    let mut folder = Folder::begin(out, &plan.manifest)?;
    match campaign::run(plan, &mut folder, jobs, interrupt) {
        Ok(ending) => Ok((folder, ending)),
        Err(error) => {
            folder.remove_if_unused();
            if folder.check_still_ours().is_ok() {
                warn(format!(
                    "The finished trials are kept; once this is mended, run the same command with `--out {}` for the rest.",
                    out.display()
                ));
            }
            Err(error)
        }
    }
}
