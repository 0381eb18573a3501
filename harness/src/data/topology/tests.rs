use std::time::Duration;

use super::*;

fn read(text: &str) -> Topology {
    Topology::parse(text).unwrap()
}

fn delays_ms(topology: &Topology) -> Vec<f64> {
    let rounded = |link: &FileLink| (link.delay.as_secs_f64() * 1e5).round() / 100.0;
    topology.links.iter().map(rounded).collect()
}

fn names(topology: &Topology) -> Vec<&str> {
    topology.routers.iter().map(|it| it.name.as_str()).collect()
}

#[test]
fn gml_and_graphml_give_the_same_links_by_the_great_circle() {
    // A quarter of a meridian is 10,007.5 km, and two degrees across the date line are 222.4.
    let gml = read(
        r#"Creator "x" # a comment
        graph [ stats [ nodes 3 inner [ a "]" ] ]
          node [ id 0 label "A &amp; B [old]" Longitude 179 Latitude 0 ]
          node [ id 1 label "pole" Longitude 0.0 Latitude 9E1 graphics [ x 1 ] ]
          node [ id 2 lon -179 lat 0 ]
          edge [ source 0 target 1 LinkSpeedRaw 1e7 ] edge [ source 0 target 2 ] ]"#,
    );
    let graphml = read(
        r#"<?xml version="1.0"?><graphml xmlns="http://graphml.graphdrawing.org/xmlns">
        <key id="d9" for="node" attr.name="label"/><key id="d1" for="node" attr.name="Longitude"/>
        <key id="d2" for="node" attr.name="Latitude"><default>0</default></key>
        <key id="d3" for="edge" attr.name="LinkSpeedRaw"/><key id="d4" for="node" attr.name="id"/>
        <graph edgedefault="undirected">
          <node id="0"><data key="d9">A &amp; B [old]</data><data key="d1">179</data><data key="d4">8</data></node>
          <node id="1"><data key="d9">pole</data><data key="d1">0</data><data key="d2">90</data></node>
          <node id="2"><data key="d1">-179</data></node>
          <edge source="0" target="1"><data key="d3">10000000.0</data></edge><edge source="0" target="2"/>
        </graph></graphml>"#,
    );

    assert_eq!(delays_ms(&gml), [50.04, 1.11]);
    assert_eq!(names(&gml), ["A & B [old]", "pole", "r2"]);
    assert_eq!(gml.links[0].rate, Some(1e7));
    assert_eq!(names(&gml), names(&graphml));
    assert_eq!(gml.links, graphml.links);
}

#[test]
fn whatever_is_missing_is_guessed_and_counted() {
    let topology = read(
        r#"graph [
          node [ id 0 label "x" Longitude 0 Latitude 0 ] node [ id 1 label "X" hyperedge 1 ]
          node [ id 2 label "x-1" Longitude 18 Latitude 0 ] node [ id 3 Longitude 18 Latitude 0 Internal 0 ]
          node [ id 4 ] node [ id 5 ]
          edge [ source 0 target 1 LinkSpeedRaw 1e6 ] edge [ source 1 target 0 LinkSpeedRaw 2e6 ]
          edge [ source 1 target 2 ] edge [ source 2 target 3 ] edge [ source 3 target 3 ]
          edge [ source 4 target 5 ] ]"#,
    );

    assert_eq!(names(&topology)[..3], ["x-0", "X-1-1", "x-1"]);
    assert_eq!(topology.links[0].rate, Some(3e6));
    assert_eq!(delays_ms(&topology), [5.0, 5.0, 0.0, 1.0]);
    let takes_hosts = topology.routers.iter().map(|it| it.takes_hosts);
    assert!(takes_hosts.eq([true, false, true, false, false, false]));

    let expected = Assumptions {
        links: 4,
        guessed_lengths: 2,
        guessed_places: 1,
        unknown_lengths: 1,
        zero_lengths: 1,
        unknown_rates: 3,
        parallel_edges: 1,
        ignored_self_loops: 1,
        ignored_jitters: 0,
        hyperedges: 1,
        renamed: 2,
        cut_off: 2,
    };
    assert_eq!(topology.assumptions, expected);
    assert_eq!(expected.sentences(false, false).len(), 9);
    assert_eq!(expected.sentences(true, true).len(), 5);
}

#[test]
fn a_given_latency_or_length_wins_over_coordinates() {
    let topology = read(
        r#"graph [ directed 1
          node [ id 7 lon 500 lat 500 host_bandwidth_up "2 Mibit" ] node [ id 8 lon 0 lat 0 ]
          edge [ source 7 target 7 latency "250 us" packet_loss 0.25 ]
          edge [ source 7 target 8 dist 300.0 ] ]"#,
    );

    assert_eq!(
        topology.routers[0].host_rate_up,
        Some(2.0 * 1024.0 * 1024.0)
    );
    assert_eq!(topology.links[0].loss, 0.25);
    assert_eq!(topology.links[1].delay, Duration::from_micros(1500));
    assert!(topology.links.iter().all(|link| link.is_one_way));
}

#[test]
fn a_flaw_is_named_with_its_line() {
    let two = "graph [\nnode [ id 0 ]\nnode [ id 1 lon 0 lat 99 ]\n";
    for (end, words) in [
        ("edge [ source 0 target 2 ] ]", "no node has that id"),
        ("edge [ source 0 target 1 latency 10 ] ]", "needs a unit"),
        ("edge [ source 0 target 1 dist 1,5 ] ]", "not a number"),
        (
            "edge [ source 0 target 1 dist 1 packet_loss 5 ] ]",
            "between 0 and 1",
        ),
        ("edge [ source 0 target 1 ] ]", "not degrees"),
        ("node [ id 1 ] ]", "has the id `1` too"),
        ("node [ id 2 label \"x ] ]", "never ends"),
        ("node [ id 2 ]", "cut short"),
        (&"a [ ".repeat(100_000), "cut short"),
    ] {
        let flaw = Topology::parse(&format!("{two}{end}")).err().unwrap();
        assert!(
            flaw.message.contains(words) && flaw.line == Some(4),
            "{flaw:?}"
        );
    }
}
