//! Reads a trial of format 1 as one of today's. Its files are left as they are.
//!
//! It kept a few counts of links in `detail.json`, and nothing of flows. It kept programs' metrics host by host in
//! `pairs.json`, and judged lateness once, in words.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::{Checksum, FIGURES, PAIRS, Stored};
use crate::measure::{Digest, Domain, Reading, Subject};
use crate::network::{Cause, Course, LinkFigures, LinkRow, Usage};
use crate::outcome::{Figures, NetworkTables};
use crate::store::{parse_json, read_file, read_json};
use crate::timing::Lateness;

/// Every fault of timing that format 1 could hold has these words, and no other has.
const LATENESS_WORDS: &str = " ms late ";

/// The keys of `trial.json` that are no more.
#[derive(Deserialize)]
struct TrialFile {
    lengths: BTreeMap<String, u64>,
    figures: OldFigures,
}

#[derive(Deserialize)]
struct OldFigures {
    users_metrics: Vec<String>,
}

#[derive(Deserialize)]
struct PairsFile {
    hosts: Vec<String>,
    by_host: Vec<HostRow>,
}

#[derive(Deserialize)]
struct HostRow {
    host: usize,
    metric: String,
    samples: u64,
    mean: f64,
    p50: f64,
    p99: f64,
}

/// The keys of `detail.json` that tell of links.
#[derive(Deserialize)]
pub struct DetailFile {
    seconds: f64,
    step: f64,
    links: Vec<(String, OldUsage)>,
}

#[derive(Deserialize)]
struct OldUsage {
    packets: u64,
    bytes: u64,
    dropped: BTreeMap<Cause, u64>,
    queued_ms: f64,
    longest_queued_ms: f64,
    bytes_by_step: Vec<u64>,
}

pub fn network(file: DetailFile) -> NetworkTables {
    let length = Duration::try_from_secs_f64(file.seconds).unwrap_or_default();
    let mut tables = NetworkTables::default();

    for (name, old) in file.links {
        if !old.bytes_by_step.is_empty() {
            let mbit = |bytes: &u64| Some((*bytes as f64 * 8e-6 / file.step) as f32);
            let steps = old
                .bytes_by_step
                .iter()
                .take((file.seconds / file.step) as usize);
            tables.courses.push(Course {
                subject: name.clone(),
                is_of_link: true,
                metric: "mbit".into(),
                step_s: file.step,
                values: steps.map(mbit).collect(),
            });
        }

        let has_queued = old.longest_queued_ms > 0.0;
        let usage = Usage {
            packets: old.packets,
            bytes: old.bytes,
            dropped: old.dropped,
            marked: 0,
        };
        tables.links.push(LinkRow {
            name,
            is_bottleneck: has_queued,
            figures: LinkFigures {
                queue_delay_mean_ms: has_queued.then(|| old.queued_ms / old.packets.max(1) as f64),
                queue_delay_max_ms: has_queued.then_some(old.longest_queued_ms),
                ..LinkFigures::of(usage, length)
            },
        });
    }
    tables
}

pub fn read_trial(folder: &Path) -> Result<Stored> {
    let path = folder.join(FIGURES);
    let bytes = read_file(&path)?;
    let old: TrialFile = parse_json(&path, &bytes)?;
    let mut stored: Stored = parse_json(&path, &bytes)?;

    for (name, length) in old.lengths {
        let checksum = Checksum {
            length,
            blake3: None,
        };
        stored.checksums.insert(name, checksum);
    }
    migrate_timing(&mut stored.figures);

    if !old.figures.users_metrics.is_empty() {
        let path = folder.join(PAIRS);
        let readings = readings(read_json(&path)?, &stored.figures);
        stored.figures.readings =
            readings.with_context(|| format!("{} is damaged", path.display()))?;
    }
    Ok(stored)
}

fn migrate_timing(figures: &mut Figures) {
    let lateness = |who: &str| {
        let figure = |name: &str| {
            figures
                .metrics
                .get(&format!("{who}_late_{name}_ms"))
                .copied()
        };
        Some(Lateness {
            // Only a given tolerance is ever applied to these trials, and that does not read the mean.
            mean_ms: 0.0,
            p50_ms: figure("p50")?,
            p99_ms: figure("p99")?,
            max_ms: figure("max")?,
        })
    };
    figures.timing.emulator = lateness("emulator");
    figures.timing.nodes = lateness("nodes");
    figures.faults_would_recur = figures.packets.dropped.contains_key(&Cause::Memory);

    // A failure stood, however late its trial ran.
    if figures.failure.is_none() {
        let is_timing = |fault: &mut String| fault.contains(LATENESS_WORDS);
        figures.timing_faults = figures.faults.extract_if(.., is_timing).collect();
    }
}

fn readings(file: PairsFile, figures: &Figures) -> Option<Vec<Reading>> {
    let mut readings = Vec::new();
    let mut pooled = BTreeMap::<_, Digest>::new();

    for row in &file.by_host {
        let digest = digest_of(row);
        let add = |all: &mut Digest| {
            all.samples += digest.samples;
            all.sum += digest.sum;
            all.domain = all.domain.max(digest.domain);
        };
        pooled.entry(&row.metric).and_modify(add).or_insert(digest);

        readings.push(Reading {
            subject: Subject::Host(file.hosts.get(row.host)?.clone()),
            metric: row.metric.clone(),
            digest,
        });
    }

    for (&metric, digest) in &pooled {
        // A lone sample has no columns for its percentiles, and a program's own metric may have taken their names.
        let column = |suffix: &str| {
            let name = format!("{metric}_{suffix}");
            figures
                .metrics
                .get(&name)
                .filter(|_| !pooled.contains_key(&name))
                .copied()
        };
        readings.push(Reading {
            subject: Subject::All,
            metric: metric.clone(),
            digest: Digest {
                p50: column("p50").unwrap_or(digest.p50),
                p99: column("p99").unwrap_or(digest.p99),
                ..*digest
            },
        });
    }
    Some(readings)
}

fn digest_of(row: &HostRow) -> Digest {
    let sum = crate::units::tidy(row.mean * row.samples as f64);
    let is_bit = |value: f64| value == 0.0 || value == 1.0;
    let looks_binary =
        is_bit(row.p50) && is_bit(row.p99) && sum.fract() == 0.0 && (0.0..=1.0).contains(&row.mean);

    Digest {
        samples: row.samples,
        sum,
        p01: None,
        p50: row.p50,
        p99: row.p99,
        domain: if looks_binary {
            Domain::ZerosAndOnes
        } else {
            Domain::Numbers
        },
    }
}
