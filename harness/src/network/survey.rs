//! Looks at a network as of the last [`Network::advance`], without sending through it.

use std::time::Duration;

use smallvec::SmallVec;

use super::link::LinkState;
use super::paths::{Progress, Step};
use super::{Hop, Host, Joined, Limit, Link, LinkId, Network, Node, Payload};

/// What a path or a link does to a packet, apart from queueing and chance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Condition {
    pub delay: Duration,
    pub loss: f64,
}

/// A link's settings, with its queue's size worked out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LinkView {
    pub settings: Link,
    pub limit: Limit,
}

fn view<P>(state: &LinkState<P>) -> LinkView {
    LinkView {
        settings: *state.settings(),
        limit: state.limit(),
    }
}

impl<P: Payload> Network<P> {
    /// The elements from a host to a node, if it can be reached.
    pub fn path(&mut self, from: Host, to: Node) -> Option<SmallVec<Hop, 8>> {
        let joined = self.joined(from, to)?;
        self.paths.walk(&self.layout, from, to, joined)
    }

    /// The links that a host's packet for `to` crosses until a router has it, or it has crossed its pair's own link.
    pub fn first_links(&mut self, from: Host, to: Node) -> SmallVec<Hop, 8> {
        let joined = self.joined(from, to).unwrap_or(Joined::ByRouters);
        let mut progress = Progress::from_host(from, to, joined);
        let mut links = SmallVec::new();

        while links.last() != Some(&Hop::OwnLink) {
            match self.paths.step(&self.layout, &mut progress) {
                Step::Cross(Hop::Router(_)) | Step::Arrived => break,
                Step::Cross(hop) => links.push(hop),
                Step::LeaveNats | Step::EnterNats => {}
                Step::NoRoute(_) => return SmallVec::new(),
            }
        }
        links
    }

    pub fn is_partitioned(&self, from: Host, to: Node) -> bool {
        let is_off = |node| node < self.layout.hosts && self.outages.of(node, node).is_some();
        self.outages.cuts(from, to) || is_off(from) || is_off(to)
    }

    /// The neighbour to which a router passes a packet for `to`.
    pub fn next_hop(&mut self, router: Node, to: Node) -> Option<Node> {
        Some(self.paths.routing().next(router, to)?.to)
    }

    /// A pair's path, if it has one.
    pub fn condition(&mut self, from: Host, to: Host) -> Option<Condition> {
        if self.is_partitioned(from, to) {
            return None;
        }

        let now = self.clock;
        let mut delay = Duration::ZERO;
        let mut kept = 1.0;
        for hop in self.path(from, to)? {
            let condition = match hop {
                Hop::Shared(id) => self.links[id].condition(now),
                Hop::OwnLink => self.with_own_link(from, to, |link| link.condition(now)),
                Hop::Air => {
                    let radio = self.layout.radio.as_ref()?;
                    self.medium.as_ref()?.condition(radio, now, from, to)
                }
                Hop::Router(_) => continue,
            };
            delay += condition.delay;
            kept *= 1.0 - condition.loss;
        }

        Some(Condition {
            delay,
            loss: 1.0 - kept,
        })
    }

    pub fn shared_link(&self, id: LinkId) -> LinkView {
        view(&self.links[id])
    }

    pub fn own_link(&mut self, from: Host, to: Host) -> Option<LinkView> {
        let has_own = self.joined(from, to) == Some(Joined::ByOwnLink);
        has_own.then(|| self.with_own_link(from, to, view))
    }

    /// It keeps nothing for a link that was untouched, so all pairs can be looked at.
    fn with_own_link<T>(&mut self, from: Host, to: Host, look: impl Fn(&LinkState<P>) -> T) -> T {
        match self.links.own(from, to) {
            Some(id) => look(&self.links[id]),
            None => look(
                &self
                    .links
                    .untouched_own(&self.layout, &mut self.paths, from, to),
            ),
        }
    }
}
