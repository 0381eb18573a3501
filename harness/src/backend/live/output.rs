//! Keeps a process's output in a log of bounded size.

use std::collections::VecDeque;
use std::fs::OpenOptions;
use std::io::{self, PipeWriter, Read, Write};
use std::path::PathBuf;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

/// A log keeps this much of the start, and of the end.
const HEAD: usize = 16 << 20;
const TAIL: usize = 64 << 10;
const SHOWN_LINES: usize = 15;

pub struct Output {
    path: PathBuf,
    pump: JoinHandle<io::Result<Vec<u8>>>,
}

impl Output {
    /// Appends all that comes through the returned pipe to `path`, and calls `seen` once `awaited` has come.
    pub fn keep(
        path: PathBuf,
        awaited: Option<String>,
        seen: impl FnOnce() + Send + 'static,
    ) -> Result<(Self, PipeWriter)> {
        let ((mut reader, writer), log_path) = (io::pipe()?, path.clone());
        let mut waiting = awaited.map(|text| (text, seen));
        let pump = std::thread::Builder::new().spawn(move || {
            let (mut log, mut buffer, mut tail, mut total) =
                (None, vec![0; TAIL], VecDeque::new(), 0);
            while let length @ 1.. = reader.read(&mut buffer)? {
                // A process that says nothing leaves no file.
                let log = match &mut log {
                    Some(log) => log,
                    None => log.insert(open(&log_path)?),
                };
                log.write_all(&buffer[..length.min(HEAD.saturating_sub(total))])?;
                total += length;
                tail.extend(&buffer[..length]);
                let came = |(text, _): &mut (String, _)| {
                    let from = tail.len().saturating_sub(length + text.len());
                    String::from_utf8_lossy(&tail.make_contiguous()[from..]).contains(text.as_str())
                };
                waiting
                    .take_if(came)
                    .into_iter()
                    .for_each(|(_, seen)| seen());
                tail.drain(..tail.len().saturating_sub(TAIL));
                if total > HEAD {
                    // Endless output is not worth a core.
                    std::thread::sleep(Duration::from_micros(length as u64 / 64));
                }
            }
            let tail = Vec::from(tail);
            if let Some(mut log) = log.filter(|_| total > HEAD) {
                let kept = (total - HEAD).min(tail.len());
                writeln!(
                    log,
                    "\n[laglab left out {} bytes here]",
                    total - HEAD - kept
                )?;
                log.write_all(&tail[tail.len() - kept..])?;
            }
            Ok(tail)
        })?;
        Ok((Self { path, pump }, writer))
    }

    /// Waits for the pipe to close, and returns the last lines, indented and fit for a terminal.
    pub fn finish(self) -> Result<String> {
        let pumped = self
            .pump
            .join()
            .map_err(|_| anyhow!("a log's thread crashed"))?;
        let tail = pumped.with_context(|| format!("cannot write {}", self.path.display()))?;
        let text = String::from_utf8_lossy(&tail);
        let shown = |line: &str| {
            format!(
                "\n    {}",
                line.chars()
                    .filter(|&c| !c.is_control() || c == '\t')
                    .take(300)
                    .collect::<String>()
            )
        };
        Ok(text
            .lines()
            .skip(text.lines().count().saturating_sub(SHOWN_LINES))
            .map(shown)
            .collect())
    }
}

fn open(path: &std::path::Path) -> io::Result<std::fs::File> {
    path.parent().map(std::fs::create_dir_all).transpose()?;
    OpenOptions::new().create(true).append(true).open(path)
}
