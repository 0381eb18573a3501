//! Decides how the emulator waits: delay counts from the kernel's timestamps, so it must wake exactly only for departures.

use std::os::fd::AsFd;
use std::time::Duration;

use laglab_node::Time;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::eventfd::EventFd;

use crate::sys::{self, Ring};

/// The share of a core that all trials together may spend spinning before departures.
const SPIN_SHARE: f64 = 0.05;
/// A sleep on an idle core overshoots by less than this.
const MAX_LEAD: Duration = Duration::from_micros(150);
/// Departures closer together than this go out in one batch, since a wake-up costs more than a packet.
const BATCH_GAP: Duration = Duration::from_micros(24);
/// The ring is read at least this long before anything in it can be due.
const READ_AHEAD: Duration = Duration::from_micros(300);

pub struct Pacer {
    /// How long the rings may go unread.
    deaf: Duration,
    spin_share: f64,
    /// Seconds of spinning saved up, as of when.
    credit: (f64, Time),
    sent_at: Time,
    heard_at: [Time; 2],
}

impl Pacer {
    /// `ring_holds` is how long the rings can be trusted not to overflow.
    pub fn new(shortest_delay: Duration, ring_holds: Duration, crowd: usize) -> Self {
        let deaf = shortest_delay.saturating_sub(READ_AHEAD).min(ring_holds);
        let spin_share = SPIN_SHARE / crowd as f64;
        Self { deaf, spin_share, credit: (1.0, sys::now()), sent_at: Time::ZERO, heard_at: [Time::ZERO; 2] }
    }

    pub fn heard(&mut self, stamped: Time) {
        self.heard_at = [self.heard_at[1], stamped];
    }

    pub fn sent(&mut self, began: Time) {
        self.sent_at = began;
    }

    /// Returns when the rings should be read, or something is due. `read_at` is when they were last found empty.
    pub fn wait(&mut self, read_at: Time, due: Option<Time>, rings: &[Ring], bell: &EventFd) {
        let now = sys::now();
        let saved = self.credit.0 + (now - self.credit.1).as_secs_f64() * self.spin_share;
        self.credit = (saved.min(MAX_LEAD.as_secs_f64() * 16.0), now);
        let batching = due.is_some_and(|due| due < self.sent_at + BATCH_GAP);
        let due = due.map(|due| due.max(self.sent_at + BATCH_GAP));
        // The lead shrinks as credit is spent, so spinning settles at its share whatever the packet rate.
        let lead = if batching { Duration::ZERO } else { Duration::from_secs_f64(self.credit.0.max(0.0) / 16.0) };
        if let Some(due) = due.filter(|&due| due <= now + lead) {
            let mut spun_to = now;
            while spun_to < due && (!self.deaf.is_zero() || rings.iter().all(|ring| ring.peek().is_none())) {
                std::hint::spin_loop();
                spun_to = sys::now();
            }
            self.credit.0 -= (spun_to.min(due) - now).as_secs_f64();
            return;
        }
        let (sleep, deaf_for) = (due.map(|due| due - (now + lead)), (read_at + self.deaf) - now);
        let busy = now - self.heard_at[0] < self.deaf;
        if !deaf_for.is_zero() && (busy || sleep.is_some_and(|sleep| sleep <= deaf_for)) {
            return std::thread::sleep(sleep.map_or(deaf_for, |sleep| sleep.min(deaf_for)));
        }
        let watched = rings.iter().map(AsFd::as_fd).chain([bell.as_fd()]).map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        // ppoll allows itself a thousandth of its time-out as slack.
        let timeout = sleep.map(|sleep| (sleep - sleep / 500).into());
        let _ = ppoll(&mut watched.collect::<smallvec::SmallVec<[_; 3]>>(), timeout, None);
    }
}
