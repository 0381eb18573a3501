//! What the back ends with real sockets share: the sandbox, the hosts, and the processes on them.
//!
//! Each trial has a worker process. It enters namespaces of its own and becomes their PID 1, so that when it ends, for
//! whatever reason, the kernel removes every process, interface and namespace of the trial.

pub mod control;
mod hosts;
mod lateness;
mod launcher;
pub mod mounts;
pub mod node;
mod nodes;
mod programs;
mod resolver;
pub mod sandbox;
mod streams;
pub mod supervisor;
mod traffic;
mod watch;
pub mod worker;

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use laglab_node::Time;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::hosts::{Hosts, Router, hub_interface, hub_interface_name, hub_side_of, netlink};
pub use self::lateness::{LatenessMeter, LatenessRecord, Period};
pub use self::launcher::put_on_host;
pub use self::worker::launch;

use crate::network::{Amendment, Host, Ledger, Observed};

/// What joins the hosts.
pub trait Engine {
    /// Sets time zero, on the shared clock.
    fn start(&mut self, zero: Time);
    /// Sets the end of what is measured. Of several, the earliest counts.
    fn end_at(&mut self, end: Time);
    /// Returns once the change is made.
    fn amend(&mut self, amendment: Amendment) -> Result<()>;
    /// The longest that a packet has needed so far.
    fn longest_transit(&self) -> Duration;
    /// Call it once.
    fn finish(&mut self) -> Result<Carried>;
}

/// An engine's account of a trial.
pub struct Carried {
    pub ledger: Ledger,
    pub observed: Observed,
    /// Packets that the ledger has as delivered, and that the kernel would not hand to this host.
    pub refused: BTreeMap<Host, u64>,
    pub lateness: LatenessRecord,
    /// How long the links took over a packet.
    pub mean_transit: Duration,
    pub notes: Vec<String>,
}

/// The folder for one host's output.
fn host_path(trial_folder: &Path, slug: &str) -> PathBuf {
    trial_folder.join("hosts").join(slug)
}

/// The same, made if need be.
pub fn host_folder(trial_folder: &Path, slug: &str) -> Result<PathBuf> {
    let folder = host_path(trial_folder, slug);
    std::fs::create_dir_all(&folder)
        .with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(folder)
}

/// This program again, in one of its inner roles. Start it from this thread.
fn myself(role: &str) -> Command {
    crate::sys::randomise_children(false);
    let mut command = Command::new("/proc/self/exe");
    command.arg0("laglab").arg(role).process_group(0);
    command
}

/// Sends a value to another of our processes.
fn put(pipe: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    let mut bytes = vec![0; 8];
    postcard::to_extend(value, &mut bytes).map_err(io::Error::other)?;

    let length = bytes.len() as u64 - 8;
    bytes[..8].copy_from_slice(&length.to_le_bytes());
    pipe.write_all(&bytes)?;
    pipe.flush()
}

fn get<T: DeserializeOwned>(pipe: &mut impl Read) -> io::Result<T> {
    let mut length = [0; 8];
    let mut bytes = Vec::new();
    pipe.read_exact(&mut length)?;
    pipe.take(u64::from_le_bytes(length))
        .read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}

/// Gives a new sandbox the files that it has to itself. Call it once, as PID 1.
pub fn mount_files(layout: &crate::network::Layout) -> anyhow::Result<()> {
    mounts::mount_all()?;
    resolver::mount_public_view(layout)
}
