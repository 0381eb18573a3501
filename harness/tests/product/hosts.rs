//! Hosts as machines of their own.

use crate::lab::Lab;

/// Runs a script on a host of the scenario in `s.yaml`, and gives its output.
fn on_host(lab: &Lab, host: &str, script: &str) -> String {
    lab.write("script.sh", script);
    lab.sh(&format!("laglab shell s.yaml {host} -- sh -e script.sh"))
        .ends(0)
        .stdout
}

#[test]
fn a_host_sees_its_own_interface() {
    let lab = Lab::new();
    lab.scenario("");

    let script = "cat /sys/class/net/eth0/address; grep ^fe80 /proc/net/if_inet6 | cut -c1-32; ls /sys/devices/system/cpu/online";
    assert_eq!(
        on_host(&lab, "b", script),
        "02:00:0a:4d:00:02\nfe8000000000000000000afffe4d0002\n/sys/devices/system/cpu/online\n"
    );
}

#[test]
fn a_host_has_neither_the_machines_resolver_nor_its_proxies() {
    let lab = Lab::new();
    lab.write("s.yaml", "hosts: [a, Zoë]");

    let script = "echo $http_proxy$HTTPS_PROXY; cat /etc/resolv.conf; getent ahostsv4 xn--zo-ija | head -1 | cut -c1-9";
    let ran = lab.sh(&format!(
        "http_proxy=x HTTPS_PROXY=y laglab shell s.yaml a -- sh -c '{script}'"
    ));
    assert_eq!(ran.ends(0).stdout, "\nnameserver 127.0.0.1\n10.77.0.2\n");
}

#[test]
fn a_host_works_again_after_its_interface_was_down() {
    let lab = Lab::new();
    // SIOCSIFFLAGS, with the flags of a veth that does without ARP.
    lab.write("flags.pl", "socket S, 2, 2, 0; $r = pack 'Z16 s x22', 'eth0', 0x1082 | $ARGV[0]; ioctl S, 0x8914, $r or die");
    lab.scenario(
        "programs:
  - host: b
    run: >-
      routes=$(cat /proc/net/route); sleep 0.2; perl flags.pl 0; sleep 0.3; perl flags.pl 1;
      gauge send 10.77.0.1:9 --count 1 --rate 99; gauge send [fd77::1]:9 --count 1 --rate 99;
      sleep 0.5; [ \"$routes\" = \"$(cat /proc/net/route)\" ]
  - { host: a, run: gauge send b:9 --count 60 --rate 100 }",
    );

    lab.run("s.yaml");
    let packets = &lab.json("out/trials/00001-1/trial.json")["figures"]["packets"];
    assert!(
        packets["dropped"]["interface_down"].as_u64() > Some(5),
        "{packets}"
    );
}

/// Sends for half a second. Its argument is an algorithm to choose for its own socket.
const SENDER: &str = "use Socket; socket S, AF_INET, SOCK_STREAM, 0;
setsockopt S, 6, 13, $ARGV[0] or die if @ARGV;
connect S, sockaddr_in 9000, inet_aton 'b' or die;
for (1..50) { syswrite S, 'x' x 9999; select undef, undef, undef, 0.01 }";

#[test]
fn the_run_names_the_tcp_that_its_sockets_had() {
    let lab = Lab::new();
    lab.write("send.pl", SENDER).scenario(
        "vars: { own: '' }
programs:
  - { host: b, run: 'gauge drain 0.0.0.0:9000', background: true, ready: { tcp: 9000 } }
  - { host: a, run: perl send.pl $LAGLAB_OWN }",
    );
    let sent_with = |options: &str| {
        lab.run(&format!("s.yaml {options}"));
        let used = lab.json("out/summary.json")["combinations"][0]["tcp"].clone();
        Vec::from_iter(used.as_object().unwrap().keys().cloned())
    };

    let default = sent_with("");
    assert_eq!(
        lab.json("out/manifest.json")["tcp"]["congestion_control"],
        default[0]
    );
    assert_eq!(sent_with("--set vars.own=reno"), ["reno"]);
    assert_eq!(sent_with("--set tcp.cc=reno"), ["reno"]);
    assert_eq!(sent_with("--set tcp.cc=CUBIC --set tcp.host=a"), ["cubic"]);

    lab.sh("laglab report out").ends(0).says("cubic");
    lab.sh("laglab run s.yaml --set tcp.cc=nonesuch")
        .ends(2)
        .says("this kernel has");
}

#[test]
fn tcp_buffers_fit_a_long_fast_path() {
    let lab = Lab::new();
    let network = "hosts: [a, b]\ndefault_link: { rtt: 200ms, rate: 1Gbit }";
    let window = 1e9 / 8.0 * 0.2;

    lab.write("s.yaml", network);
    let sizes = on_host(
        &lab,
        "a",
        "cut -f3 /proc/sys/net/ipv4/tcp_rmem /proc/sys/net/ipv4/tcp_wmem",
    );
    assert!(
        sizes
            .lines()
            .all(|size| size.parse::<f64>().unwrap() > 2.0 * window),
        "{sizes}"
    );
}
