//! Self-contained HTML pages.

pub mod replay;
mod terms;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use maud::{DOCTYPE, Html, html};

pub use self::terms::Term;
use super::chart::Entry;
use super::draw::export::POINTS_PER_PIXEL;
use super::draw::{Medium, style_sheet};
use super::figure::{Figure, PANEL_WIDTH, Picture};
use super::table::Table;
use crate::address::slug;
use crate::analysis::finding::{Statement, Tone};
use crate::text::printable;

/// Nothing on a page may come from elsewhere.
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";
/// A page shows this many rows of a table.
const MOST_ROWS: usize = 200;

pub struct Page {
    title: String,
    subtitle: String,
    sections: Vec<Section>,
    /// Those that are yet to be explained.
    terms: Vec<Term>,
}

struct Section {
    title: String,
    body: Html,
}

impl Page {
    pub fn new(title: &str, subtitle: &str, terms: Vec<Term>) -> Self {
        Self {
            title: title.into(),
            subtitle: subtitle.into(),
            sections: Vec::new(),
            terms,
        }
    }

    /// The first has no heading. One without content is left out.
    pub fn add(&mut self, title: &str, body: Html) {
        let text = body.clone().into_string();
        if !text.is_empty() {
            let explained = self.explain(&text);
            self.sections.push(Section {
                title: title.into(),
                body: html! { (body) (explained) },
            });
        }
    }

    /// The terms that appear in this markup for the first time.
    pub fn explain(&mut self, markup: &str) -> Html {
        let used = Vec::from_iter(self.terms.extract_if(.., |term| term.is_in(markup)));
        html! { @if !used.is_empty() {
            p.terms { @for term in used { (term.explanation) " " } }
        } }
    }

    pub fn render(&self) -> String {
        let anchor = |place: usize| format!("{}-{}", place + 1, slug(&self.sections[place].title));
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    link rel="icon" href="data:,";
                    title { (self.title) }
                    style { (Html::from_already_escaped(style_sheet())) (Html::from_already_escaped_const(include_str!("page.css"))) }
                }
                body { main {
                    header { h1 { (self.title) } p.quiet { (self.subtitle) } }
                    nav aria-label="Contents" { @for (place, section) in self.sections.iter().enumerate() {
                        a href={ "#" (anchor(place)) } { (section.title) }
                    } }
                    @for (place, section) in self.sections.iter().enumerate() {
                        section id=(anchor(place)) { @if place > 0 { h2 { (section.title) } } (section.body) }
                    }
                    script { (Html::from_already_escaped_const(include_str!("page.js"))) (Html::from_already_escaped_const(include_str!("replay.js"))) }
                } }
            }
        };
        printable(&page.into_string())
    }
}

/// The file is in the link itself, so that a page that is passed on alone still has it.
fn download(file: String, media_type: &str, content: &[u8], label: &str) -> Html {
    let address = format!(
        "data:{media_type};base64,{}",
        BASE64_STANDARD.encode(content)
    );
    html! { a download=(file) href=(address) { (label) } }
}

fn download_csv(name: &str, table: &Table) -> Html {
    download(format!("{name}.csv"), "text/csv", &table.csv(), "CSV")
}

pub fn statements<'a>(statements: impl IntoIterator<Item = &'a Statement>) -> Html {
    html! { @for statement in statements {
        p.statement.answer[statement.is_answer].(match statement.tone {
            Tone::Better => "better",
            Tone::Worse => "worse",
            Tone::Doubt => "doubt",
            Tone::Neutral => "neutral",
        }) { (statement.text) }
    } }
}

pub fn gallery<'a>(figures: impl IntoIterator<Item = &'a Figure>) -> Html {
    html! { div.gallery { @for it in figures { (figure(it)) } } }
}

pub fn figure(figure: &Figure) -> Html {
    let panels = figure.panels();
    let entries = figure
        .as_chart()
        .map(|chart| chart.entries())
        .unwrap_or_default();
    let is_wide = panels.len() > 1 || panels[0].drawing.width > PANEL_WIDTH;

    let whole = figure.whole();
    let svg = whole.svg_file(whole.width * POINTS_PER_PIXEL);
    html! {
        figure.wide[is_wide] id=(figure.name) {
            h3 { (figure.title) }
            @if !entries.is_empty() { div.legend { @for entry in &entries { (legend_button(entry)) } } }
            div.panels.several[panels.len() > 2] { @for picture in &panels { (panel(figure, picture)) } }
            figcaption {
                (figure.caption) " "
                span.downloads {
                    (download(format!("{}.svg", figure.name), "image/svg+xml", svg.as_bytes(), "SVG"))
                    button.png type="button" { "PNG" }
                    @if let Some(data) = figure.data() { (download_csv(&figure.name, &data)) }
                }
            }
        }
    }
}

fn legend_button(entry: &Entry) -> Html {
    html! {
        button type="button" aria-pressed="true" value=(entry.label) title="Hide or show" {
            (entry.sample().svg(Medium::Page)) (entry.label)
        }
    }
}

fn panel(figure: &Figure, picture: &Picture) -> Html {
    // A drawing that a phone would shrink past reading scrolls instead.
    let is_broad = picture.drawing.width > PANEL_WIDTH;
    html! {
        div.panel.broad[is_broad] {
            @if !picture.heading.is_empty() { h4 { (picture.heading) } }
            div.scroll[is_broad] role="img" aria-label={ (figure.title) " " (picture.heading) } {
                (picture.drawing.svg(Medium::Page))
            }
        }
    }
}

/// Nothing, for a table without rows.
pub fn table(title: &str, table: Table, rest_is_in: &str) -> Html {
    let table = table.cut(MOST_ROWS, rest_is_in);
    html! { @if !table.rows.is_empty() { (titled(title, &table, table.html())) } }
}

/// A table that has markup of its own.
pub fn titled(title: &str, table: &Table, markup: Html) -> Html {
    html! { div.tabled {
        h3 { (title) " " span.downloads { (download_csv(&slug(title).to_lowercase(), table)) } }
        (markup)
    } }
}
