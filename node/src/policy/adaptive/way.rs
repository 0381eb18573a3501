//! What the samples say of one direction of a link: its delay, its loss, and the price of loading it. All of it fades.

use std::time::Duration;

use smallvec::SmallVec;

use super::note::Sample;
use crate::Time;

/// The delay is a mean over about this many samples.
const MEMORY: f64 = 16.0;
const CALM_MEMORY: f64 = 6.0;
/// Until there are this many, none can be called a stray.
const YOUNG: f64 = 5.0;
/// Strays on one side show a new delay when there are this many, over longer than a passing hold-up.
const STRAYS: usize = 3;
const HOLD_UP: Duration = Duration::from_millis(120);
/// The least delay creeps up, faster than clocks drift, and follows a lasting rise in this many seconds.
const CREEP_MS_A_SECOND: f64 = 0.15;
const FOLLOWS_IN_S: f64 = 120.0;
const JITTER_FOLLOWS_IN_S: f64 = 60.0;
const SETTLES_IN_S: f64 = 0.7;
/// Evidence of loss halves with this many datagrams, and with this much time.
const LOSS_HALVES_IN: f64 = 200.0;
const LOSS_HALVES_IN_S: f64 = 12.0;
/// On a steady link, loss beside this much of a queue is taken for overflow.
const OVERFLOW_QUEUE_MS: f64 = 1.0;
/// A shorter queue, or a smaller rise, shows no overload.
const SHORT_QUEUE_MS: f64 = 4.0;
const BUSY_SHARE: f64 = 0.2;
const HIGHEST_PRICE: f64 = 1.2;
/// A price halves in this time, doubled for each recent spell of congestion.
const PRICE_HALVES_IN_S: f64 = 3.0;
const SPELLS_HALVE_IN_S: f64 = 240.0;
const MOST_SPELLS: f64 = 6.0;

/// What a queue is measured against.
#[derive(Clone, Copy, Default)]
pub struct Pace {
    pub deadline_ms: f64,
    /// A tick's datagrams wait for one another, so only a queue longer than this shows overload.
    pub tick_ms: f64,
}

#[derive(Default)]
pub struct Way {
    pub samples: f64,
    pub sampled_at: Time,
    /// The mean delay, plus the clocks' offset.
    pub lag_ms: f64,
    /// The same with empty queues.
    pub least_lag_ms: f64,
    pub deviation_ms: f64,
    /// The mean delay of a little while ago.
    settled_ms: f64,
    /// The deviation at its least, when no queue was coming and going.
    pub jitter_ms: f64,
    weight: f64,
    /// The latest samples, while they lie far from the mean.
    strays: SmallVec<f64, STRAYS>,
    strayed_at: Time,

    /// Recent datagrams.
    pub sent: f64,
    lost: f64,
    /// Losses in bursts scatter more than a binomial says.
    scatter: f64,
    /// Whether the latest sample lost nothing.
    pub is_clear: bool,

    /// In missed messages for each datagram sent.
    pub price: f64,
    spells: f64,
    is_congested: bool,
}

pub fn halved(value: f64, halvings: f64) -> f64 {
    value * (-halvings).exp2()
}

impl Way {
    /// Says whether the delay has jumped. `lag_ms` is the sample's, unwrapped.
    pub fn add(&mut self, now: Time, lag_ms: f64, sample: Sample, pace: Pace) -> bool {
        let elapsed_s = (now - std::mem::replace(&mut self.sampled_at, now)).as_secs_f64();
        if self.samples == 0.0 {
            self.lag_ms = lag_ms;
            self.least_lag_ms = lag_ms;
            self.settled_ms = lag_ms;
        }
        self.samples += 1.0;

        let creep_ms = CREEP_MS_A_SECOND + (lag_ms - self.least_lag_ms).max(0.0) / FOLLOWS_IN_S;
        self.least_lag_ms = lag_ms.min(self.least_lag_ms + creep_ms * elapsed_s);

        self.settled_ms =
            self.lag_ms + halved(self.settled_ms - self.lag_ms, elapsed_s / SETTLES_IN_S);
        let has_jumped = self.add_lag(now, lag_ms);

        let fading =
            halved(1.0, elapsed_s / JITTER_FOLLOWS_IN_S) * f64::from(self.samples > MEMORY / 2.0);
        self.jitter_ms = self.deviation_ms - fading * (self.deviation_ms - self.jitter_ms).max(0.0);

        self.add_losses(elapsed_s, sample.sent.max(0).into(), sample.lost.into());
        self.reprice(elapsed_s, pace);
        has_jumped
    }

    fn add_lag(&mut self, now: Time, lag_ms: f64) -> bool {
        // A queue that comes and goes widens the deviation, and must not hide behind it.
        let widest_ms = 2.0 * self.jitter_ms + SHORT_QUEUE_MS;
        let usual_ms = 1.0 + 3.0 * self.deviation_ms.min(widest_ms);
        let is_stray = !self.is_young() && (lag_ms - self.lag_ms).abs() > usual_ms;
        if !is_stray || self.is_falling() != (lag_ms < self.lag_ms) {
            for stray_ms in std::mem::take(&mut self.strays) {
                self.average_in((stray_ms - self.lag_ms).clamp(-3.0 * usual_ms, 3.0 * usual_ms));
            }
        }
        if !is_stray {
            self.average_in(lag_ms - self.lag_ms);
            return false;
        }

        match self.strays.len() {
            0 => self.strayed_at = now,
            STRAYS => _ = self.strays.remove(0),
            _ => {}
        }
        self.strays.push(lag_ms);
        let has_jumped = self.strays.len() == STRAYS && now - self.strayed_at >= HOLD_UP;
        if has_jumped {
            self.lag_ms = self.strays.drain(..).fold(lag_ms, f64::min);
            self.weight = 1.0;
        }
        has_jumped
    }

    fn average_in(&mut self, error_ms: f64) {
        self.weight = MEMORY.min(self.weight + 1.0);
        self.lag_ms += error_ms / self.weight;

        // Samples far inside the deviation show that it stems from trouble that is over.
        let is_calm = error_ms.abs() < self.deviation_ms / 4.0;
        let memory = if is_calm { CALM_MEMORY } else { MEMORY };
        self.deviation_ms += (error_ms.abs() - self.deviation_ms) / self.samples.min(memory);
    }

    fn add_losses(&mut self, elapsed_s: f64, sent: f64, lost: f64) {
        let kept = halved(1.0, sent / LOSS_HALVES_IN + elapsed_s / LOSS_HALVES_IN_S);
        self.scatter = self.scatter * kept * kept + (lost - self.loss() * sent).powi(2);
        self.sent = self.sent * kept + sent;
        self.lost = self.lost * kept + lost;
        self.is_clear = lost <= 0.0;
    }

    fn reprice(&mut self, elapsed_s: f64, pace: Pace) {
        let overload = (self.overload_ms(pace) / pace.deadline_ms).powi(2);
        let least_queue_ms = SHORT_QUEUE_MS.min(OVERFLOW_QUEUE_MS + 2.0 * self.jitter_ms);
        let is_overflowing = self.queue_ms() > least_queue_ms;
        let overflow = f64::from(is_overflowing) * self.sure_loss();
        let pressure = HIGHEST_PRICE.min(overload + overflow);

        let was_congested = std::mem::replace(&mut self.is_congested, overload > 0.0);
        self.spells = halved(self.spells, elapsed_s / SPELLS_HALVE_IN_S);
        self.spells = MOST_SPELLS.min(self.spells + f64::from(self.is_congested && !was_congested));

        let halves_in_s = PRICE_HALVES_IN_S * self.spells.exp2();
        self.price = pressure.max(halved(self.price, elapsed_s / halves_in_s));
    }

    /// How much longer than they once did datagrams take, beyond what jitter explains.
    fn queue_ms(&self) -> f64 {
        self.lag_ms - self.least_lag_ms - 3.0 * self.jitter_ms
    }

    /// The queue that is left when the next tick comes. A delay that is steady and loses nothing is a new route.
    fn overload_ms(&self, pace: Pace) -> f64 {
        let is_queue = self.rise_ms().abs() > SHORT_QUEUE_MS || self.sure_loss() > 0.0;
        f64::from(is_queue) * (self.queue_ms() - SHORT_QUEUE_MS - pace.tick_ms).max(0.0)
    }

    fn rise_ms(&self) -> f64 {
        self.lag_ms - self.settled_ms
    }

    /// Whether more load would make things worse.
    pub fn is_filling(&self, pace: Pace) -> bool {
        self.overload_ms(pace) > 0.0 || self.rise_ms() > SHORT_QUEUE_MS + self.deviation_ms
    }

    /// Whether a tick's datagrams already take so much of the tick that copies might not fit.
    pub fn is_busy(&self, pace: Pace) -> bool {
        self.queue_ms() > SHORT_QUEUE_MS.max(BUSY_SHARE * pace.tick_ms)
    }

    pub fn sure_loss(&self) -> f64 {
        (self.loss() - self.loss_doubt()).max(0.0)
    }

    pub fn is_young(&self) -> bool {
        self.samples < YOUNG
    }

    /// Whether the delay may just have changed, so that more samples are wanted soon.
    pub fn is_in_doubt(&self) -> bool {
        !self.strays.is_empty()
    }

    pub fn is_falling(&self) -> bool {
        self.strays.first().is_some_and(|&it| it < self.lag_ms)
    }

    /// The standard error of the delay. The first samples come close together, so they say less than their number.
    pub fn doubt_ms(&self) -> f64 {
        self.deviation_ms * (1.25 / self.weight.sqrt() + 24.0 / self.samples.powi(2))
    }

    pub fn loss(&self) -> f64 {
        (self.lost / self.sent.max(1.0)).clamp(0.0, 1.0)
    }

    /// Its standard error.
    pub fn loss_doubt(&self) -> f64 {
        let binomial = self.loss() * (1.0 - self.loss()) * self.sent;
        self.scatter.max(binomial).sqrt() / self.sent.max(1.0)
    }
}
