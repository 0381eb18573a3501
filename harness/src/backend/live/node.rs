//! The process that plays on one host, on a real UDP socket.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result};
use laglab_node::player::{Part, Player, Record};
use laglab_node::{Driver, Time};
use nix::sys::socket::{setsockopt, sockopt};
use serde::{Deserialize, Serialize};

use super::{get, put};
use crate::address::GAME_PORT;
use crate::samples::Samples;
use crate::sys;

pub const ROLE: &str = "--game-node";
/// Records go out in batches, which double as a sign of life.
const REPORT_EVERY: Duration = Duration::from_millis(250);

/// From the supervisor. Times are on the shared clock.
#[derive(Serialize, Deserialize)]
pub enum Cue {
    /// A node that is to be killed ends by itself, without a word to the others, so that its records are not lost.
    Start {
        zero: Time,
        dies_at: Option<Time>,
    },
    Stop,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub records: Vec<Record>,
    pub end: Option<End>,
}

#[derive(Serialize, Deserialize)]
pub struct End {
    pub lateness_ms: Samples,
    pub socket_drops: u64,
    pub refused: u64,
}

pub fn main() -> Result<i32> {
    let part: Part = get(&mut io::stdin())?;
    sys::wake_promptly();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(play(part))?;
    Ok(0)
}

async fn play(part: Part) -> Result<()> {
    let bound = Driver::bind((Ipv4Addr::UNSPECIFIED, GAME_PORT).into()).await;
    let mut driver = bound.with_context(|| format!("cannot bind UDP port {GAME_PORT}"))?;
    setsockopt(driver.socket(), sockopt::RcvBuf, &(4 << 20))?;
    // The least of a few readings is the one that no interruption spoilt.
    driver.shift_clock((0..5).map(|_| driver.now()).map(|own| sys::now() - own).min().unwrap_or_default());
    let mut player = Player::new(part, driver.now())?;
    let (cue, mut cues) = tokio::sync::mpsc::unbounded_channel();
    std::thread::spawn(move || while get(&mut io::stdin()).is_ok_and(|next: Cue| cue.send(next).is_ok()) {});
    let (mut records, mut lateness_ms, mut reported_at) = (Vec::new(), Samples::default(), driver.now());
    let (mut counts_from, mut ends_at) = (None, None);
    let mut pulse = tokio::time::interval(REPORT_EVERY * 4);
    while ends_at.is_none_or(|at| driver.now() < at) {
        tokio::select! {
            biased;
            cue = cues.recv() => match cue {
                Some(Cue::Start { zero, dies_at }) => {
                    player.start_at(zero);
                    (counts_from, ends_at) = (Some(driver.now()), dies_at);
                    player.fall_silent_at(dies_at);
                }
                _ => break,
            },
            late = driver.step(&mut player) => {
                if let Some(late) = late?.filter(|&late| counts_from.is_some_and(|from| from + late < driver.now())) {
                    lateness_ms.add(late.as_micros() as f64 / 1e3);
                }
            }
            _ = pulse.tick() => {}
        }
        driver.flush(&mut player).await;
        let known = records.len();
        records.extend(std::iter::from_fn(|| player.poll_record()));
        if driver.now() - reported_at >= REPORT_EVERY || records[known..].contains(&Record::Ready) {
            put(&mut io::stdout(), &Report { records: std::mem::take(&mut records), end: None })?;
            reported_at = driver.now();
        }
    }
    player.finish();
    records.extend(std::iter::from_fn(|| player.poll_record()));
    let end = End { lateness_ms, socket_drops: socket_drops()?, refused: driver.refused() };
    // A successor may want the port as soon as this report is read.
    drop(driver);
    Ok(put(&mut io::stdout(), &Report { records, end: Some(end) })?)
}

fn socket_drops() -> Result<u64> {
    let (table, ours) = (std::fs::read_to_string("/proc/self/net/udp")?, format!(" 00000000:{GAME_PORT:04X} "));
    Ok(table
        .lines()
        .find(|line| line.contains(&ours))
        .and_then(|line| line.split_whitespace().last()?.parse().ok())
        .unwrap_or(0))
}
