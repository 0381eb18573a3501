//! A master's work: collect reports, decide for its share of the sources, and repeat orders until they are obeyed.

use std::time::Duration;

use super::optimise::{Graph, Reading, Thresholds};
use super::score::Score;
use super::{Control, Pace, Report};
use crate::policy::Context;
use crate::policy::courier::Courier;
use crate::{Event, NodeId, NodeSet, PerNode, Profile, Tested, Time, Tree};

const ORDER_REPEAT: Duration = Duration::from_millis(100);
/// A report stands in for this many later ones that were lost; a link stays marked as moving as long.
const ROUNDS_KEPT: u32 = 3;

struct Source {
    /// Its `tree` and `revision` are those last ordered, while the source has yet to report them.
    report: Report,
    heard_at: Time,
    moving_until: PerNode<Time>,
    repeat_order_at: Option<Time>,
}

pub struct Master {
    profile: Profile,
    tested: Tested,
    pace: Pace,
    /// This master serves the sources whose number leaves `place` when divided by `masters`.
    place: usize,
    masters: usize,
    sources: PerNode<Source>,
    reported: NodeSet,
    /// Members that a report since the last decision says are reachable.
    expected: NodeSet,
    decide_at: Option<Time>,
    repeat_at: Option<Time>,
}

impl Master {
    pub(super) fn new(profile: Profile, tested: Tested, pace: Pace) -> Self {
        Self {
            profile,
            tested,
            pace,
            place: 0,
            masters: 1,
            sources: PerNode::default(),
            reported: NodeSet::default(),
            expected: NodeSet::default(),
            decide_at: None,
            repeat_at: None,
        }
    }

    pub fn sharing(self, place: usize, masters: usize) -> Self {
        Self {
            place,
            masters,
            ..self
        }
    }

    pub fn heard_within(&self, now: Time, span: Duration) -> NodeSet {
        self.sources.select(|source| now - source.heard_at <= span)
    }

    pub fn score(&self, member: NodeId) -> Option<Score> {
        self.sources
            .get(member)
            .map(|source| Score::of(&source.report))
    }

    pub fn forget(&mut self, member: NodeId) {
        self.sources.remove(member);
    }

    pub fn next_deadline(&self) -> Option<Time> {
        Time::earliest([self.decide_at, self.repeat_at])
    }

    pub(super) fn on_report(&mut self, cx: &Context, from: NodeId, mut report: Report) {
        let mut moving_until = PerNode::default();
        let mut repeat_order_at = None;
        if let Some(known) = self.sources.get_mut(from) {
            let behind = known.report.window.wrapping_sub(report.window);
            if (1..=ROUNDS_KEPT as u8).contains(&behind)
                || (behind == 0 && self.reported.contains(from))
            {
                return;
            }
            moving_until = std::mem::take(&mut known.moving_until);
            if report.revision < known.report.revision {
                report.revision = known.report.revision;
                report.tree = std::mem::take(&mut known.report.tree);
                repeat_order_at = known.repeat_order_at;
            }
        }

        let limit = Thresholds::of(self.profile).jitter_ms;
        for moving in report
            .links
            .select(|link| self.profile == Profile::Wireless && link.jitter_ms() >= limit)
        {
            moving_until.insert(moving, cx.now + self.pace.round * ROUNDS_KEPT);
        }

        self.reported.insert(from);
        self.expected = self.expected | report.links.select(|link| link.rtt_ms().is_some());
        self.sources.insert(
            from,
            Source {
                report,
                heard_at: cx.now,
                moving_until,
                repeat_order_at,
            },
        );

        let decide_at = self.decide_at.get_or_insert(cx.now + self.pace.grace);
        if ((self.expected & cx.peers.with(cx.me)) - self.reported).is_empty() {
            *decide_at = cx.now;
        }
    }

    pub fn on_obeyed(&mut self, from: NodeId, revision: u32) {
        if let Some(source) = self
            .sources
            .get_mut(from)
            .filter(|source| source.report.revision == revision)
        {
            source.repeat_order_at = None;
        }
    }

    /// Decides and sends what is due. An order for this node itself is returned.
    pub fn poll(&mut self, cx: &mut Context, courier: &mut Courier) -> Option<(u32, Tree)> {
        if self.next_deadline().is_none_or(|due| cx.now < due) {
            return None;
        }

        let living = self.heard_within(cx.now, self.pace.round * ROUNDS_KEPT + self.pace.grace);
        if self.decide_at.take_if(|due| *due <= cx.now).is_some() {
            self.reported = NodeSet::default();
            self.expected = NodeSet::default();
            self.decide(cx, living);
        }

        // A silent source may never have got its order, so on its return it is taken at its word.
        for silent in (self.sources.select(|_| true) - living).iter() {
            self.forget(silent);
        }

        let mut own = None;
        for (id, source) in self.sources.iter_mut() {
            if source
                .repeat_order_at
                .take_if(|due| *due <= cx.now)
                .is_none()
            {
                continue;
            }
            let (revision, tree) = (source.report.revision, source.report.tree.clone());
            if id == cx.me {
                own = Some((revision, tree));
            } else {
                courier.send(cx, NodeSet::only(id), &Control::Order { revision, tree });
                let rtt_ms = source
                    .report
                    .links
                    .get(cx.me)
                    .and_then(|link| link.rtt_ms())
                    .unwrap_or(0.0);
                let answered_by = Duration::from_secs_f64(rtt_ms * 1.5e-3);
                source.repeat_order_at =
                    Some(cx.now + answered_by.clamp(ORDER_REPEAT, ORDER_REPEAT * 10));
            }
        }

        self.repeat_at = self
            .sources
            .iter()
            .filter_map(|(_, source)| source.repeat_order_at)
            .min();
        own
    }

    fn decide(&mut self, cx: &mut Context, living: NodeSet) {
        let members = cx.peers.with(cx.me);
        let end = |at: NodeId, to| {
            let source = self.sources.get(at).filter(|_| living.contains(at))?;
            let moving_until = source.moving_until.get(to);
            Some(Reading {
                measure: *source.report.links.get(to)?,
                is_moving: moving_until.is_some_and(|&until| cx.now < until),
            })
        };

        let graph = Graph::new(members, Thresholds::of(self.profile), end);
        for (id, source) in self.sources.iter_mut() {
            if id.index() % self.masters != self.place || !(living & members).contains(id) {
                continue;
            }
            let tree = graph.improve(id, &source.report.tree, self.tested);
            if tree != source.report.tree {
                source.report.tree = tree;
                source.report.revision = source.report.revision.saturating_add(1);
                source.repeat_order_at = Some(cx.now);
                cx.emit(Event::Ordered(id));
            }
        }
    }
}
