use serde::{Deserialize, Serialize};

/// A place on a plane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Point {
    /// Across.
    pub x: f64,
    /// Down.
    pub y: f64,
}

impl Point {
    /// The point at `x`, `y`.
    pub const fn new(x: f64, y: f64) -> Self {
        Self { x, y }
    }

    /// The straight distance to `other`.
    #[inline]
    pub fn distance(self, other: Self) -> f64 {
        ((self.x - other.x).powi(2) + (self.y - other.y).powi(2)).sqrt()
    }

    /// The point that lies `share` of the way to `other`.
    #[inline]
    pub fn towards(self, other: Self, share: f64) -> Self {
        Self::new(
            self.x + (other.x - self.x) * share,
            self.y + (other.y - self.y) * share,
        )
    }

    /// The direction of `other`, in radians from the x axis.
    pub fn bearing(self, other: Self) -> f64 {
        (other.y - self.y).atan2(other.x - self.x)
    }
}

/// Where a character stands in the game's world, and which way it looks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pose {
    /// Its place.
    pub position: Point,
    /// Radians from the x axis.
    pub facing: f64,
}

impl Pose {
    /// Whether `other` lies within a field of view that is `field` radians wide.
    pub fn sees(self, other: Point, field: f64) -> bool {
        (self.position.bearing(other) - self.facing).cos() >= (field / 2.0).cos()
    }
}
