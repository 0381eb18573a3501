//! Loss, jitter, rates, traces and the air.

use std::time::Duration;

use statrs::statistics::Statistics;

use super::bench::{Bench, MS, Run, Stream, near, stream};
use crate::network::packet::BOOKKEEPING;
use crate::network::{Cause, MEMORY_BOUND};

const SHAPES: [&str; 3] = ["uniform", "normal", "long-tail"];

/// Packets of 100 bytes across one link.
fn pour(settings: &str, count: usize, gap: Duration) -> Run {
    Bench::of_link(settings).pour(count, gap, &[stream(100)])
}

fn with_events(settings: &str, events: &str) -> Bench {
    Bench::new(&format!(
        "hosts: [a, b]\ndefault_link: {{ {settings} }}\nevents: [{events}]"
    ))
}

fn on_trace(settings: &str, trace: &str, seed: u64) -> Bench {
    let keys = format!("hosts: [a, b]\ndefault_link: {{ {settings} }}");
    Bench::with_files(&keys, &[("t", trace)], seed)
}

#[test]
fn loss_is_binomial_and_exact_at_the_ends() {
    assert_eq!(pour("loss: 0%", 10_000, MS).dropped(), 0.0);
    assert_eq!(pour("loss: 100%", 10_000, MS).dropped(), 10_000.0);
    near(
        pour("loss: 0.04%", 500_000, MS).dropped(),
        200.0,
        3.0 * 200_f64.sqrt(),
    );
}

#[test]
fn bursts_keep_the_loss_and_have_their_mean_length() {
    let run = pour("loss: 5%, burst: 4", 400_000, MS);
    let runs = run
        .numbers()
        .windows(2)
        .filter(|pair| pair[1] > pair[0] + 1)
        .count();
    near(run.dropped() / 400_000.0, 0.05, 0.003);
    near(run.dropped() / runs as f64, 4.0, 0.15);
}

#[test]
fn jitter_keeps_its_mean_and_deviation_at_any_packet_rate_with_order_or_without() {
    for shape in SHAPES {
        // From twenty packets a deviation to one in a hundred.
        for (gap, keep_order) in [
            (MS / 4, true),
            (MS * 5, true),
            (MS * 500, true),
            (MS, false),
        ] {
            let settings = format!(
                "delay: 50ms, jitter: 5ms, jitter_shape: {shape}, keep_order: {keep_order}"
            );
            let run = pour(&settings, 500_000, gap);

            // The long tail's deviation is made by rare excursions, of which a dense run sees few.
            let within = if shape == "long-tail" { 0.8 } else { 0.1 };
            near(run.delays().mean(), 50.0, within / 2.0);
            near(run.delays().std_dev(), 5.0, within);
            assert_eq!(run.numbers().is_sorted(), keep_order, "{settings}");
        }
    }
}

#[test]
fn ordered_jitter_has_the_shape_of_independent_draws() {
    for shape in SHAPES {
        let sorted = |keep_order| {
            let settings = format!(
                "delay: 50ms, jitter: 5ms, jitter_shape: {shape}, keep_order: {keep_order}"
            );
            let mut delays = pour(&settings, 300_000, MS * 2).delays();
            delays.sort_by(f64::total_cmp);
            delays
        };

        let ordered = sorted(true);
        let independent = sorted(false);
        for percentile in [1, 10, 30, 50, 70, 90, 99] {
            let value = independent[percentile * 3000];
            let share = ordered.partition_point(|&it| it < value) as f64 / 3000.0;
            near(share, percentile as f64, 1.0);
        }
    }
}

#[test]
fn packets_eight_deviations_apart_are_nearly_independent() {
    for shape in SHAPES {
        let delays = pour(
            &format!("delay: 50ms, jitter: 5ms, jitter_shape: {shape}"),
            300_000,
            MS * 5,
        )
        .delays();

        let sides: Vec<_> = delays.iter().map(|&ms| f64::from(ms > 50.0)).collect();
        for apart in 8..24 {
            let correlation =
                (&sides[apart..]).covariance(&sides[..sides.len() - apart]) / (&sides).variance();
            near(correlation, 0.0, 0.04);
        }

        // A spike ten deviations high cannot be over in eight, if order is kept.
        let pearson = (&delays[8..]).covariance(&delays[..delays.len() - 8]) / (&delays).variance();
        near(pearson, 0.0, if shape == "long-tail" { 0.25 } else { 0.02 });
    }
}

#[test]
fn spells_worsen_delay_and_loss_together_for_their_share_of_the_time() {
    let spells = "spells: { good: 300ms, bad: 100ms, delay: 40ms, loss: 40% }, keep_order: false";
    let run = pour(spells, 400_000, MS * 5);
    let delayed = run.delays().iter().filter(|&&delay| delay == 40.0).count();
    near(run.dropped() / 400_000.0, 0.25 * 0.4, 0.01);
    near(delayed as f64 / 400_000.0, 0.25 * 0.6, 0.015);
}

#[test]
fn duplication_corruption_and_reordering_have_their_shares() {
    let run = pour(
        "delay: 9ms, duplicate: 10%, corrupt: 20%, reorder: 30%",
        100_000,
        MS,
    );
    near(run.ledger.duplicated as f64, 10_000.0, 300.0);
    near(run.ledger.corrupted as f64, 22_000.0, 500.0);
    near(run.delays().mean(), 9.0 * 0.7, 0.05);
}

#[test]
fn adding_a_host_changes_nobody_elses_draws() {
    let across = |hosts: &str, from, to| {
        let keys = format!(
            "hosts: [{hosts}]\ndefault_link: {{ loss: 30% }}\naccess: [{{ host: '*', preset: bad-wifi }}]"
        );
        Bench::new(&keys)
            .pour(
                500,
                MS * 20,
                &[Stream {
                    from,
                    to,
                    ..stream(100)
                }],
            )
            .delays()
    };
    assert_eq!(across("a, b", 0, 1), across("x, b, a", 2, 1));
    assert_ne!(across("a, b", 0, 1), across("a, b", 1, 0));
}

#[test]
fn listed_packets_are_dropped_one_by_one_even_within_a_batch() {
    let batches = Stream {
        batch: 5,
        ..stream(100)
    };
    let run = Bench::of_link("drop: [7, 3]").pour(2, MS, &[batches]);
    assert_eq!(run.numbers(), [0, 1, 3, 4, 5, 7, 8, 9]);
    assert_eq!(run.ledger.dropped, [(Cause::Listed, 2)].into());

    let run =
        with_events("", "{ at: 3ms, between: [a, b], drop: [2] }").pour(6, MS, &[stream(100)]);
    assert_eq!(run.numbers(), [0, 1, 2, 3, 5]);
}

#[test]
fn a_policer_passes_its_burst_and_then_its_rate_without_delay() {
    // 100 kB a second are offered for 9.999 s.
    let run = pour("police: { rate: 80kbit, burst: 5kB }", 10_000, MS);
    assert_eq!(run.arrivals.len(), (5000 + 99_990) / 100);
    assert_eq!(run.numbers()[..55], Vec::from_iter(0..55));
    assert_eq!(run.delays().max(), 0.0);
    assert_eq!(
        Vec::from_iter(run.ledger.dropped.into_keys()),
        [Cause::Policer]
    );
}

#[test]
fn an_uplink_is_shared_by_all_of_a_hosts_paths() {
    let keys = "hosts: [a, b, c]\ndefault_link: {}\naccess: [{ host: a, rate: 1Mbit }]";
    let run = Bench::new(keys).pour(
        10_000,
        MS,
        &[
            stream(1250),
            Stream {
                to: 2,
                ..stream(1250)
            },
        ],
    );
    near(run.arrivals.len() as f64 / run.last_at_s(), 100.0, 0.01);
}

#[test]
fn traffic_in_reverse_meets_bottlenecks_in_reverse() {
    for second in ["[a, b]", "[b, a]"] {
        let keys = format!(
            "hosts: [a, b]\ndefault_link: {{}}\nbottlenecks:
              - {{ name: near_a, between: [a, b], rate: 10Mbit }}
              - {{ name: near_b, between: {second}, rate: 5Mbit }}"
        );
        let flood = |from, to| {
            Bench::new(&keys).pour(
                4000,
                MS / 2,
                &[Stream {
                    from,
                    to,
                    ..stream(1250)
                }],
            )
        };

        let back = flood(1, 0);
        assert!(back.link("near_a, from b's side").dropped.is_empty());
        near(back.link("near_a, from b's side").mbit.unwrap(), 5.0, 0.01);
        assert!(!flood(0, 1).link("near_a, from a's side").dropped.is_empty());
    }
}

#[test]
fn a_chain_has_one_order_whichever_way_round_its_later_bottlenecks_are_written() {
    let keys = "hosts: [a, b, c, d]\ndefault_link: {}\nbottlenecks:
      - { name: first, between: [a, [b, c, d]] }
      - { name: lossy, between: [[c, d], [a, b]], loss: 50% }
      - { name: slow, between: [[a, b, c], d], rate: 1Mbit }";
    let run = Bench::new(keys).pour(
        4000,
        MS * 5,
        &[Stream {
            from: 1,
            to: 3,
            ..stream(1250)
        }],
    );
    near(run.arrivals.len() as f64, 2000.0, 100.0);
}

#[test]
fn a_turn_that_a_change_cuts_short_is_not_taken_for_a_long_transit() {
    let mut bench = with_events(
        "rate: 100bit",
        "{ at: 500ms, between: [a, b], rate: 1Mbit }",
    );
    bench.send(stream(1000));
    bench.wait(MS * 600);
    assert!(bench.network.longest_transit() < MS * 510);

    let mut bench = with_events("rate: 100bit", "{ at: 500ms, heal: true }");
    bench.send(stream(1000));
    bench.wait(MS * 600);
    assert_eq!(bench.network.longest_transit(), MS * 80_000);
}

#[test]
fn changes_leave_packets_in_the_delay_line_alone_and_can_go_back_to_zero() {
    let events = "{ at: 1s, between: [a, b], delay: 0ms }, { at: 2s, partition: [a] }, { at: 3s, heal: true }";
    let run = with_events("delay: 300ms", events).pour(4000, MS, &[stream(100)]);

    assert!(run.numbers().is_sorted());
    assert!(run.delays()[..1000].iter().all(|&delay| delay == 300.0));
    assert!(run.delays()[1300..].iter().all(|&delay| delay == 0.0));
    assert_eq!(run.ledger.dropped, [(Cause::Partition, 1000)].into());
}

#[test]
fn a_driver_that_is_ahead_of_the_network_lets_no_packet_overtake() {
    let mut bench = with_events("delay: 20ms", "{ at: 5ms, between: [a, b], delay: 1ms }");
    bench.send(stream(100));
    bench.now += MS * 6;
    bench.send(stream(100));

    // Both are due at 20 ms, and only the first has yet to be moved on.
    let late = bench.now + MS * 15;
    let limit = bench.network.known_until(late);
    assert!(bench.network.take_arrival_due_by(limit, late).is_none());

    bench.network.advance(late);
    let first = bench.network.take_arrival(late).unwrap().1;
    assert_eq!(first.datagram.payload.number, 0);
}

#[test]
fn a_change_of_rate_reaches_the_packets_that_wait_and_the_one_being_sent() {
    // Each takes a second at first. Half of the first has left when the link becomes a hundred times as fast.
    let faster = with_events(
        "rate: 8kbit",
        "{ at: 500ms, between: [a, b], rate: 800kbit }",
    );
    assert_eq!(
        faster.pour(3, Duration::ZERO, &[stream(1000)]).delays(),
        [505.0, 515.0, 525.0]
    );

    let slower = with_events(
        "rate: 800kbit",
        "{ at: 15ms, between: [a, b], rate: 8kbit }",
    );
    assert_eq!(
        slower.pour(3, Duration::ZERO, &[stream(1000)]).delays(),
        [10.0, 515.0, 1515.0]
    );

    let freed = with_events(
        "rate: 8kbit, delay: 5ms",
        "{ at: 20ms, between: [a, b], rate: unlimited }",
    );
    let run = freed.pour(3, MS * 10, &[stream(1000)]);
    assert_eq!(
        (run.numbers(), run.delays()),
        (vec![0, 1, 2], vec![25.0, 15.0, 5.0])
    );
}

#[test]
fn a_mahimahi_trace_gives_bytes_at_each_opportunity_wastes_unused_ones_and_loops() {
    let bench = || on_trace("trace: t", "2\n2\n10\n", 1);
    assert_eq!(
        bench().pour(8, Duration::ZERO, &[stream(750)]).delays(),
        [2.0, 2.0, 2.0, 2.0, 10.0, 10.0, 12.0, 12.0]
    );
    assert_eq!(
        bench().pour(4, MS * 5, &[stream(100)]).delays(),
        [2.0, 5.0, 0.0, 5.0]
    );
}

const ON_AND_OFF: &str = "time_s,rate_kbit\n0,8\n1,0\n";

#[test]
fn a_table_paces_by_the_rate_of_each_row_from_its_offset() {
    let delays = |settings| {
        on_trace(settings, ON_AND_OFF, 1)
            .pour(3, Duration::ZERO, &[stream(600)])
            .delays()
    };
    assert_eq!(delays("trace: t"), [600.0, 2200.0, 2800.0]);
    assert_eq!(
        delays("trace: { file: t, offset: 1500ms }"),
        [1100.0, 2700.0, 3300.0]
    );
}

#[test]
fn a_queue_in_time_is_a_buffer_of_a_traces_mean_rate() {
    // The mean is 500 bytes a second. All that fits waits out the second of darkness, however short the queue's time.
    let bench = on_trace(
        "trace: { file: t, offset: 1s }, queue: 800ms",
        ON_AND_OFF,
        1,
    );
    let run = bench.pour(9, Duration::ZERO, &[stream(100)]);
    assert_eq!(run.delays(), [1100.0, 1200.0, 1300.0, 1400.0, 1500.0]);
}

#[test]
fn a_random_offset_is_even_over_the_trace_and_alike_both_ways() {
    let ramp: String = (0..100)
        .map(|second| format!("{second},{second}\n"))
        .collect();
    let ramp = format!("time_s,delay_ms\n{ramp}");
    let offset = |seed| {
        let mut network = on_trace("trace: { file: t, offset: random }", &ramp, seed).network;
        assert_eq!(network.condition(0, 1), network.condition(1, 0));
        network.condition(0, 1).unwrap().delay.as_secs_f64() * 1e3
    };

    let offsets: Vec<_> = (0..300).map(offset).collect();
    assert_eq!(offsets[5], offset(5));
    near((&offsets).mean(), 49.5, 5.0);
    near(offsets.std_dev(), 100.0 / 12_f64.sqrt(), 3.0);
}

#[test]
fn a_flood_into_a_long_delay_stops_at_the_memory_bound() {
    let run = Bench::of_link("delay: 1min").pour(
        10_000,
        MS,
        &[Stream {
            batch: 40,
            ..stream(1500)
        }],
    );
    assert_eq!(
        run.arrivals.len() as u64,
        MEMORY_BOUND / (40 * (1500 + BOOKKEEPING))
    );
    assert!(!Cause::Memory.is_asked_for() && run.ledger.dropped.contains_key(&Cause::Memory));
}
