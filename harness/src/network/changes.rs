//! Time zero, and the changes after it.

use laglab_node::Time;

use super::radio::Medium;
use super::{Action, Amendment, Host, LinkId, Network, Node, Pairs, Patch, Payload};

/// The cuts in force, each as the hosts on its two sides, and the hosts that have crashed.
pub struct Partitions {
    hosts: usize,
    cuts: Vec<Cut>,
    silent: Vec<bool>,
}

#[derive(PartialEq)]
struct Cut {
    is_sender: Vec<bool>,
    is_receiver: Vec<bool>,
}

impl Partitions {
    pub fn new(hosts: usize) -> Self {
        Self {
            hosts,
            cuts: Vec::new(),
            silent: vec![false; hosts],
        }
    }

    fn add(&mut self, pairs: &Pairs) {
        let members = |group: &[Host]| {
            let mut is_member = vec![false; self.hosts];
            group.iter().for_each(|&host| is_member[host] = true);
            is_member
        };
        let cut = Cut {
            is_sender: members(&pairs.from),
            is_receiver: members(&pairs.to),
        };
        if !self.cuts.contains(&cut) {
            self.cuts.push(cut);
        }
    }

    pub fn is_silent(&self, node: Node) -> bool {
        self.silent.get(node) == Some(&true)
    }

    pub fn cuts(&self, from: Host, to: Node) -> bool {
        let is_across = |cut: &Cut| cut.is_sender[from] && cut.is_receiver.get(to) == Some(&true);
        self.cuts.iter().any(is_across)
    }
}

impl<P: Payload> Network<P> {
    /// Makes changes that the scenario did not foresee. Packets that are crossing a stretch of plain links cross it
    /// as it was.
    pub fn amend(&mut self, now: Time, mut amendment: Amendment) {
        self.advance(now);
        if let Some(zero) = self.zero {
            amendment.at = amendment.at.max(self.clock - zero);
        }

        let (shared, needs_round_trips) = (self.layout.shared.len(), amendment.needs_round_trips());
        self.layout.amend(amendment, self.next_change);
        if self.layout.shared.len() > shared {
            self.paths.add_access_links(&self.layout);
            self.links
                .add_shared(&self.layout, &mut self.paths, self.seed);
        }
        if needs_round_trips {
            self.links.learn_round_trips(&self.layout, &mut self.paths);
        }
        self.advance(now);
    }

    pub(super) fn change_due(&self) -> Option<Time> {
        let zero = self.zero?;
        if !self.has_started {
            return Some(zero);
        }
        Some(zero + self.layout.changes.get(self.next_change)?.at)
    }

    pub(super) fn make_change(&mut self, now: Time) {
        if !self.has_started {
            return self.start_afresh(now);
        }

        let action = self.layout.changes[self.next_change].action.clone();
        match action {
            Action::Patch(pairs, patch) => {
                for (from, to) in pairs.iter() {
                    let id = self.links.own(from, to).unwrap_or_else(|| {
                        self.links.add_own(&self.layout, &mut self.paths, from, to)
                    });
                    self.change_link(now, id, &patch);
                }
            }
            Action::PatchShared(links, patch) => {
                for id in links {
                    self.change_link(now, id, &patch);
                }
            }
            Action::Reroute { wire, is_usable } => self.paths.reroute(wire, is_usable),
            Action::Partition(pairs) => self.partitions.add(&pairs),
            Action::Heal => self.partitions.cuts.clear(),
            Action::Silence { host, is_silent } => self.partitions.silent[host] = is_silent,
        }

        // Only now, so that packets which the change has set free go no further until it is whole.
        self.next_change += 1;

        if self.change_due().is_none() {
            for id in self.links.ids() {
                if let Some(turn) = self.links[id].turn() {
                    self.expect_transit(&turn);
                }
            }
        }
    }

    fn start_afresh(&mut self, zero: Time) {
        self.links.start(zero);
        for id in self.links.ids() {
            let turn = self.links[id].start(zero, &self.layout, &mut self.signals);
            self.links.note_supply(id, zero);
            self.follow_up(zero, id, turn);
        }

        if self.medium.is_some() {
            self.medium = Some(Medium::new(self.layout.hosts, self.seed, zero));
        }
        self.has_started = true;
    }

    fn change_link(&mut self, now: Time, id: LinkId, patch: &Patch) {
        let turn = self.links[id].change(now, patch, &self.layout, &mut self.signals);
        self.links.note_supply(id, now);
        self.follow_up(now, id, turn);

        // Without a rate all that waited leaves now, ahead of any packet that will no longer queue.
        if self.links[id].mean_rate().is_none() {
            self.finish_sending(now, id);
        }
    }
}
