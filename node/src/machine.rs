use std::io;
use std::net::SocketAddr;

use crate::Time;

/// A datagram to send.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transmit {
    /// Where to.
    pub to: SocketAddr,
    /// The UDP payload.
    pub datagram: Vec<u8>,
}

/// A protocol without I/O: it takes datagrams and the time, and yields datagrams and its next deadline.
pub trait Machine {
    /// Takes a datagram that has arrived.
    fn handle_datagram(&mut self, now: Time, from: SocketAddr, datagram: &[u8]);
    /// Does what is due. Calling it early is harmless.
    fn handle_timeout(&mut self, now: Time);
    /// The next datagram to send.
    fn poll_transmit(&mut self) -> Option<Transmit>;
    /// When [`Machine::handle_timeout`] is next needed.
    fn next_deadline(&self) -> Option<Time>;
    /// Takes note that the system would not send a datagram.
    #[allow(unused_variables)]
    fn handle_send_error(&mut self, to: SocketAddr, error: &io::Error) {}
}
