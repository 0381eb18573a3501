//! An overlay's figures for `p2p`. There nothing stands in the programs' way, so only the network can count their packets.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use laglab_node::{Tally, Time};
use serde::{Deserialize, Serialize};

use super::Bounds;
use crate::deliveries::{Counting, Deliveries};
use crate::network::{Host, Packet, UDP_OVER_IPV4};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BareWatch {
    pub hosts: Vec<Host>,
    pub counting: Counting,
    /// Those of built-in traffic, which no overlay carries.
    pub ports_left_out: Vec<u16>,
    /// While a host's processes are down, nothing is taken to be meant for it.
    pub absences: Vec<Absence>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Absence {
    pub host: Host,
    pub span: Range<Duration>,
}

#[derive(Default)]
pub struct BareCounts {
    /// By sender and receiver.
    pub pairs: BTreeMap<(Host, Host), Deliveries>,
    /// Each host's packets, less the bytes that IP and UDP would take of each.
    pub sent: BTreeMap<Host, Tally>,
}

impl BareCounts {
    /// Counts a packet once its fate is known, since only then is its receiver behind a NAT.
    pub(in crate::network) fn settle<P>(
        &mut self,
        watch: &BareWatch,
        bounds: Bounds,
        packet: &Packet<P>,
        arrived_at: Option<Time>,
    ) {
        let (from, to) = (packet.sender(), packet.receiver());
        let flow = packet.datagram.header.flow;
        let is_counted = from != to
            && packet.is_original()
            && [from, to].iter().all(|host| watch.hosts.contains(host))
            && ![flow.source_port, flow.destination_port]
                .iter()
                .any(|port| watch.ports_left_out.contains(port));
        let Some(sent_at) = bounds.since_zero(packet.entered).filter(|_| is_counted) else {
            return;
        };

        let size = packet.datagram.size;
        *self.sent.entry(from).or_default() += Tally {
            packets: size.packets.into(),
            bytes: size
                .bytes
                .saturating_sub(size.packets * UDP_OVER_IPV4)
                .into(),
        };
        if watch
            .absences
            .iter()
            .any(|it| it.host == to && it.span.contains(&sent_at))
        {
            return;
        }

        let deliveries = self.pairs.entry((from, to)).or_default();
        deliveries.send(watch.counting, sent_at, size.packets);
        if let Some(now) = arrived_at {
            deliveries.deliver(watch.counting, sent_at, now - packet.entered, size.packets);
        }
    }
}
