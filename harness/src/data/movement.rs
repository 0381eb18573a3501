//! Reads movement files in ns-2's format or in BonnMotion's own. Both are in metres and seconds.

use std::collections::BTreeMap;

use laglab_node::Point;

use super::cells::{Row, Sheet};
use super::{Flaw, Remarks};
use crate::network::Track;

/// No place, time or speed is as large as this.
const TOO_LARGE: f64 = 1e9;
const HEIGHTS_UNUSED: &str = "its heights are not used, since the radio's floor plan is flat";

/// Each node's track, by its number.
pub type Tracks = BTreeMap<usize, Track>;

pub fn parse(text: &str, remarks: &mut Remarks) -> Result<Tracks, Flaw> {
    let is_ns2 = text.contains('$');
    let tracks = if is_ns2 {
        of_ns2(text, remarks)?
    } else {
        of_bonnmotion(text, remarks)?
    };

    if tracks.is_empty() {
        return Flaw::at(1, "the file holds no movement");
    }
    Ok(tracks)
}

fn checked(line: usize, word: &str, number: Option<f64>) -> Result<f64, Flaw> {
    match number {
        Some(number) if number.abs() < TOO_LARGE => Ok(number),
        Some(_) => Flaw::at(
            line,
            format!("`{word}` is too large for a place, a time or a speed"),
        ),
        None => Flaw::at(line, format!("`{word}` is not a number")),
    }
}

/// Each line is one node's waypoints, as a time, an x and a y for each. Below a line `#3D` they have a height too.
fn of_bonnmotion(text: &str, remarks: &mut Remarks) -> Result<Tracks, Flaw> {
    let sheet = Sheet::new(text);
    let mut tracks = Tracks::new();
    let mut numbers_a_waypoint = 3;

    sheet.each_row(|row| {
        if row.is_comment && row.cells[0].eq_ignore_ascii_case("3D") {
            numbers_a_waypoint = 4;
            remarks.add(HEIGHTS_UNUSED);
        } else if !row.is_comment && tracks.is_empty() && !sheet.is_numeric(row.cells[0]) {
            remarks.skip_line(row.line);
        } else if !row.is_comment {
            tracks.insert(tracks.len(), track_in(&sheet, row, numbers_a_waypoint)?);
        }
        Ok(())
    })?;
    Ok(tracks)
}

fn track_in(sheet: &Sheet, row: Row, numbers_a_waypoint: usize) -> Result<Track, Flaw> {
    let line = row.line;
    let number = |cell: &&str| checked(line, cell, sheet.number(line, cell)?);
    let numbers: Vec<_> = row.cells.iter().map(number).collect::<Result<_, _>>()?;

    // A table with one waypoint on each line would otherwise pass for so many hosts that stand still.
    if !numbers.len().is_multiple_of(numbers_a_waypoint) || numbers[0] != 0.0 {
        let layout = "one node's waypoints from time 0 on, each as a time, an x and a y";
        return Flaw::at(
            line,
            format!("a line of BonnMotion's format holds {layout}"),
        );
    }

    let mut track = Track::standing(Point::new(numbers[1], numbers[2]));
    for waypoint in numbers.chunks(numbers_a_waypoint).skip(1) {
        let time = waypoint[0];
        if time < track.end().0 {
            return Flaw::at(line, format!("time runs backwards at {time}"));
        }
        track.arrive(time, Point::new(waypoint[1], waypoint[2]));
    }
    Ok(track)
}

struct Command {
    /// There is none for what is set before the start.
    time: Option<f64>,
    action: Action,
}

#[derive(Clone, Copy)]
enum Action {
    SetX(f64),
    SetY(f64),
    Head { goal: Point, speed: f64 },
}

fn of_ns2(text: &str, remarks: &mut Remarks) -> Result<Tracks, Flaw> {
    let mut commands: BTreeMap<usize, Vec<Command>> = BTreeMap::new();
    let line_end = if text.contains('\n') { '\n' } else { '\r' };

    for (line, written) in (1..).zip(text.split(line_end)) {
        let written = written.to_lowercase().replace('"', " ");
        let words: Vec<_> = written.split_whitespace().collect();
        if words.first().is_none_or(|word| word.starts_with('#')) {
            continue;
        }

        if commands.is_empty() && !written.contains('$') {
            remarks.skip_line(line);
        } else if let Some((node, command)) = command_in(line, &words, remarks)? {
            commands.entry(node).or_default().push(command);
        }
    }

    commands
        .into_iter()
        .map(|(node, commands)| Ok((node, follow(node, commands)?)))
        .collect()
}

/// The node and what it is to do, unless the line does not move it.
fn command_in(
    line: usize,
    words: &[&str],
    remarks: &mut Remarks,
) -> Result<Option<(usize, Command)>, Flaw> {
    let number = |word: &str| checked(line, word, word.parse().ok());
    let (time, words) = match words {
        ["$ns_", "at", time, rest @ ..] => (Some(number(time)?), rest),
        words => (None, words),
    };
    let node = words.first().and_then(|word| {
        let digits = word.strip_circumfix("$node_(", ')')?;
        digits.parse().ok()
    });

    let (node, action) = match (node, words) {
        // These are hop counts for ns-2's own statistics.
        (_, ["$god_", ..]) => return Ok(None),
        (Some(_), [_, "set", "z_", height]) => {
            if number(height)? != 0.0 {
                remarks.add(HEIGHTS_UNUSED);
            }
            return Ok(None);
        }
        (Some(node), [_, "set", "x_", x]) => (node, Action::SetX(number(x)?)),
        (Some(node), [_, "set", "y_", y]) => (node, Action::SetY(number(y)?)),
        (Some(node), [_, "setdest", x, y, speed]) => {
            let goal = Point::new(number(x)?, number(y)?);
            let speed = number(speed)?;
            (node, Action::Head { goal, speed })
        }
        _ => {
            let forms = r#"`$node_(N) set X_ …` or `$ns_ at T "$node_(N) setdest X Y SPEED"`"#;
            return Flaw::at(line, format!("expected {forms}"));
        }
    };

    let goes_backwards = matches!(action, Action::Head { speed, .. } if speed < 0.0);
    if goes_backwards || time.is_some_and(|time| time < 0.0) {
        return Flaw::at(line, "times and speeds cannot be negative");
    }
    Ok(Some((node, Command { time, action })))
}

fn follow(node: usize, mut commands: Vec<Command>) -> Result<Track, Flaw> {
    commands.sort_by(|a, b| a.time.partial_cmp(&b.time).expect("no time is NaN"));

    let mut x = None;
    let mut y = None;
    for command in commands.iter().take_while(|it| it.time <= Some(0.0)) {
        match command.action {
            Action::SetX(to) => x = Some(to),
            Action::SetY(to) => y = Some(to),
            Action::Head { .. } => {}
        }
    }
    let Some((x, y)) = x.zip(y) else {
        return Flaw::whole(format!(
            "node {node} has no starting place; it needs `set X_` and `set Y_`"
        ));
    };

    let mut track = Track::standing(Point::new(x, y));
    for Command { time, action } in commands {
        let time = time.unwrap_or(0.0);
        let here = track.stop(time);
        match action {
            Action::Head { goal, speed } if speed > 0.0 => {
                track.arrive(time + here.distance(goal) / speed, goal);
            }
            Action::Head { .. } => {}
            Action::SetX(x) => track.arrive(time, Point { x, ..here }),
            Action::SetY(y) => track.arrive(time, Point { y, ..here }),
        }
    }
    Ok(track)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_formats_give_the_same_walk() {
        // In ns-2's, a new destination takes over where the node then is.
        let ns2 = "$node_(1) set X_ 0\n$node_(1) set Y_ 0\n# a comment\n$ns_ at 1 \"$node_(1) setdest 100 0 2\"\n\
                   $ns_ at 6 \"$node_(1) setdest 10 10 1\"\n";
        let flat = "0.0 5 5\n0.0 0 0 1.0 0 0 6.0 10 0 16.0 10 10\n";
        let high = "#3D\r\n0 5 5 1\r\n0 0 0 1 1 0 0 1 6 10 0 2 16 10 10 2\r\n";

        for text in [ns2, flat, high] {
            let track = &parse(text, &mut Remarks::default()).unwrap()[&1];
            let expected = [(0.0, 0.0), (5.0, 0.0), (10.0, 5.0), (10.0, 10.0)];

            assert_eq!(
                [0.5, 3.5, 11.0, 99.0].map(|time| track.at(time)),
                expected.map(|(x, y)| Point::new(x, y))
            );
        }
    }

    #[test]
    fn a_table_of_one_waypoint_a_line_is_not_taken_for_many_nodes() {
        let flaw = parse("0 1 1\n5 2 2\n", &mut Remarks::default()).unwrap_err();
        assert_eq!(flaw.line, Some(2));
    }
}
