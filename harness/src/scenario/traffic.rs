//! The `traffic` key. The comments on its fields are the descriptions in the JSON Schema.

use std::time::Duration;

use laglab_node::derive_seed;
use schemars::JsonSchema;
use serde::Deserialize;

use super::hosts::{Hosts, Names};
use super::source::Fault;
use super::tcp::algorithm_name;
use crate::address::GAME_PORT;
use crate::network::{Dependence, Layout, NatId, Owner};
use crate::traffic::{Load, Pacing, Stream};
use crate::units::{Bytes, Rate, Span};

const MAX_CONNECTIONS: usize = 1000;
const MAX_PACKETS_A_SECOND: f64 = 1e6;
/// It fits the least MTU that IPv6 allows.
const USUAL_SIZE: u64 = 1200;
/// What fits Ethernet's MTU.
const MAX_SIZE: u64 = 1472;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TrafficSpec {
    /// Each of these hosts sends.
    from: Names,
    /// To each of these.
    to: Names,
    /// Bulk TCP with this congestion control, such as cubic, bbr or reno.
    tcp: Option<String>,
    /// How many TCP connections each pair has (1).
    connections: Option<usize>,
    /// Evenly paced UDP, with this rate of payload.
    udp: Option<Rate>,
    /// The payload of each UDP datagram (1200B).
    size: Option<Bytes>,
    /// The receivers' port (47701 for the first entry, 47702 for the second, and so on).
    port: Option<u16>,
    /// When it starts, from time zero (0s).
    at: Option<Span>,
    /// How long it lasts (until the trial ends).
    #[serde(rename = "for")]
    length: Option<Span>,
}

pub fn resolve(
    specs: &[TrafficSpec],
    hosts: &Hosts,
    duration: Duration,
    seed: u64,
) -> Result<Vec<Stream>, Fault> {
    let mut streams = Vec::new();
    let mut connections = 0;

    for (entry, spec) in specs.iter().enumerate() {
        let path = format!("traffic[{entry}]");
        spec.check(&path, duration)?;
        let senders = hosts.group(&format!("{path}.from"), &spec.from)?;
        let receivers = hosts.group(&format!("{path}.to"), &spec.to)?;

        let pairs = senders
            .iter()
            .flat_map(|&from| receivers.iter().map(move |&to| (from, to)));
        let before = streams.len();
        for (from, to) in pairs.filter(|(from, to)| from != to) {
            connections += spec.connections.unwrap_or(1).min(MAX_CONNECTIONS + 1);
            if connections > MAX_CONNECTIONS {
                let message = format!("`traffic` has at most {MAX_CONNECTIONS} flows in all");
                return Fault::at(path, message);
            }

            let port = spec.port.unwrap_or(GAME_PORT + 1 + entry as u16);
            let name = format!("traffic {}>{}", hosts.names[from], hosts.names[to]);
            let stream = Stream {
                from,
                to,
                port,
                at: spec.start(),
                until: spec.end().map(|end| end.min(duration)),
                load: spec.load(&path, derive_seed(seed, &name, entry as u64))?,
            };
            let is_confused = |other: &Stream| {
                other.service() == stream.service() && other.algorithm() != stream.algorithm()
            };
            if streams.iter().any(is_confused) {
                let message = "an earlier entry sends to this port with another algorithm, and their figures would be mixed; choose another";
                return Fault::at(format!("{path}.port"), message);
            }
            streams.push(stream);
        }
        if streams.len() == before {
            return Fault::at(path, "`from` and `to` are the same host; name another");
        }
    }
    Ok(streams)
}

/// Its sender begins it, so a NAT in front of its receiver lets it in only if told to.
pub fn note_on_nats(stream: &Stream, layout: &Layout) -> Option<String> {
    let service = stream.service();
    let mut entered =
        layout.nats_between(Owner::Interface(stream.to), Owner::Interface(stream.from));
    let is_shut = |&id: &NatId| {
        let nat = &layout.nats[id];
        let is_open = !nat.translates() && nat.filtering == Dependence::None;
        !is_open && nat.forward_of(service.protocol, service.port) != Some(stream.to)
    };

    Some(format!(
        "the traffic {} comes to `{}` unasked; `forward: {{ port: {}/{}, to: {} }}` would let it in",
        service.name(&layout.names),
        layout.nats[entered.find(is_shut)?].name,
        service.protocol,
        service.port,
        layout.names[stream.to]
    ))
}

impl TrafficSpec {
    fn start(&self) -> Duration {
        self.at.map_or(Duration::ZERO, |at| at.0)
    }

    pub fn end(&self) -> Option<Duration> {
        self.length.map(|length| self.start() + length.0)
    }

    fn check(&self, path: &str, duration: Duration) -> Result<(), Fault> {
        let (key, message) = if self.start() >= duration {
            (
                "at",
                "this is not before the trial's end; raise `duration`, or move it",
            )
        } else if self.end() == Some(self.start()) {
            ("for", "give some time, such as `10s`, or remove it")
        } else if self.port == Some(0) || self.port == Some(GAME_PORT) {
            ("port", "ports are from 1 to 65535, and 47700 is the game's")
        } else if self.connections == Some(0) {
            ("connections", "give at least 1, or remove the entry")
        } else if self.connections.is_some() && self.tcp.is_none() {
            ("connections", "this goes with `tcp`")
        } else if self.size.is_some() && self.udp.is_none() {
            ("size", "this goes with `udp`")
        } else {
            return Ok(());
        };
        Fault::at(format!("{path}.{key}"), message)
    }

    fn load(&self, path: &str, seed: u64) -> Result<Load, Fault> {
        match (&self.tcp, self.udp) {
            (Some(name), None) => Ok(Load::Tcp {
                algorithm: algorithm_name(&format!("{path}.tcp"), name)?,
                connections: self.connections.unwrap_or(1),
            }),
            (None, Some(Rate(Some(rate)))) => self.pacing(path, rate, seed).map(Load::Udp),
            (None, Some(Rate(None))) => {
                Fault::at(format!("{path}.udp"), "give a rate, such as `2Mbit`")
            }
            _ => Fault::at(path, "give one of `tcp: cubic` and `udp: 2Mbit`"),
        }
    }

    fn pacing(&self, path: &str, rate: f64, seed: u64) -> Result<Pacing, Fault> {
        let size = self.size.map_or(USUAL_SIZE, |size| size.0);
        if !(1..=MAX_SIZE).contains(&size) {
            let message = format!("a datagram has 1 to {MAX_SIZE} bytes of payload");
            return Fault::at(format!("{path}.size"), message);
        }

        let interval_s = size as f64 * 8.0 / rate;
        if interval_s * MAX_PACKETS_A_SECOND < 1.0 {
            let message =
                "this is over the limit of a million datagrams a second; lower it, or raise `size`";
            return Fault::at(format!("{path}.udp"), message);
        }
        Ok(Pacing {
            size: size as usize,
            interval_s,
            phase: seed as f64 / u64::MAX as f64,
        })
    }
}
