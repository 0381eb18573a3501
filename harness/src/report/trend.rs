//! A page of how each metric has moved from run to run.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use maud::{Html, html};

use super::chart::{Axis, Chart, Datum, Mark, Panel, Pen, Scale, Series, Style};
use super::figure::Figure;
use super::figures::means::{axis_of, title_of};
use super::page::{self, Page, Term};
use super::table::Table;
use crate::address::slug;
use crate::analysis::compare::{self, Row, Run};
use crate::analysis::finding::{Statement, Tone};
use crate::analysis::quantity::Quantity;
use crate::analysis::{Group, Verdict};
use crate::metrics;
use crate::text::listed;
use crate::units::{counted, round};

const MOST_OWN_METRICS: usize = 20;
const CURVES_IN_PANEL: usize = 6;
const MOST_PANELS: usize = 6;

/// A run, with the address of its report from the trend's page.
pub struct Linked {
    pub run: Run,
    pub report: Option<String>,
}

/// One run of a scenario, judged.
struct Night<'a> {
    run: &'a Run,
    report: Option<&'a str>,
    date: String,
    verdict: Verdict,
    why: String,
    /// The metric of its gravest regression.
    regressed: Option<String>,
}

/// The runs of one scenario, oldest first.
struct History<'a> {
    name: &'a str,
    nights: Vec<Night<'a>>,
}

/// Each run is held to the newest of `baselines` that is older than it, or else to the oldest run.
pub fn page(runs: &[Linked], baselines: &[Run]) -> String {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for linked in runs {
        by_name
            .entry(linked.run.manifest.name.as_str())
            .or_default()
            .push(linked);
    }
    let history = |(name, runs)| History::of(name, runs, baselines);
    let mut histories = Vec::from_iter(by_name.into_iter().map(history));
    histories.sort_by_key(|it| {
        (
            it.latest().verdict != Verdict::Fail,
            it.bad_nights().is_empty(),
        )
    });

    let mut figures = Vec::from_iter(
        histories
            .iter()
            .zip(1..)
            .map(|(it, number)| it.figures(number)),
    );
    let first = figures.first_mut().filter(|it| !it.is_empty());
    let lead = first.map(|figures| figures.remove(0));

    let mut page = Page::new("Trend", &counted(runs.len(), "run"), Term::all(&[], &[]));
    let finding = html! { div.lead {
        div { @for history in &histories { (history.finding()) } }
        @if let Some(figure) = &lead { (page::figure(figure)) }
    } };
    page.add("Finding", finding);
    for (history, figures) in histories.iter().zip(&figures) {
        page.add(
            history.name,
            html! { (page::gallery(figures)) (history.table()) },
        );
    }
    page.render()
}

/// As short as will tell them apart, in UTC.
fn dates(runs: &[&Linked]) -> Vec<String> {
    let in_form = |form: &str| {
        let date = |linked: &&Linked| {
            let created = &linked.run.manifest.created;
            let time = created.parse::<Timestamp>();
            time.map_or(created.clone(), |it| it.strftime(form).to_string())
        };
        Vec::from_iter(runs.iter().map(date))
    };
    let are_distinct = |dates: &Vec<String>| BTreeSet::from_iter(dates).len() == dates.len();

    let mut forms = ["%-d %b %Y", "%-d %b %H:%M"].into_iter().map(in_form);
    forms
        .find(are_distinct)
        .unwrap_or_else(|| in_form("%-d %b %H:%M:%S"))
}

impl<'a> Night<'a> {
    fn new(linked: &'a Linked, date: String, base: Option<&Run>) -> Self {
        let run = &linked.run;
        let mut night = Self {
            run,
            report: linked.report.as_deref(),
            date,
            verdict: run.summary.verdict,
            why: "It has nothing older to be compared with.".into(),
            regressed: None,
        };

        match base.map(|base| compare::compare(base, run)) {
            None => {}
            Some(Err(error)) => {
                night.verdict = Verdict::worst([night.verdict, Verdict::Inconclusive]);
                night.why = format!("It cannot be compared: {error}.");
            }
            Some(Ok(found)) => {
                let gravest = found.rows.iter().filter(|row| row.verdict == found.verdict);
                let size = |row: &Row| {
                    row.change
                        .as_ref()
                        .map_or(f64::INFINITY, |it| (it.new - it.base).abs() / it.matters)
                };
                let gravest = gravest.min_by(|a, b| {
                    a.is_detail()
                        .cmp(&b.is_detail())
                        .then(size(b).total_cmp(&size(a)))
                });
                let gravest = gravest.filter(|_| found.verdict != Verdict::Pass);

                night.verdict = found.verdict;
                night.why = gravest.map(|row| explain(run, row)).unwrap_or_default();
                let regression = gravest.filter(|row| row.verdict == Verdict::Fail);
                night.regressed = regression.map(|row| row.metric.clone());
            }
        }
        night
    }

    fn link(&self) -> Html {
        html! { @if let Some(report) = self.report { a href=(report) { (self.date) } } @else { (self.date) } }
    }

    fn outcome(&self) -> &'static str {
        match self.verdict {
            Verdict::Pass => "passed",
            Verdict::Fail => "failed",
            Verdict::Inconclusive => "was inconclusive",
        }
    }
}

fn explain(run: &Run, row: &Row) -> String {
    let quantity = Quantity::named(&run.summary, &row.metric);
    let on_host = row.host.as_ref().map(|host| format!(" on {host}"));
    let figure = title_of(std::slice::from_ref(&quantity)) + &on_host.unwrap_or_default();

    let place = run
        .summary
        .combinations
        .iter()
        .position(|it| it.label == row.combination);
    let name = place
        .map(|it| run.summary.name_of(it))
        .filter(|it| !it.is_empty());
    let with = name.map(|name| format!(" with {name}")).unwrap_or_default();
    match &row.change {
        Some(change) if row.verdict == Verdict::Fail => {
            format!(
                "{figure} went from {} to {}{with}.",
                round(change.base),
                quantity.show(change.new)
            )
        }
        _ => format!("{figure}{with}: {}.", row.reason),
    }
}

impl<'a> History<'a> {
    fn of(name: &'a str, mut runs: Vec<&'a Linked>, baselines: &[Run]) -> Self {
        runs.sort_by_key(|linked| &linked.run.manifest.created);

        let night = |(place, date): (usize, String)| {
            let created = &runs[place].run.manifest.created;
            let own = baselines.iter().filter(|it| it.manifest.name == name);
            let older = own.filter(|it| it.manifest.created <= *created);
            let base = match older.max_by_key(|it| &it.manifest.created) {
                Some(base) => {
                    Some(base).filter(|it| it.manifest.run_ids != runs[place].run.manifest.run_ids)
                }
                None => (place > 0).then(|| &runs[0].run),
            };
            Night::new(runs[place], date, base)
        };
        let nights = dates(&runs).into_iter().enumerate().map(night).collect();
        Self { name, nights }
    }

    fn latest(&self) -> &Night<'a> {
        &self.nights[self.nights.len() - 1]
    }

    fn bad_nights(&self) -> Vec<&Night<'a>> {
        self.nights
            .iter()
            .filter(|it| it.verdict == Verdict::Fail)
            .collect()
    }

    fn finding(&self) -> Html {
        const MOST_TOLD: usize = 3;

        let (latest, bad) = (self.latest(), self.bad_nights());
        let tally = match bad.len() {
            0 => format!("None of its {} failed.", counted(self.nights.len(), "run")),
            count => format!(
                "Of its {}, {count} failed: {}.",
                counted(self.nights.len(), "run"),
                listed(bad.iter().map(|night| &night.date))
            ),
        };
        let answer = Statement {
            tone: match latest.verdict {
                Verdict::Pass => Tone::Better,
                Verdict::Fail => Tone::Worse,
                Verdict::Inconclusive => Tone::Doubt,
            },
            ..Statement::plain(format!(
                "{} {} on {}. {tally}",
                self.name,
                latest.outcome(),
                latest.date
            ))
        };

        html! {
            (page::statements([&answer.as_answer()]))
            @if latest.verdict == Verdict::Inconclusive { p.statement.doubt { (latest.link()) ". " (latest.why) } }
            @for night in bad.iter().rev().take(MOST_TOLD) { p.statement.worse { (night.link()) ". " (night.why) } }
        }
    }

    /// The metrics that regressed come first.
    fn figures(&self, number: usize) -> Vec<Figure> {
        let summary = &self.latest().run.summary;
        let regressed = self
            .nights
            .iter()
            .rev()
            .filter_map(|it| it.regressed.as_deref());
        let own = summary.users_metrics().into_iter().take(MOST_OWN_METRICS);
        let felt = summary.has_modes().then_some("late_pct");

        let mut seen = BTreeSet::new();
        let metrics = regressed
            .chain(own)
            .chain(felt)
            .chain(metrics::watched(summary.has_modes()));
        metrics
            .filter(|metric| seen.insert(*metric))
            .filter_map(|metric| self.figure(number, Quantity::named(summary, metric)))
            .collect()
    }

    fn figure(&self, number: usize, quantity: Quantity) -> Option<Figure> {
        let summary = &self.latest().run.summary;
        let series = |combination: usize| {
            let wanted = &summary.combinations[combination].label;
            let datum = |(night, x): (&Night, u32)| {
                let of = |group: &Group| {
                    Some(Datum::of_estimate(
                        x.into(),
                        quantity.estimate(group)?,
                        group.valid,
                    ))
                };
                let mut groups = night.run.summary.combinations.iter();
                let found = groups.find(|group| group.label == *wanted).and_then(of);
                found.unwrap_or(Datum::new(x.into(), f64::NAN))
            };
            let pen = Pen::nth(combination % CURVES_IN_PANEL);
            let points = self.nights.iter().zip(0..).map(datum);
            Series::new(summary.name_of(combination), pen, Style::Joined, points)
        };

        let all = Vec::from_iter(0..summary.combinations.len());
        let panel = |combinations: &[usize]| {
            let bad = self
                .nights
                .iter()
                .zip(0..)
                .filter(|it| it.0.verdict == Verdict::Fail);
            let mark = |(night, x): (&Night, u32)| Mark {
                x: x.into(),
                label: night.date.clone(),
                is_alarm: true,
            };
            Panel {
                marks: bad.map(mark).collect(),
                ..Panel::new("", combinations.iter().copied().map(series))
            }
        };
        let panels = all.chunks(CURVES_IN_PANEL).take(MOST_PANELS).map(panel);

        let mut caption = format!(
            "Each point is one run's mean of {}, with its 95% interval.",
            quantity.metric
        );
        if !self.bad_nights().is_empty() {
            caption += " Dashed lines mark the runs that failed, on any figure.";
        }
        if all.len() > CURVES_IN_PANEL * MOST_PANELS {
            caption += &format!(
                " Only the first {} combinations are drawn.",
                CURVES_IN_PANEL * MOST_PANELS
            );
        }

        let dates = self.nights.iter().map(|night| night.date.clone()).collect();
        let x = Axis::new("start of the run, UTC", "").scaled(Scale::Sequence(dates));
        let name = format!("trend-{number}-{}", slug(&quantity.metric));
        let title = format!("{}: {}", self.name, quantity.name());
        let y = axis_of(std::slice::from_ref(&quantity));
        Figure::chart(name, title, caption, Chart::new(x, y, panels))
    }

    fn table(&self) -> Html {
        let row = |night: &Night| {
            let answer = night.run.summary.finding.answer();
            vec![
                night.date.clone(),
                night.outcome().into(),
                night.why.clone(),
                answer,
            ]
        };
        let newest_first = || self.nights.iter().rev();
        let table = Table::new(
            ["run", "verdict", "why", "its finding"],
            newest_first().map(row),
        );

        let linked = |(night, row): (&Night, &Vec<String>)| {
            html! { tr.alarm[night.verdict == Verdict::Fail] {
                td.figure data-column="" { (night.link()) }
                @for (cell, column) in row.iter().zip(&table.header).skip(1) { td data-column=(column) { (cell) } }
            } }
        };
        let markup = table.html_with(newest_first().zip(&table.rows).map(linked));
        page::titled(&format!("The runs of {}", self.name), &table, markup)
    }
}
