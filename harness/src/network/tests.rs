//! The link model against closed forms, in virtual time.

use std::sync::Arc;

use statrs::statistics::Statistics;

use super::*;

const MS: Duration = Duration::from_millis(1);

fn between(link: Link) -> Layout {
    Layout {
        hosts: 3,
        default: Some(link),
        ..Layout::default()
    }
}

struct Run {
    /// Each packet's number and its delay in ms, in order of arrival.
    arrivals: Vec<(usize, f64)>,
    last_at: f64,
    ledger: Ledger,
}

/// Sends `count` packets from host 0, evenly spaced, to hosts 1 up to `receivers` in turn.
fn pour(layout: Layout, count: usize, gap: Duration, size: u32, receivers: usize) -> Run {
    let mut network = Network::new(layout, 7, Time::ZERO, Duration::from_secs(1));
    network.start(Time::ZERO);
    let (mut arrivals, mut last_at) = (Vec::new(), 0.0);
    for number in 0..=count {
        let now = Time::ZERO
            + if number < count {
                gap * number as u32
            } else {
                Duration::from_secs(100_000)
            };
        network.advance(now);
        while let Some((at, packet)) = network.take_arrival(now) {
            arrivals.push((packet.content, crate::units::millis(at - packet.entered)));
            last_at = (at - Time::ZERO).as_secs_f64();
        }
        if number < count {
            network.send(now, 0, 1 + number % receivers, size, number);
        }
    }
    let ledger = network.close(&["a".into(), "b".into(), "c".into()]).0;
    assert!(ledger.balances() && ledger.in_flight == 0, "{ledger:?}");
    Run {
        arrivals,
        last_at,
        ledger,
    }
}

impl Run {
    fn delays(&self) -> Vec<f64> {
        self.arrivals.iter().map(|arrival| arrival.1).collect()
    }

    fn is_in_order(&self) -> bool {
        self.arrivals.is_sorted_by_key(|arrival| arrival.0)
    }
}

#[track_caller]
fn near(got: f64, expected: f64, within: f64) {
    assert!(
        (got - expected).abs() <= within,
        "{got} is not within {within} of {expected}"
    );
}

#[test]
fn loss_is_binomial_and_exact_at_the_ends() {
    let lost = |loss, count| {
        pour(
            between(Link {
                loss,
                ..Link::default()
            }),
            count,
            MS,
            100,
            1,
        )
        .ledger
        .all_dropped() as f64
    };
    assert_eq!((lost(0.0, 10_000), lost(1.0, 10_000)), (0.0, 10_000.0));
    near(lost(1e-4, 2_000_000), 200.0, 3.0 * 200_f64.sqrt());
}

#[test]
fn bursts_keep_the_loss_and_have_their_mean_length() {
    let run = pour(
        between(Link {
            loss: 0.05,
            burst: 4.0,
            ..Link::default()
        }),
        400_000,
        MS,
        100,
        1,
    );
    let runs = run
        .arrivals
        .windows(2)
        .filter(|pair| pair[1].0 > pair[0].0 + 1)
        .count();
    near(run.ledger.all_dropped() as f64 / 400_000.0, 0.05, 0.003);
    near(run.ledger.all_dropped() as f64 / runs as f64, 4.0, 0.15);
}

#[test]
fn jitter_is_a_standard_deviation_in_every_shape_and_keeps_order() {
    for jitter_shape in [
        JitterShape::Uniform,
        JitterShape::Normal,
        JitterShape::LongTail,
    ] {
        let link = Link {
            delay: MS * 50,
            jitter: MS * 5,
            jitter_shape,
            ..Link::default()
        };
        let free = pour(
            between(Link {
                keep_order: false,
                ..link
            }),
            400_000,
            MS,
            100,
            1,
        );
        near(free.delays().mean(), 50.0, 0.05);
        near(free.delays().std_dev(), 5.0, 0.15);
        assert!(!free.is_in_order() && pour(between(link), 10_000, MS, 100, 1).is_in_order());
    }
}

#[test]
fn spells_worsen_delay_and_loss_together_for_their_share_of_the_time() {
    let spells = Some(Spells {
        good: MS * 300,
        bad: MS * 100,
        delay: MS * 40,
        loss: 0.4,
    });
    let run = pour(
        between(Link {
            spells,
            keep_order: false,
            ..Link::default()
        }),
        400_000,
        MS * 5,
        100,
        1,
    );
    near(
        run.ledger.all_dropped() as f64 / 400_000.0,
        0.25 * 0.4,
        0.01,
    );
    near(
        run.delays().iter().filter(|&&delay| delay == 40.0).count() as f64 / 400_000.0,
        0.25 * 0.6,
        0.015,
    );
}

#[test]
fn duplication_corruption_and_reordering_have_their_shares() {
    let run = pour(
        between(Link {
            delay: MS * 9,
            duplicate: 0.1,
            corrupt: 0.2,
            reorder: 0.3,
            ..Link::default()
        }),
        100_000,
        MS,
        100,
        1,
    );
    near(run.ledger.duplicated as f64, 10_000.0, 300.0);
    near(run.ledger.corrupted as f64, 22_000.0, 500.0);
    near(run.delays().mean(), 9.0 * 0.7, 0.05);
}

#[test]
fn a_rate_holds_and_its_queue_is_apart_from_the_delay_line() {
    for (queue, waits_ms) in [
        (Capacity::Packets(10), 10.0),
        (Capacity::Bytes(200), 5.0),
        (Capacity::Time(MS * 20), 20.0),
    ] {
        let run = pour(
            between(Link {
                delay: MS * 500,
                rate: Some(320e3),
                queue: Some(queue),
                ..Link::default()
            }),
            20_000,
            MS / 2,
            40,
            1,
        );
        near(
            run.arrivals.len() as f64 / (run.last_at - 0.5),
            1000.0,
            0.01,
        );
        near(run.delays().max(), 500.0 + waits_ms + 1.0, 0.5);
    }
}

#[test]
fn codel_keeps_a_queue_short_that_drop_tail_fills() {
    let link = Link {
        rate: Some(12e6),
        queue: Some(Capacity::Packets(1000)),
        ..Link::default()
    };
    let late_delays = |aqm| {
        pour(between(Link { aqm, ..link }), 60_000, MS * 19 / 20, 1500, 1).delays()[40_000..].mean()
    };
    assert!(
        late_delays(Aqm::DropTail) > 990.0 && late_delays(Aqm::Codel) < 25.0,
        "{}",
        late_delays(Aqm::Codel)
    );
}

#[test]
fn an_uplink_is_shared_by_all_of_a_hosts_paths() {
    let shared = vec![Shared {
        place: Place::Uplink(0),
        link: Link {
            rate: Some(1e6),
            ..Link::default()
        },
    }];
    let run = pour(
        Layout {
            shared,
            ..between(Link::default())
        },
        10_000,
        MS,
        1250,
        2,
    );
    near(run.arrivals.len() as f64 / run.last_at, 100.0, 0.01);
}

#[test]
fn changes_leave_packets_in_flight_alone_and_can_go_back_to_zero() {
    let pairs = || Pairs {
        from: vec![0],
        to: vec![1],
    };
    let patch = |delay| {
        Action::Patch(
            pairs(),
            Patch {
                delay: Some(delay),
                ..Patch::default()
            },
        )
    };
    let changes = vec![
        (MS * 1000, patch(Duration::ZERO)),
        (MS * 2000, Action::Partition(pairs())),
        (MS * 3000, Action::Heal),
    ];
    let run = pour(
        Layout {
            changes,
            ..between(Link {
                delay: MS * 300,
                ..Link::default()
            })
        },
        4000,
        MS,
        100,
        1,
    );
    assert!(run.is_in_order() && run.delays()[..1000].iter().all(|&delay| delay == 300.0));
    assert!(run.delays()[1300..].iter().all(|&delay| delay == 0.0));
    assert_eq!(run.ledger.dropped, [(Cause::Partition, 1000)].into());
}

#[test]
fn a_mahimahi_trace_gives_bytes_at_each_chance_wastes_unused_ones_and_loops() {
    let layout = || Layout {
        traces: vec![Arc::new(Trace::Chances(vec![2, 2, 10]))],
        ..between(Link {
            trace: Some(0),
            ..Link::default()
        })
    };
    assert_eq!(
        pour(layout(), 8, Duration::ZERO, 750, 1).delays(),
        [2.0, 2.0, 2.0, 2.0, 10.0, 10.0, 12.0, 12.0]
    );
    assert_eq!(
        pour(layout(), 4, MS * 5, 100, 1).delays(),
        [2.0, 5.0, 0.0, 5.0]
    );
}

#[test]
fn a_table_paces_by_the_rate_of_each_row() {
    let table = Table {
        starts: vec![0, 1_000_000_000],
        period: 2_000_000_000,
        rates: vec![8e3, 0.0],
        mean_rate: Some(4e3),
        ..Table::default()
    };
    let layout = Layout {
        traces: vec![Arc::new(Trace::Table(table))],
        ..between(Link {
            trace: Some(0),
            ..Link::default()
        })
    };
    assert_eq!(
        pour(layout, 3, Duration::ZERO, 600, 1).delays(),
        [600.0, 2200.0, 2800.0]
    );
}

#[test]
fn a_flood_into_a_long_delay_stops_at_the_memory_bound() {
    let run = pour(
        between(Link {
            delay: MS * 60_000,
            ..Link::default()
        }),
        10_000,
        MS,
        60_000,
        1,
    );
    assert_eq!(
        run.arrivals.len() as u64,
        MEMORY_BOUND / (60_000 + BOOKKEEPING)
    );
    assert!(!Cause::Memory.is_asked_for() && run.ledger.dropped.contains_key(&Cause::Memory));
}

#[test]
fn the_timetable_finds_the_first_time_after_another() {
    let (mut timetable, times) = (Timetable::default(), || {
        (1..200).map(|n| Time::from_nanos(n * 7919 % 1000))
    });
    times().for_each(|time| timetable.add(time, ()));
    for after in (0..1000).step_by(13).map(Time::from_nanos) {
        assert_eq!(
            timetable.time_after(after),
            times().filter(|&time| time > after).min()
        );
    }
}

fn on_air(metres: f64) -> Layout {
    let tracks = [0.0, metres, metres]
        .map(|x| Track::standing(laglab_node::Point::new(x, 0.0)))
        .into();
    let radio = Radio {
        tracks,
        walls: Vec::new(),
        power_dbm: 15.0,
        exponent: 3.0,
        shadowing_db: 0.0,
        shadowing_time: MS,
    };
    Layout {
        radio: Some(radio),
        ..between(Link::default())
    }
}

#[test]
fn a_weak_signal_gives_jitter_and_then_loss() {
    let [strong, fair, weak] =
        [5.0, 165.0, 260.0].map(|metres| pour(on_air(metres), 3000, MS * 100, 100, 1));
    // DIFS, a mean backoff of 15.5 slots, the preamble, 136 bytes at 11 Mbit/s, SIFS and the acknowledgement.
    near(
        strong.delays().mean(),
        0.050 + 0.310 + 0.192 + 0.099 + 0.010 + 0.304,
        0.01,
    );
    assert!(
        fair.delays().std_dev() > 5.0 * strong.delays().std_dev() && fair.ledger.all_dropped() < 60,
        "{:?}",
        fair.ledger
    );
    assert!(weak.ledger.all_dropped() > 1500, "{:?}", weak.ledger);
    // 802.11b's well-known ceiling for full-size packets.
    let full = pour(on_air(5.0), 5000, MS, 1500, 2);
    near(full.arrivals.len() as f64 * 12e-3 / full.last_at, 6.05, 0.1);
}
