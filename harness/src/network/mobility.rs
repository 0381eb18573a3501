use laglab_node::Point;
use serde::{Deserialize, Serialize};

/// Where a host is over time: straight lines between places in metres, reached at times in seconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Track(Vec<(f64, Point)>);

impl Track {
    pub fn standing(at: Point) -> Self {
        Self(vec![(0.0, at)])
    }

    pub fn points(&self) -> &[(f64, Point)] {
        &self.0
    }

    pub fn end(&self) -> (f64, Point) {
        self.0[self.0.len() - 1]
    }

    /// Goes on to `place`, to arrive at `time`.
    pub fn arrive(&mut self, time: f64, place: Point) {
        self.0.push((time, place));
    }

    /// Gives up what was planned after `time`, and stays where the host then is.
    pub fn stop(&mut self, time: f64) -> Point {
        let here = self.at(time);
        self.0
            .truncate(self.0.partition_point(|point| point.0 <= time).max(1));
        self.arrive(time, here);
        here
    }

    pub fn at(&self, time: f64) -> Point {
        let next = self.0.partition_point(|point| point.0 <= time);
        match (self.0[next.saturating_sub(1)], self.0.get(next)) {
            ((left_at, from), Some(&(due_at, to))) if due_at > left_at => {
                from.towards(to, (time - left_at) / (due_at - left_at))
            }
            ((_, here), _) => here,
        }
    }
}
