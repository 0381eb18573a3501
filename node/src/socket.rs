//! A UDP socket as an [`Endpoint`](crate::Endpoint) wants it, for those who drive one themselves.

use std::io;
use std::net::{SocketAddr, UdpSocket};

use socket2::{Domain, Socket, Type};

use crate::Entry;

/// A socket that does not block and may broadcast. On `[::]` it takes IPv4 too, whatever the system's default.
pub fn bind(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_broadcast(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    Ok(socket.into())
}

/// The address that a socket at `listen` sends from towards the members in `entry`, for
/// [`Config::local_addresses`](crate::Config::local_addresses). Nothing is sent to find it.
pub fn own_address(listen: SocketAddr, entry: &Entry) -> Option<SocketAddr> {
    let unused = bind((listen.ip(), 0).into()).ok()?;
    unused.connect(entry.contacts().first()?).ok()?;
    Some((unused.local_addr().ok()?.ip().to_canonical(), listen.port()).into())
}

/// Every address of `contact`'s family, with a port that the system picks.
pub fn any_beside(contact: SocketAddr) -> SocketAddr {
    match contact {
        SocketAddr::V4(_) => ([0; 4], 0).into(),
        SocketAddr::V6(_) => ([0; 16], 0).into(),
    }
}
