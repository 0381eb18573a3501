//! Watches the machine during a trial, for whatever would make its figures wrong or needs saying beside them.

mod congestion;
mod sentinel;
mod waiting;

use std::time::Duration;

use anyhow::Result;
use laglab_node::Time;
use nix::unistd::Pid;

use self::congestion::Algorithms;
use self::sentinel::Sentinel;
use self::waiting::Waiting;
use super::{Hosts, Period};
use crate::network::Host;
use crate::outcome::Figures;
use crate::sys;
use crate::timing::Stalls;
use crate::trial::Trial;
use crate::units::millis;

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// Looking at many processes takes long, so it then waits this many times as long as the last look took.
const REST_PER_LOOK: u32 = 100;
/// More trials than this at once share what so many would spend on looking.
const UNHURRIED_CROWD: usize = 4;

pub struct Watch<'a> {
    trial: &'a Trial,
    sentinel: Sentinel,
    /// The game's nodes report on themselves.
    programs: Option<ProgramWatch>,
}

struct ProgramWatch {
    waiting: Waiting,
    algorithms: Algorithms,
    look_at: Time,
    look_took: Duration,
    rest_per_look: u32,
}

/// When a trial's figures were at stake.
pub struct Exposure {
    pub whole: Period,
    /// Times when even a short stall decides a figure, however long the trial is.
    pub crucial: Vec<Period>,
}

impl<'a> Watch<'a> {
    /// `crowd` is how many trials share the machine.
    pub fn start(trial: &'a Trial, crowd: usize) -> Result<Self> {
        let programs = if trial.programs.is_empty() {
            None
        } else {
            Some(ProgramWatch {
                waiting: Waiting::start(trial.hosts.len())?,
                algorithms: Algorithms::default(),
                // Early, so that a short connection's algorithm is seen too.
                look_at: sys::now() + LOOK_EVERY / 2,
                look_took: Duration::ZERO,
                rest_per_look: REST_PER_LOOK * crowd.div_ceil(UNHURRIED_CROWD) as u32,
            })
        };

        Ok(Self {
            trial,
            sentinel: Sentinel::start()?,
            programs,
        })
    }

    /// Looks at the programs if it is time and nothing `due` would be delayed. Returns when it is next needed.
    /// `host_of` tells a program's process from any other.
    pub fn poll(
        &mut self,
        hosts: &Hosts,
        due: Option<Time>,
        host_of: impl Fn(Pid) -> Option<Host>,
    ) -> Result<Option<Time>> {
        let Some(watch) = &mut self.programs else {
            return Ok(None);
        };
        let now = sys::now();
        if now < watch.look_at {
            return Ok(Some(watch.look_at));
        }
        let is_overdue = now > watch.look_at + LOOK_EVERY;
        if !is_overdue && due.is_some_and(|due| due < now + watch.look_took) {
            return Ok(due);
        }

        let worked_before = sys::thread_cpu_time();
        watch.look(self.trial, hosts, host_of)?;
        watch.look_took = sys::thread_cpu_time() - worked_before;
        watch.look_at = sys::now() + LOOK_EVERY.max(watch.look_took * watch.rest_per_look);
        Ok(Some(watch.look_at))
    }

    /// Call it before reaping a program's process, which takes its account with it.
    pub fn on_exit(&mut self, process: Pid, host: Option<Host>) {
        if let Some(watch) = &mut self.programs {
            watch.waiting.note_process(process, host);
        }
    }

    /// Once all processes are reaped. `stalls` are those that the emulator and the nodes saw for themselves, and it
    /// returns all.
    pub fn finish(
        self,
        hosts: &Hosts,
        mut stalls: Vec<Period>,
        exposure: &Exposure,
        figures: &mut Figures,
    ) -> Result<Vec<Period>> {
        let seen = self.sentinel.finish()?;
        stalls.extend(seen.stalls);
        let stalls = distinct(stalls);
        figures.timing.watched_ms = millis(exposure.whole.length());
        figures.timing.stalls = weigh(&stalls, exposure);
        figures.timing.clock_step_ms = millis(seen.clock_step);

        if let Some(mut watch) = self.programs {
            watch.look(self.trial, hosts, |_| None)?;
            figures.timing.waits = watch.waiting.finish(&self.trial.hosts)?;
            figures.tcp = watch.algorithms.finish(self.trial);
        }
        Ok(stalls)
    }
}

impl ProgramWatch {
    fn look(
        &mut self,
        trial: &Trial,
        hosts: &Hosts,
        host_of: impl Fn(Pid) -> Option<Host>,
    ) -> Result<()> {
        for process in super::sandbox::processes()? {
            if let Some(host) = host_of(process) {
                self.waiting.note_process(process, Some(host));
            }
        }

        let now = sys::now();
        for host in trial.hosts_with_programs() {
            let counters = hosts.counters(host)?;
            self.waiting.close_interval(host, now, counters);

            if counters.tcp_connections > 0 {
                self.algorithms.note_use(host);
            }
            if counters.tcp_established > 0 {
                self.algorithms
                    .note_connections(host, hosts.tcp_connections(host)?);
            }
        }
        Ok(())
    }
}

/// One freeze of the machine is seen by all that were waiting.
fn distinct(mut stalls: Vec<Period>) -> Vec<Period> {
    stalls.sort_by_key(|stall| stall.from);
    let mut distinct = Vec::new();
    for stall in stalls {
        stall.append_to(&mut distinct);
    }
    distinct
}

fn weigh(stalls: &[Period], exposure: &Exposure) -> Stalls {
    let lengths_ms = |period: Period| {
        stalls
            .iter()
            .map(move |stall| millis(stall.within(period).length()))
    };
    let crucial_ms = exposure.crucial.iter().map(|&it| lengths_ms(it).sum());
    Stalls {
        total_ms: lengths_ms(exposure.whole).sum(),
        longest_ms: lengths_ms(exposure.whole).fold(0.0, f64::max),
        at_crucial_times_ms: crucial_ms.fold(0.0, f64::max),
    }
}
