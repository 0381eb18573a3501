//! What starting any of a trial's processes needs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::Sender;

use anyhow::{Context, Result};
use nix::unistd::Pid;

use super::node::Report;
use super::{Hosts, mounts};
use crate::backend::Job;
use crate::network::Host;
use crate::sys;

/// They describe the machine's own network, which no host can reach. Programs read them in either letter case.
const MACHINES_VARIABLES: [&str; 8] = [
    "http_proxy",
    "https_proxy",
    "ftp_proxy",
    "all_proxy",
    "no_proxy",
    "res_options",
    "localdomain",
    "hostaliases",
];

/// What other threads tell the supervisor.
pub enum Notice {
    ChildEnded,
    /// The program with this index has printed the line that shows it ready.
    Printed(usize),
    /// From the node with this index. There is no report when its pipe has closed.
    Reported(usize, Option<Report>),
}

pub struct Launcher<'a> {
    pub job: &'a Job,
    pub hosts: Hosts,
    pub notices: Sender<Notice>,
}

impl Launcher<'_> {
    /// Starts a user's command on a host. `out` becomes `$LAGLAB_OUT`, and `metrics` `$LAGLAB_METRICS`.
    pub fn spawn(
        &self,
        mut command: Command,
        host: Host,
        out: &Path,
        metrics: &Path,
    ) -> Result<Pid> {
        let trial = &self.job.trial;
        for (name, _) in std::env::vars_os() {
            if MACHINES_VARIABLES
                .iter()
                .any(|known| name.eq_ignore_ascii_case(known))
            {
                command.env_remove(name);
            }
        }

        command
            .envs(&trial.environment)
            .env("LAGLAB_HOST", &trial.hosts[host])
            .env("LAGLAB_SEED", trial.seed.to_string())
            .env("LAGLAB_OUT", out)
            .env("LAGLAB_TMP", self.temporary_folder(host)?)
            .env("LAGLAB_METRICS", metrics);

        sys::randomise_children(true);
        let child = self.hosts.spawn_program(host, &mut command)?;
        Ok(Pid::from_raw(child.id() as i32))
    }

    fn temporary_folder(&self, host: Host) -> Result<PathBuf> {
        mounts::open_folder("tmp")?;
        mounts::open_folder(&format!("tmp/{}", self.hosts.slugs[host]))
            .context("cannot make $LAGLAB_TMP")
    }
}
