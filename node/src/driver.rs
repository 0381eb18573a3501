//! Runs a protocol on a real UDP socket.

use std::io;
use std::net::SocketAddr;
use std::time::Instant;

use tokio::net::UdpSocket;

use crate::{Machine, Time, Transmit};

/// A socket, a timer and a clock for one [`Machine`].
pub struct Driver {
    socket: UdpSocket,
    alarm: alarm::Alarm,
    origin: Instant,
    buffer: Vec<u8>,
    /// Kept while the socket is full, so that dropping `step` loses nothing.
    unsent: Option<Transmit>,
}

impl Driver {
    /// Opens a socket. It must be called within a tokio runtime.
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = UdpSocket::from_std(crate::socket::bind(address)?)?;
        let alarm = alarm::Alarm::new()?;
        let buffer = vec![0; 1 << 16];
        Ok(Self {
            socket,
            alarm,
            origin: Instant::now(),
            buffer,
            unsent: None,
        })
    }

    pub fn socket(&self) -> &UdpSocket {
        &self.socket
    }

    /// The time on this driver's clock.
    pub fn now(&self) -> Time {
        Time::ZERO + self.origin.elapsed()
    }

    /// Sends all that the machine holds.
    pub async fn flush(&mut self, machine: &mut impl Machine) {
        loop {
            self.unsent = self.unsent.take().or_else(|| machine.poll_transmit());
            let Some(transmit) = &self.unsent else { return };
            if let Err(error) = self.socket.send_to(&transmit.datagram, transmit.to).await {
                machine.handle_send_error(transmit.to, &error);
            }
            self.unsent = None;
        }
    }

    /// Sends what is waiting, then hands the machine one datagram or its deadline. It is safe to cancel.
    pub async fn step(&mut self, machine: &mut impl Machine) -> io::Result<()> {
        self.flush(machine).await;
        let deadline = machine.next_deadline();
        loop {
            let now = self.now();
            if deadline.is_some_and(|deadline| deadline <= now) {
                machine.handle_timeout(now);
                return Ok(());
            }
            tokio::select! {
                biased;
                received = self.socket.recv_from(&mut self.buffer) => match received {
                    Ok((length, from)) => {
                        machine.handle_datagram(self.now(), from, &self.buffer[..length]);
                        return Ok(());
                    }
                    // Some systems report here that an earlier datagram found no listener.
                    Err(error) if error.kind() == io::ErrorKind::ConnectionReset => {}
                    Err(error) => return Err(error),
                },
                rang = self.alarm.ring_at(deadline.map(|at| self.origin + (at - Time::ZERO))) => rang?,
            }
        }
    }
}

/// tokio's own timers are a millisecond coarse, which would show in the latencies of a server that waits 2 ms.
#[cfg(target_os = "linux")]
mod alarm {
    use std::io;
    use std::time::{Duration, Instant};

    use rustix::time::{
        Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create,
        timerfd_settime,
    };
    use tokio::net::unix::pipe::Receiver;

    pub struct Alarm {
        /// A timerfd, which tokio can watch as it would a pipe.
        timer: Receiver,
        set_for: Option<Instant>,
    }

    impl Alarm {
        pub fn new() -> io::Result<Self> {
            let timer = timerfd_create(
                TimerfdClockId::Monotonic,
                TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC,
            )?;
            Ok(Self {
                timer: Receiver::from_owned_fd_unchecked(timer)?,
                set_for: None,
            })
        }

        /// May ring early, once, for an earlier setting.
        pub async fn ring_at(&mut self, at: Option<Instant>) -> io::Result<()> {
            if let Some(at) = at.filter(|&at| self.set_for != Some(at)) {
                // A zero time would switch the timer off.
                let wait = at
                    .saturating_duration_since(Instant::now())
                    .max(Duration::from_nanos(1));
                let it_value = wait.try_into().map_err(io::Error::other)?;
                let setting = Itimerspec {
                    it_interval: Default::default(),
                    it_value,
                };
                timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &setting)?;
                self.set_for = Some(at);
            }
            self.timer.readable().await?;
            // Setting it again resets it, so only tokio's note of readiness needs clearing.
            let _ = self
                .timer
                .try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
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
