//! Turns what the programs wrote into samples, once the trial is over.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use laglab_node::Time;

use super::batches;
use super::life::{End, METRICS_FILE, Remains};
use crate::address;
use crate::backend::live::Period;
use crate::backend::live::streams::{
    Line, MAX_METRICS_BYTES, Sink, Spool, append_to, open_regular,
};
use crate::measure::lines::{Entry, Patterns, Syntax};
use crate::measure::{Sample, Subject, When};
use crate::network::Host;
use crate::network::{Addresses, Owner};
use crate::outcome::Outcome;
use crate::recorder::Recorder;
use crate::sys;
use crate::text::{clipped, without_styling};
use crate::trial::Trial;
use crate::units::counted;

/// `@time` may be this far outside the trial, as `date +%s` rounds down.
const TIME_MARGIN: f64 = 1.5;
const BYTE_ORDER_MARK: &[u8] = "\u{FEFF}".as_bytes();

/// Why a program's samples could not be taken.
pub enum Problem {
    /// Its own doing, in words that follow its name. It fails the trial.
    Program(String),
    Io(io::Error),
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

pub struct Collector<'a> {
    trial: &'a Trial,
    recorder: Recorder<'a>,
    /// From the first program's start until the last one's end.
    period: Period,
    zero: Time,
    wall_offset_ns: i64,
    subjects: Vec<Subject>,
    /// By its name or resolvable name in lower case, and by its addresses.
    hosts_by_name: HashMap<String, Host>,

    /// Those with a sample that counts.
    pub hosts_with_samples: BTreeSet<Host>,
    /// The metrics that have got a figure since this was last emptied.
    pub newly_reported: BTreeSet<String>,
    nulls: usize,
}

/// Where some lines came from.
#[derive(Clone, Copy)]
struct Origin<'a> {
    host: Host,
    syntax: Syntax<'a>,
    started_at: Time,
    /// Its last line may be only half written.
    was_cut_off: bool,
    /// It is a file, whose lines have no time of arrival.
    is_file: bool,
}

impl<'a> Collector<'a> {
    pub fn new(trial: &'a Trial, period: Period, zero: Time, seconds: f64) -> Self {
        let mut hosts_by_name = HashMap::new();
        for (host, slug) in address::slugs(&trial.hosts).iter().enumerate() {
            hosts_by_name.insert(slug.to_lowercase(), host);
        }
        let addresses = Addresses::new(&trial.layout);
        for (id, interface) in trial.layout.interfaces.iter().enumerate() {
            let own = Owner::Interface(id);
            hosts_by_name.insert(addresses.v4(own).to_string(), interface.host);
            hosts_by_name.insert(addresses.v6(own).to_string(), interface.host);
        }
        hosts_by_name.extend(trial.hosts.iter().map(|name| name.to_lowercase()).zip(0..));

        Self {
            trial,
            recorder: Recorder::new(trial, seconds),
            period,
            zero,
            wall_offset_ns: sys::wall_clock_offset(),
            subjects: trial.hosts.iter().cloned().map(Subject::Host).collect(),
            hosts_by_name,
            hosts_with_samples: BTreeSet::new(),
            newly_reported: BTreeSet::new(),
            nulls: 0,
        }
    }

    /// Takes the samples of a program's lives, and keeps its JSON lines as `metrics.jsonl` in its folder.
    pub fn take_program(
        &mut self,
        host: Host,
        patterns: &Patterns,
        lives: &mut [Remains],
        folder: &Path,
    ) -> Result<(), Problem> {
        let kept_path = folder.join(METRICS_FILE);
        let mut result = Ok(());

        // A program that needs a real file may write this one itself.
        if let Some(last) = lives.last() {
            let origin = Origin {
                started_at: lives[0].started_at,
                ..Origin::file(host, last)
            };
            result = self.take_file(&kept_path, origin, folder).map(drop);
        }

        for life in lives {
            let taken = self.take_life(host, patterns, life, folder);
            let kept = keep(&mut life.metrics, &kept_path);
            result = result.and(taken).and(kept.map_err(Problem::Io));
        }
        result
    }

    fn take_life(
        &mut self,
        host: Host,
        patterns: &Patterns,
        life: &mut Remains,
        folder: &Path,
    ) -> Result<(), Problem> {
        let in_file = Origin::file(host, life);
        let on_terminal = Origin {
            is_file: false,
            ..in_file
        };
        self.take_spool(&mut life.metrics, on_terminal)?;

        let in_output = Origin {
            syntax: Syntax::Patterns {
                patterns,
                counts: &self.trial.counts,
            },
            ..on_terminal
        };
        self.take_spool(&mut life.output.matched, in_output)?;

        // The program may have moved a file of its own to `$LAGLAB_METRICS`.
        let leads_to_terminal = life
            .metrics_link
            .read_link()
            .is_ok_and(|target| target.starts_with(crate::backend::live::mounts::terminals()));
        if !leads_to_terminal
            && let Some(mut spool) = self.take_file(&life.metrics_link, in_file, folder)?
        {
            keep(&mut spool, &folder.join(METRICS_FILE))?;
        }
        Ok(())
    }

    fn take_file(
        &mut self,
        path: &Path,
        origin: Origin,
        folder: &Path,
    ) -> Result<Option<Spool>, Problem> {
        let file = match open_regular(path, File::options().read(true)) {
            Ok(file) => file,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => {
                return Err(Problem::Program(format!(
                    "left metrics that cannot be read: {error}"
                )));
            }
        };

        let mut text = encoding_rs_io::DecodeReaderBytes::new(file);
        let mut spool = Spool::new(folder, MAX_METRICS_BYTES);
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = text.read(&mut buffer)?
            && !spool.is_cut_short
        {
            spool.take(self.period.until, &buffer[..length])?;
        }

        self.take_spool(&mut spool, origin)?;
        Ok(Some(spool))
    }

    fn take_spool(&mut self, spool: &mut Spool, origin: Origin) -> Result<(), Problem> {
        if spool.is_cut_short {
            let limit = MAX_METRICS_BYTES >> 20;
            return Err(Problem::Program(format!(
                "wrote metrics over the limit of {limit} MiB"
            )));
        }

        let batches = batches::find(spool, origin.syntax, origin.started_at)?;
        let mut batches = batches.iter().peekable();
        spool.for_each_line(|line| {
            batches.next_if(|batch| batch.last_line < line.number);
            let batch = batches
                .peek()
                .filter(|batch| batch.first_line <= line.number);

            let untimed = |from: Time| When::Untimed {
                earliest: from - self.zero,
                latest: line.arrived - self.zero,
            };
            let arrival = match batch {
                _ if origin.is_file => untimed(origin.started_at),
                Some(batch) => untimed(batch.made.from),
                None => When::At(line.arrived - self.zero),
            };

            self.take_line(&line, arrival, origin).map_err(|why| {
                Problem::Program(match origin.syntax {
                    Syntax::Json => {
                        format!("wrote a bad line {} to $LAGLAB_METRICS: {why}", line.number)
                    }
                    Syntax::Patterns { .. } => {
                        let text = clipped(&String::from_utf8_lossy(line.bytes), 80);
                        format!("printed `{text}`: {why}")
                    }
                })
            })
        })
    }

    fn take_line(&mut self, line: &Line, arrival: When, origin: Origin) -> Result<(), String> {
        let bytes = line
            .bytes
            .strip_prefix(BYTE_ORDER_MARK)
            .unwrap_or(line.bytes);
        let entries = match origin.syntax.parse(bytes) {
            Err(_) if origin.was_cut_off && !line.is_whole => return Ok(()),
            parsed => parsed?,
        };

        for entry in entries {
            self.take_entry(entry, arrival, origin.host)?;
        }
        Ok(())
    }

    fn take_entry(&mut self, entry: Entry, arrival: When, own_host: Host) -> Result<(), String> {
        let when = match entry.unix_time {
            Some(unix_time) => When::At(self.since_zero(unix_time)?),
            None => arrival,
        };
        let host = match &entry.host {
            Some(name) => self.host_called(name)?,
            None => own_host,
        };

        for (metric, value) in entry.values {
            let Some(value) = value else {
                self.nulls += 1;
                continue;
            };
            let sample = Sample {
                when,
                subject: &self.subjects[host],
                metric: &metric,
                value,
            };
            if self.recorder.add(sample)? {
                self.hosts_with_samples.insert(host);
                self.newly_reported.insert(metric);
            }
        }
        Ok(())
    }

    fn host_called(&self, name: &str) -> Result<Host, String> {
        let host = self.hosts_by_name.get(&name.trim().to_lowercase());
        host.copied()
            .ok_or_else(|| format!("there is no host `{}` to credit", clipped(name, 60)))
    }

    fn since_zero(&self, unix_time: f64) -> Result<Duration, String> {
        let unix = |time: Time| (time.as_nanos() as i64 + self.wall_offset_ns) as f64 / 1e9;
        let from = unix(self.period.from);
        let until = unix(self.period.until);

        if (from - TIME_MARGIN..=until + TIME_MARGIN).contains(&unix_time) {
            Ok(Duration::from_secs_f64(
                (unix_time - unix(self.zero)).max(0.0),
            ))
        } else {
            Err(format!(
                "`@time` is {unix_time}, and the trial ran from {from:.0} to {until:.0}; give Unix time in seconds"
            ))
        }
    }

    /// Says that a program ran its course, so that a count which its patterns never matched is 0.
    pub fn complete_counts(&mut self, host: Host, patterns: &Patterns) -> Result<(), Problem> {
        let counts = &self.trial.counts;
        for (metric, names_host) in patterns
            .metrics()
            .filter(|(name, _)| counts.contains(*name))
        {
            let subjects = if names_host {
                &self.subjects[..]
            } else {
                &self.subjects[host..=host]
            };
            for subject in subjects {
                self.recorder
                    .complete_count(metric, subject)
                    .map_err(Problem::Program)?;
            }
            self.newly_reported.insert(metric.to_owned());
        }
        Ok(())
    }

    pub fn finish(self, outcome: &mut Outcome) {
        // JavaScript and serde write NaN so.
        if self.nulls > 0 {
            let samples = counted(self.nulls, "sample");
            let note = format!("{samples} had null or NaN for a value, and went into no figure");
            outcome.figures.notes.push(note);
        }
        self.recorder.finish(outcome);
    }
}

impl Origin<'_> {
    fn file(host: Host, life: &Remains) -> Self {
        Self {
            host,
            syntax: Syntax::Json,
            started_at: life.started_at,
            was_cut_off: life.end != End::Exited,
            is_file: true,
        }
    }
}

/// Appends a spool's lines to a file.
fn keep(spool: &mut Spool, path: &Path) -> io::Result<()> {
    if spool.last_arrival.is_none() {
        return Ok(());
    }

    let mut file = io::BufWriter::new(append_to(path)?);
    spool.for_each_line(|line| {
        writeln!(
            file,
            "{}",
            without_styling(&String::from_utf8_lossy(line.bytes))
        )
    })?;
    file.flush()
}
