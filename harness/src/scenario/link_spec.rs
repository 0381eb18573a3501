//! The keys that describe links, routers and events. The comments here are the descriptions in the JSON Schema.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::forms::{HasMainKey, Many, OrShort};
use super::hosts::{Name, Names};
use super::presets::Preset;
use crate::data::topology::MAX_ROUTERS;
use crate::network::{AqmKind, JitterShape, Offset};
use crate::units::{Bytes, QueueSize, Rate, Share, Span, text_of, written_as};

/// The routers' names, or how many.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct RouterList(pub Vec<Name>);
written_as!(RouterList, { "type": ["integer", "array"], "items": { "type": ["string", "integer"] } });

impl TryFrom<Value> for RouterList {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let listed = value.as_array().map(|names| names.len() as u64);
        match (value.as_u64().or(listed), value) {
            (Some(count), _) if count > MAX_ROUTERS as u64 => Err(format!(
                "a network has at most {MAX_ROUTERS} routers, not {count}"
            )),
            (_, Value::Array(names)) => {
                let names = names.into_iter().map(Name::try_from);
                names.collect::<Result<_, _>>().map(Self)
            }
            (Some(count), _) => Ok(Self((1..=count).map(|it| Name(format!("r{it}"))).collect())),
            (None, other) => Err(format!(
                "expected a list such as `[r1, r2]` or a count, not `{}`",
                text_of(&other)
            )),
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TopologySpec {
    /// GML or GraphML, from the Topology Zoo, TopoHub or Shadow.
    pub file: String,
    /// For a host, the name or the id of its router (one of its own name, or else a seeded draw).
    #[serde(default)]
    pub attach: BTreeMap<String, Name>,
    /// Settings for all of the file's links, which override what it says.
    pub each_link: Option<Settings>,
}

impl HasMainKey for TopologySpec {
    const MAIN_KEY: &str = "file";
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AqmSpec {
    pub kind: AqmKind,
    /// The queue delay that it aims for (5ms for the CoDels, and 15ms for the others).
    pub target: Option<Span>,
    /// CoDel's window (100ms), or the time between the updates of PIE (15ms) and DualPI2 (16ms).
    pub interval: Option<Span>,
    /// Whether it marks the packets that allow it, in place of dropping them (true for fq-codel and dualpi2).
    pub ecn: Option<bool>,
    /// The bytes that fq-codel lets a flow send in its turn (1500).
    pub quantum: Option<u32>,
    /// The delay above which dualpi2 marks all low-latency packets (1ms).
    pub threshold: Option<Span>,
}

impl HasMainKey for AqmSpec {
    const MAIN_KEY: &str = "kind";
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PoliceSpec {
    /// How fast the bucket fills; `unlimited` removes it.
    pub rate: Rate,
    /// How much it holds.
    pub burst: Option<Bytes>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SpellsSpec {
    /// The mean length of a good spell.
    pub good: Span,
    /// The mean length of a bad one; 0s turns spells off.
    pub bad: Span,
    /// Delay added in a bad spell.
    pub delay: Option<Span>,
    /// Loss added in a bad spell.
    pub loss: Option<Share>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TraceSpec {
    pub file: String,
    /// Their names, if the file has no header.
    pub columns: Option<Vec<String>>,
    /// Where in the trace to begin (0s), or `random` for another point in each repeat.
    pub offset: Option<TraceOffset>,
}

impl HasMainKey for TraceSpec {
    const MAIN_KEY: &str = "file";
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct TraceOffset(pub Offset);
written_as!(TraceOffset, { "type": ["string", "integer"], "examples": ["30s", "random"] });

impl TryFrom<Value> for TraceOffset {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        if text_of(&value).trim().eq_ignore_ascii_case("random") {
            return Ok(Self(Offset::Random));
        }
        let span = Span::try_from(value).map_err(|why| format!("{why}, or write `random`"))?;
        Ok(Self(Offset::Fixed(span.0)))
    }
}

/// Gives each kind of entry the keys of a link. serde's `flatten` would let unknown keys through.
macro_rules! with_settings {
    ($settings:tt $($entry:ident $own:tt)*) => {
        with_settings!(@struct Settings {} $settings);
        $(with_settings!(@struct $entry $own $settings); with_settings!(@view $entry $settings);)*
    };
    (@struct $entry:ident { $($own:tt)* } { $($(#[$doc:meta])* $key:ident: $type:ty,)* }) => {
        #[derive(Clone, Debug, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $entry {
            $($own)*
            $($(#[$doc])* pub $key: Option<$type>,)*
        }
    };
    (@view $entry:ident { $($(#[$doc:meta])* $key:ident: $type:ty,)* }) => {
        impl $entry {
            pub fn settings(&self) -> Settings {
                Settings { $($key: self.$key.clone(),)* }
            }
        }
    };
}

with_settings! {
    {
        /// Named settings, which the other keys override.
        preset: Preset,
        /// One way.
        delay: Span,
        /// There and back; half of it each way.
        rtt: Span,
        /// The standard deviation of the delay.
        jitter: Span,
        /// How delays scatter (normal).
        jitter_shape: JitterShape,
        /// Whether a packet waits for those before it (true).
        keep_order: bool,
        /// In each direction.
        loss: Share,
        /// The mean run of lost packets; 0 for independent losses.
        burst: f64,
        /// Good and bad times.
        spells: SpellsSpec,
        /// Packets sent twice.
        duplicate: Share,
        /// Packets with one bit flipped.
        corrupt: Share,
        /// Packets that skip the delay.
        reorder: Share,
        /// The largest IP packet, in bytes (1500), up to 9000.
        mtu: u32,
        /// Counts IP bytes.
        rate: Rate,
        /// What may wait for the rate: packets, bytes, time, `bdp` or `unlimited`.
        queue: QueueSize,
        /// What the queue drops (drop-tail).
        aqm: OrShort<AqmSpec>,
        /// A token bucket, which drops what exceeds it.
        police: PoliceSpec,
        /// The numbers of packets to lose, counted from 1 in each direction.
        drop: Vec<u64>,
        /// A recording of rate, delay or loss.
        trace: OrShort<TraceSpec>,
    }
    LinkSpec {
        /// Both directions between these hosts, routers or groups.
        pub between: Option<Vec<Names>>,
        /// One direction, from these hosts.
        pub from: Option<Names>,
        /// To these.
        pub to: Option<Names>,
    }
    AccessSpec {
        /// Each of these hosts gets its own.
        pub host: Names,
        /// Gives them an interface of this name, and the link is that one's (all that they have).
        pub interface: Option<Name>,
        /// Only the uplink or the downlink (both).
        pub direction: Option<Direction>,
    }
    BottleneckSpec {
        pub name: Name,
        /// Two groups of hosts; each direction has the capacity to itself.
        pub between: Option<Vec<Names>>,
        /// One direction, from these hosts.
        pub from: Option<Names>,
        /// To these.
        pub to: Option<Names>,
    }
    EventSpec {
        /// From time zero.
        pub at: Span,
        /// Changes the links between these hosts, routers or groups.
        pub between: Option<Vec<Names>>,
        /// Changes the links from these hosts.
        pub from: Option<Names>,
        /// To these.
        pub to: Option<Names>,
        /// Changes these hosts' or interfaces' access links.
        pub access: Option<Names>,
        /// Only the uplink or the downlink (both).
        pub direction: Option<Direction>,
        /// Changes this bottleneck.
        pub bottleneck: Option<Name>,
        /// Fails the link between two nodes or all links of one router, or takes an interface's carrier away.
        pub down: Option<Many<Names>>,
        /// Mends them.
        pub up: Option<Many<Names>>,
        /// Cuts these hosts or groups off from one another; a single one from all others.
        pub partition: Option<Vec<Names>>,
        /// Cuts only the way from each group to those after it.
        pub one_way: Option<bool>,
        /// Ends all partitions.
        pub heal: Option<bool>,
        /// Ends these hosts' processes at once.
        pub kill: Option<Names>,
        /// The same, and the hosts fall silent, so that their kernels cannot say goodbye.
        pub crash: Option<Names>,
        /// Stops these hosts' processes where they are.
        pub pause: Option<Names>,
        /// Lets them go on.
        pub resume: Option<Names>,
        /// Starts their processes again, ending them first if need be.
        pub restart: Option<Names>,
        /// These NATs forget their mappings, and give out other ports.
        pub rebind: Option<Names>,
        /// These NATs, hosts or interfaces get new addresses.
        pub readdress: Option<Names>,
    }
}

impl EventSpec {
    /// Whether it has a key that does nothing unless its link has another.
    pub fn depends_on_other_keys(&self) -> bool {
        self.queue.is_some()
            || self.aqm.is_some()
            || self.reorder.is_some()
            || self.burst.is_some()
            || self.police.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Direction {
    Up,
    Down,
}
