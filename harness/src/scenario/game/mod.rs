//! The `game` key: who plays the sample game, and with what settings in each mode.

mod overlay;
mod server;

use std::net::SocketAddr;
use std::time::Duration;

use laglab_node::policy::server::Procedure;
use laglab_node::{
    AngelConfig, Config, Election, Entry, MAX_MESSAGE, MAX_PLAYERS, Mode, NodeId, NodeSet, PerNode,
    Probing, Profile, Security, Tested, derive_seed,
};
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::overlay::OverlaySpec;
use super::forms::Many;
use super::hosts::{Hosts, Name, Names};
use super::source::Fault;
use crate::address;
use crate::game::player::Part;
use crate::game::{MIN_MESSAGE, Rules, Sync, Workload};
use crate::network::{Addresses, Host, Layout, Owner};
use crate::trial::{Contacts, Game};
use crate::units::{Rate, Span};

const MIN_INTERVAL: Duration = Duration::from_millis(10);

/// Keys that only some modes read.
const ANGEL_KEYS: [&str; 8] = [
    "probe_interval",
    "probe_timeout",
    "probing",
    "tested",
    "profile",
    "master",
    "power",
    "replicate",
];
const SERVER_KEYS: [&str; 4] = ["processing", "interest", "relay", "limit"];
const DEGREE_KEYS: [&str; 3] = ["degree", "upload", "bandwidth_per_player"];
const LOCATION_KEYS: [&str; 7] = [
    "landmarks",
    "procedure",
    "weights",
    "importance",
    "virtually_close",
    "physically_close",
    "field_of_view",
];

/// Whether a scenario key makes any difference to a mode.
pub fn reads(mode: Mode, key: &str) -> bool {
    let Some(key) = key
        .strip_prefix("game.")
        .or(key.strip_prefix("overlay."))
        .and_then(|rest| rest.split(['.', '[']).next())
    else {
        return true;
    };
    match key {
        _ if ANGEL_KEYS.contains(&key) => mode == Mode::Angel,
        _ if SERVER_KEYS.contains(&key) => mode.has_server(),
        _ if DEGREE_KEYS.contains(&key) => {
            matches!(mode, Mode::ServerLocation | Mode::ServerAdaptive)
        }
        _ if LOCATION_KEYS.contains(&key) => mode == Mode::ServerLocation,
        _ => true,
    }
}

/// The schema of an enum that the node library defines.
macro_rules! words {
    ($($name:ident: $words:expr;)*) => {$(
        struct $name;
        crate::units::written_as!($name, { "enum": $words });
    )*};
}
words! {
    ModeName: Mode::ALL.map(Mode::name);
    ProfileName: ["wired", "wireless"];
    ProbingName: ["overlapping", "in-turn"];
    TestedName: ["path-in-use", "path-found"];
    SyncName: ["time", "event"];
    ProcedureName: ["time-constraint", "quality-control", "message-exchange"];
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Joining {
    Hybrid,
    Pure,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum WorkloadName {
    Fixed,
    CounterStrike,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Relaying {
    Updates,
    Snapshots,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Weights {
    closeness: f64,
    latency: f64,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GameSpec {
    /// The hosts that play (all but the server).
    players: Option<Names>,
    /// The modes to compare (p2p and angel; with a server, server and server-location).
    #[schemars(with = "Option<Many<ModeName>>")]
    modes: Option<Many<Mode>>,
    /// The time between a player's ticks (50ms).
    tick: Option<Span>,
    /// Bytes in a message of the fixed workload (48).
    message_size: Option<usize>,
    /// Fixed sizes, or Counter-Strike's (fixed).
    workload: Option<WorkloadName>,
    /// Whether players speak at every tick or when their pointer moves (time).
    #[schemars(with = "Option<SyncName>")]
    sync: Option<Sync>,
    /// A message this late or later counts as late (100ms).
    deadline: Option<Span>,
    /// Through the first host, or by search packets (hybrid).
    join: Option<Joining>,
    /// Encrypts every datagram (false).
    authenticate: Option<bool>,
    /// ANGEL's time between probes; a list sweeps it (100ms).
    pub probe_interval: Option<Many<Span>>,
    /// The least time that ANGEL waits for a probe (400ms).
    probe_timeout: Option<Span>,
    /// ANGEL's thresholds (wired).
    #[schemars(with = "Option<ProfileName>")]
    profile: Option<Profile>,
    /// Whether each of ANGEL's probes waits for the one before (overlapping).
    #[schemars(with = "Option<ProbingName>")]
    probing: Option<Probing>,
    /// Which path ANGEL holds to its thresholds (path-in-use).
    #[schemars(with = "Option<TestedName>")]
    tested: Option<Tested>,
    /// ANGEL's master: a host, or `elected` (elected).
    master: Option<Name>,
    /// Hosts from the most powerful down; the election then puts power before latency.
    power: Option<Names>,
    /// How often ANGEL's root sends its game state to all (never).
    replicate: Option<Span>,
    /// The host that relays in the server modes and never plays, or `central` for the best placed.
    server: Option<Name>,
    /// How long the server holds an update (2ms).
    processing: Option<Span>,
    /// The radius of the area of interest, in a world 1,000 wide (everyone).
    interest: Option<f64>,
    /// Each update at once, or one snapshot a tick (updates).
    relay: Option<Relaying>,
    /// The one-way time at which a pair is too slow (the deadline).
    limit: Option<Span>,
    /// Direct links that a player can have: a number, or [least, most] to draw from ([1, 4]).
    degree: Option<Many<u8>>,
    /// Gives degrees by upload over bandwidth per player: a rate, or [least, most] to draw from.
    upload: Option<Many<Rate>>,
    /// What one direct link takes (the game's own rate, with IP and UDP headers).
    bandwidth_per_player: Option<Rate>,
    /// At least three hosts that players ping (the first three players).
    landmarks: Option<Names>,
    /// The location paper's algorithm (message-exchange).
    #[schemars(with = "Option<ProcedureName>")]
    procedure: Option<Procedure>,
    /// Of quality precedence; they sum to 1 (0.5 each).
    weights: Option<Weights>,
    /// The quality precedence at which a pair talks directly (0.7).
    importance: Option<f64>,
    /// Characters at most this far apart are close (250).
    virtually_close: Option<f64>,
    /// Players less than this apart, one way, are close; twice this is large (25ms).
    physically_close: Option<Span>,
    /// In degrees (90).
    field_of_view: Option<f64>,
}

/// Who takes part in one mode.
struct Cast {
    server: Option<Host>,
    players: NodeSet,
}

fn id(host: Host) -> NodeId {
    NodeId(host as u8)
}

impl GameSpec {
    pub fn modes(&self) -> Vec<Mode> {
        let usual = if self.server.is_some() {
            [Mode::Server, Mode::ServerLocation]
        } else {
            [Mode::P2p, Mode::Angel]
        };
        self.modes
            .as_ref()
            .map_or(usual.to_vec(), |modes| modes.0.clone())
    }

    pub fn interval(&self) -> Duration {
        self.probe_interval
            .as_ref()
            .map_or(Duration::from_millis(100), |intervals| intervals.0[0].0)
    }

    pub fn resolve(
        &self,
        mode: Mode,
        hosts: &Hosts,
        layout: &Layout,
        seed: u64,
        duration: Duration,
    ) -> Result<Game, Fault> {
        let Cast { server, players } = self.cast(mode, hosts, layout)?;
        let members = server.map_or(players, |server| players.with(id(server)));
        let rules = self.rules(seed)?;

        let mut shared = self.config(mode, layout, seed);
        shared.angel = self.angel(hosts, players)?;
        shared.server = self.server_config(hosts, server, rules)?;
        let first = match (server, shared.angel.election) {
            (Some(server), _) => id(server),
            (None, Election::Fixed(master)) => master,
            _ => players.iter().next().unwrap_or_default(),
        };

        let by_power = self
            .power
            .as_ref()
            .map(|names| hosts.group("game.power", names))
            .transpose()?;
        let addresses = &Addresses::new(layout);
        let mut parts = PerNode::default();
        for me in members {
            let own_address = addresses.v4(Owner::Interface(me.index()));
            let mut config = shared.clone();
            config.id = Some(me);
            config.local_addresses = vec![(own_address, address::GAME_PORT).into()];
            config.server.degree = self.degree(seed, me.index(), rules)?;
            if let Some(by_power) = &by_power {
                let place = by_power.iter().position(|&host| host == me.index());
                config.angel.election =
                    Election::Power(place.map_or(0, |place| u8::MAX - place as u8));
            }

            let entry = if matches!(self.join, Some(Joining::Pure)) {
                let everyone = address::broadcast_beside(own_address);
                Entry::Search(vec![SocketAddr::from((everyone, address::GAME_PORT))])
            } else if me == first {
                Entry::Host
            } else {
                let others = [first]
                    .into_iter()
                    .chain(members.without(first).without(me));
                let contacts = Contacts { layout, addresses };
                Entry::Join(others.map(|other| contacts.of(other, me)).collect())
            };

            let part = Part {
                config,
                entry,
                seed: derive_seed(seed, "node", me.0.into()),
                rules,
                members,
                players,
                interest: self.interest.filter(|_| mode.has_server()),
                duration,
                replay: Duration::ZERO,
                is_late: false,
            };
            parts.insert(me, part);
        }

        Ok(Game {
            mode,
            server,
            overlay: None,
            parts,
        })
    }

    fn cast(&self, mode: Mode, hosts: &Hosts, layout: &Layout) -> Result<Cast, Fault> {
        let count = hosts.names.len();
        if count > MAX_PLAYERS {
            let message =
                format!("the game takes at most {MAX_PLAYERS} hosts, and there are {count}");
            return Fault::at("game", message);
        }

        let server = self
            .server
            .as_ref()
            .map(|name| server::find(name, hosts, layout))
            .transpose()?;
        if mode.has_server() && server.is_none() {
            let message = format!("`{mode}` needs a server; add `server: HOST` under `game`");
            return Fault::at("game.modes", message);
        }

        let (key, named) = match &self.players {
            Some(names) => ("game.players", hosts.group("game.players", names)?),
            None => ("game.server", (0..count).collect()),
        };
        let others = named.into_iter().filter(|&host| Some(host) != server);
        let players: NodeSet = others.map(id).collect();
        if players.len() < 2 {
            return Fault::at(key, "the game needs two players besides any server");
        }

        Ok(Cast {
            server: server.filter(|_| mode.has_server()),
            players,
        })
    }

    /// The settings that do not depend on the mode's own keys.
    fn config(&self, mode: Mode, layout: &Layout, seed: u64) -> Config {
        let mut config = Config::unauthenticated(mode);
        config.hold_start = true;
        config.deadline = self.deadline.map_or(config.deadline, |span| span.0);

        // With no NAT to pass and no address to follow, the players keep to their mode's paths, as in the papers.
        if !layout.has_shifting_addresses() {
            config.timeout = None;
        }
        if self.authenticate == Some(true) {
            config.security = Security::Key(seed.to_le_bytes().into());
        }
        config
    }

    fn rules(&self, seed: u64) -> Result<Rules, Fault> {
        let tick = self.tick.map_or(Duration::from_millis(50), |span| span.0);
        let workload = match (self.workload, self.message_size) {
            (Some(WorkloadName::CounterStrike), Some(_)) => {
                return Fault::at(
                    "game.message_size",
                    "this workload draws its own sizes; remove one of the two keys",
                );
            }
            (Some(WorkloadName::CounterStrike), None) => Workload::CounterStrike,
            (_, Some(size)) if !(MIN_MESSAGE..=MAX_MESSAGE).contains(&size) => {
                return Fault::at(
                    "game.message_size",
                    format!("a message has {MIN_MESSAGE} to {MAX_MESSAGE} bytes"),
                );
            }
            (_, size) => Workload::Fixed(size.unwrap_or(48)),
        };
        if !(Duration::from_millis(1)..=Duration::from_secs(10)).contains(&tick) {
            return Fault::at("game.tick", "a tick lasts from 1ms to 10s");
        }
        Ok(Rules {
            seed: derive_seed(seed, "game", 0),
            tick,
            sync: self.sync.unwrap_or_default(),
            workload,
        })
    }

    fn angel(&self, hosts: &Hosts, players: NodeSet) -> Result<AngelConfig, Fault> {
        let election = match &self.master {
            Some(name) if !name.0.eq_ignore_ascii_case("elected") => {
                Election::Fixed(id(hosts.one("game.master", &name.0)?))
            }
            _ => Election::Latency,
        };
        if matches!(election, Election::Fixed(master) if !players.contains(master) || self.power.is_some())
        {
            return Fault::at(
                "game.master",
                "a fixed master is one of the players, and rules out `power`",
            );
        }
        for (key, span) in [
            ("probe_interval", Some(self.interval())),
            ("replicate", self.replicate.map(|span| span.0)),
        ] {
            if span.is_some_and(|span| span < MIN_INTERVAL) {
                return Fault::at(format!("game.{key}"), "this is under the limit of 10ms");
            }
        }
        Ok(AngelConfig {
            probe_interval: self.interval(),
            probe_timeout: self
                .probe_timeout
                .map_or(AngelConfig::default().probe_timeout, |span| span.0),
            profile: self.profile.unwrap_or_default(),
            probing: self.probing.unwrap_or_default(),
            tested: self.tested.unwrap_or_default(),
            election,
            replication: self.replicate.map(|span| span.0),
        })
    }
}
