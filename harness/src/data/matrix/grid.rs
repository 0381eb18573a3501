//! Finds the rows of numbers in a table, their names, and the line that names the columns.

use super::{MAX_SIDE, too_many_hosts};
use crate::data::cells::{Row, Sheet, is_gap};
use crate::data::{Flaw, Remarks};

/// A line that is not of numbers.
pub struct Words {
    pub line: usize,
    pub cells: Vec<String>,
}

pub struct GridRow {
    pub line: usize,
    pub name: Option<String>,
    /// NaN stands for a gap.
    pub values: Vec<f64>,
    /// Empty cells after the last value.
    pub blanks: usize,
}

#[derive(Default)]
pub struct Grid {
    /// The last line above the rows that has several cells.
    pub header: Option<Words>,
    /// A single word right above the rows, and one right below. In a triangle it is the host that has no numbers.
    pub word_above: Option<Words>,
    pub word_below: Option<Words>,
    pub rows: Vec<GridRow>,
    first_footer: Option<usize>,
}

pub fn read(sheet: &Sheet, remarks: &mut Remarks) -> Result<Grid, Flaw> {
    let mut grid = Grid::default();
    sheet.each_row(|row| match row.is_comment {
        true => Ok(()),
        false => grid.take(sheet, row, remarks),
    })?;

    grid.drop_empty_first_column();
    grid.take_numbers_for_names(remarks);
    Ok(grid)
}

fn skip(words: Option<Words>, remarks: &mut Remarks) {
    if let Some(words) = words {
        remarks.skip_line(words.line);
    }
}

impl Grid {
    fn take(&mut self, sheet: &Sheet, row: Row, remarks: &mut Remarks) -> Result<(), Flaw> {
        // A sheet may have an empty column, a column of names, and a row of numbers for names.
        if row.cells.len() > MAX_SIDE + 2 || self.rows.len() > MAX_SIDE {
            return Flaw::at(row.line, too_many_hosts());
        }

        match self.numbers_in(sheet, row)? {
            Some(numbers) => {
                if let Some(footer) = self.first_footer {
                    return Flaw::at(footer, "this line is not a row of numbers");
                }
                self.rows.push(numbers);
            }
            None => self.take_words(row, remarks),
        }
        Ok(())
    }

    fn numbers_in(&self, sheet: &Sheet, row: Row) -> Result<Option<GridRow>, Flaw> {
        let value = |cell: &str| -> Result<Option<f64>, Flaw> {
            let number = sheet.number(row.line, cell)?;
            Ok(number.or_else(|| is_gap(cell).then_some(f64::NAN)))
        };
        let first = row.cells[0];
        let rest = &row.cells[1..];

        // `NA` may well be North America, and a name may be a number.
        let is_named_above = self.is_in_header(first) && !sheet.is_numeric(first);
        let has_named_rows =
            self.rows.last().is_some_and(|it| it.name.is_some()) && !self.has_only_short_rows();
        let first_value = value(first).ok().flatten();
        let first_value = first_value.filter(|_| !has_named_rows && !is_named_above);

        let mut values = Vec::from_iter(first_value);
        let mut first_word = None;
        for &cell in rest {
            match value(cell)? {
                Some(number) => values.push(number),
                None => first_word = first_word.or(Some(cell)),
            }
        }

        if let Some(word) = first_word {
            let numbers = values.iter().filter(|value| !value.is_nan()).count();
            let has_begun = self.header.is_some() || !self.rows.is_empty();
            if has_begun && numbers * 2 >= rest.len() && rest.len() > 1 {
                let advice =
                    "leave a cell that was not measured empty, and give the unit in the scenario";
                return Flaw::at(row.line, format!("`{word}` is not a number; {advice}"));
            }
            return Ok(None);
        }

        Ok((is_named_above || !values.is_empty()).then(|| GridRow {
            line: row.line,
            name: first_value.is_none().then(|| first.to_owned()),
            values,
            blanks: row.blanks,
        }))
    }

    fn is_in_header(&self, name: &str) -> bool {
        let mut names = self.header.iter().flat_map(|header| &header.cells);
        !name.is_empty() && names.any(|known| known.eq_ignore_ascii_case(name))
    }

    /// Whether the rows so far could all be titles that end in a number, such as "Run 3".
    fn has_only_short_rows(&self) -> bool {
        self.rows.iter().all(|row| row.values.len() <= 1)
    }

    fn take_words(&mut self, row: Row, remarks: &mut Remarks) {
        let words = Words {
            line: row.line,
            cells: row.owned_cells(),
        };
        let is_one_word = words.cells.len() == 1;

        if !is_one_word && self.has_only_short_rows() && self.first_footer.is_none() {
            for title in self.rows.drain(..) {
                remarks.skip_line(title.line);
            }
        }

        if !self.rows.is_empty() {
            let is_first = self.first_footer.get_or_insert(row.line) == &row.line;
            match is_first && is_one_word {
                true => self.word_below = Some(words),
                false => remarks.skip_line(row.line),
            }
        } else if is_one_word {
            skip(self.word_above.replace(words), remarks);
        } else {
            skip(self.word_above.take(), remarks);
            skip(self.header.replace(words), remarks);
        }
    }

    /// A table that was pasted into a sheet's second column.
    fn drop_empty_first_column(&mut self) {
        let starts_empty = |row: &GridRow| row.name.is_none() && row.values[0].is_nan();
        let is_upper_triangle = self.rows.iter().enumerate().all(|(place, row)| {
            let mut up_to_diagonal = row.values.iter().take(place + 1);
            up_to_diagonal.all(|value| value.is_nan())
        });
        let side = self.rows.len();
        if !self.rows.iter().all(starts_empty)
            || self.rows.iter().all(|it| it.values.len() != side + 1)
        {
            return;
        }

        if is_upper_triangle {
            // Its last row is empty, and so was not seen.
            let line = self.rows[side - 1].line + 1;
            self.rows.push(GridRow {
                line,
                name: None,
                values: Vec::new(),
                blanks: side + 1,
            });
        } else {
            for row in &mut self.rows {
                row.values.remove(0);
            }
        }
    }

    /// Hosts that are named by numbers, as pandas writes them: the top row repeats the first column.
    fn take_numbers_for_names(&mut self, remarks: &mut Remarks) {
        let [top, body @ ..] = self.rows.as_mut_slice() else {
            return;
        };
        let ids = match (&top.name, top.values.split_first()) {
            (Some(_), _) => &top.values[..],
            (None, Some((corner, ids))) if corner.is_nan() => ids,
            _ => return,
        };

        let id_of = |row: &GridRow| match &row.name {
            Some(name) => name.parse().ok(),
            None => row.values.first().copied(),
        };
        if body.len() < 2 || !body.iter().map(id_of).eq(ids.iter().copied().map(Some)) {
            return;
        }

        for row in body.iter_mut().filter(|row| row.name.is_none()) {
            row.name = Some(row.values.remove(0).to_string());
        }
        self.rows.remove(0);
        skip(self.header.take(), remarks);
    }

    /// Says that the lines of words which no shape has claimed are unused.
    pub fn skip_the_rest(self, remarks: &mut Remarks) {
        for words in [self.header, self.word_above, self.word_below] {
            skip(words, remarks);
        }
    }
}
