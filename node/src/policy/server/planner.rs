//! The server's choice of the pairs that must talk directly, from the players' surveys.

use std::time::Duration;

use super::locate::locate;
use super::{Control, Location, Plan, Procedure, ServerConfig, Survey, rules};
use crate::policy::Context;
use crate::{Event, NodeId, NodeSet, PerNode, Time};

const REPEAT: Duration = Duration::from_millis(300);
/// How long the server waits for the last survey before it plans without it.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Planner {
    config: ServerConfig,
    surveys: PerNode<Survey>,
    plans: PerNode<Plan>,
    serial: u32,
    /// Those whose plan is unconfirmed.
    untold: NodeSet,
    plan_at: Option<Time>,
    repeat_at: Option<Time>,
}

impl Planner {
    pub fn new(config: ServerConfig) -> Self {
        Self {
            config,
            surveys: PerNode::default(),
            plans: PerNode::default(),
            serial: 0,
            untold: NodeSet::default(),
            plan_at: None,
            repeat_at: None,
        }
    }

    pub fn next_deadline(&self) -> Option<Time> {
        Time::earliest([self.plan_at, self.repeat_at])
    }

    pub fn forget(&mut self, cx: &Context, member: NodeId) {
        self.plans.remove(member);
        for (_, survey) in self.surveys.iter_mut() {
            survey.links.remove(member);
        }
        if self.surveys.remove(member).is_some() {
            self.plan_at.get_or_insert(cx.now + PATIENCE);
        }
    }

    pub(super) fn on_control(&mut self, cx: &mut Context, player: NodeId, message: Control) {
        match message {
            Control::PlanTaken(serial)
                if self
                    .plans
                    .get(player)
                    .is_some_and(|plan| plan.serial == serial) =>
            {
                self.untold.remove(player);
            }
            Control::Survey(survey) => {
                cx.send_control(player, &Control::SurveyTaken(survey.serial));
                self.on_survey(cx, player, survey);
            }
            _ => {}
        }
    }

    fn on_survey(&mut self, cx: &Context, player: NodeId, survey: Survey) {
        if self
            .surveys
            .get(player)
            .is_some_and(|it| survey.serial <= it.serial)
        {
            return;
        }
        self.surveys.insert(player, survey);

        let done = |id| self.surveys.get(id).is_some();
        self.plan_at = Some(if cx.peers.iter().all(done) {
            cx.now
        } else {
            self.plan_at.unwrap_or(cx.now + PATIENCE)
        });
    }

    /// One way, by the slower of the two ends' measurements. A link that either found dead has none.
    fn delay_ms(&self, a: NodeId, b: NodeId) -> Option<f64> {
        let ends = [(a, b), (b, a)].map(|(at, to)| self.surveys.get(at)?.links.get(to));
        ends.into_iter()
            .flatten()
            .map(|end| end.rtt_ms())
            .reduce(|a, b| Some(a?.max(b?)))?
            .map(|rtt| rtt / 2.0)
    }

    fn via_server_ms(&self, cx: &Context, a: NodeId, b: NodeId) -> Option<f64> {
        Some(
            self.config
                .via_server_ms(self.delay_ms(a, cx.me)?, self.delay_ms(b, cx.me)?),
        )
    }

    pub fn poll(&mut self, cx: &mut Context) {
        if self.plan_at.take_if(|due| *due <= cx.now).is_some() {
            self.plan(cx);
            self.repeat_at = Some(cx.now);
        }
        if self.repeat_at.take_if(|due| *due <= cx.now).is_some() {
            self.untold = self.untold & self.plans.select(|_| true);
            for (player, plan) in self
                .plans
                .iter()
                .filter(|(player, _)| self.untold.contains(*player))
            {
                cx.send_control(player, &Control::Plan(plan.clone()));
            }
            self.repeat_at = (!self.untold.is_empty()).then(|| cx.now + REPEAT);
        }
    }

    fn plan(&mut self, cx: &mut Context) {
        let players = self.surveys.select(|_| true) & cx.peers;
        let pairs = players
            .iter()
            .flat_map(|a| players.iter().filter(move |&b| a < b).map(move |b| (a, b)));
        let latencies = pairs.filter_map(|(a, b)| Some((a, b, self.via_server_ms(cx, a, b)?)));
        let slow: Vec<_> = latencies
            .filter(|&(_, _, latency)| latency >= self.config.limit_ms())
            .collect();

        let mut free = self
            .surveys
            .iter()
            .map(|(id, survey)| (id, survey.degree))
            .collect();
        let stops_at_first = self.config.procedure == Procedure::TimeConstraint;
        let links = rules::relax(slow, &mut free, stops_at_first);

        let blank = Plan {
            map: self.map(cx, players),
            free: free.select(|&degrees| degrees > 0),
            ..Plan::default()
        };
        let mut plans: PerNode<Plan> = players
            .iter()
            .map(|player| (player, blank.clone()))
            .collect();
        for (end, other) in links.into_iter().flat_map(|(a, b)| [(a, b), (b, a)]) {
            plans
                .slot(end)
                .get_or_insert_default()
                .critical
                .insert(other);
        }

        // A plan that has not changed keeps its serial, and is not sent again.
        self.serial += 1;
        for (player, plan) in plans.iter_mut() {
            plan.serial = self.plans.get(player).map_or(0, |told| told.serial);
            if self.plans.get(player) != Some(plan) {
                plan.serial = self.serial;
                self.untold.insert(player);
            }
        }
        self.plans = plans;
    }

    fn map(&self, cx: &mut Context, players: NodeSet) -> PerNode<Location> {
        let landmarks = self.config.landmarks_among(cx.peers);
        let places = locate(players, landmarks, cx.me, |a, b| self.delay_ms(a, b));

        let entry = |id| {
            let to_server_ms = self.delay_ms(id, cx.me)?;
            Some((id, Location::new(places.get(id).copied(), to_server_ms)))
        };
        let map = players.iter().filter_map(entry).collect();
        cx.emit(Event::Located(places));
        map
    }
}
