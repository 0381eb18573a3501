//! The library's endpoints, with keys, on the emulated network in virtual time: NATs, moves, and messages for one.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use laglab::data::Files;
use laglab::network::{
    Datagram, Ecn, Flow, Header, Host, Network, Owner, Size, UDP, UDP_OVER_IPV4,
};
use laglab::scenario::{Scenario, Source};
use laglab_node::{Config, Endpoint, Entry, Event, Machine, Mode, NodeId, Reach, Time, policy};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::lab::Lab;
use crate::properties::cases;

const PORT: u16 = 7000;
const TICK: Duration = Duration::from_millis(50);
const NAT_TYPES: [&str; 5] = [
    "full-cone",
    "restricted",
    "port-restricted",
    "symmetric",
    "sequential",
];
const MODES: [Mode; 3] = [Mode::P2p, Mode::Angel, Mode::Adaptive];
const SECOND: Duration = Duration::from_secs(1);

struct Received {
    from: Host,
    to: Host,
    sent_at: Duration,
    at: Duration,
    is_direct: bool,
    is_private: bool,
}

/// The first host starts the game, and the others join through it. At each tick everyone sends a message to all, and
/// one to each other player.
struct World {
    now: Time,
    network: Network<Vec<u8>>,
    nodes: Vec<Endpoint>,
    admitted_at: Vec<Duration>,
    received: Vec<Received>,
    events: Vec<Event>,
}

/// A message's bytes begin with this, which no datagram may show.
const PLAINTEXT: &[u8] = b"in the clear";

fn id(host: Host) -> NodeId {
    NodeId(host as u8)
}

impl World {
    fn new(keys: Value, mode: Mode, seed: u64) -> Self {
        let source = Source::from_value("world".into(), keys);
        let scenario = Scenario::new(source, Arc::new(Files::new(".".into()))).unwrap();
        let trial = scenario.trial(None, seed).unwrap();
        let mut network = trial.network(Time::ZERO);
        network.start(Time::ZERO);

        let address_of =
            |host| SocketAddr::from((network.addresses().v4(Owner::Interface(host)), PORT));
        let node = |host: Host| {
            let config = Config {
                id: Some(id(host)),
                local_addresses: vec![address_of(host)],
                ..Config::new(mode, "key")
            };
            let entry = if host == 0 {
                Entry::Host
            } else {
                Entry::Join(vec![address_of(0)])
            };
            let seed = seed * 1000 + host as u64;
            Endpoint::seeded(&config, entry, Time::ZERO, seed, policy::for_mode(&config)).unwrap()
        };
        Self {
            now: Time::ZERO,
            nodes: (0..trial.hosts.len()).map(node).collect(),
            admitted_at: vec![Duration::MAX; trial.hosts.len()],
            network,
            received: Vec::new(),
            events: Vec::new(),
        }
    }

    fn run_until(&mut self, end: Duration) {
        while self.now - Time::ZERO < end {
            let tick_at = Time::ZERO.next_after(self.now, TICK);
            let deadlines = self.nodes.iter().filter_map(Machine::next_deadline);
            self.now = deadlines
                .chain(self.network.next_time())
                .fold(tick_at, Time::min);

            self.network.advance(self.now);
            while let Some((_, packet)) = self.network.take_arrival(self.now) {
                let sender = packet.datagram.header.flow.sender();
                self.nodes[packet.receiver()].handle_datagram(
                    self.now,
                    sender,
                    &packet.datagram.payload,
                );
            }
            for host in 0..self.nodes.len() {
                self.nodes[host].handle_timeout(self.now);
                if self.now == tick_at {
                    self.speak(host);
                }
                self.serve(host);
            }
        }
    }

    fn speak(&mut self, host: Host) {
        let node = &mut self.nodes[host];
        let message = |to: u8| [PLAINTEXT, &[to], &self.now.as_nanos().to_be_bytes()].concat();
        if node.send(self.now, &message(u8::MAX)).is_ok() {
            for peer in node.peers() {
                node.send_to(self.now, [peer], &message(peer.0)).unwrap();
            }
        }
    }

    fn serve(&mut self, host: Host) {
        while let Some(transmit) = self.nodes[host].poll_transmit() {
            assert!(
                !transmit
                    .datagram
                    .windows(PLAINTEXT.len())
                    .any(|it| it == PLAINTEXT)
            );
            self.transmit(host, transmit.to, transmit.datagram);
        }

        let at = self.now - Time::ZERO;
        while let Some(event) = self.nodes[host].poll_event() {
            match event {
                Event::Admitted(_) => self.admitted_at[host] = at,
                Event::Message(message) => {
                    let (&to, sent_at) = message.payload[PLAINTEXT.len()..].split_first().unwrap();
                    assert!(
                        to == u8::MAX || to == id(host).0,
                        "{host} got a message for {to}"
                    );
                    self.received.push(Received {
                        from: message.from.index(),
                        to: host,
                        sent_at: Duration::from_nanos(u64::from_be_bytes(
                            sent_at.try_into().unwrap(),
                        )),
                        at,
                        is_direct: message.via.is_empty(),
                        is_private: to != u8::MAX,
                    });
                }
                event => self.events.push(event),
            }
        }
    }

    fn transmit(&mut self, from: Host, to: SocketAddr, payload: Vec<u8>) {
        let interface = self.network.preferred_interface(from);
        let flow = Flow {
            source: self
                .network
                .addresses()
                .v4(Owner::Interface(interface))
                .into(),
            destination: to.ip(),
            protocol: UDP,
            source_port: PORT,
            destination_port: to.port(),
        };
        let header = Header {
            flow,
            is_translated: false,
            ttl: self.network.layout().ttl(),
            ecn: Ecn::NotCapable,
        };
        let size = Size::single(payload.len() as u32 + UDP_OVER_IPV4);
        self.network.send(
            self.now,
            interface,
            Datagram {
                header,
                size,
                payload,
            },
        );
    }

    fn pairs(&self) -> impl Iterator<Item = (Host, Host)> + use<> {
        let hosts = self.nodes.len();
        (0..hosts).flat_map(move |from| {
            (0..hosts)
                .filter(move |&to| to != from)
                .map(move |to| (from, to))
        })
    }

    fn messages(&self, from: Host, to: Host, is_private: bool) -> impl Iterator<Item = &Received> {
        self.received
            .iter()
            .filter(move |it| (it.from, it.to, it.is_private) == (from, to, is_private))
    }

    /// The longest that any pair went without a message of either kind, from `since` until now.
    fn longest_silence(&self, since: Duration) -> Duration {
        let of_stream = |from, to, is_private| {
            let arrivals = self
                .messages(from, to, is_private)
                .map(|it| it.at)
                .filter(|&at| at > since);
            let times = Vec::from_iter(
                [since]
                    .into_iter()
                    .chain(arrivals)
                    .chain([self.now - Time::ZERO]),
            );
            times
                .windows(2)
                .map(|pair| pair[1] - pair[0])
                .max()
                .unwrap()
        };
        self.pairs()
            .flat_map(|(from, to)| [true, false].map(|it| of_stream(from, to, it)))
            .max()
            .unwrap()
    }

    fn has_doubled(&self) -> bool {
        let mut seen = std::collections::BTreeSet::new();
        !self
            .received
            .iter()
            .all(|it| seen.insert((it.from, it.to, it.is_private, it.sent_at)))
    }
}

/// One reachable host, and one behind each of `types`.
fn behind_nats(types: &[&str]) -> Value {
    let nat = |(place, kind)| json!({ "name": format!("n{}", place + 2), "hosts": [format!("h{}", place + 2)], "type": kind });
    let nats = Vec::from_iter(types.iter().enumerate().map(nat));
    json!({ "hosts": types.len() + 1, "default_link": { "rtt": "40ms" }, "nats": nats, "duration": "1min" })
}

/// Only a port that cannot be foreseen, against a filter on ports, defeats it.
fn can_punch(a: &str, b: &str) -> bool {
    let defeats = |random: &str, other: &str| {
        random == "symmetric" && !matches!(other, "full-cone" | "restricted")
    };
    !defeats(a, b) && !defeats(b, a)
}

fn check_traversal(types: &[&str], mode: Mode, seed: u64) {
    let mut world = World::new(behind_nats(types), mode, seed);
    world.run_until(SECOND * 3);

    for ((from, to), is_private) in world.pairs().flat_map(|pair| [(pair, true), (pair, false)]) {
        let case = format!("{from} to {to} of {types:?} in {mode}, seed {seed}");
        let joined_at = world.admitted_at[from].max(world.admitted_at[to]);
        let first = world.messages(from, to, is_private).next().expect(&case);
        assert!(first.at - joined_at < SECOND, "{case}");

        let should_be_direct = from.min(to) == 0 || can_punch(types[from - 1], types[to - 1]);
        let reach = world.nodes[from].member(id(to)).unwrap().reach;
        assert_eq!(reach == Reach::Direct, should_be_direct, "{case}");

        // ANGEL keeps a detour that it has once ordered.
        let mut later = world
            .messages(from, to, is_private)
            .filter(|it| it.at > joined_at + SECOND * 2);
        assert!(
            mode == Mode::Angel || later.all(|it| it.is_direct == should_be_direct),
            "{case}"
        );
    }
}

#[test]
fn every_pair_of_nats_talks_within_a_second_and_is_direct_within_two_where_it_can_be() {
    let _turn = Lab::new();
    for mode in MODES {
        for (a, b) in NAT_TYPES.iter().flat_map(|a| NAT_TYPES.map(|b| (*a, b))) {
            check_traversal(&[a, b], mode, 1);
        }
        for seed in 0..3 {
            check_traversal(&[NAT_TYPES, NAT_TYPES].concat(), mode, seed);
        }
    }
}

#[test]
fn players_in_one_home_find_each_other_without_a_hairpin() {
    let mut keys = behind_nats(&["symmetric", "symmetric"]);
    keys["nats"] = json!([{ "name": "home", "hosts": ["h2", "h3"], "type": "symmetric" }]);
    let mut world = World::new(keys, Mode::P2p, 1);
    world.run_until(SECOND);
    assert!(world.messages(1, 2, true).last().unwrap().is_direct);
}

#[test]
fn a_pair_whose_only_relay_has_gone_is_reported() {
    let mut keys = behind_nats(&["symmetric", "symmetric"]);
    keys["events"] = json!([{ "at": "2s", "crash": "h1" }]);
    let mut world = World::new(keys, Mode::Adaptive, 1);
    world.run_until(SECOND * 6);
    assert!(
        world
            .events
            .contains(&Event::Reach(id(2), Reach::Unreachable))
    );
}

#[test]
fn a_lossy_link_is_repaired_for_messages_to_one_player() {
    let keys =
        json!({ "hosts": 2, "default_link": { "rtt": "10ms", "loss": "20%" }, "duration": "1min" });
    let mut world = World::new(keys, Mode::Adaptive, 1);
    world.run_until(SECOND * 41);

    let is_measured = |it: &&Received| (SECOND * 10..SECOND * 40).contains(&it.sent_at);
    assert!(world.messages(0, 1, true).filter(is_measured).count() >= 594);
    assert!(!world.has_doubled());
}

/// NATs, some of them nested, a phone with two interfaces, and one change of address at 4 s.
fn random_moves(rng: &mut ChaCha8Rng) -> Value {
    let types =
        Vec::from_iter((0..rng.random_range(2..=5)).map(|_| NAT_TYPES[rng.random_range(0..5)]));
    let mut keys = behind_nats(&types);
    keys["default_link"] = json!({
        "rtt": format!("{}ms", rng.random_range(4..120)),
        "jitter": format!("{}ms", rng.random_range(0..2)),
        "loss": format!("{}%", [0, 0, 1][rng.random_range(0..3)]),
    });

    let nats = keys["nats"].as_array_mut().unwrap();
    nats[0]["hosts"] = json!(["h2.wifi"]);
    nats.push(json!({ "name": "carrier", "hosts": ["h2.lte"], "type": NAT_TYPES[rng.random_range(0..5)] }));
    if rng.random_bool(0.3) {
        nats.push(
            json!({ "name": "outer", "hosts": ["n3"], "type": NAT_TYPES[rng.random_range(0..5)] }),
        );
    }
    keys["access"] = json!([{ "host": "h2", "interface": "wifi" }, { "host": "h2", "interface": "lte", "delay": "10ms" }]);

    let moves = [
        ("down", "h2.wifi"),
        ("readdress", "h2.wifi"),
        ("readdress", "n2"),
        ("rebind", "n2"),
        ("rebind", "n3"),
    ];
    let (event, subject) = moves[rng.random_range(0..moves.len())];
    keys["events"] = json!([{ "at": "4s", event: subject }]);
    keys
}

#[test]
fn messages_flow_again_within_a_second_of_a_move_and_none_is_doubled() {
    let _turn = Lab::new();
    let mut longest = Duration::ZERO;
    for case in cases().step_by(3) {
        let mut rng = ChaCha8Rng::seed_from_u64(case);
        let keys = random_moves(&mut rng);
        let mode = MODES[rng.random_range(0..MODES.len())];
        let mut world = World::new(keys.clone(), mode, case);
        world.run_until(SECOND * 8);

        let case = format!("case {case} in {mode}: {keys}");
        let silence = world.longest_silence(SECOND * 3);
        assert!(silence < SECOND, "{silence:?} in {case}");
        assert!(!world.has_doubled(), "{case}");
        assert!(
            !world.events.iter().any(|it| matches!(it, Event::Left(_))),
            "{case}"
        );
        longest = longest.max(silence);
    }
    println!("the longest silence was {longest:?}");
}
