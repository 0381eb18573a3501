//! The queue disciplines.

use std::time::Duration;

use statrs::statistics::Statistics;

use super::bench::{Arrival, Bench, MS, Run, Stream, near, stream};
use crate::network::{Cause, Ecn};

/// A full-size packet takes 1 ms.
fn at_12_mbit(settings: &str) -> Bench {
    Bench::of_link(&format!("rate: 12Mbit, {settings}"))
}

fn full_size(port: u16, ecn: Ecn) -> Stream {
    Stream {
        port,
        ecn,
        ..stream(1500)
    }
}

/// One flow's packets that arrived after this time.
fn after(run: &Run, port: u16, from_s: f64) -> Vec<Arrival> {
    let is_wanted = |it: &&Arrival| it.header.flow.source_port == port && it.at_ms > from_s * 1e3;
    run.arrivals.iter().filter(is_wanted).copied().collect()
}

fn mean_delay(arrivals: &[Arrival]) -> f64 {
    arrivals.iter().map(|it| it.delay_ms).mean()
}

fn marked_share(arrivals: &[Arrival]) -> f64 {
    arrivals
        .iter()
        .map(|it| f64::from(it.header.ecn == Ecn::Congested))
        .mean()
}

#[test]
fn a_rate_holds_and_its_queue_is_apart_from_the_delay_line() {
    for (queue, waits_ms) in [
        ("10", 10.0),
        ("200B", 5.0),
        ("20ms", 20.0),
        ("0.1bdp", 100.0),
        ("unlimited", 10_000.0),
    ] {
        let bench = Bench::of_link(&format!("delay: 500ms, rate: 320kbit, queue: {queue}"));
        let run = bench.pour(20_000, MS / 2, &[stream(40)]);
        near(
            run.arrivals.len() as f64 / (run.last_at_s() - 0.5),
            1000.0,
            0.01,
        );
        near(run.delays().max(), 500.0 + waits_ms + 1.0, 0.5);
    }
}

#[test]
fn a_bdp_is_of_the_longest_round_trip_across_the_link() {
    let keys = "hosts: [a, b, near, far]\nrouters: [r1, r2]\nlinks:
      - { between: [a, r1], delay: 1ms }
      - { between: [r1, r2], delay: 10ms, rate: 12Mbit, queue: 2bdp }
      - { between: [b, r2], delay: 4ms }
      - { between: [near, r2] }
      - { between: [far, r2], delay: 9ms }";
    let run = Bench::new(keys).pour(500, Duration::ZERO, &[stream(1500)]);
    assert_eq!(run.arrivals.len(), 1 + 2 * 40);
}

#[test]
fn a_link_that_nobody_crosses_at_the_start_has_a_bdp_too() {
    let backup =
        "hosts: [a, b]\nrouters: 3\nreroute_after: 0s\nevents: [{ at: 0s, down: [r1, r2] }]\nlinks:
      - { between: [a, r1] }
      - { between: [b, r2] }
      - { between: [r1, r2, r3], delay: 10ms, rate: 12Mbit, queue: 1bdp }";
    let made = "hosts: [a, b]\nevents: [{ at: 0s, between: [a, b], delay: 10ms, rate: 12Mbit, queue: 1bdp }]";
    for keys in [backup, made] {
        assert_eq!(
            Bench::new(keys)
                .pour(99, Duration::ZERO, &[stream(1500)])
                .arrivals
                .len(),
            1 + 20
        );
    }
}

#[test]
fn other_hosts_jumbo_frames_do_not_change_a_queue() {
    let delays = |mtu| {
        let keys = format!(
            "hosts: [a, b, x, y]\nlinks: [{{ between: [a, b] }}, {{ between: [x, y], mtu: {mtu} }}]
access: [{{ host: a, rate: 1Mbit, aqm: codel }}]"
        );
        Bench::new(&keys)
            .pour(500, MS * 11, &[stream(1500)])
            .delays()
    };
    assert_eq!(delays(1500), delays(9000));
}

#[test]
fn codel_spares_three_packets_in_flight_on_a_slow_link() {
    for aqm in ["codel", "fq-codel"] {
        let mut bench = Bench::of_link(&format!("rate: 1Mbit, aqm: {aqm}"));
        for _ in 0..3 {
            bench.send(stream(1500));
        }
        for _ in 3..400 {
            bench.wait(MS * 12);
            bench.send(stream(1500));
        }
        assert_eq!(bench.finish().arrivals.len(), 400);
    }
}

#[test]
fn codel_signals_at_the_times_of_its_control_law() {
    // The delay reaches the target at 5 ms. The first signal comes an interval later, and the next after interval / √n.
    let gaps = (1..30).map(|count| 100.0 / f64::from(count).sqrt());
    let expected = [105.0].into_iter().chain(gaps).scan(0.0, |sum, gap| {
        *sum += gap;
        Some(f64::ceil(*sum))
    });
    let expected: Vec<_> = expected.collect();
    let burst =
        |settings, ecn| at_12_mbit(settings).pour(1000, Duration::ZERO, &[full_size(0, ecn)]);
    let turn_ms = |arrival: &Arrival| arrival.at_ms - 1.0;

    let marked = burst("aqm: { kind: codel, ecn: true }", Ecn::Classic);
    let marks = marked
        .arrivals
        .iter()
        .filter(|it| it.header.ecn == Ecn::Congested);
    let marks: Vec<_> = marks.map(turn_ms).collect();
    assert_eq!(marks[..25], expected[..25]);
    assert_eq!(
        (marked.ledger.marked, marked.dropped()),
        (marks.len() as u64, 0.0)
    );

    for (settings, ecn) in [
        ("aqm: codel", Ecn::Classic),
        ("aqm: { kind: codel, ecn: true }", Ecn::NotCapable),
    ] {
        let dropped = burst(settings, ecn);
        let after_gaps = dropped
            .arrivals
            .windows(2)
            .filter(|it| it[1].probe.number > it[0].probe.number + 1);
        let drops: Vec<_> = after_gaps.map(|it| turn_ms(&it[1])).collect();
        assert_eq!(drops[..25], expected[..25]);
        assert_eq!(
            Vec::from_iter(dropped.ledger.dropped.into_keys()),
            [Cause::Codel]
        );
    }
}

#[test]
fn each_aqm_keeps_short_a_queue_that_drop_tail_fills() {
    // 5% too much, from a sender that does not listen.
    let late_delay = |aqm| {
        let run = at_12_mbit(&format!("queue: 1000, aqm: {aqm}")).pour(
            60_000,
            MS * 19 / 20,
            &[stream(1500)],
        );
        mean_delay(&after(&run, 0, 40.0))
    };

    assert!(late_delay("drop-tail") > 990.0);
    assert!(late_delay("codel") < 25.0 && late_delay("fq-codel") < 25.0);
    // A PI controller leaves no error: the mean wait is its target, and sending takes 1 ms.
    near(late_delay("pie"), 16.0, 0.5);
    near(late_delay("{ kind: pie, target: 40ms }"), 41.0, 0.5);
    near(late_delay("dualpi2"), 16.0, 1.0);
}

#[test]
fn pie_lets_a_burst_through_and_marks_only_while_congestion_is_light() {
    assert_eq!(
        at_12_mbit("aqm: pie")
            .pour(280, MS / 2, &[stream(1500)])
            .dropped(),
        0.0
    );

    // Marks slow nobody here, so the probability rises until it is 10%, where drops begin.
    let run = at_12_mbit("aqm: { kind: pie, ecn: true }").pour(
        3000,
        MS * 19 / 20,
        &[full_size(0, Ecn::Classic)],
    );
    let first_drop = run
        .numbers()
        .windows(2)
        .position(|it| it[1] > it[0] + 1)
        .unwrap();
    assert!(marked_share(&run.arrivals[..first_drop]) > 0.005);
    assert!(run.ledger.dropped.contains_key(&Cause::Pie));
}

#[test]
fn fq_codel_shares_bytes_evenly_and_lets_a_sparse_flow_past() {
    let mut bench = at_12_mbit("aqm: fq-codel, queue: 200");
    for tick in 0..20_000 {
        for _ in 0..3 {
            bench.send(Stream {
                port: 1,
                ..stream(1500)
            })
        }
        for _ in 0..3 {
            bench.send(Stream {
                port: 2,
                ..stream(300)
            })
        }
        if tick % 20 == 0 {
            bench.wait(MS / 2);
            bench.send(Stream {
                port: 3,
                ..stream(75)
            });
            bench.wait(MS / 2);
        } else {
            bench.wait(MS);
        }
    }

    let run = bench.stop();
    let bytes = |port| {
        after(&run, port, 0.0)
            .iter()
            .map(|it| f64::from(it.size.bytes))
            .sum::<f64>()
    };
    near(bytes(1) / bytes(2), 1.0, 0.01);
    near(bytes(1) + bytes(2) + bytes(3), 30e6, 1500.0);

    // It waits only for the packet that is being sent.
    let sparse = after(&run, 3, 0.1);
    assert_eq!(sparse.len(), 995);
    assert!(sparse.iter().all(|it| it.delay_ms <= 1.05));
}

#[test]
fn dualpi2_marks_scalable_packets_by_twice_the_root_of_its_classic_drops() {
    let mut bench = at_12_mbit("aqm: dualpi2");
    for tick in 0..200_000 {
        bench.send(full_size(1, Ecn::NotCapable));
        if tick % 20 == 0 {
            bench.send(full_size(2, Ecn::Scalable));
        }
        bench.wait(MS);
    }

    // The classic flow must lose the twentieth that the other takes.
    let run = bench.stop();
    let classic = after(&run, 1, 20.0);
    let scalable = after(&run, 2, 20.0);
    near(classic.len() as f64 / 180_000.0, 0.95, 0.001);
    near(marked_share(&scalable), 2.0 * 0.05_f64.sqrt(), 0.03);
    assert!(mean_delay(&classic) > 14.0);
    // It waits for the classic packet being sent, and one time in nine for another, whose turn it is.
    near(mean_delay(&scalable), 2.0 + 1.0 / 9.0, 0.02);
}

#[test]
fn dualpi2_neither_starves_its_classic_queue_nor_lets_a_flood_of_ect1_stand() {
    let flood = [
        vec![full_size(2, Ecn::Scalable); 39],
        vec![full_size(1, Ecn::NotCapable)],
    ]
    .concat();
    let run = at_12_mbit("aqm: dualpi2").pour(120_000, MS / 2, &flood);

    // Half of all is too much, and both queues lose alike.
    near(after(&run, 1, 20.0).len() as f64 / 2000.0, 0.5, 0.05);
    assert!(mean_delay(&after(&run, 2, 20.0)) < 25.0);
    assert!(marked_share(&after(&run, 2, 20.0)) > 0.99);
}

#[test]
fn another_discipline_takes_over_the_packets_that_wait() {
    let keys = "hosts: [a, b]\ndefault_link: { rate: 12Mbit }\nevents: [{ at: 5ms, between: [a, b], aqm: fq-codel }]";
    let streams = [
        vec![full_size(1, Ecn::NotCapable); 20],
        vec![full_size(2, Ecn::NotCapable)],
    ]
    .concat();
    let run = Bench::new(keys).pour(21, Duration::ZERO, &streams);

    assert_eq!(run.arrivals.len(), 21);
    assert_eq!(after(&run, 2, 0.0)[0].delay_ms, 7.0);
}
