//! What became of the packets, by the kernel's counters.

use std::collections::BTreeMap;
use std::fs::File;
use std::time::Duration;

use anyhow::{Context, Result};
use procfs::FromRead;
use procfs::net::InterfaceDeviceStatus;
use serde::Deserialize;

use super::stages::{QUEUE_HANDLE, ROOT_HANDLE, Row, Stage};
use super::switching::{PARTITIONED, UNLINKED};
use super::tc;
use super::timeline::LinkKey;
use crate::backend::live::hub_interface_name;
use crate::network::{Cause, Layout, Ledger, LinkFigures, LinkRow, Place, Usage};

const ETHERNET_HEADER: u64 = 14;

/// As `tc -s -j qdisc show` prints it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Qdisc {
    kind: String,
    dev: String,
    handle: String,
    drops: u64,
    qlen: u64,
    /// Of the drops, those for lack of room. PIE has its own word.
    #[serde(alias = "overlimit")]
    drop_overlimit: u64,
    ecn_mark: u64,
}

impl Qdisc {
    fn book(&self, usage: &mut Usage) {
        let mut dropped = |cause, packets| {
            if packets > 0 {
                *usage.dropped.entry(cause).or_default() += packets;
            }
        };

        let by_choice = self.drops.saturating_sub(self.drop_overlimit);
        match self.kind.as_str() {
            "netem" => dropped(Cause::Loss, self.drops),
            "codel" | "fq_codel" => dropped(Cause::Codel, by_choice),
            "pie" => dropped(Cause::Pie, by_choice),
            _ => dropped(Cause::QueueFull, self.drops),
        }
        dropped(Cause::QueueFull, self.drop_overlimit);
        usage.marked += self.ecn_mark;
    }
}

/// The kernel does not count what was offered, so that is the sum of the rest. This thread must be in the hub.
pub fn read(
    layout: &Layout,
    rows: &BTreeMap<LinkKey, Row>,
    length: Duration,
) -> Result<(Ledger, Vec<LinkRow>)> {
    let qdiscs: Vec<Qdisc> = serde_json::from_str(&tc::run(&["-s", "-j", "qdisc", "show"], "")?)
        .context("cannot read tc's statistics")?;
    let qdiscs: BTreeMap<_, _> = qdiscs
        .iter()
        .map(|it| ((it.dev.clone(), it.handle.as_str()), it))
        .collect();
    let interfaces = InterfaceDeviceStatus::from_read(File::open("/proc/thread-self/net/dev")?)?.0;
    let sent = |name: &str| interfaces.get(name).map_or(0, |it| it.sent_packets);

    let mut ledger = Ledger::default();
    let mut links = Vec::new();
    for (link, row) in rows {
        let mut usage = Usage::default();
        for (place, &stage) in row.stages().iter().enumerate() {
            let find = |handle| qdiscs.get(&(row.entrance(place), handle));
            ledger.in_flight += find(ROOT_HANDLE).map_or(0, |root| root.qlen);

            let dropping = if stage == Stage::Queue {
                QUEUE_HANDLE
            } else {
                ROOT_HANDLE
            };
            if let Some(qdisc) = find(dropping) {
                qdisc.book(&mut usage);
            }
        }
        if let Some(exit) = interfaces.get(&row.last_exit()) {
            usage.packets = exit.recv_packets;
            usage.bytes = exit
                .recv_bytes
                .saturating_sub(exit.recv_packets * ETHERNET_HEADER);
        }

        ledger.marked += usage.marked;
        for (&cause, &packets) in &usage.dropped {
            ledger.drop(cause, packets);
        }
        if usage.packets > 0 || !usage.dropped.is_empty() {
            links.push(LinkRow {
                name: name_of(*link, layout),
                is_bottleneck: usage.marked > 0
                    || usage.dropped.keys().any(|it| it.is_congestion()),
                figures: LinkFigures::of(usage, length),
            });
        }
    }

    ledger.drop(Cause::Partition, sent(PARTITIONED));
    ledger.drop(Cause::NoLink, sent(UNLINKED));
    ledger.delivered = (0..layout.hosts)
        .map(|host| sent(&hub_interface_name(host)))
        .sum();
    ledger.offered = ledger.delivered + ledger.all_dropped() + ledger.in_flight;
    Ok((ledger, links))
}

fn name_of(link: LinkKey, layout: &Layout) -> String {
    match link {
        LinkKey::Shared(id) => layout.shared[id as usize].place.describe(layout),
        LinkKey::Own { from, to } => Place::Wire { from, to }.describe(layout),
    }
}
