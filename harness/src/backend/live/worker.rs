//! The process that runs one trial, and the controller's side of talking to it.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use serde::{Deserialize, Serialize};

use super::sandbox::{self, Side};
use super::supervisor::Supervisor;
use super::{get, myself, put};
use crate::backend::{Job, blank_outcome};
use crate::outcome::Outcome;

pub const ROLE: &str = "--trial-worker";
/// A worker that takes this much longer than its trial is stuck.
const OVERRUN: Duration = Duration::from_secs(300);

#[derive(Serialize, Deserialize)]
enum News {
    SetUp,
    Done(Box<Outcome>),
    Cannot(String),
}

/// Ends the worker, and with it the whole trial, however the controller's wait ends.
struct Worker(Child);

impl Drop for Worker {
    fn drop(&mut self) {
        // Its PID 1 exits when this closes, and the worker itself only once all the trial's processes are gone.
        drop(self.0.stdin.take());
        let deadline = Instant::now() + Duration::from_secs(5);
        while matches!(self.0.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
        let _ = (self.0.kill(), self.0.wait());
    }
}

pub fn launch(job: &Job, cancel: &AtomicBool, set_up: impl FnOnce()) -> Result<Option<Outcome>> {
    let child = myself(ROLE)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot start a trial's process")?;
    let mut worker = Worker(child);
    let mut news = worker.0.stdout.take().expect("it was piped");

    let broken = |why: &str| {
        let mut outcome = blank_outcome(&job.trial);
        outcome
            .figures
            .faults
            .push(format!("the trial's own process {why}"));
        Ok(Some(outcome))
    };
    if put(worker.0.stdin.as_mut().expect("it was piped"), job).is_err() {
        return broken("died");
    }

    let timeouts = job
        .trial
        .programs
        .iter()
        .filter_map(|program| program.timeout);
    let deadline = Instant::now() + job.trial.duration + OVERRUN + timeouts.sum::<Duration>();
    let mut set_up = Some(set_up);

    while !cancel.load(Ordering::Relaxed) {
        if poll(&mut [PollFd::new(news.as_fd(), PollFlags::POLLIN)], 200_u8).unwrap_or(0) > 0 {
            match get(&mut news) {
                Ok(News::SetUp) => {
                    if let Some(set_up) = set_up.take() {
                        set_up();
                    }
                }
                Ok(News::Done(outcome)) => return Ok(Some(*outcome)),
                Ok(News::Cannot(why)) => return Err(anyhow!(why)),
                Err(_) => return broken("died"),
            }
        } else if Instant::now() > deadline {
            return broken("hung");
        }
    }
    Ok(None)
}

pub fn main() -> Result<i32> {
    let job: Job = get(&mut io::stdin())?;
    let news = match sandbox::enter() {
        Ok(Side::Outside(inside)) => return sandbox::wait_for(inside),
        Ok(Side::Inside) => run_inside(&job).map(|outcome| News::Done(Box::new(outcome))),
        Err(error) => Err(error),
    };
    put(
        &mut io::stdout(),
        &news.unwrap_or_else(|error| News::Cannot(with_remedy(&error))),
    )?;
    Ok(0)
}

fn with_remedy(error: &anyhow::Error) -> String {
    let errno = error
        .downcast_ref::<io::Error>()
        .and_then(io::Error::raw_os_error)
        .map(Errno::from_raw);
    match errno {
        Some(Errno::EAGAIN) => {
            format!("a trial ran out of processes ({error:#}); raise `ulimit -u`, or lower --jobs")
        }
        Some(Errno::EMFILE) => format!("{error:#}; raise the hard limit (`ulimit -Hn`)"),
        _ => format!("{error:#}"),
    }
}

fn run_inside(job: &Job) -> Result<Outcome> {
    // Linux shares the cores out between sessions, so a crowd of trials in one would wait behind any single busy program.
    nix::unistd::setsid()?;
    std::thread::Builder::new().spawn(|| {
        let _ = io::stdin().read(&mut [0]);
        std::process::exit(1);
    })?;
    super::mount_files(&job.trial.layout)?;
    Supervisor::new(job)?.run_trial(|| _ = put(&mut io::stdout(), &News::SetUp))
}
