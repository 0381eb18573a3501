//! Seeded random networks and faults. `LAGLAB_CASES=0..10000` chooses which to run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use laglab::backend::sim;
use laglab::data::Files;
use laglab::game::player::Record;
use laglab::scenario::{Scenario, Source};
use laglab::trial::Trial;
use laglab_node::{Event, Mode, NodeId};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::lab::Lab;

/// Faults end at 8 s. From 22 s on, everything must be in order again.
const SETTLED_S: u64 = 22;

/// Cases beyond the usual ones that have found a fault.
const ONCE_FAILED: [u64; 3] = [759, 790, 3445];

pub fn cases() -> std::ops::Range<u64> {
    let range = std::env::var("LAGLAB_CASES").unwrap_or("0..120".into());
    let (first, end) = range
        .split_once("..")
        .expect("LAGLAB_CASES is a range, such as 0..10000");
    first.parse().unwrap()..end.parse().unwrap()
}

/// Any two survivors are joined through a ring of sound links, which one death leaves a line. h1 is linked to all if it serves.
fn random_scenario(case: u64, mode: Mode) -> Value {
    let mut rng = ChaCha8Rng::seed_from_u64(case);
    let hosts = rng.random_range(4..=12);
    let mut links = Vec::new();
    let mut events = Vec::new();
    let name = |host: usize| format!("h{}", host + 1);
    for (a, b) in (0..hosts).flat_map(|a| (a + 1..hosts).map(move |b| (a, b))) {
        let sound = b == a + 1 || (a == 0 && (b == hosts - 1 || mode.has_server()));
        let loss = if sound {
            [0, 0, 2, 5][rng.random_range(0..4)]
        } else {
            [0, 0, 5, 20, 60][rng.random_range(0..5)]
        };
        if sound || rng.random_bool(0.75) {
            let rtt = rng.random_range(4..300);
            let jitter = rng.random_range(0..3);
            let duplicate = [0, 0, 5][rng.random_range(0..3)];
            links.push(json!({ "between": [name(a), name(b)], "rtt": format!("{rtt}ms"), "jitter": format!("{jitter}ms"), "loss": format!("{loss}%"), "duplicate": format!("{duplicate}%") }));
            if !sound && rng.random_bool(0.1) {
                events.push(json!({ "at": format!("{}ms", rng.random_range(0..8000)), "from": name(a), "to": name(b), "loss": "100%" }));
            }
        }
    }
    if rng.random_bool(0.6) {
        let cut: Vec<_> = (0..rng.random_range(1..hosts)).map(name).collect();
        events.push(json!({ "at": format!("{}ms", rng.random_range(0..4000)), "partition": [cut], "one_way": rng.random_bool(0.3) }));
        events.push(json!({ "at": format!("{}ms", rng.random_range(4000..8000)), "heal": true }));
    }
    if rng.random_bool(0.6) {
        let victim = name(rng.random_range(usize::from(mode.has_server())..hosts));
        events.push(json!({ "at": format!("{}ms", rng.random_range(0..6000)), "kill": victim }));
        events.extend(
            rng.random_bool(0.3)
                .then(|| json!({ "at": "8s", "restart": victim })),
        );
    }
    let mut game = json!({ "tick": "100ms", "profile": if rng.random() { "wired" } else { "wireless" }, "field_of_view": 270, "virtually_close": 500 });
    if mode.has_server() {
        game["server"] = "h1".into();
    }
    json!({ "hosts": hosts, "links": links, "events": events, "game": game, "duration": "28s", "measure_from": format!("{SETTLED_S}s") })
}

fn check(trial: &Trial) -> Result<(), String> {
    let game = trial.game.as_ref().unwrap();
    let (mut flaw, mut links, mut roots) = (
        None,
        BTreeMap::<_, BTreeSet<_>>::new(),
        BTreeMap::<_, Vec<_>>::new(),
    );
    let watch = |host: usize, record: &Record| match record {
        Record::Received { from, via, .. } => {
            let visited: BTreeSet<_> = via
                .iter()
                .chain([from])
                .map(|id| id.index())
                .chain([host])
                .collect();
            if visited.len() < via.len() + 2 {
                flaw = Some(format!("a loop from {from} through {via:?} to {host}"));
            }
        }
        Record::Ready => _ = links.remove(&host),
        Record::Event {
            at,
            event: Event::Master(root),
        } => roots
            .entry(host)
            .or_default()
            .push((at.as_millis() as u64, *root)),
        Record::Event {
            event: Event::Unlinked(peer),
            ..
        } => _ = links.entry(host).or_default().remove(peer),
        Record::Event {
            event: Event::Linked(peer, _),
            ..
        } => {
            let own = links.entry(host).or_default();
            own.insert(*peer);
            if own.len()
                > game
                    .parts
                    .get(NodeId(host as u8))
                    .unwrap()
                    .config
                    .server
                    .degree
                    .into()
            {
                flaw = Some(format!("{host} exceeds its degree with {own:?}"));
            }
        }
        _ => {}
    };
    let outcome = sim::run(trial, &AtomicBool::new(false), watch)
        .map_err(|error| error.to_string())?
        .unwrap();
    flaw.or(outcome.figures.failure.clone())
        .or(outcome.figures.faults.first().cloned())
        .map_or(Ok(()), Err)?;
    if outcome.figures.metrics["duplicates"] > 0.0 {
        return Err("a message was delivered twice".into());
    }
    if let Some(starved) = outcome
        .pairs
        .rows
        .iter()
        .find(|row| row.sent > 0 && row.delivered * 10 < row.sent)
    {
        return Err(format!("a pair is starved: {starved:?}"));
    }
    // Loss can mislead a node for a moment, so a disagreement lasts only if it holds through all the settled time.
    roots.retain(|&host, _| !trial.is_down(host, trial.duration, trial.duration));
    let agree_at = |ms: u64| {
        let believed: BTreeSet<_> = roots
            .values()
            .map(|history| history.iter().rfind(|it| it.0 <= ms).map(|it| it.1.index()))
            .collect();
        believed.len() == 1
            && believed
                .first()
                .unwrap()
                .is_some_and(|root| roots.contains_key(&root))
    };
    if game.mode == Mode::Angel && !(SETTLED_S * 1000..28_000).step_by(500).any(agree_at) {
        return Err(format!("the nodes disagree about the root: {roots:?}"));
    }
    Ok(())
}

fn holds_for(mode: Mode) {
    let _turn = Lab::new();
    let failures = cases().chain(ONCE_FAILED).filter_map(|case| {
        let written = random_scenario(case, mode);
        let scenario = Scenario::new(
            Source::from_value("random".into(), written.clone()),
            Arc::new(Files::new(".".into())),
        )
        .unwrap();
        check(&scenario.trial(Some(mode), case).unwrap())
            .err()
            .map(|flaw| format!("case {case}: {flaw}\n{written}\n"))
    });
    let failures: Vec<_> = failures.take(3).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn angel_neither_doubles_loops_starves_nor_disagrees() {
    holds_for(Mode::Angel);
}

#[test]
fn adaptive_neither_doubles_loops_nor_starves() {
    holds_for(Mode::Adaptive);
}

#[test]
fn server_location_keeps_its_degrees_and_serves_every_pair() {
    holds_for(Mode::ServerLocation);
}

#[test]
fn server_adaptive_keeps_its_degrees_and_serves_every_pair() {
    holds_for(Mode::ServerAdaptive);
}
