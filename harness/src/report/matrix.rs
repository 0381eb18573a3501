//! A run that sweeps two keys, as a grid of outcomes for each metric.

use maud::{Html, html};

use super::page;
use super::table::Table;
use super::tables::heading;
use crate::analysis::design::Levels;
use crate::analysis::{Group, Summary};
use crate::store::PROBE_INTERVAL;
use crate::units::{counted, round};

/// With more values of a key, the plots against it say more than a grid would.
const MOST_VALUES: usize = 16;
const MOST_METRICS: usize = 4;
const MOST_SHOWN: usize = 12;
const OF_GAME: [&str; 2] = ["late_pct", "worst_pair_latency_p50_ms"];
/// Of the cell with the highest mean, in percent. Text stays readable on it.
const DEEPEST_SHADE: f64 = 45.0;

struct Cell {
    text: String,
    mean: Option<f64>,
}

struct Row {
    name: String,
    cells: Vec<Cell>,
}

pub struct Matrix {
    pub title: String,
    /// What its rows and columns are.
    pub key: String,
    /// Neither key is a number, so no plot shows it better.
    pub is_of_categories: bool,
    header: Vec<String>,
    rows: Vec<Row>,
}

/// None, unless two keys are swept.
pub fn all(summary: &Summary) -> Vec<Matrix> {
    let design = &summary.design;
    let is_axis = |&place: &usize| {
        let factor = &design.factors[place];
        !factor.is_choice() && factor.key != PROBE_INTERVAL && factor.levels.len() <= MOST_VALUES
    };
    let mut axes = (0..design.factors.len()).filter(is_axis);
    let Some((down, across)) = axes.next().zip(axes.next()) else {
        return Vec::new();
    };

    let mut metrics = summary.users_metrics();
    metrics.truncate(MOST_METRICS);
    metrics.extend(OF_GAME.into_iter().filter(|_| summary.has_modes()));

    // Each mode, variant and value of a third key has grids of its own.
    let mut matrices = Vec::new();
    for metric in metrics {
        for held in design.settings_without(&[down, across]) {
            matrices.push(Matrix::of(summary, metric, held, down, across));
        }
    }
    matrices
}

/// An interval of no width would only take room.
fn show(group: &Group, metric: &str) -> String {
    match group.metrics.get(metric) {
        Some(it) if it.sd == Some(0.0) && it.n == group.valid => round(it.mean),
        _ => group.show(metric),
    }
}

/// A trial whose program gave up is an outcome too.
fn cell(group: Option<&Group>, metric: &str) -> Cell {
    let text = match group {
        None => "-".into(),
        Some(group) if group.failed == 0 => show(group, metric),
        Some(group) if group.valid == 0 => "failed".into(),
        Some(group) => format!("{}, {} failed", show(group, metric), group.failed),
    };
    Cell {
        text,
        mean: group.and_then(|it| it.mean(metric)),
    }
}

impl Matrix {
    fn of(summary: &Summary, metric: &str, mut levels: Levels, down: usize, across: usize) -> Self {
        let design = &summary.design;
        let title = match design.describe(&levels, &[down, across]) {
            held if held.is_empty() => heading(summary, metric),
            held => format!("{}, with {held}", heading(summary, metric)),
        };

        let of_rows = &design.factors[down];
        let of_columns = &design.factors[across];
        let mut rows = Vec::new();
        for (row, name) in of_rows.levels.iter().enumerate() {
            let mut cells = Vec::new();
            for column in 0..of_columns.levels.len() {
                levels[down] = row;
                levels[across] = column;
                let group = design.find(&levels).map(|it| &summary.combinations[it]);
                cells.push(cell(group, metric));
            }
            let name = name.clone();
            rows.push(Row { name, cells });
        }

        Self {
            title,
            key: format!(
                "Each row has one {}, and each column one {}.",
                of_rows.name, of_columns.name
            ),
            is_of_categories: of_rows.numbers.is_none() && of_columns.numbers.is_none(),
            header: [String::new()]
                .into_iter()
                .chain(of_columns.levels.clone())
                .collect(),
            rows,
        }
    }

    pub fn table(&self) -> Table {
        let row = |Row { name, cells }: &Row| {
            let texts = cells.iter().map(|cell| cell.text.clone());
            [name.clone()].into_iter().chain(texts).collect()
        };
        Table::new(&self.header, self.rows.iter().map(row))
    }

    pub fn html(&self) -> Html {
        let means = || {
            self.rows
                .iter()
                .flat_map(|row| &row.cells)
                .filter_map(|it| it.mean)
        };
        // From zero, so that noise between equal figures is not made to look like a difference.
        let lowest = means().fold(0.0, f64::min);
        let highest = means().fold(0.0, f64::max);
        let shade = |mean: f64| {
            let depth = DEEPEST_SHADE * (mean - lowest) / (highest - lowest).max(f64::MIN_POSITIVE);
            format!("background: color-mix(in srgb, var(--blue) {depth:.0}%, transparent)")
        };

        let grid = html! {
            div.scroll { table.matrix {
                thead { tr { @for name in &self.header { th { (name) } } } }
                tbody { @for row in &self.rows { tr {
                    th { (row.name) }
                    @for cell in &row.cells { td style=[cell.mean.map(shade)] { (cell.text) } }
                } } }
            } }
            p.quiet { (self.key) " A deeper shade is a higher mean. A dash stands where no trial has the figure." }
        };
        page::titled(&self.title, &self.table(), grid)
    }
}

pub fn html(matrices: &[Matrix]) -> Html {
    let left_out = matrices.len().saturating_sub(MOST_SHOWN);
    html! {
        @for matrix in matrices.iter().take(MOST_SHOWN) { (matrix.html()) }
        @if left_out > 0 { p.quiet { "summary.csv has the figures for " (counted(left_out, "more grid")) "." } }
    }
}
