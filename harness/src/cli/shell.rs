//! `laglab shell`.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;

use super::ScenarioArgs;
use crate::backend::live::mounts;
use crate::backend::live::sandbox::{self, Side};
use crate::backend::live::supervisor::Supervisor;
use crate::backend::{Backend, Job};
use crate::campaign::{Opened, Request};
use crate::console::warn;
use crate::network::Host;
use crate::scenario::{Scenario, suggest};
use crate::trial::Trial;

#[derive(Args)]
pub struct Shell {
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// The host to run on
    host: String,
    /// Keep the programs' logs and the captures in this new folder [default: nothing is kept, unless --pcap]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The command [default: $SHELL]
    #[arg(last = true)]
    command: Vec<OsString>,
}

/// A scenario's network and programs, without its game.
pub fn network_of(request: &Request) -> Result<(Scenario, Trial)> {
    let Opened {
        mut source,
        files,
        sweep: sweeps,
        ..
    } = request.open()?;
    let several = request
        .settings
        .iter()
        .find(|setting| setting.values.len() > 1);
    several.map_or(Ok(()), |setting| {
        Err(anyhow!("`{}` can have only one value here", setting.key))
    })?;
    source.set_all(
        &sweeps
            .into_iter()
            .map(|sweep| (sweep.key, sweep.values[0].clone()))
            .collect::<Vec<_>>(),
    )?;
    let scenario = Scenario::new(source, files)?;
    let trial = scenario.trial(None, scenario.seed_of(1))?;
    Ok((scenario, trial))
}

impl Shell {
    pub fn execute(self) -> Result<i32> {
        let request = self.scenario.request();
        let (backend, (_, trial)) = (request.backend.unwrap_or_default(), network_of(&request)?);
        ensure!(
            backend != Backend::Sim,
            "the sim back end has no real hosts; use `--backend pipe`"
        );
        backend.accept(&trial, request.pcap)?;
        let host = trial
            .hosts
            .iter()
            .position(|name| name.to_lowercase() == self.host.to_lowercase());
        let host = host.with_context(|| {
            format!(
                "unknown host `{}`; {}",
                self.host,
                suggest(&self.host, trial.hosts.iter().map(String::as_str))
            )
        })?;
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
        let own_shell = || vec![std::env::var_os("SHELL").unwrap_or("/bin/sh".into())];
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
        visit(
            job,
            host,
            &if self.command.is_empty() {
                own_shell()
            } else {
                self.command
            },
        )
    }
}

/// Runs a command on a host and returns its status. A job without a folder keeps nothing.
pub fn visit(mut job: Job, host: Host, command: &[OsString]) -> Result<i32> {
    if let Side::Outside(inside) = sandbox::enter()? {
        // At a terminal, Ctrl-C is meant for the command, which gets it too.
        if std::io::stdin().is_terminal() {
            signal_hook::flag::register(signal_hook::consts::SIGINT, Arc::default())?;
        }
        return sandbox::wait_for(inside);
    }
    mounts::mount_all(&job.trial.layout)?;
    if job.folder.as_os_str().is_empty() {
        job.folder = mounts::open_folder("out")?;
    }
    let (status, outcome) = Supervisor::new(&job)?.run_guest(host, command)?;
    let figures = outcome.figures;
    figures
        .all_faults()
        .chain(&figures.notes)
        .for_each(|fault| warn(format!("warning: {fault}")));
    figures
        .failure
        .iter()
        .for_each(|failure| warn(format!("error: {}", failure)));
    Ok(status.unwrap_or(1))
}
