//! Standard output and standard error. All that goes to either is made printable first.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};

use crate::text::printable;

/// Prints a line of the command's result.
pub fn say(text: impl Display) -> Result<()> {
    said(writeln!(io::stdout(), "{}", printable(&text.to_string())))
}

/// Judges a write to standard output. Lost output is an error, unless its reader has chosen to go, as `head` does.
pub fn said(written: io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write to standard output"),
    }
}

/// Prints progress or a warning. A run goes on when nobody is listening.
pub fn warn(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}
