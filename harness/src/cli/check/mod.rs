//! `laglab check`.

mod delays;
mod links;
mod nats;

use std::ops::Range;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use laglab_node::Time;
use serde_json::Value;

use super::CampaignArgs;

use crate::campaign::{Budget, Plan};
use crate::console::say;
use crate::map::Map;
use crate::network::{Addresses, InterfaceId, Layout, Network, Node, Owner, Trace};
use crate::report::draw::Colour;
use crate::report::draw::export::POINTS_PER_PIXEL;
use crate::report::figure::Figure;
use crate::report::table::Table;
use crate::report::{map, topology};
use crate::scenario::describe_event;
use crate::store::write_file;
use crate::traffic::{Load, Stream};
use crate::trial::Trial;
use crate::units::{counted, millis, show_rate, show_span, text_of};

/// Of the hosts, the routers and the events.
const SHOWN: usize = 60;

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    campaign: CampaignArgs,
    /// Also draw the network into this SVG file
    #[arg(long, value_name = "FILE")]
    draw: Option<PathBuf>,
}

impl Check {
    pub fn execute(self) -> Result<()> {
        let plan = Plan::new(&self.campaign.request())?;
        let scenario = plan.scenario(0)?;
        let trial = scenario.trial(None, plan.manifest.combinations[0].seeds[0])?;
        let layout = &trial.layout;

        say(nodes(layout, 0..layout.hosts, "host"))?;
        if !layout.routers().is_empty() {
            say(nodes(layout, layout.routers(), "router"))?;
        }

        if !layout.nats.is_empty() {
            say(nats::table(layout).cut(SHOWN, "the scenario").text())?;
        }

        // The links are shown as they are written, and the delays as they are once events at 0s have been made.
        let mut network = trial.network(Time::ZERO);
        say(links::table(&trial, &mut network).text())?;
        network.start(Time::ZERO);
        network.advance(Time::ZERO);

        let events = plan.manifest.scenario["events"].as_array();
        if let Some(events) = events.filter(|events| !events.is_empty()) {
            let row = |event: &Value| vec![text_of(&event["at"]), describe_event(event)];
            let table = Table::new(["at", "event"], events.iter().map(row));
            say(table.cut(SHOWN, "the scenario").text())?;
        }

        if !trial.traffic.is_empty() {
            say(traffic(&trial).cut(SHOWN, "the scenario").text())?;
        }

        say(delays::text(&trial.hosts, &mut network))?;
        for (name, trace) in trial.trace_names.iter().zip(&layout.traces) {
            say(describe_trace(name, trace))?;
        }
        for note in &plan.manifest.notes {
            say(format!("note: {note}"))?;
        }
        if let Some(path) = &self.draw {
            let figure = picture(&trial, &mut network, plan.manifest.name.clone());
            let drawing = figure.whole();
            write_file(path, drawing.svg_file(drawing.width * POINTS_PER_PIXEL))?;
        }

        let counts = [
            counted(scenario.spec.events.len(), "event"),
            counted(trial.programs.len(), "program"),
            counted(plan.manifest.combinations.len(), "combination"),
        ];
        say(counts.join(", "))?;
        if let Some(looks) = &plan.manifest.looks {
            say(format!(
                "Up to {} repeats, until each comparison is decided. At first:",
                looks.most_repeats()
            ))?;
        }

        let trials = plan.manifest.trials();
        let budget = Budget::new(&plan, self.campaign.jobs.unwrap_or_default())?;
        if let Some(overload) = &budget.overload {
            say(format!("Warning: {overload}."))?;
        }

        let estimate = budget.estimate(&trials);
        say(format!(
            "{} of {} on {}, up to {} at once: {estimate}",
            counted(trials.len(), "trial"),
            show_span(trial.duration),
            plan.manifest.backend,
            estimate.widest
        ))
    }
}

/// Each with the name that resolves, if that is another, and its addresses.
fn nodes(layout: &Layout, nodes: Range<Node>, kind: &str) -> String {
    let slugs = layout.slugs();
    let addresses = Addresses::new(layout);
    let of_interface = |id: InterfaceId| {
        let name = layout.interfaces[id]
            .name
            .iter()
            .map(|name| format!("{name} "));
        format!(
            "{}{}",
            String::from_iter(name),
            addresses.v4(Owner::Interface(id))
        )
    };
    let describe = |node: Node| {
        let name = &layout.names[node];
        let slug = &slugs[node];
        let mut parts = Vec::from_iter((slug != name).then(|| slug.clone()));
        match layout.is_router(node) {
            true => parts.push(addresses.v4(Owner::Router(node)).to_string()),
            false => parts.extend(layout.interfaces_of(node).map(of_interface)),
        }
        format!("{name} ({})", parts.join(", "))
    };

    let mut shown: Vec<_> = nodes.clone().take(SHOWN).map(describe).collect();
    if nodes.len() > SHOWN {
        shown.push("…".into());
    }
    format!("{}: {}", counted(nodes.len(), kind), shown.join(", "))
}

fn traffic(trial: &Trial) -> Table {
    let row = |stream: &Stream| {
        let what = match &stream.load {
            Load::Tcp {
                algorithm,
                connections,
            } => format!("{} of {algorithm}", counted(*connections, "connection")),
            Load::Udp(pacing) => format!(
                "{} in datagrams of {} bytes",
                show_rate(pacing.size as f64 * 8.0 / pacing.interval_s),
                pacing.size
            ),
        };
        vec![
            stream.service().name(&trial.hosts),
            what,
            show_span(stream.at),
            stream.until.map_or("the end".into(), show_span),
        ]
    };
    Table::new(
        ["traffic", "what", "from", "until"],
        trial.traffic.iter().map(row),
    )
}

fn describe_trace(name: &str, trace: &Trace) -> String {
    let length = format!("trace {name}: {} long", show_span(trace.period()));
    match trace.mean_rate() {
        Some(rate) => format!(
            "{length}, mean rate {}, longest gap {}",
            show_rate(rate),
            show_span(trace.longest_gap())
        ),
        None => length,
    }
}

fn picture(trial: &Trial, network: &mut Network<()>, title: String) -> Figure {
    if let Some(radio) = &trial.layout.radio {
        return topology::floor_plan::figure(&trial.hosts, radio, trial.duration.as_secs_f64());
    }
    if let Some(graph) = Map::of(&trial.layout) {
        return map::figure(&graph, title);
    }

    let edge = |(from, to)| {
        let condition = network.condition(from, to);
        topology::Edge {
            from,
            to,
            direct: condition.map(|it| topology::DirectLink {
                delay_ms: millis(it.delay),
                loss_pct: it.loss * 100.0,
            }),
            via: Vec::new(),
            latency_ms: condition.map(|it| millis(it.delay)),
        }
    };
    let edges: Vec<_> = trial.layout.pairs().map(edge).collect();
    let darkest_ms = edges
        .iter()
        .filter_map(|it| it.latency_ms)
        .fold(1e-3, f64::max);

    let drawing = topology::network(&trial.hosts, &edges, Colour::Ink, darkest_ms);
    let caption = format!(
        "The network at time zero. {}",
        topology::how_to_read(trial.hosts.len())
    );
    Figure::picture("network", title, caption, drawing)
}
