//! Synthetic networks. Each gives one-way delays in ms, row by row.

use laglab_node::Point;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;

/// The location paper's set-up: players at random in a square, and last a server in its middle. Delay is distance.
pub fn plane(players: usize, side_ms: f64, seed: u64) -> Vec<f64> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut place = |_| Point::new(rng.random::<f64>() * side_ms, rng.random::<f64>() * side_ms);
    let places: Vec<_> = (0..players)
        .map(&mut place)
        .chain([Point::new(side_ms / 2.0, side_ms / 2.0)])
        .collect();
    places
        .iter()
        .flat_map(|a| places.iter().map(|&b| a.distance(b)))
        .collect()
}

/// Players in a few regions, each with a last mile. Routes are longer than the straight line by a random share, and one
/// pair in ten is routed badly, which is what makes detours pay.
pub fn internet(players: usize, side_ms: f64, seed: u64) -> Vec<f64> {
    const REGIONS: [(f64, f64); 5] = [
        (0.05, 0.3),
        (0.3, 0.25),
        (0.65, 0.15),
        (0.75, 0.3),
        (0.4, 0.7),
    ];
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut player = |_| {
        let (x, y) = REGIONS[rng.random_range(0..REGIONS.len())];
        let [x, y] = [x, y].map(|centre| (centre + rng.random_range(-0.06..0.06)) * side_ms);
        (Point::new(x, y), rng.random_range(0.5..4.0))
    };
    let hosts: Vec<(Point, f64)> = (0..players).map(&mut player).collect();
    let mut delays = vec![0.0; players * players];
    for (a, b) in (0..players).flat_map(|a| (0..a).map(move |b| (a, b))) {
        let stretch = 1.0
            + 0.1 * rng.sample::<f64, _>(Exp1)
            + if rng.random_bool(0.1) {
                rng.random_range(0.4..1.5)
            } else {
                0.0
            };
        let delay = hosts[a].0.distance(hosts[b].0) * stretch + hosts[a].1 + hosts[b].1;
        delays[a * players + b] = delay;
        delays[b * players + a] = delay;
    }
    delays
}
