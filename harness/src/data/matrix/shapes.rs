//! Says which pair of hosts each number of a grid belongs to, be the grid a square, a triangle or a rectangle.

use std::collections::BTreeMap;

use super::grid::{Grid, GridRow, Words};
use super::{Matrix, is_measured, unit_in};
use crate::data::{Flaw, Remarks};
use crate::units::counted;

#[derive(Clone, Copy, PartialEq)]
enum Outline {
    /// Each row is one longer than the row above it.
    Lower,
    /// Each row is one shorter, and has no empty cells to push it to the right.
    Upper,
    Full,
}

pub fn place(mut grid: Grid, remarks: &mut Remarks) -> Result<Matrix, Flaw> {
    drop_titles(&mut grid, remarks);
    if grid.rows.is_empty() {
        return Flaw::whole("it holds no row of numbers, with or without a name before them");
    }
    check_names(&grid.rows)?;

    let corner = grid.header.as_ref().map(|header| header.cells[0].clone());
    let mut matrix = match outline_of(&grid.rows) {
        Outline::Full => place_full(&mut grid, remarks)?,
        outline => place_triangle(&mut grid, outline)?,
    };

    let is_corner = |cell: &String| grid.header.is_none() && !matrix.names.contains(cell);
    matrix.stated_unit = corner.filter(is_corner).and_then(|corner| unit_in(&corner));
    grid.skip_the_rest(remarks);
    Ok(matrix)
}

/// A title that ends in a number looks like the tip of a triangle, until no triangle follows.
fn drop_titles(grid: &mut Grid, remarks: &mut Remarks) {
    let is_short = |row: &&GridRow| row.values.len() == 1 && row.blanks == 0;
    let short = grid.rows.iter().take_while(is_short).count();
    let rest = &grid.rows[short..];

    let is_square = rest.len() > 1 && rest.iter().all(|row| row.values.len() >= rest.len());
    if is_square && outline_of(&grid.rows) != Outline::Lower {
        for title in grid.rows.drain(..short) {
            remarks.skip_line(title.line);
        }
    }
}

fn check_names(rows: &[GridRow]) -> Result<(), Flaw> {
    let named = rows
        .iter()
        .find_map(|row| Some((row.line, row.name.as_ref()?)));
    match named {
        Some((line, name)) if rows.iter().any(|row| row.name.is_none()) => Flaw::at(
            line,
            format!("`{name}` is not a number, and other rows have no name"),
        ),
        _ => Ok(()),
    }
}

fn outline_of(rows: &[GridRow]) -> Outline {
    let lengths = Vec::from_iter(rows.iter().map(|row| row.values.len()));
    let grows = lengths.windows(2).all(|two| two[0] + 1 == two[1]);
    let shrinks = lengths.windows(2).all(|two| two[0] == two[1] + 1);

    match lengths[..] {
        [0 | 1, ..] if grows => Outline::Lower,
        [_, .., 0 | 1] if shrinks => Outline::Upper,
        _ => Outline::Full,
    }
}

fn row_names(rows: &[GridRow]) -> Option<Vec<String>> {
    rows.iter().map(|row| row.name.clone()).collect()
}

fn numbered(count: usize) -> Vec<String> {
    (1..=count).map(|number| format!("h{number}")).collect()
}

fn is_same(a: &str, b: &str) -> bool {
    a.to_lowercase() == b.to_lowercase()
}

fn place_triangle(grid: &mut Grid, outline: Outline) -> Result<Matrix, Flaw> {
    let is_lower = outline == Outline::Lower;
    let inner_end = |row: &GridRow| match is_lower {
        true => row.values.last().copied(),
        false => row.values.first().copied(),
    };

    let longest = grid
        .rows
        .iter()
        .map(|row| row.values.len())
        .max()
        .unwrap_or(0);
    let has_every_host = longest < grid.rows.len();
    let has_diagonal = !has_every_host && !grid.rows.iter().filter_map(inner_end).any(is_measured);
    let side = longest + usize::from(!has_diagonal);
    if side > grid.rows.len()
        && row_names(&grid.rows).is_none()
        && could_have_diagonal(&grid.rows, inner_end)
    {
        return unclear_diagonal(&grid.rows);
    }

    let mut matrix = Matrix::blank(names_of_triangle(grid, is_lower, side)?)?;
    for row in &grid.rows {
        // A row's length says which host it is of.
        let off_diagonal = row.values.len() - usize::from(has_diagonal);
        let (from, first_to) = match is_lower {
            true => (off_diagonal, 0),
            false => (side - 1 - off_diagonal, side - row.values.len()),
        };
        for (to, &value) in (first_to..).zip(&row.values) {
            matrix.set(from, to, value);
        }
    }
    Ok(matrix)
}

/// Some data sets measure each host against itself, which is then far nearer than any other.
fn could_have_diagonal(rows: &[GridRow], inner_end: impl Fn(&GridRow) -> Option<f64>) -> bool {
    let furthest_inner = rows.iter().filter_map(inner_end).fold(0.0, f64::max);
    let values = rows.iter().flat_map(|row| &row.values);
    let further = values
        .filter(|&&value| value > furthest_inner * 2.0)
        .count();

    rows.len() > 2 && further == rows.len() * (rows.len() - 1) / 2
}

fn unclear_diagonal<T>(rows: &[GridRow]) -> Result<T, Flaw> {
    let hosts = rows.len();
    let message = format!(
        "this triangle could be of {hosts} hosts with its diagonal, or of {} without; \
         put 0 on the diagonal, or add a row with only the name of the host that has no numbers",
        hosts + 1
    );
    Flaw::at(rows[0].line, message)
}

fn names_of_triangle(grid: &mut Grid, is_lower: bool, side: usize) -> Result<Vec<String>, Flaw> {
    let header = grid
        .header
        .take_if(|it| (side - 1..=side + 1).contains(&it.cells.len()));
    let Some(mut names) = row_names(&grid.rows) else {
        return Ok(match header {
            Some(header) if header.cells.len() >= side => last_cells(&header, side).to_vec(),
            other => {
                grid.header = grid.header.take().or(other);
                numbered(side)
            }
        });
    };

    // The header says where the rows' hosts stand, and so which host has no row.
    let (header, title) = match header {
        Some(it)
            if it
                .cells
                .iter()
                .any(|cell| names.iter().any(|name| is_same(cell, name))) =>
        {
            (Some(it), None)
        }
        other => (None, other),
    };
    grid.header = grid.header.take().or(title);

    if names.len() < side {
        let is_new = |cell: &&String| !cell.is_empty() && !names.iter().any(|it| is_same(it, cell));
        let in_header = header
            .iter()
            .flat_map(|it| &it.cells)
            .rfind(is_new)
            .cloned();
        let mut alone = || match is_lower {
            true => grid.word_above.take(),
            false => grid.word_below.take(),
        };
        let Some(name) = in_header.or_else(|| alone()?.cells.pop()) else {
            return unclear_diagonal(&grid.rows);
        };
        names.insert(if is_lower { 0 } else { names.len() }, name);
    }

    if let Some(header) = header {
        let places = header
            .cells
            .iter()
            .filter_map(|cell| names.iter().position(|it| is_same(it, cell)));
        if !places.is_sorted() {
            return Flaw::at(
                header.line,
                "a triangle's columns must be in the order of its rows",
            );
        }
    }
    Ok(names)
}

fn last_cells(header: &Words, count: usize) -> &[String] {
    &header.cells[header.cells.len() - count..]
}

/// A square, or a rectangle that has names on both axes.
fn place_full(grid: &mut Grid, remarks: &mut Remarks) -> Result<Matrix, Flaw> {
    let height = grid.rows.len();
    let fits = |width: usize| {
        let fits_row =
            |row: &GridRow| (row.values.len()..=row.values.len() + row.blanks).contains(&width);
        grid.rows.iter().all(fits_row)
    };
    let names = row_names(&grid.rows);

    let widths = grid.header.iter().flat_map(|it| {
        let has_corner = !names
            .iter()
            .flatten()
            .any(|name| is_same(name, &it.cells[0]));
        has_corner
            .then(|| it.cells.len() - 1)
            .into_iter()
            .chain([it.cells.len()])
    });
    let widths = Vec::from_iter(widths.filter(|&width| fits(width)));
    let width = match names {
        _ if widths.contains(&height) => Some(height),
        Some(_) => widths.first().copied(),
        None => None,
    };

    let header = width.and_then(|_| grid.header.take());
    let Some((header, width)) = header.zip(width) else {
        if !fits(height) {
            return not_square(&grid.rows);
        }
        return place_in_order(&grid.rows, names.unwrap_or_else(|| numbered(height)));
    };

    let columns = last_cells(&header, width);
    match names {
        Some(names) => place_by_names(&grid.rows, names, header.line, columns, remarks),
        None => place_in_order(&grid.rows, columns.to_vec()),
    }
}

fn not_square<T>(rows: &[GridRow]) -> Result<T, Flaw> {
    let is_odd =
        |row: &&GridRow| !(row.values.len()..=row.values.len() + row.blanks).contains(&rows.len());
    let odd = rows.iter().find(is_odd).expect("some row does not fit");

    let message = format!(
        "this row has {} but the table has {}; a matrix must be square or a triangle, \
         or have names for both its rows and its columns",
        counted(odd.values.len(), "number"),
        counted(rows.len(), "row")
    );
    Flaw::at(odd.line, message)
}

fn place_in_order(rows: &[GridRow], names: Vec<String>) -> Result<Matrix, Flaw> {
    let hosts = Vec::from_iter(0..names.len());
    Ok(filled(Matrix::blank(names)?, rows, &hosts))
}

fn filled(mut matrix: Matrix, rows: &[GridRow], host_of_column: &[usize]) -> Matrix {
    for (from, row) in rows.iter().enumerate() {
        for (&value, &to) in row.values.iter().zip(host_of_column) {
            matrix.set(from, to, value);
        }
    }
    matrix
}

fn place_by_names(
    rows: &[GridRow],
    mut names: Vec<String>,
    line: usize,
    columns: &[String],
    remarks: &mut Remarks,
) -> Result<Matrix, Flaw> {
    let mut hosts: BTreeMap<_, _> = names.iter().map(|it| it.to_lowercase()).zip(0..).collect();
    let is_new = |name: &&String| !hosts.contains_key(&name.to_lowercase());
    let new = Vec::from_iter(columns.iter().filter(is_new));

    if columns.len() == rows.len() {
        let on_diagonal = |(place, row): (usize, &GridRow)| row.values.get(place).copied();
        let has_empty_diagonal = !rows
            .iter()
            .enumerate()
            .filter_map(on_diagonal)
            .any(is_measured);

        // Those words are a title, or other names for the same hosts.
        if new.len() == columns.len() && has_empty_diagonal {
            remarks.skip_line(line);
            return place_in_order(rows, names);
        }
        // In a square, a few names that differ are more likely misspelt than other hosts.
        if let Some(odd) = new.first().filter(|_| new.len() < columns.len()) {
            return Flaw::at(line, format!("column `{odd}` has no row of that name"));
        }
    }

    let mut host_of_column = Vec::new();
    for name in columns {
        let host = *hosts.entry(name.to_lowercase()).or_insert(names.len());
        if host == names.len() {
            names.push(name.clone());
        }
        if host_of_column.contains(&host) {
            return Flaw::at(line, format!("two columns are called `{name}`"));
        }
        host_of_column.push(host);
    }
    Ok(filled(Matrix::blank(names)?, rows, &host_of_column))
}
