//! NATs against RFC 4787.

use std::assert_matches;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::bench::*;
use crate::network::*;

const A: Host = 0;
const B: Host = 1;
const X: Host = 2;
const Y: Host = 3;
const SECOND: Duration = Duration::from_secs(1);

/// A socket.
#[derive(Clone, Copy, Debug, PartialEq)]
struct End {
    host: Host,
    port: u16,
}

const fn end(host: Host, port: u16) -> End {
    End { host, port }
}

const CLIENT: End = end(A, 5000);
const SERVER: End = end(X, 3478);

/// The hosts a, b, x and y, 10 ms apart.
struct Internet {
    bench: Bench,
    protocol: u8,
    is_v6: bool,
}

impl Internet {
    fn new(nats: &str) -> Self {
        Self {
            bench: Bench::new(&format!(
                "hosts: [a, b, x, y]\ndefault_link: {{ delay: 10ms }}\nnats: [{nats}]"
            )),
            protocol: UDP,
            is_v6: false,
        }
    }

    /// a and b are behind it.
    fn with_home(keys: &str) -> Self {
        Self::new(&format!("{{ name: home, hosts: [a, b], {keys} }}"))
    }

    fn own(&self, end: End) -> SocketAddr {
        let addresses = self.bench.network.addresses();
        let owner = Owner::Interface(end.host);
        let address: IpAddr = match self.is_v6 {
            true => addresses.v6(owner).into(),
            false => addresses.v4(owner).into(),
        };
        (address, end.port).into()
    }

    fn public(&self, end: End) -> SocketAddr {
        let network = &self.bench.network;
        (
            network
                .addresses()
                .seen_within(network.layout(), None, end.host),
            end.port,
        )
            .into()
    }

    fn post(&mut self, from: End, to: SocketAddr) {
        let stream = Stream {
            from: from.host,
            port: from.port,
            to_port: to.port(),
            protocol: self.protocol,
            ..stream(100)
        };
        self.bench.send_to(to.ip(), stream);
    }

    /// Who has got a packet within 20 ms, and from whom it seemed to come.
    fn collect(&mut self) -> Vec<(End, SocketAddr)> {
        self.bench.wait(MS * 20);
        let arrivals = std::mem::take(&mut self.bench.arrivals);
        let received = |arrival: &Arrival| {
            let flow = arrival.header.flow;
            let receiver = end(arrival.to, arrival.header.flow.destination_port);
            assert_eq!(flow.receiver(), self.own(receiver));
            (receiver, flow.sender())
        };
        arrivals.iter().map(received).collect()
    }

    /// Who gets it, or why nobody does.
    fn send(&mut self, from: End, to: SocketAddr) -> Result<(End, SocketAddr), Cause> {
        let before = self.bench.network.ledger.dropped.clone();
        self.post(from, to);
        self.collect().pop().ok_or_else(|| {
            let mut dropped = self.bench.network.ledger.dropped.iter();
            *dropped
                .find(|(cause, count)| before.get(cause) != Some(count))
                .unwrap()
                .0
        })
    }

    /// The source that a public host sees.
    fn mapped(&mut self, from: End, to: End) -> SocketAddr {
        self.send(from, self.own(to)).unwrap().1
    }

    fn reaches(&mut self, from: End, to: SocketAddr) -> Result<End, Cause> {
        self.send(from, to).map(|(receiver, _)| receiver)
    }
}

const DEPENDENCES: [&str; 3] = [
    "endpoint-independent",
    "address-dependent",
    "address-and-port-dependent",
];

#[test]
fn every_mapping_goes_with_every_filtering() {
    let other_port = end(X, 3479);
    let other_address = end(Y, 3478);

    for (mapping_needs, mapping) in DEPENDENCES.into_iter().enumerate() {
        for (filter_needs, filtering) in DEPENDENCES.into_iter().enumerate() {
            let mut net =
                Internet::with_home(&format!("mapping: {mapping}, filtering: {filtering}"));
            let first = net.mapped(CLIENT, SERVER);

            let passes = [SERVER, other_port, other_address].map(|from| net.reaches(from, first));
            let expected = [true, filter_needs < 2, filter_needs < 1];
            assert_eq!(
                passes,
                expected.map(|it| it.then_some(CLIENT).ok_or(Cause::Filtered))
            );

            let is_same =
                [SERVER, other_port, other_address].map(|to| net.mapped(CLIENT, to) == first);
            assert_eq!(is_same, [true, mapping_needs < 2, mapping_needs < 1]);
        }
    }
}

#[test]
fn ports_are_kept_in_sequence_or_random_and_never_shared() {
    let ports = |choice: &str| {
        let mut net = Internet::with_home(&format!("ports: {choice}"));
        [CLIENT, end(A, 6000), end(B, 5000)].map(|from| net.mapped(from, SERVER).port())
    };

    assert_matches!(ports("kept"), [5000, 6000, other] if other != 5000);
    let [first, second, third] = ports("sequential");
    assert_eq!([second, third], [first + 1, first + 2]);
    let [first, second, _] = ports("random");
    assert!(first != 5000 && first.abs_diff(second) > 1);
}

#[test]
fn a_mapping_lasts_for_its_timeout_from_the_last_packet_that_counts() {
    for (keys, inbound_counts) in [
        ("udp_timeout: 30s", true),
        ("inbound_refresh: false", false),
    ] {
        let mut net = Internet::with_home(keys);
        let mapped = net.mapped(CLIENT, SERVER);
        net.bench.wait(SECOND * 29);
        assert_eq!(net.reaches(SERVER, mapped), Ok(CLIENT));
        net.bench.wait(SECOND * 29);
        assert_eq!(net.reaches(SERVER, mapped).is_ok(), inbound_counts);
        net.bench.wait(SECOND * 30);
        assert_eq!(net.reaches(SERVER, mapped), Err(Cause::NoMapping));
    }
}

#[test]
fn tcp_is_remembered_for_hours_only_once_it_is_answered() {
    for (is_answered, lasts_s) in [(true, 7440), (false, 240)] {
        for (idle_s, passes) in [(lasts_s - 1, true), (lasts_s + 1, false)] {
            let mut net = Internet {
                protocol: 6,
                ..Internet::with_home("hairpin: false")
            };
            let mapped = net.mapped(CLIENT, SERVER);
            if is_answered {
                net.reaches(SERVER, mapped).unwrap();
            }
            net.bench.wait(SECOND * idle_s);
            assert_eq!(net.reaches(SERVER, mapped).is_ok(), passes);
        }
    }
}

#[test]
fn hairpinned_packets_come_from_the_senders_outside_address() {
    let neighbour = end(B, 6000);
    let mut net = Internet::with_home("type: full-cone, hairpin: true");
    let [own, theirs] = [CLIENT, neighbour].map(|from| net.mapped(from, SERVER));
    assert_eq!(net.send(CLIENT, theirs), Ok((neighbour, own)));
    assert_eq!(net.send(end(A, 1), own).map(|it| it.0), Ok(CLIENT));

    let mut net = Internet::with_home("type: full-cone");
    let theirs = net.mapped(neighbour, SERVER);
    assert_eq!(net.reaches(CLIENT, theirs), Err(Cause::NoHairpin));
    assert_eq!(
        net.send(CLIENT, net.own(neighbour)),
        Ok((neighbour, net.own(CLIENT)))
    );
    assert_eq!(
        net.reaches(SERVER, net.own(neighbour)),
        Err(Cause::PrivateAddress)
    );
}

#[test]
fn a_forwarded_port_is_open_to_all_at_each_level_that_forwards_it() {
    let mut net = Internet::new(
        "{ name: home, hosts: [a, b], type: symmetric, forward: [{ port: udp/7000-7001, to: b }, udp/8000] },
         { name: carrier, hosts: home, type: symmetric, forward: [udp/7001, udp/8000, udp/9000] }",
    );
    let public = |port| net.public(end(A, port));
    let [only_at_home, both, to_first, only_at_carrier] = [7000, 7001, 8000, 9000].map(public);

    assert_eq!(net.reaches(SERVER, both), Ok(end(B, 7001)));
    assert_eq!(net.reaches(SERVER, to_first), Ok(end(A, 8000)));
    assert_eq!(net.reaches(SERVER, only_at_home), Err(Cause::NoMapping));
    assert_eq!(net.reaches(SERVER, only_at_carrier), Err(Cause::NoMapping));
    assert_eq!(net.mapped(end(B, 7001), end(Y, 1)), both);
    assert_ne!(net.mapped(end(A, 7001), end(Y, 1)), both);
}

#[test]
fn a_full_nat_takes_a_new_mapping_only_once_an_old_one_has_expired() {
    let mut net = Internet::with_home("max_mappings: 2");
    let server = net.own(SERVER);
    let reached = [1, 2, 3, 1].map(|port| net.reaches(end(A, port), server));
    assert_eq!(
        reached,
        [Ok(SERVER), Ok(SERVER), Err(Cause::NatFull), Ok(SERVER)]
    );

    net.bench.wait(SECOND * 30);
    assert_eq!(net.reaches(end(A, 3), server), Ok(SERVER));
}

#[test]
fn ipv6_is_filtered_and_not_translated() {
    let mut net = Internet {
        is_v6: true,
        ..Internet::with_home("type: symmetric, forward: udp/7777")
    };
    let own = net.own(CLIENT);

    assert_eq!(net.reaches(SERVER, own), Err(Cause::Filtered));
    assert_eq!(net.mapped(CLIENT, SERVER), own);
    assert_eq!(net.reaches(SERVER, own), Ok(CLIENT));
    assert_eq!(net.reaches(end(X, 1), own), Err(Cause::Filtered));
    assert_eq!(net.reaches(SERVER, net.own(end(A, 7777))), Ok(end(A, 7777)));
    assert_eq!(
        net.reaches(SERVER, net.own(end(B, 7777))),
        Err(Cause::Filtered)
    );
}

#[test]
fn a_firewall_goes_by_the_port_that_a_conversation_is_opened_to() {
    for (keys, passes) in [
        ("block: udp", [false, false, true]),
        ("block: udp, allow: udp/3478", [true, false, true]),
        ("allow: [udp/3000-3478]", [true, false, false]),
        ("block: [udp/5000, tcp/80]", [true, true, false]),
        ("type: none, block: 80/udp", [true, false, true]),
    ] {
        for ((protocol, port), passes) in [(UDP, 3478), (UDP, 80), (6, 80)].into_iter().zip(passes)
        {
            let mut net = Internet {
                protocol,
                ..Internet::with_home(keys)
            };
            match net.send(CLIENT, net.own(end(X, port))) {
                Ok((server, source)) => assert_eq!(
                    (passes, net.reaches(server, source)),
                    (true, Ok(CLIENT)),
                    "{keys}"
                ),
                Err(cause) => assert_eq!((passes, cause), (false, Cause::Firewall), "{keys}"),
            }
        }
    }
}

#[test]
fn a_rebind_changes_the_port_and_a_readdress_the_address() {
    let mut net = Internet::with_home("type: full-cone");
    let first = net.mapped(CLIENT, SERVER);

    net.bench.make("rebind: home");
    assert_eq!(net.reaches(SERVER, first), Err(Cause::NoMapping));
    let second = net.mapped(CLIENT, SERVER);
    assert!(second.ip() == first.ip() && second.port() != first.port());

    net.bench.make("readdress: home");
    assert_eq!(net.reaches(SERVER, second), Err(Cause::FormerAddress));
    let third = net.mapped(CLIENT, SERVER);
    assert!(third.ip() != first.ip() && net.reaches(SERVER, third) == Ok(CLIENT));

    net.bench.make("rebind: '*'");
    let fourth = net.mapped(CLIENT, SERVER).port();
    assert!([first, second, third].iter().all(|it| it.port() != fourth));

    // What is lost so is still the loss of the flow that it was meant for.
    let run = net.bench.finish();
    assert_eq!(
        (
            run.flow("x>a:udp/3478").packets,
            run.flow("x>a:udp/3478").lost
        ),
        (3, 2)
    );
}

#[test]
fn a_packet_whose_receiver_is_not_yet_known_meets_the_nat_where_its_nearest_host_is() {
    for (receiver, mapped_after_ms, delay_ms) in
        [(B, 5, Some(10.0)), (B, 15, None), (A, 5, Some(400.0))]
    {
        let keys = "hosts: [a, b, x, y]\nnats: [{ name: home, hosts: [y, a, b] }]
links: [{ between: [a, x], delay: 400ms }, { between: [b, x], delay: 10ms }]";
        let mut net = Internet {
            bench: Bench::new(keys),
            ..Internet::new("")
        };
        let receiver = end(receiver, 6000);
        net.post(SERVER, net.public(receiver));
        net.bench.wait(MS * mapped_after_ms);
        net.post(receiver, net.own(SERVER));

        let arrivals = net.bench.finish().arrivals;
        assert_eq!(
            arrivals
                .iter()
                .find(|it| it.from == X)
                .map(|it| it.delay_ms),
            delay_ms
        );
    }
}

#[test]
fn a_flow_is_booked_to_the_host_that_it_reaches_and_by_its_own_port() {
    // The answer sets out before the mapping that will let it in is made.
    let mut net = Internet::with_home("type: port-restricted");
    let late = end(B, 6000);
    net.post(SERVER, net.public(late));
    net.bench.wait(MS * 5);
    net.post(late, net.own(SERVER));
    assert_eq!(net.collect().len(), 2);

    let mapped = net.mapped(end(A, 6000), SERVER);
    net.reaches(SERVER, mapped).unwrap();
    net.post(SERVER, net.public(end(A, 9)));

    let run = net.bench.finish();
    let to_home = run.observed.flows.iter().filter(|it| it.from == "x");
    let mut rows = Vec::from_iter(to_home.map(|it| {
        (
            &*it.to,
            it.to_port.unwrap(),
            it.figures.packets,
            it.figures.lost,
        )
    }));
    rows.sort();
    assert_eq!(
        rows,
        [("(no host)", 9, 1, 1), ("a", 6000, 1, 0), ("b", 6000, 1, 0)]
    );
}

#[test]
fn a_nat_counts_down_the_ttl() {
    let mut bench = Bench::new(
        "hosts: [a, x]\ndefault_link: {}\naccess: [{ host: a, delay: 3ms }]
nats: [{ name: home, hosts: a }, { name: carrier, hosts: home }]",
    );
    for ttl in 1..=3 {
        bench.send(Stream { ttl, ..stream(100) });
        bench.wait(MS * 10);
    }

    let speaker = |nat| {
        Some((
            Answer::TimeExceeded,
            Some(bench.network.addresses().v4(Owner::Nat(nat))),
        ))
    };
    let got = Vec::from_iter(bench.arrivals.iter().map(|it| (it.to, it.probe.answer)));
    assert_eq!(got, [(0, speaker(0)), (0, speaker(1)), (1, None)]);
    assert_eq!(bench.arrivals[1].at_ms, 16.0);
}

/// Each learns its public endpoint from a server, and then sends to the other's and to wherever it has heard from.
fn punches_through(mut net: Internet) -> bool {
    let ends = [CLIENT, end(B, 6000)];
    let [a, b] = ends.map(|from| net.mapped(from, SERVER));
    let mut targets = [vec![b], vec![a]];

    for _ in 0..4 {
        for (from, targets) in ends.into_iter().zip(&targets) {
            for &to in targets.iter() {
                net.post(from, to);
            }
        }
        for (receiver, source) in net.collect() {
            if !targets[receiver.host][1..].contains(&source) {
                targets[receiver.host].push(source);
            }
        }
    }
    targets.iter().all(|heard| heard.len() > 1)
}

#[test]
fn a_hole_punch_succeeds_exactly_where_theory_says_through_any_chains_of_nats() {
    const TYPES: [&str; 6] = [
        "none",
        "full-cone",
        "restricted",
        "port-restricted",
        "symmetric",
        "sequential",
    ];
    let mut rng = ChaCha8Rng::seed_from_u64(1);

    for _ in 0..400 {
        let chains = [(); 2].map(|()| {
            let depth = rng.random_range(1..=3);
            Vec::from_iter((0..depth).map(|_| *TYPES.choose(&mut rng).unwrap()))
        });
        let mut nats = Vec::new();
        for (host, chain) in ["a", "b"].into_iter().zip(&chains) {
            let mut inner = host.to_owned();
            for kind in chain {
                nats.push(format!(
                    "{{ name: {inner}n, hosts: {inner}, type: {kind} }}"
                ));
                inner.push('n');
            }
        }

        // A chain is as strict as its strictest part. A port that cannot be foreseen fails against a filter on ports.
        let changes_port = |chain: &[&str]| chain.iter().any(|it| TYPES[4..].contains(it));
        let filters_port = |chain: &[&str]| chain.iter().any(|it| TYPES[3..].contains(it));
        let [a, b] = &chains;
        let fails = (changes_port(a) && filters_port(b)) || (changes_port(b) && filters_port(a));
        assert_eq!(
            punches_through(Internet::new(&nats.join(", "))),
            !fails,
            "{chains:?}"
        );
    }
}

#[test]
fn under_any_traffic_an_answer_finds_its_asker_and_the_packets_add_up() {
    for seed in 0..40 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut behaviour = || {
            let [mapping, filtering] = [(); 2].map(|()| DEPENDENCES.choose(&mut rng).unwrap());
            let ports = ["kept", "sequential", "random"].choose(&mut rng).unwrap();
            format!(
                "mapping: {mapping}, filtering: {filtering}, ports: {ports}, udp_timeout: 300ms, hairpin: true"
            )
        };
        let (inner, outer) = (behaviour(), behaviour());
        let mut net = Internet::new(&format!(
            "{{ name: home, hosts: a, {inner} }}, {{ name: carrier, hosts: [home, b], {outer} }}"
        ));

        let mut seen = Vec::new();
        for _ in 0..200 {
            let mut any =
                |hosts: [Host; 2]| end(*hosts.choose(&mut rng).unwrap(), rng.random_range(1..4));
            let asker = any([A, B]);
            let server = any([X, Y]);
            let stranger = any([B, Y]);
            let source = net.mapped(asker, server);
            assert_eq!(net.reaches(server, source), Ok(asker), "seed {seed}");

            seen.push(source);
            let _ = net.send(stranger, *seen.choose(&mut rng).unwrap());
            if rng.random_bool(0.05) {
                let events = [
                    "rebind: home",
                    "rebind: carrier",
                    "readdress: home",
                    "readdress: carrier",
                    "readdress: a",
                ];
                net.bench.make(events.choose(&mut rng).unwrap());
            }
        }

        let flows = net.bench.finish().observed.flows;
        assert!(
            flows
                .iter()
                .all(|it| it.figures.packets == it.figures.delivered + it.figures.lost)
        );
    }
}
