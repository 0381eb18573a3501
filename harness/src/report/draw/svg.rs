//! Writes a drawing as SVG.

use std::f64::consts::TAU;
use std::fmt::Write;

use maud::{Html, html};

use super::{Anchor, Colour, Drawing, Point, Shape, Symbol, Text, Tip, text};
use crate::text::printable;

/// From the middle of a line of text down to its baseline, as a share of its size.
const BASELINE: f64 = 0.35;
const OUTLINE_WIDTH: f64 = 1.3;

/// Where an SVG is to be shown.
#[derive(Clone, Copy, PartialEq)]
pub enum Medium {
    /// It takes the page's colours, and has values to show under the pointer.
    Page,
    /// It stands alone, this many points wide.
    File { width_pt: f64 },
}

impl Medium {
    fn paint(self, colour: Colour) -> String {
        match self {
            Self::Page => colour.on_page(),
            Self::File { .. } => colour.on_paper(),
        }
    }
}

/// To a tenth of a pixel.
fn pixels(value: f64) -> f64 {
    (value * 10.0).round() / 10.0 + 0.0
}

impl Drawing {
    pub fn svg(&self, medium: Medium) -> Html {
        let view = format!("0 0 {} {}", pixels(self.width), pixels(self.height));
        let shapes = shapes(&self.shapes, medium);

        match medium {
            Medium::Page => html! { svg viewBox=(view) font-family=(text::FAMILY) { (shapes) } },
            Medium::File { width_pt } => html! {
                svg xmlns="http://www.w3.org/2000/svg" viewBox=(view) font-family=(text::FAMILY)
                    width={ (pixels(width_pt)) "pt" } height={ (pixels(width_pt * self.height / self.width)) "pt" } {
                    rect width="100%" height="100%" fill=(medium.paint(Colour::Paper)) {}
                    (shapes)
                }
            },
        }
    }
}

fn shapes(shapes: &[Shape], medium: Medium) -> Html {
    html! { @for it in shapes { (shape(it, medium)) } }
}

fn shape(shape: &Shape, medium: Medium) -> Html {
    match shape {
        Shape::Line { points, stroke } => html! {
            polyline points=(coordinates(points)) fill="none" stroke=(medium.paint(stroke.colour))
                stroke-width=(stroke.width) stroke-dasharray=[stroke.dashes] stroke-linejoin="round" {}
        },
        &Shape::Symbol {
            at,
            symbol,
            radius,
            colour,
            is_hollow,
        } => {
            let fill = medium.paint(if is_hollow { Colour::Paper } else { colour });
            let stroke = medium.paint(colour);
            match outline(symbol, at, radius) {
                Some(corners) => html! {
                    polygon points=(coordinates(&corners)) fill=(fill) stroke=(stroke) stroke-width=(OUTLINE_WIDTH) {}
                },
                None => html! {
                    circle cx=(pixels(at.x)) cy=(pixels(at.y)) r=(radius) fill=(fill) stroke=(stroke) stroke-width=(OUTLINE_WIDTH) {}
                },
            }
        }
        &Shape::Block {
            corner,
            opposite,
            colour,
            opacity,
        } => html! {
            rect x=(pixels(corner.x.min(opposite.x))) y=(pixels(corner.y.min(opposite.y)))
                width=(pixels((opposite.x - corner.x).abs())) height=(pixels((opposite.y - corner.y).abs()))
                fill=(medium.paint(colour)) fill-opacity=[(opacity < 1.0).then(|| format!("{opacity:.2}"))] {}
        },
        Shape::Text(it) => text(it, medium),
        Shape::Series {
            label,
            shapes: inner,
            tips,
        } => {
            let is_live = medium == Medium::Page;
            html! {
                g data-series=[is_live.then_some(label)] data-tips=[is_live.then(|| json(tips))] { (shapes(inner, medium)) }
            }
        }
        Shape::Inset { corner, drawing } => html! {
            g transform={ "translate(" (pixels(corner.x)) " " (pixels(corner.y)) ")" } { (shapes(&drawing.shapes, medium)) }
        },
    }
}

fn text(text: &Text, medium: Medium) -> Html {
    let x = pixels(text.at.x);
    let y = pixels(text.at.y);
    let anchor = match text.anchor {
        Anchor::Start => None,
        Anchor::Middle => Some("middle"),
        Anchor::End => Some("end"),
    };
    let turn = text.is_turned.then(|| format!("rotate(-90 {x} {y})"));

    html! {
        text x=(x) y=(pixels(y + BASELINE * text.size)) font-size=(text.size) text-anchor=[anchor]
            transform=[turn] fill=(medium.paint(text.colour)) { (printable(&text.text)) }
    }
}

fn coordinates(points: &[Point]) -> String {
    let mut text = String::new();
    for point in points {
        let _ = write!(text, "{},{} ", pixels(point.x), pixels(point.y));
    }
    text.pop();
    text
}

fn json(tips: &[Tip]) -> String {
    let tips = tips
        .iter()
        .map(|tip| serde_json::json!([pixels(tip.at.x), pixels(tip.at.y), tip.text]));
    serde_json::Value::from_iter(tips).to_string()
}

/// The corners of any symbol but a circle. Pointed ones reach further, so that all look about as large.
fn outline(symbol: Symbol, centre: Point, radius: f64) -> Option<Vec<Point>> {
    // The corners' distances repeat round the symbol, from a first one that is turned clockwise from the top.
    let corners = |count: usize, turn: f64, reaches: &[f64]| {
        let corner = |place: usize| {
            let angle = TAU * (turn + place as f64 / count as f64);
            let reach = radius * reaches[place % reaches.len()];
            Point::new(
                centre.x + reach * angle.sin(),
                centre.y - reach * angle.cos(),
            )
        };
        Some((0..count).map(corner).collect())
    };

    match symbol {
        Symbol::Circle => None,
        Symbol::Square => corners(4, 0.125, &[1.25]),
        Symbol::Diamond => corners(4, 0.0, &[1.3]),
        Symbol::Triangle => corners(3, 0.0, &[1.35]),
        Symbol::InvertedTriangle => corners(3, 0.5, &[1.35]),
        Symbol::Plus => corners(8, 0.0, &[1.5, 0.45]),
        Symbol::Cross => corners(8, 0.125, &[1.5, 0.45]),
        Symbol::Star => corners(10, 0.0, &[1.4, 0.6]),
    }
}
