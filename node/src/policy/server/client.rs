//! A player's side: survey the network for the server, then keep the direct links that the plan and the rules call for.

use std::time::Duration;

use rand::RngExt;

use super::direct::{DirectLinks, Wishes};
use super::rules::{self, Distance, Precedence};
use super::{Control, Plan, Procedure, ServerConfig, Survey};
use crate::policy::Context;
use crate::policy::prober::{Measure, Prober};
use crate::time::millis;

use crate::{Mode, NodeId, NodeSet, PerNode, Point, Pose, Probing, Time};

const PING_INTERVAL: Duration = Duration::from_millis(50);
const PING_TIMEOUT: Duration = Duration::from_millis(600);
const REVIEW: Duration = Duration::from_millis(100);
const SURVEY_REPEAT: Duration = Duration::from_millis(400);

pub struct Client {
    mode: Mode,
    config: ServerConfig,
    prober: Prober,
    measured: PerNode<Measure>,
    surveys: u32,
    /// The survey that the server has yet to confirm, and when to send it.
    unconfirmed: Option<(Survey, Time)>,

    plan: Option<Plan>,
    links: DirectLinks,
    review_at: Option<Time>,
}

impl Client {
    pub fn new(mode: Mode, config: ServerConfig) -> Self {
        let (measured, surveys, unconfirmed, plan, links, review_at) = Default::default();
        let prober = Prober::new(PING_INTERVAL, PING_TIMEOUT, Probing::Overlapping);
        Self {
            mode,
            config,
            prober,
            measured,
            surveys,
            unconfirmed,

            plan,
            links,
            review_at,
        }
    }

    pub fn linked(&self) -> NodeSet {
        self.links.in_use()
    }

    pub fn measured(&self, peer: NodeId) -> Option<Measure> {
        self.measured.get(peer).copied()
    }

    pub fn start(&mut self, cx: &mut Context) {
        if self.mode != Mode::ServerLocation {
            return;
        }
        self.ping(cx, self.config.landmarks_among(cx.peers.with(cx.me)));
        self.review_at = Some(cx.now + REVIEW.mul_f64(cx.rng.random()));
    }

    fn ping(&mut self, cx: &mut Context, targets: NodeSet) {
        self.prober.start_once(
            cx.now + PING_INTERVAL.mul_f64(cx.rng.random()),
            targets.with(self.config.server),
        );
    }

    /// The peers that a message sent now goes straight to.
    pub fn use_links(&mut self, now: Time) -> NodeSet {
        self.links.note_sent(now);
        self.linked()
    }

    pub fn on_direct(&mut self, cx: &mut Context, peer: NodeId) {
        self.links.on_proof(cx, peer);
    }

    pub fn on_echo(&mut self, cx: &Context, peer: NodeId, serial: u8) {
        self.prober.on_echo(cx.now, peer, serial);
    }

    pub fn forget(&mut self, cx: &mut Context, member: NodeId) {
        self.links.close(cx, member, Duration::ZERO);
        self.measured.remove(member);
        if member == self.config.server && self.review_at.is_some() {
            self.plan = None;
            self.start(cx);
        }
    }

    pub(super) fn on_control(
        &mut self,
        cx: &mut Context,
        sender: NodeId,
        message: Control,
        poses: &PerNode<Pose>,
    ) {
        match message {
            Control::Link(talk) => self.links.on_talk(cx, sender, talk, |cx| {
                wishes(cx, &self.config, &self.plan, poses)
            }),
            Control::SurveyTaken(serial) if sender == self.config.server => {
                self.unconfirmed
                    .take_if(|(survey, _)| survey.serial == serial);
            }
            Control::Plan(plan) if sender == self.config.server => {
                cx.send_control(sender, &Control::PlanTaken(plan.serial));
                if self
                    .plan
                    .as_ref()
                    .is_none_or(|held| held.serial < plan.serial)
                {
                    self.plan = Some(plan);
                }
            }
            _ => {}
        }
    }

    pub fn next_deadline(&self) -> Option<Time> {
        Time::earliest([self.prober.next_deadline(), self.review_at])
    }

    pub fn poll(&mut self, cx: &mut Context, poses: &PerNode<Pose>) {
        if let Some(links) = self.prober.poll(cx) {
            self.on_window(cx, &links);
        }
        if let Some((survey, due)) = self.unconfirmed.as_mut().filter(|(_, due)| *due <= cx.now) {
            *due = cx.now + SURVEY_REPEAT;
            cx.send_control(self.config.server, &Control::Survey(survey.clone()));
        }
        if let Some(due) = self.review_at.filter(|&due| due <= cx.now) {
            self.review_at = Some(due.next_after(cx.now, REVIEW));
            self.links
                .review(cx, &wishes(cx, &self.config, &self.plan, poses));
        }
    }

    fn on_window(&mut self, cx: &mut Context, links: &PerNode<Measure>) {
        if links
            .get(self.config.server)
            .is_none_or(|link| link.rtt_ms().is_none())
        {
            return self.ping(cx, links.select(|_| true));
        }
        links
            .iter()
            .for_each(|(peer, &link)| self.measured.insert(peer, link));
        self.surveys += 1;
        self.unconfirmed = Some((
            Survey {
                serial: self.surveys,
                degree: self.config.degree,
                links: links.clone(),
            },
            cx.now,
        ));
    }
}

/// Figure 8, or the second loop of Figure 5, from what this player knows now.
fn wishes(
    cx: &Context,
    config: &ServerConfig,
    plan: &Option<Plan>,
    poses: &PerNode<Pose>,
) -> Wishes {
    let reserved = plan
        .as_ref()
        .map(|plan| plan.critical & cx.peers)
        .unwrap_or_default();
    let mut peers: Vec<_> = reserved
        .iter()
        .map(|peer| (peer, Precedence::Critical))
        .collect();
    let free = plan.as_ref().map(|plan| plan.free).unwrap_or_default();
    let map = plan
        .as_ref()
        .map(|plan| &plan.map)
        .filter(|_| reserved.len() < config.degree.into());
    if let Some((map, (own, own_pose))) =
        map.and_then(|map| Some((map, map.get(cx.me).zip(poses.get(cx.me))?)))
    {
        let apart = |pose: &Pose| pose.position.distance(own_pose.position);
        let near = poses
            .iter()
            .filter(|(_, pose)| config.interest.is_none_or(|radius| apart(pose) <= radius));
        let others = near
            .clone()
            .filter(|(peer, _)| ((cx.peers & free) - reserved).contains(*peer));
        let others = others.filter_map(|(peer, pose)| Some((peer, pose, map.get(peer)?)));
        match config.procedure {
            Procedure::TimeConstraint => {}
            Procedure::QualityControl => {
                let spans = near.clone().flat_map(|a| {
                    near.clone()
                        .map(move |b| a.1.position.distance(b.1.position))
                });
                let widest = spans.fold(0.0, f64::max);
                let quality = |pose, other: &(_, u32)| {
                    let latency =
                        config.via_server_ms(f64::from(own.1) / 10.0, f64::from(other.1) / 10.0);
                    rules::quality(
                        rules::closeness(apart(pose), widest),
                        latency,
                        config.limit_ms(),
                        config.closeness_weight,
                    )
                };
                let mut ranked: Vec<_> = others
                    .map(|(peer, pose, other)| (peer, quality(pose, other)))
                    .collect();
                ranked.retain(|&(_, quality)| quality >= config.importance);
                ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
                peers.extend(
                    ranked
                        .into_iter()
                        .map(|(peer, _)| (peer, Precedence::Quality)),
                );
            }
            Procedure::MessageExchange => {
                let place = |[x, y]: [i32; 2]| Point::new(f64::from(x) / 10.0, f64::from(y) / 10.0);
                let close = others.filter(|(_, pose, _)| apart(pose) <= config.virtually_close);
                peers.extend(close.filter_map(|(peer, pose, other)| {
                    let physical = match place(own.0?).distance(place(other.0?))
                        / millis(config.physically_close)
                    {
                        ..1.0 => Distance::Close,
                        ..2.0 => Distance::Average,
                        _ => Distance::Large,
                    };
                    let field = config.field_of_view;
                    let symmetric =
                        own_pose.sees(pose.position, field) && pose.sees(own_pose.position, field);
                    Some((peer, rules::message_exchange(true, physical, symmetric)?))
                }));
                peers.sort_by_key(|&(_, precedence)| precedence);
            }
        }
    }
    Wishes {
        peers,
        reserved,
        degree: config.degree,
    }
}
