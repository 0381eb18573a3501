//! Autonomous node hierarchization (section 4.1).
//!
//! Nodes without a root exchange scores, and the best claims the post and names the other masters. A claim never
//! changes and all claims are ordered, so nodes that disagree settle on the best root that still sends alive packets.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::master::Master;
use super::score::Score;
use super::{Control, Pace};
use crate::policy::Context;
use crate::policy::courier::Courier;
use crate::{Election, Event, NodeId, NodeSet, PerNode, Time};

/// "Approximately 15% of the nodes are elected as MNs."
const MASTER_SHARE: f64 = 0.15;
const MISSED_ALIVES: u32 = 3;

/// Lower is better: a root chosen by more nodes wins, so one that was cut off alone does not take over on its return.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Claim {
    voters: Reverse<u8>,
    score: Score,
}

impl Claim {
    fn fixed() -> Self {
        Self {
            voters: Reverse(u8::MAX),
            score: Score::default(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Alive {
    claim: Claim,
    deputies: Vec<NodeId>,
}

enum Standing {
    /// No window has closed yet.
    Measuring,
    Campaigning {
        decide_at: Time,
        ballot_at: Time,
        lost_root: Option<NodeId>,
    },
    Following {
        claim: Claim,
        expires_at: Time,
    },
    Leading {
        claim: Claim,
        alive_at: Time,
        appointed_at: Time,
    },
}

pub struct Hierarchy {
    rule: Election,
    pace: Pace,
    standing: Standing,
    /// The root first.
    masters: Vec<NodeId>,
    changed: bool,
    score: Option<Score>,
    ballots: PerNode<(Score, Time)>,
}

impl Hierarchy {
    pub(super) fn new(rule: Election, pace: Pace) -> Self {
        let standing = Standing::Measuring;
        let ballots = PerNode::default();
        Self {
            rule,
            pace,
            standing,
            masters: Vec::new(),
            changed: false,
            score: None,
            ballots,
        }
    }

    pub fn power(&self) -> u8 {
        if let Election::Power(power) = self.rule {
            power
        } else {
            0
        }
    }

    pub fn masters(&self) -> &[NodeId] {
        &self.masters
    }

    /// Whether the masters have changed since the last call.
    pub fn take_change(&mut self) -> bool {
        std::mem::take(&mut self.changed)
    }

    fn set_masters(&mut self, cx: &mut Context, masters: Vec<NodeId>) {
        if let Some(&root) = masters
            .first()
            .filter(|&root| self.masters.first() != Some(root))
        {
            cx.emit(Event::Master(root));
        }
        self.changed |= masters != self.masters;
        self.masters = masters;
    }

    pub fn start(&mut self, cx: &mut Context) {
        let Election::Fixed(root) = self.rule else {
            return;
        };
        let claim = Claim::fixed();
        let alive_at = cx.now + self.pace.round;
        self.standing = match root == cx.me {
            true => Standing::Leading {
                claim,
                alive_at,
                appointed_at: cx.now,
            },
            false => Standing::Following {
                claim,
                expires_at: alive_at + self.pace.round * MISSED_ALIVES,
            },
        };
        self.set_masters(cx, vec![root]);
    }

    pub fn set_score(&mut self, cx: &mut Context, score: Score) {
        self.score = Some(score);
        if matches!(self.standing, Standing::Measuring) {
            self.campaign(cx);
        }
    }

    fn campaign(&mut self, cx: &mut Context) {
        let lost_root = self.masters.first().copied();
        self.standing = match self.score {
            Some(_) => Standing::Campaigning {
                decide_at: cx.now + self.pace.grace,
                ballot_at: cx.now,
                lost_root,
            },
            None => Standing::Measuring,
        };
        self.set_masters(cx, Vec::new());
    }

    pub fn next_deadline(&self) -> Option<Time> {
        match self.standing {
            Standing::Measuring => None,
            Standing::Campaigning { ballot_at, .. } => Some(ballot_at),
            Standing::Following { expires_at, .. } => Some(expires_at),
            Standing::Leading { alive_at, .. } => Some(alive_at),
        }
    }

    pub fn poll(&mut self, cx: &mut Context, courier: &mut Courier, table: Option<&Master>) {
        if matches!(self.standing, Standing::Following { expires_at, .. } if expires_at <= cx.now) {
            self.campaign(cx);
        }
        self.count_ballots(cx, courier);
        if let Some(table) = table {
            self.replace_silent_masters(cx, table);
        }
        if let Standing::Leading { alive_at, .. } = &mut self.standing
            && *alive_at <= cx.now
        {
            *alive_at = alive_at.next_after(cx.now, self.pace.round);
            self.send_alive(cx, courier, cx.peers);
        }
    }

    fn send_alive(&self, cx: &mut Context, courier: &mut Courier, to: NodeSet) {
        if let Standing::Leading { claim, .. } = self.standing {
            courier.send(
                cx,
                to,
                &Control::Alive(Alive {
                    claim,
                    deputies: self.masters[1..].to_vec(),
                }),
            );
        }
    }

    fn count_ballots(&mut self, cx: &mut Context, courier: &mut Courier) {
        let (
            Standing::Campaigning {
                decide_at,
                ballot_at,
                lost_root,
            },
            Some(score),
        ) = (&mut self.standing, self.score)
        else {
            return;
        };

        if *ballot_at <= cx.now {
            *ballot_at = cx.now + self.pace.grace / 2;
            courier.send(cx, cx.peers, &Control::Ballot(score));
        }

        let voters = self
            .ballots
            .select(|&(_, at)| cx.now - at <= self.pace.grace * 2)
            & cx.peers;
        if cx.now < *decide_at
            && (cx.peers - voters)
                .iter()
                .any(|absent| Some(absent) != *lost_root)
        {
            return;
        }

        let ballots = self
            .ballots
            .iter()
            .filter(|(id, _)| voters.contains(*id))
            .map(|(id, &(score, _))| (score, id));
        let mut ranking: Vec<_> = ballots.chain([(score, cx.me)]).collect();
        ranking.sort();

        if ranking[0].1 == cx.me {
            let claim = Claim {
                voters: Reverse(ranking.len() as u8),
                score,
            };
            self.standing = Standing::Leading {
                claim,
                alive_at: cx.now,
                appointed_at: cx.now,
            };
            self.set_masters(
                cx,
                ranking
                    .iter()
                    .take(master_count(ranking.len()))
                    .map(|&(_, id)| id)
                    .collect(),
            );
        }
    }

    /// A master's reports are its alive packets to the root.
    fn replace_silent_masters(&mut self, cx: &mut Context, table: &Master) {
        let Standing::Leading {
            claim,
            alive_at,
            appointed_at,
        } = &mut self.standing
        else {
            return;
        };
        let patience = self.pace.round * 2 + self.pace.grace;
        if *claim == Claim::fixed() || cx.now - *appointed_at < patience {
            return;
        }

        let living = table.heard_within(cx.now, patience).with(cx.me);
        let mut masters: Vec<_> = self
            .masters
            .iter()
            .copied()
            .filter(|&id| living.contains(id))
            .collect();
        let wanted = master_count(living.len());
        if masters.len() < wanted {
            let mut ranking: Vec<_> = (living - masters.iter().copied().collect())
                .iter()
                .collect();
            ranking.sort_by_cached_key(|&id| table.score(id));
            masters.extend(ranking.into_iter().take(wanted - masters.len()));
        }

        if masters != self.masters {
            *alive_at = cx.now;
            *appointed_at = cx.now;
            self.set_masters(cx, masters);
        }
    }

    pub fn on_ballot(
        &mut self,
        cx: &mut Context,
        courier: &mut Courier,
        voter: NodeId,
        score: Score,
    ) {
        self.ballots.insert(voter, (score, cx.now));
        self.send_alive(cx, courier, NodeSet::only(voter));
    }

    pub fn on_alive(&mut self, cx: &mut Context, root: NodeId, alive: Alive) {
        if let (Standing::Following { claim, .. } | Standing::Leading { claim, .. }, Some(&current)) =
            (&self.standing, self.masters.first())
            && current != root
            && (*claim, current) < (alive.claim, root)
        {
            return;
        }
        self.standing = Standing::Following {
            claim: alive.claim,
            expires_at: cx.now + self.pace.round * MISSED_ALIVES,
        };
        self.set_masters(cx, [root].into_iter().chain(alive.deputies).collect());
    }

    pub fn forget(&mut self, cx: &mut Context, member: NodeId) {
        self.ballots.remove(member);
        if self.masters.first() == Some(&member) && !cx.peers.contains(member) {
            self.campaign(cx);
        }
    }
}

fn master_count(nodes: usize) -> usize {
    ((nodes as f64 * MASTER_SHARE).round() as usize).max(1)
}
