//! Measures links with probes in windows of five (ANGEL, section 4.2).

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Context;
use crate::time::millis;
use crate::wire::Frame;
use crate::{LinkStats, NodeId, NodeSet, PerNode, Probing, Time};

pub const WINDOW: u32 = 5;
/// A serial has one byte, so a reply later than this many intervals could be taken for another probe's.
const MAX_WAIT_INTERVALS: u32 = 200;

/// One link over one window, in the units that reports carry.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measure {
    rtt_tenths_of_ms: u32,
    /// Whole ms of jitter times six, plus the probes lost: one byte for most links.
    jitter_and_lost: u16,
}

impl Measure {
    pub fn of(round_trips: &[Option<Duration>]) -> Self {
        let times = || round_trips.iter().flatten().map(|&rtt| millis(rtt));
        let count = times().count();
        let mean = times().sum::<f64>() / count.max(1) as f64;
        let jitter = (times().map(|rtt| (rtt - mean).powi(2)).sum::<f64>()
            / count.saturating_sub(1).max(1) as f64)
            .sqrt();
        Self {
            rtt_tenths_of_ms: (mean * 10.0).round() as u32,
            jitter_and_lost: jitter.round().min(10_000.0) as u16 * 6
                + (round_trips.len() - count) as u16,
        }
    }

    pub fn lost(self) -> u32 {
        (self.jitter_and_lost % 6).into()
    }

    pub fn loss(self) -> f64 {
        f64::from(self.lost()) / f64::from(WINDOW)
    }

    pub fn jitter_ms(self) -> f64 {
        (self.jitter_and_lost / 6).into()
    }

    /// Unless every probe was lost.
    pub fn rtt_ms(self) -> Option<f64> {
        (self.lost() < WINDOW).then(|| f64::from(self.rtt_tenths_of_ms) / 10.0)
    }

    pub fn stats(self) -> LinkStats {
        let span = |ms: f64| Duration::from_secs_f64(ms / 1e3);
        LinkStats {
            rtt: self.rtt_ms().map(span),
            jitter: span(self.jitter_ms()),
            loss: self.loss(),
        }
    }
}

struct OpenWindow {
    first: u32,
    round_trips: PerNode<[Option<Duration>; WINDOW as usize]>,
    awaited: usize,
}

pub struct Prober {
    interval: Duration,
    least_timeout: Duration,
    probing: Probing,
    next_at: Option<Time>,
    /// The only members to probe, and for one window; otherwise every peer, without end.
    once: Option<NodeSet>,
    sent: u32,
    sent_at: Box<[Time; 256]>,
    open: VecDeque<OpenWindow>,
    /// The slowest reply in this window and in the last.
    slowest: [Duration; 2],
}

impl Prober {
    pub fn new(interval: Duration, least_timeout: Duration, probing: Probing) -> Self {
        let sent_at = Box::new([Time::ZERO; 256]);
        let open = VecDeque::new();
        Self {
            interval,
            least_timeout,
            probing,
            next_at: None,
            once: None,
            sent: 0,
            sent_at,
            open,
            slowest: Default::default(),
        }
    }

    pub fn start(&mut self, at: Time) {
        self.next_at = Some(at);
    }

    /// Probes `targets` for one window.
    pub fn start_once(&mut self, at: Time, targets: NodeSet) {
        self.open.clear();
        (self.next_at, self.once, self.sent) =
            (Some(at), Some(targets), self.sent.next_multiple_of(WINDOW));
    }

    fn timeout(&self) -> Duration {
        let slowest = self.slowest[0].max(self.slowest[1]);
        self.least_timeout
            .max(slowest * 3 / 2)
            .min(self.interval * MAX_WAIT_INTERVALS)
    }

    fn probe_at(&self) -> Option<Time> {
        let due = self.next_at?;
        let Some(window) = self.open.back().filter(|_| self.probing == Probing::InTurn) else {
            return Some(due);
        };

        let last = self.sent - 1;
        let is_answered = window
            .round_trips
            .iter()
            .all(|(_, times)| times[(last % WINDOW) as usize].is_some());
        let given_up_at = self.sent_at[usize::from(last as u8)] + self.timeout();
        Some(if is_answered {
            due
        } else {
            due.max(given_up_at)
        })
    }

    fn closes_at(&self) -> Option<Time> {
        let window = self
            .open
            .front()
            .filter(|window| self.sent - window.first >= WINDOW)?;
        let wait = if window.awaited == 0 {
            Duration::ZERO
        } else {
            self.timeout()
        };
        Some(self.sent_at[(window.first + WINDOW - 1) as u8 as usize] + wait)
    }

    pub fn next_deadline(&self) -> Option<Time> {
        Time::earliest([self.probe_at(), self.closes_at()])
    }

    /// Sends the probes that are due, and returns a window that has closed.
    pub fn poll(&mut self, cx: &mut Context) -> Option<PerNode<Measure>> {
        if let Some(due) = self.probe_at().filter(|&due| due <= cx.now) {
            self.probe(cx);
            let finished = self.once.is_some() && self.sent.is_multiple_of(WINDOW);
            self.next_at = (!finished).then(|| match self.probing {
                Probing::Overlapping => due.next_after(cx.now, self.interval),
                Probing::InTurn => cx.now + self.interval,
            });
        }
        self.closes_at().filter(|&at| at <= cx.now)?;
        self.slowest = [Duration::ZERO, self.slowest[0]];
        Some(
            self.open
                .pop_front()?
                .round_trips
                .iter()
                .map(|(peer, times)| (peer, Measure::of(times)))
                .collect(),
        )
    }

    fn probe(&mut self, cx: &mut Context) {
        if self.sent.is_multiple_of(WINDOW) {
            let targets = self.once.map_or(cx.peers, |once| once & cx.peers);
            let round_trips = targets
                .iter()
                .map(|peer| (peer, Default::default()))
                .collect();
            self.open.push_back(OpenWindow {
                first: self.sent,
                round_trips,
                awaited: targets.len() * WINDOW as usize,
            });
        }
        for (peer, _) in self
            .open
            .back()
            .into_iter()
            .flat_map(|window| window.round_trips.iter())
        {
            cx.send(peer, Frame::Probe(self.sent as u8));
        }
        self.sent_at[self.sent as u8 as usize] = cx.now;
        self.sent += 1;
    }

    pub fn on_echo(&mut self, now: Time, peer: NodeId, serial: u8) {
        // A serial is the low byte of its probe's number.
        let age = u32::from((self.sent as u8).wrapping_sub(serial).wrapping_sub(1)) + 1;
        let Some(number) = self.sent.checked_sub(age) else {
            return;
        };
        let rtt = now - self.sent_at[usize::from(serial)];
        self.slowest[0] = self.slowest[0].max(rtt);

        let Some(window) = self
            .open
            .iter_mut()
            .find(|window| window.first == number - number % WINDOW)
        else {
            return;
        };
        if let Some(slot @ None) = window
            .round_trips
            .get_mut(peer)
            .map(|times| &mut times[(number % WINDOW) as usize])
        {
            *slot = Some(rtt);
            window.awaited -= 1;
        }
    }
}
