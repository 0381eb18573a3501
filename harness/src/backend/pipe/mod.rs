//! The `pipe` back end: one thread hears every host through packet rings, runs the network, and sends what is due.

mod batch;
mod batch_timers;
mod capture;
mod departure;
mod emulator;
mod fragments;
mod frame;
mod icmp;
mod intake;
mod pacer;
mod piece;
mod polling;
mod priority;
mod translate;

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use laglab_node::Time;
use nix::sys::eventfd::{EfdFlags, EventFd};

use self::capture::Capture;
use self::emulator::Emulator;
use self::frame::ETHERNET_HEADER;
use self::priority::Priority;
use super::Job;
use super::live::{Carried, Engine, Hosts};
use crate::network::{Amendment, FULL_MTU};
use crate::sys::{Ring, cores};
use crate::trial::Trial;

/// BIG TCP's batches are held to this length, which is what 64 full segments need. `UDP_SEGMENT` senders use that many.
const LONGEST_BATCH: u32 = 94_000;
/// More than the headers before a batch's payload.
const BATCH_HEADERS: u32 = 256;
/// The least that each segment leaves of the MTU for its IP and transport headers, if it is TCP.
const SEGMENT_HEADERS: u32 = 40;

/// At Ethernet's MTU. With a larger one there are fewer.
const FRAME_SLOTS: u32 = 16_384;
const BATCH_SLOTS: u32 = 308;
/// Trials that share a core cannot all go at full speed, so their rings are up to this many times smaller. The kernel
/// holds a core while it makes one, and for a whole one that can be long enough to stall the others.
const MOST_SHRINKING: usize = 8;
/// The game sends no batches, and its small rings let many trials run at once.
const GAME_SLOTS_A_PAIR: u32 = 8;
const LEAST_GAME_SLOTS: u32 = 256;
const MOST_GAME_SLOTS: u32 = 32_768;

/// What the emulator's thread shares with the trial's.
struct Controls {
    longest_transit: AtomicU64,
    stop: AtomicBool,
    bell: EventFd,
}

/// What the trial's thread asks of the emulator's.
enum Order {
    Start(Time),
    EndAt(Time),
    /// With whom to tell once it is made.
    Amend(Box<Amendment>, mpsc::Sender<()>),
}

struct Pipe {
    controls: Arc<Controls>,
    orders: mpsc::Sender<Order>,
    thread: Option<JoinHandle<Result<Carried>>>,
}

pub fn build(job: &Job) -> Result<(Hosts, Box<dyn Engine>)> {
    let controls = Arc::new(Controls {
        longest_transit: 0.into(),
        stop: false.into(),
        bell: EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?,
    });
    let capture = job
        .pcap
        .then(|| Capture::create(&job.folder, &job.trial.hosts))
        .transpose()?;
    let (ready, is_ready) = mpsc::channel();
    let (orders, ordered) = mpsc::channel();

    let emulate = {
        let trial = job.trial.clone();
        let controls = controls.clone();
        let (crowd, timer_slack) = (job.crowd, job.timer_slack());
        move || {
            let rings = open_rings(&trial, crowd).context("cannot open a packet ring")?;
            let is_game_only = trial.is_game_only();
            let emulator = Emulator::new(trial, rings, capture, crowd)?;
            let priority = Priority::take(timer_slack, crowd, is_game_only);
            emulator.run(&controls, &ordered, priority, move || _ = ready.send(()))
        }
    };
    let thread = thread::Builder::new()
        .name("laglab-emulator".into())
        .spawn(emulate)?;

    let batch_segments = |mtu| (LONGEST_BATCH - BATCH_HEADERS) / (mtu - SEGMENT_HEADERS);
    let hosts = Hosts::create(&job.trial, batch_segments)?;
    let mut pipe = Box::new(Pipe {
        controls,
        orders,
        thread: Some(thread),
    });
    if is_ready.recv().is_err() {
        pipe.finish()?;
        bail!("the emulator stopped");
    }
    Ok((hosts, pipe))
}

/// Making a ring waits for the kernel's readers to pass, so both are made at once, while the hosts are too.
fn open_rings(trial: &Trial, crowd: usize) -> io::Result<Vec<Ring>> {
    let mtu = trial
        .layout
        .host_mtus()
        .into_iter()
        .max()
        .unwrap_or(FULL_MTU);
    let longest_frame = mtu + ETHERNET_HEADER as u32;
    if trial.is_game_only() {
        let slots = (trial.hosts.len().pow(2) as u32 * GAME_SLOTS_A_PAIR)
            .clamp(LEAST_GAME_SLOTS, MOST_GAME_SLOTS);
        let ring = Ring::open(0..=u32::MAX, longest_frame, slots * FULL_MTU / mtu)?;
        return Ok(vec![ring]);
    }

    let shrinking = crowd.div_ceil(cores()).min(MOST_SHRINKING) as u32;
    let batches = move || {
        Ring::open(
            longest_frame + 1..=u32::MAX,
            LONGEST_BATCH,
            BATCH_SLOTS / shrinking,
        )
    };
    let batches = thread::spawn(batches);
    let frames = Ring::open(
        0..=longest_frame,
        longest_frame,
        FRAME_SLOTS / shrinking * FULL_MTU / mtu,
    );
    let batches = batches.join().expect("opening a ring does not panic");
    Ok(vec![frames?, batches?])
}

impl Engine for Pipe {
    fn start(&mut self, zero: Time) {
        let _ = self.orders.send(Order::Start(zero));
    }

    fn end_at(&mut self, end: Time) {
        let _ = self.orders.send(Order::EndAt(end));
    }

    fn amend(&mut self, amendment: Amendment) -> Result<()> {
        let (made, is_made) = mpsc::channel();
        let _ = self.orders.send(Order::Amend(Box::new(amendment), made));
        self.controls.bell.write(1)?;
        is_made.recv().context("the emulator has stopped")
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
