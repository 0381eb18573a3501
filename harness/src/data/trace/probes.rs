//! Reads what `ping -D` and irtt print. Each probe becomes a row, with half of its round trip as the delay, or with a
//! loss of 100% if no reply came.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use regex::Regex;
use serde::Deserialize;

use super::{MAX_LINES, start_row, too_many_lines};
use crate::data::{Flaw, Remarks};
use crate::network::Table;
use crate::units::counted;

/// The programs are known by their first lines.
const FIRST_LINES: usize = 50;
/// ICMP's sequence number has 16 bits.
const SEQUENCE_SPACE: i64 = 1 << 16;

#[derive(Clone, Copy)]
struct Reply {
    /// On any clock.
    sent_s: f64,
    round_trip_s: f64,
}

/// The probes of one run, numbered from 0.
#[derive(Default)]
struct Probes {
    replies: BTreeMap<i64, Reply>,
    /// How many were sent, if the program said so.
    sent: i64,
}

/// There is no table if the text is not of these programs.
pub fn read(text: &str, remarks: &mut Remarks) -> Result<Option<Table>, Flaw> {
    let begins_with = |words| {
        let mut first_lines = text.lines().take(FIRST_LINES);
        first_lines.any(|line| line.contains(words))
    };

    let probes = if text.trim_start().starts_with('{') {
        of_irtt_json(text)?
    } else if begins_with("icmp_seq=") {
        of_ping(text, remarks)?
    } else if begins_with(" ipdv=") {
        of_irtt_text(text)?
    } else {
        return Ok(None);
    };
    probes.into_table().map(Some).or_else(Flaw::whole)
}

fn pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

fn of_ping(text: &str, remarks: &mut Remarks) -> Result<Probes, Flaw> {
    let reply = pattern(r"^(?:\[([0-9.,]+)\] )?.*icmp_seq=([0-9]{1,5}) .*time=([0-9.,]+) ms");
    let total = pattern(r"^([0-9]{1,9}) packets transmitted");
    let number = |text: &str| text.replace(',', ".").parse::<f64>().ok();

    let mut probes = Probes::default();
    let mut latest = 0;
    let mut duplicates = 0;
    for (line, words) in (1..).zip(text.lines()) {
        if words.starts_with("PING ") && !probes.replies.is_empty() {
            return Flaw::at(line, "a second run of ping begins here; keep one in a file");
        }
        if let Some(found) = total.captures(words) {
            probes.sent = found[1].parse().expect("it is a few digits");
        }
        let Some(found) = reply.captures(words) else {
            continue;
        };

        let Some(arrived_s) = found.get(1).and_then(|stamp| number(stamp.as_str())) else {
            return Flaw::at(
                line,
                "this reply has no time stamp; record it with `ping -D`",
            );
        };
        let Some(round_trip_s) = number(&found[3]).map(|ms| ms / 1e3) else {
            return Flaw::at(line, format!("`{}` is not a number", &found[3]));
        };

        // Of all numbers that end in these 16 bits, the one nearest to the last is meant.
        let sequence: i64 = found[2].parse().expect("it is a few digits");
        let half = SEQUENCE_SPACE / 2;
        latest += (sequence - 1 - latest + half).rem_euclid(SEQUENCE_SPACE) - half;

        duplicates += usize::from(probes.replies.contains_key(&latest));
        probes.replies.entry(latest).or_insert(Reply {
            sent_s: arrived_s - round_trip_s,
            round_trip_s,
        });
    }

    if duplicates > 0 {
        let duplicates = counted(duplicates, "duplicate");
        remarks.add(format!(
            "only the first reply to a probe is used, and not {duplicates}"
        ));
    }
    Ok(probes)
}

/// The parts of irtt's JSON that are needed. Its times are in ns.
#[derive(Deserialize)]
struct IrttRun {
    round_trips: Vec<IrttProbe>,
}

#[derive(Deserialize)]
struct IrttProbe {
    timestamps: IrttStamps,
    delay: IrttDelay,
}

#[derive(Deserialize)]
struct IrttStamps {
    client: IrttClient,
}

#[derive(Deserialize)]
struct IrttClient {
    send: IrttTime,
}

#[derive(Deserialize)]
struct IrttTime {
    monotonic: f64,
}

#[derive(Deserialize)]
struct IrttDelay {
    rtt: Option<f64>,
}

fn of_irtt_json(text: &str) -> Result<Probes, Flaw> {
    let run: IrttRun = serde_json::from_str(text)
        .or_else(|error| Flaw::at(error.line(), format!("this is not irtt's JSON: {error}")))?;

    let reply_to = |probe: &IrttProbe| {
        Some(Reply {
            sent_s: probe.timestamps.client.send.monotonic / 1e9,
            round_trip_s: probe.delay.rtt? / 1e9,
        })
    };
    let numbered = (0..).zip(&run.round_trips);
    Ok(Probes {
        replies: numbered
            .filter_map(|(number, probe)| Some((number, reply_to(probe)?)))
            .collect(),
        sent: run.round_trips.len() as i64,
    })
}

/// Its lines have no times, but its summary says how many probes went out, and over how long.
fn of_irtt_text(text: &str) -> Result<Probes, Flaw> {
    let seconds = |text: &str| Some(text.parse::<SignedDuration>().ok()?.as_secs_f64());
    let summary = || {
        let lasted = pattern(r"duration: (\S+) \(wait (\S+)\)").captures(text)?;
        let sent = pattern(r"packets sent/received: ([0-9]{1,9})/").captures(text)?;
        let sending_s = seconds(&lasted[1])? - seconds(&lasted[2])?;
        Some((sent[1].parse::<i64>().ok()?, sending_s))
    };
    let Some((sent, sending_s)) = summary() else {
        return Flaw::whole(
            "irtt's summary is missing, and with it the time between probes; record with `irtt client -o line.json`",
        );
    };

    let interval_s = sending_s / (sent - 1).max(1) as f64;
    let reply = pattern(r"(?m)^seq=([0-9]{1,9}) rtt=(\S+)");
    let replies = reply.captures_iter(text).filter_map(|found| {
        let number: i64 = found[1].parse().ok()?;
        let reply = Reply {
            sent_s: number as f64 * interval_s,
            round_trip_s: seconds(&found[2])?,
        };
        Some((number, reply))
    });
    Ok(Probes {
        replies: replies.collect(),
        sent,
    })
}

impl Probes {
    fn into_table(self) -> Result<Table, String> {
        let ends = self
            .replies
            .first_key_value()
            .zip(self.replies.last_key_value());
        let Some(((&first, _), (&last, _))) = ends.filter(|_| self.replies.len() > 1) else {
            return Err("it has fewer than two replies, so it cannot be replayed".into());
        };

        // Without the summary the file may be a cutting, whose first reply is its first probe.
        let numbers = match self.sent > last && first >= 0 {
            true => 0..self.sent,
            false => first..last + 1,
        };
        if numbers.end - numbers.start > MAX_LINES as i64 {
            return Err(too_many_lines());
        }

        let mut table = Table::default();
        let origin_s = self.sent_s(numbers.start, first, last);
        let mut elapsed_s: f64 = 0.0;
        for number in numbers {
            // Stamps are rounded, so two probes that left together can seem to have swapped.
            elapsed_s = elapsed_s.max(self.sent_s(number, first, last) - origin_s);
            start_row(&mut table, elapsed_s)?;

            let reply = self.replies.get(&number);
            let delay_ms = reply.map_or(f64::NAN, |it| it.round_trip_s.max(0.0) * 1e3 / 2.0);
            table.delays_ms.push(delay_ms as f32);
            table.losses.push(f32::from(reply.is_none()));
        }
        Ok(table)
    }

    /// A lost probe is placed evenly between its neighbours, or at the ends by the mean interval.
    fn sent_s(&self, number: i64, first: i64, last: i64) -> f64 {
        let before = self.replies.range(..=number).next_back();
        let after = self.replies.range(number..).next();
        let (from, to) = match before.zip(after) {
            Some(((&from, _), (&to, _))) => (from, to),
            None => (first, last),
        };

        let from_s = self.replies[&from].sent_s;
        let to_s = self.replies[&to].sent_s;
        from_s + (to_s - from_s) * (number - from) as f64 / (to - from).max(1) as f64
    }
}
