//! A file's nodes, as routers.

use std::collections::{BTreeMap, BTreeSet};

use laglab_node::Point;

use super::{Assumptions, Element};
use crate::data::Flaw;
use crate::units::Rate;

pub struct FileRouter {
    /// No other has it, in any letter case.
    pub name: String,
    pub id: String,
    /// Longitude and latitude, from the file or from its neighbours.
    pub place: Option<Point>,
    /// Whether a host may be drawn for it: it is the network's own, a real router, and in the largest connected part.
    pub takes_hosts: bool,
    /// Shadow's limits on each of its hosts, in bits a second.
    pub host_rate_up: Option<f64>,
    pub host_rate_down: Option<f64>,
}

pub(super) fn read(
    nodes: &[Element],
    assumptions: &mut Assumptions,
) -> Result<Vec<FileRouter>, Flaw> {
    let mut routers = Vec::new();
    let mut ids = BTreeSet::new();

    for node in nodes {
        let Some(id) = node.text("id") else {
            return node.flaw("this node has no `id`");
        };
        if !ids.insert(id) {
            return node.flaw(format!("an earlier node has the id `{id}` too"));
        }

        let is_hyperedge = node.flag("hyperedge") == Some(true);
        assumptions.hyperedges += usize::from(is_hyperedge);
        let longitude = node.number("longitude")?.or(node.number("lon")?);
        let latitude = node.number("latitude")?.or(node.number("lat")?);
        let rate = |name| Ok(node.quantity::<Rate>(name)?.and_then(|rate| rate.0));

        routers.push(FileRouter {
            name: name_of(node, id),
            id: id.to_owned(),
            place: longitude.zip(latitude).map(|(x, y)| Point::new(x, y)),
            takes_hosts: !is_hyperedge && node.flag("internal") != Some(false),
            host_rate_up: rate("host_bandwidth_up")?,
            host_rate_down: rate("host_bandwidth_down")?,
        });
    }

    assumptions.renamed = make_names_unique(&mut routers);
    Ok(routers)
}

/// Its label on one line. A node without one is called after its id, as in `r7`.
fn name_of(node: &Element, id: &str) -> String {
    let is_number = id.bytes().all(|byte| byte.is_ascii_digit());
    let label = node.text("label").or(node.text("name"));
    let name = match label.filter(|&label| label != "*") {
        Some(label) => label.to_owned(),
        None if is_number => format!("r{id}"),
        None => id.to_owned(),
    };

    let words = name.split(|c: char| c.is_whitespace() || c.is_control());
    Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ")
}

/// Adds their ids to those that share a name, and says how many they are.
fn make_names_unique(routers: &mut [FileRouter]) -> usize {
    let mut uses = BTreeMap::<_, usize>::new();
    for router in routers.iter() {
        *uses.entry(router.name.to_lowercase()).or_default() += 1;
    }

    let mut renamed = 0;
    for router in routers {
        if uses[&router.name.to_lowercase()] > 1 {
            renamed += 1;
            while uses.contains_key(&router.name.to_lowercase()) {
                router.name = format!("{}-{}", router.name, router.id);
            }
            uses.insert(router.name.to_lowercase(), 1);
        }
    }
    renamed
}
