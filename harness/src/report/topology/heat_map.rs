//! The latency of every pair of many hosts, as a grid.

use super::Edge;
use super::graph::WIDTH;
use crate::report::draw::{Anchor, Colour, Drawing, Point, Shape, Text, Tip, text};
use crate::units::round;

/// A side has at most this many cells. Beyond it, each is the mean of a block of pairs.
const MOST_CELLS: usize = 50;
const NAME_ROOM: f64 = 64.0;
const NAME_SIZE: f64 = 10.0;
const VALUE_SIZE: f64 = 9.5;
/// A cell this wide has its value in it.
const ROOMY_CELL: f64 = 20.0;
const GAP: f64 = 5.0;
const KEY_STEPS: u32 = 20;
const KEY_HEIGHT: f64 = 9.0;
/// Ink stays readable on the deepest shade.
const LIGHTEST: f64 = 0.06;
const DEEPEST: f64 = 0.7;

#[derive(Clone, Copy, Default)]
struct Cell {
    total_ms: f64,
    pairs: u32,
    is_relayed: bool,
}

struct Grid<'a> {
    hosts: &'a [String],
    /// How many hosts share a row.
    block: usize,
    rows: usize,
    corner: Point,
    cell_size: f64,
    darkest_ms: f64,
}

pub fn draw(hosts: &[String], edges: &[Edge], darkest_ms: f64) -> Drawing {
    let block = hosts.len().div_ceil(MOST_CELLS);
    let rows = hosts.len().div_ceil(block);
    let margin = text::widest(hosts, NAME_SIZE).min(NAME_ROOM) + 2.0 * GAP;
    let side = WIDTH - margin - 2.0 * GAP;
    let grid = Grid {
        hosts,
        block,
        rows,
        corner: Point::new(margin, margin),
        cell_size: side / rows as f64,
        darkest_ms,
    };

    let mut drawing = Drawing::new(WIDTH, margin + side);
    drawing.add(grid.cells(edges));
    grid.draw_names(&mut drawing);
    grid.append_key(&mut drawing, side);
    drawing
}

fn shade(corner: Point, opposite: Point, share: f64) -> Shape {
    Shape::Block {
        corner,
        opposite,
        colour: Colour::BLUE,
        opacity: LIGHTEST + (DEEPEST - LIGHTEST) * share.clamp(0.0, 1.0),
    }
}

impl Grid<'_> {
    fn at(&self, row: f64, column: f64) -> Point {
        Point::new(
            self.corner.x + column * self.cell_size,
            self.corner.y + row * self.cell_size,
        )
    }

    fn name(&self, row: usize) -> String {
        let first = &self.hosts[row * self.block];
        match self.block {
            1 => first.clone(),
            block => format!("{first} and the next {}", block - 1),
        }
    }

    fn cells(&self, edges: &[Edge]) -> Shape {
        let mut cells = vec![Cell::default(); self.rows * self.rows];
        for edge in edges {
            let cell = &mut cells[edge.from / self.block * self.rows + edge.to / self.block];
            cell.total_ms += edge.latency_ms.unwrap_or(0.0);
            cell.pairs += u32::from(edge.latency_ms.is_some());
            cell.is_relayed |= !edge.via.is_empty() && self.block == 1;
        }

        let mut shapes = Vec::new();
        let mut tips = Vec::new();
        for (index, cell) in cells.iter().enumerate().filter(|it| it.1.pairs > 0) {
            let row = index / self.rows;
            let column = index % self.rows;
            let within =
                |down: f64, across: f64| self.at(row as f64 + down, column as f64 + across);
            let latency_ms = cell.total_ms / f64::from(cell.pairs);

            shapes.push(shade(
                within(0.0, 0.0),
                within(1.0, 1.0),
                latency_ms / self.darkest_ms,
            ));
            if cell.is_relayed {
                let size = (self.cell_size * 0.4).min(GAP) / self.cell_size;
                shapes.push(Shape::Block {
                    corner: within(0.0, 0.0),
                    opposite: within(size, size),
                    colour: Colour::ORANGE,
                    opacity: 1.0,
                });
            }
            if self.cell_size >= ROOMY_CELL {
                let value = Text::new(within(0.5, 0.5), format!("{latency_ms:.0}"), Anchor::Middle);
                shapes.push(value.sized(VALUE_SIZE).into());
            }

            let from = self.name(row);
            let to = self.name(column);
            tips.push(Tip {
                at: within(0.5, 0.5),
                text: format!("{from}→{to}: {} ms", round(latency_ms)),
            });
        }
        Shape::Series {
            label: String::new(),
            shapes,
            tips,
        }
    }

    fn draw_names(&self, drawing: &mut Drawing) {
        let stride = ((NAME_SIZE + 1.0) / self.cell_size).ceil() as usize;
        for row in (0..self.rows).step_by(stride) {
            let name = text::fitted(&self.hosts[row * self.block], NAME_SIZE, NAME_ROOM);
            let middle = self.at(row as f64 + 0.5, row as f64 + 0.5);

            let left = Point::new(self.corner.x - GAP, middle.y);
            drawing.add(Text::new(left, &name, Anchor::End).sized(NAME_SIZE));
            let above = Point::new(middle.x, self.corner.y - GAP);
            drawing.add(
                Text::new(above, name, Anchor::Start)
                    .sized(NAME_SIZE)
                    .turned(),
            );
        }
    }

    fn append_key(&self, drawing: &mut Drawing, side: f64) {
        let top = drawing.height + 2.0 * GAP;
        let across = |share: f64| self.corner.x + side * share;
        for step in 0..KEY_STEPS {
            let [from, to] = [step, step + 1].map(|it| f64::from(it) / f64::from(KEY_STEPS));
            let corner = Point::new(across(from), top);
            let opposite = Point::new(across(to), top + KEY_HEIGHT);
            drawing.add(shade(corner, opposite, (from + to) / 2.0));
        }

        let line = top + KEY_HEIGHT + 2.0 * GAP;
        for (share, anchor) in [
            (0.0, Anchor::Start),
            (0.5, Anchor::Middle),
            (1.0, Anchor::End),
        ] {
            let value = format!("{} ms", round(self.darkest_ms * share));
            drawing
                .add(Text::new(Point::new(across(share), line), value, anchor).sized(text::SMALL));
        }
        drawing.height = line + 2.0 * GAP;
    }
}
