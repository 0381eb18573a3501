//! Charts and drawings as plain data, and their rendering to SVG and PNG.

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, anyhow};
use laglab_node::Mode;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::analysis::stats::Estimate;
use crate::store::{replace, write_file};
use crate::text::clipped;
use crate::text::printable;
use crate::units::short;

pub type Colour = RGBColor;
pub const INK: Colour = RGBColor(40, 40, 40);
pub const FAINT: Colour = RGBColor(205, 205, 205);
pub const WIDTH: u32 = 640;
/// PNGs have this many pixels to each of the SVG's, which is enough for print.
const PNG_SCALE: u32 = 2;
pub const COLOUR_COUNT: usize = 8;
/// Okabe and Ito's, which colour-blind readers can tell apart.
const COLOURS: [Colour; COLOUR_COUNT] = [
    RGBColor(213, 94, 0),
    RGBColor(0, 114, 178),
    RGBColor(0, 158, 115),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(204, 121, 167),
    RGBColor(90, 90, 90),
    RGBColor(150, 140, 20),
];

pub fn colour(index: usize) -> Colour {
    COLOURS[index % COLOURS.len()]
}

pub fn colour_of(mode: Option<Mode>, otherwise: usize) -> Colour {
    colour(
        Mode::ALL
            .iter()
            .position(|&known| Some(known) == mode)
            .unwrap_or(otherwise + 1),
    )
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Line,
    /// A line with a dot and an error bar at each point.
    Joined,
    Dots,
    Rings,
    /// Each point starts a bar that runs to the next.
    Bars,
}

pub struct Series {
    pub label: String,
    pub colour: Colour,
    pub style: Style,
    /// x, y and half the 95% interval. A line breaks where y is NaN.
    pub points: Vec<(f64, f64, f64)>,
}

impl Series {
    pub fn new(
        label: impl Into<String>,
        colour: Colour,
        style: Style,
        points: impl IntoIterator<Item = (f64, f64)>,
    ) -> Self {
        Self {
            label: label.into(),
            colour,
            style,
            points: points.into_iter().map(|(x, y)| (x, y, 0.0)).collect(),
        }
    }

    pub fn estimates(
        label: impl Into<String>,
        colour: Colour,
        points: impl IntoIterator<Item = (f64, Estimate)>,
    ) -> Self {
        let mut points: Vec<_> = points
            .into_iter()
            .map(|(x, it)| (x, it.mean, it.half_width().unwrap_or(0.0)))
            .collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        Self {
            label: label.into(),
            colour,
            style: Style::Joined,
            points,
        }
    }
}

#[derive(Default)]
pub struct Chart {
    pub x_label: String,
    pub y_label: String,
    pub series: Vec<Series>,
    /// Upright lines.
    pub marks: Vec<(f64, Colour)>,
    /// Dashed upright lines, each with its number above it.
    pub events: Vec<(f64, u32)>,
    pub notes: Vec<(f64, f64, String)>,
    /// Names for x = 0, 1, 2 and so on, in place of numbers.
    pub categories: Vec<String>,
    pub x_range: Option<(f64, f64)>,
}

impl Chart {
    pub fn new(
        x_label: impl Into<String>,
        y_label: impl Into<String>,
        series: Vec<Series>,
    ) -> Self {
        Self {
            x_label: x_label.into(),
            y_label: y_label.into(),
            series,
            ..Self::default()
        }
    }
}

/// In pixels of the SVG.
pub enum Shape {
    Line(Vec<(f64, f64)>, Colour, u32),
    Dot((f64, f64), u32, Colour),
    Block((f64, f64), (f64, f64), Colour),
    Text((f64, f64), String, HPos, u32, Colour),
}

pub enum Content {
    Chart(Chart),
    /// With its height.
    Drawing(Vec<Shape>, u32),
}

pub struct Figure {
    /// Its files' name.
    pub name: String,
    pub title: String,
    pub caption: String,
    pub content: Content,
}

type Drawn<B> = Result<(), DrawingAreaErrorKind<<B as DrawingBackend>::ErrorType>>;

impl Figure {
    pub fn chart(
        name: impl Into<String>,
        title: impl Into<String>,
        caption: impl Into<String>,
        chart: Chart,
    ) -> Self {
        Self {
            name: name.into(),
            title: title.into(),
            caption: caption.into(),
            content: Content::Chart(chart),
        }
    }

    fn height(&self) -> u32 {
        if let Content::Drawing(_, height) = self.content {
            height
        } else {
            400
        }
    }

    pub fn svg(&self) -> Result<String> {
        let mut svg = String::new();
        self.draw(
            SVGBackend::with_string(&mut svg, (WIDTH, self.height())).into_drawing_area(),
            1,
        )
        .map_err(|error| anyhow!("cannot draw {}: {error}", self.name))?;
        // The text was measured in this font.
        Ok(svg.replace(
            "font-family=\"sans-serif\"",
            "font-family=\"DejaVu Sans, Verdana, sans-serif\"",
        ))
    }

    /// Writes both forms into `folder`, and returns the SVG.
    pub fn save(&self, folder: &Path) -> Result<String> {
        let svg = self.svg()?;
        write_file(&folder.join(format!("{}.svg", self.name)), &svg)?;
        let size = (WIDTH * PNG_SCALE, self.height() * PNG_SCALE);
        replace(&folder.join(format!("{}.png", self.name)), |path| {
            Ok(self.draw(
                BitMapBackend::new(path, size).into_drawing_area(),
                PNG_SCALE,
            )?)
        })?;
        Ok(svg)
    }

    fn draw<B: DrawingBackend>(&self, area: DrawingArea<B, Shift>, scale: u32) -> Drawn<B> {
        static FONT: std::sync::Once = std::sync::Once::new();
        FONT.call_once(|| {
            _ = plotters::style::register_font(
                "sans-serif",
                FontStyle::Normal,
                dejavu::sans::regular(),
            )
        });
        area.fill(&WHITE)?;
        let pen = Pen { area: &area, scale };
        pen.shape(&Shape::Text(
            (14.0, 18.0),
            clipped(&self.title, 68),
            HPos::Left,
            19,
            INK,
        ))?;
        match &self.content {
            Content::Chart(chart) => pen.chart(chart)?,
            Content::Drawing(shapes, _) => shapes.iter().try_for_each(|shape| pen.shape(shape))?,
        }
        area.present()
    }
}

struct Pen<'a, B: DrawingBackend> {
    area: &'a DrawingArea<B, Shift>,
    scale: u32,
}

impl<B: DrawingBackend> Pen<'_, B> {
    fn font(&self, size: u32, colour: &Colour) -> TextStyle<'static> {
        // plotters' bitmap text comes out smaller than its SVG text of the same size.
        let size = f64::from(size * self.scale) * if self.scale > 1 { 0.94 } else { 1.0 };
        ("sans-serif", size).into_font().color(colour)
    }

    fn shape(&self, shape: &Shape) -> Drawn<B> {
        let at = |(x, y): (f64, f64)| {
            (
                (x * f64::from(self.scale)).round() as i32,
                (y * f64::from(self.scale)).round() as i32,
            )
        };
        match shape {
            Shape::Line(points, colour, width) => points.windows(2).try_for_each(|ends| {
                self.area.draw(&PathElement::new(
                    [at(ends[0]), at(ends[1])],
                    colour.stroke_width(width * self.scale),
                ))
            }),
            Shape::Dot(centre, radius, colour) => self.area.draw(&Circle::new(
                at(*centre),
                radius * self.scale,
                colour.filled(),
            )),
            Shape::Block(from, to, colour) => self
                .area
                .draw(&Rectangle::new([at(*from), at(*to)], colour.filled())),
            Shape::Text(place, text, side, size, colour) => self.area.draw_text(
                &printable(text),
                &self.font(*size, colour).pos(Pos::new(*side, VPos::Center)),
                at(*place),
            ),
        }
    }

    /// Draws the key above the chart, where it hides nothing, and returns the height that it took.
    fn legend(&self, chart: &Chart) -> Result<u32, DrawingAreaErrorKind<B::ErrorType>> {
        let (mut x, mut y) = (16.0, 44.0);
        for series in chart
            .series
            .iter()
            .filter(|series| !series.label.is_empty())
        {
            let label = clipped(&series.label, 60);
            let width = 34.0 + label.chars().count() as f64 * 7.0;
            if x + width > f64::from(WIDTH) && x > 16.0 {
                (x, y) = (16.0, y + 17.0);
            }
            self.shape(&Shape::Block(
                (x, y - 5.0),
                (x + 12.0, y + 5.0),
                series.colour,
            ))?;
            self.shape(&Shape::Text((x + 17.0, y), label, HPos::Left, 15, INK))?;
            x += width;
        }
        let room_for_events = if chart.events.is_empty() { 0 } else { 12 };
        Ok(y as u32 + 16 + room_for_events)
    }

    fn chart<'a>(&self, chart: &'a Chart) -> Drawn<B> {
        let (s, top) = (self.scale, self.legend(chart)?);
        let points = || {
            chart
                .series
                .iter()
                .flat_map(|series| &series.points)
                .filter(|point| point.1.is_finite())
        };
        let span = |values: &mut dyn Iterator<Item = f64>| {
            values
                .fold(None, |span: Option<(f64, f64)>, v| {
                    Some(span.map_or((v, v), |(low, high)| (low.min(v), high.max(v))))
                })
                .unwrap_or((0.0, 1.0))
        };
        let (x_low, x_high) = span(&mut points().map(|point| point.0));
        let pad = if !chart.categories.is_empty() {
            0.5
        } else if x_high > x_low {
            (x_high - x_low) * 0.04
        } else {
            x_high.abs().max(1.0) * 0.1
        };
        let (x_low, x_high) = chart.x_range.unwrap_or((
            x_low - pad,
            x_high + pad * if chart.notes.is_empty() { 1.0 } else { 4.0 },
        ));
        let y_low = span(&mut points().map(|point| {
            if point.1 < 0.0 {
                point.1 - point.2
            } else {
                0.0
            }
        }))
        .0 * 1.05;
        let y_high = span(&mut points().map(|point| point.1 + point.2))
            .1
            .max(0.0);
        let y_high = if y_high > y_low {
            y_high + (y_high - y_low) * 0.06
        } else {
            1.0
        };
        let y_low = y_low - (y_high - y_low) * 0.015;
        let mut builder = ChartBuilder::on(self.area);
        builder
            .margin_top(top * s)
            .margin_right(22 * s)
            .margin_left(6 * s)
            .margin_bottom(6 * s)
            .x_label_area_size(44 * s)
            .y_label_area_size(66 * s);
        let mut plot = builder.build_cartesian_2d(x_low..x_high, y_low..y_high)?;
        let number = |value: &f64| {
            if value.abs() >= 1e6 {
                format!("{value:.1e}")
            } else {
                short((value * 1e9).round() / 1e9)
            }
        };
        let room = 76 / chart.categories.len().max(1);
        let category = |x: &f64| {
            chart
                .categories
                .get(x.round() as usize)
                .filter(|_| (x - x.round()).abs() < 1e-6 && *x > -0.1)
                .map(|name| clipped(name, room))
        };
        let x_counts = x_high - x_low > 1.0 && points().all(|point| point.0.fract() == 0.0);
        let x_text = |x: &f64| match chart.categories.is_empty() {
            true if x_counts && (x - x.round()).abs() > 1e-6 => String::new(),
            true => number(x),
            false => category(x).unwrap_or_default(),
        };
        plot.configure_mesh()
            .max_light_lines(0)
            .bold_line_style(RGBColor(232, 232, 232).stroke_width(s))
            .axis_style(RGBColor(120, 120, 120).stroke_width(s))
            .x_labels(chart.categories.len().clamp(9, 15) + 1)
            .y_labels(7)
            .x_label_formatter(&x_text)
            .y_label_formatter(&number)
            .label_style(self.font(15, &INK))
            .x_desc(clipped(&chart.x_label, 70))
            .y_desc(clipped(&chart.y_label, 44))
            .draw()?;
        let marks = chart
            .marks
            .iter()
            .filter(|mark| (x_low..=x_high).contains(&mark.0));
        plot.draw_series(marks.map(|&(x, colour)| {
            PathElement::new([(x, y_low), (x, y_high)], colour.mix(0.45).stroke_width(s))
        }))?;
        for &(x, number) in &chart.events {
            let stroke = INK.mix(0.7).stroke_width(s);
            plot.draw_series(DashedLineSeries::new(
                [(x, y_low), (x, y_high)],
                4 * s,
                4 * s,
                stroke,
            ))?;
            let font = self
                .font(13, &INK)
                .pos(Pos::new(HPos::Center, VPos::Bottom));
            plot.draw_series([EmptyElement::at((x, y_high))
                + Text::new(number.to_string(), (0, -2 * s as i32), font)])?;
        }
        for (
            index,
            Series {
                colour,
                style,
                points,
                ..
            },
        ) in chart.series.iter().enumerate()
        {
            let finite = || points.iter().copied().filter(|point| point.1.is_finite());
            if matches!(style, Style::Line | Style::Joined) {
                // The first is wider, so that it still shows where a later line lies exactly on it.
                let stroke = colour.stroke_width(
                    s * if index == 0 && chart.series.len() > 1 {
                        3
                    } else {
                        2
                    },
                );
                let runs = points.split(|point| point.1.is_nan()).map(|run| {
                    run.iter()
                        .map(|point| (point.0, point.1))
                        .collect::<Vec<_>>()
                });
                plot.draw_series(
                    runs.filter(|run| run.len() > 1)
                        .map(|run| PathElement::new(run, stroke)),
                )?;
            }
            if matches!(style, Style::Joined | Style::Dots | Style::Rings) {
                let bar = |(x, y, half): (f64, f64, f64)| {
                    ErrorBar::new_vertical(
                        x,
                        (y - half).max(y_low),
                        y,
                        y + half,
                        colour.stroke_width(s),
                        7 * s,
                    )
                };
                plot.draw_series(finite().filter(|point| point.2 > 0.0).map(bar))?;
                let (radius, fill) = if *style == Style::Rings {
                    (6, colour.stroke_width(2 * s))
                } else {
                    (4, colour.filled())
                };
                plot.draw_series(finite().map(|(x, y, _)| Circle::new((x, y), radius * s, fill)))?;
            }
            if *style == Style::Bars {
                // Side by side within a bin, so that no series hides another.
                let count = chart.series.len() as f64;
                let bar = |ends: &[(f64, f64, f64)]| {
                    let edge = |place: f64| ends[0].0 + (ends[1].0 - ends[0].0) * place / count;
                    Rectangle::new(
                        [
                            (edge(index as f64), 0.0),
                            (edge(index as f64 + 1.0), ends[0].1),
                        ],
                        colour.filled(),
                    )
                };
                plot.draw_series(points.windows(2).filter(|ends| ends[0].1 > 0.0).map(bar))?;
            }
        }
        let place =
            |(x, y, text): &'a (f64, f64, String)| (plot.backend_coord(&(*x, *y)), text.as_str());
        self.notes(chart.notes.iter().map(place))
    }

    /// Writes each beside its point, on the first side where it covers no earlier one.
    fn notes<'a>(&self, notes: impl Iterator<Item = ((i32, i32), &'a str)>) -> Drawn<B> {
        const HEIGHT: i32 = 13;
        const GAP: i32 = 7;
        let scale = self.scale as i32;
        let font = self.font(HEIGHT as u32, &INK);
        let mut taken = Vec::<[Range<i32>; 2]>::new();

        for ((x, y), text) in notes {
            let text = printable(text);
            let width = self.area.estimate_text_size(&text, &font)?.0 as i32;
            let area_at = |row: i32| {
                let top = y + row * HEIGHT * scale;
                [
                    x + GAP * scale..x + GAP * scale + width,
                    top..top + HEIGHT * scale,
                ]
            };
            let meet = |one: &Range<i32>, other: &Range<i32>| {
                one.start < other.end && other.start < one.end
            };
            let is_free = |area: &[Range<i32>; 2]| {
                !taken
                    .iter()
                    .any(|it| meet(&it[0], &area[0]) && meet(&it[1], &area[1]))
            };

            let area = [-1, 0, -2, 1]
                .map(area_at)
                .into_iter()
                .find(is_free)
                .unwrap_or(area_at(-1));
            self.area
                .draw_text(&text, &font, (area[0].start, area[1].start))?;
            taken.push(area);
        }
        Ok(())
    }
}
