//! Verdicts on users' programs. The error rates are tested beside the gate itself.

use crate::lab::Lab;

/// Each host reports `lag` as often as its own variables say.
const PLAYERS: &str = r#"vars: { a: 20, b: 100, times_a: 50, times_b: 50 }
programs:
  - { host: a, run: 'yes "{\"lag\": $LAGLAB_A}" | head -$LAGLAB_TIMES_A >> $LAGLAB_METRICS' }
  - { host: b, run: 'yes "{\"lag\": $LAGLAB_B}" | head -$LAGLAB_TIMES_B >> $LAGLAB_METRICS' }
"#;

/// The figures that `compare base new` finds worse.
fn regressions(lab: &Lab) -> Vec<String> {
    lab.sh("laglab compare base new --json > found.json");
    let found = lab.json("found.json");
    let rows = found["rows"].as_array().unwrap().iter();

    rows.filter(|row| row["verdict"] == "fail")
        .map(|row| {
            format!(
                "{} {}",
                row["metric"].as_str().unwrap(),
                row["host"].as_str().unwrap_or("all")
            )
        })
        .collect()
}

#[test]
fn a_host_that_is_worse_and_nearly_silent_is_not_hidden_by_the_pooled_mean() {
    let lab = Lab::new();
    lab.scenario(&format!("{PLAYERS}expect: {{ lag: {{ better: lower }} }}"));
    let run = |out: &str, options: &str| {
        lab.sh(&format!(
            "rm -rf {out}; laglab run s.yaml --repeat 3 {options} --out {out}"
        ))
        .ends(0);
    };

    run("base", "");
    run("new", "--set vars.b=700 --set vars.times_b=1");
    let worse = regressions(&lab);
    assert!(worse.contains(&"lag b".into()) && worse.contains(&"lag_samples b".into()));
    assert!(!worse.contains(&"lag all".into()) && !worse.contains(&"lag a".into()));

    run("new", "--set vars.b=50 --set vars.times_b=90");
    lab.sh("laglab compare base new").ends(0);
}

#[test]
fn limits_hold_on_every_host_unless_they_are_over_all() {
    let lab = Lab::new();
    lab.scenario(&format!("{PLAYERS}expect: {{ lag: {{ max: 70 }} }}"));

    lab.sh("laglab run s.yaml")
        .ends(1)
        .says("100 is over the maximum of 70 on b");
    let pooled = "laglab run s.yaml --set expect.lag.over=all";
    lab.sh(pooled).ends(0);
    lab.sh(&format!("{pooled} --set expect.lag_samples.min=60"))
        .ends(1)
        .says("50 is under the minimum");
    lab.sh(&format!("{pooled} --set expect.lag.kind=count"))
        .ends(1)
        .says("6000 is over");
}

#[test]
fn a_silent_host_is_inconclusive_unless_it_was_killed() {
    let lab = Lab::new();
    let bots = r#"duration: 1s
programs: [{ host: [a, b], run: "[ $LAGLAB_HOST = a ] || sleep 9; echo '{\"won\": 1}' >> $LAGLAB_METRICS" }]
"#;

    lab.scenario(bots)
        .sh("laglab run s.yaml --repeat 2 --out out")
        .ends(3)
        .says("b reported no metric");
    lab.sh("laglab compare out out").ends(3);
    lab.scenario(&format!("{bots}events: [{{ at: 500ms, kill: b }}]"))
        .sh("laglab run s.yaml")
        .ends(0);
}

#[test]
fn a_hung_host_is_not_covered_by_its_count_of_zero_or_by_an_entry_of_its_own() {
    let lab = Lab::new();
    lab.write("bot.sh", "[ $LAGLAB_HOST = b ] || echo lag 5; sleep 9");
    let bot = r"run: sh bot.sh, background: true, metrics: [{ match: 'lag (?<lag>\d)|(?<desyncs>DESYNC)' }]";
    lab.scenario(&format!(
        "duration: 500ms
programs: [{{ host: a, {bot} }}, {{ host: b, {bot} }}]
expect: {{ desyncs: {{ kind: count, max: 0 }} }}"
    ));

    lab.sh("laglab run s.yaml")
        .ends(3)
        .says("b reported no metric");
}

#[test]
fn a_limit_is_not_met_by_the_trials_in_which_a_host_got_as_far_as_reporting() {
    let lab = Lab::new();
    lab.write("bot.sh", r#"echo '{"up": 1}'; if mkdir $LAGLAB_HOST || [ $LAGLAB_HOST = a ]; then echo '{"lag": 5}'; fi"#);
    lab.scenario("programs: [{ host: [a, b], run: sh bot.sh >> $LAGLAB_METRICS }]\nexpect: { lag: { max: 20 } }");

    lab.sh("laglab run s.yaml --repeat 2")
        .ends(3)
        .says("some trials lack this figure on b");
}

#[test]
fn a_trial_that_ends_before_what_it_was_to_test_is_inconclusive() {
    let lab = Lab::new();
    let program = r#"programs: [{ host: a, run: "echo '{\"alive\": 1}' >> $LAGLAB_METRICS" }]"#;
    let run = |keys: &str| {
        lab.scenario(&format!("{program}\n{keys}"))
            .sh("laglab run s.yaml")
    };
    let expect = "expect: { alive: { min: 1 } }";
    let late = "{ at: 8s, partition: [b] }";

    run(&format!("{expect}\nevents: [{late}]"))
        .ends(3)
        .says("before `partition: [b]` at 8s");
    run(&format!("{expect}\nmeasure_from: 8s"))
        .ends(3)
        .says("before `measure_from`");
    run(&format!("events: [{late}]"))
        .ends(0)
        .says("before `partition: [b]` at 8s");
    run(&format!(
        "{expect}\nevents: [{{ at: 0s, heal: true }}, {late}]"
    ))
    .ends(0)
    .says("at 8s");
}

#[test]
fn three_clean_trials_do_not_rule_out_a_rare_fault() {
    let lab = Lab::new();
    lab.scenario(
        r#"programs: [{ host: a, run: "echo '{\"desync\": false}' >> $LAGLAB_METRICS" }]"#,
    );
    lab.sh("laglab run s.yaml --repeat 3 --out out && laglab compare out out")
        .ends(3)
        .says("about 29 repeats");
}

#[test]
fn what_has_no_effect_is_said() {
    let lab = Lab::new();
    lab.scenario(
        "programs: [{ host: a, run: 'gauge send 10.77.9.9:9 --count 1 --rate 9; sleep 0.1' }]",
    );
    lab.sh("laglab run s.yaml")
        .ends(0)
        .says("a sent packets to 10.77.9.9");

    let check = |options: &str| {
        lab.sh(&format!(
            "laglab check s.yaml --set default_link.burst=4 {options}"
        ))
        .ends(0)
    };
    check("").says("default_link: `burst` does nothing without `loss`");
    check("--set default_link.loss=0%,5%").never_says("does nothing");
    check("--set 'events=[{ at: 1s, between: [a, b], loss: 5% }]'").never_says("does nothing");
}

#[test]
fn the_findings_overhead_is_against_the_row_that_it_names() {
    let lab = Lab::new();
    let (trials, _) =
        lab.run("wired --backend sim --probe-interval 100ms --set game.authenticate=true");

    let [plain, relayed] = ["p2p", "angel"].map(|mode| trials.mode(mode).mean("overhead_wire_pct"));
    let summary = lab.json("out/summary.json");
    let finding = summary["finding"].as_str().unwrap();
    let expected = format!("the wire overhead rose from {plain:.1}% to {relayed:.1}%");
    assert!(
        plain > 10.0 && finding.contains(&expected),
        "{expected}: {finding}"
    );
}
