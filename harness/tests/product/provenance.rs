//! A result belongs to what made it.

use std::process::Stdio;

use crate::lab::{Lab, wait_until};

const RESUME: &str = "laglab run s.yaml --repeat 2 --out out";

fn build(lab: &Lab, path: &str, version: u32) {
    lab.write(
        path,
        format!("#!/bin/sh\necho '{{\"version\": {version}}}' >> $LAGLAB_METRICS\n"),
    );
    lab.sh(&format!("chmod +x '{path}'")).ends(0);
}

#[test]
fn a_run_is_not_resumed_with_another_build_however_the_command_finds_it() {
    for command in [
        "sh ./v1/bot",
        "cd v1 && sh bot",
        "sh $LAGLAB_BUILD/bot >> log",
        "sh -c 'sh bot'",
        "true; bot",
    ] {
        let lab = Lab::new();
        lab.sh("mkdir v1; ln -s v1/bot bot").ends(0);
        build(&lab, "v1/bot", 1);
        lab.scenario(&format!(
            "vars: {{ build: v1 }}\nprograms: [{{ host: a, run: \"{command}\" }}]"
        ));
        let resume = format!("PATH=$PATH:$PWD/v1 {RESUME}");

        lab.sh(&resume).ends(0);
        build(&lab, "v1/bot", 1);
        lab.sh(&resume).ends(0).says("2 already done");
        build(&lab, "v1/bot", 2);
        lab.sh(&resume).ends(2).says("a different run (content of");
    }
}

#[test]
fn inputs_are_digested_without_the_results_among_them() {
    let lab = Lab::new();
    lab.sh("mkdir -p assets/maps; echo 1 > assets/maps/one")
        .ends(0);
    lab.scenario("inputs: [.]\nprograms: [{ host: a, run: 'true' }]");

    lab.sh(&format!("{RESUME} && {RESUME}"))
        .ends(0)
        .says("2 already done");
    lab.sh(&format!("echo 2 > assets/maps/one; {RESUME}"))
        .ends(2)
        .says("content of .");
    lab.sh("laglab check s.yaml --set inputs=nowhere")
        .ends(2)
        .says("nowhere");
}

#[test]
fn a_build_that_changes_during_a_run_stops_it() {
    let lab = Lab::new();
    lab.write("bot.sh", "true")
        .scenario("programs: [{ host: a, run: 'sh bot.sh; echo >> bot.sh' }]");
    lab.sh(RESUME)
        .ends(2)
        .says("bot.sh has changed since the run began");
}

#[test]
fn a_file_named_through_the_environment_is_part_of_the_run() {
    let lab = Lab::new();
    lab.write("one.toml", "1")
        .write("two.toml", "2")
        .scenario("programs: [{ host: a, run: cat $CONFIG }]");
    lab.sh(&format!(
        "CONFIG=one.toml {RESUME} && CONFIG=two.toml {RESUME}"
    ))
    .ends(2)
    .says("content of one.toml");
}

#[test]
fn shards_that_were_run_afresh_are_not_merged_over_their_forerunners() {
    let lab = Lab::new();
    let shards = "for i in 1 2; do laglab run wired --backend sim --shard $i/2 --out s$i; done";
    let merge = "laglab report s1 s2 --out merged";

    lab.sh(&format!("{shards}; {merge} && {merge}")).ends(0);
    lab.sh(&format!("rm -r s2; {shards}; {merge}"))
        .ends(2)
        .says("an earlier run of the trials in s2");
}

#[test]
fn a_run_whose_folder_was_removed_writes_nothing_into_its_successor() {
    let lab = Lab::new();
    lab.scenario(
        r#"vars: { who: 1 }
duration: 30s
programs:
  - host: a
    run: 'touch began$LAGLAB_WHO; until [ -e go$LAGLAB_WHO ]; do sleep 0.02; done; echo "{\"who\": $LAGLAB_WHO}" >> $LAGLAB_METRICS'"#,
    );
    let start = |who| {
        let mut command = lab.command(&format!("exec {RESUME} --set vars.who={who}"));
        let run = command
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        wait_until("it has begun", || {
            lab.path(&format!("began{who}")).exists().then_some(())
        });
        run
    };

    let first = start(1);
    lab.sh("rm -rf out").ends(0);
    let second = start(2);

    lab.write("go1", "");
    let first = first.wait_with_output().unwrap();
    assert_eq!(first.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&first.stderr).contains("was removed"));

    lab.write("go2", "");
    assert!(second.wait_with_output().unwrap().status.success());
    assert_eq!(lab.rows("out/trials.csv").texts("who"), ["2", "2"]);
}

#[test]
fn a_trial_from_elsewhere_or_with_one_byte_changed_is_run_again() {
    let lab = Lab::new();
    let run = "laglab run wired --backend sim --mode p2p";
    lab.sh(&format!(
        "{run} --out out && {run} --set links.a-b.rtt=300ms --out other"
    ))
    .ends(0);
    let whole = lab.read("out/trials.csv");

    for damage in [
        "cp other/trials/00002-1/* out/trials/00002-1",
        "sed -i 's/100.0/900.0/' out/trials/00002-1/trial.json",
        "sed -i 's/100.0/900.0/' out/trials/00002-1/pairs.json",
        "sed -i 's/{/[/' out/trials/00002-1/detail.json",
    ] {
        lab.sh(&format!("{damage}; laglab report out"))
            .ends(2)
            .says("00002-1");
        lab.sh(&format!("{run} --out out"))
            .ends(0)
            .says("2 already done");
        assert_eq!(lab.read("out/trials.csv"), whole);
    }
}

#[test]
fn a_read_only_folder_that_a_program_left_does_not_stop_a_resume() {
    let lab = Lab::new();
    let run = "laglab run wired --backend sim --mode p2p --out out";
    let left = "out/trials/.draft-00001-1/hosts/a/cache";
    lab.sh(&format!(
        "{run} && mkdir -p {left}/inner && chmod 500 {left} && chmod 0 {left}/inner"
    ))
    .ends(0);

    // Even root keeps to permissions as another user of its own namespace.
    lab.sh(&format!("unshare --map-user=1000 --map-group=1000 {run}"))
        .ends(0);
    assert!(!lab.path(left).exists());
}

#[test]
fn compare_lists_another_kernel_and_tcp() {
    let lab = Lab::new();
    build(&lab, "bot", 1);
    lab.scenario("programs: [{ host: a, run: sh bot }]");

    lab.sh(&format!("{RESUME}; {RESUME}2 --set tcp.cc=reno"))
        .ends(0);
    lab.sh(
        r#"sed -i 's/"kernel": ".*"/"kernel": "5.4"/' out/manifest.json; laglab compare out out2"#,
    )
    .ends(0)
    .says("differs: kernel: 5.4 ->")
    .says("differs: tcp.cc: not set -> reno");
}
