//! Chooses a run's figures and fills them with its data.

mod distributions;
mod network;
mod over_time;
mod programs;
pub mod sweeps;

use anyhow::Result;

use super::chart::{Colour, Content, Figure, INK, colour_of};
use super::map;
use super::topology::{self, Edge};
use crate::analysis::{Group, Summary};
use crate::outcome::{Detail, NetworkTables, PairRow, PairTable};
use crate::store::{Folder, Stored, VARIANT};

/// Distributions and time series show this many combinations, pooling this many trials of each.
const FEATURED: usize = 6;
const POOLED: usize = 30;
const MAX_OWN_METRICS: usize = 12;

/// A combination that is shown in detail: each mode's first in each variant, or without a game the first few.
pub struct Featured<'a> {
    pub group: &'a Group,
    pub colour: Colour,
    /// Its first valid trial's.
    pub pairs: PairTable,
    pub network: NetworkTables,
    pub details: Vec<Detail>,
}

impl Featured<'_> {
    /// Whether its trials differ in their events, as those that `ctl` makes do.
    fn have_other_events(&self) -> bool {
        self.details
            .iter()
            .any(|it| it.events != self.details[0].events)
    }

    /// Those that can be pooled over time without blurring what their events did.
    fn alike_trials(&self) -> &[Detail] {
        match self.have_other_events() {
            true => &self.details[..1],
            false => &self.details,
        }
    }
}

pub fn featured<'a>(
    folder: &Folder,
    trials: &[Stored],
    summary: &'a Summary,
) -> Result<Vec<Featured<'a>>> {
    let mut groups: Vec<_> = summary
        .combinations
        .iter()
        .filter(|group| group.valid > 0)
        .collect();
    let mut seen = std::collections::BTreeSet::new();
    groups.retain(|it| {
        it.mode
            .is_none_or(|mode| seen.insert((mode.name(), it.values.get(VARIANT))))
    });
    let has_variants = folder.manifest.axes().any(|key| key == VARIANT);

    let feature = |(index, group): (usize, &'a Group)| {
        let own: Vec<_> = trials
            .iter()
            .filter(|stored| stored.combination == group.index && stored.figures.is_valid())
            .take(POOLED)
            .collect();
        let details = own
            .iter()
            .map(|stored| folder.detail(stored))
            .collect::<Result<_>>()?;
        Ok(Featured {
            group,
            colour: colour_of(group.mode.filter(|_| !has_variants), index),
            pairs: folder.pairs(own[0])?,
            network: folder.network(own[0])?,
            details,
        })
    };
    groups
        .into_iter()
        .take(FEATURED)
        .enumerate()
        .map(feature)
        .collect()
}

pub const PATHS_SECTION: &str = "Network and paths";

pub type Section = (&'static str, Vec<Figure>);

pub fn sections(folder: &Folder, summary: &Summary, featured: &[Featured]) -> Vec<Section> {
    let has_game = summary
        .combinations
        .iter()
        .any(|group| group.mode.is_some());
    let of_game = |figures: fn(&[Featured]) -> Vec<Figure>| {
        if has_game && !featured.is_empty() {
            figures(featured)
        } else {
            Vec::new()
        }
    };
    let is_swept = |key: &&str| {
        let mut values = summary
            .combinations
            .iter()
            .filter_map(|it| it.values.get(*key));
        values
            .next()
            .is_some_and(|first| values.any(|value| value != first))
    };
    let swept = folder
        .manifest
        .axes()
        .filter(is_swept)
        .take(4)
        .flat_map(|key| {
            [
                sweeps::of_key(summary, key),
                network::against_key(summary, key),
            ]
        })
        .flatten();
    let plan = featured.first().and_then(|it| {
        Some(topology::floor_plan(
            &it.pairs.hosts,
            it.details[0].radio.as_ref()?,
            it.details[0].seconds,
        ))
    });
    let graph = featured.first().and_then(|it| {
        let title = match summary.combinations.len() {
            1 => "The network in the first trial".into(),
            _ => format!("The network in the first trial: {}", it.group.label),
        };
        Some(map::figure(it.details[0].map.as_ref()?, title))
    });
    vec![
        (
            PATHS_SECTION,
            plan.into_iter()
                .chain(graph)
                .chain(of_game(paths))
                .collect(),
        ),
        ("Over time", of_game(over_time::latency_and_loss)),
        ("Latency", of_game(distributions::latency)),
        ("Probe interval", sweeps::probe_interval(summary)),
        ("Sweeps", swept.collect()),
        (
            "The programs' metrics",
            [
                programs::over_time(summary, featured),
                distributions::own_metrics(summary, featured),
            ]
            .into_iter()
            .flatten()
            .collect(),
        ),
        (
            "Flows and links",
            network::throughput_against_delay(summary)
                .into_iter()
                .chain(network::over_time(featured))
                .collect(),
        ),
    ]
}

/// Picks a pair's relays and their latency.
type PathOf = fn(&PairRow) -> (Option<&Vec<usize>>, Option<f64>);

fn paths(featured: &[Featured]) -> Vec<Figure> {
    let rows = featured.iter().flat_map(|it| &it.pairs.rows);
    let darkest = rows
        .filter_map(|row| row.latency_p50_ms)
        .fold(1.0, f64::max);
    let draw = |name: String, title: String, table: &PairTable, tint, path: PathOf| {
        let edge = |row: &PairRow| {
            let (direct, (via, latency_ms)) = (
                row.direct.as_ref().map(|way| (way.delay_ms, way.loss_pct)),
                path(row),
            );
            Edge {
                from: row.from,
                to: row.to,
                direct,
                via: via.cloned().unwrap_or_default(),
                latency_ms,
            }
        };
        topology::network(
            name,
            title,
            &table.hosts,
            &table.rows.iter().map(edge).collect::<Vec<_>>(),
            tint,
            darkest,
        )
    };
    let achieved = featured.iter().map(|it| {
        let mut name = format!("paths-{}", it.group.mode.map_or("", |mode| mode.name()));
        if let Some(variant) = it.group.values.get(VARIANT) {
            name += &format!("-{}-{}", it.group.index + 1, crate::address::slug(variant));
        }
        draw(
            name,
            format!("Final paths: {}", it.group.label),
            &it.pairs,
            it.colour,
            |row| (row.final_via.as_ref(), row.latency_p50_ms),
        )
    });
    let best = draw(
        "paths-best".into(),
        "Best possible paths at time zero".into(),
        &featured[0].pairs,
        INK,
        |row| {
            (
                row.best.as_ref().map(|way| &way.via),
                row.best.as_ref().map(|way| way.delay_ms),
            )
        },
    );
    achieved.chain([best]).collect()
}

fn has_data(figure: &Figure) -> bool {
    !matches!(&figure.content, Content::Chart(chart) if chart.series.is_empty())
}
