//! Self-contained HTML pages.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::chart::Figure;
use crate::text::printable;

/// Nothing on a page may come from elsewhere.
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

pub fn page(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                link rel="icon" href="data:,";
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body { main { h1 { (title) } (body) } }
        }
    };
    printable(&page.into_string())
}

/// Figures with the SVG of each, in which plotters has escaped all text.
pub fn gallery<'a>(figures: impl IntoIterator<Item = (&'a Figure, &'a String)>) -> Markup {
    html! {
        div.gallery { @for (figure, svg) in figures {
            figure { div role="img" aria-label=(figure.title) { (PreEscaped(svg)) } figcaption { (figure.caption) } }
        } }
    }
}
