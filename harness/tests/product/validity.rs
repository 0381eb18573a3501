//! Trials with programs on a machine that keeps bad time.

use std::process::{Child, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};

use crate::faults::processes;
use crate::lab::{Lab, soon, wait_until};

const NETWORK: &str = "hosts: [a, b]\ndefault_link: { rtt: 10ms }\nrepeat: 1\n";
const SPIN: &str = "timeout 0.6 sh -c 'while :; do :; done' || true";

/// Runs `s.yaml`, and stops all of the run's processes for two seconds once its program has touched `began`.
fn run_with_freeze(lab: &Lab) -> Option<i32> {
    let mut command = lab.command("exec laglab run s.yaml --out out");
    let mut run = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the program runs", || {
        lab.path("began").exists().then_some(())
    });

    let frozen = processes(lab, "");
    frozen
        .iter()
        .for_each(|&pid| _ = kill(pid, Signal::SIGSTOP));
    std::thread::sleep(Duration::from_secs(2));
    frozen
        .iter()
        .for_each(|&pid| _ = kill(pid, Signal::SIGCONT));
    run.wait().unwrap().code()
}

fn first_problem(lab: &Lab) -> String {
    lab.all_rows("out/trials.csv")[0].text("problem").to_owned()
}

#[test]
fn a_freeze_without_any_traffic_is_noticed_and_can_be_judged_again() {
    let lab = Lab::alone();
    lab.write(
        "s.yaml",
        format!("{NETWORK}programs: [{{ host: a, run: 'touch began; sleep 1' }}]"),
    );

    assert_eq!(run_with_freeze(&lab), Some(0));
    assert!(first_problem(&lab).contains("stalled"));

    lab.sh("laglab report out --tolerance 1s")
        .ends(0)
        .says("stalled for up to");
    assert_eq!(lab.rows("out/trials.csv").texts("trial"), ["00001-1"]);
    lab.sh("laglab report out").ends(0);
    assert!(first_problem(&lab).contains("stalled"));
}

#[test]
fn a_failure_during_a_stall_is_run_again() {
    let lab = Lab::alone();
    let program = "{ host: a, run: 'touch began; sleep 0.3; sleep 0.3', timeout: 1500ms }";
    lab.write("s.yaml", format!("{NETWORK}programs: [{program}]"));

    assert_eq!(run_with_freeze(&lab), Some(0));
    assert!(first_problem(&lab).contains("ran past its limit"));
}

/// A busy process of the test's own.
struct Hog(Child);

impl Drop for Hog {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn hog(lab: &Lab) -> Hog {
    let busy = format!("exec {} sh -c 'while :; do :; done'", on_one_core());
    Hog(lab.command(&busy).spawn().unwrap())
}

/// A prefix that keeps a command to one of the cores that this test may use.
fn on_one_core() -> String {
    let allowed = nix::sched::sched_getaffinity(nix::unistd::Pid::this()).unwrap();
    format!(
        "taskset -c {}",
        (0..).find(|&core| allowed.is_set(core).unwrap()).unwrap()
    )
}

#[test]
fn a_program_kept_off_its_core_by_others_is_invalid_and_by_its_own_trial_is_not() {
    let lab = Lab::alone();
    let run = format!("rm -rf out; {} laglab run s.yaml --out out", on_one_core());

    lab.write(
        "s.yaml",
        format!("{NETWORK}programs: [{{ host: [a, b], run: \"{SPIN}\" }}]"),
    );
    soon(
        || lab.sh(&run).stdout,
        |said| said.contains("behind the trial's own programs"),
    );
    assert!(lab.rows("out/trials.csv").mean("programs_waited_own_pct") > 25.0);

    lab.write(
        "s.yaml",
        format!("{NETWORK}programs: [{{ host: a, run: \"{SPIN}\" }}]"),
    );
    let _hog = hog(&lab);
    lab.sh(&run)
        .ends(3)
        .says("kept a program on a off the cores");
}

#[test]
fn drops_at_a_starved_socket_are_a_fault_and_at_a_neglected_one_only_noted() {
    let lab = Lab::alone();
    let with_server = |perl: &str| {
        lab.write("server.pl", format!("use Socket; socket S, AF_INET, SOCK_DGRAM, 0; bind S, sockaddr_in 9, INADDR_ANY; {perl}"));
        lab.write(
            "s.yaml",
            format!(
                "{NETWORK}programs:
  - {{ host: b, run: nice -n 19 perl server.pl, background: true, ready: {{ udp: 9 }} }}
  - {{ host: a, run: gauge send b:9 --count 3000 --rate 5000 --size 1400 }}"
            ),
        );
    };

    with_server("sleep 9");
    soon(
        || lab.sh("laglab run s.yaml"),
        |ran| ran.status == 0 && ran.stderr.contains("UDP sockets overflow"),
    );

    with_server("setsockopt S, SOL_SOCKET, SO_RCVBUF, 9000; recv S, $datagram, 2000, 0 while 1");
    let _hogs = [hog(&lab), hog(&lab), hog(&lab)];
    lab.sh(&format!("{} laglab run s.yaml", on_one_core()))
        .says("datagrams while other work kept it off the cores");
}

#[test]
fn only_the_emulators_thread_ever_has_real_time_priority() {
    let lab = Lab::new();
    lab.scenario("");

    // The 41st field is the policy, and SCHED_FIFO is 1.
    let script = "cat /proc/[0-9]*/task/*/stat | cut -d' ' -f2,41 | grep -v ' 0$' || true";
    let real_time = lab
        .sh(&format!("laglab shell s.yaml a -- sh -c \"{script}\""))
        .ends(0)
        .stdout;
    let is_allowed = lab.sh("chrt -f 1 true").status == 0;
    assert_eq!(
        real_time,
        if is_allowed {
            "(laglab-emulator) 1\n"
        } else {
            ""
        }
    );
}

#[test]
fn a_link_that_would_take_days_to_drain_ends_its_trial_at_once() {
    let lab = Lab::new();
    lab.scenario(
        "events: [{ at: 0s, between: [a, b], rate: 100bit, queue: 1000000 }]
game: { modes: p2p, tick: 5ms }
duration: 500ms",
    );

    lab.sh("timeout 20 laglab run s.yaml --out out")
        .ends(3)
        .says("would still have been in flight");
    assert_eq!(lab.all_rows("out/trials.csv").len(), 1);
}
