//! Means with their intervals: against a factor, by combination, or by host, flow or link.

use super::facets::{Curve, Facet, Facets, SeriesOf, spread};
use crate::analysis::Summary;
use crate::analysis::factor::Factor;
use crate::analysis::quantity::Quantity;
use crate::report::chart::{Axis, Chart, Datum, Panel, Pen, Scale, Series, Style};
use crate::report::figure::Figure;
use crate::text::capitalised;
use crate::units::counted;

/// A chart has at most this many rows of categories.
pub const MOST_CATEGORIES: usize = 40;

/// A chart, with a sentence on anything that it leaves out.
pub struct Means {
    pub chart: Chart,
    omission: String,
}

/// The axis of one metric, whichever subjects it is of.
pub fn axis_of(quantities: &[Quantity]) -> Axis {
    match quantities {
        [only] => Axis::new(only.name(), only.unit),
        _ => Axis::new(&quantities[0].words, quantities[0].unit),
    }
}

fn datum(summary: &Summary, quantity: &Quantity, combination: usize, x: f64) -> Option<Datum> {
    let group = &summary.combinations[combination];
    Some(Datum::of_estimate(
        x,
        quantity.estimate(group)?,
        group.valid,
    ))
}

fn too_many(shown: usize, all: usize, things: &str) -> String {
    match shown < all {
        true => format!(" It shows {shown} of {all} {things}; the summary tables have all."),
        false => String::new(),
    }
}

impl Means {
    /// Several quantities get a series each, and must be in one unit.
    pub fn against(
        summary: &Summary,
        quantities: &[Quantity],
        x: usize,
        by: Option<usize>,
    ) -> Self {
        let series_of = match quantities {
            [_] => by.map_or(SeriesOf::Combinations, SeriesOf::Factor),
            _ => SeriesOf::Subjects,
        };
        let facets = Facets::new(summary, Some(x), series_of);
        let shown = &quantities[..quantities.len().min(Pen::COUNT)];
        let line = Line::new(summary, x);

        let panel = |facet: &Facet| {
            let mut series = Vec::new();
            for curve in &facet.curves {
                for (place, quantity) in shown.iter().enumerate() {
                    let mut own = line.series(quantity, curve);
                    if series_of == SeriesOf::Subjects {
                        own.pen = Pen::nth(place);
                        own.label = match quantity.subject.is_empty() {
                            true => quantity.name(),
                            false => quantity.subject.clone(),
                        };
                    }
                    series.push(own);
                }
            }
            Panel::new(&facet.heading, series)
        };

        let omissions = [
            facets.omission("summary.csv"),
            too_many(shown.len(), quantities.len(), "series"),
            too_many(line.levels.len(), line.factor.levels.len(), "values"),
        ];
        Self {
            chart: Chart::new(
                line.axis(),
                axis_of(quantities),
                facets.panels.iter().map(panel),
            ),
            omission: omissions.concat(),
        }
    }

    /// A row for each combination.
    pub fn by_combination(summary: &Summary, quantity: &Quantity) -> Self {
        let count = summary.combinations.len().min(MOST_CATEGORIES);
        let names = Vec::from_iter((0..count).map(|it| summary.name_of(it)));
        let series = |place: usize| {
            let pen = summary.combinations[place]
                .mode
                .map_or(Pen::ALONE, Pen::of_mode);
            Series::new(
                "",
                pen,
                Style::Dots,
                datum(summary, quantity, place, place as f64),
            )
        };

        let x = Axis::default().scaled(Scale::Categories(names));
        let y = axis_of(std::slice::from_ref(quantity));
        Self {
            chart: Chart::new(x, y, [Panel::new("", (0..count).map(series))]),
            omission: too_many(count, summary.combinations.len(), "combinations"),
        }
    }

    /// A row for each of these quantities, which are one metric of several subjects.
    pub fn by_subject(summary: &Summary, quantities: &[Quantity], by: Option<usize>) -> Self {
        let facets = Facets::new(
            summary,
            None,
            by.map_or(SeriesOf::Combinations, SeriesOf::Factor),
        );
        let shown = &quantities[..quantities.len().min(MOST_CATEGORIES)];

        let series = |curve: &Curve| {
            let combination = summary.design.find(&curve.levels)?;
            let places = shown.iter().zip(0..);
            let points = places.filter_map(|(it, x)| datum(summary, it, combination, f64::from(x)));
            Some(Series::new(&curve.label, curve.pen, Style::Dots, points))
        };
        let panel = |it: &Facet| Panel::new(&it.heading, it.curves.iter().filter_map(series));

        let names = shown.iter().map(|it| it.subject.clone()).collect();
        let x = Axis::default().scaled(Scale::Categories(names));
        let y = Axis::new(&quantities[0].words, quantities[0].unit);
        Self {
            chart: Chart::new(x, y, facets.panels.iter().map(panel)),
            omission: facets.omission("summary.json")
                + &too_many(shown.len(), quantities.len(), "rows"),
        }
    }

    pub fn figure(self, summary: &Summary, name: String, title: String) -> Option<Figure> {
        let mut caption = how_measured(summary);
        let is_partial = |series: &Series| series.points.iter().any(|it| it.only_in.is_some());
        if self.chart.series().any(is_partial) {
            caption += " A hollow symbol is the mean of only those trials that have the figure.";
        }
        if self.chart.series().any(|it| it.style == Style::Level) {
            caption += &format!(
                " A line without symbols is of a mode on which the {} has no effect.",
                self.chart.x.name
            );
        }
        Figure::chart(name, title, caption + &self.omission, self.chart)
    }
}

/// As `Mean latency` or `rtt_ms`.
pub fn title_of(quantities: &[Quantity]) -> String {
    let name = axis_of(quantities).name;
    if quantities[0].is_own {
        name
    } else {
        capitalised(&name)
    }
}

pub fn how_measured(summary: &Summary) -> String {
    let valid = || {
        summary
            .combinations
            .iter()
            .map(|it| it.valid)
            .filter(|&it| it > 0)
    };
    let fewest = valid().min().unwrap_or(0);
    let most = valid().max().unwrap_or(0);

    match most {
        ..=1 => "Each point is one trial.".into(),
        _ if fewest == most => format!(
            "Each point is the mean of {}, with its 95% interval.",
            counted(most, "trial")
        ),
        _ => format!(
            "Each point is the mean of {fewest} to {most} valid trials, with its 95% interval."
        ),
    }
}

/// The points along one factor.
struct Line<'a> {
    summary: &'a Summary,
    x: usize,
    factor: &'a Factor,
    /// Those that are drawn.
    levels: Vec<usize>,
}

impl<'a> Line<'a> {
    fn new(summary: &'a Summary, x: usize) -> Self {
        let factor = &summary.design.factors[x];
        let mut levels = Vec::from_iter(0..factor.levels.len());
        if factor.numbers.is_none() {
            levels = spread(&levels, MOST_CATEGORIES).copied().collect();
        }
        Self {
            summary,
            x,
            factor,
            levels,
        }
    }

    fn axis(&self) -> Axis {
        let names = self.levels.iter().map(|&it| self.factor.levels[it].clone());
        match &self.factor.numbers {
            Some(numbers) => Axis::new(&self.factor.name, &numbers.unit),
            None => Axis::new(&self.factor.name, "").scaled(Scale::Categories(names.collect())),
        }
    }

    fn series(&self, quantity: &Quantity, curve: &Curve) -> Series {
        let design = &self.summary.design;
        let numbers = self.factor.numbers.as_ref();

        let mut points = Vec::new();
        for member in design.along(self.x, &curve.levels) {
            let Ok(place) = self.levels.binary_search(&member.level) else {
                continue;
            };
            let x = numbers.map_or(place as f64, |it| it.values[member.level]);
            // A line is not drawn across a value that has no figure.
            let missing = Datum::new(x, f64::NAN);
            points.push(datum(self.summary, quantity, member.combination, x).unwrap_or(missing));
        }

        let style = match numbers {
            None => Style::Dots,
            Some(_) if design.reads(&curve.levels, self.x) => Style::Joined,
            Some(_) => Style::Level,
        };
        if style == Style::Level {
            points.truncate(1);
        }
        Series::new(&curve.label, curve.pen, style, points)
    }
}
