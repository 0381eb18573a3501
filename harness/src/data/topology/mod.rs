//! Maps of routers and links, as the Topology Zoo, TopoHub and Shadow write them.

mod assumptions;
mod gml;
mod graphml;
mod links;
mod places;
mod routers;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

pub use self::assumptions::Assumptions;
pub use self::links::FileLink;
pub use self::routers::FileRouter;
use super::Flaw;

pub const MAX_ROUTERS: usize = 10_000;
pub const MAX_EDGES: usize = 100_000;
/// For a link of which nothing says how long it is.
const UNKNOWN_DELAY: Duration = Duration::from_millis(1);

pub struct Topology {
    pub routers: Vec<FileRouter>,
    pub links: Vec<FileLink>,
    pub assumptions: Assumptions,
}

impl Topology {
    pub fn parse(text: &str) -> Result<Self, Flaw> {
        let graph = if text.trim_start().starts_with('<') {
            graphml::parse(text)?
        } else {
            gml::parse(text)?
        };
        if graph.nodes.is_empty() {
            return Flaw::whole("the graph has no nodes");
        }

        let mut assumptions = Assumptions::default();
        let mut routers = routers::read(&graph.nodes, &mut assumptions)?;
        let links = links::read(&graph, &mut routers, &mut assumptions)?;
        Ok(Self {
            routers,
            links,
            assumptions,
        })
    }
}

/// A file's nodes and edges, whichever its format.
#[derive(Default)]
struct Graph {
    is_directed: bool,
    nodes: Vec<Element>,
    edges: Vec<Element>,
}

impl Graph {
    fn add_node(&mut self, node: Element) -> Result<(), Flaw> {
        if self.nodes.len() == MAX_ROUTERS {
            return node.flaw(format!(
                "the graph is over the limit of {MAX_ROUTERS} nodes"
            ));
        }
        self.nodes.push(node);
        Ok(())
    }

    fn add_edge(&mut self, edge: Element) -> Result<(), Flaw> {
        if self.edges.len() == MAX_EDGES {
            return edge.flaw(format!("the graph is over the limit of {MAX_EDGES} edges"));
        }
        self.edges.push(edge);
        Ok(())
    }
}

/// A node or an edge, with its attributes by their names in lower case.
struct Element {
    line: usize,
    attributes: BTreeMap<String, String>,
}

impl Element {
    fn new(line: usize) -> Self {
        Self {
            line,
            attributes: BTreeMap::new(),
        }
    }

    fn set(&mut self, name: &str, value: &str) {
        self.attributes
            .insert(name.to_lowercase(), value.trim().to_owned());
    }

    fn flaw<T>(&self, message: impl ToString) -> Result<T, Flaw> {
        Flaw::at(self.line, message)
    }

    fn text(&self, name: &str) -> Option<&str> {
        let text = self.attributes.get(name)?;
        (!text.is_empty()).then_some(text)
    }

    fn flag(&self, name: &str) -> Option<bool> {
        Some(matches!(self.text(name)?, "1" | "true" | "True"))
    }

    /// NaN is how some tools write a missing value.
    fn number(&self, name: &str) -> Result<Option<f64>, Flaw> {
        match self.text(name).map(|text| (text, text.parse::<f64>())) {
            Some((_, Ok(number))) if !number.is_infinite() => {
                Ok(Some(number).filter(|it| !it.is_nan()))
            }
            Some((text, _)) => self.flaw(format!("`{name}` is `{text}`, which is not a number")),
            None => Ok(None),
        }
    }

    /// A number with its unit, as in a scenario.
    fn quantity<T: TryFrom<Value, Error = String>>(&self, name: &str) -> Result<Option<T>, Flaw> {
        let read = |text: &str| {
            T::try_from(text.into()).or_else(|why| self.flaw(format!("`{name}`: {why}")))
        };
        self.text(name).map(read).transpose()
    }
}
