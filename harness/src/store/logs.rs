//! The files in a trial's folder that other tools read: HdrHistogram logs, `routes.csv` and the timeline.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use hdrhistogram::Histogram;
use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};

use super::{text_cell, timeline};
use crate::distribution::Distribution;
use crate::outcome::Outcome;
use crate::units::short;

/// HdrHistogram holds whole numbers from zero up, so values are multiplied by this.
const SCALE: f64 = 1e3;
const LARGEST: f64 = 1e15;
/// Three significant figures need a range of at least this.
const LEAST_RANGE: u64 = 2048;

/// Each file's content, by its name.
pub fn of_trial(outcome: &Outcome) -> Result<BTreeMap<&'static str, Vec<u8>>> {
    let detail = &outcome.detail;
    let length = Duration::from_secs_f64(detail.seconds);
    let mut files = BTreeMap::from([(timeline::FILE, timeline::text(outcome).into_bytes())]);

    if detail.worst_pair.is_some() {
        for (name, whose, latency_ms) in [
            ("latency.hlog", "all pairs", &detail.latency_ms),
            (
                "worst-pair.hlog",
                "the worst pair",
                &detail.worst_latency_ms,
            ),
        ] {
            let comment = format!("one-way latency of {whose}, in microseconds");
            files.insert(name, histogram_log(&comment, length, [(None, latency_ms)])?);
        }
        files.insert("routes.csv", routes(outcome)?);
    }

    if !detail.reported.is_empty() {
        let fits = |values: &Distribution| {
            values
                .iter()
                .all(|(value, _)| (0.0..LARGEST).contains(&value))
        };
        let tagged = detail
            .reported
            .iter()
            .filter(|(_, values)| fits(values))
            .map(|(name, values)| (Some(name.replace([',', ' '], "_")), values));
        let log = histogram_log("the programs' metrics, in thousandths", length, tagged)?;
        files.insert("metrics.hlog", log);
    }
    Ok(files)
}

fn routes(Outcome { pairs, detail, .. }: &Outcome) -> Result<Vec<u8>> {
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(["at_ms", "from", "to", "path"])?;

    for change in &detail.route_changes {
        table.write_record([
            short(change.at_ms),
            text_cell(&pairs.hosts[change.from]),
            text_cell(&pairs.hosts[change.to]),
            text_cell(&pairs.path(change.from, &change.via, change.to)),
        ])?;
    }
    Ok(table.into_inner()?)
}

/// One interval for each distribution, with its tag.
fn histogram_log<'a>(
    comment: &str,
    length: Duration,
    distributions: impl IntoIterator<Item = (Option<String>, &'a Distribution)>,
) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut serializer = V2DeflateSerializer::new();
    let mut builder = IntervalLogWriterBuilder::new();
    let mut log = builder
        .add_comment(comment)
        .with_max_value_divisor(SCALE)
        .begin_log_with(&mut bytes, &mut serializer)?;

    for (tag, values) in distributions {
        let highest = (values.quantile(1.0).unwrap_or(0.0) * SCALE) as u64;
        let mut histogram = Histogram::<u64>::new_with_max(highest + LEAST_RANGE, 3)?;
        for (value, count) in values.iter() {
            histogram.record_n((value * SCALE).round() as u64, count)?;
        }
        log.write_histogram(
            &histogram,
            Duration::ZERO,
            length,
            tag.as_deref().and_then(Tag::new),
        )?;
    }
    Ok(bytes)
}
