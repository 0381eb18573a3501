//! The picture of a network's graph: its hosts, routers, bottlenecks and links.

mod labels;
mod placement;

use laglab_node::Point;
use plotters::style::RGBColor;

use self::labels::{Labels, Line};
use self::placement::{Frame, around};
use super::chart::{Colour, Content, Figure, INK, Shape, WIDTH, colour};
use crate::map::{Map, MapEdge, MapNode, Role};
use crate::text::clipped;

const MARGIN: f64 = 72.0;
const TOP_MARGIN: f64 = 92.0;
const MOST_HEIGHT: f64 = 330.0;
/// With more of these, nodes are drawn small and go without names, and links without settings.
const MOST_NAMED: usize = 70;
const MOST_DESCRIBED: usize = 45;
/// With more routers than this, links are drawn thin.
const MOST_BOLD: usize = 25;
const LONGEST_NAME: usize = 20;

const GREY: Colour = RGBColor(100, 100, 100);
const PLAIN_LINK: Colour = RGBColor(195, 195, 195);
const RATE_LINK: Colour = RGBColor(125, 125, 125);

struct Drawing<'a> {
    map: &'a Map,
    points: Vec<Point>,
    hosts: usize,
    routers: usize,
    shapes: Vec<Shape>,
    labels: Labels,
}

pub fn figure(map: &Map, title: String) -> Figure {
    let count = |role| map.nodes.iter().filter(|it| it.role == role).count();
    let (hosts, routers) = (count(Role::Host), count(Role::Router));

    let frame = Frame {
        corner: Point::new(MARGIN, TOP_MARGIN),
        width: f64::from(WIDTH) - 2.0 * MARGIN,
        height: MOST_HEIGHT,
    };
    let leaf_distance = match routers {
        0..4 => 50.0,
        4..=MOST_NAMED => 25.0,
        _ => 6.0,
    };
    let points = placement::place(map, &frame, leaf_distance);
    let height = points.iter().map(|it| it.y).fold(TOP_MARGIN, f64::max) + MARGIN;

    let mut drawing = Drawing {
        map,
        points,
        hosts,
        routers,
        shapes: Vec::new(),
        labels: Labels::new(height),
    };
    map.edges.iter().for_each(|edge| drawing.draw_edge(edge));
    (0..map.nodes.len())
        .rev()
        .for_each(|node| drawing.draw_node(node));
    drawing.label();

    let caption = drawing.caption();
    drawing.shapes.append(&mut drawing.labels.shapes);
    Figure {
        name: "network".into(),
        title,
        caption,
        content: Content::Drawing(drawing.shapes, height as u32),
    }
}

fn xy(point: Point) -> (f64, f64) {
    (point.x, point.y)
}

fn line(text: &str, size: u32, colour: Colour) -> Line {
    Line {
        text: clipped(text, LONGEST_NAME),
        size,
        colour,
    }
}

impl Drawing<'_> {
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
        let tint = if edge.has_rate { RATE_LINK } else { PLAIN_LINK };
        let width = if self.routers > MOST_BOLD { 1 } else { 2 };
        self.shapes
            .push(Shape::Line(vec![xy(from), xy(to)], tint, width));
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
                .push(Shape::Line(barbs.map(xy).into(), RATE_LINK, 2));
        }
    }

    fn draw_node(&mut self, index: usize) {
        let (node, at) = (&self.map.nodes[index], self.points[index]);
        let radius = self.radius(node);
        let corners = [-radius, radius].map(|offset| (at.x + offset, at.y + offset));

        self.shapes.push(match node.role {
            Role::Host => Shape::Dot(xy(at), radius as u32, colour(1)),
            Role::Router => Shape::Block(corners[0], corners[1], GREY),
            Role::Bottleneck => Shape::Block(corners[0], corners[1], colour(0)),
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
            let lines: Vec<_> = edge.settings.iter().map(|it| line(it, 13, INK)).collect();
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
                "Darker links have a rate.",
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
        Role::Host => line(&node.name, 17, colour(1)),
        Role::Router => line(&node.name, 14, GREY),
        Role::Bottleneck => line(&node.name, 16, colour(0)),
    };
    let settings = node.settings.iter().map(|it| line(it, 13, INK));
    [name].into_iter().chain(settings).collect()
}
