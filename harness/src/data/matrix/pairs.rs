//! Reads a matrix from a list of pairs, each with its round trip.

use std::collections::BTreeMap;

use super::{MAX_SIDE, Matrix, is_measured, too_many_hosts, unit_in};
use crate::data::cells::{Row, Sheet, is_gap};
use crate::data::{Flaw, Remarks};
use crate::text::listed;
use crate::units::counted;

const SENDER_NAMES: [&str; 7] = [
    "from", "source", "src", "origin", "host1", "node1", "client",
];
const RECEIVER_NAMES: [&str; 8] = [
    "to",
    "destination",
    "dest",
    "dst",
    "target",
    "host2",
    "node2",
    "server",
];
const ROUND_TRIP_WORDS: [&str; 4] = ["rtt", "ping", "latency", "round"];
/// A list is known by its first rows.
const FIRST_ROWS: usize = 12;
/// So few rows of three numbers could also be three hosts, with or without a row of numbers for names.
const MOST_ROWS_OF_A_MATRIX: usize = 4;

/// Where a list has what.
pub struct Layout {
    /// The pairs begin below this line.
    header_line: usize,
    header: Vec<String>,
    from: usize,
    to: usize,
    value: usize,
    /// What makes a value a round trip.
    factor: f64,
}

struct FirstRow {
    line: usize,
    cells: Vec<String>,
    blanks: usize,
    is_comment: bool,
}

impl Layout {
    /// There is none if the sheet is no list of pairs.
    pub fn of(sheet: &Sheet) -> Result<Option<Self>, Flaw> {
        let rows = first_rows(sheet);
        let has_number = |row: &FirstRow| row.cells.iter().any(|cell| sheet.is_numeric(cell));

        for row in rows.iter().filter(|row| !has_number(row)) {
            let place_of = |names: &[&str]| {
                let is_named = |cell: &String| names.contains(&plain(cell).as_str());
                row.cells.iter().position(is_named)
            };
            let ends = place_of(&SENDER_NAMES).zip(place_of(&RECEIVER_NAMES));

            // A matrix may have hosts called `client` and `server`, but then it has rows of those names.
            let is_a_rows_name = |place: usize| {
                let is_below = |other: &&FirstRow| other.line > row.line;
                let mut below = rows.iter().filter(is_below);
                let is_of_numbers = |it: &FirstRow| {
                    it.cells[1..]
                        .iter()
                        .all(|cell| sheet.is_numeric(cell) || is_gap(cell))
                };
                below.any(|other| {
                    other.cells[0].eq_ignore_ascii_case(&row.cells[place]) && is_of_numbers(other)
                })
            };
            let is_prose = sheet.is_spaced()
                && !rows
                    .iter()
                    .any(|it| has_number(it) && it.cells.len() == row.cells.len());

            if let Some((from, to)) = ends.filter(|_| row.cells.len() > 2 && !is_prose)
                && !is_a_rows_name(from)
                && !is_a_rows_name(to)
                && (plain(&row.cells[from]) != "client" || value_column(&row.cells).is_some())
            {
                return Self::headed(row, from, to).map(Some);
            }
        }

        let above = |row: &&FirstRow| row.is_comment || !is_triple(sheet, row);
        let data = Vec::from_iter(rows.iter().skip_while(above).filter(|it| !it.is_comment));
        let header = rows.iter().take_while(above).last();
        if !is_bare_list(sheet, &data)? {
            return Ok(None);
        }

        match header.filter(|header| header.cells.len() == 3 && !has_number(header)) {
            Some(header) => Self::headed(header, 0, 1).map(Some),
            None => Ok(Some(Self {
                header_line: data[0].line - 1,
                header: Vec::new(),
                from: 0,
                to: 1,
                value: 2,
                factor: 1.0,
            })),
        }
    }

    fn headed(header: &FirstRow, from: usize, to: usize) -> Result<Self, Flaw> {
        let names = &header.cells;
        let mut others = (0..names.len()).filter(|&place| place != from && place != to);
        let value = match (others.next(), others.next()) {
            (Some(only), None) => Some(only),
            _ => value_column(names),
        };
        let Some(value) = value else {
            let advice = "call that one `rtt`, and none of the others";
            return Flaw::at(
                header.line,
                format!("it is not clear which column has the round trips; {advice}"),
            );
        };

        let name = plain(&names[value]);
        let is_one_way = name.contains("oneway") || name.starts_with("owd");
        if name.contains("delay") && !is_one_way && !name.contains("round") {
            let name = &names[value];
            let advice = "call it `rtt` or `one_way`";
            return Flaw::at(
                header.line,
                format!("`{name}` could be one way or the round trip; {advice}"),
            );
        }

        Ok(Self {
            header_line: header.line,
            header: names.clone(),
            from,
            to,
            value,
            factor: if is_one_way { 2.0 } else { 1.0 },
        })
    }

    pub fn read(self, sheet: &Sheet, remarks: &mut Remarks) -> Result<Matrix, Flaw> {
        let mut list = List::default();
        sheet.each_row(|row| {
            let is_header = row.line == self.header_line && !self.header.is_empty();
            if row.is_comment || is_header {
                Ok(())
            } else if row.line <= self.header_line {
                remarks.skip_line(row.line);
                Ok(())
            } else {
                list.take(&self, sheet, row, remarks)
            }
        })?;

        let is_unused =
            |&(place, _): &(usize, &String)| ![self.from, self.to, self.value].contains(&place);
        let unused = self.header.iter().enumerate().filter(is_unused);
        let unused = listed(unused.map(|(_, name)| format!("`{name}`")));
        if !unused.is_empty() {
            remarks.add(format!("these columns are not used: {unused}"));
        }

        let mut matrix = list.into_matrix(remarks)?;
        matrix.stated_unit = self.header.get(self.value).and_then(|name| unit_in(name));
        Ok(matrix)
    }
}

fn first_rows(sheet: &Sheet) -> Vec<FirstRow> {
    let mut rows = Vec::new();
    let mut counted = 0;

    // A flaw stops the reading. A true one is met again when the whole sheet is read.
    let _ = sheet.each_row(|row| {
        counted += usize::from(!row.is_comment);
        if counted > FIRST_ROWS {
            return Flaw::whole("enough");
        }
        if row.is_comment {
            rows.pop_if(|last: &mut FirstRow| last.is_comment);
        }
        rows.push(FirstRow {
            line: row.line,
            cells: row.owned_cells(),
            blanks: row.blanks,
            is_comment: row.is_comment,
        });
        Ok(())
    });
    rows
}

/// Only its letters and digits, in lower case.
fn plain(name: &str) -> String {
    let kept = name.chars().filter(|it| it.is_alphanumeric());
    kept.flat_map(char::to_lowercase).collect()
}

/// The one column that names a round trip, or of several the mean or the median.
fn value_column(names: &[String]) -> Option<usize> {
    let only = |words: &[&str]| {
        let has_word = |&place: &usize| words.iter().any(|it| plain(&names[place]).contains(it));
        let mut places = (0..names.len()).filter(has_word);
        places.next().filter(|_| places.next().is_none())
    };

    only(&ROUND_TRIP_WORDS)
        .or_else(|| only(&["median"]))
        .or_else(|| only(&["avg", "mean"]))
        .or_else(|| only(&["delay", "oneway", "owd"]))
}

fn is_triple(sheet: &Sheet, row: &FirstRow) -> bool {
    row.cells.len() == 3 && sheet.is_numeric(&row.cells[2])
}

/// Whether rows without a telling header are pairs: two names and a number, or two whole numbers and a third.
fn is_bare_list(sheet: &Sheet, rows: &[&FirstRow]) -> Result<bool, Flaw> {
    let is_name = |cell: &String| !sheet.is_numeric(cell) && !is_gap(cell);
    let has_names = |row: &&FirstRow| row.cells.len() > 1 && row.cells[..2].iter().all(is_name);
    let is_full = |row: &&FirstRow| row.cells.len() <= 3 && row.cells.len() + row.blanks >= 3;

    let has_numbers = |row: &&FirstRow| row.cells.iter().any(|it| sheet.is_numeric(it));
    let rows = Vec::from_iter(
        rows.iter()
            .copied()
            .filter(|it| has_numbers(it) || is_full(it)),
    );
    if rows.is_empty() || !rows.iter().all(is_full) {
        return Ok(false);
    }
    if rows.iter().all(has_names) {
        return Ok(true);
    }

    let ids_of = |row: &&FirstRow| {
        Some([
            row.cells[0].parse::<u64>().ok()?,
            row.cells.get(1)?.parse().ok()?,
        ])
    };
    if !rows.iter().all(|row| ids_of(row).is_some()) {
        return Ok(false);
    }
    if rows.len() > MOST_ROWS_OF_A_MATRIX {
        return Ok(true);
    }
    if rows.len() < 3 || is_nearest_to_itself(sheet, &rows[rows.len() - 3..]) {
        return Ok(false);
    }

    let message = "this could be a matrix of three hosts, or a list of pairs; \
                   put 0 on the diagonal of a matrix, or the header `from to rtt` above a list";
    Flaw::at(rows[0].line, message)
}

/// Whether no host of a three by three matrix would be further from itself than from another.
fn is_nearest_to_itself(sheet: &Sheet, rows: &[&FirstRow]) -> bool {
    rows.iter().enumerate().all(|(host, row)| {
        let number = |cell: &String| sheet.number(row.line, cell).ok().flatten();
        let own = row.cells.get(host).and_then(number).unwrap_or(0.0);
        let mut measured = row
            .cells
            .iter()
            .filter_map(number)
            .filter(|&it| is_measured(it));
        measured.all(|other| own <= other)
    })
}

struct Measurement {
    from: u16,
    to: u16,
    round_trip: f64,
}

#[derive(Default)]
struct List {
    names: Vec<String>,
    /// By name in lower case.
    hosts: BTreeMap<String, u16>,
    measurements: Vec<Measurement>,
    /// The first line of words below the pairs.
    footer: Option<usize>,
}

impl List {
    fn take(
        &mut self,
        layout: &Layout,
        sheet: &Sheet,
        row: Row,
        remarks: &mut Remarks,
    ) -> Result<(), Flaw> {
        let cell = |place: usize| row.cells.get(place).copied().unwrap_or_default();
        let from = cell(layout.from);
        let to = cell(layout.to);
        let value = cell(layout.value);
        let has_value = row.cells.len() + row.blanks > layout.value;

        let round_trip = match sheet.number(row.line, value)? {
            _ if from.is_empty() || to.is_empty() || !has_value => None,
            None if is_gap(value) => Some(f64::NAN),
            None if value.starts_with(char::is_numeric)
                || self.hosts.contains_key(&from.to_lowercase()) =>
            {
                let advice =
                    "leave a cell that was not measured empty, and give the unit in the scenario";
                return Flaw::at(row.line, format!("`{value}` is not a number; {advice}"));
            }
            number => number,
        };
        let Some(round_trip) = round_trip else {
            // A row of units may stand between the header and the pairs.
            if !self.names.is_empty() || !from.is_empty() {
                self.footer.get_or_insert(row.line);
            }
            remarks.skip_line(row.line);
            return Ok(());
        };

        if let Some(line) = self.footer {
            return Flaw::at(line, "this line is not two hosts and a round trip");
        }
        if row.cells.len() > layout.header.len().max(3) {
            return Flaw::at(row.line, "this row has more cells than the rows above");
        }

        let measurement = Measurement {
            from: self.host(row.line, from)?,
            to: self.host(row.line, to)?,
            round_trip: round_trip * layout.factor,
        };
        self.measurements
            .extend(Some(measurement).filter(|it| is_measured(it.round_trip)));
        Ok(())
    }

    fn host(&mut self, line: usize, name: &str) -> Result<u16, Flaw> {
        let next = self.names.len() as u16;
        let host = *self.hosts.entry(name.to_lowercase()).or_insert(next);
        if host == next {
            self.names.push(name.to_owned());
        }

        match self.names.len() > MAX_SIDE {
            true => Flaw::at(line, too_many_hosts()),
            false => Ok(host),
        }
    }

    fn into_matrix(mut self, remarks: &mut Remarks) -> Result<Matrix, Flaw> {
        let mut matrix = Matrix::blank(self.names)?;
        self.measurements.sort_unstable_by(|a, b| {
            let by_pair = (a.from, a.to).cmp(&(b.from, b.to));
            by_pair.then(a.round_trip.total_cmp(&b.round_trip))
        });

        let mut repeated = 0;
        for of_pair in self
            .measurements
            .chunk_by(|a, b| (a.from, a.to) == (b.from, b.to))
        {
            let lower = &of_pair[(of_pair.len() - 1) / 2];
            let upper = &of_pair[of_pair.len() / 2];
            let median = f64::midpoint(lower.round_trip, upper.round_trip);
            matrix.set(lower.from.into(), lower.to.into(), median);
            repeated += usize::from(of_pair.len() > 1);
        }

        if repeated > 0 {
            let pairs = counted(repeated, "pair");
            remarks.add(format!(
                "the median is used for {pairs} listed more than once"
            ));
        }
        Ok(matrix)
    }
}
