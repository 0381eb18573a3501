//! Reads ns-2 movement files, as BonnMotion writes them: metres, seconds and m/s.

use std::collections::BTreeMap;

use laglab_node::Point;

use super::{Flaw, cells};
use crate::network::Track;

enum Move {
    Head(Point, f64),
    Set(char, f64),
}

/// Each node's track, by its number.
pub fn parse(text: &str) -> Result<BTreeMap<usize, Track>, Flaw> {
    let mut moves: BTreeMap<usize, Vec<(Option<f64>, Move)>> = BTreeMap::new();
    for (number, line) in cells::lines(text) {
        let line = line.to_lowercase().replace('"', " ");
        let words: Vec<_> = line.split_whitespace().collect();
        let value = |word: &str| match word.parse::<f64>() {
            Ok(value) if value.abs() < 1e9 => Ok(value),
            _ => Flaw::at(number, format!("`{word}` is not a number")),
        };
        let (time, command) = match words.as_slice() {
            ["$ns_", "at", time, command @ ..] => (Some(value(time)?), command),
            command => (None, command),
        };
        let node = command.first().and_then(|word| {
            word.strip_prefix("$node_(")?
                .strip_suffix(')')?
                .parse()
                .ok()
        });
        let step = match (node, command) {
            (_, ["$god_", ..]) | (Some(_), [_, "set", "z_", _]) => continue,
            (Some(_), [_, "set", axis @ ("x_" | "y_"), to]) => {
                Move::Set(if *axis == "x_" { 'x' } else { 'y' }, value(to)?)
            }
            (Some(_), [_, "setdest", x, y, speed]) => {
                Move::Head(Point::new(value(x)?, value(y)?), value(speed)?)
            }
            _ => {
                return Flaw::at(
                    number,
                    r#"expected `$node_(N) set X_ …` or `$ns_ at T "$node_(N) setdest X Y SPEED"`"#,
                );
            }
        };
        if time.is_some_and(|time| time < 0.0)
            || matches!(step, Move::Head(_, speed) if speed < 0.0)
        {
            return Flaw::at(number, "times and speeds cannot be negative");
        }
        moves
            .entry(node.unwrap_or_default())
            .or_default()
            .push((time, step));
    }
    if moves.is_empty() {
        return Flaw::at(1, "the file holds no movement");
    }
    moves
        .into_iter()
        .map(|(node, moves)| Ok((node, follow(node, moves)?)))
        .collect()
}

fn follow(node: usize, mut moves: Vec<(Option<f64>, Move)>) -> Result<Track, Flaw> {
    moves.sort_by(|a, b| a.0.unwrap_or(-1.0).total_cmp(&b.0.unwrap_or(-1.0)));
    let start = |axis| {
        let early = moves
            .iter()
            .take_while(|(time, _)| time.is_none_or(|time| time == 0.0));
        early
            .filter_map(|(_, step)| {
                if let Move::Set(set, to) = *step {
                    (set == axis).then_some(to)
                } else {
                    None
                }
            })
            .last()
    };
    let (Some(x), Some(y)) = (start('x'), start('y')) else {
        return Flaw::whole(format!(
            "node {node} has no starting place; it needs `set X_` and `set Y_`"
        ));
    };
    let mut track = Track::standing(Point::new(x, y));
    for (time, step) in moves {
        let time = time.unwrap_or(0.0);
        let here = track.stop(time);
        match step {
            Move::Head(goal, speed) if speed > 0.0 => {
                track.arrive(time + here.distance(goal) / speed, goal)
            }
            Move::Head(..) => {}
            Move::Set('x', x) => track.arrive(time, Point { x, ..here }),
            Move::Set(_, y) => track.arrive(time, Point { y, ..here }),
        }
    }
    Ok(track)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_destination_takes_over_where_the_node_then_is() {
        let text = "$node_(1) set X_ 0\n$node_(1) set Y_ 0\n# a comment\n$ns_ at 1 \"$node_(1) setdest 100 0 2\"\n\
                    $ns_ at 6 \"$node_(1) setdest 10 10 1\"\n";
        let track = &parse(text).unwrap()[&1];
        let seen = [0.5, 3.5, 11.0, 99.0].map(|time| track.at(time));
        assert_eq!(
            seen,
            [(0.0, 0.0), (5.0, 0.0), (10.0, 5.0), (10.0, 10.0)].map(|(x, y)| Point::new(x, y))
        );
    }
}
