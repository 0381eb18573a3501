//! Draws the series of one panel.

use std::collections::BTreeMap;

use super::{Datum, Panel, Pen, Plotter, Scale, Series, Style};
use crate::report::draw::{Anchor, Colour, Drawing, Point, Shape, Stroke, Text, Tip, text};
use crate::units::round;

/// Between two series' dots in one category.
pub(super) const DOT_SPACING: f64 = 9.0;

/// Between two symbols along a line, in pixels.
const SYMBOL_SPACING: f64 = 84.0;
const WHISKER: f64 = 3.0;
pub const TICK_HEIGHT: f64 = 5.0;
/// Of the points of a line that lie closer than this, only one has a tip.
const TIP_SPACING: f64 = 2.0;
const NOTE_GAP: f64 = 7.0;

/// The most dots that stand in one category.
pub fn dots_abreast(panel: &Panel) -> usize {
    let mut counts = BTreeMap::new();
    for datum in panel.series.iter().flat_map(Series::known) {
        *counts.entry(datum.x as i64).or_default() += 1;
    }
    counts.into_values().max().unwrap_or(1)
}

pub fn draw_all(plotter: &Plotter, panel: &Panel, drawing: &mut Drawing) {
    let has_categories = matches!(plotter.chart.x.scale, Scale::Categories(_));
    let is_crowded = has_categories && dots_abreast(panel) > 1;
    let mut notes = Notes::default();
    let mut rows_of_ticks = 0;

    // Rings and the background would hide what they are drawn over.
    let mut order = Vec::from_iter(panel.series.iter().enumerate());
    order.sort_by_key(|(_, it)| it.style != Style::Rings && it.pen != Pen::BACKGROUND);

    for (place, series) in order {
        let from_middle = place as f64 - (panel.series.len() - 1) as f64 / 2.0;
        let mut sketch = Sketch {
            plotter,
            series,
            place,
            count: panel.series.len(),
            shift: if is_crowded {
                from_middle * DOT_SPACING
            } else {
                0.0
            },
            shapes: Vec::new(),
            tips: Vec::new(),
        };
        sketch.draw();
        sketch.draw_ticks(rows_of_ticks);
        rows_of_ticks += usize::from(!series.ticks.is_empty());
        sketch.write_notes(&mut notes);

        drawing.add(Shape::Series {
            label: series.label.clone(),
            shapes: sketch.shapes,
            tips: sketch.tips,
        });
    }
}

/// One series as it is being drawn.
struct Sketch<'a> {
    plotter: &'a Plotter<'a>,
    series: &'a Series,
    /// Among the panel's series.
    place: usize,
    count: usize,
    /// From the middle of its category, in pixels.
    shift: f64,
    shapes: Vec<Shape>,
    tips: Vec<Tip>,
}

impl Sketch<'_> {
    fn at(&self, x: f64, y: f64) -> Point {
        self.beside(self.plotter.place(x, y), self.shift)
    }

    /// Moves a point along the x axis, whichever way that runs.
    fn beside(&self, point: Point, pixels: f64) -> Point {
        match self.plotter.is_sideways {
            true => Point::new(point.x, point.y + pixels),
            false => Point::new(point.x + pixels, point.y),
        }
    }

    fn draw(&mut self) {
        match self.series.style {
            Style::Line => {
                self.draw_line();
                self.draw_symbols_along_line();
            }
            Style::Joined => {
                self.draw_line();
                self.draw_dots();
            }
            Style::Dots | Style::Rings => self.draw_dots(),
            Style::Level => self.draw_level(),
            Style::Bars => self.draw_bars(),
        }
    }

    fn add_tip(&mut self, at: Point, x: Option<String>, datum: &Datum) {
        let mut text = self.plotter.chart.y.roughly(datum.y);
        if let Some(interval) = datum.interval.filter(|it| it.low < it.high) {
            text += &format!(
                " (95%: {} to {})",
                round(interval.low),
                round(interval.high)
            );
        }
        if let Some(only) = datum.only_in {
            text += &format!(", in {} of {} trials", only.with_figure, only.valid);
        }
        if let Some(x) = x {
            text = format!("{x}: {text}");
        }
        if !datum.note.is_empty() {
            text = format!("{}\n{text}", datum.note);
        }
        self.tips.push(Tip { at, text });
    }

    fn draw_line(&mut self) {
        let pen = self.series.pen;
        for run in self.series.points.split(|datum| !datum.y.is_finite()) {
            let points = Vec::from_iter(run.iter().map(|it| self.at(it.x, it.y)));
            match points.as_slice() {
                [] => {}
                &[lone] => self.shapes.push(Shape::dot(lone, 1.0, pen.colour)),
                _ => self.shapes.push(Shape::line(points, pen.stroke())),
            }
        }
    }

    /// Each series starts its symbols at another place, so that all show even where lines lie on one another.
    fn draw_symbols_along_line(&mut self) {
        let (series, x_axis) = (self.series, &self.plotter.chart.x);
        if !series.pen.has_symbol() && self.count > Pen::COUNT {
            return;
        }

        let mut to_next = SYMBOL_SPACING * (self.place as f64 + 0.5) / self.count as f64;
        let mut previous = None::<Point>;
        for datum in &series.points {
            let here = datum.y.is_finite().then(|| self.at(datum.x, datum.y));
            let from = std::mem::replace(&mut previous, here);
            let Some(here) = here else { continue };

            let is_apart = |tip: &Tip| tip.at.distance(here) >= TIP_SPACING;
            if self.tips.last().is_none_or(is_apart) {
                self.add_tip(here, Some(x_axis.roughly(datum.x)), datum);
            }

            let Some(from) = from.filter(|_| series.pen.has_symbol()) else {
                continue;
            };
            // A jagged line would be covered in symbols if its ups and downs counted in full.
            let length = (here.x - from.x).hypot((here.y - from.y) / 4.0);
            while to_next < length {
                let at = from.towards(here, to_next / length);
                self.shapes.push(series.pen.symbol(at, false));
                to_next += SYMBOL_SPACING;
            }
            to_next -= length;
        }
    }

    fn draw_dots(&mut self) {
        let (series, x_axis) = (self.series, &self.plotter.chart.x);
        let thin = Stroke::solid(series.pen.colour, 1.0);

        for datum in series.known() {
            if let Some(interval) = datum.interval.filter(|it| it.low < it.high) {
                let ends = [interval.low, interval.high].map(|y| self.at(datum.x, y));
                self.shapes.push(Shape::line(ends, thin));
                for end in ends {
                    let whisker = [-WHISKER, WHISKER].map(|by| self.beside(end, by));
                    self.shapes.push(Shape::line(whisker, thin));
                }
            }

            let at = self.at(datum.x, datum.y);
            self.shapes.push(match series.style {
                Style::Rings => series.pen.ring(at),
                _ => series.pen.symbol(at, datum.only_in.is_some()),
            });
            self.add_tip(at, Some(x_axis.roughly(datum.x)), datum);
        }
    }

    fn draw_level(&mut self) {
        let series = self.series;
        for datum in series.known() {
            let ends = [f64::NEG_INFINITY, f64::INFINITY].map(|x| self.at(x, datum.y));
            self.shapes.push(Shape::line(ends, series.pen.stroke()));
            self.add_tip(ends[0].towards(ends[1], 0.5), None, datum);
        }
    }

    fn draw_bars(&mut self) {
        let (series, x_axis) = (self.series, &self.plotter.chart.x);
        for [datum, next] in series.points.array_windows() {
            if datum.y <= 0.0 {
                continue;
            }
            let corner = self.at(datum.x, datum.y);
            let opposite = self.at(next.x, 0.0);
            self.shapes.push(Shape::Block {
                corner,
                opposite,
                colour: series.pen.colour,
                opacity: 1.0,
            });

            let bin = format!("{} to {}", round(datum.x), x_axis.roughly(next.x));
            let top = Point::new((corner.x + opposite.x) / 2.0, corner.y);
            self.add_tip(top, Some(bin), datum);
        }
    }

    /// Each series has a row of its own, from the frame upwards.
    fn draw_ticks(&mut self, row: usize) {
        let stroke = Stroke::solid(self.series.pen.colour, 1.5);
        let top = self.plotter.corner.y - (row + 1) as f64 * TICK_HEIGHT;

        for &x in &self.series.ticks {
            let across = self.plotter.place(x, 0.0).x;
            let ends = [top, top + TICK_HEIGHT].map(|y| Point::new(across, y));
            self.shapes.push(Shape::line(ends, stroke));
        }
    }

    fn write_notes(&mut self, notes: &mut Notes) {
        let series = self.series;
        for datum in series.known().filter(|datum| !datum.note.is_empty()) {
            let at = self.at(datum.x, datum.y);
            let note = notes.place(&datum.note, at, self.plotter);
            self.shapes.extend(note.map(Shape::from));
        }
    }
}

/// The room that notes have taken: each one's left end, and its width.
#[derive(Default)]
struct Notes(Vec<(Point, f64)>);

impl Notes {
    /// On the first side of its point where it covers no earlier note. If there is none, only its tip has it.
    fn place(&mut self, note: &str, point: Point, plotter: &Plotter) -> Option<Text> {
        let width = text::width(note, text::SMALL);
        let is_free = |start: &Point| {
            let is_inside = start.x >= plotter.corner.x
                && start.x + width <= plotter.opposite.x + NOTE_GAP
                && (plotter.corner.y..plotter.opposite.y - NOTE_GAP).contains(&start.y);
            let covers = |&(other, length): &(Point, f64)| {
                (other.y - start.y).abs() < text::SMALL
                    && other.x < start.x + width
                    && start.x < other.x + length
            };
            is_inside && !self.0.iter().any(covers)
        };

        let sides = [point.x + NOTE_GAP, point.x - NOTE_GAP - width];
        let rows = [point.y - NOTE_GAP, point.y + NOTE_GAP];
        let mut starts = sides
            .into_iter()
            .flat_map(|x| rows.map(|y| Point::new(x, y)));
        let start = starts.find(is_free)?;

        self.0.push((start, width));
        let text = Text::new(start, note, Anchor::Start);
        Some(text.sized(text::SMALL).coloured(Colour::Muted))
    }
}
