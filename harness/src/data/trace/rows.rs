//! Reads a trace row by row: first the words above it, which say what kind it is, and then its numbers.

use std::borrow::Cow;

use super::clock::{Clock, is_moment};
use super::columns::{Column, Columns, denies_milliseconds, is_header};
use super::{MAX_LINES, finish, start_row, too_many_lines};
use crate::data::cells::{Row, Sheet, is_gap};
use crate::data::{Flaw, Remarks};
use crate::network::{Table, Trace};
use crate::text::listed;
use crate::units::{MAX_SPAN, RATES, counted};

const HOW_TO_NAME: &str = "name the columns with their units, in a header or in the scenario: \
                           `trace: { file: …, columns: [time_s, rate_mbit] }`";
const LONGEST_DELAY_S: f64 = 3600.0;

pub fn read(text: &str, named: Option<&[String]>, remarks: &mut Remarks) -> Result<Trace, Flaw> {
    let sheet = Sheet::new(text);
    let mut preamble = Preamble::new(named)?;
    let mut body = None;

    sheet.each_row(|row| {
        if row.line > MAX_LINES {
            return Flaw::at(row.line, too_many_lines());
        }
        if body.is_none() && (row.is_comment || !preamble.is_data(&sheet, row)) {
            preamble.take(row, remarks);
            return Ok(());
        }

        match &mut body {
            _ if row.is_comment => Ok(()),
            Some(body) => Body::take(body, &sheet, row, remarks),
            None => body
                .insert(preamble.body_for(row, remarks)?)
                .take(&sheet, row, remarks),
        }
    })?;

    match body {
        Some(Body::Times(times)) if times.last() == Some(&0) => {
            Flaw::at(1, "the trace has no length: its last time must be above 0")
        }
        Some(Body::Times(times)) => Ok(Trace::Opportunities(times)),
        Some(Body::Table(reader)) => reader.finish(remarks),
        None => Err(preamble.why_nothing_followed()),
    }
}

/// A line of words that tries to name the columns.
struct Header {
    line: usize,
    names: Vec<String>,
    columns: Result<Columns, String>,
}

/// What the lines above the numbers have said so far.
struct Preamble {
    /// From the scenario.
    given: Option<Columns>,
    header: Option<Header>,
    /// The complaint about a heading that a single column must not have.
    not_mahimahi: Option<Flaw>,
    last_title: Option<usize>,
}

impl Preamble {
    fn new(named: Option<&[String]>) -> Result<Self, Flaw> {
        let given = named.map(|names| Columns::named(names.to_vec()));
        let given = given.transpose().or_else(Flaw::whole)?;
        if let Some(odd) = given.iter().flat_map(Columns::unknown_names).next() {
            let known = "time, date, rate, delay, rtt, loss or skip";
            return Flaw::whole(format!("column `{odd}` is not {known}"));
        }

        Ok(Self {
            given,
            header: None,
            not_mahimahi: None,
            last_title: None,
        })
    }

    fn columns(&self) -> Option<&Columns> {
        let of_header = || self.header.as_ref()?.columns.as_ref().ok();
        self.given.as_ref().or_else(of_header)
    }

    fn is_data(&self, sheet: &Sheet, row: Row) -> bool {
        let is_number = |cell: &str| sheet.is_numeric(cell.trim_end_matches('%'));
        let is_time = |cell: &str| is_number(cell) || is_moment(cell);
        let numbers = row.cells.iter().filter(|cell| is_number(cell)).count();

        match self.columns() {
            Some(columns) => {
                // Where spaces separate the cells, the time of day may be in the next.
                let has_time = row
                    .cells
                    .iter()
                    .skip(columns.time)
                    .take(2)
                    .any(|it| is_time(it));
                let is_full = row.cells.len() + row.blanks >= columns.kinds.len();
                let has_words = row.cells.iter().any(|it| !is_time(it) && !is_gap(it));

                let begins_with_words = columns.time == 0
                    && !is_time(row.cells[0])
                    && !row.cells[0].starts_with(char::is_numeric);
                let is_prose = sheet.is_spaced()
                    && has_words
                    && numbers < 2
                    && !row.cells.iter().any(|it| is_moment(it));
                has_time && !begins_with_words && !is_prose && (is_full || numbers >= 2)
            }
            None => is_time(row.cells[0]) && numbers * 2 >= row.cells.len(),
        }
    }

    fn take(&mut self, row: Row, remarks: &mut Remarks) {
        let heading = row.cells.join(" ");
        if denies_milliseconds(&heading) {
            let message = format!(
                "the heading says `{heading}`, but a single column must be Mahimahi's times in ms; \
                 for a table, add a column of times such as `time_s`"
            );
            self.not_mahimahi = Some(Flaw::new(Some(row.line), message));
        }

        let mut names = names_in(row);
        // Units may have a row of their own, below the names.
        if let Some(above) = &self.header
            && above.columns.is_err()
            && above.names.len() == names.len()
        {
            let joined = above.names.iter().zip(&names);
            let joined = Vec::from_iter(joined.map(|(name, unit)| format!("{name} {unit}")));
            if Columns::named(joined.clone()).is_ok() {
                names = joined;
            }
        }

        let columns = Columns::named(names.clone());
        let has_good_header = self.header.as_ref().is_some_and(|it| it.columns.is_ok());
        if columns.is_ok() || (is_header(&names) && !has_good_header) {
            let line = row.line;
            self.header = Some(Header {
                line,
                names,
                columns,
            });
        } else if !row.is_comment {
            self.last_title = Some(row.line);
            remarks.skip_line(row.line);
        }
    }

    /// Chooses how to read the rows, of which this is the first.
    fn body_for(&mut self, row: Row, remarks: &mut Remarks) -> Result<Body, Flaw> {
        let header = self.header.take();
        if let Some(given) = self.given.take() {
            if let Some(Ok(own)) = header.map(|header| header.columns) {
                remark_on_overruled(&own, &given, remarks);
            }
            return Ok(Body::table(given));
        }

        match header.map(|header| (header.line, header.columns)) {
            Some((_, Ok(columns))) => {
                let unknown = listed(columns.unknown_names().map(|name| format!("`{name}`")));
                if !unknown.is_empty() {
                    remarks.add(format!("these columns are not used: {unknown}"));
                }
                Ok(Body::table(columns))
            }
            _ if row.cells.len() == 1 => match self.not_mahimahi.take() {
                Some(flaw) => Err(flaw),
                None => Ok(Body::Times(Vec::new())),
            },
            Some((line, Err(why))) => Flaw::at(line, format!("{why}; {HOW_TO_NAME}")),
            None => Flaw::at(row.line, HOW_TO_NAME),
        }
    }

    fn why_nothing_followed(self) -> Flaw {
        let header = self.header.filter(|_| self.given.is_none());
        match (header.map(|it| (it.line, it.columns)), self.last_title) {
            (Some((line, Err(why))), _) => Flaw::new(Some(line), format!("{why}; {HOW_TO_NAME}")),
            (_, Some(line)) => Flaw::new(
                Some(line),
                "no line, down to this one, holds a time and a number; a time is a number, \
                 or a date such as `2024-05-01 10:00:00`",
            ),
            (_, None) => Flaw::new(Some(1), "the trace is empty"),
        }
    }
}

/// Where spaces separate the cells, a unit in brackets belongs to the name before it.
fn names_in(row: Row) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for &cell in row.cells {
        match names.last_mut() {
            Some(name) if cell.starts_with(['(', '[']) && !name.ends_with([')', ']']) => {
                *name = format!("{name} {cell}");
            }
            _ => names.push(cell.to_owned()),
        }
    }
    names
}

fn remark_on_overruled(own: &Columns, given: &Columns, remarks: &mut Remarks) {
    for (place, (&kind, name)) in given.kinds.iter().zip(&given.names).enumerate() {
        let own_kind = own.kinds.get(place).copied();
        if kind.has_values() && own_kind.is_some_and(|own| own.has_values() && own != kind) {
            let own_name = &own.names[place];
            remarks.add(format!(
                "its column `{own_name}` is read as `{name}`, because `columns` says so"
            ));
        }
    }
}

enum Body {
    /// Mahimahi's, in ms.
    Times(Vec<u32>),
    Table(Box<TableReader>),
}

impl Body {
    fn table(columns: Columns) -> Self {
        Self::Table(Box::new(TableReader {
            columns,
            table: Table::default(),
            clock: None,
            footer: None,
            empty_cells: 0,
        }))
    }

    fn take(&mut self, sheet: &Sheet, row: Row, remarks: &mut Remarks) -> Result<(), Flaw> {
        match self {
            Self::Times(times) => add_time(times, sheet, row),
            Self::Table(reader) => reader.take(sheet, row, remarks),
        }
    }
}

fn add_time(times: &mut Vec<u32>, sheet: &Sheet, row: Row) -> Result<(), Flaw> {
    let &[cell] = row.cells else {
        let count = row.cells.len();
        let message = format!("this row has {count} cells, and the rows above have one");
        return Flaw::at(row.line, message);
    };

    let number = match cell.parse::<u32>() {
        Ok(whole) => Some(whole.into()),
        Err(_) => sheet.number(row.line, cell)?,
    };
    let is_fit = |ms: &f64| ms.fract() == 0.0 && (0.0..=MAX_SPAN.as_millis() as f64).contains(ms);
    let Some(ms) = number.filter(is_fit).map(|ms| ms as u32) else {
        let what = "a whole number of ms within 7 days, as Mahimahi's times are";
        return Flaw::at(row.line, format!("`{cell}` is not {what}"));
    };

    if times.last().is_some_and(|&last| ms < last) {
        let why = "time runs backwards here, and a single column must be Mahimahi's times in ms";
        return Flaw::at(row.line, why);
    }
    times.push(ms);
    Ok(())
}

struct TableReader {
    columns: Columns,
    table: Table,
    clock: Option<Clock>,
    /// What is wrong with the first line of words below the rows, should more rows follow it.
    footer: Option<Flaw>,
    empty_cells: usize,
}

impl TableReader {
    fn take(&mut self, sheet: &Sheet, row: Row, remarks: &mut Remarks) -> Result<(), Flaw> {
        let line = row.line;
        let (time, cells) = self.split_off_time(sheet, row);

        let Some(seconds) = self.elapsed(sheet, line, &time, remarks)? else {
            let flaw = Flaw::new(Some(line), format!("`{time}` is not a time"));
            if time.starts_with(char::is_numeric) || self.table.starts.is_empty() {
                return Err(flaw);
            }
            self.footer.get_or_insert(flaw);
            remarks.skip_line(line);
            return Ok(());
        };
        if let Some(footer) = self.footer.take() {
            return Err(footer);
        }

        self.check_width(sheet, row, &cells, remarks)?;
        start_row(&mut self.table, seconds).or_else(|why| Flaw::at(line, why))?;
        for place in 0..self.columns.kinds.len() {
            let cell = cells.get(place).copied().unwrap_or_default();
            self.add_value(sheet, line, self.columns.kinds[place], cell)?;
        }
        Ok(())
    }

    /// The row's time as one text, and one cell for each column.
    fn split_off_time<'a>(
        &self,
        sheet: &Sheet,
        row: Row<'a>,
    ) -> (Cow<'a, str>, Cow<'a, [&'a str]>) {
        let cell = |place: usize| row.cells.get(place).copied().unwrap_or_default();
        let time = self.columns.time;

        if let Some(date) = self.columns.kinds.iter().position(|&it| it == Column::Date) {
            let joined = format!("{} {}", cell(date), cell(time));
            return (joined.into(), row.cells.into());
        }

        // A space between the day and the time of day has split one cell in two.
        if sheet.is_spaced() && cell(time + 1).contains(':') && !cell(time).contains(':') {
            let joined = format!("{} {}", cell(time), cell(time + 1));
            let mut cells = row.cells.to_vec();
            cells.remove(time);
            return (joined.into(), cells.into());
        }
        (cell(time).into(), row.cells.into())
    }

    fn elapsed(
        &mut self,
        sheet: &Sheet,
        line: usize,
        cell: &str,
        remarks: &mut Remarks,
    ) -> Result<Option<f64>, Flaw> {
        let clock = match (&mut self.clock, self.columns.kinds[self.columns.time]) {
            (Some(clock), _) => clock,
            (empty, Column::Time(unit)) => {
                empty.insert(Clock::starting(sheet, line, cell, unit, remarks)?)
            }
            _ => unreachable!("that column is the time"),
        };
        clock.elapsed(sheet, line, cell)
    }

    /// A row may lack the cells that nobody reads, and may end in words. Other numbers could mean that its cells have slipped.
    fn check_width(
        &self,
        sheet: &Sheet,
        row: Row,
        cells: &[&str],
        remarks: &mut Remarks,
    ) -> Result<(), Flaw> {
        let kinds = &self.columns.kinds;
        let lacking = kinds.get(cells.len() + row.blanks..).unwrap_or_default();
        let extra = cells.get(kinds.len()..).unwrap_or_default();

        let ends_in_words = |first_extra: &&str| {
            let continues_words = sheet.is_spaced() && !sheet.is_numeric(cells[kinds.len() - 1]);
            continues_words || !sheet.is_numeric(first_extra)
        };
        if lacking.iter().any(|kind| kind.is_used()) || !extra.first().is_none_or(ends_in_words) {
            let found = counted(cells.len(), "cell");
            let expected = kinds.len();
            let message = format!("this row has {found}, and {expected} were expected");
            return Flaw::at(row.line, message);
        }

        if !extra.is_empty() && kinds[kinds.len() - 1].is_used() {
            remarks.add("the words at the ends of its rows are not used");
        }
        Ok(())
    }

    fn add_value(
        &mut self,
        sheet: &Sheet,
        line: usize,
        kind: Column,
        cell: &str,
    ) -> Result<(), Flaw> {
        if !kind.has_values() {
            return Ok(());
        }

        let percentage = cell
            .strip_suffix('%')
            .filter(|_| matches!(kind, Column::Loss(_)));
        let number = match sheet.number(line, percentage.map_or(cell, str::trim_end))? {
            Some(number) if number >= 0.0 => number,
            None if is_gap(cell) => f64::NAN,
            _ => return Flaw::at(line, format!("`{cell}` is not a number of zero or more")),
        };
        self.empty_cells += usize::from(number.is_nan());

        match kind {
            Column::Rate(bits) => {
                let rate = (number * bits).clamp(0.0, *RATES.end());
                self.table.rates.push(rate as f32);
            }
            Column::Delay(seconds) if number * seconds > LONGEST_DELAY_S => {
                return Flaw::at(line, format!("a delay of `{cell}` is over an hour"));
            }
            Column::Delay(seconds) => self.table.delays_ms.push((number * seconds * 1e3) as f32),
            Column::Loss(None) if percentage.is_none() && number > 0.0 => {
                let advice = "so its column needs a unit: `loss_pct` or `loss_fraction`";
                return Flaw::at(
                    line,
                    format!("a loss of `{cell}` has no percent sign, {advice}"),
                );
            }
            Column::Loss(unit) => {
                let share = number * unit.filter(|_| percentage.is_none()).unwrap_or(0.01);
                if share > 1.0 {
                    return Flaw::at(line, format!("a loss of `{cell}` is over 100%"));
                }
                self.table.losses.push(share as f32);
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(self, remarks: &mut Remarks) -> Result<Trace, Flaw> {
        if self.empty_cells > 0 {
            let cells = counted(self.empty_cells, "empty cell");
            remarks.add(format!("the value above is used in place of {cells}"));
        }
        finish(self.table, remarks)
    }
}
