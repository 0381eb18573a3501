//! Everything that is drawn or tabled from stored results.

pub mod chart;
pub mod comparison;
pub mod figures;
mod means;
pub mod page;
pub mod papers;
pub mod table;
pub mod tables;
pub mod topology;
pub mod trend;

use std::path::Path;

use anyhow::{Context, Result};
use maud::{Markup, PreEscaped, html};

use self::chart::Figure;
use self::figures::Featured;
use self::table::Table;
use crate::analysis::{Summary, Verdict, intervals};
use crate::store::{Folder, Stored, write_file, write_tables};

/// A page shows this many rows of a table.
const MAX_ROWS: usize = 200;

/// The groups of metrics under "All figures".
const TABLES: [(&str, &[&str]); 6] = [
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
            "emulator_late_p50_ms",
            "emulator_late_p99_ms",
            "emulator_late_max_ms",
            "nodes_late_p50_ms",
            "nodes_late_p99_ms",
            "nodes_late_max_ms",
        ],
    ),
];

/// Saves figures on all cores, and returns their SVGs.
pub fn save_all(figures: &[&Figure], folder: &Path) -> Result<Vec<String>> {
    std::fs::create_dir_all(folder)
        .with_context(|| format!("cannot create {}", folder.display()))?;
    let share = figures
        .len()
        .div_ceil(std::thread::available_parallelism().map_or(1, usize::from))
        .max(1);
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

/// Writes the tables, the summary, the plots and `report.html` from a folder's trials.
pub fn write(
    folder: &Folder,
    trials: &[Stored],
    converge_within_ms: Option<f64>,
) -> Result<Summary> {
    let summary = Summary::of(&folder.manifest, trials, converge_within_ms);
    write_tables(folder, trials)?;
    means::write(folder, &summary)?;
    write_file(
        &folder.path.join("summary.json"),
        serde_json::to_vec_pretty(&summary)?,
    )?;
    let featured = figures::featured(folder, trials, &summary)?;
    let sections = figures::sections(folder, &summary, &featured);
    let svgs = save_all(
        &sections
            .iter()
            .flat_map(|section| &section.1)
            .collect::<Vec<_>>(),
        &folder.path.join("plots"),
    )?;
    let (manifest, mut svgs) = (&folder.manifest, svgs.iter());
    let problems = tables::problems(&summary, trials);
    let sum = |count: fn(&crate::analysis::Group) -> usize| {
        summary.combinations.iter().map(count).sum::<usize>()
    };
    let own: Vec<_> = summary
        .users_metrics()
        .into_iter()
        .flat_map(|name| {
            [
                name.to_owned(),
                format!("{name}_p50"),
                format!("{name}_p99"),
            ]
        })
        .collect();
    let body = html! {
        p.quiet { (manifest.scenario["description"].as_str().unwrap_or_default()) }
        p.finding { (summary.finding) }
        @if summary.verdict != Verdict::Pass || sum(|it| it.valid) < sum(|it| it.planned) || sum(|it| it.invalid) > 0 {
            p.finding.warning {
                (sum(|it| it.valid)) " of " (sum(|it| it.planned)) " trials are valid. " (sum(|it| it.invalid)) " attempts were invalid and "
                (sum(|it| it.failed)) " failed; they are listed under Trust and are in no average. "
                (summary.expectations.iter().filter(|it| it.verdict != Verdict::Pass).count()) " expectations are not met."
            }
        }
        (tables::headline(&summary).cut(MAX_ROWS, "summary.json").html())
        p.quiet { "Means over valid trials, ± the 95% interval." @if summary.combinations[0].mode.is_some() { " Latency is one way, game to game." } }
        @if let Some(limit) = converge_within_ms { p { (intervals::advice(&summary.probe_intervals, limit)) } }
        (titled("Expectations", tables::expectations(&summary), "summary.json"))
        @for (title, figures) in sections.iter().filter(|section| !section.1.is_empty()) {
            h2 { (title) }
            (page::gallery(figures.iter().zip(svgs.by_ref())))
            @if *title == sections[0].0 { (titled("The pairs with the most to gain, in the first trial", tables::paths(&featured), "pairs.csv")) }
        }
        (replay(&featured))
        h2 { "All figures" }
        (titled("The programs' metrics", tables::labelled(&summary, &own.iter().map(String::as_str).collect::<Vec<_>>()), "summary.json"))
        @for (title, names) in TABLES { (titled(title, tables::labelled(&summary, names), "summary.json")) }
        @for it in &featured {
            details open[featured.len() == 1] {
                summary { "The first trial" @if summary.combinations.len() > 1 { " of " (it.group.label) } }
                @if !it.pairs.by_host.is_empty() { (tables::by_host(&summary, it).cut(MAX_ROWS, "hosts.csv").html()) br; }
                (tables::links(it).html())
            }
        }
        h2 { "Trust" }
        p {
            "A trial is invalid if a packet was dropped that the scenario did not ask for, or if the emulator or the nodes ran later than "
            (manifest.scenario["tolerance"].as_str().unwrap_or("2ms")) " at the 99th percentile, a quarter of that at the median, or 50 times that at worst."
        }
        (titled("Packets, over all trials", tables::packets(trials), ""))
        (titled("Failed and invalid trials, and notes", problems, "trials.csv"))
        p.quiet { "laglab " (manifest.laglab) ", the " (manifest.backend) " back end, Linux " (manifest.kernel) ", " (manifest.created) }
        details { summary { "Scenario" } pre { (serde_yaml::to_string(&manifest.scenario)?) } }
    };
    write_file(
        &folder.path.join("report.html"),
        page::page(&manifest.name, body),
    )?;
    Ok(summary)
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
        let server = (0..it.pairs.hosts.len())
            .find(|host| !played(host) && it.group.mode.is_some_and(|mode| mode.has_server()));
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
