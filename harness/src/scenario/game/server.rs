//! The keys of `game` that only the server modes read.

use std::time::Duration;

use laglab_node::derive_seed;
use laglab_node::policy::server::{ServerConfig, Snapshots};

use super::{GameSpec, Relaying, Weights, id};
use crate::address;
use crate::game::{CONDENSED, Rules, Workload};
use crate::network::{Host, Layout, Paths};
use crate::scenario::hosts::{Hosts, Name};
use crate::scenario::source::Fault;

/// The server knows positions a little late, so it relays this much beyond the area of interest.
const INTEREST_MARGIN: f64 = 100.0;

/// A number from 0 up to 1.
fn unit_draw(seed: u64, purpose: &str, host: Host) -> f64 {
    (derive_seed(seed, purpose, host as u64) >> 11) as f64 / (1_u64 << 53) as f64
}

impl GameSpec {
    pub(super) fn server_config(
        &self,
        hosts: &Hosts,
        server: Option<Host>,
        rules: Rules,
    ) -> Result<ServerConfig, Fault> {
        let usual = ServerConfig::default();
        if let Some(Weights { closeness, latency }) = self.weights
            && ((closeness + latency - 1.0).abs() > 1e-9 || closeness.min(latency) < 0.0)
        {
            let sum = crate::units::short(closeness + latency);
            return Fault::at(
                "game.weights",
                format!(
                    "the weights must be 0 or more and sum to 1, not {sum}; try `{{ closeness: 0.5, latency: 0.5 }}`"
                ),
            );
        }

        let ranges = [
            ("interest", self.interest, 1e6),
            ("importance", self.importance, 1e6),
            ("virtually_close", self.virtually_close, 1e6),
            ("field_of_view", self.field_of_view, 360.0),
        ];
        if let Some((key, _, most)) = ranges
            .into_iter()
            .find(|(_, value, most)| value.is_some_and(|value| !(0.0..=*most).contains(&value)))
        {
            return Fault::at(
                format!("game.{key}"),
                format!("this lies between 0 and {most}"),
            );
        }

        let landmarks = self
            .landmarks
            .as_ref()
            .map(|names| hosts.group("game.landmarks", names))
            .transpose()?;
        if landmarks
            .as_ref()
            .is_some_and(|landmarks| landmarks.len() < 3)
        {
            return Fault::at(
                "game.landmarks",
                "a position needs at least three landmarks; name more",
            );
        }

        let condensed_to = (rules.workload == Workload::CounterStrike).then_some(CONDENSED);
        Ok(ServerConfig {
            server: id(server.unwrap_or_default()),
            processing: self.processing.map_or(usual.processing, |span| span.0),
            interest: self.interest.map(|radius| radius + INTEREST_MARGIN),
            snapshots: (self.relay == Some(Relaying::Snapshots)).then_some(Snapshots {
                period: rules.tick,
                condensed_to,
            }),
            limit: self.limit.map(|span| span.0),
            landmarks: landmarks.into_iter().flatten().map(id).collect(),
            procedure: self.procedure.unwrap_or_default(),
            closeness_weight: self
                .weights
                .map_or(usual.closeness_weight, |weights| weights.closeness),
            importance: self.importance.unwrap_or(usual.importance),
            virtually_close: self.virtually_close.unwrap_or(usual.virtually_close),
            physically_close: self
                .physically_close
                .map_or(usual.physically_close, |span| span.0),
            field_of_view: self
                .field_of_view
                .map_or(usual.field_of_view, f64::to_radians),
            ..usual
        })
    }

    pub(super) fn degree(&self, seed: u64, host: Host, rules: Rules) -> Result<u8, Fault> {
        let draw = |key: &str, bounds: Vec<Option<f64>>, extra: f64| match bounds[..] {
            [Some(only)] => Ok(only),
            [Some(least), Some(most)] if least <= most => {
                Ok(least + (most + extra - least) * unit_draw(seed, "degree", host))
            }
            _ => Fault::at(format!("game.{key}"), "give one value, or [least, most]"),
        };
        Ok(match (&self.degree, &self.upload) {
            (Some(_), Some(_)) => {
                return Fault::at("game.upload", "give `degree` or `upload`, not both");
            }
            (_, None) if self.bandwidth_per_player.is_some() => {
                return Fault::at(
                    "game.bandwidth_per_player",
                    "this goes with `upload`; add it",
                );
            }
            (None, Some(upload)) => {
                let size = if let Workload::Fixed(size) = rules.workload {
                    size
                } else {
                    45
                };
                let own = (size + laglab_node::wire::DIRECT_HEADER + address::HEADERS) as f64 * 8.0
                    / rules.tick.as_secs_f64();
                draw("upload", upload.0.iter().map(|rate| rate.0).collect(), 0.0)?
                    / self
                        .bandwidth_per_player
                        .and_then(|rate| rate.0)
                        .unwrap_or(own)
            }
            (degree, None) => draw(
                "degree",
                degree
                    .as_ref()
                    .map_or(&[1, 4][..], |it| &it.0)
                    .iter()
                    .map(|&it| Some(it.into()))
                    .collect(),
                1.0,
            )?,
        } as u8)
    }
}

pub fn find(name: &Name, hosts: &Hosts, layout: &Layout) -> Result<Host, Fault> {
    hosts.one("game.server", &name.0).or_else(|unknown| {
        let mut paths = Paths::new(layout);
        let mut delay = |from, to| {
            paths
                .middle_delay(layout, from, to)
                .unwrap_or(Duration::from_secs(3600))
        };
        let total = |&host: &Host| {
            (0..layout.hosts)
                .filter(|&other| other != host)
                .map(|other| delay(host, other) + delay(other, host))
                .sum::<Duration>()
        };
        (0..layout.hosts)
            .min_by_key(total)
            .filter(|_| name.0.eq_ignore_ascii_case("central"))
            .ok_or(unknown)
    })
}
