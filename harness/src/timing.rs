//! How well the machine kept time during a trial, and the rule for when that spoils the figures.
//!
//! The evidence is stored with the trial, so that it can be judged again by another tolerance.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::distribution::Distribution;
use crate::units::{millis, short};

/// The limits that do not follow the path are multiples of this, unless a `tolerance` is given.
const USUAL_TOLERANCE_MS: f64 = 2.0;
/// A single stall may last this many tolerances.
const STALL_TOLERANCES: f64 = 50.0;

/// Mean lateness goes straight into mean latency. This much each way is half a millisecond of round trip.
const MEAN_LATENESS_MS: f64 = 0.25;
const MEAN_LATENESS_OF_PATH: f64 = 0.01;
/// Stalls lose time, and with it throughput and ticks, in proportion to their share of the trial.
const STALLED_SHARE: f64 = 0.01;
/// A program that waits this share of its time for a core runs that much slower.
const WAITING_SHARE: f64 = 0.1;
const HELD_UP_SHARE: f64 = 0.05;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Timing {
    /// How long the trial was watched.
    pub watched_ms: f64,
    /// The mean time that the scenario's links gave a packet.
    pub path_delay_ms: f64,
    /// How late packets left; on `netem`, how late events were made.
    pub emulator: Option<Lateness>,
    /// How late the timers of the game's nodes rang.
    pub nodes: Option<Lateness>,
    pub stalls: Stalls,
    /// The largest step of the wall clock, either way.
    pub clock_step_ms: f64,
    /// For each host whose programs waited at all.
    pub waits: Vec<Wait>,
    /// The program that waited longest for laglab to take its output.
    pub held_up: Option<HeldUp>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Lateness {
    pub mean_ms: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub max_ms: f64,
}

impl Lateness {
    pub fn of(late_ms: &Distribution) -> Option<Self> {
        Some(Self {
            mean_ms: late_ms.mean()?,
            p50_ms: late_ms.quantile(0.5)?,
            p99_ms: late_ms.quantile(0.99)?,
            max_ms: late_ms.quantile(1.0)?,
        })
    }
}

/// The times when the emulator, a node or the whole trial stood still.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Stalls {
    pub total_ms: f64,
    pub longest_ms: f64,
    /// The part that fell just before a failure, or while convergence or recovery was being timed.
    pub at_crucial_times_ms: f64,
}

/// The time for which a host's programs were ready to run, and had no core.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Wait {
    pub host: String,
    /// How long the host had any program.
    pub alive_ms: f64,
    /// Behind the trial's own processes, which is no fault.
    pub own_ms: f64,
    /// Behind anything else on the machine.
    pub others_ms: f64,
    /// The mean wait behind others, each time that a thread became ready.
    pub others_each_ms: f64,
    /// Datagrams that found a program's socket full.
    pub drops: u64,
    /// The longest wait behind others at about the time of such a drop.
    pub others_at_drops_ms: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeldUp {
    pub host: String,
    pub ms: f64,
}

/// The limits for one trial. A `tolerance` that the user gives is absolute; without one they follow the harm.
struct Rule<'a> {
    timing: &'a Timing,
    given_ms: Option<f64>,
}

impl Timing {
    /// The ways in which the figures cannot be trusted.
    pub fn faults(&self, tolerance: Option<Duration>) -> Vec<String> {
        let rule = Rule::new(self, tolerance);

        let mut faults = Vec::new();
        faults.extend(self.emulator.and_then(|it| rule.lateness("emulator", it)));
        faults.extend(self.nodes.and_then(|it| rule.lateness("nodes", it)));
        faults.extend(self.disruptions(tolerance));
        faults
    }

    /// Those of the faults that could make a sound program fail, as a little lateness could not.
    pub fn disruptions(&self, tolerance: Option<Duration>) -> Vec<String> {
        let rule = Rule::new(self, tolerance);

        let mut faults = Vec::new();
        faults.extend(rule.stalls());
        faults.extend(rule.clock_step());
        faults.extend(self.waits.iter().find_map(|wait| rule.waiting(wait)));
        faults.extend(self.waits.iter().find_map(|wait| rule.drops(wait)));
        faults.extend(self.held_up.as_ref().and_then(|it| rule.held_up(it)));
        faults
    }
}

impl<'a> Rule<'a> {
    fn new(timing: &'a Timing, tolerance: Option<Duration>) -> Self {
        Self {
            timing,
            given_ms: tolerance.map(millis),
        }
    }

    fn tolerance_ms(&self) -> f64 {
        self.given_ms.unwrap_or(USUAL_TOLERANCE_MS)
    }

    fn longest_stall_ms(&self) -> f64 {
        self.tolerance_ms() * STALL_TOLERANCES
    }

    /// A share of some time that may be lost, which a given tolerance scales. One short stall is always allowed.
    fn allowance_ms(&self, share: f64, of_ms: f64) -> f64 {
        let scaled = share * self.tolerance_ms() / USUAL_TOLERANCE_MS;
        (scaled * of_ms).max(self.longest_stall_ms())
    }

    fn lateness(&self, who: &str, late: Lateness) -> Option<String> {
        let breach = |late_ms: f64, limit_ms: f64, when: &str| {
            (late_ms > limit_ms).then(|| {
                let limit = short((limit_ms * 1e6).round() / 1e6);
                format!("the {who} ran {late_ms:.2} ms late {when} (limit {limit} ms)")
            })
        };

        match self.given_ms {
            Some(tolerance_ms) => breach(late.max_ms, self.longest_stall_ms(), "at worst")
                .or_else(|| breach(late.p99_ms, tolerance_ms, "at the 99th percentile"))
                .or_else(|| breach(late.p50_ms, tolerance_ms / 4.0, "at the median")),
            None => {
                let of_path = self.timing.path_delay_ms * MEAN_LATENESS_OF_PATH;
                let limit_ms = (of_path.max(MEAN_LATENESS_MS) * 100.0).round() / 100.0;
                breach(late.mean_ms, limit_ms, "on average")
            }
        }
    }

    fn stalls(&self) -> Option<String> {
        let stalls = self.timing.stalls;
        let is_too_long = match self.given_ms {
            Some(_) => stalls.longest_ms > self.longest_stall_ms(),
            None => stalls.total_ms > self.allowance_ms(STALLED_SHARE, self.timing.watched_ms),
        };

        if is_too_long {
            Some(format!(
                "the trial stalled for {:.0} of its {:.0} ms",
                stalls.total_ms, self.timing.watched_ms
            ))
        } else if stalls.at_crucial_times_ms > self.longest_stall_ms() {
            Some(format!(
                "the trial stalled for {:.0} ms just before it failed, or while a change of path was being timed",
                stalls.at_crucial_times_ms
            ))
        } else {
            None
        }
    }

    fn clock_step(&self) -> Option<String> {
        let step_ms = self.timing.clock_step_ms;
        (step_ms > self.tolerance_ms())
            .then(|| format!("the wall clock was stepped by {step_ms:.0} ms"))
    }

    fn waiting(&self, wait: &Wait) -> Option<String> {
        let is_slowed = wait.others_ms > self.allowance_ms(WAITING_SHARE, wait.alive_ms);
        let wakes_late =
            wait.others_each_ms > self.tolerance_ms() && wait.others_ms > self.longest_stall_ms();

        (is_slowed || wakes_late).then(|| {
            format!(
                "other work on this machine kept a program on {} off the cores for {:.0} of its {:.0} ms",
                wait.host, wait.others_ms, wait.alive_ms
            )
        })
    }

    fn drops(&self, wait: &Wait) -> Option<String> {
        (wait.others_at_drops_ms > self.tolerance_ms()).then(|| {
            format!(
                "a program's socket on {} dropped {} datagrams while other work kept it off the cores",
                wait.host, wait.drops
            )
        })
    }

    fn held_up(&self, held: &HeldUp) -> Option<String> {
        (held.ms > self.allowance_ms(HELD_UP_SHARE, self.timing.watched_ms)).then(|| {
            format!(
                "a program on {} wrote faster than laglab could read, and was held up for {:.0} ms; send that output to a file",
                held.host, held.ms
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lasting(seconds: f64) -> Timing {
        Timing {
            watched_ms: seconds * 1e3,
            path_delay_ms: 20.0,
            ..Timing::default()
        }
    }

    fn is_valid(timing: &Timing) -> bool {
        timing.faults(None).is_empty()
    }

    #[test]
    fn a_stall_is_judged_by_its_share_of_the_trial_and_by_when_it_fell() {
        let stalled = |seconds, at_crucial_times_ms| Timing {
            stalls: Stalls {
                total_ms: 300.0,
                longest_ms: 300.0,
                at_crucial_times_ms,
            },
            ..lasting(seconds)
        };

        assert!(!is_valid(&stalled(10.0, 0.0)));
        assert!(is_valid(&stalled(600.0, 0.0)));
        assert!(!is_valid(&stalled(600.0, 300.0)));
    }

    #[test]
    fn lateness_is_judged_against_the_path_unless_a_tolerance_is_given() {
        let on_path = |path_delay_ms| Timing {
            path_delay_ms,
            emulator: Some(Lateness {
                mean_ms: 0.8,
                p50_ms: 0.1,
                p99_ms: 4.0,
                max_ms: 9.0,
            }),
            ..lasting(10.0)
        };
        let faults_at = |ms| on_path(300.0).faults(Some(Duration::from_millis(ms)));

        assert!(!is_valid(&on_path(5.0)));
        assert!(is_valid(&on_path(300.0)));
        assert!(faults_at(3)[0].contains("99th percentile"));
        assert!(faults_at(5).is_empty());
    }

    #[test]
    fn only_waiting_behind_others_is_a_fault() {
        let waiting = |own_ms, others_ms| Timing {
            waits: vec![Wait {
                alive_ms: 10_000.0,
                own_ms,
                others_ms,
                ..Wait::default()
            }],
            ..lasting(10.0)
        };

        assert!(is_valid(&waiting(6000.0, 200.0)));
        assert!(!is_valid(&waiting(0.0, 3000.0)));
    }
}
