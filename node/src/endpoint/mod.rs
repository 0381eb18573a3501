//! One node: its membership, its transport and its routing policy, joined up.

mod receive;

use std::io;
use std::net::SocketAddr;

use rand::rngs::{ChaCha8Rng, SysRng};
use rand::{RngExt, SeedableRng, TryRng};

use crate::lobby::{Change, Membership, Recipient};
use crate::policy::{self, Context, Detour, Outbox, Outgoing, Policy};
use crate::security::Keys;
use crate::transport::Transport;
use crate::way::Way;
use crate::window::SeqWindow;
use crate::wire::{self, Frame, Purpose, Seq};
use crate::{
    Config, Entry, Error, Event, Identity, MAX_MESSAGE, Machine, MemberInfo, Mode, NodeId, NodeSet,
    PeerStats, PerNode, Pose, PublicKey, Security, Stats, Tally, Time, Transmit, derive_seed,
};

/// One node's protocol, with no I/O and no clock of its own. Drive it through [`Machine`], and after each call take
/// what [`Machine::poll_transmit`] and [`Endpoint::poll_event`] hold.
pub struct Endpoint {
    membership: Membership,
    transport: Transport,
    policy: Box<dyn Policy>,
    started: bool,
    bare: bool,
    longest_message: usize,
    outbox: Outbox,
    rng: ChaCha8Rng,
    now: Time,

    /// Messages for all have one run of numbers, and those for each member another.
    next_seq: Seq,
    next_private_seq: PerNode<Seq>,
    delivered: PerNode<SeqWindow>,
    privately_delivered: PerNode<SeqWindow>,
}

impl Endpoint {
    /// A node that enters a game as `entry` says.
    pub fn new(mut config: Config, entry: Entry, now: Time) -> Result<Self, Error> {
        let seed = SysRng.try_next_u64().map_err(Error::without_randomness)?;
        if config.identity.is_none() {
            config.identity = Some(Identity::generate()?);
        }
        Self::seeded(&config, entry, now, seed, policy::for_mode(&config))
    }

    /// A node that repeats exactly, routed by any policy. With a key, never use one seed twice, and set
    /// [`Config::identity`]: one that comes from the seed is only as secret as that.
    pub fn seeded(
        config: &Config,
        mut entry: Entry,
        now: Time,
        seed: u64,
        policy: Box<dyn Policy>,
    ) -> Result<Self, Error> {
        if let Some(fault) = config.fault() {
            return Err(Error::Config(fault));
        }
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let token = rng.random();

        let keys = match &config.security {
            Security::Key(key) => {
                let from_seed = || {
                    Identity::from_bytes(blake3::derive_key(
                        "laglab-node identity 1",
                        &seed.to_le_bytes(),
                    ))
                };
                Some(Keys::new(
                    key,
                    config.identity.clone().unwrap_or_else(from_seed),
                    token,
                ))
            }
            Security::Unauthenticated => None,
        };
        let public_key = keys.as_ref().map(|keys| keys.identity.public_key());
        let mut transport = Transport::new(config, keys, token);
        if let Entry::Join(contacts) | Entry::Search(contacts) = &mut entry {
            for contact in contacts.iter_mut() {
                *contact = transport.socket.plain(*contact);
            }
        }

        let mut endpoint = Self {
            membership: Membership::new(config, entry, token, public_key, now),
            transport,
            policy,
            started: false,
            bare: config.mode == Mode::P2p,
            longest_message: config.longest_message,
            outbox: Outbox::default(),
            rng,
            now,
            // So that a node which starts again does not use the numbers of its last life.
            next_seq: Seq::new(derive_seed(seed, "numbers", 0) as u16),
            next_private_seq: PerNode::default(),
            delivered: PerNode::default(),
            privately_delivered: PerNode::default(),
        };
        endpoint.follow_membership();
        Ok(endpoint)
    }

    /// This node's number, once admitted.
    pub fn id(&self) -> Option<NodeId> {
        self.membership.me
    }

    /// What the others know this node by, in a game with a key.
    pub fn public_key(&self) -> Option<PublicKey> {
        self.membership.public_key
    }

    /// The other members.
    pub fn peers(&self) -> NodeSet {
        self.transport.present
    }

    /// The same, with those that have timed out or have yet to be reached.
    pub fn roster(&self) -> NodeSet {
        self.membership.peers()
    }

    /// Any member of the [`roster`](Self::roster).
    pub fn member(&self, id: NodeId) -> Option<MemberInfo> {
        self.transport.member(id)
    }

    /// Begins measuring links, under [`Config::hold_start`].
    pub fn start(&mut self, now: Time) {
        self.now = now;
        self.membership.playing = true;
        self.follow_membership();
    }

    /// Sends a message to every other player.
    pub fn send(&mut self, now: Time, payload: &[u8]) -> Result<(), Error> {
        Error::unless_within(self.longest_message, payload)?;
        self.now = now;

        let seq = self.next_seq;
        self.next_seq = seq.plus(1);
        self.with_policy(|policy, cx| policy.send(cx, seq, payload))
            .ok_or(Error::NotInGame)
    }

    /// Sends a message to these players alone. Those who relay it cannot read it, and any that have left are passed over.
    pub fn send_to(
        &mut self,
        now: Time,
        players: impl IntoIterator<Item = NodeId>,
        payload: &[u8],
    ) -> Result<(), Error> {
        Error::unless_within(self.longest_message, payload)?;
        self.now = now;
        self.own_number().ok_or(Error::NotInGame)?;

        for player in NodeSet::from_iter(players) & self.peers() {
            let next = self
                .next_private_seq
                .slot(player)
                .get_or_insert(self.next_seq);
            let seq = std::mem::replace(next, next.plus(1));
            self.outbox.traffic.baseline += Tally::of(1, payload.len());
            self.with_policy(|policy, cx| policy.send_to(cx, player, seq, payload));
        }
        Ok(())
    }

    /// Gives the state that this node replicates whenever it is ANGEL's root.
    pub fn set_state(&mut self, state: &[u8]) -> Result<(), Error> {
        Error::unless_within(MAX_MESSAGE, state)?;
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
        self.transport.leave();
    }

    /// The next thing that happened. At most 65,536 wait; later ones are counted in [`crate::Rejected::unread`].
    pub fn poll_event(&mut self) -> Option<Event> {
        self.outbox.events.pop_front()
    }

    /// Links, routes and counters.
    pub fn stats(&self) -> Stats {
        let peer = |id| {
            let chosen = Some(self.policy.route(id)).filter(|route| !route.is_empty());
            PeerStats {
                id,
                link: self.policy.link(id),
                route: chosen
                    .or_else(|| self.transport.relays_to(id))
                    .unwrap_or_default(),
            }
        };

        let mut traffic = self.outbox.traffic;
        traffic += self.transport.traffic;
        Stats {
            peers: self.peers().iter().map(peer).collect(),
            masters: self.policy.masters(),
            traffic,
            rejected: self.outbox.rejected,
        }
    }

    /// There is none before it is admitted, or after it has left.
    fn own_number(&self) -> Option<NodeId> {
        self.membership.me.filter(|_| !self.membership.has_left())
    }

    fn with_policy<T>(
        &mut self,
        call: impl FnOnce(&mut dyn Policy, &mut Context) -> T,
    ) -> Option<T> {
        let me = self.own_number()?;
        let mut cx = Context::new(
            self.now,
            me,
            self.transport.present,
            &mut self.rng,
            &mut self.outbox,
        );
        let result = call(self.policy.as_mut(), &mut cx);

        while let Some(detour) = self.outbox.detours.pop_front() {
            self.send_detour(detour);
        }
        Some(result)
    }

    fn send_detour(&mut self, Detour { relays, to, frame }: Detour) -> Option<()> {
        let sealed = self.transport.seal(to, frame)?;
        let envelope = self
            .transport
            .envelope(Purpose::Routed, &relays, to, 0, &sealed)?;
        self.outbox
            .push(self.now, relays[0], Frame::decode(&envelope, false).ok()?);
        Some(())
    }

    /// Passes the roster's changes to the transport, and the transport's to the policy and the game.
    fn follow_membership(&mut self) {
        while let Some(change) = self.membership.changes.pop_front() {
            match change {
                Change::Admitted(id) => {
                    self.transport.on_admitted(id);
                    self.outbox.emit(Event::Admitted(id));
                }
                Change::Refused => self.outbox.emit(Event::Refused),
                Change::Entry {
                    member,
                    is_timed_out,
                } => {
                    self.transport.on_entry(self.now, member, is_timed_out);
                    self.membership.timed_out.remove(member.id);
                }
                Change::StartedOver => self.transport.start_over(),
            }
            self.follow_transport();
        }
        self.follow_transport();

        if self.membership.playing && !self.started {
            self.started = self.with_policy(|policy, cx| policy.start(cx)).is_some();
        }
    }

    fn follow_transport(&mut self) {
        while let Some(event) = self.transport.events.pop_front() {
            if let Event::Joined(member) | Event::Left(member) = event {
                self.on_member_change(member);
            }
            self.outbox.emit(event);
        }
        for peer in std::mem::take(&mut self.transport.newly_direct) {
            self.with_policy(|policy, cx| policy.on_direct_path(cx, peer));
        }
    }

    fn on_member_change(&mut self, member: NodeId) {
        for windows in [&mut self.delivered, &mut self.privately_delivered] {
            if let Some(window) = windows.get_mut(member) {
                window.restart();
            }
        }
        self.membership
            .set_timed_out(self.now, self.transport.timed_out());
        self.with_policy(|policy, cx| policy.on_member_change(cx, member));
    }

    fn hand_to_transport(
        &mut self,
        Outgoing {
            is_game,
            to,
            mut frame,
        }: Outgoing,
    ) {
        if is_game {
            self.transport.on_use(self.now, to);
        }
        if let Some(relays) = self
            .transport
            .relays_to(to)
            .filter(|_| !wire::is_probe(&frame))
        {
            return self.transport.send_through(self.now, to, relays, frame);
        }

        if let Some(note) = self.policy.note_for(self.now, to, &frame) {
            self.outbox.traffic.probes.bytes += 1 + note.len() as u64;
            frame = wire::with_note(&note, &frame);
        }
        self.transport.send_directly(to, frame);
    }
}

impl Machine for Endpoint {
    fn handle_datagram(&mut self, now: Time, from: SocketAddr, datagram: &[u8]) {
        self.now = now;
        let way = Way::Direct(self.transport.socket.plain(from));
        if let Err(rejection) = self.receive(&receive::Arrival::by(way), datagram) {
            self.outbox.rejected.count(rejection);
        }
        self.follow_transport();
    }

    fn handle_timeout(&mut self, now: Time) {
        self.now = now;
        self.outbox.on_timeout(now);
        self.membership.on_timeout(now);
        self.transport.on_timeout(now);
        self.follow_membership();

        if self.started && self.policy.next_deadline().is_some_and(|due| due <= now) {
            self.with_policy(|policy, cx| policy.on_timeout(cx));
        }
    }

    fn poll_transmit(&mut self) -> Option<Transmit> {
        loop {
            // A newcomer's roster goes before the greeting that it could not use without it.
            while let Some((recipient, message)) = self.membership.outgoing.pop_front() {
                match recipient {
                    Recipient::By(way) => self.transport.send_lobby(self.now, &way, &message),
                    Recipient::Member(id) => {
                        self.transport.send_lobby_to_member(self.now, id, &message)
                    }
                }
            }
            if let Some(transmit) = self.transport.socket.pop() {
                return Some(transmit);
            }
            let outgoing = self.outbox.pop()?;
            self.hand_to_transport(outgoing);
        }
    }

    fn next_deadline(&self) -> Option<Time> {
        let is_active = self.started && self.own_number().is_some();
        let deadline = Time::earliest([
            self.membership.next_deadline(),
            self.transport.next_deadline(),
            self.outbox.next_deadline(),
            self.policy.next_deadline().filter(|_| is_active),
        ]);
        // What a datagram has just made due is due now, not overdue.
        deadline.map(|deadline| deadline.max(self.now))
    }

    fn handle_send_error(&mut self, to: SocketAddr, error: &io::Error) {
        if let Some(event) = self.transport.socket.on_send_error(to, error) {
            self.outbox.emit(event);
        }
    }
}
