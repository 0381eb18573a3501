//! The replay of a trial, which `replay.js` draws.

use maud::{Html, html};
use serde::Serialize;

use crate::network::Host;
use crate::outcome::{LinkHistory, Replay, RouteChange};
use crate::report::draw::{Colour, Drawing, Medium, SERIES_COLOURS};
use crate::report::figures::paths::server_of;
use crate::report::figures::shown::{Sample, Shown, describe};
use crate::report::topology::floor_plan::{Plan, Waypoint};
use crate::report::topology::graph;
use crate::units::round;

/// The slider moves in steps of this.
const FRAME_MS: f64 = 100.0;
/// Marks of one kind that are closer than this share of the slider are one.
const MARK_SPACING: f64 = 0.012;
const MOST_CHANGES: usize = 5000;
/// The ring of a larger group would be a tangle.
const MOST_HOSTS: usize = 12;

#[derive(Serialize)]
struct Played<'a> {
    hosts: &'a [String],
    walks: Vec<Vec<Waypoint>>,
    links: &'a [LinkHistory],
    changes: &'a [RouteChange],
    server: Option<Host>,
    game: Option<&'a Replay>,
    colour: String,
    colours: Vec<String>,
}

struct Mark {
    at_ms: f64,
    symbol: &'static str,
    colour: Colour,
    words: String,
}

/// There is nothing if no trial has anything to play.
pub fn section(shown: &Shown) -> Html {
    let mut samples = shown.focus();
    samples.retain(|it| {
        it.first().replay.is_some() || (has_network(it) && !it.first().route_changes.is_empty())
    });
    let Some(length_ms) = samples.iter().map(|it| length_ms(it)).reduce(f64::max) else {
        return html! {};
    };

    html! {
        p.quiet {
            "The first valid trial of each." (shown.scope_of_focus())
            @if samples.iter().any(|it| has_network(it)) {
                " The network has its links as they were set at that moment, and thick lines for changed paths."
            }
            @if samples.iter().any(|it| it.first().replay.is_some()) {
                " In the game, a dot is where a character is, and a ring is where the viewer draws it."
            }
            " Under the slider, ◆ marks an event and ▲ a change of path; press one to go there."
        }
        div #replay {
            div.controls {
                button type="button" { "Play" }
                div.track {
                    input type="range" min="0" max=(length_ms) value="0" step=(FRAME_MS) aria-label="time";
                    div.marks { @for mark in marks(&samples, length_ms) { (mark.button(length_ms)) } }
                }
                output {}
            }
            div.panels.several { @for sample in &samples { (panel(sample)) } }
        }
    }
}

fn has_network(sample: &Sample) -> bool {
    !sample.first().link_histories.is_empty() && sample.pairs.hosts.len() <= MOST_HOSTS
}

/// The game is kept for only the start of a long trial.
fn length_ms(sample: &Sample) -> f64 {
    let detail = sample.first();
    let last_frame = detail.replay.as_ref().and_then(|it| it.frames.last());
    last_frame.map_or(detail.seconds * 1e3, |frame| frame.0.into())
}

fn marks(samples: &[&Sample], length_ms: f64) -> Vec<Mark> {
    let moments = samples[0].first().events.chunk_by(|a, b| a.at == b.at);
    let events = moments.map(|moment| Mark {
        at_ms: moment[0].at.as_secs_f64() * 1e3,
        symbol: "◆",
        colour: Colour::Ink,
        words: describe(moment),
    });
    let mut kinds = vec![Vec::from_iter(events)];

    for sample in samples {
        let changes = sample.first().route_changes.iter().take(MOST_CHANGES);
        let mark = |change: &RouteChange| Mark {
            at_ms: change.at_ms,
            symbol: "▲",
            colour: sample.pen.colour,
            words: format!(
                "at {} s, {} changes a path",
                round(change.at_ms / 1e3),
                sample.name
            ),
        };
        kinds.push(changes.map(mark).collect());
    }

    for marks in &mut kinds {
        marks.retain(|mark| mark.at_ms <= length_ms);
        marks.dedup_by(|later, earlier| later.at_ms - earlier.at_ms < length_ms * MARK_SPACING);
    }
    kinds.into_iter().flatten().collect()
}

impl Mark {
    fn button(&self, length_ms: f64) -> Html {
        let style = format!(
            "left: {:.2}%; color: {}",
            100.0 * self.at_ms / length_ms,
            self.colour.on_page()
        );
        let next_frame_ms = (self.at_ms / FRAME_MS).ceil() * FRAME_MS;
        html! {
            button type="button" value=(next_frame_ms) style=(style) title=(self.words) aria-label=(self.words) { (self.symbol) }
        }
    }
}

fn panel(sample: &Sample) -> Html {
    let (detail, hosts) = (sample.first(), &sample.pairs.hosts);
    let blank = Drawing::new(graph::WIDTH, graph::HEIGHT);
    let in_ring = |host| vec![Waypoint::new(0.0, graph::place(host, hosts.len(), 1.0))];

    let plan = detail
        .radio
        .as_ref()
        .map(|radio| Plan::new(radio, detail.seconds));
    let backdrop = plan.as_ref().map_or(blank.clone(), Plan::backdrop);
    let played = Played {
        hosts,
        walks: plan.map_or_else(|| (0..hosts.len()).map(in_ring).collect(), |it| it.walks),
        links: &detail.link_histories,
        changes: &detail.route_changes[..detail.route_changes.len().min(MOST_CHANGES)],
        server: server_of(sample),
        game: detail.replay.as_ref(),
        colour: sample.pen.colour.on_page(),
        colours: (0..SERIES_COLOURS)
            .map(|it| Colour::Series(it).on_page())
            .collect(),
    };

    html! {
        div.panel data-replay=(serde_json::json!(played).to_string()) {
            h4 { (sample.name) }
            @if has_network(sample) { div.network { (backdrop.svg(Medium::Page)) } }
            @if played.game.is_some() { div.game { (blank.svg(Medium::Page)) } }
            p.routes.quiet {}
            @if detail.route_changes.len() > MOST_CHANGES {
                p.quiet { "Only the first " (MOST_CHANGES) " route changes are played." }
            }
        }
    }
}
