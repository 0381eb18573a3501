//! Pseudo-terminals. C, Python, Perl and Ruby flush each line to one, where to a file or pipe they would buffer.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::sys::termios::{SetArg, SpecialCharacterIndices, cfmakeraw, tcgetattr, tcsetattr};

use super::{Source, TERMINAL_CAPACITY};
use crate::backend::live::mounts;
use crate::sys;

pub struct Terminal {
    pub source: Source,
    /// The source ends when this, and all that others have opened by `path`, are closed.
    pub writer: File,
    pub path: PathBuf,
}

impl Terminal {
    pub fn open() -> Result<Self> {
        let master = open_device(&mounts::terminals().join("ptmx")).context(
            "cannot open a terminal for a program; if there are thousands, raise `kernel.pty.max`",
        )?;
        let path = mounts::terminals().join(sys::unlock_terminal(&master)?.to_string());
        let writer = open_device(&path)?;

        // Bytes pass unchanged, and a program that reads finds the end at once.
        let mut settings = tcgetattr(&writer)?;
        cfmakeraw(&mut settings);
        settings.control_chars[SpecialCharacterIndices::VMIN as usize] = 0;
        tcsetattr(&writer, SetArg::TCSANOW, &settings)?;

        let source = Source {
            file: master,
            capacity: TERMINAL_CAPACITY,
        };
        Ok(Self {
            source,
            writer,
            path,
        })
    }
}

fn open_device(path: &Path) -> std::io::Result<File> {
    File::options()
        .read(true)
        .write(true)
        .custom_flags(libc::O_NOCTTY)
        .open(path)
}
