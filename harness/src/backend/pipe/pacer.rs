//! Decides how the emulator waits. Delay counts from the kernel's timestamps, so it must wake exactly only for departures.
//!
//! While they are sparse it wakes a little early and spins. While they are dense it cannot afford to, and takes them in
//! batches on timers that it sets one wake-up ahead.

use std::os::fd::AsFd;
use std::time::Duration;

use laglab_node::Time;
use nix::poll::{PollFd, PollFlags};
use nix::sys::eventfd::EventFd;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use crate::sys::{self, Ring};

/// The share of a core that all trials together may spend spinning before departures.
const SPIN_SHARE: f64 = 0.05;
/// A sleep on an idle core overshoots by less than this.
const MAX_LEAD: Duration = Duration::from_micros(150);
/// Spinning for this long is cheaper than sleeping.
const WAKE_UP: Duration = Duration::from_micros(10);
/// A wake-up this late had to wait for the core. The scheduler lets a thread in sooner the less it has run, so it then
/// does without spinning for a while.
const CONTENDED: Duration = Duration::from_millis(1);
const SPIN_PAUSE: Duration = Duration::from_secs(1);
/// Departures are dense when, on average, they are closer than this.
const DENSE: Duration = Duration::from_micros(200);
/// Dense departures wake it at most this often, since a wake-up costs several packets' time.
const BATCH_GAP: Duration = Duration::from_micros(44);
/// A large batch takes long to send anyway, so each frame beyond its first lets the next one wait this much more.
const GAP_PER_FRAME: Duration = Duration::from_micros(6);
const MAX_BATCH_GAP: Duration = Duration::from_micros(100);
const LEAD_STEP: Duration = Duration::from_nanos(10);
/// The ring is read at least this long before anything in it can be due.
const READ_AHEAD: Duration = Duration::from_micros(300);

#[derive(PartialEq)]
pub enum Woken {
    ToRead,
    /// Nothing in the rings can be due soon, and reading many frames at once is cheaper.
    OnlyToSend,
}

pub struct Pacer {
    /// How long the rings may go unread.
    deaf: Duration,
    spin_share: f64,
    /// Seconds of spinning saved up, as of when.
    credit: (f64, Time),
    /// The departure that the last wait was for.
    awaited: Option<Time>,
    spins_from: Time,
    sent_at: Time,
    mean_gap: Duration,
    batch_gap: Duration,
    /// Sent since the last wait for a batch.
    batch_frames: u32,
    heard_at: [Time; 2],
    /// The first is the one to wait on next, with the time that it is set for.
    timers: [(TimerFd, Time); 2],
    /// How much sooner they are set: about the least time that a wake-up takes.
    timer_lead: Duration,
}

impl Pacer {
    /// `ring_holds` is how long the rings can be trusted not to overflow.
    pub fn new(shortest_delay: Duration, ring_holds: Duration, crowd: usize) -> nix::Result<Self> {
        let timer = || {
            TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)
                .map(|timer| (timer, Time::ZERO))
        };
        Ok(Self {
            deaf: shortest_delay.saturating_sub(READ_AHEAD).min(ring_holds),
            spin_share: SPIN_SHARE / crowd as f64,
            credit: (1.0, sys::now()),
            awaited: None,
            spins_from: Time::ZERO,
            sent_at: Time::ZERO,
            mean_gap: DENSE * 4,
            batch_gap: BATCH_GAP,
            batch_frames: 0,
            heard_at: [Time::ZERO; 2],
            timers: [timer()?, timer()?],
            timer_lead: Duration::ZERO,
        })
    }

    /// For a link that has been made quicker than any was to be.
    pub fn set_shortest_delay(&mut self, delay: Duration) {
        self.deaf = self.deaf.min(delay.saturating_sub(READ_AHEAD));
    }

    pub fn heard(&mut self, stamped: Time) {
        self.heard_at = [self.heard_at[1], stamped];
    }

    pub fn sent(&mut self, began: Time, frames: usize) {
        self.batch_frames = self.batch_frames.saturating_add(frames as u32);
        self.mean_gap = (self.mean_gap * 31 + (began - self.sent_at).min(DENSE * 8)) / 32;
        self.sent_at = began;

        if self
            .awaited
            .take()
            .is_some_and(|due| began - due > CONTENDED)
        {
            self.spins_from = began + SPIN_PAUSE;
        }
    }

    /// Returns when the rings should be read, or something is due. `read_at` is when they were last found empty, and
    /// `due_after` gives the first departure after a time.
    pub fn wait(
        &mut self,
        read_at: Time,
        due_after: impl Fn(Time) -> Option<Time>,
        rings: &[Ring],
        bell: &EventFd,
    ) -> nix::Result<Woken> {
        let (now, due) = (sys::now(), due_after(Time::ZERO));
        self.awaited = due;
        let is_near = |due: &Time| now < *due && *due <= read_at + self.deaf.max(BATCH_GAP);
        if let Some(due) = due.filter(|due| self.mean_gap < DENSE && is_near(due)) {
            self.wait_for_batch(now, due, due_after)?;
            let rings_can_wait = due + self.batch_gap * 3 < read_at + self.deaf;
            return Ok(if rings_can_wait {
                Woken::OnlyToSend
            } else {
                Woken::ToRead
            });
        }
        let saved = self.credit.0 + (now - self.credit.1).as_secs_f64() * self.spin_share;
        self.credit = (saved.min(MAX_LEAD.as_secs_f64() * 16.0), now);
        // The lead shrinks as credit is spent, so spinning settles at its share whatever the packet rate.
        let lead = if now < self.spins_from {
            Duration::ZERO
        } else {
            Duration::from_secs_f64(self.credit.0.max(0.0) / 16.0)
        };
        if let Some(due) = due.filter(|&due| due <= now + lead.max(WAKE_UP)) {
            let mut spun_to = now;
            while spun_to < due
                && (!self.deaf.is_zero() || rings.iter().all(|ring| ring.peek().is_none()))
            {
                std::hint::spin_loop();
                spun_to = sys::now();
            }
            self.credit.0 -= (spun_to.min(due) - now).as_secs_f64();
            return Ok(Woken::ToRead);
        }
        let (sleep, deaf_for) = (
            due.map(|due| due - (now + lead)),
            (read_at + self.deaf) - now,
        );
        let busy = now - self.heard_at[0] < self.deaf;
        // Whatever has come since the rings were read is due after this one.
        let surely_next = due.is_some_and(|due| due <= read_at + self.deaf + READ_AHEAD);
        if !deaf_for.is_zero() && (busy || surely_next) {
            std::thread::sleep(sleep.filter(|_| surely_next).unwrap_or(deaf_for));
            return Ok(Woken::ToRead);
        }
        let mut watched: smallvec::SmallVec<[_; 3]> = [bell.as_fd()]
            .into_iter()
            .chain(rings.iter().map(AsFd::as_fd))
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
            .collect();
        sys::wait_on(&mut watched, sleep.map(|sleep| sleep - sleep / 500))?;
        if watched[0].any() == Some(true) {
            bell.read()?;
        }
        Ok(Woken::ToRead)
    }

    /// Setting the earliest timer reprograms the processor's, which in a virtual machine costs as much as the wake-up.
    /// A timer set behind an earlier one costs nothing, because that one's expiry reprograms it anyway.
    fn wait_for_batch(
        &mut self,
        now: Time,
        due: Time,
        due_after: impl Fn(Time) -> Option<Time>,
    ) -> nix::Result<()> {
        let gap =
            BATCH_GAP + GAP_PER_FRAME * std::mem::take(&mut self.batch_frames).saturating_sub(1);
        self.batch_gap = (self.batch_gap * 31 + gap.min(MAX_BATCH_GAP)) / 32;
        let set = |timer: &mut (TimerFd, Time), at: Time| {
            timer.1 = at;
            timer.0.set(
                Expiration::OneShot((at - (Time::ZERO + self.timer_lead)).into()),
                TimerSetTimeFlags::TFD_TIMER_ABSTIME,
            )
        };
        let [next, later] = &mut self.timers;
        if next.1 <= now || next.1 > due + self.batch_gap {
            set(next, due)?;
        }
        if let Some(following) = due_after(next.1 + BATCH_GAP / 2) {
            set(later, following.max(next.1 + self.batch_gap))?;
        }
        next.0.wait()?;
        // The lead settles where one wake-up in a hundred is early, and spins.
        self.timer_lead = match sys::now() < next.1 {
            true => self.timer_lead.saturating_sub(LEAD_STEP * 99),
            false => (self.timer_lead + LEAD_STEP).min(BATCH_GAP / 2),
        };
        while sys::now() < next.1 {
            std::hint::spin_loop();
        }
        self.timers.swap(0, 1);
        Ok(())
    }
}
