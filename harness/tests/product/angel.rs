use crate::lab::{Lab, near};

#[test]
fn wired_on_real_sockets_takes_the_relay_and_agrees_with_the_simulator() {
    let lab = Lab::alone();
    let arguments = "wired --probe-interval 100ms --repeat 2 --duration 3s";
    let (trials, pairs) = lab.run(arguments);
    let (simulated, simulated_pairs) = lab.run(&format!("{arguments} --backend sim"));
    near(
        pairs.mode("p2p").pair("a", "b").mean("latency_p50_ms"),
        100.0,
        1.0,
    );
    near(
        pairs.mode("angel").pair("b", "a").mean("latency_p50_ms"),
        40.0,
        1.0,
    );
    near(trials.mode("angel").mean("convergence_ms"), 900.0, 400.0);
    near(
        trials.mode("angel").mean("convergence_ms"),
        simulated.mode("angel").mean("convergence_ms"),
        100.0,
    );
    assert_eq!(
        pairs.texts("final_path"),
        simulated_pairs.texts("final_path")
    );
    assert_eq!(
        (
            trials.highest("loss_pct"),
            trials.mode("p2p").texts("convergence_ms")
        ),
        (0.0, vec!["", ""])
    );
}

#[test]
fn overhead_matches_the_wire_format() {
    let (trials, _) = Lab::new()
        .run("wired --backend sim --mode angel --probe-interval 100ms --repeat 1 --duration 10min");
    // Each second, of 3 × 2 × 20 messages of 48 bytes:
    let share = |bytes: f64| 100.0 * bytes / 5760.0;
    let headers = 120.0 * 2.0;
    let probes = 3.0 * 2.0 * 10.0 * 2.0 * 2.0;
    let routes = 2.0 * 20.0 * (2.0 + 2.0);
    // Twice a second, a 7-byte alive packet to each of two nodes, and their reports of 17 and 15 bytes.
    let control = 2.0 * (2.0 * 7.0 + 17.0 + 15.0);
    for (part, bytes) in [
        ("headers", headers),
        ("probes", probes),
        ("relaying", routes),
        ("control", control),
    ] {
        near(
            trials.mean(&format!("overhead_{part}_pct")),
            share(bytes),
            0.01,
        );
    }
    let all = headers + probes + routes + control;
    near(trials.mean("overhead_payload_pct"), share(all), 0.02);
    near(
        trials.mean("overhead_wire_pct"),
        100.0 * (all + 28.0 * (120.0 + 8.0)) / (120.0 * 76.0),
        0.02,
    );
}

#[test]
fn wireless_loses_one_links_share_plain_and_two_good_links_share_relayed() {
    let (_, pairs) =
        Lab::new().run("wireless --backend sim --probe-interval 200ms --duration 2min");
    near(pairs.mode("p2p").pair("a", "b").mean("loss_pct"), 40.0, 1.5);
    near(
        pairs.mode("angel").pair("a", "b").mean("loss_pct"),
        100.0 * (1.0 - 0.975 * 0.975),
        0.8,
    );
}

#[test]
fn a_healthy_network_is_left_alone() {
    let (trials, _) = Lab::new().simulate(
        "hosts: 8\ndefault_link: { rtt: 60ms, jitter: 3ms, loss: 0.5% }\ngame: {}\nduration: 30s",
    );
    assert_eq!(trials.highest("route_changes"), 0.0);
}

#[test]
fn a_line_is_served_over_several_hops_however_it_is_joined() {
    let links: Vec<_> = (1..6)
        .map(|n| format!("{{ between: [h{n}, h{}], rtt: 20ms }}", n + 1))
        .collect();
    let (trials, pairs) = Lab::new().simulate(&format!(
        "hosts: 6\nlinks: [{}]\ngame: {{ modes: [angel, adaptive] }}\nmeasure_from: 5s",
        links.join(",")
    ));
    assert_eq!(
        (
            trials.highest("loss_pct"),
            pairs.pair("h1", "h6").texts("final_path")
        ),
        (0.0, vec!["h1>h2>h3>h4>h5>h6"; 6])
    );
    let (trials, _) = Lab::new().simulate(
        "hosts: 6\ndefault_link: { rtt: 20ms, loss: 20% }\ngame: { join: pure }\nduration: 2s",
    );
    near(trials.mode("p2p").mean("loss_pct"), 20.0, 3.0);
}

const TWO_RELAYS: &str = "hosts: [a, b, near, far, x]\ndefault_link: { rtt: 60ms }
links: [{ between: [a, b], rtt: 300ms }, { between: [near, [a, b, far, x]], rtt: 30ms }]\nduration: 9s\n";

#[test]
fn survivors_are_served_again_when_a_relay_dies_master_or_not() {
    let lab = Lab::new();
    for master in ["elected", "near", "x"] {
        let (trials, pairs) = lab.simulate(&format!("{TWO_RELAYS}events: [{{ at: 3s, kill: near }}]\ngame: {{ modes: angel, master: {master} }}\nmeasure_from: 6s\nrepeat: 10"));
        assert!(
            trials.highest("recovery_ms") < 3000.0 && trials.highest("loss_pct") == 0.0,
            "{master}"
        );
        near(pairs.pair("a", "b").highest("latency_p99_ms"), 60.0, 1e-6);
    }
}

#[test]
fn a_killed_node_comes_back_on_real_sockets() {
    let lab = Lab::alone();
    let events = "events: [{ at: 1500ms, kill: near }, { at: 4s, restart: near }]";
    lab.write(
        "s.yaml",
        format!("{TWO_RELAYS}{events}\ngame: {{ modes: angel, authenticate: true }}\nmeasure_from: 5s\nrepeat: 1"),
    );
    let (trials, pairs) = lab.run("s.yaml --duration 6s");
    assert!(
        trials.highest("recovery_ms") < 3000.0
            && trials.highest("loss_pct") == 0.0
            && trials.mean("overhead_auth_pct") > 50.0
    );
    near(pairs.pair("near", "a").mean("delivered"), 20.0, 1.0);
}

#[test]
fn replication_mends_the_view_that_lost_events_spoil() {
    let lab = Lab::new();
    let error = |extra: &str| {
        let network = "hosts: [m, a, b]\ndefault_link: { rtt: 20ms, loss: 10% }\nduration: 2min";
        lab.simulate(&format!(
            "{network}\ngame: {{ modes: angel, master: m, sync: event {extra} }}"
        ))
        .0
        .mean("view_error")
    };
    assert!(error(", replicate: 100ms") < 0.9 * error(""));
}

#[test]
fn behind_the_wall_the_walker_is_relayed() {
    let (trials, _) = Lab::new().run("walk --backend sim --mode p2p,angel");
    assert!(
        trials.mode("angel").highest("worst_pair_loss_pct")
            < trials.mode("p2p").mean("worst_pair_loss_pct") / 4.0
    );
    assert!(trials.mode("angel").highest("recovery_ms") < 4000.0);
}

#[test]
fn probes_in_turn_take_five_round_trips() {
    let run = "wired --backend sim --mode angel --probe-interval 100ms --repeat 20 --set game.probing=in-turn";
    let (trials, _) = Lab::new().run(run);

    // After a start within one interval, and with up to 100 ms for the last report.
    near(trials.mean("convergence_ms"), 5.0 * 200.0 + 100.0, 100.0);
}

#[test]
fn testing_the_found_path_takes_a_detour_round_a_link_that_breaches_nothing() {
    let lab = Lab::new();
    let run = "wired --backend sim --mode angel --probe-interval 100ms --repeat 1 --set links.a-b.rtt=150ms";
    for (tested, path) in [("path-in-use", "a>b"), ("path-found", "a>c>b")] {
        let (_, pairs) = lab.run(&format!("{run} --set game.tested={tested}"));
        assert_eq!(pairs.pair("a", "b").texts("final_path"), [path]);
    }
}

#[test]
fn players_that_read_in_batches_still_time_each_message() {
    let lab = Lab::alone();
    let scenario = "hosts: 6\ndefault_link: { delay: 20ms }\ngame: { modes: p2p, tick: 10ms }\nduration: 1s\nrepeat: 1\ntolerance: 20ms";
    let trials = lab.write("s.yaml", scenario).run("s.yaml").0;

    near(trials.mean("latency_p50_ms"), 20.5, 0.5);
    near(trials.mean("loss_pct"), 0.0, 0.0);
}
