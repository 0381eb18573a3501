//! Where a radio's hosts stand and walk, and the walls between them.

use super::GRAPH_HOSTS;
use super::graph::{HEIGHT, WIDTH};
use crate::network::{Host, Radio};
use crate::report::draw::{Anchor, Colour, Drawing, Point, Shape, Stroke, Text, text};
use crate::report::figure::Figure;

/// Round the plan, for names.
const MARGIN: Point = Point { x: 62.0, y: 28.0 };
const MOST_WAYPOINTS: usize = 200;
/// A walk with fewer waypoints has their times beside them.
const FEW_WAYPOINTS: usize = 12;
const NAME_ROOM: f64 = 70.0;
const LONGEST_SCALE_BAR: f64 = 100.0;

#[derive(Clone, Copy, serde::Serialize)]
pub struct Waypoint {
    pub at_s: f64,
    pub x: f64,
    pub y: f64,
}

impl Waypoint {
    pub fn new(at_s: f64, Point { x, y }: Point) -> Self {
        Self { at_s, x, y }
    }

    fn place(self) -> Point {
        Point::new(self.x, self.y)
    }
}

/// A radio's walls and walks, fitted into a drawing.
pub struct Plan {
    /// Each host's.
    pub walks: Vec<Vec<Waypoint>>,
    pub walls: Vec<[Point; 2]>,
    pixels_per_metre: f64,
}

impl Plan {
    pub fn new(radio: &Radio, seconds: f64) -> Self {
        let walk = |host: Host| {
            let track = &radio.tracks[host];
            let reached = track.points().iter().filter(|(at_s, _)| *at_s < seconds);
            let stride = reached.clone().count().div_ceil(MOST_WAYPOINTS).max(1);
            let points = reached.copied().step_by(stride);
            Vec::from_iter(points.chain([(seconds, track.at(seconds))]))
        };
        let walks = Vec::from_iter((0..radio.tracks.len()).map(walk));
        let walls = radio.walls.iter().map(|wall| [wall.from, wall.to]);

        let walked = walks.iter().flatten().map(|&(_, place)| place);
        let all = Vec::from_iter(walked.chain(walls.clone().flatten()));
        let bound = |pick: fn(f64, f64) -> f64| {
            let corner = |a: Point, b: Point| Point::new(pick(a.x, b.x), pick(a.y, b.y));
            all.iter().copied().reduce(corner).unwrap_or_default()
        };
        let low = bound(f64::min);
        let high = bound(f64::max);

        let across = (WIDTH - 2.0 * MARGIN.x) / (high.x - low.x).max(1.0);
        let scale = across.min((HEIGHT - 2.0 * MARGIN.y) / (high.y - low.y).max(1.0));
        let middle = low.towards(high, 0.5);
        let in_drawing = |point: Point| {
            Point::new(
                WIDTH / 2.0 + (point.x - middle.x) * scale,
                HEIGHT / 2.0 - (point.y - middle.y) * scale,
            )
        };

        let waypoint = |&(at_s, place): &(f64, Point)| Waypoint::new(at_s, in_drawing(place));
        Self {
            walks: Vec::from_iter(walks.iter().map(|it| it.iter().map(waypoint).collect())),
            walls: walls.map(|ends| ends.map(in_drawing)).collect(),
            pixels_per_metre: scale,
        }
    }

    /// The walls and a scale.
    pub fn backdrop(&self) -> Drawing {
        let mut drawing = Drawing::new(WIDTH, HEIGHT);
        for &wall in &self.walls {
            drawing.add(Shape::line(wall, Stroke::solid(Colour::Muted, 3.0)));
        }

        let metres = 10_f64.powf((LONGEST_SCALE_BAR / self.pixels_per_metre).log10().floor());
        let start = Point::new(10.0, HEIGHT - 10.0);
        let end = Point::new(start.x + metres * self.pixels_per_metre, start.y);
        drawing.add(Shape::line([start, end], Stroke::solid(Colour::Ink, 1.5)));

        let label = Text::new(
            Point::new(end.x + 5.0, end.y),
            format!("{metres} m"),
            Anchor::Start,
        );
        drawing.add(label.sized(text::SMALL));
        drawing
    }
}

pub fn figure(hosts: &[String], radio: &Radio, seconds: f64) -> Figure {
    let plan = Plan::new(radio, seconds);
    let mut drawing = plan.backdrop();

    for (host, (name, walk)) in hosts.iter().zip(&plan.walks).enumerate() {
        let colour = Colour::Series(host);
        let points = Vec::from_iter(walk.iter().map(|it| it.place()));
        drawing.add(Shape::line(points, Stroke::solid(colour, 1.5)));
        if walk.len() < FEW_WAYPOINTS && hosts.len() <= GRAPH_HOSTS {
            draw_stays(walk, colour, &mut drawing);
        }

        let start = walk[0].place();
        drawing.add(Shape::dot(start, 5.0, colour));
        let name = text::fitted(name, text::SIZE, NAME_ROOM);
        drawing.add(Text::new(
            Point::new(start.x, start.y - 14.0),
            name,
            Anchor::Middle,
        ));
    }

    let caption = "Where each host starts and walks. Grey bars are walls.";
    Figure::picture("floor-plan", "Floor plan".into(), caption.into(), drawing)
}

/// Says when the host is at each place other than its first.
fn draw_stays(walk: &[Waypoint], colour: Colour, drawing: &mut Drawing) {
    let stays = walk.chunk_by(|a, b| a.place() == b.place());
    for stay in stays.filter(|stay| stay[0].place() != walk[0].place()) {
        let first = stay[0];
        let last = stay[stay.len() - 1];
        let when = match last.at_s > first.at_s {
            true => format!("{:.0} to {:.0} s", first.at_s, last.at_s),
            false => format!("{:.0} s", first.at_s),
        };

        drawing.add(Shape::dot(first.place(), 2.5, colour));
        let label = Text::new(Point::new(first.x + 7.0, first.y), when, Anchor::Start);
        drawing.add(label.sized(text::SMALL).coloured(colour));
    }
}
