//! What one direction of a link does to packets.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The hosts' interfaces have this MTU.
pub const FULL_MTU: u32 = 1500;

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

/// What a full or standing queue drops.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Aqm {
    #[default]
    DropTail,
    Codel,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Capacity {
    Packets(u64),
    Bytes(u64),
    Time(Duration),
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
    aqm: Aqm = Aqm::DropTail,
    /// An index into the layout's traces.
    trace: Option<usize> = None,
}

impl Link {
    /// Whether it does nothing but delay every packet alike.
    pub fn is_plain(&self) -> bool {
        *self
            == Self {
                delay: self.delay,
                jitter_shape: self.jitter_shape,
                burst: self.burst,
                ..Self::default()
            }
    }

    /// Gilbert's chances of entering and of leaving the losing state, where losses come in bursts. If independent
    /// losses would already make longer runs than `burst`, they stay independent, so that the loss itself holds.
    pub fn gilbert(&self) -> Option<(f64, f64)> {
        let leave = 1.0 / self.burst;
        let enter = leave * self.loss / (1.0 - self.loss);
        (self.burst >= 1.0 && self.loss > 0.0 && enter <= 1.0).then_some((enter, leave))
    }

    /// Without a `queue`: 100 ms of full-size packets, but at least Dummynet's 50, or 1,000 where CoDel keeps it short.
    pub fn capacity(&self, rate: f64) -> Capacity {
        let least = if self.aqm == Aqm::Codel { 1000 } else { 50 };
        self.queue.unwrap_or(Capacity::Packets(
            ((rate * 0.1 / f64::from(FULL_MTU * 8)) as u64).max(least),
        ))
    }
}
