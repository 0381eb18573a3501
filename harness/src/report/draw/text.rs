//! Measures text in the font that the pictures are set in, and breaks it into lines.

use std::sync::LazyLock;

use ttf_parser::Face;

/// Verdana is about as wide, where a browser lacks the first.
pub const FAMILY: &str = "DejaVu Sans, Verdana, sans-serif";
pub const SIZE: f64 = 12.0;
pub const SMALL: f64 = 11.0;
pub const LINE_SPACING: f64 = 1.3;

static FACE: LazyLock<Face> =
    LazyLock::new(|| Face::parse(font(), 0).expect("the font that is built in is valid"));

pub fn font() -> &'static [u8] {
    dejavu::sans::regular()
}

/// A letter that the font lacks is taken to be square, as Chinese ones are.
fn advance(letter: char, size: f64) -> f64 {
    let glyph = FACE.glyph_index(letter);
    let units = glyph.and_then(|glyph| FACE.glyph_hor_advance(glyph));
    units.map_or(size, |units| {
        size * f64::from(units) / f64::from(FACE.units_per_em())
    })
}

pub fn width(text: &str, size: f64) -> f64 {
    text.chars().map(|letter| advance(letter, size)).sum()
}

pub fn widest(lines: impl IntoIterator<Item = impl AsRef<str>>, size: f64) -> f64 {
    let widths = lines.into_iter().map(|line| width(line.as_ref(), size));
    widths.fold(0.0, f64::max)
}

/// Breaks at spaces, and within a word only if that is too long for a line. An ellipsis stands for any lines too many.
pub fn wrap(text: &str, size: f64, room: f64, most_lines: usize) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    for word in text.split_whitespace() {
        let fits =
            |line: &String| width(line, size) + advance(' ', size) + width(word, size) <= room;
        match lines.last_mut() {
            Some(line) if fits(line) => *line += &format!(" {word}"),
            _ => lines.extend(pieces(word, size, room)),
        }
    }

    if lines.len() > most_lines {
        lines.truncate(most_lines);
        let last = &mut lines[most_lines - 1];
        while width(last, size) + advance('…', size) > room && last.pop().is_some() {}
        last.push('…');
    }
    lines
}

/// As much of it as fits on one line.
pub fn fitted(text: &str, size: f64, room: f64) -> String {
    wrap(text, size, room, 1).concat()
}

fn pieces(word: &str, size: f64, room: f64) -> Vec<String> {
    let mut pieces = Vec::new();
    let mut piece = String::new();
    let mut used = 0.0;

    for letter in word.chars() {
        if used + advance(letter, size) > room && !piece.is_empty() {
            pieces.push(std::mem::take(&mut piece));
            used = 0.0;
        }
        piece.push(letter);
        used += advance(letter, size);
    }
    pieces.push(piece);
    pieces
}
