//! The `events` key.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Way, Wiring};
use crate::network::{Action, Host, Link, Pairs, Patch, Place, Shared};
use crate::scenario::source::{Fault, suggest};
use crate::scenario::spec::EventSpec;
use crate::trial::{Life, LifeEvent};
use crate::units::show_span;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Changed {
    Pair(Host, Host),
    Shared(usize),
}

impl Wiring<'_> {
    pub(super) fn add_events(
        &mut self,
        events: &[EventSpec],
        duration: Duration,
    ) -> Result<(), Fault> {
        let needs_others = |it: &EventSpec| {
            it.queue.is_some() || it.aqm.is_some() || it.reorder.is_some() || it.burst.is_some()
        };
        let mut links = events.iter().any(needs_others).then(BTreeMap::new);
        let mut events: Vec<_> = events.iter().enumerate().collect();
        events.sort_by_key(|(_, event)| event.at.0);
        for (index, event) in events {
            let (path, known) = (format!("events[{index}]"), self.layout.changes.len());
            if event.at.0 > duration {
                let message = format!(
                    "this is after the trial's end at {}; raise `duration`, or move it",
                    show_span(duration)
                );
                return Fault::at(path + ".at", message);
            }
            self.add_event(&path, event)?;
            if let Some(links) = &mut links {
                self.layout.changes[known..]
                    .iter()
                    .try_for_each(|(_, action)| self.check_effect(&path, action, links))?;
            }
        }
        Ok(())
    }

    /// Refuses a change whose own keys would do nothing on the links as they then are, which `links` follows.
    fn check_effect(
        &self,
        path: &str,
        action: &Action,
        links: &mut BTreeMap<Changed, Link>,
    ) -> Result<(), Fault> {
        let mut change = |which, first: Link, patch: &Patch| {
            let link = links.entry(which).or_insert(first);
            *link = link.patched(patch);
            let Link {
                delay,
                loss,
                rate,
                trace,
                ..
            } = *link;
            self.checked(
                path,
                Link {
                    delay,
                    loss,
                    rate,
                    trace,
                    ..Link::default()
                }
                .patched(patch),
            )
            .map(drop)
        };
        match action {
            Action::Patch(pairs, patch) => pairs.iter().try_for_each(|(from, to)| {
                change(
                    Changed::Pair(from, to),
                    self.layout.link(from, to).unwrap_or_default(),
                    patch,
                )
            }),
            Action::PatchShared(index, patch) => change(
                Changed::Shared(*index),
                self.layout.shared[*index].link,
                patch,
            ),
            Action::Partition(_) | Action::Heal => Ok(()),
        }
    }

    fn add_event(&mut self, path: &str, event: &EventSpec) -> Result<(), Fault> {
        let on_pairs = event.between.is_some() || event.from.is_some() || event.to.is_some();
        let changes = [on_pairs, event.access.is_some(), event.bottleneck.is_some()];
        let acts = [
            event.partition.is_some(),
            event.heal == Some(true),
            event.kill.is_some(),
            event.restart.is_some(),
        ];
        let has_settings =
            self.patch(path, &event.settings(), Way::Both, false)? != Patch::default();
        if changes.iter().chain(&acts).filter(|&&given| given).count() != 1 {
            return Fault::at(
                path,
                "an event has exactly one of between, from and to, access, bottleneck, partition, heal: true, kill and restart",
            );
        } else if has_settings != changes.contains(&true) {
            let message = if has_settings {
                "link settings need an event of their own"
            } else {
                "nothing changes; add a setting such as `loss: 100%`"
            };
            return Fault::at(path, message);
        } else if (event.direction.is_some() && event.access.is_none())
            || (event.one_way.is_some() && event.partition.is_none())
        {
            return Fault::at(
                path,
                "`direction` goes with `access`, and `one_way` with `partition`",
            );
        }
        let mut actions = Vec::new();
        if on_pairs {
            let (selected, way) = self.select(path, &event.between, &event.from, &event.to)?;
            let patch = self.patch(path, &event.settings(), way, false)?;
            actions.extend(
                selected
                    .into_iter()
                    .map(|pairs| Action::Patch(pairs, patch)),
            );
        } else if let Some(names) = &event.access {
            for (place, way) in
                self.access_places(&format!("{path}.access"), names, event.direction)?
            {
                let patch = self.patch(
                    path,
                    &event.settings(),
                    way,
                    matches!(place, Place::Uplink(_)),
                )?;
                let index = self
                    .layout
                    .shared
                    .iter()
                    .position(|shared| shared.place == place)
                    .unwrap_or_else(|| {
                        self.layout.shared.push(Shared {
                            place,
                            link: Link::default(),
                        });
                        self.layout.shared.len() - 1
                    });
                actions.push(Action::PatchShared(index, patch));
            }
        } else if let Some(name) = &event.bottleneck {
            let ways = self.bottleneck(&name.0);
            if ways.is_empty() {
                let known = self
                    .layout
                    .shared
                    .iter()
                    .filter_map(|shared| match &shared.place {
                        Place::Bottleneck { name, .. } => Some(name.as_str()),
                        _ => None,
                    });
                return Fault::at(
                    format!("{path}.bottleneck"),
                    format!(
                        "unknown bottleneck `{}`; {}",
                        name.0,
                        suggest(&name.0, known)
                    ),
                );
            }
            let patch = self.patch(
                path,
                &event.settings(),
                if ways.len() == 1 { Way::One } else { Way::Both },
                false,
            )?;
            actions.extend(
                ways.into_iter()
                    .map(|index| Action::PatchShared(index, patch)),
            );
        } else if let Some(groups) = &event.partition {
            let (path, one_way) = (format!("{path}.partition"), event.one_way == Some(true));
            let selected = match groups.as_slice() {
                [] => return Fault::at(path, "name the groups, as in `partition: [[a, b], [c]]`"),
                [alone] => {
                    let inside = self.hosts.group(&path, alone)?;
                    let outside: Vec<_> = (0..self.layout.hosts)
                        .filter(|host| !inside.contains(host))
                        .collect();
                    let back = (!one_way).then(|| Pairs {
                        from: outside.clone(),
                        to: inside.clone(),
                    });
                    [Pairs {
                        from: inside,
                        to: outside,
                    }]
                    .into_iter()
                    .chain(back)
                    .collect()
                }
                groups => self.across(&path, groups, one_way)?,
            };
            actions.extend(selected.into_iter().map(Action::Partition));
        } else if let Some(names) = event.kill.as_ref().or(event.restart.as_ref()) {
            let (key, what) = if event.kill.is_some() {
                ("kill", Life::Kill)
            } else {
                ("restart", Life::Restart)
            };
            let group = self.hosts.group(&format!("{path}.{key}"), names)?;
            self.lives.extend(group.into_iter().map(|host| LifeEvent {
                at: event.at.0,
                host,
                what,
            }));
        } else {
            actions.push(Action::Heal);
        }
        self.layout
            .changes
            .extend(actions.into_iter().map(|action| (event.at.0, action)));
        Ok(())
    }
}
