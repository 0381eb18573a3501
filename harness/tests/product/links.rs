//! The emulator, measured from inside its hosts by another program.

use crate::lab::{Gauged, Lab, soon};

fn udp(lab: &Lab, link: &str, count: u32, options: &str) -> Gauged {
    let scenario = format!("hosts: [a, b]\ndefault_link: {{ {link} }}");
    lab.measure(
        &scenario,
        &format!("receive 0.0.0.0:9000 --count {count} --expect 10 --idle 0.3"),
        &format!("send b:9000 --count {count} {options}"),
    )
}

#[test]
fn no_packet_is_early_and_the_first_is_as_quick_as_the_rest() {
    let lab = Lab::alone();
    soon(
        || udp(&lab, "delay: 10ms", 200, "--rate 400"),
        |got| {
            assert!(
                got.get("delay_min_ms") >= 10.0 && got.get("lost") == 0.0,
                "{got:?}"
            );
            got.within("error_p50_us", 0.0, 300.0) && got.within("first_error_us", 0.0, 1000.0)
        },
    );
}

#[test]
fn twenty_thousand_packets_a_second_cross_half_a_second_whole() {
    let lab = Lab::alone();
    soon(
        || udp(&lab, "delay: 500ms", 20_000, "--rate 20000"),
        |got| got.get("lost") == 0.0 && got.within("delay_p50_ms", 500.0, 501.0),
    );
}

#[test]
fn a_rate_holds_for_small_packets_and_for_offloaded_batches() {
    let lab = Lab::alone();
    soon(
        || udp(&lab, "rate: 1Mbit", 6000, "--rate 6000 --size 12"),
        |got| got.within("mbit", 0.98, 1.02),
    );
    soon(
        || {
            udp(
                &lab,
                "rate: 20Mbit",
                4000,
                "--rate 4000 --size 1000 --batch 20",
            )
        },
        |got| got.within("mbit", 19.6, 20.4),
    );
}

#[test]
fn every_key_changes_its_measurement() {
    let lab = Lab::alone();
    lab.write("slow.csv", "time_s,delay_ms\n0,30\n")
        .write("chances", "4\n");
    for (link, options, name, low, high) in [
        ("loss: 10%", "--batch 20", "burst", 1.0, 1.3),
        ("loss: 100%", "", "received", 0.0, 0.0),
        ("loss: 20%, burst: 5", "", "burst", 3.8, 6.5),
        ("delay: 10ms, jitter: 2ms", "", "reordered", 0.0, 0.0),
        (
            "delay: 10ms, jitter: 2ms, keep_order: false",
            "",
            "delay_sd_ms",
            1.8,
            2.3,
        ),
        (
            "delay: 10ms, jitter: 2ms, keep_order: false, jitter_shape: uniform",
            "",
            "delay_min_ms",
            6.5,
            6.9,
        ),
        (
            "delay: 10ms, jitter: 2ms, keep_order: false, jitter_shape: long-tail",
            "",
            "delay_min_ms",
            8.4,
            8.9,
        ),
        (
            "spells: { good: 20ms, bad: 20ms, loss: 100% }",
            "",
            "burst",
            20.0,
            600.0,
        ),
        ("duplicate: 10%", "", "duplicates", 150.0, 250.0),
        ("corrupt: 10%", "--batch 20", "lost", 150.0, 250.0),
        ("delay: 10ms, reorder: 10%", "", "reordered", 130.0, 250.0),
        ("rate: 1Mbit, queue: 10", "", "delay_p50_ms", 7.0, 9.0),
        ("rate: 1Mbit, queue: 40ms", "", "delay_p50_ms", 39.0, 42.0),
        ("rate: 3Mbit, aqm: codel", "", "lost", 1.0, 100.0),
        ("preset: dsl", "", "delay_p50_ms", 12.0, 15.0),
        ("trace: slow.csv", "", "delay_p50_ms", 30.0, 31.0),
        ("trace: chances", "", "mbit", 2.9, 3.1),
    ] {
        soon(
            || {
                (
                    link,
                    udp(&lab, link, 2000, &format!("--rate 5000 {options}")),
                )
            },
            |got| got.1.within(name, low, high),
        );
    }
}

#[test]
fn a_hundred_changes_under_load_drop_nothing() {
    let lab = Lab::alone();
    let change = |n: u32| {
        format!(
            "{{ at: {}ms, between: [a, b], delay: {}ms, rate: {} }}",
            5 * n,
            (100 - n) % 7 * 3,
            ["1Gbit", "unlimited"][n as usize % 2]
        )
    };
    let scenario = format!(
        "hosts: [a, b]\ndefault_link: {{ delay: 5ms }}\nevents: [{}]",
        (1..=100).map(change).collect::<Vec<_>>().join(",")
    );
    soon(
        || {
            lab.measure(
                &scenario,
                "receive 0.0.0.0:9000 --count 8000 --idle 0.3",
                "send b:9000 --count 8000 --rate 10000",
            )
        },
        |got| {
            got.get("lost") == 0.0
                && got.get("reordered") == 0.0
                && got.get("delay_min_ms") < 1.0
                && got.get("delay_max_ms") >= 18.0
        },
    );
}

#[test]
fn tcp_retransmits_what_is_lost_segment_by_segment_in_both_families() {
    let lab = Lab::alone();
    for (address, to) in [("0.0.0.0:9000", "b:9000"), ("[::]:9000", "[fd77::2]:9000")] {
        let measure = || {
            lab.measure(
                "hosts: [a, b]\ndefault_link: { rtt: 2ms, loss: 1% }",
                &format!("drain {address}"),
                &format!("pour {to} 1"),
            )
        };
        soon(measure, |got| {
            got.within("retransmitted_pct", 0.7, 1.6) && got.get("garbled") == 0.0
        });
    }
}

#[test]
fn a_small_mtu_is_discovered_or_fragmented_round() {
    let lab = Lab::alone();
    let scenario = "hosts: [a, b]\ndefault_link: { rtt: 2ms, mtu: 1280, rate: 100Mbit }";
    for (address, to) in [("0.0.0.0:9000", "b:9000"), ("[::]:9000", "[fd77::2]:9000")] {
        soon(
            || {
                lab.measure(
                    scenario,
                    &format!("drain {address}"),
                    &format!("pour {to} 0.3"),
                )
            },
            |got| got.get("tcp_mbit") > 50.0 && got.get("garbled") == 0.0,
        );
    }
    soon(
        || udp(&lab, "delay: 1ms, mtu: 576", 50, "--rate 500 --size 4000"),
        |got| got.get("received") == 50.0,
    );
}

#[test]
fn ipv6_broadcast_and_multicast_cross_the_links() {
    let lab = Lab::alone();
    for (listen, to) in [
        ("[::]:9000", "[fd77::2]"),
        ("[::]:9000", "[ff02::1%100]"),
        ("0.0.0.0:9000", "10.77.255.255"),
        ("0.0.0.0:9000", "255.255.255.255"),
        ("0.0.0.0:9000 --group 239.1.2.3", "239.1.2.3"),
    ] {
        let got = lab.measure(
            "hosts: [a, b, c]\ndefault_link: { delay: 10ms }",
            &format!("receive {listen} --count 20 --idle 0.3"),
            &format!("send {to}:9000 --count 20 --rate 1000"),
        );
        assert!(
            got.get("received") == 20.0 && got.get("delay_min_ms") >= 10.0,
            "{to}: {got:?}"
        );
    }
}

#[test]
fn idle_hosts_send_nothing_and_a_mesh_of_a_hundred_has_one_neighbour_each() {
    let lab = Lab::alone();
    lab.write(
        "s.yaml",
        "hosts: 2\ndefault_link: {}\nprograms: [{ host: h1, run: sleep 1.5 }]\nrepeat: 1",
    );
    assert_eq!(lab.run("s.yaml").0.mean("packets_offered"), 0.0);
    // The first column of this table is the number of entries in the whole machine, in hexadecimal.
    let entries = "printf '%d\\n' 0x$(awk 'NR == 2 { print $1 }' /proc/net/stat/arp_cache)";
    let talk = "gauge send 10.77.255.255:9 --count 1 --rate 9 && for n in 1 20 40 60 80 100; do gauge send h$n:9 --count 1 --rate 9; done";
    lab.write("s.yaml", format!("hosts: 100\ndefault_link: {{ delay: 1ms }}\nprograms: [{{ host: '*', run: '{talk}; echo ready; sleep 9', background: true, ready: {{ line: ready }} }}]"));
    let counted = lab
        .sh(&format!("{entries}; laglab shell s.yaml h1 -- sh -c 'echo up; sleep 0.5' | {{ read up; {entries}; }}"))
        .ends(0);
    let counts: Vec<i64> = counted
        .stdout
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    assert!(counts[1] - counts[0] <= 400, "{counts:?}");
}
