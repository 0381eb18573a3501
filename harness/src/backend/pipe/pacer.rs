//! Decides how the emulator waits. Delay counts from the kernel's timestamps, so it must wake exactly only for departures.
//!
//! It wakes a little early for each and spins. That costs a small share of a core while departures are sparse, and all
//! of one while it is [`Polling`]. Otherwise it takes dense departures in batches, on [`BatchTimers`].

use std::os::fd::AsFd;
use std::time::Duration;

use laglab_node::Time;
use nix::poll::{PollFd, PollFlags};
use nix::sys::eventfd::EventFd;
use smallvec::SmallVec;

use super::batch_timers::{BatchTimers, LEAST_GAP, moving_mean};
use super::polling::{Polling, time_queued};
use crate::sys::{self, Ring};

/// The share of a core that all trials together may spend spinning before sparse departures.
const SPIN_SHARE: f64 = 0.05;
/// A sleep on an idle core overshoots by less than this.
const MAX_LEAD: Duration = Duration::from_micros(150);
/// One departure may use this part of the spinning that has been saved up.
const LEADS_SAVED: f64 = 16.0;
/// Spinning for this long is cheaper than sleeping.
const WAKE_UP: Duration = Duration::from_micros(10);
/// A wake-up this late had to wait for the core. The scheduler lets a thread in sooner the less it has run, so it then
/// does without spinning for a while.
const CONTENDED: Duration = Duration::from_millis(1);
const SPIN_PAUSE: Duration = Duration::from_secs(1);
/// Departures are dense when, on average, they are closer than this. A longer pause counts only as this much.
const DENSE: Duration = Duration::from_micros(200);
const LONGEST_PAUSE: Duration = Duration::from_micros(1600);
/// The rings are read at least this long before anything in them can be due.
const READ_AHEAD: Duration = Duration::from_micros(300);
/// They may go unread over a batch if the time of this many more is left.
const BATCHES_IN_HAND: u32 = 3;
/// Linux lets `ppoll` run over by a thousandth of its time. It is asked for twice that less.
const POLL_SLACK: u32 = 500;

#[derive(PartialEq)]
pub enum Woken {
    ToRead,
    /// Nothing in the rings can be due soon, and reading many frames at once is cheaper.
    OnlyToSend,
}

/// The time that may yet be spent spinning.
struct SpinCredit {
    share: f64,
    seconds: f64,
    as_of: Time,
    paused_until: Time,
}

impl SpinCredit {
    /// How early to wake. It shrinks as credit is spent, so spinning settles at its share whatever the packet rate.
    fn lead(&mut self, now: Time) -> Duration {
        let earned = (now - self.as_of).as_secs_f64() * self.share;
        self.seconds = (self.seconds + earned).min(MAX_LEAD.as_secs_f64() * LEADS_SAVED);
        self.as_of = now;

        if now < self.paused_until {
            return Duration::ZERO;
        }
        Duration::from_secs_f64(self.seconds.max(0.0) / LEADS_SAVED)
    }
}

pub struct Pacer {
    /// How long the rings may go unread.
    unread_for: Duration,
    credit: SpinCredit,
    polling: Polling,
    timers: BatchTimers,
    /// The departure that the last wait was for.
    awaited: Option<Time>,
    sent_at: Time,
    mean_gap: Duration,
    /// When the last two frames were stamped, the earlier first.
    heard_at: [Time; 2],
}

impl Pacer {
    /// `rings_hold` is how long the rings can be trusted not to overflow.
    pub fn new(shortest_delay: Duration, rings_hold: Duration, crowd: usize) -> nix::Result<Self> {
        Ok(Self {
            unread_for: shortest_delay.saturating_sub(READ_AHEAD).min(rings_hold),
            credit: SpinCredit {
                share: SPIN_SHARE / crowd as f64,
                seconds: f64::INFINITY,
                as_of: sys::now(),
                paused_until: Time::ZERO,
            },
            polling: Polling::new(crowd == 1 && sys::cores() > 1),
            timers: BatchTimers::new()?,
            awaited: None,
            sent_at: Time::ZERO,
            mean_gap: LONGEST_PAUSE / 2,
            heard_at: [Time::ZERO; 2],
        })
    }

    /// For a link that has been made quicker than any was to be.
    pub fn set_shortest_delay(&mut self, delay: Duration) {
        self.unread_for = self.unread_for.min(delay.saturating_sub(READ_AHEAD));
    }

    pub fn is_polling(&self) -> bool {
        self.polling.is_on()
    }

    pub fn heard(&mut self, stamped: Time) {
        self.heard_at = [self.heard_at[1], stamped];
    }

    pub fn sent(&mut self, began: Time, frames: usize) {
        self.timers.on_sent(frames);
        self.mean_gap = moving_mean(self.mean_gap, (began - self.sent_at).min(LONGEST_PAUSE));
        self.sent_at = began;

        let is_late = self
            .awaited
            .take()
            .is_some_and(|due| began - due > CONTENDED);
        if is_late {
            self.credit.paused_until = began + SPIN_PAUSE;
        }
        self.polling.on_sent(began, frames, is_late, time_queued);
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
        let due = due_after(Time::ZERO);
        let now = sys::now();
        self.awaited = due;

        let is_near = |due: &Time| now < *due && *due <= read_at + self.unread_for.max(LEAST_GAP);
        let is_batching = self.mean_gap < DENSE && !self.polling.is_on();
        let mut woken = Woken::ToRead;
        if let Some(due) = due.filter(|due| is_batching && is_near(due)) {
            self.timers.wait(now, due, due_after)?;
            if due + self.timers.gap * BATCHES_IN_HAND < read_at + self.unread_for {
                woken = Woken::OnlyToSend;
            }
        } else {
            let lead = if self.polling.is_on() {
                MAX_LEAD
            } else {
                self.credit.lead(now)
            };
            match due.filter(|&due| due <= now + lead.max(WAKE_UP)) {
                Some(due) => self.spin(now, due, rings),
                None => self.sleep(now, due, lead, read_at, rings, bell)?,
            }
        }

        self.polling.on_waited(sys::now() - now);
        Ok(woken)
    }

    fn spin(&mut self, from: Time, due: Time, rings: &[Ring]) {
        let must_read = || self.unread_for.is_zero() && rings.iter().any(|it| it.peek().is_some());

        let mut now = from;
        while now < due && !must_read() {
            // A program that was woken on this core must not wait for a spin that never ends.
            if self.polling.is_on() && now + WAKE_UP < due {
                std::thread::yield_now();
            }
            std::hint::spin_loop();
            now = sys::now();
        }

        if !self.polling.is_on() {
            self.credit.seconds -= (now.min(due) - from).as_secs_f64();
        }
    }

    fn sleep(
        &self,
        now: Time,
        due: Option<Time>,
        lead: Duration,
        read_at: Time,
        rings: &[Ring],
        bell: &EventFd,
    ) -> nix::Result<()> {
        let until_departure = due.map(|due| due - (now + lead));
        let until_reading = (read_at + self.unread_for) - now;
        let are_frames_frequent = now - self.heard_at[0] < self.unread_for;
        // Whatever has come since the rings were read is due after this one.
        let is_surely_next = due.is_some_and(|due| due <= read_at + self.unread_for + READ_AHEAD);

        // Not watching the rings spares their senders the cost of waking this thread.
        if !until_reading.is_zero() && (are_frames_frequent || is_surely_next) {
            std::thread::sleep(
                until_departure
                    .filter(|_| is_surely_next)
                    .unwrap_or(until_reading),
            );
            return Ok(());
        }

        let descriptors = [bell.as_fd()]
            .into_iter()
            .chain(rings.iter().map(AsFd::as_fd));
        let mut watched: SmallVec<_, 3> = descriptors
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
            .collect();
        sys::wait_on(
            &mut watched,
            until_departure.map(|span| span - span / POLL_SLACK),
        )?;
        if watched[0].any() == Some(true) {
            bell.read()?;
        }
        Ok(())
    }
}
