//! Chooses a run's figures and fills them with its data.

mod distributions;
mod facets;
pub mod factors;
pub mod means;
mod network;
mod over_time;
mod pairs;
pub mod paths;
mod programs;
pub mod shown;

use std::collections::BTreeSet;

use self::shown::Shown;
use super::figure::Figure;
use crate::store::PROBE_INTERVAL;

/// This many factors get a section each.
const MOST_FACTORS: usize = 4;
const MOST_PANELS_IN_LEAD: usize = 2;

pub const PATHS_SECTION: &str = "Network and paths";

pub struct Section {
    pub title: String,
    pub figures: Vec<Figure>,
}

pub struct Figures {
    /// It stands beside the finding.
    pub lead: Option<Figure>,
    pub sections: Vec<Section>,
}

impl Figures {
    pub fn of<'a>(shown: &'a Shown<'a>) -> Self {
        let mut sections = of_factors(shown);
        let mut add = |title: &str, figures| {
            let title = title.into();
            sections.push(Section { title, figures });
        };

        add("The programs' metrics", programs::figures(shown));
        if shown.summary.has_modes() {
            let over_time = [over_time::of_messages(shown), over_time::of_links(shown)];
            add("Over time", over_time.into_iter().flatten().collect());
            add("Latency", distributions::of_latency(shown));
        }
        add("Flows and links", network::figures(shown));
        add(PATHS_SECTION, paths::figures(shown));

        // Users' metrics may differ only in what a file's name cannot hold.
        let mut names = BTreeSet::new();
        for figure in sections.iter_mut().flat_map(|it| &mut it.figures) {
            while !names.insert(figure.name.to_lowercase()) {
                figure.name.push('_');
            }
        }

        let lead = take_lead(shown, &mut sections);
        sections.retain(|section| !section.figures.is_empty());
        Self { lead, sections }
    }

    pub fn all(&self) -> Vec<&Figure> {
        let of_sections = self.sections.iter().flat_map(|it| &it.figures);
        self.lead.iter().chain(of_sections).collect()
    }
}

fn of_factors(shown: &Shown) -> Vec<Section> {
    let summary = shown.summary;
    let mut sections = Vec::new();

    for (rank, &place) in summary
        .finding
        .factors
        .iter()
        .take(MOST_FACTORS)
        .enumerate()
    {
        let factor = &summary.design.factors[place];
        // The modes and the variants are the series of the other factors' plots.
        if rank > 0 && factor.is_choice() {
            continue;
        }
        sections.push(Section {
            title: match factor.key.as_str() {
                PROBE_INTERVAL => "Probe interval".into(),
                _ => format!("By {}", factor.name),
            },
            figures: factors::figures(summary, place),
        });
    }
    sections
}

/// The figure that best shows what the finding says.
fn take_lead(shown: &Shown, sections: &mut [Section]) -> Option<Figure> {
    let (summary, finding) = (shown.summary, &shown.summary.finding);
    let links_changed = shown.focus().iter().any(|sample| {
        let mut histories = sample.first().link_histories.iter();
        histories.any(|history| history.states.len() > 1)
    });
    let is_of_choice = |&factor: &usize| summary.design.factors[factor].is_choice();

    let wanted = match (finding.factors.first(), &finding.quantity) {
        (factor, _)
            if links_changed && shown.has_one_panel() && factor.is_none_or(is_of_choice) =>
        {
            Some(over_time::OF_WORST_PAIR.into())
        }
        (Some(&factor), Some(quantity)) => Some(factors::name_of(summary, factor, quantity)),
        _ => None,
    };

    let find = |is_it: &dyn Fn(&Figure) -> bool| {
        let place_in =
            |(section, it): (usize, &Section)| Some((section, it.figures.iter().position(is_it)?));
        sections.iter().enumerate().find_map(place_in)
    };
    let (section, place) = find(&|figure| Some(&figure.name) == wanted.as_ref())
        .or_else(|| {
            find(&|figure| figure.name.ends_with("-over-time") || figure.name.ends_with("-by-host"))
        })
        .or_else(|| find(&|figure| figure.name == "flow-throughput"))
        .or_else(|| find(&|_| true))?;

    // Small multiples need the width of the page.
    if sections[section].figures[place].panel_count() > MOST_PANELS_IN_LEAD {
        return None;
    }
    Some(sections[section].figures.remove(place))
}
