use crate::lab::{Lab, near};

const NETWORK: &str = "hosts: [a, b]\ndefault_link: { rtt: 10ms }\nrepeat: 1\ntolerance: 50ms\n";

#[test]
fn programs_wait_for_one_another_and_report_metrics_of_swept_values() {
    let lab = Lab::new();
    lab.write("s.yaml", format!(r#"{NETWORK}vars: {{ tick: 1 }}
expect: {{ tick: {{ max: 45 }} }}
programs:
  - {{ host: b, run: "sleep 0.2; touch $LAGLAB_OUT/flag; echo up and running; sleep 60", background: true, ready: {{ line: running }} }}
  - {{ host: [a, b], run: 'test -e $LAGLAB_OUT/../../b/program-1/flag || exit 1; echo "{{\"tick\": $LAGLAB_TICK, \"=odd <b>\": 1}}" >> $LAGLAB_METRICS; hostname; echo kept > $LAGLAB_OUT/file' }}
"#));
    lab.sh("laglab run s.yaml --set vars.tick=30,60 --out out")
        .ends(1)
        .says("60 is over the maximum of 45");
    let trials = lab.rows("out/trials.csv");
    assert_eq!(
        (
            trials.texts("tick"),
            trials.texts("'=odd <b>"),
            trials.texts("loss_pct")
        ),
        (vec!["30", "60"], vec!["1", "1"], vec!["", ""])
    );
    assert_eq!(
        lab.rows("out/hosts.csv")
            .with("host", "b")
            .with("metric", "tick")
            .texts("mean"),
        ["30", "60"]
    );
    assert!(
        lab.read("out/trials/00001-1/hosts/a/program-2/output.log")
            .ends_with("a\n")
    );
    assert!(
        !lab.read("out/report.html").contains("<b>")
            && lab.read("out/trials/00002-1/hosts/b/program-2/file") == "kept\n"
    );
}

#[test]
fn a_program_that_fails_fails_its_trial_and_says_how() {
    let lab = Lab::new();
    for (program, words) in [
        (
            "run: 'echo the reason >&2; exit 7'",
            "exited with status 7\n    the reason",
        ),
        (
            "run: sleep 9, timeout: 100ms",
            "ran past its limit of 100ms",
        ),
        (
            "run: sleep 9, timeout: 100ms, background: true, ready: { tcp: 80 }",
            "was not ready within 100ms",
        ),
        ("run: 'echo oops >> $LAGLAB_METRICS'", "bad line 1"),
    ] {
        lab.write(
            "s.yaml",
            format!("{NETWORK}programs: [{{ host: a, {program} }}]"),
        );
        lab.sh("rm -rf out; laglab run s.yaml --out out")
            .ends(1)
            .says(words);
        assert_eq!(lab.all_rows("out/trials.csv")[0].text("valid"), "false");
    }
}

#[test]
fn programs_start_on_time_and_are_killed_and_restarted_with_their_daemons() {
    let lab = Lab::alone();
    lab.write(
        "s.yaml",
        format!(
            r#"{NETWORK}events: [{{ at: 200ms, kill: b }}, {{ at: 500ms, restart: b }}]
programs:
  - {{ host: b, run: "date +%s.%N >> starts; setsid sh -c 'sleep 0.35; echo >> survived' &", background: true }}
  - {{ host: a, at: 1s, run: "date +%s.%N >> starts" }}
"#
        ),
    );
    lab.run("s.yaml");
    let starts: Vec<f64> = lab
        .read("starts")
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    near(starts[1] - starts[0], 0.5, 0.15);
    near(starts[2] - starts[0], 1.0, 0.15);
    assert_eq!(lab.read("survived"), "\n");
}

#[test]
fn endless_output_is_cut_short_and_the_trial_ends_at_its_duration() {
    let lab = Lab::alone();
    lab.write(
        "s.yaml",
        format!("{NETWORK}duration: 1s\nprograms: [{{ host: a, run: yes }}]"),
    );
    lab.sh("laglab run s.yaml --out out")
        .ends(0)
        .says("had not finished");
    assert!(
        lab.path("out/trials/00001-1/hosts/a/program-1/output.log")
            .metadata()
            .unwrap()
            .len()
            < 17 << 20
    );
}

#[test]
fn shell_passes_on_the_commands_output_and_status() {
    let ran = Lab::new()
        .sh("laglab shell wired c -- sh -c 'echo $LAGLAB_HOST; getent ahostsv4 b | head -1 | cut -d\" \" -f1; exit 9'")
        .ends(9);
    assert_eq!(ran.stdout, "c\n10.77.0.2\n");
}

#[test]
fn a_capture_holds_what_its_host_sent_and_received() {
    let lab = Lab::new();
    lab.write(
        "s.yaml",
        format!("{NETWORK}programs: [{{ host: a, run: 'gauge send b:9 --count 1 --rate 9; sleep 0.1' }}]"),
    )
    .run("s.yaml --pcap");
    let file = std::fs::File::open(lab.path("out/trials/00001-1/hosts/a/capture.pcap")).unwrap();
    let mut reader = pcap_file::pcap::PcapReader::new(file).unwrap();
    // The datagram, and b's answer that nobody listens.
    let protocols: Vec<_> = std::iter::from_fn(|| {
        reader
            .next_packet()
            .map(|packet| packet.unwrap().data()[23])
    })
    .collect();
    assert_eq!(protocols, [17, 1]);
}

#[test]
fn vars_reach_programs_as_they_were_typed() {
    let lab = Lab::new();
    let program =
        "programs: [{ host: a, run: 'echo $LAGLAB_VERSION $LAGLAB_ID $LAGLAB_PROFILE >> seen' }]";
    lab.write("s.yaml", format!("{NETWORK}description: é\nvars: {{ version: 1.10, id: 1, profile: x }}\nsweep: {{ vars.profile: [High_Q] }}\n{program}"));
    lab.run("s.yaml --set vars.id=007");
    assert_eq!(lab.read("seen"), "1.10 007 High_Q\n");
}

#[test]
fn a_program_that_hangs_or_blocks_the_others_never_passes() {
    let lab = Lab::new();
    let programs = r#"programs: [{ host: a, run: "echo '{\"lag\": 1, \"lag_p99\": '$LAGLAB_TAIL} >> $LAGLAB_METRICS; sleep $LAGLAB_HANG" }]"#;
    lab.write(
        "s.yaml",
        format!("{NETWORK}duration: 500ms\nvars: {{ hang: 0, tail: 2 }}\n{programs}"),
    );
    lab.sh("laglab run s.yaml --repeat 2 --out base").ends(0);
    for (setting, status, words) in [
        ("vars.hang=9", 1, "programs_cut_off"),
        ("vars.tail=200", 1, "lag_p99"),
        ("expect.lga.better=lower", 3, "check its name"),
    ] {
        lab.sh(&format!("rm -rf new; laglab run s.yaml --repeat 2 --set {setting} --out new; laglab compare base new"))
            .ends(status)
            .says(words);
    }
    lab.sh("laglab check s.yaml --set programs.0.timeout=5s")
        .ends(2)
        .says("the trial would end first");
    lab.write("s.yaml", format!("{NETWORK}duration: 300ms\nprograms: [{{ host: a, run: sleep 9, ready: {{ udp: 9 }} }}, {{ host: b, run: 'true' }}]"));
    lab.sh("laglab run s.yaml").ends(1).says("never ready");
}
