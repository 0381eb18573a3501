//! The `radio` key: where hosts stand and walk, and what lies between them.

use std::collections::BTreeMap;
use std::time::Duration;

use laglab_node::{Point, derive_seed};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::hosts::{Hosts, Names};
use super::source::Fault;
use crate::data::{Files, movement};
use crate::network::{Radio, Standard, Track, USUAL_RETRIES, Wall};
use crate::text::listed;
use crate::units::{Decibels, Rate, Span, text_of, written_as};

type Metres = [f64; 2];

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RadioSpec {
    /// 11b or 11g (11b).
    #[serde(default)]
    standard: Standard,
    /// For a host, or `"*"` for all others, a data rate that it keeps to (the fastest that its signal allows).
    #[serde(default)]
    rates: BTreeMap<String, Rate>,
    /// How often a frame is sent again before it is given up (6), or `unlimited`.
    retries: Option<Retries>,
    /// Where hosts start, as [x, y] in metres.
    #[serde(default)]
    positions: BTreeMap<String, Metres>,
    /// For a host, the places that it reaches and when.
    #[serde(default)]
    waypoints: BTreeMap<String, Vec<Waypoint>>,
    /// Hosts that walk from one random place to the next.
    random_waypoint: Option<RandomWaypoint>,
    /// A movement file, in ns-2's format or BonnMotion's. Its first node is the first host.
    movement: Option<String>,
    #[serde(default)]
    walls: Vec<WallSpec>,
    /// Transmit power (15dBm).
    power: Option<Decibels>,
    /// The path-loss exponent (3).
    exponent: Option<f64>,
    /// The standard deviation of shadowing (4dB).
    shadowing: Option<Decibels>,
    /// How long shadowing takes to change wholly (2s).
    shadowing_time: Option<Span>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Waypoint {
    at: Span,
    to: Metres,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RandomWaypoint {
    host: Names,
    /// Width and height in metres.
    area: Metres,
    /// Metres a second (1.4).
    speed: Option<f64>,
    /// The rest at each place (0s).
    pause: Option<Span>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WallSpec {
    from: Metres,
    to: Metres,
    /// What it takes from a signal that crosses it.
    loss: Decibels,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Value")]
struct Retries(Option<u32>);
written_as!(Retries, { "type": ["integer", "string"], "examples": [6, "unlimited"] });

impl TryFrom<Value> for Retries {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let text = text_of(&value).trim().to_lowercase();
        match text.parse::<u8>() {
            Ok(count) => Ok(Self(Some(count.into()))),
            Err(_) if text == "unlimited" => Ok(Self(None)),
            Err(_) => Err(format!("expected 0 to 255 or `unlimited`, not `{text}`")),
        }
    }
}

fn point([x, y]: Metres) -> Point {
    Point::new(x, y)
}

fn placed_twice<T>(path: &str, name: &str) -> Result<T, Fault> {
    Fault::at(
        path,
        format!("`{name}` is placed or moved in two ways; keep one"),
    )
}

fn follow_waypoints(path: &str, track: &mut Track, waypoints: &[Waypoint]) -> Result<(), Fault> {
    for (index, waypoint) in waypoints.iter().enumerate() {
        let time = waypoint.at.0.as_secs_f64();
        if time < track.end().0 {
            return Fault::at(
                format!("{path}[{index}]"),
                "time runs backwards here; list waypoints in order",
            );
        }
        track.arrive(time, point(waypoint.to));
    }
    Ok(())
}

impl RandomWaypoint {
    /// In m/s.
    const WALKING_SPEED: f64 = 1.4;

    fn add_to(
        &self,
        tracks: &mut [Option<Track>],
        hosts: &Hosts,
        seed: u64,
        duration: Duration,
    ) -> Result<(), Fault> {
        let path = "radio.random_waypoint";
        let speed = self.speed.unwrap_or(Self::WALKING_SPEED);
        let pause = self.pause.map_or(0.0, |pause| pause.0.as_secs_f64());
        if !(0.01..=100.0).contains(&speed) || self.area.iter().any(|&side| side < 1.0) {
            return Fault::at(
                path,
                "the speed lies between 0.01 and 100 m/s, and the area is at least 1 m each way",
            );
        }

        for host in hosts.group(path, &self.host)? {
            let mut rng = ChaCha8Rng::seed_from_u64(derive_seed(seed, "waypoints", host as u64));
            let mut anywhere = || point(self.area.map(|side| rng.random::<f64>() * side));
            let track = tracks[host].get_or_insert_with(|| Track::standing(anywhere()));
            if track.points().len() > 1 {
                return placed_twice(path, &hosts.names[host]);
            }

            while let (time, here) = track.end()
                && time < duration.as_secs_f64()
            {
                let goal = anywhere();
                let arrival = time + here.distance(goal) / speed;
                track.arrive(arrival, goal);
                track.arrive(arrival + pause, goal);
            }
        }
        Ok(())
    }
}

impl RadioSpec {
    /// For each host, its track in the `movement` file.
    fn tracks_from_file(&self, hosts: &Hosts, files: &Files) -> Result<Vec<Option<Track>>, Fault> {
        let count = hosts.names.len();
        let Some(file) = &self.movement else {
            return Ok(vec![None; count]);
        };
        let nodes = files
            .load(file, "movement", movement::parse)
            .map_err(|error| Fault::new("radio.movement", error))?;

        // A file without a node 0 counts from 1, unless it only leaves the first host to the scenario.
        let fits_from_zero = nodes.range(count..).next().is_none();
        let leaves_out_first = fits_from_zero && self.places_first_host(hosts);
        let first = usize::from(!nodes.contains_key(&0) && !leaves_out_first);
        if first == 1 {
            files.add_remark(file, "it has no node 0, so node 1 is the first host");
        }

        let spare = listed(
            nodes
                .range(first + count..)
                .map(|(node, _)| node.to_string()),
        );
        if !spare.is_empty() {
            let sentence = format!("there are {count} hosts, so these nodes are not used: {spare}");
            files.add_remark(file, &sentence);
        }
        Ok((first..first + count)
            .map(|node| nodes.get(&node).cloned())
            .collect())
    }

    fn places_first_host(&self, hosts: &Hosts) -> bool {
        let is_first = |name: &String| matches!(hosts.one("", name), Ok(0));
        let moves_first = |random: &RandomWaypoint| {
            hosts
                .group("", &random.host)
                .is_ok_and(|group| group.contains(&0))
        };

        self.positions.keys().any(is_first) || self.random_waypoint.iter().any(moves_first)
    }

    fn tracks(
        &self,
        hosts: &Hosts,
        files: &Files,
        seed: u64,
        duration: Duration,
    ) -> Result<Vec<Track>, Fault> {
        let mut tracks = self.tracks_from_file(hosts, files)?;

        for (name, &place) in &self.positions {
            let path = format!("radio.positions.{name}");
            let host = hosts.one(&path, name)?;
            if tracks[host]
                .replace(Track::standing(point(place)))
                .is_some()
            {
                return placed_twice(&path, &hosts.names[host]);
            }
        }

        for (name, waypoints) in &self.waypoints {
            let path = format!("radio.waypoints.{name}");
            let Some(track) = &mut tracks[hosts.one(&path, name)?] else {
                return Fault::at(
                    &path,
                    format!("`{name}` needs a starting place under `positions`"),
                );
            };
            follow_waypoints(&path, track, waypoints)?;
        }

        if let Some(random) = &self.random_waypoint {
            random.add_to(&mut tracks, hosts, seed, duration)?;
        }

        let unplaced = |name| {
            Fault::new(
                "radio",
                format!("`{name}` has no place; add it under `positions`"),
            )
        };
        let named = tracks.into_iter().zip(&hosts.names);
        named
            .map(|(track, name)| track.ok_or_else(|| unplaced(name)))
            .collect()
    }

    pub fn resolve(
        &self,
        hosts: &Hosts,
        files: &Files,
        seed: u64,
        duration: Duration,
    ) -> Result<Radio, Fault> {
        let tracks = self.tracks(hosts, files, seed, duration)?;
        let radio = Radio {
            tracks,
            walls: self
                .walls
                .iter()
                .map(|wall| Wall {
                    from: point(wall.from),
                    to: point(wall.to),
                    loss_db: wall.loss.0,
                })
                .collect(),
            power_dbm: self.power.map_or(15.0, |power| power.0),
            exponent: self.exponent.unwrap_or(3.0),
            shadowing_db: self.shadowing.map_or(4.0, |spread| spread.0),
            shadowing_time: self
                .shadowing_time
                .map_or(Duration::from_secs(2), |span| span.0),
            standard: self.standard,
            fixed_rates: self.fixed_rates(hosts)?,
            retries: self.retries.map_or(Some(USUAL_RETRIES), |it| it.0),
        };
        if !(1.0..=10.0).contains(&radio.exponent)
            || radio.shadowing_time < Duration::from_millis(1)
        {
            return Fault::at(
                "radio",
                "the exponent lies between 1 and 10, and `shadowing_time` is at least 1ms",
            );
        }
        Ok(radio)
    }

    fn fixed_rates(&self, hosts: &Hosts) -> Result<Vec<Option<f64>>, Fault> {
        let mut rates = vec![None; hosts.names.len()];
        let mut of_others = None;

        for (name, rate) in &self.rates {
            let path = format!("radio.rates.{name}");
            let known = rate.0.and_then(|bits| self.standard.rate_of(bits / 1e6));
            let known = known.ok_or_else(|| {
                let all = self
                    .standard
                    .rates()
                    .iter()
                    .map(|it| format!("{}Mbit", it.mbit));
                let all = Vec::from_iter(all).join(", ");
                Fault::new(
                    &path,
                    format!("{} has the rates {all}", self.standard.name()),
                )
            })?;

            match name.as_str() {
                "*" => of_others = Some(known.mbit),
                name => rates[hosts.one(&path, name)?] = Some(known.mbit),
            }
        }
        Ok(rates.into_iter().map(|own| own.or(of_others)).collect())
    }
}
