//! Hosts with several interfaces.

use super::bench::*;
use crate::network::*;

const PHONE: &str = "hosts: [phone, server, laptop]
default_link: { delay: 10ms }
access:
  - { host: phone, interface: wifi, delay: 2ms }
  - { host: phone, interface: lte, delay: 25ms }";
const WIFI: InterfaceId = 0;
const SERVER: InterfaceId = 1;
const LTE: InterfaceId = 3;

fn between(from: InterfaceId, to: InterfaceId) -> Stream {
    Stream {
        from,
        to,
        ..stream(1250)
    }
}

const EACH_WAY: [(InterfaceId, InterfaceId); 4] =
    [(WIFI, SERVER), (LTE, SERVER), (SERVER, WIFI), (SERVER, LTE)];

fn delays(keys: &str) -> [Option<f64>; 4] {
    EACH_WAY.map(|(from, to)| {
        let run = Bench::new(&format!("{PHONE}\n{keys}")).pour(1, MS, &[between(from, to)]);
        run.delays().pop()
    })
}

#[test]
fn each_has_its_own_access_link_and_its_own_carrier() {
    assert_eq!(delays(""), [12.0, 35.0, 12.0, 35.0].map(Some));
    assert_eq!(
        delays("events: [{ at: 0s, access: phone.LTE, delay: 5ms }]"),
        [12.0, 15.0, 12.0, 15.0].map(Some)
    );
    assert_eq!(
        delays("events: [{ at: 0s, down: phone.wifi }]"),
        [None, Some(35.0), None, Some(35.0)]
    );
    assert_eq!(delays("events: [{ at: 0s, down: phone }]"), [None; 4]);
    assert_eq!(
        delays("events: [{ at: 0s, down: phone }, { at: 0s, up: [phone.wifi, phone.lte] }]"),
        delays("")
    );
}

#[test]
fn a_bottleneck_may_lie_on_the_way_of_only_one() {
    let home_line =
        "bottlenecks: [{ name: home, between: [[laptop, phone.wifi], server], rate: 1Mbit }]";
    assert_eq!(delays(home_line), [22.0, 35.0, 22.0, 35.0].map(Some));
}

#[test]
fn what_is_on_its_way_to_a_former_address_is_lost() {
    let mut bench = Bench::new(PHONE);
    let former = bench.network.addresses().v4(Owner::Interface(WIFI));
    bench.send(between(SERVER, WIFI));
    bench.wait(MS * 20);

    bench.make("readdress: phone.wifi");
    bench.send_to(former.into(), between(SERVER, WIFI));
    bench.send(between(SERVER, WIFI));
    assert_eq!(bench.finish().numbers(), [0, 2]);

    let keys = format!("{PHONE}\nevents: [{{ at: 5ms, readdress: phone }}]");
    let run = Bench::new(&keys).pour(1, MS, &[between(SERVER, LTE)]);
    assert_eq!(
        run.flow("server>phone:udp").dropped[&Cause::FormerAddress],
        1
    );
}

#[test]
fn a_queue_in_round_trips_counts_its_own_interfaces_delay() {
    let bench = Bench::new(&PHONE.replace("25ms", "40ms, rate: 8Mbit, queue: 1bdp"));
    assert_eq!(
        bench.network.shared_link(2).limit,
        Limit::AboutBytes(100_000)
    );
}

#[test]
fn the_share_of_flows_that_go_different_ways_is_of_one_link() {
    let bench = Bench::new(&PHONE.replace("delay: 2", "rate: 100Mbit, delay: 2"));
    let from = |interface| Stream {
        port: 40_000 + interface as u16,
        to_port: 9,
        ..between(interface, SERVER)
    };
    let run = bench.pour(100, MS, &[from(WIFI), from(LTE)]);
    assert_eq!(run.flow("phone>server:udp/9").share_pct, Some(100.0));
}
