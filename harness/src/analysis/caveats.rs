//! What the machine did to trials that are valid all the same, where it is enough to show in a figure.

use crate::timing::{Lateness, Timing, Wait};
use crate::units::round;

/// Lateness is worth a word from this much, or this share of the path's delay if that is more.
const NOTABLE_LATENESS_MS: f64 = 0.25;
const NOTABLE_LATENESS_OF_PATH: f64 = 0.01;
const NOTABLE_WAITING_SHARE: f64 = 0.05;
/// Every program waits a moment when it starts.
const NOTABLE_WAITING_MS: f64 = 50.0;

/// Each speaks of the worst of these trials.
pub fn of(timings: &[&Timing]) -> Vec<String> {
    let caveats = [
        lateness(timings, "Packets left", |timing| timing.emulator),
        lateness(timings, "The game's timers rang", |timing| timing.nodes),
        stalls(timings),
        waiting(timings, "the trial's own programs", |wait| wait.own_ms),
        waiting(timings, "other work", |wait| wait.others_ms),
    ];
    caveats.into_iter().flatten().collect()
}

fn lateness(
    timings: &[&Timing],
    what: &str,
    pick: fn(&Timing) -> Option<Lateness>,
) -> Option<String> {
    let notable = |timing: &&Timing| {
        let least_ms = NOTABLE_LATENESS_MS.max(timing.path_delay_ms * NOTABLE_LATENESS_OF_PATH);
        pick(timing)
            .map(|late| late.p99_ms)
            .filter(|&ms| ms > least_ms)
    };

    let worst_ms = timings.iter().filter_map(notable).reduce(f64::max)?;
    Some(format!(
        "{what} up to {} ms late at the 99th percentile, so tails of latency may be that much too high.",
        round(worst_ms)
    ))
}

fn stalls(timings: &[&Timing]) -> Option<String> {
    let longest_ms = timings
        .iter()
        .map(|it| it.stalls.longest_ms)
        .fold(0.0, f64::max);
    (longest_ms > 0.0)
        .then(|| format!("The machine stalled for up to {longest_ms:.0} ms at a time."))
}

fn waiting(timings: &[&Timing], behind: &str, pick: fn(&Wait) -> f64) -> Option<String> {
    let share = |wait: &Wait| pick(wait) / wait.alive_ms;
    let worst = timings
        .iter()
        .flat_map(|timing| &timing.waits)
        .filter(|wait| pick(wait) > NOTABLE_WAITING_MS && share(wait) > NOTABLE_WAITING_SHARE)
        .max_by(|a, b| share(a).total_cmp(&share(b)))?;

    Some(format!(
        "A program on {} waited for a core up to {:.0}% of its time, behind {behind}.",
        worst.host,
        100.0 * share(worst).min(1.0)
    ))
}
