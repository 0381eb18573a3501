//! Gets a datagram from one member to another, sealed, wherever the two are.
//!
//! A member is reached directly if any address works, and otherwise through other members. The routing policy above
//! sees neither NATs nor changes of address, though its probes go only directly, so that it knows the true links.

mod hello;
mod peer;
mod ports;
mod punch;
mod receive;
mod relay;
mod socket;
mod upkeep;
mod watch;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rustc_hash::FxHashMap;

use self::peer::{Peer, Standing};
use self::ports::OwnPorts;
use self::punch::Round;
pub use self::receive::Opened;
use self::socket::SocketEnd;
use crate::lobby::Lobby;
use crate::roster::Member;
use crate::security::{Channel, Keys, Pairing};
use crate::way::Way;
use crate::wire::Purpose;
use crate::{
    Config, Departure, Event, MemberInfo, NodeId, NodeSet, Path, PerNode, Reach, Time, Traffic,
    derive_seed,
};

pub struct Transport {
    pub socket: SocketEnd,
    pub events: VecDeque<Event>,
    /// What it has sent on its own account.
    pub traffic: Traffic,
    /// The members that the game counts as players.
    pub present: NodeSet,
    /// Those to whom a direct path has just been made in place of a relayed one.
    pub newly_direct: NodeSet,

    me: Option<NodeId>,
    token: u64,
    keys: Option<Keys>,
    /// Without one, paths are taken to be direct and are never checked.
    timeout: Option<Duration>,
    local_addresses: Vec<SocketAddr>,
    has_left: bool,

    peers: PerNode<Peer>,
    by_address: FxHashMap<SocketAddr, NodeId>,
    direct: NodeSet,
    /// The member that admitted this node, and so is known to be reachable.
    contact: Option<NodeId>,
    /// The member that is first told of a new address, and first tried as a relay: the contact, while that is there.
    anchor: Option<NodeId>,

    ports: OwnPorts,
    round: Option<Round>,
    envelopes_sent: u64,
    wake_at: Option<Time>,
    rng: ChaCha8Rng,
}

impl Transport {
    pub fn new(config: &Config, keys: Option<Keys>, token: u64) -> Self {
        Self {
            socket: SocketEnd::default(),
            events: VecDeque::new(),
            traffic: Traffic::default(),
            present: NodeSet::default(),
            newly_direct: NodeSet::default(),
            me: None,
            token,
            keys,
            timeout: config.timeout,
            local_addresses: config.local_addresses.clone(),
            has_left: false,
            peers: PerNode::default(),
            by_address: FxHashMap::default(),
            direct: NodeSet::default(),
            contact: None,
            anchor: None,
            ports: OwnPorts::default(),
            round: None,
            envelopes_sent: 0,
            wake_at: None,
            rng: ChaCha8Rng::seed_from_u64(derive_seed(token, "helpers", 0)),
        }
    }

    pub fn on_admitted(&mut self, me: NodeId) {
        self.me = Some(me);
    }

    /// This node must ask for another number, and will get to know everyone anew.
    pub fn start_over(&mut self) {
        for id in self.peers.select(|_| true) {
            self.depart(id, Departure::Replaced);
        }
        self.peers = PerNode::default();
        self.by_address.clear();
        self.me = None;
        self.contact = None;
    }

    pub fn leave(&mut self) {
        self.has_left = true;
        self.wake_at = None;
    }

    /// Takes a new entry of the roster. `is_timed_out` is the view of the member who passed it on.
    pub fn on_entry(&mut self, now: Time, entry: Member, is_timed_out: bool) {
        let id = entry.id;
        if entry.left
            && self
                .peers
                .get(id)
                .is_some_and(|peer| peer.entry.token == entry.token)
        {
            // Its path is kept, since it waits to hear that the news has come.
            return self.depart(id, Departure::Quit);
        }
        self.depart(id, Departure::Replaced);

        let pairing = |peer_key| Pairing {
            own_token: self.token,
            peer_token: entry.token,
            peer_key,
        };
        let channel = match (&self.keys, entry.key) {
            (Some(_), Some(key)) => Some(Channel::new(pairing(key))),
            (Some(_), None) => {
                self.peers.remove(id);
                return;
            }
            (None, _) => None,
        };
        self.peers.insert(id, Peer::new(now, entry, channel));
        self.by_address.retain(|_, holder| *holder != id);
        if let Some(address) = entry
            .address
            .filter(|&it| !entry.left || self.member_at(it).is_none())
        {
            self.set_address(id, address);
        }

        if entry.left {
            self.depart(id, Departure::Quit);
        } else if is_timed_out {
            self.depart(id, Departure::TimedOut);
        } else if self.timeout.is_none() && self.keys.is_none() {
            self.arrive(now, id);
        }
        self.wake_for(id);
    }

    /// A member's roster has come from `address`, which is therefore a better one than any that others have for it.
    pub fn on_roster_from(&mut self, id: NodeId, address: SocketAddr) {
        let Some(peer) = self.peers.get(id) else {
            return;
        };
        self.contact.get_or_insert(id);
        if peer.heard_directly_at.is_none() {
            self.set_address(id, address);
        }
    }

    fn set_address(&mut self, id: NodeId, address: SocketAddr) {
        let Some(peer) = self.peers.get_mut(id) else {
            return;
        };
        if let Some(old) = peer.address.replace(address)
            && self.by_address.get(&old) == Some(&id)
        {
            self.by_address.remove(&old);
        }
        self.by_address.insert(address, id);
    }

    fn set_reach(&mut self, now: Time, id: NodeId, reach: Reach) {
        let Some(peer) = self
            .peers
            .get_mut(id)
            .filter(|peer| peer.standing != Standing::Left)
        else {
            return;
        };
        if reach == Reach::Direct && peer.last_relays.is_some() {
            self.newly_direct.insert(id);
        }
        peer.set_reach(now, reach);

        self.direct = if peer.is_direct() {
            self.direct.with(id)
        } else {
            self.direct.without(id)
        };
        if peer.reach != Reach::Unreachable && self.timeout.is_some() {
            self.report_reach(id);
        }
        self.choose_anchor();
        self.wake_for(id);
    }

    fn choose_anchor(&mut self) {
        let contact = self
            .contact
            .filter(|&contact| self.direct.contains(contact));
        self.anchor = contact.or(self.direct.iter().next());
        if let Some(anchor) = self.anchor {
            self.wake_for(anchor);
        }
    }

    pub fn timed_out(&self) -> NodeSet {
        self.peers
            .select(|peer| peer.standing == Standing::TimedOut)
    }

    pub fn member(&self, id: NodeId) -> Option<MemberInfo> {
        let peer = self
            .peers
            .get(id)
            .filter(|peer| peer.standing != Standing::Left)?;
        Some(MemberInfo {
            public_key: peer.entry.key,
            address: peer.address,
            reach: if self.timeout.is_some() {
                peer.reach.clone()
            } else {
                Reach::Direct
            },
        })
    }

    /// Game messages are crossing the path to this member, so it is watched closely.
    pub fn on_use(&mut self, now: Time, id: NodeId) {
        if self.timeout.is_some() && self.peers.get_mut(id).is_some_and(|peer| peer.on_use(now)) {
            self.wake_for(id);
        }
    }

    /// The relays that frames for a member must take. While its path is being looked for, they are a guess.
    pub fn relays_to(&self, id: NodeId) -> Option<Path> {
        self.timeout?;
        let peer = self.peers.get(id)?;
        match &peer.reach {
            Reach::Direct => None,
            Reach::Relayed(relays) => Some(relays.clone()),
            Reach::Unreachable => {
                let anchor = self
                    .anchor
                    .filter(|_| self.contact != Some(id) || peer.last_relays.is_some());
                anchor.map(|anchor| [anchor][..].into())
            }
        }
    }

    fn way_to(&self, id: NodeId) -> Option<Way> {
        match self.relays_to(id) {
            Some(relays) => Some(Way::through(id, relays)),
            None => self.peers.get(id)?.address.map(Way::Direct),
        }
    }

    /// What only that member can read. There is nothing before the handshake.
    pub fn seal(&mut self, id: NodeId, frames: Vec<u8>) -> Option<Vec<u8>> {
        match &mut self.peers.get_mut(id)?.channel {
            Some(channel) => channel.seal(self.me?, &frames),
            None => Some(frames),
        }
    }

    pub fn send_directly(&mut self, id: NodeId, frames: Vec<u8>) {
        let address = self.peers.get(id).and_then(|peer| peer.address);
        if let Some((address, datagram)) = address.zip(self.seal(id, frames)) {
            self.socket.push(address, datagram);
        }
    }

    pub fn send_through(&mut self, now: Time, id: NodeId, relays: Path, frames: Vec<u8>) {
        let size = frames.len();
        if let Some(datagram) = self.seal(id, frames) {
            self.traffic.game.bytes += (datagram.len() - size) as u64;
            self.send_by(now, &Way::through(id, relays), Purpose::Fallback, datagram);
        }
    }

    /// A member without a known path gets it both directly and through the anchor.
    pub fn send_lobby_to_member(&mut self, now: Time, id: NodeId, message: &Lobby) {
        let Some(peer) = self.peers.get(id) else {
            return;
        };
        let direct = peer
            .address
            .filter(|_| self.timeout.is_none() || !matches!(peer.reach, Reach::Relayed(_)));
        let relayed = self.relays_to(id).map(|relays| Way::through(id, relays));

        for way in direct.map(Way::Direct).into_iter().chain(relayed) {
            self.send_lobby(now, &way, message);
        }
    }
}
