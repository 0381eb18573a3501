//! Which mode or variant did best, and which did worse than its baseline.

use super::change::{Change, gravest, greatest};
use super::statement::{Draft, Statement, Tone, joined, separator};
use super::{Account, Study, setting};
use crate::analysis::design::{Member, Slice};
use crate::analysis::quantity::{OVERHEAD, Quantity};
use crate::store::MODE;

const MOST_RIVALS: usize = 5;
/// Of each kind, for one rival: better, worse and neither.
const MOST_CHANGES: usize = 2;

/// How long a mode took to act, by the first of these that it has. Convergence counts from time zero, and so says
/// nothing of a harm that comes later.
const REACTIONS: [(&str, &str); 3] = [
    ("recovery_ms", "reacted to harm in"),
    ("convergence_ms", "converged in"),
    ("switch_ms", "first changed a path after"),
];

#[derive(Clone, Copy)]
struct Contest<'a> {
    study: Study<'a>,
    /// The level that the user holds the others to.
    baseline: Option<usize>,
}

/// A member of a slice, and the one that it is held to.
#[derive(Clone, Copy)]
struct Pairing<'a> {
    slice: &'a Slice,
    rival: Member,
    base: Member,
}

pub fn account(study: Study, baseline: Option<usize>) -> Account {
    let contest = Contest { study, baseline };
    let pairings: Vec<_> = study
        .slices
        .iter()
        .flat_map(|slice| contest.pairings(slice))
        .collect();

    let decided = pairings
        .iter()
        .filter_map(|&it| Some((it.slice, contest.verdict(it.base, it.rival)?)));
    let Some((slice, change)) = greatest(study.quantities, decided) else {
        return contest.without_winner();
    };

    let mut account = Account {
        focus: slice.members.iter().map(|it| it.combination).collect(),
        effect: change.effect,
        ..Account::default()
    };
    let mut lead = None;
    if let Some((statement, change)) = contest.winner(slice) {
        account.answer.push(statement);
        lead = Some(change);
    }
    if let Some((statement, change)) = contest.loser(&pairings) {
        account.answer.push(statement);
        lead = lead.or(Some(change));
    }

    let lead = lead.unwrap_or(change);
    let names = [lead.from, lead.to].map(|it| study.level_of(it));
    account.sureness = Some(lead.sureness(names, study.slices.len()));
    account.quantity = Some(lead.quantity.clone());

    for pairing in contest.pairings(slice).into_iter().take(MOST_RIVALS) {
        account.details.push(contest.in_detail(pairing));
        account.details.extend(contest.tally(pairing, &pairings));
    }
    account
}

impl<'a> Contest<'a> {
    fn name(self, member: Member) -> String {
        self.study.summary.design.factors[self.study.factor].describe(member.level)
    }

    fn is_of_modes(self) -> bool {
        self.study.summary.design.factors[self.study.factor].key == MODE
    }

    /// The member that all are held to, unless their modes have baselines of their own.
    fn reference(self, slice: &Slice) -> Member {
        let groups = &self.study.summary.combinations;
        let is_chosen = |member: &&Member| match self.baseline {
            Some(level) => member.level == level,
            None => groups[member.combination]
                .mode
                .is_some_and(|mode| mode == mode.baseline()),
        };
        *slice
            .members
            .iter()
            .find(is_chosen)
            .unwrap_or(&slice.members[0])
    }

    fn pairings(self, slice: &'a Slice) -> Vec<Pairing<'a>> {
        let groups = &self.study.summary.combinations;
        let reference = self.reference(slice);

        let pairing = |&rival: &Member| {
            let wanted = groups[rival.combination].baseline;
            let is_own = |it: &&Member| Some(groups[it.combination].index) == wanted;
            let base = *slice.members.iter().find(is_own).unwrap_or(&reference);
            Pairing { slice, rival, base }
        };
        let rivals = slice.members.iter().filter(|&&it| it != reference);
        rivals.map(pairing).collect()
    }

    /// The change that makes one better or worse than the other. Overhead is a cost, and is not felt.
    fn verdict(self, from: Member, to: Member) -> Option<Change<'a>> {
        let felt = self.study.quantities.iter();
        let felt = felt.filter(|it| it.better.is_some() && it.metric != OVERHEAD);
        gravest(self.study.summary, felt, from.combination, to.combination)
    }

    /// Nothing that has a better direction differs, so the figures are only set side by side.
    fn without_winner(self) -> Account {
        let mut felt = self.study.quantities.to_vec();
        felt.retain(|quantity| quantity.metric != OVERHEAD);
        let mut account = setting::account(Study {
            quantities: &felt,
            ..self.study
        });

        let is_in_focus = |slice: &&Slice| {
            slice
                .members
                .iter()
                .all(|it| account.focus.contains(&it.combination))
        };
        if let Some(slice) = self
            .study
            .slices
            .iter()
            .find(is_in_focus)
            .filter(|_| self.is_of_modes())
        {
            let pairings = self.pairings(slice).into_iter().take(MOST_RIVALS);
            account
                .details
                .extend(pairings.map(|pairing| self.in_detail(pairing)));
        }
        account
    }

    /// There is none if the reference is as good as any.
    fn winner(self, slice: &Slice) -> Option<(Statement, Change<'a>)> {
        let reference = self.reference(slice);
        let beats = |one, other| {
            self.verdict(other, one)
                .is_some_and(|change| change.tone() == Tone::Better)
        };
        let keep_better = |best, &member| if beats(member, best) { member } else { best };
        let champion = slice.members.iter().fold(reference, keep_better);

        // Of those that are level with it, the one that is furthest ahead of the reference is named.
        let level = slice
            .members
            .iter()
            .filter(|&&it| self.verdict(it, champion).is_none());
        let gains = level.filter_map(|&it| Some((it, self.verdict(reference, it)?)));
        let gains = gains.filter(|(_, change)| change.tone() == Tone::Better);
        let (best, change) = greatest(self.study.quantities, gains)?;

        let claim = match (slice.members.len(), change.is_sure(self.study.slices.len())) {
            (2, true) => "did better",
            (2, false) => "seems to have done better",
            (_, true) => "did best",
            (_, false) => "seems to have done best",
        };
        let mut draft = self.study.draft(slice);
        draft.write_named(format!("{} {claim}. ", self.name(best)));
        self.write_evidence(&mut draft, change, reference);

        let is_level = |&&it: &&Member| {
            let is_surely_behind = self.verdict(it, best).is_some_and(|gap| gap.is_sure(1));
            it != best && beats(it, reference) && !is_surely_behind
        };
        let level = slice.members.iter().filter(is_level);
        let level = Vec::from_iter(level.take(MOST_RIVALS).map(|&it| self.name(it)));
        if !level.is_empty() {
            let verb = if level.len() == 1 { "is" } else { "are" };
            draft.write_named(format!("{} {verb} not clearly behind.", joined(&level)));
        }
        Some((draft.finish(Tone::Better), change))
    }

    /// The rival that did the most harm, in whichever slice that was.
    fn loser(self, pairings: &[Pairing<'a>]) -> Option<(Statement, Change<'a>)> {
        let harms = pairings.iter().filter_map(|&pairing| {
            let change = self.verdict(pairing.base, pairing.rival)?;
            (change.tone() == Tone::Worse).then_some((pairing, change))
        });
        let (pairing, change) = greatest(self.study.quantities, harms)?;

        let claim = match change.is_sure(self.study.slices.len()) {
            true => "made things worse",
            false => "seems to have made things worse",
        };
        let mut draft = self.study.draft(pairing.slice);
        draft.write_named(format!("{} {claim}. ", self.name(pairing.rival)));
        self.write_evidence(&mut draft, change, pairing.base);
        Some((draft.finish(Tone::Worse), change))
    }

    fn write_evidence(self, draft: &mut Draft, change: Change, base: Member) {
        // A program's own figure is what its author looks for, even if it has no better direction.
        let own = self.study.quantities.iter().filter(|it| it.is_own);
        let own = gravest(self.study.summary, own, change.from, change.to)
            .filter(|_| !change.quantity.is_own);

        for change in [change].into_iter().chain(own) {
            draft.write_name_of(change.quantity);
            let after = draft.cite(change.quantity, change.to);
            let before = draft.cite(change.quantity, change.from);
            draft.write(format!(
                " was {after}, against {before} with {}. ",
                self.name(base)
            ));
        }
    }

    /// What got worse comes first.
    fn in_detail(self, Pairing { rival, base, .. }: Pairing) -> Statement {
        let summary = self.study.summary;
        let baseline_of = |it: Member| {
            summary.combinations[it.combination]
                .mode
                .map(|it| it.baseline())
        };
        // Overheads are shares of what their own baselines send.
        let is_comparable =
            |it: &&Quantity| it.metric != OVERHEAD || baseline_of(rival) == baseline_of(base);
        let changes: Vec<_> = self
            .study
            .quantities
            .iter()
            .filter(is_comparable)
            .filter_map(|it| Change::between(summary, it, base.combination, rival.combination))
            .collect();

        let mut draft = Draft::new(summary);
        draft.write_named(format!(
            "{} against {}. ",
            self.name(rival),
            self.name(base)
        ));
        if changes.is_empty() {
            draft.write("No figure differs by enough to matter. ");
        }
        for (tone, heading) in [
            (Tone::Worse, "Worse"),
            (Tone::Better, "Better"),
            (Tone::Neutral, "Changed"),
        ] {
            let of_tone = changes.iter().copied().filter(|it| it.tone() == tone);
            // The cost is always told, though it comes last.
            let is_told = |(place, it): &(usize, Change)| {
                *place < MOST_CHANGES || it.quantity.metric == OVERHEAD
            };
            let of_tone = Vec::from_iter(of_tone.enumerate().filter(is_told).map(|it| it.1));
            if !of_tone.is_empty() {
                draft.write(format!("{heading}: "));
                write_changes(&mut draft, &of_tone);
            }
        }
        if self.is_of_modes() {
            self.write_reaction(&mut draft, rival);
        }

        let verdict = self.verdict(base, rival);
        draft.finish(verdict.map_or(Tone::Neutral, Change::tone))
    }

    fn write_reaction(self, draft: &mut Draft, rival: Member) {
        let summary = self.study.summary;
        let group = &summary.combinations[rival.combination];

        if let Some((metric, did)) = REACTIONS.iter().find(|it| group.mean(it.0).is_some()) {
            let time = draft.cite(&Quantity::named(summary, metric), rival.combination);
            draft.write(format!("It {did} {time}."));
        }
    }

    /// How the same two fared in all slices, since the statement before it shows only one.
    fn tally(self, shown: Pairing, all: &[Pairing]) -> Option<Statement> {
        let is_alike = |it: &&Pairing| {
            it.rival.level == shown.rival.level && it.base.level == shown.base.level
        };
        let mut alike: Vec<_> = all.iter().filter(is_alike).collect();
        // A factor that neither of them reads gives the same pairing again.
        alike.sort_by_key(|it| (it.rival.combination, it.base.combination));
        alike.dedup_by_key(|it| (it.rival.combination, it.base.combination));

        let tones: Vec<_> = alike
            .iter()
            .map(|it| {
                self.verdict(it.base, it.rival)
                    .map_or(Tone::Neutral, Change::tone)
            })
            .collect();
        let outcome = |(tone, word): (Tone, &str)| {
            let count = tones.iter().filter(|&&it| it == tone).count();
            match count {
                0 => None,
                _ if count == tones.len() => Some(format!("{word} in all")),
                _ => Some(format!("{word} in {count}")),
            }
        };
        let outcomes = [
            (Tone::Worse, "worse"),
            (Tone::Better, "better"),
            (Tone::Neutral, "about the same"),
        ];
        let outcomes = Vec::from_iter(outcomes.into_iter().filter_map(outcome));

        (tones.len() > 1).then(|| {
            Statement::plain(format!(
                "Against {}, {} was {} of the {} settings in which both ran.",
                self.name(shown.base),
                self.name(shown.rival),
                joined(&outcomes),
                tones.len()
            ))
        })
    }
}

fn write_changes(draft: &mut Draft, changes: &[Change]) {
    for (place, change) in changes.iter().enumerate() {
        draft.write(separator(place, changes.len()));
        draft.write_name_of(change.quantity);

        let verb = if change.rose { "rose" } else { "fell" };
        let before = draft.cite(change.quantity, change.from);
        let after = draft.cite(change.quantity, change.to);
        draft.write(format!(
            " {verb} from {before} to {after}{}",
            change.hedge(1)
        ));
    }
    draft.write(". ");
}
