//! GraphML. The ids of its keys differ from file to file, so attributes go by their `attr.name`.

use std::collections::BTreeMap;

use roxmltree::{Document, Node};

use super::{Element, Graph};
use crate::data::Flaw;

/// An attribute that nodes or edges may have.
struct Key<'a> {
    name: &'a str,
    /// `node`, `edge`, `graph` or `all`.
    domain: &'a str,
    default: Option<&'a str>,
}

fn children<'a, 'input>(
    parent: Node<'a, 'input>,
    tag: &'static str,
) -> impl Iterator<Item = Node<'a, 'input>> {
    parent.children().filter(move |it| it.has_tag_name(tag))
}

pub fn parse(text: &str) -> Result<Graph, Flaw> {
    let document = Document::parse(text)
        .or_else(|error| Flaw::at(error.pos().row as usize, format!("it is not XML: {error}")))?;
    let root = document.root_element();

    let keys: BTreeMap<_, _> = children(root, "key")
        .filter_map(|key| {
            let described = Key {
                name: key.attribute("attr.name")?,
                domain: key.attribute("for").unwrap_or("all"),
                default: children(key, "default").next().and_then(|it| it.text()),
            };
            Some((key.attribute("id")?, described))
        })
        .collect();

    let mut graphs = children(root, "graph");
    let (Some(written), None) = (graphs.next(), graphs.next()) else {
        return Flaw::whole("a GraphML file must hold exactly one <graph>");
    };
    let mut graph = Graph {
        is_directed: written.attribute("edgedefault") == Some("directed"),
        ..Graph::default()
    };

    let mut line = 1;
    let mut counted = 0;
    for child in written.children().filter(Node::is_element) {
        line += text[counted..child.range().start].matches('\n').count();
        counted = child.range().start;

        match child.tag_name().name() {
            "node" if children(child, "graph").next().is_some() => {
                return Flaw::at(line, "a node holds a graph of its own; ungroup it");
            }
            "node" => graph.add_node(element(child, line, &keys))?,
            "edge" => graph.add_edge(element(child, line, &keys))?,
            "hyperedge" => return Flaw::at(line, "replace <hyperedge> with a node and edges"),
            _ => {}
        }
    }
    Ok(graph)
}

fn element(written: Node, line: usize, keys: &BTreeMap<&str, Key>) -> Element {
    let mut element = Element::new(line);

    let kind = written.tag_name().name();
    for key in keys
        .values()
        .filter(|it| it.domain == kind || it.domain == "all")
    {
        if let Some(default) = key.default {
            element.set(key.name, default);
        }
    }
    for data in children(written, "data") {
        if let Some(key) = data.attribute("key").and_then(|id| keys.get(id)) {
            element.set(key.name, data.text().unwrap_or_default());
        }
    }

    // These come last, since the Zoo's files also have data called `id`.
    for attribute in written.attributes() {
        element.set(attribute.name(), attribute.value());
    }
    element
}
