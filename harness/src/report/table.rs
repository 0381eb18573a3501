//! A table of text, and its forms for a terminal, a page and Markdown.

use maud::{Markup, html};

use crate::text::printable;

#[derive(Default)]
pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

/// Text that Markdown shows as it is.
pub fn markdown_text(text: &str) -> String {
    let (mut escaped, mut in_word) = (String::new(), false);
    for c in printable(text).chars() {
        // An underscore inside a word is safe, and metrics' names are full of them.
        if "\\`*[]<>|&~#$@".contains(c) || (c == '_' && !in_word) {
            escaped.push('\\');
        }
        escaped.push(if c.is_control() { ' ' } else { c });
        in_word = c.is_alphanumeric();
    }
    escaped
}

impl Table {
    pub fn new(
        header: impl IntoIterator<Item = impl Into<String>>,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Self {
        Self {
            header: header.into_iter().map(Into::into).collect(),
            rows: rows.into_iter().collect(),
        }
    }

    /// Keeps the first `most` rows, and says where the others are.
    pub fn cut(mut self, most: usize, rest_is_in: &str) -> Self {
        if self.rows.len() > most {
            let left_out = self.rows.drain(most..).count();
            self.rows
                .push(vec![format!("… and {left_out} more in {rest_is_in}")]);
        }
        self
    }

    pub fn text(&self) -> String {
        let mut table = comfy_table::Table::new();
        table
            .load_style(comfy_table::presets::UTF8_FULL_CONDENSED)
            .set_content_arrangement(comfy_table::ContentArrangement::Dynamic);
        let clean = |row: &Vec<String>| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>();
        table
            .set_header(clean(&self.header))
            .add_rows(self.rows.iter().map(clean))
            .to_string()
    }

    pub fn markdown(&self) -> String {
        let line = |row: &Vec<String>| {
            format!(
                "| {} |\n",
                row.iter()
                    .map(|cell| markdown_text(cell))
                    .collect::<Vec<_>>()
                    .join(" | ")
            )
        };
        line(&self.header)
            + &"|---".repeat(self.header.len())
            + "|\n"
            + &self.rows.iter().map(line).collect::<String>()
    }

    pub fn html(&self) -> Markup {
        html! {
            div.scroll { table {
                thead { tr { @for cell in &self.header { th { (cell) } } } }
                tbody { @for row in &self.rows { tr { @for cell in row { td.prose[cell.len() > 40] { (cell) } } } } }
            } }
        }
    }
}
