//! One run of a program, from its start until it exits, is killed, or the trial ends.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use laglab_node::Time;
use nix::unistd::Pid;

use super::writers::Writers;
use crate::backend::live::launcher::{Launcher, Notice};
use crate::backend::live::mounts;
use crate::backend::live::streams::{
    Awaited, MAX_METRICS_BYTES, Output, Pump, Source, Spool, Terminal,
};
use crate::backend::live::streams::{BLOCK, open_regular};
use crate::measure::lines::Patterns;
use crate::sys;
use crate::trial::{Program, Ready};

/// In a program's folder.
pub const METRICS_FILE: &str = "metrics.jsonl";
/// A stream that was this recent when the trial ended cannot have held much back.
const STILL_FLOWING: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    /// By itself.
    Exited,
    /// By an event.
    Killed,
    /// By the trial's end.
    Stopped,
}

#[derive(Clone, Copy)]
pub struct Exit {
    pub at: Time,
    pub status: i32,
}

pub struct Life {
    /// The shell's, which leads the process group.
    pub pid: Pid,
    pub started_at: Time,
    pub end: Option<End>,
    /// If it ended by itself.
    pub exit: Option<Exit>,
    /// It ignored SIGTERM.
    pub outlived_grace: bool,

    output: Pump<Output>,
    metrics: Pump<Spool>,
    /// Held so that the terminal lasts while the program opens and closes it.
    metrics_writer: File,

    /// `$LAGLAB_METRICS`: a link to the terminal, unless the program has put a file in its place.
    metrics_link: PathBuf,
}

/// All that a life wrote.
pub struct Remains {
    pub started_at: Time,
    pub end: End,
    pub exit: Option<Exit>,
    pub outlived_grace: bool,
    pub output: Output,
    pub metrics: Spool,
    pub metrics_link: PathBuf,
    pub held_up: Duration,
    /// The trial's end caught it with samples in a buffer, as far as can be told.
    pub has_lost_samples: bool,
    pub was_stopped_in_pipeline: bool,
}

/// The trial's end.
#[derive(Clone, Copy)]
pub struct Stop<'a> {
    pub at: Time,
    pub writers: &'a Writers,
}

impl Life {
    /// Each life has its own terminal, so that none continues a line that another began.
    pub fn start(
        launcher: &Launcher,
        program: &Program,
        patterns: &Patterns,
        index: usize,
        folder: &Path,
    ) -> Result<Self> {
        let terminal = Terminal::open()?;
        let number = terminal.path.file_name().unwrap_or_default();
        let metrics_link = mounts::open_folder("metrics")?
            .join(number)
            .with_extension("jsonl");
        std::os::unix::fs::symlink(&terminal.path, &metrics_link)?;
        let spool = Spool::new(&launcher.job.folder, MAX_METRICS_BYTES);
        let metrics = Pump::start(terminal.source, spool)?;

        let mut command = Command::new("/bin/sh");
        command.arg("-c").arg(&program.command).process_group(0);

        // Samples need their lines at once. Other programs keep a pipe, as some would page or prompt at a terminal.
        let (source, writer) = if patterns.is_empty() {
            Source::pipe()?
        } else {
            let terminal = Terminal::open()?;
            command.env("TERM", "dumb");
            (terminal.source, terminal.writer.into())
        };
        command
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer);

        let output = Output::new(folder.join("output.log"), &launcher.job.folder)
            .looking_for(awaited_line(launcher, program, index), patterns.clone());
        let output = Pump::start(source, output)?;

        let started_at = sys::now();
        let host_name = &launcher.job.trial.hosts[program.host];
        let pid = launcher
            .spawn(command, program.host, folder, &metrics_link)
            .with_context(|| format!("cannot start a program on {host_name}"))?;

        Ok(Self {
            pid,
            started_at,
            end: None,
            exit: None,
            outlived_grace: false,
            output,
            metrics,
            metrics_writer: terminal.writer,

            metrics_link,
        })
    }

    /// Once all processes are gone.
    pub fn finish(self, stop: Stop, folder: &Path) -> Result<Remains> {
        let was_writing = stop.writers.include_one_to(&self.metrics_link);
        drop(self.metrics_writer);
        let metrics = self.metrics.finish()?;
        let mut output = self.output.finish()?;

        let end = self.end.unwrap_or(End::Stopped);
        let has_said_farewell =
            output.sink.stamped.last_arrival > Some(stop.at) && !self.outlived_grace;
        output.sink.close(end == End::Exited || has_said_farewell)?;

        let is_idle = |spool: &Spool| {
            spool
                .last_arrival
                .is_none_or(|at| at + STILL_FLOWING < stop.at)
        };
        let spool = &metrics.sink;
        let looks_buffered = spool.last_arrival.is_none()
            || spool.ends_in_mid_line()
            || spool.ends_in_full_buffers();
        let lost_metrics = was_writing && is_idle(spool) && looks_buffered;

        let file = folder.join(METRICS_FILE);
        let lost_from_file = stop.writers.include_one_to(&file) && ends_as_a_buffer_does(&file);

        let printed = &output.sink.stamped;
        let lost_lines = end == End::Stopped
            && output.sink.has_patterns()
            && !printed.is_cut_short
            && is_idle(printed)
            && printed.ends_in_full_buffers();

        Ok(Remains {
            started_at: self.started_at,
            end,
            exit: self.exit,
            outlived_grace: self.outlived_grace,
            // Programs often write all their samples at the end, when the terminal's own speed harms nothing.
            held_up: output.held_up + metrics.held_up_by_pauses,
            has_lost_samples: lost_metrics || lost_from_file || lost_lines,
            was_stopped_in_pipeline: stop.writers.include_a_pipeline_in(self.pid),
            output: output.sink,
            metrics: metrics.sink,
            metrics_link: self.metrics_link,
        })
    }
}

/// On a block's boundary, or in the middle of a line.
fn ends_as_a_buffer_does(path: &Path) -> bool {
    let look = || {
        let file = open_regular(path, File::options().read(true))?;
        let length = file.metadata()?.len();
        let mut last = [0];
        file.read_at(&mut last, length.saturating_sub(1))?;
        std::io::Result::Ok(length % BLOCK == 0 || last != *b"\n")
    };
    look().unwrap_or(false)
}

fn awaited_line(launcher: &Launcher, program: &Program, index: usize) -> Option<Awaited> {
    let Some(Ready::Line(text)) = &program.ready else {
        return None;
    };

    let notices = launcher.notices.clone();
    Some(Awaited {
        text: text.clone(),
        seen: Box::new(move || _ = notices.send(Notice::Printed(index))),
    })
}
