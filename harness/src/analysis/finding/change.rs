//! How one quantity differs between two combinations, and how sure that is.

use super::statement::{Draft, Statement, Tone};
use crate::analysis::Summary;
use crate::analysis::quantity::{Quantity, with_unit};
use crate::analysis::stats::{Difference, TWO_SIDED_95};
use crate::metrics::Better;
use crate::units::{counted, signed};

/// A difference that is large enough to matter.
#[derive(Clone, Copy)]
pub struct Change<'a> {
    summary: &'a Summary,
    pub quantity: &'a Quantity,
    /// Places among the combinations.
    pub from: usize,
    pub to: usize,
    pub rose: bool,
    /// In multiples of the least change that matters.
    pub effect: f64,
}

impl<'a> Change<'a> {
    pub fn between(
        summary: &'a Summary,
        quantity: &'a Quantity,
        from: usize,
        to: usize,
    ) -> Option<Self> {
        let before = quantity.estimate(&summary.combinations[from])?.mean;
        let after = quantity.estimate(&summary.combinations[to])?.mean;

        // Against the larger of the two, so that it matters alike in both directions.
        let least = quantity.matters.at(before.abs().max(after.abs()));
        let effect = (after - before).abs() / least;
        (effect >= 1.0).then_some(Self {
            summary,
            quantity,
            from,
            to,
            rose: after > before,
            effect,
        })
    }

    pub fn tone(self) -> Tone {
        match self.quantity.better {
            None => Tone::Neutral,
            Some(better) if self.rose == (better == Better::Higher) => Tone::Better,
            Some(_) => Tone::Worse,
        }
    }

    fn difference(self) -> Option<Difference> {
        let observe = |place| self.quantity.observe(&self.summary.combinations[place]);
        Difference::between(&observe(self.from), &observe(self.to))
    }

    /// Whether chance is ruled out, given that it was picked as the greatest of `picked_from` (Bonferroni).
    pub fn is_sure(self, picked_from: usize) -> bool {
        self.difference().is_some_and(|it| {
            it.chance_of(it.value.abs()) * picked_from as f64 <= 1.0 - TWO_SIDED_95
        })
    }

    /// What to put after it in a sentence.
    pub fn hedge(self, picked_from: usize) -> &'static str {
        // Where there is one trial of each, the finding says so once.
        let is_single = |place: usize| self.summary.combinations[place].valid == 1;
        match self.is_sure(picked_from) || (is_single(self.from) && is_single(self.to)) {
            true => "",
            false => " (perhaps by chance)",
        }
    }

    /// `names` are those of `from` and `to`.
    pub fn sureness(self, names: [&str; 2], picked_from: usize) -> Statement {
        let mut draft = Draft::new(self.summary);
        let Some(difference) = self.difference() else {
            draft.write("One trial cannot rule out chance; run more repeats to be sure.");
            return draft.finish(Tone::Doubt);
        };
        let is_sure = self.is_sure(picked_from);

        let trials = |place| self.quantity.observe(&self.summary.combinations[place]);
        let fewest = trials(self.from)
            .values
            .len()
            .min(trials(self.to).values.len());
        draft.write(if is_sure {
            "This is clear: "
        } else {
            "This could be chance: "
        });
        draft.write(format!(
            "over {} of each, the 95% interval of the change in ",
            counted(fewest, "trial")
        ));
        draft.write_name_of(self.quantity);

        // The change is that between these two means, although they are not shown again.
        for place in [self.from, self.to] {
            draft.cite(self.quantity, place);
        }
        let bounds = difference.bounds(TWO_SIDED_95);
        let unit = if self.quantity.unit == "%" {
            "points"
        } else {
            self.quantity.unit
        };
        draft.write(format!(
            ", from {} to {}, is {} to {}. ",
            names[0],
            names[1],
            signed(bounds.low),
            with_unit(&signed(bounds.high), unit)
        ));

        if is_sure {
            return draft.finish(Tone::Neutral);
        }
        if difference.is_clear() {
            draft.write(format!(
                "But it is the greatest of {picked_from} comparisons. "
            ));
        }
        draft.write("More repeats would tell.");
        draft.finish(Tone::Doubt)
    }
}

/// The first of these quantities, which come gravest first, that differs enough to matter.
pub fn gravest<'a>(
    summary: &'a Summary,
    quantities: impl IntoIterator<Item = &'a Quantity>,
    from: usize,
    to: usize,
) -> Option<Change<'a>> {
    let mut quantities = quantities.into_iter();
    quantities.find_map(|quantity| Change::between(summary, quantity, from, to))
}

/// A change in a graver quantity counts for more than any in a lesser one. Of equals, the first is kept.
pub fn greatest<'a, T>(
    quantities: &[Quantity],
    changes: impl IntoIterator<Item = (T, Change<'a>)>,
) -> Option<(T, Change<'a>)> {
    let rank = |change: &Change| {
        let mut all = quantities.iter();
        all.position(|quantity| std::ptr::eq(quantity, change.quantity))
    };
    changes.into_iter().min_by(|(_, a), (_, b)| {
        let by_effect = b.effect.total_cmp(&a.effect);
        rank(a).cmp(&rank(b)).then(by_effect)
    })
}
