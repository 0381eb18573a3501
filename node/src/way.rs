//! How a datagram travels between two members.

use std::net::SocketAddr;

use crate::{NodeId, Path, Reach};

/// How a datagram came, or is to go.
#[derive(Clone, Debug)]
pub enum Way {
    Direct(SocketAddr),
    /// The relays are in order from this node to the member. There is at least one.
    Through {
        member: NodeId,
        relays: Path,
    },
    /// To a helper, who passes it on to others if it has no direct path to the member.
    Search {
        member: NodeId,
        helper: NodeId,
        further_relays: u32,
    },
}

impl Way {
    pub fn through(member: NodeId, relays: Path) -> Self {
        Self::Through { member, relays }
    }

    pub fn address(&self) -> Option<SocketAddr> {
        match *self {
            Self::Direct(address) => Some(address),
            _ => None,
        }
    }

    pub fn member(&self) -> Option<NodeId> {
        match *self {
            Self::Direct(_) => None,
            Self::Through { member, .. } | Self::Search { member, .. } => Some(member),
        }
    }

    pub fn reach(&self) -> Reach {
        match self {
            Self::Direct(_) => Reach::Direct,
            Self::Through { relays, .. } => Reach::Relayed(relays.clone()),
            Self::Search { .. } => Reach::Unreachable,
        }
    }
}

/// A link-local address means nothing without its interface, which is that of the member who passed it on.
pub fn in_scope_of(address: SocketAddr, informant: Option<SocketAddr>) -> SocketAddr {
    match (address, informant) {
        (SocketAddr::V6(mut v6), Some(SocketAddr::V6(informant)))
            if v6.ip().is_unicast_link_local() =>
        {
            v6.set_scope_id(informant.scope_id());
            v6.into()
        }
        _ => address,
    }
}
