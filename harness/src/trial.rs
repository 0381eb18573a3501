//! One trial, with nothing left to look up.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use laglab_node::{Entry, Mode, NodeId, PerNode, Time, derive_seed};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::address::GAME_PORT;
use crate::deliveries::Counting;
use crate::game::player::Part;
use crate::machine::MACHINE;
use crate::map::Map;
use crate::network::{
    Absence, Addresses, Amendment, BareWatch, Host, Layout, Network, Node, Payload, Place, Service,
    Watchlist,
};
use crate::overlay::Directory;
use crate::text::suggest;
use crate::traffic::Stream;

/// A message sent this shortly before its receiver is killed is not counted.
pub const LAST_WORDS: Duration = Duration::from_secs(1);
/// The kernel keeps up to half of a buffer for its own records, and a sender in recovery holds two windows.
const TCP_BUFFER_WINDOWS: u64 = 4;
/// Linux's long-standing default for receiving.
const LEAST_TCP_BUFFER: u64 = 6 << 20;
/// The largest window that TCP can offer (RFC 7323).
const MOST_TCP_BUFFER: u64 = 1 << 30;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    pub hosts: Vec<String>,
    pub layout: Layout,
    pub trace_names: Vec<String>,
    /// What the scenario's files left open.
    pub assumptions: Vec<String>,
    /// Only the trials that a report may draw keep one.
    pub map: Option<Map>,
    /// In order of time.
    pub lives: Vec<LifeEvent>,
    /// All of the scenario's, in order of time.
    pub events: Vec<Event>,
    pub game: Option<Game>,
    pub programs: Vec<Program>,
    pub traffic: Vec<Stream>,
    /// The game alone has nothing that could ask for an event.
    pub origin: Option<Origin>,
    pub environment: BTreeMap<String, String>,
    /// For each host.
    pub tcp: Vec<Tcp>,
    pub duration: Duration,
    pub measure_from: Duration,
    pub tolerance: Option<Duration>,
    /// The metrics under `expect`, and those of them that are counts.
    pub expected: BTreeSet<String>,
    pub counts: BTreeSet<String>,
    /// The flows and links under `expect`.
    pub watched: Vec<Watched>,
    pub watchlist: Watchlist,
    pub seed: u64,
}

/// The scenario that a trial was made from, against which live events are read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    /// As JSON.
    pub scenario: String,
    pub folder: PathBuf,
}

/// A figure of a flow or a link that `expect` names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watched {
    /// Its entry's. It is also the figure's name in tables, unless the entry stands for several.
    pub key: String,
    pub column: String,
    pub target: Target,
    pub metric: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Target {
    Flow(Service),
    Pair { from: Node, to: Node },
    Link(Place),
}

impl Target {
    pub fn name(&self, layout: &Layout) -> String {
        let names = &layout.names;
        match self {
            Self::Flow(service) => service.name(names),
            Self::Pair { from, to } => Service::name_of_pair(*from, *to, names),
            Self::Link(place) => place.describe(layout),
        }
    }
}

impl Trial {
    /// Whether nothing but the sample game will run, as opposed to programs, traffic or a shell.
    pub fn is_game_only(&self) -> bool {
        self.game.is_some()
            && !self.has_overlay()
            && self.programs.is_empty()
            && self.traffic.is_empty()
    }

    pub fn has_overlay(&self) -> bool {
        self.game
            .as_ref()
            .is_some_and(|game| game.overlay.is_some())
    }

    /// The addresses that an overlay carries packets to, unless there is none or its mode is `p2p`.
    pub fn diverted(&self) -> Option<&Directory> {
        self.game
            .as_ref()
            .filter(|game| !game.is_bare())?
            .overlay
            .as_ref()
    }

    /// The hosts whose programs meet the bare network whatever the mode.
    pub fn uncarried_hosts(&self) -> impl Iterator<Item = &String> {
        let is_uncarried = |&host: &Host| {
            self.game.as_ref().is_some_and(|game| {
                game.overlay.is_none() || !game.shared().members.contains(NodeId(host as u8))
            })
        };
        self.hosts_with_programs()
            .into_iter()
            .filter(is_uncarried)
            .map(|host| &self.hosts[host])
    }

    pub fn counting(&self, game: &Game) -> Counting {
        Counting {
            step: self.step(),
            measure_from: self.measure_from,
            duration: self.duration,
            deadline: game.shared().config.deadline,
        }
    }

    /// What the network is to count in place of an overlay's nodes, if they are not there.
    pub fn bare_watch(&self) -> Option<BareWatch> {
        let game = self.game.as_ref().filter(|game| game.is_bare())?;
        let hosts = Vec::from_iter(game.shared().members.iter().map(NodeId::index));
        let absence = |death: &LifeEvent| {
            let is_return = |it: &&LifeEvent| it.at >= death.at && it.what == Life::Restart;
            let back_at = self
                .deaths(death.host)
                .find(is_return)
                .map_or(Duration::MAX, |it| it.at);
            Absence {
                host: death.host,
                span: death.at.saturating_sub(LAST_WORDS)..back_at,
            }
        };

        Some(BareWatch {
            counting: self.counting(game),
            ports_left_out: self.traffic.iter().map(|it| it.service().port).collect(),
            absences: hosts
                .iter()
                .flat_map(|&host| self.deaths(host))
                .map(absence)
                .collect(),
            hosts,
        })
    }

    pub fn host_called(&self, name: &str) -> Result<Host> {
        let is_it = |known: &String| known.to_lowercase() == name.to_lowercase();
        self.hosts.iter().position(is_it).with_context(|| {
            let advice = suggest(name, self.hosts.iter().map(String::as_str));
            format!("unknown host `{name}`; {advice}")
        })
    }

    pub fn hosts_with_programs(&self) -> BTreeSet<Host> {
        self.programs.iter().map(|program| program.host).collect()
    }

    /// The most that a TCP socket may buffer each way, in bytes.
    pub fn tcp_buffer(&self) -> u64 {
        (self.layout.widest_window() * TCP_BUFFER_WINDOWS).clamp(LEAST_TCP_BUFFER, MOST_TCP_BUFFER)
    }

    /// The step of the game's time series: a whole number of tenths of a second.
    pub fn step(&self) -> Duration {
        let pairs = self.game.as_ref().map_or(1, |_| self.hosts.len().pow(2));
        let steps = (1_000_000 / pairs).clamp(20, 120) as u128;
        Duration::from_millis(self.duration.as_millis().div_ceil(steps * 100).max(2) as u64 * 100)
    }

    /// Its network as it is before time zero.
    pub fn network<P: Payload>(&self, now: Time) -> Network<P> {
        Network::new(self.layout.clone(), self.seed, now, self.watchlist.clone())
    }

    /// Its network at time zero, to be looked at and not sent through.
    pub fn still_network(&self) -> Network<()> {
        let mut network = self.network(Time::ZERO);
        network.start(Time::ZERO);
        network.advance(Time::ZERO);
        network
    }

    /// The events that end a host's processes.
    pub fn deaths(&self, host: Host) -> impl DoubleEndedIterator<Item = &LifeEvent> {
        let ends = |what| matches!(what, Life::Kill | Life::Crash | Life::Restart);
        self.lives
            .iter()
            .filter(move |it| it.host == host && ends(it.what))
    }

    /// Whether a host's process is down at any time from `from` to `until`.
    pub fn is_down(&self, host: Host, from: Duration, until: Duration) -> bool {
        let last = self.deaths(host).rfind(|event| event.at <= from);
        last.is_some_and(|event| event.what != Life::Restart)
            || self
                .deaths(host)
                .any(|event| from < event.at && event.at <= until)
    }

    /// As if its scenario had had the event.
    pub fn amend(&mut self, event: &LiveEvent) {
        let at = event.amendment.at;
        let made = self.layout.changes.partition_point(|it| it.at < at);
        self.layout.amend(event.amendment.clone(), made);

        let place = self.lives.partition_point(|it| it.at <= at);
        self.lives.splice(place..place, event.lives.iter().copied());
    }
}

/// An event, as plots and messages name it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub at: Duration,
    pub label: String,
    /// It was made through `ctl`.
    #[serde(default)]
    pub is_live: bool,
}

/// All that follows from an event that `ctl` asks for.
pub struct LiveEvent {
    pub label: String,
    pub amendment: Amendment,
    pub lives: Vec<LifeEvent>,
}

/// What the scenario asks of one host's TCP.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tcp {
    pub congestion_control: Option<String>,
    pub ecn: Option<bool>,
}

impl Tcp {
    /// What its connections run, unless a program chooses otherwise.
    pub fn algorithm(&self) -> &str {
        self.congestion_control
            .as_ref()
            .unwrap_or(&MACHINE.congestion_control)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Life {
    Kill,
    /// The same, with its host silent on the network.
    Crash,
    /// Ends the process if it runs, and starts it again.
    Restart,
    Pause,
    Resume,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LifeEvent {
    pub at: Duration,
    pub host: Host,
    pub what: Life,
}

/// Finds where the game's members listen.
#[derive(Clone, Copy)]
pub struct Contacts<'a> {
    pub layout: &'a Layout,
    pub addresses: &'a Addresses,
}

impl Contacts<'_> {
    pub fn of(self, member: NodeId, viewer: NodeId) -> SocketAddr {
        let address = self
            .addresses
            .seen_from(self.layout, viewer.index(), member.index());
        (address, GAME_PORT).into()
    }
}

/// A member's number is its host's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Game {
    pub mode: Mode,
    pub server: Option<Host>,
    pub parts: PerNode<Part>,
    /// With one, the members carry their programs' packets and do not play.
    pub overlay: Option<Directory>,
}

impl Game {
    /// Whether it is an overlay's `p2p`, which has no nodes.
    pub fn is_bare(&self) -> bool {
        self.overlay.is_some() && self.mode == Mode::P2p
    }

    /// The parts of the members that have a node.
    pub fn nodes(&self) -> impl Iterator<Item = (NodeId, &Part)> {
        self.parts.iter().filter(|_| !self.is_bare())
    }

    /// Any member's part, for what all share.
    pub fn shared(&self) -> &Part {
        self.parts.iter().next().expect("a game has members").1
    }

    /// The part of a host that starts again, and must now find its way back in.
    pub fn part_after(&self, event: &LifeEvent, contacts: Contacts) -> Option<Part> {
        let me = NodeId(event.host as u8);
        let part = self.parts.get(me).filter(|_| !self.is_bare())?;
        let others = part.members.without(me).iter();
        let entry = Entry::Join(others.map(|contact| contacts.of(contact, me)).collect());
        Some(Part {
            entry,
            is_late: true,
            seed: derive_seed(part.seed, "restart", event.at.as_nanos() as u64),
            ..part.clone()
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ready {
    /// It has bound this UDP port.
    Udp(u16),
    /// It listens on this TCP port.
    Tcp(u16),
    /// It has printed a line with this text.
    Line(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    /// Its place in the scenario's list. Those of one entry start together.
    pub entry: usize,
    pub host: Host,
    pub command: String,
    pub background: bool,
    pub ready: Option<Ready>,
    pub at: Option<Duration>,
    pub timeout: Option<Duration>,
    pub ok_status: Vec<i32>,
    /// Regular expressions that find samples in its output.
    pub patterns: Vec<String>,
}
