//! What a user should know of a run's network before reading any figure.

use std::time::Duration;

use crate::data::matrix::{Matrix, Missing};
use crate::network::{Layout, Offset, Paths};
use crate::scenario::Scenario;
use crate::trial::Trial;
use crate::units::{short, show_span};

/// Trials that together meet less than this share of a trace do not speak for it.
const SMALL_PART: f64 = 0.5;

pub fn on_network(scenario: &Scenario, trial: &Trial) -> Vec<String> {
    let mut notes = trial.assumptions.clone();
    notes.extend(scenario.remarks_on_files());
    notes.extend(
        scenario
            .matrix()
            .and_then(|matrix| on_missing_cells(&matrix)),
    );
    notes.extend(on_paths(&trial.layout));
    notes.extend(on_traces(trial));
    notes
}

fn on_missing_cells(matrix: &Matrix) -> Option<String> {
    let Missing { mirrored, unlinked } = matrix.missing();
    let missing = mirrored + unlinked;

    (missing > 0).then(|| {
        format!(
            "{missing} cells of the matrix are missing or zero: {mirrored} take the other direction's value, and {unlinked} are left without a link"
        )
    })
}

fn on_paths(layout: &Layout) -> Vec<String> {
    let mut paths = Paths::new(layout);
    let mut notes = Vec::new();

    let routers = paths.routing().most_routers();
    if routers >= layout.ttl().into() {
        notes.push(format!(
            "some paths cross {routers} routers, which no TTL outlasts; their packets are dropped"
        ));
    }

    if layout.pair_links.default.is_some() && layout.pair_links.delays.is_none() {
        return notes;
    }
    let mut unlinked = layout
        .pairs()
        .filter(|&(from, to)| paths.joined(layout, from, to).is_none());
    if let Some((from, to)) = unlinked.next() {
        notes.push(format!(
            "{} directed pairs have no link, such as {} > {}; their packets are dropped",
            1 + unlinked.count(),
            layout.names[from],
            layout.names[to]
        ));
    }
    notes
}

/// Repeats that all replay one stretch of a trace agree with one another, and their interval then looks surer than it is.
fn on_traces(trial: &Trial) -> Vec<String> {
    let layout = &trial.layout;
    let mut notes = Vec::new();

    for (index, (trace, name)) in layout.traces.iter().zip(&trial.trace_names).enumerate() {
        let uses = layout.settings().filter_map(|patch| patch.trace?);
        let offsets: Vec<_> = uses
            .filter(|it| it.index == index)
            .map(|it| it.offset)
            .collect();
        let share = trial.duration.div_duration_f64(trace.period());

        if share < SMALL_PART && offsets.iter().any(|&offset| offset != Offset::Random) {
            notes.push(format!(
                "every repeat meets the same {} of {name}, which is {} long, so the intervals describe only that {}% of it; `offset: random` starts each repeat at another point",
                show_span(trial.duration),
                show_span(Duration::from_millis(trace.period().as_millis() as u64)),
                short((share * 1000.0).round() / 10.0)
            ));
        }
    }
    notes
}

/// A figure in a mode's row would otherwise pass for that mode's doing.
pub fn on_uncarried(trial: &Trial) -> Option<String> {
    let hosts = crate::text::listed(trial.uncarried_hosts());
    let reason = if trial.has_overlay() {
        "those hosts are not among the overlay's `hosts`"
    } else {
        "the modes carry only the sample game; `overlay` in place of `game` would carry programs"
    };
    (!hosts.is_empty()).then(|| {
        format!("the programs on {hosts} meet the bare network in every mode, since {reason}")
    })
}
