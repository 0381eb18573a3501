use std::net::SocketAddr;

use rand::rngs::{ChaCha8Rng, SysRng};
use rand::{RngExt, SeedableRng, TryRng};
use smallvec::SmallVec;

use crate::auth::{Ends, Guard};
use crate::lobby::Membership;
use crate::policy::{self, Context, Outbox, Outgoing, Policy};
use crate::window::SeqWindow;
use crate::wire::{self, Frame, Malformed, Routed, Seq};
use crate::{
    Config, Entry, Event, MAX_RELAYS, Machine, Message, Mode, NodeId, NodeSet, Path, PeerStats,
    PerNode, Pose, Security, Stats, Tally, Time, Transmit,
};

/// The longest message, in bytes. With headers it fits the smallest IPv6 MTU.
pub const MAX_MESSAGE: usize = 1150;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The message is longer than [`MAX_MESSAGE`].
    #[error("a message of {0} bytes is over the limit of {MAX_MESSAGE}")]
    TooLong(usize),
    /// This node has not been admitted yet, or has left.
    #[error("this node is not in a game")]
    NotInGame,
    /// The settings cannot be used.
    #[error("bad settings: {0}")]
    Config(&'static str),
    /// Nobody answered.
    #[error("nobody answered: check the address, and that both sides have the same key")]
    NoAnswer,
    /// The game would not have this node.
    #[error("the game is full or plays another mode")]
    Refused,
    /// The operating system refused.
    #[error("could not {0}")]
    Io(&'static str, #[source] std::io::Error),
}

pub(crate) fn check_length(payload: &[u8]) -> Result<(), Error> {
    if payload.len() > MAX_MESSAGE {
        Err(Error::TooLong(payload.len()))
    } else {
        Ok(())
    }
}

/// One node's protocol, with no I/O and no clock of its own. Drive it through [`Machine`], and after each call take
/// what [`Machine::poll_transmit`] and [`Endpoint::poll_event`] hold.
pub struct Endpoint {
    membership: Membership,
    guard: Option<Guard>,
    policy: Box<dyn Policy>,
    started: bool,
    bare: bool,
    outbox: Outbox,
    rng: ChaCha8Rng,
    now: Time,
    next_seq: Seq,
    delivered: PerNode<SeqWindow>,
}

impl Endpoint {
    /// A node that enters a game as `entry` says.
    pub fn new(config: Config, entry: Entry, now: Time) -> Result<Self, Error> {
        let seed = SysRng
            .try_next_u64()
            .map_err(|cause| Error::Io("get random bytes", std::io::Error::other(cause)))?;
        Self::seeded(&config, entry, now, seed, policy::for_mode(&config))
    }

    /// A node that repeats exactly, routed by any policy. With a key, never use one seed twice: recorded datagrams
    /// would be valid again.
    pub fn seeded(
        config: &Config,
        entry: Entry,
        now: Time,
        seed: u64,
        policy: Box<dyn Policy>,
    ) -> Result<Self, Error> {
        if let Some(fault) = config.fault() {
            return Err(Error::Config(fault));
        }
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut endpoint = Self {
            membership: Membership::new(config, entry, rng.random(), now),
            guard: if let Security::Key(key) = &config.security {
                Some(Guard::new(key))
            } else {
                None
            },
            policy,
            started: false,
            bare: config.mode == Mode::P2p,
            outbox: Outbox::default(),
            rng,
            now,
            // So that a node which starts again does not use the numbers of its last life.
            next_seq: Seq::new(crate::derive_seed(seed, "numbers", 0) as u16),
            delivered: PerNode::default(),
        };
        endpoint.follow_membership();
        Ok(endpoint)
    }

    /// This node's number, once admitted.
    pub fn id(&self) -> Option<NodeId> {
        self.membership.me
    }

    /// The other members.
    pub fn peers(&self) -> NodeSet {
        self.membership.peers()
    }

    /// Begins measuring links, under [`Config::hold_start`].
    pub fn start(&mut self, now: Time) {
        (self.now, self.membership.playing) = (now, true);
        self.follow_membership();
    }

    /// Sends a message to every other player.
    pub fn send(&mut self, now: Time, payload: &[u8]) -> Result<(), Error> {
        check_length(payload)?;
        let seq = self.next_seq;
        (self.now, self.next_seq) = (now, seq.plus(1));
        self.with_policy(|policy, cx| policy.send(cx, seq, payload))
            .ok_or(Error::NotInGame)
    }

    /// Gives the state that this node replicates whenever it is ANGEL's root.
    pub fn set_state(&mut self, state: &[u8]) -> Result<(), Error> {
        check_length(state)?;
        self.policy.set_state(state);
        Ok(())
    }

    /// Says where a character stands, this node's own or another's. The server modes decide by it.
    pub fn set_pose(&mut self, player: NodeId, pose: Pose) {
        self.policy.set_pose(player, pose);
    }

    /// Tells the others that this node is going. Drive it until it has no deadline for the news to be confirmed.
    pub fn leave(&mut self, now: Time) {
        self.membership.leave(now);
    }

    /// The next thing that happened. At most 65,536 wait; later ones are counted in [`crate::Rejected::unread`].
    pub fn poll_event(&mut self) -> Option<Event> {
        self.outbox.events.pop_front()
    }

    /// Links, routes and counters.
    pub fn stats(&self) -> Stats {
        let peer = |id| PeerStats {
            id,
            link: self.policy.link(id),
            route: self.policy.route(id),
        };
        Stats {
            peers: self.peers().iter().map(peer).collect(),
            masters: self.policy.masters(),
            traffic: self.outbox.traffic,
            rejected: self.outbox.rejected,
        }
    }

    fn with_policy<T>(
        &mut self,
        call: impl FnOnce(&mut dyn Policy, &mut Context) -> T,
    ) -> Option<T> {
        let me = self.membership.me.filter(|_| !self.membership.has_left())?;
        let mut cx = Context::new(
            self.now,
            me,
            self.membership.peers(),
            &mut self.rng,
            &mut self.outbox,
        );
        Some(call(self.policy.as_mut(), &mut cx))
    }

    fn follow_membership(&mut self) {
        while let Some(event) = self.membership.events.pop_front() {
            if let Event::Joined(member) | Event::Left(member) = event {
                self.delivered
                    .get_mut(member)
                    .into_iter()
                    .for_each(SeqWindow::restart);
                self.with_policy(|policy, cx| policy.on_member_change(cx, member));
            }
            self.outbox.emit(event);
        }
        if self.membership.playing && !self.started {
            self.started = self.with_policy(|policy, cx| policy.start(cx)).is_some();
        }
    }

    fn receive(&mut self, sender: SocketAddr, mut datagram: &[u8]) -> Result<(), Malformed> {
        let member = self
            .membership
            .roster
            .at(sender)
            .filter(|member| !member.left)
            .copied();
        let member = member
            .filter(|member| Some(member.id) != self.membership.me && !wire::is_lobby(datagram));
        let rejected = &mut self.outbox.rejected;
        if member.is_none() && !wire::is_lobby(datagram) {
            rejected.foreign += 1;
            return Ok(());
        }
        if let Some(guard) = &mut self.guard {
            let ends = member.map(|member| Ends {
                sender: member.token,
                receiver: self.membership.token,
            });
            let Some((frame, counter)) = guard.open(ends.unwrap_or_default(), datagram) else {
                rejected.forged += 1;
                return Ok(());
            };
            if member.is_some_and(|member| !guard.is_fresh(member.id, member.token, counter)) {
                rejected.replayed += 1;
                return Ok(());
            }
            datagram = frame;
        }
        let (note, frames) = wire::split_note(datagram)?;
        let Some(member) = member else {
            let Frame::Lobby(body) = Frame::decode(frames, self.bare)? else {
                return Err(Malformed);
            };
            self.membership
                .on_message(self.now, sender, wire::unpack(body)?);
            self.follow_membership();
            return Ok(());
        };

        for frame in wire::unbundle(frames)? {
            self.receive_from_member(member.id, Frame::decode(frame, self.bare)?)?;
        }
        let noted = note
            .and_then(|note| self.with_policy(|policy, cx| policy.on_note(cx, member.id, note)));
        noted.unwrap_or(Ok(()))
    }

    fn receive_from_member(&mut self, sender: NodeId, frame: Frame) -> Result<(), Malformed> {
        let direct = |payload: &[u8]| Message {
            from: sender,
            via: Path::new(),
            repaired: false,
            payload: payload.into(),
        };
        let fresh = match frame {
            Frame::Bare(payload) => {
                self.outbox.emit(Event::Message(direct(payload)));
                true
            }
            Frame::Message(message) => self.relay_and_deliver(sender, message),
            Frame::Upload { seq, payload, .. } => self.deliver(seq, direct(payload)),
            Frame::Snapshot(snapshot) => {
                let fresh = self.is_new(sender, snapshot.seq);
                for (from, update) in snapshot.entries().flatten().filter(|_| fresh) {
                    self.outbox.emit(Event::Message(Message {
                        from,
                        via: [sender][..].into(),
                        ..direct(update)
                    }));
                }
                fresh
            }
            Frame::Probe(serial) => self
                .with_policy(|_, cx| cx.send(sender, Frame::Echo(serial)))
                .is_some(),
            Frame::Lobby(_) => return Err(Malformed),
            _ => true,
        };
        let handled = self.with_policy(|policy, cx| policy.on_frame(cx, sender, frame, fresh));
        handled.unwrap_or(Ok(()))
    }

    fn relay_and_deliver(&mut self, sender: NodeId, message: Routed) -> bool {
        let from = message.source(sender);
        if !self.peers().contains(from) {
            self.outbox.rejected.foreign += 1;
            return false;
        }
        let trail: SmallVec<[u8; 16]> = message.trail.iter().copied().chain([sender.0]).collect();
        let delivery = Message {
            from,
            via: trail[1..].iter().map(|&relay| NodeId(relay)).collect(),
            repaired: message.repair,
            payload: message.payload.into(),
        };
        let fresh = self.deliver(message.seq, delivery);

        // A copy has done its job if the first came through.
        let goes_on = trail.len() <= MAX_RELAYS && (fresh || !message.repair);
        for (next, onward) in message.onward.next_hops().filter(|_| goes_on) {
            self.with_policy(|_, cx| {
                cx.send(
                    next,
                    Frame::Message(Routed {
                        trail: &trail,
                        onward,
                        ..message
                    }),
                )
            });
        }
        fresh
    }

    fn is_new(&mut self, source: NodeId, seq: Seq) -> bool {
        let fresh = self
            .delivered
            .slot(source)
            .get_or_insert_default()
            .accept(self.now, seq);
        self.outbox.rejected.duplicate += u64::from(!fresh);
        fresh
    }

    fn deliver(&mut self, seq: Seq, message: Message) -> bool {
        let fresh = self.is_new(message.from, seq);
        if fresh {
            self.outbox.emit(Event::Message(message));
        }
        fresh
    }
}

impl Machine for Endpoint {
    fn handle_datagram(&mut self, now: Time, from: SocketAddr, datagram: &[u8]) {
        self.now = now;
        if self.receive(from, datagram).is_err() {
            self.outbox.rejected.malformed += 1;
        }
    }

    fn handle_timeout(&mut self, now: Time) {
        self.now = now;
        self.outbox.on_timeout(now);
        self.membership.on_timeout(now);
        self.follow_membership();
        if self.started
            && self
                .policy
                .next_deadline()
                .is_some_and(|deadline| deadline <= now)
        {
            self.with_policy(|policy, cx| policy.on_timeout(cx));
        }
    }

    fn poll_transmit(&mut self) -> Option<Transmit> {
        if let Some((to, message)) = self.membership.outgoing.pop_front() {
            let mut datagram = Frame::Lobby(&wire::pack(&message)).encode();
            self.outbox.traffic.lobby += Tally::of(1, datagram.len());
            if let Some(guard) = &mut self.guard {
                guard.seal(None, Ends::default(), &mut datagram);
            }
            return Some(Transmit { to, datagram });
        }
        loop {
            let Outgoing {
                to: peer,
                frame: mut datagram,
            } = self.outbox.pop()?;
            let Some((Some(to), token)) = self
                .membership
                .roster
                .get(peer)
                .map(|member| (member.address, member.token))
            else {
                continue;
            };
            if let Some(note) = self.policy.note_for(self.now, peer, &datagram) {
                self.outbox.traffic.probes.bytes += 1 + note.len() as u64;
                datagram = wire::with_note(&note, &datagram);
            }
            if let Some(guard) = &mut self.guard {
                guard.seal(
                    Some(peer),
                    Ends {
                        sender: self.membership.token,
                        receiver: token,
                    },
                    &mut datagram,
                );
            }
            return Some(Transmit { to, datagram });
        }
    }

    fn next_deadline(&self) -> Option<Time> {
        let active = self.started && self.membership.me.is_some() && !self.membership.has_left();
        let deadline = Time::earliest([
            self.membership.next_deadline(),
            self.outbox.next_deadline(),
            self.policy.next_deadline().filter(|_| active),
        ]);
        // What a datagram has just made due is due now, not overdue.
        deadline.map(|deadline| deadline.max(self.now))
    }
}
