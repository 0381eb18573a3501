//! How fit a node is to be a master.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::Report;

/// Stands for the round trip of a link that does not answer, so that a node which reaches few is not elected.
const UNREACHABLE_MS: f64 = 2000.0;

/// Lower is better. Latencies are whole ms, so that noise does not break ties.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Score {
    pub power: Reverse<u8>,
    pub mean_ms: u16,
    pub highest_ms: u16,
}

impl Score {
    pub(super) fn of(report: &Report) -> Self {
        let rtts = || {
            report
                .links
                .iter()
                .map(|(_, link)| link.rtt_ms().unwrap_or(UNREACHABLE_MS))
        };
        let mean_ms = (rtts().sum::<f64>() / rtts().count().max(1) as f64).round() as u16;
        Self {
            power: Reverse(report.power),
            mean_ms,
            highest_ms: rtts().fold(0.0, f64::max).round() as u16,
        }
    }
}
