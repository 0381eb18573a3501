//! Unnamed network, mount and PID namespaces, in which nothing touches the machine's own.

use std::fs;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow};
use nix::errno::Errno;

use nix::poll::{PollFd, PollFlags, poll};
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Gid, Pid, Uid, getegid, geteuid};

use crate::machine::{MACHINE, sysctl};
use crate::sys;

/// A shell adds a signal's number to this, for the status of a process that the signal ended.
pub const FIRST_SIGNAL_STATUS: i32 = 128;

pub enum Side {
    /// The calling process, which has only to wait for this one.
    Outside(Pid),
    /// PID 1 of the new namespaces. It dies with the caller.
    Inside,
}

/// The process must have a single thread.
pub fn enter() -> Result<Side> {
    LazyLock::force(&MACHINE);

    let ours = CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWPID;
    // In a user namespace root would lose its right to other users' files, so it takes one only if it must.
    if !(geteuid().is_root() && unshare(ours).is_ok()) {
        enter_user_namespace(Uid::from_raw(0), Gid::from_raw(0))?;
        unshare(ours)
            .map_err(|errno| blocked("create network, mount and PID namespaces", errno))?;
    }

    let (watched, held) = std::io::pipe()?;
    if let ForkResult::Parent { child } = sys::fork().context("cannot start a process")? {
        std::mem::forget(held);
        return Ok(Side::Outside(child));
    }
    drop(held);
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    // The caller may have died before that took effect.
    if poll(&mut [PollFd::new(watched.as_fd(), PollFlags::POLLIN)], 0_u8)? > 0 {
        std::process::exit(1);
    }
    Ok(Side::Inside)
}

/// In it this process has every right, and appears as the user and group given.
pub fn enter_user_namespace(as_user: Uid, as_group: Gid) -> Result<()> {
    let (user, group) = (geteuid(), getegid());
    unshare(CloneFlags::CLONE_NEWUSER)
        .map_err(|errno| blocked("create a user namespace", errno))?;
    for (file, line) in [
        ("setgroups", "deny".into()),
        ("uid_map", format!("{as_user} {user} 1")),
        ("gid_map", format!("{as_group} {group} 1")),
    ] {
        fs::write(format!("/proc/self/{file}"), line)
            .map_err(|error| blocked("map its user in a user namespace", error))?;
    }
    Ok(())
}

/// A process's exit status, as a shell would give it.
pub fn status_of(status: WaitStatus) -> Option<(Pid, i32)> {
    match status {
        WaitStatus::Exited(pid, code) => Some((pid, code)),
        WaitStatus::Signaled(pid, signal, _) => Some((pid, FIRST_SIGNAL_STATUS + signal as i32)),
        _ => None,
    }
}

/// Every other process of the sandbox. Its `/proc` is its own, so it shows no others.
pub fn processes() -> Result<Vec<Pid>> {
    let entries = fs::read_dir("/proc").context("cannot list the trial's processes")?;
    let numbers = entries
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    Ok(numbers
        .filter(|&number| number != 1)
        .map(Pid::from_raw)
        .collect())
}

pub fn wait_for(inside: Pid) -> Result<i32> {
    loop {
        match waitpid(inside, None).map(status_of) {
            Ok(Some((_, status))) => return Ok(status),
            Ok(None) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno).context("cannot wait for the trial's process"),
        }
    }
}

/// Says what the kernel refused, with the likeliest cause and its remedy.
pub fn blocked(attempt: &str, error: impl Into<std::io::Error>) -> anyhow::Error {
    let error = error.into();
    let status = procfs::process::Process::myself().and_then(|it| it.status());
    let filtered = status.is_ok_and(|status| status.seccomp == Some(libc::SECCOMP_MODE_FILTER));
    let errno = error.raw_os_error().map(Errno::from_raw);
    let advice = if errno == Some(Errno::EMFILE) {
        "each host needs an open file. Raise the hard limit (`ulimit -Hn`)"
    } else if errno == Some(Errno::ENOSPC) || sysctl("user/max_user_namespaces") == "0" {
        "the limit on namespaces is reached or is 0. Raise it: `sudo sysctl user.max_user_namespaces=15000 user.max_net_namespaces=15000`"
    } else if sysctl("kernel/apparmor_restrict_unprivileged_userns") == "1" {
        "AppArmor restricts user namespaces, as on Ubuntu 24.04. Give laglab a profile with `userns,` (see docs/install.md), \
         or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`, or run laglab as root"
    } else if sysctl("kernel/unprivileged_userns_clone") == "0" {
        "this kernel keeps user namespaces for root. Run `sudo sysctl kernel.unprivileged_userns_clone=1`, or run laglab as root"
    } else if filtered
        || Path::new("/.dockerenv").exists()
        || Path::new("/run/.containerenv").exists()
    {
        "a container's seccomp, AppArmor or /proc rules block user namespaces, as Docker's defaults do. Start it with \
         `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`"
    } else {
        "a chroot, a security module or the kernel's build forbids user namespaces. Run laglab outside it, or as root"
    };
    anyhow!(
        "cannot {attempt}: {error}\n  cause and remedy: {advice}.\n  `--backend sim` needs no namespaces."
    )
}
