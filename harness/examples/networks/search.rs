//! An offline search for the best paths that a mode may use. It knows each link's settings, but not its draws.

use std::collections::BTreeMap;
use std::time::Duration;

use laglab::network::{Hop, Host, LinkId, LinkView, Network, UDP_OVER_IPV4};
use laglab::traffic::Load;
use laglab::trial::{Game, Trial};
use laglab_node::NodeId;

/// A link counts as full from this share of its capacity on, to leave room for bursts.
const FULL: f64 = 0.92;
/// In messages, for each share of a link's capacity beyond that.
const OVERLOAD_COST: f64 = 30.0;
/// So that of paths that are equally sure, the quickest is taken.
const COST_OF_MS: f64 = 1e-5;
/// What a frame takes of the air beside its own time, as a multiple of that for a small one.
const AIR_OVERHEAD: f64 = 2.5;
const ATTEMPTS: f64 = 7.0;

/// For each source and member, who passes it the source's messages. Nobody does if it cannot be reached.
pub type Trees = Vec<Vec<Option<Host>>>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Resource {
    Link(LinkId),
    Air,
}

/// From one host straight to another.
#[derive(Clone, Default, PartialEq)]
struct Edge {
    delay_ms: f64,
    variance: f64,
    kept: f64,
    /// The share of each resource that one player's stream takes on it.
    uses: Vec<(usize, f64)>,
}

/// A network at one moment.
#[derive(PartialEq)]
pub struct Model {
    edges: Vec<Vec<Edge>>,
    /// The share of each resource that other traffic takes.
    taken: Vec<f64>,
}

/// What the mode may do.
pub struct Rules {
    pub players: Vec<Host>,
    pub server: Option<Host>,
    pub processing: Duration,
    pub tick: Duration,
    pub deadline: Duration,
    /// Of a message, with all its headers.
    pub bytes: u32,
    degrees: Vec<usize>,
}

impl Rules {
    pub fn of(trial: &Trial, game: &Game, message_size: u32) -> Self {
        let part = game.shared();
        let degree = |host| {
            game.parts
                .get(NodeId(host as u8))
                .map_or(0, |it| it.config.server.degree.into())
        };
        Self {
            players: part.players.iter().map(NodeId::index).collect(),
            server: game.server,
            processing: game
                .server
                .map_or(Duration::ZERO, |_| part.config.server.processing),
            tick: part.rules.tick,
            deadline: part.config.deadline,
            bytes: message_size + laglab_node::wire::RELAYED_HEADER as u32 + UDP_OVER_IPV4,
            degrees: (0..trial.hosts.len()).map(degree).collect(),
        }
    }

    /// Those of the plain mode.
    pub fn plain_trees(&self) -> Trees {
        let hosts = self.degrees.len();
        let mut trees = vec![vec![None; hosts]; hosts];
        for (source, receiver) in self.pairs() {
            trees[source][receiver] = self.server.or(Some(source));
            if let Some(server) = self.server {
                trees[source][server] = Some(source);
            }
        }
        trees
    }

    fn pairs(&self) -> impl Iterator<Item = (Host, Host)> {
        let pairs = self
            .players
            .iter()
            .flat_map(|&a| self.players.iter().map(move |&b| (a, b)));
        pairs.filter(|(a, b)| a != b)
    }
}

fn millis(span: Duration) -> f64 {
    span.as_secs_f64() * 1e3
}

impl Model {
    /// `network` has been advanced to `at`.
    pub fn of(trial: &Trial, rules: &Rules, network: &mut Network<()>, at: Duration) -> Self {
        let mut places = BTreeMap::new();
        let mut place_of = |resource| {
            let next = places.len();
            *places.entry(resource).or_insert(next)
        };

        let hosts = trial.hosts.len();
        let mut edges = vec![vec![Edge::default(); hosts]; hosts];
        for (from, to) in trial.layout.pairs() {
            edges[from][to] = edge(rules, network, from, to, &mut place_of).unwrap_or_default();
        }

        let mut taken = vec![0.0; places.len()];
        let is_on =
            |it: &&laglab::traffic::Stream| it.at <= at && it.until.is_none_or(|until| at < until);
        for stream in trial.traffic.iter().filter(is_on) {
            if let Load::Udp(pacing) = stream.load {
                let bytes_a_tick = (pacing.size as f64 + f64::from(UDP_OVER_IPV4))
                    * rules.tick.as_secs_f64()
                    / pacing.interval_s;
                for &(place, share) in &edges[stream.from][stream.to].uses {
                    taken[place] += share * bytes_a_tick / f64::from(rules.bytes);
                }
            }
        }
        Self { edges, taken }
    }

    /// The messages that are lost or late in each tick, as far as the search can tell.
    fn cost(&self, rules: &Rules, trees: &Trees) -> f64 {
        let mut loads = self.taken.clone();
        for (member, parent) in trees.iter().flat_map(|tree| tree.iter().enumerate()) {
            for &(place, share) in parent
                .iter()
                .flat_map(|&parent| &self.edges[parent][member].uses)
            {
                loads[place] += share;
            }
        }

        let overload: f64 = loads.iter().map(|load| (load - FULL).max(0.0)).sum();
        let missed = rules
            .pairs()
            .map(|(source, receiver)| self.miss(rules, &trees[source], source, receiver, &loads));
        OVERLOAD_COST * overload + missed.sum::<f64>()
    }

    fn miss(
        &self,
        rules: &Rules,
        tree: &[Option<Host>],
        source: Host,
        receiver: Host,
        loads: &[f64],
    ) -> f64 {
        let mut delay_ms = 0.0;
        let mut variance = 0.0;
        let mut kept = 1.0;
        let mut at = receiver;
        for _ in tree {
            let Some(parent) = tree[at] else { break };
            let edge = &self.edges[parent][at];
            delay_ms += edge.delay_ms;
            variance += edge.variance;
            kept *= edge.kept;
            if Some(parent) == rules.server {
                delay_ms += millis(rules.processing);
            }

            // A tick's messages come in bursts, and wait for one another.
            for &(place, share) in &edge.uses {
                let game_ms = (loads[place] - self.taken[place]).min(1.0) * millis(rules.tick);
                delay_ms += share * millis(rules.tick) + game_ms / 3.0;
                variance += (game_ms / 4.0).powi(2);
            }
            at = parent;
        }
        if at != source {
            return 1.0;
        }

        let spare = (millis(rules.deadline) - delay_ms) / variance.sqrt().max(0.01);
        1.0 - kept / (1.0 + (-1.7 * spare).exp()) + COST_OF_MS * delay_ms.min(1e3)
    }

    /// Takes any single change that helps, until none does.
    pub fn improve(&self, rules: &Rules, trees: &mut Trees) {
        let mut least = self.cost(rules, trees);
        let mut has_improved = true;
        while std::mem::take(&mut has_improved) {
            for (source, receiver) in rules.pairs() {
                for changed in self.changes(rules, trees, source, receiver) {
                    let cost = self.cost(rules, &changed);
                    if cost < least - 1e-9 {
                        *trees = changed;
                        least = cost;
                        has_improved = true;
                    }
                }
            }
        }
    }

    fn changes(&self, rules: &Rules, trees: &Trees, source: Host, receiver: Host) -> Vec<Trees> {
        let with = |mut trees: Trees, parent: Option<Host>| {
            trees[source][receiver] = parent;
            trees
        };
        let Some(server) = rules.server else {
            let is_dead = self.edges[source][receiver].kept < 0.01;
            let parents = rules
                .players
                .iter()
                .filter(|&&it| it != receiver)
                .copied()
                .map(Some);
            return parents
                .chain(is_dead.then_some(None))
                .map(|it| with(trees.clone(), it))
                .collect();
        };

        // A direct link takes a degree at each end, for which another link may have to make way.
        let mut with_room = vec![trees.clone()];
        for (end, other) in [(source, receiver), (receiver, source)] {
            let is_linked = |&&it: &&Host| {
                it != other && (trees[end][it] == Some(end) || trees[it][end] == Some(it))
            };
            let linked: Vec<_> = rules.players.iter().filter(is_linked).copied().collect();
            if linked.len() >= rules.degrees[end] {
                let without = |trees: &Trees, dropped: Host| {
                    let mut trees = trees.clone();
                    trees[end][dropped] = Some(server);
                    trees[dropped][end] = Some(server);
                    trees
                };
                with_room = with_room
                    .iter()
                    .flat_map(|it| linked.iter().map(move |&dropped| without(it, dropped)))
                    .collect();
            }
        }

        let mut changes = vec![with(trees.clone(), Some(server))];
        for mut trees in with_room {
            changes.push(with(trees.clone(), Some(source)));
            trees[receiver][source] = Some(receiver);
            changes.push(with(trees, Some(source)));
        }
        changes
    }
}

fn edge(
    rules: &Rules,
    network: &mut Network<()>,
    from: Host,
    to: Host,
    place_of: &mut impl FnMut(Resource) -> usize,
) -> Option<Edge> {
    let condition = network.condition(from, to)?;
    let mut edge = Edge {
        delay_ms: millis(condition.delay),
        kept: 1.0 - condition.loss,
        ..Edge::default()
    };

    for hop in network.path(from, to)? {
        let link = match hop {
            Hop::Shared(id) => network.shared_link(id),
            Hop::OwnLink => network.own_link(from, to)?,
            Hop::Router(_) => continue,
            Hop::Air => {
                // The longer frames of a larger message are nearly made up for by their fixed costs.
                let failure = condition.loss.powf(1.0 / ATTEMPTS);
                let attempts = (1.0 / (1.0 - failure)).min(ATTEMPTS);
                let airtime = condition.delay.mul_f64(AIR_OVERHEAD * attempts);
                edge.uses.push((
                    place_of(Resource::Air),
                    airtime.div_duration_f64(rules.tick),
                ));
                continue;
            }
        };
        edge.add_chances(&link);

        if let (Hop::Shared(id), Some(rate)) = (hop, network.layout().mean_rate(&link.settings)) {
            let share = f64::from(rules.bytes * 8) / rules.tick.as_secs_f64() / rate;
            edge.uses.push((place_of(Resource::Link(id)), share));
        }
    }
    Some(edge)
}

impl Edge {
    fn add_chances(&mut self, link: &LinkView) {
        self.variance += millis(link.settings.jitter).powi(2);
        if let Some(spells) = link.settings.spells {
            let bad = spells.bad.div_duration_f64(spells.good + spells.bad);
            self.kept *= 1.0 - bad * spells.loss;
            self.delay_ms += bad * millis(spells.delay);
            self.variance += bad * (1.0 - bad) * millis(spells.delay).powi(2);
        }
    }
}
