//! The gate between the variants of one run, or between the values of one of its swept keys.

use std::collections::BTreeSet;

use super::{Comparison, Gate, Row, Sides};
use crate::analysis::{Check, Group, Verdict};
use crate::store::Manifest;

/// `groups` are in the order of the manifest's combinations.
pub fn within(manifest: &Manifest, groups: &[Group], checks: &[Check]) -> Option<Comparison> {
    let baseline = manifest.baseline.as_ref()?;
    let rivals = manifest.rivals();
    let group_at = |index| Some(&groups[groups.binary_search_by_key(&index, |it| it.index).ok()?]);

    let share = manifest.looks.as_ref().map_or(1.0, |looks| looks.share());
    let mut gate = Gate::with_share(share);
    let mut judged = Vec::new();
    for new in groups {
        let Some(index) = rivals[new.index] else {
            continue;
        };

        judged.push(new);
        match group_at(index) {
            Some(base) => gate.add(Sides {
                base,
                new,
                hosts_vary: manifest.picks_hosts_at_random(),
            }),
            None => gate.doubt(new, "trials", "this folder lacks its baseline's trials"),
        }
    }
    if judged.is_empty() {
        gate.doubt(
            &groups[0],
            "trials",
            "this folder has only the baseline's trials",
        );
    }

    // What the baseline itself breaks is no fault of the others.
    let labels: BTreeSet<_> = judged.iter().map(|it| &it.label).collect();
    let checks = checks.iter().filter(|it| labels.contains(&it.combination));
    gate.add_verdicts(judged.into_iter(), checks);
    Some(gate.conclude(format!("Against {}", baseline.label())))
}

impl Comparison {
    /// Whether more repeats could decide a combination that has neither passed nor surely failed.
    pub fn wants_more_repeats(&self) -> bool {
        // A limit is held to the mean alone, so a few trials that break it settle nothing.
        let is_sure_failure = |row: &&Row| row.verdict == Verdict::Fail && row.is_final;
        let failed: BTreeSet<_> = self
            .rows
            .iter()
            .filter(is_sure_failure)
            .map(|row| &row.combination)
            .collect();

        self.rows.iter().any(|row| {
            row.verdict != Verdict::Pass && !row.is_final && !failed.contains(&row.combination)
        })
    }
}
