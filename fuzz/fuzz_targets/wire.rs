//! Feeds datagrams from a member to a node in each mode, with time passing between them.
//!
//! Without a key they reach the protocols as they are. With one they reach the seals. Real datagrams are also altered,
//! lost, and sent from other addresses, so that the paths' upkeep has work to do.
#![no_main]

use std::net::SocketAddr;
use std::time::Duration;

use laglab_node::wire::Frame;
use laglab_node::{Config, Endpoint, Entry, Machine, Mode, Time, policy};

const NODES: usize = 3;
/// Steps in which the nodes are left to join.
const QUIET_STEPS: usize = 8;
const MOST_STEPS: usize = 24;

fn address(place: usize) -> SocketAddr {
    ([127, 0, 1, place as u8], 7000).into()
}

/// `mask` is laid over what the first node sends, and the other two do not hear each other if `is_cut`.
fn exchange(nodes: &mut [Endpoint], now: Time, mask: &[u8], is_cut: bool) {
    for from in 0..NODES {
        nodes[from].handle_timeout(now);
        while let Some(mut transmit) = nodes[from].poll_transmit() {
            let to = (0..NODES).find(|&to| address(to) == transmit.to && to != from);
            let Some(to) = to.filter(|&to| !is_cut || from.min(to) == 0) else {
                continue;
            };
            for (byte, flips) in transmit.datagram.iter_mut().zip(mask).filter(|_| from == 0) {
                *byte ^= flips;
            }
            nodes[to].handle_datagram(now, address(from), &transmit.datagram);
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<(u8, &[u8])>)| {
    let (setting, steps) = input;
    let mode = Mode::ALL[usize::from(setting) % Mode::ALL.len()];
    let is_cut = setting & 0x80 != 0;
    // Handshakes are slow, so few inputs have a key.
    let config = match setting & 0x70 {
        0x70 => Config::new(mode, "key"),
        _ => Config::unauthenticated(mode),
    };

    let mut now = Time::ZERO;
    let node = |place| {
        let entry = if place == 0 {
            Entry::Host
        } else {
            Entry::Join(vec![address(0)])
        };
        Endpoint::seeded(&config, entry, now, place, policy::for_mode(&config)).unwrap()
    };
    let mut nodes = [0, 1, 2].map(node);

    let quiet = [(16, &[][..]); QUIET_STEPS];
    for (choice, bytes) in quiet.into_iter().chain(steps.into_iter().take(MOST_STEPS)) {
        let is_even = choice % 2 == 0;
        if let Ok(frame) = Frame::decode(bytes, is_even) {
            assert_eq!(Frame::decode(&frame.encode(), is_even), Ok(frame));
        }

        now += Duration::from_millis(u64::from(choice / 16).pow(2) * 40);
        let node = &mut nodes[usize::from(choice) % NODES];
        node.handle_datagram(now, address(usize::from(choice / 3) % (NODES + 1)), bytes);
        let _ = node.send(now, b"for all");
        let _ = node.send_to(now, node.peers(), b"for one");
        exchange(&mut nodes, now, if is_even { &[] } else { bytes }, is_cut);
    }
    nodes.iter().for_each(|node| drop(node.stats()));
});
