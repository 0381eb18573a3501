//! What a flow is known by from one trial to the next, when its client's port is another each time.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::network::{NOBODY, Node};

/// Where a new network namespace takes the ports that programs leave to it (`ip_local_port_range`).
const EPHEMERAL_PORTS: RangeInclusive<u16> = 32_768..=60_999;

/// An IP protocol's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Protocol(u8);

impl Protocol {
    pub const TCP: Self = Self(6);
    pub const UDP: Self = Self(17);
    pub const ICMP: Self = Self(1);
    const ICMP_V6: u8 = 58;

    const NAMES: [(Self, &str); 9] = [
        (Self::TCP, "tcp"),
        (Self::UDP, "udp"),
        (Self::ICMP, "icmp"),
        (Self(33), "dccp"),
        (Self(47), "gre"),
        (Self(50), "esp"),
        (Self(132), "sctp"),
        (Self(136), "udplite"),
        // A frame that is not IP has this number.
        (Self(0), "other"),
    ];

    pub fn of(number: u8) -> Self {
        match number {
            Self::ICMP_V6 => Self::ICMP,
            other => Self(other),
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        let known = Self::NAMES.iter().find(|(_, known)| *known == name);
        let numbered = || name.strip_prefix("ip")?.parse().ok().map(Self::of);
        known.map(|(protocol, _)| *protocol).or_else(numbered)
    }

    pub fn has_ports(self) -> bool {
        matches!(self.0, 6 | 17 | 33 | 132 | 136)
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match Self::NAMES.iter().find(|(known, _)| known == self) {
            Some((_, name)) => f.write_str(name),
            None => write!(f, "ip{}", self.0),
        }
    }
}

/// All flows from one node to another that share a protocol and a service port, at whichever end that is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Service {
    pub from: Node,
    pub to: Node,
    pub protocol: Protocol,
    /// 0 for a protocol without ports.
    pub port: u16,
}

impl Service {
    /// As `a>b:udp/7777`, or `a>b:icmp`.
    pub fn name(self, names: &[String]) -> String {
        let name = format!(
            "{}:{}",
            Self::name_of_pair(self.from, self.to, names),
            self.protocol
        );
        match self.port {
            0 => name,
            port => format!("{name}/{port}"),
        }
    }

    pub fn name_of_pair(from: Node, to: Node, names: &[String]) -> String {
        format!("{}>{}", node_name(from, names), node_name(to, names))
    }

    pub(in crate::network) fn reversed(self) -> Self {
        Self {
            from: self.to,
            to: self.from,
            ..self
        }
    }
}

pub(in crate::network) fn node_name(node: Node, names: &[String]) -> &str {
    match node {
        NOBODY => "(no host)",
        node => &names[node],
    }
}

/// The port that a program chose, where the numbers tell. Of two chosen ports the lower is taken, so that it does not
/// matter which peer speaks first.
pub(in crate::network) fn chosen_port(one: u16, other: u16) -> Option<u16> {
    let is_chosen = |port: &u16| !EPHEMERAL_PORTS.contains(port);
    [one, other].into_iter().filter(is_chosen).min()
}
