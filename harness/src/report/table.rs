//! A table of text, and its forms for a terminal, a page, Markdown, LaTeX and CSV.

use maud::{Html, html};

use crate::store::text_cell;
use crate::text::printable;

/// On a page, a cell no longer than the first is kept on one line, and one longer than the second gets a wide column.
const LONGEST_FIGURE: usize = 24;
const SHORTEST_PROSE: usize = 48;

#[derive(Clone, Default)]
pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

/// Text that Markdown shows as it is.
pub fn markdown_text(text: &str) -> String {
    let mut escaped = String::new();
    let mut in_word = false;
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

/// Text that LaTeX shows as it is.
fn latex_text(text: &str) -> String {
    let escape = |letter: char| match letter {
        '&' | '%' | '$' | '#' | '_' | '{' | '}' => format!("\\{letter}"),
        '\\' => "\\textbackslash{}".into(),
        '~' => "\\textasciitilde{}".into(),
        '^' => "\\textasciicircum{}".into(),
        '<' | '>' | '|' => format!("${letter}$"),
        '±' => "$\\pm$".into(),
        '→' => "$\\to$".into(),
        // At the start of a row, these would be taken for arguments of the line break before it.
        '[' | '*' => format!("{{{letter}}}"),
        _ if letter.is_control() => " ".into(),
        _ => letter.into(),
    };
    text.chars().map(escape).collect()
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

    /// It needs the package `booktabs`.
    pub fn latex(&self) -> String {
        let line = |row: &Vec<String>| {
            let cells = Vec::from_iter(row.iter().map(|cell| latex_text(cell)));
            format!("{} \\\\\n", cells.join(" & "))
        };
        format!(
            "\\begin{{tabular}}{{{}}}\n\\toprule\n{}\\midrule\n{}\\bottomrule\n\\end{{tabular}}\n",
            "l".repeat(self.header.len()),
            line(&self.header),
            String::from_iter(self.rows.iter().map(line))
        )
    }

    pub fn csv(&self) -> Vec<u8> {
        let mut writer = csv::WriterBuilder::new()
            .flexible(true)
            .from_writer(Vec::new());
        for row in [&self.header].into_iter().chain(&self.rows) {
            let cells = row.iter().map(|cell| text_cell(cell));
            writer
                .write_record(cells)
                .expect("memory can be written to");
        }
        writer.into_inner().expect("memory can be written to")
    }

    pub fn html(&self) -> Html {
        self.html_with(
            self.rows
                .iter()
                .map(|row| html! { tr { (self.html_cells(row)) } }),
        )
    }

    pub fn html_with(&self, rows: impl Iterator<Item = Html>) -> Html {
        html! {
            div.scroll { table.cards {
                thead { tr { @for cell in &self.header { th { (cell) } } } }
                tbody { @for row in rows { (row) } }
            } }
        }
    }

    /// A row of one cell is a remark, and spans all columns.
    pub fn html_cells(&self, row: &[String]) -> Html {
        html! { @if row.len() == 1 && self.header.len() > 1 {
            td.quiet colspan=(self.header.len()) data-column="" { (row[0]) }
        } @else {
            @for (cell, column) in row.iter().zip(&self.header) {
                @let length = cell.chars().count();
                td.figure[length <= LONGEST_FIGURE].prose[length >= SHORTEST_PROSE] data-column=(column) { (cell) }
            }
        } }
    }
}
