//! Drawings as plain shapes, from which every picture's SVG is made.

mod colour;
pub mod export;
mod svg;
pub mod text;

pub use laglab_node::Point;

pub use self::colour::{Colour, SERIES_COLOURS, style_sheet};
pub use self::svg::Medium;

/// In pixels, with y running down.
#[derive(Clone, Default)]
pub struct Drawing {
    pub width: f64,
    pub height: f64,
    pub shapes: Vec<Shape>,
}

#[derive(Clone)]
pub enum Shape {
    Line {
        points: Vec<Point>,
        stroke: Stroke,
    },
    Symbol {
        at: Point,
        symbol: Symbol,
        radius: f64,
        colour: Colour,
        is_hollow: bool,
    },
    Block {
        corner: Point,
        opposite: Point,
        colour: Colour,
        opacity: f64,
    },
    Text(Text),
    /// Shapes that a page can hide together, and what it says when the pointer is near them.
    Series {
        label: String,
        shapes: Vec<Shape>,
        tips: Vec<Tip>,
    },
    /// Another drawing, with its top left corner here.
    Inset {
        corner: Point,
        drawing: Drawing,
    },
}

#[derive(Clone, Copy)]
pub struct Stroke {
    pub colour: Colour,
    pub width: f64,
    /// As SVG's `stroke-dasharray`.
    pub dashes: Option<&'static str>,
}

impl Stroke {
    pub const fn solid(colour: Colour, width: f64) -> Self {
        Self {
            colour,
            width,
            dashes: None,
        }
    }

    pub const fn dashed(colour: Colour, width: f64) -> Self {
        Self {
            dashes: Some("4 3"),
            ..Self::solid(colour, width)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Symbol {
    Circle,
    Square,
    Triangle,
    Diamond,
    InvertedTriangle,
    Cross,
    Plus,
    Star,
}

#[derive(Clone)]
pub struct Text {
    /// At the middle of the line's height.
    pub at: Point,
    pub text: String,
    pub anchor: Anchor,
    pub size: f64,
    pub colour: Colour,
    /// Whether it reads from the bottom up.
    pub is_turned: bool,
}

#[derive(Clone, Copy)]
pub enum Anchor {
    Start,
    Middle,
    End,
}

#[derive(Clone)]
pub struct Tip {
    pub at: Point,
    pub text: String,
}

impl Text {
    pub fn new(at: Point, text: impl Into<String>, anchor: Anchor) -> Self {
        Self {
            at,
            text: text.into(),
            anchor,
            size: text::SIZE,
            colour: Colour::Ink,
            is_turned: false,
        }
    }

    pub fn sized(self, size: f64) -> Self {
        Self { size, ..self }
    }

    pub fn coloured(self, colour: Colour) -> Self {
        Self { colour, ..self }
    }

    pub fn turned(self) -> Self {
        Self {
            is_turned: true,
            ..self
        }
    }
}

impl From<Text> for Shape {
    fn from(text: Text) -> Self {
        Self::Text(text)
    }
}

impl Shape {
    pub fn line(points: impl Into<Vec<Point>>, stroke: Stroke) -> Self {
        Self::Line {
            points: points.into(),
            stroke,
        }
    }

    pub fn dot(at: Point, radius: f64, colour: Colour) -> Self {
        Self::Symbol {
            at,
            symbol: Symbol::Circle,
            radius,
            colour,
            is_hollow: false,
        }
    }

    /// A solid block around a point.
    pub fn block(centre: Point, width: f64, height: f64, colour: Colour) -> Self {
        Self::Block {
            corner: Point::new(centre.x - width / 2.0, centre.y - height / 2.0),
            opposite: Point::new(centre.x + width / 2.0, centre.y + height / 2.0),
            colour,
            opacity: 1.0,
        }
    }
}

impl Drawing {
    pub fn new(width: f64, height: f64) -> Self {
        Self {
            width,
            height,
            shapes: Vec::new(),
        }
    }

    pub fn add(&mut self, shape: impl Into<Shape>) {
        self.shapes.push(shape.into());
    }

    /// Grows downwards by drawings that stand side by side.
    pub fn append_row(&mut self, row: impl IntoIterator<Item = Self>) {
        let mut corner = Point::new(0.0, self.height);
        for drawing in row {
            let width = drawing.width;
            self.height = self.height.max(corner.y + drawing.height);
            self.add(Shape::Inset { corner, drawing });
            corner.x += width;
        }
    }

    /// Grows downwards by a paragraph.
    pub fn append_text(&mut self, words: &str, size: f64, colour: Colour) {
        const MARGIN: f64 = 8.0;

        for line in text::wrap(words, size, self.width - 2.0 * MARGIN, usize::MAX) {
            let height = size * text::LINE_SPACING;
            let at = Point::new(MARGIN, self.height + height / 2.0);
            self.add(
                Text::new(at, line, Anchor::Start)
                    .sized(size)
                    .coloured(colour),
            );
            self.height += height;
        }
    }
}
