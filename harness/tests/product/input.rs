use crate::lab::{Lab, near};

#[test]
fn a_wrong_scenario_gets_its_line_and_a_suggestion() {
    let lab = Lab::new();
    let link = |keys: &str| {
        format!(
            "hosts: [alice, bob]\ngame: {{}}\nlinks:\n  - {{ between: [alice, bob], {keys} }}\n"
        )
    };
    for (text, line, words) in [
        (link("dealy: 1ms"), 4, "did you mean `delay`?"),
        (link("rtt: 40"), 4, "`40ms` or `40s`"),
        (link("loss: 0.4"), 4, "`40%` or `0.4%`"),
        (link("loss: 101%"), 4, "over 100%"),
        (link("loss: .nan"), 4, "not a number"),
        (link("burst: .nan"), 4, "burst"),
        (link("rtt: 2ms, delay: 1ms"), 4, "not both"),
        (link("rtt: 2ms, rtt: 3ms"), 4, "duplicate"),
        (link("rtt: "), 4, "no value"),
        (link("queue: 5"), 4, "add `rate`"),
        (link("rtt: 2ms") + "  - { from: bob, to: alice }", 5, "given twice"),
        (link("rtt: 2ms") + "events:\n  - { at: 1s, kill: alise }", 6, "did you mean `alice`?"),
        (link("rtt: 2ms") + "events:\n  - { at: 1h, kill: bob }", 6, "after the trial's end"),
        (link("rtt: 2ms") + "expect: { late_pc: { max: 1 } }", 5, "did you mean `late_pct`?"),
        ("hosts: 3\ndefault_link: {}\ngame:\n  modes: [server]".into(), 4, "needs a server"),
        (
            "hosts: 3\ndefault_link: {}\ngame:\n  server: h1\n  weights: { closeness: 0.5, latency: 0.6 }".into(),
            5,
            "sum to 1",
        ),
        ("hosts: 3\ngame:\n  modes: [angle]".into(), 3, "did you mean `angel`?"),
        ("hosts: [a, A]".into(), 1, "twice"),
        (link("target: 5ms"), 4, "expected one of"),
        ("hosts: 2\nseed: \"2\"".into(), 2, "quotation marks"),
        (format!("hosts: 2\nvars: {}{}", "[".repeat(20), "]".repeat(20)), 2, "nested 16 deep"),
        ("hosts: 5000".into(), 1, "2 to 1000"),
        ("# nothing\n".into(), 1, "empty"),
    ] {
        lab.write("s.yaml", text).sh("laglab run s.yaml").ends(2).says(&format!("s.yaml:{line}:")).says(words);
    }
    assert!(!lab.path("results").exists());
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    let lab = Lab::new();
    lab.sh("laglab run ping --backend sim")
        .ends(2)
        .says("`programs`");
    lab.sh("laglab run walk --backend netem")
        .ends(2)
        .says("`radio`");
    lab.sh("laglab run wired --backend sim --pcap")
        .ends(2)
        .says("`--pcap`");
    lab.sh("laglab run wired --set links.a-x.loss=1%")
        .ends(2)
        .says("--set links.a-x.loss=1%")
        .says("unknown host `x`");
    lab.sh("laglab run ping --set vars.tick=3")
        .ends(2)
        .says("no such value");
    lab.write("s.yaml", "hosts: 3\ngame: {}")
        .sh("laglab run s.yaml")
        .ends(2)
        .says("no chain of two-way links");
    lab.sh("mkdir mine; touch mine/thesis; laglab run wired --out mine")
        .ends(2)
        .says("not empty");
}

#[test]
fn a_scenario_as_people_save_it_gives_the_same_tables() {
    let lab = Lab::new();
    let clean =
        lab.simulate("hosts: [a, b]\ndefault_link: { rtt: 40ms, loss: 5%, rate: 1Mbit }\ngame: { modes: [p2p] }\n").0;
    let typed = "\u{feff}# mine\r\n\r\nHosts:\u{a0}[\"a\", 'b']\r\nRepeat: \"3\"\r\nDefault-Link: { RTT: 40 MS, Loss: 5 %, rate: 1 Mbps, }\r\nGAME:\r\n  modes: P2P\r\n";
    assert_eq!(lab.simulate(typed).0.0, clean.0);
    lab.write(
        "wide.yaml",
        typed
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    assert_eq!(lab.run("wide.yaml --backend sim").0.0, clean.0);
}

#[test]
fn a_matrix_keeps_its_asymmetry_and_its_names_stay_text() {
    let lab = Lab::new();
    lab.write(
        "m.csv",
        ",São Paulo,=1+1,<i>x/y</i>\nSão Paulo,0,100,0\n=1+1,60,0,20\n<i>x/y</i>,0,0,0\n",
    );
    let (_, pairs) =
        lab.simulate("matrix: { file: m.csv, unit: ms }\ngame: { modes: p2p }\nrepeat: 1");
    near(
        pairs.pair("São Paulo", "'=1+1").mean("latency_p50_ms"),
        50.0,
        1e-9,
    );
    near(
        pairs.pair("'=1+1", "São Paulo").mean("latency_p50_ms"),
        30.0,
        1e-9,
    );
    assert_eq!(
        pairs
            .pair("São Paulo", "<i>x/y</i>")
            .texts("latency_p50_ms"),
        [""]
    );
    assert!(
        ["out/report.html", "out/plots/paths.svg"]
            .iter()
            .all(|file| !lab.read(file).contains("<i>"))
    );
    lab.sh("laglab check scenario.yaml")
        .ends(0)
        .says("1 take the other direction's value, and 2 are left without a link");
}

#[test]
fn hosts_picked_at_random_change_with_the_repeat_and_not_with_the_mode() {
    let lab = Lab::new();
    lab.write(
        "m.txt",
        (0..30)
            .map(|a| {
                (0..30)
                    .map(|b| format!("{} ", 10 + a + b))
                    .collect::<String>()
                    + "\n"
            })
            .collect::<String>(),
    );
    let (_, pairs) = lab.simulate(
        "matrix: { file: m.txt, unit: ms, pick: 4 }\ngame: { master: h7 }\nduration: 1s\nrepeat: 2",
    );
    assert_eq!(
        pairs.mode("p2p").texts("from"),
        pairs.mode("angel").texts("from")
    );
    assert!(
        pairs.with("repeat", "1").texts("from") != pairs.with("repeat", "2").texts("from")
            && pairs.with("from", "h7").0.len() == 12
    );
}

#[test]
fn nodes_may_count_from_one_and_spare_ones_are_named() {
    let lab = Lab::new();
    let standing = |node: u32| {
        format!(
            "$node_({node}) set X_ {}\n$node_({node}) set Y_ 0\n",
            node * node * 100
        )
    };
    let check = |nodes: std::ops::Range<u32>, more: &str| {
        lab.write("m.ns", String::from_iter(nodes.map(standing)))
            .write(
                "s.yaml",
                format!("hosts: [a, b]\nradio: {{ movement: m.ns, {more} }}\ngame: {{}}"),
            )
            .sh("laglab check s.yaml")
    };

    check(1..3, "").ends(0).says("node 1 is the first host");
    check(0..4, "")
        .ends(0)
        .says("not used: 2, 3")
        .never_says("no node 0");
    check(1..2, "positions: { a: [0, 0] }")
        .ends(0)
        .never_says("no node 0");
    check(1..3, "positions: { a: [0, 0] }")
        .ends(2)
        .says("in two ways");
}

#[test]
fn a_line_that_was_measured_with_ping_can_be_replayed() {
    let lab = Lab::new();
    let reply = |n: u32| {
        format!("[170000000{n}.070000] 64 bytes from b: icmp_seq={n} ttl=60 time=70.0 ms\n")
    };
    lab.write("line.txt", [1, 2, 4].map(reply).concat());

    let scenario = "hosts: 2\ndefault_link: { trace: line.txt }\ngame: { modes: p2p }\nduration: 8s\nrepeat: 1";
    let trials = lab.simulate(scenario).0;
    near(trials.mean("latency_p50_ms"), 35.0, 0.01);
    near(trials.mean("loss_pct"), 25.0, 1.0);
}

#[test]
fn a_unit_is_never_taken_against_the_files_own() {
    let lab = Lab::new();
    lab.write("m.csv", "from,to,rtt_us\na,b,40000\n")
        .write("s.yaml", "matrix: { file: m.csv, unit: ms }");

    lab.sh("laglab check s.yaml")
        .ends(2)
        .says("names another unit");
    lab.sh("laglab check s.yaml --set matrix.unit=us").ends(0);
}

#[test]
fn a_trial_that_no_machine_could_carry_is_announced() {
    let lab = Lab::new();
    lab.write(
        "s.yaml",
        "hosts: 250\ndefault_link: {}\ngame: { modes: p2p }",
    );

    lab.sh("laglab check s.yaml")
        .ends(0)
        .says("likely to be invalid");
    lab.sh("laglab check s.yaml --backend sim")
        .ends(0)
        .never_says("invalid");
    lab.sh("laglab check wired").ends(0).never_says("invalid");
}

#[test]
fn every_shipped_scenario_checks_and_can_be_copied() {
    let lab = Lab::new();
    for (name, _) in laglab::scenario::shipped::SHIPPED {
        lab.sh(&format!(
            "laglab list | grep -q {name} && laglab init {name} && laglab check {name}.yaml --draw {name}.svg"
        ))
        .ends(0)
        .says(" at once: about");
    }
    lab.sh("laglab init wired").ends(2).says("exists");
}
