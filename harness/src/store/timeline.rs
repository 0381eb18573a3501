//! `timeline.log`: all that happened in a trial, in order, for finding out why it failed.

use std::fmt::Write;

use crate::network::{Incident, keep_ends};
use crate::outcome::Outcome;
use crate::text::clipped;

pub const FILE: &str = "timeline.log";
const MOST_ROUTE_CHANGES: usize = 4000;
const LONGEST_SUBJECT: usize = 40;
const LONGEST_LINE: usize = 400;

pub fn text(outcome: &Outcome) -> String {
    let of_trial = [events(outcome), route_changes(outcome), ending(outcome)].concat();
    let mut incidents: Vec<_> = of_trial.iter().chain(&outcome.timeline).collect();
    incidents.sort_by(|a, b| a.at_s.total_cmp(&b.at_s));

    let widths = incidents.iter().map(|it| it.subject.chars().count());
    let width = widths.max().unwrap_or(0).min(LONGEST_SUBJECT);
    let mut text = String::new();
    for incident in incidents {
        let _ = writeln!(
            text,
            "{:9.4}  {:width$}  {}",
            incident.at_s,
            clipped(&incident.subject, LONGEST_LINE),
            clipped(&incident.what, LONGEST_LINE)
        );
    }
    text
}

fn incident(at_s: f64, subject: &str, what: impl Into<String>) -> Incident {
    Incident {
        at_s,
        subject: subject.into(),
        what: what.into(),
    }
}

/// Those that the trial lasted for.
fn events(outcome: &Outcome) -> Vec<Incident> {
    let detail = &outcome.detail;
    let mut incidents = Vec::new();
    for event in &detail.events {
        let at_s = event.at.as_secs_f64();
        if at_s <= detail.seconds || event.is_live {
            let subject = if event.is_live { "ctl" } else { "event" };
            incidents.push(incident(at_s, subject, &event.label));
        }
    }
    incidents
}

fn route_changes(Outcome { pairs, detail, .. }: &Outcome) -> Vec<Incident> {
    let mut changes: Vec<_> = detail.route_changes.iter().collect();
    let left_out = keep_ends(&mut changes, MOST_ROUTE_CHANGES);

    let mut incidents = Vec::new();
    for change in changes {
        let path = pairs.path(change.from, &change.via, change.to);
        let what = format!("messages begin to arrive by {path}");
        incidents.push(incident(change.at_ms / 1e3, "game", what));
    }
    if left_out > 0 {
        let what = format!("{left_out} route changes are left out from here; routes.csv has them");
        incidents.push(incident(
            incidents[MOST_ROUTE_CHANGES / 2 - 1].at_s,
            "laglab",
            what,
        ));
    }
    incidents
}

fn ending(
    Outcome {
        figures, detail, ..
    }: &Outcome,
) -> Vec<Incident> {
    let first_line = |words: &String| words.lines().next().unwrap_or_default().to_owned();
    let failure = figures
        .failure
        .iter()
        .map(|it| format!("failed: {}", first_line(it)));
    let faults = figures.all_faults().map(|it| format!("invalid: {it}"));

    let lines = ["ends".to_owned()].into_iter().chain(failure).chain(faults);
    lines
        .map(|what| incident(detail.seconds, "trial", what))
        .collect()
}
