//! From what programs write to their figures.

use crate::lab::{Lab, near};

/// A shell function that reports its arguments as one object.
const SAY: &str = r#"say() { echo "{$*}" >> "$LAGLAB_METRICS"; }"#;

/// A scenario in which `a` runs this script, with these further keys.
fn with_script(lab: &Lab, script: &str, keys: &str) {
    lab.write("a.sh", format!("{SAY}\n{script}"));
    lab.scenario(&format!("programs: [{{ host: a, run: sh a.sh }}]\n{keys}"));
}

/// A scenario in which `b` runs this Perl in the background, until `a` ends the trial.
fn with_server(lab: &Lab, perl: &str, keys: &str) {
    lab.write("server.pl", format!("$| = 1; open METRICS, '>>', $ENV{{LAGLAB_METRICS}};\n{perl};\nprint \"up\\n\"; sleep 60"));
    lab.scenario(&format!(
        "programs:
  - {{ host: b, run: perl server.pl, background: true, ready: {{ line: up }} }}
  - {{ host: a, run: sleep 0.4 }}
{keys}"
    ));
}

fn figure(lab: &Lab, column: &str) -> f64 {
    lab.rows("out/trials.csv").mean(column)
}

#[test]
fn a_program_that_leaves_buffering_to_its_library_loses_nothing() {
    let lab = Lab::new();
    with_server(
        &lab,
        r#"printf METRICS qq({"tick": %d}\n), $_ > 900 ? 110 : 10 for 1..1000"#,
        "",
    );

    lab.run("s.yaml");
    assert_eq!(figure(&lab, "tick"), 20.0);
}

#[test]
fn a_program_that_is_ended_with_a_full_buffer_never_passes() {
    let lab = Lab::new();
    let lines = r#"$all = qq({"tick":     10}\n) x 2000"#;

    // In whole blocks, in whole lines that nearly fill one, and nothing at all.
    for written in [8192, 8177, 0] {
        with_server(
            &lab,
            &format!("{lines}; syswrite METRICS, $all, {written}"),
            "expect: { tick: { max: 20 } }",
        );
        lab.sh("rm -rf out; laglab run s.yaml --out out")
            .ends(3)
            .says("flush after each line");
    }

    let in_file = r#"open FILE, ">>", "$ENV{LAGLAB_OUT}/metrics.jsonl"; print FILE $all"#;
    with_server(&lab, &format!("{lines}; {in_file}"), "");
    lab.sh("laglab run s.yaml")
        .ends(3)
        .says("flush after each line");

    let flushes = "$SIG{TERM} = sub { syswrite METRICS, substr $all, 8192; exit }";
    with_server(
        &lab,
        &format!("{lines}; syswrite METRICS, $all, 8192; {flushes}"),
        "",
    );
    lab.run("s.yaml");
    assert_eq!(lab.rows("out/hosts.csv").texts("samples"), ["2000"]);
}

#[test]
fn every_process_has_its_time_after_sigterm_daemons_too() {
    let lab = Lab::new();
    let farewell = r#"$SIG{TERM} = sub { select undef, undef, undef, 0.3; print METRICS qq({"left": 7}\n); exit }"#;

    for detach in ["", "use POSIX; exit if fork; setsid;"] {
        with_server(&lab, &format!("{detach} {farewell}"), "");
        lab.run("s.yaml");
        assert_eq!(figure(&lab, "left"), 7.0);
    }
}

#[test]
fn a_restart_starts_a_clean_line_and_keeps_the_hosts_folder() {
    let lab = Lab::new();
    let script = r#"
        [ -e "$LAGLAB_TMP/born" ] && say '"life": 2' && exit
        touch "$LAGLAB_TMP/born"; say '"life": 1'; printf '{"li' >> "$LAGLAB_METRICS"; sleep 9"#;
    with_script(&lab, script, "events: [{ at: 700ms, restart: a }]");

    lab.sh("laglab run s.yaml --repeat 2 --out out")
        .ends(0)
        .says("killed with metrics");
    assert_eq!(lab.rows("out/trials.csv").texts("life"), ["1.5", "1.5"]);
    assert!(lab.sh("find out -name born").stdout.is_empty());
}

#[test]
fn samples_have_their_time_and_host_and_measure_from_applies() {
    let lab = Lab::alone();
    let script = r#"
        began=$(date +%s.%N); say '"lag": 1000'; echo early
        sleep 0.8; say '"lag": 10'; say '"lag": 1000, "@time":' $began; say '"lag": 30, "@host": "B"'; echo late"#;
    with_script(
        &lab,
        script,
        "measure_from: 500ms\nevents: [{ at: 600ms, partition: [a] }]",
    );

    lab.run("s.yaml");
    let by_host = lab.all_rows("out/host-summary.csv");
    let means = by_host
        .iter()
        .map(|row| (row.text("host"), row.number("mean")));
    assert_eq!(Vec::from_iter(means), [("a", 10.0), ("b", 30.0)]);

    let log = lab.read("out/trials/00001-1/hosts/a/program-1/timed.log");
    let words: Vec<_> = log.split_whitespace().collect();
    assert_eq!([words[1], words[3]], ["early", "late"]);
    near(words[2].parse().unwrap(), 0.9, 0.1);

    assert!(lab.path("out/plots/metric-1-lag-over-time.svg").exists());
    assert!(
        lab.read("out/report.html")
            .contains("(1) at 600ms, partition: [a]")
    );
}

#[test]
fn a_batch_is_untimed_and_that_is_said_only_where_it_matters() {
    let lab = Lab::new();
    let script = r#"sleep 0.6; yes '{"lag": 5}' | head -50 >> "$LAGLAB_METRICS""#;

    with_script(&lab, script, "");
    lab.sh("laglab run s.yaml").ends(0).never_says("untimed");
    lab.sh("laglab run s.yaml --set measure_from=300ms --out out")
        .ends(0)
        .says("50 untimed samples of `lag`");
    assert_eq!(figure(&lab, "lag"), 5.0);
}

#[test]
fn a_real_file_will_do_and_a_fifo_fails_at_once() {
    let lab = Lab::new();

    for script in [
        r#"echo '{"n": 4}' > "$LAGLAB_TMP/m"; mv "$LAGLAB_TMP/m" "$LAGLAB_METRICS""#,
        r#"LAGLAB_METRICS=$LAGLAB_OUT/metrics.jsonl; say '"n": 4'; sync "$LAGLAB_METRICS""#,
    ] {
        with_script(&lab, script, "");
        lab.run("s.yaml");
        assert_eq!(lab.rows("out/hosts.csv").texts("sum"), ["4"]);
    }

    for path in ["$LAGLAB_METRICS", "$LAGLAB_OUT/metrics.jsonl"] {
        with_script(
            &lab,
            &format!(r#"say '"n": 4'; rm -f {path}; mkfifo {path}"#),
            "",
        );
        lab.sh("timeout 20 laglab run s.yaml")
            .ends(1)
            .says("not a regular file");
    }
}

#[test]
fn a_bad_time_or_host_fails_the_trial_with_its_line() {
    let lab = Lab::new();
    for (object, words) in [
        (r#""n": 1, "@time": 2.5"#, "give Unix time in seconds"),
        (r#""n": 1, "@host": "z""#, "no host `z`"),
    ] {
        with_script(&lab, &format!("say '{object}'"), "");
        lab.sh("laglab run s.yaml")
            .ends(1)
            .says("bad line 1")
            .says(words);
    }
}

#[test]
fn patterns_find_samples_in_output_that_was_never_flushed() {
    let lab = Lab::new();
    lab.write(
        "server.pl",
        r#"print "b took 3 ms\n10.77.0.1 took 5 ms\na took 7 ms\nDESYNC\nDESYNC\nup\n"; sleep 60"#,
    );
    lab.scenario(
        r"programs:
  - host: b
    run: perl server.pl
    background: true
    ready: { line: up }
    metrics: [{ match: '(?<host>\S+) took (?<lag_ms>\d+) ms' }, { match: '(?<desyncs>DESYNC)|(?<crashes>CRASH)' }]
  - { host: a, run: exit 3, ok_status: [0, 3] }
expect: { desyncs: { kind: count }, crashes: { kind: count, max: 0 } }",
    );

    lab.run("s.yaml");
    assert_eq!(
        lab.rows("out/hosts.csv")
            .with("metric", "lag_ms")
            .texts("mean"),
        ["6", "3"]
    );
    assert_eq!(
        [figure(&lab, "desyncs"), figure(&lab, "crashes")],
        [2.0, 0.0]
    );

    lab.sh("laglab run s.yaml --set programs.1.ok_status=4")
        .ends(1)
        .says("exited with status 3");
    for (pattern, words) in [
        ("(", "unclosed group"),
        ("took", "name a group"),
        ("(?<seed>.)", "laglab's columns"),
    ] {
        lab.sh(&format!(
            r#"laglab check s.yaml --set 'programs.0.metrics.0.match="{pattern}"'"#
        ))
        .ends(2)
        .says(words);
    }
}

#[test]
fn a_count_that_a_hung_program_never_printed_is_not_zero() {
    let lab = Lab::new();
    lab.scenario(
        "duration: 300ms
programs: [{ host: a, run: sleep 9, metrics: [{ match: '(?<desyncs>DESYNC)' }] }]
expect: { desyncs: { kind: count, max: 0 } }",
    );
    lab.sh("laglab run s.yaml")
        .ends(1)
        .says("no trial has this figure");
}

#[test]
fn a_count_is_zero_only_if_no_line_can_have_been_lost() {
    let lab = Lab::new();
    let run = |server: &str| {
        lab.write("server.sh", server).scenario(r"programs:
  - { host: b, run: sh server.sh, background: true, metrics: [{ match: 'desyncs=(?<desyncs>\d+)' }] }
  - { host: a, run: sleep 0.5 }
expect: { desyncs: { kind: count, max: 0 } }").sh("laglab run s.yaml")
    };

    run("echo fine; sleep 9").ends(0);
    run(r#"perl -e 'print "desyncs=1\n"; sleep 9' | cat"#)
        .ends(3)
        .says("through a pipe");
    run("trap 'printf desyncs=7; exit' TERM; sleep 9 & wait")
        .ends(1)
        .says("7 is over");
}

#[test]
fn a_metric_with_a_swept_keys_name_gets_a_column_of_its_own() {
    let lab = Lab::new();
    with_script(
        &lab,
        r#"say '"duration": 7'"#,
        "sweep: { duration: [5s, 6s], seed: [1, 2] }",
    );

    let (trials, _) = lab.run("s.yaml");
    assert_eq!(
        trials.with("sweep.seed", "2").texts("duration"),
        ["5s", "6s"]
    );
    assert_eq!(trials.mean("metric.duration"), 7.0);
}
