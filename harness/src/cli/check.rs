//! `laglab check`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use indicatif::HumanDuration;

use super::CampaignArgs;
use crate::address;
use crate::analysis::stats::round;
use crate::campaign::{Budget, Plan};
use crate::console::say;
use crate::network::{Aqm, Capacity, FULL_MTU, JitterShape, Link};
use crate::report::chart::INK;
use crate::report::table::Table;
use crate::report::topology::{self, Edge};
use crate::scenario::describe_event;
use crate::store::write_file;
use crate::trial::Trial;
use crate::units::{counted, millis, short, show_rate, show_span, text_of};

const SHOWN_LINKS: usize = 60;
/// The heat map in the terminal has at most this many cells a side.
const CELLS: usize = 36;

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    campaign: CampaignArgs,
    /// Also draw the topology into this SVG file
    #[arg(long, value_name = "FILE")]
    draw: Option<PathBuf>,
}

fn first_trial(plan: &Plan) -> Result<Trial> {
    plan.scenario(0)?
        .trial(None, plan.manifest.combinations[0].seeds[0])
}

/// What a user should know before reading any figure.
pub fn notes(plan: &Plan) -> Result<Vec<String>> {
    let trial = first_trial(plan)?;
    let mut notes = plan.notes.clone();

    if let Some((filled, open)) = plan
        .scenario(0)?
        .matrix()
        .map(|matrix| matrix.missing())
        .filter(|&missing| missing != (0, 0))
    {
        notes.push(format!("{} cells of the matrix are missing or zero: {filled} take the other direction's value, and {open} are left without a link", filled + open));
    }
    for (metric, expected) in &plan.manifest.combinations[0].expect {
        let is_run = |name: &String| {
            plan.manifest
                .combinations
                .iter()
                .any(|it| it.mode.is_some_and(|mode| mode.name() == name))
        };
        if expected
            .modes
            .as_ref()
            .is_some_and(|modes| !modes.iter().any(is_run))
        {
            notes.push(format!(
                "the limits on `{metric}` are for modes that this run lacks, and are not checked"
            ));
        }
    }
    let mut unlinked = trial
        .layout
        .pairs()
        .filter(|&(from, to)| trial.layout.link(from, to).is_none());
    if let Some((from, to)) = unlinked.next() {
        let (count, from, to) = (1 + unlinked.count(), &trial.hosts[from], &trial.hosts[to]);
        notes.push(format!(
            "{count} directed pairs have no link, such as {from} > {to}; their packets are dropped"
        ));
    }
    Ok(notes)
}

fn describe(link: &Link, trial: &Trial) -> String {
    let percent = |share: f64| format!("{}%", short(share * 100.0));
    let mut parts = vec![format!("delay {}", show_span(link.delay))];
    let shape = match link.jitter_shape {
        JitterShape::Uniform => "uniform",
        JitterShape::Normal => "normal",
        JitterShape::LongTail => "long-tail",
    };
    parts.extend((!link.jitter.is_zero()).then(|| {
        format!(
            "jitter {} ({shape}{})",
            show_span(link.jitter),
            if link.keep_order { "" } else { ", reordering" }
        )
    }));
    let shares = [
        ("loss", link.loss),
        ("duplicate", link.duplicate),
        ("corrupt", link.corrupt),
        ("reorder", link.reorder),
    ];
    parts.extend(
        shares
            .into_iter()
            .filter(|it| it.1 > 0.0)
            .map(|(what, share)| format!("{what} {}", percent(share))),
    );
    parts.extend(link.gilbert().map(|_| format!("burst {}", link.burst)));
    parts.extend(link.spells.map(|it| {
        format!(
            "spells of {} in every {} with +{} and {} loss",
            show_span(it.bad),
            show_span(it.good + it.bad),
            show_span(it.delay),
            percent(it.loss)
        )
    }));
    parts.extend((link.mtu < FULL_MTU).then(|| format!("mtu {}", link.mtu)));
    parts.extend(
        link.trace
            .map(|trace| format!("trace {}", trial.trace_names[trace])),
    );
    let traced = link
        .trace
        .and_then(|trace| trial.layout.traces[trace].mean_rate());
    parts.extend(
        link.rate
            .filter(|_| traced.is_none())
            .map(|rate| format!("rate {}", show_rate(rate))),
    );
    parts.extend(traced.or(link.rate).map(|rate| match link.capacity(rate) {
        Capacity::Packets(packets) => format!("queue {packets} packets"),
        Capacity::Bytes(bytes) => format!("queue {bytes} bytes"),
        Capacity::Time(wait) => format!("queue {}", show_span(wait)),
    }));
    parts.extend((link.aqm == Aqm::Codel).then(|| "CoDel".into()));
    parts.join(", ")
}

fn links(trial: &Trial) -> Table {
    let layout = &trial.layout;
    let shared = layout
        .shared
        .iter()
        .map(|it| vec![it.place.describe(&trial.hosts), describe(&it.link, trial)]);
    let pairs = layout
        .pairs()
        .filter_map(|(from, to)| Some((from, to, layout.link(from, to)?)));
    let mut pairs = pairs
        .map(|(from, to, link)| (from, to, link, layout.link(to, from) == Some(link)))
        .filter(|it| it.0 < it.1 || !it.3);
    let row = |(from, to, link, both): (usize, usize, Link, bool)| {
        vec![
            format!(
                "{} {} {}",
                trial.hosts[from],
                if both { "<>" } else { ">" },
                trial.hosts[to]
            ),
            describe(&link, trial),
        ]
    };
    let mut rows: Vec<_> = shared
        .take(SHOWN_LINKS)
        .chain(pairs.by_ref().take(SHOWN_LINKS).map(row))
        .collect();
    rows.extend(
        Some(pairs.count())
            .filter(|&more| more > 0)
            .map(|more| vec![format!("… and {more} more")]),
    );
    Table::new(["link", "each way"], rows)
}

fn event_row(event: &serde_json::Value) -> Vec<String> {
    vec![text_of(&event["at"]), describe_event(event)]
}

/// One-way delays: as numbers when they are few, and as shades when they are many.
fn delay_map(hosts: &[String], edges: &[Edge], darkest_ms: f64) -> String {
    let delay = |from: usize, to: usize| {
        edges
            .get(from * (hosts.len() - 1) + to - usize::from(to > from))
            .filter(|_| from != to)?
            .latency_ms
    };
    if hosts.len() <= topology::GRAPH_HOSTS {
        let row = |from: usize| {
            [hosts[from].clone()]
                .into_iter()
                .chain((0..hosts.len()).map(|to| delay(from, to).map_or("-".into(), round)))
                .collect()
        };
        return Table::new(
            ["one way, ms"]
                .into_iter()
                .chain(hosts.iter().map(String::as_str)),
            (0..hosts.len()).map(row),
        )
        .text();
    }
    let shown: Vec<_> = (0..hosts.len())
        .step_by(hosts.len().div_ceil(CELLS))
        .collect();
    let shade = |ms: Option<f64>| {
        ms.map_or("  ", |ms| {
            ["··", "░░", "▒▒", "▓▓", "██"][((ms / darkest_ms * 5.0) as usize).min(4)]
        })
    };
    let row = |&from: &usize| {
        format!(
            "{} {}\n",
            shown
                .iter()
                .map(|&to| shade(delay(from, to)))
                .collect::<String>(),
            hosts[from]
        )
    };
    format!(
        "Heat map of one-way delay, from ·· (0 ms) to ██ ({} ms):\n{}",
        round(darkest_ms),
        shown.iter().map(row).collect::<String>()
    )
}

impl Check {
    pub fn execute(self) -> Result<()> {
        let plan = Plan::new(&self.campaign.request())?;
        let trial = first_trial(&plan)?;
        let slugs = address::slugs(&trial.hosts);
        let host = |(host, name): (usize, &String)| {
            format!(
                "{name} ({}{})",
                if slugs[host] == *name {
                    String::new()
                } else {
                    format!("{}, ", slugs[host])
                },
                address::v4(host)
            )
        };
        let hosts: Vec<_> = trial
            .hosts
            .iter()
            .enumerate()
            .take(SHOWN_LINKS)
            .map(host)
            .collect();
        say(format!(
            "{} hosts: {}{}",
            trial.hosts.len(),
            hosts.join(", "),
            if hosts.len() < trial.hosts.len() {
                ", …"
            } else {
                ""
            }
        ))?;
        say(links(&trial).text())?;
        if let Some(events) = plan.manifest.scenario["events"]
            .as_array()
            .filter(|events| !events.is_empty())
        {
            say(Table::new(["at", "event"], events.iter().map(event_row))
                .cut(SHOWN_LINKS, "the scenario")
                .text())?;
        }
        let mut network =
            (trial.hosts.len() <= laglab_node::MAX_PLAYERS).then(|| trial.still_network());
        let edge = |(from, to)| {
            let direct = match &mut network {
                Some(network) => network
                    .condition(from, to)
                    .map(|it| (millis(it.delay), it.loss * 100.0)),
                None => trial
                    .layout
                    .link(from, to)
                    .map(|it| (millis(it.delay), it.loss * 100.0)),
            };
            Edge {
                from,
                to,
                direct,
                via: Vec::new(),
                latency_ms: direct.map(|it| it.0),
            }
        };
        let edges: Vec<_> = trial.layout.pairs().map(edge).collect();
        let darkest_ms = edges
            .iter()
            .filter_map(|edge| edge.latency_ms)
            .fold(1e-3, f64::max);
        say(delay_map(&trial.hosts, &edges, darkest_ms))?;
        for (name, trace) in trial.trace_names.iter().zip(&trial.layout.traces) {
            let rate = trace.mean_rate().map(|rate| {
                format!(
                    ", mean rate {}, longest gap {}",
                    show_rate(rate),
                    show_span(trace.longest_gap())
                )
            });
            say(format!(
                "trace {name}: {} long{}",
                show_span(trace.period()),
                rate.unwrap_or_default()
            ))?;
        }
        for note in notes(&plan)? {
            say(format!("note: {note}"))?;
        }
        if let Some(path) = &self.draw {
            let figure = match &trial.layout.radio {
                Some(radio) => {
                    topology::floor_plan(&trial.hosts, radio, trial.duration.as_secs_f64())
                }
                None => topology::network(
                    String::new(),
                    plan.manifest.name.clone(),
                    &trial.hosts,
                    &edges,
                    INK,
                    darkest_ms,
                ),
            };
            write_file(path, figure.svg()?)?;
        }
        let (trials, spec) = (plan.manifest.trials(), &plan.scenario(0)?.spec);
        let (time, widest) =
            Budget::new(&plan, self.campaign.jobs.map(usize::from))?.estimate(&trials);
        let counts = [
            (spec.events.len(), "event"),
            (trial.programs.len(), "program"),
            (plan.manifest.combinations.len(), "combination"),
        ];
        say(counts.map(|(count, what)| counted(count, what)).join(", "))?;
        say(format!(
            "{} of {} on {}, up to {widest} at once: about {}",
            counted(trials.len(), "trial"),
            show_span(trial.duration),
            plan.manifest.backend,
            HumanDuration(time)
        ))?;
        Ok(())
    }
}
