//! Runs trials side by side. One that proves invalid is kept, and run again with less beside it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use anyhow::{Error, Result, anyhow};
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

use super::load::ROUNDING;
use super::ramp::Ramp;
use super::{Budget, Jobs, Plan};
use crate::analysis::Summary;
use crate::backend::{self, Job};
use crate::console::warn;
use crate::outcome::Figures;
use crate::store::{Folder, TrialId};
use crate::sys::cores;
use crate::text::listed;
use crate::units::counted;

/// The share of the machine that first, second and third attempts may fill. The last runs alone.
const ROOM: [f64; 3] = [1.0, 0.4, 0.0];
/// After an invalid attempt, all others may fill only this part of what was filled around it.
const BACK_OFF: f64 = 0.7;
const LEAST_ROOM: f64 = 0.1;
/// A run corrects its estimate if its first trial is this many times off, and the difference is worth knowing.
const FAR_OFF: f64 = 1.5;
const WORTH_KNOWING: Duration = Duration::from_secs(5);
const LOOK_FOR_INTERRUPT: Duration = Duration::from_millis(100);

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

/// An attempt whose turn has come.
#[derive(Clone, Copy)]
struct Started {
    attempt: Attempt,
    /// How many trials it is likely to share the machine with, and the share that they fill.
    crowd: usize,
    crowding: f64,
    at: Instant,
}

enum News {
    SetUp,
    /// There are no figures if it was cancelled.
    Ended(Started, Result<Option<Box<Figures>>>),
}

/// Decides which attempt runs when.
struct Schedule {
    budget: Budget,
    queue: VecDeque<Attempt>,
    widest: usize,
    running: usize,
    setting_up: usize,
    load: f64,
    /// The share of the machine that has not yet been seen to spoil trials.
    trusted: f64,
    /// For trials whose share is not known.
    ramp: Option<Ramp>,
    /// The time that was announced, until the first trial has ended.
    untested_estimate: Option<Duration>,
}

impl Schedule {
    fn start_next(&mut self) -> Option<Started> {
        let attempt = *self.queue.front()?;
        let share = self.budget.share(attempt.id);
        let room = ROOM[attempt.retries].min(self.trusted);

        // Starting is the heavy part. Taking turns at it also puts the trials' ticks out of phase.
        let has_turn = self.setting_up < cores().div_ceil(2);
        let is_within = |ramp: &Ramp| ramp.allows(self.running + 1, ROOM[attempt.retries]);
        let fits = self.load + share <= room + ROUNDING && self.ramp.as_ref().is_none_or(is_within);
        if self.running > 0 && !(has_turn && fits) {
            return None;
        }

        self.queue.pop_front();
        self.running += 1;
        self.setting_up += 1;
        self.load += share;

        let crowd = self.widest.min(self.running + self.queue.len());
        let is_alone = ROOM[attempt.retries] == 0.0;
        Some(Started {
            attempt,
            crowd: if is_alone { 1 } else { crowd },
            crowding: (crowd as f64 * share).min(room),
            at: Instant::now(),
        })
    }

    fn on_end(&mut self, started: Started) {
        self.running -= 1;
        self.load -= self.budget.share(started.attempt.id);
    }

    /// The whole run's time at the pace of its first trial, if that is far from what was announced.
    fn corrected_estimate(&mut self, first: Started) -> Option<Duration> {
        let announced = self.untested_estimate.take()?;
        let pace = first
            .at
            .elapsed()
            .div_duration_f64(self.budget.length(first.attempt.id));
        let corrected = announced.mul_f64(pace);

        // A very short trial says little of the others.
        let is_telling = first.at.elapsed() > LOOK_FOR_INTERRUPT && !self.queue.is_empty();
        let is_far_off =
            pace.max(1.0 / pace) > FAR_OFF && corrected.abs_diff(announced) > WORTH_KNOWING;
        (is_telling && is_far_off).then_some(corrected)
    }

    /// Says whether it has an attempt left.
    fn retry(&mut self, started: Started) -> bool {
        let attempt = started.attempt;
        if attempt.retries + 1 == ROOM.len() {
            return false;
        }

        match &mut self.ramp {
            Some(ramp) => ramp.back_off(started.at),
            // Many trials that a single stall spoils lower the limit once, not once each.
            None => {
                self.trusted = self
                    .trusted
                    .min((started.crowding * BACK_OFF).max(LEAST_ROOM))
            }
        }
        self.queue.push_back(Attempt {
            number: attempt.number + 1,
            retries: attempt.retries + 1,
            ..attempt
        });
        true
    }
}

/// Runs whichever of the plan's trials the folder lacks, and then more for as long as its comparisons want them.
pub fn run(plan: &Plan, folder: &mut Folder, jobs: Jobs, interrupt: &AtomicBool) -> Result<Ending> {
    loop {
        let ending = run_missing(plan, folder, jobs, interrupt)?;
        if ending == Ending::Interrupted || !wants_another_look(folder)? {
            return Ok(ending);
        }
        folder.go_on_to_next_look()?;
    }
}

fn wants_another_look(folder: &Folder) -> Result<bool> {
    let manifest = &folder.manifest;
    if manifest.only_trial.is_some() || manifest.looks.as_ref().is_none_or(|it| it.is_at_last()) {
        return Ok(false);
    }

    let comparison = Summary::of(manifest, &folder.trials()?, None).comparison;
    Ok(comparison.is_some_and(|it| it.wants_more_repeats()))
}

fn run_missing(plan: &Plan, folder: &Folder, jobs: Jobs, interrupt: &AtomicBool) -> Result<Ending> {
    let mut schedule = schedule_missing(plan, folder, jobs)?;
    let style =
        ProgressStyle::with_template("{elapsed_precise} {wide_bar} {pos}/{len} trials, {msg}")?;
    let bar = ProgressBar::new(schedule.queue.len() as u64).with_style(style);

    let cancel = AtomicBool::new(false);
    let (sender, news) = mpsc::channel();
    let mut error: Option<Error> = None;

    std::thread::scope(|scope| {
        loop {
            if interrupt.load(Ordering::Relaxed) || error.is_some() {
                cancel.store(true, Ordering::Relaxed);
            } else if let Some(started) = schedule.start_next() {
                let (sender, cancel) = (sender.clone(), &cancel);
                let work = move || run_and_tell(plan, folder, started, cancel, &sender);
                if let Err(cause) = std::thread::Builder::new().spawn_scoped(scope, work) {
                    schedule.on_end(started);
                    error = Some(anyhow!(
                        "cannot start a thread: {cause}; try a lower --jobs"
                    ));
                }
                continue;
            }
            if schedule.running == 0 {
                return;
            }

            if let Some(Err(cause)) = schedule.ramp.as_mut().map(|it| it.review(schedule.running)) {
                error.get_or_insert(cause);
            }
            bar.set_message(format!("{} running", schedule.running));
            match news.recv_timeout(LOOK_FOR_INTERRUPT) {
                Ok(News::SetUp) => schedule.setting_up -= 1,
                Ok(News::Ended(started, result)) => {
                    schedule.on_end(started);
                    match result {
                        Ok(Some(figures)) => settle(&mut schedule, started, &figures, &bar),
                        Ok(None) => {}
                        Err(cause) => _ = error.get_or_insert(cause),
                    }
                }
                Err(_) => {}
            }
        }
    });
    bar.finish_and_clear();

    match error {
        Some(error) => Err(error),
        None if interrupt.load(Ordering::Relaxed) => Ok(Ending::Interrupted),
        None => Ok(Ending::Finished),
    }
}

/// Also says what is about to be run.
fn schedule_missing(plan: &Plan, folder: &Folder, jobs: Jobs) -> Result<Schedule> {
    let mut last_attempts = BTreeMap::new();
    let mut settled = BTreeSet::new();
    for stored in folder.trials()? {
        last_attempts.insert(stored.number, stored.attempt);
        if stored.figures.is_final() {
            settled.insert(stored.number);
        }
    }

    let manifest = &folder.manifest;
    let mut missing = manifest.trials();
    missing.retain(|id| !settled.contains(&id.number));
    // So that no mode always gets the machine's better or worse moments.
    missing.shuffle(&mut ChaCha8Rng::seed_from_u64(
        manifest.combinations[0].seeds[0],
    ));

    let budget = Budget::new(plan, jobs)?;
    let estimate = budget.estimate(&missing);
    let widest = estimate.widest;
    let done = match settled.len() {
        0 => String::new(),
        done => format!(" ({done} already done)"),
    };
    let looks = manifest
        .looks
        .as_ref()
        .filter(|_| manifest.only_trial.is_none());
    let look = looks
        .map(|it| {
            format!(
                ", to make {} of at most {} repeats",
                it.repeats(),
                it.most_repeats()
            )
        })
        .unwrap_or_default();
    warn(format!(
        "{}: {} on {}{done}{look}, up to {widest} at once, {estimate}",
        manifest.name,
        counted(missing.len(), "trial"),
        manifest.backend
    ));
    if let Some(overload) = &budget.overload {
        warn(format!("warning: {overload}"));
    }

    let first_attempt = |id: TrialId| Attempt {
        id,
        number: last_attempts.get(&id.number).map_or(1, |last| last + 1),
        retries: 0,
    };
    Ok(Schedule {
        ramp: budget.needs_measuring.then(Ramp::start).transpose()?,
        budget,
        queue: missing.into_iter().map(first_attempt).collect(),
        widest,
        running: 0,
        setting_up: 0,
        load: 0.0,
        trusted: 1.0,
        untested_estimate: Some(estimate.time),
    })
}

fn settle(schedule: &mut Schedule, started: Started, figures: &Figures, bar: &ProgressBar) {
    if let Some(time) = schedule.corrected_estimate(started) {
        let time = HumanDuration(time);
        bar.suspend(|| {
            warn(format!(
                "At the pace of its first trial, the run takes about {time}."
            ))
        });
    }

    if !figures.is_final() && schedule.retry(started) {
        let number = started.attempt.id.number;
        let faults = listed(figures.all_faults());
        bar.suspend(|| {
            warn(format!(
                "trial {number} is invalid and will be run again: {faults}"
            ))
        });
    } else {
        bar.inc(1);
    }
}

/// Sends `SetUp` and then `Ended`, whatever happens.
fn run_and_tell(
    plan: &Plan,
    folder: &Folder,
    started: Started,
    cancel: &AtomicBool,
    news: &Sender<News>,
) {
    let mut is_set_up = false;
    let mut tell_set_up = || {
        if !std::mem::replace(&mut is_set_up, true) {
            let _ = news.send(News::SetUp);
        }
    };

    let work = AssertUnwindSafe(|| run_one(plan, folder, started, cancel, &mut tell_set_up));
    let crashed = |_| {
        Err(anyhow!(
            "laglab crashed in trial {}",
            started.attempt.id.number
        ))
    };
    let result = catch_unwind(work).unwrap_or_else(crashed);

    tell_set_up();
    let _ = news.send(News::Ended(started, result));
}

fn run_one(
    plan: &Plan,
    folder: &Folder,
    Started { attempt, crowd, .. }: Started,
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
