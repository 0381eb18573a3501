//! The `nats` key.

use std::time::Duration;

use super::Wiring;
use crate::network::{Action, Forward, InterfaceId, Nat, NatId, Owner, Ports, Protocol};
use crate::scenario::forms::Many;
use crate::scenario::hosts::{Name, Names, check_name};
use crate::scenario::nat_spec::{NatSpec, PortsSpec};
use crate::scenario::source::Fault;
use crate::text::suggest;

const MAX_NATS: usize = 2000;
const MAX_DEPTH: usize = 8;
/// Together they leave some of a NAT's 64,512 ports free, so that one is soon found.
const MAX_MAPPINGS: usize = 50_000;
const MAX_FORWARDED_PORTS: usize = 10_000;
/// Of `forward`, `block` and `allow`, each of which a packet is held against.
const MAX_RULES: usize = 100;

/// Measured medians are 35 s on fixed lines and 65 s on cellular ones (Richter and others, IMC 2016).
const UDP_TIMEOUT: Duration = Duration::from_secs(30);
/// RFC 5382, REQ-5.
const TCP_TIMEOUT: Duration = Duration::from_mins(124);

impl Wiring {
    pub(super) fn add_nats(&mut self, specs: &[NatSpec]) -> Result<(), Fault> {
        if specs.len() > MAX_NATS {
            return Fault::at("nats", format!("a network has at most {MAX_NATS} NATs"));
        }

        // An entry may name a later one, so each step is done for all.
        type Step = fn(&mut Wiring, &str, NatId, &NatSpec) -> Result<(), Fault>;
        let steps: [Step; 3] = [Self::add_nat, Self::place_behind, Self::add_forwards];
        for step in steps {
            for (id, spec) in specs.iter().enumerate() {
                step(self, &format!("nats[{id}]"), id, spec)?;
            }
        }
        Ok(())
    }

    pub(super) fn find_nat(&self, name: &str) -> Option<NatId> {
        self.nats_by_name.get(&name.to_lowercase()).copied()
    }

    pub(super) fn rebind(&self, path: &str, names: &Names) -> Result<Vec<Action>, Fault> {
        let nats = &self.layout.nats;
        if names.0.iter().any(|name| name.0 == "*") && !nats.is_empty() {
            return Ok((0..nats.len()).map(Action::Rebind).collect());
        }

        let rebind = |Name(name): &Name| {
            self.find_nat(name).map(Action::Rebind).ok_or_else(|| {
                let advice = suggest(name, nats.iter().map(|it| it.name.as_str()));
                Fault::new(path, format!("unknown NAT `{name}`; {advice}"))
            })
        };
        names.0.iter().map(rebind).collect()
    }

    /// A NAT, an interface, or all of a host's interfaces.
    pub(super) fn owners(&self, path: &str, name: &Name) -> Result<Vec<Owner>, Fault> {
        if let Some(id) = self.find_nat(&name.0) {
            return Ok(vec![Owner::Nat(id)]);
        }

        let is_known = name.0 == "*" || name.0.contains('.') || self.nodes.find(&name.0).is_some();
        if !is_known {
            let of_nats = self.layout.nats.iter().map(|it| &it.name);
            let known = self.layout.names[..self.layout.hosts].iter().chain(of_nats);
            let advice = suggest(&name.0, known.map(String::as_str));
            return Fault::at(path, format!("unknown host or NAT `{}`; {advice}", name.0));
        }
        let interfaces = self.interfaces(path, &Many(vec![name.clone()]))?;
        Ok(interfaces.into_iter().map(Owner::Interface).collect())
    }

    fn add_nat(&mut self, path: &str, id: NatId, spec: &NatSpec) -> Result<(), Fault> {
        let name = &spec.name.0;
        check_name(&format!("{path}.name"), name, "NAT")?;
        if self.nodes.find(name).is_some()
            || self.nats_by_name.insert(name.to_lowercase(), id).is_some()
        {
            let message =
                format!("a host, a router or another NAT is called `{name}` too; rename one");
            return Fault::at(format!("{path}.name"), message);
        }
        check_limits(path, spec)?;

        let listed = |ports: &Many<PortsSpec>| ports.0.iter().map(|it| it.0.clone()).collect();
        let all_else = || Vec::from_iter(spec.allow.as_ref().map(|_| Ports::ALL));
        self.layout.nats.push(Nat {
            name: name.clone(),
            parent: None,

            mapping: spec.mapping.unwrap_or(spec.kind.mapping()),
            filtering: spec.filtering.unwrap_or(spec.kind.filtering()),
            ports: spec.ports.unwrap_or(spec.kind.ports()),
            hairpins: spec.hairpin.unwrap_or(false),
            max_mappings: spec.max_mappings.unwrap_or(MAX_MAPPINGS),

            udp_timeout: spec.udp_timeout.map_or(UDP_TIMEOUT, |span| span.0),
            tcp_timeout: spec.tcp_timeout.map_or(TCP_TIMEOUT, |span| span.0),
            inbound_refresh: spec.inbound_refresh.unwrap_or(true),

            forwards: Vec::new(),
            blocked: spec.block.as_ref().map_or_else(all_else, listed),
            allowed: spec.allow.as_ref().map(listed).unwrap_or_default(),
        });
        Ok(())
    }

    fn place_behind(&mut self, path: &str, id: NatId, spec: &NatSpec) -> Result<(), Fault> {
        for (index, name) in spec.hosts.0.iter().enumerate() {
            let path = format!("{path}.hosts[{index}]");
            for member in self.owners(&path, name)? {
                self.check_member(&path, id, member)?;
                match member {
                    Owner::Nat(inner) => self.layout.nats[inner].parent = Some(id),
                    Owner::Interface(interface) => self.layout.interfaces[interface].nat = Some(id),
                    Owner::Router(_) => unreachable!("`owners` gives no router"),
                }
            }
        }
        Ok(())
    }

    fn check_member(&self, path: &str, id: NatId, member: Owner) -> Result<(), Fault> {
        let layout = &self.layout;
        let name = layout.name_of(member);
        let own_name = &layout.nats[id].name;
        let mut outwards = [id].into_iter().chain(layout.nats_around(Owner::Nat(id)));

        let message = match layout.nats_around(member).next() {
            Some(other) if other == id => format!("`{name}` is named twice; keep one"),
            Some(other) => {
                let other = &layout.nats[other].name;
                format!(
                    "`{name}` is behind `{other}` already; to put it behind both, list `{other}` here in its place"
                )
            }
            None if outwards.any(|outer| Owner::Nat(outer) == member) => {
                format!(
                    "this makes a loop, in which `{own_name}` is behind itself; remove `{name}`"
                )
            }
            None => return Ok(()),
        };
        Fault::at(path, message)
    }

    fn add_forwards(&mut self, path: &str, id: NatId, spec: &NatSpec) -> Result<(), Fault> {
        if self.layout.nats_around(Owner::Nat(id)).count() >= MAX_DEPTH {
            return Fault::at(path, format!("NATs nest at most {MAX_DEPTH} deep"));
        }

        let mut ports_in_all = 0;
        for (index, entry) in spec.forward.iter().flat_map(|it| &it.0).enumerate() {
            let path = format!("{path}.forward[{index}]");
            let ports = entry.0.port.0.clone();
            let to = entry.0.to.as_ref().unwrap_or(&spec.hosts.0[0]);
            let to = self.first_behind(&path, id, to)?;

            let overlaps = |other: &Forward| {
                let (one, another) = (&ports.numbers, &other.ports.numbers);
                other.ports.protocol == ports.protocol
                    && one.start().max(another.start()) <= one.end().min(another.end())
            };
            ports_in_all += ports.numbers.len();
            let message = if !matches!(ports.protocol, Some(Protocol::TCP | Protocol::UDP))
                || ports.numbers == Ports::ALL.numbers
            {
                "name ports of TCP or UDP, as in `udp/7777`".into()
            } else if self.layout.nats[id].forwards.iter().any(overlaps) {
                format!("`{ports}` is forwarded twice; keep one")
            } else if ports_in_all > MAX_FORWARDED_PORTS {
                format!("a NAT forwards at most {MAX_FORWARDED_PORTS} ports")
            } else {
                self.layout.nats[id].forwards.push(Forward { ports, to });
                continue;
            };
            return Fault::at(path, message);
        }
        Ok(())
    }

    /// Of the interfaces that a name stands for, or that are behind the NAT that it stands for.
    fn first_behind(&self, path: &str, nat: NatId, name: &Name) -> Result<InterfaceId, Fault> {
        let layout = &self.layout;
        let owners = self.owners(path, name)?;
        let is_it = |&id: &InterfaceId| {
            let own = Owner::Interface(id);
            let mut own_and_around = [own]
                .into_iter()
                .chain(layout.nats_around(own).map(Owner::Nat));
            layout.nats_around(own).any(|it| it == nat)
                && own_and_around.any(|it| owners.contains(&it))
        };

        (0..layout.interfaces.len()).find(is_it).ok_or_else(|| {
            let own_name = &layout.nats[nat].name;
            Fault::new(
                path,
                format!(
                    "`{}` is not behind `{own_name}`; name a host that is",
                    name.0
                ),
            )
        })
    }
}

fn check_limits(path: &str, spec: &NatSpec) -> Result<(), Fault> {
    let at = |key: &str| format!("{path}.{key}");
    for (key, timeout) in [
        ("udp_timeout", spec.udp_timeout),
        ("tcp_timeout", spec.tcp_timeout),
    ] {
        if timeout.is_some_and(|span| span.0.is_zero()) {
            return Fault::at(at(key), "give some time, such as `30s`");
        }
    }
    if spec
        .max_mappings
        .is_some_and(|most| !(1..=MAX_MAPPINGS).contains(&most))
    {
        return Fault::at(
            at("max_mappings"),
            format!("a NAT holds 1 to {MAX_MAPPINGS} mappings"),
        );
    }

    for (key, rules) in [
        ("forward", spec.forward.as_ref().map(|it| it.0.len())),
        ("block", spec.block.as_ref().map(|it| it.0.len())),
        ("allow", spec.allow.as_ref().map(|it| it.0.len())),
    ] {
        if rules > Some(MAX_RULES) {
            let message = format!(
                "this takes at most {MAX_RULES} entries; use ranges, as in `udp/5000-5010`"
            );
            return Fault::at(at(key), message);
        }
    }
    Ok(())
}
