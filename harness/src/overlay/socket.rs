//! A UDP socket that passes a run of equal datagrams to the kernel, and takes one from it, in a single call.

use std::io::{self, IoSlice, IoSliceMut};
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use laglab_node::Transmit;
use nix::errno::Errno;
use nix::sys::socket::{
    ControlMessage, ControlMessageOwned, MsgFlags, SockaddrStorage, recvmsg, sendmsg, setsockopt,
    sockopt,
};
use smallvec::SmallVec;

/// What Linux takes as one run.
const MOST_DATAGRAMS: usize = 64;
const LONGEST_RUN: usize = 65_000;
const BUFFER: usize = 8 << 20;

pub struct BatchSocket {
    socket: UdpSocket,
    buffer: Vec<u8>,
    control: Vec<u8>,
}

/// Datagrams from one sender.
pub struct Run<'a> {
    pub from: SocketAddr,
    pub datagrams: std::slice::Chunks<'a, u8>,
}

/// How many of the first go to one place and have one size. The last of them may be shorter.
fn run_length(transmits: &[Transmit]) -> usize {
    let first = &transmits[0];
    let size = first.datagram.len().max(1);
    let most = MOST_DATAGRAMS.min(LONGEST_RUN / size).min(transmits.len());

    let follows = |pair: &&[Transmit]| {
        pair[0].datagram.len() == size && pair[1].to == first.to && pair[1].datagram.len() <= size
    };
    1 + transmits[..most].windows(2).take_while(follows).count()
}

impl BatchSocket {
    pub fn new(socket: UdpSocket) -> io::Result<Self> {
        setsockopt(&socket, sockopt::UdpGroSegment, &true)?;
        // Only the machine's root may pass its limits. Anyone else gets as much as they allow.
        setsockopt(&socket, sockopt::RcvBufForce, &BUFFER)
            .or_else(|_| setsockopt(&socket, sockopt::RcvBuf, &BUFFER))?;
        setsockopt(&socket, sockopt::SndBufForce, &BUFFER)
            .or_else(|_| setsockopt(&socket, sockopt::SndBuf, &BUFFER))?;

        Ok(Self {
            socket,
            buffer: vec![0; usize::from(u16::MAX)],
            control: nix::cmsg_space!(i32),
        })
    }

    pub fn receive(&mut self) -> io::Result<Option<Run<'_>>> {
        let mut slices = [IoSliceMut::new(&mut self.buffer)];
        let received = recvmsg::<SockaddrStorage>(
            self.socket.as_raw_fd(),
            &mut slices,
            Some(&mut self.control),
            MsgFlags::empty(),
        );
        let message = match received {
            Err(Errno::EAGAIN | Errno::EINTR) => return Ok(None),
            other => other?,
        };

        let length = message.bytes;
        let size = message.cmsgs()?.find_map(|it| match it {
            ControlMessageOwned::UdpGroSegments(size) => Some(size as usize),
            _ => None,
        });
        let from = message.address.and_then(|address| {
            let v4 = address.as_sockaddr_in().map(|&it| it.into());
            v4.or(address.as_sockaddr_in6().map(|&it| it.into()))
        });
        Ok(from.map(|from| Run {
            from,
            datagrams: self.buffer[..length].chunks(size.unwrap_or(length).max(1)),
        }))
    }

    pub fn send(
        &self,
        mut transmits: &[Transmit],
        mut on_error: impl FnMut(SocketAddr, io::Error),
    ) {
        while !transmits.is_empty() {
            let (run, rest) = transmits.split_at(run_length(transmits));
            transmits = rest;

            // A run cannot be fragmented, so on a path with a small MTU its datagrams go one by one.
            if run.len() == 1 || self.send_run(run).is_err() {
                for Transmit { to, datagram } in run {
                    if let Err(error) = self.socket.send_to(datagram, to) {
                        on_error(*to, error);
                    }
                }
            }
        }
    }

    fn send_run(&self, run: &[Transmit]) -> nix::Result<usize> {
        let slices: SmallVec<_, MOST_DATAGRAMS> =
            run.iter().map(|it| IoSlice::new(&it.datagram)).collect();
        let size = run[0].datagram.len() as u16;
        let to = SockaddrStorage::from(run[0].to);
        sendmsg(
            self.socket.as_raw_fd(),
            &slices,
            &[ControlMessage::UdpGsoSegments(&size)],
            MsgFlags::empty(),
            Some(&to),
        )
    }
}

impl AsFd for BatchSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
