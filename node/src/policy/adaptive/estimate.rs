//! What the samples say of one link's round trip and inbound loss, and how sure that is.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Time;

const RTT_SAMPLES: usize = 9;
/// The first notes go on consecutive datagrams, until this many round trips are known.
pub const FIRST_SAMPLES: usize = 5;
const POOL: Duration = Duration::from_millis(300);
const CREEP_MS: f64 = 0.1;
const LOSS_BATCHES: usize = 24;
/// A point of loss is as bad as 2 ms of delay.
const LOSS_MS: f64 = 200.0;

/// Delay that shows a standing queue.
pub const QUEUE_MS: f64 = 15.0;

/// A link's figures, in tenths of a ms, as a node tells them to the others.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rating {
    delay: u16,
    penalty: u16,
    doubt: u16,
}

impl Rating {
    pub fn new(delay_ms: f64, penalty_ms: f64, doubt_ms: f64) -> Self {
        let [delay, penalty, doubt] =
            [delay_ms, penalty_ms, doubt_ms].map(|ms| (ms * 10.0).round() as u16);
        Self {
            delay,
            penalty,
            doubt,
        }
    }

    /// Half the round trip.
    pub fn delay_ms(self) -> f64 {
        f64::from(self.delay) / 10.0
    }

    /// Inbound loss, as the delay that would be as bad.
    pub fn penalty_ms(self) -> f64 {
        f64::from(self.penalty) / 10.0
    }

    /// Inbound loss as a share, off by this many standard errors.
    pub fn loss(self, errors: f64) -> f64 {
        1.0 - (-(self.penalty_ms() + errors * self.doubt_ms()) / LOSS_MS).exp()
    }

    pub fn cost_ms(self) -> f64 {
        self.delay_ms() + self.penalty_ms()
    }

    /// The standard error of the cost.
    pub fn doubt_ms(self) -> f64 {
        f64::from(self.doubt) / 10.0
    }

    /// Whether it is worth telling others who know `told`.
    pub fn differs_from(self, told: Self) -> bool {
        let noise = 0.3 + 0.02 * told.cost_ms();
        (self.cost_ms() - told.cost_ms()).abs() > noise + 1.5 * self.doubt_ms().max(told.doubt_ms())
            || told.doubt_ms() > noise + 1.5 * self.doubt_ms()
    }
}

#[derive(Clone, Copy)]
pub struct Sample {
    pub rtt_ms: f64,
    /// Its outbound part, plus a constant that nobody knows.
    pub outbound_ms: f64,
}

impl Sample {
    fn ways_ms(&self) -> [f64; 2] {
        [self.outbound_ms, self.rtt_ms - self.outbound_ms]
    }
}

#[derive(Default)]
pub struct Estimate {
    /// Every sample, the latest last.
    pub samples: VecDeque<Sample>,
    /// Of samples close in time, which one hold-up would spoil together, only the least.
    rtts_ms: VecDeque<f64>,
    pooled_until: Time,
    pub rtt_ms: Option<f64>,
    pub jitter_ms: f64,
    least_rtt_ms: Option<f64>,
    /// Outbound and inbound. They creep up, to follow the drift of clocks.
    least_ways_ms: Option<[f64; 2]>,
    /// The mean deviation over a long time, which a few samples of a long-tailed delay would miss.
    wander_ms: f64,
    /// Datagrams sent and lost between each two notes.
    batches: VecDeque<(f64, f64)>,
    pub loss: f64,
    loss_error: f64,
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: smallvec::SmallVec<[f64; 16]> = values.collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2]
}

impl Estimate {
    /// Medians, since a busy machine adds the odd long round trip that says nothing of the link.
    pub fn add(&mut self, now: Time, sample: Sample) {
        self.samples
            .drain(..self.samples.len().saturating_sub(RTT_SAMPLES - 1));
        self.samples.push_back(sample);
        let (ways, least) = (
            sample.ways_ms(),
            self.least_ways_ms.unwrap_or(sample.ways_ms()),
        );
        let creep_ms = if now < self.pooled_until {
            0.0
        } else {
            CREEP_MS
        };
        self.least_ways_ms = Some([0, 1].map(|way| ways[way].min(least[way] + creep_ms)));
        let mut rtt_ms = sample.rtt_ms;
        if now < self.pooled_until && !self.is_young() {
            rtt_ms = self
                .rtts_ms
                .pop_back()
                .map_or(rtt_ms, |before| before.min(rtt_ms));
        } else {
            self.pooled_until = now + POOL;
            self.rtts_ms
                .drain(..self.rtts_ms.len().saturating_sub(RTT_SAMPLES - 1));
        }
        self.rtts_ms.push_back(rtt_ms);
        let middle = median(self.rtts_ms.iter().copied());
        // 1.48 turns a median deviation into a standard deviation.
        self.jitter_ms = 1.48 * median(self.rtts_ms.iter().map(|rtt| (rtt - middle).abs()));
        self.wander_ms += ((rtt_ms - middle).abs().min(middle) - self.wander_ms) / 64.0;
        self.rtt_ms = Some(middle);
        self.least_rtt_ms = Some(self.least_rtt_ms.map_or(middle, |least| least.min(middle)));
    }

    pub fn is_young(&self) -> bool {
        self.rtts_ms.len() < FIRST_SAMPLES
    }

    /// How much longer packets have lately queued on the way out than jitter explains.
    pub fn outbound_queue_ms(&self) -> f64 {
        let Some(least) = self.least_ways_ms else {
            return 0.0;
        };
        let [out, back] =
            [0, 1].map(|way| median(self.samples.iter().map(|it| it.ways_ms()[way])) - least[way]);
        // Jitter alone makes the two differ, by about as much as it adds to either.
        out - 2.0 * back
    }

    /// Whether round trips are longer than they once were, by more than jitter explains.
    pub fn is_queued(&self) -> bool {
        let slack_ms = QUEUE_MS + 4.0 * self.jitter_ms.max(self.wander_ms);
        self.rtt_ms
            .zip(self.least_rtt_ms)
            .is_some_and(|(now, least)| now > least + slack_ms)
    }

    pub fn add_batch(&mut self, sent: f64, lost: f64) {
        // Short batches are pooled, so that a flurry of probes does not push the history out.
        if let Some(last) = self.batches.back_mut().filter(|last| last.0 < 3.0) {
            *last = (last.0 + sent, last.1 + lost);
        } else {
            if self.batches.len() == LOSS_BATCHES {
                self.batches.pop_front();
            }
            self.batches.push_back((sent, lost));
        }
        let (sent, lost) = self
            .batches
            .iter()
            .fold((0.0, 0.0), |sum, batch| (sum.0 + batch.0, sum.1 + batch.1));
        self.loss = (lost / sent).clamp(0.0, 0.95);
        // Losses in bursts scatter more than a binomial says; the batches show by how much.
        let scatter: f64 = self
            .batches
            .iter()
            .map(|batch| (batch.1 - self.loss * batch.0).powi(2))
            .sum();
        self.loss_error = scatter.max(self.loss * (1.0 - self.loss) * sent).sqrt() / sent;
    }

    /// The farthest that a recent round trip lies from their median.
    pub fn range_ms(&self) -> f64 {
        self.rtts_ms
            .iter()
            .map(|rtt| (rtt - self.rtt_ms.unwrap_or(*rtt)).abs())
            .fold(0.0, f64::max)
    }

    /// Whether there are too few round trips to say how they scatter.
    pub fn is_rough(&self) -> bool {
        self.rtts_ms.len() < RTT_SAMPLES
    }

    /// The standard error of the delay.
    pub fn delay_error_ms(&self) -> f64 {
        // The first few come close together, so one hold-up can shift them all.
        let spread = if self.is_rough() {
            3.0 * self.range_ms()
        } else {
            self.jitter_ms
        };
        (spread / 2.0 * 1.25 / (self.rtts_ms.len() as f64).sqrt()).max(self.wander_ms / 2.0)
    }

    pub fn rating(&self) -> Option<Rating> {
        let (rtt_ms, delay_error) = (
            self.rtt_ms.filter(|_| self.rtts_ms.len() >= 3)?,
            self.delay_error_ms(),
        );
        let penalty_error = LOSS_MS * self.loss_error / (1.0 - self.loss);
        Some(Rating::new(
            rtt_ms / 2.0,
            -LOSS_MS * (1.0 - self.loss).ln(),
            delay_error.hypot(penalty_error),
        ))
    }
}
