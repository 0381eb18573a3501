//! Decides how the emulator waits. Delay counts from the kernel's timestamps, so it must wake exactly only for departures.
//!
//! While they are sparse it wakes a little early and spins. While they are dense it cannot afford to, and takes them in
//! batches on timers that it sets one wake-up ahead.

use std::os::fd::AsFd;
use std::time::Duration;

use laglab_node::Time;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::eventfd::EventFd;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use crate::sys::{self, Ring};

/// The share of a core that all trials together may spend spinning before departures.
const SPIN_SHARE: f64 = 0.05;
/// A sleep on an idle core overshoots by less than this.
const MAX_LEAD: Duration = Duration::from_micros(150);
/// Departures are dense when, on average, they are closer than this.
const DENSE: Duration = Duration::from_micros(200);
/// Dense departures wake it at most this often, since a wake-up costs several packets' time.
const BATCH_GAP: Duration = Duration::from_micros(44);
const LEAD_STEP: Duration = Duration::from_nanos(50);
/// The ring is read at least this long before anything in it can be due.
const READ_AHEAD: Duration = Duration::from_micros(300);

pub struct Pacer {
    /// How long the rings may go unread.
    deaf: Duration,
    spin_share: f64,
    /// Seconds of spinning saved up, as of when.
    credit: (f64, Time),
    sent_at: Time,
    mean_gap: Duration,
    heard_at: [Time; 2],
    /// The first is the one to wait on next, with the time that it is set for.
    timers: [(TimerFd, Time); 2],
    /// How much sooner they are set: about the least time that a wake-up takes.
    timer_lead: Duration,
}

impl Pacer {
    /// `ring_holds` is how long the rings can be trusted not to overflow.
    pub fn new(shortest_delay: Duration, ring_holds: Duration, crowd: usize) -> nix::Result<Self> {
        let timer = || TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC).map(|timer| (timer, Time::ZERO));
        Ok(Self {
            deaf: shortest_delay.saturating_sub(READ_AHEAD).min(ring_holds),
            spin_share: SPIN_SHARE / crowd as f64,
            credit: (1.0, sys::now()),
            sent_at: Time::ZERO,
            mean_gap: DENSE * 4,
            heard_at: [Time::ZERO; 2],
            timers: [timer()?, timer()?],
            timer_lead: Duration::ZERO,
        })
    }

    pub fn heard(&mut self, stamped: Time) {
        self.heard_at = [self.heard_at[1], stamped];
    }

    pub fn sent(&mut self, began: Time) {
        self.mean_gap = (self.mean_gap * 31 + (began - self.sent_at).min(DENSE * 8)) / 32;
        self.sent_at = began;
    }

    /// Returns when the rings should be read, or something is due. `read_at` is when they were last found empty, and
    /// `due_after` gives the first departure after a time.
    pub fn wait(
        &mut self,
        read_at: Time,
        due_after: impl Fn(Time) -> Option<Time>,
        rings: &[Ring],
        bell: &EventFd,
    ) -> nix::Result<()> {
        let (now, due) = (sys::now(), due_after(Time::ZERO));
        let is_near = |due: &Time| now < *due && *due <= read_at + self.deaf.max(BATCH_GAP);
        if let Some(due) = due.filter(|due| self.mean_gap < DENSE && is_near(due)) {
            return self.wait_for_batch(now, due, due_after);
        }
        let saved = self.credit.0 + (now - self.credit.1).as_secs_f64() * self.spin_share;
        self.credit = (saved.min(MAX_LEAD.as_secs_f64() * 16.0), now);
        // The lead shrinks as credit is spent, so spinning settles at its share whatever the packet rate.
        let lead = Duration::from_secs_f64(self.credit.0.max(0.0) / 16.0);
        if let Some(due) = due.filter(|&due| due <= now + lead) {
            let mut spun_to = now;
            while spun_to < due && (!self.deaf.is_zero() || rings.iter().all(|ring| ring.peek().is_none())) {
                std::hint::spin_loop();
                spun_to = sys::now();
            }
            self.credit.0 -= (spun_to.min(due) - now).as_secs_f64();
            return Ok(());
        }
        let (sleep, deaf_for) = (due.map(|due| due - (now + lead)), (read_at + self.deaf) - now);
        let busy = now - self.heard_at[0] < self.deaf;
        if !deaf_for.is_zero() && (busy || sleep.is_some_and(|sleep| sleep <= deaf_for)) {
            std::thread::sleep(sleep.map_or(deaf_for, |sleep| sleep.min(deaf_for)));
            return Ok(());
        }
        let watched = rings.iter().map(AsFd::as_fd).chain([bell.as_fd()]).map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        // ppoll allows itself a thousandth of its time-out as slack.
        let timeout = sleep.map(|sleep| (sleep - sleep / 500).into());
        match ppoll(&mut watched.collect::<smallvec::SmallVec<[_; 3]>>(), timeout, None) {
            Ok(_) | Err(nix::errno::Errno::EINTR) => Ok(()),
            Err(errno) => Err(errno),
        }
    }

    /// Setting the earliest timer reprograms the processor's, which in a virtual machine costs as much as the wake-up.
    /// A timer set behind an earlier one costs nothing, because that one's expiry reprograms it anyway.
    fn wait_for_batch(&mut self, now: Time, due: Time, due_after: impl Fn(Time) -> Option<Time>) -> nix::Result<()> {
        let set = |timer: &mut (TimerFd, Time), at: Time| {
            timer.1 = at;
            timer.0.set(
                Expiration::OneShot((at - (Time::ZERO + self.timer_lead)).into()),
                TimerSetTimeFlags::TFD_TIMER_ABSTIME,
            )
        };
        let [next, later] = &mut self.timers;
        if next.1 <= now || next.1 > due + BATCH_GAP {
            set(next, due)?;
        }
        if let Some(following) = due_after(next.1 + BATCH_GAP / 2) {
            set(later, following.max(next.1 + BATCH_GAP))?;
        }
        next.0.wait()?;
        // The lead settles where one wake-up in ten is early, and spins.
        self.timer_lead = match sys::now() < next.1 {
            true => self.timer_lead.saturating_sub(LEAD_STEP * 9),
            false => (self.timer_lead + LEAD_STEP).min(BATCH_GAP / 2),
        };
        while sys::now() < next.1 {
            std::hint::spin_loop();
        }
        self.timers.swap(0, 1);
        Ok(())
    }
}
