//! Feeds datagrams from a member to a node in each mode, with time passing between them.
#![no_main]

use std::net::SocketAddr;
use std::time::Duration;

use laglab_node::wire::Frame;
use laglab_node::{Config, Endpoint, Entry, Machine, Mode, Time, policy};

fn address(place: usize) -> SocketAddr {
    ([127, 0, 1, place as u8], 7000).into()
}

fn exchange(nodes: &mut [Endpoint], now: Time) {
    for from in 0..nodes.len() {
        nodes[from].handle_timeout(now);
        while let Some(transmit) = nodes[from].poll_transmit() {
            if let Some(to) = (0..nodes.len()).find(|&to| address(to) == transmit.to && to != from)
            {
                nodes[to].handle_datagram(now, address(from), &transmit.datagram);
            }
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<(u8, &[u8])>)| {
    let (config, mut now) = (
        Config::unauthenticated(Mode::ALL[usize::from(input.0) % 6]),
        Time::ZERO,
    );
    let node = |place| {
        let entry = if place == 0 {
            Entry::Host
        } else {
            Entry::Join(vec![address(0)])
        };
        Endpoint::seeded(&config, entry, now, place, policy::for_mode(&config)).unwrap()
    };
    let mut nodes = [0, 1, 2].map(node);
    for (choice, datagram) in [(16, &[][..]); 8]
        .into_iter()
        .chain(input.1.into_iter().take(24))
    {
        if let Ok(frame) = Frame::decode(datagram, choice % 2 == 0) {
            assert_eq!(Frame::decode(&frame.encode(), choice % 2 == 0), Ok(frame));
        }
        now += Duration::from_millis(u64::from(choice / 16) * 40);
        nodes[usize::from(choice) % 3].handle_datagram(
            now,
            address(usize::from(choice / 3) % 4),
            datagram,
        );
        let _ = nodes[usize::from(choice) % 3].send(now, b"message");
        exchange(&mut nodes, now);
    }
    nodes.iter().for_each(|node| drop(node.stats()));
});
