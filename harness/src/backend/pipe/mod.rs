//! The `pipe` back end: one thread hears every host through packet rings, runs the link model, and sends what is due.

mod capture;
mod emulator;
mod frame;
mod pacer;
mod priority;
mod too_big;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use laglab_node::Time;
use nix::sys::eventfd::{EfdFlags, EventFd};

use self::capture::Capture;
use self::emulator::Emulator;
use self::priority::Priority;
use super::Job;
use super::live::{Carried, Engine, Hosts, Offloads};
use crate::sys::Ring;

/// An Ethernet header and a full-size packet.
const LONGEST_FRAME: u32 = 1514;
const LONGEST_BATCH: u32 = 65_536 + 128;

/// What the emulator's thread shares with the trial's.
struct Controls {
    /// In ns; 0 until it is known.
    zero: AtomicU64,
    longest_transit: AtomicU64,
    stop: AtomicBool,
    bell: EventFd,
}

struct Pipe {
    controls: Arc<Controls>,
    thread: Option<JoinHandle<Result<Carried>>>,
}

pub fn build(job: &Job) -> Result<(Hosts, Box<dyn Engine>)> {
    let trial = job.trial.clone();
    let only_game = trial.is_game_only();
    let bell = EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?;
    let controls = Arc::new(Controls {
        zero: 0.into(),
        longest_transit: 0.into(),
        stop: false.into(),
        bell,
    });
    let capture = job
        .pcap
        .then(|| Capture::create(&job.folder, &trial.hosts))
        .transpose()?;
    let (shared, crowd, (ready, is_ready)) = (controls.clone(), job.crowd, mpsc::channel());
    let timer_slack = job.timer_slack();
    // Making a ring waits for the kernel's readers to pass, so both are made at once, while the hosts are too.
    let thread = thread::Builder::new()
        .name("laglab-emulator".into())
        .spawn(move || {
            let batches = (!only_game)
                .then(|| thread::spawn(|| Ring::open(LONGEST_FRAME + 1..=LONGEST_BATCH, 384)));
            let slots = if only_game {
                (trial.hosts.len().pow(2) * 8).clamp(256, 32_768) as u32
            } else {
                16_384
            };
            let frames = Ring::open(0..=LONGEST_FRAME, slots);
            let rings = [frames]
                .into_iter()
                .chain(batches.map(|making| making.join().expect("opening a ring does not panic")));
            let rings = rings
                .collect::<Result<_, _>>()
                .context("cannot open a packet ring")?;

            Emulator::new(trial, rings, capture, crowd, only_game)?.run(
                &shared,
                Priority::take(timer_slack, crowd),
                move || _ = ready.send(()),
            )
        })?;
    let hosts = Hosts::create(&job.trial, Offloads::On)?;
    let mut pipe = Box::new(Pipe {
        controls,
        thread: Some(thread),
    });
    if is_ready.recv().is_err() {
        return Err(pipe
            .finish()
            .err()
            .unwrap_or_else(|| anyhow!("the emulator stopped")));
    }
    Ok((hosts, pipe))
}

impl Engine for Pipe {
    fn start(&mut self, zero: Time) {
        self.controls.zero.store(zero.as_nanos(), Ordering::Release);
    }

    fn longest_transit(&self) -> Duration {
        Duration::from_nanos(self.controls.longest_transit.load(Ordering::Relaxed))
    }

    fn finish(&mut self) -> Result<Carried> {
        self.controls.stop.store(true, Ordering::Release);
        self.controls.bell.write(1)?;
        self.thread
            .take()
            .context("the emulator has stopped already")?
            .join()
            .map_err(|_| anyhow!("the emulator crashed"))?
    }
}
