//! The tables of the paths that messages took, and of why they changed.

use std::collections::BTreeMap;

use super::figures::paths::{MS_PER_POINT_OF_LOSS, link_at, server_of};
use super::figures::shown::Sample;
use super::table::Table;
use crate::network::Host;
use crate::outcome::{PairRow, PairTable, Way, shortfall_pct};
use crate::units::round;

const MOST_PAIRS: usize = 4;
/// Of each combination.
const MOST_CHANGES: usize = 12;

fn path(pairs: &PairTable, from: Host, via: &[Host], to: Host) -> String {
    let hosts = [from].into_iter().chain(via.iter().copied()).chain([to]);
    Vec::from_iter(hosts.map(|host| pairs.hosts[host].as_str())).join("→")
}

/// The pairs with the most to gain from a relay: their direct and best paths, and then each combination's.
pub fn paths(samples: &[&Sample]) -> Table {
    let cost = |way: &Option<Way>| match way {
        Some(way) => way.delay_ms + MS_PER_POINT_OF_LOSS * way.loss_pct,
        None => f64::from(u32::MAX),
    };
    let gain = |row: &PairRow| cost(&row.direct) - cost(&row.best);
    let number = |value: Option<f64>| value.map_or("-".into(), round);

    let Some(first) = samples.first().map(|it| &it.pairs) else {
        return Table::default();
    };
    let mut pairs = Vec::from_iter(first.rows.iter().filter(|row| gain(row) > 0.0));
    pairs.sort_by(|a, b| gain(b).total_cmp(&gain(a)));

    let mut rows = Vec::new();
    for pair in pairs.into_iter().take(MOST_PAIRS) {
        let mut add = |whose: &str, via: &[Host], latency_ms, loss_pct| {
            rows.push(vec![
                path(first, pair.from, &[], pair.to),
                whose.into(),
                path(first, pair.from, via, pair.to),
                number(latency_ms),
                number(loss_pct),
            ]);
        };

        for (whose, way) in [
            ("the direct link", &pair.direct),
            ("the best possible", &pair.best),
        ] {
            if let Some(way) = way {
                add(whose, &way.via, Some(way.delay_ms), Some(way.loss_pct));
            }
        }
        for sample in samples.iter().filter(|it| it.pairs.hosts == first.hosts) {
            let mut all = sample.pairs.rows.iter();
            let own = all.find(|it| it.from == pair.from && it.to == pair.to);
            if let Some((own, via)) = own.and_then(|it| Some((it, it.final_via.as_ref()?))) {
                add(
                    &sample.name,
                    via,
                    own.latency_p50_ms,
                    shortfall_pct(own.sent, own.delivered),
                );
            }
        }
    }
    Table::new(
        ["pair", "by", "last path", "median latency (ms)", "loss (%)"],
        rows,
    )
}

/// Each combination's first route changes, with the state of both paths at that moment.
pub fn changes(samples: &[&Sample]) -> Table {
    let mut rows = Vec::new();
    for sample in samples
        .iter()
        .filter(|it| !it.first().link_histories.is_empty())
    {
        let all = &sample.first().route_changes;
        let mut in_use = BTreeMap::new();

        for change in all.iter().take(MOST_CHANGES) {
            let left = in_use.insert((change.from, change.to), change.via.clone());
            let left = left.unwrap_or_else(|| Vec::from_iter(server_of(sample)));
            let state = |via: &[Host]| {
                let name = path(&sample.pairs, change.from, via, change.to);
                let hops = [&[change.from][..], via, &[change.to]].concat();
                format!("{name}: {}", state_of(sample, &hops, change.at_ms / 1e3))
            };
            let at = format!("{:.2}", change.at_ms / 1e3);
            rows.push(vec![
                sample.name.clone(),
                at,
                state(&left),
                state(&change.via),
            ]);
        }
        if all.len() > MOST_CHANGES {
            let more = all.len() - MOST_CHANGES;
            rows.push(vec![format!("… and {more} more in the trial's routes.csv")]);
        }
    }
    Table::new(
        [
            "",
            "at (s)",
            "the path that it left",
            "the path that it took",
        ],
        rows,
    )
}

fn state_of(sample: &Sample, hops: &[Host], time_s: f64) -> String {
    let mut delay_ms = 0.0;
    let mut kept = 1.0;
    for &[from, to] in hops.array_windows() {
        let Some(link) = link_at(sample.first(), from, to, time_s) else {
            return "cut".into();
        };
        delay_ms += link.delay_ms;
        kept *= 1.0 - link.loss_pct / 100.0;
    }
    format!("{} ms, {:.0}% lost", round(delay_ms), 100.0 * (1.0 - kept))
}
