//! Hosts' interfaces: those that `access` names, and the events on them.

use std::collections::BTreeSet;

use super::Wiring;
use super::nodes::Among;
use crate::address::NEW_ADDRESSES;
use crate::network::{Action, Host, Interface, InterfaceId, Owner};
use crate::scenario::forms::Many;
use crate::scenario::hosts::{Name, Names};
use crate::scenario::link_spec::AccessSpec;
use crate::scenario::source::Fault;
use crate::text::suggest;

const MAX_INTERFACES: usize = 4000;
/// Linux's.
const MAX_NAME: usize = 15;
/// The kernel's own, and those that follow a host's name to ask for one of its addresses.
const RESERVED_NAMES: [&str; 5] = ["lo", "all", "default", "public", "private"];

impl Wiring {
    /// A host has those that are named for it, in that order, or else one without a name.
    pub(super) fn add_interfaces(&mut self, access: &[AccessSpec]) -> Result<(), Fault> {
        let unnamed = |host| Interface {
            host,
            name: None,
            nat: None,
        };
        self.layout.interfaces = (0..self.layout.hosts).map(unnamed).collect();

        for (index, entry) in access.iter().enumerate() {
            let Some(name) = &entry.interface else {
                continue;
            };
            let path = format!("access[{index}]");
            let name = name.0.to_lowercase();
            check_name(&format!("{path}.interface"), &name)?;

            for host in self
                .nodes
                .group(&format!("{path}.host"), &entry.host, Among::Hosts)?
            {
                let name = Some(name.clone());
                if self.layout.interfaces[host].name.is_none() {
                    self.layout.interfaces[host].name = name;
                } else if !self
                    .layout
                    .interfaces_of(host)
                    .any(|id| self.layout.interfaces[id].name == name)
                {
                    self.layout.interfaces.push(Interface {
                        name,
                        ..unnamed(host)
                    });
                }
            }
            if self.layout.interfaces.len() > MAX_INTERFACES {
                return Fault::at(
                    path,
                    format!("a network has at most {MAX_INTERFACES} interfaces"),
                );
            }
        }
        Ok(())
    }

    pub(super) fn interface_of(
        &self,
        path: &str,
        host: Host,
        name: &str,
    ) -> Result<InterfaceId, Fault> {
        let device = |id: InterfaceId| self.layout.interfaces[id].device();
        let mut own = self.layout.interfaces_of(host);

        own.find(|&id| device(id).eq_ignore_ascii_case(name))
            .ok_or_else(|| {
                let advice = match self.layout.interfaces[host].name {
                    Some(_) => suggest(name, self.layout.interfaces_of(host).map(device)),
                    None => "give it one with `interface` under `access`".into(),
                };
                let host = &self.layout.names[host];
                Fault::new(
                    path,
                    format!("`{host}` has no interface `{name}`; {advice}"),
                )
            })
    }

    /// The interface, if the name is of the form `phone.wifi`.
    fn dotted(&self, path: &str, name: &Name) -> Result<Option<InterfaceId>, Fault> {
        let parts = self.nodes.host_and_interface(&name.0);
        parts
            .map(|(host, name)| self.interface_of(path, host, name))
            .transpose()
    }

    /// A host's name stands for all of its own.
    pub(super) fn interfaces(&self, path: &str, names: &Names) -> Result<Vec<InterfaceId>, Fault> {
        let mut interfaces = Vec::new();
        let mut hosts = Vec::new();
        for name in &names.0 {
            match self.dotted(path, name)? {
                Some(id) => interfaces.push(id),
                None => hosts.push(name.clone()),
            }
        }
        for host in self.nodes.group(path, &Many(hosts), Among::Hosts)? {
            interfaces.extend(self.layout.interfaces_of(host));
        }

        let mut seen = BTreeSet::new();
        match interfaces.iter().find(|&&id| !seen.insert(id)) {
            Some(&id) => {
                let name = self.layout.name_of(Owner::Interface(id));
                Fault::at(path, format!("`{name}` is named twice; keep one"))
            }
            None => Ok(interfaces),
        }
    }

    /// The hosts of a group that may name interfaces. Their other interfaces are added to `left_out`.
    pub(super) fn hosts_of(
        &self,
        path: &str,
        names: &Names,
        left_out: &mut Vec<InterfaceId>,
    ) -> Result<Names, Fault> {
        let named = BTreeSet::from_iter(self.interfaces(path, names)?);
        let hosts = BTreeSet::from_iter(named.iter().map(|&id| self.layout.interfaces[id].host));
        let all = hosts
            .iter()
            .flat_map(|&host| self.layout.interfaces_of(host));
        left_out.extend(all.filter(|id| !named.contains(id)));

        // They keep their order, since a bottleneck's direction is named after the first.
        let mut seen = BTreeSet::new();
        let host_name = |name: &Name| match self.nodes.host_and_interface(&name.0) {
            Some((host, _)) => Name(self.layout.names[host].clone()),
            None => name.clone(),
        };
        let renamed = names.0.iter().map(host_name);
        Ok(Many(
            renamed.filter(|name| seen.insert(name.0.clone())).collect(),
        ))
    }

    /// For `down` and `up`, unless they name a link's ends or a router.
    pub(super) fn change_carriers(
        &self,
        path: &str,
        groups: &[Names],
        is_up: bool,
    ) -> Result<Option<Vec<Action>>, Fault> {
        let names = Many(groups.iter().flat_map(|group| group.0.clone()).collect());
        let is_dotted = |name: &Name| self.nodes.host_and_interface(&name.0).is_some();
        let is_router = |name: &Name| self.nodes.find(&name.0) >= Some(self.layout.hosts);
        let are_interfaces = match groups {
            [alone] => !alone.0.iter().any(is_router),
            _ => names.0.iter().all(is_dotted),
        };
        if !are_interfaces {
            return Ok(None);
        }

        let interfaces = self.interfaces(path, &names)?.into_iter();
        Ok(Some(
            interfaces
                .map(|interface| Action::Carrier { interface, is_up })
                .collect(),
        ))
    }

    pub(super) fn readdress(&mut self, path: &str, names: &Names) -> Result<Vec<Action>, Fault> {
        let mut actions = Vec::new();
        for name in &names.0 {
            for owner in self.owners(path, name)? {
                // Without translation it has no address. It is no error, since a sweep of `type` may include `none`.
                if matches!(owner, Owner::Nat(id) if !self.layout.nats[id].translates()) {
                    continue;
                }

                let number = self.new_addresses.next().ok_or_else(|| {
                    let most = NEW_ADDRESSES.len();
                    Fault::new(
                        path,
                        format!("a trial gives out at most {most} new addresses"),
                    )
                })?;
                actions.push(Action::Readdress { owner, number });
            }
        }
        Ok(actions)
    }
}

fn check_name(path: &str, name: &str) -> Result<(), Fault> {
    let is_fit = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    if RESERVED_NAMES.contains(&name) {
        Fault::at(
            path,
            format!("`{name}` cannot be an interface's name; choose another"),
        )
    } else if !(1..=MAX_NAME).contains(&name.len()) || !name.chars().all(is_fit) {
        let message =
            format!("an interface's name has 1 to {MAX_NAME} letters, digits, `-` and `_`");
        Fault::at(path, message)
    } else {
        Ok(())
    }
}
