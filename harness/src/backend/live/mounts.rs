//! The files that a sandbox has to itself: `/proc`, the resolver's, and a scratch folder.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};

use super::sandbox::blocked;

pub const NONE: Option<&str> = None;

/// A tmpfs is mounted here. Every kernel keeps this folder empty for the purpose of a mount (`proc_root_init`), any
/// user can reach it, and unlike one made in `/tmp` it cannot be left behind.
const SCRATCH: &str = "/proc/fs/nfsd";

/// These daemons would answer from the machine's own names.
const RESOLVER_DAEMONS: [&str; 3] = ["/run/nscd", "/run/systemd/resolve", "/run/avahi-daemon"];
/// Nothing listens there, unless a program does, so an unknown name fails at once and sends no packet.
const RESOLV_CONF: &str = "nameserver 127.0.0.1\n";

/// A path in the scratch folder, which is in memory and ends with the sandbox.
pub(super) fn scratch(name: &str) -> PathBuf {
    Path::new(SCRATCH).join(name)
}

/// A folder in the scratch folder, made if need be, that a daemon can use whichever user it becomes.
pub fn open_folder(name: &str) -> Result<PathBuf> {
    let folder = scratch(name);
    fs::create_dir_all(&folder)
        .and_then(|()| fs::set_permissions(&folder, Permissions::from_mode(0o777)))
        .with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(folder)
}

pub fn sysfs_mount_point() -> PathBuf {
    scratch("sys")
}

/// The sandbox's own devpts, whose terminals nobody outside can open.
pub fn terminals() -> PathBuf {
    scratch("pts")
}

pub fn control_socket() -> PathBuf {
    scratch("control")
}

/// A folder with nothing but `laglab` in it, so that programs find `ctl` however the trial was started.
pub fn own_program_folder() -> PathBuf {
    scratch("bin")
}

fn mount_new(kind: &str, target: &Path, options: Option<&str>) -> Result<()> {
    let flags = match kind {
        "proc" => MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC,
        _ => MsFlags::empty(),
    };
    mount(Some(kind), target, Some(kind), flags, options)
        .map_err(|errno| blocked(&format!("mount {kind} on {}", target.display()), errno))
}

/// Shows `content`, kept in `own`, in place of one of the machine's files.
pub(super) fn replace_file(path: &str, own: &Path, content: impl FnOnce() -> String) -> Result<()> {
    if !own.exists() {
        fs::write(own, content())?;
        fs::set_permissions(own, Permissions::from_mode(0o644))?;
    }
    mount(Some(own), path, NONE, MsFlags::MS_BIND, NONE)
        .with_context(|| format!("cannot mount over {path}; the file must exist"))
}

/// Call it once, as PID 1 of a new sandbox.
pub fn mount_all() -> Result<()> {
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)
        .map_err(|errno| blocked("make mounts private", errno))?;
    mount_new("proc", Path::new("/proc"), NONE)?;
    mount_new("tmpfs", Path::new(SCRATCH), Some("mode=755"))?;

    fs::create_dir(own_program_folder())?;
    std::os::unix::fs::symlink("/proc/1/exe", own_program_folder().join("laglab"))?;
    fs::create_dir(sysfs_mount_point())?;
    fs::create_dir(terminals())?;
    mount_new("devpts", &terminals(), Some("mode=666,ptmxmode=666"))?;

    for folder in RESOLVER_DAEMONS.map(Path::new) {
        if folder.is_dir() {
            mount_new("tmpfs", folder, NONE)?;
        }
    }
    // Without the file, as when it was a link into one of those folders, resolvers ask 127.0.0.1 anyway.
    if Path::new("/etc/resolv.conf").exists() {
        replace_file("/etc/resolv.conf", &scratch("resolv.conf"), || {
            RESOLV_CONF.into()
        })?;
    }
    Ok(())
}
