//! Flows, links and built-in traffic, through the command line.

use crate::lab::{Lab, near, soon};

const CALL: &str = "hosts: [a, b, c]\ndefault_link: { rtt: 40ms }
bottlenecks: [{ name: wan, between: [[a, c], b], rate: 4Mbit, queue: 20 }]
traffic: [{ from: a, to: b, udp: 1Mbit, port: 7777 }]
duration: 4s\n";

#[test]
fn udp_traffic_runs_alone_in_the_simulator_and_fills_every_table() {
    let lab = Lab::new();
    let (_, pairs) = lab.simulate(&format!(
        "{CALL}events: [{{ at: 1s, partition: [b] }}, {{ at: 2s, heal: true }}]"
    ));

    let flow = lab
        .rows("out/flows.csv")
        .pair("a", "b")
        .with("to_port", "7777");
    near(flow.mean("mbit"), 0.75, 0.005);
    near(flow.mean("loss_pct"), 25.0, 0.3);
    near(flow.mean("delay_p99_ms"), 20.0 + 1228.0 * 8.0 / 4e3, 1e-6);
    near(flow.mean("longest_gap_ms"), 1000.0, 20.0);
    assert_eq!(flow.mean("dropped_partition"), flow.mean("lost"));
    assert_eq!(pairs.pair("a", "b").mean("loss_pct"), flow.mean("loss_pct"));

    let link = lab.rows("out/links.csv").with("link", "wan, from a's side");
    near(
        link.mean("utilisation_pct"),
        75.0 / 4.0 * 1228.0 / 1200.0,
        0.1,
    );

    let series = lab
        .rows("out/series.csv")
        .with("subject", "a>b:udp/7777")
        .with("metric", "mbit");
    assert_eq!(series.with("time_s", "1.5").mean("value"), 0.0);
    near(series.with("time_s", "3").mean("value"), 1.0, 0.1);

    let timeline = lab.read("out/trials/00001-1/timeline.log");
    let place = |words| timeline.find(words).unwrap_or_else(|| panic!("{timeline}"));
    assert!(
        place("partition: [b]") < place("dropped (partition)")
            && place("dropped (partition)") < place("heal: true")
    );
    assert!(
        lab.read("out/flow-summary.csv")
            .contains("a>b:udp/7777,delay_p99_ms,22.456,")
    );
}

#[test]
fn flows_and_links_are_held_to_limits_and_judged_by_compare() {
    let lab = Lab::new();
    let expect = "expect:
  a>b:udp/7777.delay_p99_ms: { max: 30 }
  A > B.mbit: { max: 3 }
  wan.dropped: { max: 0 }";
    lab.write("s.yaml", format!("{CALL}{expect}"));
    let run = |options: &str| lab.sh(&format!("laglab run s.yaml --backend sim {options}"));

    run("--out base").ends(0).says("wan, from b's side.dropped");
    near(lab.rows("base/trials.csv").mean("A > B.mbit"), 1.0, 1e-6);
    run("--set traffic.0.udp=5Mbit --out flood")
        .ends(1)
        .says("over the maximum of 30");

    run("--set traffic.0.udp=1.2Mbit --out more").ends(0);
    lab.sh("laglab compare base base").ends(0);
    lab.sh("laglab compare base more")
        .ends(1)
        .says("REGRESSION: worse");
    run("--set traffic.0.port=7778 --out moved")
        .ends(1)
        .says("there was a>b:udp/7778");
    lab.sh("laglab trend base more && grep -q 'udp/7777.delay_p99_ms' trend.html")
        .ends(0);
}

#[test]
fn mistakes_in_traffic_and_in_names_of_flows_are_refused_with_their_cause() {
    let lab = Lab::new();
    for (keys, words) in [
        (
            "expect: { 'a>z:udp/1.mbit': { max: 1 } }",
            "unknown host `z`",
        ),
        (
            "expect: { 'a>b:udp.mbit': { max: 1 } }",
            "name a flow as in",
        ),
        (
            "expect: { 'a>b:udp/1.delay_p98_ms': { max: 1 } }",
            "a flow has no `delay_p98_ms`",
        ),
        (
            "expect: { 'lan.dropped': { max: 1 } }",
            "there is no link `lan`",
        ),
        (
            "expect: { 'wan.delay_p99_ms': { max: 1 } }",
            "a link has no `delay_p99_ms`",
        ),
        ("expect: { mbit: { max: 1 } }", "say whose it is"),
    ] {
        lab.write("s.yaml", format!("{CALL}{keys}"));
        lab.sh("laglab check s.yaml")
            .ends(2)
            .says("s.yaml:6")
            .says(words);
    }

    lab.write("s.yaml", CALL);
    for (setting, words) in [
        ("tcp=cubic", "give one of"),
        ("to=a", "the same host"),
        ("at=4s", "not before the trial's end"),
        ("udp=100Gbit", "a million datagrams a second"),
        ("size=2kB", "1 to 1472 bytes"),
        ("connections=2", "goes with `tcp`"),
    ] {
        lab.sh(&format!("laglab check s.yaml --set traffic.0.{setting}"))
            .ends(2)
            .says(words);
    }
    lab.sh("laglab check cubic-bbr --backend sim")
        .ends(2)
        .says("`traffic` over TCP");
}

#[test]
fn cross_traffic_delays_the_game_of_those_who_play() {
    let lab = Lab::new();
    let (trials, pairs) = lab.simulate(
        "hosts: [a, b, store]\ndefault_link: { rtt: 20ms }\naccess: [{ host: a, direction: down, rate: 2Mbit, queue: 100ms }]
game: { players: [a, b], modes: p2p }\ntraffic: [{ from: store, to: a, udp: 3Mbit }]\nmeasure_from: 1s\nduration: 4s",
    );

    assert_eq!(pairs.0.len(), 2 * trials.0.len());
    near(pairs.pair("a", "b").mean("latency_p50_ms"), 10.0, 0.01);
    near(pairs.pair("b", "a").mean("latency_p50_ms"), 110.0, 6.0);
    lab.rows("out/flows.csv")
        .pair("b", "a")
        .with("to_port", "47700");
}

#[test]
fn tcp_traffic_runs_the_algorithm_that_it_names_for_the_time_that_it_is_given() {
    let lab = Lab::alone();
    // Where the kernel keeps CUBIC from a host's default, it is put on the route, which overrides a socket's choice.
    lab.scenario(
        "tcp: { cc: cubic }\naccess: [{ host: b, rate: 20Mbit, queue: 2bdp }]
traffic: [{ from: a, to: b, tcp: reno, at: 200ms, for: 1s, connections: 2 }]
programs: [{ host: a, at: 700ms, run: 'true' }]",
    );

    soon(
        || {
            lab.run("s.yaml");
            lab.rows("out/flows.csv").pair("a", "b").0
        },
        |flows| {
            let total: f64 = flows.iter().map(|it| it.number("mbit")).sum();
            let is_timely = |it: &crate::lab::Row| {
                it.number("start_s") >= 0.2 && (1.15..1.35).contains(&it.number("end_s"))
            };
            flows.len() == 2 && flows.iter().all(is_timely) && (17.0..19.5).contains(&total)
        },
    );
    let figures = &lab.json("out/trials/00001-1/trial.json")["figures"];
    assert_eq!(figures["tcp"], serde_json::json!({ "reno": ["a"] }));

    lab.sh("laglab run s.yaml --set traffic.0.tcp=nonesuch")
        .ends(2)
        .says("this kernel has");
}

#[test]
fn a_programs_fragments_and_repeated_segments_count_once_in_their_flows() {
    let lab = Lab::alone();
    lab.write(
        "send.py",
        "import socket
udp = socket.socket(type=socket.SOCK_DGRAM)
for _ in range(10):
    udp.sendto(bytes(4000), ('b', 7777))
with socket.create_connection(('b', 9000)) as tcp:
    tcp.sendall(bytes(1_000_000))
    tcp.shutdown(socket.SHUT_WR)
    tcp.recv(1)",
    );
    // Reordering makes TCP send again what was not lost.
    lab.scenario(
        "links: [{ from: a, to: b, delay: 5ms, reorder: 10% }]\nprograms:
  - { host: b, run: 'gauge drain 0.0.0.0:9000', background: true, ready: { tcp: 9000 } }
  - { host: a, run: 'python3 send.py; echo all sent' }",
    );
    lab.run("s.yaml");

    let flows = lab.rows("out/flows.csv");
    let udp = flows.with("flow", "a>b:udp/7777");
    assert_eq!((udp.mean("packets"), udp.mean("bytes")), (30.0, 40_000.0));
    assert_eq!(flows.with("flow", "a>b:tcp/9000").mean("bytes"), 1e6);

    let timeline = lab.read("out/trials/00001-1/timeline.log");
    assert!(
        timeline.contains("| all sent") && timeline.contains("exits with status 0"),
        "{timeline}"
    );
}

#[test]
fn traffic_that_falls_silent_lasts_as_long_as_it_was_meant_to() {
    let lab = Lab::new();
    lab.simulate(
        "hosts: [a, b]\ndefault_link: { rtt: 10ms }\nduration: 4s
traffic: [{ from: a, to: b, udp: 1Mbit }]\nevents: [{ at: 1s, crash: a }]",
    );
    let flows = lab.rows("out/flows.csv");
    near(flows.mean("mbit"), 0.25, 0.005);
    near(flows.mean("longest_gap_ms"), 3000.0, 20.0);
}

#[test]
fn a_connection_that_stalls_lasts_until_the_end() {
    let lab = Lab::alone();
    lab.scenario(
        "access: [{ host: a, rate: 5Mbit }]\nduration: 2s\nevents: [{ at: 200ms, pause: b }]
programs:
  - { host: b, run: 'gauge drain 0.0.0.0:9000', background: true, ready: { tcp: 9000 } }
  - { host: a, run: 'gauge pour b:9000 9', background: true }",
    )
    .run("s.yaml");
    let flow = lab.rows("out/flows.csv").pair("a", "b");
    near(flow.mean("lasted_s"), 1.8, 0.25);
    assert!(flow.mean("wire_mbit") > flow.mean("mbit"));
}

#[test]
fn a_flow_that_only_one_run_names_is_neither_a_regression_nor_a_pass() {
    let lab = Lab::new();
    lab.scenario(
        "traffic: [{ from: a, to: b, udp: 1Mbit }]\nexpect: { a>b.mbit: { better: higher } }",
    );
    let run = "laglab run s.yaml --backend sim --repeat 3";
    lab.sh(&format!(
        "{run} --out one && {run} --set 'expect.a>b.delay_p50_ms.max=9' --out two"
    ))
    .ends(0);
    lab.sh("laglab compare two one").ends(0);
    lab.sh("laglab compare one two")
        .ends(3)
        .says("the baseline did not name it");
}
