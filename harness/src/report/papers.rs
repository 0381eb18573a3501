//! The two papers' claims and figures, beside ours.

use laglab_node::Mode;
use laglab_node::workload::Draw;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use super::chart::{Chart, Figure, INK, Series, Style, colour};
use super::figures::sweeps::{against_interval, against_key, overhead_parts};
use super::table::Table;
use crate::analysis::stats::Difference;
use crate::analysis::stats::TWO_SIDED_95;
use crate::analysis::{Group, Summary};
use crate::units::round;

pub const PLAYERS: &str = "generate.players";
/// The paper's figures are approximate, so ours reproduces one if it lies within this share of it.
const NEAR: f64 = 0.25;

pub struct Reproduction {
    pub claims: Table,
    pub more: Option<(&'static str, Table)>,
    pub figures: Vec<Figure>,
}

/// A claim that gives a number. `if_near` is what agreement with it would mean.
fn claim(
    what: &str,
    paper: f64,
    unit: &str,
    ours: Option<&Group>,
    metric: &str,
    if_near: &str,
    why: &str,
) -> Vec<String> {
    let verdict = match ours.and_then(|group| group.mean(metric)) {
        None => "not measured".into(),
        Some(mean) if (mean / paper - 1.0).abs() <= NEAR => if_near.into(),
        Some(mean) => format!("differs ({:+.0}%)", (mean / paper - 1.0) * 100.0),
    };
    vec![
        what.into(),
        format!("{paper}{unit}"),
        ours.map_or("-".into(), |group| group.show(metric) + unit),
        verdict,
        why.into(),
    ]
}

fn claims(rows: Vec<Vec<String>>) -> Table {
    Table::new(["claim", "paper", "ours (95%)", "verdict", "why"], rows)
}

fn at(summary: &Summary, interval_ms: f64) -> Option<&Group> {
    summary
        .combinations
        .iter()
        .find(|group| group.probe_interval_ms == Some(interval_ms))
}

fn interval_figures(
    summary: &Summary,
    numbers: [u32; 2],
    network: &str,
    paper: [&[(f64, f64)]; 2],
) -> Vec<Figure> {
    let contents = [
        (
            "convergence",
            "convergence (ms)",
            against_interval(summary, "convergence_ms"),
        ),
        ("payload overhead", "overhead (%)", overhead_parts(summary)),
    ];
    let figure = |(index, (what, unit, mut series)): (usize, (&str, &str, Vec<Series>))| {
        let number = numbers[index];
        series.push(Series::new(
            "the paper",
            INK,
            Style::Rings,
            paper[index].iter().copied(),
        ));
        let caption = "Means with 95% intervals. Rings are the values that the paper's text gives.";
        Figure::chart(
            format!("angel-figure-{number}"),
            format!("ANGEL's Figure {number}: {what}, {network}"),
            caption,
            Chart::new("probe interval (ms)", unit, series),
        )
    };
    contents.into_iter().enumerate().map(figure).collect()
}

pub fn wired(summary: &Summary) -> Reproduction {
    let quickest = at(summary, 100.0);
    let rows = vec![
        claim(
            "Convergence at a 100 ms interval",
            1000.0,
            " ms",
            quickest,
            "convergence_ms",
            "reproduced",
            "Five probes take 400 ms, the last echo 200 and its report up to 100, after a random start. The paper says \"approximately\", and does not say how long its master waits.",
        ),
        claim(
            "Highest overhead, as UDP payload",
            11.0,
            "%",
            quickest,
            "overhead_payload_pct",
            "reproduced",
            "Two-byte headers and probes are 4.2 points each. Our messages also carry their routes, and our master sends alive packets; the paper's prototype did neither.",
        ),
    ];
    Reproduction {
        claims: claims(rows),
        more: None,
        figures: interval_figures(
            summary,
            [7, 8],
            "wired",
            [&[(100.0, 1000.0)], &[(100.0, 11.0)]],
        ),
    }
}

pub fn wireless(summary: &Summary) -> Reproduction {
    let plain = summary
        .combinations
        .iter()
        .find(|group| group.mode == Some(Mode::P2p));
    let quickest = summary
        .combinations
        .iter()
        .filter_map(|group| group.probe_interval_ms.zip(group.mean("convergence_ms")))
        .min_by(|a, b| a.1.total_cmp(&b.1));
    let quickest_verdict = if quickest.is_some_and(|it| it.0 == 200.0) {
        "reproduced"
    } else {
        "differs"
    };
    let rows = vec![
        claim("Convergence at a 200 ms interval", 1000.0, " ms", at(summary, 200.0), "convergence_ms", "reproduced",
            "Five probes take 800 ms, and a lost one is waited for 400 ms more. The paper gives no time-out; its 1 s leaves room for almost none."),
        vec!["The interval that converges soonest".into(), "200 ms".into(), quickest.map_or("-".into(), |it| format!("{} ms", it.0)), quickest_verdict.into(),
            "On our links a shorter interval always fills a window sooner. The paper's radios may have lost more under quicker probing.".into()],
        claim("Overhead at 200 ms, as UDP payload", 10.0, "%", at(summary, 200.0), "overhead_payload_pct", "reproduced",
            "Reports to a master behind the weak link go round through the relay, which adds to control."),
        claim("Overhead at 800 ms, as UDP payload", 1.7, "%", at(summary, 800.0), "overhead_payload_pct", "reproduced",
            "A two-byte header on 48-byte messages is 4.2% by itself, and even one byte would be 2.1%."),
        claim("The weak pair's loss, plain", 40.0, "%", plain, "worst_pair_loss_pct", "calibrated", "The paper does not give its links; ours were set to this figure."),
        claim("The weak pair's loss with ANGEL", 5.0, "%", at(summary, 200.0), "worst_pair_loss_pct", "calibrated",
            "Two links of 2.5% were set to give this. What is reproduced is that ANGEL finds the relay."),
    ];
    Reproduction {
        claims: claims(rows),
        more: None,
        figures: interval_figures(
            summary,
            [10, 11],
            "wireless",
            [&[(200.0, 1000.0)], &[(200.0, 10.0), (800.0, 1.7)]],
        ),
    }
}

/// A claim without numbers: that the scheme moves a metric one way at every group size.
fn direction_claim(what: &str, sizes: &Summary, metric: &str, sign: f64, why: &str) -> Vec<String> {
    let of = |mode| {
        sizes
            .combinations
            .iter()
            .filter(move |group| group.mode == Some(mode))
    };
    let pairs = of(Mode::Server).zip(of(Mode::ServerLocation));
    let changes: Vec<_> = pairs
        .filter_map(|(plain, ours)| {
            Some((
                &plain.values[PLAYERS],
                Difference::between(&plain.observe(metric), &ours.observe(metric))?,
            ))
        })
        .collect();
    let holds = changes
        .iter()
        .filter(|(_, change)| change.value * sign > change.margin(TWO_SIDED_95))
        .count();
    let shown: Vec<_> = changes
        .iter()
        .map(|(size, change)| {
            format!(
                "{size}: {:+.1} ± {:.1}",
                change.value,
                change.margin(TWO_SIDED_95)
            )
        })
        .collect();
    let verdict = if holds == changes.len() && holds > 0 {
        "reproduced".into()
    } else {
        format!("differs (clear at {holds} of {} sizes)", changes.len())
    };
    vec![
        what.into(),
        "no numbers".into(),
        shown.join("; "),
        verdict,
        why.into(),
    ]
}

fn packet_sizes() -> Figure {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let draws: Vec<_> = (0..20_000).map(|_| Draw::new(&mut rng)).collect();
    let series = |(index, players): (usize, Option<usize>)| {
        let sizes: Vec<_> = draws
            .iter()
            .map(|draw| players.map_or(draw.client_size(), |count| draw.server_size(count)))
            .collect();
        let cdf = (0..=350).step_by(2).map(f64::from).map(|limit| {
            (
                limit,
                100.0 * sizes.iter().filter(|&&size| size <= limit).count() as f64
                    / sizes.len() as f64,
            )
        });
        Series::new(
            players.map_or("client".into(), |count| {
                format!("server, {count} neighbours")
            }),
            colour(index),
            Style::Line,
            cdf,
        )
    };
    let chart = Chart::new(
        "payload (bytes)",
        "share at or below (%)",
        [None, Some(5), Some(10), Some(15)]
            .into_iter()
            .enumerate()
            .map(series)
            .collect(),
    );
    Figure::chart(
        "location-figure-9",
        "Figure 9: packet sizes",
        "20,000 draws from the workload, before they are clamped to what a datagram holds.",
        chart,
    )
}

/// `sizes` sweeps the group's size in both modes, `twenty` repeats one group of 20, and each of `assumptions` varies one key.
pub fn location(sizes: &Summary, twenty: &Summary, assumptions: &[Summary]) -> Reproduction {
    const IMPROVED: &str = "players_improved_by_rules";
    let group = &twenty.combinations[0];
    let rows = vec![
        direction_claim(
            "The highest latency falls (change in ms, by group size)",
            sizes,
            "worst_pair_latency_p50_ms",
            -1.0,
            "Figure 3's algorithm. The slowest pairs share the same far players, whose few degrees soon run out.",
        ),
        direction_claim(
            "More players meet the limit (change, by group size)",
            sizes,
            "players_within_limit",
            1.0,
            "A player counts only if all of its pairs are within the limit, and a large group has more slow pairs than degrees.",
        ),
        claim(
            "Players improved by precedences 2 and 3, of 20",
            6.13,
            "",
            Some(group),
            IMPROVED,
            "reproduced",
            "It depends on the map, the limit, closeness and the field of view, none of which the paper gives; see how it moves below. Ours is a mean over time, as players move and turn.",
        ),
    ];
    let runs = group
        .observe(IMPROVED)
        .values
        .into_iter()
        .zip(1..)
        .map(|(improved, run)| (f64::from(run), improved));
    let level = |label: String, value: f64, tint| {
        Series::new(
            label,
            tint,
            Style::Line,
            [(1.0, value), (group.valid as f64, value)],
        )
    };
    let mean = group.mean(IMPROVED).unwrap_or_default();
    let each_run = vec![
        Series::new("each run", colour(4), Style::Dots, runs),
        level(format!("our mean, {}", round(mean)), mean, colour(1)),
        level("the paper's mean, 6.13".into(), 6.13, INK),
    ];
    let by_size = |number: u32, title: &str, summary: &Summary, metric| {
        let chart = Chart {
            x_label: "players".into(),
            ..against_key(summary, PLAYERS, metric)
        };
        Figure::chart(
            format!("location-figure-{number}"),
            format!("Figure {number}: {title}"),
            "Means with 95% intervals.",
            chart,
        )
    };
    let mut figures = vec![
        packet_sizes(),
        by_size(
            10,
            "the highest pair latency",
            sizes,
            "worst_pair_latency_p50_ms",
        ),
        by_size(
            11,
            "players within the limit",
            sizes,
            "players_within_limit",
        ),
        Figure::chart(
            "location-figure-12",
            "Figure 12: players improved, of 20",
            "Under precedences 2 and 3.",
            Chart::new("run", "players improved", each_run),
        ),
    ];
    figures.extend(
        assumptions
            .iter()
            .find(|it| it.combinations[0].values.contains_key(PLAYERS))
            .map(|it| by_size(13, "players improved, by group size", it, IMPROVED)),
    );
    let varied = assumptions
        .iter()
        .flat_map(|it| &it.combinations)
        .filter(|group| !group.values.contains_key(PLAYERS));
    let row = |name: String, group: &Group| {
        vec![
            name,
            group.show(IMPROVED),
            group.show("players_improved"),
            group.show("position_error_ms"),
        ]
    };
    let ours = "ours: virtually_close=250, field_of_view=90, physically_close=25ms, limit=100ms";
    let moved = [row(ours.into(), group)]
        .into_iter()
        .chain(varied.map(|it| {
            row(
                it.values
                    .iter()
                    .map(|(key, value)| format!("{}={value}", key.trim_start_matches("game.")))
                    .collect(),
                it,
            )
        }));
    let header = [
        "assumption",
        "improved by precedences 2 and 3",
        "improved by any link",
        "landmark error (ms)",
    ];
    Reproduction {
        claims: claims(rows),
        more: Some((
            "How the count of players improved moves with our assumptions",
            Table::new(header, moved),
        )),
        figures,
    }
}
