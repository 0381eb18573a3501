//! A trace as one link plays it.

use std::sync::Arc;
use std::time::Duration;

use laglab_node::Time;

use super::{Offset, Patch, Seeds, TraceUse};
use crate::network::observe::Supply;
use crate::network::trace::{Cursor, Traced};
use crate::network::{Layout, Trace};

pub struct Playback {
    trace: Arc<Trace>,
    began: Time,
    offset_nanos: u64,
    cursor: Cursor,
    /// What events have set since it began, which then wins over the trace.
    has_own_delay: bool,
    has_own_loss: bool,
    has_own_rate: bool,
}

impl Playback {
    pub fn new(used: TraceUse, layout: &Layout, seeds: Seeds, now: Time) -> Self {
        let trace = layout.traces[used.index].clone();
        let offset = match used.offset {
            Offset::Fixed(offset) => offset,
            Offset::Random => trace.period().mul_f64(seeds.share_of_trace()),
        };

        Self {
            trace,
            began: now,
            offset_nanos: offset.as_nanos() as u64,
            cursor: Cursor::default(),
            has_own_delay: false,
            has_own_loss: false,
            has_own_rate: false,
        }
    }

    /// For an event that does not name a trace.
    pub fn yield_to(&mut self, patch: &Patch) {
        // No loss is also what a blackout ends with, and then the trace's own loss is wanted back.
        if let Some(loss) = patch.loss {
            self.has_own_loss = loss > 0.0;
        }
        self.has_own_delay |= patch.delay.is_some();
        self.has_own_rate |= patch.rate.is_some();
    }

    fn position(&self, now: Time) -> u64 {
        (now - self.began).as_nanos() as u64 + self.offset_nanos
    }

    pub fn state(&self, now: Time) -> Traced {
        let Traced { delay, loss } = self.trace.state(self.position(now));
        Traced {
            delay: delay.filter(|_| !self.has_own_delay),
            loss: loss.filter(|_| !self.has_own_loss),
        }
    }

    /// In bits a second, if the trace decides the link's rate.
    pub fn mean_rate(&self) -> Option<f64> {
        self.trace.mean_rate().filter(|_| !self.has_own_rate)
    }

    /// What it lets through from now on. The trace must decide the rate.
    pub fn supply(&self, now: Time) -> Supply {
        Supply::Trace {
            trace: self.trace.clone(),
            position: self.position(now),
        }
    }

    /// When the last of `bytes` has left, if they may begin at `start`. The trace must decide the rate.
    pub fn send(&mut self, start: Time, bytes: u32) -> Time {
        let position = self.position(start);
        let end = self.trace.finish(&mut self.cursor, position, bytes);
        start + Duration::from_nanos(end - position)
    }

    /// How long a lone small packet would wait for the trace to let it through.
    pub fn outage(&self, now: Time) -> Duration {
        if self.mean_rate().is_none() {
            return Duration::ZERO;
        }

        let position = self.position(now);
        Duration::from_nanos(self.trace.finish(&mut Cursor::default(), position, 1) - position)
    }
}
