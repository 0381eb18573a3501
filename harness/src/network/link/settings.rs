//! What one direction of a link does to packets.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::units::Capacity;

use crate::network::Aqm;

/// Ethernet's MTU, which hosts and links have unless the scenario says otherwise.
pub const FULL_MTU: u32 = 1500;
pub const MAX_MTU: u32 = 9000;
/// Of a link that leaves the MTU to the others on its path.
pub const NO_MTU: u32 = u32::MAX;
/// Without a `queue`, this much of the rate may wait.
const DEFAULT_QUEUE: Duration = Duration::from_millis(100);

/// How delays scatter. In each shape `jitter` is the standard deviation and `delay` the mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum JitterShape {
    Uniform,
    #[default]
    Normal,
    /// Log-normal: mostly a little early, now and then very late.
    LongTail,
}

/// A token bucket, which drops what exceeds it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Police {
    /// Bits of IP a second.
    pub rate: f64,
    pub burst_bytes: u64,
}

/// Which trace a link follows, and from where.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TraceUse {
    /// An index into the layout's traces.
    pub index: usize,
    pub offset: Offset,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Offset {
    Fixed(Duration),
    /// A seeded point, the same in both directions.
    Random,
}

/// Good and bad times that take turns, with exponentially distributed lengths.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spells {
    pub good: Duration,
    pub bad: Duration,
    /// Added in a bad spell.
    pub delay: Duration,
    pub loss: f64,
}

/// Declares the settings once, as a whole link and as a change to some of them.
macro_rules! settings {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $default:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
        pub struct Link {
            $($(#[$doc])* pub $name: $type,)*
        }

        /// A link that changes nothing.
        impl Default for Link {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        /// New values for some of a link's settings.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
        pub struct Patch {
            $(pub $name: Option<$type>,)*
        }

        impl Link {
            pub fn patched(self, patch: &Patch) -> Self {
                Self { $($name: patch.$name.unwrap_or(self.$name),)* }
            }
        }

        impl Patch {
            /// This patch, with `base` filling what it leaves open.
            pub fn over(self, base: Self) -> Self {
                Self { $($name: self.$name.or(base.$name),)* }
            }
        }

        impl From<Link> for Patch {
            fn from(link: Link) -> Self {
                Self { $($name: Some(link.$name),)* }
            }
        }
    };
}

settings! {
    delay: Duration = Duration::ZERO,
    jitter: Duration = Duration::ZERO,
    jitter_shape: JitterShape = JitterShape::Normal,
    keep_order: bool = true,
    loss: f64 = 0.0,
    /// The mean run of lost packets; 0 for independent losses.
    burst: f64 = 0.0,
    spells: Option<Spells> = None,
    duplicate: f64 = 0.0,
    corrupt: f64 = 0.0,
    /// The share of packets that skip the delay.
    reorder: f64 = 0.0,
    mtu: u32 = FULL_MTU,
    /// Bits of IP a second.
    rate: Option<f64> = None,
    queue: Option<Capacity> = None,
    aqm: Aqm = Aqm::DROP_TAIL,
    police: Option<Police> = None,
    /// An index into the layout's lists of packets to drop.
    drop: Option<usize> = None,
    trace: Option<TraceUse> = None,
    is_down: bool = false,
}

impl Link {
    /// What access links and bottlenecks start from.
    pub fn transparent() -> Self {
        Self {
            mtu: NO_MTU,
            ..Self::default()
        }
    }

    /// Whether it delays alike every packet that fits its MTU, and does nothing else.
    pub fn is_plain(&self) -> bool {
        *self
            == Self {
                delay: self.delay,
                jitter_shape: self.jitter_shape,
                burst: self.burst,
                mtu: self.mtu,
                queue: self.queue,
                aqm: self.aqm,
                ..Self::default()
            }
    }

    /// How it loses packets in runs, if it does.
    pub fn gilbert(&self) -> Option<Gilbert> {
        Gilbert::new(self.loss, self.burst)
    }

    /// What may wait when the link runs at this rate.
    pub fn capacity(&self, rate: f64) -> Capacity {
        self.queue.unwrap_or_else(|| {
            let packets = rate * DEFAULT_QUEUE.as_secs_f64() / f64::from(FULL_MTU * 8);
            Capacity::Packets((packets as u64).max(self.aqm.kind.usual_limit()))
        })
    }
}

/// The chances of entering and of leaving the losing state in Gilbert's model.
#[derive(Clone, Copy, Debug)]
pub struct Gilbert {
    pub enter: f64,
    pub leave: f64,
}

impl Gilbert {
    /// If independent losses would already make longer runs than `burst`, they stay independent, so that the loss
    /// itself holds.
    pub fn new(loss: f64, burst: f64) -> Option<Self> {
        let leave = 1.0 / burst;
        let enter = leave * loss / (1.0 - loss);
        (burst >= 1.0 && loss > 0.0 && enter <= 1.0).then_some(Self { enter, leave })
    }
}
