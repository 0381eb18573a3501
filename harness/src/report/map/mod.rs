//! The picture of a network's graph: its hosts, routers, bottlenecks and links.

mod labels;
mod placement;

use self::labels::{Labels, Line};
use self::placement::{Frame, around};
use super::draw::{Colour, Drawing, Point, Shape, Stroke, text};
use super::figure::Figure;
use crate::map::{Map, MapEdge, MapNode, Role};
use crate::text::clipped;

const WIDTH: f64 = 640.0;
const MARGIN: f64 = 80.0;
const TOP_MARGIN: f64 = 64.0;
const MOST_HEIGHT: f64 = 330.0;
/// With more of these, nodes are drawn small and go without names, and links without settings.
const MOST_NAMED: usize = 70;
const MOST_DESCRIBED: usize = 45;
/// With more routers than this, links are drawn thin.
const MOST_BOLD: usize = 25;
const LONGEST_LINE: usize = 32;

struct Sketch<'a> {
    map: &'a Map,
    points: Vec<Point>,
    hosts: usize,
    routers: usize,
    shapes: Vec<Shape>,
    labels: Labels,
}

pub fn figure(map: &Map, title: String) -> Figure {
    let count = |role| map.nodes.iter().filter(|it| it.role == role).count();
    let hosts = count(Role::Host);
    let routers = count(Role::Router);

    let frame = Frame {
        corner: Point::new(MARGIN, TOP_MARGIN),
        width: WIDTH - 2.0 * MARGIN,
        height: MOST_HEIGHT,
    };
    let leaf_distance = match routers {
        0..4 => 50.0,
        4..=MOST_NAMED => 25.0,
        _ => 6.0,
    };
    let points = placement::place(map, &frame, leaf_distance);
    let height = points.iter().map(|it| it.y).fold(TOP_MARGIN, f64::max) + MARGIN;

    let mut sketch = Sketch {
        map,
        points,
        hosts,
        routers,
        shapes: Vec::new(),
        labels: Labels::new(height),
    };
    for edge in map.edges.iter() {
        sketch.draw_edge(edge);
    }
    for node in (0..map.nodes.len()).rev() {
        sketch.draw_node(node);
    }
    sketch.label();

    let caption = sketch.caption();
    sketch.shapes.append(&mut sketch.labels.shapes);
    let drawing = Drawing {
        shapes: sketch.shapes,
        ..Drawing::new(WIDTH, height)
    };
    Figure::picture("network", title, caption, drawing)
}

fn line(text: &str, size: f64, colour: Colour) -> Line {
    Line {
        text: clipped(text, LONGEST_LINE),
        size,
        colour,
    }
}

impl Sketch<'_> {
    fn is_named(&self, node: &MapNode) -> bool {
        match node.role {
            Role::Host => self.hosts <= MOST_NAMED,
            Role::Router => self.routers <= MOST_NAMED,
            Role::Bottleneck => true,
        }
    }

    fn radius(&self, node: &MapNode) -> f64 {
        match node.role {
            Role::Bottleneck => 8.0,
            _ if !self.is_named(node) => 2.0,
            Role::Host => 6.0,
            Role::Router => 5.0,
        }
    }

    fn draw_edge(&mut self, edge: &MapEdge) {
        let [from, to] = edge.ends.map(|node| self.points[node]);
        let is_crowded = self.routers > MOST_NAMED;
        let tint = if edge.has_rate {
            Colour::Muted
        } else {
            Colour::Faint
        };
        let width = if self.routers > MOST_BOLD { 1.0 } else { 2.0 };
        self.shapes
            .push(Shape::line([from, to], Stroke::solid(tint, width)));
        if is_crowded {
            return;
        }

        self.labels.avoid_line(from, to);
        if edge.is_one_way {
            let tip = from.towards(to, 0.85);
            let back = (from.y - to.y).atan2(from.x - to.x);
            let barbs = [
                around(tip, back - 0.5, 10.0),
                tip,
                around(tip, back + 0.5, 10.0),
            ];
            self.shapes
                .push(Shape::line(barbs, Stroke::solid(Colour::Muted, 2.0)));
        }
    }

    fn draw_node(&mut self, index: usize) {
        let node = &self.map.nodes[index];
        let at = self.points[index];
        let radius = self.radius(node);
        let square = |colour| Shape::block(at, 2.0 * radius, 2.0 * radius, colour);

        self.shapes.push(match node.role {
            Role::Host => Shape::dot(at, radius, Colour::BLUE),
            Role::Router => square(Colour::Muted),
            Role::Bottleneck => square(Colour::ORANGE),
        });
        if self.is_named(node) {
            self.labels.keep_clear(at, radius);
        }
    }

    /// Hosts get the first choice of places, and links the last.
    fn label(&mut self) {
        for role in [Role::Host, Role::Bottleneck, Role::Router] {
            let nodes = self.map.nodes.iter().enumerate();
            for (index, node) in nodes.filter(|(_, it)| it.role == role) {
                if self.is_named(node) {
                    let lines = lines_of(node);
                    self.labels
                        .add_beside(self.points[index], self.radius(node), &lines);
                }
            }
        }

        let described: Vec<_> = self
            .map
            .edges
            .iter()
            .filter(|it| !it.settings.is_empty())
            .collect();
        if described.len() > MOST_DESCRIBED {
            self.labels.left_out += described.len();
            return;
        }
        for edge in described {
            let lines: Vec<_> = edge
                .settings
                .iter()
                .map(|it| line(it, text::SMALL, Colour::Ink))
                .collect();
            let [from, to] = edge.ends.map(|node| self.points[node]);
            self.labels.add_along(from, to, &lines);
        }
    }

    fn caption(&self) -> String {
        let nodes = &self.map.nodes;
        let has_settings = |role| {
            nodes
                .iter()
                .any(|it| it.role == role && !it.settings.is_empty())
        };
        let is_short_of_labels =
            self.labels.left_out > 0 || !nodes.iter().all(|it| self.is_named(it));

        let sentences = [
            (
                true,
                "The network at time zero, with one-way delays. Blue dots are hosts.",
            ),
            (self.routers > 0, "Grey squares are routers."),
            (
                placement::is_geographic(self.map),
                "They stand near their places on the map.",
            ),
            (
                nodes.len() > self.hosts + self.routers,
                "Orange squares are bottlenecks, and each pair that crosses one also has the delay of its own link.",
            ),
            (
                self.map.edges.iter().any(|it| it.has_rate),
                "Stronger links have a rate.",
            ),
            (
                has_settings(Role::Host),
                "Under a host's name are its access links, up/down, and its NATs.",
            ),
            (
                has_settings(Role::Router),
                "Under a router's name is the link between its own hosts.",
            ),
            (
                self.map.is_partial,
                "Bottlenecks and links between hosts are left out.",
            ),
            (
                is_short_of_labels,
                "Labels that found no room are left out.",
            ),
        ];
        let said = sentences
            .into_iter()
            .filter_map(|(applies, sentence)| applies.then_some(sentence));
        Vec::from_iter(said).join(" ")
    }
}

fn lines_of(node: &MapNode) -> Vec<Line> {
    let name = match node.role {
        Role::Host => line(&node.name, 13.5, Colour::BLUE),
        Role::Router => line(&node.name, 11.5, Colour::Muted),
        Role::Bottleneck => line(&node.name, 13.0, Colour::ORANGE),
    };
    let settings = node
        .settings
        .iter()
        .map(|it| line(it, text::SMALL, Colour::Ink));
    [name].into_iter().chain(settings).collect()
}
