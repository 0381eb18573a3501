//! The datagrams that wait for the socket, and the forms that an address takes there.
//!
//! A socket on `[::]` shows an IPv4 peer as `::ffff:a.b.c.d`, which an IPv4 socket cannot send to. So addresses are kept
//! and passed on in their plain form, and get the other only on their way to such a socket.

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::net::{IpAddr, SocketAddr};

use crate::{Event, Transmit};

/// A punch tries many ports of one host, so a failure is reported once for each host and kind of error.
const MOST_REPORTED: usize = 1024;

#[derive(Default)]
pub struct SocketEnd {
    transmits: VecDeque<Transmit>,
    is_dual_stack: bool,
    reported: BTreeSet<(IpAddr, io::ErrorKind)>,
}

impl SocketEnd {
    /// The plain form of an address as the socket gave it.
    pub fn plain(&mut self, address: SocketAddr) -> SocketAddr {
        let SocketAddr::V6(mut v6) = address else {
            return address;
        };
        if let Some(v4) = v6.ip().to_ipv4_mapped() {
            self.is_dual_stack = true;
            return (v4, v6.port()).into();
        }
        v6.set_flowinfo(0);
        v6.into()
    }

    pub fn push(&mut self, to: SocketAddr, datagram: Vec<u8>) {
        let to = match to {
            SocketAddr::V4(v4) if self.is_dual_stack => {
                (v4.ip().to_ipv6_mapped(), v4.port()).into()
            }
            _ => to,
        };
        self.transmits.push_back(Transmit { to, datagram });
    }

    pub fn pop(&mut self) -> Option<Transmit> {
        self.transmits.pop_front()
    }

    /// The event for a failure to send, unless the like has been reported.
    pub fn on_send_error(&mut self, to: SocketAddr, error: &io::Error) -> Option<Event> {
        if self.reported.len() == MOST_REPORTED {
            self.reported.clear();
        }
        let to = self.plain(to);
        let is_new = self.reported.insert((to.ip(), error.kind()));
        is_new.then(|| Event::SendFailed(to, error.to_string()))
    }
}
