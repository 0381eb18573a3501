//! The kernel calls that have no safe wrapper. `unsafe` is allowed here and nowhere else.
#![allow(unsafe_code)]

mod descriptors;
mod offloads;
mod packet;

use std::io;
use std::os::fd::AsRawFd;
use std::time::Duration;

use laglab_node::Time;
use nix::errno::Errno;
use nix::poll::{PollFd, ppoll};
use nix::sys::personality::{self, Persona};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::time::{ClockId, clock_gettime};
use nix::unistd::ForkResult;

pub use self::descriptors::{receive_files, send_files};
pub use self::offloads::turn_off_offloads;
pub use self::packet::{Outgoing, Ring, Sender, VNET_HEADER, VlanTag, close_without_waiting};

/// The clock that all of a trial's processes share.
pub fn now() -> Time {
    read_clock(ClockId::CLOCK_MONOTONIC)
}

/// The clock of packet timestamps.
pub fn wall_clock() -> Time {
    read_clock(ClockId::CLOCK_REALTIME)
}

/// The wall clock less the shared one, in ns. Being interrupted between the two readings could only make it smaller.
pub fn wall_clock_offset() -> i64 {
    let offset = |_| wall_clock().as_nanos() as i64 - now().as_nanos() as i64;
    (0..5).map(offset).max().unwrap_or_default()
}

pub fn thread_cpu_time() -> Duration {
    read_clock(ClockId::CLOCK_THREAD_CPUTIME_ID) - Time::ZERO
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn read_clock(clock: ClockId) -> Time {
    Time::ZERO + Duration::from(clock_gettime(clock).expect("Linux has this clock"))
}

/// Waits for any of `watched`, or for `timeout` and up to a thousandth more.
pub fn wait_on(watched: &mut [PollFd], timeout: Option<Duration>) -> nix::Result<()> {
    match ppoll(watched, timeout.map(Into::into), None) {
        Ok(_) | Err(Errno::EINTR) => Ok(()),
        Err(errno) => Err(errno),
    }
}

/// Refuses unless the process has a single thread, as it must for the child to go on running ordinary code.
pub fn fork() -> io::Result<ForkResult> {
    if std::fs::read_dir("/proc/self/task")?.count() != 1 {
        return Err(io::Error::other("the process has several threads"));
    }
    // SAFETY: no other thread exists that could hold a lock.
    Ok(unsafe { nix::unistd::fork() }?)
}

/// Asks the scheduler to wake this thread within `slack` of its time, and ahead of busy ones. Neither needs a
/// privilege, and a kernel without short slices (before 6.12) ignores the second.
pub fn wake_promptly(slack: Duration) {
    let _ = nix::sys::prctl::set_timerslack(slack.as_nanos().max(1) as _);
    // SAFETY: all zeros is a valid `sched_attr`, and both calls are given its true size.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        let size = size_of::<libc::sched_attr>() as u32;
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0 {
            attributes.sched_runtime = 100_000;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

/// Gives this thread the lowest real-time priority, or takes it away, and says whether the kernel agreed. Nothing that
/// the thread starts inherits it.
pub fn set_real_time(wanted: bool) -> bool {
    let (policy, sched_priority) = if wanted {
        (libc::SCHED_FIFO, 1)
    } else {
        (libc::SCHED_OTHER, 0)
    };
    let policy = policy | libc::SCHED_RESET_ON_FORK;
    // SAFETY: `sched_param` is this one integer to the kernel, which only reads it.
    unsafe {
        libc::syscall(
            libc::SYS_sched_setscheduler,
            0,
            policy,
            &raw const sched_priority,
        ) == 0
    }
}

/// Lets a new pseudo-terminal's other end be opened, and returns its number.
pub fn unlock_terminal(master: &impl AsRawFd) -> io::Result<u32> {
    let locked: libc::c_int = 0;
    let mut number: libc::c_uint = 0;
    // SAFETY: each request is given the integer that ioctl_tty(2) says it reads or writes.
    unsafe {
        Errno::result(libc::ioctl(
            master.as_raw_fd(),
            libc::TIOCSPTLCK,
            &raw const locked,
        ))?;
        Errno::result(libc::ioctl(
            master.as_raw_fd(),
            libc::TIOCGPTN,
            &raw mut number,
        ))?;
    }
    Ok(number)
}

/// Whether the programs that this thread starts get their addresses at random, as they usually do. Hundreds of ours
/// with the same addresses share the processor's branch and instruction caches, and take a quarter less time.
pub fn randomise_children(random: bool) {
    if let Ok(mut persona) = personality::get() {
        persona.set(Persona::ADDR_NO_RANDOMIZE, !random);
        // Containers may refuse, which costs only that time.
        let _ = personality::set(persona);
    }
}

/// Stops glibc handing freed packet buffers back to the kernel, only to fault them in again.
pub fn keep_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: these only tune the allocator.
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, 512 << 20);
        libc::mallopt(libc::M_TOP_PAD, 64 << 20);
    }
}

/// Raises the open-file limit as far as is allowed, and returns it.
pub fn raise_file_limit() -> u64 {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else {
        return 1024;
    };
    // Some programs close every possible descriptor, which takes minutes under a limit of a billion.
    let wanted = hard.min(65_536).max(soft);
    setrlimit(Resource::RLIMIT_NOFILE, wanted, hard).map_or(soft, |()| wanted)
}
