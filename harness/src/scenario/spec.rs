//! A scenario file's keys. The comments here are the descriptions in the JSON Schema.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::expect::Expectation;
use super::game::GameSpec;
use super::hosts::{HostList, Name, Names};
use super::presets::Preset;
use super::programs::ProgramSpec;
use super::radio::RadioSpec;
use super::tcp::TcpSpec;
use crate::network::{Aqm, JitterShape};
use crate::units::{QueueSize, Rate, Share, Span, written_as};

/// A laglab scenario.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// One line on what it is for.
    pub description: Option<String>,
    /// The hosts' names, or how many (h1 to hN).
    pub hosts: Option<HostList>,
    /// Hosts and delays from a file of measured round trips.
    pub matrix: Option<MatrixSpec>,
    /// Hosts and delays drawn anew for each repeat.
    pub generate: Option<GenerateSpec>,
    /// The link of every pair that is not listed.
    pub default_link: Option<Settings>,
    /// Links between given hosts.
    #[serde(default)]
    pub links: Vec<LinkSpec>,
    /// Hosts' own uplinks and downlinks.
    #[serde(default)]
    pub access: Vec<AccessSpec>,
    /// Named links that several pairs share.
    #[serde(default)]
    pub bottlenecks: Vec<BottleneckSpec>,
    /// Puts every host on one 802.11b channel.
    pub radio: Option<RadioSpec>,
    /// What changes during a trial.
    #[serde(default)]
    pub events: Vec<EventSpec>,
    /// The sample game.
    pub game: Option<GameSpec>,
    /// Your own values. Programs get each as $LAGLAB_NAME.
    #[serde(default)]
    pub vars: BTreeMap<String, Value>,
    /// Your own programs.
    #[serde(default)]
    pub programs: Vec<ProgramSpec>,
    /// Files and folders that the programs depend on, besides those that `run` names.
    pub inputs: Option<Many<String>>,
    /// The hosts' TCP, or a list of such settings, each with its `host`.
    pub tcp: Option<Many<TcpSpec>>,
    /// Limits on metrics, and how `compare` is to judge them.
    #[serde(default)]
    pub expect: BTreeMap<String, Expectation>,
    /// Keys to sweep, as `--set` would, each with its list of values.
    #[serde(default)]
    pub sweep: BTreeMap<String, Many<Value>>,
    /// How long a trial lasts (10s).
    pub duration: Option<Span>,
    /// The game's latency and loss, and programs' samples, count from here (0s).
    pub measure_from: Option<Span>,
    /// Trials of each combination (3).
    pub repeat: Option<u32>,
    /// Decides every draw (1).
    pub seed: Option<u64>,
    /// How late the emulator and the nodes may run at the 99th percentile (limits that follow the harm).
    pub tolerance: Option<Span>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MatrixSpec {
    /// CSV, TSV, white space or cloudping's JSON.
    pub file: String,
    /// The unit of its round trips: us, ms or s.
    pub unit: String,
    /// These hosts, or this many at random for each repeat (all).
    pub pick: Option<HostList>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Shape {
    /// Players at random in a square, and a host called `server` in the middle.
    Plane,
    /// Regions, last miles and some badly routed pairs.
    Internet,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GenerateSpec {
    pub layout: Shape,
    /// How many: h1 to hN.
    pub players: usize,
    /// The one-way time across the map (100ms).
    pub size: Option<Span>,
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

/// A file, or a file with the names of its columns.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct TraceSpec {
    pub file: String,
    pub columns: Option<Vec<String>>,
}
written_as!(TraceSpec, {
    "type": ["string", "object"],
    "properties": { "file": { "type": "string" }, "columns": { "type": "array", "items": { "type": "string" } } },
    "additionalProperties": false,
});

impl TryFrom<Value> for TraceSpec {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Long {
            file: String,
            columns: Option<Vec<String>>,
        }
        match value {
            Value::String(file) => Ok(Self {
                file,
                columns: None,
            }),
            long => Long::deserialize(long)
                .map(|Long { file, columns }| Self { file, columns })
                .map_err(|error| error.to_string()),
        }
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
        /// The largest IP packet, in bytes (1500).
        mtu: u32,
        /// Counts IP bytes.
        rate: Rate,
        /// Packets, bytes or time that may wait for the rate.
        queue: QueueSize,
        /// What the queue drops (drop-tail).
        aqm: Aqm,
        /// A recording of rate, delay or loss.
        trace: TraceSpec,
    }
    LinkSpec {
        /// Both directions between these hosts or groups.
        pub between: Option<Vec<Names>>,
        /// One direction, from these hosts.
        pub from: Option<Names>,
        /// To these.
        pub to: Option<Names>,
    }
    AccessSpec {
        /// Each of these hosts gets its own.
        pub host: Names,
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
        /// Changes the links between these hosts or groups.
        pub between: Option<Vec<Names>>,
        /// Changes the links from these hosts.
        pub from: Option<Names>,
        /// To these.
        pub to: Option<Names>,
        /// Changes these hosts' access links.
        pub access: Option<Names>,
        /// Only the uplink or the downlink (both).
        pub direction: Option<Direction>,
        /// Changes this bottleneck.
        pub bottleneck: Option<Name>,
        /// Cuts these hosts or groups off from one another; a single one from all others.
        pub partition: Option<Vec<Names>>,
        /// Cuts only the way from each group to those after it.
        pub one_way: Option<bool>,
        /// Ends all partitions.
        pub heal: Option<bool>,
        /// Ends these hosts' processes at once.
        pub kill: Option<Names>,
        /// Starts them again, ending them first if need be.
        pub restart: Option<Names>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Direction {
    Up,
    Down,
}

/// One value, or a list of them.
#[derive(Clone, Debug)]
pub struct Many<T>(pub Vec<T>);

impl<'de, T: serde::de::DeserializeOwned> Deserialize<'de> for Many<T> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let values = match Value::deserialize(deserializer)? {
            Value::Array(values) if values.is_empty() => {
                return Err(serde::de::Error::custom(
                    "this list is empty; name at least one",
                ));
            }
            Value::Array(values) => values,
            value => vec![value],
        };
        values
            .into_iter()
            .map(T::deserialize)
            .collect::<Result<_, _>>()
            .map(Self)
            .map_err(serde::de::Error::custom)
    }
}

impl<T: JsonSchema> JsonSchema for Many<T> {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        format!("{}OrList", T::schema_name()).into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "anyOf": [generator.subschema_for::<T>(), generator.subschema_for::<Vec<T>>()] })
    }
}
