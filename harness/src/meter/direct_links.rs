//! The server modes' figures. Links come and go as players move, so counts are means over the measured time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use laglab_node::policy::server::Precedence;
use laglab_node::{Event, PerNode, Point};

use super::{Meter, Ways, mean};
use crate::network::Host;
use crate::outcome::{Outcome, PairRow};
use crate::units::millis;

/// A direct link that changes a pair's latency by less than this changes nothing.
const SAME_MS: f64 = 0.5;
const SAME_LOSS_PCT: f64 = 1.0;

/// One end's use of a link.
struct Spell {
    from: Host,
    to: Host,
    precedence: Precedence,
    begin: Duration,
    end: Option<Duration>,
}

#[derive(Default)]
pub struct DirectLinks {
    spells: Vec<Spell>,
    open: BTreeMap<(Host, Host), usize>,
    located: Option<PerNode<Point>>,
}

impl DirectLinks {
    pub fn on_event(&mut self, from: Host, at: Duration, event: Event) {
        match event {
            Event::Linked(peer, precedence) => {
                self.on_event(from, at, Event::Unlinked(peer));
                self.open.insert((from, peer.index()), self.spells.len());
                self.spells.push(Spell {
                    from,
                    to: peer.index(),
                    precedence,
                    begin: at,
                    end: None,
                });
            }
            Event::Unlinked(peer) => {
                if let Some(spell) = self.open.remove(&(from, peer.index())) {
                    self.spells[spell].end = Some(at);
                }
            }
            Event::Located(places) => self.located = Some(places),
            _ => {}
        }
    }

    pub fn figures(&self, meter: &Meter, ways: &Ways, outcome: &mut Outcome) {
        let config = &meter.game.shared().config;
        let trial = &meter.trial;
        let figures = &mut outcome.figures;
        let limit_ms = millis(config.server.limit.unwrap_or(config.deadline));
        let rows = &outcome.pairs.rows;
        let pairs_of = |test: &dyn Fn(&PairRow) -> bool| {
            let chosen = rows.iter().filter(|row| row.sent > 0 && test(row));
            BTreeSet::from_iter(chosen.map(|row| [row.from.min(row.to), row.from.max(row.to)]))
        };
        let talking = pairs_of(&|_| true);
        let slow = pairs_of(&|row| row.latency_p50_ms.is_none_or(|ms| ms >= limit_ms));
        let players_in =
            |pairs: &BTreeSet<[Host; 2]>| BTreeSet::from_iter(pairs.iter().flatten()).len();
        figures.set("pairs_within_limit", (talking.len() - slow.len()) as f64);
        figures.set(
            "players_within_limit",
            (players_in(&talking) - players_in(&slow)) as f64,
        );

        let through_server = |spell: &Spell| {
            ways.along(
                spell.from,
                meter.game.server.into_iter().collect(),
                spell.to,
            )
        };
        // The settings show that the direct path is to blame, and the messages that nothing made up for it.
        let loses_more = |spell: &Spell| {
            let pair = meter.pair(spell.from, spell.to);
            let lost_pct = 100.0
                * (1.0 - pair.deliveries.latency_ms.count() as f64 / pair.deliveries.sent as f64);
            let both = ways.direct(spell.from, spell.to).zip(through_server(spell));
            both.is_some_and(|(direct, relayed)| {
                pair.deliveries.sent > 0
                    && lost_pct.min(direct.loss_pct) > relayed.loss_pct + SAME_LOSS_PCT
            })
        };

        // Mean latency directly and through the server, from the pair's own messages.
        let latencies = |spell: &Spell| {
            let [direct, relayed] = meter
                .pair(spell.from, spell.to)
                .by_way
                .map(|(sum, count)| (count > 0).then(|| sum / count as f64));
            let modelled =
                || Some(through_server(spell)?.delay_ms + millis(config.server.processing));
            direct.zip(relayed.or_else(modelled))
        };
        let span = |spell: &Spell| {
            let killed = trial
                .deaths(spell.from)
                .find(|event| event.at > spell.begin)
                .map(|event| event.at);
            let end = [spell.end, killed]
                .into_iter()
                .flatten()
                .fold(trial.duration, Duration::min);
            (spell.begin.max(trial.measure_from), end)
        };
        let measured = trial.duration - trial.measure_from;
        let pairs_where = |test: &dyn Fn(&Spell, f64, f64) -> bool| {
            let chosen = self.spells.iter().filter(|spell| {
                latencies(spell).is_some_and(|(direct, relayed)| test(spell, direct, relayed))
            });
            chosen
                .map(span)
                .map(|(begin, end)| end.saturating_sub(begin))
                .sum::<Duration>()
                .div_duration_f64(measured)
                / 2.0
        };
        figures.set("direct_links", pairs_where(&|_, _, _| true));
        figures.set(
            "pairs_brought_under",
            pairs_where(&|_, direct, relayed| direct < limit_ms && relayed >= limit_ms),
        );
        figures.set(
            "pairs_made_worse",
            pairs_where(&|spell, direct, relayed| {
                direct > relayed + SAME_MS
                    || (relayed < millis(config.deadline) && loses_more(spell))
            }),
        );

        let players_improved = |counts: fn(Precedence) -> bool| {
            let helps = |spell: &&Spell| {
                counts(spell.precedence)
                    && latencies(spell).is_some_and(|(direct, relayed)| direct < relayed - SAME_MS)
            };
            let mut spans: Vec<_> = self
                .spells
                .iter()
                .filter(helps)
                .map(|spell| (spell.from, span(spell)))
                .collect();
            spans.sort();
            let mut covered = Duration::ZERO;
            let mut reached = vec![Duration::ZERO; trial.hosts.len()];
            for (player, (begin, end)) in spans {
                covered += end.saturating_sub(begin.max(reached[player]));
                reached[player] = reached[player].max(end);
            }
            covered.div_duration_f64(measured)
        };
        figures.set("players_improved", players_improved(|_| true));
        figures.set(
            "players_improved_by_rules",
            players_improved(|it| matches!(it, Precedence::Large | Precedence::Average)),
        );

        let places = || self.located.iter().flat_map(PerNode::iter);
        let pairs =
            places().flat_map(|a| places().filter(move |b| b.0 != a.0).map(move |b| (a, b)));
        let errors = pairs.filter_map(|(a, b)| {
            Some((a.1.distance(*b.1) - ways.direct(a.0.index(), b.0.index())?.delay_ms).abs())
        });
        figures.set("position_error_ms", mean(errors));
    }
}
