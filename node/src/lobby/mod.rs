//! Joining, searching and leaving.
//!
//! A newcomer knocks, gets a challenge bound to its address, and answers it; a recorded knock therefore admits nobody.
//! Rosters then spread between each node and its contacts until their digests agree.

mod knocking;
mod messages;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use self::knocking::Knocking;
pub(crate) use self::messages::{Handshake, Lobby};
use self::messages::{Knock, RosterPage};
use crate::roster::{Member, Roster};
use crate::way::{Way, in_scope_of};
use crate::{Config, Entry, MAX_PLAYERS, Mode, NodeId, NodeSet, PerNode, PublicKey, Time};

const RETRY: Duration = Duration::from_millis(100);
/// Sends of one roster to a contact that stays silent.
const SYNC_TRIES: u8 = 60;
/// Entries per datagram, without keys and with them, to stay within the smallest IPv6 MTU.
const PAGE: usize = 30;
const PAGE_WITH_KEYS: usize = 15;

pub(crate) enum Recipient {
    By(Way),
    Member(NodeId),
}

pub(crate) enum Change {
    Admitted(NodeId),
    Refused,
    /// Another member's entry is new or has changed.
    Entry {
        member: Member,
        is_timed_out: bool,
    },
    StartedOver,
}

#[derive(Default)]
struct Contact {
    digest: u64,
    tries: u8,
}

pub(crate) struct Membership {
    pub token: u64,
    pub public_key: Option<PublicKey>,
    pub me: Option<NodeId>,
    pub playing: bool,
    /// That is each node's own judgement, and no part of the roster, so a partition that heals leaves nothing to undo.
    pub timed_out: NodeSet,
    pub outgoing: VecDeque<(Recipient, Lobby)>,
    pub changes: VecDeque<Change>,

    roster: Roster,
    mode: Mode,
    wanted: Option<NodeId>,
    knocking: Option<Knocking>,
    contacts: PerNode<Contact>,
    digest: u64,
    retry_at: Option<Time>,
}

impl Membership {
    pub fn new(
        config: &Config,
        entry: Entry,
        token: u64,
        public_key: Option<PublicKey>,
        now: Time,
    ) -> Self {
        let mut membership = Self {
            token,
            public_key,
            me: None,
            playing: !config.hold_start,
            timed_out: NodeSet::default(),
            outgoing: VecDeque::new(),
            changes: VecDeque::new(),
            roster: Roster::default(),
            mode: config.mode,
            wanted: config.id,
            knocking: match entry {
                Entry::Host => None,
                Entry::Join(contacts) => Some(Knocking::joining(contacts)),
                Entry::Search(contacts) => Some(Knocking::searching(contacts, now)),
            },
            contacts: PerNode::default(),
            digest: 0,
            retry_at: Some(now),
        };
        if membership.knocking.is_none() {
            membership.found(now);
        }
        membership
    }

    pub fn peers(&self) -> NodeSet {
        self.me
            .map_or_else(NodeSet::default, |me| self.roster.present().without(me))
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.retry_at
    }

    fn found(&mut self, now: Time) {
        let id = self.wanted.unwrap_or_default();
        self.admit_self(id);
        let own = Member {
            id,
            generation: 0,
            token: self.token,
            left: false,
            key: self.public_key,
            address: None,
        };
        self.merge(now, own, false);
    }

    fn admit_self(&mut self, id: NodeId) {
        self.me = Some(id);
        self.knocking = None;
        self.changes.push_back(Change::Admitted(id));
    }

    pub fn leave(&mut self, now: Time) {
        self.knocking = None;
        if let Some(&own) = self.me.and_then(|me| self.roster.get(me)) {
            self.merge(now, Member { left: true, ..own }, false);
            self.contact_everyone();
            self.retry_at = Some(now);
        }
    }

    pub fn has_left(&self) -> bool {
        self.me
            .is_some_and(|me| !self.roster.present().contains(me))
    }

    /// Those who are back may have missed changes, and may bring some.
    pub fn set_timed_out(&mut self, now: Time, timed_out: NodeSet) {
        for member in (self.timed_out - timed_out) & self.peers() {
            self.contacts.insert(member, Contact::default());
            self.retry_at.get_or_insert(now);
        }
        self.timed_out = timed_out;
    }

    fn contact_everyone(&mut self) {
        for peer in self.peers() {
            self.contacts.slot(peer).get_or_insert_default();
        }
    }

    fn merge(&mut self, now: Time, member: Member, is_timed_out: bool) {
        if !self.roster.merge(member) {
            return;
        }
        if Some(member.id) != self.me {
            self.changes.push_back(Change::Entry {
                member,
                is_timed_out,
            });
            self.contacts.remove(member.id);
        }

        self.digest = self.roster.digest();
        for (_, contact) in self.contacts.iter_mut() {
            contact.tries = 0;
        }
        self.retry_at.get_or_insert(now);
    }

    pub fn on_timeout(&mut self, now: Time) {
        if self.retry_at.is_none_or(|at| now < at) {
            return;
        }
        if self
            .knocking
            .as_ref()
            .is_some_and(|it| it.has_searched_enough(now))
        {
            self.found(now);
        }
        for contact in self
            .knocking
            .as_mut()
            .map(Knocking::next_contacts)
            .unwrap_or_default()
        {
            self.knock(contact, 0);
        }

        let is_behind =
            |contact: &Contact| contact.digest != self.digest && contact.tries < SYNC_TRIES;
        let behind = self.contacts.select(is_behind) - self.timed_out;
        for contact in behind.iter() {
            self.send_roster(contact);
        }
        self.retry_at = (self.knocking.is_some() || !behind.is_empty()).then(|| now + RETRY);
    }

    fn send(&mut self, to: SocketAddr, message: Lobby) {
        self.outgoing
            .push_back((Recipient::By(Way::Direct(to)), message));
    }

    fn knock(&mut self, contact: SocketAddr, answer: u64) {
        let knock = Knock {
            token: self.token,
            key: self.public_key,
            mode: self.mode,
            wanted: self.wanted,
            answer,
        };
        self.send(contact, Lobby::Knock(knock));
    }

    fn send_roster(&mut self, contact: NodeId) {
        self.contacts.slot(contact).get_or_insert_default().tries += 1;
        let Some((from, receiver)) = self.me.zip(self.roster.get(contact)) else {
            return;
        };

        let page_size = if self.public_key.is_some() {
            PAGE_WITH_KEYS
        } else {
            PAGE
        };
        for members in Vec::from_iter(self.roster.entries().copied()).chunks(page_size) {
            let page = RosterPage {
                to: receiver.token,
                from,
                digest: self.digest,
                playing: self.playing,
                members: members.to_vec(),
                timed_out: self.timed_out & members.iter().map(|member| member.id).collect(),
            };
            self.outgoing
                .push_back((Recipient::Member(contact), Lobby::Roster(page)));
        }
    }

    /// `at_address` is the member that last had the address which the message came from.
    pub fn on_message(&mut self, now: Time, way: &Way, at_address: Option<NodeId>, message: Lobby) {
        match (message, way.address()) {
            (Lobby::Knock(knock), Some(sender)) if knock.token != self.token => {
                self.on_knock(now, sender, at_address, knock)
            }
            (Lobby::Challenge { to, answer }, Some(contact)) if to == self.token => {
                let is_chosen = self
                    .knocking
                    .as_mut()
                    .is_some_and(|it| it.on_challenge(now, contact));
                if is_chosen {
                    self.knock(contact, answer);
                }
            }
            (Lobby::Refusal { to }, _) if to == self.token => {
                let given_up = self.knocking.take_if(|it| !it.is_searching());
                self.changes.extend(given_up.map(|_| Change::Refused));
            }
            (Lobby::Roster(page), _) if page.to == self.token => self.on_roster(now, way, page),
            (Lobby::Agreed { to, from, digest }, _) if to == self.token => {
                if let Some(contact) = self.contacts.get_mut(from) {
                    contact.digest = digest;
                }
            }
            _ => {}
        }
    }

    fn on_knock(
        &mut self,
        now: Time,
        sender: SocketAddr,
        at_address: Option<NodeId>,
        knock: Knock,
    ) {
        // Of two searchers, the one with the lower token starts the game.
        if let Some(knocking) = self
            .knocking
            .as_mut()
            .filter(|_| knock.token < self.token && knock.mode == self.mode)
        {
            knocking.search_longer(now);
        }
        let Some(me) = self.me.filter(|_| !self.has_left()) else {
            return;
        };

        let known = self.roster.entries().find(|it| it.token == knock.token);
        if let Some(&known) = known {
            // Its roster was lost on the way.
            if !known.left {
                self.contacts.remove(known.id);
                self.send_roster(known.id);
            }
            return;
        }

        let former = self.former_life(me, at_address, &knock);
        let id = former
            .map(|former| former.id)
            .or_else(|| self.roster.free_number(me, knock.wanted, self.timed_out));
        let Some(id) = id.filter(|_| knock.mode == self.mode) else {
            return self.send(sender, Lobby::Refusal { to: knock.token });
        };

        let secret = (
            self.token,
            sender,
            knock.token,
            former.map(|former| former.token),
        );
        let answer =
            crate::seed::first_word(blake3::Hasher::new().update(&crate::wire::pack(&secret)));
        if knock.answer != answer {
            return self.send(
                sender,
                Lobby::Challenge {
                    to: knock.token,
                    answer,
                },
            );
        }

        let generation = self
            .roster
            .get(id)
            .map_or(0, |holder| holder.generation.saturating_add(1));
        let member = Member {
            id,
            generation,
            token: knock.token,
            left: false,
            key: knock.key,
            address: Some(sender),
        };
        self.merge(now, member, false);
        self.send_roster(id);
    }

    /// A node that starts again with its old key, or at its old address, takes its old number back.
    fn former_life(&self, me: NodeId, at_address: Option<NodeId>, knock: &Knock) -> Option<Member> {
        let has_key =
            |member: &&Member| member.id != me && member.key.is_some() && member.key == knock.key;
        let by_key = self.roster.entries().find(has_key);
        by_key.or_else(|| self.roster.get(at_address?)).copied()
    }

    fn on_roster(&mut self, now: Time, way: &Way, page: RosterPage) {
        let is_own = |member: &&Member| {
            member.token == self.token && !member.left && member.id.index() < MAX_PLAYERS
        };
        if let Some(&own) = page
            .members
            .iter()
            .find(is_own)
            .filter(|_| self.knocking.is_some())
        {
            self.admit_self(own.id);
            self.merge(now, own, false);
        }
        let Some(me) = self.me else { return };

        let author = page.members.iter().find(|member| member.id == page.from);
        let authors_token = author
            .or(self.roster.get(page.from))
            .map(|author| author.token);
        for member in page.members {
            // A node does not know its own address.
            let address = member
                .address
                .or(way.address().filter(|_| member.id == page.from));
            let address = address.map(|it| in_scope_of(it, way.address()));
            self.merge(
                now,
                Member { address, ..member },
                page.timed_out.contains(member.id),
            );
        }
        if let Some(&holder) = self.roster.get(me).filter(|it| it.token != self.token) {
            return self.start_over(now, holder, way.address());
        }

        if self.peers().contains(page.from) {
            self.contacts.slot(page.from).get_or_insert_default().digest = page.digest;
            self.retry_at.get_or_insert(now + RETRY);

            // In a game under way the contacts that spread the first rosters may be gone.
            if page.playing && self.contacts.iter().count() == 1 {
                self.contact_everyone();
            }
        }
        if let Some(to) = authors_token {
            let agreed = Lobby::Agreed {
                to,
                from: me,
                digest: self.digest,
            };
            self.outgoing
                .push_back((Recipient::By(way.clone()), agreed));
        }
    }

    /// Another node has this one's number, having been admitted at the same time elsewhere, and this is the one that must ask again.
    fn start_over(&mut self, now: Time, holder: Member, informant: Option<SocketAddr>) {
        let others = self
            .peers()
            .iter()
            .filter_map(|id| self.roster.get(id)?.address);
        self.knocking = Some(Knocking::joining(
            informant.into_iter().chain(others).collect(),
        ));
        self.changes.push_back(Change::StartedOver);

        // The same player has joined from elsewhere. Asking again would turn that one out, and so on without end.
        if holder.key.is_some() && holder.key == self.public_key {
            self.knocking = None;
            self.changes.push_back(Change::Refused);
        }

        self.me = None;
        self.wanted = None;
        self.roster = Roster::default();
        self.contacts = PerNode::default();
        self.timed_out = NodeSet::default();
        self.retry_at = Some(now);
    }
}
