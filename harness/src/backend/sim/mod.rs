//! Virtual time: the same players and link model, with a timetable in place of sockets and clocks.

mod players;
mod traffic;

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use laglab_node::Time;

use self::players::Players;
use self::traffic::Traffic;
use super::{JOIN_LIMIT, MAX_TRAFFIC_DRAIN, blank_outcome, give_up_draining, not_joined};
use crate::address::HEADERS;
use crate::game::player::Record;
use crate::meter::MAX_DRAIN;
use crate::network::{Datagram, Ecn, FULL_MTU, Flow, Header, Host, Network, Owner, Size, UDP};
use crate::outcome::Outcome;
use crate::trial::{LifeEvent, Trial};

/// A protocol that keeps asking to be woken at one moment has a fault.
const MAX_STEPS_AT_ONCE: u64 = 10_000_000;

/// Its packets carry the game's bytes. Those of built-in traffic have only a length.
type SimNetwork = Network<Vec<u8>>;

pub fn refusal(trial: &Trial) -> Option<&'static str> {
    let mut settings = trial.layout.settings();
    if trial.has_overlay() {
        Some("`overlay`")
    } else if !trial.programs.is_empty() {
        Some("`programs`")
    } else if trial.traffic.iter().any(|it| it.algorithm().is_some()) {
        Some("`traffic` over TCP")
    } else if settings.any(|patch| patch.mtu.is_some_and(|mtu| mtu < FULL_MTU)) {
        Some("an `mtu` under 1500")
    } else {
        None
    }
}

/// `watch` sees every record of the game as it is made.
pub fn run(
    trial: &Trial,
    cancel: &AtomicBool,
    watch: impl FnMut(Host, &Record),
) -> Result<Option<Outcome>> {
    let mut network = trial.network(Time::ZERO);
    let join = |game| Players::join(trial, game, watch, &mut network);
    let mut world = World {
        players: trial.game.as_ref().map(join).transpose()?,
        traffic: Traffic::new(trial),
        lives: &trial.lives,
        now: Time::ZERO,
        zero: None,
        network,
        cancel,
    };
    let mut outcome = blank_outcome(trial);

    world.run_until(Time::ZERO + JOIN_LIMIT, |it| it.joining().next().is_none())?;
    if world.joining().next().is_some() {
        outcome.figures.failure = Some(not_joined(trial, world.joining()));
    } else {
        world.play(trial, &mut outcome)?;
    }
    Ok((!cancel.load(Ordering::Relaxed)).then_some(outcome))
}

struct World<'a, W> {
    now: Time,
    zero: Option<Time>,
    network: SimNetwork,
    players: Option<Players<'a, W>>,
    traffic: Traffic<'a>,
    /// Those still to come.
    lives: &'a [LifeEvent],
    cancel: &'a AtomicBool,
}

impl<W: FnMut(Host, &Record)> World<'_, W> {
    fn joining(&self) -> impl Iterator<Item = Host> {
        self.players.iter().flat_map(Players::joining)
    }

    fn play(mut self, trial: &Trial, outcome: &mut Outcome) -> Result<()> {
        let zero = *self.zero.insert(self.now);
        let end = zero + trial.duration;
        self.network.start(zero);
        self.network.end_at(end);
        self.traffic.start(zero);
        if let Some(players) = &mut self.players {
            players.start(zero, &mut self.network);
        }
        self.run_until(end, |_| false)?;

        // How long the last packets need may grow while they are waited for.
        while !self.cancel.load(Ordering::Relaxed) {
            let transit = self.network.longest_transit();
            let drain = match &self.players {
                Some(players) => players.meter.drain(transit),
                None => transit.min(MAX_TRAFFIC_DRAIN),
            };
            if self.now < end + drain.min(MAX_DRAIN) {
                self.run_until(end + drain.min(MAX_DRAIN), |_| false)?;
                continue;
            }

            if drain > MAX_DRAIN {
                give_up_draining(&mut outcome.figures);
            }
            if let Some(players) = self.players {
                players.finish(self.now, &mut self.network, outcome);
            }
            let (ledger, observed) = self.network.close();
            outcome.account(trial, ledger, observed);
            break;
        }
        Ok(())
    }

    /// Does all that is due by `limit`, unless it is done or cancelled first.
    fn run_until(&mut self, limit: Time, is_done: impl Fn(&Self) -> bool) -> Result<()> {
        let mut steps_at_once = 0;

        while !is_done(self) && !self.cancel.load(Ordering::Relaxed) {
            let next = self.next_time().map_or(limit, |next| next.min(limit));
            steps_at_once = if next > self.now {
                0
            } else {
                steps_at_once + 1
            };
            ensure!(
                steps_at_once < MAX_STEPS_AT_ONCE,
                "the simulation is stuck at one moment"
            );

            self.now = self.now.max(next);
            if !self.step()? && self.now >= limit {
                break;
            }
        }
        Ok(())
    }

    fn next_life_event(&self) -> Option<Time> {
        Some(self.zero? + self.lives.first()?.at)
    }

    fn next_time(&self) -> Option<Time> {
        Time::earliest([
            self.network.next_time(),
            self.players.as_ref().and_then(Players::next_alarm),
            self.traffic.next_time(),
            self.next_life_event(),
        ])
    }

    /// Does one thing that is due, and says whether there was one.
    fn step(&mut self) -> Result<bool> {
        let now = self.now;
        if self.next_life_event().is_some_and(|at| at <= now) {
            if let Some(players) = &mut self.players {
                players.undergo(now, &self.lives[0], &mut self.network)?;
            }
            self.lives = &self.lives[1..];
            return Ok(true);
        }

        self.network.advance(now);
        if let Some((_, packet)) = self.network.take_arrival(now) {
            if let Some(players) = &mut self.players {
                players.receive(now, &packet, &mut self.network);
            }
            return Ok(true);
        }

        let players = self.players.as_mut();
        let has_rung = players.is_some_and(|it| it.ring_alarm(now, &mut self.network));
        Ok(has_rung || self.traffic.send(now, &mut self.network))
    }
}

struct UdpDatagram {
    from: Host,
    from_port: u16,
    to: SocketAddr,
    length: usize,
    payload: Vec<u8>,
}

/// As a host's kernel would.
fn send(network: &mut SimNetwork, now: Time, udp: UdpDatagram) {
    network.advance(now);
    let interface = network.preferred_interface(udp.from);

    let flow = Flow {
        source: network.addresses().v4(Owner::Interface(interface)).into(),
        destination: udp.to.ip(),
        protocol: UDP,
        source_port: udp.from_port,
        destination_port: udp.to.port(),
    };
    let datagram = Datagram {
        header: Header {
            flow,
            is_translated: false,
            ttl: network.layout().ttl(),
            ecn: Ecn::NotCapable,
        },
        size: Size::single((udp.length + HEADERS) as u32),
        payload: udp.payload,
    };

    network.send(now, interface, datagram);
}
