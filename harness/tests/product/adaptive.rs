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
    let (angel, ours) = (trials.mode("angel"), trials.mode("adaptive"));
    assert!(
        ours.mean("worst_pair_late_pct") <= angel.mean("worst_pair_late_pct") / 5.0
            && ours.mean("wire_bytes") <= angel.mean("wire_bytes")
    );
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
fn a_relay_whose_uplink_fills_is_given_up() {
    let (trials, pairs) = Lab::new().run("wired --backend sim --mode p2p,adaptive --duration 10min --set access.c.direction=up --set access.c.rate=36kbit");
    assert!(
        trials.mode("adaptive").mean("latency_mean_ms")
            < trials.mode("p2p").mean("latency_mean_ms") + 1.0
    );
    assert!(
        trials.highest("most_pair_route_changes") <= 2.0
            && pairs.pair("a", "b").texts("final_path") == ["a>b"; 6]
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
