//! The key to a chart's series.

use std::collections::BTreeSet;

use super::{Chart, Pen, Style};
use crate::report::draw::{Anchor, Drawing, Point, Shape, Text, text};

const SAMPLE_WIDTH: f64 = 34.0;
const ROW_HEIGHT: f64 = 17.0;
const GAP: f64 = 8.0;

pub struct Entry<'a> {
    pub label: &'a str,
    pen: Pen,
    style: Style,
}

impl Chart {
    /// One for each label, whichever panels it is in.
    pub fn entries(&self) -> Vec<Entry<'_>> {
        let mut seen = BTreeSet::new();
        self.series()
            .filter(|series| !series.label.is_empty() && seen.insert(&series.label))
            .map(|series| Entry {
                label: &series.label,
                pen: series.pen,
                style: series.style,
            })
            .collect()
    }
}

impl Entry<'_> {
    /// A short piece of its series.
    pub fn sample(&self) -> Drawing {
        let mut drawing = Drawing::new(SAMPLE_WIDTH, ROW_HEIGHT);
        let at = |share: f64| Point::new(share * SAMPLE_WIDTH, ROW_HEIGHT / 2.0);

        if matches!(self.style, Style::Line | Style::Joined | Style::Level) {
            drawing.add(Shape::line([at(0.0), at(1.0)], self.pen.stroke()));
        }
        match self.style {
            Style::Level => {}
            Style::Line if !self.pen.has_symbol() => {}
            Style::Rings => drawing.add(self.pen.ring(at(0.5))),
            Style::Bars => drawing.add(Shape::block(at(0.5), GAP, GAP, self.pen.colour)),
            _ => drawing.add(self.pen.symbol(at(0.5), false)),
        }
        drawing
    }
}

/// The entries in rows, for a file. A page makes buttons of them instead.
pub fn legend(entries: &[Entry], width: f64) -> Drawing {
    let mut drawing = Drawing::new(width, 0.0);
    let mut corner = Point::new(GAP, 0.0);

    for entry in entries {
        let lines = text::wrap(entry.label, text::SIZE, width - SAMPLE_WIDTH - 3.0 * GAP, 3);
        let needed = SAMPLE_WIDTH + text::widest(&lines, text::SIZE) + 2.0 * GAP;
        if corner.x + needed > width && corner.x > GAP {
            corner = Point::new(GAP, drawing.height);
        }

        drawing.add(Shape::Inset {
            corner,
            drawing: entry.sample(),
        });
        let mut at = Point::new(
            corner.x + SAMPLE_WIDTH + GAP / 2.0,
            corner.y + ROW_HEIGHT / 2.0,
        );
        for line in lines {
            drawing.add(Text::new(at, line, Anchor::Start));
            drawing.height = drawing.height.max(at.y + ROW_HEIGHT / 2.0);
            at.y += ROW_HEIGHT;
        }
        corner.x += needed;
    }
    drawing
}
