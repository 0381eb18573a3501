//! Tables of numbers as spreadsheets and people save them.

use csv::StringRecord;

use super::Flaw;

/// How many rows are looked at to find the separator.
const SAMPLE: usize = 40;

pub struct Cells<'a> {
    text: &'a str,
    /// `None` for runs of white space.
    separator: Option<u8>,
    decimal_comma: bool,
}

/// A spreadsheet's errors begin with `#` too, and their rows must not vanish.
fn is_comment(line: &str) -> bool {
    let errors = ["#N/A", "#DIV/0", "#VALUE", "#REF", "#NUM", "#NAME", "#NULL"];
    line.starts_with('#') && !errors.iter().any(|error| line.starts_with(error))
}

/// Each line that holds something, with its number.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text
        .split(if text.contains('\n') { '\n' } else { '\r' })
        .zip(1..);
    let filled = |line: &str| line.bytes().any(|byte| !b" \t\r,;|\"".contains(&byte));
    lines
        .filter(move |(line, _)| filled(line) && !is_comment(line.trim_start()))
        .map(|(line, number)| (number, line))
}

impl<'a> Cells<'a> {
    pub fn new(text: &'a str) -> Self {
        // Titles and footers may hold any punctuation, so only rows that end in a number have a say.
        let is_data = |line: &&str| {
            line.trim_end_matches([' ', '\t', '\r', ',', ';', '|', '"', '%'])
                .ends_with(|c: char| c.is_ascii_digit())
        };
        let sample: Vec<_> = lines(text)
            .take(SAMPLE)
            .map(|(_, line)| line)
            .filter(is_data)
            .collect();
        let usual = |test: &dyn Fn(&str) -> bool| {
            sample.iter().filter(|line| test(line)).count() * 2 > sample.len()
        };
        // In `0 1,5 2,5` the commas are decimal: two numbers stand with only a space between them.
        let spaced = |line: &str| {
            line.split(',').skip(1).any(|cell| {
                cell.split_whitespace()
                    .filter(|word| word.parse::<f64>().is_ok())
                    .count()
                    > 1
            })
        };
        let separator = b"\t;|,"
            .iter()
            .copied()
            .find(|&separator| usual(&|line| line.as_bytes().contains(&separator)));
        let separator = separator.filter(|&separator| separator != b',' || !usual(&spaced));
        // A comma and three digits could be thousands, so some other comma must show which it is.
        let decimal = |(at, _): (usize, &str)| {
            let (before, after) = (&text.as_bytes()[..at], &text.as_bytes()[at + 1..]);
            let digits = after
                .iter()
                .take_while(|byte| byte.is_ascii_digit())
                .count();
            let whole = before
                .iter()
                .rev()
                .take_while(|byte| byte.is_ascii_digit())
                .count();
            whole > 0 && digits > 0 && (digits != 3 || whole > 3 || before[at - whole] == b'0')
        };
        let decimal_comma = separator != Some(b',') && text.match_indices(',').any(decimal);
        Self {
            text,
            separator,
            decimal_comma,
        }
    }

    /// Calls `take` with each row's line number and its trimmed cells up to the last filled one, and how many follow.
    pub fn each_row(
        &self,
        mut take: impl FnMut(usize, &[&str], usize) -> Result<(), Flaw>,
    ) -> Result<(), Flaw> {
        let mut take = |number, cells: &[&str]| {
            let filled = cells
                .iter()
                .rposition(|cell| !cell.is_empty())
                .map_or(0, |last| last + 1);
            take(number, &cells[..filled], cells.len() - filled)
        };
        let (mut cells, mut record) = (Vec::new(), StringRecord::new());
        for (number, line) in lines(self.text) {
            if line.contains('"') {
                let mut reader = csv::ReaderBuilder::new();
                reader
                    .delimiter(self.separator.unwrap_or(b' '))
                    .has_headers(false);
                if let Err(error) = reader.from_reader(line.as_bytes()).read_record(&mut record) {
                    return Flaw::at(number, error.to_string());
                }
                let quoted = record.iter().map(|cell| cell.trim().trim_matches('"'));
                let quoted: Vec<_> = quoted
                    .filter(|cell| self.separator.is_some() || !cell.is_empty())
                    .collect();
                take(number, &quoted)?;
                continue;
            }
            cells.clear();
            match self.separator {
                Some(separator) => cells.extend(line.split(char::from(separator)).map(str::trim)),
                None => cells.extend(line.split_whitespace()),
            }
            take(number, &cells)?;
        }
        Ok(())
    }

    /// A cell's number. `Ok(None)` means that it holds words.
    pub fn number(&self, line: usize, cell: &str) -> Result<Option<f64>, Flaw> {
        if let Ok(number) = cell.parse::<f64>() {
            let grouped = self.decimal_comma
                && cell
                    .rsplit_once('.')
                    .is_some_and(|(_, digits)| digits.len() == 3);
            return match grouped {
                true => Flaw::at(
                    line,
                    format!(
                        "`{cell}` stands among decimal commas, so its point could mark thousands; remove it"
                    ),
                ),
                false => Ok(number.is_finite().then_some(number)),
            };
        }
        if !cell.contains(',')
            || !cell
                .bytes()
                .all(|byte| byte.is_ascii_digit() || b",.-+eE".contains(&byte))
        {
            return Ok(None);
        }
        let pointed = cell
            .replace(',', ".")
            .parse::<f64>()
            .ok()
            .filter(|number| number.is_finite());
        let surely_decimal = self.decimal_comma
            || cell
                .rsplit_once(',')
                .is_some_and(|(_, digits)| digits.len() != 3);
        match pointed.filter(|_| surely_decimal) {
            Some(number) => Ok(Some(number)),
            None => Flaw::at(
                line,
                format!(
                    "the comma in `{cell}` could mark thousands or decimals; write it with a decimal point only"
                ),
            ),
        }
    }
}
