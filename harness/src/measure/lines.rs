//! Finds samples in a line that a program wrote: a JSON object, or text that a pattern matches.

use std::collections::BTreeSet;

use regex::Regex;
use serde_json::{Map, Value as Json};

use super::Value;
use crate::text::{clipped, without_styling};
use crate::units::{text_of, tidy, time_unit};

const TIME_KEY: &str = "@time";
const HOST_KEY: &str = "@host";
const HOST_GROUP: &str = "host";
/// Sums of squares of anything smaller are finite.
const LARGEST: f64 = 1e100;

/// Values that a program reported together.
#[derive(Debug, Default, PartialEq)]
pub struct Entry {
    pub unix_time: Option<f64>,
    /// The host to credit, if not the program's own.
    pub host: Option<String>,
    /// There is no value for `null` or NaN.
    pub values: Vec<(String, Option<Value>)>,
}

/// How a stream's lines hold samples.
#[derive(Clone, Copy)]
pub enum Syntax<'a> {
    Json,
    Patterns {
        patterns: &'a Patterns,
        counts: &'a BTreeSet<String>,
    },
}

impl Syntax<'_> {
    pub fn parse(self, line: &[u8]) -> Result<Vec<Entry>, String> {
        match self {
            Self::Json if line.trim_ascii().is_empty() => Ok(Vec::new()),
            Self::Json => Ok(vec![parse_json(line)?]),
            Self::Patterns { patterns, counts } => patterns.parse(line, counts),
        }
    }
}

fn parse_json(line: &[u8]) -> Result<Entry, String> {
    // jq and its like colour what they write to a terminal.
    let line = String::from_utf8_lossy(line);
    let line = without_styling(&line);

    let object: Map<String, Json> = serde_json::from_str(&line).map_err(|_| {
        let text = clipped(line.trim(), 60);
        format!(r#"`{text}` is not one JSON object, such as {{"rollbacks": 3}}"#)
    })?;

    let mut entry = Entry::default();
    for (name, json) in object {
        match (name.as_str(), json) {
            (TIME_KEY, json) => {
                let wrong = || format!("`{TIME_KEY}` is {json}, not Unix time in seconds");
                entry.unix_time = Some(json.as_f64().ok_or_else(wrong)?);
            }
            (HOST_KEY, json) => entry.host = Some(text_of(&json)),
            (_, Json::Null) => entry.values.push((name, None)),
            (_, Json::Bool(truth)) => entry.values.push((name, Some(Value::Truth(truth)))),
            (_, json) => match json.as_f64().filter(|number| number.abs() < LARGEST) {
                Some(number) => entry.values.push((name, Some(Value::Number(number)))),
                None => {
                    let text = clipped(&json.to_string(), 60);
                    return Err(format!("`{name}` is {text}, not a number"));
                }
            },
        }
    }
    Ok(entry)
}

/// A program's `metrics`: regular expressions whose named groups are metrics.
#[derive(Clone, Debug, Default)]
pub struct Patterns(Vec<Regex>);

impl Patterns {
    pub fn new(patterns: &[String]) -> Result<Self, regex::Error> {
        let compiled = patterns.iter().map(|pattern| Regex::new(pattern));
        compiled.collect::<Result<_, _>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each metric, and whether its pattern names the host to credit.
    pub fn metrics(&self) -> impl Iterator<Item = (&str, bool)> {
        self.0.iter().flat_map(|pattern| {
            let names_host = pattern.capture_names().any(|it| it == Some(HOST_GROUP));
            let names = pattern.capture_names().flatten();
            names
                .filter(|&name| name != HOST_GROUP)
                .map(move |name| (name, names_host))
        })
    }

    pub fn match_any(&self, line: &[u8]) -> bool {
        let line = String::from_utf8_lossy(line);
        let line = without_styling(&line);
        self.0.iter().any(|pattern| pattern.is_match(&line))
    }

    fn parse(&self, line: &[u8], counts: &BTreeSet<String>) -> Result<Vec<Entry>, String> {
        let line = String::from_utf8_lossy(line);
        let line = without_styling(&line);

        let mut entries = Vec::new();
        for pattern in &self.0 {
            for captures in pattern.captures_iter(&line) {
                let mut entry = Entry::default();
                for name in pattern.capture_names().flatten() {
                    let Some(text) = captures.name(name).map(|group| group.as_str().trim()) else {
                        continue;
                    };
                    if name == HOST_GROUP {
                        entry.host = Some(text.to_owned());
                    } else {
                        let value = value_of(name, text, counts.contains(name))?;
                        entry.values.push((name.to_owned(), value));
                    }
                }
                entries.push(entry);
            }
        }
        Ok(entries)
    }
}

/// The value in the text that a group matched. NaN has none.
fn value_of(metric: &str, text: &str, is_count: bool) -> Result<Option<Value>, String> {
    let number = text
        .parse::<f64>()
        .ok()
        .filter(|number| number.is_finite() || !is_count)
        .or_else(|| time_in_unit_of(metric, text));
    // `1,024` may be either of two numbers, and is not one occurrence.
    let looks_numeric =
        text.starts_with(|c: char| c.is_ascii_digit()) && !text.contains(char::is_alphabetic);

    match (number, text.to_ascii_lowercase().parse()) {
        (Some(number), _) if number.is_nan() => Ok(None),
        (Some(number), _) if number.abs() < LARGEST => Ok(Some(Value::Number(number))),
        (None, Ok(truth)) => Ok(Some(Value::Truth(truth))),
        (None, _) if is_count && !looks_numeric => Ok(Some(Value::Number(1.0))),
        _ => Err(format!(
            "`{metric}` matched `{}`, which is not a number",
            clipped(text, 60)
        )),
    }
}

/// `1.2s` is 1,200 for `delay_ms`. Many programs choose a time's unit by its size.
fn time_in_unit_of(metric: &str, text: &str) -> Option<f64> {
    let (_, wanted_unit) = metric.rsplit_once('_')?;
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let seconds = number.trim().parse::<f64>().ok()? * time_unit(unit)?;
    Some(tidy(seconds / time_unit(wanted_unit)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matched(pattern: &str, line: &str) -> Result<Vec<f64>, String> {
        let patterns = Patterns::new(&[pattern.into()]).unwrap();
        let entries = patterns.parse(line.as_bytes(), &BTreeSet::from(["desyncs".into()]))?;
        let values = entries.into_iter().flat_map(|entry| entry.values);
        Ok(values
            .filter_map(|(_, value)| value.map(Value::as_number))
            .collect())
    }

    #[test]
    fn every_match_in_a_line_is_a_sample_whatever_its_colour() {
        let line = "lag \x1b[31m12.5\x1b[0m, lag 1e3, lag NaN";
        assert_eq!(matched(r"lag (?<lag>[^,]+)", line), Ok(vec![12.5, 1000.0]));
    }

    #[test]
    fn a_time_is_turned_into_the_unit_of_its_metric() {
        let line = "sd=950µs sd=12.5ms sd=1.2s";
        assert_eq!(
            matched(r"sd=(?<delay_ms>\S+)", line),
            Ok(vec![0.95, 12.5, 1200.0])
        );
        assert!(matched(r"sd=(?<delay>\S+)", line).is_err());
    }

    #[test]
    fn words_count_once_for_a_count_and_are_an_error_otherwise() {
        assert_eq!(matched("(?<desyncs>DESYNC)", "DESYNC at 7"), Ok(vec![1.0]));
        assert_eq!(matched("(?<desyncs>NaN)", "x is NaN"), Ok(vec![1.0]));
        assert!(matched("(?<lag>DESYNC)", "DESYNC at 7").is_err());
        assert!(matched("(?<desyncs>.+) desyncs", "1,024 desyncs").is_err());
    }

    #[test]
    fn a_json_line_may_name_its_time_and_host() {
        let line = r#"{"@time": 1.5, "@host": "b", "won": true, "lag": null}"#;
        let entry = parse_json(format!("\x1b[1;39m{line}\x1b[0m").as_bytes());
        let expected = Entry {
            unix_time: Some(1.5),
            host: Some("b".into()),
            values: vec![
                ("won".into(), Some(Value::Truth(true))),
                ("lag".into(), None),
            ],
        };
        assert_eq!(entry, Ok(expected));
    }
}
