//! The library outside the testbed: endpoints on a wire in virtual time, and sessions on loopback.

use std::assert_matches;
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use laglab_node::{
    Config, Departure, Election, Endpoint, Entry, Error, Event, Identity, MAX_MESSAGE, Machine,
    Mode, NodeId, Session, Time, Transmit,
};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

const STEP: Duration = Duration::from_millis(5);

fn address(place: usize) -> SocketAddr {
    ([127, 0, 1, place as u8], 7000).into()
}

/// Every datagram takes one step.
#[derive(Default)]
struct Wire {
    now: Time,
    nodes: Vec<Option<Endpoint>>,
    events: Vec<Vec<Event>>,
    flying: VecDeque<(usize, Transmit)>,
    recorded: Vec<(usize, Transmit)>,
    /// Nothing passes between these and the others.
    cut_off: Vec<usize>,
}

impl Wire {
    fn of(configs: impl IntoIterator<Item = Config>) -> Self {
        let mut wire = Self::default();
        for config in configs {
            wire.add(&config, 0);
        }
        wire.run(1);
        wire
    }

    fn add(&mut self, config: &Config, door: usize) {
        let entry = if self.nodes.is_empty() {
            Entry::Host
        } else {
            Entry::Join(vec![address(door)])
        };
        let policy = laglab_node::policy::for_mode(config);
        self.nodes.push(Some(
            Endpoint::seeded(config, entry, self.now, self.nodes.len() as u64, policy).unwrap(),
        ));
        self.events.push(Vec::new());
    }

    fn node(&mut self, place: usize) -> &mut Endpoint {
        self.nodes[place].as_mut().unwrap()
    }

    fn step(&mut self) {
        self.now += STEP;
        for (from, transmit) in std::mem::take(&mut self.flying) {
            if let Some(Some(node)) = (0..self.nodes.len())
                .find(|&to| address(to) == transmit.to)
                .filter(|to| self.cut_off.contains(to) == self.cut_off.contains(&from))
                .map(|to| &mut self.nodes[to])
            {
                node.handle_datagram(self.now, address(from), &transmit.datagram);
            }
            self.recorded.push((from, transmit));
        }
        for (place, node) in self
            .nodes
            .iter_mut()
            .enumerate()
            .filter_map(|(place, node)| Some((place, node.as_mut()?)))
        {
            node.handle_timeout(self.now);
            self.flying.extend(
                std::iter::from_fn(|| node.poll_transmit()).map(|transmit| (place, transmit)),
            );
            self.events[place].extend(std::iter::from_fn(|| node.poll_event()));
        }
    }

    fn run(&mut self, seconds: u32) {
        for _ in 0..seconds * 200 {
            self.step();
        }
    }

    fn send(&mut self, place: usize, payload: &[u8]) {
        let now = self.now;
        self.node(place).send(now, payload).unwrap();
    }

    fn messages(&self, place: usize) -> Vec<&[u8]> {
        self.events[place]
            .iter()
            .filter_map(|event| {
                if let Event::Message(message) = event {
                    Some(&message.payload[..])
                } else {
                    None
                }
            })
            .collect()
    }
}

#[test]
fn only_the_key_admits_and_nothing_recorded_works_twice() {
    let mut wire = Wire::of([
        Config::new(Mode::P2p, "right"),
        Config::new(Mode::P2p, "right"),
        Config::new(Mode::P2p, "wrong"),
        Config::unauthenticated(Mode::P2p),
    ]);
    assert_eq!(
        (
            wire.node(0).peers().len(),
            wire.node(2).id(),
            wire.node(3).id()
        ),
        (1, None, None)
    );
    wire.send(1, b"once");
    wire.run(1);
    let is_from_member = |(from, sent): &&(usize, Transmit)| *from == 1 && sent.to == address(0);
    let from_member = wire.recorded.iter().filter(is_from_member).count() as u64;
    for (from, transmit) in wire.recorded.clone() {
        let mut altered = transmit.clone();
        *altered.datagram.last_mut().unwrap() ^= 1;
        wire.flying
            .extend([(from, transmit.clone()), (9, transmit), (from, altered)]);
    }
    wire.run(1);
    let stats = wire.node(0).stats();
    assert_eq!(wire.messages(0), [b"once"]);
    assert_eq!(stats.peers.len(), 1);
    // Its knocks and its handshake too, each from two addresses.
    assert_eq!(stats.rejected.replayed, 2 * from_member);
    assert_eq!(
        wire.node(0).member(stats.peers[0].id).unwrap().address,
        Some(address(1))
    );
    assert!(stats.rejected.foreign > 0 && stats.rejected.forged > 0);
}

#[test]
fn noise_from_a_member_is_counted_and_play_goes_on() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let with_and_without_key = |mode| [(mode, true), (mode, false)];

    for (mode, has_key) in Mode::ALL.into_iter().flat_map(with_and_without_key) {
        let config = if has_key {
            Config::new(mode, "key")
        } else {
            Config::unauthenticated(mode)
        };
        let mut wire = Wire::of(vec![config; 3]);
        wire.run(2);
        for _ in 0..20_000 {
            let (from, mut transmit) =
                wire.recorded[rng.random_range(0..wire.recorded.len())].clone();
            let place = rng.random_range(0..transmit.datagram.len());
            transmit.datagram[place] = rng.random();
            transmit.datagram.truncate(rng.random_range(1..80));
            wire.flying.push_back((from, transmit));
            wire.step();
        }
        let rejected = wire.node(0).stats().rejected;
        assert!(rejected.malformed + rejected.forged > 0, "{mode}");

        // Without a key, noise can pass for a member's own word, which takes a while to be forgotten.
        wire.run(15);
        wire.events[2].clear();
        for _ in 0..100 {
            wire.send(1, b"still here");
            wire.step();
        }
        wire.run(1);

        // It can also have used up a few of that member's sequence numbers.
        let arrived = wire
            .messages(2)
            .into_iter()
            .filter(|it| it == b"still here");
        let least = if has_key { 100 } else { 90 };
        assert!((least..=100).contains(&arrived.count()), "{mode}");
    }
}

#[test]
fn numbers_wrap_and_any_payload_within_the_limit_arrives() {
    for mode in [Mode::P2p, Mode::Angel, Mode::Adaptive, Mode::Server] {
        let mut wire = Wire::of(vec![Config::unauthenticated(mode); 3]);
        let payloads: Vec<Vec<u8>> = (0..70_000_u32)
            .map(|number| number.to_le_bytes().into())
            .chain([vec![], vec![0xff; MAX_MESSAGE]])
            .collect();
        for some in payloads.chunks(100) {
            for payload in some.iter() {
                wire.send(1, payload);
            }
            wire.step();
        }
        wire.run(1);
        assert!(wire.messages(2) == payloads, "{mode}");
        assert_matches!(
            wire.node(1).send(Time::ZERO, &[0; MAX_MESSAGE + 1]),
            Err(Error::TooLong(_))
        );
    }
}

#[test]
fn players_leave_and_others_join_through_any_member_after_the_host_has_gone() {
    let config = Config::new(Mode::Angel, "key");
    let mut wire = Wire::of(vec![config.clone(); 4]);
    let now = wire.now;
    wire.node(0).leave(now);
    wire.run(1);
    assert!(
        wire.events[3].contains(&Event::Left(NodeId(0))) && wire.node(0).next_deadline().is_none()
    );
    for door in 1..4 {
        wire.add(&config, door);
    }
    wire.add(&Config::new(Mode::P2p, "key"), 1);
    wire.run(2);
    wire.send(6, b"late");
    wire.run(1);
    assert!(
        (1..6)
            .all(|place| wire.messages(place) == [b"late"] && wire.node(place).peers().len() == 5)
    );
    assert_eq!(wire.events[7], [Event::Refused]);
}

#[test]
fn the_most_powerful_are_masters_replaced_when_they_die_and_the_root_replicates() {
    let config = |power| {
        let mut config = Config::unauthenticated(Mode::Angel);
        config.angel.election = Election::Power(power);
        config.angel.replication = Some(Duration::from_secs(1));
        config.id = Some(NodeId(power));
        config
    };
    let mut wire = Wire::of((0..20).map(config));
    for (victim, masters) in [
        (None, [19, 18, 17]),
        (Some(18), [19, 17, 16]),
        (Some(19), [17, 16, 15]),
    ] {
        victim
            .into_iter()
            .for_each(|victim: usize| wire.nodes[victim] = None);
        wire.run(6);
        assert!(
            wire.nodes
                .iter()
                .flatten()
                .all(|node| node.stats().masters == masters.map(NodeId)),
            "{:?}",
            wire.node(0).stats().masters
        );
    }
    for place in 16..18 {
        wire.node(place).set_state(&[place as u8]).unwrap();
    }
    wire.run(1);
    assert_eq!(
        wire.events[3]
            .iter()
            .filter(|event| matches!(event, Event::State(_)))
            .collect::<Vec<_>>(),
        [&Event::State(vec![17])]
    );
}

#[test]
fn a_message_for_some_reaches_only_them_in_every_mode() {
    for mode in Mode::ALL {
        let mut wire = Wire::of(vec![Config::new(mode, "key"); 5]);
        let chosen = [2, 3].map(|place| wire.node(place).id().unwrap());
        let now = wire.now;
        wire.node(1).send_to(now, chosen, b"for two").unwrap();
        wire.run(1);

        let counts = Vec::from_iter((0..5).map(|place| wire.messages(place).len()));
        assert_eq!(counts, [0, 0, 1, 1, 0], "{mode}");
    }
}

#[test]
fn a_crashed_player_times_out_and_is_sent_no_more_messages() {
    for mode in [Mode::P2p, Mode::Angel, Mode::Adaptive] {
        let mut wire = Wire::of(vec![Config::new(mode, "key"); 3]);
        let crashed = wire.node(2).id().unwrap();
        wire.nodes[2] = None;
        wire.run(7);
        assert!(wire.node(1).peers().contains(crashed));
        wire.run(4);
        assert!(wire.events[1].contains(&Event::Departed(crashed, Departure::TimedOut)));
        assert!(!wire.node(1).peers().contains(crashed));

        wire.run(50);
        wire.recorded.clear();
        for _ in 0..100 {
            wire.send(1, b"message");
        }
        wire.run(10);
        let calls = wire
            .recorded
            .iter()
            .filter(|(_, sent)| sent.to == address(2));
        assert!(calls.count() <= 2, "{mode}");

        wire.add(&Config::new(mode, "key"), 0);
        wire.run(15);
        assert_eq!(wire.node(3).peers().len(), 2);
        assert!(
            !wire.events[3]
                .iter()
                .any(|it| matches!(it, Event::Left(_) | Event::Reach(..)))
        );
    }
}

#[test]
fn both_sides_of_a_partition_join_again_with_those_who_came_meanwhile() {
    for config in [
        Config::new(Mode::Adaptive, "key"),
        Config::unauthenticated(Mode::P2p),
    ] {
        let mut wire = Wire::of(vec![config.clone(); 4]);
        wire.cut_off = vec![2, 3, 4];
        wire.run(15);
        assert_eq!(wire.node(0).peers().len(), 1);
        wire.add(&config, 2);
        wire.run(15);

        wire.cut_off.clear();
        wire.run(8);
        wire.send(4, b"healed");
        wire.run(1);
        assert!((0..4).all(|place| wire.messages(place) == [b"healed"]));
    }
}

#[test]
fn a_player_is_known_by_its_key_wherever_it_starts_again() {
    let identity = Identity::generate().unwrap();
    let key = Some(identity.public_key());
    let others = Config::new(Mode::P2p, "key");
    let own = Config {
        identity: Some(identity),
        ..others.clone()
    };
    let mut wire = Wire::of([others.clone(), others, own.clone()]);
    let id = wire.node(2).id().unwrap();
    assert_eq!(wire.node(1).member(id).unwrap().public_key, key);

    wire.nodes[2] = None;
    wire.add(&own, 0);
    wire.run(1);
    assert_eq!(wire.node(3).id(), Some(id));
    assert!(wire.events[1].ends_with(&[
        Event::Left(id),
        Event::Departed(id, Departure::Replaced),
        Event::Joined(id)
    ]));
    assert_eq!(wire.node(1).member(id).unwrap().public_key, key);
}

#[tokio::test]
async fn players_of_both_families_meet_at_a_host_on_every_address() {
    let config = Config::new(Mode::P2p, "key");
    let host = Session::host("[::]:0".parse().unwrap(), config.clone())
        .await
        .unwrap();
    let mut players = Vec::new();
    for door in ["127.0.0.1", "127.0.0.1", "[::1]"] {
        let door = format!("{door}:{}", host.local_addr().port())
            .parse()
            .unwrap();
        players.push(Session::join(door, config.clone()).await.unwrap());
    }

    for player in &mut players {
        let mut others = 0;
        while others < 3 {
            others += u32::from(matches!(
                player.next_event().await.unwrap(),
                Event::Joined(_)
            ));
        }
    }
    players[0].send("hello").await.unwrap();
    assert!(players[1].recv().await.unwrap().via.is_empty());
    assert_eq!(players[2].recv().await.unwrap().payload, b"hello");
}

#[tokio::test]
async fn an_address_that_the_socket_cannot_send_to_is_named() {
    let entry = Entry::Join(vec!["[::1]:7000".parse().unwrap()]);
    let opened = Session::open(
        "127.0.0.1:0".parse().unwrap(),
        entry,
        Config::new(Mode::P2p, "key"),
    )
    .await;
    assert_matches!(opened.err(), Some(Error::Io(_, cause)) if cause.to_string().contains("[::1]:7000"));
}

#[tokio::test]
async fn sessions_play_on_loopback_over_both_families() {
    for listen in ["127.0.0.1:0", "[::1]:0"] {
        let config = Config::new(Mode::Adaptive, "key");
        let mut host = Session::host(listen.parse().unwrap(), config.clone())
            .await
            .unwrap();
        let guest = Session::open(
            listen.parse().unwrap(),
            Entry::Search(vec![host.local_addr()]),
            config,
        )
        .await
        .unwrap();
        guest.send("hello").await.unwrap();
        let message = host.recv().await.unwrap();
        assert_eq!(
            (
                message.from,
                &message.payload[..],
                host.stats().await.unwrap().peers.len()
            ),
            (guest.id(), &b"hello"[..], 1)
        );
        guest.leave().await.unwrap();
        assert_eq!(host.next_event().await.unwrap(), Event::Left(message.from));
    }
}
