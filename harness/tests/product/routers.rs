//! Routers, topology files and queues, as scenarios and programs meet them.

use crate::lab::{Lab, near, soon};

/// From a to b through two routers, with these settings between them.
fn dumbbell(middle: &str) -> String {
    format!(
        "hosts: [a, b]\nrouters: 2\ntcp: {{ cc: cubic, ecn: true }}\nlinks:
  - {{ between: [a, r1], delay: 1ms }}
  - {{ between: [r1, r2], {middle} }}
  - {{ between: [r2, b] }}"
    )
}

const SQUARE: &str = r#"graph [
  node [ id 1 label "North" Longitude 0 Latitude 9 ] node [ id 2 label "South" Longitude 0 Latitude -9 ]
  node [ id 3 label "Far East" Longitude 40 Latitude 0 ] node [ id 4 label "<b>&amp;" ]
  edge [ source 1 target 4 ] edge [ source 4 target 2 ] edge [ source 1 target 3 ] edge [ source 3 target 2 ] ]"#;

#[test]
fn a_throttle_ends_when_it_is_undone() {
    let (trials, _) = Lab::new().simulate(
        "hosts: [a, b]\ndefault_link: { delay: 10ms, rate: 8Mbit }
events: [{ at: 1s, between: [a, b], rate: 20kbit }, { at: 4s, between: [a, b], rate: 8Mbit }]
game: { modes: [p2p], tick: 10ms, message_size: 960 }\nmeasure_from: 4200ms",
    );
    assert_eq!(trials.mean("loss_pct"), 0.0);
    near(trials.mean("latency_p99_ms"), 11.0, 0.05);
}

#[test]
fn tcp_crosses_routers_whole_and_hears_of_congestion_by_marks_alone() {
    let lab = Lab::alone();
    let scenario = dumbbell("delay: 2ms, rate: 50Mbit, aqm: fq-codel");
    for (address, to) in [("0.0.0.0:9000", "b:9000"), ("[::]:9000", "[fd77::2]:9000")] {
        soon(
            || {
                lab.measure(
                    &scenario,
                    &format!("drain {address}"),
                    &format!("pour {to} 0.7"),
                )
            },
            |got| {
                got.within("tcp_mbit", 42.0, 49.0)
                    && got.get("garbled") == 0.0
                    && got.get("retransmitted_pct") < 0.1
            },
        );
    }
}

#[test]
fn a_router_says_that_a_packet_is_too_big_or_fragments_it() {
    let lab = Lab::alone();
    let scenario = dumbbell("delay: 1ms, mtu: 1300");
    for (address, to) in [("0.0.0.0:9000", "b:9000"), ("[::]:9000", "[fd77::2]:9000")] {
        soon(
            || {
                lab.measure(
                    &scenario,
                    &format!("drain {address}"),
                    &format!("pour {to} 0.3"),
                )
            },
            |got| got.get("tcp_mbit") > 50.0 && got.get("garbled") == 0.0,
        );
    }

    let got = lab.measure(
        &scenario,
        "receive 0.0.0.0:9000 --count 20 --idle 0.3",
        "send b:9000 --count 20 --rate 500 --size 4000",
    );
    assert_eq!(got.get("received"), 20.0);
}

#[test]
fn a_jumbo_packet_crosses_as_one() {
    let lab = Lab::alone();
    lab.write(
        "s.yaml",
        "hosts: [a, b]\ndefault_link: { mtu: 9000 }\naccess: [{ host: a, rate: 1Gbit }]\nrepeat: 1\ntolerance: 200ms\nprograms:
  - { host: b, run: 'gauge receive 0.0.0.0:9000 --count 10 --idle 9', background: true, ready: { udp: 9000 } }
  - { host: a, run: 'gauge send b:9000 --count 10 --rate 500 --size 8972; sleep 0.1' }",
    );
    assert_eq!(lab.run("s.yaml").0.mean("packets_delivered"), 10.0);
}

#[test]
fn dualpi2_keeps_a_scalable_senders_queue_short_beside_cubic() {
    let lab = Lab::alone();
    let programs = "programs:
  - { host: b, run: 'gauge drain 0.0.0.0:9000', background: true, ready: { tcp: 9000 } }
  - { host: b, run: 'gauge acknowledge 0.0.0.0:9001', background: true, ready: { udp: 9001 } }
  - { host: a, run: 'gauge pour b:9000 60', background: true }
  - { host: a, run: 'gauge prague b:9001 4 >> $LAGLAB_METRICS' }";
    let network =
        dumbbell("delay: 9ms, rate: 40Mbit, aqm: dualpi2").replace("ecn: true", "ecn: false");
    lab.write(
        "s.yaml",
        format!("{network}\n{programs}\nrepeat: 1\ntolerance: 200ms"),
    );

    soon(
        || lab.run("s.yaml").0.0.remove(0),
        |got| {
            got.number("queue_p99_ms") < 2.0
                && (8.0..32.0).contains(&got.number("prague_mbit"))
                && got.number("packets_marked") > 0.0
        },
    );
}

#[test]
fn a_topology_runs_with_what_it_assumed_said_and_its_graph_drawn() {
    let lab = Lab::new();
    lab.write("square.gml", SQUARE).write(
        "s.yaml",
        "hosts: [a, South]\ntopology: { file: square.gml, attach: { a: north } }\ngame: { modes: [p2p] }
events: [{ at: 4s, down: [North, '<b>&'] }]\nreroute_after: 500ms",
    );
    lab.sh("laglab check s.yaml --draw map.svg")
        .ends(0)
        .says("South <> South-router")
        .says("1 router without coordinates went between their neighbours, which decides the delay of 2 of 4 links");
    assert!(lab.read("map.svg").contains("&lt;b&gt;&amp;"));

    // Eighteen degrees of a meridian take 10 ms, and the way round by the east 45.4.
    let (trials, pairs) = lab.run("s.yaml --backend sim");
    near(pairs.mean("direct_delay_ms"), 10.0, 0.02);
    near(trials.mean("latency_p99_ms"), 45.4, 0.1);
    near(trials.mean("loss_pct"), 5.0, 0.6);
    let report = lab.read("out/report.html");
    assert!(report.contains("went between their neighbours") && report.contains("Far East"));
}

#[test]
fn hosts_are_drawn_anew_in_each_repeat_alike_in_every_mode_and_whoever_else_there_is() {
    let lab = Lab::new();
    lab.write("square.gml", SQUARE);
    let delays = |hosts: &str, mode: &str| {
        let (_, pairs) = lab.simulate(&format!(
            "hosts: [{hosts}]\ntopology: square.gml\ngame: {{ modes: [p2p, angel] }}\nduration: 1s\nrepeat: 8"
        ));
        let pair = pairs.mode(mode).pair("a", "b");
        Vec::from_iter(pair.texts("direct_delay_ms").into_iter().map(String::from))
    };

    let drawn = delays("a, b", "p2p");
    assert!(drawn.iter().any(|delay| *delay != drawn[0]));
    assert_eq!(drawn, delays("x, b, a", "angel"));
}

#[test]
fn a_path_may_outlast_the_usual_ttl_and_one_that_outlasts_any_is_named() {
    let lab = Lab::alone();
    for routers in [254, 255] {
        let nodes = (0..routers).map(|id| format!("node [ id {id} ]\n"));
        let edges =
            (1..routers).map(|id| format!("edge [ source {} target {id} dist 1 ]\n", id - 1));
        lab.write(
            &format!("{routers}.gml"),
            format!("graph [ {} ]", String::from_iter(nodes.chain(edges))),
        );
    }
    let chain = |routers: u32| {
        format!(
            "hosts: [a, b]\ntopology: {{ file: {routers}.gml, attach: {{ a: 0, b: {} }} }}",
            routers - 1
        )
    };

    let got = lab.measure(
        &chain(254),
        "receive 0.0.0.0:9000 --count 5 --idle 0.3",
        "send b:9000 --count 5 --rate 500",
    );
    assert_eq!(got.get("received"), 5.0);
    assert_eq!(
        lab.simulate(&format!("{}\ngame: {{}}", chain(254)))
            .0
            .highest("loss_pct"),
        0.0
    );

    lab.write("s.yaml", chain(254))
        .sh("laglab check s.yaml")
        .ends(0)
        .never_says("TTL");
    lab.write("s.yaml", chain(255))
        .sh("laglab check s.yaml")
        .ends(0)
        .says("cross 255 routers");
}

#[test]
fn a_sweep_says_what_each_of_its_topologies_left_open() {
    let lab = Lab::new();
    lab.write("square.gml", SQUARE)
        .write("s.yaml", "hosts: 2\ntopology: shipped:europe.gml\nsweep: { topology.file: ['shipped:europe.gml', square.gml] }");
    lab.sh("laglab check s.yaml")
        .ends(0)
        .says("square.gml: 1 router without");
}

#[test]
fn a_run_says_when_it_meets_only_a_small_part_of_a_trace() {
    let lab = Lab::new();
    lab.write("long.csv", "time_s,delay_ms\n0,10\n50,30\n").write(
        "s.yaml",
        "hosts: 2\ndefault_link: { trace: long.csv }\ngame: { modes: [p2p] }\nduration: 2s\nrepeat: 12",
    );
    lab.sh("laglab run s.yaml --backend sim --out fixed")
        .ends(0)
        .says("only that 2% of it");
    assert_eq!(
        lab.rows("fixed/trials.csv").highest("latency_mean_ms"),
        10.0
    );

    lab.sh("laglab run s.yaml --backend sim --out drawn --set default_link.trace.offset=random")
        .ends(0)
        .never_says("only that");
    near(
        lab.rows("drawn/trials.csv").mean("latency_mean_ms"),
        20.0,
        9.0,
    );
}

#[test]
fn a_wrong_key_of_the_graph_is_an_error_with_its_line() {
    let lab = Lab::new();
    lab.write("square.gml", SQUARE);
    let routed = "hosts: [a, b]\nrouters: 2\nlinks: [{ between: [[a, b], r1] }]\n";
    let plain = "hosts: [a, b]\n\n\n";

    for (start, last, words) in [
        (
            routed,
            "events: [{ at: 1s, between: [a, b], loss: 1% }]",
            "go through routers",
        ),
        (
            routed,
            "events: [{ at: 1s, down: [r1, r2] }]",
            "there is no link from `r1` to `r2`",
        ),
        (
            routed,
            "events: [{ at: 1s, down: [[a, r1]] }]",
            "name both ends",
        ),
        (
            routed,
            "access: [{ host: r1, delay: 1ms }]",
            "`r1` is a router",
        ),
        (routed, "radio: {}", "no routers"),
        (
            "hosts: [a, b]\ntopology: square.gml\n\n",
            "links: [{ between: [a, b], loss: 1% }]",
            "bypasses their routers",
        ),
        (
            "hosts: [a, b]\ntopology: square.gml\n\n",
            "links: [{ between: [North, South], loss: 1% }]",
            "has no link",
        ),
        (
            plain,
            "default_link: { mtu: 9000, police: { rate: 1Mbit, burst: 3kB } }",
            "at least `9000B`",
        ),
        (plain, "routers: [B]", "is called `B` too"),
        (plain, "routers: 10001", "at most 10000"),
        (
            plain,
            "topology: { file: square.gml, attach: { a: Nort } }",
            "did you mean `North`?",
        ),
        (
            plain,
            "topology: { file: square.gml, each_link: { aqm: pie } }",
            "without a rate",
        ),
        (
            plain,
            "default_link: { rate: 1Mbit, aqm: fq-codle }",
            "did you mean `fq-codel`?",
        ),
        (
            plain,
            "default_link: { rate: 1Mbit, aqm: { kind: pie, quantum: 300 } }",
            "pie has no `quantum`",
        ),
        (
            plain,
            "default_link: { rate: 1Mbit, aqm: { kind: pie, targt: 1ms } }",
            "did you mean `target`?",
        ),
        (
            plain,
            "default_link: { police: { rate: 1Mbit } }",
            "the bucket's size",
        ),
        (
            plain,
            "default_link: { police: { rate: 1Mbit, burst: 1kB } }",
            "no full-size packet",
        ),
        (plain, "default_link: { drop: [0] }", "counted from 1"),
        (plain, "default_link: { mtu: 9001 }", "between 68 and 9000"),
    ] {
        lab.write("s.yaml", format!("{start}{last}"));
        lab.sh("laglab check s.yaml")
            .ends(2)
            .says("s.yaml:4")
            .says(words);
    }

    lab.write("s.yaml", format!("{routed}game: {{ join: pure }}"));
    lab.sh("laglab check s.yaml")
        .ends(2)
        .says("routers do not pass on");
}

#[test]
fn netem_refuses_by_name_what_the_kernel_cannot_do() {
    let lab = Lab::new();
    let check = |link: &str, event: &str| {
        let events = if event.is_empty() {
            String::new()
        } else {
            format!("{{ at: 1s, between: [a, b], {event} }}")
        };
        lab.write(
            "s.yaml",
            format!("hosts: [a, b]\ndefault_link: {{ {link} }}\nevents: [{events}]"),
        );
        lab.sh("laglab check s.yaml --backend netem")
    };

    for (link, event, words) in [
        ("jitter: 1ms", "", "`jitter` without a `delay`"),
        (
            "delay: 5ms, reorder: 5%",
            "delay: 0ms",
            "`reorder` without a `delay`",
        ),
        ("rate: 1Mbit, aqm: dualpi2", "", "dualpi2"),
        ("rate: 1Mbit, aqm: codel, queue: 50ms", "", "not in packets"),
        ("rate: 1Mbit", "aqm: pie", "changes the kind of `aqm`"),
        ("police: { rate: 1Mbit, burst: 9kB }", "", "`police`"),
        ("drop: [1]", "", "`drop`"),
        ("mtu: 9000", "", "`mtu`"),
    ] {
        check(link, event).ends(2).says(words);
    }

    check("delay: 9ms, jitter: 1ms", "")
        .ends(0)
        .says("netem cannot keep both");
    check("delay: 9ms, jitter: 1ms, keep_order: false", "")
        .ends(0)
        .never_says("netem cannot");
    lab.sh("laglab check dumbbell --backend netem && laglab check parking-lot --backend netem")
        .ends(0);
}
