//! The `access` and `bottlenecks` keys.

use std::collections::BTreeSet;

use super::nodes::{Among, Ends};
use super::{Way, Wiring};
use crate::network::{Heading, Host, InterfaceId, Link, LinkId, Pairs, Place};

use crate::scenario::link_spec::{AccessSpec, BottleneckSpec, Direction};
use crate::scenario::source::Fault;
use crate::text::suggest;

const MAX_BOTTLENECKS: usize = 100;

/// One direction of an interface's own line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    interface: InterfaceId,
    pub direction: Direction,
}

impl Line {
    pub fn all(interfaces: &[InterfaceId], direction: Direction) -> impl Iterator<Item = Self> {
        interfaces.iter().map(move |&interface| Self {
            interface,
            direction,
        })
    }

    fn place(self) -> Place {
        match self.direction {
            Direction::Up => Place::Uplink(self.interface),
            Direction::Down => Place::Downlink(self.interface),
        }
    }
}

/// The directions that an entry with this `direction` key is for, and the way that its settings apply.
pub fn directions(given: Option<Direction>) -> (Vec<Direction>, Way) {
    match given {
        Some(direction) => (vec![direction], Way::One),
        None => (vec![Direction::Up, Direction::Down], Way::Both),
    }
}

impl Wiring {
    pub(super) fn add_access(&mut self, path: &str, entry: &AccessSpec) -> Result<(), Fault> {
        let hosts_path = format!("{path}.host");
        let interfaces = match &entry.interface {
            None => self.interfaces(&hosts_path, &entry.host)?,
            Some(name) => {
                let hosts = self
                    .nodes
                    .group(&hosts_path, &entry.host, Among::Hosts)?
                    .into_iter();
                hosts
                    .map(|host| self.interface_of(path, host, &name.0))
                    .collect::<Result<_, _>>()?
            }
        };

        let (directions, way) = directions(entry.direction);
        for direction in directions {
            let patch = self.patch(path, &entry.settings(), way, Some(direction))?;
            let link = self.checked(path, Link::transparent().patched(&patch))?;

            for line in Line::all(&interfaces, direction) {
                if self.lines.contains_key(&line) {
                    let place = line.place().describe(&self.layout);
                    return Fault::at(
                        path,
                        format!("{place} is given twice; merge the two entries"),
                    );
                }
                let id = self.line_id(line);
                self.layout.shared[id as usize].link = link;
            }
        }
        Ok(())
    }

    /// An interface that has no such link gets one that does nothing.
    pub(super) fn line_id(&mut self, line: Line) -> LinkId {
        if let Some(&id) = self.lines.get(&line) {
            return id;
        }
        let id = self.add_shared(line.place(), Link::transparent());
        self.lines.insert(line, id);
        id
    }

    pub(super) fn add_bottleneck(
        &mut self,
        path: &str,
        entry: &BottleneckSpec,
    ) -> Result<(), Fault> {
        let name = &entry.name.0;
        if self.bottlenecks.len() == MAX_BOTTLENECKS {
            return Fault::at(
                path,
                format!("a scenario has at most {MAX_BOTTLENECKS} bottlenecks"),
            );
        }
        if self.bottlenecks.contains_key(&name.to_lowercase()) {
            return Fault::at(
                path,
                format!("two bottlenecks are called `{name}`; rename one"),
            );
        }
        if entry
            .between
            .as_ref()
            .is_some_and(|groups| groups.len() != 2)
        {
            let message = "a bottleneck lies between two groups, as in `between: [[a, b], [c, d]]`";
            return Fault::at(path, message);
        }

        let mut bypassed_by = Vec::new();
        let mut hosts_of =
            |key: &str, names| self.hosts_of(&format!("{path}.{key}"), names, &mut bypassed_by);
        let between = entry
            .between
            .iter()
            .flatten()
            .map(|group| hosts_of("between", group));
        let between: Vec<_> = between.collect::<Result<_, _>>()?;
        let from = entry
            .from
            .as_ref()
            .map(|it| hosts_of("from", it))
            .transpose()?;
        let to = entry.to.as_ref().map(|it| hosts_of("to", it)).transpose()?;

        let ends = Ends {
            between: entry.between.is_some().then_some(&between),
            from: from.as_ref(),
            to: to.as_ref(),
        };
        let selection = self.nodes.select(path, ends, Among::Hosts)?;
        let patch = self.patch(path, &entry.settings(), selection.way, None)?;
        let link = self.checked(path, Link::transparent().patched(&patch))?;

        let headings = match selection.way {
            Way::Both if self.heads_backward(&selection.pairs[0]) => {
                vec![Heading::Backward, Heading::Forward]
            }
            Way::Both => vec![Heading::Forward, Heading::Backward],
            Way::One => vec![Heading::OneWay],
        };
        let mut ids = Vec::new();
        for (crossed_by, heading) in selection.pairs.into_iter().zip(headings) {
            let place = Place::Bottleneck {
                name: name.clone(),
                crossed_by,
                bypassed_by: bypassed_by.clone(),
                heading,
            };
            ids.push(self.add_shared(place, link));
        }
        self.bottlenecks.insert(name.to_lowercase(), ids);
        Ok(())
    }

    /// Whether these pairs go backward through the first two-way bottleneck that any of them crosses. That way it
    /// does not matter which of a later one's groups is written first.
    fn heads_backward(&self, pairs: &Pairs) -> bool {
        let meet = |one: &[Host], other: &[Host]| {
            let other = BTreeSet::from_iter(other);
            one.iter().any(|host| other.contains(host))
        };

        let first = self
            .layout
            .shared
            .iter()
            .find_map(|shared| match &shared.place {
                Place::Bottleneck {
                    crossed_by,
                    heading,
                    ..
                } if *heading != Heading::OneWay => {
                    let is_crossed =
                        meet(&pairs.from, &crossed_by.from) && meet(&pairs.to, &crossed_by.to);
                    is_crossed.then_some(*heading)
                }
                _ => None,
            });
        first == Some(Heading::Backward)
    }

    /// Its one or two directions.
    pub(super) fn bottleneck(&self, path: &str, name: &str) -> Result<Vec<LinkId>, Fault> {
        let ids = self.bottlenecks.get(&name.to_lowercase());
        ids.cloned().ok_or_else(|| {
            let advice = suggest(name, self.bottlenecks.keys().map(String::as_str));
            Fault::new(path, format!("unknown bottleneck `{name}`; {advice}"))
        })
    }
}
