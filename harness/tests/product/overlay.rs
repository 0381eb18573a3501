//! Users' programs over the modes. `scripts/test-overlay` has the longer runs, with Debian's programs.

use crate::lab::{Lab, near};

const TRIANGLE: &str = "hosts: [a, b, c]
links: [{ between: [a, b], rtt: 120ms }, { between: [c, [a, b]], rtt: 20ms }]
repeat: 1
tolerance: 50ms
";

#[test]
fn a_relay_that_is_killed_and_restarted_is_left_and_taken_again() {
    let lab = Lab::alone();
    lab.write(
        "s.yaml",
        format!(
            "{TRIANGLE}overlay: {{ modes: [p2p, adaptive] }}
traffic: [{{ from: a, to: b, udp: 100kbit }}]
programs: [{{ host: a, run: ping -q -c 100 -i 0.04 b, ok_status: [0, 1] }}]
events: [{{ at: 1s, kill: c }}, {{ at: 2s, restart: c }}]"
        ),
    );
    lab.sh("laglab run s.yaml --jobs 2 --out out")
        .ends(0)
        .never_says("not carried");

    // The pings are counted alike in both modes, and the built-in traffic in neither.
    let pairs = lab.rows("out/pairs.csv").pair("a", "b");
    assert_eq!(pairs.texts("sent"), ["100", "100"]);
    assert_eq!(pairs.texts("final_path"), ["a>b", "a>c>b"]);
    assert!(
        lab.rows("out/trials.csv")
            .mode("adaptive")
            .mean("recovery_ms")
            < 700.0
    );

    let traffic = lab.rows("out/flows.csv").with("to_port", "47701");
    near(traffic.mode("adaptive").mean("delay_p50_ms"), 60.0, 5.0);
}

#[test]
fn a_program_that_no_mode_carries_is_labelled() {
    let lab = Lab::alone();
    for modes in [
        "game: { modes: adaptive }",
        "overlay: { modes: adaptive, hosts: [b, c] }",
    ] {
        lab.write(
            "s.yaml",
            format!(
                "{TRIANGLE}{modes}
duration: 500ms
programs: [{{ host: a, run: echo 7, metrics: [{{ match: '(?<score>7)' }}] }}]"
            ),
        );
        lab.sh("rm -rf out; laglab run s.yaml --out out")
            .ends(0)
            .says("(not carried)")
            .says("the programs on a meet the bare network");
        lab.sh("grep -qF '(not carried)' out/report.html").ends(0);
    }
}

#[test]
fn a_shell_takes_a_mode_and_its_probe_intervals_sweep() {
    let lab = Lab::alone();
    lab.write(
        "s.yaml",
        format!("{TRIANGLE}overlay: {{}}\nprograms: [{{ host: a, run: 'true' }}]"),
    );
    lab.sh("laglab shell s.yaml a --mode adaptive -- ip route get 10.77.0.2")
        .ends(0)
        .says("dev laglab0");
    lab.sh("laglab shell s.yaml a -- ip route get 10.77.0.2")
        .ends(0)
        .says("dev eth0");
    lab.sh("laglab check s.yaml --mode p2p,angel --probe-interval 100ms,200ms,500ms")
        .ends(0)
        .says("4 trials");
}

#[test]
fn what_an_overlay_or_a_tunnel_cannot_do_is_refused_with_its_cause() {
    let lab = Lab::new();
    for (keys, options, cause) in [
        (
            "overlay: { modes: server }",
            "",
            "an overlay has p2p, angel and adaptive",
        ),
        ("overlay: { hosts: [a] }", "", "an overlay needs two hosts"),
        (
            "overlay: { hosts: [a, b], master: c }",
            "",
            "overlay.master",
        ),
        ("overlay: {}\ngame: {}", "", "remove `game` or `overlay`"),
        ("overlay: {}", "", "nothing to carry"),
        ("overlay: {}", "--backend sim", "cannot honour `overlay`"),
    ] {
        lab.write("s.yaml", format!("{TRIANGLE}{keys}"));
        lab.sh(&format!("laglab run s.yaml {options}"))
            .ends(2)
            .says(cause);
    }

    lab.sh("LAGLAB_KEY=short laglab tunnel --listen 127.0.0.1:0 -- true")
        .ends(2)
        .says("at least 16 characters");
    lab.sh("laglab tunnel --address 10.99.1.1")
        .ends(2)
        .says("10.99.0.1 to 10.99.0.250");
}

#[test]
fn a_tunnel_passes_on_its_commands_status_and_keeps_its_identity() {
    let lab = Lab::new();
    lab.write("key", "\u{feff}a secret saved on Windows\r\n");
    let tunnel = "laglab tunnel --listen 127.0.0.1:0 --key-file key --identity id -- sh -c 'echo $LAGLAB_ADDRESS; exit 7'";
    lab.sh(&format!("{tunnel} 2>first"))
        .ends(7)
        .says("10.99.0.1");
    lab.sh(&format!(
        "{tunnel} 2>second; grep 'with the key' first && cmp first second"
    ))
    .ends(0);
}
