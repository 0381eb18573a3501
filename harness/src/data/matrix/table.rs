//! Reads a matrix from a table, with names on either axis, both or neither, and words above or below it.

use std::collections::{BTreeMap, BTreeSet};

use super::{MAX_SIDE, Matrix, measured};
use crate::data::Flaw;
use crate::data::cells::Cells;

/// Words that mean "not measured".
const GAPS: [&str; 10] = [
    "", "-", "--", "?", "na", "n/a", "#n/a", "nan", "null", "none",
];

struct Header {
    line: usize,
    cells: Vec<String>,
}

struct Row {
    line: usize,
    label: Option<String>,
    values: Vec<f64>,
    /// Empty cells after the last value.
    blanks: usize,
}

#[derive(Default)]
struct Table {
    header: Option<Header>,
    rows: Vec<Row>,
    /// The first line of words below the rows.
    footer: Option<usize>,
}

pub fn read(text: &str) -> Result<Matrix, Flaw> {
    let (reader, mut table) = (Cells::new(text), Table::default());
    reader.each_row(|line, cells, blanks| table.take_line(&reader, line, cells, blanks))?;
    table.take_numbers_for_names();
    table.drop_empty_first_column();
    table.into_matrix()
}

impl Table {
    fn take_line(
        &mut self,
        reader: &Cells,
        line: usize,
        cells: &[&str],
        blanks: usize,
    ) -> Result<(), Flaw> {
        if cells.len() > MAX_SIDE + 2 || self.rows.len() > MAX_SIDE {
            return Flaw::at(
                line,
                format!("the matrix is over the limit of {MAX_SIDE} hosts"),
            );
        }
        let value = |cell: &str| -> Result<Option<f64>, Flaw> {
            Ok(reader.number(line, cell)?.or_else(|| {
                GAPS.contains(&cell.to_lowercase().as_str())
                    .then_some(f64::NAN)
            }))
        };
        let Some((&first, rest)) = cells.split_first() else {
            return Ok(());
        };
        let rows_have_names = self.rows.last().is_some_and(|row| row.label.is_some());
        let could_be_host = self.header.is_some() && first.eq_ignore_ascii_case("na");
        let first_value = value(first)
            .ok()
            .flatten()
            .filter(|_| !rows_have_names && !could_be_host);
        let label = first_value.is_none().then(|| first.to_owned());
        let (mut row, mut word) = (
            Row {
                line,
                label,
                values: Vec::from_iter(first_value),
                blanks,
            },
            None,
        );
        for cell in rest {
            match value(cell)? {
                Some(number) => row.values.push(number),
                None => word = word.or(Some(cell)),
            }
        }
        let begun = self.header.is_some() || !self.rows.is_empty();
        let mostly_numbers =
            row.values.iter().filter(|value| !value.is_nan()).count() * 2 >= rest.len();
        match word {
            None if self.belongs(&row) => match self.footer {
                Some(footer) => return Flaw::at(footer, "this line is not a row of numbers"),
                None => self.rows.push(row),
            },
            Some(word) if begun && mostly_numbers && cells.len() > 2 => {
                let advice =
                    "leave a cell that was not measured empty, and give the unit in the scenario";
                return Flaw::at(line, format!("`{word}` is not a number; {advice}"));
            }
            _ if !self.rows.is_empty() => self.footer = self.footer.or(Some(line)),
            // A caption of one cell does not replace the names above it.
            _ if cells.len() == 1
                && self
                    .header
                    .as_ref()
                    .is_some_and(|header| header.cells.len() > 1) => {}
            _ => {
                self.header = Some(Header {
                    line,
                    cells: cells.iter().map(|&cell| cell.to_owned()).collect(),
                })
            }
        }
        Ok(())
    }

    /// Whether a line without stray words is a row, and not a title that ends in a number.
    fn belongs(&self, row: &Row) -> bool {
        let named_above = self
            .header
            .as_ref()
            .zip(row.label.as_ref())
            .is_some_and(|(it, name)| it.cells.contains(name));
        named_above || row.values.len() >= if self.rows.is_empty() { 2 } else { 1 }
    }

    /// Hosts named by numbers, as pandas writes them: the top row repeats the first column.
    fn take_numbers_for_names(&mut self) {
        let [top, body @ ..] = self.rows.as_mut_slice() else {
            return;
        };
        if body.len() < 2 || (top.label.is_none() && !top.values[0].is_nan()) {
            return;
        }
        let ids = &top.values[usize::from(top.label.is_none())..];
        let id_of = |row: &Row| {
            row.label
                .as_ref()
                .map_or(row.values.first().copied(), |label| label.parse().ok())
        };
        if ids.len() == body.len()
            && body
                .iter()
                .zip(ids)
                .all(|(row, &id)| id_of(row) == Some(id))
        {
            for row in body.iter_mut().filter(|row| row.label.is_none()) {
                row.label = Some(row.values.remove(0).to_string());
            }
            self.rows.remove(0);
            self.header = None;
        }
    }

    fn drop_empty_first_column(&mut self) {
        let starts_empty = |row: &Row| {
            row.label.is_none() && row.values.first().is_some_and(|first| first.is_nan())
        };
        if self.rows.iter().all(starts_empty)
            && self
                .rows
                .iter()
                .any(|row| row.values.len() == self.rows.len() + 1)
        {
            self.rows
                .iter_mut()
                .for_each(|row| _ = row.values.remove(0));
        }
    }

    fn into_matrix(self) -> Result<Matrix, Flaw> {
        let (rows, side) = (&self.rows, self.rows.len());
        let labels: Option<Vec<_>> = rows.iter().map(|row| row.label.clone()).collect();
        if labels.is_none()
            && let Some((line, odd)) = rows
                .iter()
                .find_map(|row| Some((row.line, row.label.as_ref()?)))
        {
            return Flaw::at(
                line,
                format!("`{odd}` is not a number, and other rows have no name"),
            );
        }
        if let Some(row) = rows
            .iter()
            .find(|row| !(row.values.len()..=row.values.len() + row.blanks).contains(&side))
        {
            let numbers = row.values.len();
            let message = format!(
                "this row has {numbers} numbers but there are {side} rows; a matrix must be square"
            );
            return Flaw::at(row.line, message);
        }
        let header = self
            .header
            .filter(|header| (side..=side + 1).contains(&header.cells.len()));
        let columns = header
            .as_ref()
            .map(|header| (header.line, &header.cells[header.cells.len() - side..]));
        let names = labels.or(columns.map(|(_, names)| names.to_vec()));
        let names = names.unwrap_or_else(|| (1..=side).map(|row| format!("h{row}")).collect());
        let order = columns.map_or(Ok((0..side).collect()), |(line, columns)| {
            rows_of(line, columns, &names)
        })?;
        let mut cells = vec![f64::NAN; side * side];
        for (row, out) in rows.iter().zip(cells.chunks_mut(side.max(1))) {
            row.values
                .iter()
                .zip(&order)
                .for_each(|(&value, &column)| out[column] = measured(value));
        }
        Ok(Matrix { names, cells })
    }
}

/// For each column, the row of the same name.
fn rows_of(line: usize, columns: &[String], rows: &[String]) -> Result<Vec<usize>, Flaw> {
    let place: BTreeMap<_, _> = rows
        .iter()
        .map(|name| name.to_lowercase())
        .zip(0..)
        .collect();
    let find = |name: &String| match place.get(&name.to_lowercase()) {
        Some(&row) => Ok(row),
        None => Flaw::at(line, format!("column `{name}` has no row of that name")),
    };
    let order: Vec<_> = columns.iter().map(find).collect::<Result<_, _>>()?;
    if order.iter().collect::<BTreeSet<_>>().len() < place.len() {
        return Flaw::at(line, "two columns have the same name");
    }
    Ok(order)
}
