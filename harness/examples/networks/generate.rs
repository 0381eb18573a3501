//! Seeded random networks, each of one family.

use std::path::Path;

use rand::rngs::ChaCha8Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

pub const SECONDS: u32 = 180;
const MEASURE_FROM_S: u32 = 5;
const IP_AND_UDP: f64 = 28.0;

type Family = fn(&mut Draft);

pub const FAMILIES: [(&str, Family); 9] = [
    ("Home lines", |it| it.homes()),
    ("Cellular traces", |it| it.cellular()),
    ("Thin uplinks", |it| it.thin_uplinks()),
    ("Short outages", |it| it.outages()),
    ("Asymmetry", |it| it.asymmetry()),
    ("Walkers", |it| it.walkers()),
    ("Measured matrices", |it| it.measured()),
    ("Backbones", |it| it.backbone()),
    ("Cross traffic", |it| it.cross_traffic()),
];

/// Measured data, which is not part of the project.
#[derive(Clone, Copy)]
pub struct Data<'a> {
    /// Of round trips in ms.
    pub matrix: &'a Path,
    /// In Mahimahi's format.
    pub uplink_trace: &'a Path,
    pub downlink_trace: &'a Path,
}

/// A scenario in the making.
pub struct Draft<'a> {
    rng: ChaCha8Rng,
    data: Data<'a>,
    players: Vec<String>,
    has_server: bool,
    /// Of one player's messages to one other.
    stream_kbit: f64,
    keys: Value,
}

pub fn family_of(seed: u64) -> usize {
    seed as usize % FAMILIES.len()
}

pub fn scenario(seed: u64, has_server: bool, data: Data) -> Value {
    let mut rng = ChaCha8Rng::seed_from_u64(seed * 2 + u64::from(has_server));
    let players = Vec::from_iter((1..=rng.random_range(4..=9)).map(|it| format!("p{it}")));
    let mut one_of = |values: &[u32]| *values.choose(&mut rng).expect("there are some");
    let tick_ms = one_of(&[8, 16, 33, 50, 50, 100, 200]);
    let size = one_of(&[48, 48, 100, 250]);

    let mut game = json!({
        "tick": format!("{tick_ms}ms"),
        "message_size": size,
        "deadline": format!("{}ms", one_of(&[60, 80, 100, 100, 150, 200])),
        "players": players,
    });
    if has_server {
        game["server"] = "server".into();
        game["modes"] = json!(["server", "server-location", "server-adaptive"]);
    } else {
        game["probe_interval"] = "200ms".into();
        game["modes"] = json!(["p2p", "angel", "adaptive"]);
    }

    let (name, add_family) = FAMILIES[family_of(seed)];
    let mut draft = Draft {
        rng,
        data,
        players,
        has_server,
        stream_kbit: (f64::from(size) + IP_AND_UDP) * 8.0 / f64::from(tick_ms),
        keys: json!({
            "description": name,
            "game": game,
            "duration": format!("{SECONDS}s"),
            "measure_from": format!("{MEASURE_FROM_S}s"),
            "seed": seed,
            "repeat": 1,
        }),
    };
    draft.keys["hosts"] = json!(draft.hosts());
    add_family(&mut draft);
    draft.keys
}

fn ms(value: f64) -> String {
    format!("{value:.1}ms")
}

impl Draft<'_> {
    fn hosts(&self) -> Vec<String> {
        let server = self.has_server.then(|| "server".to_owned());
        self.players.iter().cloned().chain(server).collect()
    }

    fn add(&mut self, key: &str, entry: Value) {
        match &mut self.keys[key] {
            Value::Array(entries) => entries.push(entry),
            none => *none = json!([entry]),
        }
    }

    fn one_of<T: Clone>(&mut self, values: &[T]) -> T {
        values
            .choose(&mut self.rng)
            .expect("there are some")
            .clone()
    }

    /// At least one, and at most half.
    fn some_players(&mut self) -> Vec<String> {
        let mut players = self.players.clone();
        players.shuffle(&mut self.rng);
        players.truncate(self.rng.random_range(1..=self.players.len() / 2));
        players
    }

    fn any_pair(&mut self) -> Vec<String> {
        self.hosts().sample(&mut self.rng, 2).cloned().collect()
    }

    /// Hosts lie on a plane. Some routes are far longer than the straight line, and some lose packets. Each direction's
    /// delay is its share of the round trip.
    fn internet(&mut self, share_there: fn(&mut ChaCha8Rng) -> f64) {
        let hosts = self.hosts();
        let side_ms = self.rng.random_range(30.0..110.0);
        let place = |_| [(); 2].map(|()| self.rng.random_range(0.0..side_ms));
        let places: Vec<[f64; 2]> = hosts.iter().map(place).collect();

        for (a, b) in (0..hosts.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
            let straight = (places[a][0] - places[b][0]).hypot(places[a][1] - places[b][1]);
            let stretch = match self.rng.random_bool(0.15) {
                true => self.rng.random_range(1.4..3.0),
                false => self.rng.random_range(1.0..1.2),
            };
            let round_trip = 2.0 * (2.0 + straight * stretch);
            let loss = self.one_of(&[0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.5, 1.0, 3.0, 10.0]);
            let jitter = self.one_of(&[0.0, 0.5, 1.0, 3.0]);

            let there = share_there(&mut self.rng);
            for (from, to, share) in [(a, b, there), (b, a, 1.0 - there)] {
                let link = json!({
                    "from": hosts[from],
                    "to": hosts[to],
                    "delay": ms(round_trip * share),
                    "jitter": ms(jitter),
                    "loss": format!("{loss}%"),
                });
                self.add("links", link);
            }
        }
    }

    fn even_internet(&mut self) {
        self.internet(|_| 0.5);
    }

    fn homes(&mut self) {
        self.even_internet();
        for host in self.players.clone() {
            let preset = self.one_of(&["fibre", "dsl", "good-wifi", "bad-wifi", "lte"]);
            self.add("access", json!({ "host": host, "preset": preset }));
        }
    }

    fn cellular(&mut self) {
        self.even_internet();
        let hosts = self.some_players();
        for (direction, file) in [
            ("up", self.data.uplink_trace),
            ("down", self.data.downlink_trace),
        ] {
            let trace = json!({ "file": file, "offset": "random" });
            let line =
                json!({ "host": hosts, "direction": direction, "delay": "10ms", "trace": trace });
            self.add("access", line);
        }
    }

    /// From too thin for plain P2P, to twice what that needs.
    fn thin_uplinks(&mut self) {
        self.even_internet();
        for host in self.some_players() {
            let streams = match self.has_server {
                true => self.rng.random_range(1.2..5.0),
                false => (self.players.len() - 1) as f64 * self.rng.random_range(0.7..2.0),
            };
            let line = json!({
                "host": host,
                "direction": "up",
                "rate": format!("{:.0}kbit", self.stream_kbit * streams),
                "queue": self.one_of(&[10, 30, 100]),
                "loss": self.one_of(&["0%", "0%", "1%", "3%"]),
            });
            self.add("access", line);
        }
    }

    fn outages(&mut self) {
        self.even_internet();
        let mut at_s = 0.0;
        loop {
            at_s += self.rng.random_range(2.0..14.0);
            let until_s = at_s + self.one_of(&[0.2, 0.5, 1.0, 2.0, 5.0]);
            if until_s >= SECONDS.into() {
                return;
            }

            let at = format!("{at_s:.2}s");
            let until = format!("{until_s:.2}s");
            if self.rng.random_bool(0.6) {
                let pair = self.any_pair();
                self.add("events", json!({ "at": at, "down": pair }));
                self.add("events", json!({ "at": until, "up": pair }));
            } else {
                let host = self.one_of(&self.players.clone());
                self.add(
                    "events",
                    json!({ "at": at, "access": host, "loss": "100%" }),
                );
                self.add(
                    "events",
                    json!({ "at": until, "access": host, "loss": "0%" }),
                );
            }
            at_s = until_s;
        }
    }

    fn asymmetry(&mut self) {
        self.internet(|rng| match rng.random_bool(0.5) {
            true => rng.random_range(0.15..0.85),
            false => 0.5,
        });
    }

    /// They start together, so that they can join.
    fn walkers(&mut self) {
        let side = self.rng.random_range(80.0..200.0_f64).round();
        let start = |(host, place): (String, u32)| {
            (
                host,
                json!([side / 2.0 + 2.0 * f64::from(place), side / 2.0]),
            )
        };
        let positions: serde_json::Map<_, _> =
            self.hosts().into_iter().zip(0..).map(start).collect();

        self.keys["radio"] = json!({
            "standard": self.one_of(&["11b", "11g"]),
            "positions": positions,
            "random_waypoint": { "host": self.players, "area": [side, side] },
            "exponent": self.one_of(&[3.0, 3.3]),
        });
        if !self.has_server {
            self.keys["game"]["profile"] = "wireless".into();
        }
    }

    fn measured(&mut self) {
        let hosts = self.hosts().len();
        self.keys["matrix"] = json!({ "file": self.data.matrix, "unit": "ms", "pick": hosts });
        self.keys["default_link"] = json!({ "jitter": self.one_of(&["0ms", "1ms", "3ms"]) });

        self.keys.as_object_mut().map(|keys| keys.remove("hosts"));
        self.keys["game"]
            .as_object_mut()
            .map(|keys| keys.remove("players"));
        if self.has_server {
            self.keys["game"]["server"] = "central".into();
        }
    }

    /// A ring of routers with chords, which fail, lose packets or run short of capacity for a while.
    fn backbone(&mut self) {
        let routers = self.rng.random_range(5..=10);
        let name = |router: usize| format!("r{}", router % routers + 1);
        let mut wires = Vec::from_iter((0..routers).map(|it| [name(it), name(it + 1)]));
        wires.extend((0..routers / 3).map(|it| [name(it * 2), name(it * 2 + routers / 2)]));

        self.keys["routers"] = routers.into();
        self.keys["reroute_after"] = self.one_of(&["1s", "5s", "20s"]).into();
        for wire in &wires {
            let delay = ms(self.rng.random_range(4.0..30.0));
            self.add("links", json!({ "between": wire, "delay": delay }));
        }
        for host in self.hosts() {
            let router = name(self.rng.random_range(0..routers));
            self.add(
                "links",
                json!({ "between": [host, router], "delay": "2ms" }),
            );
        }

        for at_s in (10..SECONDS - 20).step_by(30) {
            let wire = self.one_of(&wires);
            let rate = format!(
                "{:.0}kbit",
                self.stream_kbit * self.rng.random_range(2.0..8.0)
            );
            let [mut harm, mut cure] = self.one_of(&[
                [json!({ "down": wire }), json!({ "up": wire })],
                [
                    json!({ "between": wire, "loss": "15%" }),
                    json!({ "between": wire, "loss": "0%" }),
                ],
                [
                    json!({ "between": wire, "rate": rate }),
                    json!({ "between": wire, "rate": "unlimited" }),
                ],
            ]);
            harm["at"] = format!("{at_s}s").into();
            cure["at"] = format!("{}s", at_s + self.rng.random_range(5..25)).into();
            self.add("events", harm);
            self.add("events", cure);
        }
    }

    /// Some players share a line, which others' traffic now and then nearly fills or overfills.
    fn cross_traffic(&mut self) {
        self.even_internet();
        let inside = self.some_players();
        let outside = Vec::from_iter(self.hosts().into_iter().filter(|it| !inside.contains(it)));
        let game_kbit = self.stream_kbit * (inside.len() * outside.len()) as f64;
        let line_kbit = (game_kbit * self.rng.random_range(1.5..4.0)).max(1000.0);
        let line = json!({
            "name": "line",
            "between": [inside, outside],
            "rate": format!("{line_kbit:.0}kbit"),
            "queue": self.one_of(&["30ms", "100ms", "300ms"]),
            "aqm": self.one_of(&["drop-tail", "drop-tail", "codel", "fq-codel"]),
        });
        self.add("bottlenecks", line);

        for at_s in (10..SECONDS - 30).step_by(35) {
            let mut ends = [&inside[0], &outside[0]];
            ends.shuffle(&mut self.rng);
            let kbit = (line_kbit - game_kbit) + game_kbit * self.rng.random_range(-0.3..1.0);
            let stream = json!({
                "from": ends[0],
                "to": ends[1],
                "udp": format!("{kbit:.0}kbit"),
                "at": format!("{at_s}s"),
                "for": format!("{}s", self.rng.random_range(3..30)),
            });
            self.add("traffic", stream);
        }
    }
}
