pub(crate) mod server;

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::server::ServerConfig;
use crate::{Identity, NodeId};

/// The longest message by default, in bytes. With headers it fits the smallest IPv6 MTU.
pub const MAX_MESSAGE: usize = 1150;
/// A message of this many bytes fits an MTU of 1,492 over IPv6, encrypted and in an envelope.
pub const LONGEST_ON_ETHERNET: usize = 1360;

macro_rules! modes {
    ($($(#[$doc:meta])* $mode:ident = $name:literal,)*) => {
        /// How messages travel. Every member of a game must use the same mode.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Mode {
            $($(#[$doc])* #[serde(rename = $name)] $mode,)*
        }

        impl Mode {
            /// Every mode.
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$mode),*];

            /// The name that scenarios and results use.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$mode => $name,)*
                }
            }
        }
    };
}

modes! {
    /// Every node sends to every other, with no header and no measuring.
    P2p = "p2p",
    /// ANGEL as Kaneda et al. published it: masters order a detour when a path breaches a threshold.
    Angel = "angel",
    /// Each source takes any clearly better detour, and lost messages are repaired within the deadline.
    Adaptive = "adaptive",
    /// Everything goes through a server.
    Server = "server",
    /// A server, with direct links chosen from landmark positions, as Ahmed and Shirmohammadi published it.
    ServerLocation = "server-location",
    /// A server, with direct links that are measured first and chosen as a matching.
    ServerAdaptive = "server-adaptive",
}

impl Mode {
    /// Whether one member is a server that relays and does not play.
    pub fn has_server(self) -> bool {
        match self {
            Self::P2p | Self::Angel | Self::Adaptive => false,
            Self::Server | Self::ServerLocation | Self::ServerAdaptive => true,
        }
    }

    /// The plain mode that this one is measured against.
    pub fn baseline(self) -> Self {
        if self.has_server() {
            Self::Server
        } else {
            Self::P2p
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Which column of the ANGEL paper's Table 1 gives the thresholds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Profile {
    /// 200 ms, 50% loss, 65 ms of jitter.
    #[default]
    Wired,
    /// 200 ms, 30% loss, 60 ms of jitter; links over the jitter threshold are marked as moving.
    Wireless,
}

/// Two readings of how the ANGEL paper's five probes follow one another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Probing {
    /// One leaves every interval.
    #[default]
    Overlapping,
    /// Each also waits until the one before has been answered or has timed out.
    InTurn,
}

/// Two readings of which path the ANGEL paper holds to its thresholds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tested {
    /// A better path is taken only when the one in use breaches a threshold.
    #[default]
    PathInUse,
    /// The best path is taken whenever it breaches none.
    PathFound,
}

/// What makes a node ANGEL's master.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Election {
    /// The lowest mean latency, then the lowest highest latency.
    #[default]
    Latency,
    /// The most machine power (this node has the figure given), then latency.
    Power(u8),
    /// This member is the only master while it lives. Without it the others elect by latency.
    Fixed(NodeId),
}

/// Settings of [`Mode::Angel`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AngelConfig {
    /// The time between probes to each peer; at least 10 ms.
    pub probe_interval: Duration,
    /// The least time that a window waits for its last probe. It grows when slower replies are seen.
    pub probe_timeout: Duration,
    /// The thresholds.
    pub profile: Profile,
    /// Whether a probe waits for the one before.
    pub probing: Probing,
    /// Which path is held to the thresholds.
    pub tested: Tested,
    /// How masters are chosen.
    pub election: Election,
    /// How often the root sends the state given to `set_state` to everyone.
    pub replication: Option<Duration>,
}

impl Default for AngelConfig {
    fn default() -> Self {
        Self {
            probe_interval: Duration::from_millis(200),
            // Twice the latency threshold: a later reply is of no use to a game, lost or not.
            probe_timeout: Duration::from_millis(400),
            profile: Profile::default(),
            probing: Probing::default(),
            tested: Tested::default(),
            election: Election::default(),
            replication: None,
        }
    }
}

/// Who may join, and whose datagrams are believed.
#[derive(Clone, Serialize, Deserialize)]
pub enum Security {
    /// Only holders of this secret. Datagrams are encrypted, and forged or replayed ones are dropped.
    Key(Vec<u8>),
    /// Anyone who can reach the socket. For closed networks and experiments.
    Unauthenticated,
}

impl fmt::Debug for Security {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if matches!(self, Self::Key(_)) {
            "Key(..)"
        } else {
            "Unauthenticated"
        })
    }
}

/// How a node gets into a game.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Entry {
    /// Start a game and wait for others (the paper's HYBRID).
    Host,
    /// Ask these members to be let in: the first at once, the others if it stays silent.
    Join(Vec<SocketAddr>),
    /// Send search packets to these addresses, broadcast ones too, and join whoever answers (the paper's PURE). If
    /// nobody has a game yet, one of the searchers starts it.
    Search(Vec<SocketAddr>),
}

impl Entry {
    pub(crate) fn contacts(&self) -> &[SocketAddr] {
        match self {
            Self::Host => &[],
            Self::Join(contacts) | Self::Search(contacts) => contacts,
        }
    }
}

/// A node's settings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Config {
    /// How messages travel.
    pub mode: Mode,
    /// Who may take part.
    pub security: Security,
    /// Who this player is. Without one, it is someone new at each start.
    pub identity: Option<Identity>,
    /// A member that is silent for this long has left. With `None`, paths are taken to be direct and to stay as they are:
    /// nothing is sent to check them or to pass NATs, and nobody times out.
    pub timeout: Option<Duration>,
    /// The socket's own addresses, by which players behind one NAT find one another. [`Session`](crate::Session) adds its own.
    pub local_addresses: Vec<SocketAddr>,
    /// The longest message, in bytes. It can be raised to [`LONGEST_ON_ETHERNET`], except in the server modes.
    pub longest_message: usize,
    /// The one-way time after which a message is of no more use.
    pub deadline: Duration,
    /// The number to ask for. Without one, or if it is taken, the member that admits this node picks.
    pub id: Option<NodeId>,
    /// Measure no link until [`Endpoint::start`](crate::Endpoint::start) is called.
    pub hold_start: bool,
    /// Settings of [`Mode::Angel`].
    pub angel: AngelConfig,
    /// Settings of the server modes.
    pub server: ServerConfig,
}

impl Config {
    /// Settings for a game whose members share `key`. Use a long random one: a recorded datagram lets guesses be tried.
    pub fn new(mode: Mode, key: impl Into<Vec<u8>>) -> Self {
        Self {
            security: Security::Key(key.into()),
            ..Self::unauthenticated(mode)
        }
    }

    /// Settings for a game that anyone can join, and whose datagrams anyone can read and forge.
    pub fn unauthenticated(mode: Mode) -> Self {
        Self {
            mode,
            security: Security::Unauthenticated,
            identity: None,
            timeout: Some(Duration::from_secs(10)),
            local_addresses: Vec::new(),
            longest_message: MAX_MESSAGE,
            deadline: Duration::from_millis(100),
            id: None,
            hold_start: false,
            angel: AngelConfig::default(),
            server: ServerConfig::default(),
        }
    }

    pub(crate) fn fault(&self) -> Option<&'static str> {
        let too_quick = |period: Duration| period < Duration::from_millis(10);
        if matches!(&self.security, Security::Key(key) if key.is_empty()) {
            Some("the key is empty")
        } else if too_quick(self.angel.probe_interval)
            || self.angel.replication.is_some_and(too_quick)
        {
            Some("probe and replication intervals are at least 10 ms")
        } else if self.id.is_some_and(|id| id.index() >= crate::MAX_PLAYERS) {
            Some("a member's number is below 250")
        } else if self
            .timeout
            .is_some_and(|timeout| timeout < Duration::from_secs(1))
        {
            Some("the timeout is at least a second")
        } else if self.longest_message
            > if self.mode.has_server() {
                MAX_MESSAGE
            } else {
                LONGEST_ON_ETHERNET
            }
        {
            Some("messages are at most 1,360 bytes long, and 1,150 with a server")
        } else {
            self.server.fault()
        }
    }
}
