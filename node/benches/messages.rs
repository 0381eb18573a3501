//! What sending and receiving cost. Run it with `cargo bench -p laglab-node`.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use laglab_node::{
    Config, Endpoint, Entry, Error, Event, MAX_MESSAGE, Machine, Mode, Session, Time,
};

const KEY: &str = "a long secret that the players share";
const TICK: Duration = Duration::from_millis(50);

fn address(place: usize) -> SocketAddr {
    ([127, 0, 0, 1], place as u16).into()
}

/// Passes datagrams on until none is left, and returns how many messages arrived.
fn settle(nodes: &mut [Endpoint], now: Time) -> usize {
    for node in nodes.iter_mut() {
        node.handle_timeout(now);
    }
    let mut busy = true;
    while std::mem::take(&mut busy) {
        for from in 0..nodes.len() {
            while let Some(sent) = nodes[from].poll_transmit() {
                nodes[usize::from(sent.to.port())].handle_datagram(
                    now,
                    address(from),
                    &sent.datagram,
                );
                busy = true;
            }
        }
    }
    let events = nodes
        .iter_mut()
        .flat_map(|node| std::iter::from_fn(|| node.poll_event()));
    events
        .filter(|event| matches!(event, Event::Message(_)))
        .count()
}

/// The µs of one message to one receiver, at both ends together, with all of the mode's own work.
fn endpoints(mode: Mode, players: usize, size: usize) -> Result<f64, Error> {
    let entry = |place| {
        if place == 0 {
            Entry::Host
        } else {
            Entry::Join(vec![address(0)])
        }
    };
    let node = |place| Endpoint::new(Config::new(mode, KEY), entry(place), Time::ZERO);
    let mut nodes = (0..players).map(node).collect::<Result<Vec<_>, _>>()?;

    let mut now = Time::ZERO;
    while nodes.iter().any(|node| node.peers().len() < players - 1) {
        now += TICK;
        settle(&mut nodes, now);
    }

    let payload = vec![1; size];
    let start = Instant::now();
    let mut arrived = 0;
    while arrived < 1_000_000 {
        now += TICK;
        for node in &mut nodes {
            node.send(now, &payload)?;
        }
        arrived += settle(&mut nodes, now);
    }
    Ok(start.elapsed().as_secs_f64() * 1e6 / arrived as f64)
}

/// The µs from one session's `send` to another's `recv`, over loopback.
async fn sessions(mode: Mode) -> Result<f64, Error> {
    const MESSAGES: u32 = 50_000;
    let mut host = Session::host(address(0), Config::new(mode, KEY)).await?;
    let guest = Session::join(host.local_addr(), Config::new(mode, KEY)).await?;
    let start = Instant::now();
    for _ in 0..MESSAGES {
        guest.send([1; 48]).await?;
        host.recv().await?;
    }
    Ok(start.elapsed().as_secs_f64() * 1e6 / f64::from(MESSAGES))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    println!(
        "| Mode | 10 players | 100 players | 10 players, {MAX_MESSAGE} bytes | Session |\n|---|---|---|---|---|"
    );
    for mode in [Mode::P2p, Mode::Angel, Mode::Adaptive] {
        let few = endpoints(mode, 10, 48)?;
        let many = endpoints(mode, 100, 48)?;
        let long = endpoints(mode, 10, MAX_MESSAGE)?;
        println!(
            "| {mode} | {few:.2} | {many:.2} | {long:.2} | {:.1} |",
            sessions(mode).await?
        );
    }
    Ok(())
}
