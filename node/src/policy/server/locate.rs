//! Places players on a plane from their delays to landmarks (section IV.B).

use std::f64::consts::TAU;

use crate::{NodeId, NodeSet, PerNode, Point};

/// Landmarks whose triangle is lower than this share of its length cannot tell one side from the other.
const THIN: f64 = 0.1;
/// A fit starts from so many points on the first circle.
const STARTS: u32 = 6;
const MOST_STEPS: usize = 30;
/// A step that overshoots is tried again at these shares of its length.
const STEP_SHARES: [f64; 4] = [1.0, 0.3, 0.1, 0.01];
/// Keeps the step finite where the circles' centres lie in a line.
const DAMPING: f64 = 0.01;
const CLEARLY_BETTER: f64 = 1e-3;

/// Positions in ms of one-way delay. `delay(a, b)` is what either measured towards the other.
///
/// The server is a spare landmark, used for a player whose own landmarks are too few or lie in a line.
pub fn locate(
    players: NodeSet,
    landmarks: NodeSet,
    server: NodeId,
    delay: impl Fn(NodeId, NodeId) -> Option<f64>,
) -> PerNode<Point> {
    let circles = |anchors: &PerNode<Point>, id| -> Vec<(Point, f64)> {
        anchors
            .iter()
            .filter_map(|(anchor, &at)| Some((at, delay(id, anchor)?)))
            .collect()
    };

    let answered = landmarks
        .without(server)
        .iter()
        .filter(|&landmark| delay(landmark, server).is_some());
    let mut anchors: PerNode<Point> = [(server, Point::default())].into_iter().collect();
    for landmark in answered {
        anchors.insert(landmark, fit(&circles(&anchors, landmark)));
    }

    let mut proper = anchors.clone();
    if !landmarks.contains(server) {
        proper.remove(server);
    }

    let place = |player| {
        let own = circles(&proper, player);
        let own = if spans_a_plane(&own) {
            own
        } else {
            circles(&anchors, player)
        };
        Some((
            player,
            anchors
                .get(player)
                .copied()
                .or_else(|| (own.len() >= 2).then(|| fit(&own)))?,
        ))
    };
    players.iter().filter_map(place).collect()
}

fn spans_a_plane(circles: &[(Point, f64)]) -> bool {
    let centres = || circles.iter().map(|circle| circle.0);
    let pairs = centres().flat_map(|a| centres().map(move |b| (a, b)));
    let Some((a, b)) = pairs.max_by(|p, q| p.0.distance(p.1).total_cmp(&q.0.distance(q.1))) else {
        return false;
    };
    centres().any(|c| {
        ((b.x - a.x) * (c.y - a.y) - (b.y - a.y) * (c.x - a.x)).abs() > THIN * a.distance(b).powi(2)
    })
}

/// The point nearest to all the circles, by damped least squares from several starts.
fn fit(circles: &[(Point, f64)]) -> Point {
    let (centre, radius) = circles.first().copied().unwrap_or_default();
    let end_from = |start: u32| {
        let angle = (f64::from(start) + 0.5) * TAU / f64::from(STARTS);
        descend(
            circles,
            Point::new(
                centre.x + radius * angle.cos(),
                centre.y + radius * angle.sin(),
            ),
        )
    };

    // Of two mirror images the first is kept, so that all players fall on one side.
    let mut best = end_from(0);
    for end in (1..STARTS).map(end_from) {
        if misfit(circles, end) < misfit(circles, best) - CLEARLY_BETTER {
            best = end;
        }
    }
    best
}

fn misfit(circles: &[(Point, f64)], at: Point) -> f64 {
    let errors = circles
        .iter()
        .map(|&(centre, radius)| at.distance(centre) - radius);
    errors.map(|error| error.powi(2)).sum()
}

fn descend(circles: &[(Point, f64)], mut at: Point) -> Point {
    for _ in 0..MOST_STEPS {
        let goal = gauss_newton_step(circles, at);
        let mut tries = STEP_SHARES.into_iter().map(|share| at.towards(goal, share));
        match tries.find(|&to| misfit(circles, to) < misfit(circles, at)) {
            Some(nearer) => at = nearer,
            None => break,
        }
    }
    at
}

fn gauss_newton_step(circles: &[(Point, f64)], at: Point) -> Point {
    // The symmetric matrix of the normal equations, and their right side.
    let mut xx = DAMPING;
    let mut xy = 0.0;
    let mut yy = DAMPING;
    let mut pull = Point::default();

    for &(centre, radius) in circles {
        let distance = at.distance(centre).max(1e-9);
        let dx = (at.x - centre.x) / distance;
        let dy = (at.y - centre.y) / distance;
        xx += dx * dx;
        xy += dx * dy;
        yy += dy * dy;
        pull.x += dx * (radius - distance);
        pull.y += dy * (radius - distance);
    }

    let determinant = xx * yy - xy * xy;
    Point::new(
        at.x + (yy * pull.x - xy * pull.y) / determinant,
        at.y + (xx * pull.y - xy * pull.x) / determinant,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The worst error in any pair's distance. Node 0 is the server and 1 to 3 are the landmarks.
    fn worst_error(landmarks: [(f64, f64); 3], mute: Option<u8>) -> f64 {
        let places = [
            [(50.0, 50.0)].as_slice(),
            &landmarks,
            &[(90.0, 10.0), (5.0, 70.0), (60.0, 95.0), (20.0, -30.0)],
        ];
        let places: Vec<_> = places
            .concat()
            .into_iter()
            .map(|(x, y)| Point::new(x, y))
            .collect();
        let truth = |a: NodeId, b: NodeId| places[a.index()].distance(places[b.index()]);
        let delay =
            |a: NodeId, b: NodeId| (Some(a.0) != mute && Some(b.0) != mute).then(|| truth(a, b));
        let found = locate(
            (4..8).map(NodeId).collect(),
            (1..4).map(NodeId).collect(),
            NodeId(0),
            delay,
        );
        assert_eq!(found.iter().count(), 4);
        let pairs = found.iter().flat_map(|a| found.iter().map(move |b| (a, b)));
        pairs
            .map(|(a, b)| (a.1.distance(*b.1) - truth(a.0, b.0)).abs())
            .fold(0.0, f64::max)
    }

    #[test]
    fn exact_delays_give_exact_distances() {
        assert!(worst_error([(0.0, 0.0), (100.0, 20.0), (30.0, 90.0)], None) < 0.01);
    }

    #[test]
    fn the_server_stands_in_for_landmarks_in_a_line_or_silent() {
        assert!(worst_error([(0.0, 0.0), (40.0, 0.0), (100.0, 0.0)], None) < 0.01);
        assert!(worst_error([(0.0, 0.0), (100.0, 20.0), (30.0, 90.0)], Some(3)) < 0.01);
    }
}
