//! Finds each time that a path in use was harmed, and how long its pair waited for messages over another.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use laglab_node::Time;

use super::link_history::moments;
use crate::network::{Condition, Host};
use crate::outcome::{PairRow, RouteChange};
use crate::trial::{Game, Trial};
use crate::units::millis;

/// A link is harmed when it is this much worse than the best that it has been, is cut, or ends at a killed host.
const MORE_LOSS: f64 = 0.25;
const MORE_DELAY: Duration = Duration::from_millis(50);
/// How often links that change by themselves are looked at.
const LOOK: Duration = Duration::from_millis(20);
const MOST_LOOKS: u32 = 50_000;

type Pair = (Host, Host);

/// One pair's time on a harmed path.
pub struct Wait {
    pub since_ms: f64,
    pub length_ms: f64,
    /// Whether it ended on another path, and not because the link healed or the trial ended.
    pub is_mended: bool,
}

impl Wait {
    fn new(since_ms: f64, until_ms: f64, is_mended: bool) -> Self {
        Self {
            since_ms,
            length_ms: (until_ms - since_ms).max(0.0),
            is_mended,
        }
    }
}

/// The longest of each kind.
#[derive(Default)]
pub struct Waits {
    pub mended: Option<Wait>,
    pub unmended: Option<Wait>,
}

impl Waits {
    fn add(&mut self, wait: Wait) {
        let longest = if wait.is_mended {
            &mut self.mended
        } else {
            &mut self.unmended
        };
        if longest
            .as_ref()
            .is_none_or(|it| it.length_ms < wait.length_ms)
        {
            *longest = Some(wait);
        }
    }
}

pub fn longest_waits(
    trial: &Trial,
    game: &Game,
    pairs: &[PairRow],
    changes: &[RouteChange],
) -> Waits {
    let mut waits = Waits::default();
    let layout = &trial.layout;
    let times = moments(trial, LOOK.max(trial.duration / MOST_LOOKS));
    if times.len() == 1 && layout.changes.is_empty() && trial.lives.is_empty() {
        return waits;
    }

    let mut network = trial.still_network();
    let mut paths: BTreeMap<Pair, Vec<Host>> = pairs
        .iter()
        .map(|row| ((row.from, row.to), game.server.into_iter().collect()))
        .collect();
    let mut best: BTreeMap<Pair, Condition> = layout
        .pairs()
        .filter_map(|(a, b)| Some(((a, b), network.condition(a, b)?)))
        .collect();
    let (mut harmed, mut waiting) = (BTreeSet::<Pair>::new(), BTreeMap::<Pair, f64>::new());
    let mut changes = changes.iter().peekable();
    for now in times.into_iter().map(Some).chain([None]) {
        let crosses = |harmed: &BTreeSet<Pair>, (from, to): Pair, via: &[Host]| {
            [from]
                .iter()
                .chain(via)
                .zip(via.iter().chain([&to]))
                .any(|(&a, &b)| harmed.contains(&(a, b)))
        };
        while let Some(change) =
            changes.next_if(|change| now.is_none_or(|now| change.at_ms <= millis(now)))
        {
            let pair = (change.from, change.to);
            paths.insert(pair, change.via.clone());
            if !crosses(&harmed, pair, &change.via)
                && let Some(since) = waiting.remove(&pair)
            {
                waits.add(Wait::new(since, change.at_ms, true));
            }
        }

        let Some(now) = now else { break };
        network.advance(Time::ZERO + now);
        let down: Vec<_> = (0..layout.hosts)
            .map(|host| trial.is_down(host, now.saturating_sub(Duration::from_nanos(1)), now))
            .collect();
        harmed.clear();
        for (&(a, b), best) in &mut best {
            match network.condition(a, b).filter(|_| !down[a] && !down[b]) {
                Some(link)
                    if link.loss < best.loss + MORE_LOSS
                        && link.delay < best.delay + MORE_DELAY =>
                {
                    *best = Condition {
                        delay: best.delay.min(link.delay),
                        loss: best.loss.min(link.loss),
                    };
                }
                _ => _ = harmed.insert((a, b)),
            }
        }
        for (&pair, via) in &paths {
            if !down[pair.0] && !down[pair.1] && crosses(&harmed, pair, via) {
                waiting.entry(pair).or_insert(millis(now));
            } else if let Some(since) = waiting.remove(&pair) {
                waits.add(Wait::new(since, millis(now), false));
            }
        }
    }

    for since in waiting.into_values() {
        waits.add(Wait::new(since, millis(trial.duration), false));
    }
    waits
}
