//! Tables as spreadsheets and people save them: which separator they use, and which cells are numbers.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::sync::LazyLock;

use csv::{ReaderBuilder, StringRecord};
use regex::{Captures, Regex};
use smallvec::SmallVec;

use super::Flaw;
use crate::text::NO_BREAK_SPACES;

/// Of two that fit a file equally well, the earlier is taken.
const SEPARATORS: [u8; 5] = *b"\t;|, ";
/// How many rows are looked at to choose the separator.
const SAMPLE_ROWS: usize = 40;
/// A heading may be broken over two lines. More than that means a quotation mark without its partner.
const MOST_LINES_IN_A_CELL: usize = 2;
/// Words that mean "not measured".
const GAP_WORDS: [&str; 10] = [
    "", "-", "--", "?", "na", "n/a", "#n/a", "nan", "null", "none",
];
/// These begin like comments, but their rows must not vanish.
const SPREADSHEET_ERRORS: [&str; 7] =
    ["#N/A", "#DIV/0", "#VALUE", "#REF", "#NUM", "#NAME", "#NULL"];

pub struct Sheet<'a> {
    text: Cow<'a, str>,
    separator: u8,
    has_decimal_commas: bool,
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub line: usize,
    /// They are trimmed, and end with the last one that is filled. There is at least one.
    pub cells: &'a [&'a str],
    /// How many empty cells follow those.
    pub blanks: usize,
    /// Its cells lack the `#`. Some tools write their header as a comment.
    pub is_comment: bool,
}

impl Row<'_> {
    pub fn owned_cells(&self) -> Vec<String> {
        self.cells.iter().map(|&cell| cell.to_owned()).collect()
    }
}

pub fn is_gap(cell: &str) -> bool {
    GAP_WORDS.iter().any(|word| word.eq_ignore_ascii_case(cell))
}

fn is_comment(first_cell: &str) -> bool {
    let is_error = |error: &&str| first_cell.starts_with(error);
    first_cell.starts_with('#') && !SPREADSHEET_ERRORS.iter().any(is_error)
}

impl<'a> Sheet<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut text = without_quotes_in_comments(text);
        // The csv crate ends a row at a carriage return too, but counts only line feeds as lines.
        if !text.contains('\n') {
            text = text.replace('\r', "\n").into();
        }

        let separator = SEPARATORS
            .into_iter()
            .min_by_key(|&separator| Reverse(fit_of(&text, separator)))
            .expect("there are separators");
        if separator == b' ' && text.contains(['\t', '\u{a0}']) {
            text = text.replace(['\t', '\u{a0}'], " ").into();
        }

        Self {
            has_decimal_commas: separator != b',' && shows_a_decimal_comma(&text),
            text,
            separator,
        }
    }

    pub fn is_spaced(&self) -> bool {
        self.separator == b' '
    }

    /// Gives `take` each row that holds anything.
    pub fn each_row(&self, mut take: impl FnMut(Row) -> Result<(), Flaw>) -> Result<(), Flaw> {
        let mut reader = reader_of(&self.text, self.separator);
        let mut record = StringRecord::new();

        while reader.read_record(&mut record).or_else(Flaw::whole)? {
            let line = self.line_of(&record);
            let runs_on = |cell: &str| cell.trim().lines().count() > MOST_LINES_IN_A_CELL;
            if record.as_slice().contains('\n') && record.iter().any(runs_on) {
                return Flaw::at(line, "a quotation mark on this line is not closed");
            }

            // A quotation mark that follows a space is no quoting by the rules of CSV, but is meant as such.
            let cells = record.iter().map(|cell| cell.trim().trim_matches('"'));
            let mut cells: SmallVec<&str, 8> = cells
                .filter(|cell| !(self.is_spaced() && cell.is_empty()))
                .collect();

            let is_comment = cells.first().is_some_and(|first| is_comment(first));
            if is_comment {
                cells[0] = cells[0].trim_start_matches('#').trim_start();
                if cells[0].is_empty() && self.is_spaced() {
                    cells.remove(0);
                }
            }

            if let Some(last) = cells.iter().rposition(|cell| !cell.is_empty()) {
                take(Row {
                    line,
                    cells: &cells[..=last],
                    blanks: cells.len() - 1 - last,
                    is_comment,
                })?;
            }
        }
        Ok(())
    }

    /// A record's position is where the one before it ended, so the line ends between them are still to count.
    fn line_of(&self, record: &StringRecord) -> usize {
        let position = record.position().expect("the reader gives it one");
        let rest = self.text.as_bytes()[position.byte() as usize..].iter();
        let line_ends = rest.take_while(|byte| matches!(byte, b'\r' | b'\n'));

        position.line() as usize + line_ends.filter(|&&byte| byte == b'\n').count()
    }

    /// Whether the cell is a number, or would be if its commas and points were clear.
    pub fn is_numeric(&self, cell: &str) -> bool {
        !matches!(self.number(0, cell), Ok(None))
    }

    /// The cell's number, or `None` if it holds words.
    pub fn number(&self, line: usize, cell: &str) -> Result<Option<f64>, Flaw> {
        let ends_like_thousands = |mark| {
            cell.rsplit_once(mark)
                .is_some_and(|(_, digits)| digits.len() == 3)
        };

        if let Ok(number) = cell.parse::<f64>() {
            if self.has_decimal_commas && ends_like_thousands('.') {
                let why = "stands among decimal commas, so its point could mark thousands";
                return Flaw::at(line, format!("`{cell}` {why}; remove it"));
            }
            return Ok(number.is_finite().then_some(number));
        }

        let is_of_numbers =
            |character| matches!(character, '0'..='9' | ',' | '.' | '-' | '+' | 'e' | 'E');
        let unspaced = cell.replace(NO_BREAK_SPACES, "");
        if !unspaced.chars().all(is_of_numbers) || !cell.contains(|it: char| it.is_ascii_digit()) {
            return Ok(None);
        }

        if let Some(number) = with_both_marks(&unspaced) {
            return Ok(Some(number));
        }

        let is_clear = self.has_decimal_commas || !ends_like_thousands(',');
        match unspaced.replace(',', ".").parse::<f64>() {
            Ok(number) if number.is_finite() && is_clear => Ok(Some(number)),
            _ if !cell.contains(',') => Ok(None),
            _ => {
                let why = "could mark thousands or decimals; write it with a decimal point only";
                Flaw::at(line, format!("the comma in `{cell}` {why}"))
            }
        }
    }
}

/// `1,200.5` and `1.200,5` can each mean only one thing.
fn with_both_marks(cell: &str) -> Option<f64> {
    let (whole, decimals) = cell.rsplit_once([',', '.'])?;
    let thousands_mark = if cell[whole.len()..].starts_with('.') {
        ','
    } else {
        '.'
    };
    let (first, groups) = whole.split_once(thousands_mark)?;
    if groups.split(thousands_mark).any(|group| group.len() != 3) {
        return None;
    }

    let number = format!("{first}{}.{decimals}", groups.replace(thousands_mark, ""));
    number
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
}

fn reader_of(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
}

/// A stray quotation mark in a comment would take in the rows below it.
fn without_quotes_in_comments(text: &str) -> Cow<'_, str> {
    static COMMENT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?mR)^[ \t]*#.*".*"#).expect("the pattern is valid"));

    if !text.contains('#') {
        return text.into();
    }
    COMMENT.replace_all(text, |comment: &Captures| comment[0].replace('"', ""))
}

/// The numbers that a separator finds in the first rows, less the other separators that it takes for cells.
fn fit_of(text: &str, separator: u8) -> i64 {
    let points_for = |cell: &str| {
        let cell = cell.trim().trim_matches(['"', '%']);
        match cell.as_bytes() {
            [byte] if SEPARATORS.contains(byte) => -1,
            [.., b','] => 0,
            _ if cell.replacen(',', ".", 1).parse::<f64>().is_ok() => 1,
            _ if with_both_marks(cell).is_some() => 1,
            // Dates and names have spaces in them, which must not outvote the true separator.
            _ if separator == b' ' && cell.contains([',', ';', '\t']) => -3,
            _ => 0,
        }
    };

    let records = reader_of(text, separator).into_records().flatten();
    records
        .filter(|record| !is_comment(record.as_slice().trim_start()))
        .take(SAMPLE_ROWS)
        .map(|record| record.iter().map(points_for).sum::<i64>())
        .sum()
}

/// A comma before three digits could mark thousands, so some other comma must show which it is.
fn shows_a_decimal_comma(text: &str) -> bool {
    let is_digit = |byte: &&u8| byte.is_ascii_digit();

    text.match_indices(',').any(|(at, _)| {
        let before = &text.as_bytes()[..at];
        let after = &text.as_bytes()[at + 1..];
        let whole_digits = before.iter().rev().take_while(is_digit).count();
        let decimals = after.iter().take_while(is_digit).count();
        if whole_digits == 0 || decimals == 0 {
            return false;
        }

        decimals != 3 || whole_digits > 3 || before[at - whole_digits] == b'0'
    })
}
