//! The settings of this machine that a trial's hosts inherit, and that can move a figure.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use nix::sched::sched_getaffinity;
use nix::unistd::Pid;
use procfs::{CurrentSI, KernelStats};

/// Linux's own default, and what most of the Internet's servers and phones run.
const USUAL_CONGESTION_CONTROL: &str = "cubic";

/// A sandbox has its own values of some of these, so they are read once, before it is entered.
pub static MACHINE: LazyLock<Machine> = LazyLock::new(Machine::read);

pub struct Machine {
    pub kernel: String,
    /// What hosts run unless the scenario names another.
    pub congestion_control: String,
    /// The most that a program can ask for with `SO_RCVBUF` and `SO_SNDBUF`, in bytes. No namespace can change them.
    pub rmem_max: Option<u64>,
    pub wmem_max: Option<u64>,
}

impl Machine {
    fn read() -> Self {
        let allowed = sysctl("net/ipv4/tcp_allowed_congestion_control");
        let default = sysctl("net/ipv4/tcp_congestion_control");

        Self {
            kernel: sysctl("kernel/osrelease"),
            congestion_control: choose_congestion_control(&allowed, &default).to_owned(),
            rmem_max: sysctl("net/core/rmem_max").parse().ok(),
            wmem_max: sysctl("net/core/wmem_max").parse().ok(),
        }
    }
}

/// A namespace may make its default only what the machine allows (`tcp_set_default_congestion_control`).
fn choose_congestion_control<'a>(allowed: &'a str, default: &'a str) -> &'a str {
    allowed
        .split_whitespace()
        .find(|&name| name == USUAL_CONGESTION_CONTROL)
        .unwrap_or(default)
}

/// A value under `/proc/sys`, or nothing where this kernel lacks it.
pub fn sysctl(name: &str) -> String {
    let value = fs::read_to_string(Path::new("/proc/sys").join(name));
    value.unwrap_or_default().trim().to_owned()
}

/// Running totals, over the cores that this process may use.
pub struct CoreTimes {
    pub cores: usize,
    pub idle_s: f64,
    pub interrupts_s: f64,
}

impl CoreTimes {
    pub fn read() -> Result<Self> {
        let allowed = sched_getaffinity(Pid::from_raw(0))?;
        let stats = KernelStats::current().context("cannot read the machine's CPU times")?;
        let seconds = |ms: Option<u64>| ms.unwrap_or(0) as f64 / 1e3;

        let mut total = Self {
            cores: 0,
            idle_s: 0.0,
            interrupts_s: 0.0,
        };
        for (core, times) in stats.cpu_time.iter().enumerate() {
            if allowed.is_set(core).unwrap_or(true) {
                total.cores += 1;
                total.idle_s += seconds(Some(times.idle_ms())) + seconds(times.iowait_ms());
                total.interrupts_s += seconds(times.irq_ms()) + seconds(times.softirq_ms());
            }
        }
        Ok(total)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cubic_is_chosen_wherever_it_is_allowed() {
        assert_eq!(choose_congestion_control("reno cubic bbr", "bbr"), "cubic");
        assert_eq!(choose_congestion_control("reno bbr", "bbr"), "bbr");
    }
}
