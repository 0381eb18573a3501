use crate::lab::{Lab, near};

#[test]
fn wired_switches_at_once_and_cheaply() {
    let (trials, pairs) = Lab::new().run("wired --backend sim --mode adaptive --repeat 20");
    assert!(
        trials.highest("switch_ms") <= 250.0
            && trials.highest("overhead_wire_pct") <= 11.0
            && trials.highest("route_changes") == 2.0
    );
    assert_eq!(pairs.pair("a", "b").texts("final_path"), ["a>c>b"; 20]);
}

#[test]
fn a_dark_link_is_left_within_300_ms_whichever_way_is_dark() {
    let lab = Lab::new();
    for link in ["between: [a, b]", "from: a, to: b"] {
        let scenario = format!(
            "hosts: [a, b, c, d]\ndefault_link: {{ rtt: 40ms }}\nevents: [{{ at: 3s, {link}, loss: 100% }}]\ngame: {{ modes: adaptive }}\nrepeat: 20"
        );
        assert!(
            lab.simulate(&scenario).0.highest("recovery_ms") <= 300.0,
            "{link}"
        );
    }
}

#[test]
fn wireless_loss_is_repaired_for_fewer_bytes_than_angel_sends() {
    let (trials, _) = Lab::new()
        .run("wireless --backend sim --mode angel,adaptive --probe-interval 200ms --duration 1min");
    let angel = trials.mode("angel");
    let ours = trials.mode("adaptive");
    assert!(
        ours.mean("worst_pair_late_pct") <= angel.mean("worst_pair_late_pct") / 5.0
            && ours.mean("wire_bytes") <= angel.mean("wire_bytes")
    );
}

#[test]
fn a_healthy_network_keeps_its_routes() {
    let (trials, _) = Lab::new().simulate(
        "hosts: 5\ndefault_link: { rtt: 40ms, jitter: 3ms }\ngame: { modes: adaptive }\nduration: 2min",
    );
    assert_eq!(trials.highest("route_changes"), 0.0);
}

#[test]
fn an_evenly_jittery_network_is_left_alone() {
    let (trials, _) = Lab::new().simulate(
        "hosts: 5\ndefault_link: { rtt: 60ms, jitter: 10ms }\ngame: { modes: [p2p, adaptive] }\nduration: 2min",
    );
    near(
        trials.mode("adaptive").mean("latency_mean_ms"),
        trials.mode("p2p").mean("latency_mean_ms"),
        1.0,
    );
    assert!(trials.highest("most_pair_route_changes") <= 1.0 && trials.highest("loss_pct") == 0.0);
}

#[test]
fn a_relay_whose_uplink_fills_is_tried_ever_more_rarely() {
    let (trials, _) = Lab::new().run("wired --backend sim --mode p2p,adaptive --duration 10min --set access.c.direction=up --set access.c.rate=36kbit");
    let plain = trials.mode("p2p");
    let ours = trials.mode("adaptive");

    // Each try fills the uplink for a second or two.

    assert!(
        ours.mean("late_pct") < plain.mean("late_pct") + 2.0,
        "{}",
        ours.mean("late_pct")
    );
    assert!(
        ours.highest("most_pair_route_changes") <= 30.0,
        "{}",
        ours.highest("most_pair_route_changes")
    );
}

#[test]
fn a_lossy_access_link_gets_copies_and_a_full_one_does_not() {
    let lab = Lab::new();
    let game =
        "hosts: 5\ndefault_link: { rtt: 40ms }\ngame: { modes: [p2p, adaptive] }\nduration: 2min";
    let (trials, _) = lab.simulate(&format!("{game}\naccess: [{{ host: h1, loss: 10% }}]"));
    near(trials.mode("adaptive").mean("latency_mean_ms"), 20.0, 1.0);
    assert!(
        trials.mode("adaptive").highest("loss_pct") < 0.4 && trials.highest("route_changes") == 0.0
    );
    let (trials, _) = lab.simulate(&format!(
        "{game}\naccess: [{{ host: h1, direction: up, rate: 44kbit }}]"
    ));
    assert!(
        trials.mode("adaptive").highest("loss_pct") < 1.5 * trials.mode("p2p").highest("loss_pct")
    );
}

#[test]
fn the_walker_loses_under_half_of_what_angel_lets_it() {
    let (trials, _) = Lab::new().run("walk --backend sim --mode angel,adaptive --repeat 40");
    let late = |mode| trials.mode(mode).mean("worst_pair_late_pct");
    assert!(
        late("adaptive") <= late("angel") / 2.0,
        "{} against {}",
        late("adaptive"),
        late("angel")
    );
}

#[test]
fn a_link_that_flickers_back_is_not_trusted_at_once() {
    let dark = |at, loss| format!("{{ at: {at}, between: [a, b], loss: {loss} }}");
    let events = [
        dark("2s", "100%"),
        dark("3s", "0%"),
        dark("6s", "100%"),
        dark("8s", "0%"),
    ]
    .join(", ");
    let (trials, pairs) = Lab::new().simulate(&format!(
        "hosts: [a, b, c]\ndefault_link: {{ rtt: 6ms }}\nevents: [{events}]\ngame: {{ modes: adaptive }}\nduration: 30s"
    ));
    assert_eq!(
        (
            trials.highest("most_pair_route_changes"),
            pairs.pair("a", "b").texts("final_path")
        ),
        (2.0, vec!["a>b"; 3])
    );
}

/// Ours misses at most `most_pct` of the messages in the time measured.
fn misses_at_most(most_pct: f64, scenario: &str) {
    let late_pct = Lab::new().simulate(scenario).0.mean("late_pct");
    assert!(late_pct <= most_pct, "{late_pct}% in {scenario}");
}

const TRIANGLE: &str = "hosts: [a, b, c]\ngame: { modes: adaptive }\n";
const STAR: &str =
    "hosts: [s, a, b, c, d]\ngame: { modes: server-adaptive, server: s, degree: 3 }\n";

#[test]
fn each_direction_takes_its_own_best_path() {
    // Half the round trip would send both ways through c, which takes too long.
    let links = "default_link: { delay: 55ms }
links: [{ from: a, to: b, delay: 40ms }, { from: b, to: a, delay: 190ms }]";
    misses_at_most(17.0, &format!("{TRIANGLE}{links}\nmeasure_from: 5s"));
}

#[test]
fn a_lossy_path_in_time_beats_a_clean_one_that_is_late() {
    let links = "default_link: { rtt: 104ms }\nlinks: [{ between: [a, b], rtt: 180ms, loss: 15% }]";
    misses_at_most(
        2.0,
        &format!("{TRIANGLE}{links}\nduration: 1min\nmeasure_from: 10s"),
    );
}

#[test]
fn a_link_that_has_healed_is_taken_back() {
    let links = "default_link: { rtt: 120ms }
events: [{ at: 5s, between: [a, b], rtt: 600ms }, { at: 15s, between: [a, b], rtt: 140ms }]";
    misses_at_most(
        0.0,
        &format!("{TRIANGLE}{links}\nduration: 1min\nmeasure_from: 30s"),
    );
}

#[test]
fn a_hiccup_does_not_cost_the_only_relay() {
    let links = "default_link: { rtt: 40ms }\nlinks: [{ between: [a, b], rtt: 240ms }]
events: [{ at: 10s, access: c, direction: up, delay: 40ms }, { at: 12s, access: c, direction: up, delay: 1ms }]";
    misses_at_most(
        0.5,
        &format!("{TRIANGLE}{links}\nduration: 1min\nmeasure_from: 5s"),
    );
}

#[test]
fn a_source_with_a_thin_uplink_lets_others_fan_out() {
    // Plain P2P needs 61 kbit/s, and has all of h1's messages late.
    misses_at_most(
        3.0,
        "hosts: 6\ndefault_link: { rtt: 40ms }\naccess: [{ host: h1, direction: up, rate: 45kbit, queue: 30 }]
game: { modes: adaptive }\nduration: 3min\nmeasure_from: 5s",
    );
}

#[test]
fn a_player_whose_way_to_the_server_worsens_gets_direct_links() {
    let links = "default_link: { rtt: 60ms }\nevents: [{ at: 10s, between: [s, a], rtt: 200ms }]";
    misses_at_most(
        2.0,
        &format!("{STAR}{links}\nduration: 1min\nmeasure_from: 15s"),
    );
}

#[test]
fn direct_links_outlast_loss_and_an_outage() {
    let links =
        "default_link: { rtt: 60ms, loss: 2% }\nlinks: [{ between: [s, [a, b, c, d]], rtt: 120ms }]
events: [{ at: 10s, access: a, loss: 100% }, { at: 16s, access: a, loss: 0% }]";
    misses_at_most(
        1.5,
        &format!("{STAR}{links}\nduration: 2min\nmeasure_from: 25s"),
    );
}

#[test]
fn a_server_that_fills_the_air_bundles_its_updates() {
    let (trials, _) = Lab::new().simulate(
        "hosts: [a, b, c, d, e, f, g, h, server]
radio:
  standard: 11b
  positions: { a: [0, 0], b: [5, 0], c: [10, 0], d: [0, 5], e: [10, 5], f: [0, 10], g: [5, 10], h: [10, 10], server: [5, 5] }
game: { server: server, modes: [server, server-adaptive], tick: 40ms }
duration: 1min
measure_from: 15s
repeat: 2",
    );
    assert!(trials.mode("server").mean("late_pct") > 20.0);
    assert!(trials.mode("server-adaptive").highest("late_pct") < 2.0);
    assert_eq!(trials.highest("duplicates"), 0.0);
}

#[test]
fn links_that_were_not_worth_the_air_are_used_again_when_interference_ends() {
    misses_at_most(
        0.5,
        "hosts: [a, b, c]
default_link: { rtt: 2ms }
access: [{ host: '*', rate: 2Mbit }]
game: { modes: adaptive, tick: 10ms }
events:
  - { at: 10s, access: [a, b, c], loss: 50%, rate: 40kbit }
  - { at: 30s, access: [a, b, c], loss: 0%, rate: 2Mbit }
duration: 90s
measure_from: 38s",
    );
}

#[test]
fn recovery_covers_every_harm_and_tells_of_one_never_mended() {
    // The second harm leaves b no way at all.
    let (trials, _) = Lab::new().simulate(&format!(
        "{TRIANGLE}default_link: {{ rtt: 40ms }}\nevents: [{{ at: 2s, down: [a, b] }}, {{ at: 6s, down: [b, c] }}]"
    ));
    assert!(trials.highest("recovery_ms") < 400.0);
    near(trials.mean("unmended_ms"), 4000.0, 1e-6);

    // The second harm, a longer delay, is under the threshold until the link is cut.
    let (trials, _) = Lab::new().simulate(
        "hosts: [a, b, c, d]\ndefault_link: { rtt: 40ms }\ngame: { modes: angel, master: a, probe_interval: 100ms }
events: [{ at: 2s, down: [a, b] }, { at: 6s, between: [c, d], rtt: 160ms }, { at: 12s, down: [c, d] }]\nduration: 16s",
    );
    assert!(trials.mean("recovery_ms") > 6000.0 && trials.highest("unmended_ms") == 0.0);
}
