//! A newcomer's side of joining: which of its contacts it asks to be admitted, and whose challenge it answers. The request is called a knock.

use std::net::SocketAddr;
use std::time::Duration;

use crate::Time;

/// Knocks at the first contact before the others are tried too.
const FIRST_CONTACT_KNOCKS: usize = 3;
/// Beside the first contact these many others are tried in turn, so that a large game is not knocked at by all at once.
const OTHER_CONTACTS: usize = 4;
/// How long a searcher hears of no game, and of no searcher ahead of it, before it starts one.
const SEARCH_TIME: Duration = Duration::from_secs(1);

struct Chosen {
    contact: SocketAddr,
    since: Time,
}

pub struct Knocking {
    contacts: Vec<SocketAddr>,
    knocks: usize,
    /// When a searcher starts a game of its own.
    found_at: Option<Time>,
    /// The member whose challenge is being answered, so that two do not both admit this node.
    chosen: Option<Chosen>,
}

impl Knocking {
    pub fn joining(contacts: Vec<SocketAddr>) -> Self {
        Self {
            contacts,
            knocks: 0,
            found_at: None,
            chosen: None,
        }
    }

    pub fn searching(contacts: Vec<SocketAddr>, now: Time) -> Self {
        Self {
            found_at: Some(now + SEARCH_TIME),
            ..Self::joining(contacts)
        }
    }

    pub fn is_searching(&self) -> bool {
        self.found_at.is_some()
    }

    pub fn has_searched_enough(&self, now: Time) -> bool {
        self.found_at.is_some_and(|at| at <= now)
    }

    pub fn search_longer(&mut self, now: Time) {
        self.found_at = self.found_at.map(|_| now + SEARCH_TIME);
    }

    /// The contacts to knock at this time.
    pub fn next_contacts(&mut self) -> Vec<SocketAddr> {
        let Some((&first, others)) = self.contacts.split_first() else {
            return Vec::new();
        };
        let is_patient = !self.is_searching() && self.knocks < FIRST_CONTACT_KNOCKS;
        let count = if is_patient {
            0
        } else {
            others.len().min(OTHER_CONTACTS)
        };
        let in_turn = others
            .iter()
            .cycle()
            .skip(self.knocks * OTHER_CONTACTS % self.contacts.len());

        self.knocks += 1;
        std::iter::once(first)
            .chain(in_turn.take(count).copied())
            .collect()
    }

    /// Says whether to answer this contact's challenge.
    pub fn on_challenge(&mut self, now: Time, contact: SocketAddr) -> bool {
        self.search_longer(now);
        self.chosen
            .take_if(|chosen| now - chosen.since > SEARCH_TIME);
        self.chosen
            .get_or_insert(Chosen {
                contact,
                since: now,
            })
            .contact
            == contact
    }
}
