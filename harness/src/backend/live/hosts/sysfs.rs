//! Lets a program see its own host's interfaces under `/sys`, which otherwise shows the machine's.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::{chroot, fchdir};

use crate::backend::live::mounts::{self, NONE};

/// Only these are replaced, so that the machine's cgroups and processors stay in sight.
const NETWORK_FOLDERS: [&str; 2] = ["class/net", "devices/virtual/net"];

/// Calls `spawn` in a mount namespace of its own, in which `/sys` has the interfaces of this thread's host.
pub fn with_own_interfaces<T>(spawn: impl FnOnce() -> Result<T>) -> Result<T> {
    let home = Home::here().context("cannot open the current folder")?;
    unshare(CloneFlags::CLONE_NEWNS).context("cannot create a program's mount namespace")?;

    // A container that masks part of /sys forbids a new one. Programs then see the machine's, and still run.
    let _ = mount_interfaces();
    let spawned = spawn();

    home.go_back()
        .context("cannot leave a program's mount namespace")?;
    spawned
}

/// A sysfs shows the network namespace of whoever mounted it.
fn mount_interfaces() -> nix::Result<()> {
    let fresh = mounts::sysfs_mount_point();
    let mount_with = |flags| mount(Some("sysfs"), &fresh, Some("sysfs"), flags, NONE);
    // Without privilege it may allow no more than the machine's own does.
    let plain = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    mount_with(plain).or_else(|_| mount_with(plain | MsFlags::MS_RDONLY))?;

    for folder in NETWORK_FOLDERS {
        let source = fresh.join(folder);
        let target = Path::new("/sys").join(folder);
        mount(Some(&source), &target, NONE, MsFlags::MS_BIND, NONE)?;
    }
    Ok(())
}

/// A thread's mount namespace, with the two folders that entering one resets.
struct Home {
    namespace: File,
    root: File,
    current: File,
}

impl Home {
    fn here() -> std::io::Result<Self> {
        // This needs no right to read the folder.
        let folder = |path| {
            File::options()
                .read(true)
                .custom_flags(libc::O_PATH)
                .open(path)
        };

        Ok(Self {
            namespace: File::open("/proc/thread-self/ns/mnt")?,
            root: folder("/")?,
            current: folder("/proc/thread-self/cwd")?,
        })
    }

    fn go_back(self) -> nix::Result<()> {
        setns(&self.namespace, CloneFlags::CLONE_NEWNS)?;
        fchdir(&self.root)?;
        chroot(".")?;
        // A user may have been started in a folder that they cannot enter, and then has no use for it.
        let _ = fchdir(&self.current);
        Ok(())
    }
}
