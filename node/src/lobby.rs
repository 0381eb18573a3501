//! Joining, searching and leaving.
//!
//! A newcomer knocks, gets a challenge bound to its address, and answers it; a recorded knock therefore admits nobody.
//! Rosters then spread between each node and its contacts until their digests agree.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::roster::{Member, Roster};
use crate::{Config, Entry, Event, Mode, NodeId, NodeSet, PerNode, Time};

const RETRY: Duration = Duration::from_millis(100);
/// Knocks at the first contact before the others are tried too.
const FIRST_CONTACT_KNOCKS: usize = 3;
/// How long a searcher hears of no game, and of no searcher ahead of it, before it starts one.
const SEARCH_TIME: Duration = Duration::from_secs(1);
/// Sends of one roster to a contact that stays silent.
const SYNC_TRIES: u8 = 60;
/// Entries per datagram, to stay within the smallest IPv6 MTU.
const PAGE: usize = 30;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Lobby {
    Knock {
        token: u64,
        mode: Mode,
        wanted: Option<NodeId>,
        answer: u64,
    },
    Challenge {
        to: u64,
        answer: u64,
    },
    Refusal {
        to: u64,
    },
    Roster {
        to: u64,
        from: NodeId,
        digest: u64,
        playing: bool,
        page: Vec<Member>,
    },
    Agreed {
        to: u64,
        from: NodeId,
        digest: u64,
    },
}

struct Knocking {
    doors: Vec<SocketAddr>,
    knocks: usize,
    /// When a searcher starts a game of its own.
    found_at: Option<Time>,
    /// The member whose challenge is being answered, so that two do not both admit this node.
    chosen: Option<(SocketAddr, Time)>,
}

#[derive(Default)]
struct Contact {
    digest: u64,
    tries: u8,
}

pub(crate) struct Membership {
    pub roster: Roster,
    pub token: u64,
    pub me: Option<NodeId>,
    pub playing: bool,
    pub outgoing: VecDeque<(SocketAddr, Lobby)>,
    pub events: VecDeque<Event>,
    mode: Mode,
    wanted: Option<NodeId>,
    knocking: Option<Knocking>,
    contacts: PerNode<Contact>,
    digest: u64,
    retry_at: Option<Time>,
}

impl Membership {
    pub fn new(config: &Config, entry: Entry, token: u64, now: Time) -> Self {
        let knocking = |doors, found_at| {
            Some(Knocking {
                doors,
                knocks: 0,
                found_at,
                chosen: None,
            })
        };
        let mut membership = Self {
            roster: Roster::default(),
            token,
            me: None,
            playing: !config.hold_start,
            outgoing: VecDeque::new(),
            events: VecDeque::new(),
            mode: config.mode,
            wanted: config.id,
            knocking: match entry {
                Entry::Host => None,
                Entry::Join(doors) => knocking(doors, None),
                Entry::Search(doors) => knocking(doors, Some(now + SEARCH_TIME)),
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
        self.merge(
            now,
            Member {
                id,
                generation: 0,
                token: self.token,
                left: false,
                address: None,
            },
        );
    }

    fn admit_self(&mut self, id: NodeId) {
        (self.me, self.knocking) = (Some(id), None);
        self.events.push_back(Event::Admitted(id));
    }

    pub fn leave(&mut self, now: Time) {
        self.knocking = None;
        if let Some(&own) = self.me.and_then(|me| self.roster.get(me)) {
            self.merge(now, Member { left: true, ..own });
            self.contact_everyone();
            self.retry_at = Some(now);
        }
    }

    pub fn has_left(&self) -> bool {
        self.me
            .is_some_and(|me| !self.roster.present().contains(me))
    }

    fn contact_everyone(&mut self) {
        for peer in self.peers() {
            self.contacts.slot(peer).get_or_insert_default();
        }
    }

    fn merge(&mut self, now: Time, member: Member) {
        let was_present = self.roster.present().contains(member.id);
        if !self.roster.merge(member) {
            return;
        }
        if Some(member.id) != self.me {
            self.events
                .extend(was_present.then_some(Event::Left(member.id)));
            self.events
                .extend((!member.left).then_some(Event::Joined(member.id)));
            self.contacts.remove(member.id);
        }
        self.digest = self.roster.digest();
        self.contacts
            .iter_mut()
            .for_each(|(_, contact)| contact.tries = 0);
        self.retry_at.get_or_insert(now);
    }

    pub fn on_timeout(&mut self, now: Time) {
        if self.retry_at.is_none_or(|at| now < at) {
            return;
        }
        if self
            .knocking
            .as_ref()
            .is_some_and(|knocking| knocking.found_at.is_some_and(|at| at <= now))
        {
            self.found(now);
        }
        if let Some(knocking) = &mut self.knocking {
            let patient = knocking.found_at.is_none() && knocking.knocks < FIRST_CONTACT_KNOCKS;
            // Beside the first door a few others in turn, so that a large game is not knocked at by all at once.
            let others = knocking
                .doors
                .iter()
                .skip(1)
                .cycle()
                .skip(knocking.knocks * 4 % knocking.doors.len().max(1));
            let others = others.take(if patient {
                0
            } else {
                knocking.doors.len().saturating_sub(1).min(4)
            });
            for &door in knocking.doors.first().into_iter().chain(others) {
                let knock = Lobby::Knock {
                    token: self.token,
                    mode: self.mode,
                    wanted: self.wanted,
                    answer: 0,
                };
                self.outgoing.push_back((door, knock));
            }
            knocking.knocks += 1;
        }
        let behind = self
            .contacts
            .select(|contact| contact.digest != self.digest && contact.tries < SYNC_TRIES);
        behind.iter().for_each(|contact| self.send_roster(contact));
        self.retry_at = (self.knocking.is_some() || !behind.is_empty()).then(|| now + RETRY);
    }

    fn send_roster(&mut self, contact: NodeId) {
        self.contacts.slot(contact).get_or_insert_default().tries += 1;
        let (
            Some(from),
            Some(&Member {
                token: to,
                address: Some(address),
                ..
            }),
        ) = (self.me, self.roster.get(contact))
        else {
            return;
        };
        for page in self
            .roster
            .entries()
            .copied()
            .collect::<Vec<_>>()
            .chunks(PAGE)
        {
            let roster = Lobby::Roster {
                to,
                from,
                digest: self.digest,
                playing: self.playing,
                page: page.to_vec(),
            };
            self.outgoing.push_back((address, roster));
        }
    }

    pub fn on_message(&mut self, now: Time, sender: SocketAddr, message: Lobby) {
        match message {
            Lobby::Knock {
                token,
                mode,
                wanted,
                answer,
            } if token != self.token => {
                self.on_knock(now, sender, token, mode, wanted, answer);
            }
            Lobby::Challenge { to, answer } if to == self.token => {
                self.on_challenge(now, sender, answer)
            }
            Lobby::Refusal { to } if to == self.token => {
                let given_up = self
                    .knocking
                    .take_if(|knocking| knocking.found_at.is_none());
                self.events.extend(given_up.map(|_| Event::Refused));
            }
            Lobby::Roster {
                to,
                from,
                digest,
                playing,
                page,
            } if to == self.token => {
                self.on_roster(now, sender, from, digest, playing, page);
            }
            Lobby::Agreed { to, from, digest } if to == self.token => {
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
        token: u64,
        mode: Mode,
        wanted: Option<NodeId>,
        answer: u64,
    ) {
        if let Some(Knocking {
            found_at: Some(found_at),
            ..
        }) = &mut self.knocking
            && token < self.token
            && mode == self.mode
        {
            *found_at = now + SEARCH_TIME;
        }
        let Some(me) = self.me.filter(|_| !self.has_left()) else {
            return;
        };
        let known = self
            .roster
            .entries()
            .find(|member| member.token == token)
            .copied();
        if let Some(known) = known {
            // Its roster was lost on the way.
            if !known.left {
                self.contacts.remove(known.id);
                self.send_roster(known.id);
            }
            return;
        }
        // A node that starts again at its old address takes its old number back.
        let former = self.roster.at(sender).copied();
        let id = former
            .map(|former| former.id)
            .or_else(|| self.roster.free_number(me, wanted));
        let Some(id) = id.filter(|_| mode == self.mode) else {
            return self
                .outgoing
                .push_back((sender, Lobby::Refusal { to: token }));
        };
        let secret = (self.token, sender, token, former.map(|former| former.token));
        let expected =
            crate::seed::first_word(blake3::Hasher::new().update(&crate::wire::pack(&secret)));
        if answer != expected {
            return self.outgoing.push_back((
                sender,
                Lobby::Challenge {
                    to: token,
                    answer: expected,
                },
            ));
        }
        let generation = self
            .roster
            .get(id)
            .map_or(0, |holder| holder.generation.saturating_add(1));
        self.merge(
            now,
            Member {
                id,
                generation,
                token,
                left: false,
                address: Some(sender),
            },
        );
        self.send_roster(id);
    }

    fn on_challenge(&mut self, now: Time, sender: SocketAddr, answer: u64) {
        let Some(knocking) = &mut self.knocking else {
            return;
        };
        knocking.found_at = knocking.found_at.map(|_| now + SEARCH_TIME);
        knocking
            .chosen
            .take_if(|(_, since)| now - *since > SEARCH_TIME);
        if knocking.chosen.get_or_insert((sender, now)).0 == sender {
            let knock = Lobby::Knock {
                token: self.token,
                mode: self.mode,
                wanted: self.wanted,
                answer,
            };
            self.outgoing.push_back((sender, knock));
        }
    }

    fn on_roster(
        &mut self,
        now: Time,
        sender: SocketAddr,
        from: NodeId,
        digest: u64,
        playing: bool,
        page: Vec<Member>,
    ) {
        let own = page
            .iter()
            .find(|member| member.token == self.token && !member.left);
        if let Some(own) =
            own.filter(|own| self.knocking.is_some() && own.id.index() < crate::MAX_PLAYERS)
        {
            self.admit_self(own.id);
            self.merge(now, *own);
        }
        let Some(me) = self.me else { return };
        let author = page
            .iter()
            .find(|member| member.id == from)
            .or(self.roster.get(from))
            .map(|member| member.token);
        for member in page {
            self.merge(
                now,
                Member {
                    address: member.address.or((member.id == from).then_some(sender)),
                    ..member
                },
            );
        }
        if self
            .roster
            .get(me)
            .is_some_and(|holder| holder.token != self.token)
        {
            return self.start_over(now, sender);
        }
        if self.peers().contains(from) {
            self.contacts.slot(from).get_or_insert_default().digest = digest;
            self.retry_at.get_or_insert(now + RETRY);
        }
        // In a game under way the contacts that spread the first rosters may be gone.
        if playing
            && self.roster.get(from).is_some_and(|member| !member.left)
            && self.contacts.iter().count() == 1
        {
            self.contact_everyone();
        }
        if let Some(to) = author {
            self.outgoing.push_back((
                sender,
                Lobby::Agreed {
                    to,
                    from: me,
                    digest: self.digest,
                },
            ));
        }
    }

    /// Two members gave one number to two newcomers at once, and this node is the one that must ask again.
    fn start_over(&mut self, now: Time, door: SocketAddr) {
        self.events.extend(self.peers().iter().map(Event::Left));
        (self.me, self.wanted, self.retry_at) = (None, None, Some(now));
        (self.roster, self.contacts) = Default::default();
        self.knocking = Some(Knocking {
            doors: vec![door],
            knocks: 0,
            found_at: None,
            chosen: None,
        });
    }
}
