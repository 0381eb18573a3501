//! The programs' part of a trial's outcome: their samples, their first failure, and what is missing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use laglab_node::Time;

use super::collect::{Collector, Problem};
use super::life::{End, Remains, Stop};
use super::{Failure, Instance, Programs, State};
use crate::backend::live::Period;
use crate::network::{Incident, seconds_from};
use crate::outcome::Outcome;
use crate::text::{clipped, listed};
use crate::timing::HeldUp;
use crate::trial::{Program, Trial};
use crate::units::millis;

/// The programs share so many lines of a trial's timeline.
const TIMELINE_LINES: usize = 20_000;
const LEAST_LINES_A_LIFE: usize = 20;

/// One program on one host, once its processes are gone.
struct Ended<'a> {
    program: &'a Program,
    lives: Vec<Remains>,
    /// The metrics that it gave a figure for.
    metrics: BTreeSet<String>,
    /// One of its patterns is for a count.
    counts_lines: bool,
}

impl Ended<'_> {
    fn last_end(&self) -> Option<End> {
        self.lives.last().map(|life| life.end)
    }

    /// In the background, lasting until the trial's end is what a program is meant to do.
    fn has_finished(&self) -> bool {
        self.lives.last().is_some_and(|life| match life.end {
            End::Exited => true,
            End::Stopped => self.program.background && !life.outlived_grace,
            End::Killed => false,
        })
    }

    fn add_to_timeline(
        &mut self,
        trial: &Trial,
        zero: Time,
        timeline: &mut Vec<Incident>,
    ) -> Result<()> {
        let program = self.program;
        let subject = format!(
            "{}, program {}",
            trial.hosts[program.host],
            program.entry + 1
        );
        let mut add = |time, what| {
            timeline.push(Incident {
                at_s: seconds_from(zero, time),
                subject: subject.clone(),
                what,
            })
        };
        let most = (TIMELINE_LINES / (trial.programs.len() * self.lives.len().max(1)))
            .max(LEAST_LINES_A_LIFE);

        for life in &mut self.lives {
            add(
                life.started_at,
                format!("starts `{}`", clipped(&program.command, 80)),
            );
            for (time, line) in life.output.first_and_last_lines(most)? {
                add(time, line);
            }
            if let Some(exit) = life.exit {
                add(exit.at, format!("exits with status {}", exit.status));
            }
        }
        Ok(())
    }

    fn describe(&self, trial: &Trial) -> String {
        let command = clipped(&self.program.command, 80);
        format!("`{command}` on {}", trial.hosts[self.program.host])
    }
}

impl<'a> Programs<'a> {
    /// Once all processes are gone. `period` holds every program's life, and `zero` is time zero if it came.
    pub fn finish(mut self, period: Period, zero: Time, outcome: &mut Outcome) -> Result<()> {
        let trial = self.trial;
        let mut collector = Collector::new(trial, period, zero, outcome.detail.seconds);
        let stop = Stop {
            at: self.stopped_at.unwrap_or(period.until),
            writers: &self.writers,
        };

        let mut all = Vec::new();
        for (index, instance) in self.instances.into_iter().enumerate() {
            let (mut ended, taken) = instance.finish(trial, &mut collector, stop, zero)?;
            ended.metrics = std::mem::take(&mut collector.newly_reported);
            ended.add_to_timeline(trial, zero, &mut outcome.timeline)?;
            all.push(ended);

            match taken {
                Ok(()) => {}
                Err(Problem::Program(how)) => {
                    _ = self.failure.get_or_insert(Failure { index, how })
                }
                Err(Problem::Io(error)) => return Err(error.into()),
            }
        }

        if let Some(Failure { index, how }) = self.failure {
            let ended = &mut all[index];
            let last_lines = ended.lives.last_mut().map(|life| life.output.last_lines());
            let failure = format!(
                "{} {how}{}",
                ended.describe(trial),
                last_lines.unwrap_or_default()
            );
            outcome.figures.failure.get_or_insert(failure);
        } else {
            outcome
                .figures
                .doubts
                .extend(silent_hosts(&all, &collector, trial));
            explain_lost_samples(&all, trial, outcome);
        }

        outcome.figures.timing.held_up = most_held_up(&all, trial);
        collector.finish(outcome);
        Ok(())
    }
}

impl<'a> Instance<'a> {
    fn finish(
        self,
        trial: &Trial,
        collector: &mut Collector,
        stop: Stop,
        zero: Time,
    ) -> Result<(Ended<'a>, Result<(), Problem>)> {
        let mut ended = Ended {
            program: self.program,
            lives: Vec::new(),
            metrics: BTreeSet::new(),
            counts_lines: self
                .patterns
                .metrics()
                .any(|(name, _)| trial.counts.contains(name)),
        };
        for life in self.lives {
            let mut remains = life.finish(stop, &self.folder)?;
            remains
                .output
                .write_timed(&self.folder.join("timed.log"), zero)?;
            ended.lives.push(remains);
        }

        let host = self.program.host;
        let mut taken =
            collector.take_program(host, &self.patterns, &mut ended.lives, &self.folder);
        if ended.has_finished() && self.state != State::Waiting {
            taken = taken.and_then(|()| collector.complete_counts(host, &self.patterns));
        }
        Ok((ended, taken))
    }
}

/// A hung player leaves no figure to be bad, so its silence beside the others is the only sign.
fn silent_hosts(all: &[Ended], collector: &Collector, trial: &Trial) -> Vec<String> {
    let mut by_program = BTreeMap::<_, Vec<_>>::new();
    for ended in all {
        let key = (&ended.program.command, &ended.program.patterns);
        by_program.entry(key).or_default().push(ended);
    }

    let doubt = |siblings: &Vec<&Ended>| {
        // A hung program has a count of 0 too, so counts are a sign of life only where there is no other.
        let is_measurement = |metric: &&String| !trial.counts.contains(*metric);
        let has_measurements = siblings
            .iter()
            .flat_map(|it| &it.metrics)
            .any(|it| is_measurement(&it));
        let signs = |ended: &Ended| {
            let metrics = ended
                .metrics
                .iter()
                .filter(|it| !has_measurements || is_measurement(it));
            Vec::from_iter(metrics.map(|name| format!("`{name}`")))
        };
        let is_excused = |ended: &Ended| {
            let is_covered =
                collector.hosts_with_samples.contains(&ended.program.host) && ended.has_finished();
            is_covered || ended.last_end() == Some(End::Killed)
        };

        let reporter = siblings.iter().find(|it| !signs(it).is_empty())?;
        let silent = siblings
            .iter()
            .filter(|it| signs(it).is_empty() && !is_excused(it));
        let silent: Vec<_> = silent.map(|it| &trial.hosts[it.program.host]).collect();

        (!silent.is_empty()).then(|| {
            format!(
                "{} reported no metric, while the same program on {} reported {}",
                listed(silent),
                trial.hosts[reporter.program.host],
                listed(signs(reporter)),
            )
        })
    };
    by_program.values().filter_map(doubt).collect()
}

fn explain_lost_samples(all: &[Ended], trial: &Trial, outcome: &mut Outcome) {
    let having = |test: fn(&Remains) -> bool| all.iter().find(|it| it.lives.iter().any(test));

    if let Some(ended) = having(|life| life.has_lost_samples) {
        outcome.figures.doubts.push(format!(
            "{} seems to buffer its metrics, and the trial's end lost what it had not written; \
             flush after each line and write one at the start, or exit in good order on SIGTERM",
            ended.describe(trial)
        ));
    }

    let counts_lines = |ended: &&Ended| {
        ended.counts_lines && ended.lives.iter().any(|life| life.was_stopped_in_pipeline)
    };
    if let Some(ended) = all.iter().find(counts_lines) {
        outcome.figures.doubts.push(format!(
        "{} was ended while its output went through a pipe, where lines that it counts may have been waiting; \
         leave the pipe out, or exit in good order on SIGTERM", ended.describe(trial)));
    }

    let was_killed_in_mid_write = |life: &Remains| {
        life.end == End::Killed
            && (life.metrics.ends_in_mid_line() || life.metrics.ends_in_full_buffers())
    };
    if let Some(ended) = having(was_killed_in_mid_write) {
        outcome.figures.notes.push(format!(
            "{} was killed with metrics that it had not yet written; flush after each line to keep them",
            ended.describe(trial)
        ));
    }
}

fn most_held_up(all: &[Ended], trial: &Trial) -> Option<HeldUp> {
    let held_up = |ended: &&Ended| {
        ended
            .lives
            .iter()
            .map(|life| life.held_up)
            .sum::<Duration>()
    };
    let worst = all.iter().max_by_key(held_up)?;

    (!held_up(&worst).is_zero()).then(|| HeldUp {
        host: trial.hosts[worst.program.host].clone(),
        ms: millis(held_up(&worst)),
    })
}
