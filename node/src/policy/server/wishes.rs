//! Whom a player wants to talk to directly: Figure 8, or the second loop of Figure 5, from what it knows now.

use super::direct::Wishes;
use super::rules::{self, Distance, Precedence};
use super::{Location, Plan, Procedure, ServerConfig};
use crate::policy::Context;
use crate::time::millis;
use crate::{NodeId, NodeSet, PerNode, Pose};

/// A player, in the game and in the network.
#[derive(Clone, Copy)]
struct Player {
    id: NodeId,
    pose: Pose,
    location: Location,
}

/// This player, and the others within its area of interest.
struct Surroundings<'a> {
    config: &'a ServerConfig,
    me: Player,
    /// Of all characters there, this player's too.
    poses: Vec<Pose>,
    /// Those that could take another direct link.
    candidates: Vec<Player>,
}

pub(super) fn wishes(
    cx: &Context,
    config: &ServerConfig,
    plan: Option<&Plan>,
    poses: &PerNode<Pose>,
) -> Wishes {
    let reserved = plan
        .map(|plan| plan.critical & cx.peers)
        .unwrap_or_default();
    let mut peers = Vec::from_iter(reserved.iter().map(|peer| (peer, Precedence::Critical)));

    if let Some(plan) = plan.filter(|_| reserved.len() < config.degree.into())
        && let Some(around) = Surroundings::of(
            cx.me,
            config,
            plan,
            poses,
            (cx.peers & plan.free) - reserved,
        )
    {
        match config.procedure {
            Procedure::TimeConstraint => {}
            Procedure::QualityControl => peers.extend(around.by_quality()),
            Procedure::MessageExchange => peers.extend(around.by_table_1()),
        }
        peers.sort_by_key(|&(_, precedence)| precedence);
    }

    Wishes {
        peers,
        reserved,
        degree: config.degree,
    }
}

impl<'a> Surroundings<'a> {
    fn of(
        me: NodeId,
        config: &'a ServerConfig,
        plan: &Plan,
        poses: &PerNode<Pose>,
        free: NodeSet,
    ) -> Option<Self> {
        let player = |id| {
            Some(Player {
                id,
                pose: *poses.get(id)?,
                location: *plan.map.get(id)?,
            })
        };
        let me = player(me)?;

        let apart = |pose: &Pose| pose.position.distance(me.pose.position);
        let near = poses.select(|pose| config.interest.is_none_or(|radius| apart(pose) <= radius));
        Some(Self {
            config,
            me,
            poses: near
                .iter()
                .filter_map(|id| poses.get(id).copied())
                .collect(),
            candidates: (near & free).iter().filter_map(player).collect(),
        })
    }

    fn distance_to(&self, other: &Player) -> f64 {
        other.pose.position.distance(self.me.pose.position)
    }

    /// Those whose quality precedence reaches the importance level, the highest first.
    fn by_quality(&self) -> Vec<(NodeId, Precedence)> {
        let config = self.config;
        let spans = self
            .poses
            .iter()
            .flat_map(|a| self.poses.iter().map(|b| a.position.distance(b.position)));
        let widest = spans.fold(0.0, f64::max);

        let quality_of = |other: &Player| {
            let closeness = rules::closeness(self.distance_to(other), widest);
            let latency = config.via_server_ms(
                self.me.location.to_server_ms(),
                other.location.to_server_ms(),
            );
            rules::quality(
                closeness,
                latency,
                config.limit_ms(),
                config.closeness_weight,
            )
        };
        let mut ranked = Vec::from_iter(self.candidates.iter().map(|it| (it.id, quality_of(it))));
        ranked.retain(|&(_, quality)| quality >= config.importance);
        ranked.sort_by(|(_, a), (_, b)| b.total_cmp(a));

        ranked
            .into_iter()
            .map(|(id, _)| (id, Precedence::Quality))
            .collect()
    }

    fn by_table_1(&self) -> impl Iterator<Item = (NodeId, Precedence)> {
        self.candidates
            .iter()
            .filter_map(|other| Some((other.id, self.precedence_of(other)?)))
    }

    fn precedence_of(&self, other: &Player) -> Option<Precedence> {
        let apart_ms = self
            .me
            .location
            .position_ms()?
            .distance(other.location.position_ms()?);
        let physical = match apart_ms / millis(self.config.physically_close) {
            ..1.0 => Distance::Close,
            ..2.0 => Distance::Average,
            _ => Distance::Large,
        };

        let own = self.me.pose;
        let theirs = other.pose;
        let field = self.config.field_of_view;
        let see_each_other = own.sees(theirs.position, field) && theirs.sees(own.position, field);
        let is_virtually_close = self.distance_to(other) <= self.config.virtually_close;
        rules::message_exchange(is_virtually_close, physical, see_each_other)
    }
}
