//! A link's recorded behaviour over time. Every trace loops. Times here are ns from its start.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::FULL_MTU;

const MS: u64 = 1_000_000;

#[derive(Debug, Serialize, Deserialize)]
pub enum Trace {
    /// Mahimahi's format: at each of these ms, one full-size packet's worth of bytes may leave. The last is the period.
    Opportunities(Vec<u32>),
    Table(Table),
}

/// Each row holds until the next. A column that the file lacks is empty.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Table {
    /// The first is 0.
    pub starts: Vec<u64>,
    pub period: u64,
    pub rates: Vec<f32>,
    pub delays_ms: Vec<f32>,
    pub losses: Vec<f32>,
    pub mean_rate: Option<f64>,
}

#[derive(Clone, Copy, Default)]
pub struct Traced {
    pub delay: Option<Duration>,
    pub loss: Option<f64>,
}

/// How far a link has used up a trace's opportunities.
#[derive(Default)]
pub struct Cursor {
    opportunity: u64,
    used: u32,
}

impl Table {
    fn row(&self, time: u64) -> usize {
        self.starts
            .partition_point(|&start| start <= time % self.period)
            - 1
    }

    fn bits_between(&self, from: u64, until: u64) -> f64 {
        let in_whole_laps = (until - from) / self.period * self.period;
        let mut bits = self.mean_rate.unwrap_or(0.0) * in_whole_laps as f64 / 1e9;

        let mut time = from + in_whole_laps;
        let mut row = self.row(time);
        while time < until {
            let left_of_row = self.starts[row] + self.length_of(row) - time % self.period;
            let nanos = left_of_row.min(until - time);
            bits += f64::from(self.rates[row]) * nanos as f64 / 1e9;
            time += nanos;
            row = (row + 1) % self.starts.len();
        }
        bits
    }

    pub fn length_of(&self, row: usize) -> u64 {
        self.starts.get(row + 1).unwrap_or(&self.period) - self.starts[row]
    }
}

fn time_of(opportunities: &[u32], opportunity: u64) -> u64 {
    let count = opportunities.len() as u64;
    let period = u64::from(opportunities[opportunities.len() - 1]);
    (opportunity / count * period + u64::from(opportunities[(opportunity % count) as usize])) * MS
}

fn first_opportunity_from(opportunities: &[u32], time: u64) -> u64 {
    let ms = time.div_ceil(MS);
    let period = u64::from(opportunities[opportunities.len() - 1]);
    // The last opportunities of one lap fall at the very start of the next.
    let lap = ms.saturating_sub(1) / period;
    lap * opportunities.len() as u64
        + opportunities.partition_point(|&at| u64::from(at) < ms - lap * period) as u64
}

impl Trace {
    pub fn period(&self) -> Duration {
        Duration::from_nanos(match self {
            Self::Opportunities(opportunities) => {
                u64::from(opportunities[opportunities.len() - 1]) * MS
            }
            Self::Table(table) => table.period,
        })
    }

    /// Bits a second, if it limits the rate.
    pub fn mean_rate(&self) -> Option<f64> {
        match self {
            Self::Opportunities(opportunities) => Some(
                opportunities.len() as f64 * f64::from(FULL_MTU * 8) / self.period().as_secs_f64(),
            ),
            Self::Table(table) => table.mean_rate,
        }
    }

    /// The longest time in which nothing can leave.
    pub fn longest_gap(&self) -> Duration {
        Duration::from_nanos(match self {
            Self::Opportunities(opportunities) => {
                u64::from(
                    opportunities
                        .windows(2)
                        .map(|pair| pair[1] - pair[0])
                        .fold(opportunities[0], u32::max),
                ) * MS
            }
            Self::Table(table) => {
                let rows = table.rates.iter().enumerate();
                let runs = rows.clone().chain(rows).scan(0, |run, (row, &rate)| {
                    *run = if rate == 0.0 {
                        *run + table.length_of(row)
                    } else {
                        0
                    };
                    Some(*run)
                });
                runs.max().unwrap_or(0)
            }
        })
    }

    /// How much it lets through between two times. It must limit the rate.
    pub fn bits_between(&self, from: u64, until: u64) -> f64 {
        match self {
            Self::Opportunities(opportunities) => {
                let before = |time| first_opportunity_from(opportunities, time);
                (before(until) - before(from)) as f64 * f64::from(FULL_MTU * 8)
            }
            Self::Table(table) => table.bits_between(from, until),
        }
    }

    /// What it sets at a time, apart from the rate.
    pub fn state(&self, time: u64) -> Traced {
        let Self::Table(table) = self else {
            return Traced::default();
        };

        let row = table.row(time);
        let delay = table
            .delays_ms
            .get(row)
            .map(|&ms| Duration::from_secs_f64(f64::from(ms) / 1e3));
        let loss = table.losses.get(row).map(|&loss| loss.into());
        Traced { delay, loss }
    }

    /// When the last of `bytes` has left, if they may begin at `start`. Opportunities that nobody was waiting for are lost.
    pub fn finish(&self, cursor: &mut Cursor, start: u64, bytes: u32) -> u64 {
        match self {
            Self::Opportunities(opportunities) => {
                if time_of(opportunities, cursor.opportunity) < start {
                    *cursor = Cursor {
                        opportunity: first_opportunity_from(opportunities, start),
                        used: 0,
                    };
                }
                let total = cursor.used + bytes;
                let further = total.saturating_sub(1) / FULL_MTU;
                *cursor = Cursor {
                    opportunity: cursor.opportunity + u64::from(further),
                    used: total - further * FULL_MTU,
                };
                time_of(opportunities, cursor.opportunity)
            }
            Self::Table(table) => {
                let mut time = start;
                let mut row = table.row(start);
                let mut bits = f64::from(bytes) * 8.0;
                // Whole laps first, so that a very slow trace takes no longer to work out.
                let lap_bits = table.mean_rate.unwrap_or(f64::INFINITY) * table.period as f64 / 1e9;
                let laps = (bits / lap_bits).ceil() - 1.0;
                if laps > 0.0 {
                    time += laps as u64 * table.period;
                    bits -= laps * lap_bits;
                }
                loop {
                    let left = table.starts[row] + table.length_of(row) - time % table.period;
                    let rate = f64::from(table.rates[row]) / 1e9;
                    if rate > 0.0 && bits <= rate * left as f64 {
                        return time + (bits / rate).round() as u64;
                    }
                    time += left;
                    row = (row + 1) % table.starts.len();
                    bits -= rate * left as f64;
                }
            }
        }
    }
}
