//! The `topology` key: a file's routers and links, and the hosts' places on them.

use std::collections::BTreeMap;
use std::sync::Arc;

use laglab_node::derive_seed;

use super::nodes::Among;
use super::{Way, Wiring};
use crate::data::topology::Topology;
use crate::network::{FULL_MTU, Host, Link, Node, Patch};
use crate::scenario::link_spec::TopologySpec;
use crate::scenario::source::Fault;
use crate::text::suggest;

/// A file whose routers are among the nodes.
pub struct Placed {
    file: Arc<Topology>,
    first_router: Node,
    /// For a node that has the name of one of the file's routers, that router's place in the file.
    namesakes: BTreeMap<Node, usize>,
    /// Of the links to hosts, which carry whatever the file's links do.
    mtu: u32,
}

impl Wiring {
    /// Adds the file's routers and links, and the hosts under `attach`.
    pub(super) fn add_topology(&mut self, spec: &TopologySpec) -> Result<Placed, Fault> {
        let file = self
            .files
            .load(&spec.file, "topology", |text, _| Topology::parse(text))
            .map_err(|error| Fault::new("topology.file", error))?;
        let each_link = match &spec.each_link {
            Some(settings) => self.patch("topology.each_link", settings, Way::Both, None)?,
            None => Patch::default(),
        };

        let mut placed = Placed {
            namesakes: BTreeMap::new(),
            first_router: self.nodes.names.len(),
            mtu: each_link.mtu.unwrap_or(0).max(FULL_MTU),
            file,
        };
        for (index, router) in placed.file.routers.iter().enumerate() {
            // A host may well be called after its city.
            placed
                .namesakes
                .extend(self.nodes.find(&router.name).map(|node| (node, index)));
            let mut name = router.name.clone();
            while self.nodes.find(&name).is_some() {
                name += "-router";
            }
            self.nodes.add_router(name);
        }
        self.file_routers = placed.first_router..self.nodes.names.len();
        self.layout.router_places = placed.file.routers.iter().map(|it| it.place).collect();

        self.add_file_links(&placed, &each_link)?;
        let assumed = &placed.file.assumptions;
        let has_rate = self
            .layout
            .mean_rate(&Link::default().patched(&each_link))
            .is_some();
        for sentence in assumed.sentences(
            each_link.delay.is_some(),
            has_rate || each_link.rate.is_some(),
        ) {
            self.assumptions.push(format!("{}: {sentence}", spec.file));
        }

        for (host, router) in &spec.attach {
            let path = format!("topology.attach.{host}");
            let host = self.nodes.one(&path, host.trim(), Among::Hosts)?;
            let router = placed.router_called(&router.0).ok_or_else(|| {
                let names = placed.file.routers.iter().map(|it| it.name.as_str());
                let advice = suggest(&router.0, names);
                Fault::new(
                    &path,
                    format!("{} has no router `{}`; {advice}", spec.file, router.0),
                )
            })?;
            self.attach(host, router, &placed);
        }
        Ok(placed)
    }

    fn add_file_links(&mut self, placed: &Placed, each_link: &Patch) -> Result<(), Fault> {
        for written in &placed.file.links {
            let link = Link {
                delay: written.delay,
                loss: written.loss,
                rate: written.rate,
                ..Link::default()
            };
            let link = self.checked("topology.each_link", link.patched(each_link))?;

            let from = placed.first_router + written.from;
            let to = placed.first_router + written.to;
            self.set_wire(from, to, link);
            if !written.is_one_way {
                self.set_wire(to, from, link);
            }
        }
        Ok(())
    }

    /// A host that has no link to any router yet goes to the one of its own name, or else to one that is drawn for it.
    pub(super) fn attach_the_rest(&mut self, placed: &Placed, seed: u64) {
        let mut is_attached = vec![false; self.nodes.names.len()];
        for &(from, to) in self.wires.keys() {
            is_attached[from] = true;
            is_attached[to] = true;
        }

        let routers = &placed.file.routers;
        let candidates: Vec<_> = (0..routers.len())
            .filter(|&it| routers[it].takes_hosts)
            .collect();
        for host in (0..self.layout.hosts).filter(|&host| !is_attached[host]) {
            let name = &self.nodes.names[host];
            let draw = derive_seed(derive_seed(seed, "attach", 0), name, 0);
            let drawn = candidates[(draw % candidates.len() as u64) as usize];
            let namesake = placed.namesakes.get(&host).copied();
            self.attach(host, namesake.unwrap_or(drawn), placed);
        }
    }

    /// `router` is its place in the file.
    fn attach(&mut self, host: Host, router: usize, placed: &Placed) {
        let written = &placed.file.routers[router];
        let limited_to = |rate| Link {
            rate,
            mtu: placed.mtu,
            ..Link::default()
        };

        let router = placed.first_router + router;
        self.set_wire(host, router, limited_to(written.host_rate_up));
        self.set_wire(router, host, limited_to(written.host_rate_down));
    }
}

impl Placed {
    /// Its place in the file, by its name or else by its id.
    fn router_called(&self, wanted: &str) -> Option<usize> {
        let routers = &self.file.routers;
        let lower = wanted.to_lowercase();
        let by_name = routers
            .iter()
            .position(|it| it.name.to_lowercase() == lower);
        by_name.or_else(|| routers.iter().position(|it| it.id == wanted))
    }
}
