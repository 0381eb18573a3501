//! What holds on seeded random graphs, with random queues, events and traffic.

use std::collections::BTreeMap;
use std::time::Duration;

use laglab_node::Time;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::bench::{Arrival, Bench, Stream};
use crate::network::{Ecn, FULL_MTU, LinkId, Node};

const CASES: u64 = 150;
const HOSTS: usize = 4;
const LENGTH_MS: u64 = 2000;
const TICK: Duration = Duration::from_micros(500);

struct Generator {
    rng: ChaCha8Rng,
    /// Without failures, reordering and DualPI2, each flow keeps its order.
    is_orderly: bool,
}

impl Generator {
    fn new(case: u64) -> Self {
        Self {
            rng: ChaCha8Rng::seed_from_u64(case),
            is_orderly: case.is_multiple_of(2),
        }
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.rng).unwrap().clone()
    }

    fn settings(&mut self) -> Value {
        let mut link =
            json!({ "delay": self.pick(&["0ms", "1ms", "7ms", "40ms"]), "rate": "unlimited" });
        if self.rng.random_bool(0.6) {
            link["rate"] = self.pick(&["64kbit", "1Mbit", "3Mbit", "20Mbit"]).into();
            link["queue"] = self
                .pick(&["0", "5", "3kB", "20ms", "1bdp", "unlimited"])
                .into();
            let kinds = ["drop-tail", "codel", "fq-codel", "pie", "dualpi2"];
            link["aqm"] = self
                .pick(&kinds[..kinds.len() - usize::from(self.is_orderly)])
                .into();
        }

        let mut extras = vec![
            ("loss", json!("5%")),
            ("jitter", json!("3ms")),
            ("mtu", json!(1000)),
            ("drop", json!([2, 9])),
            ("corrupt", json!("5%")),
            ("police", json!({ "rate": "2Mbit", "burst": "9kB" })),
            (
                "spells",
                json!({ "good": "90ms", "bad": "30ms", "delay": "20ms" }),
            ),
        ];
        if !self.is_orderly {
            extras.extend([("duplicate", json!("10%")), ("keep_order", json!(false))]);
        }
        for (key, value) in extras {
            if self.rng.random_bool(0.1) {
                link[key] = value;
            }
        }
        link
    }

    fn entry(&mut self, keys: Value) -> Value {
        let mut entry = self.settings();
        entry
            .as_object_mut()
            .unwrap()
            .extend(keys.as_object().unwrap().clone());
        entry
    }

    fn scenario(&mut self) -> String {
        let routers = self.rng.random_range(1..=5);
        let mut ends = Vec::new();
        for (one, other) in (1..=routers).flat_map(|one| (1..one).map(move |other| (one, other))) {
            if other + 1 == one || self.rng.random_bool(0.3) {
                ends.push([format!("r{one}"), format!("r{other}")]);
            }
        }
        // The last host has only the default link, and the first two have one of their own.
        for host in 1..HOSTS {
            ends.push([
                format!("h{host}"),
                format!("r{}", self.rng.random_range(1..=routers)),
            ]);
        }
        ends.push(["h1".into(), "h2".into()]);

        let links: Vec<_> = ends
            .iter()
            .map(|ends| self.entry(json!({ "between": ends })))
            .collect();
        let events: Vec<_> = (0..self.rng.random_range(0..12))
            .map(|_| self.event(&ends))
            .collect();
        let scenario = json!({
            "hosts": HOSTS, "routers": routers, "links": links, "events": events, "reroute_after": "80ms",
            "default_link": self.settings(),
            "access": [self.entry(json!({ "host": "h3" }))],
            "bottlenecks": [self.entry(json!({ "name": "neck", "between": [["h1", "h2"], "h4"] }))],
        });
        let lines = scenario
            .as_object()
            .unwrap()
            .iter()
            .map(|(key, value)| format!("{key}: {value}\n"));
        lines.collect()
    }

    fn event(&mut self, ends: &[[String; 2]]) -> Value {
        let link = self.pick(ends);
        let mut event = match self.rng.random_range(0..9) {
            0 | 1 if !self.is_orderly => json!({ "down": link }),
            2 if !self.is_orderly => json!({ "up": link }),
            3 => json!({ "partition": ["h2"] }),
            4 => json!({ "heal": true }),
            5 => self.entry(json!({ "access": "h3" })),
            6 => self.entry(json!({ "bottleneck": "neck" })),
            _ => self.entry(json!({ "between": link })),
        };
        event["at"] = format!("{}ms", self.rng.random_range(0..LENGTH_MS / 10) * 10).into();
        event
    }

    /// What to send in one tick.
    fn traffic(&mut self) -> Option<Stream> {
        let from = self.rng.random_range(0..HOSTS);
        let stream = Stream {
            protocol: crate::network::UDP,
            from,
            to: (from + self.rng.random_range(1..HOSTS)) % HOSTS,
            bytes: self.pick(&[40, 600, FULL_MTU]),
            batch: self.pick(&[1, 1, 1, 6]),
            port: self.rng.random_range(0..3),
            to_port: 7777,
            ttl: self.pick(&[2, 64, 64, 64, 64]),
            ecn: self.pick(&[Ecn::NotCapable, Ecn::Classic, Ecn::Scalable]),
        };
        self.rng.random_bool(0.7).then_some(stream)
    }
}

/// The bytes that a link may still send: what its rate has earned, but no more than one packet's worth saved up.
struct Allowance {
    bytes: f64,
    sent_before: u64,
}

#[test]
fn every_packet_is_accounted_for_and_no_link_exceeds_its_rate() {
    for case in 0..CASES {
        let mut generator = Generator::new(case);
        let scenario = generator.scenario();
        let mut bench = Bench::new(&scenario);
        let mut allowances = BTreeMap::<LinkId, Allowance>::new();
        let mut sent = 0;

        while bench.now < Time::ZERO + Duration::from_millis(LENGTH_MS) {
            if let Some(stream) = generator.traffic() {
                sent += u64::from(stream.batch);
                bench.send(stream);
            }
            let rates: Vec<_> = bench
                .network
                .links
                .ids()
                .map(|id| (id, bench.network.links[id].mean_rate()))
                .collect();
            bench.wait(TICK);

            for (id, rate) in rates {
                let link = &bench.network.links[id];
                let Some(rate) = rate.filter(|_| link.mean_rate().is_some()) else {
                    allowances.remove(&id);
                    continue;
                };
                let allowance = allowances.entry(id).or_insert(Allowance {
                    bytes: FULL_MTU.into(),
                    sent_before: link.usage.bytes,
                });
                allowance.bytes =
                    allowance.bytes.min(FULL_MTU.into()) + rate / 8.0 * TICK.as_secs_f64();
                allowance.bytes -= (link.usage.bytes - allowance.sent_before) as f64;
                allowance.sent_before = link.usage.bytes;
                assert!(
                    allowance.bytes > -1.0,
                    "case {case}, link {id}, {:?}\n{scenario}",
                    bench.now
                );
            }
        }

        // Half of the cases stop with packets still in flight.
        let run = if case % 4 < 2 {
            bench.finish()
        } else {
            bench.stop()
        };
        let arrived: u32 = run.arrivals.iter().map(|it| it.size.packets).sum();
        assert_eq!(run.ledger.delivered, u64::from(arrived), "case {case}");
        assert!(run.ledger.offered >= sent && arrived > 0, "case {case}");
        assert!(
            run.arrivals.is_sorted_by(|a, b| a.at_ms <= b.at_ms),
            "case {case}"
        );
        if generator.is_orderly {
            assert!(flows_are_in_order(&run.arrivals), "case {case}\n{scenario}");
        }
    }
}

fn flows_are_in_order(arrivals: &[Arrival]) -> bool {
    let mut last = BTreeMap::<(Node, Node, u16), usize>::new();
    arrivals
        .iter()
        .filter(|it| it.probe.answer.is_none())
        .all(|it| {
            let flow = (it.from, it.to, it.header.flow.source_port);
            last.insert(flow, it.probe.number) < Some(it.probe.number)
        })
}

#[test]
fn a_driver_that_sleeps_until_each_deadline_is_never_late() {
    for case in 0..CASES {
        let mut generator = Generator::new(case);
        let scenario = generator.scenario();
        let mut bench = Bench::new(&scenario);

        for _ in 0..100 {
            for stream in (0..5)
                .filter_map(|_| generator.traffic())
                .collect::<Vec<_>>()
            {
                bench.send(stream);
            }

            let next_burst = bench.now + Duration::from_millis(LENGTH_MS / 100);
            while bench.now < next_burst {
                let deadline = bench.network.deadline_after(Time::ZERO);
                let is_due_now = bench.network.arriving.next_time() == Some(bench.now);
                let woken = if is_due_now {
                    bench.now
                } else {
                    deadline.map_or(next_burst, |it| it.min(next_burst))
                };

                let known = bench.arrivals.len();
                bench.wait(woken - bench.now);
                let now_ms = crate::units::millis(bench.now - Time::ZERO);
                assert!(
                    bench.arrivals[known..].iter().all(|it| it.at_ms == now_ms),
                    "case {case} at {now_ms}\n{scenario}"
                );
            }
        }
    }
}
