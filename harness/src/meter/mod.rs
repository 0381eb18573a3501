//! Turns what the nodes recorded into a trial's figures. Each node's records come in order; nodes interleave freely.

mod direct_links;
mod link_history;
mod paths;
mod recovery;
mod traffic;
mod worst;

use std::borrow::Cow;
use std::time::Duration;

use laglab_node::{Event, NodeId, NodeSet, Path, Point, Traffic, Window};

use self::direct_links::DirectLinks;
pub use self::paths::Ways;
use self::recovery::Waits;
use crate::deliveries::{Counting, Deliveries};
use crate::game::player::{REPLAYED_PLAYERS, Record};
use crate::game::{self, Pattern};
use crate::network::{BareCounts, Host};
use crate::outcome::{Outcome, PairRow, Replay, RouteChange, Step, shortfall_pct};
use crate::trial::{Game, LAST_WORDS, LiveEvent, Trial};
use crate::units::millis;

/// A node that `ctl` kills plays on for a moment, so a message that was due this shortly before may never have left.
const TIME_TO_LEAVE: Duration = Duration::from_millis(5);

const QUIET: Duration = Duration::from_secs(2);
/// More are counted but not listed.
const KEPT_CHANGES: usize = 200_000;
/// The longest wait for messages in flight.
pub const MAX_DRAIN: Duration = Duration::from_secs(120);

#[derive(Default)]
struct Pair {
    deliveries: Deliveries,
    seen: Option<Window>,
    /// When the latest message to arrive by its usual path was sent, and that path.
    latest: Option<(Duration, Path)>,
    changes: u32,
    /// Over the whole trial: the total latency and the number of messages, directly and through a relay.
    by_way: [(f64, u64); 2],
}

/// Where a host drew the others, and when.
type View = (Host, Duration, Vec<(NodeId, Point)>);

pub struct Meter<'a> {
    /// With the live events so far.
    trial: Cow<'a, Trial>,
    game: &'a Game,
    players: Vec<Host>,
    pairs: Vec<Pair>,
    counting: Counting,
    truth: Vec<Pattern>,
    phases: Vec<Duration>,
    first_order: Option<Duration>,
    changes: Vec<RouteChange>,
    most_relays: usize,
    duplicates: u64,
    view_error: (f64, u64),
    views: Vec<View>,
    traffic: Vec<Vec<Traffic>>,
    direct_links: DirectLinks,
}

impl<'a> Meter<'a> {
    pub fn new(trial: &'a Trial, game: &'a Game) -> Self {
        let (part, hosts) = (game.shared(), trial.hosts.len());
        let ids = || (0..hosts).map(|host| NodeId(host as u8));
        let mut clockwork = game::Game::new(part.rules, NodeId(0));
        Self {
            trial: Cow::Borrowed(trial),
            game,
            players: part.players.iter().map(NodeId::index).collect(),
            pairs: (0..hosts * hosts).map(|_| Pair::default()).collect(),
            counting: trial.counting(game),
            truth: ids().map(|id| Pattern::new(part.rules.seed, id)).collect(),
            phases: ids().map(|id| clockwork.phase(id)).collect(),
            first_order: None,
            changes: Vec::new(),
            most_relays: 0,
            duplicates: 0,
            view_error: (0.0, 0),
            views: Vec::new(),
            traffic: vec![Vec::new(); hosts],
            direct_links: DirectLinks::default(),
        }
    }

    /// No message may have been recorded that was sent after [`LAST_WORDS`] before the event.
    pub fn amend(&mut self, event: &LiveEvent) {
        self.trial.to_mut().amend(event);
    }

    /// How long after the game's end its last message may still arrive, given the longest that one hop has taken.
    pub fn drain(&self, longest_transit: Duration) -> Duration {
        let config = &self.game.shared().config;
        let held = config.server.processing
            + config
                .server
                .snapshots
                .map_or(Duration::ZERO, |it| it.period);
        longest_transit * (self.most_relays as u32 + 1)
            + held
            + config.deadline.min(Duration::from_secs(1))
    }

    /// Whether a message was meant for `to`: both processes were up, and their characters near enough.
    fn concerns(&mut self, from: Host, to: Host, sent_at: Duration) -> bool {
        let interest = self.game.shared().interest;
        let mut place = |host: Host| self.truth[host].at(sent_at).position;
        let is_near = interest.is_none_or(|radius| place(from).distance(place(to)) <= radius);

        let is_either_down = || {
            self.trial.is_down(from, sent_at, sent_at + TIME_TO_LEAVE)
                || self.trial.is_down(to, sent_at, sent_at + LAST_WORDS)
        };
        is_near && (self.trial.lives.is_empty() || !is_either_down())
    }

    /// A message's tick, and the time by which it is counted. Sender and receiver agree on both, even where a condensed
    /// message does not say exactly when it left.
    fn slot(&self, from: Host, sent_at: Duration) -> (u64, Duration) {
        let period = self.game.shared().rules.tick.as_nanos() as u64;
        let tick = sent_at.saturating_sub(self.phases[from]).as_nanos() as u64 / period;
        (
            tick,
            self.phases[from] + Duration::from_nanos(tick * period),
        )
    }

    fn deliveries(&mut self, from: Host, to: Host) -> &mut Deliveries {
        &mut self.pairs[from * self.trial.hosts.len() + to].deliveries
    }

    /// For an overlay, whose programs may end the trial early. Nothing sent after that may have been recorded.
    pub fn end_after(&mut self, lasted: Duration) {
        let duration = &mut self.trial.to_mut().duration;
        *duration = lasted.min(*duration);
    }

    /// Takes the network's count, where there were no nodes to record anything.
    pub fn take_bare(&mut self, counts: BareCounts) {
        for ((from, to), deliveries) in counts.pairs {
            let pair = &mut self.pairs[from * self.trial.hosts.len() + to];
            pair.latest = Some((Duration::ZERO, Path::new()));
            pair.deliveries = deliveries;
        }
        for (host, sent) in counts.sent {
            self.traffic[host].push(Traffic {
                game: sent,
                baseline: sent,
                ..Traffic::default()
            });
        }
    }

    pub fn record(&mut self, host: Host, record: Record) {
        match record {
            Record::Sent { at } => {
                let players = self.game.shared().players;
                self.on_sent(host, players, self.slot(host, at).1);
            }
            Record::SentTo { at, to } if at < self.trial.duration => self.on_sent(host, to, at),
            Record::Received {
                from,
                sent_at,
                at,
                via,
                repaired,
            } if from.index() < self.trial.hosts.len() => {
                if let Some(counted_at) = self.admit(from.index(), host, sent_at) {
                    if !repaired {
                        self.follow_path(from.index(), host, sent_at, at, via);
                    }
                    self.on_received(from.index(), host, counted_at, at.saturating_sub(sent_at));
                }
            }
            Record::ViewError { at, total, others } if at >= self.trial.measure_from => {
                self.view_error = (
                    self.view_error.0 + f64::from(total),
                    self.view_error.1 + u64::from(others),
                );
            }
            Record::View { at, positions } => self.views.push((host, at, positions)),
            Record::Event {
                at,
                event: Event::Ordered(_),
            } if at < self.trial.duration => {
                self.first_order = Some(self.first_order.map_or(at, |first| first.min(at)));
            }
            Record::Event { at, event } => self.direct_links.on_event(host, at, event),
            Record::Traffic(traffic) => self.traffic[host].push(traffic),
            _ => {}
        }
    }

    fn on_sent(&mut self, from: Host, receivers: NodeSet, time: Duration) {
        let counting = self.counting;
        for to in receivers.iter().map(NodeId::index) {
            if to != from && self.concerns(from, to, time) {
                self.deliveries(from, to).send(counting, time, 1);
            }
        }
    }

    /// The time by which an arrival is counted, unless it is not to be.
    fn admit(&mut self, from: Host, to: Host, sent_at: Duration) -> Option<Duration> {
        if self.game.overlay.is_some() {
            return (sent_at < self.trial.duration).then_some(sent_at);
        }

        let (tick, time) = self.slot(from, sent_at);
        let seen = self.pairs[from * self.trial.hosts.len() + to]
            .seen
            .get_or_insert_default();
        let is_new = seen.accept(tick);
        self.duplicates += u64::from(!is_new);
        is_new.then_some(time)
    }

    fn follow_path(&mut self, from: Host, to: Host, sent_at: Duration, at: Duration, via: Path) {
        let pair = &mut self.pairs[from * self.trial.hosts.len() + to];
        let way = &mut pair.by_way[via.len().min(1)];
        *way = (way.0 + millis(at.saturating_sub(sent_at)), way.1 + 1);
        self.most_relays = self.most_relays.max(via.len());

        let first_path = || {
            self.game
                .server
                .iter()
                .map(|&server| NodeId(server as u8))
                .collect()
        };
        let (latest, path) = pair.latest.get_or_insert_with(|| (sent_at, first_path()));
        if sent_at < *latest {
            return;
        }
        if *path != via {
            pair.changes += 1;
            if self.changes.len() < KEPT_CHANGES {
                self.changes.push(RouteChange {
                    at_ms: millis(at),
                    from,
                    to,
                    via: hosts_of(&via),
                });
            }
        }
        *latest = sent_at;
        *path = via;
    }

    fn on_received(&mut self, from: Host, to: Host, time: Duration, latency: Duration) {
        let counting = self.counting;
        if self.concerns(from, to, time) {
            self.deliveries(from, to)
                .deliver(counting, time, latency, 1);
        }
    }

    fn pair(&self, from: Host, to: Host) -> &Pair {
        &self.pairs[from * self.trial.hosts.len() + to]
    }

    pub fn finish(mut self, outcome: &mut Outcome) {
        self.changes.sort_by(|a, b| {
            a.at_ms
                .total_cmp(&b.at_ms)
                .then((a.from, a.to).cmp(&(b.from, b.to)))
        });
        let members = Vec::from_iter(self.game.shared().members.iter().map(NodeId::index));
        let ways = Ways::of(&self.trial, &members);
        if !self.game.shared().replay.is_zero() {
            outcome.detail.link_histories = link_history::of(&self.trial, &members);
        }
        outcome.pairs.rows = self.rows(&ways);
        if self.game.overlay.is_some() {
            // Programs, unlike players, need not all talk to one another.
            outcome
                .pairs
                .rows
                .retain(|row| !self.pair(row.from, row.to).deliveries.steps.is_empty());
            if outcome.pairs.rows.is_empty() {
                outcome.figures.notes.push("no packet passed between the overlay's hosts, so the modes had nothing to carry".into());
            }
        }

        self.delivery_figures(outcome);
        self.route_figures(outcome);
        traffic::figures(&self, &mut outcome.figures);
        if self.game.server.is_some() {
            self.direct_links.figures(&self, &ways, outcome);
        }

        // The map of the network is drawn from the rows, so the silent pairs have theirs too.
        if self.game.overlay.is_some() {
            outcome.pairs.rows = self.rows(&ways);
        }
        outcome.detail.replay = self.replay(outcome.detail.worst_pair);
        outcome.detail.route_changes = self.changes;
    }

    fn rows(&self, ways: &Ways) -> Vec<PairRow> {
        let row = |from: Host, to: Host| {
            let pair = self.pair(from, to);
            PairRow {
                from,
                to,
                sent: pair.deliveries.sent,
                delivered: pair.deliveries.latency_ms.count(),
                timely: Some(pair.deliveries.timely),
                latency_mean_ms: pair.deliveries.latency_ms.mean(),
                latency_p50_ms: pair.deliveries.latency_ms.quantile(0.5),
                latency_p99_ms: pair.deliveries.latency_ms.quantile(0.99),
                mbit: None,
                longest_gap_ms: None,
                final_via: pair.latest.as_ref().map(|(_, path)| hosts_of(path)),
                direct: ways.direct(from, to),
                best: ways.best(from, to),
            }
        };
        self.players
            .iter()
            .flat_map(|&from| {
                self.players
                    .iter()
                    .filter(move |&&to| to != from)
                    .map(move |&to| row(from, to))
            })
            .collect()
    }

    fn delivery_figures(&self, outcome: &mut Outcome) {
        let Outcome {
            figures,
            pairs,
            detail,
            ..
        } = outcome;
        let rows = || pairs.rows.iter();
        for pair in rows().map(|row| self.pair(row.from, row.to)) {
            detail.latency_ms.merge(&pair.deliveries.latency_ms);
            Step::pool(&mut detail.all_steps, &pair.deliveries.steps);
        }

        let total = |of: fn(&PairRow) -> u64| rows().map(of).sum();
        let worst = |of: fn(&PairRow) -> Option<f64>| rows().filter_map(of).reduce(f64::max);
        figures.set(
            "loss_pct",
            shortfall_pct(total(|row| row.sent), total(|row| row.delivered)),
        );
        figures.set(
            "late_pct",
            shortfall_pct(total(|row| row.sent), total(|row| row.timely.unwrap_or(0))),
        );

        figures.set("latency_mean_ms", detail.latency_ms.mean());
        figures.set("latency_p50_ms", detail.latency_ms.quantile(0.5));
        figures.set("latency_p99_ms", detail.latency_ms.quantile(0.99));

        // A pair that got nothing is the worst off, and has no latency.
        let all_served = rows().all(|row| row.sent == 0 || row.delivered > 0);
        figures.set(
            "worst_pair_latency_p50_ms",
            worst(|row| row.latency_p50_ms).filter(|_| all_served),
        );
        figures.set(
            "worst_pair_loss_pct",
            worst(|row| shortfall_pct(row.sent, row.delivered)),
        );
        figures.set(
            "worst_pair_late_pct",
            worst(|row| shortfall_pct(row.sent, row.timely?)),
        );

        figures.set(
            "pair_latency_mean_ms",
            mean(rows().filter_map(|row| row.latency_mean_ms)),
        );
        figures.set(
            "best_pair_latency_mean_ms",
            mean(rows().filter_map(|row| Some(row.best.as_ref()?.delay_ms))),
        );

        if self.game.overlay.is_none() {
            figures.set("duplicates", self.duplicates as f64);
        }
        figures.set("view_error", self.view_error.0 / self.view_error.1 as f64);
        worst::keep(self, &pairs.rows, detail);
        detail.deadline_ms = Some(millis(self.counting.deadline));
    }

    fn route_figures(&self, outcome: &mut Outcome) {
        let Outcome {
            figures,
            detail,
            pairs,
            ..
        } = outcome;
        let times = || self.changes.iter().map(|change| change.at_ms);
        let config = &self.game.shared().config;
        let two_windows = if config.mode == laglab_node::Mode::Angel {
            config.angel.probe_interval * 10
        } else {
            QUIET
        };
        let next_times = times()
            .skip(1)
            .chain((self.changes.len() < KEPT_CHANGES).then_some(millis(self.trial.duration)));
        let settled = times()
            .zip(next_times)
            .find(|(at, next)| next - at >= millis(QUIET.max(two_windows)));

        figures.set("convergence_ms", self.first_order.map(millis));
        figures.set("switch_ms", times().next());
        figures.set("settled_ms", settled.map(|(at, _)| at));
        figures.set(
            "route_changes",
            self.pairs
                .iter()
                .map(|pair| f64::from(pair.changes))
                .sum::<f64>(),
        );
        figures.set(
            "most_pair_route_changes",
            self.pairs
                .iter()
                .map(|pair| f64::from(pair.changes))
                .reduce(f64::max),
        );

        let Waits { mended, unmended } =
            recovery::longest_waits(&self.trial, self.game, &pairs.rows, &self.changes);
        if let Some(wait) = mended.as_ref().or(unmended.as_ref()) {
            detail.harmed_at_ms = Some(wait.since_ms);
            figures.set("recovery_ms", mended.map(|it| it.length_ms));
            figures.set("unmended_ms", unmended.map_or(0.0, |it| it.length_ms));
        }
    }

    fn replay(&mut self, worst_pair: Option<(Host, Host)>) -> Option<Replay> {
        let players: Vec<_> = self
            .players
            .iter()
            .copied()
            .take(REPLAYED_PLAYERS)
            .collect();
        // The same eyes in every mode: the first player's, unless the worst link leaves that one out.
        let observer = worst_pair
            .filter(|_| players.len() <= 3)
            .map_or(players[0], |(a, b)| a.min(b));
        let frame = |(_, at, seen): &View| {
            let drawn = |host| {
                seen.iter()
                    .find(|(id, _)| id.index() == host)
                    .map(|&(_, point)| point.into())
            };
            (
                at.as_millis() as u32,
                players
                    .iter()
                    .map(|&host| (self.truth[host].at(*at).position.into(), drawn(host)))
                    .collect(),
            )
        };
        let frames: Vec<_> = self
            .views
            .iter()
            .filter(|view| view.0 == observer)
            .map(frame)
            .collect();
        (!frames.is_empty()).then_some(Replay {
            observer,
            players,
            server: self.game.server,
            frames,
        })
    }
}

fn hosts_of(path: &Path) -> Vec<Host> {
    path.iter().map(|id| id.index()).collect()
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}
