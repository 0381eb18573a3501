//! Quantities as people write them. Each needs its unit, except a zero.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The rates that a link may have, in bits a second.
pub const RATES: std::ops::RangeInclusive<f64> = 100.0..=1e12;
const MAX_QUEUE_BDP: f64 = 1000.0;
/// The longest time that a scenario may name.
pub const MAX_SPAN: Duration = Duration::from_secs(7 * 24 * 3600);

/// Makes a type that converts from a YAML value readable by serde, with a schema for editors.
macro_rules! written_as {
    ($type:ty, $schema:tt) => {
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}
pub(crate) use written_as;

/// A scalar's text.
pub fn text_of(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

/// A number and the unit after it, which may be empty.
fn split(value: &Value, example: &str) -> Result<(f64, String), String> {
    if value.is_array() || value.is_object() {
        return Err(format!(
            "expected one value such as `{example}`, not `{value}`"
        ));
    }

    let text = text_of(value);
    let text = text.trim();
    let end = text
        .rfind(|c: char| c.is_ascii_digit())
        .map_or(0, |last| last + 1);
    let (number, unit) = text.split_at(end);
    if number.contains(',') {
        let point = text.replace(',', ".");
        let whole = text.replace(',', "");
        return Err(format!(
            "the comma in `{text}` could mean two things; write `{point}` or `{whole}`"
        ));
    }
    match number.parse::<f64>() {
        Ok(number) if number.is_finite() && number >= 0.0 => Ok((number, unit.trim().to_owned())),
        Ok(number) if number < 0.0 => Err(format!(
            "`{text}` is negative; write something like `{example}`"
        )),
        _ => Err(format!(
            "`{text}` is not a number with a unit; write something like `{example}`"
        )),
    }
}

/// Seconds in a unit of time.
pub fn time_unit(unit: &str) -> Option<f64> {
    Some(match unit.to_lowercase().as_str() {
        "ns" => 1e-9,
        "us" | "µs" | "μs" | "usec" => 1e-6,
        "ms" | "msec" | "millisecond" | "milliseconds" => 1e-3,
        "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
        "h" | "hour" | "hours" => 3600.0,
        _ => return None,
    })
}

/// Bits a second in a unit of rate. Prefixes are powers of 1,000, or with an `i` of 1,024.
pub fn rate_unit(unit: &str) -> Result<f64, String> {
    let (power, rest) = match unit.split_at_checked(1) {
        Some(("k" | "K", rest)) => (1, rest),
        Some(("m" | "M", rest)) => (2, rest),
        Some(("g" | "G", rest)) => (3, rest),
        _ => (0, unit),
    };
    let (prefix, rest) = match rest.strip_prefix('i') {
        Some(rest) if power > 0 => (1024_f64.powi(power), rest),
        _ => (1000_f64.powi(power), rest),
    };

    match rest.to_lowercase().as_str() {
        _ if rest == "Bps" || rest == "B/s" => Ok(prefix * 8.0),
        "byte/s" | "bytes/s" => Ok(prefix * 8.0),
        _ if rest == "BPS" || rest == "B/S" => Err(format!(
            "`{unit}` could be bits or bytes; write `Mbit` or `MB/s`"
        )),
        "bit" | "bits" | "bit/s" | "bits/s" | "bps" | "b/s" => Ok(prefix),
        _ => Err(format!(
            "`{unit}` is not a unit of rate; use bit, kbit, Mbit or Gbit"
        )),
    }
}

/// A length of time, such as `40ms`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Span(pub Duration);
written_as!(Span, { "type": ["string", "integer"], "examples": ["40ms", "10s"] });

impl TryFrom<Value> for Span {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let seconds = match split(&value, "40ms")? {
            (0.0, unit) if unit.is_empty() => 0.0,
            (number, unit) if unit.is_empty() => {
                return Err(format!(
                    "`{number}` needs a unit: `{number}ms` or `{number}s`"
                ));
            }
            (number, unit) => {
                number
                    * time_unit(&unit).ok_or(format!(
                        "`{unit}` is not a unit of time; use us, ms, s, min or h"
                    ))?
            }
        };
        if seconds > MAX_SPAN.as_secs_f64() {
            return Err(format!("`{}` is over the limit of 7 days", text_of(&value)));
        }
        Ok(Self(Duration::from_nanos((seconds * 1e9).round() as u64)))
    }
}

/// A probability, written as a percentage and held from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Share(pub f64);
written_as!(Share, { "type": ["string", "integer"], "examples": ["1%"] });

impl TryFrom<Value> for Share {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let (number, unit) = split(&value, "1%")?;
        match unit.as_str() {
            "%" if number <= 100.0 => Ok(Self(number / 100.0)),
            "%" => Err(format!("`{number}%` is over 100%; write at most `100%`")),
            "" if number == 0.0 => Ok(Self(0.0)),
            "" if number <= 1.0 => Err(format!(
                "`{number}` could mean two things; write `{}%` or `{number}%`",
                short(number * 100.0)
            )),
            _ => Err(format!(
                "`{}` needs a percent sign: `{number}%`",
                text_of(&value)
            )),
        }
    }
}

/// Bits a second, or `None` for `unlimited`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Rate(pub Option<f64>);
written_as!(Rate, { "type": "string", "examples": ["10Mbit", "unlimited"] });

impl TryFrom<Value> for Rate {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        if text_of(&value).eq_ignore_ascii_case("unlimited") {
            return Ok(Self(None));
        }
        match split(&value, "10Mbit")? {
            (0.0, _) => Err(
                "a rate of 0 could mean two things; for a link, write `rate: unlimited` or `loss: 100%`".into(),
            ),
            (number, unit) if unit.is_empty() => Err(format!(
                "`{number}` needs a unit: `{number}Mbit` or `{number}kbit`"
            )),
            (number, unit) => match number * rate_unit(&unit)? {
                bits if RATES.contains(&bits) => Ok(Self(Some(bits))),
                _ => Err(format!(
                    "`{}` is outside the limits of 100bit to 1000Gbit",
                    text_of(&value)
                )),
            },
        }
    }
}

/// Bytes in a unit of size.
fn size_unit(unit: &str) -> Option<f64> {
    Some(match unit.to_lowercase().as_str() {
        "b" | "byte" | "bytes" => 1.0,
        "kb" => 1e3,
        "mb" => 1e6,
        "kib" => 1024.0,
        "mib" => 1024.0 * 1024.0,
        _ => return None,
    })
}

/// A number of bytes, such as `30kB`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Bytes(pub u64);
written_as!(Bytes, { "type": "string", "examples": ["30kB"] });

impl TryFrom<Value> for Bytes {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let (number, unit) = split(&value, "30kB")?;
        match size_unit(&unit) {
            Some(scale) => Ok(Self((number * scale) as u64)),
            None => Err(format!(
                "`{}` needs a unit of size: `{number}B` or `{number}kB`",
                text_of(&value)
            )),
        }
    }
}

/// What may wait for a link.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Capacity {
    Packets(u64),
    Bytes(u64),
    /// What the link's mean rate sends in this time.
    Time(Duration),
    /// So many bandwidth-delay products, by the longest round trip across the link.
    RoundTrips(f64),
    Unlimited,
}

/// How much may wait for a link.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct QueueSize(pub Capacity);
written_as!(QueueSize, { "type": ["integer", "string"], "examples": [50, "64kB", "100ms", "2bdp", "unlimited"] });

impl TryFrom<Value> for QueueSize {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match text_of(&value).trim().to_lowercase().as_str() {
            "unlimited" => return Ok(Self(Capacity::Unlimited)),
            "bdp" => return Ok(Self(Capacity::RoundTrips(1.0))),
            _ => {}
        }

        let (number, unit) = split(&value, "50")?;
        let capacity = match unit.to_lowercase().as_str() {
            "" | "p" | "packet" | "packets" if number.fract() == 0.0 => {
                Capacity::Packets(number as u64)
            }
            "bdp" if number <= MAX_QUEUE_BDP => Capacity::RoundTrips(number),
            "bdp" => {
                return Err(format!(
                    "`{number}bdp` is over the limit of {MAX_QUEUE_BDP}bdp; write `unlimited`"
                ));
            }
            other if size_unit(other).is_some() => Capacity::Bytes(Bytes::try_from(value)?.0),
            other if time_unit(other).is_some() => Capacity::Time(Span::try_from(value)?.0),
            _ => {
                return Err(format!(
                    "`{}` is not a queue size; write `50` (packets), `64kB`, `100ms`, `2bdp` or `unlimited`",
                    text_of(&value)
                ));
            }
        };
        Ok(Self(capacity))
    }
}

/// A gain or a power, such as `12dB` or `15dBm`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Decibels(pub f64);
written_as!(Decibels, { "type": ["string", "integer"], "examples": ["12dB"] });

impl TryFrom<Value> for Decibels {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match split(&value, "12dB")? {
            (number, unit)
                if number == 0.0 || ["db", "dbm"].contains(&unit.to_lowercase().as_str()) =>
            {
                Ok(Self(number))
            }
            (number, _) => Err(format!(
                "`{}` needs its unit: `{number}dB`",
                text_of(&value)
            )),
        }
    }
}

pub fn millis(span: Duration) -> f64 {
    span.as_nanos() as f64 / 1e6
}

/// To twelve figures. Sums of floats leave dust in the last digits, which tables are better without.
pub fn tidy(value: f64) -> f64 {
    format!("{value:.11e}").parse().unwrap_or(value)
}

/// A number to six decimals, or to six digits if it is small, without trailing zeros.
pub fn short(number: f64) -> String {
    const MILLION: f64 = 1e6;

    let rounded = match number.abs() {
        0.0 => 0.0,
        ..1e-2 => format!("{number:.5e}").parse().unwrap_or(number),
        // Beyond this a number has no digits to spare.
        1e9.. => number,
        _ => (number * MILLION).round() / MILLION,
    };
    rounded.to_string()
}

pub fn places_for(value: f64) -> usize {
    match value.abs() {
        0.0 | 1000.0.. => 0,
        10.0.. => 1,
        0.1.. => 2,
        small => (2.0 - small.log10()).min(9.0) as usize,
    }
}

/// To three figures or so.
pub fn round(value: f64) -> String {
    format!("{:.*}", places_for(value), value + 0.0)
}

/// As `+2.50` or `-40.1`. What is only an error of rounding is 0.
pub fn signed(change: f64) -> String {
    let change = (change * 1e6).round() / 1e6;
    format!("{}{}", if change > 0.0 { "+" } else { "" }, round(change))
}

/// As `1 trial` or `3 trials`.
pub fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

pub fn show_span(span: Duration) -> String {
    match span.as_secs_f64() {
        ..1.0 => format!("{}ms", short(millis(span))),
        seconds => format!("{}s", short(seconds)),
    }
}

pub fn show_rate(bits: f64) -> String {
    let (scale, prefix) = [(1e9, "G"), (1e6, "M"), (1e3, "k")]
        .into_iter()
        .find(|unit| bits >= unit.0)
        .unwrap_or((1.0, ""));
    format!(
        "{}{prefix}bit",
        short((bits / scale * 100.0).round() / 100.0)
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn spellings_of_one_quantity_agree() {
        for text in ["40ms", "40 ms", "40MS", " 0.04s ", "40000µs", "4e1ms"] {
            assert_eq!(
                Span::try_from(json!(text)),
                Ok(Span(Duration::from_millis(40))),
                "{text}"
            );
        }
        for text in ["8Mbit", "8 Mbps", "8mbps", "8000kbit/s", "1MB/s"] {
            assert_eq!(Rate::try_from(json!(text)), Ok(Rate(Some(8e6))), "{text}");
        }
    }

    #[test]
    fn ambiguous_values_offer_both_readings() {
        assert!(
            Share::try_from(json!(0.4))
                .unwrap_err()
                .contains("`40%` or `0.4%`")
        );
        assert!(
            Span::try_from(json!("1,500ms"))
                .unwrap_err()
                .contains("`1.500ms` or `1500ms`")
        );
        assert!(
            Span::try_from(json!(40))
                .unwrap_err()
                .contains("`40ms` or `40s`")
        );
        for bad in [".nan", "NaN%", "inf%", "-1%", "101%"] {
            assert!(Share::try_from(json!(bad)).is_err(), "{bad}");
        }
    }
}
