//! What starting any of a trial's processes needs.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::Sender;

use anyhow::{Context, Result};
use nix::unistd::Pid;

use super::control::{Call, Entrance, NAMESPACES};
use super::node::Report;
use super::{Hosts, host_folder, mounts};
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

/// What a shell searches if `$PATH` is not set.
const USUAL_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// What other threads tell the supervisor.
pub enum Notice {
    ChildEnded,
    /// The program with this index has printed the line that shows it ready.
    Printed(usize),
    /// From the node with this index. There is no report when its pipe has closed.
    Reported(usize, Option<Report>),
    /// By `ctl` or `attach`.
    Called(Call),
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
        put_on_host(&mut command, self.environment(host, out, metrics)?);
        sys::randomise_children(true);
        let child = self
            .hosts
            .as_program(&self.job.trial.layout, host, || Ok(command.spawn()?))?;
        Ok(Pid::from_raw(child.id() as i32))
    }

    /// For someone at a terminal, whose files go into the host's own folder.
    pub fn spawn_guest(&self, command: Command, host: Host) -> Result<Pid> {
        let (out, metrics) = self.guests_files(host)?;
        self.spawn(command, host, &out, &metrics)
    }

    /// The same for a process that another starts.
    pub fn entrance_to(&self, host: Host) -> Result<Entrance> {
        let (out, metrics) = self.guests_files(host)?;
        let open = |kind| Ok(File::open(format!("/proc/thread-self/ns/{kind}"))?);

        Ok(Entrance {
            environment: self.environment(host, &out, &metrics)?,
            namespaces: self.hosts.as_program(&self.job.trial.layout, host, || {
                NAMESPACES.into_iter().map(open).collect()
            })?,
        })
    }

    fn guests_files(&self, host: Host) -> Result<(PathBuf, PathBuf)> {
        let folder = host_folder(&self.job.folder, &self.hosts.slugs[host])?;
        let metrics = folder.join("metrics.jsonl");
        Ok((folder, metrics))
    }

    fn environment(
        &self,
        host: Host,
        out: &Path,
        metrics: &Path,
    ) -> Result<Vec<(String, OsString)>> {
        let trial = &self.job.trial;
        let ours = [
            ("LAGLAB_HOST", trial.hosts[host].as_str().into()),
            ("LAGLAB_SEED", trial.seed.to_string().into()),
            ("LAGLAB_OUT", out.into()),
            ("LAGLAB_TMP", self.temporary_folder(host)?.into()),
            ("LAGLAB_METRICS", metrics.into()),
        ];

        let users = trial
            .environment
            .iter()
            .map(|(name, value)| (name.clone(), value.into()));
        let ours = ours.map(|(name, value)| (name.to_owned(), value));
        Ok(users.chain(ours).collect())
    }

    fn temporary_folder(&self, host: Host) -> Result<PathBuf> {
        mounts::open_folder("tmp")?;
        mounts::open_folder(&format!("tmp/{}", self.hosts.slugs[host]))
            .context("cannot make $LAGLAB_TMP")
    }
}

/// Gives a command this process's environment as it is to be on a host, with these variables added.
pub fn put_on_host(command: &mut Command, variables: Vec<(String, OsString)>) {
    for (name, _) in std::env::vars_os() {
        if MACHINES_VARIABLES
            .iter()
            .any(|known| name.eq_ignore_ascii_case(known))
        {
            command.env_remove(name);
        }
    }

    let mut path = OsString::from(mounts::own_program_folder());
    path.push(":");
    path.push(std::env::var_os("PATH").unwrap_or(USUAL_PATH.into()));
    command.env("PATH", path).envs(variables);
}
