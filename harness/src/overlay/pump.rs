//! Moves packets between the device and the socket, on one thread.

use std::io::ErrorKind;
use std::net::UdpSocket;
use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Context, Result};
use laglab_node::{Endpoint, Event, Machine, Time, Transmit};
use nix::poll::{PollFd, PollFlags};

use super::device::Device;
use super::lan::{Directory, Lan, Passage};
use super::socket::BatchSocket;
use crate::sys;

pub struct Pump {
    lan: Lan,
    device: Device,
    socket: BatchSocket,
    transmits: Vec<Transmit>,
    /// Datagrams for which the host had no route, and those that the kernel refused for any other reason.
    pub unrouted: u64,
    pub refused: u64,
}

pub struct Stepped {
    /// When it woke.
    pub now: Time,
    /// The endpoint's deadline, if that had come.
    pub met_deadline: Option<Time>,
    /// Whether the caller's own file is readable.
    pub is_called: bool,
}

impl Pump {
    /// The endpoint's clock must be [`sys::now`].
    pub fn new(
        endpoint: Endpoint,
        directory: Directory,
        device: Device,
        socket: UdpSocket,
    ) -> Result<Self> {
        Ok(Self {
            lan: Lan::new(endpoint, directory),
            device,
            socket: BatchSocket::new(socket).context("cannot set the UDP socket up")?,
            transmits: Vec::new(),
            unrouted: 0,
            refused: 0,
        })
    }

    pub fn endpoint(&mut self) -> &mut Endpoint {
        &mut self.lan.endpoint
    }

    /// Waits until `limit` at most, for work or for `caller`, and does the work. `tell` hears of all that passes.
    pub fn step(
        &mut self,
        caller: BorrowedFd,
        limit: Time,
        mut tell: impl FnMut(Time, Passage),
    ) -> Result<Stepped> {
        let deadline = self.lan.endpoint.next_deadline();
        let mut watched = [self.socket.as_fd(), self.device.as_fd(), caller]
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        sys::wait_on(
            &mut watched,
            Some(deadline.map_or(limit, |at| at.min(limit)) - sys::now()),
        )?;
        let [has_datagram, has_packet, is_called] = watched.map(|fd| fd.any() == Some(true));

        let now = sys::now();
        if has_datagram && let Some(run) = self.socket.receive().context("cannot receive")? {
            for datagram in run.datagrams {
                self.lan.endpoint.handle_datagram(now, run.from, datagram);
            }
        }
        let met_deadline = deadline.filter(|&due| due <= now);
        if met_deadline.is_some() {
            self.lan.endpoint.handle_timeout(now);
        }
        if has_packet {
            for packet in self
                .device
                .read()
                .context("cannot read from the interface")?
            {
                if let Some(sent) = self.lan.send(now, packet) {
                    tell(now, sent);
                }
            }
        }

        self.transmit();
        self.deliver(now, tell);
        Ok(Stepped {
            now,
            met_deadline,
            is_called,
        })
    }

    fn transmit(&mut self) {
        self.transmits
            .extend(std::iter::from_fn(|| self.lan.endpoint.poll_transmit()));
        self.socket.send(&self.transmits, |to, error| {
            match error.kind() {
                ErrorKind::NetworkUnreachable | ErrorKind::HostUnreachable => self.unrouted += 1,
                _ => self.refused += 1,
            }
            // A full socket is congestion, which TCP should feel and nobody need read about.
            if error.kind() != ErrorKind::WouldBlock {
                self.lan.endpoint.handle_send_error(to, &error);
            }
        });
        self.transmits.clear();
    }

    fn deliver(&mut self, now: Time, mut tell: impl FnMut(Time, Passage)) {
        while let Some(event) = self.lan.endpoint.poll_event() {
            let passage = match event {
                Event::Message(message) => self
                    .device
                    .queue(|buffer| self.lan.receive(now, message, buffer)),
                event => Some(Passage::Event(event)),
            };
            if let Some(passage) = passage {
                tell(now, passage);
            }
        }
        self.refused += u64::from(!self.device.flush());
    }
}
