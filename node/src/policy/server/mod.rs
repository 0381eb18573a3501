//! The client-server modes: a server relays, and some pairs of players talk directly beside it.
//!
//! A message to the server names the players that got it directly, so a hand-over neither loses nor doubles one.

mod client;
mod direct;
mod locate;
mod planner;
mod relay;
pub mod rules;
mod wishes;

use serde::{Deserialize, Serialize};

use self::client::Client;
use self::planner::Planner;
pub(super) use self::relay::Relay;
pub use self::rules::Precedence;
use super::prober::Measure;
use super::{Context, Policy};
pub use crate::config::server::{Procedure, ServerConfig, Snapshots};
use crate::wire::{self, DIRECT_HEADER, Frame, Malformed, Routed, Seq};
use crate::{Config, LinkStats, NodeId, NodeSet, Path, PerNode, Point, Pose, Tally, Time};

#[derive(Serialize, Deserialize)]
enum Control {
    Survey(Survey),
    SurveyTaken(u32),
    Plan(Plan),
    PlanTaken(u32),
    Link(direct::Talk),
}

/// A player's round trips to the server and to those it was asked to ping.
#[derive(Clone, Serialize, Deserialize)]
struct Survey {
    serial: u32,
    degree: u8,
    links: PerNode<Measure>,
}

/// What the server tells one player.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Plan {
    serial: u32,

    /// Players to talk to directly, because the way through the server is too slow.
    critical: NodeSet,
    /// Figure 7's broadcast: the players that have a degree left after the slow pairs have had theirs.
    free: NodeSet,
    map: PerNode<Location>,
}

/// Where a player is in the network, in tenths of a ms.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Location {
    position: Option<[i32; 2]>,
    to_server: u32,
}

impl Location {
    const UNITS_A_MS: f64 = 10.0;

    fn new(position_ms: Option<Point>, to_server_ms: f64) -> Self {
        let units = |ms: f64| (ms * Self::UNITS_A_MS).round();
        Self {
            position: position_ms.map(|at| [units(at.x) as i32, units(at.y) as i32]),
            to_server: units(to_server_ms) as u32,
        }
    }

    fn position_ms(self) -> Option<Point> {
        let [x, y] = self.position?.map(|it| f64::from(it) / Self::UNITS_A_MS);
        Some(Point::new(x, y))
    }

    fn to_server_ms(self) -> f64 {
        f64::from(self.to_server) / Self::UNITS_A_MS
    }
}

/// A player sends straight to those `linked`, and has the server relay to all but those `served`.
pub(super) fn send(
    cx: &mut Context,
    server: NodeId,
    linked: NodeSet,
    served: NodeSet,
    seq: Seq,
    payload: &[u8],
) {
    let direct = Frame::Message(Routed::direct(seq, payload));
    if cx.me == server {
        for player in cx.peers.iter() {
            cx.send(player, direct);
        }
        return;
    }

    let except = &Vec::from_iter(served.iter().map(|peer| peer.0));
    let upload = Frame::Upload {
        seq,
        except,
        payload,
    };
    cx.send(server, if served.is_empty() { direct } else { upload });
    for peer in linked.iter() {
        cx.send(peer, direct);
    }
    cx.count_baseline(Tally::of(1, DIRECT_HEADER + payload.len()));
}

/// A member is the server or a player by its number, which it learns only on joining.
pub(super) struct ServerMode {
    server: NodeId,
    is_server: bool,
    relay: Relay,
    planner: Planner,
    client: Client,
    poses: PerNode<Pose>,
}

impl ServerMode {
    pub fn new(config: &Config) -> Self {
        let settings = ServerConfig {
            limit: config.server.limit.or(Some(config.deadline)),
            ..config.server.clone()
        };
        Self {
            server: settings.server,
            is_server: false,
            relay: Relay::new(&settings),
            planner: Planner::new(settings.clone()),
            client: Client::new(config.mode, settings),
            poses: PerNode::default(),
        }
    }
}

impl Policy for ServerMode {
    fn send(&mut self, cx: &mut Context, seq: Seq, payload: &[u8]) {
        let linked = self.client.use_links(cx.now);
        send(cx, self.server, linked, linked, seq, payload);
    }

    fn start(&mut self, cx: &mut Context) {
        self.is_server = cx.me == self.server;
        if self.is_server {
            self.relay.start(cx)
        } else {
            self.client.start(cx)
        }
    }

    fn on_frame(
        &mut self,
        cx: &mut Context,
        sender: NodeId,
        frame: Frame,
        fresh: bool,
    ) -> Result<(), Malformed> {
        match frame {
            Frame::Control(body) if self.is_server => {
                self.planner.on_control(cx, sender, wire::unpack(body)?)
            }
            Frame::Control(body) => {
                self.client
                    .on_control(cx, sender, wire::unpack(body)?, &self.poses)
            }
            _ if self.is_server && fresh => self.relay.accept(cx, sender, frame),
            Frame::Message(_) if sender != self.server && !self.is_server => {
                self.client.on_direct(cx, sender)
            }
            Frame::Echo(serial) => self.client.on_echo(cx, sender, serial),
            _ => {}
        }
        Ok(())
    }

    fn on_timeout(&mut self, cx: &mut Context) {
        if self.is_server {
            self.relay.poll(cx, &self.poses);
            self.planner.poll(cx);
        } else {
            self.client.poll(cx, &self.poses);
        }
    }

    fn next_deadline(&self) -> Option<Time> {
        Time::earliest([
            self.relay.next_deadline(),
            self.planner.next_deadline(),
            self.client.next_deadline(),
        ])
    }

    fn on_member_change(&mut self, cx: &mut Context, member: NodeId) {
        self.poses.remove(member);
        if self.is_server {
            self.planner.forget(cx, member)
        } else {
            self.client.forget(cx, member)
        }
    }

    fn set_pose(&mut self, player: NodeId, pose: Pose) {
        self.poses.insert(player, pose);
    }

    fn link(&self, peer: NodeId) -> Option<LinkStats> {
        self.client.measured(peer).map(Measure::stats)
    }

    fn route(&self, peer: NodeId) -> Path {
        let direct = self.is_server || peer == self.server || self.client.linked().contains(peer);
        if direct {
            Path::new()
        } else {
            [self.server][..].into()
        }
    }
}
