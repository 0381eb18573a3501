//! `flows.csv`, `links.csv` and `series.csv`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Write;

use anyhow::Result;

use super::tables::{header, leading_cells, number_cell, text_cell};
use super::{Combination, Folder, Stored, replace};
use crate::network::{Cause, Course, FlowFigures, FlowRow, LinkFigures, LinkRow};
use crate::outcome::{Detail, Step};
use crate::parallel;
use crate::units::short;

const SERIES_COLUMNS: [&str; 7] = [
    "time_s", "subject", "metric", "value", "kind", "step_s", "trial",
];

/// This many trials' rows are held in memory at once.
const TRIALS_AT_ONCE: usize = 64;

type Table = csv::Writer<Vec<u8>>;

/// One trial's part of each table, as CSV.
struct Parts {
    flows: Vec<u8>,
    links: Vec<u8>,
    series: Vec<u8>,
}

/// Each trial's files are read once, for all three.
pub fn write(folder: &Folder, trials: &[Stored]) -> Result<()> {
    let causes = causes_in(trials);
    let write = |name: &str, columns: &[String], fill: &mut dyn FnMut(&mut File) -> Result<()>| {
        let columns: Vec<_> = columns.iter().map(String::as_str).collect();
        let header = header(&folder.manifest, &columns);

        replace(&folder.path.join(name), |draft| {
            let mut file = File::create(draft)?;
            file.write_all(&encoded(header.iter().map(|name| text_cell(name)))?)?;
            fill(&mut file)
        })
    };
    let fill = |flows: &mut File, links: &mut File, series: &mut File| {
        for trials in trials.chunks(TRIALS_AT_ONCE) {
            for parts in parallel::map(trials, |stored| Parts::of(folder, stored, &causes)) {
                let parts = parts?;
                flows.write_all(&parts.flows)?;
                links.write_all(&parts.links)?;
                series.write_all(&parts.series)?;
            }
        }
        Ok(())
    };

    write("flows.csv", &flow_columns(&causes), &mut |flows| {
        write("links.csv", &link_columns(&causes), &mut |links| {
            write(
                "series.csv",
                &SERIES_COLUMNS.map(String::from),
                &mut |series| fill(flows, links, series),
            )
        })
    })
}

/// One row, with its line end.
fn encoded(cells: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<Vec<u8>> {
    let mut row = csv::WriterBuilder::new()
        .buffer_capacity(256)
        .from_writer(Vec::new());
    row.write_record(cells)?;
    Ok(row.into_inner()?)
}

impl Parts {
    fn of(folder: &Folder, stored: &Stored, causes: &[Cause]) -> Result<Self> {
        let rows = Rows {
            leading: leading_cells(&folder.manifest, stored),
            trial: stored.folder_name(),
            causes,
        };
        let network = folder.network(stored)?;
        let combination = &folder.manifest.combinations[stored.combination];

        let mut flows = Table::from_writer(Vec::new());
        rows.of_flows(&network.flows, &mut flows)?;
        let mut links = Table::from_writer(Vec::new());
        rows.of_links(&network.links, &mut links)?;
        let mut series = Vec::new();
        rows.of_courses(&network.courses, &mut series)?;
        rows.of_workloads(&folder.detail(stored)?, combination, &mut series)?;

        Ok(Self {
            flows: flows.into_inner()?,
            links: links.into_inner()?,
            series,
        })
    }
}

/// Each gets a column.
fn causes_in(trials: &[Stored]) -> Vec<Cause> {
    let mut causes = BTreeSet::new();
    for ledger in trials.iter().map(|stored| &stored.figures.packets) {
        causes.extend(ledger.dropped.keys());
        causes.extend((ledger.corrupted > 0).then_some(Cause::Corrupted));
    }
    Vec::from_iter(causes)
}

fn cause_columns(causes: &[Cause]) -> impl Iterator<Item = String> {
    let name = |cause| serde_json::to_value(cause).expect("it is a plain name");
    causes
        .iter()
        .map(move |cause| format!("dropped_{}", crate::units::text_of(&name(cause))))
}

fn flow_columns(causes: &[Cause]) -> Vec<String> {
    let mut names = vec!["from", "to", "protocol", "from_port", "to_port"];
    names.extend(FlowFigures::default().named().map(|(name, _)| name));
    names.extend(["start_s", "end_s", "flow", "cc", "trial"]);
    names
        .into_iter()
        .map(String::from)
        .chain(cause_columns(causes))
        .collect()
}

fn link_columns(causes: &[Cause]) -> Vec<String> {
    let mut names = vec!["link"];
    names.extend(LinkFigures::default().named().map(|(name, _)| name));
    names.push("trial");
    names
        .into_iter()
        .map(String::from)
        .chain(cause_columns(causes))
        .collect()
}

/// Writes one trial's.
struct Rows<'a> {
    leading: Vec<String>,
    trial: String,
    causes: &'a [Cause],
}

/// What the values of a series are of.
#[derive(Clone, Copy)]
struct Heading<'a> {
    kind: &'a str,
    subject: &'a str,
    metric: &'a str,
    step_s: f64,
}

impl Rows<'_> {
    fn drop_cells(&self, dropped: &BTreeMap<Cause, u64>) -> impl Iterator<Item = String> {
        let count = |cause| dropped.get(cause).copied().unwrap_or(0);
        self.causes
            .iter()
            .map(move |cause| count(cause).to_string())
    }

    fn of_flows(&self, flows: &[FlowRow], table: &mut Table) -> Result<()> {
        let text = |text: &Option<String>| text.as_deref().map(text_cell).unwrap_or_default();
        let port = |port: Option<u16>| number_cell(port.map(f64::from));

        for flow in flows {
            let figures = &flow.figures;
            let mut cells = vec![
                text_cell(&flow.from),
                text_cell(&flow.to),
                text(&flow.protocol),
                port(flow.from_port),
                port(flow.to_port),
            ];
            cells.extend(figures.named().map(|(_, value)| number_cell(value)));
            cells.extend([
                short(figures.start_s),
                short(figures.end_s),
                text_cell(&flow.name),
                text(&flow.cc),
                self.trial.clone(),
            ]);
            cells.extend(self.drop_cells(&figures.dropped));
            table.write_record(self.leading.iter().chain(&cells))?;
        }
        Ok(())
    }

    fn of_links(&self, links: &[LinkRow], table: &mut Table) -> Result<()> {
        for link in links {
            let mut cells = vec![text_cell(&link.name)];
            cells.extend(link.figures.named().map(|(_, value)| number_cell(value)));
            cells.push(self.trial.clone());
            cells.extend(self.drop_cells(&link.figures.dropped));
            table.write_record(self.leading.iter().chain(&cells))?;
        }
        Ok(())
    }

    fn of_courses(&self, courses: &[Course], table: &mut Vec<u8>) -> Result<()> {
        for course in courses {
            let heading = Heading {
                kind: if course.is_of_link { "link" } else { "flow" },
                subject: &course.subject,
                metric: &course.metric,
                step_s: course.step_s,
            };
            let values = course.points().map(|(_, value)| value);
            self.of_series(heading, (0..).zip(values), table)?;
        }
        Ok(())
    }

    /// The programs' metrics, and the game's messages.
    fn of_workloads(
        &self,
        detail: &Detail,
        combination: &Combination,
        table: &mut Vec<u8>,
    ) -> Result<()> {
        for series in &detail.series {
            let heading = Heading {
                kind: "host",
                subject: series.subject.host().unwrap_or_default(),
                metric: &series.metric,
                step_s: series.step,
            };
            let is_count = combination.is_count(&series.metric);
            let values = series.bins.iter().map(|bin| {
                let samples = if is_count { 1 } else { bin.samples };
                (bin.index, Some(bin.sum / f64::from(samples)))
            });
            self.of_series(heading, values, table)?;
        }

        let mut write = |subject, metric, steps: &[Step], value: fn(Step) -> Option<f64>| {
            let heading = Heading {
                kind: "game",
                subject,
                metric,
                step_s: detail.step,
            };
            self.of_series(heading, (0..).zip(steps.iter().copied().map(value)), table)
        };
        for (subject, steps) in [
            ("all pairs", &detail.all_steps),
            ("worst pair", &detail.worst_steps),
        ] {
            write(subject, "latency_mean_ms", steps, Step::latency_mean_ms)?;
            write(subject, "loss_pct", steps, Step::loss_pct)?;
            write(subject, "late_pct", steps, Step::late_pct)?;
        }
        if let Some(slowest) = &detail.slowest {
            write(
                "slowest pair",
                "latency_mean_ms",
                &slowest.steps,
                Step::latency_mean_ms,
            )?;
        }
        Ok(())
    }

    /// A step without a value has no row.
    fn of_series(
        &self,
        heading: Heading,
        values: impl Iterator<Item = (u32, Option<f64>)>,
        table: &mut Vec<u8>,
    ) -> Result<()> {
        // Only two numbers differ from row to row, and there are millions of rows, so the rest is encoded once.
        let step = short(heading.step_s);
        let start = encoded(&self.leading)?;
        let middle = encoded([text_cell(heading.subject), text_cell(heading.metric)])?;
        let end = encoded([heading.kind, &step, &self.trial])?;
        let [start, middle] = [&start, &middle].map(|cells| &cells[..cells.len() - 1]);

        for (index, value) in values {
            let Some(value) = value else { continue };
            let time = short(f64::from(index) * heading.step_s);
            let value = short(value);
            for cells in [start, time.as_bytes(), middle, value.as_bytes()] {
                table.extend_from_slice(cells);
                table.push(b',');
            }
            table.extend_from_slice(&end);
        }
        Ok(())
    }
}
