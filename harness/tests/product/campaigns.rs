use std::time::Duration;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::lab::{Lab, wait_until};

const SWEEP: &str = "laglab run wireless --backend sim --repeat 3 --duration 8s --probe-interval 100ms,300ms --set links.a-b.loss=30%,50%";

fn tables(lab: &Lab, folder: &str) -> [String; 2] {
    ["trials.csv", "pairs.csv"].map(|table| lab.read(&format!("{folder}/{table}")))
}

#[test]
fn jobs_shards_resuming_and_single_trials_all_give_the_same_tables() {
    let lab = Lab::new();
    lab.sh(&format!(
        "{SWEEP} --jobs 1 --out whole --converge-within 1500ms"
    ))
    .ends(0)
    .says("18 trials")
    .says("The cheapest interval");
    lab.sh(&format!(
        "for i in 1 2 3; do {SWEEP} --jobs 4 --shard $i/3 --out s$i; done; laglab report s1 s2 s3 --out merged"
    ))
    .ends(0);
    assert_eq!(tables(&lab, "merged"), tables(&lab, "whole"));
    lab.sh("laglab report s1 s3 --out part")
        .ends(3)
        .says("shard 2/3 is missing");
    lab.sh("laglab report s1 s2 s2 --out twice")
        .ends(2)
        .says("shard 2/3 is there twice");

    lab.sh("rm -r merged/trials/00004-1; truncate -s 40 merged/trials/00009-1/pairs.json; laglab report merged")
        .ends(2)
        .says("00009-1/pairs.json is damaged");
    lab.sh(&format!("{SWEEP} --out merged"))
        .ends(0)
        .says("2 trials on sim (16 already done)");
    assert_eq!(tables(&lab, "merged"), tables(&lab, "whole"));
    lab.sh(&format!("{SWEEP} --seed 2 --out merged"))
        .ends(2)
        .says("a different run (seed");

    assert_eq!(
        lab.run("whole/manifest.json --trial 00011-1").0.0,
        lab.rows("whole/trials.csv").with("trial", "00011-1").0
    );
}

#[test]
fn the_gate_passes_the_same_and_catches_the_worse() {
    let lab = Lab::new();
    lab.write(
        "s.yaml",
        "hosts: 3\ndefault_link: { rtt: 40ms, loss: 1% }\ngame: { modes: p2p }\nduration: 1min\nrepeat: 10",
    );
    lab.sh("laglab run s.yaml --backend sim --out base").ends(0);
    let against = |options: &str| {
        lab.sh(&format!("rm -rf new; laglab run s.yaml --backend sim {options} --out new >&2; laglab compare base new --junit j.xml --markdown m.md"))
    };
    against("--seed 2")
        .ends(0)
        .says("differs: seed: not set -> 2");
    against("--seed 2 --set default_link.rtt=60ms")
        .ends(1)
        .says("REGRESSION");
    assert!(
        lab.read("j.xml").contains("<failure") && lab.read("m.md").contains("| latency_mean_ms |")
    );
    against("--set default_link.loss=3%").ends(1);
    against("--set default_link.loss=0%").ends(0);
    against("--repeat 1").ends(3);
    against("--shard 1/2 --mode angel")
        .ends(2)
        .says("different modes");
    against("--set hosts=4").ends(2).says("different hosts");
    against("--seed 3").ends(0);
    lab.sh("rm -r new/trials/00002-1; laglab compare base new")
        .ends(3)
        .says("only 9");
    lab.sh("laglab trend base new && grep -q latency_mean_ms trend.html")
        .ends(0);
}

#[test]
fn a_run_that_stopped_converging_never_passes() {
    let lab = Lab::new();
    let run = "laglab run wired --backend sim --mode angel --probe-interval 100ms";
    lab.sh(&format!(
        "{run} --out base && {run} --set links.a-b.rtt=190ms --out new && laglab compare base new"
    ))
    .ends(1)
    .says("never (0 of 3)")
    .says("0 of 3 trials have this figure");
}

const PAIR: &str =
    "hosts: [a, b]\ndefault_link: { rtt: 40ms }\ngame: { modes: p2p }\nduration: 2s\nrepeat: 2\n";

#[test]
fn swept_keys_in_another_order_are_another_run() {
    let lab = Lab::new();
    let [rtt, loss] = [
        "--set default_link.rtt=20ms,200ms",
        "--set default_link.loss=0%,30%",
    ];
    lab.write("s.yaml", PAIR)
        .run(&format!("s.yaml --backend sim {rtt} {loss}"));
    lab.sh(&format!(
        "laglab run s.yaml --backend sim {loss} {rtt} --out out"
    ))
    .ends(2)
    .says("the order of the swept");
}

#[test]
fn settings_reach_what_they_name_however_they_are_spelt_or_ordered() {
    let lab = Lab::new();
    lab.write("s.yaml", PAIR).write(
        "swept.yaml",
        format!("{PAIR}sweep: {{ default_link.rtt: [20ms, 200ms] }}"),
    );
    for (arguments, latencies) in [
        (
            "s.yaml --set links.a-b.loss=1% --set default_link.rtt=20ms,200ms",
            &["10", "100"][..],
        ),
        (
            "s.yaml --set links.a-b.loss=1% --set Default-Link.rtt=200ms",
            &["100"],
        ),
        ("swept.yaml --set default-link.rtt=80ms", &["40"]),
        ("swept.yaml --set default_link.delay=5ms,50ms", &["5", "50"]),
    ] {
        assert_eq!(
            lab.run(&format!("{arguments} --backend sim --repeat 1"))
                .0
                .texts("latency_p50_ms"),
            latencies
        );
    }
    let (trials, _) =
        lab.run("wired --backend sim --repeat 1 --mode angel --set game.probe-interval=50ms,1s");
    assert_eq!(trials.texts("probe_interval_ms"), ["50", "1000"]);
    lab.sh("laglab check wired --set links.a-b.rtt=1ms,2ms --set links.b-a.delay=3ms")
        .ends(2)
        .says("twice");
    lab.sh("laglab check wired --set sweep.duration=1s")
        .ends(2)
        .says("several values");
    lab.sh("laglab check wired --set 'events=[{at: 1s, between: [a, b], queue: 5}]'")
        .ends(2)
        .says("add `rate`");
}

#[test]
fn a_shard_or_a_pair_that_gets_nothing_never_passes_for_the_whole() {
    let lab = Lab::new();
    let run = "laglab run s.yaml --backend sim --repeat 6";
    lab.write("s.yaml", PAIR)
        .sh(&format!("{run} --out base && {run} --shard 1/3 --out new"))
        .ends(0);
    lab.sh("laglab compare base new")
        .ends(3)
        .says("only 2 of the new run's 6");
    let (trials, _) = lab.simulate(&format!(
        "{PAIR}events: [{{ at: 0s, from: a, to: b, loss: 100% }}]"
    ));
    assert_eq!(trials.texts("worst_pair_latency_p50_ms"), ["", ""]);
    assert!(
        lab.read("out/summary.csv")
            .contains("p2p,,worst_pair_loss_pct,100,100,100,0,2,2")
    );
}

#[test]
fn a_run_killed_at_twenty_random_moments_gives_the_tables_of_an_undisturbed_one() {
    let lab = Lab::new();
    let run = "exec laglab run wireless --backend sim --repeat 40 --duration 1min";
    lab.sh(&format!("{run} --out whole")).ends(0);
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let stored = || std::fs::read_dir(lab.path("cut/trials")).map_or(0, Iterator::count);
    for kill in 0..20 {
        let mut running = lab
            .command(&format!("{run} --out cut >/dev/null 2>&1"))
            .spawn()
            .unwrap();
        wait_until("it has come further", || {
            (stored() >= kill * 7).then_some(())
        });
        std::thread::sleep(Duration::from_micros(rng.random_range(0..15_000)));
        running.kill().and_then(|()| running.wait()).unwrap();
    }
    lab.sh(&format!("{run} --out cut"))
        .ends(0)
        .says("already done");
    assert_eq!(
        (tables(&lab, "cut"), stored()),
        (tables(&lab, "whole"), 160)
    );
}
