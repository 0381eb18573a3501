use std::time::Duration;

use super::*;

fn read(text: &str, named: Option<&[&str]>) -> (Table, String) {
    let named = named.map(|names| Vec::from_iter(names.iter().map(|&name| name.to_owned())));
    let mut remarks = Remarks::default();

    match parse(text, named.as_deref(), &mut remarks) {
        Ok(Trace::Table(table)) => (table, remarks.sentences().join("\n")),
        other => panic!("{text:?}: {other:?}"),
    }
}

#[test]
fn every_way_of_saving_gives_the_same_table() {
    let headed = [
        "time_s,rate_mbit\r\n0,1.5\r\n1,0\r\n\r\n2,4.5\r\n",
        "time_s,rate_mbit\r0,1.5\r1,0\r2,4.5",
        "Office, floor 2\n\nTime (ms);Rate (kbit/s);\n5000;1500,0;\n6000;0;\n7000;4500;\n",
        "\"RATE_MBPS\",\"TIME_S\"\n\"1.5\",\"0\"\n\"0\",\"1\"\n\"4.5\",\"2\"\n",
        "# a \"stray quote\n# time_s rate_mbit\n0 1.5\n1 0\n2 4.5\n",
        "Run 3\nTime (s) Throughput (Mbit/s)\n0  1,5\n1  0\n2  4,5\n",
        "time,rate\ns,Mbit/s\n0,1.5\n1,0\n2,4.5\nMean,2\n",
        "\"Time\n(s)\",\"Rate\n(Mbit/s)\"\n0,1.5\n1,0\n2,4.5\n",
        "time_s,rate_mbit,network\n0,1.5,LTE\n1,0,\n2,4.5,HSPA\n",
        "time_s rate_mbit note\n0 1.5 in cell 4\n1 0\n2 4.5 moved\n",
        "time_s,bytes_per_second\n0,187500\n1,0\n2,562500\n",
        "time_s,rate_kB\n0,187.5\n1,0\n2,562.5\n",
        "time_s;Rate (KBytes/sec)\n0;187,5\n1;0\n2;562,5\n",
        "time_s;rate_kbit\n0;1\u{202f}500\n1;0\n2;4\u{a0}500,0\n",
        "timestamp,Mbps\n1683000000,1.5\n1683000001,0\n1683000002,4.5\n",
        "time,Mbps\n1683000000500,1.5\n1683000001500,0\n1683000002500,4.5\n",
        "time,Mbps\n2024-03-31T01:59:59+01:00,1.5\n2024-03-31T03:00:00+02:00,0\n2024-03-31T01:00:01Z,4.5\n",
        "time Mbps\n2024-05-01 10:00:00 1.5\n2024-05-01 10:00:01 0\n2024-05-01 10:00:02 4.5\n",
        "Date;Time;Mbps\n01.05.2024;23:59:59;1,5\n02.05.2024;00:00:00;0\n02.05.2024;00:00:01;4,5\n",
        "date,Mbps\n5/1/2024 11:59:59 PM,1.5\n5/2/2024 12:00:00 AM,0\n5/2/2024 12:00:01 AM,4.5\n",
        "date,Mbps\n01/05/2024 23:59:59,1.5\n02/05/2024 00:00:00,0\n02/05/2024 00:00:01,4.5\n",
        "time,Mbps\n9 May 2024 10:00:00,1.5\n9 May 2024 10:00:01,0\n9 May 2024 10:00:02,4.5\n",
        "time_s\trate_kbit\n0\t1,500.0\n1\t0\n2\t4,500.0\n",
        "time_s;rate_kbit\n0;1.500,0\n1;0\n2;4.500,0\n",
        "time,Mbps\n23:59:59.5,1.5\n00:00:00.5,0\n00:00:01.5,4.5\n",
    ];
    let bare = [
        ("0.0\t1.5\n1.0\t0\n2.0\t4.5\n", &["time_s", "rate_mbit"][..]),
        (
            "0,1.5,LTE\n1,0,LTE\n2,4.5,3G\n",
            &["time_s", "rate_mbit", "skip"],
        ),
        (
            "bus 0 1.5\nbus 1 0\nbus 2 4.5\n",
            &["skip", "time_s", "rate_mbit"],
        ),
    ];

    let all = headed.map(|text| (text, None)).into_iter();
    for (text, named) in all.chain(bare.map(|(text, names)| (text, Some(names)))) {
        let table = read(text, named).0;
        assert_eq!(table.starts, [0, 1_000_000_000, 2_000_000_000], "{text}");
        assert_eq!(table.rates, [1.5e6, 0.0, 4.5e6], "{text}");
        assert_eq!(table.period, 3_000_000_000, "{text}");
    }
}

#[test]
fn an_empty_cell_keeps_the_value_above() {
    let text = "time,loss_fraction,rtt_ms\n2024-02-01T08:00:00,0,\n2024-02-01T08:00:01,0,30\n\
                2024-02-01T08:00:02,1,\n2024-02-01T08:00:03,0.5%,NA\n";
    let (table, remarks) = read(text, None);

    assert_eq!(table.delays_ms, [15.0; 4]);
    assert_eq!(table.losses, [0.0, 0.0, 1.0, 0.005]);
    assert!(remarks.contains("3 empty cells"), "{remarks}");
}

#[test]
fn what_goes_unused_is_said() {
    for (text, words) in [
        (
            "time_s,rtt_ms,rtt_stddev_ms\n0,5,1\n",
            "not used: `rtt_stddev_ms`",
        ),
        ("Drive 4\ntime_s,rtt_ms\n0,5\nThe end\n", "lines 1, 4"),
        ("time_s,rtt_ms\n0,5\n0,6\n1,7\n", "leaves out 1 row"),
        (
            "time_s,rtt_ms\n0,5\n1,6\n2,7\n60,8\n61,9\n",
            "no row for 58s from 2s on",
        ),
        ("time_s,rtt_ms\n0,5,fine\n", "words at the ends"),
    ] {
        let remarks = read(text, None).1;
        assert!(remarks.contains(words), "{text:?}: {remarks}");
    }

    assert_eq!(read("# mine\ntime_s,rtt_ms\n0,5\n1,6\n", None).1, "");
    let overruled = read("time_s,rate_mbit\n0,5\n", Some(&["time_s", "rate_kbit"])).1;
    assert!(overruled.contains("`rate_mbit` is read as `rate_kbit`"));
}

#[test]
fn a_single_column_is_mahimahis_unless_its_heading_says_otherwise() {
    let parsed = |heading| {
        parse(
            &format!("{heading}\n10\n20\n"),
            None,
            &mut Remarks::default(),
        )
    };

    for heading in [
        "",
        "ms",
        "time_ms",
        "LTE downlink",
        "# 12 Mbps",
        "Throughput on the night train",
    ] {
        assert_eq!(parsed(heading).unwrap().period(), Duration::from_millis(20));
    }
    for heading in [
        "Mbps",
        "# kbit/s",
        "Speed (Mbit/s)",
        "rate",
        "rtt_ms",
        "time_s",
        "Loss %",
    ] {
        assert!(
            parsed(heading)
                .unwrap_err()
                .message
                .contains("the heading says")
        );
    }
}

#[test]
fn ping_and_irtt_give_the_same_line() {
    let ping = "PING b (10.0.0.2) 56(84) bytes of data.\n\
        [1700000000.040000] 64 bytes from b (10.0.0.2): icmp_seq=1 ttl=64 time=40.0 ms\n\
        [1700000001.000000] no answer yet for icmp_seq=2\n\
        [1700000001.060000] 64 bytes from b (10.0.0.2): icmp_seq=3 ttl=64 time=60,0 ms\n\
        [1700000001.090000] 64 bytes from b (10.0.0.2): icmp_seq=3 ttl=64 time=90.0 ms (DUP!)\n\
        [1700000001.510000] From 10.0.0.1 icmp_seq=4 Destination Host Unreachable\n\n\
        4 packets transmitted, 2 received, +1 duplicates, 50% packet loss, time 1500ms\n";
    let irtt = "seq=0 rtt=40ms rd=20ms sd=20ms ipdv=n/a\nseq=2 rtt=60000µs rd=30ms sd=30ms ipdv=n/a\n\
        duration: 1.68s (wait 180ms)\n packets sent/received: 4/2 (50.00% loss)\n";
    let probe = |sent: u64, delay| {
        format!(
            r#"{{"timestamps": {{"client": {{"send": {{"monotonic": {sent}e6}}}}}}, "delay": {{{delay}}}}}"#
        )
    };
    let probes = [
        probe(7, r#""rtt": 40e6"#),
        probe(507, ""),
        probe(1007, r#""rtt": 60e6"#),
        probe(1507, ""),
    ];
    let json = format!(r#"{{"round_trips": [{}]}}"#, probes.join(","));

    for text in [ping, irtt, &json] {
        let table = read(text, None).0;
        let starts_ms = table.starts.iter().map(|&ns| (ns as f64 / 1e6).round());

        assert_eq!(
            Vec::from_iter(starts_ms),
            [0.0, 500.0, 1000.0, 1500.0],
            "{text}"
        );
        assert_eq!(table.delays_ms, [20.0, 20.0, 30.0, 30.0], "{text}");
        assert_eq!(table.losses, [0.0, 1.0, 0.0, 1.0], "{text}");
    }
}

#[test]
fn pings_numbers_may_wrap_round() {
    let reply = |number: u32| {
        let stamp = 1e9 + f64::from(number) / 100.0;
        let sequence = number as u16;
        format!("[{stamp:.6}] 64 bytes from b: icmp_seq={sequence} ttl=64 time=1.0 ms\n")
    };
    let text: String = [1, 30_000, 60_000, 70_000].map(reply).concat();

    assert_eq!(read(&text, None).0.starts.len(), 70_000);
}

#[test]
fn flaws_name_their_line() {
    for (text, line, words) in [
        ("", 1, "empty"),
        ("1\n5\n\n3\n", 4, "backwards"),
        ("1\r\n5\r\n\r\n3\r\n", 4, "backwards"),
        ("0 1\n1 2\n", 1, "name the columns"),
        ("time,rate\n0,1\n", 1, "needs a unit"),
        ("time,rate_mbit\n0,1\n", 2, "needs a unit"),
        ("time_s,loss\n0,0\n1,0.5\n", 3, "needs a unit"),
        ("time_s,loss_pct\n0,1\n1,101\n", 3, "over 100%"),
        (
            "time,Mbps\n10:00:00,#REF!\n10:00:01,5\n",
            2,
            "`#REF!` is not a number",
        ),
        ("time_s,rate_mbit\n0,1\n1,2,5\n", 3, "3 cells"),
        (
            "time_s,rate_mbit\n0,1\nlost\n2,1\n",
            3,
            "`lost` is not a time",
        ),
        ("time_s,rate_mbit\n0,1\n\"1,1\n2,1\n3,1\n", 3, "not closed"),
        (
            "time_s,dl_mbps,ul_mbps\n0,1,2\n",
            1,
            "`dl_mbps` and `ul_mbps`",
        ),
        ("time,rate_mbit\nMay 1st,1\n", 2, "a date such as"),
        (
            "64 bytes from b: icmp_seq=1 ttl=64 time=1 ms\n",
            1,
            "ping -D",
        ),
    ] {
        let flaw = parse(text, None, &mut Remarks::default()).unwrap_err();
        assert!(
            flaw.line == Some(line) && flaw.message.contains(words),
            "{text:?}: {flaw:?}"
        );
    }
}
