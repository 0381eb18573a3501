//! NATs and interfaces, as programs and users meet them.

use crate::lab::{Lab, near};

const PHONE: &str = "hosts: [phone, laptop, server]
default_link: { rtt: 4ms }
tolerance: 1s
access: [{ host: phone, interface: wifi }, { host: phone, interface: lte, delay: 20ms }]
nats: [{ name: home, hosts: [phone.wifi, laptop] }, { name: carrier, hosts: phone.lte }]
";
/// Defines `is NAME ADDRESS`.
const IS: &str =
    "is() { set -- $1 $2 $(getent ahostsv4 $1); test $2 = $3 || { echo $1 is $3; exit 1; }; }";

fn shell(lab: &Lab, host: &str, script: &str) -> crate::lab::Ran {
    lab.write("s.yaml", PHONE)
        .write("script", format!("PATH=$PATH:/sbin; {IS}\n{script}"));
    lab.sh(&format!("laglab shell s.yaml {host} -- sh -ex script"))
        .ends(0)
}

#[test]
fn a_name_gives_the_address_that_its_asker_can_use_and_follows_a_new_one() {
    let lab = Lab::new();
    let everywhere = "is phone.private 192.168.0.1; is phone.public 10.77.192.1; is home 10.77.192.1
        is phone.lte.private 192.168.64.1; is phone.lte.public 10.77.192.2; is server.private 10.77.0.3";

    shell(
        &lab,
        "server",
        &format!("{everywhere}; is phone 10.77.192.1; is phone.lte 10.77.192.2"),
    );
    shell(
        &lab,
        "phone",
        &format!("{everywhere}; is laptop 192.168.0.2; is phone.lte 192.168.64.1"),
    );
    shell(
        &lab,
        "laptop",
        &format!(
            "{everywhere}; is phone 192.168.0.1; is phone.lte 10.77.192.2; ping -c 1 phone
            laglab ctl 'readdress: [home, phone.wifi]'; is phone.public 10.77.16.1; is phone 192.168.16.2
            ping -c 1 phone; ping -6 -c 1 phone; ping -c 1 server"
        ),
    );
}

#[test]
fn a_host_routes_by_source_address_and_sees_its_carrier_go() {
    let script = "
        by() { ip $1 route get $2 $3 $4 | grep -o 'dev [a-z]*'; }
        test \"$(by -4 10.77.0.3) $(by -6 fd77::3)\" = 'dev wifi dev wifi'
        test \"$(by -4 10.77.0.3 from 192.168.64.1) $(by -6 fd77::3 from fd77::4001)\" = 'dev lte dev lte'
        ping -c 1 -I 192.168.64.1 server; ping -6 -c 1 -I lte server

        laglab ctl 'down: phone.wifi'
        until ip link show wifi | grep -q NO-CARRIER; do sleep 0.02; done
        test $(cat /sys/class/net/wifi/carrier) = 0
        test \"$(by -4 10.77.0.3) $(by -6 fd77::3)\" = 'dev lte dev lte'
        ping -c 1 server
        if ping -c 1 -W 0.2 -I 192.168.0.1 server; then exit 1; fi

        laglab ctl 'up: phone.wifi'; laglab ctl 'readdress: phone.lte'
        until ip link show wifi | grep -q 'state UP'; do sleep 0.02; done
        ping -c 1 -I 192.168.0.1 server; ping -c 1 -I 192.168.16.1 server; ping -6 -c 1 -I fd77::1001 server
        test \"$(by -4 10.77.0.3) $(by -4 10.77.0.3 from 192.168.16.1)\" = 'dev wifi dev lte'";
    shell(&Lab::new(), "phone", script).never_says("unasked");
}

#[test]
fn the_game_and_traffic_meet_the_same_nats_in_virtual_time_as_on_sockets() {
    let lab = Lab::alone();
    lab.write(
        "s.yaml",
        format!(
            "{PHONE}duration: 2s\nrepeat: 1
game: {{ modes: p2p, players: [server, laptop], master: server }}
traffic: [{{ from: [phone, server], to: [phone, server], udp: 1Mbit, port: 9 }}]
events: [{{ at: 1s, down: phone.wifi }}]"
        ),
    );

    for backend in ["sim", "pipe"] {
        lab.sh(&format!(
            "rm -rf out; laglab run s.yaml --backend {backend} --out out"
        ))
        .ends(0)
        .says("comes to `home` unasked");
        assert_eq!(lab.rows("out/trials.csv").mean("loss_pct"), 0.0);

        let flows = lab.rows("out/flows.csv").with("to_port", "9");
        assert_eq!(flows.with("from", "server").mean("loss_pct"), 100.0);
        assert_eq!(flows.with("from", "phone").mean("loss_pct"), 0.0);
        let links = lab.rows("out/links.csv");
        for link in ["phone.wifi's uplink", "phone.lte's uplink"] {
            near(links.with("link", link).mean("packets"), 104.0, 25.0);
        }
        lab.sh("grep 'carrier .*maps udp 192.168.64.1:' out/trials/*/timeline.log")
            .ends(0);
    }
}

#[test]
fn a_wrong_setting_is_an_error_with_its_line() {
    let lab = Lab::new();
    for (keys, words) in [
        (
            "nats:\n- { name: m, hosts: a }\n- { name: n, hosts: [b, a] }",
            "s.yaml:7: nats[1].hosts[1]: `a` is behind `m` already",
        ),
        (
            "nats:\n- { name: m, hosts: [a, n] }\n- { name: n, hosts: m }",
            "s.yaml:7: nats[1].hosts[0]: this makes a loop",
        ),
        ("nats: [{ name: m, hosts: m }]", "makes a loop"),
        (
            "nats: [{ name: m, hosts: a.lte }]",
            "s.yaml:5: nats[0].hosts[0]: `a` has no interface `lte`",
        ),
        ("nats: [{ name: m, hosts: c }]", "unknown host or NAT `c`"),
        ("nats: [{ name: A, hosts: b }]", "is called `A` too"),
        (
            "nats: [{ name: m, hosts: a, type: symetric }]",
            "did you mean `symmetric`?",
        ),
        (
            "nats: [{ name: m, hosts: a, forward: udp }]",
            "name ports of TCP or UDP",
        ),
        (
            "nats: [{ name: m, hosts: a, forward: [udp/1-9, 9/UDP] }]",
            "`udp/9` is forwarded twice",
        ),
        (
            "nats: [{ name: m, hosts: a, forward: { port: udp/9, to: b } }]",
            "`b` is not behind `m`",
        ),
        (
            "nats: [{ name: m, hosts: a, block: 443 }]",
            "write something like `udp`",
        ),
        (
            "events: [{ at: 1s, rebind: home }]",
            "s.yaml:5: events[0].rebind: unknown NAT `home`",
        ),
        (
            "access: [{ host: a, interface: wifi }]\nevents: [{ at: 1s, down: a.wfii }]",
            "s.yaml:6: events[0].down: `a` has no interface `wfii`; did you mean `wifi`?",
        ),
        (
            "access: [{ host: a, interface: wi fi }]",
            "an interface's name has",
        ),
        (
            "access: [{ host: a, interface: wifi }]\nlinks: [{ between: [a.wifi, b] }]",
            "takes only whole hosts",
        ),
        (
            "radio: { positions: { a: [0, 0], b: [1, 0] }, rates: { a: 54Mbit } }",
            "802.11b has the rates 11Mbit",
        ),
    ] {
        lab.scenario(keys)
            .sh("laglab check s.yaml")
            .ends(2)
            .says(words);
    }
}

#[test]
fn netem_refuses_by_name_what_it_cannot_do() {
    let lab = Lab::new();
    for (keys, words) in [
        ("nats: [{ name: m, hosts: a }]", "`nats`"),
        ("access: [{ host: a, interface: wifi }]", "`interface`"),
        (
            "events: [{ at: 1s, down: a }]",
            "`down` and `up` of a host's interface",
        ),
        ("events: [{ at: 1s, readdress: a }]", "`readdress`"),
    ] {
        lab.scenario(keys)
            .sh("laglab check s.yaml --backend netem")
            .ends(2)
            .says(words);
    }
}

#[test]
fn two_swept_keys_give_a_matrix_of_outcomes() {
    let lab = Lab::new();
    lab.scenario(
        "nats: [{ name: m, hosts: a }]\ntraffic: [{ from: a, to: b, udp: 1Mbit, port: 9 }]\nduration: 1s
expect: { a>b.loss_pct: { better: lower } }
sweep: { nats.m.block: [udp/9, tcp], nats.m.allow: [udp/8, udp/9, icmp] }",
    );

    let printed = lab
        .sh("laglab run s.yaml --backend sim --out out")
        .ends(0)
        .stdout;
    let grid = printed
        .rsplit_once('┌')
        .unwrap()
        .1
        .lines()
        .filter(|it| it.starts_with('│'));
    let cells = |line: &str| {
        Vec::from_iter(
            line.split(['│', '┆'])
                .filter_map(|it| it.trim().parse::<f64>().ok()),
        )
    };
    assert_eq!(
        grid.flat_map(cells).collect::<Vec<_>>(),
        [100.0, 0.0, 0.0, 0.0, 100.0, 0.0]
    );
    assert!(lab.read("out/report.html").contains("class=\"matrix\""));
}
