//! `laglab shell`.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use laglab_node::Mode;

use super::ScenarioArgs;
use crate::backend::live::control::{Named, Presence};
use crate::backend::live::mounts;
use crate::backend::live::sandbox::{self, Side};
use crate::backend::live::supervisor::Supervisor;
use crate::backend::{Backend, Job};
use crate::campaign::{Opened, Request};
use crate::console::warn;
use crate::network::Host;
use crate::scenario::Scenario;
use crate::store::{timeline, write_file};
use crate::trial::Trial;

#[derive(Args)]
pub struct Shell {
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// The host to run on
    host: String,
    /// Carry the programs' packets by this mode of the scenario's `overlay` [default: p2p, the bare network]
    #[arg(long, value_parser = ["p2p", "angel", "adaptive"])]
    mode: Option<String>,
    /// Keep the programs' logs, the timeline and the captures in this new folder [default: nothing is kept, unless --pcap]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Name the network, so that `ctl` and `attach` can reach it from another terminal
    #[arg(long)]
    name: Option<String>,
    /// The command [default: $SHELL]
    #[arg(last = true)]
    command: Vec<OsString>,
}

/// A scenario's network and programs, without its game.
pub fn network_of(request: &Request, overlay_mode: Option<Mode>) -> Result<(Scenario, Trial)> {
    let Opened {
        mut source,
        files,
        sweep: sweeps,
        variants,
        ..
    } = request.open()?;

    if let Some(setting) = request.settings.iter().find(|it| it.values.len() > 1) {
        bail!("`{}` can have only one value here", setting.key);
    }

    let first_values: Vec<_> = sweeps
        .into_iter()
        .map(|sweep| (sweep.key, sweep.values[0].clone()))
        .collect();
    source.set_all(&first_values)?;
    if let Some(baseline) = variants.first() {
        baseline.apply_to(&mut source)?;
    }

    let scenario = Scenario::new(source, files)?;
    ensure!(
        overlay_mode.is_none() || scenario.spec.overlay.is_some(),
        "--mode: {} has no `overlay`; add `overlay: {{}}`",
        scenario.source.origin
    );

    let mut trial = scenario.trial(overlay_mode, scenario.seed_of(1))?;
    // A shell judges nothing.
    trial.watched.clear();
    Ok((scenario, trial))
}

impl Shell {
    pub fn execute(self) -> Result<i32> {
        let request = self.scenario.request();
        let mode = Mode::ALL
            .into_iter()
            .find(|it| Some(it.name()) == self.mode.as_deref());
        let backend = request.backend.unwrap_or_default();
        let (_, trial) = network_of(&request, mode)?;
        ensure!(
            backend != Backend::Sim,
            "the sim back end has no real hosts; use `--backend pipe`"
        );
        backend.accept(&trial, request.pcap)?;
        let host = trial.host_called(&self.host)?;

        let named = self.name.as_deref().map(Named::claim).transpose()?;
        let file = std::fs::canonicalize(&request.scenario)
            .unwrap_or(request.scenario.to_lowercase().into());
        let presence = Presence::on(file.as_os_str().as_encoded_bytes())?;
        if presence.has_others {
            warn(
                "note: this is a separate network from your other shell on this scenario. To share one, give the first \
                  `--name NAME`, and enter it with `laglab attach NAME HOST`",
            );
        }

        let out = if self.out.is_none() && request.pcap {
            Some(crate::store::Folder::fresh_path("shell")?)
        } else {
            self.out
        };
        if let Some(out) = &out {
            std::fs::create_dir_all(out)
                .with_context(|| format!("cannot create {}", out.display()))?;
            ensure!(
                out.read_dir()?.next().is_none(),
                "{} is not empty; choose another --out",
                out.display()
            );
            warn(format!("Logs and captures go to {}", out.display()));
        }

        let job = Job {
            trial,
            backend,
            folder: out
                .map(std::path::absolute)
                .transpose()?
                .unwrap_or_default(),
            pcap: request.pcap,
            crowd: 1,
        };
        visit(job, named, host, &or_own_shell(self.command))
    }
}

pub fn or_own_shell(command: Vec<OsString>) -> Vec<OsString> {
    match command.is_empty() {
        true => vec![std::env::var_os("SHELL").unwrap_or("/bin/sh".into())],
        false => command,
    }
}

/// At a terminal, Ctrl-C is meant for the command, which gets it too.
pub fn leave_interrupts_to_command() -> Result<()> {
    if std::io::stdin().is_terminal() {
        signal_hook::flag::register(signal_hook::consts::SIGINT, Arc::default())?;
    }
    Ok(())
}

/// Runs a command on a host and returns its status. A job without a folder keeps nothing.
pub fn visit(mut job: Job, named: Option<Named>, host: Host, command: &[OsString]) -> Result<i32> {
    if let Side::Outside(inside) = sandbox::enter()? {
        leave_interrupts_to_command()?;
        return sandbox::wait_for(inside);
    }

    crate::backend::live::mount_files(&job.trial.layout)?;
    if job.folder.as_os_str().is_empty() {
        job.folder = mounts::open_folder("out")?;
    }
    let mut supervisor = Supervisor::new(&job)?;
    if let Some(named) = named {
        supervisor.answer_to(named)?;
    }
    let (status, outcome) = supervisor.run_guest(host, command)?;
    write_file(&job.folder.join(timeline::FILE), timeline::text(&outcome))?;

    let figures = outcome.figures;
    for fault in figures.all_faults().chain(&figures.notes) {
        warn(format!("warning: {fault}"));
    }
    if let Some(failure) = figures.failure {
        warn(format!("error: {failure}"));
    }
    Ok(status.unwrap_or(1))
}
