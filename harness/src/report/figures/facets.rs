//! Shares a run's combinations out among panels and series, so that no panel has more than can be told apart.

use std::collections::BTreeSet;

use laglab_node::Mode;

use crate::analysis::Summary;
use crate::analysis::design::Levels;
use crate::report::chart::Pen;
use crate::store::MODE;

/// So few fit in one panel, however many factors tell them apart.
const FEW_CURVES: usize = 6;
const MOST_PANELS: usize = 24;
const MOST_CURVES: usize = 72;

pub struct Facets {
    pub panels: Vec<Facet>,
    /// How many panels there would be, were none left out.
    all_panels: usize,
}

pub struct Facet {
    pub heading: String,
    pub curves: Vec<Curve>,
}

pub struct Curve {
    pub levels: Levels,
    pub label: String,
    pub pen: Pen,
}

/// What the series of a panel stand for.
#[derive(Clone, Copy, PartialEq)]
pub enum SeriesOf {
    /// Whatever suits the run.
    Combinations,
    Factor(usize),
    /// Flows, links or hosts, so that each panel holds one curve of combinations.
    Subjects,
}

impl Facets {
    /// `x` is the factor along the axis, if there is one.
    pub fn new(summary: &Summary, x: Option<usize>, series_of: SeriesOf) -> Self {
        let design = &summary.design;
        let on_axis = Vec::from_iter(x);
        let free = Vec::from_iter((0..design.factors.len()).filter(|&it| Some(it) != x));
        let settings = design.settings_without(&on_axis);

        let has_few_levels = |&&it: &&usize| design.factors[it].levels.len() <= Pen::COUNT;
        let by = match series_of {
            SeriesOf::Combinations if settings.len() <= FEW_CURVES => {
                return Self::in_one_panel(summary, settings, &on_axis);
            }
            SeriesOf::Combinations => free.iter().find(has_few_levels).copied(),
            SeriesOf::Factor(factor) => Some(factor),
            SeriesOf::Subjects => None,
        };

        let within_panel = Vec::from_iter(x.into_iter().chain(by));
        let held = design.settings_without(&within_panel);
        let curves_each = by.map_or(1, |it| design.factors[it].levels.len());
        let most = (MOST_CURVES / curves_each).clamp(1, MOST_PANELS);

        let facet = |held: &Levels| Facet {
            heading: design.describe(held, &within_panel),
            curves: match by {
                Some(factor) => curves_along(summary, factor, held),
                None => vec![Curve {
                    levels: held.clone(),
                    label: String::new(),
                    pen: Pen::ALONE,
                }],
            },
        };
        Self {
            panels: spread(&held, most).map(facet).collect(),
            all_panels: held.len(),
        }
    }

    fn in_one_panel(summary: &Summary, settings: Vec<Levels>, on_axis: &[usize]) -> Self {
        let pens = pens(summary, &settings, on_axis);
        let curve = |(levels, pen)| Curve {
            label: summary.design.describe(&levels, on_axis),
            levels,
            pen,
        };
        let facet = Facet {
            heading: String::new(),
            curves: settings.into_iter().zip(pens).map(curve).collect(),
        };
        Self {
            panels: vec![facet],
            all_panels: 1,
        }
    }

    /// A sentence on the panels that are left out, if any are.
    pub fn omission(&self, rest_is_in: &str) -> String {
        match self.panels.len() < self.all_panels {
            true => format!(
                " These are {} of {} panels, taken at even steps; {rest_is_in} has all.",
                self.panels.len(),
                self.all_panels
            ),
            false => String::new(),
        }
    }
}

fn curves_along(summary: &Summary, factor: usize, held: &Levels) -> Vec<Curve> {
    let of_factor = &summary.design.factors[factor];
    let curve = |level: usize| {
        let mut levels = held.clone();
        levels[factor] = level;
        let mode = Mode::ALL
            .into_iter()
            .find(|it| it.name() == of_factor.levels[level]);

        Curve {
            levels,
            label: of_factor.describe(level),
            pen: mode
                .filter(|_| of_factor.key == MODE)
                .map_or(Pen::nth(level), Pen::of_mode),
        }
    };
    (0..of_factor.levels.len()).map(curve).collect()
}

/// The modes' own, if each curve is of another mode.
pub fn pens(summary: &Summary, settings: &[Levels], on_axis: &[usize]) -> Vec<Pen> {
    let design = &summary.design;
    let mode_of = |levels| summary.combinations[design.find(levels)?].mode;
    let modes = Vec::from_iter(settings.iter().filter_map(mode_of));

    let is_mode_on_axis = design.factor(MODE).is_some_and(|it| on_axis.contains(&it));
    let distinct = BTreeSet::from_iter(modes.iter().map(|mode| mode.name()));
    match distinct.len() == settings.len() && !is_mode_on_axis {
        true => modes.into_iter().map(Pen::of_mode).collect(),
        false if settings.len() == 1 => vec![Pen::ALONE],
        false => (0..settings.len()).map(Pen::nth).collect(),
    }
}

/// At most this many, from the first to the last.
pub fn spread<T>(all: &[T], most: usize) -> impl Iterator<Item = &T> {
    let count = all.len().min(most);
    (0..count).map(move |place| &all[place * (all.len() - 1) / (count - 1).max(1)])
}
