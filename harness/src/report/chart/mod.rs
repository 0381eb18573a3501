//! Charts as plain data.

mod legend;
mod panel;
mod pen;
mod ruler;
mod series;

use std::ops::RangeInclusive;

pub use self::legend::{Entry, legend};
pub use self::panel::Plotter;
pub use self::pen::Pen;
use crate::analysis::quantity::with_unit;
use crate::analysis::stats::{Estimate, Interval};
use crate::units::{round, short};

/// Values that differ by this factor get a logarithmic axis.
pub const WIDE_RANGE: f64 = 30.0;

/// Panels that share their axes and their legend.
pub struct Chart {
    pub x: Axis,
    pub y: Axis,
    pub panels: Vec<Panel>,
    /// Of each panel's plotting area, as a share of its width.
    pub aspect: f64,
}

#[derive(Clone, Default)]
pub struct Axis {
    pub name: String,
    pub unit: String,
    pub scale: Scale,
    /// Without one, it fits the points.
    pub range: Option<RangeInclusive<f64>>,
}

#[derive(Clone, Default, PartialEq)]
pub enum Scale {
    /// Logarithmic if all values are positive and their range is wide.
    #[default]
    Auto,
    Linear,
    Log,
    /// Names for 0, 1, 2 and so on. Nothing lies between two of them.
    Categories(Vec<String>),
    /// The same for things that follow one another, as nights do.
    Sequence(Vec<String>),
}

#[derive(Default)]
pub struct Panel {
    /// What sets it apart from the chart's other panels.
    pub heading: String,
    pub series: Vec<Series>,
    pub marks: Vec<Mark>,
    /// The figures of the tables leave out all before this.
    pub measured_from: Option<f64>,
}

/// An upright line, with a word above it.
pub struct Mark {
    pub x: f64,
    pub label: String,
    pub is_alarm: bool,
}

pub struct Series {
    pub label: String,
    pub pen: Pen,
    pub style: Style,
    pub points: Vec<Datum>,
    /// Places along x that get a tick in its colour.
    pub ticks: Vec<f64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Many points, joined. It breaks where y is NaN.
    Line,
    /// A few points, joined, each with a symbol and its interval.
    Joined,
    Dots,
    Rings,
    /// One value that holds all along x.
    Level,
    /// Each point starts a bar that runs to the next.
    Bars,
}

#[derive(Clone, Default)]
pub struct Datum {
    pub x: f64,
    pub y: f64,
    pub interval: Option<Interval>,
    /// Of the valid trials, if only some have the figure.
    pub only_in: Option<TrialCount>,
    /// It is written beside the point.
    pub note: String,
}

#[derive(Clone, Copy)]
pub struct TrialCount {
    pub with_figure: usize,
    pub valid: usize,
}

impl Datum {
    pub fn new(x: f64, y: f64) -> Self {
        Self {
            x,
            y,
            ..Self::default()
        }
    }

    pub fn of_estimate(x: f64, estimate: Estimate, valid_trials: usize) -> Self {
        Self {
            interval: estimate.interval(),
            only_in: (estimate.n < valid_trials).then_some(TrialCount {
                with_figure: estimate.n,
                valid: valid_trials,
            }),
            ..Self::new(x, estimate.mean)
        }
    }
}

impl Series {
    pub fn new(
        label: impl Into<String>,
        pen: Pen,
        style: Style,
        points: impl IntoIterator<Item = Datum>,
    ) -> Self {
        Self {
            label: label.into(),
            pen,
            style,
            points: points.into_iter().collect(),
            ticks: Vec::new(),
        }
    }

    /// The points that have a value.
    pub fn known(&self) -> impl Iterator<Item = &Datum> {
        self.points.iter().filter(|datum| datum.y.is_finite())
    }
}

impl Panel {
    pub fn new(heading: impl Into<String>, series: impl IntoIterator<Item = Series>) -> Self {
        let has_points = |series: &Series| series.known().next().is_some();
        Self {
            heading: heading.into(),
            series: series.into_iter().filter(has_points).collect(),
            ..Self::default()
        }
    }
}

impl Axis {
    pub fn new(name: impl Into<String>, unit: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            unit: unit.into(),
            ..Self::default()
        }
    }

    pub fn scaled(self, scale: Scale) -> Self {
        Self { scale, ..self }
    }

    pub fn spanning(self, range: RangeInclusive<f64>) -> Self {
        Self {
            range: Some(range),
            ..self
        }
    }

    /// As `mean latency (ms)`.
    pub fn label(&self) -> String {
        match self.unit.as_str() {
            "" => self.name.clone(),
            unit => format!("{} ({unit})", self.name),
        }
    }

    fn name_at(&self, value: f64) -> Option<&String> {
        match &self.scale {
            Scale::Categories(names) | Scale::Sequence(names) => names.get(value as usize),
            _ => None,
        }
    }

    /// A value for a table.
    pub fn exactly(&self, value: f64) -> String {
        self.name_at(value).cloned().unwrap_or_else(|| short(value))
    }

    /// A value for a reader.
    fn roughly(&self, value: f64) -> String {
        let number = match value.fract() == 0.0 {
            true => short(value),
            false => round(value),
        };
        let name = self.name_at(value).cloned();
        name.unwrap_or_else(|| with_unit(&number, &self.unit))
    }
}

impl Chart {
    const USUAL_ASPECT: f64 = 0.46;

    /// Empty panels are left out.
    pub fn new(x: Axis, y: Axis, panels: impl IntoIterator<Item = Panel>) -> Self {
        let panels = panels.into_iter().filter(|panel| !panel.series.is_empty());
        Self {
            x,
            y,
            panels: panels.collect(),
            aspect: Self::USUAL_ASPECT,
        }
    }

    pub fn series(&self) -> impl Iterator<Item = &Series> + Clone {
        self.panels.iter().flat_map(|panel| &panel.series)
    }
}
