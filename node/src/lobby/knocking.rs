//! A newcomer's side of joining: whose doors it knocks at, and whose challenge it answers.

use std::net::SocketAddr;
use std::time::Duration;

use crate::Time;

/// Knocks at the first door before the others are tried too.
const FIRST_DOOR_KNOCKS: usize = 3;
/// Beside the first door these many others are tried in turn, so that a large game is not knocked at by all at once.
const OTHER_DOORS: usize = 4;
/// How long a searcher hears of no game, and of no searcher ahead of it, before it starts one.
const SEARCH_TIME: Duration = Duration::from_secs(1);

struct Chosen {
    door: SocketAddr,
    since: Time,
}

pub struct Knocking {
    doors: Vec<SocketAddr>,
    knocks: usize,
    /// When a searcher starts a game of its own.
    found_at: Option<Time>,
    /// The member whose challenge is being answered, so that two do not both admit this node.
    chosen: Option<Chosen>,
}

impl Knocking {
    pub fn joining(doors: Vec<SocketAddr>) -> Self {
        Self {
            doors,
            knocks: 0,
            found_at: None,
            chosen: None,
        }
    }

    pub fn searching(doors: Vec<SocketAddr>, now: Time) -> Self {
        Self {
            found_at: Some(now + SEARCH_TIME),
            ..Self::joining(doors)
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

    /// The doors to knock at this time.
    pub fn next_doors(&mut self) -> Vec<SocketAddr> {
        let Some((&first, others)) = self.doors.split_first() else {
            return Vec::new();
        };
        let is_patient = !self.is_searching() && self.knocks < FIRST_DOOR_KNOCKS;
        let count = if is_patient {
            0
        } else {
            others.len().min(OTHER_DOORS)
        };
        let in_turn = others
            .iter()
            .cycle()
            .skip(self.knocks * OTHER_DOORS % self.doors.len());

        self.knocks += 1;
        std::iter::once(first)
            .chain(in_turn.take(count).copied())
            .collect()
    }

    /// Says whether to answer this door's challenge.
    pub fn on_challenge(&mut self, now: Time, door: SocketAddr) -> bool {
        self.search_longer(now);
        self.chosen
            .take_if(|chosen| now - chosen.since > SEARCH_TIME);
        self.chosen.get_or_insert(Chosen { door, since: now }).door == door
    }
}
