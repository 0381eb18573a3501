// A routing policy of your own, which sends everything through member 0, tried on three endpoints in virtual time.
use std::net::SocketAddr;
use std::time::Duration;

use laglab_node::policy::{Context, Policy, Routes};
use laglab_node::wire::Seq;
use laglab_node::{Config, Endpoint, Entry, Error, Event, Machine, Mode, NodeId, Time, Tree};

#[derive(Default)]
struct Star(Routes);

impl Policy for Star {
    fn on_member_change(&mut self, cx: &mut Context, _: NodeId) {
        let mut tree = Tree::default();
        for peer in cx.peers.without(NodeId(0)).iter() {
            tree.attach(peer, NodeId(0));
        }
        self.0 = Routes::new(tree);
    }

    fn send(&mut self, cx: &mut Context, seq: Seq, payload: &[u8]) {
        cx.multicast(&mut self.0, seq, payload);
    }
}

fn main() -> Result<(), Error> {
    let address = |place: usize| SocketAddr::from(([127, 0, 0, 1], place as u16));
    let node = |place| {
        let entry = if place == 0 {
            Entry::Host
        } else {
            Entry::Join(vec![address(0)])
        };
        // Any mode but p2p lets messages carry routes.
        Endpoint::seeded(
            &Config::unauthenticated(Mode::Angel),
            entry,
            Time::ZERO,
            place,
            Box::new(Star::default()),
        )
    };
    let mut nodes = [node(0)?, node(1)?, node(2)?];
    for step in 0..100 {
        let now = Time::ZERO + Duration::from_millis(10) * step;
        if step == 50 {
            nodes[1].send(now, b"hello")?;
        }
        for from in 0..nodes.len() {
            nodes[from].handle_timeout(now);
            while let Some(sent) = nodes[from].poll_transmit() {
                nodes[usize::from(sent.to.port())].handle_datagram(
                    now,
                    address(from),
                    &sent.datagram,
                );
            }
        }
    }
    for event in std::iter::from_fn(|| nodes[2].poll_event()) {
        if let Event::Message(message) = event {
            println!(
                "a message from {} came through {:?}",
                message.from, message.via
            );
        }
    }
    Ok(())
}
