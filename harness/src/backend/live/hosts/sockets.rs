//! What a host's kernel says of its sockets and its interface.

use std::fs;
use std::io::ErrorKind;

use anyhow::Result;
use netlink_packet_core::{NLM_F_ACK, NLM_F_DUMP, NetlinkPayload};
use netlink_packet_sock_diag::inet::nlas::Nla;
use netlink_packet_sock_diag::inet::{
    ExtensionFlags, InetRequest, InetResponse, SocketId, StateFlags,
};
use netlink_packet_sock_diag::{SOCK_DESTROY, SOCK_DIAG_BY_FAMILY, SockDiagMessage};
use netlink_sys::Socket;
use procfs::net::{InterfaceDeviceStatus, TcpNetEntries, TcpState, UdpNetEntries};
use procfs::{FromRead, FromReadSI};

use super::diag::Diag;
use super::{Hosts, Interface, netlink};
use crate::network::Host;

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
    /// One of the host's tables under `/proc/net`. A kernel without IPv6 lacks those that end in 6.
    fn table(&self, host: Host, name: &str) -> Result<Option<Vec<u8>>> {
        self.on(host, || {
            match fs::read(format!("/proc/thread-self/net/{name}")) {
                Err(error) if error.kind() == ErrorKind::NotFound && name.ends_with('6') => {
                    Ok(None)
                }
                read => Ok(Some(read?)),
            }
        })
    }

    /// A table of sockets, and its twin for IPv6.
    fn socket_tables<T: FromReadSI>(&self, host: Host, name: &str) -> Result<Vec<T>> {
        let tables = [
            self.table(host, name)?,
            self.table(host, &format!("{name}6"))?,
        ];
        let parse = |table: Vec<u8>| Ok(T::from_read(&table[..], procfs::current_system_info())?);
        tables.into_iter().flatten().map(parse).collect()
    }

    pub fn has_bound_udp(&self, host: Host, port: u16) -> Result<bool> {
        let tables = self.socket_tables::<UdpNetEntries>(host, "udp")?;
        let mut sockets = tables.iter().flat_map(|table| &table.0);
        Ok(sockets.any(|socket| socket.local_address.port() == port))
    }

    pub fn listens_on_tcp(&self, host: Host, port: u16) -> Result<bool> {
        let tables = self.socket_tables::<TcpNetEntries>(host, "tcp")?;
        let mut sockets = tables.iter().flat_map(|table| &table.0);
        Ok(sockets.any(|it| it.local_address.port() == port && it.state == TcpState::Listen))
    }

    /// Packets that the kernel dropped between a host and the hub.
    pub fn dropped_sending(&self, host: Host) -> Result<u64> {
        let table = self.table(host, "dev")?.unwrap_or_default();
        let devices = InterfaceDeviceStatus::from_read(&table[..])?.0;

        let drops_of = |it: &Interface| Some(devices.get(&it.name)?.sent_drop);
        Ok(self.namespaces[host]
            .interfaces
            .iter()
            .filter_map(drops_of)
            .sum())
    }

    /// The procfs crate would refuse these tables on a kernel that has dropped any counter that it knows.
    pub fn counters(&self, host: Host) -> Result<Counters> {
        let text = |name| -> Result<String> {
            Ok(String::from_utf8(
                self.table(host, name)?.unwrap_or_default(),
            )?)
        };
        let v4 = text("snmp")?;
        let v6 = text("snmp6")?;

        let tcp = |name| v4_counter(&v4, "Tcp:", name).unwrap_or(0);
        let udp = |name| {
            let of_v6 = v6_counter(&v6, &format!("Udp6{name}"));
            v4_counter(&v4, "Udp:", name).unwrap_or(0) + of_v6.unwrap_or(0)
        };
        Ok(Counters {
            // TCP counts both families together.
            tcp_connections: tcp("ActiveOpens") + tcp("PassiveOpens"),
            tcp_established: tcp("CurrEstab"),
            udp_reads: udp("InDatagrams"),
            udp_drops: udp("RcvbufErrors"),
        })
    }

    /// A socket for sock_diag(7), unless the kernel lacks it.
    fn diagnostics(&self, host: Host) -> Result<Option<Socket>> {
        self.on(host, || Ok(Socket::new(libc::NETLINK_SOCK_DIAG).ok()))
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
            let request = request(header.family, StateFlags::all(), header.socket_id);
            send(&socket, SOCK_DESTROY, request, NLM_F_ACK)?;
            // It may have gone by itself meanwhile.
            netlink::receive::<Diag>(&socket)?;
        }
        Ok(())
    }
}

/// Each protocol has a line of names and then a line of values.
fn v4_counter(table: &str, protocol: &str, name: &str) -> Option<u64> {
    let mut lines = table.lines().filter(|line| line.starts_with(protocol));
    let column = lines.next()?.split(' ').position(|it| it == name)?;
    lines.next()?.split(' ').nth(column)?.parse().ok()
}

/// Each line has a name and its value.
fn v6_counter(table: &str, name: &str) -> Option<u64> {
    let value_in = |line: &str| line.strip_prefix(name)?.trim().parse().ok();
    table.lines().find_map(value_in)
}

fn request(family: u8, states: StateFlags, socket_id: SocketId) -> SockDiagMessage {
    SockDiagMessage::InetRequest(InetRequest {
        family,
        protocol: libc::IPPROTO_TCP as u8,
        extensions: ExtensionFlags::INFO | ExtensionFlags::CONG,
        states,
        socket_id,
    })
}

fn send(socket: &Socket, message_type: u16, message: SockDiagMessage, flags: u16) -> Result<()> {
    let mut bytes = Vec::new();
    netlink::encode(
        Diag {
            message_type,
            message,
        },
        flags,
        &mut bytes,
    )?;
    socket.send(&bytes, 0)?;
    Ok(())
}

/// The TCP sockets of both families that are in these states.
fn dump(socket: &Socket, states: StateFlags) -> Result<Vec<InetResponse>> {
    let mut found = Vec::new();
    for (family, any) in [
        (libc::AF_INET, SocketId::new_v4()),
        (libc::AF_INET6, SocketId::new_v6()),
    ] {
        let request = request(family as u8, states.clone(), any);
        send(socket, SOCK_DIAG_BY_FAMILY, request, NLM_F_DUMP)?;

        'dump: loop {
            for payload in netlink::receive(socket)? {
                match payload {
                    NetlinkPayload::InnerMessage(Diag {
                        message: SockDiagMessage::InetResponse(response),
                        ..
                    }) => found.push(*response),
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
