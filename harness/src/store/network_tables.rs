//! `flows.csv`, `links.csv` and `series.csv`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;

use anyhow::Result;

use super::tables::{header, leading_cells, number_cell, text_cell, write_csv};
use super::{Combination, Folder, Stored};
use crate::network::{Cause, Course, FlowFigures, FlowRow, LinkFigures, LinkRow};
use crate::outcome::{Detail, Step};
use crate::units::short;

const SERIES_COLUMNS: [&str; 7] = [
    "time_s", "subject", "metric", "value", "kind", "step_s", "trial",
];

type Table = csv::Writer<File>;

/// Each trial's files are read once, for all three.
pub fn write(folder: &Folder, trials: &[Stored]) -> Result<()> {
    let causes = causes_in(trials);
    let write = |name: &str, columns: &[String], fill: &mut dyn FnMut(&mut Table) -> Result<()>| {
        let columns: Vec<_> = columns.iter().map(String::as_str).collect();
        write_csv(
            &folder.path.join(name),
            header(&folder.manifest, &columns),
            fill,
        )
    };

    write("flows.csv", &flow_columns(&causes), &mut |flows| {
        write("links.csv", &link_columns(&causes), &mut |links| {
            write(
                "series.csv",
                &SERIES_COLUMNS.map(String::from),
                &mut |series| {
                    trials.iter().try_for_each(|stored| {
                        let rows = Rows {
                            leading: leading_cells(&folder.manifest, stored),
                            trial: stored.folder_name(),
                            causes: &causes,
                        };
                        let network = folder.network(stored)?;
                        let combination = &folder.manifest.combinations[stored.combination];

                        rows.of_flows(&network.flows, flows)?;
                        rows.of_links(&network.links, links)?;
                        rows.of_courses(&network.courses, series)?;
                        rows.of_workloads(&folder.detail(stored)?, combination, series)
                    })
                },
            )
        })
    })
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

    fn of_courses(&self, courses: &[Course], table: &mut Table) -> Result<()> {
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
        table: &mut Table,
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

        for (subject, steps) in [
            ("all pairs", &detail.all_steps),
            ("worst pair", &detail.worst_steps),
        ] {
            let mut write = |metric, value: fn(Step) -> Option<f64>| {
                let heading = Heading {
                    kind: "game",
                    subject,
                    metric,
                    step_s: detail.step,
                };
                self.of_series(heading, (0..).zip(steps.iter().copied().map(value)), table)
            };
            write("latency_mean_ms", Step::latency_mean_ms)?;
            write("loss_pct", Step::loss_pct)?;
        }
        Ok(())
    }

    /// A step without a value has no row.
    fn of_series(
        &self,
        heading: Heading,
        values: impl Iterator<Item = (u32, Option<f64>)>,
        table: &mut Table,
    ) -> Result<()> {
        let (subject, metric) = (text_cell(heading.subject), text_cell(heading.metric));
        let step = short(heading.step_s);

        for (index, value) in values {
            let Some(value) = value else { continue };
            let (time, value) = (short(f64::from(index) * heading.step_s), short(value));
            let cells = [
                &time,
                &subject,
                &metric,
                &value,
                heading.kind,
                &step,
                &self.trial,
            ];
            table.write_record(self.leading.iter().map(String::as_str).chain(cells))?;
        }
        Ok(())
    }
}
