//! `laglab ctl` and `laglab attach`.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use anyhow::{Context, Result};
use clap::Args;
use nix::sched::{CloneFlags, setns};
use nix::unistd::Pid;

use super::shell::{leave_interrupts_to_command, or_own_shell};
use crate::backend::live::control::{self, NAMESPACES};
use crate::backend::live::{put_on_host, sandbox};

#[derive(Args)]
#[command(after_help = "Examples:
  laglab ctl 'partition: [a]'
  laglab ctl 'between: [a, b], loss: 5%'
  laglab ctl --name lab 'crash: b'")]
pub struct Ctl {
    /// The network, as `shell --name` called it [default: the one that this runs inside]
    #[arg(long)]
    name: Option<String>,
    /// An entry of a scenario's `events`, without its `at`
    #[arg(required = true)]
    event: Vec<String>,
}

impl Ctl {
    pub fn execute(self) -> Result<()> {
        control::make_event(self.name, self.event.join(" ")).map(drop)
    }
}

#[derive(Args)]
pub struct Attach {
    /// The network, as `shell --name` called it
    name: String,
    /// The host to run on
    host: String,
    /// The command [default: $SHELL]
    #[arg(last = true)]
    command: Vec<OsString>,
}

impl Attach {
    pub fn execute(self) -> Result<i32> {
        let entrance = control::ask_to_enter(self.name, self.host)?;
        enter(&entrance.namespaces)?;
        leave_interrupts_to_command()?;

        let words = or_own_shell(self.command);
        let mut command = Command::new(&words[0]);
        put_on_host(command.args(&words[1..]), entrance.environment);
        let child = command
            .spawn()
            .with_context(|| format!("cannot run {}", words[0].display()))?;
        sandbox::wait_for(Pid::from_raw(child.id() as i32))
    }
}

fn enter(namespaces: &[File]) -> Result<()> {
    let folder = std::env::current_dir();

    for (kind, namespace) in NAMESPACES.iter().zip(namespaces) {
        // Root's network has no user namespace of its own, and the kernel refuses to enter one's present one.
        let present = std::fs::metadata(format!("/proc/self/ns/{kind}"))?;
        if present.ino() != namespace.metadata()?.ino() {
            setns(namespace, CloneFlags::empty())
                .with_context(|| format!("cannot enter the host's {kind} namespace"))?;
        }
    }

    // Entering a mount namespace leads to its root.
    if let Ok(folder) = folder {
        let _ = std::env::set_current_dir(folder);
    }
    Ok(())
}
