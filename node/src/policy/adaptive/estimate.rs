//! What the samples say of one link's round trip and inbound loss, and how sure that is.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

const RTT_SAMPLES: usize = 9;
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
        let [delay, penalty, doubt] = [delay_ms, penalty_ms, doubt_ms].map(|ms| (ms * 10.0).round() as u16);
        Self { delay, penalty, doubt }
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

#[derive(Default)]
pub struct Estimate {
    /// The latest last.
    pub rtts_ms: VecDeque<f64>,
    pub rtt_ms: Option<f64>,
    pub jitter_ms: f64,
    least_rtt_ms: Option<f64>,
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
    pub fn add_rtt(&mut self, rtt_ms: f64) {
        if self.rtts_ms.len() == RTT_SAMPLES {
            self.rtts_ms.pop_front();
        }
        self.rtts_ms.push_back(rtt_ms);
        let middle = median(self.rtts_ms.iter().copied());
        // 1.48 turns a median deviation into a standard deviation.
        self.jitter_ms = 1.48 * median(self.rtts_ms.iter().map(|rtt| (rtt - middle).abs()));
        self.wander_ms += ((rtt_ms - middle).abs().min(middle) - self.wander_ms) / 64.0;
        self.rtt_ms = Some(middle);
        self.least_rtt_ms = Some(self.least_rtt_ms.map_or(middle, |least| least.min(middle)));
    }

    /// Whether round trips are longer than they once were, by more than jitter explains.
    pub fn is_queued(&self) -> bool {
        let slack_ms = QUEUE_MS + 4.0 * self.jitter_ms.max(self.wander_ms);
        self.rtt_ms.zip(self.least_rtt_ms).is_some_and(|(now, least)| now > least + slack_ms)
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
        let (sent, lost) = self.batches.iter().fold((0.0, 0.0), |sum, batch| (sum.0 + batch.0, sum.1 + batch.1));
        self.loss = (lost / sent).clamp(0.0, 0.95);
        // Losses in bursts scatter more than a binomial says; the batches show by how much.
        let scatter: f64 = self.batches.iter().map(|batch| (batch.1 - self.loss * batch.0).powi(2)).sum();
        self.loss_error = scatter.max(self.loss * (1.0 - self.loss) * sent).sqrt() / sent;
    }

    pub fn rating(&self) -> Option<Rating> {
        let samples = self.rtts_ms.len();
        let rtt_ms = self.rtt_ms.filter(|_| samples >= 3)?;
        let range = self.rtts_ms.iter().map(|rtt| (rtt - rtt_ms).abs()).fold(0.0, f64::max);
        let spread = if samples < 5 { range } else { self.jitter_ms };
        let delay_error = (spread / 2.0 * 1.25 / (samples as f64).sqrt()).max(self.wander_ms / 2.0);
        let penalty_error = LOSS_MS * self.loss_error / (1.0 - self.loss);
        Some(Rating::new(rtt_ms / 2.0, -LOSS_MS * (1.0 - self.loss).ln(), delay_error.hypot(penalty_error)))
    }
}
