//! Virtual time: the same players and link model, with a timetable in place of sockets and clocks.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use laglab_node::player::{Player, Record};
use laglab_node::{Machine, NodeId, NodeSet, Time};

use super::{JOIN_LIMIT, blank_outcome, give_up_draining, not_joined};
use crate::address::{self, Destination, HEADERS};
use crate::meter::{MAX_DRAIN, Meter};
use crate::network::{
    Datagram, Ecn, FULL_MTU, Flow, Header, Host, NOBODY, Network, Size, Timetable, UDP,
};
use crate::outcome::Outcome;
use crate::trial::{Game, Life, Trial};

/// A protocol that keeps asking to be woken at one moment has a fault.
const MAX_STEPS_AT_ONCE: u64 = 10_000_000;

pub fn refusal(trial: &Trial) -> Option<&'static str> {
    let small_mtu = trial
        .layout
        .settings()
        .any(|patch| patch.mtu.is_some_and(|mtu| mtu < FULL_MTU));
    (!trial.programs.is_empty())
        .then_some("`programs`")
        .or(small_mtu.then_some("an `mtu` under 1500"))
}

/// `watch` sees every record as it is made.
pub fn run(
    trial: &Trial,
    cancel: &AtomicBool,
    watch: impl FnMut(Host, &Record),
) -> Result<Option<Outcome>> {
    let game = trial
        .game
        .as_ref()
        .context("the sim back end needs a `game`")?;
    let mut world = World {
        game,
        now: Time::ZERO,
        zero: None,
        network: Network::new(trial.layout.clone(), trial.seed, Time::ZERO, trial.step()),
        players: (0..trial.hosts.len()).map(|_| None).collect(),
        alarms: Timetable::default(),
        alarm_of: vec![None; trial.hosts.len()],
        joining: game.shared().members,
        meter: Meter::new(trial, game),
        watch,
    };
    for (id, part) in game.parts.iter() {
        world.players[id.index()] = Some(Player::new(part.clone(), Time::ZERO)?);
        world.serve(id.index());
    }
    let mut outcome = blank_outcome(trial);
    let mut lives = trial.lives.iter().peekable();
    let (mut steps_at_once, mut look_at) = (0, Time::ZERO + JOIN_LIMIT);
    while !cancel.load(Ordering::Relaxed) {
        if world.zero.is_none() && world.joining.is_empty() {
            world.start();
            look_at = world.now + trial.duration;
        }
        let life_at = world
            .zero
            .zip(lives.peek())
            .map(|(zero, event)| zero + event.at);
        let next = Time::earliest([world.network.next_time(), world.alarms.next_time(), life_at])
            .map_or(look_at, |next| next.min(look_at));
        steps_at_once = if next > world.now {
            0
        } else {
            steps_at_once + 1
        };
        ensure!(
            steps_at_once < MAX_STEPS_AT_ONCE,
            "the simulation is stuck at one moment"
        );
        world.now = world.now.max(next);
        if let Some(event) = lives.next_if(|_| life_at.is_some_and(|at| at <= world.now)) {
            world.kill(event.host);
            if let Some(part) = game
                .part_after(event)
                .filter(|_| event.what == Life::Restart)
            {
                world.players[event.host] = Some(Player::new(part, world.now)?);
                world.serve(event.host);
            }
        } else if !world.step() && world.now >= look_at {
            let Some(zero) = world.zero else {
                outcome.figures.failure =
                    Some(not_joined(trial, world.joining.iter().map(NodeId::index)));
                return Ok(Some(outcome));
            };
            let drain = world.meter.drain(world.network.longest_transit());
            look_at = zero + trial.duration + drain.min(MAX_DRAIN);
            if world.now >= look_at {
                if drain > MAX_DRAIN {
                    give_up_draining(&mut outcome.figures);
                }
                (0..trial.hosts.len()).for_each(|host| world.kill(host));
                world.meter.finish(&mut outcome);
                let (ledger, links) = world.network.close();
                outcome.account(ledger, links);
                return Ok(Some(outcome));
            }
        }
    }
    Ok(None)
}

/// As a host's kernel would send it.
fn udp(from: SocketAddr, to: SocketAddr, ttl: u8, payload: Vec<u8>) -> Datagram<Vec<u8>> {
    let flow = Flow {
        source: from.ip(),
        destination: to.ip(),
        protocol: UDP,
        source_port: from.port(),
        destination_port: to.port(),
    };
    Datagram {
        header: Header {
            flow,
            ttl,
            ecn: Ecn::NotCapable,
        },
        size: Size::single((payload.len() + HEADERS) as u32),
        payload,
    }
}

struct World<'a, W> {
    game: &'a Game,
    now: Time,
    zero: Option<Time>,
    network: Network<Vec<u8>>,
    players: Vec<Option<Player>>,
    alarms: Timetable<Host>,
    alarm_of: Vec<Option<Time>>,
    joining: NodeSet,
    meter: Meter<'a>,
    watch: W,
}

impl<W: FnMut(Host, &Record)> World<'_, W> {
    fn start(&mut self) {
        self.zero = Some(self.now);
        self.network.start(self.now);
        for host in self.game.shared().members.iter().map(NodeId::index) {
            self.players[host]
                .iter_mut()
                .for_each(|player| player.start_at(self.now));
            self.serve(host);
        }
    }

    fn kill(&mut self, host: Host) {
        self.players[host].iter_mut().for_each(Player::finish);
        self.serve(host);
        (self.players[host], self.alarm_of[host]) = (None, None);
    }

    /// Delivers one packet or rings one alarm, if any is due.
    fn step(&mut self) -> bool {
        self.network.advance(self.now);
        if let Some((_, packet)) = self.network.take_arrival(self.now) {
            // The receiver's kernel would drop a corrupted packet for its checksum.
            let host = packet.receiver();
            if let Some(player) = self.players[host]
                .as_mut()
                .filter(|_| packet.corruption.is_none())
            {
                let from = address::game(packet.sender());
                player.handle_datagram(self.now, from, &packet.datagram.payload);
                self.serve(host);
            }
        } else if let Some((due, host)) = self.alarms.take(self.now) {
            if let Some(player) = self.alarm_of[host]
                .take_if(|set| *set == due)
                .and(self.players[host].as_mut())
            {
                player.handle_timeout(self.now);
                self.serve(host);
            }
        } else {
            return false;
        }
        true
    }

    /// Takes a player's datagrams, records and next deadline.
    fn serve(&mut self, host: Host) {
        let Some(player) = &mut self.players[host] else {
            return;
        };
        while let Some(transmit) = player.poll_transmit() {
            let ttl = self.network.layout().ttl();
            let datagram = udp(address::game(host), transmit.to, ttl, transmit.datagram);
            match address::destination(transmit.to.ip(), self.network.layout()) {
                Destination::Node(to) => self.network.send(self.now, host, to, datagram),
                Destination::Everyone => self.network.broadcast(self.now, host, &datagram, false),
                Destination::Nobody => self.network.send(self.now, host, NOBODY, datagram),
            }
        }
        while let Some(record) = player.poll_record() {
            if record == Record::Ready {
                self.joining.remove(NodeId(host as u8));
                self.zero.into_iter().for_each(|zero| player.start_at(zero));
            }
            (self.watch)(host, &record);
            self.meter.record(host, record);
        }
        if let Some(deadline) = player
            .next_deadline()
            .filter(|&deadline| self.alarm_of[host].is_none_or(|set| deadline < set))
        {
            self.alarm_of[host] = Some(deadline);
            self.alarms.add(deadline, host);
        }
    }
}
