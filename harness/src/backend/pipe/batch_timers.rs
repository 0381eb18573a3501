//! Wakes the emulator for one batch of departures after another, as cheaply as timers allow.

use std::time::Duration;

use laglab_node::Time;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use crate::sys;

/// Batches are at least this far apart, since a wake-up costs several packets' time.
pub const LEAST_GAP: Duration = Duration::from_micros(44);
/// A large batch takes long to send anyway, so each frame beyond its first lets the next one wait this much more.
const GAP_PER_FRAME: Duration = Duration::from_micros(6);
const LONGEST_GAP: Duration = Duration::from_micros(100);
/// The lead settles where one wake-up in this many is early, and spins.
const EARLY_ONE_IN: u32 = 100;
const LEAD_STEP: Duration = Duration::from_nanos(10);
/// A moving mean gives the latest of this many values its share.
const MEAN_OF: u32 = 32;

pub fn moving_mean(mean: Duration, latest: Duration) -> Duration {
    (mean * (MEAN_OF - 1) + latest) / MEAN_OF
}

struct Timer {
    descriptor: TimerFd,
    set_for: Time,
}

impl Timer {
    fn new() -> nix::Result<Self> {
        Ok(Self {
            descriptor: TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?,
            set_for: Time::ZERO,
        })
    }

    fn set(&mut self, time: Time, lead: Duration) -> nix::Result<()> {
        self.set_for = time;
        let expiration = Expiration::OneShot((time - (Time::ZERO + lead)).into());
        self.descriptor
            .set(expiration, TimerSetTimeFlags::TFD_TIMER_ABSTIME)
    }
}

/// Setting the earliest timer reprograms the processor's, which in a virtual machine costs as much as the wake-up. A
/// timer that is set behind an earlier one costs nothing, so there are two, and one is always set a batch ahead.
pub struct BatchTimers {
    next: Timer,
    later: Timer,
    /// How much sooner they are set: about the least time that a wake-up takes.
    lead: Duration,
    pub gap: Duration,
    /// Sent since the last wait.
    frames: u32,
}

impl BatchTimers {
    pub fn new() -> nix::Result<Self> {
        Ok(Self {
            next: Timer::new()?,
            later: Timer::new()?,
            lead: Duration::ZERO,
            gap: LEAST_GAP,
            frames: 0,
        })
    }

    pub fn on_sent(&mut self, frames: usize) {
        self.frames = self.frames.saturating_add(frames as u32);
    }

    /// Waits for the batch that `due` begins. `due_after` gives the first departure after a time.
    pub fn wait(
        &mut self,
        now: Time,
        due: Time,
        due_after: impl Fn(Time) -> Option<Time>,
    ) -> nix::Result<()> {
        let further_frames = std::mem::take(&mut self.frames).saturating_sub(1);
        let gap = LONGEST_GAP.min(LEAST_GAP + GAP_PER_FRAME * further_frames);
        self.gap = moving_mean(self.gap, gap);

        if self.next.set_for <= now || self.next.set_for > due + self.gap {
            self.next.set(due, self.lead)?;
        }
        let wake_at = self.next.set_for;
        if let Some(following) = due_after(wake_at + LEAST_GAP / 2) {
            self.later
                .set(following.max(wake_at + self.gap), self.lead)?;
        }
        self.next.descriptor.wait()?;

        self.lead = if sys::now() < wake_at {
            self.lead.saturating_sub(LEAD_STEP * (EARLY_ONE_IN - 1))
        } else {
            (self.lead + LEAD_STEP).min(LEAST_GAP / 2)
        };
        while sys::now() < wake_at {
            std::hint::spin_loop();
        }

        std::mem::swap(&mut self.next, &mut self.later);
        Ok(())
    }
}
