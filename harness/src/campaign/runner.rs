//! Runs trials side by side. One that proves invalid is kept, and run again with less beside it.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

use super::{Budget, Plan};
use crate::backend::{self, Job};
use crate::console::warn;
use crate::outcome::Figures;
use crate::store::{Folder, TrialId};
use crate::sys::cores;
use crate::text::listed;
use crate::units::counted;

/// The share of the machine that first, second and third attempts may fill. The last runs alone.
const ROOM: [f64; 3] = [1.0, 0.4, 0.0];

#[derive(PartialEq)]
pub enum Ending {
    Finished,
    Interrupted,
}

#[derive(Clone, Copy)]
struct Attempt {
    id: TrialId,
    /// From 1. It names the folder.
    number: u32,
    /// Earlier attempts in this run of the command.
    retries: usize,
}

enum News {
    SetUp,
    Ended {
        attempt: Attempt,
        crowded: f64,
        figures: Result<Option<Box<Figures>>>,
    },
}

/// Runs whichever of the plan's trials the folder lacks.
pub fn run(
    plan: &Plan,
    folder: &Folder,
    jobs: Option<usize>,
    interrupt: &AtomicBool,
) -> Result<Ending> {
    let (manifest, budget) = (&plan.manifest, Budget::new(plan, jobs)?);
    let mut attempts = std::collections::BTreeMap::<usize, (u32, bool)>::new();
    for stored in folder.trials()? {
        let known = attempts.entry(stored.number).or_default();
        *known = (
            known.0.max(stored.attempt),
            known.1 || stored.figures.is_final(),
        );
    }
    let (all, before) = (manifest.trials(), |id: &TrialId| {
        attempts.get(&id.number).copied().unwrap_or_default()
    });
    let mut missing: Vec<_> = all.iter().copied().filter(|id| !before(id).1).collect();
    // So that no mode always gets the machine's better or worse moments.
    missing.shuffle(&mut ChaCha8Rng::seed_from_u64(
        manifest.combinations[0].seeds[0],
    ));
    let (time, widest) = budget.estimate(&missing);
    let done = if missing.len() < all.len() {
        format!(" ({} already done)", all.len() - missing.len())
    } else {
        String::new()
    };
    warn(format!(
        "{}: {} on {}{done}, up to {widest} at once, about {}",
        manifest.name,
        counted(missing.len(), "trial"),
        manifest.backend,
        HumanDuration(time)
    ));

    let bar = ProgressBar::new(missing.len() as u64).with_style(ProgressStyle::with_template(
        "{elapsed_precise} {wide_bar} {pos}/{len} trials, {msg}",
    )?);
    let mut queue: VecDeque<_> = missing
        .into_iter()
        .map(|id| Attempt {
            id,
            number: before(&id).0 + 1,
            retries: 0,
        })
        .collect();
    let (cancel, (tell, news)) = (AtomicBool::new(false), mpsc::channel());
    let (mut running, mut setting_up, mut load, mut trusted, mut error) =
        (0, 0, 0.0, 1.0_f64, None);
    std::thread::scope(|scope| {
        loop {
            cancel.fetch_or(
                interrupt.load(Ordering::Relaxed) || error.is_some(),
                Ordering::Relaxed,
            );
            // Starting is the heavy part. Taking turns at it also puts the trials' ticks out of phase.
            let fits = |next: &mut Attempt| {
                let room = ROOM[next.retries].min(trusted) + 1e-9;
                !cancel.load(Ordering::Relaxed)
                    && (running == 0
                        || (setting_up < cores().div_ceil(2)
                            && load + budget.share(next.id) <= room))
            };
            if let Some(attempt) = queue.pop_front_if(fits) {
                (running, setting_up, load) =
                    (running + 1, setting_up + 1, load + budget.share(attempt.id));
                let (tell, cancel, crowd) =
                    (tell.clone(), &cancel, widest.min(running + queue.len()));
                let crowded = (crowd as f64 * budget.share(attempt.id))
                    .min(ROOM[attempt.retries])
                    .min(trusted);
                let spawned = std::thread::Builder::new().spawn_scoped(scope, move || {
                    let mut set_up = Some(|| _ = tell.send(News::SetUp));
                    let mut told = || set_up.take().into_iter().for_each(|tell| tell());
                    let work = std::panic::AssertUnwindSafe(|| {
                        run_one(plan, folder, attempt, crowd, cancel, &mut told)
                    });
                    let figures = std::panic::catch_unwind(work).unwrap_or_else(|_| {
                        Err(anyhow!("laglab crashed in trial {}", attempt.id.number))
                    });
                    told();
                    let _ = tell.send(News::Ended {
                        attempt,
                        crowded,
                        figures,
                    });
                });
                if let Err(cause) = spawned {
                    (running, error) = (
                        running - 1,
                        Some(anyhow!(
                            "cannot start a thread: {cause}; try a lower --jobs"
                        )),
                    );
                }
                continue;
            }
            if running == 0 {
                return;
            }
            bar.set_message(format!("{running} running"));
            match news.recv_timeout(Duration::from_millis(100)) {
                Ok(News::SetUp) => setting_up -= 1,
                Ok(News::Ended {
                    attempt,
                    crowded,
                    figures,
                }) => {
                    (running, load) = (running - 1, load - budget.share(attempt.id));
                    match figures {
                        Ok(Some(figures))
                            if !figures.is_final() && attempt.retries + 1 < ROOM.len() =>
                        {
                            // Many trials that a single stall spoils lower the limit once, not once each.
                            trusted = trusted.min((crowded * 0.7).max(0.1));
                            bar.suspend(|| {
                                warn(format!(
                                    "trial {} is invalid and will be run again: {}",
                                    attempt.id.number,
                                    listed(figures.all_faults())
                                ))
                            });
                            queue.push_back(Attempt {
                                number: attempt.number + 1,
                                retries: attempt.retries + 1,
                                ..attempt
                            });
                        }
                        Ok(figures) => bar.inc(figures.is_some().into()),
                        Err(cause) => error = error.take().or(Some(cause)),
                    }
                }
                Err(_) => {}
            }
        }
    });
    bar.finish_and_clear();
    error.map_or(
        Ok(if interrupt.load(Ordering::Relaxed) {
            Ending::Interrupted
        } else {
            Ending::Finished
        }),
        Err,
    )
}

fn run_one(
    plan: &Plan,
    folder: &Folder,
    attempt: Attempt,
    crowd: usize,
    cancel: &AtomicBool,
    set_up: impl FnOnce(),
) -> Result<Option<Box<Figures>>> {
    let draft = folder.draft(attempt.id.number, attempt.number)?;
    let job = Job {
        trial: plan.trial(attempt.id)?,
        backend: plan.manifest.backend,
        folder: draft.path().into(),
        pcap: plan.manifest.pcap,
        crowd,
    };
    let ran = backend::run(&job, cancel, set_up);
    // Losing the folder is the likelier cause of whatever else went wrong.
    folder.check_still_ours()?;
    let Some(mut outcome) = ran? else {
        return Ok(None);
    };

    outcome.figures.notes.extend(plan.inputs.check_unchanged()?);
    draft.commit(attempt.id, job.trial.seed, &outcome)?;
    Ok(Some(Box::new(outcome.figures)))
}
