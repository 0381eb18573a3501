//! CoDel, by RFC 8289, section 5. Where it would drop a packet that can be marked, it marks it, as Linux does.

use laglab_node::Time;

use super::{Aqm, Cause, Fifo, Signals, Waiting};

/// A dropping state that begins within this many intervals of the last one takes up its rate.
const RECENT_INTERVALS: u32 = 16;

#[derive(Clone)]
pub struct Codel {
    aqm: Aqm,
    mtu: u64,
    /// When the delay will have been above the target for a whole interval.
    first_above_time: Option<Time>,
    is_dropping: bool,
    drop_next: Time,
    count: u32,
    last_count: u32,
}

/// A packet from the head of the queue.
struct Head<P> {
    waiting: Waiting<P>,
    may_drop: bool,
}

impl Codel {
    pub fn new(aqm: Aqm, mtu: u32) -> Self {
        Self {
            aqm,
            mtu: mtu.into(),
            first_above_time: None,
            is_dropping: false,
            drop_next: Time::ZERO,
            count: 0,
            last_count: 0,
        }
    }

    /// `other_bytes` wait for the same link in other queues.
    pub fn dequeue<P>(
        &mut self,
        now: Time,
        fifo: &mut Fifo<P>,
        other_bytes: u64,
        signals: &mut Signals<P>,
    ) -> Option<Waiting<P>> {
        let mut head = self.take_head(now, fifo, other_bytes)?;

        if !self.is_dropping && head.may_drop {
            self.begin_dropping(now);
            if self.aqm.ecn && signals.mark(&mut head.waiting) {
                return Some(head.waiting);
            }
            signals.drop(head.waiting, Cause::Codel);
            return Some(self.take_head(now, fifo, other_bytes)?.waiting);
        }

        self.is_dropping &= head.may_drop;
        while self.is_dropping && now >= self.drop_next {
            self.count += 1;
            if self.aqm.ecn && signals.mark(&mut head.waiting) {
                self.drop_next = self.control_law(self.drop_next);
                break;
            }

            signals.drop(head.waiting, Cause::Codel);
            head = self.take_head(now, fifo, other_bytes)?;
            self.is_dropping = head.may_drop;
            if self.is_dropping {
                self.drop_next = self.control_law(self.drop_next);
            }
        }
        Some(head.waiting)
    }

    fn take_head<P>(&mut self, now: Time, fifo: &mut Fifo<P>, other_bytes: u64) -> Option<Head<P>> {
        let Some(waiting) = fifo.pop() else {
            self.first_above_time = None;
            self.is_dropping = false;
            return None;
        };

        // One packet behind this one only keeps the link busy, however long a slow link makes it wait.
        let is_standing =
            now - waiting.since >= self.aqm.target && fifo.backlog().bytes + other_bytes > self.mtu;
        let may_drop = if is_standing {
            now >= *self.first_above_time.get_or_insert(now + self.aqm.interval)
        } else {
            self.first_above_time = None;
            false
        };
        Some(Head { waiting, may_drop })
    }

    fn begin_dropping(&mut self, now: Time) {
        let dropped_last_time = self.count - self.last_count;
        let is_recent = now - self.drop_next < self.aqm.interval * RECENT_INTERVALS;

        self.is_dropping = true;
        self.count = if is_recent {
            dropped_last_time.max(1)
        } else {
            1
        };
        self.last_count = self.count;
        self.drop_next = self.control_law(now);
    }

    fn control_law(&self, from: Time) -> Time {
        from + self.aqm.interval.div_f64(f64::from(self.count).sqrt())
    }
}
