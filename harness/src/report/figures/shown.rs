//! The stored trials that the plots over time and the distributions are drawn from.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;

use super::facets::{Curve, Facet, Facets, SeriesOf, spread};
use crate::analysis::{Group, Summary};
use crate::outcome::{Detail, NetworkTables, PairTable};
use crate::report::chart::{Axis, Mark, Panel, Pen, Scale, Series};
use crate::store::{Folder, Stored};
use crate::text::clipped;
use crate::trial::Event;
use crate::units::{counted, show_span};

/// A report reads this many trials in detail, and at most the second many of one combination.
const MOST_TRIALS: usize = 360;
const MOST_POOLED: usize = 30;
/// The paths and the replay are of this many combinations.
const MOST_IN_FOCUS: usize = 6;
const MOST_EVENTS: usize = 12;
const LONGEST_EVENT: usize = 100;

pub struct Shown<'a> {
    pub summary: &'a Summary,
    /// With combinations as series, and with a panel for each.
    together: Facets,
    apart: Facets,
    focus: Vec<usize>,
    samples: BTreeMap<usize, Sample<'a>>,
}

/// Some trials of one combination.
pub struct Sample<'a> {
    pub group: &'a Group,
    pub name: String,
    pub pen: Pen,
    /// Each trial may then have other hosts than `pairs` names.
    pub has_random_hosts: bool,
    /// Of its first valid trial.
    pub pairs: PairTable,
    pub network: NetworkTables,
    pub details: Vec<Detail>,
}

/// Which of a combination's trials a plot draws.
#[derive(Clone, Copy, PartialEq)]
pub enum Trials {
    First,
    Pooled,
}

impl Sample<'_> {
    pub fn first(&self) -> &Detail {
        &self.details[0]
    }

    pub fn trials(&self, trials: Trials) -> &[Detail] {
        match trials {
            Trials::First => &self.details[..1],
            Trials::Pooled => &self.details,
        }
    }
}

impl<'a> Shown<'a> {
    pub fn read(folder: &Folder, trials: &[Stored], summary: &'a Summary) -> Result<Self> {
        let mut shown = Self {
            summary,
            together: Facets::new(summary, None, SeriesOf::Combinations),
            apart: Facets::new(summary, None, SeriesOf::Subjects),
            focus: spread(&summary.finding.focus, MOST_IN_FOCUS)
                .copied()
                .collect(),
            samples: BTreeMap::new(),
        };

        let facets = shown.together.panels.iter().chain(&shown.apart.panels);
        let curves = facets.flat_map(|facet| &facet.curves);
        let mut wanted =
            BTreeSet::from_iter(curves.filter_map(|it| summary.design.find(&it.levels)));
        wanted.extend(&shown.focus);
        let pooled = (MOST_TRIALS / wanted.len().max(1)).clamp(1, MOST_POOLED);

        for combination in wanted {
            let group = &summary.combinations[combination];
            let is_own = |it: &&Stored| it.combination == group.index && it.figures.is_valid();
            let own = Vec::from_iter(trials.iter().filter(is_own).take(pooled));
            let Some(first) = own.first() else { continue };

            let sample = Sample {
                group,
                name: summary.name_of(combination),
                pen: group.mode.map_or(Pen::ALONE, Pen::of_mode),
                has_random_hosts: folder.manifest.picks_hosts_at_random(),
                pairs: folder.pairs(first)?,
                network: folder.network(first)?,
                details: own
                    .iter()
                    .map(|it| folder.detail(it))
                    .collect::<Result<_>>()?,
            };
            shown.samples.insert(combination, sample);
        }
        Ok(shown)
    }

    pub fn samples(&self) -> impl Iterator<Item = &Sample<'a>> + Clone {
        self.samples.values()
    }

    /// Those that the finding compares.
    pub fn focus(&self) -> Vec<&Sample<'a>> {
        self.focus
            .iter()
            .filter_map(|it| self.samples.get(it))
            .collect()
    }

    /// Says so, if they are not all.
    pub fn scope_of_focus(&self) -> String {
        match self.summary.combinations.len() {
            all if all == self.focus.len() => String::new(),
            all => format!(
                " Of the {all} combinations, these are {} that the finding compares.",
                self.focus.len()
            ),
        }
    }

    fn facets(&self, series_of: SeriesOf) -> &Facets {
        match series_of {
            SeriesOf::Subjects => &self.apart,
            _ => &self.together,
        }
    }

    pub fn has_one_panel(&self) -> bool {
        self.together.panels.len() == 1
    }

    /// `series` gives those of one combination.
    pub fn panels(
        &self,
        series_of: SeriesOf,
        mut series: impl FnMut(&Sample, &Curve) -> Vec<Series>,
    ) -> Vec<PanelOf<'_>> {
        let mut panels = Vec::new();
        for Facet { heading, curves } in &self.facets(series_of).panels {
            let sample_of =
                |curve: &Curve| self.samples.get(&self.summary.design.find(&curve.levels)?);
            let members = Vec::from_iter(curves.iter().filter_map(|it| Some((sample_of(it)?, it))));

            let all = members
                .iter()
                .flat_map(|(sample, curve)| series(sample, curve));
            panels.push(PanelOf {
                panel: Panel::new(heading, all),
                members,
            });
        }
        panels
    }

    /// Trials whose events differ, as those that `ctl` makes do, would blur what the events did if they were pooled.
    pub fn trials_over_time(&self) -> Trials {
        let are_alike = |it: &Sample| it.details.iter().all(|own| own.events == it.first().events);
        match self.samples().all(are_alike) {
            true => Trials::Pooled,
            false => Trials::First,
        }
    }

    /// Says which trials and combinations a plot shows.
    pub fn scope(&self, trials: Trials, series_of: SeriesOf, rest_is_in: &str) -> String {
        let read = || self.samples().map(|it| it.details.len());
        let fewest = read().min().unwrap_or(0);
        let most = read().max().unwrap_or(0);
        let are_all = self.samples().all(|it| it.details.len() == it.group.valid);
        let of_each = match self.summary.combinations.len() {
            1 => "",
            _ => " of each combination",
        };

        let which = match trials {
            _ if most == 1 && are_all => format!("It shows the one valid trial{of_each}."),
            Trials::First => format!("It shows the first valid trial{of_each}."),
            _ if !are_all => format!(
                "It pools the first {}{of_each}.",
                counted(most, "valid trial")
            ),
            _ if fewest == most => format!("It pools all {most} valid trials{of_each}."),
            _ => format!("It pools all valid trials{of_each}."),
        };
        which + &self.facets(series_of).omission(rest_is_in)
    }

    pub fn time_axis(&self, name: &str) -> Axis {
        let details = self.samples().flat_map(|it| &it.details);
        let seconds = details.map(|detail| detail.seconds).fold(0.0, f64::max);
        Axis::new(name, "s")
            .scaled(Scale::Linear)
            .spanning(0.0..=seconds)
    }
}

/// A panel, with the combinations that it is of.
pub struct PanelOf<'a> {
    pub panel: Panel,
    pub members: Vec<(&'a Sample<'a>, &'a Curve)>,
}

/// Marks the events and the unmeasured start in panels over time, and explains both at the end of the caption.
pub fn with_events(panels: Vec<PanelOf>, caption: &mut String) -> Vec<Panel> {
    // An event keeps its number from panel to panel.
    let mut numbered = Vec::<String>::new();
    let mut has_more = false;
    let mut marked = Vec::new();

    for PanelOf { mut panel, members } in panels {
        for (sample, _) in members {
            let detail = sample.first();
            panel.measured_from = Some(detail.measure_from_s);

            let moments = detail.events.chunk_by(|a, b| a.at == b.at);
            for moment in moments.filter(|it| it[0].at.as_secs_f64() <= detail.seconds) {
                let words = describe(moment);
                if !numbered.contains(&words) && numbered.len() < MOST_EVENTS {
                    numbered.push(words.clone());
                }
                match numbered.iter().position(|it| *it == words) {
                    Some(place) => panel.marks.push(Mark {
                        x: moment[0].at.as_secs_f64(),
                        label: (place + 1).to_string(),
                        is_alarm: false,
                    }),
                    None => has_more = true,
                }
            }
        }
        panel.marks.sort_by(|a, b| a.x.total_cmp(&b.x));
        panel.marks.dedup_by(|a, b| a.label == b.label);
        marked.push(panel);
    }

    if marked.iter().any(|panel| panel.measured_from > Some(0.0)) {
        *caption += " The tables leave out the shaded start.";
    }
    if !numbered.is_empty() {
        let events = numbered
            .iter()
            .zip(1..)
            .map(|(words, number)| format!("({number}) {words}"));
        let more = if has_more {
            "; the others are not marked"
        } else {
            ""
        };
        *caption += &format!(
            " Dashed lines are events: {}{more}.",
            Vec::from_iter(events).join("; ")
        );
    }
    marked
}

/// Events that happen together.
pub fn describe(moment: &[Event]) -> String {
    let label = |event: &Event| match event.is_live {
        true => format!("{} (by ctl)", event.label),
        false => event.label.clone(),
    };
    let labels = Vec::from_iter(moment.iter().map(label)).join(" and ");
    let at = Duration::from_millis(moment[0].at.as_millis() as u64);
    format!("at {}, {}", show_span(at), clipped(&labels, LONGEST_EVENT))
}
