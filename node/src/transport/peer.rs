//! What a node knows of its path to one member, and when that path is next to be checked.

use std::net::SocketAddr;
use std::time::Duration;

use super::upkeep::Candidates;
use crate::roster::Member;
use crate::security::Channel;
use crate::window::Window;
use crate::{Path, Reach, Time};

/// A path counts as in use for this long after a game message.
const IN_USE: Duration = Duration::from_secs(2);
/// A path in use is checked after this much silence, and an idle one well within the time that NATs keep a mapping.
const QUIET_IN_USE: Duration = Duration::from_millis(200);
const LONGEST_QUIET: Duration = Duration::from_secs(5);
/// The anchor is asked this often whatever is heard, so that it soon learns of a new address, and tells this node too.
/// So is a member whose round trip is not known yet.
const ANCHOR_CHECK: Duration = Duration::from_millis(500);
/// A path is lost when this many hellos, this far apart, bring no answer.
const HELLOS: u32 = 3;
const HELLO_GAP: Duration = Duration::from_millis(80);
const FIRST_ROUND_TRIP: Duration = Duration::from_millis(300);

/// Attempts at a better path grow rarer, each after a fifth of the time spent so far.
const SHORTEST_ATTEMPT_GAP: Duration = Duration::from_millis(100);
const LONGEST_ATTEMPT_GAP: Duration = Duration::from_secs(15);
const ATTEMPT_GAP_SHARE: u32 = 5;
/// After this long without a word, a member is no longer looked for.
const GIVE_UP: Duration = Duration::from_secs(3600);

/// Whether the game counts the member as a player.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    /// It is in the roster, but the two have yet to reach one another.
    Awaited,
    Present,
    TimedOut,
    Left,
}

/// A run of attempts at a path, or at a direct one.
#[derive(Clone, Copy)]
pub struct Attempts {
    pub made: u32,
    pub began: Time,
    pub next_at: Time,
}

impl Attempts {
    pub fn starting(now: Time) -> Self {
        Self {
            made: 0,
            began: now,
            next_at: now,
        }
    }

    pub fn count_one(&mut self, now: Time) {
        let gap = (now - self.began) / ATTEMPT_GAP_SHARE;
        self.made += 1;
        self.next_at = now + gap.clamp(SHORTEST_ATTEMPT_GAP, LONGEST_ATTEMPT_GAP);
    }
}

/// Hellos on the path in use that have had no answer yet.
#[derive(Clone, Copy)]
pub struct Check {
    began: Time,
    hellos: u32,
}

/// What is known for punching a direct path.
#[derive(Default)]
pub struct Punch {
    pub candidates: Candidates,
    /// The next port of a member whose offer of a round has yet to be taken up.
    pub offer: Option<u16>,
}

pub struct Peer {
    pub entry: Member,
    /// There is none in a game without a key.
    pub channel: Option<Channel>,
    pub standing: Standing,
    /// The serials of its envelopes that this node has seen.
    pub envelopes: Window,

    /// Where it was last heard from, or else where the roster has it.
    pub address: Option<SocketAddr>,
    pub heard_directly_at: Option<Time>,
    /// By any path.
    pub heard_at: Time,
    /// This node's address, as the member sees it.
    pub sees_me_at: Option<SocketAddr>,

    pub reach: Reach,
    pub reach_since: Time,
    /// What the game has been told.
    pub reported: Reach,
    /// Those of the last relayed path that worked.
    pub last_relays: Option<Path>,
    pub round_trip: Option<Duration>,
    pub attempts: Attempts,
    pub punch: Punch,

    path_heard_at: Time,
    used_at: Option<Time>,
    asked_at: Option<Time>,
    check: Option<Check>,
}

impl Peer {
    pub fn new(now: Time, entry: Member, channel: Option<Channel>) -> Self {
        Self {
            entry,
            channel,
            standing: Standing::Awaited,
            envelopes: Window::default(),
            address: entry.address,
            heard_directly_at: None,
            heard_at: now,
            sees_me_at: None,
            reach: Reach::Unreachable,
            reach_since: now,
            reported: Reach::Direct,
            last_relays: None,
            round_trip: None,
            attempts: Attempts::starting(now),
            punch: Punch::default(),
            path_heard_at: now,
            used_at: None,
            asked_at: None,
            check: None,
        }
    }

    /// Whether frames can be sealed for it.
    pub fn is_open(&self) -> bool {
        self.channel.as_ref().is_none_or(Channel::is_open)
    }

    pub fn likely_round_trip(&self) -> Duration {
        self.round_trip.unwrap_or(FIRST_ROUND_TRIP)
    }

    pub fn is_direct(&self) -> bool {
        self.reach == Reach::Direct
    }

    pub fn set_reach(&mut self, now: Time, reach: Reach) {
        if let Reach::Relayed(relays) = &reach {
            self.last_relays = Some(relays.clone());
        }
        if self.is_direct() || reach == Reach::Unreachable {
            self.attempts = Attempts::starting(now);
        }
        self.reach = reach;
        self.reach_since = now;
        self.on_path_heard(now);
    }

    pub fn on_path_heard(&mut self, now: Time) {
        self.path_heard_at = now;
        self.check = None;
    }

    /// Says whether the path was idle until now.
    pub fn on_use(&mut self, now: Time) -> bool {
        let last = self.used_at.replace(now);
        last.is_none_or(|at| now - at >= IN_USE - QUIET_IN_USE)
    }

    pub fn on_hello_sent(&mut self, now: Time) {
        self.asked_at = Some(now);
        self.check
            .get_or_insert(Check {
                began: now,
                hellos: 0,
            })
            .hellos += 1;
    }

    /// When the path in use is due a hello.
    pub fn hello_at(&self, timeout: Duration, is_anchor: bool) -> Option<Time> {
        if self.reach == Reach::Unreachable {
            return None;
        }
        if let Some(check) = self.check {
            return self
                .asked_at
                .filter(|_| check.hellos < HELLOS)
                .map(|at| at + HELLO_GAP);
        }

        let in_use_at = self.path_heard_at + QUIET_IN_USE;
        let is_in_use = self.used_at.is_some_and(|at| in_use_at < at + IN_USE);
        let idle_at = self.path_heard_at + LONGEST_QUIET.min(timeout / 4);
        let regular_at = self
            .asked_at
            .map_or(self.reach_since, |at| at + ANCHOR_CHECK);
        Time::earliest([
            Some(idle_at),
            is_in_use.then_some(in_use_at),
            (is_anchor || self.round_trip.is_none()).then_some(regular_at),
        ])
    }

    /// When the path in use is lost, unless something comes by it.
    pub fn lost_at(&self) -> Option<Time> {
        let began = self.check?.began;
        Some(began + HELLO_GAP * (HELLOS - 1) + self.likely_round_trip() * 5 / 4 + HELLO_GAP / 2)
    }

    /// When a path, or a direct one, is next to be tried for.
    pub fn attempt_at(&self) -> Option<Time> {
        let is_wanted = !self.is_direct() && self.attempts.next_at - self.heard_at < GIVE_UP;
        is_wanted.then_some(self.attempts.next_at)
    }
}
