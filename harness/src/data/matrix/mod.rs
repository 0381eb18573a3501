//! Measured round-trip times between many hosts.

mod grid;
mod json;
mod pairs;
mod shapes;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use super::cells::Sheet;
use super::{Flaw, Remarks};
use crate::units::time_unit;

pub const MAX_SIDE: usize = 5000;

pub struct Matrix {
    pub names: Vec<String>,
    /// Seconds in the unit that the file's header names, if it names one.
    pub stated_unit: Option<f64>,
    /// Row by row, in the file's unit. NaN where nothing was measured.
    cells: Vec<f64>,
}

/// How many cells off the diagonal were not measured.
#[derive(Debug, Default, PartialEq)]
pub struct Missing {
    /// Those that take the other direction's value.
    pub mirrored: usize,
    /// Those whose pair has no link.
    pub unlinked: usize,
}

impl Matrix {
    pub fn parse(text: &str, remarks: &mut Remarks) -> Result<Self, Flaw> {
        if text.trim_start().starts_with('{') {
            return json::read(text);
        }

        let sheet = Sheet::new(text);
        match pairs::Layout::of(&sheet)? {
            Some(layout) => layout.read(&sheet, remarks),
            None => shapes::place(grid::read(&sheet, remarks)?, remarks),
        }
    }

    /// A matrix in which nothing is measured yet.
    fn blank(names: Vec<String>) -> Result<Self, Flaw> {
        if names.len() > MAX_SIDE {
            return Flaw::whole(too_many_hosts());
        }
        if names.len() < 2 {
            return Flaw::whole("it holds no round trips between two or more hosts");
        }

        let mut seen = BTreeSet::new();
        if let Some(twice) = names.iter().find(|it| !seen.insert(it.to_lowercase())) {
            return Flaw::whole(format!("two hosts are called `{twice}`; rename one"));
        }

        Ok(Self {
            cells: vec![f64::NAN; names.len() * names.len()],
            stated_unit: None,
            names,
        })
    }

    fn set(&mut self, from: usize, to: usize, round_trip: f64) {
        if is_measured(round_trip) {
            self.cells[from * self.names.len() + to] = round_trip;
        }
    }

    fn cell(&self, from: usize, to: usize) -> Option<f64> {
        Some(self.cells[from * self.names.len() + to]).filter(|cell| !cell.is_nan())
    }

    /// A missing cell takes the other direction's value. With both missing the pair has no link.
    pub fn round_trip(&self, from: usize, to: usize) -> Option<f64> {
        self.cell(from, to).or_else(|| self.cell(to, from))
    }

    pub fn missing(&self) -> Missing {
        let mut missing = Missing::default();
        for from in 0..self.names.len() {
            for to in 0..from {
                match (self.cell(from, to), self.cell(to, from)) {
                    (Some(_), Some(_)) => {}
                    (None, None) => missing.unlinked += 2,
                    _ => missing.mirrored += 1,
                }
            }
        }
        missing
    }
}

/// Data sets write a zero or a negative number where a measurement failed.
fn is_measured(round_trip: f64) -> bool {
    round_trip > 0.0
}

fn too_many_hosts() -> String {
    format!("the matrix is over the limit of {MAX_SIDE} hosts")
}

/// Seconds in the unit at the end of a heading such as `rtt_ms` or `RTT (µs)`.
fn unit_in(heading: &str) -> Option<f64> {
    let mut words = heading.rsplit(|it: char| !it.is_alphabetic());
    let last = words.find(|word| !word.is_empty())?;

    // The `min` of `rtt_min` is no unit, and no round trip is given in minutes.
    time_unit(last).filter(|&seconds| seconds <= 1.0)
}
