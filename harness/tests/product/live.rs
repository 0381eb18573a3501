//! `ctl`, `attach`, and the events that act on a host.

use std::process::{Child, Stdio};

use crate::lab::{Lab, near, soon, wait_until};

/// It tells what becomes of a connection whose other end dies.
const LISTENER: &str = "import os, socket, sys, time
tcp = socket.create_connection(('b', 9000))
tcp.settimeout(0.7)
def listen():
    try:
        print('closed' if tcp.recv(1) == b'' else 'data', flush=True)
    except TimeoutError:
        print('silent', flush=True)
    except ConnectionError:
        print('reset', flush=True)
time.sleep(0.1)
os.system('laglab ctl ' + sys.argv[1] + ': b')
listen()
if sys.argv[1] == 'crash':
    os.system('laglab ctl restart: b')
    listen()
    tcp.send(b'x')
    listen()";

#[test]
fn a_killed_hosts_kernel_says_goodbye_and_a_crashed_ones_forgets_all() {
    let lab = Lab::alone();
    lab.write("listen.py", LISTENER).scenario(
        "programs: [{ host: b, run: 'gauge drain 0.0.0.0:9000', background: true, ready: { tcp: 9000 } }]",
    );
    let heard = |event| {
        lab.sh(&format!(
            "laglab shell s.yaml a -- python3 listen.py {event}"
        ))
        .ends(0)
        .stdout
    };

    assert_eq!(heard("kill"), "closed\n");
    assert_eq!(heard("crash"), "silent\nsilent\nreset\n");
}

#[test]
fn a_hosts_answers_for_its_dead_player_are_listed_but_not_reported() {
    let lab = Lab::alone();
    lab.scenario("game: { modes: p2p }\nduration: 1s\nevents: [{ at: 500ms, kill: b }]");
    lab.sh("laglab run s.yaml --out out")
        .ends(0)
        .never_says("icmp");

    assert!(lab.read("out/flows.csv").contains("b>a:icmp"));
}

#[test]
fn a_paused_program_stands_still_while_its_kernel_answers() {
    let lab = Lab::alone();
    lab.scenario(
        "programs:
  - { host: b, run: 'while :; do echo tick; sleep 0.02; done', background: true }
  - { host: a, at: 500ms, run: 'ping -c 1 -W 0.4 b && sleep 0.8' }
events: [{ at: 300ms, pause: b }, { at: 1s, resume: b }]",
    );
    lab.run("s.yaml");

    let timeline = lab.read("out/trials/00001-1/timeline.log");
    let ticks = timeline.lines().filter(|line| line.ends_with("| tick"));
    let times: Vec<f64> = ticks
        .map(|line| line[..9].trim().parse().unwrap())
        .collect();
    assert!(
        times.iter().all(|time| !(0.5..1.0).contains(time)),
        "{timeline}"
    );
    assert!(times.iter().any(|&time| time > 1.0), "{timeline}");
}

#[test]
fn a_paused_player_gets_its_messages_late_and_a_crashed_one_is_owed_none() {
    let lab = Lab::alone();
    let game = "game: { modes: p2p }\nduration: 2s\n";

    lab.scenario(&format!(
        "{game}events: [{{ at: 500ms, pause: b }}, {{ at: 1500ms, resume: b }}]"
    ));
    for backend in ["sim", "pipe"] {
        soon(
            || {
                lab.run(&format!("s.yaml --backend {backend}"))
                    .1
                    .pair("a", "b")
                    .0
                    .remove(0)
            },
            |pair| {
                pair.number("loss_pct") == 0.0
                    && (900.0..1020.0).contains(&pair.number("latency_p99_ms"))
            },
        );
    }

    // With so short a tick, one falls between the crash and the moment when the node learns of it.
    lab.scenario(
        "game: { modes: p2p, tick: 1ms }
duration: 2s
programs: [{ host: a, at: 1400ms, run: 'laglab ctl crash: b' }]",
    );
    let (trials, pairs) = lab.run("s.yaml --repeat 4 --jobs 4");
    assert_eq!(trials.highest("loss_pct"), 0.0);
    near(pairs.pair("a", "b").mean("sent"), 450.0, 200.0);
    assert!(lab.read("out/report.html").contains("crash: b (by ctl)"));
}

#[test]
fn ctl_refuses_what_a_scenario_would_and_changes_nothing_then() {
    let lab = Lab::new();
    lab.scenario("");
    lab.sh("laglab ctl 'heal: true'")
        .ends(2)
        .says("not inside a laglab network");

    for (event, words) in [
        ("partition: [z]", "partition: unknown host `z`"),
        ("between: [a, b], los: 5%", "did you mean `loss`?"),
        ("access: a, queue: 5", "without a rate"),
        ("at: 5s, heal: true", "made now"),
        ("crash a", "as in `laglab ctl 'crash: a'`"),
    ] {
        let script = format!(
            "laglab ctl '{event}'; echo status $?; laglab ctl 'access: b, delay: 1ms' && ping -c 1 b"
        );
        lab.write("script", script)
            .sh("laglab shell s.yaml a -- sh script")
            .ends(0)
            .says(words)
            .says("status 2");
    }
}

/// Ends its shell however the test does.
struct Named(Child);

impl Drop for Named {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        let _ = self.0.wait();
    }
}

#[test]
fn a_named_network_is_changed_and_entered_from_another_terminal() {
    let lab = Lab::alone();
    let name = format!("test-{}", std::process::id());
    let line = format!("laglab shell s.yaml a --name {name} --out kept -- sh -c 'touch up; cat'");
    let shell = Named(
        lab.scenario("")
            .command(&line)
            .stdin(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    wait_until("the network is up", || {
        lab.path("up").exists().then_some(())
    });
    let on_b = |command: &str| lab.sh(&format!("laglab attach {name} B -- sh -c '{command}'"));

    on_b("echo $(hostname) $LAGLAB_HOST $(ls /sys/class/net | grep eth) $(ls up); exit 7")
        .ends(7)
        .says("b b eth0 up");
    lab.sh(&format!(
        "laglab ctl --name {name} 'between: [a, b], rtt: 300ms'"
    ))
    .ends(0);
    on_b("ping -c 1 a").ends(0).says("time=3");
    on_b("laglab ctl partition: [a] && ping -c 1 -W 0.5 a").ends(1);

    lab.sh(&format!("laglab attach {name} z"))
        .ends(2)
        .says("unknown host `z`");
    lab.sh(&format!("laglab shell s.yaml a --name {name} -- true"))
        .ends(2)
        .says("running already");
    lab.sh("laglab shell ./s.yaml b -- ping -c 1 a")
        .ends(0)
        .says("a separate network");

    drop(shell);
    assert!(
        lab.read("kept/timeline.log")
            .contains("between: [a,b], rtt: 300ms")
    );
    lab.sh(&format!("laglab ctl --name {name} 'heal: true'"))
        .ends(2)
        .says("you have no network called");
    lab.sh("laglab shell s.yaml b -- true")
        .ends(0)
        .never_says("separate");
}
