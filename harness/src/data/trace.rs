//! Reads link traces: Mahimahi's one column of times, or a table whose columns are named with their units.

use super::Flaw;
use super::cells::Cells;
use crate::network::{Table, Trace};
use crate::units::{MAX_SPAN, rate_unit, time_unit};

pub const MAX_LINES: usize = 20_000_000;
const HOW_TO_NAME: &str = "name the columns with their units, in a header or in the scenario: \
                           `trace: { file: …, columns: [time_s, rate_mbit] }`";

/// A column, with what turns its numbers into seconds, bits a second or a share.
#[derive(Clone, Copy, PartialEq)]
enum Column {
    Time(f64),
    Rate(f64),
    Delay(f64),
    Loss(f64),
    Skip,
}

impl Column {
    /// From names such as `time_s`, `Rate (Mbit/s)` or `loss %`.
    fn named(name: &str) -> Result<Self, String> {
        let (quantity, unit) = name.split_at(
            name.find(|c: char| !c.is_alphabetic())
                .unwrap_or(name.len()),
        );
        let unit = unit
            .trim_matches(|c: char| !c.is_alphanumeric() && c != '%')
            .replace(['_', ' '], "/");
        let time = || {
            time_unit(&unit).ok_or(format!(
                "column `{name}` needs a unit of time, as in `{quantity}_ms`"
            ))
        };
        Ok(match quantity.to_lowercase().as_str() {
            "time" | "t" | "timestamp" => Self::Time(time()?),
            "delay" | "latency" => Self::Delay(time()?),
            "rtt" => Self::Delay(time()? / 2.0),
            "rate" | "bandwidth" | "throughput" | "capacity" => {
                // A header in capitals says nothing by its `B`.
                let unit = if name == name.to_uppercase() && !unit.ends_with("B/S") {
                    unit.to_lowercase()
                } else {
                    unit
                };
                Self::Rate(rate_unit(&unit).map_err(|_| {
                    format!("column `{name}` needs a unit of rate, as in `{quantity}_mbit`")
                })?)
            }
            "loss" => Self::Loss(match unit.to_lowercase().as_str() {
                "%" | "pct" | "percent" => 0.01,
                "fraction" | "ratio" => 1.0,
                _ => {
                    return Err(format!(
                        "column `{name}` needs a unit: `loss_pct` or `loss_fraction`"
                    ));
                }
            }),
            "skip" => Self::Skip,
            _ => {
                return Err(format!(
                    "column `{name}` is not time, rate, delay, rtt, loss or skip"
                ));
            }
        })
    }

    fn all(names: &[impl AsRef<str>]) -> Result<Vec<Self>, String> {
        let columns: Vec<_> = names
            .iter()
            .map(|name| Self::named(name.as_ref()))
            .collect::<Result<_, _>>()?;
        let kinds = || {
            columns
                .iter()
                .filter(|&&column| column != Self::Skip)
                .map(std::mem::discriminant)
        };
        if kinds().any(|kind| kinds().filter(|&other| other == kind).count() > 1) {
            Err("two columns give the same quantity; call one of them `skip`".into())
        } else if kinds().count() < 2
            || !columns.iter().any(|column| matches!(column, Self::Time(_)))
        {
            Err("a table needs a time column and one of rate, delay and loss".into())
        } else {
            Ok(columns)
        }
    }
}

/// `named` gives the columns, in place of a header.
pub fn parse(text: &str, named: Option<&[String]>) -> Result<Trace, Flaw> {
    let mut columns = named.map(Column::all).transpose().or_else(Flaw::whole)?;
    let cells = Cells::new(text);
    let (mut opportunities, mut table) = (Vec::<u32>::new(), Table::default());
    let (mut header, mut origin) = (None::<(usize, Vec<String>)>, None);
    cells.each_row(|line, row, _| {
        if line > MAX_LINES {
            return Flaw::at(
                line,
                format!("the trace is over the limit of {MAX_LINES} lines"),
            );
        }
        let number = |cell: &str| match cells.number(line, cell.trim_end_matches('%'))? {
            Some(number) if number >= 0.0 => Ok(number),
            _ => Flaw::at(line, format!("`{cell}` is not a number of zero or more")),
        };
        if row.is_empty() {
            return Ok(());
        }
        let started = !opportunities.is_empty() || origin.is_some();
        if !started {
            let numbers = row
                .iter()
                .filter(|cell| cells.number(line, cell.trim_end_matches('%')).ok() != Some(None))
                .count();
            let under_header = header
                .as_ref()
                .is_some_and(|(_, names)| names.len() == row.len());
            let is_title =
                row[0].starts_with(char::is_alphabetic) && numbers * 2 < row.len() && !under_header;
            if numbers == 0
                || (is_title
                    && columns
                        .as_ref()
                        .is_none_or(|columns| columns[0] != Column::Skip))
            {
                header = Some((line, row.iter().map(|&cell| cell.to_owned()).collect()));
                return Ok(());
            }
            match &header {
                _ if columns.is_some() => {}
                Some((at, names)) if row.len() > 1 => {
                    columns = Some(
                        Column::all(names)
                            .or_else(|why| Flaw::at(*at, format!("{why}; {HOW_TO_NAME}")))?,
                    );
                }
                None if row.len() > 1 => return Flaw::at(line, HOW_TO_NAME),
                Some((at, names))
                    if names.len() == 1
                        && Column::named(&names[0]).is_ok_and(|it| it != Column::Time(1e-3)) =>
                {
                    return Flaw::at(
                        *at,
                        format!(
                            "a single column must be Mahimahi's times in ms, not `{}`",
                            names[0]
                        ),
                    );
                }
                _ => {}
            }
        }
        let expected = columns.as_ref().map_or(1, Vec::len);
        if row.len() != expected {
            return Flaw::at(
                line,
                format!(
                    "this row has {} cells, and {expected} were expected",
                    row.len()
                ),
            );
        }
        let backwards = || Flaw::at(line, "time runs backwards here");
        let Some(columns) = &columns else {
            let ms = row[0]
                .parse::<u32>()
                .map(f64::from)
                .or_else(|_| number(row[0]))?;
            if ms.fract() != 0.0 || ms > MAX_SPAN.as_millis() as f64 {
                return Flaw::at(
                    line,
                    format!(
                        "`{}` is not a whole number of ms within 7 days, as Mahimahi's times are",
                        row[0]
                    ),
                );
            } else if opportunities.last().is_some_and(|&last| (ms as u32) < last) {
                return backwards();
            }
            opportunities.push(ms as u32);
            return Ok(());
        };
        for (column, cell) in columns.iter().zip(row) {
            match *column {
                Column::Time(scale) => {
                    let time = number(cell)?;
                    let seconds = (time - *origin.get_or_insert(time)) * scale;
                    let nanos = (seconds * 1e9).round() as u64;
                    if seconds < 0.0 || table.starts.last().is_some_and(|&last| nanos < last) {
                        return backwards();
                    } else if seconds > MAX_SPAN.as_secs_f64() {
                        return Flaw::at(line, "the trace is longer than the limit of 7 days");
                    }
                    table.starts.push(nanos);
                }
                Column::Rate(scale) => table.rates.push((number(cell)? * scale).min(1e12) as f32),
                Column::Delay(scale) if number(cell)? * scale > 3600.0 => {
                    return Flaw::at(line, format!("a delay of `{cell}` is over an hour"));
                }
                Column::Delay(scale) => table.delays_ms.push((number(cell)? * scale * 1e3) as f32),
                Column::Loss(scale) if number(cell)? * scale > 1.0 => {
                    return Flaw::at(line, format!("a loss of `{cell}` is over 100%"));
                }
                Column::Loss(scale) => table.losses.push((number(cell)? * scale) as f32),
                Column::Skip => {}
            }
        }
        Ok(())
    })?;
    match (opportunities.last(), table.starts.last()) {
        (Some(0), _) => Flaw::at(1, "the trace has no length: its last time must be above 0"),
        (Some(_), _) => Ok(Trace::Opportunities(opportunities)),
        (None, Some(&last)) => close(table, last),
        (None, None) => Flaw::at(1, "the trace is empty"),
    }
}

/// The last row lasts as long as the one before it.
fn close(mut table: Table, last: u64) -> Result<Trace, Flaw> {
    let before = table.starts.iter().rfind(|&&start| start < last);
    table.period = last + before.map_or(1_000_000_000, |before| last - before);
    let bits: f64 = table
        .rates
        .iter()
        .enumerate()
        .map(|(row, &rate)| f64::from(rate) * table.length_of(row) as f64)
        .sum();
    table.mean_rate = (!table.rates.is_empty()).then(|| bits / table.period as f64);
    if table.mean_rate.is_some_and(|rate| rate < 100.0) {
        return Flaw::whole(
            "its mean rate is under 100 bit/s, so nothing would get through; check the rate's unit",
        );
    }
    Ok(Trace::Table(table))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn every_way_of_saving_gives_the_same_table() {
        let columns = ["time_s".to_owned(), "rate_mbit".to_owned()];
        for (text, named) in [
            ("0.0\t1.5\n1.0\t0\n2.0\t4.5\n", Some(&columns[..])),
            ("time_s,rate_mbit\r\n0,1.5\r\n1,0\r\n\r\n2,4.5\r\n", None),
            (
                "Office, floor 2\n\nTime (ms);Rate (kbit/s);\n5000;1500,0;\n6000;0;\n7000;4500;\n",
                None,
            ),
            (
                "\"RATE_MBPS\",\"TIME_S\"\n\"1.5\",\"0\"\n\"0\",\"1\"\n\"4.5\",\"2\"\n",
                None,
            ),
        ] {
            let trace = parse(text, named).unwrap_or_else(|flaw| panic!("{text:?}: {flaw:?}"));
            let seen = (trace.period(), trace.mean_rate(), trace.longest_gap());
            assert_eq!(
                seen,
                (Duration::from_secs(3), Some(2e6), Duration::from_secs(1)),
                "{text}"
            );
        }
    }

    #[test]
    fn flaws_name_their_line() {
        for (text, line, words) in [
            ("", 1, "empty"),
            ("1\n5\n\n3\n", 4, "backwards"),
            ("0 1\n1 2\n", 1, "name the columns"),
            ("time,rate\n0,1\n", 1, "needs a unit"),
            ("time_s,loss_pct\n0,1\n1,101\n", 3, "over 100%"),
        ] {
            let flaw = parse(text, None).unwrap_err();
            assert!(
                flaw.line == Some(line) && flaw.message.contains(words),
                "{text:?}: {flaw:?}"
            );
        }
    }
}
