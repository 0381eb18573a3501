//! Keeps a process's output in a log of bounded size, and picks out the lines that the trial is looking for.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use laglab_node::Time;

use super::spool::LineSplitter;
use super::{Sink, Spool, append_to};
use crate::measure::lines::Patterns;
use crate::network::seconds_from;
use crate::text::{clipped, without_styling};

/// A log keeps this much of the start, and of the end.
const HEAD: usize = 16 << 20;
const TAIL: usize = 64 << 10;
const SHOWN_LINES: usize = 15;
const SHOWN_LINE_LENGTH: usize = 300;
/// A progress line ends with a carriage return alone.
const LINE_ENDS: &[u8] = b"\r\n";

/// Some text, and what to do when it has come.
pub struct Awaited {
    pub text: String,
    pub seen: Box<dyn FnOnce() + Send>,
}

pub struct Output {
    path: PathBuf,
    /// A process that says nothing leaves no file.
    log: Option<File>,
    total: usize,
    tail: VecDeque<u8>,
    awaited: Option<Awaited>,

    /// All of the log's start, with its times.
    pub stamped: Spool,
    patterns: Patterns,
    splitter: LineSplitter,
    /// The lines that match a pattern, wherever in the output they are.
    pub matched: Spool,
}

impl Output {
    /// Appends to the log at `path`. Anything too large for memory waits in `spool_folder`.
    pub fn new(path: PathBuf, spool_folder: &Path) -> Self {
        Self {
            path,
            log: None,
            total: 0,
            tail: VecDeque::new(),
            awaited: None,
            stamped: Spool::new(spool_folder, HEAD as u64),
            patterns: Patterns::default(),
            splitter: LineSplitter::default(),
            matched: Spool::new(spool_folder, super::MAX_METRICS_BYTES),
        }
    }

    pub fn looking_for(self, awaited: Option<Awaited>, patterns: Patterns) -> Self {
        Self {
            awaited,
            patterns,
            ..self
        }
    }

    pub fn has_patterns(&self) -> bool {
        !self.patterns.is_empty()
    }

    fn append_to_log(&mut self, bytes: &[u8]) -> io::Result<()> {
        let log = match &mut self.log {
            Some(log) => log,
            None => self.log.insert(append_to(&self.path)?),
        };
        log.write_all(bytes).map_err(|error| {
            io::Error::other(format!("cannot write {}: {error}", self.path.display()))
        })
    }

    /// The text may straddle two arrivals.
    fn look_for_awaited(&mut self, bytes: &[u8]) {
        let has_come = |awaited: &mut Awaited| {
            let from = self.tail.len().saturating_sub(awaited.text.len());
            let recent: Vec<_> = self.tail.range(from..).chain(bytes).copied().collect();
            without_styling(&String::from_utf8_lossy(&recent)).contains(&awaited.text)
                || String::from_utf8_lossy(&recent).contains(&awaited.text)
        };

        if let Some(awaited) = self.awaited.take_if(has_come) {
            (awaited.seen)();
        }
    }

    fn keep_matches(&mut self, arrived: Time, bytes: &[u8]) -> io::Result<()> {
        let mut matched = Vec::new();
        self.splitter.split(bytes, LINE_ENDS, |line| {
            if self.patterns.match_any(line) {
                matched.extend_from_slice(line);
                matched.push(b'\n');
            }
            io::Result::Ok(())
        })?;
        self.matched.take(arrived, &matched)
    }

    /// Ends the log. A last line without its end is matched only if the process `exited` by itself, as it may be half
    /// of a number.
    pub fn close(&mut self, exited: bool) -> io::Result<()> {
        if let Some(arrived) = self.stamped.last_arrival.filter(|_| exited) {
            self.keep_matches(arrived, b"\n")?;
        }

        if self.total > HEAD {
            let kept = (self.total - HEAD).min(self.tail.len());
            let gap = format!(
                "\n[laglab left out {} bytes here]\n",
                self.total - HEAD - kept
            );
            let tail: Vec<_> = self.tail.range(self.tail.len() - kept..).copied().collect();
            self.append_to_log(&[gap.as_bytes(), &tail].concat())?;
        }
        Ok(())
    }

    /// Appends each line to the file at `path`, after the seconds from `zero` at which it came.
    pub fn write_timed(&mut self, path: &Path, zero: Time) -> io::Result<()> {
        if self.total == 0 {
            return Ok(());
        }

        let mut file = BufWriter::new(append_to(path)?);
        let mut written = 0;
        let result = self.stamped.for_each_line(|line| {
            if written > HEAD {
                return Err(io::Error::from(io::ErrorKind::QuotaExceeded));
            }
            let stamp = format!("{:9.4} ", seconds_from(zero, line.arrived));
            written += stamp.len() + line.bytes.len() + 1;
            file.write_all(&[stamp.as_bytes(), line.bytes, b"\n"].concat())
        });

        if written > HEAD || self.stamped.is_cut_short {
            writeln!(file, "[laglab left out the rest]")?;
        } else {
            result?;
        }
        file.flush()
    }

    /// At most about `most` lines, each with its time and after a `|`, and word of any that are left out.
    pub fn first_and_last_lines(&mut self, most: usize) -> io::Result<Vec<(Time, String)>> {
        let mut count = 0_usize;
        self.stamped.for_each_line(|_| {
            count += 1;
            io::Result::Ok(())
        })?;
        let left_out = most / 2..count.saturating_sub(most / 2);

        let mut lines = Vec::new();
        let mut place = 0;
        self.stamped.for_each_line(|line| {
            if !left_out.contains(&place) {
                let text = String::from_utf8_lossy(line.bytes);
                let text = clipped(without_styling(&text).trim_end(), SHOWN_LINE_LENGTH);
                lines.push((line.arrived, format!("| {text}")));
            } else if place == left_out.start {
                lines.push((
                    line.arrived,
                    format!(
                        "{} lines are left out from here; timed.log has them",
                        left_out.len()
                    ),
                ));
            }
            place += 1;
            io::Result::Ok(())
        })?;

        if let Some(&(time, _)) = lines.last().filter(|_| self.stamped.is_cut_short) {
            lines.push((
                time,
                "its later lines are left out; output.log has the last".into(),
            ));
        }
        Ok(lines)
    }

    /// Indented, each on a line of its own.
    pub fn last_lines(&mut self) -> String {
        let text = String::from_utf8_lossy(self.tail.make_contiguous());
        let text = without_styling(&text);
        let lines: Vec<_> = text.lines().collect();

        lines[lines.len().saturating_sub(SHOWN_LINES)..]
            .iter()
            .map(|line| format!("\n    {}", clipped(line, SHOWN_LINE_LENGTH)))
            .collect()
    }
}

impl Sink for Output {
    fn take(&mut self, arrived: Time, bytes: &[u8]) -> io::Result<()> {
        self.look_for_awaited(bytes);
        if self.has_patterns() {
            self.keep_matches(arrived, bytes)?;
        }

        let room = HEAD.saturating_sub(self.total);
        self.append_to_log(&bytes[..bytes.len().min(room)])?;
        self.stamped.take(arrived, bytes)?;
        self.total += bytes.len();

        self.tail.extend(&bytes[bytes.len().saturating_sub(TAIL)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL));
        Ok(())
    }
}
