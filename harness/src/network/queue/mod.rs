//! What waits in front of a link's rate, and who decides which packet leaves next.

mod codel;
mod dualpi2;
mod fifo;
mod fq_codel;
mod pie;

use std::time::Duration;

use laglab_node::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::codel::Codel;
use self::dualpi2::DualPi2;
use self::fifo::Fifo;
use self::fq_codel::FqCodel;
use self::pie::Pie;
use super::{Cause, FULL_MTU, Packet};

/// What a full or standing queue drops.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum AqmKind {
    #[serde(alias = "droptail")]
    DropTail,
    Codel,
    FqCodel,
    Pie,
    Dualpi2,
}

impl AqmKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::DropTail => "drop-tail",
            Self::Codel => "codel",
            Self::FqCodel => "fq-codel",
            Self::Pie => "pie",
            Self::Dualpi2 => "dualpi2",
        }
    }

    /// In packets: Dummynet's for drop-tail, and Linux's for the others.
    pub fn usual_limit(self) -> u64 {
        match self {
            Self::DropTail => 50,
            Self::Codel | Self::Pie => 1000,
            Self::FqCodel => 10_240,
            Self::Dualpi2 => 10_000,
        }
    }
}

/// A queue discipline with its settings. Each kind reads only its own.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Aqm {
    pub kind: AqmKind,
    /// The queue delay that it aims for.
    pub target: Duration,
    /// CoDel's window, or the time between a PI controller's updates.
    pub interval: Duration,
    pub ecn: bool,
    /// The bytes that fq_codel lets a flow send in its turn.
    pub quantum: u32,
    /// The delay above which DualPI2 marks every packet of its low-latency queue.
    pub threshold: Duration,
}

impl Aqm {
    pub const DROP_TAIL: Self = Self::usual(AqmKind::DropTail);

    /// The RFC's settings, and where it leaves a choice, Linux's.
    pub const fn usual(kind: AqmKind) -> Self {
        let (target_ms, interval_ms) = match kind {
            AqmKind::DropTail => (0, 0),
            AqmKind::Codel | AqmKind::FqCodel => (5, 100),
            AqmKind::Pie => (15, 15),
            AqmKind::Dualpi2 => (15, 16),
        };
        Self {
            kind,
            target: Duration::from_millis(target_ms),
            interval: Duration::from_millis(interval_ms),
            ecn: matches!(kind, AqmKind::FqCodel | AqmKind::Dualpi2),
            quantum: FULL_MTU,
            threshold: Duration::from_millis(1),
        }
    }
}

/// A capacity, once the link's rate is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Packets(u64),
    Bytes(u64),
    /// Bytes that were worked out from a time. However few they are, one packet may wait.
    AboutBytes(u64),
    None,
}

/// What waits. The packet being sent is not among it.
#[derive(Clone, Copy, Default)]
pub struct Backlog {
    pub packets: u64,
    pub bytes: u64,
}

impl Backlog {
    fn with(self, bytes: u32) -> Self {
        Self {
            packets: self.packets + 1,
            bytes: self.bytes + u64::from(bytes),
        }
    }

    fn without(self, bytes: u32) -> Self {
        Self {
            packets: self.packets - 1,
            bytes: self.bytes - u64::from(bytes),
        }
    }

    fn exceeds(self, limit: Limit) -> bool {
        match limit {
            Limit::Packets(packets) => self.packets > packets,
            Limit::Bytes(bytes) => self.bytes > bytes,
            Limit::AboutBytes(bytes) => self.bytes > bytes && self.packets > 1,
            Limit::None => false,
        }
    }
}

pub struct Waiting<P> {
    pub packet: Packet<P>,
    pub since: Time,
}

/// What queues have done to tell senders of congestion, until the network books it.
pub struct Signals<P> {
    pub dropped: Vec<(Packet<P>, Cause)>,
    pub marked: u64,
}

impl<P> Default for Signals<P> {
    fn default() -> Self {
        Self {
            dropped: Vec::new(),
            marked: 0,
        }
    }
}

impl<P> Signals<P> {
    pub fn drop(&mut self, waiting: Waiting<P>, cause: Cause) {
        self.dropped.push((waiting.packet, cause));
    }

    /// Says whether the packet could be marked.
    fn mark(&mut self, waiting: &mut Waiting<P>) -> bool {
        let is_marked = waiting.packet.mark();
        self.marked += u64::from(is_marked);
        is_marked
    }
}

pub enum Queue<P> {
    DropTail(Fifo<P>),
    Codel(Fifo<P>, Codel),
    FqCodel(FqCodel<P>),
    Pie(Pie<P>),
    DualPi2(DualPi2<P>),
}

impl<P> Queue<P> {
    /// `mtu` is the longest packet that it will be given.
    pub fn new(aqm: Aqm, mtu: u32, seed: u64, now: Time) -> Self {
        match aqm.kind {
            AqmKind::DropTail => Self::DropTail(Fifo::default()),
            AqmKind::Codel => Self::Codel(Fifo::default(), Codel::new(aqm, mtu)),
            AqmKind::FqCodel => Self::FqCodel(FqCodel::new(aqm, mtu, seed)),
            AqmKind::Pie => Self::Pie(Pie::new(aqm, mtu, seed, now)),
            AqmKind::Dualpi2 => Self::DualPi2(DualPi2::new(aqm, mtu, seed, now)),
        }
    }

    pub fn backlog(&self) -> Backlog {
        match self {
            Self::DropTail(fifo) | Self::Codel(fifo, _) => fifo.backlog(),
            Self::FqCodel(queue) => queue.backlog(),
            Self::Pie(queue) => queue.backlog(),
            Self::DualPi2(queue) => queue.backlog(),
        }
    }

    pub fn enqueue(&mut self, waiting: Waiting<P>, limit: Limit, signals: &mut Signals<P>) {
        let is_full = self.backlog().with(waiting.packet.bytes()).exceeds(limit);
        match self {
            // It makes room at the cost of its fattest flow.
            Self::FqCodel(queue) => queue.enqueue(waiting, limit, signals),
            _ if is_full => signals.drop(waiting, Cause::QueueFull),
            Self::DropTail(fifo) | Self::Codel(fifo, _) => fifo.push(waiting),
            Self::Pie(queue) => queue.enqueue(waiting, signals),
            Self::DualPi2(queue) => queue.enqueue(waiting),
        }
    }

    /// The link calls it whenever it is free, even if nothing waits.
    pub fn dequeue(&mut self, now: Time, signals: &mut Signals<P>) -> Option<Waiting<P>> {
        match self {
            Self::DropTail(fifo) => fifo.pop(),
            Self::Codel(fifo, codel) => codel.dequeue(now, fifo, 0, signals),
            Self::FqCodel(queue) => queue.dequeue(now, signals),
            Self::Pie(queue) => queue.dequeue(now),
            Self::DualPi2(queue) => queue.dequeue(now, signals),
        }
    }

    /// Takes out all that waits, the oldest first, without judging any.
    pub fn drain(&mut self) -> Vec<Waiting<P>> {
        let mut all: Vec<_> = match self {
            Self::DropTail(fifo) | Self::Codel(fifo, _) => fifo.drain().collect(),
            Self::FqCodel(queue) => queue.drain(),
            Self::Pie(queue) => queue.drain(),
            Self::DualPi2(queue) => queue.drain(),
        };
        all.sort_by_key(|waiting| (waiting.since, waiting.packet.serial));
        all
    }
}
