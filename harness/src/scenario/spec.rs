//! A scenario file's keys. The comments here are the descriptions in the JSON Schema.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::expect::Expectation;
use super::forms::{Many, OrShort};
use super::game::{GameSpec, OverlaySpec};
use super::hosts::HostList;
use super::link_spec::{
    AccessSpec, BottleneckSpec, EventSpec, LinkSpec, RouterList, Settings, TopologySpec,
};
use super::nat_spec::NatSpec;
use super::programs::ProgramSpec;
use super::radio::RadioSpec;
use super::repeat::Repeat;
use super::tcp::TcpSpec;
use super::traffic::TrafficSpec;
use crate::units::Span;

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
    /// The routers' names, or how many (r1 to rN).
    pub routers: Option<RouterList>,
    /// Routers and their links from a file.
    pub topology: Option<OrShort<TopologySpec>>,
    /// How long routes take to follow a link that goes down or up (1s).
    pub reroute_after: Option<Span>,
    /// The link of every pair that has no listed link and no path through routers.
    pub default_link: Option<Settings>,
    /// Links between given hosts and routers.
    #[serde(default)]
    pub links: Vec<LinkSpec>,
    /// Hosts' own uplinks and downlinks.
    #[serde(default)]
    pub access: Vec<AccessSpec>,
    /// Named links that several pairs share.
    #[serde(default)]
    pub bottlenecks: Vec<BottleneckSpec>,
    /// NATs and firewalls, with what is behind each.
    #[serde(default)]
    pub nats: Vec<NatSpec>,
    /// Puts every host on one 802.11 channel.
    pub radio: Option<RadioSpec>,
    /// What changes during a trial.
    #[serde(default)]
    pub events: Vec<EventSpec>,
    /// The sample game.
    pub game: Option<GameSpec>,
    /// Carries your programs' packets by the game's modes.
    pub overlay: Option<OverlaySpec>,
    /// Your own values. Programs get each as $LAGLAB_NAME.
    #[serde(default)]
    pub vars: BTreeMap<String, Value>,
    /// Your own programs.
    #[serde(default)]
    pub programs: Vec<ProgramSpec>,
    /// Built-in bulk TCP and paced UDP.
    #[serde(default)]
    pub traffic: Vec<TrafficSpec>,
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
    /// Named changes to the scenario, with keys as `--set` takes them. The first is the baseline.
    pub variants: Option<BTreeMap<String, Value>>,
    /// How long a trial lasts (10s, or as long as its `traffic` needs).
    pub duration: Option<Span>,
    /// The game's latency and loss, programs' samples, flows and links count from here (0s).
    pub measure_from: Option<Span>,
    /// Trials of each combination (3), or a `min` and a `max` to go on until each comparison is decided.
    #[serde(default)]
    pub repeat: Repeat,
    /// Decides every draw (1).
    pub seed: Option<u64>,
    /// How late the emulator and the nodes may run at the 99th percentile (limits that follow the harm).
    pub tolerance: Option<Span>,
}

impl Spec {
    /// The settings of its modes, whether those carry the sample game or an overlay.
    pub fn protocol(&self) -> Option<GameSpec> {
        self.overlay
            .as_ref()
            .map(OverlaySpec::protocol)
            .or_else(|| self.game.clone())
    }

    pub fn has_modes(&self) -> bool {
        self.game.is_some() || self.overlay.is_some()
    }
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
