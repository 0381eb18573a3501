//! The count that is kept of some packets, and the figures that follow from it.

use std::collections::BTreeMap;
use std::time::Duration;

use laglab_node::Time;

use super::FlowFigures;
use crate::distribution::Distribution;
use crate::network::{Cause, Contents, Size, TcpSegment};
use crate::units::millis;

/// A flow with at least this many packets, this long on average, is a bulk transfer.
const BULK_PACKETS: u64 = 10;
const BULK_PACKET_BYTES: u64 = 500;

/// The first and the last time that something happened.
#[derive(Clone, Copy)]
struct Span {
    first: Time,
    last: Time,
}

impl Default for Span {
    fn default() -> Self {
        Self {
            first: Time::from_nanos(u64::MAX),
            last: Time::ZERO,
        }
    }
}

impl Span {
    fn include(&mut self, time: Time) {
        self.first = self.first.min(time);
        self.last = self.last.max(time);
    }

    fn merge(&mut self, other: Self) {
        self.first = self.first.min(other.first);
        self.last = self.last.max(other.last);
    }

    fn is_empty(self) -> bool {
        self.last < self.first
    }

    fn length(self) -> Duration {
        self.last - self.first
    }
}

/// Bytes, and the time over which they flowed.
#[derive(Clone, Copy, Default)]
struct Volume {
    sending: Span,
    arriving: Span,
    bytes: u64,
    /// Those of the first arrival, which began the time and so took none of it.
    first_bytes: u64,
}

impl Volume {
    fn arrive(&mut self, now: Time, bytes: u64) {
        if self.arriving.is_empty() {
            self.first_bytes = bytes;
        }
        self.arriving.include(now);
        self.bytes += bytes;
    }

    fn merge(&mut self, other: &Self) {
        if other.arriving.first < self.arriving.first {
            self.first_bytes = other.first_bytes;
        }
        self.sending.merge(other.sending);
        self.arriving.merge(other.arriving);
        self.bytes += other.bytes;
    }

    /// A flow lasts while it is sent or arrives, and no less than its packets' way takes. A lone packet has no rate.
    fn seconds(&self, delay: Duration) -> Option<f64> {
        let flowing = self.sending.length().max(self.arriving.length());
        (!flowing.is_zero()).then(|| flowing.max(delay).as_secs_f64())
    }

    fn megabits(&self) -> f64 {
        (self.bytes - self.first_bytes) as f64 * 8e-6
    }
}

/// Of one flow, or of several added up.
#[derive(Clone, Default)]
pub struct Tally {
    sent: u64,
    sent_bytes: u64,
    wire: Volume,
    /// Only the packets that carry any.
    payload: Volume,
    /// When those that arrived were sent.
    successful: Span,
    delays_ms: Distribution,
    dropped: BTreeMap<Cause, u64>,
}

impl Tally {
    pub fn send(&mut self, now: Time, size: Size, contents: Contents) {
        self.sent += u64::from(size.packets);
        self.sent_bytes += u64::from(size.bytes);
        self.wire.sending.include(now);
        if contents.bytes > 0 {
            self.payload.sending.include(now);
        }
    }

    pub fn withdraw(&mut self, size: Size) {
        self.sent -= u64::from(size.packets);
        self.sent_bytes = self.sent_bytes.saturating_sub(size.bytes.into());
    }

    /// It was meant to be flowing then, whether or not it sent anything.
    pub fn last_through(&mut self, time: Time) {
        if !self.payload.sending.is_empty() {
            self.payload.sending.include(time);
            self.wire.sending.include(time);
        }
    }

    /// A packet has become this many more.
    pub fn fragment(&mut self, more: u64) {
        self.sent += more;
    }

    pub fn lose(&mut self, cause: Cause, packets: u64) {
        *self.dropped.entry(cause).or_default() += packets;
    }

    pub fn deliver(&mut self, now: Time, sent_at: Time, size: Size, payload_bytes: u64) {
        self.wire.arrive(now, size.bytes.into());
        if payload_bytes > 0 {
            self.payload.arrive(now, payload_bytes);
        }
        self.successful.include(sent_at);
        self.delays_ms
            .add_many(millis(now - sent_at), size.packets.into());
    }

    pub fn merge(&mut self, other: &Self) {
        self.sent += other.sent;
        self.sent_bytes += other.sent_bytes;
        self.wire.merge(&other.wire);
        self.payload.merge(&other.payload);
        self.successful.merge(other.successful);
        self.delays_ms.merge(&other.delays_ms);
        for (&cause, &packets) in &other.dropped {
            self.lose(cause, packets);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sent == 0
    }

    pub fn is_bulk(&self) -> bool {
        self.sent >= BULK_PACKETS && self.sent_bytes >= self.sent * BULK_PACKET_BYTES
    }

    pub fn figures(&self, gaps: Gaps, zero: Time) -> FlowFigures {
        let delivered = self.delays_ms.count();
        let lost: u64 = self.dropped.values().sum();
        let delay_mean_ms = self.delays_ms.mean();
        let delay = Duration::from_secs_f64(delay_mean_ms.unwrap_or(0.0) / 1e3);
        let seconds = match self.payload.sending.is_empty() {
            true => self.wire.seconds(delay),
            false => self.payload.seconds(delay),
        };

        FlowFigures {
            packets: self.sent,
            delivered,
            lost,
            bytes: self.payload.bytes,
            start_s: (self.wire.sending.first - zero).as_secs_f64(),
            end_s: (self.wire.sending.last.max(self.wire.arriving.last) - zero).as_secs_f64(),
            mbit: seconds.map(|seconds| self.payload.megabits() / seconds),
            wire_mbit: seconds.map(|seconds| self.wire.megabits() / seconds),
            lasted_s: seconds,
            share_pct: None,
            loss_pct: (delivered + lost > 0)
                .then(|| 100.0 * lost as f64 / (delivered + lost) as f64),
            delay_mean_ms,
            delay_p50_ms: self.delays_ms.quantile(0.5),
            delay_p95_ms: self.delays_ms.quantile(0.95),
            delay_p99_ms: self.delays_ms.quantile(0.99),
            longest_gap_ms: (self.sent > 1).then(|| millis(self.longest_gap(gaps))),
            dropped: self.dropped.clone(),
        }
    }

    /// An outage at a flow's start or end lies between no two arrivals, and counts too.
    fn longest_gap(&self, gaps: Gaps) -> Duration {
        let sending = self.wire.sending;
        if self.successful.is_empty() {
            return sending.length();
        }

        let at_start = self.successful.first - sending.first;
        let at_end = sending.last - self.wire.arriving.last;
        gaps.longest.max(at_start).max(at_end)
    }
}

/// The silences between arrivals. Unlike a tally's counts, those of two flows cannot be added up afterwards.
#[derive(Clone, Copy, Default)]
pub struct Gaps {
    last_arrival: Option<Time>,
    longest: Duration,
}

impl Gaps {
    pub fn arrive(&mut self, now: Time) {
        if let Some(last) = self.last_arrival.replace(now) {
            self.longest = self.longest.max(now - last);
        }
    }
}

/// Follows a TCP connection's sequence numbers, so that data which arrives twice counts once.
#[derive(Default)]
pub struct Stream {
    /// Where the data that has arrived begins and ends, unwrapped.
    extent: Option<(i64, i64)>,
    arrived: u64,
    counted: u64,
    ending: Ending,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Ending {
    /// It is not TCP.
    #[default]
    Unknown,
    Open,
    Finished,
    Reset(Time),
}

impl Stream {
    pub fn send(&mut self, now: Time, segment: TcpSegment) {
        if segment.is_reset {
            self.reset(now);
        } else if segment.is_fin && !matches!(self.ending, Ending::Reset(_)) {
            self.ending = Ending::Finished;
        } else if segment.is_syn || self.ending == Ending::Unknown {
            self.ending = Ending::Open;
        }
    }

    pub fn reset(&mut self, now: Time) {
        if self.ending == Ending::Open {
            self.ending = Ending::Reset(now);
        }
    }

    /// A connection that stalls sends little or nothing. So unless its sender has finished, it lasts until it is reset
    /// or the trial ends.
    pub fn open_until(&self, end: Time) -> Option<Time> {
        match self.ending {
            Ending::Open => Some(end),
            Ending::Reset(time) => Some(time.min(end)),
            Ending::Unknown | Ending::Finished => None,
        }
    }

    /// How many of these bytes are new. No more can be than have arrived, nor than their numbers span.
    pub fn take(&mut self, contents: Contents) -> u64 {
        let bytes = u64::from(contents.bytes);
        let Some(segment) = contents.segment else {
            return bytes;
        };
        if segment.is_syn {
            *self = Self {
                ending: self.ending,
                ..Self::default()
            };
        }
        if bytes == 0 {
            return 0;
        }

        let first = i64::from(segment.sequence);
        let (lowest, highest) = self.extent.get_or_insert((first, first));
        let start = *highest + i64::from(segment.sequence.wrapping_sub(*highest as u32) as i32);
        *lowest = start.min(*lowest);
        *highest = (start + bytes as i64).max(*highest);

        self.arrived += bytes;
        let distinct = self.arrived.min((*highest - *lowest) as u64);
        distinct - std::mem::replace(&mut self.counted, distinct)
    }
}
