//! Lays out a chart's panels: their frames, axes and marks.

use super::ruler::{Extent, Ruler, Tick};
use super::{Axis, Chart, Panel, Scale, Style, series};
use crate::report::draw::{Anchor, Colour, Drawing, Point, Shape, Stroke, Text, text};

const LINE: f64 = text::SIZE * text::LINE_SPACING;
/// Between an axis and its labels, and round the drawing.
const GAP: f64 = 6.0;
const RIGHT_MARGIN: f64 = 16.0;
const MOST_LABEL_LINES: usize = 3;
/// Names of categories take at most this share of the width.
const NAMES_SHARE: f64 = 0.42;

const GRID: Stroke = Stroke::solid(Colour::Grid, 1.0);
const AXIS: Stroke = Stroke::solid(Colour::Muted, 1.0);

/// All panels of a chart have the same frame, so that they can be compared by eye.
pub struct Plotter<'a> {
    pub(super) chart: &'a Chart,
    width: f64,
    x: Ruler,
    y: Ruler,
    /// Categories whose names do not fit side by side run down the page.
    pub(super) is_sideways: bool,
    pub(super) corner: Point,
    pub(super) opposite: Point,
    side_title: Vec<String>,
}

impl<'a> Plotter<'a> {
    pub fn new(chart: &'a Chart, width: f64) -> Self {
        let x = Ruler::new(&chart.x, &extent_of_x(chart));
        let y = Ruler::new(&chart.y, &extent_of_y(chart));

        let mut plotter = Self {
            chart,
            width,
            x,
            y,
            is_sideways: false,
            corner: Point::default(),
            opposite: Point::default(),
            side_title: Vec::new(),
        };
        plotter.fit_upright();

        let slot = (plotter.opposite.x - plotter.corner.x) / plotter.x.ticks.len() as f64;
        if matches!(chart.x.scale, Scale::Categories(_)) && widest(&plotter.x.ticks) + GAP > slot {
            plotter.fit_sideways();
        }
        plotter
    }

    fn top(&self) -> f64 {
        let has_marks = self.chart.panels.iter().any(|it| !it.marks.is_empty());
        self.room_for_ticks() + if has_marks { LINE + GAP } else { GAP * 1.5 }
    }

    fn room_for_ticks(&self) -> f64 {
        let rows = |panel: &Panel| {
            panel
                .series
                .iter()
                .filter(|it| !it.ticks.is_empty())
                .count()
        };
        self.chart.panels.iter().map(rows).max().unwrap_or(0) as f64 * series::TICK_HEIGHT
    }

    fn fit_upright(&mut self) {
        let height = (self.width * self.chart.aspect).round();
        let title = title_of(&self.chart.y, &self.y);
        self.side_title = text::wrap(&title, text::SIZE, height + LINE, MOST_LABEL_LINES);

        let left = self.side_title.len() as f64 * LINE + widest(&self.y.ticks) + 2.5 * GAP;
        self.corner = Point::new(left, self.top());
        self.opposite = Point::new(self.width - RIGHT_MARGIN, self.top() + height);
    }

    fn fit_sideways(&mut self) {
        self.is_sideways = true;
        self.side_title.clear();

        let names = Vec::from_iter(self.x.ticks.iter().map(|tick| self.name_lines(tick)));
        let lines = names.iter().map(Vec::len).max().unwrap_or(1) as f64;
        let dots = self.chart.panels.iter().map(series::dots_abreast).max();
        let row = (lines * LINE).max(dots.unwrap_or(1) as f64 * series::DOT_SPACING) + 1.5 * GAP;

        let left = text::widest(names.iter().flatten(), text::SIZE) + 2.0 * GAP;
        let top = if self.chart.x.name.is_empty() {
            GAP
        } else {
            LINE + GAP
        };
        self.corner = Point::new(left, top);
        self.opposite = Point::new(self.width - RIGHT_MARGIN, top + row * names.len() as f64);
    }

    fn name_lines(&self, tick: &Tick) -> Vec<String> {
        text::wrap(
            &tick.text,
            text::SIZE,
            self.width * NAMES_SHARE,
            MOST_LABEL_LINES,
        )
    }

    /// Where these values lie in the drawing.
    pub(super) fn place(&self, x: f64, y: f64) -> Point {
        self.at_shares(self.x.share(x), self.y.share(y))
    }

    fn at_shares(&self, x: f64, y: f64) -> Point {
        let (across, down) = if self.is_sideways {
            (y, x)
        } else {
            (x, 1.0 - y)
        };
        Point::new(
            self.corner.x + across * (self.opposite.x - self.corner.x),
            self.corner.y + down * (self.opposite.y - self.corner.y),
        )
    }

    pub fn draw(&self, panel: &Panel) -> Drawing {
        let mut drawing = Drawing::new(self.width, 0.0);
        if let Some(from) = panel.measured_from.filter(|&from| from > 0.0) {
            drawing.add(Shape::Block {
                corner: self.corner,
                opposite: self.at_shares(self.x.share(from), 0.0),
                colour: Colour::Faint,
                opacity: 0.25,
            });
        }

        self.draw_side(&mut drawing);
        self.draw_foot(&mut drawing);
        self.draw_marks(panel, &mut drawing);
        series::draw_all(self, panel, &mut drawing);
        drawing
    }

    fn draw_side(&self, drawing: &mut Drawing) {
        let ruler = if self.is_sideways { &self.x } else { &self.y };
        for tick in &ruler.ticks {
            let share = ruler.share(tick.value);
            let (y, lines) = match self.is_sideways {
                true => (self.at_shares(share, 0.0).y, self.name_lines(tick)),
                false => (self.at_shares(0.0, share).y, vec![tick.text.clone()]),
            };
            let ends = [self.corner.x, self.opposite.x].map(|x| Point::new(x, y));
            drawing.add(Shape::line(ends, GRID));

            let first = y - (lines.len() as f64 - 1.0) * LINE / 2.0;
            for (place, line) in lines.into_iter().enumerate() {
                let at = Point::new(self.corner.x - GAP, first + place as f64 * LINE);
                drawing.add(Text::new(at, line, Anchor::End));
            }
        }

        let middle = (self.corner.y + self.opposite.y) / 2.0;
        for (place, line) in self.side_title.iter().enumerate() {
            let at = Point::new(GAP / 2.0 + (place as f64 + 0.5) * LINE, middle);
            drawing.add(Text::new(at, line, Anchor::Middle).turned());
        }
        if self.is_sideways {
            let name = text::fitted(&self.chart.x.name, text::SIZE, self.width - 2.0 * GAP);
            let at = Point::new(GAP, LINE / 2.0);
            drawing.add(Text::new(at, name, Anchor::Start).coloured(Colour::Muted));
        }
    }

    fn draw_foot(&self, drawing: &mut Drawing) {
        let (axis, ruler) = match self.is_sideways {
            true => (&self.chart.y, &self.y),
            false => (&self.chart.x, &self.x),
        };
        let (left, foot) = (self.corner.x, self.opposite.y);

        let mut free_from = 0.0;
        for tick in &ruler.ticks {
            let x = left + ruler.share(tick.value) * (self.opposite.x - left);
            let half = text::width(&tick.text, text::SIZE) / 2.0;
            if x - half < free_from || x + half > self.width {
                continue;
            }
            free_from = x + half + GAP;

            drawing.add(Shape::line(
                [Point::new(x, self.corner.y), Point::new(x, foot)],
                GRID,
            ));
            let at = Point::new(x, foot + GAP / 2.0 + LINE / 2.0);
            drawing.add(Text::new(at, &tick.text, Anchor::Middle));
        }
        drawing.add(Shape::line(
            [self.corner, Point::new(left, foot), self.opposite],
            AXIS,
        ));

        drawing.height = foot + GAP + LINE;
        let room = self.width - 2.0 * GAP;
        for line in text::wrap(&title_of(axis, ruler), text::SIZE, room, MOST_LABEL_LINES) {
            let rightmost = self.width - GAP - text::width(&line, text::SIZE) / 2.0;
            let middle = rightmost.min((left + self.opposite.x) / 2.0);
            let at = Point::new(middle, drawing.height + LINE / 2.0);
            drawing.add(Text::new(at, line, Anchor::Middle));
            drawing.height += LINE;
        }
        drawing.height += GAP / 2.0;
    }

    fn draw_marks(&self, panel: &Panel, drawing: &mut Drawing) {
        let mut free_from = 0.0;
        for mark in &panel.marks {
            let colour = if mark.is_alarm {
                Colour::ORANGE
            } else {
                Colour::Muted
            };
            let ends = [0.0, 1.0].map(|y| self.at_shares(self.x.share(mark.x), y));
            drawing.add(Shape::line(ends, Stroke::dashed(colour, 1.0)));

            let half = text::width(&mark.label, text::SMALL) / 2.0;
            let at = Point::new(
                ends[1].x.min(self.width - half),
                ends[1].y - self.room_for_ticks() - LINE / 2.0,
            );
            if at.x - half >= free_from {
                let label = Text::new(at, &mark.label, Anchor::Middle);
                drawing.add(label.sized(text::SMALL).coloured(colour));
                free_from = at.x + half + GAP / 2.0;
            }
        }
    }
}

fn widest(ticks: &[Tick]) -> f64 {
    text::widest(ticks.iter().map(|tick| &tick.text), text::SIZE)
}

fn title_of(axis: &Axis, ruler: &Ruler) -> String {
    let remark = if ruler.is_log { ", log scale" } else { "" };
    axis.label() + remark
}

fn extent_of_x(chart: &Chart) -> Extent {
    let placed = chart.series().filter(|it| it.style != Style::Level);
    Extent {
        values: placed.flat_map(|it| &it.points).map(|it| it.x).collect(),
        ..Extent::default()
    }
}

fn extent_of_y(chart: &Chart) -> Extent {
    let data = || chart.series().flat_map(|series| series.known());
    let intervals = data().filter_map(|datum| datum.interval);
    Extent {
        values: data().map(|datum| datum.y).collect(),
        ends: intervals.flat_map(|it| [it.low, it.high]).collect(),
        from_zero: true,
    }
}
