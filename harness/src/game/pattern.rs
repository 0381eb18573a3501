use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use laglab_node::{NodeId, Point, Pose, derive_seed};

/// The side of the square world.
pub const WORLD: f64 = 1000.0;
/// The pointer jumps this often.
const LEG: Duration = Duration::from_millis(500);
/// It drifts from one far goal to the next in this many jumps, straying on the way.
const LEGS_PER_GOAL: u64 = 16;
const STRAY: f64 = 25.0;

/// A character on its way to its player's pointer.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Character {
    /// Where it is.
    pub position: Point,
    /// Where it is going.
    pub pointer: Point,
    /// World units a second.
    pub speed: f64,
}

impl Character {
    /// The same character some time later, if the pointer stays.
    #[inline]
    pub fn after(self, time: Duration) -> Self {
        let share =
            self.speed * time.as_secs_f64() / self.position.distance(self.pointer).max(1e-9);
        Self {
            position: self.position.towards(self.pointer, share.min(1.0)),
            ..self
        }
    }

    /// It faces the pointer.
    pub fn pose(self) -> Pose {
        Pose {
            position: self.position,
            facing: self.position.bearing(self.pointer),
        }
    }
}

/// One player's movement, which depends only on the seed and the time. Anyone can therefore work out the truth.
#[derive(Clone)]
pub struct Pattern {
    seed: u64,
    /// The leg last asked for, and the character at its start.
    leg: Option<(u64, Character)>,
}

impl Pattern {
    /// The pattern of `player` under `seed`.
    pub fn new(seed: u64, player: NodeId) -> Self {
        Self {
            seed: derive_seed(seed, "pattern", player.0.into()),
            leg: None,
        }
    }

    fn draw(&self, index: u64, low: f64, high: f64) -> Point {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(self.seed ^ index);
        Point::new(rng.random_range(low..high), rng.random_range(low..high))
    }

    fn pointer(&self, leg: u64) -> Point {
        let [from, to] =
            [0, 1].map(|next| self.draw((leg / LEGS_PER_GOAL + next) * 2, STRAY, WORLD - STRAY));
        let on_course = from.towards(to, (leg % LEGS_PER_GOAL) as f64 / LEGS_PER_GOAL as f64);
        let stray = self.draw(leg * 2 + 1, -STRAY, STRAY);
        Point::new(on_course.x + stray.x, on_course.y + stray.y)
    }

    /// The character at a time from the start of play.
    pub fn at(&mut self, time: Duration) -> Character {
        const LEG_NANOS: u64 = LEG.as_nanos() as u64;
        let nanos = time.as_nanos() as u64 + self.seed % (LEG_NANOS * LEGS_PER_GOAL);
        let leg = nanos / LEG_NANOS;
        let start = match self.leg {
            Some((known, start)) if known == leg => start,
            _ => {
                let position = self.pointer(leg);
                let pointer = self.pointer(leg + 1);
                let speed = position.distance(pointer) / LEG.as_secs_f64();
                self.leg
                    .insert((
                        leg,
                        Character {
                            position,
                            pointer,
                            speed,
                        },
                    ))
                    .1
            }
        };
        Character {
            position: start
                .position
                .towards(start.pointer, (nanos % LEG_NANOS) as f64 / LEG_NANOS as f64),
            ..start
        }
    }
}
