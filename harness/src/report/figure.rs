//! A chart or some pictures, with a title and a caption, and the files that are made of them.

use std::path::Path;

use anyhow::{Context, Result};

use super::chart::{Chart, Plotter, Style, legend};
use super::draw::export::{Format, POINTS_PER_PIXEL};
use super::draw::{Colour, Drawing, text};
use super::table::Table;
use crate::parallel;
use crate::store::{number_cell, write_file};

/// A phone shows a panel of this width at nearly its full size.
pub const PANEL_WIDTH: f64 = 400.0;
/// Where a figure has more than two.
const SMALL_PANEL_WIDTH: f64 = 340.0;
const MOST_COLUMNS: usize = 3;
const TITLE_SIZE: f64 = 14.0;
const GAP: f64 = 6.0;
/// Twice a screen's, which is enough for print at the size of a column.
const DOTS_PER_INCH: f64 = 192.0;

pub struct Figure {
    /// Its files' name.
    pub name: String,
    pub title: String,
    /// Which combinations, trials and subjects it shows, and how to read it.
    pub caption: String,
    pub content: Content,
}

pub enum Content {
    Chart(Box<Chart>),
    Pictures(Vec<Picture>),
}

#[derive(Clone)]
pub struct Picture {
    pub heading: String,
    pub drawing: Drawing,
}

impl Figure {
    /// There is none if the chart has nothing to show.
    pub fn chart(
        name: impl Into<String>,
        title: impl Into<String>,
        caption: impl Into<String>,
        chart: Chart,
    ) -> Option<Self> {
        (!chart.panels.is_empty()).then(|| Self {
            name: name.into(),
            title: title.into(),
            caption: caption.into(),
            content: Content::Chart(Box::new(chart)),
        })
    }

    pub fn picture(name: &str, title: String, caption: String, drawing: Drawing) -> Self {
        let heading = String::new();
        Self {
            name: name.into(),
            title,
            caption,
            content: Content::Pictures(vec![Picture { heading, drawing }]),
        }
    }

    pub fn as_chart(&self) -> Option<&Chart> {
        match &self.content {
            Content::Chart(chart) => Some(chart),
            Content::Pictures(_) => None,
        }
    }

    pub fn panel_count(&self) -> usize {
        match &self.content {
            Content::Chart(chart) => chart.panels.len(),
            Content::Pictures(pictures) => pictures.len(),
        }
    }

    /// At their usual size.
    pub fn panels(&self) -> Vec<Picture> {
        self.panels_of_width(match self.panel_count() {
            ..=2 => PANEL_WIDTH,
            _ => SMALL_PANEL_WIDTH,
        })
    }

    /// Pictures keep the width that they have.
    fn panels_of_width(&self, width: f64) -> Vec<Picture> {
        match &self.content {
            Content::Pictures(pictures) => pictures.clone(),
            Content::Chart(chart) => {
                let plotter = Plotter::new(chart, width);
                let picture = |panel| Picture {
                    drawing: plotter.draw(panel),
                    heading: panel.heading.clone(),
                };
                chart.panels.iter().map(picture).collect()
            }
        }
    }

    /// With its title and caption, so that it can be understood by itself.
    pub fn whole(&self) -> Drawing {
        let columns = match self.panel_count() {
            4 => 2,
            count => count.min(MOST_COLUMNS),
        };
        let body = self.arrange(self.panels(), columns);

        let mut drawing = Drawing::new(body.width, GAP);
        drawing.append_text(&self.title, TITLE_SIZE, Colour::Ink);
        drawing.append_row([body]);
        drawing.append_text(&self.caption, text::SMALL, Colour::Muted);
        drawing.height += GAP;
        drawing
    }

    /// Without them, since a paper has captions of its own. A chart is as wide as asked.
    pub fn bare(&self, width: f64) -> Drawing {
        const NARROWEST_PANEL: f64 = 230.0;

        let columns = ((width / NARROWEST_PANEL) as usize).clamp(1, self.panel_count());
        self.arrange(self.panels_of_width(width / columns as f64), columns)
    }

    fn arrange(&self, panels: Vec<Picture>, columns: usize) -> Drawing {
        let mut drawing = Drawing::new(panels[0].drawing.width * columns as f64, GAP / 2.0);
        if let Some(chart) = self.as_chart() {
            drawing.append_row([legend(&chart.entries(), drawing.width)]);
        }

        let headed = |panel: &Picture| {
            let mut headed = Drawing::new(panel.drawing.width, GAP / 2.0);
            headed.append_text(&panel.heading, text::SIZE, Colour::Ink);
            headed.append_row([panel.drawing.clone()]);
            headed
        };
        for row in panels.chunks(columns) {
            drawing.append_row(row.iter().map(headed));
        }
        drawing
    }

    /// Every point that a chart draws.
    pub fn data(&self) -> Option<Table> {
        let chart = self.as_chart()?;
        let mut rows = Vec::new();
        for panel in &chart.panels {
            for series in &panel.series {
                rows.extend(series.known().map(|datum| {
                    let x = (series.style != Style::Level).then(|| chart.x.exactly(datum.x));
                    vec![
                        panel.heading.clone(),
                        series.label.clone(),
                        x.unwrap_or_default(),
                        chart.y.exactly(datum.y),
                        number_cell(datum.interval.map(|it| it.low)),
                        number_cell(datum.interval.map(|it| it.high)),
                        datum.note.clone(),
                    ]
                }));
            }
        }

        let header = ["panel", "series", "x", "y", "ci95_low", "ci95_high", "note"];
        Some(Table::new(header, rows))
    }

    /// As SVG and PNG, and a chart's points as CSV.
    fn save(&self, folder: &Path) -> Result<()> {
        let path = |ending| folder.join(format!("{}.{ending}", self.name));
        let drawing = self.whole();
        let width_pt = drawing.width * POINTS_PER_PIXEL;

        for path in [path("svg"), path("png")] {
            drawing.save(&path, Format::of(&path, DOTS_PER_INCH)?, width_pt)?;
        }
        match self.data() {
            Some(data) => write_file(&path("csv"), data.csv()),
            None => Ok(()),
        }
    }
}

/// Saves figures on all cores.
pub fn save_all(figures: &[&Figure], folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)
        .with_context(|| format!("cannot create {}", folder.display()))?;

    parallel::map(figures, |figure| figure.save(folder))
        .into_iter()
        .collect()
}
