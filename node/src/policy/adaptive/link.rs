//! Watches the link to one peer: notes on outgoing datagrams time it and count its losses, and silence is checked at
//! once with probes.

use std::time::Duration;

use rand::RngExt;

use super::hiccups::Hiccups;
use super::journey::CROWDED;
use super::note::{self, Note, Sample, Stamp};
use super::rating::Rating;
use super::way::{Pace, Way};
use crate::policy::Context;
use crate::time::{from_millis, millis};
use crate::wire::Frame;
use crate::{LinkStats, NodeId, Time};

/// A note rides on one datagram in this many, within these bounds of time.
const NOTE_EVERY: u16 = 14;
const SHORTEST_NOTE_GAP: Duration = Duration::from_millis(60);
const LONGEST_NOTE_GAP: Duration = Duration::from_millis(700);
/// A bulk transfer must not go half way round the count between two notes.
const MOST_UNNOTED: u16 = 1 << 13;
/// A link that carries nothing of ours is probed this often, or less often in a large game.
const IDLE_PROBE: Duration = Duration::from_secs(3);
const IDLE_PROBE_A_PEER: Duration = Duration::from_millis(200);
const EAGER_PROBE: Duration = Duration::from_millis(400);
/// While a link in use loses more than this, idle ones are probed this much faster, until they have had so many datagrams.
const TROUBLE: f64 = 0.1;
const SURVEY_SPEED_UP: u32 = 75;
const WELL_KNOWN: f64 = 80.0;
const PROBE_GAP: Duration = Duration::from_millis(8);
const BURST: u32 = 4;
/// How long a link that has never answered gets.
const FIRST_ANSWER: Duration = Duration::from_millis(1500);
/// A failing link may answer once by luck. After this many answers, its game traffic has just gone another way.
const MOST_SUSPICIONS: u32 = 3;
const MAX_PATIENCE: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Up,
    /// Silent for too long, or never heard; down at this time unless something comes.
    Suspect(Time),
    Down,
}

pub struct Link {
    pub inbound: Way,
    pub outbound: Way,
    /// When this node last sent a game message on it.
    pub used_at: Option<Time>,
    /// Whether that was for one receiver, so that no neighbour could repair it.
    pub is_used_privately: bool,
    pub hiccups: Hiccups,
    /// The least that `least_delay_ms` has been. A queue that stands for minutes raises that, but not this.
    pub shortest_delay_ms: Option<f64>,
    health: Health,
    heard_at: Time,
    /// When game traffic last came, while it flows, and the longest recent gap in it.
    flow: Option<(Time, Duration)>,
    /// Since the last game message.
    suspicions: u32,

    /// When the first burst of probes was all sent, if there was one.
    burst_end: Option<Time>,
    probes_left: u32,
    probe_gap: Duration,
    probe_at: Time,
    idle_probe: Duration,
    /// Above 1 while the node spares a crowded line.
    probe_stretch: f64,
    is_needed: bool,

    sent: u16,
    /// The count and the time of this node's last note.
    noted: (u16, Time),
    notes: u32,
    answer_now: bool,
    echo: Option<Sample>,
    count_heard: Option<u16>,
    received: i32,
}

impl Link {
    pub fn new(cx: &mut Context, has_burst: bool) -> Self {
        let wait = EAGER_PROBE.mul_f64(cx.rng.random_range(0.1..1.0));
        Self {
            inbound: Way::default(),
            outbound: Way::default(),
            used_at: None,
            is_used_privately: false,
            hiccups: Hiccups::default(),
            shortest_delay_ms: None,
            health: Health::Suspect(cx.now + FIRST_ANSWER),
            heard_at: cx.now,
            flow: None,
            suspicions: 0,
            burst_end: has_burst.then(|| cx.now + PROBE_GAP * BURST),
            probes_left: if has_burst { BURST } else { 0 },
            probe_gap: PROBE_GAP,
            probe_at: if has_burst { cx.now } else { cx.now + wait },
            idle_probe: IDLE_PROBE.max(IDLE_PROBE_A_PEER * cx.peers.len() as u32),
            probe_stretch: 1.0,
            is_needed: false,
            sent: 0,
            noted: (0, cx.now),
            notes: 0,
            answer_now: false,
            echo: None,
            count_heard: None,
            received: 0,
        }
    }

    /// `is_needed` says that a detour is being looked for, for which any link may serve.
    pub fn pace_probes(&mut self, now: Time, stretch: f64, is_needed: bool) {
        let before = self.probe_interval(now);
        self.probe_stretch = stretch;
        self.is_needed = is_needed;

        let interval = self.probe_interval(now);
        if interval < before {
            self.probe_at = self.probe_at.min(now + interval);
        }
    }

    /// Whether game messages have lately crossed it, and it clearly loses many.
    pub fn is_in_trouble(&self, now: Time) -> bool {
        let is_sending = self.used_at.is_some_and(|at| now - at < LONGEST_NOTE_GAP);
        (is_sending && self.outbound.sure_loss() > TROUBLE)
            || (self.flow.is_some() && self.inbound.sure_loss() > TROUBLE)
    }

    /// A few probes cannot tell a loss of 2% from one of 30%.
    fn is_little_known(&self) -> bool {
        !self.is_down() && self.outbound.sent < WELL_KNOWN && self.outbound.sure_loss() < TROUBLE
    }

    fn longest_probe_interval(&self) -> Duration {
        self.idle_probe.mul_f64(self.probe_stretch)
    }

    /// Half the round trip with empty queues.
    pub fn least_delay_ms(&self) -> f64 {
        (self.inbound.least_lag_ms + self.outbound.least_lag_ms) / 2.0
    }

    pub fn is_down(&self) -> bool {
        self.health == Health::Down
    }

    /// Whether the peer seems not to hear this node. On a link that is dark one way, it may still be heard itself.
    pub fn is_unheard(&self, now: Time) -> bool {
        let is_answered = self.outbound.samples > 0.0 || self.notes > BURST * 2;
        self.is_down()
            || (is_answered
                && now - self.outbound.sampled_at > self.longest_probe_interval() * 3 / 2)
    }

    pub fn is_weak(&self, now: Time) -> bool {
        self.is_unheard(now) || self.inbound.loss().max(self.outbound.loss()) > 0.2
    }

    pub fn inbound_rating(&self) -> Option<Rating> {
        Rating::of(&self.inbound, &self.outbound)
    }

    pub fn outbound_rating(&self) -> Option<Rating> {
        Rating::of(&self.outbound, &self.inbound)
    }

    pub fn rtt_ms(&self) -> Option<f64> {
        (self.outbound.samples > 0.0).then_some(self.inbound.lag_ms + self.outbound.lag_ms)
    }

    fn jitter_ms(&self) -> f64 {
        1.25 * self.inbound.deviation_ms.hypot(self.outbound.deviation_ms)
    }

    /// The time within which an answer nearly always comes.
    pub fn round_trip(&self) -> Duration {
        let longest = |rtt_ms| from_millis(rtt_ms + 4.0 * self.jitter_ms());
        self.rtt_ms().map_or(FIRST_ANSWER, longest)
    }

    /// A bound on the round trip before it is rated: the whole first burst has gone unanswered for this long.
    pub fn unanswered_ms(&self, now: Time) -> Option<f64> {
        let waited = now - self.burst_end?;
        let is_waiting = waited < FIRST_ANSWER && self.outbound_rating().is_none();
        is_waiting.then(|| millis(waited).min(self.rtt_ms().unwrap_or(f64::INFINITY)))
    }

    pub fn stats(&self) -> LinkStats {
        let kept = (1.0 - self.inbound.loss()) * (1.0 - self.outbound.loss());
        LinkStats {
            rtt: self.rtt_ms().filter(|_| !self.is_down()).map(from_millis),
            jitter: from_millis(self.jitter_ms()),
            loss: if self.is_down() { 1.0 } else { 1.0 - kept },
        }
    }

    pub fn on_send(
        &mut self,
        now: Time,
        frames: usize,
        is_probe: bool,
        version_held: u8,
    ) -> Option<Note> {
        self.sent = self.sent.wrapping_add(frames as u16);
        let unnoted = self.sent.wrapping_sub(self.noted.0);
        let gap = now - self.noted.1;
        let is_learning = self.outbound.is_young() && self.notes <= BURST;
        let hurry = is_learning || self.inbound.is_in_doubt() || self.outbound.is_in_doubt();
        let is_due = unnoted >= MOST_UNNOTED
            || (gap >= SHORTEST_NOTE_GAP && (hurry || unnoted >= NOTE_EVERY));
        if !(is_probe || is_due || is_learning || self.answer_now || gap >= LONGEST_NOTE_GAP) {
            return None;
        }

        self.noted = (self.sent, now);
        self.answer_now = false;
        self.notes = self.notes.saturating_add(1);
        if self.probes_left == 0 {
            self.probe_at = now + self.probe_interval(now);
        }
        Some(Note {
            count: self.sent,
            clock: Stamp::of_ms(note::clock_ms(now)),
            hurry,
            version_held,
            echo: self.echo.take(),
        })
    }

    fn probe_interval(&self, now: Time) -> Duration {
        let silence = now - self.heard_at;
        let interval = if self.is_needed && self.is_little_known() {
            self.idle_probe / SURVEY_SPEED_UP
        } else if self.is_down() || self.outbound.samples < 3.0 {
            (silence / 4).clamp(EAGER_PROBE, self.idle_probe)
        } else if self.inbound.is_falling() || self.outbound.is_falling() {
            EAGER_PROBE * 2
        } else {
            self.idle_probe
        };

        // The first few give the link a rating, without which it could not relieve the line.
        if self.notes < BURST {
            interval
        } else {
            interval.mul_f64(self.probe_stretch)
        }
    }

    /// `source` is that of a game message on its usual path.
    pub fn on_datagram(&mut self, now: Time, source: Option<NodeId>) {
        self.received = self.received.saturating_add(1);
        if self.health != Health::Up && self.count_heard.is_some() {
            self.probe_at = now + self.longest_probe_interval();
            self.probes_left = 0;
        }
        self.health = Health::Up;
        self.heard_at = now;

        if let Some(source) = source {
            self.hiccups.on_message(now, source);
            let longest = self.flow.map_or(Duration::ZERO, |(last, longest)| {
                (now - last).max(longest.mul_f64(0.98))
            });
            self.flow = Some((now, longest));
            self.suspicions = 0;
        }
    }

    /// Says whether a delay has jumped.
    pub fn on_note(&mut self, now: Time, note: Note, pace: Pace) -> bool {
        let since = |heard| note.count.wrapping_sub(heard) as i16;
        let sent = i32::from(self.count_heard.map_or(1, since));
        let is_overtaken = sent <= 0 && now - self.inbound.sampled_at < self.idle_probe;
        if is_overtaken {
            return false;
        }
        let received = std::mem::take(&mut self.received);
        let lost = self
            .count_heard
            .replace(note.count)
            .map_or(0, |_| sent - received);

        // An outage counts for no more datagrams than a sample holds.
        let scale = f64::from(sent.min(i8::MAX.into())) / f64::from(sent.max(1));
        let [sent, lost] = [sent, lost].map(|it| (f64::from(it) * scale.max(0.0)) as i8);
        let clock_ms = note::clock_ms(now);
        let lag_ms = clock_ms - note.clock.ms_near(clock_ms - self.inbound.lag_ms);
        let lag = Stamp::of_ms(lag_ms);
        let sample = *self.echo.insert(Sample { lag, sent, lost });
        self.answer_now |= note.hurry;

        let has_jumped = self.inbound.add(now, lag_ms, sample, pace);
        let add_echo = |it: Sample| self.outbound.add(now, it.lag.ms_near(-lag_ms), it, pace);
        let has_jumped = note.echo.is_some_and(add_echo) || has_jumped;

        if note.echo.is_some() {
            let least_ms = self.least_delay_ms();
            self.shortest_delay_ms = Some(
                self.shortest_delay_ms
                    .map_or(least_ms, |ms| ms.min(least_ms)),
            );
        }
        has_jumped
    }

    /// What was lost while there was no path says nothing of the new one.
    pub fn probe_afresh(&mut self, now: Time) {
        self.count_heard = None;
        self.probes_left = BURST;
        self.probe_gap = PROBE_GAP;
        self.probe_at = now;
    }

    /// Checks at once a link that nothing is flowing on, which may have died unseen.
    pub fn verify(&mut self, now: Time) {
        let is_quiet = self.flow.is_none() && now - self.heard_at > PROBE_GAP * BURST;
        if self.health == Health::Up && is_quiet {
            self.suspect(now);
        }
    }

    fn verdict_at(&self) -> Option<Time> {
        let longest_silence = self.longest_probe_interval() + self.round_trip() + LONGEST_NOTE_GAP;
        let silence = match self.flow {
            Some((_, gap)) => {
                // Several sources make an uneven stream, whose latest gaps may all have been short.
                let gap = gap.max(self.hiccups.tick().unwrap_or(LONGEST_NOTE_GAP));
                longest_silence.min(gap * 3 / 2 + from_millis(5.0 + 2.0 * self.jitter_ms()))
            }
            None => longest_silence,
        };
        match self.health {
            Health::Up => Some(self.heard_at + silence),
            Health::Suspect(at) => Some(at),
            Health::Down => None,
        }
    }

    pub fn next_deadline(&self) -> Time {
        self.probe_at
            .min(self.verdict_at().unwrap_or(self.probe_at))
    }

    /// Sends the probes that are due, and says whether the link has just gone down.
    pub fn poll(&mut self, cx: &mut Context, peer: NodeId) -> bool {
        let is_due = self.verdict_at().is_some_and(|at| at <= cx.now);
        match self.health {
            Health::Up if is_due => self.suspect(cx.now),
            Health::Suspect(_) if is_due => {
                self.health = Health::Down;
                self.flow = None;
            }
            _ => {}
        }

        if self.probe_at <= cx.now {
            self.probes_left = self.probes_left.saturating_sub(1);
            self.probe_at = cx.now + self.probe_gap;
            cx.send(peer, Frame::Probe(0));
        }
        is_due && self.is_down()
    }

    fn suspect(&mut self, now: Time) {
        // Without loss, hiccups are delay, whose tail is the heavier the longer they are.
        let scatter_ms = 1.25 * self.inbound.jitter_ms.hypot(self.outbound.jitter_ms);
        let hiccup_ms = millis(self.hiccups.longest).max(scatter_ms.powi(2));
        let tail = f64::from(self.inbound.loss() < 0.005) * hiccup_ms / 15.0;
        let patience = from_millis(hiccup_ms * (3.0 + tail));
        let patience = patience.clamp(PROBE_GAP * (BURST + 1), MAX_PATIENCE);

        // On a radio each lost probe holds up all behind it through its retries.
        let probes = if self.outbound.price > CROWDED {
            BURST / 2
        } else {
            BURST
        };
        self.probes_left = probes;
        self.probe_at = now;
        self.probe_gap = patience / (probes + 1);
        self.suspicions = self.suspicions.saturating_add(1);
        self.flow = self
            .flow
            .filter(|_| self.suspicions < MOST_SUSPICIONS)
            .map(|_| (now, Duration::ZERO));
        self.health = Health::Suspect(now + patience + self.round_trip());
    }
}
