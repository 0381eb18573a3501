//! Drops, bad spells and NATs' new mappings, for a trial's timeline.

use std::time::Duration;

use laglab_node::Time;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::network::{Cause, LinkId, NatId, Node};
use crate::units::counted;

/// Drops at one place for one cause make one line, while they are this close together and for this long at most.
const RUN_GAP: Duration = Duration::from_millis(100);
const LONGEST_RUN: Duration = Duration::from_secs(1);
const MOST_RUNS: usize = 4000;
const MOST_REMARKS: usize = 2000;

/// One line of a trial's timeline.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Incident {
    /// From time zero, and negative before it.
    pub at_s: f64,
    pub subject: String,
    pub what: String,
}

/// Takes the middle out of a list that is over `most`, and says how many went. How a trial began and how it ended say
/// most about why it failed.
pub fn keep_ends<T>(list: &mut Vec<T>, most: usize) -> usize {
    let excess = list.len().saturating_sub(most);
    if excess > 0 {
        list.drain(most / 2..most / 2 + excess);
    }
    excess
}

/// Where a packet was dropped.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Site {
    Link(LinkId),
    Nat(NatId),
    /// Somewhere else on its way.
    Path {
        from: Node,
        to: Node,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Run {
    first: Time,
    site: Site,
    cause: Cause,
    last: Time,
    packets: u64,
}

#[derive(Default)]
pub struct DropLog {
    open: FxHashMap<(Site, Cause), Run>,
    closed: Vec<Run>,
    left_out: usize,
    remarks: Vec<Remark>,
}

struct Remark {
    at: Time,
    site: Site,
    what: String,
}

impl DropLog {
    pub fn add(&mut self, now: Time, site: Site, cause: Cause, packets: u64) {
        let fresh = Run {
            first: now,
            site,
            cause,
            last: now,
            packets: 0,
        };
        let run = self.open.entry((site, cause)).or_insert(fresh);
        if now - run.last > RUN_GAP || now - run.first >= LONGEST_RUN {
            self.closed.push(std::mem::replace(run, fresh));
        }
        run.last = run.last.max(now);
        run.packets += packets;

        if self.closed.len() >= 2 * MOST_RUNS {
            self.thin_out();
        }
    }

    pub fn add_remark(&mut self, at: Time, site: Site, what: impl FnOnce() -> String) {
        let what = match self.remarks.len() {
            ..MOST_REMARKS => what(),
            MOST_REMARKS => "further mappings are left out from here".into(),
            _ => return,
        };
        self.remarks.push(Remark { at, site, what });
    }

    fn thin_out(&mut self) {
        self.closed.sort_unstable();
        self.left_out += keep_ends(&mut self.closed, MOST_RUNS);
    }

    pub(in crate::network) fn finish(
        mut self,
        zero: Time,
        name: impl Fn(Site) -> String,
    ) -> Vec<Incident> {
        self.closed.extend(self.open.values());
        self.thin_out();

        let incident = |run: &Run| {
            let packets = counted(run.packets as usize, "packet");
            let mut what = format!("{packets} dropped ({})", run.cause.describe());
            if run.last > run.first {
                what += &format!(", until {:.4}", seconds_from(zero, run.last));
            }
            Incident {
                at_s: seconds_from(zero, run.first),
                subject: name(run.site),
                what,
            }
        };
        let mut incidents: Vec<_> = self.closed.iter().map(incident).collect();

        if self.left_out > 0 {
            incidents.push(Incident {
                at_s: incidents[MOST_RUNS / 2 - 1].at_s,
                subject: "laglab".into(),
                what: format!("{} lines on drops are left out from here", self.left_out),
            });
        }
        incidents.extend(self.remarks.into_iter().map(|remark| Incident {
            at_s: seconds_from(zero, remark.at),
            subject: name(remark.site),
            what: remark.what,
        }));
        incidents
    }
}

pub fn seconds_from(zero: Time, time: Time) -> f64 {
    (time - zero).as_secs_f64() - (zero - time).as_secs_f64()
}
