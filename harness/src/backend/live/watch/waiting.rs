//! How long programs were ready to run and had no core, by the scheduler's own count (`/proc/PID/schedstat`).
//!
//! The scheduler does not say who had the core instead. The blame is shared out by CPU time: the trial's other
//! processes against everything else on the cores that the trial may use.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use laglab_node::Time;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::unistd::Pid;
use procfs::process::{Process, Schedstat};

use crate::backend::live::hosts::Counters;
use crate::machine::CoreTimes;
use crate::network::Host;
use crate::sys;
use crate::timing::Wait;
use crate::units::millis;

/// Added to the others' CPU time, in seconds. A wait while nobody ran, as under a container's quota, is then theirs.
const BENEFIT_OF_DOUBT: f64 = 0.005;
const LEAST_KEPT: Duration = Duration::from_millis(1);

pub struct Waiting {
    began: CpuTimes,
    /// By thread id: its host, and its counts when last seen.
    threads: HashMap<i32, (Host, Schedstat)>,
    accounts: Vec<Account>,
}

/// What one thread did between two looks.
#[derive(Clone, Copy, Default)]
struct Turn {
    waited: Duration,
    ran: Duration,
}

#[derive(Clone)]
struct Account {
    /// Of the thread that has waited longest since the last look. Threads wait side by side, so theirs do not add up.
    worst: Option<Turn>,
    looked_at: Time,
    waited_last_time: Duration,

    alive: Duration,
    total: Turn,
    waited_by_all_threads: Duration,
    wake_ups: u64,
    counters: Counters,
    waited_at_drops: Duration,
}

impl Waiting {
    pub fn start(hosts: usize) -> Result<Self> {
        let began = CpuTimes::read()?;
        let account = Account {
            worst: None,
            looked_at: began.at,
            waited_last_time: Duration::ZERO,
            alive: Duration::ZERO,
            total: Turn::default(),
            waited_by_all_threads: Duration::ZERO,
            wake_ups: 0,
            counters: Counters::default(),
            waited_at_drops: Duration::ZERO,
        };

        Ok(Self {
            began,
            threads: HashMap::new(),
            accounts: vec![account; hosts],
        })
    }

    /// Takes the counts of a process's threads. One that has exited no longer shows its host, but may be known.
    pub fn note_process(&mut self, process: Pid, host: Option<Host>) {
        let known = self.threads.get(&process.as_raw()).map(|(host, _)| *host);
        let Some(host) = host.or(known) else { return };
        // It may be gone already, and a kernel without CONFIG_SCHED_INFO has no counts.
        let Ok(threads) = Process::new(process.as_raw()).and_then(|it| it.tasks()) else {
            return;
        };

        for thread in threads.flatten() {
            if let Ok(counts) = thread.schedstat() {
                let before = self.threads.insert(thread.tid, (host, counts.clone()));
                self.accounts[host].add(before.map(|(_, counts)| counts), &counts);
            }
        }
    }

    /// Books what was noted of a host since the last call.
    pub fn close_interval(&mut self, host: Host, now: Time, counters: Counters) {
        let account = &mut self.accounts[host];
        let worst = account.worst.take();
        if worst.is_some() {
            account.alive += now - account.looked_at;
        }
        account.looked_at = now;

        let worst = worst.unwrap_or_default();
        account.total.waited += worst.waited;
        account.total.ran += worst.ran;

        // A program that reads nothing even when it has the core would have lost them anyway.
        let before = std::mem::replace(&mut account.counters, counters);
        if counters.udp_drops > before.udp_drops && counters.udp_reads > before.udp_reads {
            let waited = worst.waited.max(account.waited_last_time);
            account.waited_at_drops = account.waited_at_drops.max(waited);
        }

        account.waited_last_time = worst.waited;
    }

    /// Once all processes are reaped, so that their CPU time is this one's children's.
    pub fn finish(self, names: &[String]) -> Result<Vec<Wait>> {
        let ended = CpuTimes::read()?;
        let trials_s = ended.trials_s - self.began.trials_s;
        let busy_s = (ended.at - self.began.at).as_secs_f64() * ended.cores as f64
            - (ended.unclaimed_s - self.began.unclaimed_s);
        let others_s = (busy_s - trials_s).max(0.0) + BENEFIT_OF_DOUBT;

        let wait = |(account, name): (&Account, &String)| {
            let own_s = (trials_s - account.total.ran.as_secs_f64()).max(0.0);
            let blame = others_s / (others_s + own_s);
            let each_ms = millis(account.waited_by_all_threads) / account.wake_ups.max(1) as f64;
            let at_drops_ms = if blame > 0.5 {
                millis(account.waited_at_drops)
            } else {
                0.0
            };

            Wait {
                host: name.clone(),
                alive_ms: millis(account.alive),
                own_ms: millis(account.total.waited) * (1.0 - blame),
                others_ms: millis(account.total.waited) * blame,
                others_each_ms: each_ms * blame,
                drops: account.counters.udp_drops,
                others_at_drops_ms: at_drops_ms * blame,
            }
        };

        let accounts = self.accounts.iter().zip(names);
        let notable =
            accounts.filter(|(it, _)| it.total.waited >= LEAST_KEPT || it.counters.udp_drops > 0);
        Ok(notable.map(wait).collect())
    }
}

impl Account {
    fn add(&mut self, before: Option<Schedstat>, now: &Schedstat) {
        let since = |count: fn(&Schedstat) -> u64| {
            count(now).saturating_sub(before.as_ref().map_or(0, count))
        };
        let turn = Turn {
            waited: Duration::from_nanos(since(|it| it.run_delay)),
            ran: Duration::from_nanos(since(|it| it.sum_exec_runtime)),
        };

        self.waited_by_all_threads += turn.waited;
        self.wake_ups += since(|it| it.pcount);
        if self.worst.is_none_or(|worst| turn.waited > worst.waited) {
            self.worst = Some(turn);
        }
    }
}

/// Running totals, over the cores that this process may use.
struct CpuTimes {
    at: Time,
    cores: usize,
    /// Idle, or in interrupts, which mostly serve the trial's own packets.
    unclaimed_s: f64,
    trials_s: f64,
}

impl CpuTimes {
    fn read() -> Result<Self> {
        let times = CoreTimes::read()?;

        let mut trials_us = 0;
        for whose in [UsageWho::RUSAGE_SELF, UsageWho::RUSAGE_CHILDREN] {
            let usage = getrusage(whose)?;
            trials_us += (usage.user_time() + usage.system_time()).num_microseconds();
        }

        Ok(Self {
            at: sys::now(),
            cores: times.cores,
            unclaimed_s: times.idle_s + times.interrupts_s,
            trials_s: trials_us as f64 / 1e6,
        })
    }
}
