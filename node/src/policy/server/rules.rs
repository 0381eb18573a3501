//! The algorithms of Ahmed and Shirmohammadi, as plain functions.

pub use crate::event::Precedence;

use crate::{NodeId, PerNode};

/// Table 1's physical distance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distance {
    /// The way through the server reaches the limit.
    Critical,
    /// At least twice the close threshold.
    Large,
    /// In between.
    Average,
    /// Under the close threshold.
    Close,
}

/// Table 1. `None` means through the server.
pub fn message_exchange(
    virtually_close: bool,
    physical: Distance,
    symmetric: bool,
) -> Option<Precedence> {
    match physical {
        Distance::Critical => Some(Precedence::Critical),
        Distance::Large if virtually_close && symmetric => Some(Precedence::Large),
        Distance::Average if virtually_close && symmetric => Some(Precedence::Average),
        _ => None,
    }
}

/// Equation 3: one cell of the closeness matrix.
pub fn closeness(distance: f64, max_distance: f64) -> f64 {
    (max_distance + 1.0 - distance) / (max_distance + 1.0)
}

/// One cell of the quality precedence matrix.
pub fn quality(closeness: f64, latency: f64, limit: f64, closeness_weight: f64) -> f64 {
    closeness_weight * closeness + (1.0 - closeness_weight) * latency / limit
}

/// Relaxes slow pairs, given with their latency through the server, and uses up `free` degrees.
///
/// With `slowest_first` it is Figure 3, which gives up at the first pair that it cannot relax. Otherwise it is the loop
/// of Figures 5 and 7, which goes through all pairs in the order given.
pub fn relax(
    mut slow: Vec<(NodeId, NodeId, f64)>,
    free: &mut PerNode<u8>,
    slowest_first: bool,
) -> Vec<(NodeId, NodeId)> {
    if slowest_first {
        slow.sort_by(|a, b| b.2.total_cmp(&a.2));
    }
    let mut relaxed = Vec::new();
    for (a, b, _) in slow {
        if let (Some(&left_a @ 1..), Some(&left_b @ 1..)) = (free.get(a), free.get(b)) {
            free.insert(a, left_a - 1);
            free.insert(b, left_b - 1);
            relaxed.push((a, b));
        } else if slowest_first {
            break;
        }
    }
    relaxed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figure_4() {
        let distances = [
            [0, 45, 24, 89, 81],
            [45, 0, 14, 27, 35],
            [24, 14, 0, 54, 32],
            [89, 27, 54, 0, 18],
            [81, 35, 32, 18, 0],
        ];
        let hundredths = [
            [100, 50, 73, 1, 10],
            [50, 100, 84, 70, 61],
            [73, 84, 100, 40, 64],
            [1, 70, 40, 100, 80],
            [10, 61, 64, 80, 100],
        ];
        assert_eq!(
            distances.map(|row| row.map(|d| (closeness(d.into(), 89.0) * 100.0).round() as u8)),
            hundredths
        );
    }

    #[test]
    fn table_1() {
        let (yes, no, any): (&[bool], &[bool], &[bool]) = (&[true], &[false], &[true, false]);
        let rows = [
            (any, Distance::Critical, any, Some(Precedence::Critical)),
            (yes, Distance::Large, yes, Some(Precedence::Large)),
            (yes, Distance::Large, no, None),
            (no, Distance::Large, any, None),
            (yes, Distance::Average, yes, Some(Precedence::Average)),
            (yes, Distance::Average, no, None),
            (no, Distance::Average, any, None),
            (any, Distance::Close, any, None),
        ];
        for (close, physical, symmetric, policy) in rows {
            for (&close, &symmetric) in close
                .iter()
                .flat_map(|c| symmetric.iter().map(move |s| (c, s)))
            {
                assert_eq!(
                    message_exchange(close, physical, symmetric),
                    policy,
                    "{close} {physical:?} {symmetric}"
                );
            }
        }
    }

    #[test]
    fn figure_3_stops_where_figure_7_goes_on() {
        let [a, b, c, d] = [0, 1, 2, 3].map(NodeId);
        let slow = vec![(a, b, 150.0), (a, c, 140.0), (c, d, 130.0)];
        let degrees = || [a, b, c, d].into_iter().map(|id| (id, 1)).collect();
        assert_eq!(relax(slow.clone(), &mut degrees(), true), [(a, b)]);
        assert_eq!(relax(slow, &mut degrees(), false), [(a, b), (c, d)]);
    }
}
