//! What became of every packet.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Why a packet was dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Loss,
    QueueFull,
    Codel,
    Pie,
    DualPi2,
    Policer,
    /// Its number was under `drop`.
    Listed,
    LinkDown,
    NoRoute,
    TtlExpired,
    /// A frame's last attempt on the radio failed, by itself or for another frame.
    WeakSignal,
    Collision,
    Partition,
    /// Its sender or its receiver had crashed.
    Crashed,
    /// It arrived with a bit flipped. Only its flow counts it so, since its links did deliver it.
    Corrupted,
    NoLink,
    NoSuchHost,
    TooBig,
    /// It was for an address behind a NAT that its sender is not behind.
    PrivateAddress,
    /// It was for an address that a `readdress` has taken away.
    FormerAddress,
    NoMapping,
    Filtered,
    NoHairpin,
    NatFull,
    /// A NAT translates only TCP, UDP and ICMP.
    Untranslatable,
    Firewall,
    /// An event or a program had taken the interface down.
    InterfaceDown,
    /// The kernel's queue does not say whether it was full or chose to drop.
    Netem,
    /// The emulator's receive ring overflowed.
    RingFull,
    /// The packets in flight reached the memory bound.
    Memory,
    /// The kernel would not take or pass on the packet.
    Kernel,
    /// A host sent an offloaded batch that the emulator's rings cannot hold.
    HugeBatch,
    /// A game node's socket overflowed.
    SocketFull,
}

impl Cause {
    /// Whether the scenario asked for such drops. Any other makes the trial invalid.
    pub fn is_asked_for(self) -> bool {
        !matches!(
            self,
            Self::RingFull | Self::Memory | Self::Kernel | Self::HugeBatch | Self::SocketFull
        )
    }

    /// Whether it means that a link had more to carry than it could.
    pub fn is_congestion(self) -> bool {
        matches!(
            self,
            Self::QueueFull | Self::Codel | Self::Pie | Self::DualPi2 | Self::Policer
        )
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Loss => "loss",
            Self::QueueFull => "full queue",
            Self::Codel => "CoDel",
            Self::Pie => "PIE",
            Self::DualPi2 => "DualPI2",
            Self::Policer => "policer",
            Self::Listed => "listed under drop",
            Self::LinkDown => "link down",
            Self::NoRoute => "no route",
            Self::TtlExpired => "TTL expired",
            Self::HugeBatch => "a program raised eth0's gso_max_segs",
            Self::WeakSignal => "weak signal",
            Self::Collision => "collision",
            Self::PrivateAddress => "private address",
            Self::FormerAddress => "former address",
            Self::NoMapping => "no mapping",
            Self::Filtered => "the NAT's filter",
            Self::NoHairpin => "no hairpinning",
            Self::NatFull => "full NAT",
            Self::Untranslatable => "a protocol that NATs do not pass",
            Self::Firewall => "firewall",
            Self::Partition => "partition",
            Self::Crashed => "host crashed",
            Self::Corrupted => "corrupted",
            Self::NoLink => "no link",
            Self::NoSuchHost => "no such host",
            Self::TooBig => "over the MTU",
            Self::InterfaceDown => "interface down",
            Self::Netem => "netem's loss or queue",
            Self::RingFull => "the emulator fell behind",
            Self::Memory => "the emulator's memory bound",
            Self::Kernel => "the kernel",
            Self::SocketFull => "a node's full socket",
        }
    }
}

/// The whole network's packets: `offered + duplicated = delivered + dropped + in_flight`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    pub offered: u64,
    pub duplicated: u64,
    pub delivered: u64,
    /// Of those delivered, how many had a bit flipped.
    pub corrupted: u64,
    /// How often a queue set CE on a packet.
    #[serde(default)]
    pub marked: u64,
    pub dropped: BTreeMap<Cause, u64>,
    pub in_flight: u64,
}

impl Ledger {
    pub fn drop(&mut self, cause: Cause, packets: u64) {
        if packets > 0 {
            *self.dropped.entry(cause).or_default() += packets;
        }
    }

    /// Packets that never reached the links.
    pub fn turn_away(&mut self, cause: Cause, packets: u64) {
        self.offered += packets;
        self.drop(cause, packets);
    }

    /// Packets that crossed their links and were lost after all.
    pub fn take_back(&mut self, cause: Cause, packets: u64) {
        self.delivered = self.delivered.saturating_sub(packets);
        self.drop(cause, packets);
    }

    pub fn all_dropped(&self) -> u64 {
        self.dropped.values().sum()
    }

    pub fn balances(&self) -> bool {
        self.offered + self.duplicated == self.delivered + self.all_dropped() + self.in_flight
    }
}

/// One link's counters.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    pub packets: u64,
    pub bytes: u64,
    pub dropped: BTreeMap<Cause, u64>,
    pub marked: u64,
}
