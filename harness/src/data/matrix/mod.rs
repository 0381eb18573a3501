//! Measured round-trip times between many hosts.

mod table;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Flaw;

pub const MAX_SIDE: usize = 5000;

pub struct Matrix {
    pub names: Vec<String>,
    /// Row by row, in the file's unit. NaN where the cell is empty, zero or negative.
    cells: Vec<f64>,
}

impl Matrix {
    /// A missing cell takes the other direction's value. With both missing the pair has no link.
    pub fn round_trip(&self, from: usize, to: usize) -> Option<f64> {
        [self.cell(from, to), self.cell(to, from)]
            .into_iter()
            .find(|cell| !cell.is_nan())
    }

    fn cell(&self, from: usize, to: usize) -> f64 {
        self.cells[from * self.names.len() + to]
    }

    /// How many cells off the diagonal are missing: those that the other direction fills, and those that nothing does.
    pub fn missing(&self) -> (usize, usize) {
        let side = self.names.len();
        let gaps = (0..side * side)
            .map(|i| (i / side, i % side))
            .filter(|&(a, b)| a != b && self.cell(a, b).is_nan());
        gaps.fold((0, 0), |(filled, open), (a, b)| {
            if self.cell(b, a).is_nan() {
                (filled, open + 1)
            } else {
                (filled + 1, open)
            }
        })
    }

    pub fn parse(text: &str) -> Result<Self, Flaw> {
        let matrix = if text.trim_start().starts_with('{') {
            from_json(text)?
        } else {
            table::read(text)?
        };
        let mut seen = BTreeSet::new();
        match matrix
            .names
            .iter()
            .find(|name| !seen.insert(name.to_lowercase()))
        {
            Some(twice) => Flaw::whole(format!("two hosts are called `{twice}`; rename one")),
            None if matrix.names.len() < 2 => Flaw::whole(
                "it holds no matrix: at least two rows are needed, each only numbers after an optional name",
            ),
            None => Ok(matrix),
        }
    }
}

fn measured(number: f64) -> f64 {
    if number > 0.0 { number } else { f64::NAN }
}

/// cloudping's form: `data.FROM.TO`.
fn from_json(text: &str) -> Result<Matrix, Flaw> {
    let json: Value = serde_json::from_str(text)
        .or_else(|error| Flaw::at(error.line(), format!("bad JSON: {error}")))?;
    let data = json
        .as_object()
        .and_then(|top| top.iter().find(|(key, _)| key.eq_ignore_ascii_case("data")));
    let rows = data.map_or(&json, |(_, data)| data).as_object();
    let rows: Option<Vec<_>> = rows.and_then(|rows| {
        rows.iter()
            .map(|(from, row)| Some((from, row.as_object()?)))
            .collect()
    });
    let Some(rows) = rows else {
        return Flaw::whole(r#"expected {"data": {"FROM": {"TO": round trip}}}"#);
    };
    let names: BTreeSet<_> = rows
        .iter()
        .flat_map(|(from, row)| row.keys().chain([*from]))
        .collect();
    if names.len() > MAX_SIDE {
        return Flaw::whole(format!(
            "{} hosts are over the limit of {MAX_SIDE}",
            names.len()
        ));
    }
    let index: BTreeMap<_, _> = names.iter().copied().zip(0..).collect();
    let mut cells = vec![f64::NAN; names.len() * names.len()];
    for (from, to, value) in rows
        .iter()
        .flat_map(|(from, row)| row.iter().map(move |(to, value)| (*from, to, value)))
    {
        let number = value
            .as_f64()
            .or_else(|| value.as_str()?.trim().parse().ok())
            .filter(|number| number.is_finite());
        match number {
            Some(number) => cells[index[from] * names.len() + index[to]] = measured(number),
            None if value.is_null() => {}
            None => {
                return Flaw::whole(format!(
                    "the round trip from `{from}` to `{to}` is {value}, not a number"
                ));
            }
        }
    }
    Ok(Matrix {
        names: names.into_iter().cloned().collect(),
        cells,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round_trips(text: &str) -> Vec<Option<f64>> {
        let matrix = Matrix::parse(text).unwrap_or_else(|flaw| panic!("{text:?}: {flaw:?}"));
        [(0, 1), (1, 0), (0, 2), (1, 2)]
            .map(|(a, b)| matrix.round_trip(a, b))
            .to_vec()
    }

    #[test]
    fn every_way_of_saving_gives_the_same_matrix() {
        for text in [
            "0 10.5 20\n11 0 30\n20 30 0\n",
            "0\t10.5\t20\r\n11\t0\t30\r\n\r\n20\t30\t0",
            ",a,b,c,\na,0,10.5,20,\nb,11,0,30,\nc,20,30,0,\n",
            "Round trips, in ms\n\nfrom;a;b;c\na;0;10,5;20\n;;;\nb;11;0;30\nc;20;30;0\n",
            "\"\",\"São Paulo\",\"b, c\",\"d\"\n\"São Paulo\",\"0\",\"10.5\",\"20\"\n\"b, c\",\"11\",\"0\",\"30\"\n\"d\",\"20\",\"30\",\"0\"\n",
            "a,b,c\n0,10.5,20\n11,0,30\n20,30,0\n",
            ",C,B,A\na,20,10.5,0\nb,30,0,11\nc,0,30,20\n",
            ",0,1,2\n0,0,10.5,20\n1,11,0,30\n2,20,30,0\n",
            "0 10,5 20\n11 0 30,0\n20,0 30 0\n",
            ",a,b,c\na,,10.5,20\nb,11,,NA\nc,0,30,\n",
            r#"{"data": {"b": {"a": 11, "c": 30}, "a": {"a": 1, "b": 10.5, "c": 20}}}"#,
        ] {
            assert_eq!(
                round_trips(text),
                [10.5, 11.0, 20.0, 30.0].map(Some),
                "{text}"
            );
        }
    }

    #[test]
    fn zeros_never_become_links() {
        let matrix = Matrix::parse("0 0 5\n0 0 0\n5 7 0\n").unwrap();
        assert_eq!(
            (
                matrix.round_trip(0, 1),
                matrix.round_trip(1, 2),
                matrix.missing()
            ),
            (None, Some(7.0), (1, 2))
        );
    }

    #[test]
    fn flaws_name_their_line() {
        for (text, line, words) in [
            ("0 1 2\n1 0 x\n2 3 0\n", 2, "`x` is not a number"),
            ("0 1 2\n1 0 3\n", 1, "square"),
            ("0 1 2\n1 0\n2 3 0\n", 2, "square"),
            ("0;1,234\n1,234;0\n", 1, "thousands"),
            (",a,b\na,0,1\nc,1,0\n", 1, "column `b`"),
        ] {
            let flaw = Matrix::parse(text)
                .err()
                .unwrap_or_else(|| panic!("{text:?} was accepted"));
            assert!(
                flaw.line == Some(line) && flaw.message.contains(words),
                "{text:?}: {flaw:?}"
            );
        }
    }
}
