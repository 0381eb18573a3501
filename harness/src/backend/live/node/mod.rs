//! The process that is one host's member of the game or of the overlay, on a real UDP socket.

mod game;
mod overlay;

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::Result;
use laglab_node::Time;
use serde::{Deserialize, Serialize};

use self::game::GameNode;
use self::overlay::OverlayNode;
use super::{LatenessRecord, get, put};
use crate::address::GAME_PORT;
use crate::game::player::{Part, Record};
use crate::overlay::Directory;
use crate::sys;

pub const ROLE: &str = "--game-node";
/// Records go out in batches, which double as a sign of life.
const REPORT_EVERY: Duration = Duration::from_secs(2);
/// This many fit a pipe, so writing them does not block.
const REPORT_RECORDS: usize = 1000;
/// A wait may overrun by a thousandth.
const LONGEST_WAIT: Duration = Duration::from_millis(100);

/// From the supervisor. Times are on the shared clock.
#[derive(Serialize, Deserialize)]
pub enum Cue {
    /// A node that is to be killed ends by itself, without a word to the others, so that its records are not lost.
    Start {
        zero: Time,
        dies_at: Option<Time>,
    },
    /// It goes on reading its socket and reporting, so that it is not taken to have hung.
    Pause,
    Resume,
    /// What it sends from now on is no part of the overhead.
    EndMeasuring,
    Stop,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub records: Vec<Record>,
    pub end: Option<End>,
}

#[derive(Serialize, Deserialize)]
pub struct End {
    pub lateness: LatenessRecord,
    pub socket_drops: u64,
    pub refused: u64,
    /// Those for which the host had no route, as no interface was up.
    pub unrouted: u64,
}

/// What the supervisor first tells a node.
#[derive(Serialize, Deserialize)]
pub struct Brief {
    pub part: Part,
    /// With one, it carries packets and does not play.
    pub overlay: Option<Directory>,
    pub mtu: u32,
    pub timer_slack: Duration,
}

/// Playing the sample game, or carrying an overlay.
trait Work {
    /// How soon to report, given the records that have just been made.
    fn report_within(&self, new: &[Record]) -> Option<Duration>;
    fn start(&mut self, zero: Time, dies_at: Option<Time>);
    fn pause(&mut self) -> Result<()>;
    fn resume(&mut self) -> Result<()>;
    fn end_measuring(&mut self) {}
    /// Waits until `limit` at most, does what is due, and says whether a cue is waiting.
    fn step(&mut self, cues: &File, limit: Time, records: &mut Vec<Record>) -> Result<bool>;
    /// It also lets go of its port, which a successor may want as soon as the last report is read.
    fn finish(self: Box<Self>, records: &mut Vec<Record>) -> Result<End>;
}

pub fn main() -> Result<i32> {
    // Unbuffered, so that waiting on the one sees every cue, and a report is one write to the other.
    let mut cues = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut reports = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let brief: Brief = get(&mut cues)?;
    let mut work: Box<dyn Work> = match brief.overlay {
        Some(directory) => Box::new(OverlayNode::new(brief.part, directory, brief.mtu)?),
        None => Box::new(GameNode::new(brief.part)?),
    };
    sys::wake_promptly(brief.timer_slack);

    let mut records = Vec::new();
    let mut now = sys::now();
    let mut report_at = now + REPORT_EVERY;
    let mut death = None;
    while death.is_none_or(|at| now < at) {
        let known = records.len();
        let limit = death.map_or(report_at, |at: Time| at.min(report_at));
        if work.step(&cues, limit.min(now + LONGEST_WAIT), &mut records)? {
            match get(&mut cues) {
                Ok(Cue::Start { zero, dies_at }) => {
                    work.start(zero, dies_at);
                    death = dies_at;
                }
                Ok(Cue::Pause) => work.pause()?,
                Ok(Cue::Resume) => work.resume()?,
                Ok(Cue::EndMeasuring) => work.end_measuring(),
                Ok(Cue::Stop) | Err(_) => break,
            }
        }

        now = sys::now();
        let new = &records[known..];
        if let Some(wait) = work.report_within(new) {
            report_at = report_at.min(now + wait);
        }
        if now >= report_at || records.len() >= REPORT_RECORDS || new.contains(&Record::Ready) {
            let records = std::mem::take(&mut records);
            put(&mut reports, &Report { records, end: None })?;
            report_at = now + REPORT_EVERY;
        }
    }

    let end = Some(work.finish(&mut records)?);
    put(&mut reports, &Report { records, end })?;
    Ok(0)
}

/// The procfs crate leaves out the last column of this table, which counts them.
fn socket_drops() -> Result<u64> {
    let table = std::fs::read_to_string("/proc/self/net/udp")?;
    let ours = format!(" 00000000:{GAME_PORT:04X} ");
    Ok(table
        .lines()
        .find(|line| line.contains(&ours))
        .and_then(|line| line.split_whitespace().last()?.parse().ok())
        .unwrap_or(0))
}
