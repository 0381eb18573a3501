//! The ANGEL paper's sample game: characters on a plane chase their players' pointers. It knows nothing of how its
//! messages travel.

mod pattern;
pub mod player;
mod update;
pub mod workload;

use std::time::Duration;

use laglab_node::{MAX_MESSAGE, NodeId, PerNode, derive_seed};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use serde::{Deserialize, Serialize};

pub use self::pattern::{Character, Pattern, WORLD};
pub use self::update::{CONDENSED, MIN_MESSAGE, Update};

/// When a player speaks (ANGEL, section 2.1).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sync {
    /// At every tick.
    #[default]
    Time,
    /// At the first tick after the pointer has moved.
    Event,
}

/// The size of a player's messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Workload {
    /// This many bytes, at least [`MIN_MESSAGE`].
    Fixed(usize),
    /// Drawn from Counter-Strike's client packets.
    CounterStrike,
}

/// What all players of one game share.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Rules {
    /// Decides every pointer's pattern, every tick's phase and every size.
    pub seed: u64,
    /// The time between ticks.
    pub tick: Duration,
    /// When players speak.
    pub sync: Sync,
    /// How much they say.
    pub workload: Workload,
}

/// One player's game. Times count from the start of play.
pub struct Game {
    rules: Rules,
    me: NodeId,
    pattern: Pattern,
    /// A person's character and when it was last steered, in place of the pattern.
    steered: Option<(Character, Duration)>,
    sizes: ChaCha8Rng,
    /// The pointer in this player's last message, and when that was sent.
    announced: Option<(laglab_node::Point, Duration)>,
    others: PerNode<(Update, Duration)>,
    phases: PerNode<Duration>,
}

impl Game {
    /// The game as `me` plays it.
    pub fn new(rules: Rules, me: NodeId) -> Self {
        let sizes = ChaCha8Rng::seed_from_u64(derive_seed(rules.seed, "sizes", me.0.into()));

        Self {
            rules,
            me,
            pattern: Pattern::new(rules.seed, me),
            steered: None,
            sizes,
            announced: None,
            others: PerNode::default(),
            phases: PerNode::default(),
        }
    }

    /// When a player's first tick falls. Players tick out of phase, as on real machines.
    pub fn phase(&mut self, player: NodeId) -> Duration {
        let draw = || {
            derive_seed(self.rules.seed, "tick", player.0.into())
                % self.rules.tick.as_nanos() as u64
        };
        *self
            .phases
            .slot(player)
            .get_or_insert_with(|| Duration::from_nanos(draw()))
    }

    /// This player's own character.
    pub fn character(&mut self, now: Duration) -> Character {
        match self.steered {
            Some((character, since)) => character.after(now.saturating_sub(since)),
            None => self.pattern.at(now),
        }
    }

    /// Puts the pointer where a person wants it.
    pub fn steer(&mut self, now: Duration, pointer: laglab_node::Point) {
        self.steered = Some((
            Character {
                pointer,
                speed: WORLD / 3.0,
                ..self.character(now)
            },
            now,
        ));
    }

    /// The message to send at a tick, if any.
    pub fn tick(&mut self, now: Duration) -> Option<Vec<u8>> {
        let character = self.character(now);
        let moved = self
            .announced
            .is_none_or(|(pointer, _)| pointer != character.pointer);
        if self.rules.sync == Sync::Event && !moved {
            return None;
        }
        self.announced = Some((character.pointer, now));

        let size = match self.rules.workload {
            Workload::Fixed(size) => size,
            Workload::CounterStrike => workload::client_size(&mut self.sizes),
        };
        let phase = self.phase(self.me);
        let tick = (now.saturating_sub(phase).as_nanos() / self.rules.tick.as_nanos()) as u64;
        let update = Update {
            sent_at: now,
            character,
        };
        Some(update.encode(tick, size.clamp(MIN_MESSAGE, MAX_MESSAGE)))
    }

    /// Takes another player's message. Of two, the one sent later decides the view.
    pub fn receive(&mut self, now: Duration, from: NodeId, message: &[u8]) -> Option<Update> {
        let known = self.others.get(from).map(|(update, _)| *update);
        let update = if message.len() == usize::from(CONDENSED) {
            let phase = self.phase(from);
            Update::decode_condensed(message, now, phase, self.rules.tick, known)?
        } else {
            Update::decode(message)?
        };
        self.learn(now, from, update);
        Some(update)
    }

    fn learn(&mut self, now: Duration, player: NodeId, update: Update) {
        if player != self.me
            && self
                .others
                .get(player)
                .is_none_or(|(known, _)| known.sent_at < update.sent_at)
        {
            self.others.insert(player, (update, now));
        }
    }

    /// Where this player believes the others to be. With no shared clock, it moves them on from when it heard.
    pub fn view(&self, now: Duration) -> impl Iterator<Item = (NodeId, Character)> {
        self.others.iter().map(move |(id, (update, heard_at))| {
            (id, update.character.after(now.saturating_sub(*heard_at)))
        })
    }

    /// Drops a player who has left.
    pub fn forget(&mut self, player: NodeId) {
        self.others.remove(player);
    }

    /// The world as this player knows it, for a master to replicate. If not all fits, it takes turns by `turn`.
    pub fn state(&mut self, now: Duration, turn: usize) -> Vec<u8> {
        // Dated like the last message, so that it replaces nothing for those who got that.
        let sent_at = self.announced.map_or(now, |(_, sent_at)| sent_at);
        let own = (
            self.me,
            Update {
                sent_at,
                character: self.character(now),
            },
        );
        let moved_on = |(id, &(update, heard_at)): (NodeId, &(Update, Duration))| {
            (
                id,
                Update {
                    character: update.character.after(now.saturating_sub(heard_at)),
                    ..update
                },
            )
        };
        let all: Vec<_> = self.others.iter().map(moved_on).chain([own]).collect();
        let pages: Vec<_> = all.chunks(MAX_MESSAGE / (1 + MIN_MESSAGE)).collect();
        pages[turn % pages.len()]
            .iter()
            .flat_map(|(id, update)| [vec![id.0], update.encode(0, MIN_MESSAGE)].concat())
            .collect()
    }

    /// Takes from a replicated state whatever is newer than this player's view.
    pub fn receive_state(&mut self, now: Duration, state: &[u8]) {
        let (entries, _) = state.as_chunks::<{ 1 + MIN_MESSAGE }>();
        for [player, update @ ..] in entries {
            if let Some(update) = Update::decode(update) {
                self.learn(now, NodeId(*player), update);
            }
        }
    }
}
