//! What a host's kernel says of its sockets and its interface.

use std::fs;

use anyhow::Result;
use netlink_packet_core::{NLM_F_ACK, NLM_F_DUMP, NetlinkPayload};
use netlink_packet_sock_diag::inet::nlas::Nla;
use netlink_packet_sock_diag::inet::{
    ExtensionFlags, InetRequest, InetResponse, SocketId, StateFlags,
};
use netlink_packet_sock_diag::{SOCK_DESTROY, SockDiagMessage};
use netlink_sys::Socket;

use super::{Hosts, Interface, netlink};
use crate::network::Host;

/// `TCP_LISTEN`, as `/proc/net/tcp` writes it.
const LISTENING: &str = "0A";
/// Among an interface's columns in `/proc/net/dev`.
const SENT_DROPS_COLUMN: usize = 11;
/// Where `tcpi_bytes_acked` lies in `struct tcp_info`, which only ever grows at its end.
const BYTES_ACKED_OFFSET: usize = 120;

/// Where a netlink header has its message's type.
const MESSAGE_TYPE: std::ops::Range<usize> = 4..6;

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
        let drops_of = |interface: &Interface| {
            let mut rows = table.lines().filter_map(|line| line.trim().split_once(':'));
            let (_, row) = rows.find(|(name, _)| *name == interface.name)?;
            row.split_whitespace()
                .nth(SENT_DROPS_COLUMN)?
                .parse::<u64>()
                .ok()
        };
        Ok(self.namespaces[host]
            .interfaces
            .iter()
            .filter_map(drops_of)
            .sum())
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

    /// A socket for sock_diag(7), unless the kernel lacks it.
    fn diagnostics(&self, host: Host) -> Result<Option<Socket>> {
        self.on(host, || {
            Ok(Socket::new(netlink_sys::protocols::NETLINK_SOCK_DIAG).ok())
        })
    }

    /// The host's open TCP connections to other hosts.
    pub fn tcp_connections(&self, host: Host) -> Result<Vec<Connection>> {
        let Some(socket) = self.diagnostics(host)? else {
            return Ok(Vec::new());
        };
        let open = dump(&socket, StateFlags::ESTABLISHED)?;
        Ok(open.iter().filter_map(connection_of).collect())
    }

    /// Makes a host forget its TCP connections, as a crash would. Otherwise those of dead processes would go on
    /// sending once the host is back. It needs a kernel with `CONFIG_INET_DIAG_DESTROY`.
    pub fn forget_connections(&self, host: Host) -> Result<()> {
        let Some(socket) = self.diagnostics(host)? else {
            return Ok(());
        };

        for found in dump(&socket, StateFlags::all() - StateFlags::LISTEN)? {
            let header = found.header;
            let mut bytes = request(
                header.family,
                StateFlags::all(),
                header.socket_id,
                NLM_F_ACK,
            );
            bytes[MESSAGE_TYPE].copy_from_slice(&SOCK_DESTROY.to_ne_bytes());
            socket.send(&bytes, 0)?;
            // It may have gone by itself meanwhile.
            netlink::receive::<SockDiagMessage>(&socket)?;
        }
        Ok(())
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

fn request(family: u8, states: StateFlags, socket_id: SocketId, flags: u16) -> Vec<u8> {
    let request = SockDiagMessage::InetRequest(InetRequest {
        family,
        protocol: libc::IPPROTO_TCP as u8,
        extensions: ExtensionFlags::INFO | ExtensionFlags::CONG,
        states,
        socket_id,
    });
    let mut bytes = Vec::new();
    netlink::encode(request, flags, &mut bytes);
    bytes
}

/// The TCP sockets of both families that are in these states.
fn dump(socket: &Socket, states: StateFlags) -> Result<Vec<InetResponse>> {
    let mut found = Vec::new();
    for (family, any) in [
        (libc::AF_INET, SocketId::new_v4()),
        (libc::AF_INET6, SocketId::new_v6()),
    ] {
        socket.send(&request(family as u8, states.clone(), any, NLM_F_DUMP), 0)?;

        'dump: loop {
            for payload in netlink::receive(socket)? {
                match payload {
                    NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(response)) => {
                        found.push(*response)
                    }
                    _ => break 'dump,
                }
            }
        }
    }
    Ok(found)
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
