//! Tells samples that arrived as they were made from those that a program saved up and wrote all at once.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use laglab_node::Time;

use crate::backend::live::Period;
use crate::backend::live::streams::Spool;
use crate::measure::lines::Syntax;

/// Lines closer together than this are one burst.
const BURST_GAP: Duration = Duration::from_millis(20);
/// After a shorter silence, the time of arrival is near enough in any case.
const LEAST_SILENCE: Duration = Duration::from_millis(100);
/// A program that reports as it goes is seldom this quick between two samples of one metric.
const BATCH_PACE: Duration = Duration::from_micros(500);
/// A few samples of one metric at once may be one for each peer, unless they are all that the program ever wrote.
const LEAST_REPEATS: usize = 10;
const LEAST_REPEATS_IF_ALONE: usize = 2;
const NEARLY_ALL: f64 = 0.9;

/// Lines that came together, and the time in which their samples must have been made.
pub struct Batch {
    pub last_line: usize,
    pub first_line: usize,
    pub made: Period,
}

struct Burst {
    batch: Batch,
    began: Time,
    /// The most samples of one metric and host, counted no further than is needed.
    repeats: usize,
}

impl Burst {
    fn lines(&self) -> usize {
        self.batch.last_line + 1 - self.batch.first_line
    }

    fn is_batch(&self, least_repeats: usize) -> bool {
        let silence = self.began - self.batch.made.from;
        let length = self.batch.made.until - self.began;
        // The writer may be interrupted once on the way.
        let is_quick = length < BURST_GAP + BATCH_PACE * self.lines() as u32;
        self.repeats >= least_repeats && silence >= LEAST_SILENCE && length < silence && is_quick
    }
}

/// The batches of a stream that began at `started_at`, in order.
///
/// A program that reports as it goes also has a burst now and then, as when an outage ends. So there are none unless
/// nearly all of its lines came in them.
pub fn find(spool: &mut Spool, syntax: Syntax, started_at: Time) -> io::Result<Vec<Batch>> {
    let mut batches = Vec::new();
    let mut current: Option<Burst> = None;
    let mut repeats = HashMap::new();

    spool.for_each_line(|line| {
        let previous = current
            .as_ref()
            .map_or(started_at, |it| it.batch.made.until);
        let ended = current.take_if(|_| line.arrived - previous > BURST_GAP);
        batches.extend(ended.filter(|burst| burst.is_batch(LEAST_REPEATS)));

        let burst = current.get_or_insert_with(|| {
            repeats.clear();
            Burst {
                batch: Batch {
                    first_line: line.number,
                    last_line: line.number,
                    made: Period {
                        from: previous,
                        until: line.arrived,
                    },
                },
                began: line.arrived,
                repeats: 0,
            }
        });
        burst.batch.last_line = line.number;
        burst.batch.made.until = line.arrived;

        if burst.repeats < LEAST_REPEATS {
            // A bad line is reported when the samples are taken.
            for entry in syntax.parse(line.bytes).unwrap_or_default() {
                for (metric, _) in entry.values {
                    let count = repeats.entry((metric, entry.host.clone())).or_insert(0);
                    *count += 1;
                    burst.repeats = burst.repeats.max(*count);
                }
            }
        }
        io::Result::Ok(())
    })?;

    let Some(last) = current else {
        return Ok(Vec::new());
    };
    let all_lines = last.batch.last_line;
    let is_alone = last.batch.first_line == 1;
    if last.is_batch(if is_alone {
        LEAST_REPEATS_IF_ALONE
    } else {
        LEAST_REPEATS
    }) {
        batches.push(last);
    }

    let batched_lines: usize = batches.iter().map(Burst::lines).sum();
    if (batched_lines as f64) < NEARLY_ALL * all_lines as f64 {
        batches.clear();
    }
    Ok(batches.into_iter().map(|burst| burst.batch).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::live::streams::Sink;

    /// How many lines are in batches, of a stream with so many lines at each of these times.
    fn untimed(arrivals: impl IntoIterator<Item = (u64, usize)>) -> usize {
        let mut spool = Spool::new(&std::env::temp_dir(), u64::MAX);
        for (ms, lines) in arrivals {
            let text = "{\"lag\": 1}\n".repeat(lines);
            spool
                .take(Time::from_nanos(ms * 1_000_000), text.as_bytes())
                .unwrap();
        }

        let batches = find(&mut spool, Syntax::Json, Time::ZERO).unwrap();
        batches
            .iter()
            .map(|it| it.last_line + 1 - it.first_line)
            .sum()
    }

    #[test]
    fn samples_saved_up_are_batches() {
        assert_eq!(untimed([(3000, 100), (3001, 80)]), 180);
        assert_eq!(untimed([(3000, 3)]), 3);
        assert_eq!(untimed((1..=5).map(|second| (second * 1000, 400))), 2000);
    }

    #[test]
    fn samples_written_as_they_are_made_are_not() {
        let ticks = |from: u64, count| (0..count).map(move |tick| (from + tick * 16, 2));

        assert_eq!(untimed([(3000, 1)]), 0);
        assert_eq!(untimed(ticks(5000, 60)), 0);
        assert_eq!(untimed((1..=9).map(|second| (second * 1000, 3))), 0);
        let with_outage = ticks(0, 100).chain([(2500, 900)]).chain(ticks(2530, 100));
        assert_eq!(untimed(with_outage), 0);
    }
}
