//! One thing that a run varies: the mode, the variant, the probe interval or a swept key.

use serde_json::Value;

use crate::store::{MODE, PROBE_INTERVAL, VARIANT};
use crate::units::{Rate, Share, Span, millis};

/// The keys that set how many hosts take part, with what they count.
const SIZES: [(&str, &str); 4] = [
    ("generate.players", "players"),
    ("game.players", "players"),
    ("hosts", "hosts"),
    ("matrix.pick", "hosts"),
];

/// The scenario's lists, with the word for one entry.
const ENTRIES: [(&str, &str); 7] = [
    ("links", "link"),
    ("access", "access link"),
    ("bottlenecks", "bottleneck"),
    ("nats", "NAT"),
    ("traffic", "traffic entry"),
    ("programs", "program"),
    ("events", "event"),
];

/// Keys that are abbreviations.
const SPELT_OUT: [(&str, &str); 7] = [
    ("rtt", "round trip"),
    ("aqm", "queue discipline"),
    ("queue", "queue size"),
    ("cc", "congestion control"),
    ("udp", "UDP rate"),
    ("tcp", "TCP"),
    ("mtu", "MTU"),
];

#[derive(Debug)]
pub struct Factor {
    /// As the command line takes it.
    pub key: String,
    /// In words.
    pub name: String,
    /// Its values: from the least up if they are numbers, and otherwise as the scenario lists them.
    pub levels: Vec<String>,
    pub numbers: Option<Numbers>,
}

/// The levels in one unit.
#[derive(Debug)]
pub struct Numbers {
    pub values: Vec<f64>,
    pub unit: String,
}

impl Factor {
    pub fn new(key: &str, mut levels: Vec<String>) -> Self {
        // Seeds and variants may look like numbers, but nothing lies between two of them.
        let is_nominal = [MODE, VARIANT, "seed"].contains(&key);
        let mut numbers = Numbers::read(&levels).filter(|_| !is_nominal);

        if let Some(Numbers { values, .. }) = &mut numbers {
            let mut sorted = Vec::from_iter(values.iter().copied().zip(levels));
            sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
            (*values, levels) = sorted.into_iter().unzip();
        }

        let mut factor = Self {
            key: key.into(),
            name: in_words(key),
            levels,
            numbers,
        };
        if let Some(counted) = factor.counted() {
            factor.name = format!("number of {counted}");
        }
        factor
    }

    /// Whether its levels are rivals with names of their own, and not settings.
    pub fn is_choice(&self) -> bool {
        self.key == MODE || self.key == VARIANT
    }

    /// What it counts, if it sets the size of the group.
    pub fn counted(&self) -> Option<&'static str> {
        let size = SIZES.iter().find(|(key, _)| *key == self.key)?;
        self.numbers.is_some().then_some(size.1)
    }

    /// As `angel`, `20 players` or `loss of link a-b at 1%`.
    pub fn describe(&self, level: usize) -> String {
        let level = &self.levels[level];

        if self.is_choice() {
            level.clone()
        } else if self.key == PROBE_INTERVAL {
            format!("probes every {level}")
        } else if let Some(counted) = self.counted() {
            format!("{level} {counted}")
        } else if self.numbers.is_some() {
            format!("{} at {level}", self.name)
        } else {
            format!("{level} as {}", self.name)
        }
    }
}

/// `links.a-b.loss` is the `loss of link a-b`.
fn in_words(key: &str) -> String {
    let word = |part: &str| match SPELT_OUT.iter().find(|(short, _)| *short == part) {
        Some((_, long)) => (*long).to_owned(),
        None => part.replace('_', " "),
    };
    let phrase = |parts: &[&str]| Vec::from_iter(parts.iter().map(|part| word(part))).join(" ");

    let parts: Vec<_> = key.split('.').collect();
    let entry = ENTRIES.iter().find(|(list, _)| *list == parts[0]);
    match (entry, parts.as_slice()) {
        (Some((_, kind)), [_, name, rest @ ..]) if !rest.is_empty() => {
            format!("{} of {kind} {name}", phrase(rest))
        }
        (_, ["default_link", rest @ ..]) if !rest.is_empty() => {
            format!("default {}", phrase(rest))
        }
        (_, ["vars", name]) => (*name).to_owned(),
        (_, ["game" | "overlay" | "generate", rest @ ..]) if !rest.is_empty() => phrase(rest),
        _ => phrase(&parts),
    }
}

impl Numbers {
    fn read(levels: &[String]) -> Option<Self> {
        let in_unit = |unit: &str, read: &dyn Fn(&str) -> Option<f64>| {
            let finite = |level: &String| read(level).filter(|number| number.is_finite());
            Some(Self {
                values: levels.iter().map(finite).collect::<Option<_>>()?,
                unit: unit.into(),
            })
        };
        let span = |text: &str| Some(millis(Span::try_from(Value::from(text)).ok()?.0));
        let share = |text: &str| Some(Share::try_from(Value::from(text)).ok()?.0 * 100.0);
        let rate = |text: &str| Some(Rate::try_from(Value::from(text)).ok()?.0? / 1e6);

        // Any other unit will do if all share it, as `bdp` or `kB`.
        let suffix = levels[0].trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let suffixed = |text: &str| text.strip_suffix(suffix)?.parse().ok();

        in_unit("", &|text| text.parse().ok())
            .or_else(|| in_unit("ms", &span))
            .or_else(|| in_unit("%", &share))
            .or_else(|| in_unit("Mbit/s", &rate))
            .or_else(|| in_unit(suffix.trim(), &suffixed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn factor(key: &str, levels: &[&str]) -> Factor {
        Factor::new(key, levels.iter().map(|&level| level.into()).collect())
    }

    #[test]
    fn levels_are_put_in_one_unit_and_in_order() {
        let delay = factor("links.a-b.rtt", &["1s", "0", "20ms"]);
        assert_eq!(delay.levels, ["0", "20ms", "1s"]);
        assert_eq!(delay.describe(1), "round trip of link a-b at 20ms");
        assert_eq!(delay.numbers.unwrap().values, [0.0, 20.0, 1000.0]);

        let queue = factor("bottlenecks.core.queue", &["0.5bdp", "16bdp"]);
        assert_eq!(queue.numbers.unwrap().unit, "bdp");
    }

    #[test]
    fn seeds_and_mixed_units_are_categories() {
        assert!(factor("seed", &["1", "2"]).numbers.is_none());
        assert!(factor("links.0.queue", &["50", "2bdp"]).numbers.is_none());
    }
}
