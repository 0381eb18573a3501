//! The sample game on an [`Endpoint`], with a record of all that the testbed measures. The simulator and the node
//! processes run this same machine.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use laglab_node::{
    Config, Endpoint, Entry, Error, Event, Machine, NodeId, NodeSet, Path, PerNode, Point, Time,
    Traffic, Transmit, policy,
};
use serde::{Deserialize, Serialize};

use super::{Game, Pattern, Rules, Workload, workload};

/// A replay keeps this many of the first players, ten times a second.
pub const REPLAYED_PLAYERS: usize = 8;
/// The time between two frames of a replay.
pub const REPLAY_STEP: Duration = Duration::from_millis(100);

/// About as many small datagrams as fit a socket's buffer, at Linux's usual size.
const MOST_BACKLOG: usize = 256;

/// One node's part in a trial.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    /// The node's settings, with its number.
    pub config: Config,
    /// How it gets into the game.
    pub entry: Entry,
    /// Makes the protocol repeat.
    pub seed: u64,
    /// The game.
    pub rules: Rules,
    /// Everyone who joins, a server too.
    pub members: NodeSet,
    /// Those of them who play.
    pub players: NodeSet,
    /// A player's view is judged only of characters this near.
    pub interest: Option<f64>,
    /// How long the game lasts.
    pub duration: Duration,
    /// How much of it to keep for a replay.
    pub replay: Duration,
    /// Whether it has started again in a game under way, where others may have died meanwhile.
    pub is_late: bool,
}

impl Part {
    /// Whether a node with this part has its number, and has found the other members.
    pub fn is_ready(&self, endpoint: &Endpoint) -> bool {
        let found = if self.is_late {
            endpoint.roster()
        } else {
            endpoint.peers()
        };
        endpoint
            .id()
            .is_some_and(|me| Some(me) == self.config.id && found.with(me) == self.members)
    }
}

/// What a node saw. Times count from the start of play.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Record {
    /// It knows every member.
    Ready,
    /// It sent a message.
    Sent { at: Duration },
    /// It sent one for these members alone.
    SentTo { at: Duration, to: NodeSet },
    /// It got one.
    Received {
        from: NodeId,
        sent_at: Duration,
        at: Duration,
        via: Path,
        repaired: bool,
    },
    /// How far its view of `others` characters was from the truth, added up.
    ViewError {
        at: Duration,
        total: f32,
        others: u8,
    },
    /// Where it drew the first few characters.
    View {
        at: Duration,
        positions: Vec<(NodeId, Point)>,
    },
    /// The middleware said something.
    Event { at: Duration, event: Event },
    /// What it sent: probes and control while the game lasted, game messages to the very end.
    Traffic(Traffic),
}

/// One node of a trial.
pub struct Player {
    part: Part,
    me: NodeId,
    endpoint: Endpoint,
    game: Game,
    truth: PerNode<Pattern>,
    ready: bool,
    zero: Option<Time>,
    started: bool,
    tick_at: Option<Time>,
    silent_at: Option<Time>,
    /// While it is paused, the datagrams that wait for it.
    backlog: Option<Vec<(SocketAddr, Vec<u8>)>>,
    replay_at: Duration,
    traffic_at_end: Option<Traffic>,
    records: VecDeque<Record>,
}

impl Player {
    /// A node that begins joining.
    pub fn new(mut part: Part, now: Time) -> Result<Self, Error> {
        if part.rules.workload == Workload::CounterStrike {
            part.config.server.padded_size = Some(workload::server_size);
        }

        let me = part
            .config
            .id
            .ok_or(Error::Config("a testbed node needs its number"))?;
        let endpoint = Endpoint::seeded(
            &part.config,
            part.entry.clone(),
            now,
            part.seed,
            policy::for_mode(&part.config),
        )?;
        let truth = part
            .players
            .iter()
            .map(|id| (id, Pattern::new(part.rules.seed, id)))
            .collect();
        Ok(Self {
            game: Game::new(part.rules, me),
            part,
            me,
            endpoint,
            truth,
            ready: false,
            zero: None,
            started: false,
            tick_at: None,
            silent_at: None,
            backlog: None,
            replay_at: Duration::ZERO,
            traffic_at_end: None,
            records: VecDeque::new(),
        })
    }

    /// Sets the start of play. For a node that has started again it lies in the past.
    pub fn start_at(&mut self, zero: Time) {
        self.zero = Some(zero);
        self.tick_at = Some(zero);
    }

    /// Makes it do nothing from a time on, as a killed process would. Its driver is woken then.
    pub fn fall_silent_at(&mut self, time: Option<Time>) {
        self.silent_at = time;
    }

    /// Stands still, as a stopped process would. Datagrams wait for it, as many as its socket would hold.
    pub fn pause(&mut self) {
        self.backlog.get_or_insert_default();
    }

    /// Goes on after a pause, with the datagrams that have waited.
    pub fn resume(&mut self, now: Time) {
        let Some(backlog) = self.backlog.take() else {
            return;
        };
        for (from, datagram) in backlog {
            self.handle_datagram(now, from, &datagram);
        }
        self.handle_timeout(now);
    }

    /// The next thing recorded.
    pub fn poll_record(&mut self) -> Option<Record> {
        self.records.pop_front()
    }

    /// Records the traffic, as the node ends.
    pub fn finish(&mut self) {
        let all = self.endpoint.stats().traffic;
        let Traffic {
            probes, control, ..
        } = self.traffic_at_end.unwrap_or(all);
        self.records.push_back(Record::Traffic(Traffic {
            probes,
            control,
            ..all
        }));
    }

    /// The middleware.
    pub fn endpoint(&mut self) -> &mut Endpoint {
        &mut self.endpoint
    }

    /// The game, to draw or steer.
    pub fn game(&mut self) -> &mut Game {
        &mut self.game
    }

    fn take_events(&mut self, now: Time) {
        let at = self.zero.map_or(Duration::ZERO, |zero| now - zero);
        while let Some(event) = self.endpoint.poll_event() {
            match event {
                Event::Message(message) => {
                    let Some(update) = self.game.receive(at, message.from, &message.payload) else {
                        continue;
                    };
                    if self.part.config.mode.has_server() {
                        self.endpoint
                            .set_pose(message.from, update.character.pose());
                    }
                    // A node that has started again may hear the game before it is told when play began.
                    if self.zero.is_some() && self.part.players.contains(self.me) {
                        let laglab_node::Message {
                            from,
                            via,
                            repaired,
                            ..
                        } = message;
                        self.records.push_back(Record::Received {
                            from,
                            sent_at: update.sent_at,
                            at,
                            via,
                            repaired,
                        });
                    }
                }
                Event::State(state) => self.game.receive_state(at, &state),
                Event::Admitted(_) | Event::Joined(_) => {}
                event => self.records.push_back(Record::Event { at, event }),
            }
        }
        if !self.ready && self.part.is_ready(&self.endpoint) {
            self.ready = true;
            self.records.push_back(Record::Ready);
        }
    }

    fn tick(&mut self, now: Time, zero: Time) {
        let end = zero + self.part.duration;
        if now >= end {
            self.tick_at = None;
            self.traffic_at_end = Some(self.endpoint.stats().traffic);
            return;
        }

        let first = zero + self.game.phase(self.me);
        let next = if now < first {
            first
        } else {
            first.next_after(now, self.part.rules.tick)
        };
        let plays = self.part.players.contains(self.me);
        self.tick_at = Some(if plays { next.min(end) } else { end });
        if !self.started {
            self.started = true;
            return self.endpoint.start(now);
        }

        let at = now - zero;
        if self.part.config.mode.has_server() {
            self.endpoint
                .set_pose(self.me, self.game.character(at).pose());
        }
        if let Some(message) = self.game.tick(at)
            && self.endpoint.send(now, &message).is_ok()
        {
            self.records.push_back(Record::Sent { at });
        }

        if let Some(period) = self.part.config.angel.replication {
            let state = self.game.state(at, at.div_duration_f64(period) as usize);
            self.endpoint
                .set_state(&state)
                .expect("a state fits a message");
        }
        self.judge_view(at);
    }

    fn judge_view(&mut self, at: Duration) {
        let own = self.game.character(at).position;
        let mut total = 0.0;
        let mut others = 0;
        for (id, seen) in self.game.view(at) {
            let Some(truth) = self
                .truth
                .get_mut(id)
                .map(|pattern| pattern.at(at).position)
            else {
                continue;
            };
            if self
                .part
                .interest
                .is_none_or(|radius| truth.distance(own) <= radius)
            {
                total += seen.position.distance(truth);
                others += 1;
            }
        }
        self.records.push_back(Record::ViewError {
            at,
            total: total as f32,
            others,
        });
        if at < self.part.replay && at >= self.replay_at {
            self.replay_at =
                (Time::ZERO + self.replay_at).next_after(Time::ZERO + at, REPLAY_STEP) - Time::ZERO;
            let replayed: NodeSet = self.part.players.iter().take(REPLAYED_PLAYERS).collect();
            if replayed.contains(self.me) {
                let view = self.game.view(at).filter(|(id, _)| replayed.contains(*id));
                self.records.push_back(Record::View {
                    at,
                    positions: view.map(|(id, seen)| (id, seen.position)).collect(),
                });
            }
        }
    }
}

impl Machine for Player {
    fn handle_datagram(&mut self, now: Time, from: SocketAddr, datagram: &[u8]) {
        if let Some(backlog) = &mut self.backlog {
            if backlog.len() < MOST_BACKLOG {
                backlog.push((from, datagram.to_vec()));
            }
        } else if self.silent_at.is_none_or(|at| now < at) {
            self.endpoint.handle_datagram(now, from, datagram);
            self.take_events(now);
        }
    }

    fn handle_timeout(&mut self, now: Time) {
        if self.backlog.is_some() || self.silent_at.is_some_and(|at| at <= now) {
            return;
        }
        if let Some((_, zero)) = self.tick_at.zip(self.zero).filter(|(due, _)| *due <= now) {
            self.tick(now, zero);
        }
        self.endpoint.handle_timeout(now);
        self.take_events(now);
    }

    fn poll_transmit(&mut self) -> Option<Transmit> {
        self.endpoint.poll_transmit()
    }

    fn next_deadline(&self) -> Option<Time> {
        if self.backlog.is_some() {
            return self.silent_at;
        }
        Time::earliest([self.tick_at, self.silent_at, self.endpoint.next_deadline()])
    }
}
