//! Watches the link to one peer: notes on outgoing datagrams time it and count its losses, and silence is checked at
//! once with probes.

use std::collections::VecDeque;
use std::time::Duration;

use rand::RngExt;

use super::estimate::{Estimate, FIRST_SAMPLES, Rating, Sample};
use super::hiccups::Hiccups;
use super::note::{self, Note};
use crate::policy::Context;
use crate::time::millis;
use crate::wire::Frame;
use crate::{LinkStats, NodeId, Time};

const NOTE_EVERY: Duration = Duration::from_millis(700);
/// A link that carries nothing of ours is probed this often.
const IDLE_PROBE: Duration = Duration::from_secs(3);
const PROBE_GAP: Duration = Duration::from_millis(8);
const BURST: u32 = 4;
/// On a radio each lost probe holds up all behind it through its retries.
const MAX_PROBES: f64 = 4.0;
/// How long a link that has never answered gets.
const FIRST_ANSWER: Duration = Duration::from_millis(1500);
/// A silence shorter than this was a burst of loss, not an outage.
const BRIEF: Duration = Duration::from_secs(1);
const MAX_PATIENCE: Duration = Duration::from_millis(1500);
const HOLD_UNIT: Duration = Duration::from_micros(64);

#[derive(Clone, Copy, PartialEq)]
enum Health {
    /// Nothing heard yet.
    New,
    Up,
    /// Silent for too long; down at this time unless something comes.
    Suspect(Time),
    Down,
    /// Answering again, and trusted from this time.
    Returning(Time),
}

pub struct Link {
    pub estimate: Estimate,
    pub sampled_at: Time,
    /// Notes go on every datagram until then.
    pub watch_until: Time,
    health: Health,
    born_at: Time,
    burst: bool,
    probes_left: u32,
    probe_at: Time,
    hiccups: Hiccups,
    probe_gap: Duration,
    heard_at: Time,
    /// When game traffic last came, while it flows, and the longest recent gap in it.
    flow: Option<(Time, Duration)>,
    sent: u16,
    noted: VecDeque<(u16, Time)>,
    answer_now: bool,
    to_echo: Option<(u16, Time)>,
    /// This node's clock less the peer's, in the first note timed.
    first_lag: Option<u16>,
    last_count: Option<u16>,
    received: u32,
}

impl Link {
    pub fn new(cx: &mut Context, burst: bool) -> Self {
        Self {
            estimate: Estimate::default(),
            sampled_at: cx.now,
            watch_until: Time::ZERO,
            health: Health::New,
            born_at: cx.now,
            burst,
            probes_left: if burst { BURST } else { 0 },
            probe_at: cx.now
                + if burst {
                    Duration::ZERO
                } else {
                    NOTE_EVERY.mul_f64(cx.rng.random_range(0.5..1.0))
                },
            hiccups: Hiccups::default(),
            probe_gap: PROBE_GAP,
            heard_at: cx.now,
            flow: None,
            sent: 0,
            noted: VecDeque::new(),
            answer_now: false,
            to_echo: None,
            first_lag: None,
            last_count: None,
            received: 0,
        }
    }

    pub fn is_down(&self) -> bool {
        matches!(self.health, Health::Down | Health::Returning(_))
    }

    /// Whether the peer seems not to hear this node. On a link that is dark one way, it may still be heard itself.
    pub fn is_unheard(&self, now: Time) -> bool {
        self.is_down() || now - self.sampled_at > IDLE_PROBE * 3 / 2
    }

    pub fn is_weak(&self, now: Time) -> bool {
        self.is_unheard(now) || self.estimate.loss > 0.2
    }

    pub fn rating(&self) -> Option<Rating> {
        self.estimate.rating().filter(|_| !self.is_down())
    }

    pub fn round_trip(&self) -> Duration {
        self.estimate.rtt_ms.map_or(FIRST_ANSWER, |rtt| {
            Duration::from_secs_f64((rtt + 4.0 * self.estimate.jitter_ms) / 1e3)
        })
    }

    /// A bound on the round trip before any is known: the whole first burst has gone unanswered for this long.
    pub fn unanswered_for(&self, now: Time) -> Option<Duration> {
        let waiting = self.burst
            && self.estimate.rating().is_none()
            && !self.is_down()
            && now - self.born_at < FIRST_ANSWER;
        let waited = now - (self.born_at + PROBE_GAP * BURST);
        waiting.then(|| {
            self.estimate
                .rtt_ms
                .map_or(waited, |rtt| waited.min(Duration::from_secs_f64(rtt / 1e3)))
        })
    }

    pub fn stats(&self) -> LinkStats {
        let rtt = self
            .estimate
            .rtt_ms
            .filter(|_| !self.is_down())
            .map(|ms| Duration::from_secs_f64(ms / 1e3));
        let loss = if self.is_down() {
            1.0
        } else {
            1.0 - (1.0 - self.estimate.loss).powi(2)
        };
        LinkStats {
            rtt,
            jitter: Duration::from_secs_f64(self.estimate.jitter_ms / 1e3),
            loss,
        }
    }

    pub fn on_send(&mut self, now: Time, probing: bool, version_held: u8) -> Option<Note> {
        self.sent = self.sent.wrapping_add(1);
        let watching = now < self.watch_until;
        let due = self.noted.back().is_none_or(|&(count, at)| {
            now - at >= NOTE_EVERY || self.sent.wrapping_sub(count) > 999
        });
        let learning = self.estimate.is_young() && self.noted.len() < FIRST_SAMPLES;
        if !(probing || due || watching || learning || self.answer_now) {
            return None;
        }
        if self.noted.len() == 32 {
            self.noted.pop_front();
        }
        self.noted.push_back((self.sent, now));
        self.answer_now = false;
        if self.probes_left == 0 {
            let eager = self.estimate.is_young() || self.is_down();
            self.probe_at = now
                + if eager && now - self.heard_at < IDLE_PROBE {
                    NOTE_EVERY * 6 / 5
                } else {
                    IDLE_PROBE
                };
        }
        let held = |at: Time| u16::try_from((now - at).as_nanos() / HOLD_UNIT.as_nanos()).ok();
        let echo = self
            .to_echo
            .take()
            .and_then(|(count, at)| Some((count, held(at)?)));
        Some(Note {
            count: self.sent,
            clock: note::clock(now),
            echo,
            hurry: watching || learning,
            version_held,
        })
    }

    /// `source` is that of a game message on its usual path.
    pub fn on_datagram(&mut self, now: Time, source: Option<NodeId>) {
        self.received += 1;
        match self.health {
            Health::New => self.health = Health::Up,
            Health::Suspect(_) => {
                (self.health, self.probes_left, self.probe_at) = (Health::Up, 0, now + IDLE_PROBE)
            }
            Health::Down => {
                if now - self.heard_at >= BRIEF {
                    self.last_count = None;
                }
                (self.health, self.probe_at) = (Health::Returning(now + BRIEF), now);
            }
            Health::Up | Health::Returning(_) => {}
        }
        self.heard_at = now;
        if let Some(source) = source {
            self.hiccups.on_message(now, source);
            let longest = self.flow.map_or(Duration::ZERO, |(last, longest)| {
                (now - last).max(longest.mul_f64(0.98))
            });
            self.flow = Some((now, longest));
        }
    }

    pub fn on_note(&mut self, now: Time, note: Note) {
        if let Some((echoed, held)) = note.echo
            && let Some(&(_, sent_at)) = self.noted.iter().rfind(|&&(count, _)| count == echoed)
        {
            let lag = note::clock(now).wrapping_sub(note.clock);
            let inbound_ms = lag.wrapping_sub(*self.first_lag.get_or_insert(lag)) as i16;
            let rtt_ms = millis(now - (sent_at + HOLD_UNIT * held.into()));
            self.estimate.add(
                now,
                Sample {
                    rtt_ms,
                    outbound_ms: rtt_ms - f64::from(inbound_ms),
                },
            );
            self.sampled_at = now;
        }
        let sent = self
            .last_count
            .map(|last| note.count.wrapping_sub(last) as i16);
        if sent.is_some_and(|sent| sent <= 0) && now - self.sampled_at < IDLE_PROBE {
            return;
        }
        if let Some(sent) = sent.filter(|&sent| sent > 0) {
            self.estimate
                .add_batch(sent.into(), f64::from(sent) - f64::from(self.received));
            // Nothing was lost in the silence, so the link was only held up.
            if matches!(self.health, Health::Returning(_))
                && u32::from(sent.unsigned_abs()) <= self.received
            {
                self.health = Health::Returning(now);
            }
        }
        (self.last_count, self.received) = (Some(note.count), 0);
        self.to_echo = Some((note.count, now));
        self.answer_now |= note.hurry;
    }

    /// Checks at once a link that nothing is flowing on, which may have died unseen.
    pub fn verify(&mut self, now: Time) {
        if self.health == Health::Up
            && self.flow.is_none()
            && now - self.heard_at > PROBE_GAP * BURST
        {
            self.health = self.suspect(now);
        }
    }

    fn suspect_at(&self) -> Time {
        let patience = match self.flow {
            Some((_, gap)) if !gap.is_zero() => {
                gap * 3 / 2 + Duration::from_secs_f64(0.005 + self.estimate.jitter_ms * 2e-3)
            }
            _ => Duration::MAX,
        };
        self.heard_at + patience.min(IDLE_PROBE + self.round_trip() + NOTE_EVERY)
    }

    fn verdict_at(&self) -> Option<Time> {
        match self.health {
            Health::New => Some(self.born_at + FIRST_ANSWER),
            Health::Up => Some(self.suspect_at()),
            Health::Suspect(at) | Health::Returning(at) => Some(at),
            Health::Down => None,
        }
    }

    pub fn next_deadline(&self) -> Time {
        self.verdict_at()
            .map_or(self.probe_at, |at| at.min(self.probe_at))
    }

    /// Sends the probes that are due, and says whether the link has just gone down or come back.
    pub fn poll(&mut self, cx: &mut Context, peer: NodeId) -> bool {
        let was_down = self.is_down();
        if self.verdict_at().is_some_and(|at| at <= cx.now) {
            self.health = match self.health {
                Health::Up => self.suspect(cx.now),
                Health::Returning(_) if cx.now - self.heard_at < BRIEF => Health::Up,
                _ => Health::Down,
            };
        }
        if self.probe_at <= cx.now {
            self.probes_left = self.probes_left.saturating_sub(1);
            self.probe_at = cx.now
                + if self.probes_left > 0 {
                    self.probe_gap
                } else {
                    NOTE_EVERY
                };
            cx.send(peer, Frame::Probe(0));
        }
        was_down != self.is_down()
    }

    fn suspect(&mut self, now: Time) -> Health {
        // As far as may be, enough probes that losing them all by chance is a one in 100,000 event.
        let round_trip_loss = (2.0 * self.estimate.loss).clamp(0.02, 0.7);
        let probes = (1e-5_f64.ln() / round_trip_loss.ln())
            .ceil()
            .min(MAX_PROBES) as u32;
        let scatter_ms = if self.estimate.is_rough() {
            self.estimate.range_ms()
        } else {
            self.estimate.jitter_ms
        };
        let hiccup_ms = millis(self.hiccups.longest).max(scatter_ms.powi(2));
        // Without loss, hiccups are delay, whose tail is the heavier the longer they are.
        let patience_ms = hiccup_ms
            * (3.0
                + if self.estimate.loss < 0.005 {
                    hiccup_ms / 15.0
                } else {
                    0.0
                });
        let patience = Duration::from_secs_f64(patience_ms / 1e3)
            .clamp(PROBE_GAP * (probes + 1), MAX_PATIENCE);
        (self.probes_left, self.probe_at, self.probe_gap, self.flow) =
            (probes, now, patience / (probes + 1), None);
        Health::Suspect(now + patience + self.round_trip())
    }
}
