//! Puts what the network saw into a trial's outcome.

use std::collections::BTreeMap;

use crate::network::{Cause, Ledger, Observed, PairFigures, RadioFigures};
use crate::outcome::{Figures, NetworkTables, Outcome, PairRow};
use crate::text::listed;
use crate::trial::{Target, Trial, Watched};

/// So many links have figures across trials, besides those under `expect`.
const LINKS_ACROSS_TRIALS: usize = 64;

impl Outcome {
    pub fn account(&mut self, trial: &Trial, ledger: Ledger, mut observed: Observed) {
        take_ledger(&mut self.figures, ledger);
        name_algorithms(trial, &mut observed);
        if let Some(radio) = observed.radio {
            take_radio(&mut self.figures, radio);
        }
        for watched in &trial.watched {
            take_watched(&mut self.figures, watched, trial, &observed);
        }

        if trial.game.is_none() {
            let is_of_hosts = |pair: &&PairFigures| pair.from.max(pair.to) < trial.hosts.len();
            let pairs = observed.pairs.iter().filter(is_of_hosts);
            self.pairs.rows = pairs.map(pair_row).collect();
        }

        // A link that only delays has nothing to say that its flows do not.
        let telling = observed.links.iter().filter(|link| {
            link.is_bottleneck
                || link.figures.utilisation_pct.is_some()
                || link.figures.radio.is_some()
        });
        self.figures.links = telling.take(LINKS_ACROSS_TRIALS).cloned().collect();
        self.figures.flows = observed.services;
        self.figures.notes.extend(observed.notes);
        self.timeline.extend(observed.incidents);
        self.network = NetworkTables {
            flows: observed.flows,
            links: observed.links,
            courses: observed.courses,
        };
    }
}

/// Drops that nobody asked for make the trial invalid.
fn take_ledger(figures: &mut Figures, ledger: Ledger) {
    for (cause, packets) in &ledger.dropped {
        if !cause.is_asked_for() {
            figures.faults.push(format!(
                "{packets} packets were dropped unasked: {}",
                cause.describe()
            ));
        }
    }
    figures.faults_would_recur |= ledger.dropped.contains_key(&Cause::Memory);
    if !ledger.balances() {
        figures.faults.push("the packets do not add up".into());
    }

    figures.set("packets_offered", ledger.offered as f64);
    figures.set("packets_delivered", ledger.delivered as f64);
    figures.set("packets_dropped", ledger.all_dropped() as f64);
    figures.set("packets_marked", ledger.marked as f64);
    figures.packets = ledger;
}

fn take_radio(figures: &mut Figures, radio: RadioFigures) {
    figures.set("radio_airtime_pct", radio.airtime_pct);
    figures.set("radio_attempts", radio.attempts as f64);
    figures.set("radio_retries", radio.retries as f64);
    figures.set("radio_collisions", radio.collisions as f64);
}

/// Built-in traffic has read its algorithm back, so it is known to be the one that was asked for.
fn name_algorithms(trial: &Trial, observed: &mut Observed) {
    let mut by_flow = BTreeMap::new();
    for stream in &trial.traffic {
        if let Some(algorithm) = stream.algorithm() {
            let name = stream.service().name(&trial.hosts);
            by_flow.insert(name, algorithm.to_owned());
        }
    }
    let algorithm_of = |name: &String| by_flow.get(name).cloned();

    for flow in &mut observed.flows {
        flow.cc = algorithm_of(&flow.name);
    }
    for service in &mut observed.services {
        service.cc = algorithm_of(&service.name);
    }
}

fn take_watched(figures: &mut Figures, watched: &Watched, trial: &Trial, observed: &Observed) {
    let name = watched.target.name(&trial.layout);
    let named = match watched.target {
        Target::Flow(_) => {
            let flow = observed.services.iter().find(|it| it.name == name);
            flow.map(|it| it.figures.named().to_vec())
        }
        Target::Pair { from, to } => {
            let pair = observed
                .pairs
                .iter()
                .find(|it| (it.from, it.to) == (from, to));
            pair.map(|it| it.figures.named().to_vec())
        }
        Target::Link(_) => {
            let link = observed.links.iter().find(|it| it.name == name);
            link.map(|it| it.figures.named().to_vec())
        }
    };

    if let Some(named) = named {
        let found = named
            .into_iter()
            .find(|(metric, _)| *metric == watched.metric);
        figures.set(&watched.column, found.and_then(|(_, value)| value));
        return;
    }

    let others = match listed(observed.services.iter().map(|it| &it.name)) {
        none if none.is_empty() => none,
        others => format!("; there was {others}"),
    };
    let since = match trial.measure_from.is_zero() {
        true => "",
        false => " after `measure_from`",
    };
    let note = format!("`expect` names {name}, which sent nothing{since}{others}");
    if !figures.notes.contains(&note) {
        figures.notes.push(note);
    }
}

/// Packets that were still on their way at the end are left out, as they were neither delivered nor lost.
fn pair_row(pair: &PairFigures) -> PairRow {
    let figures = &pair.figures;
    PairRow {
        from: pair.from,
        to: pair.to,
        sent: figures.delivered + figures.lost,
        delivered: figures.delivered,
        timely: None,
        latency_mean_ms: figures.delay_mean_ms,
        latency_p50_ms: figures.delay_p50_ms,
        latency_p99_ms: figures.delay_p99_ms,
        mbit: figures.mbit,
        longest_gap_ms: figures.longest_gap_ms,
        final_via: None,
        direct: None,
        best: None,
    }
}
