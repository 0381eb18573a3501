//! The manual against the product.

use serde_json::Value;

use crate::lab::Lab;

fn page(name: &str) -> String {
    std::fs::read_to_string(format!("{}/../docs/{name}.md", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn keys(schema: &Value, found: &mut Vec<String>) {
    found.extend(
        schema["properties"]
            .as_object()
            .into_iter()
            .flat_map(|properties| properties.keys().cloned()),
    );
    let inner = schema
        .as_object()
        .into_iter()
        .flat_map(|map| map.values())
        .chain(schema.as_array().into_iter().flatten());
    for inner in inner {
        keys(inner, found);
    }
}

#[test]
fn every_scenario_key_and_metric_is_documented() {
    let mut found = Vec::new();
    keys(
        &serde_json::from_str(&Lab::new().sh("laglab generate schema").ends(0).stdout).unwrap(),
        &mut found,
    );
    let manual = [
        "scenarios",
        "links",
        "queues",
        "routers",
        "programs",
        "game",
        "real-networks",
        "campaigns",
        "gate",
        "hosts",
        "flows",
        "variants",
        "events",
        "nats",
        "interfaces",
        "wifi",
        "overlay",
    ]
    .map(page)
    .concat();
    let missing: Vec<_> = found
        .iter()
        .filter(|key| !manual.contains(&format!("`{key}`")))
        .collect();
    assert!(found.len() > 100 && missing.is_empty(), "{missing:?}");
    let missing: Vec<_> = laglab::metrics::ALL
        .iter()
        .map(|metric| metric.name)
        .filter(|name| !page("results").contains(&format!("`{name}`")))
        .collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn completions_and_the_man_page_cover_the_options() {
    Lab::new().sh("laglab generate completions bash | grep -q -- --probe-interval && laglab generate man | grep -q 'LAGLAB COMPARE'").ends(0);
}
