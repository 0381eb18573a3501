//! The numbers by which the parts of a network are known.

/// A host's place in the scenario's list.
pub type Host = usize;
/// A host, or a router. The routers follow the hosts.
pub type Node = usize;
/// A host's first interface has the host's own number. The further ones follow those of all hosts.
pub type InterfaceId = usize;
/// A NAT's place in the scenario's list.
pub type NatId = usize;
