//! What tells one series from another. Dashes and symbols do so in grey too.

use laglab_node::Mode;

use crate::report::draw::{Colour, Point, SERIES_COLOURS, Shape, Stroke, Symbol};

const LINE_WIDTH: f64 = 1.7;
const SYMBOL_RADIUS: f64 = 3.2;

const DASHES: [Option<&str>; SERIES_COLOURS] = [
    None,
    Some("8 3"),
    Some("2 2.5"),
    Some("9 3 2 3"),
    Some("4.5 4.5"),
    Some("14 4"),
    Some("7 2.5 2 2.5 2 2.5"),
    Some("1.5 5"),
];
const SYMBOLS: [Symbol; SERIES_COLOURS] = [
    Symbol::Circle,
    Symbol::Square,
    Symbol::Triangle,
    Symbol::Diamond,
    Symbol::InvertedTriangle,
    Symbol::Cross,
    Symbol::Plus,
    Symbol::Star,
];

#[derive(Clone, Copy, PartialEq)]
pub struct Pen {
    pub colour: Colour,
    dashes: Option<&'static str>,
    symbol: Option<Symbol>,
}

impl Pen {
    /// This many can be told apart.
    pub const COUNT: usize = SERIES_COLOURS;
    /// For what is only there to compare with.
    pub const BACKGROUND: Self = Self {
        colour: Colour::Faint,
        dashes: None,
        symbol: None,
    };
    /// For a series that has none to be told from.
    pub const ALONE: Self = Self {
        colour: Colour::BLUE,
        ..Self::INK
    };
    pub const INK: Self = Self {
        colour: Colour::Ink,
        dashes: None,
        symbol: Some(Symbol::Circle),
    };

    pub fn nth(index: usize) -> Self {
        Self {
            colour: Colour::Series(index),
            dashes: DASHES[index % Self::COUNT],
            symbol: Some(SYMBOLS[index % Self::COUNT]),
        }
    }

    /// A mode looks the same in every report.
    pub fn of_mode(mode: Mode) -> Self {
        Self::nth(Mode::ALL.iter().take_while(|&&it| it != mode).count())
    }

    pub fn stroke(self) -> Stroke {
        Stroke {
            dashes: self.dashes,
            ..Stroke::solid(self.colour, LINE_WIDTH)
        }
    }

    pub fn symbol(self, at: Point, is_hollow: bool) -> Shape {
        Shape::Symbol {
            at,
            symbol: self.symbol.unwrap_or(Symbol::Circle),
            radius: SYMBOL_RADIUS,
            colour: self.colour,
            is_hollow,
        }
    }

    pub fn has_symbol(self) -> bool {
        self.symbol.is_some()
    }

    /// It is large enough to go round a symbol.
    pub fn ring(self, at: Point) -> Shape {
        Shape::Symbol {
            at,
            symbol: Symbol::Circle,
            radius: 2.0 * SYMBOL_RADIUS,
            colour: self.colour,
            is_hollow: true,
        }
    }
}
