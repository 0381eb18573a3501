//! Time zero, and the changes after it.

use laglab_node::Time;

use super::{
    Action, Amendment, Cause, Host, InterfaceId, Layout, LinkId, Network, Node, Owner, Pairs,
    Patch, Payload,
};

/// The partitions in force, the hosts that have crashed, and the interfaces that have lost their carrier.
pub struct Outages {
    hosts: usize,
    cuts: Vec<Cut>,
    silent: Vec<bool>,
    carriers: Vec<bool>,
}

#[derive(PartialEq)]
struct Cut {
    is_sender: Vec<bool>,
    is_receiver: Vec<bool>,
}

impl Outages {
    pub fn new(layout: &Layout) -> Self {
        Self {
            hosts: layout.hosts,
            cuts: Vec::new(),
            silent: vec![false; layout.hosts],
            carriers: vec![true; layout.interfaces.len()],
        }
    }

    fn add(&mut self, pairs: &Pairs) {
        let members = |group: &[Host]| {
            let mut is_member = vec![false; self.hosts];
            for &host in group.iter() {
                is_member[host] = true;
            }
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

    pub fn has_carrier(&self, interface: InterfaceId) -> bool {
        self.carriers[interface]
    }

    /// Why a host can neither send nor receive on an interface.
    pub fn of(&self, host: Host, interface: InterfaceId) -> Option<Cause> {
        if self.silent[host] {
            Some(Cause::Crashed)
        } else {
            (!self.has_carrier(interface)).then_some(Cause::InterfaceDown)
        }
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
            Action::Partition(pairs) => self.outages.add(&pairs),
            Action::Heal => self.outages.cuts.clear(),
            Action::Silence { host, is_silent } => {
                self.outages.silent[host] = is_silent;
                self.tell_radio(host);
            }
            Action::Carrier { interface, is_up } => {
                self.outages.carriers[interface] = is_up;
                self.tell_radio(self.layout.interfaces[interface].host);
            }
            Action::Rebind(nat) => self.nats[nat].rebind(),
            Action::Readdress { owner, number } => {
                self.addresses.readdress(&self.layout, owner, number);
                if let Owner::Nat(nat) = owner {
                    self.nats[nat].forget();
                }
            }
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

    fn tell_radio(&mut self, host: Host) {
        if let Some(medium) = &mut self.medium {
            medium.set_outage(host, self.outages.of(host, host));
        }
    }

    fn start_afresh(&mut self, zero: Time) {
        self.links.start(zero);
        for id in self.links.ids() {
            let turn = self.links[id].start(zero, &self.layout, &mut self.signals);
            self.links.note_supply(id, zero);
            self.follow_up(zero, id, turn);
        }

        if let Some(medium) = &mut self.medium {
            medium.start(&self.layout.names, self.seed, zero);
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
