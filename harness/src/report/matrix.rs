//! A run that sweeps two keys, as a grid of outcomes for each metric.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::table::Table;
use crate::analysis::{Group, Summary};
use crate::metrics;
use crate::store::{Manifest, VARIANT};
use crate::units::counted;

/// With more values of a key, the plots against it say more than a grid would.
const MOST_VALUES: usize = 16;
const MOST_METRICS: usize = 4;
const MOST_SHOWN: usize = 12;
const OF_GAME: [&str; 2] = ["worst_pair_late_pct", "worst_pair_latency_p50_ms"];
/// Of the cell with the highest mean. Black text stays readable on it.
const DEEPEST_SHADE: f64 = 0.45;

struct Axis<'a> {
    key: &'a str,
    /// In the order of the sweep.
    values: Vec<&'a String>,
}

struct Cell {
    text: String,
    mean: Option<f64>,
}

pub struct Matrix {
    pub title: String,
    header: Vec<String>,
    rows: Vec<(String, Vec<Cell>)>,
}

/// None, unless two keys are swept.
pub fn all(manifest: &Manifest, summary: &Summary) -> Vec<Matrix> {
    let axis = |key| {
        let mut values = Vec::new();
        for value in summary
            .combinations
            .iter()
            .filter_map(|it| it.values.get(key))
        {
            if !values.contains(&value) && values.len() <= MOST_VALUES {
                values.push(value);
            }
        }
        (2..=MOST_VALUES)
            .contains(&values.len())
            .then_some(Axis { key, values })
    };
    let mut axes = manifest
        .axes()
        .filter(|&key| key != VARIANT)
        .filter_map(axis);
    let Some((down, across)) = axes.next().zip(axes.next()) else {
        return Vec::new();
    };

    // Each mode, variant and value of a third key has grids of its own.
    let mut panels = BTreeMap::<String, Vec<&Group>>::new();
    for group in &summary.combinations {
        let mut rest = group.combination.clone();
        if [down.key, across.key]
            .iter()
            .all(|&key| rest.values.remove(key).is_some())
        {
            let is_only = rest.mode.is_none() && rest.values.is_empty();
            let label = if is_only {
                String::new()
            } else {
                format!(" ({})", rest.label())
            };
            panels.entry(label).or_default().push(group);
        }
    }

    let mut wanted = Vec::from_iter(
        OF_GAME
            .into_iter()
            .filter(|_| summary.combinations[0].mode.is_some()),
    );
    wanted.extend(summary.users_metrics().into_iter().take(MOST_METRICS));
    let mut matrices = Vec::new();
    for metric in wanted {
        for (label, groups) in &panels {
            let title = format!("{}{label}", metrics::label(metric));
            matrices.push(Matrix::of(title, metric, groups, &down, &across));
        }
    }
    matrices
}

/// A trial whose program gave up is an outcome too.
fn cell(group: &Group, metric: &str) -> Cell {
    let text = match (group.valid, group.failed) {
        (_, 0) => group.show(metric),
        (0, _) => "failed".into(),
        (_, failed) => format!("{}, {failed} failed", group.show(metric)),
    };
    Cell {
        text,
        mean: group.mean(metric),
    }
}

impl Matrix {
    fn of(title: String, metric: &str, groups: &[&Group], down: &Axis, across: &Axis) -> Self {
        let at = |row: &String, column: &String| {
            let is_it =
                |it: &&&Group| it.values[down.key] == *row && it.values[across.key] == *column;
            let none = Cell {
                text: "-".into(),
                mean: None,
            };
            groups
                .iter()
                .find(is_it)
                .map_or(none, |group| cell(group, metric))
        };
        let row = |&row: &&String| {
            (
                row.clone(),
                across.values.iter().map(|column| at(row, column)).collect(),
            )
        };

        let corner = format!("{} →\n{} ↓", across.key, down.key);
        Self {
            title,
            header: [corner]
                .into_iter()
                .chain(across.values.iter().map(|&it| it.clone()))
                .collect(),
            rows: down.values.iter().map(row).collect(),
        }
    }

    pub fn table(&self) -> Table {
        let row = |(name, cells): &(String, Vec<Cell>)| {
            let texts = cells.iter().map(|cell| cell.text.clone());
            [name.clone()].into_iter().chain(texts).collect()
        };
        Table::new(&self.header, self.rows.iter().map(row))
    }

    fn html(&self) -> Markup {
        let means = || {
            self.rows
                .iter()
                .flat_map(|(_, cells)| cells)
                .filter_map(|it| it.mean)
        };
        // From zero, so that noise between equal figures is not made to look like a difference.
        let (lowest, highest) = (means().fold(0.0, f64::min), means().fold(0.0, f64::max));
        let shade = |mean: f64| {
            let depth = DEEPEST_SHADE * (mean - lowest) / (highest - lowest).max(f64::MIN_POSITIVE);
            format!("background: rgb(0 114 178 / {depth:.2})")
        };

        html! {
            h3 { (self.title) }
            div.scroll { table.matrix {
                thead { tr { @for name in &self.header { th { (name) } } } }
                tbody { @for (name, cells) in &self.rows { tr {
                    th { (name) }
                    @for cell in cells { td style=[cell.mean.map(shade)] { (cell.text) } }
                } } }
            } }
        }
    }
}

pub fn html(matrices: &[Matrix]) -> Markup {
    let left_out = matrices.len().saturating_sub(MOST_SHOWN);
    html! {
        @for matrix in matrices.iter().take(MOST_SHOWN) { (matrix.html()) }
        @if !matrices.is_empty() {
            p.quiet {
                "A darker cell has a higher mean. A dash stands where no trial has the figure."
                @if left_out > 0 { " summary.csv has the figures for " (counted(left_out, "more grid")) "." }
            }
        }
    }
}
