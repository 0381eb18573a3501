//! The `events` key.

use std::collections::BTreeMap;
use std::time::Duration;

use super::nodes::{Among, Ends};
use super::shared::{Line, directions};
use super::{Way, Wiring};
use crate::network::{Action, Change, Host, Joined, Link, LinkId, Node, Pairs, Patch, Paths};
use crate::scenario::hosts::Names;
use crate::scenario::link_spec::EventSpec;
use crate::scenario::source::Fault;
use crate::scenario::spec::Spec;
use crate::trial::{Life, LifeEvent};
use crate::units::show_span;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Changed {
    Pair(Host, Host),
    Shared(LinkId),
}

impl Wiring {
    pub(super) fn add_events(&mut self, spec: &Spec, duration: Duration) -> Result<(), Fault> {
        if spec.events.is_empty() {
            return Ok(());
        }

        let needs_links = spec.events.iter().any(EventSpec::depends_on_other_keys);
        let mut links = needs_links.then(BTreeMap::new);
        let mut paths = Paths::new(&self.layout);

        let mut events: Vec<_> = spec.events.iter().enumerate().collect();
        events.sort_by_key(|(_, event)| event.at.0);
        for (index, event) in events {
            let path = format!("events[{index}]");
            let at = event.at.0;
            if at > duration {
                let end = show_span(duration);
                let message =
                    format!("this is after the trial's end at {end}; raise `duration`, or move it");
                return Fault::at(path + ".at", message);
            }

            self.check_keys(&path, event)?;
            for action in self.actions_of(&path, event, &mut paths)? {
                if let Some(links) = &mut links {
                    self.check_effect(&path, &action, links)?;
                }
                self.layout.changes.push(Change { at, action });
            }
        }

        self.plan_reroutes();
        Ok(())
    }

    /// Routes follow a wire that has stayed down, or up, for `reroute_after`.
    pub(super) fn plan_reroutes(&mut self) {
        self.layout
            .changes
            .retain(|change| !matches!(change.action, Action::Reroute { .. }));

        let mut states = BTreeMap::<LinkId, Vec<(Duration, bool)>>::new();
        for change in &self.layout.changes {
            if let Action::PatchShared(wires, patch) = &change.action
                && let Some(is_down) = patch.is_down
            {
                for &wire in wires {
                    states.entry(wire).or_default().push((change.at, is_down));
                }
            }
        }

        for (wire, mut states) in states {
            states.dedup_by_key(|(_, is_down)| *is_down);
            for (place, &(since, is_down)) in states.iter().enumerate() {
                let at = since + self.reroute_after;
                if states.get(place + 1).is_none_or(|&(next, _)| next > at) {
                    let is_usable = !is_down;
                    let action = Action::Reroute { wire, is_usable };
                    self.layout.changes.push(Change { at, action });
                }
            }
        }
        self.layout.changes.sort_by_key(|change| change.at);
    }

    /// Refuses a change whose own keys would do nothing on the links as they then are, which `links` follows.
    pub(super) fn check_effect(
        &self,
        path: &str,
        action: &Action,
        links: &mut BTreeMap<Changed, Link>,
    ) -> Result<(), Fault> {
        let mut change = |which, first: Link, patch: &Patch| {
            let link = links.entry(which).or_insert(first);
            *link = link.patched(patch);

            let needed = Link {
                delay: link.delay,
                loss: link.loss,
                rate: link.rate,
                trace: link.trace,
                mtu: link.mtu,
                ..Link::default()
            };
            self.checked(path, needed.patched(patch)).map(drop)
        };

        match action {
            Action::Patch(pairs, patch) => pairs.iter().try_for_each(|(from, to)| {
                let first = self.layout.pair_links.link(from, to).unwrap_or_default();
                change(Changed::Pair(from, to), first, patch)
            }),
            Action::PatchShared(ids, patch) => ids.iter().try_for_each(|&id| {
                change(
                    Changed::Shared(id),
                    self.layout.shared[id as usize].link,
                    patch,
                )
            }),
            _ => Ok(()),
        }
    }

    pub(super) fn check_keys(&mut self, path: &str, event: &EventSpec) -> Result<(), Fault> {
        let changes = [
            event.between.is_some() || event.from.is_some() || event.to.is_some(),
            event.access.is_some(),
            event.bottleneck.is_some(),
        ];
        let acts = [
            event.down.is_some(),
            event.up.is_some(),
            event.partition.is_some(),
            event.heal == Some(true),
            event.kill.is_some(),
            event.crash.is_some(),
            event.pause.is_some(),
            event.resume.is_some(),
            event.restart.is_some(),
            event.rebind.is_some(),
            event.readdress.is_some(),
        ];
        let has_settings =
            self.patch(path, &event.settings(), Way::Both, None)? != Patch::default();
        let has_stray_key = (event.direction.is_some() && event.access.is_none())
            || (event.one_way.is_some() && event.partition.is_none());

        let message = if changes.iter().chain(&acts).filter(|&&given| given).count() != 1 {
            "an event has exactly one of between, from and to, access, bottleneck, down, up, partition, heal: true, kill, crash, restart, pause, resume, rebind and readdress"
        } else if has_settings && !changes.contains(&true) {
            "link settings need an event of their own"
        } else if !has_settings && changes.contains(&true) {
            "nothing changes; add a setting such as `loss: 100%`"
        } else if has_stray_key {
            "`direction` goes with `access`, and `one_way` with `partition`"
        } else {
            return Ok(());
        };
        Fault::at(path, message)
    }

    pub(super) fn actions_of(
        &mut self,
        path: &str,
        event: &EventSpec,
        paths: &mut Paths,
    ) -> Result<Vec<Action>, Fault> {
        let at = |key: &str| format!("{path}.{key}");

        if let Some(hosts) = &event.access {
            self.change_access(path, hosts, event)
        } else if let Some(name) = &event.bottleneck {
            let ids = self.bottleneck(&at("bottleneck"), &name.0)?;
            let way = if ids.len() == 1 { Way::One } else { Way::Both };
            let patch = self.patch(path, &event.settings(), way, None)?;
            Ok(vec![Action::PatchShared(ids, patch)])
        } else if let Some(ends) = &event.down {
            self.fail_links(&at("down"), &ends.0, true, paths)
        } else if let Some(ends) = &event.up {
            self.fail_links(&at("up"), &ends.0, false, paths)
        } else if let Some(nats) = &event.rebind {
            self.rebind(&at("rebind"), nats)
        } else if let Some(names) = &event.readdress {
            self.readdress(&at("readdress"), names)
        } else if let Some(groups) = &event.partition {
            let way = if event.one_way == Some(true) {
                Way::One
            } else {
                Way::Both
            };
            let cuts = self.cuts(&at("partition"), groups, way)?;
            Ok(cuts.into_iter().map(Action::Partition).collect())
        } else if event.heal == Some(true) {
            Ok(vec![Action::Heal])
        } else if let Some(hosts) = &event.kill {
            self.add_lives(&at("kill"), hosts, event.at.0, Life::Kill)
        } else if let Some(hosts) = &event.crash {
            self.add_lives(&at("crash"), hosts, event.at.0, Life::Crash)
        } else if let Some(hosts) = &event.pause {
            self.add_lives(&at("pause"), hosts, event.at.0, Life::Pause)
        } else if let Some(hosts) = &event.resume {
            self.add_lives(&at("resume"), hosts, event.at.0, Life::Resume)
        } else if let Some(hosts) = &event.restart {
            self.add_lives(&at("restart"), hosts, event.at.0, Life::Restart)
        } else {
            let ends = Ends {
                between: event.between.as_deref(),
                from: event.from.as_ref(),
                to: event.to.as_ref(),
            };
            let selection = self.nodes.select(path, ends, Among::Nodes)?;
            let patch = self.patch(path, &event.settings(), selection.way, None)?;
            self.change_links(path, &selection.pairs, patch, paths)
        }
    }

    fn change_access(
        &mut self,
        path: &str,
        hosts: &Names,
        event: &EventSpec,
    ) -> Result<Vec<Action>, Fault> {
        let (directions, way) = directions(event.direction);
        let interfaces = self.interfaces(&format!("{path}.access"), hosts)?;
        let mut actions = Vec::new();
        for direction in directions {
            let ids = Line::all(&interfaces, direction)
                .map(|line| self.line_id(line))
                .collect();
            let patch = self.patch(path, &event.settings(), way, Some(direction))?;
            actions.push(Action::PatchShared(ids, patch));
        }
        Ok(actions)
    }

    /// Changes the own links of the hosts among these pairs, and the wires of the others.
    fn change_links(
        &self,
        path: &str,
        selected: &[Pairs],
        patch: Patch,
        paths: &mut Paths,
    ) -> Result<Vec<Action>, Fault> {
        let is_host = |node: &Node| *node < self.layout.hosts;
        let mut wires = Vec::new();

        for (from, to) in selected.iter().flat_map(Pairs::iter) {
            let ends = || self.nodes.describe(from, to);
            if !is_host(&from) || !is_host(&to) {
                match self.wires.get(&(from, to)) {
                    Some(&id) => wires.push(id),
                    None if self.wires.contains_key(&(to, from)) && selected.len() > 1 => {}
                    None => {
                        return Fault::at(
                            path,
                            format!("there is no link {}; list it under `links`", ends()),
                        );
                    }
                }
            } else if paths.joined(&self.layout, from, to) == Some(Joined::ByRouters) {
                let message = format!(
                    "packets {} go through routers, so the pair has no link of its own; name a link on their path, or use `access` or `partition`",
                    ends()
                );
                return Fault::at(path, message);
            }
        }

        let of_hosts = |pairs: &Pairs| Pairs {
            from: pairs.from.iter().copied().filter(is_host).collect(),
            to: pairs.to.iter().copied().filter(is_host).collect(),
        };
        let own = selected
            .iter()
            .map(of_hosts)
            .filter(|pairs| pairs.iter().next().is_some());
        let mut actions: Vec<_> = own.map(|pairs| Action::Patch(pairs, patch)).collect();
        if !wires.is_empty() {
            actions.push(Action::PatchShared(wires, patch));
        }
        Ok(actions)
    }

    /// For `down`, and for `up`.
    fn fail_links(
        &self,
        path: &str,
        groups: &[Names],
        is_down: bool,
        paths: &mut Paths,
    ) -> Result<Vec<Action>, Fault> {
        if let Some(actions) = self.change_carriers(path, groups, !is_down)? {
            return Ok(actions);
        }

        let patch = Patch {
            is_down: Some(is_down),
            ..Patch::default()
        };

        if let [alone] = groups {
            let routers = self.nodes.group(path, alone, Among::Nodes)?;
            if routers.iter().any(|&node| node < self.layout.hosts) {
                let message =
                    "name both ends of a link, as in `[a, r1]`, or only routers, or only hosts";
                return Fault::at(path, message);
            }
            let wires = self.layout.wires();
            let theirs = wires.filter(|it| routers.contains(&it.from) || routers.contains(&it.to));
            return Ok(vec![Action::PatchShared(
                theirs.map(|it| it.id).collect(),
                patch,
            )]);
        }

        let selected = self.nodes.across(path, groups, Way::Both, Among::Nodes)?;
        let actions = self.change_links(path, &selected, patch, paths)?;
        if actions.is_empty() {
            return Fault::at(path, "a link has two different ends, as in `[r1, r2]`");
        }

        // Changing a pair that has no link would give it one.
        let mut pairs = selected.iter().flat_map(Pairs::iter);
        let is_unlinked = |&(from, to): &(Node, Node)| {
            from.max(to) < self.layout.hosts && self.layout.pair_links.link(from, to).is_none()
        };
        match pairs.find(is_unlinked) {
            Some((from, to)) => Fault::at(
                path,
                format!(
                    "there is no link {}; use `partition`",
                    self.nodes.describe(from, to)
                ),
            ),
            None => Ok(actions),
        }
    }

    fn cuts(&self, path: &str, groups: &[Names], way: Way) -> Result<Vec<Pairs>, Fault> {
        let alone = match groups {
            [] => return Fault::at(path, "name the groups, as in `partition: [[a, b], [c]]`"),
            [alone] => alone,
            _ => return self.nodes.across(path, groups, way, Among::Hosts),
        };

        let inside = self.nodes.group(path, alone, Among::Hosts)?;
        let outwards = Pairs {
            to: (0..self.layout.hosts)
                .filter(|it| !inside.contains(it))
                .collect(),
            from: inside,
        };
        let inwards = (way == Way::Both).then(|| outwards.reversed());
        Ok([outwards].into_iter().chain(inwards).collect())
    }

    /// The network's only part is to keep a host silent from a crash until a restart.
    fn add_lives(
        &mut self,
        path: &str,
        hosts: &Names,
        at: Duration,
        what: Life,
    ) -> Result<Vec<Action>, Fault> {
        let mut actions = Vec::new();
        for host in self.nodes.group(path, hosts, Among::Hosts)? {
            self.lives.push(LifeEvent { at, host, what });
            if matches!(what, Life::Crash | Life::Restart) {
                let is_silent = what == Life::Crash;
                actions.push(Action::Silence { host, is_silent });
            }
        }
        Ok(actions)
    }
}
