//! The papers' figures, drawn from our runs.

use rand::distr::OpenClosed01;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::{IMPROVED, LocationRuns, PAPERS_PLAYERS_IMPROVED, PLAYERS};
use crate::analysis::quantity::Quantity;
use crate::analysis::{Group, Summary};
use crate::game::workload::{client_size, server_size};
use crate::report::chart::{Axis, Chart, Datum, Panel, Pen, Scale, Series, Style};
use crate::report::figure::Figure;
use crate::report::figures::factors::overhead_parts;
use crate::report::figures::means::Means;
use crate::store::PROBE_INTERVAL;
use crate::units::round;

/// A value that the paper's text gives.
pub struct PaperPoint {
    interval_ms: f64,
    value: f64,
}

impl PaperPoint {
    pub fn new(interval_ms: f64, value: f64) -> Self {
        Self { interval_ms, value }
    }
}

pub fn convergence(summary: &Summary, number: u32, paper: &[PaperPoint]) -> Option<Figure> {
    let quantity = Quantity::named(summary, "convergence_ms");
    let means = Means::against(
        summary,
        &[quantity],
        summary.design.factor(PROBE_INTERVAL)?,
        None,
    );
    of_angel(summary, means, number, "convergence", paper)
}

pub fn overhead(summary: &Summary, number: u32, paper: &[PaperPoint]) -> Option<Figure> {
    let means = overhead_parts(summary, summary.design.factor(PROBE_INTERVAL)?);
    of_angel(summary, means, number, "payload overhead", paper)
}

fn of_angel(
    summary: &Summary,
    mut means: Means,
    number: u32,
    what: &str,
    paper: &[PaperPoint],
) -> Option<Figure> {
    let points = paper.iter().map(|it| Datum::new(it.interval_ms, it.value));
    let panel = means.chart.panels.first_mut()?;
    panel
        .series
        .push(Series::new("the paper", Pen::INK, Style::Rings, points));
    panel.heading.clear();
    means.chart.y.scale = Scale::Linear;

    let title = format!("ANGEL's Figure {number}: {what}, {}", summary.name);
    let mut figure = means.figure(summary, format!("angel-figure-{number}"), title)?;
    figure.caption += " Rings are the values that the paper's text gives.";
    Some(figure)
}

pub fn of_location(runs: &LocationRuns) -> Vec<Figure> {
    let by_size = |number: u32, title: &str, summary: &Summary, metric| {
        let quantity = Quantity::named(summary, metric);
        let means = Means::against(summary, &[quantity], summary.design.factor(PLAYERS)?, None);
        let name = format!("location-figure-{number}");
        means.figure(summary, name, format!("Figure {number}: {title}"))
    };

    let figures = [
        packet_sizes(),
        by_size(
            10,
            "the highest pair latency",
            &runs.time_constraint,
            "worst_pair_latency_p50_ms",
        ),
        by_size(
            11,
            "players within the limit",
            &runs.quality_control,
            "players_within_limit",
        ),
        improved_in_each_trial(&runs.twenty.combinations[0]),
        by_size(
            13,
            "players improved, by group size",
            &runs.message_exchange,
            IMPROVED,
        ),
    ];
    figures.into_iter().flatten().collect()
}

fn packet_sizes() -> Option<Figure> {
    const DRAWS: usize = 20_000;
    const LARGEST: u32 = 350;

    let series = |(place, neighbours): (usize, Option<usize>)| {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let size = |_| match neighbours {
            Some(neighbours) => server_size(neighbours, rng.sample(OpenClosed01)),
            None => client_size(&mut rng),
        };
        let mut sizes = Vec::from_iter((0..DRAWS).map(size));
        sizes.sort_unstable();

        let datum = |limit: f64| {
            let below = sizes.partition_point(|&size| size as f64 <= limit);
            Datum::new(limit, 100.0 * below as f64 / DRAWS as f64)
        };
        let points = (0..=LARGEST).step_by(2).map(f64::from).map(datum);
        let label = neighbours.map_or("client".into(), |it| format!("server, {it} neighbours"));
        Series::new(label, Pen::nth(place), Style::Line, points)
    };

    let senders = [None, Some(5), Some(10), Some(15)];
    let panel = Panel::new("", senders.into_iter().enumerate().map(series));
    let chart = Chart::new(
        Axis::new("payload", "bytes"),
        Axis::new("share at or below", "%"),
        [panel],
    );
    let caption =
        "20,000 draws from the workload, before they are clamped to what a datagram holds.";
    Figure::chart(
        "location-figure-9",
        "Figure 9: packet sizes",
        caption,
        chart,
    )
}

fn improved_in_each_trial(group: &Group) -> Option<Figure> {
    let values = group.observe(IMPROVED).values.into_iter();
    let points = values
        .zip(1..)
        .map(|(improved, trial)| Datum::new(f64::from(trial), improved));
    let level = |whose: &str, mean: f64, pen| {
        let label = format!("{whose} mean, {}", round(mean));
        Series::new(label, pen, Style::Level, [Datum::new(1.0, mean)])
    };
    let series = [
        Series::new("each trial", Pen::BACKGROUND, Style::Dots, points),
        level("our", group.mean(IMPROVED)?, Pen::nth(1)),
        level("the paper's", PAPERS_PLAYERS_IMPROVED, Pen::INK),
    ];

    let [x, y] =
        ["trial", "players improved"].map(|name| Axis::new(name, "").scaled(Scale::Linear));
    let chart = Chart::new(x, y, [Panel::new("", series)]);
    let title = "Figure 12: players improved, of 20";
    Figure::chart(
        "location-figure-12",
        title,
        "Under precedences 2 and 3.",
        chart,
    )
}
