//! Repairs lost messages. A receiver asks whoever has one and is quickest, while the answer can still beat the deadline.

use std::collections::VecDeque;
use std::time::Duration;

use super::journey::COST_OF_MS;
use super::link::Link;
use super::stream::{Arrival, KEPT, Stream};
use super::view::View;
use crate::time::{from_millis, millis};
use crate::wire::Seq;
use crate::{NodeId, PerNode, Time};

const MAX_ASKS: u32 = 6;
/// Asking where it does not help only adds load, so it stops after this many requests that were not made up for.
const MOST_WASTED: f64 = 8.0;
const FORGIVEN_FOR_REPAIR: f64 = 2.5;
/// Only its source has a message for one, so its request and its repair must cross the very path that lost it.
const FORGIVEN_FOR_PRIVATE_REPAIR: f64 = 5.0;
const FORGIVEN_FOR_MESSAGE: f64 = 0.02;
/// Nobody is asked over a link that costs more.
const HIGHEST_PRICE: f64 = 0.1;
/// A request that is lost can be made again, so a helper's losses count for little beside its distance.
const LOSS_WEIGHT: f64 = 0.06;

pub struct Kept {
    pub seq: Seq,
    pub at: Time,
    pub payload: Vec<u8>,
}

/// Who can be asked for a source's messages.
pub struct Help {
    /// How long they take by their usual path.
    usual_ms: f64,
    helpers: Vec<Helper>,
}

struct Helper {
    id: NodeId,
    rtt_ms: f64,
    cost: f64,
}

pub struct Request {
    pub helper: NodeId,
    pub source: NodeId,
    pub seq: Seq,
}

/// For one kind of message: those for all players, or those for one.
#[derive(Default)]
pub struct Repairs {
    deadline_ms: f64,
    kept: PerNode<VecDeque<Kept>>,
    streams: PerNode<Stream>,
    /// Requests that have brought nothing, less those forgiven.
    wasted: f64,
    forgiven_for_repair: f64,
    pub poll_at: Option<Time>,
}

impl Repairs {
    pub fn for_all(deadline: Duration) -> Self {
        Self {
            deadline_ms: millis(deadline),
            forgiven_for_repair: FORGIVEN_FOR_REPAIR,
            ..Self::default()
        }
    }

    pub fn for_one(deadline: Duration) -> Self {
        Self {
            forgiven_for_repair: FORGIVEN_FOR_PRIVATE_REPAIR,
            ..Self::for_all(deadline)
        }
    }

    pub fn forget(&mut self, member: NodeId) {
        self.kept.remove(member);
        self.streams.remove(member);
    }

    /// A message for all is kept under its source, and one for a single member under that member.
    pub fn keep(&mut self, now: Time, under: NodeId, seq: Seq, payload: &[u8]) {
        let kept = self.kept.slot(under).get_or_insert_default();
        let is_full = kept.len() == KEPT;
        let oldest = kept.pop_front_if(|_| is_full);

        let mut buffer = oldest.map(|it| it.payload).unwrap_or_default();
        payload.clone_into(&mut buffer);
        kept.push_back(Kept {
            seq,
            at: now,
            payload: buffer,
        });
    }

    pub fn find(&self, under: NodeId, seq: Seq) -> Option<&Kept> {
        self.kept.get(under)?.iter().find(|kept| kept.seq == seq)
    }

    /// While it is recent enough to be worth sending again.
    pub fn latest(&self, now: Time, under: NodeId) -> Option<&Kept> {
        let latest = self.kept.get(under)?.back();
        latest.filter(|it| millis(now - it.at) < self.deadline_ms)
    }

    pub fn on_arrival(&mut self, now: Time, source: NodeId, arrival: Arrival) {
        let is_repair = arrival.is_repair;
        let stream = self
            .streams
            .slot(source)
            .get_or_insert_with(|| Stream::new(now, arrival.seq));
        let has_helped = stream.on_arrival(now, arrival) && is_repair;

        let forgiven = if has_helped {
            self.forgiven_for_repair
        } else {
            FORGIVEN_FOR_MESSAGE
        };
        self.wasted = (self.wasted - forgiven).max(0.0);
        self.poll_at = Time::earliest([self.poll_at, stream.next_deadline()]);
    }

    /// The requests that are due. `help` is given a source and the hops of its usual path.
    pub fn poll(&mut self, now: Time, help: impl Fn(NodeId, &[NodeId]) -> Help) -> Vec<Request> {
        let mut requests = Vec::new();
        if self.poll_at.is_none_or(|due| now < due) {
            return requests;
        }

        for (source, stream) in self.streams.iter_mut() {
            stream.miss_overdue(now);
            if stream.missing.iter().all(|missing| now < missing.ask_at) {
                continue;
            }

            let Help { usual_ms, helpers } = help(source, &stream.hops);
            stream.missing.retain_mut(|missing| {
                if now < missing.ask_at {
                    return true;
                }
                let spare_ms = self.deadline_ms - usual_ms - millis(now - missing.expected_at);
                let in_time =
                    Vec::from_iter(helpers.iter().filter(|helper| helper.rtt_ms < spare_ms));
                if in_time.is_empty() || self.wasted >= MOST_WASTED {
                    return false;
                }

                let helper = in_time[missing.asks as usize % in_time.len()];
                requests.push(Request {
                    helper: helper.id,
                    source,
                    seq: missing.seq,
                });
                self.wasted += 1.0;
                missing.asks += 1;
                missing.ask_at = now + from_millis(3.0 + 1.2 * helper.rtt_ms);
                missing.asks < MAX_ASKS
            });
        }

        self.poll_at = self
            .streams
            .iter()
            .filter_map(|(_, it)| it.next_deadline())
            .min();
        requests
    }
}

/// Along `hops`, and from the last of them to `end`.
fn delay_ms(view: &View, hops: &[NodeId], end: NodeId) -> f64 {
    let links = hops.iter().zip(hops.iter().skip(1).chain([&end]));
    links
        .filter_map(|(&from, &to)| view.rating(from, to))
        .map(|it| it.delay_ms.get())
        .sum()
}

impl Help {
    /// The two neighbours most likely to have a message for all, and to get it here soon.
    pub fn from_neighbours(view: &View, source: NodeId, hops: &[NodeId]) -> Self {
        let rate = |(id, link): (NodeId, &Link)| {
            let back = view.edge(id, view.me, 0.0);
            let mut journey = view.edge(view.me, id, 0.0).journey.then(back.journey);
            if id != source && Some(&id) != hops.last() {
                journey = journey.then(view.edge(source, id, 1.0).journey);
            }

            let rtt_ms = link
                .rtt_ms()
                .filter(|_| journey.kept > 0.0 && back.price < HIGHEST_PRICE)?;
            let cost = (1.0 - journey.kept) * LOSS_WEIGHT + journey.delay_ms * COST_OF_MS;
            Some(Helper { id, rtt_ms, cost })
        };

        let mut helpers = Vec::from_iter(view.monitor.links.iter().filter_map(rate));
        helpers.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        helpers.truncate(2);
        Self {
            usual_ms: delay_ms(view, hops, view.me),
            helpers,
        }
    }

    /// Only its source has a message for one. `relays` lead there, and the way back is taken to be as long.
    pub fn from_source(view: &View, source: NodeId, relays: &[NodeId]) -> Self {
        let usual_ms = delay_ms(view, &[&[view.me], relays].concat(), source);
        let neighbour = relays.first().copied().unwrap_or(source);
        let has_room = view.edge(neighbour, view.me, 0.0).price < HIGHEST_PRICE;

        let helper = Helper {
            id: source,
            rtt_ms: 2.0 * usual_ms,
            cost: 0.0,
        };
        Self {
            usual_ms,
            helpers: Vec::from_iter(has_room.then_some(helper)),
        }
    }
}
