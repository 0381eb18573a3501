//! Reads the metrics that users' programs append as JSON lines.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde_json::{Map, Value};

use crate::distribution::Distribution;
use crate::metrics;
use crate::network::Host;
use crate::outcome::{HostRow, Outcome};
use crate::store::KEY_COLUMNS;

const MAX_BYTES: u64 = 256 << 20;
const MAX_LINE: u64 = 1 << 20;
const MAX_METRICS: usize = 200;
const MAX_NAME: usize = 100;

#[derive(Default)]
pub struct Reported {
    /// Each metric, by host.
    samples: BTreeMap<String, BTreeMap<Host, Distribution>>,
    nulls: usize,
}

/// Adds one file's samples. A program that was `cut_off` may have left half a line at the end.
pub fn read(path: &Path, host: Host, cut_off: bool, reported: &mut Reported) -> Result<(), String> {
    let Ok(file) = File::open(path) else {
        return Ok(());
    };
    if file.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
        return Err(format!(
            "wrote metrics over the limit of {} MiB",
            MAX_BYTES >> 20
        ));
    }
    let (mut reader, mut line) = (
        BufReader::new(encoding_rs_io::DecodeReaderBytes::new(file)),
        Vec::new(),
    );
    for number in 1.. {
        line.clear();
        let flaw = |why: String| format!("wrote a bad line {number} to $LAGLAB_METRICS: {why}");
        if reader
            .by_ref()
            .take(MAX_LINE)
            .read_until(b'\n', &mut line)
            .map_err(|error| flaw(error.to_string()))?
            == 0
        {
            break;
        }
        match serde_json::from_slice(&line) {
            Ok(entries) => add(entries, host, reported).map_err(flaw)?,
            Err(_)
                if line.trim_ascii().is_empty()
                    || (cut_off && !line.ends_with(b"\n") && (line.len() as u64) < MAX_LINE) => {}
            Err(_) => {
                let text: String = String::from_utf8_lossy(line.trim_ascii())
                    .chars()
                    .take(60)
                    .collect();
                return Err(flaw(format!(
                    r#"{text:?} is not one JSON object, such as {{"rollbacks": 3}}"#
                )));
            }
        }
    }
    Ok(())
}

fn add(entries: Map<String, Value>, host: Host, reported: &mut Reported) -> Result<(), String> {
    let Reported { samples, nulls } = reported;
    *nulls += entries.values().filter(|value| value.is_null()).count();
    for (name, value) in entries.into_iter().filter(|(_, value)| !value.is_null()) {
        let number = value
            .as_f64()
            .or(value.as_bool().map(f64::from))
            .filter(|number| number.abs() < 1e100);
        let number = number.ok_or_else(|| format!("`{name}` is {value}, not a number"))?;
        if !samples.contains_key(&name) {
            if name.is_empty() || name.len() > MAX_NAME || name.contains(char::is_control) {
                return Err(format!(
                    "a metric's name has 1 to {MAX_NAME} printable bytes"
                ));
            } else if samples.len() == MAX_METRICS {
                return Err(format!("a trial has at most {MAX_METRICS} metrics"));
            }
        }
        samples
            .entry(name)
            .or_default()
            .entry(host)
            .or_default()
            .add(number);
    }
    Ok(())
}

/// Each metric's column is the mean of its samples over all hosts. One with several samples gets percentiles too.
pub fn summarise(
    Reported { samples, nulls }: Reported,
    has_game: bool,
    outcome: &mut Outcome,
) -> Result<(), String> {
    for (name, by_host) in &samples {
        let ours = metrics::find(name).is_some_and(|metric| has_game || !metric.always);
        if ours || KEY_COLUMNS.contains(&name.as_str()) {
            return Err(format!(
                "the metric `{name}` has the name of one of laglab's columns; rename it"
            ));
        }
        let values = outcome.detail.reported.entry(name.clone()).or_default();
        for (&host, own) in by_host {
            values.merge(own);
            let [mean, p50, p99] =
                [own.mean(), own.quantile(0.5), own.quantile(0.99)].map(Option::unwrap_or_default);
            outcome.pairs.by_host.push(HostRow {
                host,
                metric: name.clone(),
                samples: own.count(),
                mean,
                p50,
                p99,
            });
        }
        outcome.figures.set(name, values.mean());
        for (suffix, share) in [("p50", 0.5), ("p99", 0.99)] {
            let column = format!("{name}_{suffix}");
            if values.count() > 1 && !samples.contains_key(&column) {
                outcome.figures.set(&column, values.quantile(share));
            }
        }
    }
    // JavaScript and serde write NaN so.
    outcome
        .figures
        .notes
        .extend((nulls > 0).then(|| format!("{nulls} samples were null, and are in no figure")));
    outcome.figures.users_metrics = samples.keys().cloned().collect();
    Ok(())
}
