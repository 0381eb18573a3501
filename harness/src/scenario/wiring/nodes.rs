//! The hosts and routers by name, and the pairs of them that an entry selects.

use std::collections::{BTreeMap, BTreeSet};

use crate::network::{Host, Node, Pairs};
use crate::scenario::hosts::{Hosts, Names};
use crate::scenario::source::Fault;
use crate::text::suggest;

/// Which way an entry's settings apply.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Both,
    One,
}

/// An entry's `between`, `from` and `to`.
#[derive(Clone, Copy)]
pub struct Ends<'a> {
    pub between: Option<&'a [Names]>,
    pub from: Option<&'a Names>,
    pub to: Option<&'a Names>,
}

pub struct Selection {
    pub pairs: Vec<Pairs>,
    pub way: Way,
}

/// What a key may name.
#[derive(Clone, Copy, PartialEq)]
pub enum Among {
    Hosts,
    Nodes,
}

pub struct Nodes {
    pub names: Vec<String>,
    hosts: usize,
    by_name: BTreeMap<String, Node>,
}

impl Nodes {
    pub fn new(hosts: &Hosts) -> Self {
        let lower = hosts.names.iter().map(|name| name.to_lowercase());
        Self {
            names: hosts.names.clone(),
            hosts: hosts.names.len(),
            by_name: lower.zip(0..).collect(),
        }
    }

    pub fn find(&self, name: &str) -> Option<Node> {
        self.by_name.get(&name.to_lowercase()).copied()
    }

    /// The parts of a name such as `phone.wifi`, unless a node has that very name.
    pub fn host_and_interface<'a>(&self, name: &'a str) -> Option<(Host, &'a str)> {
        let (host, interface) = name
            .rsplit_once('.')
            .filter(|_| self.find(name).is_none())?;
        let host = self.find(host).filter(|&node| node < self.hosts)?;
        Some((host, interface))
    }

    /// No other node may have its name.
    pub fn add_router(&mut self, name: String) -> Node {
        self.by_name.insert(name.to_lowercase(), self.names.len());
        self.names.push(name);
        self.names.len() - 1
    }

    pub fn one(&self, path: &str, name: &str, among: Among) -> Result<Node, Fault> {
        let (kind, known) = match among {
            Among::Nodes if self.names.len() > self.hosts => ("host or router", &self.names[..]),
            _ => ("host", &self.names[..self.hosts]),
        };

        match self.find(name) {
            Some(node) if node < known.len() => Ok(node),
            Some(_) => Fault::at(
                path,
                format!("`{name}` is a router, and this takes only hosts"),
            ),
            None if self.host_and_interface(name).is_some() => Fault::at(
                path,
                format!("`{name}` stands for an interface, and this takes only whole hosts"),
            ),
            None => {
                let advice = suggest(name, known.iter().map(String::as_str));
                Fault::at(path, format!("unknown {kind} `{name}`; {advice}"))
            }
        }
    }

    /// `*` stands for all hosts, and for no router.
    pub fn group(&self, path: &str, names: &Names, among: Among) -> Result<Vec<Node>, Fault> {
        let has_all_hosts = names.0.iter().any(|name| name.0 == "*");
        let mut group: Vec<Host> = (0..self.hosts).filter(|_| has_all_hosts).collect();

        let mut named = BTreeSet::new();
        for name in names.0.iter().filter(|name| name.0 != "*") {
            let node = self.one(path, &name.0, among)?;
            if !named.insert(node) {
                let message = format!("`{}` is named twice; keep one", self.names[node]);
                return Fault::at(path, message);
            }
            if node >= self.hosts || !has_all_hosts {
                group.push(node);
            }
        }
        Ok(group)
    }

    /// The ways from each group to those after it, and with `Way::Both` back again.
    pub fn across(
        &self,
        path: &str,
        groups: &[Names],
        way: Way,
        among: Among,
    ) -> Result<Vec<Pairs>, Fault> {
        let groups = groups.iter().map(|group| self.group(path, group, among));
        let groups: Vec<_> = groups.collect::<Result<_, _>>()?;

        let mut selected = Vec::new();
        for later in 1..groups.len() {
            let forward = Pairs {
                from: groups[later - 1].clone(),
                to: groups[later..].concat(),
            };
            let backward = (way == Way::Both).then(|| forward.reversed());
            selected.push(forward);
            selected.extend(backward);
        }
        Ok(selected)
    }

    pub fn select(&self, path: &str, ends: Ends, among: Among) -> Result<Selection, Fault> {
        let selection = match (ends.between, ends.from, ends.to) {
            (Some(groups), None, None) => Selection {
                pairs: self.across(&format!("{path}.between"), groups, Way::Both, among)?,
                way: Way::Both,
            },
            (None, Some(from), Some(to)) => Selection {
                pairs: vec![Pairs {
                    from: self.group(&format!("{path}.from"), from, among)?,
                    to: self.group(&format!("{path}.to"), to, among)?,
                }],
                way: Way::One,
            },
            _ => {
                let message = "give either `between: [a, b]`, or both `from` and `to`";
                return Fault::at(path, message);
            }
        };

        if selection.pairs.iter().all(|it| it.iter().next().is_none()) {
            let message = "a link needs two different hosts, as in `between: [a, b]`";
            return Fault::at(path, message);
        }
        Ok(selection)
    }

    /// As in "from `a` to `b`".
    pub fn describe(&self, from: Node, to: Node) -> String {
        format!("from `{}` to `{}`", self.names[from], self.names[to])
    }
}
