//! Paths through routers, and what routers answer.

use std::time::Duration;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::bench::{Bench, MS, Stream, stream};
use crate::address;
use crate::network::{Answer, Cause, Datagram, Header, NOBODY, Size};

/// From a to b it is 14 ms through r1 and r2, and 32 ms round by r3.
const TRIANGLE: &str = "hosts: [a, b, c]\nrouters: 3\nlinks:
  - { between: [a, r1], delay: 1ms }
  - { between: [r1, r2], delay: 10ms, mtu: 1280 }
  - { between: [[r1, r2], r3], delay: 14ms }
  - { between: [r2, b], delay: 3ms }";

/// Who answered one packet and how, and after how long.
fn answer_to(keys: &str, stream: Stream) -> (Answer, Option<usize>, f64) {
    let run = Bench::new(keys).pour(1, MS, &[stream]);
    let [arrival] = run.arrivals[..] else {
        panic!("{:?}", run.arrivals);
    };
    let (answer, router) = arrival.probe.answer.unwrap();
    assert_eq!(arrival.to, stream.from);
    let place = router.map(|it| address::number_in(it) - address::of_node(0, 0));
    (answer, place, arrival.at_ms)
}

#[test]
fn routers_count_down_the_ttl_and_answer_from_where_they_are() {
    let with_ttl = |ttl| Stream { ttl, ..stream(100) };
    assert_eq!(
        answer_to(TRIANGLE, with_ttl(1)),
        (Answer::TimeExceeded, Some(0), 2.0)
    );
    assert_eq!(
        answer_to(TRIANGLE, with_ttl(2)),
        (Answer::TimeExceeded, Some(1), 22.0)
    );
    let arrival = Bench::new(TRIANGLE).pour(1, MS, &[with_ttl(3)]).arrivals[0];
    assert_eq!(
        (arrival.to, arrival.header.ttl, arrival.at_ms),
        (1, 1, 14.0)
    );

    let batch = Stream {
        batch: 10,
        ..stream(1500)
    };
    assert_eq!(
        answer_to(TRIANGLE, batch),
        (Answer::TooBig { mtu: 1280 }, Some(0), 2.0)
    );
    for (to, expected) in [
        (5, (Answer::Reached, Some(2), 30.0)),
        (2, (Answer::Unreachable, Some(0), 2.0)),
        (NOBODY, (Answer::Unreachable, Some(0), 2.0)),
    ] {
        assert_eq!(answer_to(TRIANGLE, Stream { to, ..stream(100) }), expected);
    }
}

#[test]
fn a_listed_link_comes_before_routers_and_they_before_the_default() {
    let keys = format!(
        "{TRIANGLE}\n  - {{ from: b, to: a, delay: 99ms }}\ndefault_link: {{ delay: 2ms }}"
    );
    let mut network = Bench::new(&keys).network;
    let delays =
        [(0, 1), (1, 0), (0, 2)].map(|(from, to)| network.condition(from, to).unwrap().delay);
    assert_eq!(delays, [MS * 14, MS * 99, MS * 2]);
}

#[test]
fn no_path_leads_through_a_host() {
    let keys = "hosts: [a, b, between]\nrouters: 2\nlinks: [{ between: [[a, between], r1] }, { between: [[b, between], r2] }]";
    let mut network = Bench::new(keys).network;
    assert!(network.condition(0, 1).is_none());
    assert!(network.condition(0, 2).is_some() && network.condition(2, 1).is_some());
}

#[test]
fn a_failed_link_loses_packets_until_routes_change_and_they_change_back() {
    let keys = format!(
        "{TRIANGLE}\nreroute_after: 300ms\nevents: [{{ at: 1s, down: [r1, r2] }}, {{ at: 2s, up: [r2, r1] }}]"
    );
    let run = Bench::new(&keys).pour(3000, MS, &[stream(100)]);
    assert_eq!(run.ledger.dropped, [(Cause::LinkDown, 300)].into());

    // A packet comes to r1 a millisecond after it is sent.
    for arrival in run.arrivals {
        let expected = match arrival.probe.number + 1 {
            1300..2300 => 32.0,
            1000..1300 => panic!("{arrival:?}"),
            _ => 14.0,
        };
        assert_eq!(arrival.delay_ms, expected, "{arrival:?}");
    }
}

#[test]
fn routes_ignore_a_short_failure_and_a_change_of_delay() {
    let events = "[{ at: 100ms, down: [r1, r2] }, { at: 200ms, up: [r1, r2] }, { at: 2s, between: [r1, r2], delay: 90ms }]";
    let run = Bench::new(&format!("{TRIANGLE}\nevents: {events}")).pour(4000, MS, &[stream(100)]);
    assert_eq!(run.dropped(), 100.0);
    assert!(run.delays().iter().all(|&ms| ms == 14.0 || ms == 94.0));
}

#[test]
fn a_routed_pair_that_loses_its_route_does_not_fall_back_on_the_default_link() {
    let keys = format!(
        "{TRIANGLE}\ndefault_link: {{}}\nreroute_after: 0s\nevents: [{{ at: 0s, down: r2 }}]"
    );
    assert_eq!(
        answer_to(&keys, stream(100)),
        (Answer::Unreachable, Some(0), 2.0)
    );
}

#[test]
fn a_broadcast_stays_on_its_senders_own_links() {
    let mut bench = Bench::new(&format!("{TRIANGLE}\n  - {{ between: [a, c] }}"));
    let datagram = Datagram {
        header: Header::default(),
        size: Size::single(100),
        payload: super::bench::Probe {
            number: 0,
            answer: None,
        },
    };
    for (from, crosses_routers) in [(0, false), (1, false), (1, true)] {
        bench
            .network
            .broadcast(bench.now, from, &datagram, crosses_routers);
    }

    let run = bench.finish();
    assert!(
        run.arrivals
            .iter()
            .map(|it| (it.from, it.to))
            .eq([(0, 2), (1, 0)])
    );
    assert_eq!(run.ledger.dropped, [(Cause::NoLink, 1)].into());
}

#[test]
fn shadows_self_loop_joins_a_nodes_own_hosts_and_its_bandwidths_limit_them() {
    let file = r#"graph [ node [ id 4 host_bandwidth_up "8 Mbit" host_bandwidth_down "4 Mbit" ] node [ id 5 ]
        edge [ source 4 target 4 latency "10 ms" ] edge [ source 4 target 5 latency "50 ms" ] ]"#;
    let keys = "hosts: [a, b, c]\ntopology: { file: s.gml, attach: { a: 4, b: r4, c: 5 } }";
    let bench = Bench::with_files(keys, &[("s.gml", file)], 1);
    let run = bench.pour(
        2,
        MS * 100,
        &[
            stream(1000),
            Stream {
                to: 2,
                ..stream(1000)
            },
        ],
    );
    assert_eq!(run.delays(), [1.0 + 10.0 + 2.0, 1.0 + 50.0]);
}

#[test]
fn paths_are_as_short_as_floyd_and_warshall_find_and_alike_both_ways() {
    const ROUTERS: usize = 12;

    for case in 0..40 {
        let mut rng = ChaCha8Rng::seed_from_u64(case);
        let mut least = vec![vec![u32::MAX / 2; ROUTERS]; ROUTERS];
        let mut keys = format!("hosts: {ROUTERS}\nrouters: {ROUTERS}\nlinks:\n");
        for one in (0..ROUTERS).rev() {
            least[one][one] = 0;
            keys += &format!("  - {{ between: [h{0}, r{0}] }}\n", one + 1);
            for other in (0..one)
                .filter(|_| rng.random_bool(0.25))
                .collect::<Vec<_>>()
            {
                let ms = rng.random_range(0..4);
                least[one][other] = ms;
                least[other][one] = ms;
                keys += &format!(
                    "  - {{ between: [r{}, r{}], delay: {ms}ms }}\n",
                    one + 1,
                    other + 1
                );
            }
        }

        let pairs = || (0..ROUTERS).flat_map(|from| (0..ROUTERS).map(move |to| (from, to)));
        for via in 0..ROUTERS {
            for (from, to) in pairs() {
                least[from][to] = least[from][to].min(least[from][via] + least[via][to]);
            }
        }

        let mut network = Bench::new(&keys).network;
        for (from, to) in pairs().filter(|(from, to)| from != to) {
            let expected = Some(least[from][to]).filter(|&ms| ms < u32::MAX / 2);
            let delay = network.condition(from, to).map(|it| it.delay);
            assert_eq!(
                delay,
                expected.map(|ms| Duration::from_millis(ms.into())),
                "{keys}"
            );

            let mut routers = |from, to| {
                let hops = network.path(from, to).unwrap_or_default().into_iter();
                Vec::from_iter(hops.filter(|hop| matches!(hop, crate::network::Hop::Router(_))))
            };
            assert!(
                routers(from, to)
                    .into_iter()
                    .eq(routers(to, from).into_iter().rev()),
                "{keys}"
            );
        }
    }
}
