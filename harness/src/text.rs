//! Users' text, made harmless to terminals, pages and XML.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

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

/// Advice for a word that is not among `known`.
pub fn suggest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let likeness = |other: &&str| strsim::jaro_winkler(&word.to_lowercase(), &other.to_lowercase());
    match known
        .iter()
        .copied()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
        .filter(|best| likeness(best) > 0.8)
    {
        Some(best) => format!("did you mean `{best}`?"),
        None if known.is_empty() => "there is none".into(),
        None if known.len() > 30 => format!("expected one of {}, …", known[..30].join(", ")),
        None => format!("expected one of {}", known.join(", ")),
    }
}
