//! The figures of flows and links, against closed-form values.

use std::time::Duration;

use super::bench::*;
use crate::network::*;

const SECOND: Duration = Duration::from_secs(1);

/// From a client's port to a server's.
fn to_port(to_port: u16, bytes: u32) -> Stream {
    Stream {
        port: 40_000,
        to_port,
        ..stream(bytes)
    }
}

fn names(run: &Run) -> Vec<&str> {
    let mut names: Vec<_> = run.observed.services.iter().map(|it| &*it.name).collect();
    names.sort();
    names
}

#[test]
fn a_paced_flow_has_its_own_rate_and_its_paths_delay() {
    // 1,000 bytes of payload every 4 ms, and 1,028 bytes take 0.8224 ms at 10 Mbit/s.
    let run =
        Bench::of_link("delay: 300ms, rate: 10Mbit").pour(250, MS * 4, &[to_port(7777, 1028)]);
    let flow = run.flow("a>b:udp/7777");

    near(flow.mbit.unwrap(), 2.0, 1e-6);
    near(flow.wire_mbit.unwrap(), 2.056, 1e-6);
    near(flow.delay_p99_ms.unwrap(), 300.8224, 1e-6);
    near(flow.longest_gap_ms.unwrap(), 4.0, 1e-6);
    near(run.link("a > b").utilisation_pct.unwrap(), 20.56, 1e-6);
    assert_eq!((flow.bytes, flow.loss_pct), (250_000, Some(0.0)));
}

#[test]
fn loss_is_counted_wherever_on_the_path_it_happens() {
    let run = Bench::new(
        "hosts: [a, b]\nrouters: [r]
links: [{ between: [a, r], loss: 10%, duplicate: 10% }, { between: [r, b], corrupt: 10%, rate: 2Mbit, queue: 5 }]
access: [{ host: b, loss: 10% }]
events: [{ at: 1s, partition: [a] }, { at: 1.5s, heal: true }]",
    )
    .pour(3000, MS, &[to_port(7777, 500)]);
    let flow = run.flow("a>b:udp/7777");

    let causes = [
        Cause::Loss,
        Cause::QueueFull,
        Cause::Partition,
        Cause::Corrupted,
    ];
    assert_eq!(Vec::from_iter(flow.dropped.keys().copied()), causes);
    assert_eq!(flow.dropped[&Cause::Partition], 500);
    assert_eq!((flow.packets, flow.delivered + flow.lost), (3000, 3000));
    near(flow.longest_gap_ms.unwrap(), 500.0, 20.0);
}

#[test]
fn an_outage_at_either_end_of_a_flow_is_a_gap_and_lowers_its_rate() {
    for events in [
        "{ at: 1s, partition: [a] }",
        "{ at: 0s, partition: [a] }, { at: 3s, heal: true }",
    ] {
        let keys = format!("hosts: [a, b]\ndefault_link: {{ delay: 1ms }}\nevents: [{events}]");
        let run = Bench::new(&keys).pour(1000, MS * 4, &[to_port(7777, 1028)]);
        let flow = run.flow("a>b:udp/7777");

        near(flow.longest_gap_ms.unwrap(), 3000.0, 5.0);
        near(flow.mbit.unwrap(), 0.5, 0.005);
    }
}

#[test]
fn utilisation_is_of_the_capacity_that_there_was() {
    let flood = |bench: Bench| bench.pour(4000, MS, &[to_port(7777, 1500)]);
    let changing = |events: &str| {
        let keys = format!("hosts: [a, b]\ndefault_link: {{ rate: 24Mbit }}\nevents: [{events}]");
        flood(Bench::new(&keys)).link("a > b").clone()
    };

    // 12 Mbit/s are offered. They fill half of 24 for two seconds, and all of 6 for two.
    let throttled = changing("{ at: 2s, between: [a, b], rate: 6Mbit }");
    near(throttled.utilisation_pct.unwrap(), 100.0 * 36.0 / 60.0, 0.1);
    near(throttled.capacity_mbit.unwrap(), 15.0, 1e-6);
    for event in ["down: [a, b]", "between: [a, b], rate: unlimited"] {
        let link = changing(&format!("{{ at: 2s, {event} }}"));
        near(link.utilisation_pct.unwrap(), 50.0, 0.1);
    }

    // A packet every 2 ms, and 30 Mbit/s for one second in three.
    let traces = [
        ("t", "2\n4\n", 6.0),
        ("t", "time_s,rate_mbit\n0,30\n1,0\n2,0\n", 15.0),
    ];
    for (name, trace, mbit) in traces {
        let keys = "hosts: [a, b]\ndefault_link: { trace: t, queue: 10 }";
        let run = flood(Bench::with_files(keys, &[(name, trace)], 1));
        let link = run.link("a > b");
        near(link.capacity_mbit.unwrap(), mbit, 0.01);
        near(
            link.utilisation_pct.unwrap(),
            100.0 * link.mbit.unwrap() / mbit,
            0.1,
        );
    }
}

#[test]
fn a_full_queue_shows_its_delay_and_its_drops_from_measure_from() {
    let keys = "hosts: [a, b]\ndefault_link: { rate: 6Mbit, queue: 50 }\nmeasure_from: 1s";
    let run = Bench::new(keys).pour(3000, MS, &[to_port(7777, 1500)]);
    let link = run.link("a > b");

    near(link.queue_delay_p50_ms.unwrap(), 100.0, 1.0);
    assert_eq!(link.dropped[&Cause::QueueFull], 1000);
    assert_eq!(run.flow("a>b:udp/7777").loss_pct, Some(50.0));

    // Series begin at time zero all the same, when the queue fills.
    let is_it = |it: &&Course| it.metric == "queue_delay_mean_ms";
    let course = run.observed.courses.iter().find(is_it).unwrap();
    assert_eq!((course.step_s, course.values.len()), (0.1, 30));
    near(course.values[0].unwrap().into(), 25.0, 1.0);
}

#[test]
fn fairness_is_among_the_flows_that_compete() {
    let large = to_port(1, 1028);
    let small = to_port(2, 1028);
    let ping = to_port(3, 84);
    let run = Bench::of_link("rate: 100Mbit").pour(5000, MS, &[large, large, large, small, ping]);

    near(run.link("a > b").fairness.unwrap(), 16.0 / 20.0, 0.001);
    near(
        run.flow("a>b:udp/1").share_pct.unwrap(),
        100.0 * 3000.0 / 4056.0,
        1e-6,
    );
}

#[test]
fn a_flow_is_known_by_its_service_port_whichever_end_has_it() {
    let talk = |keys: &str, port, to_port| {
        let ask = Stream {
            port,
            to_port,
            ..stream(100)
        };
        let answer = Stream {
            from: 1,
            to: 0,
            port: to_port,
            to_port: port,
            ..ask
        };
        Bench::new(&format!("hosts: [a, b]\ndefault_link: {{}}\n{keys}")).pour(
            4,
            MS,
            &[ask, answer],
        )
    };
    let both_ways = |port| [format!("a>b:udp/{port}"), format!("b>a:udp/{port}")];

    assert_eq!(names(&talk("", 40_000, 7777)), both_ways(7777));
    assert_eq!(names(&talk("", 7777, 40_000)), both_ways(7777));
    assert_eq!(names(&talk("", 40_000, 51_820)), both_ways(51_820));
    assert_eq!(names(&talk("", 5000, 6000)), both_ways(5000));

    let named = talk("expect: { 'a>b:udp/6000.mbit': { max: 1 } }", 5000, 6000);
    assert_eq!(names(&named)[0], "a>b:udp/6000");
}

#[test]
fn a_million_flows_are_all_counted_in_a_bounded_table() {
    let mut bench =
        Bench::new("hosts: [a, b]\ndefault_link: {}\nexpect: { 'b>a:udp/9.mbit': { max: 1 } }");
    for number in 0..1_000_000 {
        let port = 32_768 + (number % 25_000) as u16;
        let to_port = 1 + (number / 25_000) as u16;
        bench.send(Stream {
            port,
            to_port,
            ..stream(100)
        });
        bench.wait(Duration::from_micros(1));
        bench.arrivals.clear();
    }
    let late = Stream {
        from: 1,
        to: 0,
        ..to_port(9, 100)
    };
    let run = bench.pour(10, MS, &[late]);

    let flows = &run.observed.flows;
    assert!(flows.len() < 66_000);
    assert_eq!(
        flows.iter().map(|it| it.figures.delivered).sum::<u64>(),
        1_000_010
    );
    assert_eq!(run.flow("a>b:udp/40").packets, 25_000);
    assert_eq!(run.flow("b>a:udp/9").packets, 10);
    assert!(run.observed.notes[0].contains("more than 65536 flows"));
}

#[test]
fn a_bottleneck_that_comes_after_thousands_of_links_has_its_series() {
    let mut bench = Bench::new("hosts: 60\ndefault_link: { rate: 1Mbit }");
    for (from, to) in bench.network.layout().pairs() {
        bench.send(Stream {
            from,
            to,
            ..stream(100)
        });
    }
    bench.wait(SECOND);
    let run = bench.pour(
        1000,
        MS,
        &[Stream {
            from: 59,
            to: 58,
            ..stream(1500)
        }],
    );

    assert_eq!(run.observed.links[0].name, "h60 > h59");
    let is_it = |it: &&Course| it.subject == "h60 > h59" && it.metric == "mbit";
    let course = run.observed.courses.iter().find(is_it).unwrap();
    near(course.values[15].unwrap().into(), 1.0, 0.1);
}

#[test]
fn a_crashed_host_neither_hears_nor_speaks_until_it_restarts() {
    let keys = "hosts: [a, b]\ndefault_link: { delay: 10ms }\nevents: [{ at: 1s, crash: b }, { at: 2s, restart: b }]";
    let back = Stream {
        from: 1,
        to: 0,
        ..to_port(9, 100)
    };
    let run = Bench::new(keys).pour(3000, MS, &[to_port(9, 100), back]);

    assert_eq!(run.flow("a>b:udp/9").dropped[&Cause::Crashed], 500);
    assert_eq!(run.flow("b>a:udp/9").packets, 1000);
    assert_eq!(run.arrivals.len(), 2000);
}

#[test]
fn events_made_live_do_what_they_do_in_a_scenario() {
    let network = "hosts: [a, b]\nrouters: [r1, r2, r3]\nreroute_after: 300ms
links:
  - { between: [a, r1], rate: 5Mbit }
  - { between: [r1, r2], delay: 5ms }
  - { between: [r3, [r1, r2]], delay: 9ms }
  - { between: [r2, b] }";
    let events = [
        "access: b, rate: 1Mbit, queue: 2bdp",
        "down: [r1, r2]",
        "between: [a, r1], drop: [2, 3]",
        "up: [r1, r2]",
        "crash: b",
        "restart: b",
        "access: a, trace: t",
    ];
    let files = [("t", "20\n40\n")];

    // Nothing is in flight when an event is made, so both ways must give the very same.
    let run = |mut bench: Bench, is_live: bool| {
        for event in events {
            bench.wait(SECOND);
            if is_live {
                bench.make(event);
            }
            for _ in 0..100 {
                bench.send(to_port(9, 1000));
                bench.wait(MS * 5);
            }
            bench.wait(SECOND / 2);
        }
        bench.finish()
    };

    let timed = (1..)
        .step_by(2)
        .zip(events)
        .map(|(at, event)| format!("{{ at: {at}s, {event} }}"));
    let planned = format!("{network}\nevents: [{}]", Vec::from_iter(timed).join(", "));
    let planned = run(Bench::with_files(&planned, &files, 1), false);
    let live = run(Bench::with_files(network, &files, 1), true);

    assert_eq!(live.delays(), planned.delays());
    assert_eq!(live.ledger, planned.ledger);
    assert_eq!(live.ledger.dropped.len(), 4, "{:?}", live.ledger);
}

#[test]
fn flows_that_never_overlap_do_not_compete() {
    let mut bench = Bench::of_link("rate: 100Mbit");
    for (port, gap) in [(1, MS), (2, MS * 4)] {
        for _ in 0..200 {
            bench.send(to_port(port, 1028));
            bench.wait(gap);
        }
    }
    assert_eq!(bench.finish().link("a > b").fairness, None);
}

#[test]
fn packets_that_are_stuck_in_a_queue_at_the_end_count_as_waiting() {
    let mut bench = Bench::of_link("rate: 100bit, queue: 50");
    for _ in 0..20 {
        bench.send(stream(1500));
        bench.wait(MS * 100);
    }
    near(
        bench.stop().link("a > b").queue_delay_max_ms.unwrap(),
        1900.0,
        2.0,
    );
}

#[test]
fn a_links_packets_and_its_rate_are_of_the_same_time() {
    let run = Bench::of_link("rate: 6Mbit, queue: 500").pour(1000, MS, &[stream(1500)]);
    assert_eq!(
        (run.link("a > b").packets, run.link("a > b").mbit),
        (500, Some(6.0))
    );
}
