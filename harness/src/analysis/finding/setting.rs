//! How the figures move along a swept key or the probe interval.

use std::collections::BTreeMap;

use super::change::{Change, greatest};
use super::statement::{Draft, Statement, Tone, joined, separator};
use super::{Account, Study};
use crate::analysis::design::{Member, Slice};
use crate::analysis::factor::Factor;
use crate::analysis::quantity::Quantity;

/// Each of this many modes or variants gets a statement.
const MOST_CHOICES: usize = 3;
/// The answer tells of this many quantities, and its details of as many more.
const QUANTITIES_TOLD: usize = 2;
/// With more different values than this, only the extremes are named.
const MOST_VALUES: usize = 4;
const MOST_NAMES: usize = 4;

/// One quantity along one slice.
struct Course<'a> {
    study: Study<'a>,
    quantity: &'a Quantity,
    /// Those that have the quantity.
    members: Vec<Member>,
    lowest: Member,
    highest: Member,
}

pub fn account(study: Study) -> Account {
    let design = &study.summary.design;
    let is_other_choice = |&it: &usize| it != study.factor && design.factors[it].is_choice();
    let choices = Vec::from_iter((0..design.factors.len()).filter(is_other_choice));

    let mut by_choice = BTreeMap::<_, Vec<_>>::new();
    for slice in study.slices {
        let levels = Vec::from_iter(choices.iter().map(|&factor| slice.held[factor]));
        by_choice.entry(levels).or_default().push(slice);
    }

    let mut account = Account::default();
    let mut unmoved = Vec::new();
    for slices in by_choice.values() {
        let spreads = slices.iter().filter_map(|&slice| {
            let spread = courses(study, slice).find_map(|course| course.spread())?;
            Some((slice, spread))
        });
        let Some((slice, spread)) = greatest(study.quantities, spreads) else {
            unmoved.push(slices[0]);
            continue;
        };

        if account.answer.is_empty() {
            let picked_from = slices.len() * (slice.members.len() - 1);
            let names = [spread.from, spread.to].map(|it| study.level_of(it));
            account.sureness = Some(spread.sureness(names, picked_from));
            account.quantity = Some(spread.quantity.clone());
            account.focus = slice.members.iter().map(|it| it.combination).collect();
            account.effect = spread.effect;
        }
        if account.answer.len() < MOST_CHOICES {
            tell(study, slice, &mut account);
            account
                .details
                .extend(tally(study, slices, spread.quantity));
        }
    }

    if account.answer.is_empty() {
        let slice = unmoved[0];
        account.answer.push(no_difference(study, slice));
        account.focus = slice.members.iter().map(|it| it.combination).collect();
        account.quantity = study.quantities.first().cloned();
    }
    account
}

fn courses<'a>(study: Study<'a>, slice: &Slice) -> impl Iterator<Item = Course<'a>> {
    let quantities = study.quantities.iter();
    quantities.filter_map(move |quantity| Course::of(study, slice, quantity))
}

fn factor_of<'a>(study: Study<'a>) -> &'a Factor {
    &study.summary.design.factors[study.factor]
}

/// The gravest quantity is told even if it stayed as it was, and so is the gravest that moved. Of the others, those
/// that only perhaps moved are left to the tables.
fn worth_telling<'a>(study: Study<'a>, slice: &Slice) -> Vec<Course<'a>> {
    let mut told = Vec::new();
    let mut any_moved = false;

    for course in courses(study, slice) {
        let spread = course.spread();
        let is_unhedged = spread.is_some_and(|it| it.hedge(course.members.len() - 1).is_empty());
        if told.is_empty() || is_unhedged || (spread.is_some() && !any_moved) {
            told.push(course);
        }
        any_moved |= spread.is_some();
    }
    told
}

fn tell(study: Study, slice: &Slice, account: &mut Account) {
    let factor = factor_of(study);
    let told = worth_telling(study, slice);
    let level = |member: &Member| &factor.levels[member.level];

    let statement = |courses: &[Course]| {
        let mut draft = study.draft(slice);
        match slice.members.as_slice() {
            [first, .., last] if factor.numbers.is_some() => draft.write(format!(
                "as the {} went from {} to {}, ",
                factor.name,
                level(first),
                level(last)
            )),
            _ => draft.write(format!("by the {}, ", factor.name)),
        }

        for (place, course) in courses.iter().enumerate() {
            draft.write(if place > 0 { "; " } else { "" });
            course.write(&mut draft, slice);
        }
        draft.write(".");
        draft.finish(Tone::Neutral)
    };

    let mut statements = told.chunks(QUANTITIES_TOLD).map(statement);
    account.answer.extend(statements.next());
    account.lesser.extend(statements.next());
}

/// Says that the slice told of was picked, and how typical it is.
fn tally(study: Study, slices: &[&Slice], quantity: &Quantity) -> Option<Statement> {
    let has_moved = |slice: &&&Slice| Course::of(study, slice, quantity)?.spread();
    let moved = slices.iter().filter(|it| has_moved(it).is_some()).count();

    (slices.len() > 1).then(|| {
        let mut draft = Draft::new(study.summary);
        draft.write(format!("the {} changed ", factor_of(study).name));
        draft.write_name_of(quantity);
        draft.write(format!(
            " in {moved} of the {} settings of the other keys, and most in the one named here.",
            slices.len()
        ));
        draft.finish(Tone::Neutral)
    })
}

fn no_difference(study: Study, slice: &Slice) -> Statement {
    let mut draft = Draft::new(study.summary);
    draft.write(format!(
        "the {} made no difference that is large enough to matter. ",
        factor_of(study).name
    ));

    let first = slice.members[0].combination;
    let has_it = |it: &&Quantity| it.estimate(&study.summary.combinations[first]).is_some();
    let shown = study.quantities.iter().filter(has_it);
    let shown = Vec::from_iter(shown.take(QUANTITIES_TOLD));

    for (place, quantity) in shown.iter().enumerate() {
        match place {
            0 => draft.write(format!("with {}, ", study.summary.design.name(first))),
            _ => draft.write(" and "),
        }
        draft.write_name_of(quantity);
        let value = draft.cite(quantity, first);
        draft.write(format!(" was {value}"));
    }
    draft.write(if shown.is_empty() { "" } else { "." });
    draft.finish(Tone::Neutral)
}

impl<'a> Course<'a> {
    fn of(study: Study<'a>, slice: &Slice, quantity: &'a Quantity) -> Option<Self> {
        let measured = |&member: &Member| {
            let estimate = quantity.estimate(&study.summary.combinations[member.combination])?;
            Some((member, estimate.mean))
        };
        let means = Vec::from_iter(slice.members.iter().filter_map(measured));

        Some(Self {
            study,
            quantity,
            lowest: means.iter().min_by(|a, b| a.1.total_cmp(&b.1))?.0,
            highest: means.iter().max_by(|a, b| a.1.total_cmp(&b.1))?.0,
            members: means.into_iter().map(|(member, _)| member).collect(),
        })
    }

    fn change(&self, from: Member, to: Member) -> Option<Change<'a>> {
        let summary = self.study.summary;
        Change::between(summary, self.quantity, from.combination, to.combination)
    }

    /// Between its lowest and its highest, if that is enough to matter.
    fn spread(&self) -> Option<Change<'a>> {
        let (earlier, later) = match self.lowest.level < self.highest.level {
            true => (self.lowest, self.highest),
            false => (self.highest, self.lowest),
        };
        self.change(earlier, later)
    }

    fn level(&self, member: Member) -> &'a str {
        &factor_of(self.study).levels[member.level]
    }

    fn write(&self, draft: &mut Draft, slice: &Slice) {
        draft.write_name_of(self.quantity);
        let Some(spread) = self.spread() else {
            return self.write_steady(draft);
        };

        match factor_of(self.study).numbers {
            Some(_) => self.write_trend(draft, slice),
            None => self.write_levels(draft),
        }
        draft.write(spread.hedge(self.members.len() - 1));
    }

    fn write_steady(&self, draft: &mut Draft) {
        let [lowest, highest] =
            [self.lowest, self.highest].map(|it| draft.cite(self.quantity, it.combination));
        match lowest == highest {
            true => draft.write(format!(" stayed at {lowest}")),
            false => draft.write(format!(" stayed between {lowest} and {highest}")),
        }
    }

    fn write_trend(&self, draft: &mut Draft, slice: &Slice) {
        let first = self.members[0];
        let last = self.members[self.members.len() - 1];
        let verb = match self.change(first, last) {
            Some(change) if change.rose => "rose",
            Some(_) => "fell",
            None => "went",
        };

        // An end of the slice may lack the figure, as a group of three may never change a path.
        let ends = [slice.members[0], slice.members[slice.members.len() - 1]];
        let [before, after] = [first, last].map(|member| {
            let value = draft.cite(self.quantity, member.combination);
            match ends.contains(&member) {
                true => value,
                false => format!("{value} (at {})", self.level(member)),
            }
        });
        draft.write(format!(" {verb} from {before} to {after}"));

        for (extreme, word) in [(self.highest, "peak"), (self.lowest, "low")] {
            if self.change(first, extreme).is_some() && self.change(last, extreme).is_some() {
                let value = draft.cite(self.quantity, extreme.combination);
                let level = self.level(extreme);
                draft.write(format!(", with a {word} of {value} at {level}"));
            }
        }
    }

    fn write_levels(&self, draft: &mut Draft) {
        let groups = &self.study.summary.combinations;
        let mean = |it: &Member| Some(self.quantity.estimate(&groups[it.combination])?.mean);

        let mut alike = Vec::<Vec<Member>>::new();
        for member in &self.members {
            match alike.iter().position(|it| mean(&it[0]) == mean(member)) {
                Some(place) => alike[place].push(*member),
                None if alike.len() < MOST_VALUES => alike.push(vec![*member]),
                None => return self.write_extremes(draft),
            }
        }
        if alike.iter().any(|members| members.len() > MOST_NAMES) {
            return self.write_extremes(draft);
        }

        draft.write(" was ");
        for (place, members) in alike.iter().enumerate() {
            let value = draft.cite(self.quantity, members[0].combination);
            let names = Vec::from_iter(members.iter().map(|&it| self.level(it).to_owned()));
            let gap = match alike.len() == self.members.len() {
                true => separator(place, alike.len()),
                false if place > 0 => ", and ",
                false => "",
            };
            draft.write(format!("{gap}{value} with {}", joined(&names)));
        }
    }

    fn write_extremes(&self, draft: &mut Draft) {
        let [lowest, highest] = [self.lowest, self.highest].map(|member| {
            let value = draft.cite(self.quantity, member.combination);
            format!("{value} with {}", self.level(member))
        });
        draft.write(format!(" ranged from {lowest} to {highest}"));
    }
}
