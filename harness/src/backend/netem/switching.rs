//! The filters that take a frame from its sender through the links of its path.
//!
//! A host's frame first gets its receiver's MAC address, and is switched by that from then on. A router writes its
//! neighbour's itself.

use std::collections::BTreeMap;

use super::stages::Row;
use super::tc::Script;
use super::timeline::{LinkKey, Moment, Start};
use crate::address::{self, GATEWAY_MAC};
use crate::backend::live::hub_interface_name;
use crate::network::{Host, Layout, Node, Place};

/// Interfaces that only count what is sent into them.
pub const PARTITIONED: &str = "partitioned";
pub const UNLINKED: &str = "unlinked";

/// The chains of filters on a host's port, after the first.
const TO_ONE: u32 = 1;
const TO_ALL: u32 = 2;
const ANY_GROUP_MAC: &str = "01:00:00:00:00:00/01:00:00:00:00:00";

pub struct Switching<'a> {
    pub layout: &'a Layout,
    pub rows: &'a BTreeMap<LinkKey, Row>,
}

fn redirect(device: &str) -> String {
    format!("action mirred egress redirect dev {device}")
}

/// The part of a command that names a filter. Its handle lets a later one take its place.
fn filter(device: &str, chain: u32, priority: usize, protocol: &str, handle: usize) -> String {
    format!(
        "filter replace dev {device} ingress chain {chain} prio {priority} protocol {protocol} handle {handle} flower"
    )
}

fn listen(device: &str, script: &mut Script) {
    script.set(format!("qdisc add dev {device} ingress"), String::new());
}

impl Switching<'_> {
    fn mac(&self, node: Node) -> String {
        address::show_mac(address::mac(address::of_node(node, self.layout.hosts)))
    }

    fn readdress(&self, node: Node) -> String {
        format!("action skbmod set dmac {} pipe", self.mac(node))
    }

    fn entrance(&self, link: LinkKey) -> String {
        self.rows[&link].entrance(0)
    }

    /// What never changes.
    pub fn write_fixed(&self, script: &mut Script) {
        for node in 0..self.layout.names.len() {
            listen(&hub_interface_name(node), script);
        }
        for host in 0..self.layout.hosts {
            self.write_addressing(host, script);
        }
        for wire in self
            .layout
            .wires()
            .filter(|it| self.layout.is_router(it.from))
        {
            let into = redirect(&self.entrance(LinkKey::Shared(wire.id)));
            script.set(
                filter(&hub_interface_name(wire.from), 0, 1, "all", 1 + wire.to),
                format!("dst_mac {} {into}", self.mac(wire.to)),
            );
        }

        let downlinks: BTreeMap<_, _> = (0..)
            .zip(&self.layout.shared)
            .filter_map(|(id, shared)| match shared.place {
                Place::Downlink(host) => Some((host, LinkKey::Shared(id))),
                _ => None,
            })
            .collect();
        for (&link, row) in self.rows {
            for stage in 0..row.stages().len() {
                listen(&row.exit(stage), script);
            }
            for stage in 1..row.stages().len() {
                script.set(
                    filter(&row.exit(stage - 1), 0, 1, "all", 1),
                    redirect(&row.entrance(stage)),
                );
            }
            if let Some(onwards) = self.after(link, &downlinks) {
                script.set(filter(&row.last_exit(), 0, 1, "all", 1), onwards);
            }
        }
    }

    /// Where a link's packets go, unless that depends on their pair.
    fn after(&self, link: LinkKey, downlinks: &BTreeMap<Host, LinkKey>) -> Option<String> {
        let to = match link {
            LinkKey::Own { to, .. } => to,
            LinkKey::Shared(id) => match self.layout.shared[id as usize].place {
                Place::Wire { to, .. } => to,
                Place::Downlink(host) => return Some(redirect(&hub_interface_name(host))),
                Place::Uplink(_) | Place::Radio(_) | Place::Bottleneck { .. } => return None,
            },
        };

        let port = hub_interface_name(to);
        Some(match downlinks.get(&to) {
            Some(&downlink) => redirect(&self.entrance(downlink)),
            None if self.layout.is_router(to) => {
                format!("{} {}", self.readdress(to), redirect(&port))
            }
            None => redirect(&port),
        })
    }

    /// The first chain on a host's port, which finds whom a frame is for.
    fn write_addressing(&self, host: Host, script: &mut Script) {
        let port = hub_interface_name(host);
        let mut add = |priority, protocol, handle, rule: String| {
            script.set(filter(&port, 0, priority, protocol, handle), rule);
        };

        // IGMP and MLD reports stay off the links, as they do on `pipe`.
        add(1, "ip", 1, "ip_proto 0x02 action drop".into());
        add(2, "ipv6", 1, "dst_ip ff02::16 action drop".into());

        let gateway = address::show_mac(GATEWAY_MAC);
        for node in (0..self.layout.names.len()).filter(|&node| node != host) {
            let number = address::of_node(node, self.layout.hosts);
            let action = format!("{} action goto chain {TO_ONE}", self.readdress(node));
            add(
                3,
                "ip",
                1 + node,
                format!("dst_mac {gateway} dst_ip {} {action}", address::v4(number)),
            );
            add(
                4,
                "ipv6",
                1 + node,
                format!("dst_mac {gateway} dst_ip {} {action}", address::v6(number)),
            );
        }

        add(
            5,
            "ip",
            1,
            format!("dst_ip 224.0.0.0/3 action goto chain {TO_ALL}"),
        );
        add(
            6,
            "all",
            1,
            format!("dst_mac {ANY_GROUP_MAC} action goto chain {TO_ALL}"),
        );
        add(7, "all", 1, format!("action goto chain {TO_ONE}"));
        script.set(filter(&port, TO_ONE, 2, "all", 1), redirect(UNLINKED));
    }

    /// What may change with events.
    pub fn write(&self, moment: &Moment, script: &mut Script) {
        for (&(from, to), start) in &moment.starts {
            self.write_first_link(from, to, start, script);

            let handle = 1 + from * self.layout.names.len() + to;
            let pair = format!("src_mac {} dst_mac {}", self.mac(from), self.mac(to));
            for links in start.links.windows(2) {
                script.set(
                    filter(&self.rows[&links[0]].last_exit(), 0, 1, "all", handle),
                    format!("{pair} {}", redirect(&self.entrance(links[1]))),
                );
            }
        }
    }

    fn write_first_link(&self, from: Host, to: Node, start: &Start, script: &mut Script) {
        let port = hub_interface_name(from);
        let first = match start.links.first() {
            None => UNLINKED.into(),
            Some(_) if start.is_partitioned => PARTITIONED.into(),
            Some(&link) => self.entrance(link),
        };

        script.set(
            filter(&port, TO_ONE, 1, "all", 1 + to),
            format!("dst_mac {} {}", self.mac(to), redirect(&first)),
        );
        if start.has_own_link {
            script.set(
                filter(&port, TO_ALL, 1 + to, "all", 1),
                format!(
                    "{} action mirred egress mirror dev {first} continue",
                    self.readdress(to)
                ),
            );
        }
    }
}
