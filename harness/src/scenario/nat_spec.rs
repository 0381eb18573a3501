//! The keys of `nats`. The comments here are the descriptions in the JSON Schema.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::forms::{HasMainKey, Many, OrShort};
use super::hosts::{Name, Names};
use crate::network::{Dependence, PortChoice, Ports, Protocol};
use crate::units::{Span, text_of, written_as};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NatSpec {
    pub name: Name,
    /// The hosts, interfaces and other NATs that are directly behind it.
    pub hosts: Names,
    /// Short for `mapping`, `filtering` and `ports`, which override it (port-restricted).
    #[serde(rename = "type", default)]
    pub kind: NatType,
    /// What of the remote end an outside port is for.
    pub mapping: Option<Dependence>,
    /// What of the remote end a host must have sent to, before its packets come in.
    pub filtering: Option<Dependence>,
    /// Which outside port a new mapping gets.
    pub ports: Option<PortChoice>,
    /// How long it remembers an idle conversation that is not TCP (30s).
    pub udp_timeout: Option<Span>,
    /// The same for an established TCP connection (124min).
    pub tcp_timeout: Option<Span>,
    /// Whether datagrams from outside count against the time-out too (true).
    pub inbound_refresh: Option<bool>,
    /// Whether its hosts can reach one another by its outside address (false).
    pub hairpin: Option<bool>,
    /// With so many mappings it drops what would need another (50000).
    pub max_mappings: Option<usize>,
    /// Ports that are open to all.
    pub forward: Option<Many<OrShort<ForwardSpec>>>,
    /// What its firewall stops, in both directions.
    pub block: Option<Many<PortsSpec>>,
    /// Exceptions to `block`. Without that key, all else is stopped.
    pub allow: Option<Many<PortsSpec>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ForwardSpec {
    pub port: PortsSpec,
    /// A host or an interface behind the NAT (the first).
    pub to: Option<Name>,
}

impl HasMainKey for ForwardSpec {
    const MAIN_KEY: &str = "port";
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum NatType {
    /// It neither translates nor filters.
    None,
    FullCone,
    Restricted,
    #[default]
    PortRestricted,
    Symmetric,
    /// Symmetric, with its ports in order.
    Sequential,
}

impl NatType {
    pub fn mapping(self) -> Dependence {
        match self {
            Self::None => Dependence::None,
            Self::FullCone | Self::Restricted | Self::PortRestricted => {
                Dependence::EndpointIndependent
            }
            Self::Symmetric | Self::Sequential => Dependence::AddressAndPortDependent,
        }
    }

    pub fn filtering(self) -> Dependence {
        match self {
            Self::None => Dependence::None,
            Self::FullCone => Dependence::EndpointIndependent,
            Self::Restricted => Dependence::AddressDependent,
            Self::PortRestricted | Self::Symmetric | Self::Sequential => {
                Dependence::AddressAndPortDependent
            }
        }
    }

    pub fn ports(self) -> PortChoice {
        match self {
            Self::Symmetric => PortChoice::Random,
            Self::Sequential => PortChoice::Sequential,
            _ => PortChoice::Kept,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct PortsSpec(pub Ports);
written_as!(PortsSpec, { "type": "string", "examples": ["udp", "udp/7777", "tcp/5000-5010", "all"] });

impl TryFrom<Value> for PortsSpec {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let written = text_of(&value);
        let text = written.to_lowercase().replace(char::is_whitespace, "");
        parse_ports(&text).map(Self).ok_or_else(|| {
            format!("`{written}` is not a protocol or its ports; write something like `udp`, `udp/7777` or `tcp/5000-5010`")
        })
    }
}

fn parse_ports(text: &str) -> Option<Ports> {
    match text {
        "all" => return Some(Ports::ALL),
        "none" => return Some(Ports::NONE),
        _ => {}
    }

    let Some((one, other)) = text.split_once('/') else {
        return Some(Ports {
            protocol: Some(Protocol::named(text)?),
            ..Ports::ALL
        });
    };

    // Docker and ufw write `7777/udp`.
    let (protocol, numbers) = match Protocol::named(one) {
        Some(protocol) => (protocol, other),
        None => (Protocol::named(other)?, one),
    };
    let (first, last) = numbers.split_once('-').unwrap_or((numbers, numbers));
    let (first, last): (u16, u16) = (first.parse().ok()?, last.parse().ok()?);

    (protocol.has_ports() && 0 < first && first <= last).then_some(Ports {
        protocol: Some(protocol),
        numbers: first..=last,
    })
}
