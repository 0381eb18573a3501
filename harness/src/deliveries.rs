//! The count of what one host sent to another and what came in time, from which the figures of a mode follow.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::distribution::Distribution;
use crate::units::millis;

/// The messages that were sent in one step of time.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(from = "StoredStep", into = "StoredStep")]
pub struct Step {
    pub sent: u32,
    pub delivered: u32,
    pub latency_sum_ms: f32,
    /// Delivered before the deadline. Format 1 did not keep it.
    pub timely: Option<u32>,
}

/// Without names, since a trial has thousands.
#[derive(Serialize, Deserialize)]
struct StoredStep(u32, u32, f32, #[serde(default)] Option<u32>);

impl From<StoredStep> for Step {
    fn from(StoredStep(sent, delivered, latency_sum_ms, timely): StoredStep) -> Self {
        Self {
            sent,
            delivered,
            latency_sum_ms,
            timely,
        }
    }
}

impl From<Step> for StoredStep {
    fn from(step: Step) -> Self {
        Self(step.sent, step.delivered, step.latency_sum_ms, step.timely)
    }
}

impl Step {
    pub fn latency_mean_ms(self) -> Option<f64> {
        (self.delivered > 0).then(|| f64::from(self.latency_sum_ms) / f64::from(self.delivered))
    }

    pub fn loss_pct(self) -> Option<f64> {
        shortfall_pct(self.sent.into(), self.delivered.into())
    }

    pub fn late_pct(self) -> Option<f64> {
        shortfall_pct(self.sent.into(), self.timely?.into())
    }

    /// Adds one series to another.
    pub fn pool(sum: &mut Vec<Self>, series: &[Self]) {
        sum.resize(sum.len().max(series.len()), Self::default());
        for (sum, step) in sum.iter_mut().zip(series) {
            sum.sent += step.sent;
            sum.delivered += step.delivered;
            sum.latency_sum_ms += step.latency_sum_ms;
            if let Some(timely) = step.timely {
                *sum.timely.get_or_insert(0) += timely;
            }
        }
    }
}

/// What `sent` lacks of `got`, as a percentage.
pub fn shortfall_pct(sent: u64, got: u64) -> Option<f64> {
    (sent > 0).then(|| 100.0 * sent.saturating_sub(got) as f64 / sent as f64)
}

/// Its times count from time zero.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Counting {
    pub step: Duration,
    pub measure_from: Duration,
    pub duration: Duration,
    pub deadline: Duration,
}

/// Each message is counted at the time that it was sent.
#[derive(Clone, Default)]
pub struct Deliveries {
    pub sent: u64,
    pub timely: u64,
    pub latency_ms: Distribution,
    /// These begin before `measure_from`.
    pub steps: Vec<Step>,
}

impl Deliveries {
    fn step_at(&mut self, counting: Counting, time: Duration) -> &mut Step {
        let index = (time.min(counting.duration).as_nanos() as u64
            / counting.step.as_nanos() as u64) as usize;
        let empty = Step {
            timely: Some(0),
            ..Step::default()
        };
        self.steps.resize(self.steps.len().max(index + 1), empty);
        &mut self.steps[index]
    }

    pub fn send(&mut self, counting: Counting, sent_at: Duration, count: u32) {
        self.step_at(counting, sent_at).sent += count;
        if sent_at >= counting.measure_from {
            self.sent += u64::from(count);
        }
    }

    pub fn deliver(
        &mut self,
        counting: Counting,
        sent_at: Duration,
        latency: Duration,
        count: u32,
    ) {
        let timely = if latency < counting.deadline {
            count
        } else {
            0
        };
        let step = self.step_at(counting, sent_at);
        step.delivered += count;
        *step.timely.get_or_insert(0) += timely;
        step.latency_sum_ms += millis(latency) as f32 * count as f32;

        if sent_at >= counting.measure_from {
            self.latency_ms.add_many(millis(latency), count.into());
            self.timely += u64::from(timely);
        }
    }
}
