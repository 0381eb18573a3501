//! The regression gate. A metric passes when a worsening that matters is ruled out, and regresses when a worsening is
//! sure and not small. Anything else, and anything missing, is inconclusive.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use laglab_node::Mode;
use serde::Serialize;

use super::stats::{Difference, holm};
use super::{Group, Summary, Verdict};
use crate::metrics;
use crate::scenario::Better;
use crate::store::Manifest;

/// The chance that a comparison of two unchanged set-ups reports any regression.
const FALSE_ALARMS: f64 = 0.01;
/// Of the baseline's mean, for a user's metric without `matters`.
const USERS_MATTERS: f64 = 0.05;

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub name: String,
    pub verdict: Verdict,
    /// How the two set-ups differ.
    pub differences: Vec<String>,
    pub rows: Vec<Row>,
}

#[derive(Debug, Serialize)]
pub struct Row {
    pub combination: String,
    pub metric: String,
    pub verdict: Verdict,
    pub reason: String,
    pub change: Option<Change>,
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub base: f64,
    pub new: f64,
    /// The 95% interval of `new - base`.
    pub low: f64,
    pub high: f64,
    pub effect_size: Option<f64>,
    pub matters: f64,
    /// Of so great a worsening by chance, allowing for all the tests made.
    pub p_adjusted: f64,
    pub paired: bool,
    #[serde(skip)]
    worsening: f64,
    #[serde(skip)]
    at_most: f64,
}

impl Row {
    fn without_figures(
        combination: &str,
        metric: &str,
        verdict: Verdict,
        reason: impl Into<String>,
    ) -> Self {
        Self {
            combination: combination.into(),
            metric: metric.into(),
            verdict,
            reason: reason.into(),
            change: None,
        }
    }
}

pub fn compare(
    (base_run, base): (&Manifest, &Summary),
    (new_run, new): (&Manifest, &Summary),
) -> Result<Comparison> {
    check_comparable(base_run, new_run)?;
    let (mut rows, users) = (Vec::new(), base.users_metrics());
    let by_label: BTreeMap<_, _> = new
        .combinations
        .iter()
        .map(|group| (&group.label, group))
        .collect();
    for old in &base.combinations {
        let unsure = |metric, reason: &str| {
            Row::without_figures(&old.label, metric, Verdict::Inconclusive, reason)
        };
        let Some(&now) = by_label.get(&old.label) else {
            rows.push(unsure("trials", "the new run lacks this combination"));
            continue;
        };
        // The new run's failures get a row of their own.
        for (side, group, known) in [
            ("base", old, old.valid),
            ("new", now, now.valid + now.failed),
        ] {
            let all = group.combination.seeds.len();
            let reason = format!(
                "only {} of the {side} run's {all} trials are valid",
                group.valid
            );
            rows.extend((known < all).then(|| unsure("trials", &reason)));
        }
        let judged = judge_all(old, now, &users);
        rows.extend(
            judged
                .is_empty()
                .then(|| unsure("metrics", "there are no figures to compare")),
        );
        rows.extend(judged);
    }
    for now in new.combinations.iter().filter(|group| group.failed > 0) {
        let reason = format!("{} of {} trials failed", now.failed, now.planned);
        rows.push(Row::without_figures(
            &now.label,
            "trials",
            Verdict::Fail,
            reason,
        ));
    }
    for check in new
        .expectations
        .iter()
        .filter(|check| check.verdict != Verdict::Pass)
    {
        let metric = format!("expect {}", check.metric);
        rows.push(Row::without_figures(
            &check.combination,
            &metric,
            check.verdict,
            &check.detail,
        ));
    }
    decide(&mut rows);
    let verdict = Verdict::worst(rows.iter().map(|row| row.verdict));
    let known: BTreeSet<_> = base
        .combinations
        .iter()
        .map(|group| group.label.as_str())
        .chain(users)
        .collect();
    let added = by_label
        .keys()
        .map(|label| label.as_str())
        .chain(new.users_metrics())
        .filter(|it| !known.contains(it));
    let mut differences = base_run.differences(new_run);
    differences
        .extend(added.map(|name| format!("{name} is only in the new run, and is not judged")));
    Ok(Comparison {
        name: new.name.clone(),
        verdict,
        differences,
        rows,
    })
}

fn check_comparable(base: &Manifest, new: &Manifest) -> Result<()> {
    let listed = |names: BTreeSet<&str>| Vec::from_iter(names).join(", ");
    let modes = |run: &Manifest| {
        listed(
            run.combinations
                .iter()
                .map(|it| it.mode.map_or("none", Mode::name))
                .collect(),
        )
    };
    // Hosts picked at random differ with the seed, and are alike if they are as many.
    let hosts = |run: &Manifest| match run
        .scenario
        .pointer("/matrix/pick")
        .is_some_and(|pick| pick.is_number())
    {
        true => format!("{} at random", run.hosts.len()),
        false => listed(run.hosts.iter().map(String::as_str).collect()),
    };
    for (what, old, now) in [
        (
            "back ends",
            base.backend.to_string(),
            new.backend.to_string(),
        ),
        ("modes", modes(base), modes(new)),
        ("hosts", hosts(base), hosts(new)),
    ] {
        ensure!(
            old == now,
            "the runs have different {what} ({old} against {now})"
        );
    }
    Ok(())
}

/// Our usual metrics, the user's own, and any under `expect`.
fn judge_all(old: &Group, now: &Group, users: &[&str]) -> Vec<Row> {
    let ours = metrics::watched(old.mode.is_some());
    let asked = now
        .combination
        .expect
        .keys()
        .chain(old.combination.expect.keys())
        .map(String::as_str);
    // Those that are not to be judged count as seen.
    let unjudged = now
        .combination
        .expect
        .iter()
        .filter(|(_, expected)| expected.compare == Some(false));
    let mut seen: BTreeSet<_> = unjudged.map(|(metric, _)| metric.as_str()).collect();
    let row = |metric| match judge(old, now, metric, users.contains(&metric)) {
        Ok(change) => Some(Row {
            change: Some(change?),
            ..Row::without_figures(&old.label, metric, Verdict::Pass, "")
        }),
        Err((verdict, reason)) => Some(Row::without_figures(&old.label, metric, verdict, reason)),
    };
    ours.chain(users.iter().copied())
        .chain(asked)
        .filter(|&metric| seen.insert(metric))
        .filter_map(row)
        .collect()
}

/// `Ok(None)` where there is nothing to judge.
fn judge(
    old: &Group,
    now: &Group,
    metric: &str,
    is_users: bool,
) -> Result<Option<Change>, (Verdict, String)> {
    let samples = |group: &Group| -> (Vec<u64>, Vec<f64>) {
        group
            .samples
            .get(metric)
            .into_iter()
            .flatten()
            .copied()
            .unzip()
    };
    let ((old_seeds, before), (seeds, after)) = (samples(old), samples(now));
    // A figure that the baseline itself seldom has, such as convergence on a healthy network, is noise.
    if before.is_empty() || (!is_users && before.len() * 2 < old.valid) || now.valid == 0 {
        return Ok(None);
    }
    let [had, has] = [(before.len(), old.valid), (after.len(), now.valid)]
        .map(|(some, all)| some as f64 / all as f64);
    let pooled = (before.len() + after.len()) as f64 / (old.valid + now.valid) as f64;
    let clearly_fewer = had - has
        > 2.33
            * (pooled * (1.0 - pooled) * (1.0 / old.valid as f64 + 1.0 / now.valid as f64)).sqrt();
    if has < had && (had == 1.0 || has == 0.0 || clearly_fewer) {
        let verdict = if !is_users && (clearly_fewer || (had == 1.0 && has == 0.0)) {
            Verdict::Fail
        } else {
            Verdict::Inconclusive
        };
        return Err((
            verdict,
            format!(
                "{} of {} trials have this figure, against {} of {}",
                after.len(),
                now.valid,
                before.len(),
                old.valid
            ),
        ));
    }
    let paired = old_seeds == seeds;
    let difference = Difference::of(&before, &after, paired).ok_or((
        Verdict::Inconclusive,
        "each run needs at least two trials".into(),
    ))?;
    let base = old.mean(metric).unwrap_or_default();
    let expected = now
        .combination
        .expect
        .get(metric)
        .or(old.combination.expect.get(metric))
        .cloned()
        .unwrap_or_default();
    let usual = metrics::find(metric)
        .filter(|_| !is_users)
        .and_then(|metric| metric.matters);
    let (amount, share) = usual.unwrap_or((1e-9, USERS_MATTERS));
    let implied = match (expected.min, expected.max) {
        (Some(_), None) => Some(Better::Higher),
        (None, Some(_)) => Some(Better::Lower),
        _ => usual.map(|_| Better::Lower),
    };
    // Where nobody has said which way is better, a change either way counts.
    let (worsening, sides) = match expected.better.or(implied) {
        Some(Better::Lower) => (difference.value, 1.0),
        Some(Better::Higher) => (-difference.value, 1.0),
        None => (difference.value.abs(), 2.0),
    };
    Ok(Some(Change {
        base,
        new: base + difference.value,
        low: difference.value - difference.margin(0.975),
        high: difference.value + difference.margin(0.975),
        effect_size: difference.effect_size,
        matters: expected.matters.unwrap_or(amount.max(share * base.abs())),
        p_adjusted: difference.chance_of(worsening) * sides,
        paired,
        worsening,
        at_most: worsening + difference.margin(0.95),
    }))
}

fn decide(rows: &mut [Row]) {
    let adjusted = holm(
        &rows
            .iter()
            .filter_map(|row| Some(row.change.as_ref()?.p_adjusted))
            .collect::<Vec<_>>(),
    );
    let tested = rows.iter_mut().filter_map(
        |Row {
             verdict,
             reason,
             change,
             ..
         }| Some((verdict, reason, change.as_mut()?)),
    );
    for ((verdict, reason, change), chance) in tested.zip(adjusted) {
        change.p_adjusted = chance;
        let (found, why) = match () {
            () if change.at_most < change.matters => (Verdict::Pass, "no worsening that matters"),
            () if chance < FALSE_ALARMS && change.worsening >= change.matters / 2.0 => {
                (Verdict::Fail, "worse")
            }
            () if change.low * change.high > 0.0 => (
                Verdict::Inconclusive,
                "likely worse, but among so many tests not sure; add repeats",
            ),
            () => (Verdict::Inconclusive, "too uncertain; add repeats"),
        };
        (*verdict, *reason) = (found, why.into());
    }
}
