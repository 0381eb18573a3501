//! Puts labels where they hide nothing, and leaves out those that find no room.

use super::WIDTH;
use crate::report::draw::{Anchor, Colour, Point, Shape, Text, text};

/// As a share of the font's size.
const LINE_HEIGHT: f64 = 1.18;
/// A label leaves at least this much of its link to be seen at each end.
const SHOWN_AT_ENDS: f64 = 14.0;

pub struct Line {
    pub text: String,
    pub size: f64,
    pub colour: Colour,
}

#[derive(Clone, Copy)]
struct Area {
    centre: Point,
    width: f64,
    height: f64,
}

impl Area {
    fn overlaps(self, other: Self) -> bool {
        (self.centre.x - other.centre.x).abs() < (self.width + other.width) / 2.0
            && (self.centre.y - other.centre.y).abs() < (self.height + other.height) / 2.0
    }

    fn holds(self, point: Point) -> bool {
        self.overlaps(square(point, 0.0))
    }
}

fn square(centre: Point, side: f64) -> Area {
    Area {
        centre,
        width: side,
        height: side,
    }
}

fn area_of(lines: &[Line], centre: Point) -> Area {
    let width = |line: &Line| text::width(&line.text, line.size);
    Area {
        centre,
        width: lines.iter().map(width).fold(0.0, f64::max) + 4.0,
        height: lines.iter().map(|line| line.size * LINE_HEIGHT).sum(),
    }
}

pub struct Labels {
    height: f64,
    taken: Vec<Area>,
    /// Points along the links, which a label would rather not cover.
    inked: Vec<Point>,
    pub shapes: Vec<Shape>,
    pub left_out: usize,
}

impl Labels {
    pub fn new(height: f64) -> Self {
        Self {
            height,
            taken: Vec::new(),
            inked: Vec::new(),
            shapes: Vec::new(),
            left_out: 0,
        }
    }

    pub fn keep_clear(&mut self, centre: Point, radius: f64) {
        self.taken.push(square(centre, 2.0 * radius));
    }

    pub fn avoid_line(&mut self, from: Point, to: Point) {
        let steps = (from.distance(to) / 5.0).ceil().max(1.0);
        let points = (0..=steps as u32).map(|step| from.towards(to, f64::from(step) / steps));
        self.inked.extend(points);
    }

    /// On whichever side of a dot is the clearest.
    pub fn add_beside(&mut self, dot: Point, radius: f64, lines: &[Line]) {
        let size = area_of(lines, dot);
        let across = radius + 2.0 + size.width / 2.0;
        let down = radius + 2.0 + size.height / 2.0;
        let sides = [
            (0, -1),
            (0, 1),
            (1, 0),
            (-1, 0),
            (1, -1),
            (-1, -1),
            (1, 1),
            (-1, 1),
        ];

        let at = |(x, y): (i32, i32)| Area {
            centre: Point::new(dot.x + f64::from(x) * across, dot.y + f64::from(y) * down),
            ..size
        };
        let free = sides.into_iter().map(at).filter(|&area| self.is_free(area));
        let clearest =
            free.min_by_key(|area| self.inked.iter().filter(|&&it| area.holds(it)).count());
        self.write(clearest, lines);
    }

    /// Over a link, near its middle, if enough of the link still shows.
    pub fn add_along(&mut self, from: Point, to: Point, lines: &[Line]) {
        let mut areas = [0.5, 0.38, 0.62]
            .into_iter()
            .map(|share| area_of(lines, from.towards(to, share)));
        let shown = (SHOWN_AT_ENDS / from.distance(to)).min(0.5);
        let ends = [shown, 1.0 - shown].map(|share| from.towards(to, share));
        let found =
            areas.find(|&area| self.is_free(area) && !ends.iter().any(|&end| area.holds(end)));

        if let Some(area) = found {
            self.shapes.push(Shape::block(
                area.centre,
                area.width,
                area.height,
                Colour::Paper,
            ));
        }
        self.write(found, lines);
    }

    fn is_free(&self, area: Area) -> bool {
        let is_on_page = area.centre.x >= area.width / 2.0
            && area.centre.x + area.width / 2.0 <= WIDTH
            && area.centre.y - area.height / 2.0 >= 0.0
            && area.centre.y + area.height / 2.0 <= self.height;
        is_on_page && !self.taken.iter().any(|&taken| taken.overlaps(area))
    }

    fn write(&mut self, area: Option<Area>, lines: &[Line]) {
        let Some(area) = area else {
            self.left_out += 1;
            return;
        };
        self.taken.push(area);

        let mut top = area.centre.y - area.height / 2.0;
        for line in lines {
            let height = line.size * LINE_HEIGHT;
            let middle = Point::new(area.centre.x, top + height / 2.0);
            let text = Text::new(middle, &line.text, Anchor::Middle);
            self.shapes
                .push(text.sized(line.size).coloured(line.colour).into());
            top += height;
        }
    }
}
