//! A run's result in words. Each statement changes one factor, with the others held.

mod change;
mod choice;
mod lone;
mod setting;
mod statement;

use self::statement::Draft;
pub use self::statement::{Statement, Tone};
use super::Summary;
use super::design::{Member, Slice};
use super::quantity::{OVERHEAD, Quantity};
use crate::store::{MODE, Manifest, PROBE_INTERVAL};
use crate::text::listed;

/// The finding speaks of at most this many factors.
const MOST_FACTORS: usize = 4;

#[derive(Debug, Default)]
pub struct Finding {
    /// The answer comes first.
    pub statements: Vec<Statement>,
    /// The run's factors, from the one that it asks about most.
    pub factors: Vec<usize>,
    /// The combinations that the answer compares.
    pub focus: Vec<usize>,
    /// What the answer rests on.
    pub quantity: Option<Quantity>,
}

/// What can be said of one factor, or of a run without any.
#[derive(Default)]
struct Account {
    answer: Vec<Statement>,
    details: Vec<Statement>,
    /// These are told only of the factor that the run asks about most.
    lesser: Vec<Statement>,
    /// How sure the first statement is.
    sureness: Option<Statement>,
    focus: Vec<usize>,
    quantity: Option<Quantity>,
    /// How much the factor matters, in multiples of the least change that does.
    effect: f64,
}

impl Finding {
    pub fn of(manifest: &Manifest, summary: &Summary) -> Self {
        let Some(first_valid) = summary.combinations.iter().position(|it| it.valid > 0) else {
            let nothing = Statement::plain("No trial is valid, so there is no finding.");
            return Self {
                statements: vec![nothing.as_answer()],
                ..Self::default()
            };
        };

        let mut factors = by_precedence(manifest, summary);
        let mut accounts: Vec<_> = factors
            .iter()
            .take(MOST_FACTORS)
            .filter_map(|&factor| Some((factor, account_of(manifest, summary, factor)?)))
            .collect();

        // Of swept keys, which are all asked about alike, the one that matters most leads.
        let is_swept = |factor| precedence(manifest, summary, factor) == Precedence::SweptKey;
        let swept = accounts.iter().take_while(|it| is_swept(it.0)).count();
        accounts[..swept].sort_by(|a, b| b.1.effect.total_cmp(&a.1.effect));
        let place = |factor: &usize| accounts.iter().position(|it| it.0 == *factor);
        factors.sort_by_key(|factor| place(factor).unwrap_or(usize::MAX));

        let mut accounts = accounts.into_iter().map(|(_, account)| account);
        let main = accounts
            .next()
            .unwrap_or_else(|| lone::account(summary, first_valid));

        let mut statements = Vec::from_iter(main.answer.into_iter().map(Statement::as_answer));
        statements.extend(main.sureness);
        statements.extend(main.lesser);
        statements.extend(main.details);
        for account in accounts {
            statements.extend(account.answer.into_iter().chain(account.details));
        }
        statements.extend(without_trials(summary));

        Self {
            statements,
            factors,
            focus: main.focus,
            quantity: main.quantity,
        }
    }

    pub fn text(&self) -> String {
        Vec::from_iter(self.statements.iter().map(|it| it.text.as_str())).join(" ")
    }

    pub fn answer(&self) -> String {
        let answer = self.statements.iter().filter(|it| it.is_answer);
        Vec::from_iter(answer.map(|it| it.text.as_str())).join(" ")
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    /// The variant, or the key of `--baseline`.
    Judged,
    SweptKey,
    Mode,
    ProbeInterval,
}

fn precedence(manifest: &Manifest, summary: &Summary, factor: usize) -> Precedence {
    let key = summary.design.factors[factor].key.as_str();
    let judged = manifest.baseline.as_ref().map(|it| it.key.as_str());

    match key {
        _ if judged == Some(key) => Precedence::Judged,
        MODE => Precedence::Mode,
        PROBE_INTERVAL => Precedence::ProbeInterval,
        _ => Precedence::SweptKey,
    }
}

fn by_precedence(manifest: &Manifest, summary: &Summary) -> Vec<usize> {
    let mut factors = Vec::from_iter(0..summary.design.factors.len());
    factors.sort_by_key(|&factor| precedence(manifest, summary, factor));
    factors
}

/// There is none if no two valid combinations differ in the factor alone.
fn account_of(manifest: &Manifest, summary: &Summary, place: usize) -> Option<Account> {
    let factor = &summary.design.factors[place];
    let is_valid = |member: &Member| summary.combinations[member.combination].valid > 0;
    let mut slices = summary.design.slices(place);
    slices.retain_mut(|slice| {
        slice.members.retain(is_valid);
        slice.members.len() > 1
    });

    let mut quantities = quantities_along(summary, place);
    if factor.key == MODE {
        quantities.retain(|it| !summary.is_uncarried(&it.metric));
    }
    if slices.is_empty() || quantities.is_empty() {
        return None;
    }

    let baseline = manifest.baseline.as_ref().filter(|it| it.key == factor.key);
    let baseline = baseline.and_then(|it| factor.levels.iter().position(|own| *own == it.value));
    let study = Study {
        summary,
        factor: place,
        slices: &slices,
        quantities: &quantities,
    };
    match factor.is_choice() || baseline.is_some() {
        true => Some(choice::account(study, baseline)),
        false => Some(setting::account(study)),
    }
}

/// What a reader would ask of a factor, the gravest first.
pub fn quantities_along(summary: &Summary, factor: usize) -> Vec<Quantity> {
    let factor = &summary.design.factors[factor];
    let named =
        |names: &[&str]| Vec::from_iter(names.iter().map(|it| Quantity::named(summary, it)));
    let leading = Quantity::leading(summary);

    let mut quantities = if !summary.has_modes() {
        leading
    } else if factor.key == PROBE_INTERVAL {
        [named(&["convergence_ms", OVERHEAD]), leading].concat()
    } else if factor.counted().is_some() {
        [named(&[OVERHEAD, "settled_ms"]), leading].concat()
    } else {
        [leading, named(&[OVERHEAD])].concat()
    };
    quantities.retain(|quantity| quantity.is_in(summary));
    quantities
}

/// One factor, and all that is known along it.
#[derive(Clone, Copy)]
struct Study<'a> {
    summary: &'a Summary,
    factor: usize,
    /// Each has at least two members, all with valid trials.
    slices: &'a [Slice],
    quantities: &'a [Quantity],
}

impl<'a> Study<'a> {
    /// A combination's level of the factor.
    fn level_of(self, combination: usize) -> &'a str {
        let design = &self.summary.design;
        &design.factors[self.factor].levels[design.level(combination, self.factor)]
    }

    /// A statement that begins by saying where the other factors are held.
    fn draft(self, slice: &Slice) -> Draft<'a> {
        let mut draft = Draft::new(self.summary);
        let held = self.summary.design.describe(&slice.held, &[self.factor]);
        if !held.is_empty() {
            draft.write(format!("With {held}: "));
        }
        draft
    }
}

fn without_trials(summary: &Summary) -> Option<Statement> {
    let empty = (0..summary.combinations.len()).filter(|&it| summary.combinations[it].valid == 0);
    let names = Vec::from_iter(empty.map(|it| format!("“{}”", summary.design.name(it))));

    (!names.is_empty()).then(|| Statement {
        tone: Tone::Doubt,
        ..Statement::plain(format!(
            "This leaves out {}, where no trial is valid.",
            listed(&names)
        ))
    })
}
