//! Comparisons within one run.

use crate::lab::{Lab, near};

const GAME: &str =
    "hosts: 3\ndefault_link: { rtt: 40ms, jitter: 3ms }\ngame: { modes: p2p }\nduration: 2s\n";

#[test]
fn variants_run_on_the_same_seeds_and_the_gate_gives_their_verdict() {
    let lab = Lab::new();
    let variants = "variants:\n  Old: {}\n  lossy: { default_link: { loss: 10% } }\n  near: { default_link.rtt: 20ms }";
    lab.write("s.yaml", format!("{GAME}{variants}"));
    let run = |options: &str| lab.sh(&format!("laglab run s.yaml --backend sim {options}"));

    run("--out out")
        .ends(0)
        .says("Against variant=Old: REGRESSION")
        .says("pass: better");
    let trials = lab.rows("out/trials.csv");
    assert_eq!(
        trials.with("variant", "Old").texts("seed"),
        trials.with("variant", "near").texts("seed")
    );
    near(
        trials.with("variant", "lossy").mean("latency_mean_ms"),
        20.0,
        1.0,
    );

    let rows = lab.json("out/summary.json")["comparison"]["rows"].take();
    let is_it = |row: &&serde_json::Value| {
        row["combination"] == "p2p, variant=near" && row["metric"] == "latency_mean_ms"
    };
    let change = &rows.as_array().unwrap().iter().find(is_it).unwrap()["change"];
    assert!(
        change["paired"] == true && change["high"].as_f64() < Some(-9.0),
        "{change}"
    );

    run("--out out --gate").ends(1);
    lab.sh("laglab report out --gate --baseline variant=lossy")
        .says("Against variant=lossy");
    run("--gate --set variants.lossy.default_link.loss=0%").ends(0);
    lab.sh("laglab run out/manifest.json --trial 4 --out again")
        .ends(0);
    near(
        lab.rows("again/trials.csv").mean("loss_pct"),
        trials.with("trial", "00004-1").mean("loss_pct"),
        0.0,
    );
}

#[test]
fn what_only_the_baseline_breaks_does_not_fail_the_gate() {
    let lab = Lab::new();
    let keys = "variants: { old: {}, new: { default_link.rtt: 20ms } }\nexpect: { latency_mean_ms: { max: 15 } }";
    lab.write("s.yaml", format!("{GAME}{keys}"));

    lab.sh("laglab run s.yaml --backend sim").ends(1);
    lab.sh("laglab run s.yaml --backend sim --gate").ends(0);
}

#[test]
fn a_sweep_is_judged_against_its_baseline_with_all_else_equal() {
    let lab = Lab::new();
    lab.write("s.yaml", GAME);
    let run = |options: &str| {
        lab.sh(&format!(
            "rm -rf out; laglab run s.yaml --backend sim --out out {options}"
        ))
    };

    run("--set default_link.rtt=40ms,60ms --set game.tick=20ms,50ms --baseline Default-Link.rtt=40MS --gate").ends(1);
    let rows = lab.json("out/summary.json")["comparison"]["rows"].take();
    let latencies = rows
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row["metric"] == "latency_mean_ms");
    let changes: Vec<_> = latencies
        .map(|row| row["change"]["new"].as_f64().unwrap() - row["change"]["base"].as_f64().unwrap())
        .collect();
    assert_eq!(changes.len(), 2);
    for &change in changes.iter() {
        near(change, 10.0, 0.5);
    }

    run("--mode p2p,angel --probe-interval 0.1s,200ms --baseline probe_interval=0.1s")
        .says("angel 200ms");
    run("--mode p2p,angel --baseline mode=p2p").says("Against mode=p2p");
    run("--set game.tick=20ms,50ms --baseline game.tick=30ms")
        .ends(2)
        .says("it is 20ms, 50ms");
    run("--baseline seed=1").ends(2).says("sweeps nothing");
    run("--gate").ends(2).says("needs something to compare");
}

#[test]
fn a_variant_that_could_not_be_paired_or_would_undo_a_setting_is_refused() {
    let lab = Lab::new();
    for (variants, options, words) in [
        ("{ only: {} }", "", "at least two"),
        ("{ a: {}, b: { seed: 2 } }", "", "the same `seed`"),
        (
            "{ a: {}, b: { default_link.los: 1% } }",
            "",
            "s.yaml:5: variant `b`",
        ),
        (
            "{ a: {}, b: { default_link.delay: 1ms } }",
            "--set default_link.rtt=5ms",
            "also set by the variant `b`",
        ),
        (
            "{ a: {}, b: {} }",
            "--set variants.c.duration=1s",
            "no such variant",
        ),
    ] {
        lab.write("s.yaml", format!("{GAME}variants: {variants}"));
        lab.sh(&format!("laglab check s.yaml {options}"))
            .ends(2)
            .says(words);
    }

    lab.write("s.yaml", format!("{GAME}repeat: {{ min: 3, max: 9 }}"));
    lab.sh("laglab check s.yaml")
        .ends(2)
        .says("need a comparison to decide");
}

#[test]
fn a_run_goes_on_until_it_is_decided_and_no_further() {
    let lab = Lab::new();
    let repeats_with = |keys: &str, status| {
        let variants =
            format!("variants: {{ old: {{ default_link.loss: 5% }}, new: {{ {keys} }} }}");
        lab.write(
            "s.yaml",
            format!("{GAME}{variants}\nrepeat: {{ min: 3, max: 40 }}"),
        );

        // The second command finds all done, and must come to the same verdict.
        for clearing in ["rm -rf out;", ""] {
            lab.sh(&format!(
                "{clearing} laglab run s.yaml --backend sim --gate --out out"
            ))
            .ends(status);
        }
        lab.rows("out/trials.csv").with("variant", "new").0.len()
    };

    assert_eq!(repeats_with("default_link.loss: 5%", 0), 3);
    assert!(repeats_with("default_link.loss: 40%", 1) <= 5);
    assert!((8..40).contains(&repeats_with("default_link.loss: 8%", 1)));
}

#[test]
fn two_builds_of_a_program_are_compared_side_by_side() {
    let lab = Lab::alone();
    lab.scenario(
        "variants: { old: { vars.build: 1.10 }, new: { vars.build: 2.20 } }
programs: [{ host: a, run: 'sleep 2; echo $LAGLAB_BUILD', metrics: [{ match: '^(?<lag>\\d\\.\\d0)$' }] }]
expect: { lag: { better: lower } }",
    );

    let began = std::time::Instant::now();
    lab.sh("laglab run s.yaml --repeat 4 --jobs auto --gate --out out")
        .ends(1)
        .says("+1.10");
    // One at a time they would take 16 s.
    assert!(began.elapsed().as_secs() < 12);
}
