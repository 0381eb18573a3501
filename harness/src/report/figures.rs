//! Chooses a run's figures and fills them with its data.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;

use super::chart::{Chart, Colour, FAINT, Figure, INK, Series, Style, colour, colour_of};
use super::topology::{self, Edge};
use crate::address::slug;
use crate::analysis::{Group, Summary};
use crate::metrics;
use crate::outcome::{Detail, PairRow, PairTable, Step, shortfall_pct};
use crate::samples::Samples;
use crate::store::{Folder, Stored};
use crate::units::{Rate, Share, Span, millis};

/// Distributions and time series show this many combinations, pooling this many trials of each.
const FEATURED: usize = 6;
const POOLED: usize = 30;
const MAX_SERIES: usize = 8;
const MAX_OWN_METRICS: usize = 12;
const BINS: usize = 40;

/// A combination that is shown in detail: each mode's first, or without a game the first few.
pub struct Featured<'a> {
    pub group: &'a Group,
    pub colour: Colour,
    /// Its first valid trial's.
    pub pairs: PairTable,
    pub details: Vec<Detail>,
}

pub fn featured<'a>(folder: &Folder, trials: &[Stored], summary: &'a Summary) -> Result<Vec<Featured<'a>>> {
    let mut groups: Vec<_> = summary.combinations.iter().filter(|group| group.valid > 0).collect();
    groups.dedup_by(|a, b| a.mode.is_some() && a.mode == b.mode);
    let feature = |(index, group): (usize, &'a Group)| {
        let own: Vec<_> = trials
            .iter()
            .filter(|stored| stored.combination == group.index && stored.figures.is_valid())
            .take(POOLED)
            .collect();
        let details = own.iter().map(|stored| folder.detail(stored)).collect::<Result<_>>()?;
        Ok(Featured { group, colour: colour_of(group.mode, index), pairs: folder.pairs(own[0])?, details })
    };
    groups.into_iter().take(FEATURED).enumerate().map(feature).collect()
}

pub type Section = (&'static str, Vec<Figure>);

pub fn sections(folder: &Folder, summary: &Summary, featured: &[Featured]) -> Vec<Section> {
    let has_game = summary.combinations.iter().any(|group| group.mode.is_some());
    let of_game = |figures: fn(&[Featured]) -> Vec<Figure>| {
        if has_game && !featured.is_empty() { figures(featured) } else { Vec::new() }
    };
    let sweeps = folder.manifest.sweep.iter().take(4).flat_map(|setting| sweep(summary, &setting.key));
    let plan = featured.first().and_then(|it| {
        Some(topology::floor_plan(&it.pairs.hosts, it.details[0].radio.as_ref()?, it.details[0].seconds))
    });
    vec![
        ("Network and paths", plan.into_iter().chain(of_game(paths)).collect()),
        ("Over time", of_game(over_time)),
        ("Latency", of_game(latency)),
        ("Probe interval", probe_interval(summary)),
        ("Sweeps", sweeps.collect()),
        ("The programs' metrics", own_metrics(summary, featured)),
        (
            "Throughput",
            throughput(featured.first().filter(|_| folder.manifest.scenario.get("programs").is_some()))
                .into_iter()
                .collect(),
        ),
    ]
}

/// Picks a pair's relays and their latency.
type PathOf = fn(&PairRow) -> (Option<&Vec<usize>>, Option<f64>);

fn paths(featured: &[Featured]) -> Vec<Figure> {
    let rows = featured.iter().flat_map(|it| &it.pairs.rows);
    let darkest = rows.filter_map(|row| row.latency_p50_ms).fold(1.0, f64::max);
    let draw = |name: String, title: String, table: &PairTable, tint, path: PathOf| {
        let edge = |row: &PairRow| {
            let (direct, (via, latency_ms)) = (row.direct.as_ref().map(|way| (way.delay_ms, way.loss_pct)), path(row));
            Edge { from: row.from, to: row.to, direct, via: via.cloned().unwrap_or_default(), latency_ms }
        };
        topology::network(name, title, &table.hosts, &table.rows.iter().map(edge).collect::<Vec<_>>(), tint, darkest)
    };
    let achieved = featured.iter().map(|it| {
        let name = format!("paths-{}", it.group.mode.map_or("", |mode| mode.name()));
        draw(name, format!("Final paths: {}", it.group.label), &it.pairs, it.colour, |row| {
            (row.final_via.as_ref(), row.latency_p50_ms)
        })
    });
    let best = draw("paths-best".into(), "Best possible paths at time zero".into(), &featured[0].pairs, INK, |row| {
        (row.best.as_ref().map(|way| &way.via), row.best.as_ref().map(|way| way.delay_ms))
    });
    achieved.chain([best]).collect()
}

fn over_time(featured: &[Featured]) -> Vec<Figure> {
    let seconds = featured.iter().map(|it| it.details[0].seconds).fold(0.0, f64::max);
    let figure =
        |name: &str, title: &str, unit: &str, steps: fn(&Detail) -> &[Step], value: fn(Step) -> Option<f64>| {
            let series = |it: &Featured| {
                let mut pooled = Vec::new();
                it.details.iter().for_each(|detail| Step::pool(&mut pooled, steps(detail)));
                let points = pooled.into_iter().zip(0..).map(|(step, index)| {
                    ((f64::from(index) + 0.5) * it.details[0].step, value(step).unwrap_or(f64::NAN))
                });
                Series::new(&it.group.label, it.colour, Style::Line, points.filter(|point| point.0 <= seconds))
            };
            let mut chart = Chart {
                x_range: Some((0.0, seconds)),
                ..Chart::new("time sent (s)", unit, featured.iter().map(series).collect())
            };
            for it in featured {
                let mut times: Vec<_> = it.details[0].route_changes.iter().map(|change| change.at_ms / 1e3).collect();
                times.dedup_by(|a, b| *a - *b < seconds / 150.0);
                chart.marks.extend(times.into_iter().map(|time| (time, it.colour)));
            }
            let harm = featured.iter().find_map(|it| it.details[0].harmed_at_ms);
            chart.marks.extend(harm.map(|ms| (ms / 1e3, INK)));
            let recovery = harm.map_or(
            "",
            |_| " The black one is when a path in use was first harmed; recovery runs from there to the route changes.",
        );
            Figure::chart(
                name,
                title,
                format!("Pooled over trials. Upright lines are the first trial's route changes.{recovery}"),
                chart,
            )
        };
    let latency = |step: Step| (step.delivered > 0).then(|| f64::from(step.latency_sum_ms) / f64::from(step.delivered));
    let loss = |step: Step| shortfall_pct(step.sent.into(), step.delivered.into());
    vec![
        figure(
            "latency-over-time",
            "The worst pair's latency over time",
            "mean latency (ms)",
            |it| &it.worst_steps,
            latency,
        ),
        figure("loss-over-time", "The worst pair's loss over time", "loss (%)", |it| &it.worst_steps, loss),
        figure(
            "latency-over-time-all",
            "All pairs' latency over time",
            "mean latency (ms)",
            |it| &it.all_steps,
            latency,
        ),
        figure("loss-over-time-all", "All pairs' loss over time", "loss (%)", |it| &it.all_steps, loss),
    ]
}

/// A histogram and a CDF of the same samples.
fn distributions(
    name: &str,
    title: &str,
    unit: &str,
    featured: &[Featured],
    pick: impl Fn(&Detail) -> Option<&Samples>,
) -> Vec<Figure> {
    let pool = |it: &Featured| {
        it.details.iter().filter_map(&pick).fold(Samples::default(), |mut pool, samples| {
            pool.merge(samples);
            pool
        })
    };
    let pools: Vec<_> = featured.iter().map(|it| (it, pool(it))).filter(|(_, pool)| pool.count() > 0).collect();
    let Some(high) = pools.iter().filter_map(|(_, pool)| pool.quantile(0.99)).reduce(f64::max) else {
        return Vec::new();
    };
    let least = pools.iter().filter_map(|(_, pool)| pool.quantile(0.0)).fold(high, f64::min);
    let start = if least > high * 0.6 && least < high { least } else { least.min(0.0) };
    // Round widths, with bins centred on their multiples, so that a round value stands where it should.
    let rough = if high > start { (high - start) / (BINS - 2) as f64 } else { 1.0 };
    let widths = [1.0, 2.0, 2.5, 4.0, 5.0, 10.0].map(|step| step * 10_f64.powf(rough.log10().floor()));
    let width = widths.into_iter().find(|&width| width >= rough).unwrap_or(rough);
    let low = ((start / width).round() - 0.5) * width;
    let count = (((high - low) / width) as usize + 2).min(BINS);
    let x_range = Some((low, low + width * count as f64));
    let (mut bars, mut curves) = (Vec::new(), Vec::new());
    for (it, pool) in &pools {
        let (mut bins, mut curve, mut below) = (vec![0.0; count + 1], vec![(low, 0.0)], 0.0);
        let (total, edge) = (pool.count() as f64, low + width * count as f64);
        for (value, samples) in pool.iter() {
            let share = 100.0 * samples as f64 / total;
            bins[(((value - low) / width) as usize).min(count - 1)] += share;
            if value > edge {
                continue;
            }
            // Points closer than a pixel add only weight.
            if curve.last().is_some_and(|last| value - last.0 > width / 12.0 || below + share - last.1 > 0.4) {
                curve.extend([(value, below), (value, below + share)]);
            }
            below += share;
        }
        curve.push((edge, below));
        bars.push(Series::new(
            &it.group.label,
            it.colour,
            Style::Bars,
            bins.into_iter().zip(0..).map(|(share, bin)| (low + width * f64::from(bin), share)),
        ));
        curves.push(Series::new(&it.group.label, it.colour, Style::Line, curve));
    }
    let caption = "Pooled over trials. The last bin holds all beyond it.";
    vec![
        Figure::chart(
            format!("{name}-histogram"),
            format!("{title}: histogram"),
            caption,
            Chart { x_range, ..Chart::new(unit, "share of samples (%)", bars) },
        ),
        Figure::chart(
            format!("{name}-cdf"),
            format!("{title}: CDF"),
            "Pooled over trials.",
            Chart { x_range, ..Chart::new(unit, "share at or below (%)", curves) },
        ),
    ]
}

fn latency(featured: &[Featured]) -> Vec<Figure> {
    let mut figures =
        distributions("worst-pair-latency", "The worst pair's latency", "one-way latency (ms)", featured, |it| {
            Some(&it.worst_latency_ms)
        });
    figures.extend(distributions("latency", "All pairs' latency", "one-way latency (ms)", featured, |it| {
        Some(&it.latency_ms)
    }));
    figures
}

/// A metric against one key, with a line for each combination of the others.
pub fn against(summary: &Summary, key: &str, metric: &str, x_of: impl Fn(&Group) -> Option<f64>) -> Vec<Series> {
    let mut lines = Vec::<(String, &Group, Vec<_>)>::new();
    for (group, point) in summary
        .combinations
        .iter()
        .filter_map(|group| Some((group, x_of(group).zip(group.metrics.get(metric).copied())?)))
    {
        let label = group.combination.label_without(key);
        match lines.iter().position(|line| line.0 == label) {
            Some(line) => lines[line].2.push(point),
            None if lines.len() < MAX_SERIES => lines.push((label, group, vec![point])),
            None => {}
        }
    }
    let by_mode =
        lines.iter().enumerate().all(|(index, line)| lines[..index].iter().all(|other| other.1.mode != line.1.mode));
    let series = |(index, (label, group, points)): (usize, (String, &Group, _))| {
        let label = if group.mode.is_none() && group.values.len() <= 1 { String::new() } else { label };
        Series::estimates(label, if by_mode { colour_of(group.mode, index) } else { colour(index) }, points)
    };
    lines.into_iter().enumerate().map(series).collect()
}

pub fn against_interval(summary: &Summary, metric: &str) -> Vec<Series> {
    against(summary, "probe_interval", metric, |group| group.probe_interval_ms)
}

/// The first family's overhead, whole and in its parts.
pub fn overhead_parts(summary: &Summary) -> Vec<Series> {
    let parts = [
        "overhead_payload_pct",
        "overhead_probes_pct",
        "overhead_headers_pct",
        "overhead_relaying_pct",
        "overhead_control_pct",
    ];
    let series = |(index, part): (usize, &str)| {
        let label = if index == 0 { "all payload" } else { metrics::label(part) }.into();
        Some(Series {
            label,
            colour: colour([1, 0, 2, 3, 5][index]),
            ..against_interval(summary, part).into_iter().next()?
        })
    };
    parts.into_iter().enumerate().filter_map(series).collect()
}

fn probe_interval(summary: &Summary) -> Vec<Figure> {
    if summary.combinations.iter().all(|group| group.probe_interval_ms.is_none() || group.valid == 0) {
        return Vec::new();
    }
    let chart = |y_label: &str, series| Chart::new("probe interval (ms)", y_label, series);
    let caption = "Means over trials, with 95% intervals.";
    let mut figures = vec![
        Figure::chart(
            "convergence",
            "Convergence against probe interval",
            "Trials that never converged are counted in the table, and are not in these means.",
            chart("convergence (ms)", against_interval(summary, "convergence_ms")),
        ),
        Figure::chart(
            "overhead",
            "Payload overhead against probe interval",
            caption,
            chart("overhead (%)", overhead_parts(summary)),
        ),
        Figure::chart(
            "overhead-wire",
            "Wire overhead against probe interval",
            "With IP and UDP headers.",
            chart("overhead (%)", against_interval(summary, "overhead_wire_pct")),
        ),
    ];
    let choices = &summary.probe_intervals[..summary.probe_intervals.len().min(40)];
    if choices.len() > 1 {
        let points = |best| {
            choices
                .iter()
                .filter(move |it| it.best_trade_off == best)
                .map(|it| (it.overhead_wire_pct.mean, it.convergence_ms))
        };
        let chosen = choices
            .iter()
            .filter(|it| it.cheapest_within_limit)
            .map(|it| (it.overhead_wire_pct.mean, it.convergence_ms.mean));
        let mut series =
            vec![Series { style: Style::Dots, ..Series::estimates("best trade-offs", colour(1), points(true)) }];
        series.extend([
            Series { style: Style::Dots, ..Series::estimates("others", FAINT, points(false)) },
            Series::new("cheapest within the limit", colour(0), Style::Rings, chosen),
        ]);
        series.retain(|series| !series.points.is_empty());
        let notes = choices
            .iter()
            .map(|it| (it.overhead_wire_pct.mean, it.convergence_ms.mean, format!("{} ms", it.probe_interval_ms)))
            .collect();
        let caption = "A best trade-off is one that no other interval beats on both.";
        figures.push(Figure::chart(
            "trade-off",
            "Convergence against overhead",
            caption,
            Chart { notes, ..Chart::new("wire overhead (%)", "convergence (ms)", series) },
        ));
    }
    figures.retain(has_data);
    figures
}

fn has_data(figure: &Figure) -> bool {
    !matches!(&figure.content, super::chart::Content::Chart(chart) if chart.series.is_empty())
}

/// Swept values as numbers in one unit, if they all are.
fn numbers(values: &[&String]) -> Option<(Vec<f64>, &'static str)> {
    type Reader = fn(Value) -> Option<f64>;
    let readers: [(Reader, &str); 4] = [
        (|value| value.as_str()?.parse().ok().filter(|number: &f64| number.is_finite()), ""),
        (|value| Span::try_from(value).ok().map(|span| millis(span.0)), " (ms)"),
        (|value| Share::try_from(value).ok().map(|share| share.0 * 100.0), " (%)"),
        (|value| Rate::try_from(value).ok()?.0.map(|bits| bits / 1e6), " (Mbit/s)"),
    ];
    readers.into_iter().find_map(|(read, unit)| {
        Some((values.iter().map(|value| read(value.as_str().into())).collect::<Option<_>>()?, unit))
    })
}

pub fn against_key(summary: &Summary, key: &str, metric: &str) -> Chart {
    let mut seen = std::collections::BTreeSet::new();
    let values: Vec<_> = summary
        .combinations
        .iter()
        .filter_map(|group| group.values.get(key))
        .filter(|&value| seen.insert(value))
        .collect();
    let (places, unit, categories) = match numbers(&values) {
        Some((numbers, unit)) => (numbers, unit, Vec::new()),
        None => (
            (0..values.len()).map(|place| place as f64).collect(),
            "",
            values.iter().map(|&value| value.clone()).collect(),
        ),
    };
    let x_of: BTreeMap<_, _> = values.into_iter().zip(places).collect();
    let series = against(summary, key, metric, |group| x_of.get(group.values.get(key)?).copied());
    Chart { categories, ..Chart::new(format!("{key}{unit}"), metrics::label(metric), series) }
}

fn sweep(summary: &Summary, key: &str) -> Vec<Figure> {
    let ours = [
        "worst_pair_latency_p50_ms",
        "worst_pair_late_pct",
        "latency_mean_ms",
        "settled_ms",
        "overhead_wire_pct",
        "players_improved",
    ];
    let mut wanted: Vec<_> = summary.users_metrics().into_iter().take(MAX_OWN_METRICS).collect();
    wanted.extend(ours.into_iter().filter(|_| summary.combinations[0].mode.is_some()));
    let figure = |(index, metric): (usize, &str)| {
        let (name, title) =
            (format!("sweep-{}-{}-{}", slug(key), index + 1, slug(metric)), format!("{metric} against {key}"));
        Figure::chart(name, title, "Means over trials, with 95% intervals.", against_key(summary, key, metric))
    };
    wanted.into_iter().enumerate().map(figure).filter(has_data).collect()
}

fn own_metrics(summary: &Summary, featured: &[Featured]) -> Vec<Figure> {
    let figures = |(index, metric): (usize, &str)| {
        distributions(&format!("metric-{}-{}", index + 1, slug(metric)), metric, metric, featured, |it| {
            it.reported.get(metric)
        })
    };
    summary.users_metrics().into_iter().take(MAX_OWN_METRICS).enumerate().flat_map(figures).collect()
}

fn throughput(featured: Option<&Featured>) -> Option<Figure> {
    let detail = &featured?.details[0];
    let mut links: Vec<_> = detail.links.iter().filter(|(_, usage)| !usage.bytes_by_step.is_empty()).collect();
    links.sort_by_key(|(_, usage)| std::cmp::Reverse(usage.bytes));
    let series = |(index, (name, usage)): (usize, &(String, crate::network::Usage))| {
        let rates = usage
            .bytes_by_step
            .iter()
            .zip(0..)
            .map(|(&bytes, step)| ((f64::from(step) + 0.5) * detail.step, bytes as f64 * 8e-6 / detail.step));
        Series::new(
            name,
            colour(index),
            Style::Line,
            rates.filter(|point| point.0 + detail.step / 2.0 <= detail.seconds),
        )
    };
    let chart = Chart::new(
        "time (s)",
        "IP throughput (Mbit/s)",
        links.into_iter().take(FEATURED).enumerate().map(series).collect(),
    );
    Some(Figure::chart("throughput", "Throughput of the busiest links", "The first trial.", chart)).filter(has_data)
}
