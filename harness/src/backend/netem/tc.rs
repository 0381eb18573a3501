//! Running `tc`.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::io::Write as _;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

/// Commands for `tc -batch`, of which only those are kept that change something.
#[derive(Default)]
pub struct Script {
    options: HashMap<String, String>,
    text: String,
}

impl Script {
    /// `command` names a queue discipline, a class or a filter, and `options` say how it is to be.
    pub fn set(&mut self, command: String, options: String) {
        if self.options.get(&command) != Some(&options) {
            let _ = writeln!(self.text, "{command} {options}");
            self.options.insert(command, options);
        }
    }

    /// The commands since it was last called.
    pub fn take(&mut self) -> String {
        std::mem::take(&mut self.text)
    }
}

pub fn spawn(options: &[&str]) -> Result<Child> {
    let path = format!(
        "{}:/usr/sbin:/sbin",
        std::env::var("PATH").unwrap_or_default()
    );
    Command::new("tc")
        .env("PATH", path)
        .args(options)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .context("the netem back end needs `tc`; install iproute2, or use `--backend pipe`")
}

/// Returns what it prints.
pub fn run(options: &[&str], script: &str) -> Result<String> {
    let mut child = spawn(options)?;
    let mut input = child.stdin.take().expect("it was piped");
    let output = std::thread::scope(|scope| {
        // If it stops reading, its own words say why.
        scope.spawn(move || input.write_all(script.as_bytes()));
        child.wait_with_output()
    })?;

    let said = String::from_utf8_lossy(&output.stderr);
    if said.contains("Specified qdisc kind is unknown") {
        bail!(
            "this kernel has no netem (sch_netem, with sch_htb, sch_ingress, cls_flower, act_gact, act_mirred, act_skbmod and any `aqm` that you use); use `--backend pipe`"
        );
    }
    ensure!(
        output.status.success(),
        "the kernel's netem refused: {}",
        said.trim()
    );
    Ok(String::from_utf8_lossy_owned(output.stdout))
}

pub fn batch(script: &str) -> Result<()> {
    run(&["-batch", "-"], script).map(drop)
}
