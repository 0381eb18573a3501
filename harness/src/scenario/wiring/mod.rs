//! Turns a scenario's routers, links, shared capacity, NATs and events into a [`Layout`].

mod events;
pub mod idle;
mod interfaces;
pub mod live;
mod nats;
mod nodes;
mod settings;
mod shared;
mod topology;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use self::nodes::{Among, Ends, Nodes, Way};
use self::shared::Line;
use super::hosts::{Hosts, check_name};
use super::link_spec::LinkSpec;
use super::source::Fault;
use super::spec::Spec;
use crate::address::NEW_ADDRESSES;
use crate::data::Files;
use crate::data::topology::{MAX_EDGES, MAX_ROUTERS};
use crate::network::{Host, Layout, Link, LinkId, NatId, Node, Pairs, Patch, Paths, Place, Shared};
use crate::trial::LifeEvent;

const REROUTE_AFTER: Duration = Duration::from_secs(1);

pub struct Wiring {
    files: Arc<Files>,
    reroute_after: Duration,
    nodes: Nodes,
    file_routers: Range<Node>,
    /// The shared links, by what a scenario calls them.
    wires: BTreeMap<(Node, Node), LinkId>,
    lines: BTreeMap<Line, LinkId>,
    bottlenecks: BTreeMap<String, Vec<LinkId>>,
    nats_by_name: BTreeMap<String, NatId>,
    /// The numbers that `readdress` has not given out.
    new_addresses: Range<usize>,

    pub layout: Layout,
    pub lives: Vec<LifeEvent>,
    pub trace_names: Vec<String>,
    /// What the scenario's files left open.
    pub assumptions: Vec<String>,
}

impl Wiring {
    pub fn new(
        spec: &Spec,
        hosts: &Hosts,
        files: Arc<Files>,
        duration: Duration,
        seed: u64,
    ) -> Result<Self, Fault> {
        let mut wiring = Self {
            files,
            reroute_after: spec.reroute_after.map_or(REROUTE_AFTER, |span| span.0),
            nodes: Nodes::new(hosts),
            file_routers: 0..0,
            wires: BTreeMap::new(),
            lines: BTreeMap::new(),
            bottlenecks: BTreeMap::new(),
            nats_by_name: BTreeMap::new(),
            new_addresses: NEW_ADDRESSES,
            layout: Layout::default(),
            lives: Vec::new(),
            trace_names: Vec::new(),
            assumptions: Vec::new(),
        };
        wiring.layout.hosts = hosts.names.len();
        wiring.layout.pair_links.delays = hosts
            .delays
            .as_ref()
            .map(|cells| cells.chunks(hosts.names.len()).map(Vec::from).collect());

        check_combination(spec)?;
        wiring.add_default_link(spec)?;
        let topology = spec.topology.as_ref().map(|it| wiring.add_topology(&it.0));
        let topology = topology.transpose()?;
        wiring.add_routers(spec)?;
        wiring.layout.names = wiring.nodes.names.clone();
        wiring.add_interfaces(&spec.access)?;
        wiring.add_nats(&spec.nats)?;

        let mut listed = BTreeSet::new();
        for (index, entry) in spec.links.iter().enumerate() {
            wiring.add_link(&format!("links[{index}]"), entry, &mut listed)?;
        }
        if let Some(topology) = &topology {
            wiring.attach_the_rest(topology, seed);
        }
        wiring.check_bypasses()?;

        for (index, entry) in spec.access.iter().enumerate() {
            wiring.add_access(&format!("access[{index}]"), entry)?;
        }
        for (index, entry) in spec.bottlenecks.iter().enumerate() {
            wiring.add_bottleneck(&format!("bottlenecks[{index}]"), entry)?;
        }
        wiring.add_events(spec, duration)?;
        Ok(wiring)
    }

    fn add_default_link(&mut self, spec: &Spec) -> Result<(), Fault> {
        const PATH: &str = "default_link";
        let Some(settings) = &spec.default_link else {
            self.layout.pair_links.default = spec.radio.as_ref().map(|_| Link::default());
            return Ok(());
        };

        let has_delay = settings.delay.is_some() || settings.rtt.is_some();
        if has_delay && self.layout.pair_links.delays.is_some() {
            let message = "the matrix gives every pair's delay; remove it here, or list the pair under `links`";
            return Fault::at(PATH, message);
        }

        let patch = self.patch(PATH, settings, Way::Both, None)?;
        self.layout.pair_links.default = Some(self.checked(PATH, Link::default().patched(&patch))?);
        Ok(())
    }

    fn add_routers(&mut self, spec: &Spec) -> Result<(), Fault> {
        for (index, name) in spec.routers.iter().flat_map(|list| &list.0).enumerate() {
            let path = format!("routers[{index}]");
            check_name(&path, &name.0, "router")?;
            if self.nodes.find(&name.0).is_some() {
                return Fault::at(
                    path,
                    format!(
                        "a host or another router is called `{}` too; rename one",
                        name.0
                    ),
                );
            }
            if self.nodes.names.len() - self.layout.hosts == MAX_ROUTERS {
                return Fault::at(path, format!("a network has at most {MAX_ROUTERS} routers"));
            }

            self.nodes.add_router(name.0.clone());
            self.layout.router_places = None;
        }
        Ok(())
    }

    /// `listed` has the wires of earlier entries.
    fn add_link(
        &mut self,
        path: &str,
        entry: &LinkSpec,
        listed: &mut BTreeSet<(Node, Node)>,
    ) -> Result<(), Fault> {
        let ends = Ends {
            between: entry.between.as_deref(),
            from: entry.from.as_ref(),
            to: entry.to.as_ref(),
        };
        let selection = self.nodes.select(path, ends, Among::Nodes)?;
        let patch = self.patch(path, &entry.settings(), selection.way, None)?;
        let index = self.layout.pair_links.entries.len();
        self.layout.pair_links.entries.push(patch);

        let mut done = BTreeSet::new();
        for (from, to) in selection.pairs.iter().flat_map(Pairs::iter) {
            let is_twice = if from.max(to) < self.layout.hosts {
                self.check_own_link(path, from, to, &patch)?;
                let earlier = self.layout.pair_links.listed.insert((from, to), index);
                earlier.is_some_and(|earlier| earlier != index)
            } else {
                self.add_wire(path, from, to, &patch)?;
                done.insert((from, to)) && !listed.insert((from, to))
            };

            if is_twice {
                let ends = self.nodes.describe(from, to);
                return Fault::at(
                    path,
                    format!("the link {ends} is given twice; merge the two entries"),
                );
            }
        }
        Ok(())
    }

    fn check_own_link(&self, path: &str, from: Host, to: Host, patch: &Patch) -> Result<(), Fault> {
        let own = &self.layout.pair_links;
        let measured = own.measured(from, to);
        if own.delays.is_some() && measured.is_none() && patch.delay.is_none() {
            let ends = self.nodes.describe(from, to);
            return Fault::at(
                path,
                format!("the matrix has no delay {ends}; give `rtt` here"),
            );
        }

        let bare = Link {
            delay: measured.unwrap_or_default(),
            ..Link::default()
        };
        self.checked(path, bare.patched(patch)).map(drop)
    }

    /// A link that the topology has already keeps what the entry leaves out.
    fn add_wire(&mut self, path: &str, from: Node, to: Node, patch: &Patch) -> Result<(), Fault> {
        let known = self.wires.get(&(from, to));
        if known.is_none() && self.wires.len() >= 2 * MAX_EDGES {
            return Fault::at(
                path,
                format!("routers have at most {MAX_EDGES} links in all"),
            );
        }

        if known.is_none()
            && patch.delay.is_none()
            && [from, to].iter().all(|it| self.file_routers.contains(it))
        {
            let ends = self.nodes.describe(from, to);
            return Fault::at(
                path,
                format!("the topology has no link {ends}; give a `delay` to add one"),
            );
        }

        let before = known.map(|&id| self.layout.shared[id as usize].link);
        let link = self.checked(path, before.unwrap_or_default().patched(patch))?;
        self.set_wire(from, to, link);
        Ok(())
    }

    /// Such an entry is more likely meant to change the pair's path than to replace it with a link of no delay.
    fn check_bypasses(&self) -> Result<(), Fault> {
        let own = &self.layout.pair_links;
        if self.wires.is_empty() {
            return Ok(());
        }

        let mut paths = Paths::new(&self.layout);
        for (&(from, to), &entry) in &own.listed {
            let settings = &own.entries[entry];
            let has_delay =
                settings.delay.is_some() || settings.trace.is_some() || own.delays.is_some();
            if !has_delay && paths.routing().next(from, to).is_some() {
                let message = format!(
                    "this gives packets {} a link of their own, which bypasses their routers; give it a `delay` if that is meant, or else name a link on their path",
                    self.nodes.describe(from, to)
                );
                return Fault::at(format!("links[{entry}]"), message);
            }
        }
        Ok(())
    }

    fn set_wire(&mut self, from: Node, to: Node, link: Link) {
        if let Some(&id) = self.wires.get(&(from, to)) {
            self.layout.shared[id as usize].link = link;
        } else {
            let id = self.add_shared(Place::Wire { from, to }, link);
            self.wires.insert((from, to), id);
        }
    }

    fn add_shared(&mut self, place: Place, link: Link) -> LinkId {
        self.layout.shared.push(Shared { place, link });
        self.layout.shared.len() as LinkId - 1
    }
}

fn check_combination(spec: &Spec) -> Result<(), Fault> {
    if spec.radio.is_some() && (spec.routers.is_some() || spec.topology.is_some()) {
        return Fault::at(
            "radio",
            "on the air every host reaches the others directly, so there can be no routers",
        );
    }
    if let Some(index) = spec
        .access
        .iter()
        .position(|it| it.interface.is_some())
        .filter(|_| spec.radio.is_some())
    {
        return Fault::at(
            format!("access[{index}].interface"),
            "with `radio`, each host has one interface, which is on the air; remove one of the two keys",
        );
    }
    if spec.topology.is_some() && spec.hosts.is_none() {
        return Fault::at(
            "topology",
            "the topology gives the delays, and so do `matrix` and `generate`; use `hosts` instead",
        );
    }
    Ok(())
}
