//! The sample game's players in virtual time.

use anyhow::Result;
use laglab_node::{Machine, NodeId, NodeSet, Time};

use super::{SimNetwork, UdpDatagram, send};
use crate::address::GAME_PORT;
use crate::game::player::{Player, Record};
use crate::meter::Meter;
use crate::network::{Host, Packet, Timetable};
use crate::outcome::Outcome;
use crate::trial::{Contacts, Game, Life, LifeEvent, Trial};

pub struct Players<'a, W> {
    game: &'a Game,
    zero: Option<Time>,
    /// By host.
    players: Vec<Option<Player>>,
    alarms: Timetable<Host>,
    alarm_of: Vec<Option<Time>>,
    joining: NodeSet,
    pub meter: Meter<'a>,
    watch: W,
}

impl<'a, W: FnMut(Host, &Record)> Players<'a, W> {
    /// They begin to join at the clock's origin.
    pub fn join(
        trial: &'a Trial,
        game: &'a Game,
        watch: W,
        network: &mut SimNetwork,
    ) -> Result<Self> {
        let mut players = Self {
            game,
            zero: None,
            players: trial.hosts.iter().map(|_| None).collect(),
            alarms: Timetable::default(),
            alarm_of: vec![None; trial.hosts.len()],
            joining: game.shared().members,
            meter: Meter::new(trial, game),
            watch,
        };

        for (id, part) in game.parts.iter() {
            players.players[id.index()] = Some(Player::new(part.clone(), Time::ZERO)?);
            players.serve(Time::ZERO, id.index(), network);
        }
        Ok(players)
    }

    pub fn joining(&self) -> impl Iterator<Item = Host> {
        self.joining.iter().map(NodeId::index)
    }

    pub fn start(&mut self, zero: Time, network: &mut SimNetwork) {
        self.zero = Some(zero);
        for host in self.game.shared().members.iter().map(NodeId::index) {
            self.with_player(zero, host, network, |player| player.start_at(zero));
        }
    }

    pub fn undergo(
        &mut self,
        now: Time,
        event: &LifeEvent,
        network: &mut SimNetwork,
    ) -> Result<()> {
        let host = event.host;
        match event.what {
            Life::Pause => self.with_player(now, host, network, Player::pause),
            Life::Resume => self.with_player(now, host, network, |player| player.resume(now)),
            Life::Kill | Life::Crash => self.kill(now, host, network),
            Life::Restart => {
                self.kill(now, host, network);
                let contacts = Contacts {
                    layout: network.layout(),
                    addresses: network.addresses(),
                };
                if let Some(part) = self.game.part_after(event, contacts) {
                    self.players[host] = Some(Player::new(part, now)?);
                    // The host is back on the network before its player speaks.
                    network.advance(now);
                    self.serve(now, host, network);
                }
            }
        }
        Ok(())
    }

    fn kill(&mut self, now: Time, host: Host, network: &mut SimNetwork) {
        self.with_player(now, host, network, Player::finish);
        self.players[host] = None;
        self.alarm_of[host] = None;
    }

    pub fn receive(&mut self, now: Time, packet: &Packet<Vec<u8>>, network: &mut SimNetwork) {
        // The receiver's kernel would drop a corrupted packet for its checksum.
        let datagram = &packet.datagram;
        if packet.corruption.is_none() && datagram.header.flow.destination_port == GAME_PORT {
            let from = datagram.header.flow.sender();
            self.with_player(now, packet.receiver(), network, |player| {
                player.handle_datagram(now, from, &datagram.payload);
            });
        }
    }

    pub fn next_alarm(&self) -> Option<Time> {
        self.alarms.next_time()
    }

    /// Says whether one was due.
    pub fn ring_alarm(&mut self, now: Time, network: &mut SimNetwork) -> bool {
        let Some((due, host)) = self.alarms.take(now) else {
            return false;
        };

        if self.alarm_of[host].take_if(|set| *set == due).is_some() {
            self.with_player(now, host, network, |player| player.handle_timeout(now));
        }
        true
    }

    pub fn finish(mut self, now: Time, network: &mut SimNetwork, outcome: &mut Outcome) {
        for host in 0..self.players.len() {
            self.kill(now, host, network);
        }
        self.meter.finish(outcome);
    }

    fn with_player(
        &mut self,
        now: Time,
        host: Host,
        network: &mut SimNetwork,
        act: impl FnOnce(&mut Player),
    ) {
        if let Some(player) = &mut self.players[host] {
            act(player);
            self.serve(now, host, network);
        }
    }

    /// Takes a player's datagrams, records and next deadline.
    fn serve(&mut self, now: Time, host: Host, network: &mut SimNetwork) {
        let Some(player) = &mut self.players[host] else {
            return;
        };

        while let Some(transmit) = player.poll_transmit() {
            let datagram = UdpDatagram {
                from: host,
                from_port: GAME_PORT,
                to: transmit.to,
                length: transmit.datagram.len(),
                payload: transmit.datagram,
            };
            send(network, now, datagram);
        }

        while let Some(record) = player.poll_record() {
            if record == Record::Ready {
                self.joining.remove(NodeId(host as u8));
                if let Some(zero) = self.zero {
                    player.start_at(zero);
                }
            }
            (self.watch)(host, &record);
            self.meter.record(host, record);
        }

        if let Some(deadline) = player.next_deadline()
            && self.alarm_of[host].is_none_or(|set| deadline < set)
        {
            self.alarm_of[host] = Some(deadline);
            self.alarms.add(deadline, host);
        }
    }
}
