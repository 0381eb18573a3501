//! Reads a matrix in cloudping's form, `data.FROM.TO`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Matrix;
use crate::data::Flaw;

pub fn read(text: &str) -> Result<Matrix, Flaw> {
    let json: Value = serde_json::from_str(text)
        .or_else(|error| Flaw::at(error.line(), format!("bad JSON: {error}")))?;

    let mut top_keys = json.as_object().into_iter().flatten();
    let data = top_keys.find(|(key, _)| key.eq_ignore_ascii_case("data"));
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
    let place_of: BTreeMap<_, _> = names.iter().copied().zip(0..).collect();
    let mut matrix = Matrix::blank(names.into_iter().cloned().collect())?;

    for (from, row) in rows {
        for (to, value) in row.iter().filter(|(_, value)| !value.is_null()) {
            let Some(number) = number_in(value) else {
                return Flaw::whole(format!(
                    "the round trip from `{from}` to `{to}` is {value}, not a number"
                ));
            };
            matrix.set(place_of[from], place_of[to], number);
        }
    }
    Ok(matrix)
}

fn number_in(value: &Value) -> Option<f64> {
    let number = value.as_f64();
    number
        .or_else(|| value.as_str()?.trim().parse().ok())
        .filter(|number: &f64| number.is_finite())
}
