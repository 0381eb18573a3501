//! Reads link traces: Mahimahi's column of times, a table whose columns are named, or the output of ping or irtt.

mod clock;
mod columns;
mod probes;
mod rows;
#[cfg(test)]
mod tests;

use std::time::Duration;

use super::{Flaw, Remarks};
use crate::network::{Table, Trace};
use crate::units::{MAX_SPAN, RATES, counted, show_span};

pub const MAX_LINES: usize = 20_000_000;
/// How long a trace of one row lasts.
const LONE_ROW: Duration = Duration::from_secs(1);
/// A row that lasts this many times as long as the median row stands before a gap in the recording.
const GAP_FACTOR: u64 = 10;

/// `named` gives the columns, in place of a header.
pub fn parse(text: &str, named: Option<&[String]>, remarks: &mut Remarks) -> Result<Trace, Flaw> {
    match probes::read(text, remarks)? {
        Some(_) if named.is_some() => {
            Flaw::whole("it is the output of ping or irtt, which has no columns; remove `columns`")
        }
        Some(table) => finish(table, remarks),
        None => rows::read(text, named, remarks),
    }
}

fn too_many_lines() -> String {
    format!("the trace is over the limit of {MAX_LINES} lines")
}

/// Begins a row, this many seconds after the first.
fn start_row(table: &mut Table, seconds: f64) -> Result<(), String> {
    let nanos = (seconds * 1e9).round() as u64;
    if seconds < 0.0 || table.starts.last().is_some_and(|&last| nanos < last) {
        return Err("time runs backwards here; sort the rows with the earliest first".into());
    }
    if seconds > MAX_SPAN.as_secs_f64() {
        return Err("the trace is longer than the limit of 7 days".into());
    }

    table.starts.push(nanos);
    Ok(())
}

/// Makes a trace of a table that has at least one row. A value that was not measured is NaN.
fn finish(mut table: Table, remarks: &mut Remarks) -> Result<Trace, Flaw> {
    for values in [&mut table.rates, &mut table.delays_ms, &mut table.losses] {
        fill_gaps(values)?;
    }

    // The last row lasts as long as the one before it.
    let last = table.starts[table.starts.len() - 1];
    let before = table.starts.iter().rfind(|&&start| start < last);
    table.period = last + before.map_or(LONE_ROW.as_nanos() as u64, |before| last - before);
    remark_on_times(&table, remarks);

    let rows = table.rates.iter().enumerate();
    let bits: f64 = rows
        .map(|(row, &rate)| f64::from(rate) * table.length_of(row) as f64)
        .sum();
    table.mean_rate = (!table.rates.is_empty()).then(|| bits / table.period as f64);

    if table.mean_rate.is_some_and(|rate| rate < *RATES.start()) {
        return Flaw::whole(
            "its mean rate is under 100 bit/s, so nothing would get through; check the rate's unit",
        );
    }
    Ok(Trace::Table(table))
}

/// A gap takes the value before it, and one at the start takes the first value.
fn fill_gaps(values: &mut [f32]) -> Result<(), Flaw> {
    let Some(mut held) = values.iter().copied().find(|value| !value.is_nan()) else {
        return match values {
            [] => Ok(()),
            _ => Flaw::whole("one of its columns has no value in any row; call that one `skip`"),
        };
    };

    for value in values {
        if value.is_nan() {
            *value = held;
        }
        held = *value;
    }
    Ok(())
}

fn remark_on_times(table: &Table, remarks: &mut Remarks) {
    let rows = 0..table.starts.len();
    let lengths = rows.clone().map(|row| table.length_of(row));
    let mut lengths: Vec<_> = lengths.filter(|&length| length > 0).collect();

    if lengths.len() < rows.len() {
        let replaced = counted(rows.len() - lengths.len(), "row");
        remarks.add(format!(
            "of rows with the same time only the last is used, which leaves out {replaced}"
        ));
    }

    let middle = lengths.len() / 2;
    let usual = *lengths.select_nth_unstable(middle).1;
    let longest = rows.max_by_key(|&row| table.length_of(row));
    if let Some(row) = longest.filter(|&row| table.length_of(row) > usual * GAP_FACTOR) {
        let shown = |nanos| show_span(Duration::from_nanos(nanos));
        remarks.add(format!(
            "it has no row for {} from {} on; the last values hold through such a gap",
            shown(table.length_of(row)),
            shown(table.starts[row])
        ));
    }
}
