//! What a host's kernel says of its sockets and its interface.

use std::fs;

use anyhow::Result;
use netlink_packet_core::{NLM_F_DUMP, NetlinkPayload};
use netlink_packet_sock_diag::SockDiagMessage;
use netlink_packet_sock_diag::inet::nlas::Nla;
use netlink_packet_sock_diag::inet::{
    ExtensionFlags, InetRequest, InetResponse, SocketId, StateFlags,
};
use netlink_sys::Socket;

use super::{Hosts, netlink};
use crate::network::Host;

/// `TCP_LISTEN`, as `/proc/net/tcp` writes it.
const LISTENING: &str = "0A";
/// Among an interface's columns in `/proc/net/dev`.
const SENT_DROPS_COLUMN: usize = 11;
/// Where `tcpi_bytes_acked` lies in `struct tcp_info`, which only ever grows at its end.
const BYTES_ACKED_OFFSET: usize = 120;

/// Since the host was made.
#[derive(Clone, Copy, Default)]
pub struct Counters {
    pub tcp_connections: u64,
    /// Of those, the ones still open.
    pub tcp_established: u64,
    /// Datagrams that programs have read.
    pub udp_reads: u64,
    /// Datagrams that found their socket full.
    pub udp_drops: u64,
}

pub struct Connection {
    pub congestion_control: String,
    pub bytes_acked: u64,
}

impl Hosts {
    /// One of the host's tables under `/proc/net`.
    fn table(&self, host: Host, name: &str) -> Result<String> {
        self.on(host, || {
            Ok(fs::read_to_string(format!("/proc/thread-self/net/{name}"))?)
        })
    }

    /// A table and its twin for IPv6, which a kernel may lack.
    fn both_tables(&self, host: Host, name: &str) -> Result<String> {
        let twin = self.table(host, &format!("{name}6")).unwrap_or_default();
        Ok(self.table(host, name)? + &twin)
    }

    pub fn has_bound_udp(&self, host: Host, port: u16) -> Result<bool> {
        let table = self.both_tables(host, "udp")?;
        Ok(states_at(&table, port).next().is_some())
    }

    pub fn listens_on_tcp(&self, host: Host, port: u16) -> Result<bool> {
        let table = self.both_tables(host, "tcp")?;
        Ok(states_at(&table, port).any(|state| state == LISTENING))
    }

    /// Packets that the kernel dropped between a host and the hub.
    pub fn dropped_sending(&self, host: Host) -> Result<u64> {
        let table = self.table(host, "dev")?;
        let row = table
            .lines()
            .find_map(|line| line.trim().strip_prefix("eth0:"));
        let drops = row.and_then(|row| row.split_whitespace().nth(SENT_DROPS_COLUMN));
        Ok(drops.and_then(|drops| drops.parse().ok()).unwrap_or(0))
    }

    pub fn counters(&self, host: Host) -> Result<Counters> {
        let table = self.both_tables(host, "snmp")?;
        let v4 = |protocol, name| snmp_counter(&table, protocol, name).unwrap_or(0);
        let udp = |name| {
            let prefix = format!("Udp6{name} ");
            let v6 = table
                .lines()
                .find_map(|line| line.strip_prefix(&prefix)?.trim().parse().ok());
            v4("Udp:", name) + v6.unwrap_or(0)
        };

        Ok(Counters {
            // TCP counts both families together.
            tcp_connections: v4("Tcp:", "ActiveOpens") + v4("Tcp:", "PassiveOpens"),
            tcp_established: v4("Tcp:", "CurrEstab"),
            udp_reads: udp("InDatagrams"),
            udp_drops: udp("RcvbufErrors"),
        })
    }

    /// The host's open TCP connections to other hosts, from sock_diag(7). A kernel without it gives none.
    pub fn tcp_connections(&self, host: Host) -> Result<Vec<Connection>> {
        let socket = self.on(host, || {
            Ok(Socket::new(netlink_sys::protocols::NETLINK_SOCK_DIAG).ok())
        })?;
        let Some(socket) = socket else {
            return Ok(Vec::new());
        };

        let mut connections = dump(&socket, libc::AF_INET, SocketId::new_v4())?;
        connections.extend(dump(&socket, libc::AF_INET6, SocketId::new_v6())?);
        Ok(connections)
    }
}

/// The state of each socket in a table that has this local port.
fn states_at(table: &str, port: u16) -> impl Iterator<Item = &str> {
    let suffix = format!(":{port:04X}");
    table.lines().filter_map(move |line| {
        let mut columns = line.split_whitespace();
        let local = columns.nth(1)?;
        let state = columns.nth(1)?;
        local.ends_with(&suffix).then_some(state)
    })
}

/// Each protocol has a line of names and then a line of values.
fn snmp_counter(table: &str, protocol: &str, name: &str) -> Option<u64> {
    let mut lines = table.lines().filter(|line| line.starts_with(protocol));
    let column = lines.next()?.split(' ').position(|it| it == name)?;
    lines.next()?.split(' ').nth(column)?.parse().ok()
}

fn dump(socket: &Socket, family: i32, any: SocketId) -> Result<Vec<Connection>> {
    let request = SockDiagMessage::InetRequest(InetRequest {
        family: family as u8,
        protocol: libc::IPPROTO_TCP as u8,
        extensions: ExtensionFlags::INFO | ExtensionFlags::CONG,
        states: StateFlags::ESTABLISHED,
        socket_id: any,
    });
    let mut bytes = Vec::new();
    netlink::encode(request, NLM_F_DUMP, &mut bytes);
    socket.send(&bytes, 0)?;

    let mut connections = Vec::new();
    loop {
        for payload in netlink::receive(socket)? {
            match payload {
                NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(response)) => {
                    connections.extend(connection_of(&response));
                }
                _ => return Ok(connections),
            }
        }
    }
}

fn connection_of(response: &InetResponse) -> Option<Connection> {
    let ends = &response.header.socket_id;
    let peer = ends.destination_address;
    if peer.to_canonical().is_loopback() || peer == ends.source_address {
        return None;
    }

    let congestion_control = response.nlas.iter().find_map(|nla| match nla {
        Nla::Congestion(name) => Some(name.clone()),
        _ => None,
    })?;
    let bytes_acked = response.nlas.iter().find_map(|nla| match nla {
        Nla::TcpInfo(info) => info.get(BYTES_ACKED_OFFSET..)?.first_chunk().copied(),
        _ => None,
    })?;
    Some(Connection {
        congestion_control,
        bytes_acked: u64::from_ne_bytes(bytes_acked),
    })
}
