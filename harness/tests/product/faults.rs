//! Processes that die, hang or stall, and machines that refuse.

use std::process::{Child, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::lab::{Lab, wait_until};

fn start(lab: &Lab, arguments: &str) -> Child {
    lab.command(&format!("exec laglab run wired --mode p2p {arguments}"))
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

/// The live processes of this name that work in the lab's folder, which are ours alone.
pub fn processes(lab: &Lab, name: &str) -> Vec<Pid> {
    let ours = |entry: std::fs::DirEntry| {
        let named = std::fs::read_to_string(entry.path().join("comm"))
            .ok()?
            .starts_with(name);
        let here = std::fs::read_link(entry.path().join("cwd")).ok()?
            == lab.path("").canonicalize().ok()?;
        entry
            .file_name()
            .to_str()?
            .parse()
            .ok()
            .filter(|_| named && here)
            .map(Pid::from_raw)
    };
    std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(ours)
        .collect()
}

fn playing_nodes(lab: &Lab) -> Vec<Pid> {
    let nodes = wait_until("the nodes run", || {
        Some(processes(lab, "laglab-node")).filter(|nodes| nodes.len() == 3)
    });
    std::thread::sleep(Duration::from_millis(900));
    nodes
}

fn finish(run: Child) -> (Option<i32>, String) {
    let output = run.wait_with_output().unwrap();
    (
        output.status.code(),
        String::from_utf8_lossy(&output.stderr).into(),
    )
}

#[test]
fn a_node_that_crashes_or_hangs_fails_its_trial() {
    let lab = Lab::alone();
    for (signal, words) in [(Signal::SIGKILL, "crashed"), (Signal::SIGSTOP, "hung")] {
        let run = start(&lab, &format!("--repeat 1 --out {words}"));
        kill(playing_nodes(&lab)[1], signal).unwrap();
        let (status, said) = finish(run);
        assert!(
            status == Some(1) && said.contains(words),
            "{status:?} {said}"
        );
    }
}

#[test]
fn a_paused_emulator_makes_its_trial_invalid_and_it_is_run_again() {
    let lab = Lab::alone();
    let run = start(&lab, "--repeat 1 --duration 2s --out out");
    playing_nodes(&lab);
    for signal in [Signal::SIGSTOP, Signal::SIGCONT] {
        for pid in processes(&lab, "laglab-trial") {
            kill(pid, signal).unwrap();
        }
        std::thread::sleep(Duration::from_millis(300));
    }
    assert_eq!(finish(run).0, Some(0));
    let rows = lab.all_rows("out/trials.csv");
    assert!(
        rows[0].text("problem").contains("the emulator ran")
            && rows[0].text("valid") == "false"
            && rows.last().unwrap().text("valid") == "true"
    );
    assert!(lab.read("out/summary.json").contains("\"valid\": 1"));
}

#[test]
fn sigkill_at_any_moment_leaves_no_process_and_ctrl_c_keeps_finished_trials() {
    let lab = Lab::alone();
    for ms in [3, 10, 20, 40, 80, 600] {
        let mut run = start(
            &lab,
            "--repeat 3 --duration 400ms --set tolerance=1s --jobs 1 --out out",
        );
        std::thread::sleep(Duration::from_millis(ms));
        run.kill().and_then(|()| run.wait()).unwrap();
        wait_until("every process has gone", || {
            processes(&lab, "").is_empty().then_some(())
        });
    }
    let run = start(
        &lab,
        "--repeat 3 --duration 400ms --set tolerance=1s --jobs 1 --out out",
    );
    wait_until("a trial is stored", || {
        lab.sh("ls out/trials")
            .stdout
            .contains("0000")
            .then_some(())
    });
    lab.sh("laglab run wired --mode p2p --repeat 3 --duration 400ms --set tolerance=1s --out out")
        .ends(2)
        .says("in use");
    kill(Pid::from_raw(run.id() as i32), Signal::SIGINT).unwrap();
    assert_eq!(finish(run).0, Some(130));
    assert!(
        (1..3).contains(&lab.all_rows("out/trials.csv").len()) && processes(&lab, "").is_empty()
    );
    lab.sh("laglab run wired --mode p2p --repeat 3 --duration 400ms --set tolerance=1s --out out")
        .ends(0)
        .says("already done");
    assert_eq!(lab.rows("out/trials.csv").texts("repeat"), ["1", "2", "3"]);
}

#[test]
fn where_namespaces_are_forbidden_the_error_has_a_remedy_and_nothing_runs() {
    let lab = Lab::new();
    // The limits belong to this test's own user namespace.
    let forbid = "unshare -Ur sh -c 'echo 0 > /proc/sys/user/max_user_namespaces; echo 0 > /proc/sys/user/max_net_namespaces;";
    lab.sh(&format!("{forbid} laglab run wired --out out'"))
        .ends(2)
        .says("max_user_namespaces");
    lab.sh(&format!("{forbid} laglab doctor'"))
        .ends(2)
        .says("FAILED  user, network");
    assert!(!lab.path("out").exists());
}

#[test]
fn a_full_disk_stops_the_run_with_its_trials_whole() {
    let lab = Lab::new();
    let run = "laglab run wired --backend sim --repeat 20 --out disk/out";
    let script = format!(
        "mount -t tmpfs -o size=20500k tmpfs disk; head -c 20000k /dev/zero > disk/ballast; {run}; echo status $?; rm disk/ballast && {run} && cp disk/out/trials.csv ."
    );
    lab.sh(&format!("mkdir disk; unshare -Urm sh -c '{script}'"))
        .ends(0)
        .says("No space left")
        .says("status 2")
        .says("already done");
    assert_eq!(
        lab.rows("trials.csv").0,
        lab.run("wired --backend sim --repeat 20").0.0
    );
}

#[test]
fn caps_on_files_end_in_a_clear_error_and_a_cut_log_is_noticed() {
    let lab = Lab::new();
    let run = "laglab run wired --backend sim --out out";
    lab.sh(&format!("ulimit -f 8; {run}"))
        .ends(2)
        .says("File too large");
    lab.sh(&format!(
        "{run} && truncate -s 9 out/trials/00002-1/latency.hlog && laglab report out"
    ))
    .ends(2)
    .says("latency.hlog is damaged");
    lab.sh("ulimit -n 24; laglab run wired --out few")
        .ends(2)
        .says("ulimit -Hn");
    assert!(!lab.path("few").exists());
}
