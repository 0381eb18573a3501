//! What processes write. Threads here only stamp and keep it, so as not to hold a writer up; it is parsed afterwards.

mod output;
mod spool;
mod terminal;

use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Result, anyhow};
use laglab_node::Time;
use nix::fcntl::{FcntlArg, fcntl};
use nix::poll::{PollFd, PollFlags};

pub use self::output::{Awaited, Output};
pub use self::spool::{BLOCK, Line, Spool};
pub use self::terminal::Terminal;
use crate::sys;

/// A read from a terminal gives no more than this (`N_TTY_BUF_SIZE`, less one).
const TERMINAL_CAPACITY: usize = 4095;
const PIPE_CAPACITY: usize = 64 << 10;
/// A pipe that fills is given this much, which is the most that needs no privilege.
const LARGE_PIPE_CAPACITY: usize = 1 << 20;
const PAUSE: Duration = Duration::from_millis(2);
/// The most that one program may report in one life.
pub const MAX_METRICS_BYTES: u64 = 256 << 20;

/// The reading end of a pipe or a terminal.
pub struct Source {
    file: File,
    capacity: usize,
}

impl Source {
    /// With the end to write to.
    pub fn pipe() -> io::Result<(Self, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        let source = Self {
            file: OwnedFd::from(reader).into(),
            capacity: PIPE_CAPACITY,
        };
        Ok((source, writer.into()))
    }

    fn enlarge(&mut self) {
        let request = FcntlArg::F_SETPIPE_SZ(LARGE_PIPE_CAPACITY as i32);
        if self.capacity == PIPE_CAPACITY && fcntl(&self.file, request).is_ok() {
            self.capacity = LARGE_PIPE_CAPACITY;
        }
    }

    /// Gives 0 once every writer has gone.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.file.read(buffer) {
            // This is how a terminal says so.
            Err(error) if error.raw_os_error() == Some(libc::EIO) => Ok(0),
            other => other,
        }
    }
}

/// Takes a stream's bytes as they arrive.
pub trait Sink: Send + 'static {
    fn take(&mut self, arrived: Time, bytes: &[u8]) -> io::Result<()>;
}

/// A thread that empties a source into a sink.
pub struct Pump<S>(JoinHandle<io::Result<Pumped<S>>>);

pub struct Pumped<S> {
    pub sink: S,
    /// The time that the thread worked while the source was full, so that a writer may have been waiting.
    pub held_up: Duration,
    /// The part of that in which it paused, rather than reading as fast as it could.
    pub held_up_by_pauses: Duration,
}

impl<S: Sink> Pump<S> {
    pub fn start(source: Source, sink: S) -> io::Result<Self> {
        let thread = std::thread::Builder::new().spawn(move || pump(source, sink))?;
        Ok(Self(thread))
    }

    /// Waits until every writer has gone.
    pub fn finish(self) -> Result<Pumped<S>> {
        let pumped = self
            .0
            .join()
            .map_err(|_| anyhow!("a log's thread crashed"))?;
        Ok(pumped?)
    }
}

fn pump<S: Sink>(mut source: Source, sink: S) -> io::Result<Pumped<S>> {
    let mut pumped = Pumped {
        sink,
        held_up: Duration::ZERO,
        held_up_by_pauses: Duration::ZERO,
    };
    let mut buffer = Vec::new();
    let mut last_turn = Duration::ZERO;

    loop {
        let mut watched = [PollFd::new(source.file.as_fd(), PollFlags::POLLIN)];
        sys::wait_on(&mut watched, None)?;

        let woke = sys::now();
        buffer.resize(source.capacity, 0);
        let length = source.read(&mut buffer)?;
        if length == 0 {
            return Ok(pumped);
        }

        // A pipe is full when all its pages are in use, which may be at a little over half of its bytes.
        if length > source.capacity / 2 {
            pumped.held_up += last_turn;
            if last_turn >= PAUSE {
                pumped.held_up_by_pauses += last_turn;
            }
            source.enlarge();
        }

        pumped.sink.take(sys::now(), &buffer[..length])?;
        last_turn = sys::now() - woke;
    }
}

/// Opens a file where a program may have left a fifo or a device, which could keep us waiting for ever.
pub fn open_regular(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        let message = format!("{} is not a regular file", path.display());
        return Err(io::Error::other(message));
    }
    options.custom_flags(libc::O_NONBLOCK).open(path)
}

pub fn append_to(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        std::fs::create_dir_all(folder)?;
    }
    open_regular(path, File::options().create(true).append(true))
}
