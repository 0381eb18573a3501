//! The table of a trial's NATs.

use crate::network::{Addresses, Forward, Layout, Nat, Owner, Ports};
use crate::report::table::Table;
use crate::text::listed;
use crate::units::{show_span, text_of};

pub fn table(layout: &Layout) -> Table {
    let addresses = Addresses::new(layout);
    let mut members = vec![Vec::new(); layout.nats.len()];
    let interfaces = (0..layout.interfaces.len()).map(Owner::Interface);
    for owner in interfaces.chain((0..layout.nats.len()).map(Owner::Nat)) {
        if let Some(nat) = layout.nats_around(owner).next() {
            members[nat].push(layout.name_of(owner));
        }
    }

    let row = |(id, nat): (usize, &Nat)| {
        let name = match nat.translates() {
            true => format!("{} ({})", nat.name, addresses.v4(Owner::Nat(id))),
            false => nat.name.clone(),
        };
        vec![name, listed(&members[id]), describe(nat, layout)]
    };
    Table::new(
        ["NAT", "behind it", "behaviour"],
        layout.nats.iter().enumerate().map(row),
    )
}

/// As a scenario writes it.
fn keyword(value: impl serde::Serialize) -> String {
    text_of(&serde_json::to_value(value).expect("it is a plain name"))
}

fn describe(nat: &Nat, layout: &Layout) -> String {
    let mut lines = vec![
        format!("mapping: {}", keyword(nat.mapping)),
        format!("filtering: {}", keyword(nat.filtering)),
    ];
    if nat.translates() {
        let hairpin = if nat.hairpins { "with" } else { "no" };
        lines.push(format!("{} ports, {hairpin} hairpin", keyword(nat.ports)));
    }
    lines.push(format!(
        "forgets UDP after {}, and TCP after {}",
        show_span(nat.udp_timeout),
        show_span(nat.tcp_timeout)
    ));

    let forward = |it: &Forward| {
        format!(
            "{} to {}",
            it.ports,
            layout.name_of(Owner::Interface(it.to))
        )
    };
    let ports = |list: &[Ports]| listed(list.iter().map(Ports::to_string));
    for (verb, list) in [
        ("forwards", listed(nat.forwards.iter().map(forward))),
        ("blocks", ports(&nat.blocked)),
        ("allows", ports(&nat.allowed)),
    ] {
        lines.extend((!list.is_empty()).then(|| format!("{verb} {list}")));
    }
    lines.join("\n")
}
