//! The page of one run.

use std::collections::BTreeSet;

use anyhow::Result;
use laglab_node::Mode;
use maud::{Html, html};

use super::figures::shown::Shown;
use super::figures::{Figures, PATHS_SECTION};
use super::page::{self, Page, Term, replay};
use super::{Options, comparison, matrix, network, problems, routes, tables};
use crate::analysis::finding::{Statement, Tone};
use crate::analysis::series::Statistic;
use crate::analysis::{Column, Group, Summary, Verdict, intervals};
use crate::metrics;
use crate::store::{Folder, Manifest, Stored};
use crate::text::clipped;
use crate::units::{counted, show_span, text_of};

const MOST_DOUBTS: usize = 5;
const LONGEST_PROBLEM: usize = 200;

/// The tables beside the page, with what a row of each is.
const FILES: [(&str, &str); 11] = [
    ("summary.csv", "each mean, with its interval"),
    ("trials.csv", "each trial"),
    ("pairs.csv", "each pair in each trial"),
    ("series.csv", "each step of time"),
    ("hosts.csv", "each host's metrics in each trial"),
    ("flows.csv", "each flow in each trial"),
    ("links.csv", "each link in each trial"),
    ("host-summary.csv", "each host's means"),
    ("flow-summary.csv", "each flow's means"),
    ("link-summary.csv", "each link's means"),
    (
        "summary.json",
        "all means, with the finding and the verdicts",
    ),
];

pub struct Run<'a> {
    pub folder: &'a Folder,
    pub trials: &'a [Stored],
    pub shown: &'a Shown<'a>,
    pub figures: &'a Figures,
    pub options: Options,
}

impl Run<'_> {
    fn manifest(&self) -> &Manifest {
        &self.folder.manifest
    }

    fn summary(&self) -> &Summary {
        self.shown.summary
    }

    pub fn page(&self) -> Result<String> {
        let manifest = self.manifest();
        let description = manifest.scenario["description"]
            .as_str()
            .unwrap_or_default();
        let mut page = Page::new(&manifest.name, description, self.terms());

        let lead = self.lead();
        let headline = self.headline();
        let explained = page.explain(&html! { (lead) (headline) }.into_string());
        page.add(
            "Finding",
            html! { (lead) (headline) (explained) (self.verdicts()) },
        );

        for section in &self.figures.sections {
            let is_of_paths = section.title == PATHS_SECTION;
            let body =
                html! { (page::gallery(&section.figures)) @if is_of_paths { (self.routes()) } };
            page.add(&section.title, body);
        }
        page.add("Replay", replay::section(self.shown));
        page.add("All figures", self.all_figures());
        page.add("Trust", self.trust());
        page.add("Data", self.data()?);
        Ok(page.render())
    }

    fn terms(&self) -> Vec<Term> {
        let groups = &self.summary().combinations;
        let is_run = |&mode: &Mode| groups.iter().any(|group| group.mode == Some(mode));
        let modes = Vec::from_iter(Mode::ALL.into_iter().filter(is_run));

        let mut deadlines =
            Vec::from_iter(self.shown.samples().filter_map(|it| it.first().deadline_ms));
        deadlines.dedup();
        Term::all(&modes, &deadlines)
    }

    /// The first screen: the answer, anything that casts doubt on it, and its picture.
    fn lead(&self) -> Html {
        let statements = &self.summary().finding.statements;
        let (answer, details) = statements.split_at(statements.partition_point(|it| it.is_answer));

        let grids = matrix::all(self.summary());
        let grid = grids
            .first()
            .filter(|grid| grid.is_of_categories || self.figures.lead.is_none());
        html! {
            div.lead {
                div { (page::statements(answer)) (page::statements(&self.warnings())) }
                @if let Some(grid) = grid {
                    div { (grid.html()) }
                } @else {
                    div { @if let Some(figure) = &self.figures.lead { (page::figure(figure)) } }
                }
                div { (page::statements(details)) }
            }
            (matrix::html(&grids[usize::from(grid.is_some())..]))
            @if grid.is_some() { (page::gallery(&self.figures.lead)) }
        }
    }

    fn warnings(&self) -> Vec<Statement> {
        let summary = self.summary();
        let total =
            |count: fn(&Group) -> usize| summary.combinations.iter().map(count).sum::<usize>();
        let invalid = total(|it| it.invalid);
        let failed = total(|it| it.failed);
        let is_broken = |verdict| verdict == Verdict::Fail;
        let broken = summary
            .expectations
            .iter()
            .filter(|it| is_broken(it.verdict));

        let mut warnings = Vec::new();
        let mut warn = |tone, text: String| {
            warnings.push(Statement {
                tone,
                ..Statement::plain(text)
            })
        };
        if let count @ 1.. = broken.count() {
            warn(
                Tone::Worse,
                format!("The run breaks {}.", counted(count, "expectation")),
            );
        }
        if let Some(found) = &summary.comparison {
            let tone = match found.verdict {
                Verdict::Pass => Tone::Neutral,
                Verdict::Fail => Tone::Worse,
                Verdict::Inconclusive => Tone::Doubt,
            };
            warn(
                tone,
                format!("The gate's verdict. {}.", comparison::conclusion(found)),
            );
        }
        if invalid + failed > 0 {
            let invalid = counted(invalid, "invalid attempt");
            let failures = counted(failed, "failure");
            let tone = if failed > 0 { Tone::Worse } else { Tone::Doubt };
            let problems = problems::of(summary, self.trials);
            let gravest = problems.first().map(|it| {
                clipped(
                    it.line().lines().next().unwrap_or_default(),
                    LONGEST_PROBLEM,
                )
            });
            warn(
                tone,
                format!(
                    "{failures} and {invalid} are listed under Trust, and are in no mean. The first: {}",
                    gravest.unwrap_or_default()
                ),
            );
        }
        for doubt in summary.doubts.iter().take(MOST_DOUBTS) {
            warn(Tone::Doubt, format!("Inconclusive: {doubt}."));
        }
        warnings
    }

    fn leads_with_flows(&self) -> bool {
        let mut flows = self.summary().combinations.iter().flat_map(|it| &it.flows);
        tables::leading_metrics(self.summary()).is_empty() && flows.any(|flow| flow.is_notable)
    }

    fn flows(&self) -> Html {
        let table = network::flows(self.summary(), &network::FLOW_COLUMNS);
        page::table("Flows", table, "flow-summary.csv")
    }

    fn headline(&self) -> Html {
        let summary = self.summary();
        html! {
            @if self.leads_with_flows() {
                (self.flows())
            } @else {
                (page::table("The main figures", tables::headline(summary), "summary.csv"))
            }
            p.quiet {
                "Means over valid trials, with the 95% interval after ± or in brackets."
                @for caveat in &summary.caveats { " " (caveat) }
            }
        }
    }

    fn verdicts(&self) -> Html {
        let summary = self.summary();
        html! {
            @if let Some(limit) = self.options.converge_within_ms {
                p { (intervals::advice(&summary.probe_intervals, limit)) }
            }
            @if let Some(found) = &summary.comparison {
                (page::table(&comparison::conclusion(found), comparison::table(found), "summary.json"))
            }
            (page::table("Expectations", tables::expectations(summary), "summary.json"))
            (page::table("Host by host", tables::headline_by_host(self.manifest(), summary), "host-summary.csv"))
            @if !self.leads_with_flows() { (self.flows()) }
            (page::table("Bottlenecks", network::bottlenecks(summary, &network::LINK_COLUMNS), "link-summary.csv"))
        }
    }

    fn routes(&self) -> Html {
        let focus = self.shown.focus();
        html! { @if self.summary().has_modes() {
            (page::table("Why the paths changed, in the first valid trial", routes::changes(&focus), ""))
            (page::table("The pairs with the most to gain at time zero", routes::paths(&focus), ""))
        } }
    }

    fn all_figures(&self) -> Html {
        let summary = self.summary();
        let statistics = [
            Statistic::Mean,
            Statistic::Median,
            Statistic::HighTail,
            Statistic::Samples,
        ];
        let metrics = summary.users_metrics().into_iter();
        let columns = metrics
            .flat_map(|metric| statistics.map(|statistic| Column { metric, statistic }.name()));

        let mut seen = BTreeSet::new();
        let columns = Vec::from_iter(columns.filter(|name| seen.insert(name.clone())));
        let columns = Vec::from_iter(columns.iter().map(String::as_str));
        let by_host = tables::by_host(self.manifest(), summary, &columns);

        html! {
            (page::table("The programs' metrics, over all hosts", tables::labelled(summary, &columns), "summary.csv"))
            (page::table("The programs' metrics, host by host", by_host, "host-summary.csv"))
            (page::table("The air", tables::labelled(summary, &metrics::OF_RADIO), "summary.csv"))
            (page::table("Stations on the air", network::stations(summary), "link-summary.csv"))
            @for (title, names) in tables::OF_OUR_METRICS {
                (page::table(title, tables::labelled(summary, names), "summary.csv"))
            }
            @for sample in self.shown.focus() {
                details {
                    summary { "The links in the first valid trial" @if !sample.name.is_empty() { " of " (sample.name) } }
                    (page::table("Links", network::links_of_first_trial(sample), "links.csv"))
                }
            }
        }
    }

    fn trust(&self) -> Html {
        let manifest = self.manifest();
        let given = manifest.scenario.get("tolerance").map(text_of);
        let of_format_1 = (manifest.format == 1).then(|| "2ms".into());
        let tolerance = self
            .options
            .tolerance
            .map(show_span)
            .or(given)
            .or(of_format_1);
        let problems = problems::table(&problems::of(self.summary(), self.trials));

        html! {
            p {
                "A trial is invalid if a packet was dropped that the scenario did not ask for, or if the machine kept bad time: "
                @if let Some(tolerance) = tolerance {
                    "the emulator or the nodes ran later than " (tolerance)
                    " at the 99th percentile, a quarter of that at the median, or 50 times that at worst."
                } @else {
                    "lateness, stalls or other work took enough to move a mean."
                }
                @if self.options.tolerance.is_some() { " These trials were judged again by that tolerance, after the run." }
            }
            @if !manifest.notes.is_empty() {
                h3 { "Notes on the scenario" }
                ul { @for note in &manifest.notes { li { (note) } } }
            }
            (page::table("Failed and invalid trials, and notes", problems, "trials.csv"))
            (page::table("Packets, over all trials", tables::packets(self.trials), ""))
            p.quiet { (super::provenance(manifest)) }
        }
    }

    fn data(&self) -> Result<Html> {
        let files = FILES
            .iter()
            .filter(|(file, _)| self.folder.path.join(file).exists());
        Ok(html! {
            p { "Each plot and table above can be saved from this page alone. These files lie beside it, in the run's folder:" }
            ul { @for (file, content) in files { li { a href=(file) { (file) } ": " (content) } } }
            details { summary { "The scenario" } pre { (serde_yaml::to_string(&self.manifest().scenario)?) } }
        })
    }
}
