use crate::lab::{Lab, near};

const FAR_SERVER: &str = "hosts: [a, b, c, s]\ndefault_link: { delay: 20ms }
links: [{ between: [s, [a, b]], delay: 60ms }, { between: [s, c], delay: 10ms }, { between: [c, [a, b]], delay: 55ms }]
duration: 4s\nmeasure_from: 3s\nrepeat: 1\n";

#[test]
fn a_slow_pair_talks_directly_on_real_sockets_and_the_server_sends_less() {
    let lab = Lab::alone();
    lab.write(
        "s.yaml",
        format!("{FAR_SERVER}game: {{ server: s, degree: 1, modes: [server, server-location, server-adaptive] }}"),
    );
    let (trials, pairs) = lab.run("s.yaml");
    near(
        pairs.mode("server").pair("a", "b").mean("latency_p50_ms"),
        60.0 + 2.0 + 60.0,
        1.0,
    );
    assert_eq!(
        (
            trials.mode("server").mean("overhead_wire_pct"),
            trials.highest("loss_pct")
        ),
        (0.0, 0.0)
    );
    for mode in ["server-location", "server-adaptive"] {
        near(
            pairs.mode(mode).pair("a", "b").mean("latency_p50_ms"),
            20.0,
            1.0,
        );
        assert!(
            trials.mode(mode).mean("server_bytes") < trials.mode("server").mean("server_bytes")
        );
        assert_eq!(
            (
                trials.mode(mode).mean("players_improved"),
                trials.mode(mode).mean("pairs_within_limit")
            ),
            (2.0, 3.0)
        );
    }
}

#[test]
fn hand_overs_neither_lose_nor_double_an_update() {
    let lab = Lab::new();
    for setting in [
        "game.procedure=time-constraint,quality-control,message-exchange",
        "game.relay=snapshots",
        "game.interest=300",
    ] {
        let (trials, _) = lab.run(&format!(
            "location --backend sim --repeat 2 --set measure_from=0s --set {setting}"
        ));
        assert!(
            trials.mode("server-location").mean("route_changes") > 0.0,
            "{setting}"
        );
        assert_eq!(
            (trials.highest("loss_pct"), trials.highest("duplicates")),
            (0.0, 0.0),
            "{setting}"
        );
        assert!(
            trials.mode("server-location").highest("position_error_ms") < 0.5,
            "{setting}"
        );
    }
}

#[test]
fn a_direct_link_that_fails_falls_back_to_the_server() {
    let events = "events: [{ at: 2s, from: a, to: b, loss: 100% }]";
    let (trials, pairs) = Lab::new().simulate(&format!(
        "{}{events}\ngame: {{ server: s, modes: server-location }}",
        FAR_SERVER.replace("4s", "6s").replace("3s", "4s")
    ));
    assert_eq!(
        (
            trials.highest("loss_pct"),
            pairs.pair("a", "b").texts("final_path")
        ),
        (0.0, vec!["a>s>b"])
    );
}

#[test]
fn only_the_measuring_mode_avoids_a_direct_path_slower_than_its_geography() {
    let network = "hosts: [l1, l2, l3, a, b, s]\ndefault_link: { delay: 30ms }
links: [{ between: [s, [a, b]], delay: 55ms }, { between: [a, b], delay: 200ms }]\nduration: 6s\nmeasure_from: 4s\nrepeat: 1";
    let (trials, _) = Lab::new().simulate(&format!(
        "{network}\ngame: {{ server: s, virtually_close: 0, modes: [server-location, server-adaptive] }}"
    ));
    assert_eq!(trials.texts("pairs_made_worse"), ["1", "0"]);
}

#[test]
fn a_direct_link_that_loses_more_makes_its_pair_worse() {
    let (trials, _) = Lab::new().simulate(
        "hosts: [s, a, b, c, d]\ndefault_link: { rtt: 195ms, loss: 8% }\nlinks: [{ between: [s, [a, b, c, d]], rtt: 100ms }]
game: { modes: [server-location, server-adaptive], server: s, degree: 3, deadline: 150ms, limit: 100ms }
duration: 20s\nmeasure_from: 5s",
    );
    assert!(trials.mode("server-location").mean("pairs_made_worse") > 5.0);
    assert_eq!(
        trials.mode("server-adaptive").highest("pairs_made_worse"),
        0.0
    );
}

#[test]
fn pairs_that_exchange_nothing_are_not_within_the_limit() {
    let (trials, _) = Lab::new()
        .simulate("hosts: 11\ndefault_link: { rtt: 300ms }\ngame: { modes: server, server: h1, interest: 150 }");
    assert_eq!(trials.highest("pairs_within_limit"), 0.0);
    assert_eq!(trials.highest("players_within_limit"), 0.0);
}
