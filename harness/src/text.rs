//! Users' text, made harmless to terminals, pages and XML.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// They look like spaces. French spreadsheets also put them between thousands.
pub const NO_BREAK_SPACES: [char; 2] = ['\u{a0}', '\u{202f}'];

/// Control characters would steer a terminal, and XML 1.0 forbids most of them, with U+FFFE and U+FFFF.
fn is_harmful(character: char) -> bool {
    let is_layout = matches!(character, '\n' | '\t');
    (character.is_control() && !is_layout) || matches!(character, '\u{FFFE}' | '\u{FFFF}')
}

/// The text with U+FFFD in place of each character that cannot be shown.
pub fn printable(text: &str) -> String {
    text.replace(is_harmful, "\u{FFFD}")
}

/// A program's output without the colours and cursor movements that it meant for a terminal (ECMA-48, 5.4).
pub fn without_styling(output: &str) -> Cow<'_, str> {
    static CONTROL_SEQUENCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\x1b\[[0-?]*[ -/]*[@-~]").expect("the pattern is valid"));

    if output.contains('\x1b') {
        CONTROL_SEQUENCE.replace_all(output, "")
    } else {
        Cow::Borrowed(output)
    }
}

/// One printable line of at most `most` characters, and an ellipsis if that is not all.
pub fn clipped(text: &str, most: usize) -> String {
    let kept: String = text.chars().take(most).collect();
    let ellipsis = if kept.len() < text.len() { "…" } else { "" };
    printable(&kept).replace(['\n', '\t'], " ") + ellipsis
}

pub fn capitalised(words: &str) -> String {
    let mut letters = words.chars();
    let first = letters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(letters).collect()
}

/// As `a, b, c`, or `a, b, c and 7 more`.
pub fn listed(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const MOST: usize = 8;

    let mut names = names.into_iter();
    let shown: Vec<_> = names
        .by_ref()
        .take(MOST)
        .map(|name| name.as_ref().to_owned())
        .collect();

    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Advice for a word that is not among `known`: the one that it misspells, or else the choices.
pub fn suggest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const MOST_LISTED: usize = 30;

    let known: Vec<_> = known.into_iter().collect();
    let slips = known
        .iter()
        .filter_map(|&other| Some((slips_from(word, other)?, other)));

    match slips.min_by_key(|&(slips, _)| slips) {
        Some((_, meant)) => format!("did you mean `{meant}`?"),
        None if known.is_empty() => "there is none".into(),
        None if known.len() > MOST_LISTED => {
            format!("expected one of {}, …", known[..MOST_LISTED].join(", "))
        }
        None => format!("expected one of {}", known.join(", ")),
    }
}

/// How many slips of the fingers make `typed` of `meant`, unless the two are different words.
fn slips_from(typed: &str, meant: &str) -> Option<usize> {
    const LETTERS_A_SLIP: usize = 4;
    const MOST_SLIPS: usize = 2;
    const UNITS: [&str; 3] = ["_ms", "_pct", "_mbit"];

    let (typed, meant) = (typed.to_lowercase(), meant.to_lowercase());
    if meant
        .strip_prefix(&typed)
        .is_some_and(|rest| UNITS.contains(&rest))
    {
        return Some(0);
    }

    // `h7` is not `h1` misspelt, nor `p95` `p99`.
    let digits = |word: &str| word.replace(|it: char| !it.is_ascii_digit(), "");
    let length = typed.chars().count().max(meant.chars().count());
    let allowed = ((length + 1) / LETTERS_A_SLIP).min(MOST_SLIPS);
    if digits(&typed) != digits(&meant) || typed.len().abs_diff(meant.len()) > length / 2 {
        return None;
    }

    Some(strsim::osa_distance(&typed, &meant)).filter(|&slips| slips <= allowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suggestion_is_a_spelling_and_never_another_thing() {
        let known = [
            "rate",
            "delay",
            "late_pct",
            "latency_p99_ms",
            "h1",
            "b",
            "max",
        ];

        for (typed, meant) in [
            ("dealy", "delay"),
            ("rat", "rate"),
            ("LATE", "late_pct"),
            ("mx", "max"),
        ] {
            let advice = suggest(typed, known);
            assert_eq!(advice, format!("did you mean `{meant}`?"));
        }
        for typed in ["target", "latency_p95_ms", "h7", "x", "min", "loss_pct"] {
            assert!(
                suggest(typed, known).starts_with("expected one of"),
                "{typed}"
            );
        }
    }
}
