//! The page and the Markdown that set a paper's claims beside our figures.

use std::path::Path;

use anyhow::Result;
use maud::html;

use super::page::{self, Page, Term};
use super::papers::Reproduction;
use super::table::markdown_text;
use super::{PAGE, figure};
use crate::store::{Manifest, write_file};
use crate::units::{counted, text_of};

pub const CLAIMS_PAGE: &str = "claims.html";

const RULE: &str = "A figure counts as reproduced within a quarter of the paper's, and as calibrated where our links \
    were set to give it. One that depends on something the paper never gives is not testable, and has the range that \
    plausible values give.";

/// How an experiment was run.
pub struct Method {
    pub command: String,
    pub is_full: bool,
    pub runs: Vec<Run>,
}

pub struct Run {
    /// From the experiment's folder. It is empty for that folder itself.
    pub folder: String,
    pub manifest: Manifest,
    pub valid: usize,
}

impl Method {
    fn introduction(&self) -> String {
        let length = match self.is_full {
            true => "This is the full method.",
            false => "These are the short runs; --full uses the paper's own lengths and repeats.",
        };
        let made = self
            .runs
            .first()
            .map(|run| super::provenance(&run.manifest));
        format!(
            "The command was “{}”. {length} {}",
            self.command,
            made.unwrap_or_default()
        )
    }
}

impl Run {
    fn name(&self) -> &str {
        if self.folder.is_empty() {
            &self.manifest.name
        } else {
            &self.folder
        }
    }

    fn describe(&self) -> String {
        let manifest = &self.manifest;
        format!(
            "{}, {} of {} valid, {} each, on {}",
            counted(manifest.combinations.len(), "combination"),
            self.valid,
            counted(manifest.trials().len(), "trial"),
            text_of(&manifest.scenario["duration"]),
            manifest.backend
        )
    }

    fn report(&self) -> String {
        Path::new(&self.folder).join(PAGE).display().to_string()
    }
}

pub fn write(
    name: &str,
    reproduction: &Reproduction,
    method: &Method,
    folder: &Path,
) -> Result<()> {
    figure::save_all(
        &Vec::from_iter(&reproduction.figures),
        &folder.join("figures"),
    )?;
    write_file(
        &folder.join("claims.md"),
        markdown(name, reproduction, method),
    )?;
    write_file(&folder.join(CLAIMS_PAGE), page(name, reproduction, method))
}

fn markdown(name: &str, reproduction: &Reproduction, method: &Method) -> String {
    let mut parts = vec![
        format!("# {name}\n"),
        format!("The paper is {}\n", reproduction.citation),
        format!("{RULE}\n"),
        reproduction.claims.markdown(),
    ];
    for (title, table) in &reproduction.more {
        parts.push(format!("## {title}\n\n{}", table.markdown()));
    }

    parts.push("## Figures\n".into());
    for figure in &reproduction.figures {
        parts.push(format!(
            "![{}](figures/{}.svg)\n",
            figure.title, figure.name
        ));
    }

    parts.push(format!(
        "## How it was run\n\n{}\n",
        markdown_text(&method.introduction())
    ));
    let runs = method
        .runs
        .iter()
        .map(|run| format!("- {}: {}\n", run.name(), run.describe()));
    parts.push(runs.collect());
    parts.join("\n")
}

fn page(name: &str, reproduction: &Reproduction, method: &Method) -> String {
    let title = format!("Reproducing {name}");
    let mut page = Page::new(&title, "", Term::all(&[], &[]));

    let claims = html! {
        p { "The paper is " cite { (reproduction.citation) } }
        (page::table("Its claims, beside ours", reproduction.claims.clone(), ""))
        p.quiet { (RULE) }
    };
    page.add("Claims", claims);
    page.add("Figures", page::gallery(&reproduction.figures));

    let more = reproduction.more.iter();
    page.add(
        "Our choices",
        html! { @for (title, table) in more { (page::table(title, table.clone(), "")) } },
    );
    let runs = html! {
        p { (method.introduction()) }
        ul { @for run in &method.runs { li { a href=(run.report()) { (run.name()) } ": " (run.describe()) } } }
    };
    page.add("How it was run", runs);
    page.render()
}
