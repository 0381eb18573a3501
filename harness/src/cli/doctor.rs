//! `laglab doctor`: a short real trial shows whether every step of set-up works.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Result, bail};
use laglab_node::Mode;
use serde_json::json;

use super::BAD_INPUT;
use crate::backend::{self, Backend, Job};
use crate::console::say;
use crate::data::Files;
use crate::machine::MACHINE;
use crate::outcome::Figures;
use crate::scenario::{Scenario, Source};

/// In the order of set-up, each with words that only its failure has.
const STEPS: [(&str, &[&str]); 5] = [
    (
        "user, network, mount and PID namespaces",
        &["user namespace:", "PID namespaces:"],
    ),
    ("private /proc and /etc/hosts", &["mount", "resolver"]),
    (
        "hosts with veth pairs and addresses",
        &["host's namespace", "veth", "addresses", "IPv6"],
    ),
    ("packet rings", &["packet ring"]),
    ("a game across the emulator", &[""]),
];

fn trial_on(backend: Backend) -> Result<Figures> {
    let scenario = json!({ "hosts": ["a", "b"], "default_link": { "delay": "10ms" }, "game": { "tick": "5ms" }, "duration": "1s" });
    let scenario = Scenario::new(
        Source::from_value("doctor".into(), scenario),
        Arc::new(Files::new(".".into())),
    )?;
    let folder = tempfile::tempdir()?;
    let job = Job {
        trial: scenario.trial(Some(Mode::P2p), 1)?,
        backend,
        folder: folder.path().into(),
        pcap: false,
        crowd: 1,
    };
    match backend::run(&job, &AtomicBool::new(false), || {})?
        .unwrap_or_default()
        .figures
    {
        Figures {
            failure: Some(failure),
            ..
        } => bail!(failure),
        figures => Ok(figures),
    }
}

pub fn execute() -> Result<i32> {
    let tried = trial_on(Backend::Pipe).map_err(|error| format!("{error:#}"));
    let first_line = tried.as_ref().err().and_then(|why| why.lines().next());

    for (step, signs) in STEPS {
        if let Err(why) = &tried
            && signs
                .iter()
                .any(|sign| first_line.unwrap_or_default().contains(sign))
        {
            say(format!("FAILED  {step}\n  {why}"))?;
            return Ok(BAD_INPUT);
        }
        say(format!("ok      {step}"))?;
    }

    let algorithm = &MACHINE.congestion_control;
    say(on_timing(&tried.unwrap_or_default()))?;
    say(format!(
        "ok      TCP: hosts run {algorithm} unless `tcp` names another"
    ))?;
    say(on_priority())?;
    say(on_open_files())?;
    say(match trial_on(Backend::Netem) {
        Ok(_) => "ok      netem (optional)".into(),
        Err(error) => format!("absent  netem (optional): {error:#}"),
    })?;
    Ok(0)
}

fn on_timing(figures: &Figures) -> String {
    let figure = |name| figures.metrics.get(name).copied().unwrap_or(f64::NAN);
    let timing = format!(
        "10 ms of delay took {:.3} ms, and the emulator ran {:.3} ms late at the 99th percentile",
        figure("latency_p50_ms"),
        figure("emulator_late_p99_ms")
    );

    let faults: Vec<_> = figures.all_faults().cloned().collect();
    if faults.is_empty() {
        return format!("ok      timing: {timing}");
    }
    let advice = "The machine is busy or throttled: stop other work, or raise `tolerance`.";
    format!(
        "WARNING timing: {timing}\n  {}. {advice}",
        faults.join("; ")
    )
}

fn on_priority() -> &'static str {
    // The priority ends with the thread.
    let attempt = std::thread::spawn(|| crate::sys::set_real_time(true));
    match attempt.join() {
        Ok(true) => "ok      real-time priority (optional)",
        _ => {
            "absent  real-time priority (optional): `ulimit -r 1` would keep the emulator on time on a busy machine"
        }
    }
}

fn on_open_files() -> String {
    const ENOUGH: u64 = 4096;

    let advice = "Raise the hard limit (`ulimit -Hn`).";
    match crate::sys::raise_file_limit() {
        files @ ENOUGH.. => format!("ok      open files: {files}"),
        files => format!("WARNING open files: {files} limits hosts and trials at once. {advice}"),
    }
}
