//! NATs and firewalls, in the terms of RFC 4787.

mod ports;
mod table;

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(super) use self::table::{Inside, Surroundings, Table};
use super::{InterfaceId, Protocol};
pub use crate::ids::NatId;

/// What of the remote end a mapping is for, or a filter asks for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Dependence {
    /// No translation, or no filter.
    None,
    EndpointIndependent,
    AddressDependent,
    AddressAndPortDependent,
}

/// Which outside port a new mapping gets.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PortChoice {
    /// The host's own if it is free, and otherwise a random one.
    Kept,
    Sequential,
    Random,
}

/// As `udp`, `udp/7777` or `tcp/5000-5010`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ports {
    /// Without one it is all traffic.
    pub protocol: Option<Protocol>,
    pub numbers: RangeInclusive<u16>,
}

impl Ports {
    pub const ALL: Self = Self {
        protocol: None,
        numbers: 0..=u16::MAX,
    };

    pub const NONE: Self = Self {
        protocol: None,
        numbers: RangeInclusive::new(1, 0),
    };

    fn includes(&self, protocol: Protocol, port: u16) -> bool {
        self.protocol.is_none_or(|own| own == protocol) && self.numbers.contains(&port)
    }
}

impl fmt::Display for Ports {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (first, last) = (self.numbers.start(), self.numbers.end());
        match self.protocol {
            None if self.numbers.is_empty() => write!(f, "none"),
            None => write!(f, "all"),
            Some(protocol) if self.numbers == Self::ALL.numbers => write!(f, "{protocol}"),
            Some(protocol) if first == last => write!(f, "{protocol}/{first}"),
            Some(protocol) => write!(f, "{protocol}/{first}-{last}"),
        }
    }
}

/// Ports that are open to all, and lead to the same ports of an interface.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Forward {
    pub ports: Ports,
    pub to: InterfaceId,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Nat {
    pub name: String,
    /// The one that it is behind itself.
    pub parent: Option<NatId>,

    pub mapping: Dependence,
    pub filtering: Dependence,
    pub ports: PortChoice,
    pub hairpins: bool,
    pub max_mappings: usize,

    /// Also for ICMP and any other protocol but TCP.
    pub udp_timeout: Duration,
    pub tcp_timeout: Duration,
    /// Whether datagrams from outside keep a mapping alive too.
    pub inbound_refresh: bool,

    pub forwards: Vec<Forward>,
    pub blocked: Vec<Ports>,
    /// Exceptions to those.
    pub allowed: Vec<Ports>,
}

impl Nat {
    pub fn translates(&self) -> bool {
        self.mapping != Dependence::None
    }

    /// Whether its firewall stops a conversation that is opened towards this port.
    fn blocks(&self, protocol: Protocol, port: u16) -> bool {
        let is_in = |list: &[Ports]| list.iter().any(|it| it.includes(protocol, port));
        is_in(&self.blocked) && !is_in(&self.allowed)
    }

    pub fn forward_of(&self, protocol: Protocol, port: u16) -> Option<InterfaceId> {
        let mut forwards = self.forwards.iter();
        Some(forwards.find(|it| it.ports.includes(protocol, port))?.to)
    }
}
