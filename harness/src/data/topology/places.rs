//! Places on the Earth, and guesses for routers that have none.

use laglab_node::Point;

/// The mean radius.
const EARTH_KM: f64 = 6371.0;
/// Enough for a chain of several unplaced routers to spread evenly between its ends.
const SMOOTHING_ROUNDS: usize = 50;

/// A point on the unit sphere, so that means and distances hold across the date line.
#[derive(Clone, Copy)]
pub struct Place([f64; 3]);

impl Place {
    /// From longitude and latitude, if they can be degrees.
    pub fn new(degrees: Point) -> Option<Self> {
        let (longitude, latitude) = (degrees.x.to_radians(), degrees.y.to_radians());
        let place = Self([
            latitude.cos() * longitude.cos(),
            latitude.cos() * longitude.sin(),
            latitude.sin(),
        ]);
        (degrees.x.abs() <= 360.0 && degrees.y.abs() <= 90.0).then_some(place)
    }

    pub fn degrees(self) -> Point {
        let [x, y, z] = self.0;
        Point::new(y.atan2(x).to_degrees(), z.atan2(x.hypot(y)).to_degrees())
    }

    /// Along the great circle.
    pub fn km_to(self, other: Self) -> f64 {
        let chord = length([0, 1, 2].map(|axis| self.0[axis] - other.0[axis]));
        2.0 * EARTH_KM * (chord / 2.0).min(1.0).asin()
    }

    fn mean(places: impl Iterator<Item = Self>) -> Option<Self> {
        let sum = places.fold([0.0; 3], |sum, it| {
            [0, 1, 2].map(|axis| sum[axis] + it.0[axis])
        });
        let length = length(sum);
        (length > 0.0).then(|| Self(sum.map(|part| part / length)))
    }
}

fn length(vector: [f64; 3]) -> f64 {
    vector.iter().map(|part| part * part).sum::<f64>().sqrt()
}

/// Puts each router without a place in the middle of its neighbours. One that no placed router reaches stays without.
pub fn guess_missing(places: &mut [Option<Place>], neighbours: &[Vec<usize>]) {
    let between_neighbours = |places: &[Option<Place>], router: usize| {
        Place::mean(neighbours[router].iter().filter_map(|&other| places[other]))
    };

    // Outwards from the known places.
    let mut reached: Vec<_> = (0..places.len())
        .filter(|&it| places[it].is_some())
        .collect();
    let known = reached.len();
    let mut next = 0;
    while let Some(&router) = reached.get(next) {
        next += 1;
        for &other in &neighbours[router] {
            if places[other].is_none() {
                places[other] = places[router];
                reached.push(other);
            }
        }
    }

    for _ in 0..SMOOTHING_ROUNDS {
        for &router in &reached[known..] {
            places[router] = between_neighbours(places, router).or(places[router]);
        }
    }
}
