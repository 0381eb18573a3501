//! Everything that is drawn or tabled from stored results.

pub mod chart;
pub mod comparison;
pub mod figures;

pub mod map;
pub mod matrix;
pub mod network;
pub mod page;
pub mod papers;
pub mod problems;
mod summaries;
pub mod table;
pub mod tables;
pub mod topology;
pub mod trend;

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use maud::{Markup, PreEscaped, html};

use self::chart::Figure;
use self::figures::Featured;
use self::table::Table;
use crate::analysis::series::Statistic;
use crate::analysis::{Column, Group, Summary, Verdict, intervals};
use crate::metrics;
use crate::store::{Folder, Manifest, Stored, write_file, write_tables};
use crate::units::{counted, show_span, text_of};

/// A page shows this many rows of a table.
const MAX_ROWS: usize = 200;
const MAX_DOUBTS: usize = 5;

/// The groups of metrics under "All figures".
const TABLES: [(&str, &[&str]); 7] = [
    (
        "Latency and loss",
        &[
            "latency_mean_ms",
            "latency_p50_ms",
            "latency_p99_ms",
            "loss_pct",
            "late_pct",
            "worst_pair_late_pct",
            "view_error",
        ],
    ),
    (
        "Paths",
        &[
            "convergence_ms",
            "switch_ms",
            "settled_ms",
            "recovery_ms",
            "unmended_ms",
            "route_changes",
            "pair_latency_mean_ms",
            "best_pair_latency_mean_ms",
        ],
    ),
    (
        "Payload overhead in parts (%)",
        &[
            "overhead_payload_pct",
            "overhead_headers_pct",
            "overhead_probes_pct",
            "overhead_control_pct",
            "overhead_relaying_pct",
            "overhead_auth_pct",
        ],
    ),
    (
        "Direct links beside the server",
        &[
            "pairs_within_limit",
            "players_within_limit",
            "direct_links",
            "pairs_brought_under",
            "pairs_made_worse",
            "players_improved",
            "position_error_ms",
        ],
    ),
    (
        "Load",
        &[
            "server_packets",
            "server_bytes",
            "upload_mean_kbit",
            "upload_max_kbit",
        ],
    ),
    (
        "Lateness",
        &[
            "emulator_late_mean_ms",
            "emulator_late_p50_ms",
            "emulator_late_p99_ms",
            "emulator_late_max_ms",
            "nodes_late_mean_ms",
            "nodes_late_p50_ms",
            "nodes_late_p99_ms",
            "nodes_late_max_ms",
        ],
    ),
    (
        "Stalls and waiting, of the worst host",
        &[
            "machine_stalled_ms",
            "programs_waited_own_pct",
            "programs_waited_others_pct",
        ],
    ),
];

/// Saves figures on all cores, and returns their SVGs.
pub fn save_all(figures: &[&Figure], folder: &Path) -> Result<Vec<String>> {
    std::fs::create_dir_all(folder)
        .with_context(|| format!("cannot create {}", folder.display()))?;
    let share = figures.len().div_ceil(crate::sys::cores()).max(1);
    std::thread::scope(|scope| {
        let workers: Vec<_> = figures
            .chunks(share)
            .map(|chunk| {
                scope.spawn(move || chunk.iter().map(|it| it.save(folder)).collect::<Vec<_>>())
            })
            .collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().expect("drawing does not panic"))
            .collect()
    })
}

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub converge_within_ms: Option<f64>,
    /// The one that the trials have been judged again by.
    pub tolerance: Option<Duration>,
}

/// Writes the tables, the summary, the plots and `report.html` from a folder's trials.
pub fn write(folder: &Folder, trials: &[Stored], options: Options) -> Result<Summary> {
    let manifest = &folder.manifest;
    let summary = Summary::of(manifest, trials, options.converge_within_ms);

    folder.check_still_ours()?;
    write_tables(folder, trials)?;
    summaries::write(folder, &summary)?;
    write_file(
        &folder.path.join("summary.json"),
        serde_json::to_vec_pretty(&summary)?,
    )?;

    let featured = figures::featured(folder, trials, &summary)?;
    let body = html! {
        (overview(manifest, &summary, options))
        (plots(folder, &summary, &featured)?)
        (replay(&featured))
        (all_figures(manifest, &summary, &featured))
        (trust(manifest, &summary, trials, options))
        details { summary { "Scenario" } pre { (serde_yaml::to_string(&manifest.scenario)?) } }
    };
    write_file(
        &folder.path.join("report.html"),
        page::page(&manifest.name, body),
    )?;
    Ok(summary)
}

fn overview(manifest: &Manifest, summary: &Summary, options: Options) -> Markup {
    let total = |count: fn(&Group) -> usize| summary.combinations.iter().map(count).sum::<usize>();
    let (invalid, failed) = (total(|it| it.invalid), total(|it| it.failed));
    let broken = summary
        .expectations
        .iter()
        .filter(|it| it.verdict == Verdict::Fail)
        .count();

    let mut warnings = Vec::new();
    if invalid + failed > 0 {
        warnings.push(format!(
            "{} and {} are listed under Trust, and are in no average.",
            counted(invalid, "invalid attempt"),
            counted(failed, "failure")
        ));
    }
    if broken > 0 {
        warnings.push(format!(
            "The run breaks {}.",
            counted(broken, "expectation")
        ));
    }
    warnings.extend(
        summary
            .doubts
            .iter()
            .take(MAX_DOUBTS)
            .map(|doubt| format!("Inconclusive: {doubt}.")),
    );

    html! {
        p.quiet { (manifest.scenario["description"].as_str().unwrap_or_default()) }
        p.finding { (summary.finding) }
        @if !warnings.is_empty() { p.finding.warning { (warnings.join(" ")) } }
        (matrix::html(&matrix::all(manifest, summary)))
        (tables::headline(manifest, summary).cut(MAX_ROWS, "summary.json").html())
        p.quiet {
            "Means over valid trials, ± the 95% interval."
            @if summary.combinations[0].mode.is_some() { " Latency is one way, game to game." }
            @for caveat in &summary.caveats { " " (caveat) }
        }
        @if let Some(limit) = options.converge_within_ms { p { (intervals::advice(&summary.probe_intervals, limit)) } }
        @if let Some(found) = &summary.comparison {
            h3 { (comparison::conclusion(found)) }
            (comparison::table(found).cut(MAX_ROWS, "summary.json").html())
        }
        (titled("Flows", network::flows(summary), "flow-summary.csv"))
        (titled("Bottlenecks", network::bottlenecks(summary), "link-summary.csv"))
        (titled("The air", tables::labelled(summary, &metrics::OF_RADIO), "summary.csv"))
        (titled("Host by host", tables::headline_by_host(manifest, summary), "host-summary.csv"))
        (titled("Expectations", tables::expectations(summary), "summary.json"))
    }
}

/// Also saves each as a file.
fn plots(folder: &Folder, summary: &Summary, featured: &[Featured]) -> Result<Markup> {
    let sections = figures::sections(folder, summary, featured);
    let all: Vec<_> = sections.iter().flat_map(|(_, figures)| figures).collect();
    let svgs = save_all(&all, &folder.path.join("plots"))?;
    let mut svgs = svgs.iter();

    Ok(html! {
        @for (title, figures) in sections.iter().filter(|(_, figures)| !figures.is_empty()) {
            h2 { (title) }
            (page::gallery(figures.iter().zip(svgs.by_ref())))
            @if *title == figures::PATHS_SECTION {
                (titled("The pairs with the most to gain, in the first trial", tables::paths(featured), "pairs.csv"))
            }
        }
    })
}

fn all_figures(manifest: &Manifest, summary: &Summary, featured: &[Featured]) -> Markup {
    let statistics = [
        Statistic::Mean,
        Statistic::Median,
        Statistic::HighTail,
        Statistic::Samples,
    ];
    let columns = summary
        .users_metrics()
        .into_iter()
        .flat_map(|metric| statistics.map(|statistic| Column { metric, statistic }.name()));
    let mut seen = BTreeSet::new();
    let columns: Vec<_> = columns.filter(|name| seen.insert(name.clone())).collect();
    let columns: Vec<_> = columns.iter().map(String::as_str).collect();

    html! {
        h2 { "All figures" }
        (titled("The programs' metrics, over all hosts", tables::labelled(summary, &columns), "summary.json"))
        (titled("The programs' metrics, host by host", tables::by_host(manifest, summary, &columns), "host-summary.csv"))
        (titled("Stations on the air", network::stations(summary), "link-summary.csv"))
        @for (title, names) in TABLES { (titled(title, tables::labelled(summary, names), "summary.json")) }
        @for it in featured {
            details open[featured.len() == 1] {
                summary { "The links in the first trial" @if summary.combinations.len() > 1 { " of " (it.group.label) } }
                (network::links_of_first_trial(it).cut(MAX_ROWS, "links.csv").html())
            }
        }
    }
}

fn trust(manifest: &Manifest, summary: &Summary, trials: &[Stored], options: Options) -> Markup {
    let given = manifest.scenario.get("tolerance").map(text_of);
    let of_format_1 = (manifest.format == 1).then(|| "2ms".into());
    let tolerance = options.tolerance.map(show_span).or(given).or(of_format_1);

    html! {
        h2 { "Trust" }
        p {
            "A trial is invalid if a packet was dropped that the scenario did not ask for, or if the machine kept bad time: "
            @if let Some(tolerance) = tolerance {
                "the emulator or the nodes ran later than " (tolerance) " at the 99th percentile, a quarter of that at the median, or 50 times that at worst."
            } @else {
                "lateness, stalls or other work took enough to move a mean."
            }
            @if options.tolerance.is_some() { " These trials were judged again by that tolerance, after the run." }
        }
        @if !manifest.notes.is_empty() {
            h3 { "Notes on the scenario" }
            ul { @for note in &manifest.notes { li { (note) } } }
        }
        (titled("Packets, over all trials", tables::packets(trials), ""))
        (titled("Failed and invalid trials, and notes", problems::table(&problems::of(summary, trials)), "trials.csv"))
        p.quiet {
            "laglab " (manifest.laglab) ", the " (manifest.backend) " back end, Linux " (manifest.kernel) ", " (manifest.created)
        }
    }
}

/// Nothing, for a table without figures.
fn titled(title: &str, table: Table, rest_is_in: &str) -> Markup {
    html! { @if table.header.len() > 2 && !table.rows.is_empty() { h3 { (title) } (table.cut(MAX_ROWS, rest_is_in).html()) } }
}

fn replay(featured: &[Featured]) -> Markup {
    let panel = |it: &Featured| {
        let detail = &it.details[0];
        let replay = detail.replay.as_ref()?;
        let changes: Vec<_> = detail
            .route_changes
            .iter()
            .filter(|change| change.to == replay.observer)
            .collect();
        let played = |host: &usize| it.pairs.rows.iter().any(|row| row.from == *host);
        let has_server = it.group.mode.is_some_and(|mode| mode.has_server());
        let server = replay
            .server
            .or_else(|| (0..it.pairs.hosts.len()).find(|host| has_server && !played(host)));
        let data = serde_json::json!({
            "hosts": it.pairs.hosts, "observer": replay.observer, "players": replay.players, "frames": replay.frames, "changes": changes, "server": server,
        });
        Some(
            html! { figure { canvas width="720" height="720" data-replay=(data.to_string()) {} figcaption { (it.group.label) } } },
        )
    };
    let panels: Vec<_> = featured.iter().filter_map(panel).collect();
    html! {
        @if !panels.is_empty() {
            h2 { "Replay" }
            p.quiet { "The first trial through one player's eyes. A dot is where a character is, a ring is where the viewer draws it, and a thick line is a path through a relay." }
            div #replay {
                div.controls { button { "Play" } input type="range" min="0" value="0" step="100" aria-label="time"; output {} }
                div.gallery { @for panel in panels { (panel) } }
            }
            script { (PreEscaped(include_str!("replay.js"))) }
        }
    }
}
