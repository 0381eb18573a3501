//! Routing policies: what decides which way messages go.
//!
//! The [`Endpoint`](crate::Endpoint) does the rest for any policy. It keeps the roster, encrypts, passes NATs, answers
//! probes, passes messages on along the routes that they carry, and delivers each once.

mod adaptive;
mod angel;
mod courier;
mod outbox;
mod p2p;
mod prober;
pub mod server;

use std::time::Duration;

use rand::rngs::ChaCha8Rng;
use serde::Serialize;

pub(crate) use self::outbox::{Detour, Outbox, Outgoing};
use crate::route::Branch;
use crate::wire::{self, Frame, Malformed, Onward, Routed, Seq};
use crate::{Config, Event, LinkStats, Mode, NodeId, NodeSet, Path, Pose, Tally, Time, Tree};

/// The policy that `config` asks for.
pub fn for_mode(config: &Config) -> Box<dyn Policy> {
    match config.mode {
        Mode::P2p => Box::new(p2p::P2p),
        Mode::Angel => Box::new(angel::Angel::new(config.angel.clone())),
        Mode::Adaptive => Box::new(adaptive::Mesh::new(config.deadline)),
        Mode::Server | Mode::ServerLocation => Box::new(server::ServerMode::new(config)),
        Mode::ServerAdaptive => Box::new(adaptive::Star::new(config)),
    }
}

/// One node's share of a routing scheme. Only `send` is required.
#[allow(unused_variables)]
pub trait Policy: Send {
    /// Sends one of this node's own messages.
    fn send(&mut self, cx: &mut Context, seq: Seq, payload: &[u8]);

    /// Sends one that is for a single member. By default it takes the [`route`](Policy::route) to that member.
    fn send_to(&mut self, cx: &mut Context, to: NodeId, seq: Seq, payload: &[u8]) {
        cx.send_along(self.route(to), to, Frame::private(seq, payload));
    }

    /// A direct path to a member has been made through NATs, where there was none.
    fn on_direct_path(&mut self, cx: &mut Context, peer: NodeId) {}

    /// The game has begun, and links may be measured.
    fn start(&mut self, cx: &mut Context) {}

    /// Sees each frame from a member. `fresh` is false for a message that was delivered before.
    fn on_frame(
        &mut self,
        cx: &mut Context,
        sender: NodeId,
        frame: Frame,
        fresh: bool,
    ) -> Result<(), Malformed> {
        Ok(())
    }

    /// Does what is due.
    fn on_timeout(&mut self, cx: &mut Context) {}

    /// When `on_timeout` is next needed.
    fn next_deadline(&self) -> Option<Time> {
        None
    }

    /// A member came or went; whatever was known under its number no longer holds.
    fn on_member_change(&mut self, cx: &mut Context, member: NodeId) {}

    /// Sees each datagram as it leaves, and may put up to [`wire::MAX_NOTE`] bytes on it.
    fn note_for(&mut self, now: Time, peer: NodeId, datagram: &[u8]) -> Option<Vec<u8>> {
        None
    }

    /// Takes the note that rode on the frame last seen.
    fn on_note(&mut self, cx: &mut Context, sender: NodeId, note: &[u8]) -> Result<(), Malformed> {
        Err(Malformed)
    }

    /// Takes the game's state, to replicate.
    fn set_state(&mut self, state: &[u8]) {}

    /// Takes a character's pose.
    fn set_pose(&mut self, player: NodeId, pose: Pose) {}

    /// The direct link to `peer`, if measured.
    fn link(&self, peer: NodeId) -> Option<LinkStats> {
        None
    }

    /// The relays that this node's messages take to `peer`.
    fn route(&self, peer: NodeId) -> Path {
        Path::new()
    }

    /// The masters, the root first.
    fn masters(&self) -> Vec<NodeId> {
        Vec::new()
    }
}

/// What a policy may know and do during one call.
pub struct Context<'a> {
    /// The time on this node's clock.
    pub now: Time,
    /// This node.
    pub me: NodeId,
    /// The other members.
    pub peers: NodeSet,
    /// This node's generator.
    pub rng: &'a mut ChaCha8Rng,
    /// Whether the frame at hand came in an envelope, and so says nothing of the link to its sender.
    pub is_relayed: bool,
    outbox: &'a mut Outbox,
}

impl<'a> Context<'a> {
    pub(crate) fn new(
        now: Time,
        me: NodeId,
        peers: NodeSet,
        rng: &'a mut ChaCha8Rng,
        outbox: &'a mut Outbox,
    ) -> Self {
        Self {
            now,
            me,
            peers,
            rng,
            is_relayed: false,
            outbox,
        }
    }

    /// Sends a frame straight to a member; to anyone else, nothing is sent.
    pub fn send(&mut self, to: NodeId, frame: Frame) {
        if self.peers.contains(to) {
            self.outbox.push(self.now, to, frame);
        }
    }

    /// Sends a frame to a member through `relays`, which cannot read it.
    pub fn send_along(&mut self, relays: Path, to: NodeId, frame: Frame) {
        if relays.is_empty() || !relays.iter().all(|&relay| self.peers.contains(relay)) {
            self.send(to, frame);
        } else if self.peers.contains(to) {
            self.outbox.detours.push_back(Detour {
                relays,
                to,
                frame: frame.encode(),
            });
        }
    }

    /// From now on a game message waits this long for others to the same member, and shares a datagram with them.
    pub fn bundle_for(&mut self, wait: Duration) {
        self.outbox.bundling_wait = wait;
    }

    /// From now on no game message goes to these members.
    pub fn withhold_from(&mut self, members: NodeSet) {
        self.outbox.withheld_from = members;
    }

    /// From now on every game message to these members goes twice, relayed ones too, so that one copy may be lost.
    pub fn send_twice_to(&mut self, members: NodeSet) {
        self.outbox.sent_twice_to = members;
    }

    /// Sends one of the policy's own messages straight to a member.
    pub fn send_control(&mut self, to: NodeId, message: &impl Serialize) {
        self.send(to, Frame::Control(&wire::pack(message)));
    }

    /// Sends a message to every peer along a tree, and counts what plain P2P would have sent for it.
    pub fn multicast(&mut self, routes: &mut Routes, seq: Seq, payload: &[u8]) {
        if routes.reaching != self.peers {
            routes.reaching = self.peers;
            routes.branches = routes.tree.branches(self.peers);
        }
        for Branch { first_hop, onward } in &routes.branches {
            self.send(
                *first_hop,
                Frame::Message(Routed {
                    onward: Onward::new(onward),
                    ..Routed::direct(seq, payload)
                }),
            );
        }
        self.count_baseline(Tally::of(self.peers.len(), payload.len()));
    }

    /// Counts what the mode's baseline would have sent.
    pub fn count_baseline(&mut self, sent: Tally) {
        self.outbox.traffic.baseline += sent;
    }

    /// Tells the game something.
    pub fn emit(&mut self, event: Event) {
        self.outbox.emit(event);
    }
}

/// A source's tree, kept ready for [`Context::multicast`].
#[derive(Default)]
pub struct Routes {
    tree: Tree,

    reaching: NodeSet,
    branches: Vec<Branch>,
}

impl Routes {
    /// Routes along `tree`.
    pub fn new(tree: Tree) -> Self {
        Self {
            tree,
            ..Self::default()
        }
    }

    /// The tree.
    pub fn tree(&self) -> &Tree {
        &self.tree
    }
}
