//! A player's side: survey the network for the server, then keep the direct links that the plan and the rules call for.

use std::time::Duration;

use rand::RngExt;

use super::direct::DirectLinks;
use super::wishes::wishes;
use super::{Control, Plan, ServerConfig, Survey};
use crate::policy::Context;
use crate::policy::prober::{Measure, Prober};
use crate::{Mode, NodeId, NodeSet, PerNode, Pose, Probing, Time};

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
        Self {
            mode,
            config,
            prober: Prober::new(PING_INTERVAL, PING_TIMEOUT, Probing::Overlapping),
            measured: PerNode::default(),
            surveys: 0,
            unconfirmed: None,
            plan: None,
            links: DirectLinks::default(),
            review_at: None,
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
                wishes(cx, &self.config, self.plan.as_ref(), poses)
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
                .review(cx, &wishes(cx, &self.config, self.plan.as_ref(), poses));
        }
    }

    fn on_window(&mut self, cx: &mut Context, links: &PerNode<Measure>) {
        if links
            .get(self.config.server)
            .is_none_or(|link| link.rtt_ms().is_none())
        {
            return self.ping(cx, links.select(|_| true));
        }
        for (peer, &link) in links.iter() {
            self.measured.insert(peer, link);
        }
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
