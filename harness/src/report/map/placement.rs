//! Where a map's nodes go on the page.

use std::collections::VecDeque;
use std::f64::consts::TAU;

use laglab_node::Point;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::map::{Map, Role};

/// Up to this many nodes, all are laid out alike. In a larger map the hosts only sit around their routers.
const SMALL: usize = 60;
/// Each node keeps its distance from at most this many others, and from its neighbours.
const PIVOTS: usize = 100;
const ROUNDS: i32 = 60;
/// Nodes that geography puts closer than this many pixels are moved apart, unless there are very many.
const LEAST_GAP: f64 = 17.0;
const MOST_MOVED_APART: usize = 150;
/// A drawing by hops may be stretched this much more one way than the other, and no hop is longer than this.
const MOST_STRETCH: f64 = 1.8;
const LONGEST_HOP: f64 = 190.0;

/// The part of the page that the nodes may take.
pub struct Frame {
    pub corner: Point,
    pub width: f64,
    pub height: f64,
}

pub fn is_geographic(map: &Map) -> bool {
    let mut routers = map
        .nodes
        .iter()
        .filter(|it| it.role == Role::Router)
        .peekable();
    routers.peek().is_some() && routers.all(|it| it.place.is_some())
}

/// In pixels. Their top is the frame's, and they may need less than its height.
pub fn place(map: &Map, frame: &Frame, leaf_distance: f64) -> Vec<Point> {
    let mut neighbours = vec![Vec::new(); map.nodes.len()];
    for edge in &map.edges {
        let [one, other] = edge.ends;
        neighbours[one].push(other);
        neighbours[other].push(one);
    }

    let is_geographic = is_geographic(map);
    let takes_all = map.nodes.len() <= SMALL && !is_geographic;
    let is_core = |&node: &usize| takes_all || map.nodes[node].role == Role::Router;
    let core: Vec<_> = (0..map.nodes.len()).filter(is_core).collect();

    let mut points = if is_geographic {
        let places: Vec<_> = core
            .iter()
            .filter_map(|&node| map.nodes[node].place)
            .collect();
        fit(&project(&places), frame, 1.0, f64::INFINITY)
    } else {
        let within = |&node: &usize| -> Vec<_> {
            let others = neighbours[node].iter();
            others
                .filter_map(|other| core.binary_search(other).ok())
                .collect()
        };
        let points = by_hops(&Vec::from_iter(core.iter().map(within)));
        fit(&lay_flat(&points), frame, MOST_STRETCH, LONGEST_HOP)
    };
    if points.len() <= MOST_MOVED_APART {
        move_apart(&mut points);
    }

    let mut placed = vec![None; map.nodes.len()];
    for (&node, point) in core.iter().zip(points) {
        placed[node] = Some(point);
    }
    for &router in &core {
        place_leaves(router, &neighbours[router], &mut placed, leaf_distance);
    }

    // What no router leads to stands in a column at the side.
    let mut column = (0..).map(|row| {
        Point::new(
            frame.corner.x - 30.0,
            frame.corner.y + f64::from(row % 16) * 20.0,
        )
    });
    let or_aside = |point: Option<Point>| point.or_else(|| column.next()).unwrap_or_default();
    let mut points: Vec<_> = placed.into_iter().map(or_aside).collect();
    if points.len() <= MOST_MOVED_APART {
        move_apart(&mut points);
    }
    points
}

/// An equirectangular projection, cut at the widest stretch of longitude without a router.
fn project(places: &[Point]) -> Vec<Point> {
    if places
        .iter()
        .any(|it| it.x.abs() > 180.0 || it.y.abs() > 90.0)
    {
        return places.iter().map(|it| Point::new(it.x, -it.y)).collect();
    }

    let mut longitudes: Vec<_> = places.iter().map(|it| it.x).collect();
    longitudes.sort_by(f64::total_cmp);
    longitudes.push(longitudes[0] + 360.0);
    let widest = longitudes
        .windows(2)
        .max_by(|a, b| (a[1] - a[0]).total_cmp(&(b[1] - b[0])));
    let cut = widest.map_or(180.0, |gap| (gap[0] + gap[1]) / 2.0);

    let latitude = places.iter().map(|it| it.y).sum::<f64>() / places.len() as f64;
    let narrowing = latitude.to_radians().cos();
    let projected = |it: &Point| Point::new((it.x - cut).rem_euclid(360.0) * narrowing, -it.y);
    places.iter().map(projected).collect()
}

/// Two nodes, and how far apart they should be.
struct Spring {
    node: usize,
    other: usize,
    length: f64,
}

/// Makes distances on the page follow those in hops, by stochastic gradient descent on the stress (Zheng, Pawar and
/// Goodman, 2019).
fn by_hops(neighbours: &[Vec<usize>]) -> Vec<Point> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut pivots: Vec<_> = (0..neighbours.len()).collect();
    pivots.shuffle(&mut rng);

    let mut springs = Vec::new();
    for &other in pivots.iter().take(PIVOTS) {
        let hops = hops_from(other, neighbours);
        let beyond = hops.iter().flatten().max().unwrap_or(&0) + 1;
        for (node, hops) in hops
            .into_iter()
            .enumerate()
            .filter(|&(node, _)| node != other)
        {
            let length = hops.unwrap_or(beyond).into();
            springs.push(Spring {
                node,
                other,
                length,
            });
        }
    }
    if neighbours.len() > PIVOTS {
        for (node, others) in neighbours.iter().enumerate() {
            springs.extend(others.iter().map(|&other| Spring {
                node,
                other,
                length: 1.0,
            }));
        }
    }

    let mut points: Vec<_> = neighbours
        .iter()
        .map(|_| Point::new(rng.random(), rng.random()))
        .collect();
    let first_step = springs
        .iter()
        .map(|it| it.length.powi(2))
        .fold(1.0, f64::max);
    let cooling = (0.01 / first_step).powf(1.0 / f64::from(ROUNDS));
    for round in 0..ROUNDS {
        springs.shuffle(&mut rng);
        for spring in &springs {
            let here = points[spring.node];
            let there = points[spring.other];
            let pull = (first_step * cooling.powi(round) / spring.length.powi(2)).min(1.0);
            let excess = 1.0 - spring.length / here.distance(there).max(1e-9);
            points[spring.node] = between(here, there, pull * excess / 2.0);
        }
    }
    points
}

/// The share may lie outside 0 to 1.
pub fn between(from: Point, to: Point, share: f64) -> Point {
    Point::new(
        from.x + (to.x - from.x) * share,
        from.y + (to.y - from.y) * share,
    )
}

fn hops_from(first: usize, neighbours: &[Vec<usize>]) -> Vec<Option<u32>> {
    let mut hops = vec![None; neighbours.len()];
    hops[first] = Some(0);

    let mut frontier = VecDeque::from([(first, 0)]);
    while let Some((node, distance)) = frontier.pop_front() {
        for &other in &neighbours[node] {
            if hops[other].is_none() {
                hops[other] = Some(distance + 1);
                frontier.push_back((other, distance + 1));
            }
        }
    }
    hops
}

/// Turns them so that their long axis lies across the page, with the first at the upper left.
fn lay_flat(points: &[Point]) -> Vec<Point> {
    let sum = |part: &dyn Fn(&Point) -> f64| points.iter().map(part).sum::<f64>();
    let count = points.len() as f64;
    let middle = Point::new(sum(&|it| it.x) / count, sum(&|it| it.y) / count);

    let covariance = sum(&|it| (it.x - middle.x) * (it.y - middle.y));
    let excess = sum(&|it| (it.x - middle.x).powi(2) - (it.y - middle.y).powi(2));
    let (sine, cosine) = ((2.0 * covariance).atan2(excess) / 2.0).sin_cos();
    let turned = |it: &Point| {
        let x = it.x - middle.x;
        let y = it.y - middle.y;
        Point::new(x * cosine + y * sine, y * cosine - x * sine)
    };

    let first = turned(&points[0]);
    let mirrored = |it: Point| Point::new(-it.x * first.x.signum(), -it.y * first.y.signum());
    points.iter().map(turned).map(mirrored).collect()
}

fn fit(points: &[Point], frame: &Frame, most_stretch: f64, most_scale: f64) -> Vec<Point> {
    let bound = |pick: fn(f64, f64) -> f64| {
        let further = |a: Point, b: Point| Point::new(pick(a.x, b.x), pick(a.y, b.y));
        points.iter().copied().reduce(further).unwrap_or_default()
    };
    let low = bound(f64::min);
    let high = bound(f64::max);

    let across = (frame.width / (high.x - low.x).max(1e-6)).min(most_scale);
    let down = (frame.height / (high.y - low.y).max(1e-6)).min(most_scale);
    let (across, down) = (across.min(down * most_stretch), down.min(across));

    let left = frame.corner.x + (frame.width - (high.x - low.x) * across) / 2.0;
    let fitted = |it: &Point| {
        Point::new(
            left + (it.x - low.x) * across,
            frame.corner.y + (it.y - low.y) * down,
        )
    };
    points.iter().map(fitted).collect()
}

fn move_apart(points: &mut [Point]) {
    for _ in 0..ROUNDS {
        for one in 0..points.len() {
            for other in 0..one {
                if points[one] == points[other] {
                    points[one] = around(points[one], one as f64, 1.0);
                }

                let (here, there) = (points[one], points[other]);
                let excess = 1.0 - LEAST_GAP / here.distance(there);
                if excess < 0.0 {
                    points[one] = between(here, there, excess / 2.0);
                    points[other] = between(there, here, excess / 2.0);
                }
            }
        }
    }
}

pub fn around(centre: Point, angle: f64, distance: f64) -> Point {
    Point::new(
        centre.x + distance * angle.cos(),
        centre.y + distance * angle.sin(),
    )
}

/// Fans a router's neighbours that have no place yet into the widest gap between its other links.
fn place_leaves(router: usize, neighbours: &[usize], placed: &mut [Option<Point>], distance: f64) {
    let Some(centre) = placed[router] else { return };
    let angle = |other: Point| (other.y - centre.y).atan2(other.x - centre.x);
    let mut taken: Vec<_> = neighbours
        .iter()
        .filter_map(|&it| placed[it].map(angle))
        .collect();
    taken.sort_by(f64::total_cmp);
    taken.push(taken.first().map_or(0.0, |first| first + TAU));

    let widest = taken
        .windows(2)
        .max_by(|a, b| (a[1] - a[0]).total_cmp(&(b[1] - b[0])));
    let leaves: Vec<_> = neighbours
        .iter()
        .filter(|&&it| placed[it].is_none())
        .collect();
    let (start, gap) = match widest {
        Some(ends) => (ends[0], (ends[1] - ends[0]) / (leaves.len() + 1) as f64),
        None => (0.0, TAU / leaves.len() as f64),
    };
    for (place, &leaf) in (1..).zip(leaves) {
        placed[leaf] = Some(around(centre, start + gap * f64::from(place), distance));
    }
}
