//! What to ask of the kernel at the start, and at each change.

use std::collections::BTreeMap;
use std::time::Duration;

use super::stages::Row;
use super::switching::Switching;
use super::tc::Script;
use super::timeline::{self, LinkKey, Moment};
use crate::network::{FULL_MTU, Limit, LinkView, Node};
use crate::trial::Trial;

/// Jitter hardly goes further than this many deviations.
const JITTER_REACH: u32 = 5;
/// The game's last messages are not waited for longer than this in any one queue.
const LONGEST_QUEUEING_S: f64 = 5.0;

pub struct Route {
    pub router: Node,
    pub to: Node,
    pub through: Option<Node>,
}

pub struct Step {
    pub at: Duration,
    /// For `tc -batch`.
    pub commands: String,
    pub routes: Vec<Route>,
}

pub struct Plan {
    pub rows: BTreeMap<LinkKey, Row>,
    /// The first sets the network up.
    pub steps: Vec<Step>,
    /// The kernel measures neither, so they come from the settings.
    pub longest_transit: Duration,
    pub mean_transit: Duration,
}

impl Plan {
    pub fn new(trial: &Trial) -> Self {
        let mut plan = Self {
            rows: rows_of(trial),
            steps: Vec::new(),
            longest_transit: Duration::ZERO,
            mean_transit: Duration::ZERO,
        };
        let switching = Switching {
            layout: &trial.layout,
            rows: &plan.rows,
        };

        let mut script = Script::default();
        switching.write_fixed(&mut script);
        let mut routes = BTreeMap::new();
        for moment in timeline::moments(trial) {
            for (key, link) in &moment.links {
                plan.rows[key].write(link, &mut script);
            }
            switching.write(&moment, &mut script);

            let changed = moment
                .routes
                .iter()
                .filter(|&(&key, &next)| routes.insert(key, next) != Some(next));
            plan.steps.push(Step {
                at: moment.at.unwrap_or_default(),
                commands: script.take(),
                routes: changed
                    .map(|(&(router, to), &through)| Route {
                        router,
                        to,
                        through,
                    })
                    .collect(),
            });

            let longest = sums(&moment, longest_crossing).max().unwrap_or_default();
            plan.longest_transit = plan.longest_transit.max(longest);
            if moment.at.is_none() {
                let total: Duration = sums(&moment, |link| link.settings.delay).sum();
                plan.mean_transit = total / moment.paths.len().max(1) as u32;
            }
        }
        plan
    }
}

/// One for each link that exists at any time.
fn rows_of(trial: &Trial) -> BTreeMap<LinkKey, Row> {
    let mut rows = BTreeMap::new();
    for (key, link) in timeline::moments(trial).flat_map(|moment| moment.links) {
        let number = rows.len();
        let row = rows.entry(key).or_insert(Row {
            number,
            first_queue: None,
        });
        if link.settings.rate.is_some() {
            row.first_queue.get_or_insert(link);
        }
    }
    rows
}

/// For each path, the sum over its links.
fn sums(moment: &Moment, time: fn(&LinkView) -> Duration) -> impl Iterator<Item = Duration> {
    let paths = moment.paths.iter();
    paths.map(move |path| path.iter().map(|key| time(&moment.links[key])).sum())
}

fn longest_crossing(link: &LinkView) -> Duration {
    let waiting_bytes = match link.limit {
        Limit::Packets(packets) => packets as f64 * f64::from(FULL_MTU),
        Limit::Bytes(bytes) | Limit::AboutBytes(bytes) => bytes as f64,
        Limit::None => f64::INFINITY,
    };
    let bits = (waiting_bytes + f64::from(FULL_MTU)) * 8.0;

    let settings = &link.settings;
    let queueing_s = settings
        .rate
        .map_or(0.0, |rate| (bits / rate).min(LONGEST_QUEUEING_S));
    settings.delay + settings.jitter * JITTER_REACH + Duration::from_secs_f64(queueing_s)
}
