//! What the columns of a trace mean, by their names.

use crate::units::{rate_unit, time_unit};

/// Words that may stand in a name without changing what it means, as in `avg_rtt_ms`. Any other word might change it, as
/// in `rtt_stddev_ms`.
const HARMLESS_WORDS: [&str; 22] = [
    "avg", "average", "mean", "median", "packet", "link", "data", "rate", "time", "unix", "epoch",
    "utc", "elapsed", "download", "upload", "downlink", "uplink", "dl", "ul", "in", "one", "way",
];

/// A column, with what turns its numbers into seconds, bits a second or a share.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Column {
    /// Dates and Unix times need no unit.
    Time(Option<f64>),
    /// The day, where the time of day has a column of its own.
    Date,
    Rate(f64),
    Delay(f64),
    /// Cells with a percent sign need no unit.
    Loss(Option<f64>),
    Skip,
    /// It is skipped too, but nobody asked for that.
    Unknown,
}

#[derive(Clone, Copy, PartialEq)]
enum Quantity {
    Time,
    Date,
    Rate,
    Delay,
    RoundTrip,
    Loss,
}

impl Quantity {
    fn called(word: &str) -> Option<Self> {
        Some(match word.to_lowercase().as_str() {
            "time" | "t" | "ts" | "timestamp" | "datetime" | "unixtime" | "epoch" => Self::Time,
            "date" => Self::Date,
            "rate" | "bitrate" | "bandwidth" | "throughput" | "goodput" | "capacity" => Self::Rate,
            "delay" | "latency" | "owd" => Self::Delay,
            "rtt" | "ping" => Self::RoundTrip,
            "loss" => Self::Loss,
            _ => return None,
        })
    }
}

fn words_of(name: &str) -> Vec<&str> {
    let words = name.split(|it: char| !it.is_alphanumeric() && it != '%');
    words
        .filter(|word| !word.is_empty() && !word.eq_ignore_ascii_case("per"))
        .collect()
}

/// Bits a second in a unit that is written as words, such as `bytes`, `second`.
fn rate_of(words: &[&str], is_in_capitals: bool) -> Option<f64> {
    let unit = match words {
        [amount, time] if time_unit(time) == Some(1.0) => format!("{amount}/s"),
        [unit] => (*unit).to_owned(),
        _ => return None,
    };

    // A name in capitals says nothing by its `B`. `MBPS` is taken for bits, as everybody means it.
    if is_in_capitals && !unit.ends_with("B/s") {
        rate_unit(&unit.to_lowercase()).ok()
    } else if is_in_capitals {
        None
    } else {
        rate_unit(&unit).ok()
    }
}

impl Column {
    /// From names such as `time_s`, `Rate (Mbit/s)`, `loss %` or `bytes_per_second`.
    fn named(name: &str) -> Result<Self, String> {
        if name.eq_ignore_ascii_case("skip") {
            return Ok(Self::Skip);
        }

        let spaced = name.replace('%', " %");
        let words = words_of(&spaced);
        let is_harmless = |word: &&str| HARMLESS_WORDS.contains(&word.to_lowercase().as_str());
        let quantity = words.iter().find_map(|word| Quantity::called(word));
        let unit: Vec<_> = words
            .iter()
            .copied()
            .filter(|word| !is_harmless(word))
            .filter(|word| quantity.is_none() || Quantity::called(word) != quantity)
            .collect();

        let is_in_capitals = name == name.to_uppercase();
        let rate = rate_of(&unit, is_in_capitals);
        let seconds = time_unit(&unit.concat());
        let lacks = |what: &str| Err(format!("column `{name}` needs a unit, as in {what}"));

        Ok(match (quantity, unit.as_slice()) {
            (Some(Quantity::Date), []) => Self::Date,
            (Some(Quantity::Time), []) => Self::Time(None),
            (Some(Quantity::Time), _) if seconds.is_some() => Self::Time(seconds),
            (Some(Quantity::Delay | Quantity::RoundTrip), []) => {
                return lacks("`delay_ms` or `rtt_ms`");
            }
            (Some(Quantity::Delay), _) => seconds.map_or(Self::Unknown, Self::Delay),
            (Some(Quantity::RoundTrip), _) => {
                seconds.map_or(Self::Unknown, |seconds| Self::Delay(seconds / 2.0))
            }
            (Some(Quantity::Loss), unit) => Self::of_loss(&unit.concat()),
            (Some(Quantity::Rate), unit) => match rate.or_else(|| bytes_of(unit)) {
                Some(bits) => Self::Rate(bits),
                None => return lacks("`rate_mbit` or `Rate (kB/s)`"),
            },
            // `Mbit` alone could be an amount, but `Mbps` and `Mbit/s` are rates.
            (None, unit) if unit.len() == 2 || unit.concat().to_lowercase().ends_with("ps") => {
                rate.map_or(Self::Unknown, Self::Rate)
            }
            _ => Self::Unknown,
        })
    }

    fn of_loss(unit: &str) -> Self {
        match unit.to_lowercase().as_str() {
            "" => Self::Loss(None),
            "%" | "pct" | "percent" => Self::Loss(Some(0.01)),
            "fraction" | "ratio" => Self::Loss(Some(1.0)),
            _ => Self::Unknown,
        }
    }

    pub fn is_used(self) -> bool {
        !matches!(self, Self::Skip | Self::Unknown)
    }

    pub fn has_values(self) -> bool {
        matches!(self, Self::Rate(_) | Self::Delay(_) | Self::Loss(_))
    }
}

/// Bits a second for the `kB` of `rate_kB`, or the `bytes` of `rate_bytes`.
fn bytes_of(unit: &[&str]) -> Option<f64> {
    let [amount] = unit else { return None };
    let is_bytes = amount.ends_with('B') || amount.to_lowercase().contains("byte");
    rate_of(&[amount, "s"], false).filter(|_| is_bytes)
}

/// A table's columns, which have a time and at least one value.
pub struct Columns {
    pub names: Vec<String>,
    pub kinds: Vec<Column>,
    /// The place of the time.
    pub time: usize,
}

impl Columns {
    pub fn named(names: Vec<String>) -> Result<Self, String> {
        let kinds = names.iter().map(|name| Column::named(name));
        let mut kinds: Vec<_> = kinds.collect::<Result<_, _>>()?;

        let used = Vec::from_iter((0..kinds.len()).filter(|&place| kinds[place].is_used()));
        for (count, &place) in used.iter().enumerate() {
            let kind = std::mem::discriminant(&kinds[place]);
            let is_alike = |&&other: &&usize| std::mem::discriminant(&kinds[other]) == kind;
            if let Some(&other) = used[..count].iter().find(is_alike) {
                return Err(format!(
                    "`{}` and `{}` give the same quantity, so one must be called `skip`",
                    names[other], names[place]
                ));
            }
        }

        let time = kinds.iter().position(|it| matches!(it, Column::Time(_)));
        let Some(time) = time.or(kinds.iter().position(|&it| it == Column::Date)) else {
            return Err("no column gives the time".into());
        };
        if kinds[time] == Column::Date {
            kinds[time] = Column::Time(None);
        }
        if !kinds.iter().any(|kind| kind.has_values()) {
            return Err("no column gives a rate, a delay, an rtt or a loss".into());
        }

        Ok(Self { names, kinds, time })
    }

    pub fn unknown_names(&self) -> impl Iterator<Item = &str> {
        let columns = self.names.iter().zip(&self.kinds);
        columns
            .filter(|&(_, &kind)| kind == Column::Unknown)
            .map(|(name, _)| name.as_str())
    }
}

/// Whether a line of words is meant as a header, be it a good one or not.
pub fn is_header(names: &[String]) -> bool {
    names
        .iter()
        .any(|name| Column::named(name) != Ok(Column::Unknown))
}

/// Whether the words above a single column say that it holds something else than Mahimahi's times in ms.
pub fn denies_milliseconds(heading: &str) -> bool {
    // A title such as "12 Mbit/s" describes the link, and not the column.
    if heading.contains(|it: char| it.is_ascii_digit()) {
        return false;
    }

    let words = words_of(heading);
    let names_a_rate = words.iter().any(|word| rate_of(&[word], false).is_some());
    match Column::named(heading) {
        Ok(Column::Time(seconds)) => seconds.is_some_and(|seconds| seconds != 1e-3),
        Ok(Column::Skip | Column::Unknown) => names_a_rate,
        Ok(_) => true,
        // A name without its unit, unless it is only a word in a title.
        Err(_) => names_a_rate || words.len() <= 2,
    }
}
