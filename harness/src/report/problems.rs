//! Failed and invalid attempts, and notes on any.

use std::collections::BTreeMap;

use super::table::Table;
use crate::analysis::Summary;
use crate::store::Stored;
use crate::units::counted;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Failed,
    Invalid,
    Note,
}

/// The same words about one attempt or several.
pub struct Problem<'a> {
    kind: Kind,
    words: &'a str,
    first: &'a Stored,
    combination: &'a str,
    others: usize,
}

/// The gravest come first.
pub fn of<'a>(summary: &'a Summary, trials: &'a [Stored]) -> Vec<Problem<'a>> {
    let labels: BTreeMap<_, _> = summary
        .combinations
        .iter()
        .map(|it| (it.index, it.label.as_str()))
        .collect();

    let mut problems = BTreeMap::<_, Problem>::new();
    for stored in trials {
        let figures = &stored.figures;
        let failure = figures.failure.iter().map(|words| (Kind::Failed, words));
        let faults = figures.all_faults().map(|words| (Kind::Invalid, words));
        let notes = figures.notes.iter().map(|words| (Kind::Note, words));

        for (kind, words) in failure.chain(faults).chain(notes) {
            let problem = Problem {
                kind,
                words,
                first: stored,
                combination: labels.get(&stored.combination).copied().unwrap_or_default(),
                others: 0,
            };
            problems
                .entry((kind, words))
                .and_modify(|known| known.others += 1)
                .or_insert(problem);
        }
    }

    let mut problems: Vec<_> = problems.into_values().collect();
    problems.sort_by_key(|it| (it.kind, it.first.number, it.first.attempt));
    problems
}

impl Problem<'_> {
    fn state(&self) -> &'static str {
        match self.kind {
            Kind::Failed if self.first.figures.is_final() => "failed",
            Kind::Failed => "failed while the machine kept bad time",
            Kind::Invalid => "invalid",
            Kind::Note => "note",
        }
    }

    fn trials(&self) -> String {
        let first = format!("{} ({})", self.first.folder_name(), self.combination);
        match self.others {
            0 => first,
            others => format!("{first} and {}", counted(others, "other")),
        }
    }

    pub fn line(&self) -> String {
        format!("trial {} {}: {}", self.trials(), self.state(), self.words)
    }
}

pub fn table(problems: &[Problem]) -> Table {
    let row = |it: &Problem| vec![it.trials(), it.state().into(), it.words.into()];
    Table::new(["trial", "state", "why"], problems.iter().map(row))
}
