//! The radio against closed forms.

use std::time::Duration;

use statrs::statistics::Statistics;

use super::bench::*;
use crate::network::*;

fn on_air(metres: u32) -> Bench {
    Bench::new(&format!(
        "hosts: [a, b, c]\nradio: {{ positions: {{ a: [0, 0], b: [{metres}, 0], c: [{metres}, 0] }}, shadowing: 0dB }}"
    ))
}

/// Hosts h1 to hN at these places, with further keys for `radio`.
fn placed(places: &[[f64; 2]], keys: &str) -> Bench {
    let position = |(index, place)| format!("h{}: {place:?}", index + 1);
    let positions = Vec::from_iter(places.iter().enumerate().map(position)).join(", ");
    Bench::new(&format!(
        "hosts: {}\nradio: {{ positions: {{ {positions} }}, shadowing: 0dB, {keys} }}\nmeasure_from: 1s",
        places.len()
    ))
}

fn between(from: Host, to: Host) -> Stream {
    Stream {
        from,
        to,
        ..stream(1500)
    }
}

/// Offers more than the air can carry, for this many seconds.
fn saturate(mut bench: Bench, seconds: u32, gap: Duration, streams: &[Stream]) -> Run {
    while bench.now - laglab_node::Time::ZERO < Duration::from_secs(seconds.into()) {
        for &stream in streams.iter() {
            bench.send(stream);
        }
        bench.wait(gap);
    }
    bench.finish()
}

fn mbit(run: &Run, host: Host) -> f64 {
    run.link(&format!("h{}'s radio", host + 1)).mbit.unwrap()
}

fn station(run: &Run, name: &str) -> RadioFigures {
    run.link(&format!("{name}'s radio")).radio.unwrap()
}

/// In µs, for 1,500 bytes at the fastest rate.
struct Timing {
    standard: &'static str,
    window: f64,
    doublings: i32,
    slot: f64,
    data: f64,
    ack: f64,
}

const B: Timing = Timing {
    standard: "11b",
    window: 32.0,
    doublings: 5,
    slot: 20.0,
    data: 192.0 + 1536.0 * 8.0 / 11.0,
    ack: 192.0 + 112.0,
};
const G: Timing = Timing {
    standard: "11g",
    window: 16.0,
    doublings: 6,
    slot: 9.0,
    data: 20.0 + 57.0 * 4.0 + 6.0,
    ack: 20.0 + 2.0 * 4.0 + 6.0,
};

/// Bianchi (IEEE JSAC 18(3), 2000), equations 7, 9, 13 and 14: Mbit/s, and the chance that an attempt collides.
fn bianchi(timing: &Timing, stations: i32) -> (f64, f64) {
    let attempt_chance = |collision: f64| {
        let series: f64 = (0..timing.doublings)
            .map(|it| (2.0 * collision).powi(it))
            .sum();
        2.0 / (1.0 + timing.window + collision * timing.window * series)
    };
    let mut collision = 0.3;
    for _ in 0..1000 {
        let implied = 1.0 - (1.0 - attempt_chance(collision)).powi(stations - 1);
        collision += (implied - collision) / 10.0;
    }

    let idle = (1.0 - attempt_chance(collision)).powi(stations);
    let success = f64::from(stations) * attempt_chance(collision) * (1.0 - collision);
    let sifs = 10.0;
    let difs = 10.0 + 2.0 * timing.slot;
    let mean_slot = idle * timing.slot
        + success * (timing.data + sifs + timing.ack + difs)
        + (1.0 - idle - success) * (timing.data + difs);
    (success * 12_000.0 / mean_slot, collision)
}

#[test]
fn saturated_stations_carry_what_bianchis_model_says() {
    for (timing, seconds, frame) in [(B, 30, MS), (G, 8, MS / 4)] {
        for stations in [5, 10, 20, 50] {
            let keys = format!("standard: {}, retries: unlimited", timing.standard);
            let bench = placed(&vec![[0.0; 2]; stations + 1], &keys);
            let streams = Vec::from_iter((0..stations).map(|from| between(from, stations)));
            let run = saturate(bench, seconds, frame * stations as u32 / 2, &streams);

            let total: f64 = (0..stations).map(|host| mbit(&run, host)).sum();
            let air = run.observed.radio.unwrap();
            let collided = air.collisions as f64 / air.attempts as f64;
            let (expected, collision) = bianchi(&timing, stations as i32);
            println!(
                "{}, {stations} stations: {total:.2} Mbit/s against {expected:.2}; {collided:.3} collide against {collision:.3}",
                timing.standard
            );
            near(total / expected, 1.0, 0.03);
            near(collided, collision, 0.04);
        }
    }
}

#[test]
fn a_lone_sender_waits_for_nothing_but_its_own_backoff() {
    // The preamble, and 136 bytes at 11 Mbit/s.
    let sparse = on_air(5).pour(100, MS * 10, &[stream(100)]);
    sparse
        .delays()
        .into_iter()
        .for_each(|ms| near(ms, 0.192 + 0.099, 1e-9));

    for timing in [B, G] {
        let bench = placed(&[[0.0; 2]; 2], &format!("standard: {}", timing.standard));
        let run = saturate(bench, 4, MS / 4, &[between(0, 1)]);
        let backoff = timing.slot * (timing.window - 1.0) / 2.0;
        let cycle = 10.0 + 2.0 * timing.slot + backoff + timing.data + 10.0 + timing.ack;

        near(mbit(&run, 0) * cycle / 12_000.0, 1.0, 0.005);
        near(
            station(&run, "h1").airtime_pct,
            100.0 * timing.data / cycle,
            0.5,
        );
        near(
            station(&run, "h2").airtime_pct,
            100.0 * timing.ack / cycle,
            0.5,
        );
        assert_eq!(run.observed.radio.unwrap().retries, 0);
    }
}

#[test]
fn a_weak_signal_gives_jitter_and_then_loss_but_no_duplicates() {
    let [fair, weak] = [165, 260].map(|metres| on_air(metres).pour(3000, MS * 100, &[stream(100)]));

    assert!(fair.delays().std_dev() > 1.0 && fair.dropped() < 60.0);
    assert!(fair.numbers().is_sorted_by(|a, b| a < b));
    assert!(weak.ledger.dropped[&Cause::WeakSignal] > 1500);
    assert_eq!(station(&weak, "a").collisions, 0);

    // Some frames arrive, and are sent again because their acknowledgement does not.
    let sender = station(&fair, "a");
    let ack_s = 304e-6;
    let acknowledged = station(&fair, "b").airtime_pct / 100.0 * 300.0 / ack_s;
    assert_eq!(sender.attempts, 3000 + sender.retries);
    assert!(acknowledged > 3100.0);
}

#[test]
fn a_bystander_waits_for_a_frame_or_two_and_not_for_a_whole_queue() {
    let mut bench = placed(
        &[[0.0, 0.0], [3.0, 0.0], [0.0, 3.0], [3.0, 3.0]],
        "power: 15dBm",
    );
    for step in 0..20_000 {
        bench.send(between(0, 1));
        if step % 50 == 0 {
            bench.send(Stream {
                bytes: 84,
                ..between(2, 3)
            });
        }
        bench.wait(MS);
    }

    let run = bench.finish();
    let delays = run
        .arrivals
        .iter()
        .filter(|it| it.from == 2)
        .map(|it| it.delay_ms);
    near(delays.mean(), 2.6, 0.4);
}

#[test]
fn distant_pairs_share_the_air_without_meeting() {
    let total_at = |metres| {
        let places = [[0.0, 0.0], [3.0, 0.0], [0.0, metres], [3.0, metres]];
        let run = saturate(
            placed(&places, "power: 15dBm"),
            5,
            MS,
            &[between(0, 1), between(2, 3)],
        );
        mbit(&run, 0) + mbit(&run, 2)
    };
    near(total_at(5.0), 6.4, 0.2);
    near(total_at(300.0), 2.0 * 6.05, 0.1);
}

/// In Mbit/s, from `scripts/evaluate-radio`: two hidden senders together, and a slow and a fast one each.
const NS3_HIDDEN: f64 = 3.89;
const NS3_SLOW_OR_FAST: f64 = 0.77;

#[test]
fn hidden_stations_collide_at_their_receiver() {
    let wall = "walls: [{ from: [0, 5], to: [0, 50], loss: 100dB }]";
    let bench = placed(&[[-10.0, 10.0], [10.0, 10.0], [0.0, 0.0]], wall);
    let run = saturate(bench, 30, MS, &[between(0, 2), between(1, 2)]);

    near((mbit(&run, 0) + mbit(&run, 1)) / NS3_HIDDEN, 1.0, 0.1);
    assert!(run.ledger.dropped[&Cause::Collision] > 0);
}

#[test]
fn a_slow_station_drags_a_fast_one_down_to_its_own_throughput() {
    let bench = placed(&[[0.0; 2]; 3], "rates: { h1: 1Mbit }");
    let run = saturate(bench, 60, MS * 4, &[between(0, 2), between(1, 2)]);

    near(mbit(&run, 0) / NS3_SLOW_OR_FAST, 1.0, 0.1);
    near(mbit(&run, 1) / NS3_SLOW_OR_FAST, 1.0, 0.1);
    assert!(station(&run, "h1").airtime_pct > 8.0 * station(&run, "h2").airtime_pct);
}

#[test]
fn a_broadcast_is_one_frame_at_the_slowest_rate_and_is_never_repeated() {
    for access in ["[]", "[{ host: a, rate: 500kbit }]"] {
        let mut bench = Bench::new(&format!(
            "hosts: [a, near, edge, far]\naccess: {access}
radio: {{ positions: {{ a: [0, 0], near: [5, 0], edge: [190, 0], far: [900, 0] }}, shadowing: 0dB }}"
        ));
        for _ in 0..1000 {
            bench.send_to([255; 4].into(), stream(100));
            bench.wait(MS * 20);
        }

        let run = bench.finish();
        let heard_by = |host| run.arrivals.iter().filter(|it| it.to == host).count();
        assert_eq!((heard_by(1), heard_by(3)), (1000, 0));
        assert!((300..700).contains(&heard_by(2)));

        let air = run.observed.radio.unwrap();
        assert_eq!((air.attempts, air.retries), (1000, 0));
        near(air.airtime_pct, 100.0 * (0.192 + 0.136 * 8.0) / 20.0, 1e-6);
    }
}

#[test]
fn frames_that_are_never_acknowledged_are_still_accounted_for() {
    let mut bench = placed(&[[0.0; 2], [900.0; 2]], "retries: unlimited");
    for _ in 0..60 {
        bench.send(between(0, 1));
        bench.wait(MS * 50);
    }

    assert!(bench.network.longest_transit() >= MS * 3000);
    assert_eq!(bench.stop().ledger.in_flight, 50);
}

#[test]
fn a_station_that_has_crashed_acknowledges_nothing() {
    let mut bench = on_air(5);
    bench.make("crash: b");
    let run = bench.pour(10, MS * 200, &[stream(100)]);

    assert_eq!(
        (station(&run, "a").attempts, station(&run, "b").airtime_pct),
        (70, 0.0)
    );
    assert_eq!(run.ledger.dropped[&Cause::Crashed], 10);
}
