//! Repairs lost messages. Every node keeps the last few of each source, so a receiver can ask whichever neighbour is
//! quickest, and it asks only while the answer can still beat the deadline.

use std::collections::VecDeque;
use std::time::Duration;

use super::Control;
use super::journey::COST_OF_MS;
use super::view::View;
use crate::policy::Context;
use crate::time::millis;
use crate::wire::{Frame, Routed, Seq};
use crate::{NodeId, PerNode, Time};

const KEPT: usize = 8;
/// After a loss, a steady source's messages are missed by the clock for this long, not only when the next one comes.
const WARY: Duration = Duration::from_secs(30);
const MAX_ASKS: u32 = 6;
/// Asking where it does not help only adds load, so it stops after this many requests that were not made up for.
const MOST_WASTED: f64 = 8.0;
const FORGIVEN_FOR_REPAIR: f64 = 2.5;
const FORGIVEN_FOR_MESSAGE: f64 = 0.02;
/// Nobody is asked over a link that costs more.
const HIGHEST_PRICE: f64 = 0.1;
/// A request that is lost can be made again, so a helper's losses count for little beside its distance.
const LOSS_WEIGHT: f64 = 0.06;

struct Missing {
    seq: Seq,
    expected_at: Time,
    ask_at: Time,
    asks: u32,
}

/// The messages of one source.
struct Stream {
    /// The latest to arrive by its usual path: its number, when, and through whom.
    last: (Seq, Time),
    hops: crate::Path,
    /// The highest number that has arrived or been missed.
    front: Seq,
    period_ms: f64,
    wobble_ms: f64,
    lost_at: Option<Time>,
    missing: Vec<Missing>,
}

impl Stream {
    fn expected_at(&self, seq: Seq) -> Time {
        let offset_ns = (f64::from(seq.since(self.last.0)) * self.period_ms * 1e6) as i64;
        Time::from_nanos(self.last.1.as_nanos().saturating_add_signed(offset_ns))
    }

    /// When the next message is overdue, for a steady source on a path that has been losing.
    fn overdue_at(&self) -> Option<Time> {
        let steady = self.period_ms > 0.0 && self.wobble_ms < self.period_ms / 4.0;
        let wary = self.lost_at.is_some_and(|at| self.last.1 - at < WARY)
            && self.front.since(self.last.0) < KEPT as i16;
        (steady && wary).then(|| {
            self.expected_at(self.front.plus(1))
                + Duration::from_secs_f64(0.002 + self.wobble_ms * 3e-3)
        })
    }

    fn miss_next(&mut self, now: Time) {
        self.front = self.front.plus(1);
        self.missing.push(Missing {
            seq: self.front,
            expected_at: self.expected_at(self.front).min(now),
            ask_at: now,
            asks: 0,
        });
    }

    fn next_deadline(&self) -> Option<Time> {
        self.missing
            .iter()
            .map(|missing| missing.ask_at)
            .chain(self.overdue_at())
            .min()
    }
}

#[derive(Default)]
pub struct Repairs {
    deadline_ms: f64,
    kept: PerNode<VecDeque<(Seq, Time, Vec<u8>)>>,
    streams: PerNode<Stream>,
    /// Requests that have brought nothing, less those forgiven.
    wasted: f64,
}

impl Repairs {
    pub fn new(deadline: Duration) -> Self {
        Self {
            deadline_ms: millis(deadline),
            ..Self::default()
        }
    }

    pub fn forget(&mut self, member: NodeId) {
        self.kept.remove(member);
        self.streams.remove(member);
    }

    pub fn keep(&mut self, now: Time, source: NodeId, seq: Seq, payload: &[u8]) {
        let kept = self.kept.slot(source).get_or_insert_default();
        let mut buffer = if kept.len() == KEPT {
            kept.pop_front().map(|old| old.2).unwrap_or_default()
        } else {
            Vec::new()
        };
        payload.clone_into(&mut buffer);
        kept.push_back((seq, now, buffer));
    }

    /// This node's last message, while it is recent enough to be worth sending again.
    pub fn latest_own(&self, now: Time, me: NodeId) -> Option<(Seq, &[u8])> {
        let (seq, sent_at, payload) = self.kept.get(me)?.back()?;
        (millis(now - *sent_at) < self.deadline_ms).then_some((*seq, payload))
    }

    pub fn on_request(&self, cx: &mut Context, asker: NodeId, source: NodeId, seq: Seq) {
        if let Some((_, _, payload)) = self
            .kept
            .get(source)
            .and_then(|kept| kept.iter().find(|kept| kept.0 == seq))
        {
            let trail: &[u8] = if source == cx.me { &[] } else { &[source.0] };
            cx.send(
                asker,
                Frame::Message(Routed {
                    trail,
                    repair: true,
                    ..Routed::direct(seq, payload)
                }),
            );
        }
    }

    /// Takes a message that is new to this node, and returns when `poll` is next needed for its source.
    pub fn on_message(&mut self, now: Time, sender: NodeId, message: Routed) -> Option<Time> {
        let (source, seq) = (message.source(sender), message.seq);
        self.keep(now, source, seq, message.payload);
        let stream = self.streams.slot(source).get_or_insert_with(|| Stream {
            last: (seq, now),
            hops: crate::Path::new(),
            front: seq,
            period_ms: 0.0,
            wobble_ms: 0.0,
            lost_at: None,
            missing: Vec::new(),
        });
        let was_asked_for = stream.missing.iter().any(|it| it.seq == seq && it.asks > 0);
        let forgiven = if was_asked_for && message.repair {
            FORGIVEN_FOR_REPAIR
        } else {
            FORGIVEN_FOR_MESSAGE
        };
        self.wasted = (self.wasted - forgiven).max(0.0);
        stream.missing.retain(|missing| missing.seq != seq);
        let step = seq.since(stream.last.0);
        if message.repair || step > 1 {
            stream.lost_at = Some(now);
        }
        if !message.repair && step != 0 && !(-(KEPT as i16)..0).contains(&step) {
            let gap_ms = millis(now - stream.last.1) / f64::from(step.max(1));
            let hops = message
                .trail
                .iter()
                .map(|&id| NodeId(id))
                .chain([sender])
                .collect();
            if stream.period_ms == 0.0 {
                stream.period_ms = gap_ms;
            } else if hops == stream.hops {
                stream.wobble_ms += ((gap_ms - stream.period_ms).abs() - stream.wobble_ms) / 8.0;
                stream.period_ms += (gap_ms - stream.period_ms) / 8.0;
            }
            (stream.last, stream.hops) = ((seq, now), hops);
        }
        if !(-(KEPT as i16)..=KEPT as i16).contains(&seq.since(stream.front)) {
            stream.front = seq;
        }
        while seq.since(stream.front) > 1 {
            stream.miss_next(now);
        }
        if seq.since(stream.front) > 0 {
            stream.front = seq;
        }
        stream.next_deadline()
    }

    /// Asks for what is missing, and returns when it is next needed.
    pub fn poll(&mut self, cx: &mut Context, view: &View) -> Option<Time> {
        for (source, stream) in self.streams.iter_mut() {
            while stream.overdue_at().is_some_and(|at| at <= cx.now) {
                stream.miss_next(cx.now);
            }
            if stream.missing.iter().all(|missing| cx.now < missing.ask_at) {
                continue;
            }
            let hops = stream
                .hops
                .iter()
                .zip(stream.hops.iter().skip(1).chain([&cx.me]));
            let delay = |(&from, &to)| view.rating(from, to).map_or(0.0, |it| it.delay_ms.get());
            let usual_ms: f64 = hops.map(delay).sum();
            let helpers = helpers(view, source, stream.hops.last().copied());
            stream.missing.retain_mut(|missing| {
                if cx.now < missing.ask_at {
                    return true;
                }
                let spare_ms = self.deadline_ms - usual_ms - millis(cx.now - missing.expected_at);
                let in_time: Vec<_> = helpers
                    .iter()
                    .filter(|helper| helper.rtt_ms < spare_ms && self.wasted < MOST_WASTED)
                    .collect();
                let Some(helper) = in_time.get(missing.asks as usize % in_time.len().max(1)) else {
                    return false;
                };
                cx.send_control(
                    helper.id,
                    &Control::Again {
                        source,
                        seq: missing.seq,
                    },
                );
                missing.asks += 1;
                self.wasted += 1.0;
                missing.ask_at = cx.now + Duration::from_secs_f64(0.003 + helper.rtt_ms * 1.2e-3);
                missing.asks < MAX_ASKS
            });
        }
        self.streams
            .iter()
            .filter_map(|(_, stream)| stream.next_deadline())
            .min()
    }
}

struct Helper {
    id: NodeId,
    rtt_ms: f64,
    cost: f64,
}

/// The two neighbours most likely to have a source's message and get it here soon.
fn helpers(view: &View, source: NodeId, upstream: Option<NodeId>) -> Vec<Helper> {
    let rate = |(id, link): (NodeId, &super::link::Link)| {
        let mut journey = view
            .edge(view.me, id, 0.0)
            .journey
            .then(view.edge(id, view.me, 0.0).journey);
        if id != source && Some(id) != upstream {
            journey = journey.then(view.edge(source, id, 1.0).journey);
        }
        let rtt_ms = link
            .rtt_ms()
            .filter(|_| journey.kept > 0.0 && view.edge(id, view.me, 0.0).price < HIGHEST_PRICE)?;
        let cost = (1.0 - journey.kept) * LOSS_WEIGHT + journey.delay_ms * COST_OF_MS;
        Some(Helper { id, rtt_ms, cost })
    };
    let mut helpers: Vec<_> = view.monitor.links.iter().filter_map(rate).collect();
    helpers.sort_by(|a, b| a.cost.total_cmp(&b.cost));
    helpers.truncate(2);
    helpers
}
