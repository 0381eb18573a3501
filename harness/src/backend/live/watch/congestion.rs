//! Which congestion control carried a trial's TCP. Programs may choose their own, so the sockets are asked.

use std::collections::{BTreeMap, BTreeSet};

use crate::backend::live::hosts::Connection;

use crate::network::Host;
use crate::trial::Trial;

/// A connection this many times smaller than the largest is taken for control traffic, as iperf3 has.
const NEGLIGIBLE: u64 = 1000;

#[derive(Default)]
pub struct Algorithms {
    hosts_with_tcp: BTreeSet<Host>,
    /// The most that one connection has sent, by its host and algorithm.
    most_bytes: BTreeMap<(Host, String), u64>,
}

impl Algorithms {
    pub fn note_use(&mut self, host: Host) {
        self.hosts_with_tcp.insert(host);
    }

    pub fn note_connections(&mut self, host: Host, connections: Vec<Connection>) {
        for connection in connections {
            let key = (host, connection.congestion_control);
            let most = self.most_bytes.entry(key).or_default();
            *most = connection.bytes_acked.max(*most);
        }
    }

    /// The hosts that sent with each algorithm.
    pub fn finish(self, trial: &Trial) -> BTreeMap<String, Vec<String>> {
        let largest = self.most_bytes.values().copied().max().unwrap_or(0);
        let mut used: Vec<_> = self
            .most_bytes
            .into_iter()
            .filter(|&(_, bytes)| bytes >= largest / NEGLIGIBLE)
            .map(|(host_and_algorithm, _)| host_and_algorithm)
            .collect();

        // Connections too brief to be seen are taken to have had their host's.
        if used.is_empty() {
            for host in self.hosts_with_tcp {
                used.push((host, trial.tcp[host].algorithm().to_owned()));
            }
        }

        let mut by_algorithm = BTreeMap::<_, Vec<_>>::new();
        for (host, algorithm) in used {
            let hosts = by_algorithm.entry(algorithm).or_default();
            hosts.push(trial.hosts[host].clone());
        }
        by_algorithm
    }
}
