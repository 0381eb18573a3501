//! The table of a trial's links at the start.

use std::collections::BTreeMap;

use crate::network::{
    Aqm, AqmKind, Capacity, FULL_MTU, JitterShape, Joined, Limit, Link, LinkView, NO_MTU, Network,
    Node, Offset, Place,
};
use crate::report::table::Table;
use crate::trial::Trial;
use crate::units::{counted, short, show_rate, show_span};

/// Of each kind: wires, other shared links, and pairs' own.
const SHOWN: usize = 60;

/// A row, before it is put into words.
struct Row {
    from: Node,
    to: Node,
    link: LinkView,
    is_both_ways: bool,
}

pub fn table(trial: &Trial, network: &mut Network<()>) -> Table {
    let layout = &trial.layout;
    let mut rows = Vec::new();
    let mut left_out = 0;

    let mut shared = (0..)
        .zip(&layout.shared)
        .filter(|(_, it)| !matches!(it.place, Place::Wire { .. }));
    for (id, shared) in shared.by_ref().take(SHOWN) {
        let settings = describe(&network.shared_link(id), NO_MTU, trial);
        rows.push(vec![shared.place.describe(layout), settings]);
    }
    left_out += shared.count();

    let wires: BTreeMap<_, _> = layout
        .wires()
        .map(|it| ((it.from, it.to), network.shared_link(it.id)))
        .collect();
    let wires = wires
        .keys()
        .filter_map(|&(from, to)| row(from, to, |from, to| wires.get(&(from, to)).copied()));
    left_out += add(&mut rows, wires, trial);

    // Working out a link takes longer than finding that there is one, and a large mesh has a million.
    let mut own = layout.pairs();
    let shown = own
        .by_ref()
        .filter_map(|(from, to)| row(from, to, |from, to| network.own_link(from, to)));
    add(&mut rows, shown.take(SHOWN), trial);
    let is_own_row = |&(from, to): &(Node, Node)| {
        let links = &layout.pair_links;
        network.joined(from, to) == Some(Joined::ByOwnLink)
            && (from < to || links.link(from, to) != links.link(to, from))
    };
    left_out += own.filter(is_own_row).count();

    if left_out > 0 {
        rows.push(vec![format!("… and {left_out} more")]);
    }
    Table::new(["link", "each way"], rows)
}

/// Two directions that are alike have one row.
fn row(from: Node, to: Node, mut link: impl FnMut(Node, Node) -> Option<LinkView>) -> Option<Row> {
    let there = link(from, to)?;
    let is_both_ways = from != to && link(to, from) == Some(there);
    (from < to || !is_both_ways).then_some(Row {
        from,
        to,
        link: there,
        is_both_ways,
    })
}

/// Says how many did not fit.
fn add(rows: &mut Vec<Vec<String>>, mut more: impl Iterator<Item = Row>, trial: &Trial) -> usize {
    let names = &trial.layout.names;
    for row in more.by_ref().take(SHOWN) {
        let arrow = if row.is_both_ways { "<>" } else { ">" };
        let ends = format!("{} {arrow} {}", names[row.from], names[row.to]);
        rows.push(vec![ends, describe(&row.link, FULL_MTU, trial)]);
    }
    more.count()
}

fn percent(share: f64) -> String {
    format!("{}%", short(share * 100.0))
}

fn describe(view: &LinkView, usual_mtu: u32, trial: &Trial) -> String {
    let link = &view.settings;
    let mut parts = vec![format!("delay {}", show_span(link.delay))];
    describe_chances(link, &mut parts);

    if link.mtu != usual_mtu {
        parts.push(format!("mtu {}", link.mtu));
    }
    if let Some(list) = link.drop {
        let count = trial.layout.drop_lists[list].len();
        parts.push(format!("drops {}", counted(count, "listed packet")));
    }
    if let Some(police) = link.police {
        parts.push(format!(
            "policed to {} in bursts of {} bytes",
            show_rate(police.rate),
            police.burst_bytes
        ));
    }

    if let Some(used) = link.trace {
        let from = match used.offset {
            Offset::Fixed(offset) if offset.is_zero() => String::new(),
            Offset::Fixed(offset) => format!(" from {}", show_span(offset)),
            Offset::Random => " from a random point".into(),
        };
        parts.push(format!("trace {}{from}", trial.trace_names[used.index]));
    }
    if let Some(rate) = trial.layout.mean_rate(link) {
        if link.rate == Some(rate) {
            parts.push(format!("rate {}", show_rate(rate)));
        }
        parts.push(describe_queue(link.capacity(rate), view.limit));
    }
    parts.extend(describe_aqm(link.aqm));
    parts.join(", ")
}

fn describe_chances(link: &Link, parts: &mut Vec<String>) {
    if !link.jitter.is_zero() {
        let shape = match link.jitter_shape {
            JitterShape::Uniform => "uniform",
            JitterShape::Normal => "normal",
            JitterShape::LongTail => "long-tail",
        };
        let order = if link.keep_order { "" } else { ", reordering" };
        parts.push(format!(
            "jitter {} ({shape}{order})",
            show_span(link.jitter)
        ));
    }

    let shares = [
        ("loss", link.loss),
        ("duplicate", link.duplicate),
        ("corrupt", link.corrupt),
        ("reorder", link.reorder),
    ];
    for (what, share) in shares.into_iter().filter(|&(_, share)| share > 0.0) {
        parts.push(format!("{what} {}", percent(share)));
    }
    if link.gilbert().is_some() {
        parts.push(format!("burst {}", link.burst));
    }

    if let Some(spells) = link.spells {
        parts.push(format!(
            "spells of {} in every {} with +{} and {} loss",
            show_span(spells.bad),
            show_span(spells.good + spells.bad),
            show_span(spells.delay),
            percent(spells.loss)
        ));
    }
}

fn describe_queue(capacity: Capacity, limit: Limit) -> String {
    let size = match limit {
        Limit::Packets(packets) => format!("{packets} packets"),
        Limit::Bytes(bytes) | Limit::AboutBytes(bytes) => format!("{bytes} bytes"),
        Limit::None => "unlimited".into(),
    };
    match capacity {
        Capacity::Time(time) => format!("queue {} ({size})", show_span(time)),
        Capacity::RoundTrips(count) => format!("queue {}bdp ({size})", short(count)),
        _ => format!("queue {size}"),
    }
}

fn describe_aqm(aqm: Aqm) -> Option<String> {
    let extra = match aqm.kind {
        AqmKind::DropTail => return None,
        AqmKind::FqCodel => format!(", quantum {}", aqm.quantum),
        AqmKind::Dualpi2 => format!(", threshold {}", show_span(aqm.threshold)),
        AqmKind::Codel | AqmKind::Pie => String::new(),
    };
    Some(format!(
        "{} (target {}, interval {}{extra}, {})",
        aqm.kind.name(),
        show_span(aqm.target),
        show_span(aqm.interval),
        if aqm.ecn { "ECN" } else { "no ECN" }
    ))
}
