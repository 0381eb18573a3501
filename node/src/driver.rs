//! Runs a protocol on a real UDP socket.

use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use tokio::net::UdpSocket;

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
}

/// A socket, a timer and a clock for one [`Machine`].
pub struct Driver {
    socket: UdpSocket,
    alarm: alarm::Alarm,
    origin: (Instant, Time),
    buffer: Vec<u8>,
    /// Kept while the socket is full, so that dropping `step` loses nothing.
    unsent: Option<Transmit>,
    refused: u64,
}

impl Driver {
    /// Opens a socket. It must be called within a tokio runtime.
    pub async fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = UdpSocket::bind(address).await?;
        socket.set_broadcast(true)?;
        let (alarm, buffer) = (alarm::Alarm::new()?, vec![0; 1 << 16]);
        Ok(Self { socket, alarm, origin: (Instant::now(), Time::ZERO), buffer, unsent: None, refused: 0 })
    }

    /// The socket, to read its address or set options.
    pub fn socket(&self) -> &UdpSocket {
        &self.socket
    }

    /// The time on this driver's clock.
    pub fn now(&self) -> Time {
        self.origin.1 + self.origin.0.elapsed()
    }

    /// Puts the clock forward, to agree with another. Do it before any machine has seen the time.
    pub fn shift_clock(&mut self, by: Duration) {
        self.origin.1 += by;
    }

    /// How many datagrams the system would not send, as when a peer's network is unreachable.
    pub fn refused(&self) -> u64 {
        self.refused
    }

    /// Sends all that the machine holds.
    pub async fn flush(&mut self, machine: &mut impl Machine) {
        loop {
            self.unsent = self.unsent.take().or_else(|| machine.poll_transmit());
            let Some(transmit) = &self.unsent else { return };
            self.refused += u64::from(self.socket.send_to(&transmit.datagram, transmit.to).await.is_err());
            self.unsent = None;
        }
    }

    /// Sends what is waiting, then hands the machine one datagram or its deadline. For a deadline it returns how late
    /// it was. It is safe to cancel.
    pub async fn step(&mut self, machine: &mut impl Machine) -> io::Result<Option<Duration>> {
        self.flush(machine).await;
        let deadline = machine.next_deadline();
        loop {
            let now = self.now();
            if let Some(deadline) = deadline.filter(|&deadline| deadline <= now) {
                machine.handle_timeout(now);
                return Ok(Some(now - deadline));
            }
            tokio::select! {
                biased;
                received = self.socket.recv_from(&mut self.buffer) => match received {
                    Ok((length, from)) => {
                        machine.handle_datagram(self.now(), from, &self.buffer[..length]);
                        return Ok(None);
                    }
                    // Some systems report here that an earlier datagram found no listener.
                    Err(error) if error.kind() == io::ErrorKind::ConnectionReset => {}
                    Err(error) => return Err(error),
                },
                rang = self.alarm.ring_at(deadline.map(|at| self.origin.0 + (at - self.origin.1))) => rang?,
            }
        }
    }
}

/// tokio's own timers are a millisecond coarse, which would show in the latencies of a server that waits 2 ms.
#[cfg(target_os = "linux")]
mod alarm {
    use std::io;
    use std::time::{Duration, Instant};

    use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime};
    use tokio::net::unix::pipe::Receiver;

    pub struct Alarm {
        /// A timerfd, which tokio can watch as it would a pipe.
        timer: Receiver,
        set_for: Option<Instant>,
    }

    impl Alarm {
        pub fn new() -> io::Result<Self> {
            let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC)?;
            Ok(Self { timer: Receiver::from_owned_fd_unchecked(timer)?, set_for: None })
        }

        /// May ring early, once, for an earlier setting.
        pub async fn ring_at(&mut self, at: Option<Instant>) -> io::Result<()> {
            if let Some(at) = at.filter(|&at| self.set_for != Some(at)) {
                // A zero time would switch the timer off.
                let wait = at.saturating_duration_since(Instant::now()).max(Duration::from_nanos(1));
                let it_value = wait.try_into().map_err(io::Error::other)?;
                let setting = Itimerspec { it_interval: Default::default(), it_value };
                timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &setting)?;
                self.set_for = Some(at);
            }
            self.timer.readable().await?;
            // Setting it again resets it, so only tokio's note of readiness needs clearing.
            let _ = self.timer.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
            self.set_for = None;
            Ok(())
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod alarm {
    pub struct Alarm;

    impl Alarm {
        pub fn new() -> std::io::Result<Self> {
            Ok(Self)
        }

        pub async fn ring_at(&mut self, at: Option<std::time::Instant>) -> std::io::Result<()> {
            match at {
                Some(at) => tokio::time::sleep_until(at.into()).await,
                None => std::future::pending().await,
            }
            Ok(())
        }
    }
}
