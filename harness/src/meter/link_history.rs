//! What the links between the members were set to, moment by moment, so that a report can show why a path changed.

use std::collections::BTreeSet;
use std::time::Duration;

use laglab_node::Time;

use crate::network::Host;
use crate::outcome::{LinkHistory, LinkState};
use crate::trial::Trial;
use crate::units::millis;

/// A report does not draw the links of a larger group.
const MOST_MEMBERS: usize = 9;
/// Links that change by themselves are looked at this often, or less if that would be too many looks.
const LOOK: Duration = Duration::from_millis(100);
const MOST_LOOKS: u32 = 300;
/// Smaller changes are not kept.
const LEAST_LOSS_CHANGE_PCT: f32 = 0.5;
const LEAST_DELAY_CHANGE_MS: f32 = 0.5;

pub fn of(trial: &Trial, members: &[Host]) -> Vec<LinkHistory> {
    if members.len() > MOST_MEMBERS {
        return Vec::new();
    }
    let mut histories = Vec::new();
    for &from in members {
        let others = members.iter().filter(|&&to| to != from);
        histories.extend(others.map(|&to| LinkHistory {
            from,
            to,
            states: Vec::new(),
        }));
    }

    let mut network = trial.still_network();
    for now in moments(trial, LOOK.max(trial.duration / MOST_LOOKS)) {
        network.advance(Time::ZERO + now);
        for LinkHistory { from, to, states } in &mut histories {
            let is_cut = trial.is_down(*from, now, now) || trial.is_down(*to, now, now);
            let condition = network.condition(*from, *to).filter(|_| !is_cut);
            let state = LinkState {
                at_s: now.as_secs_f32(),
                delay_ms: condition.map(|it| millis(it.delay) as f32),
                loss_pct: condition.map_or(100.0, |it| 100.0 * it.loss as f32),
            };

            if states.last().is_none_or(|last| differ(last, &state)) {
                states.push(state);
            }
        }
    }

    // These are pairs that no link ever joined.
    histories.retain(|it| it.states.iter().any(|state| state.delay_ms.is_some()));
    histories
}

/// Time zero, and each time at which a link may have changed. Those that change by themselves do so every `look`.
pub fn moments(trial: &Trial, look: Duration) -> BTreeSet<Duration> {
    let layout = &trial.layout;
    let changes = layout.changes.iter().map(|change| change.at);
    let lives = trial.lives.iter().map(|event| event.at);

    let mut moments = BTreeSet::from_iter(changes.chain(lives).chain([Duration::ZERO]));
    moments.retain(|&at| at <= trial.duration);
    if layout.radio.is_some() || !layout.traces.is_empty() {
        let looks = (1..).map(|step| look * step);
        moments.extend(looks.take_while(|&at| at < trial.duration));
    }
    moments
}

fn differ(one: &LinkState, other: &LinkState) -> bool {
    let has_other_delay = match one.delay_ms.zip(other.delay_ms) {
        Some((one, other)) => (one - other).abs() >= LEAST_DELAY_CHANGE_MS,
        None => one.delay_ms != other.delay_ms,
    };
    has_other_delay || (one.loss_pct - other.loss_pct).abs() >= LEAST_LOSS_CHANGE_PCT
}
