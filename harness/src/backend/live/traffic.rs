//! Built-in traffic on real sockets. Each end is a thread of the trial's own process, on its host's network.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use laglab_node::Time;
use nix::poll::{PollFd, PollFlags};
use nix::sys::socket::{MsgFlags, recv};
use socket2::{Domain, SockAddr, SockFilter, Socket, Type};

use super::Hosts;

use crate::machine::sysctl;
use crate::outcome::Figures;
use crate::sys;
use crate::traffic::{Load, Pacing, Stream};
use crate::trial::Trial;

/// A thread sees this soon that it is to stop.
const LONGEST_WAIT: Duration = Duration::from_millis(20);
const RECONNECT_AFTER: Duration = Duration::from_millis(100);
/// What a connection is handed at once, and how much of it may wait unsent.
const CHUNK: usize = 256 << 10;
const BACKLOG: i32 = 1024;
/// A UDP sender that ends this far behind its pace, and by this share of its time, did not keep its rate.
const MOST_LAG: Duration = Duration::from_millis(100);
const MOST_LAG_SHARE: f64 = 0.01;

pub struct Traffic<'a> {
    trial: &'a Trial,
    cues: Arc<Cues>,
    /// Each sender gives what was wrong with its pace, if anything was.
    threads: Vec<JoinHandle<Result<Option<String>>>>,
    /// They keep the receivers' kernels from answering that nobody listens.
    _udp_sinks: Vec<Socket>,
}

#[derive(Default)]
struct Cues {
    zero: OnceLock<Time>,
    stop: AtomicBool,
}

impl<'a> Traffic<'a> {
    /// Its receivers listen from now on, and its senders wait for time zero.
    pub fn new(trial: &'a Trial, hosts: &Hosts) -> Result<Self> {
        let cues = Arc::<Cues>::default();
        let mut threads = Vec::new();
        let mut udp_sinks = Vec::new();
        let mut listening = BTreeSet::new();
        let addresses = hosts.resolver.addresses();

        for stream in &trial.traffic {
            let is_new = listening.insert((stream.to, stream.port, stream.algorithm().is_some()));
            if is_new && stream.algorithm().is_some() {
                let listener = hosts.with_sockets(stream.to, || listen(stream.port))?;
                let cues = cues.clone();
                threads.push(thread::Builder::new().spawn(move || receive(&listener, &cues))?);
            } else if is_new {
                udp_sinks.push(hosts.with_sockets(stream.to, || udp_sink(stream.port))?);
            }

            let receiver = addresses.seen_from(&trial.layout, stream.from, stream.to);
            let sender = Sender {
                stream: stream.clone(),
                receiver: SocketAddr::from((receiver, stream.port)).into(),
                name: stream.service().name(&trial.hosts),
                cues: cues.clone(),
            };
            threads.push(hosts.with_sockets(stream.from, || {
                // So that an algorithm which the kernel lacks is an error before anything runs.
                stream.algorithm().map(tcp_socket).transpose()?;
                Ok(thread::Builder::new().spawn(move || sender.run())?)
            })?);
        }

        Ok(Self {
            trial,
            cues,
            threads,
            _udp_sinks: udp_sinks,
        })
    }

    pub fn start(&self, zero: Time) {
        self.cues.zero.get_or_init(|| zero);
        for it in self.threads.iter() {
            it.thread().unpark();
        }
    }

    pub fn stop(&self) {
        self.cues.stop.store(true, Ordering::Relaxed);
        for it in self.threads.iter() {
            it.thread().unpark();
        }
    }

    pub fn finish(self, figures: &mut Figures) -> Result<()> {
        self.stop();
        for thread in self.threads {
            let fault = thread
                .join()
                .map_err(|_| anyhow!("a thread of `traffic` crashed"))??;
            figures.faults.extend(fault);
        }

        for stream in &self.trial.traffic {
            let Some(algorithm) = stream.algorithm() else {
                continue;
            };
            let hosts = figures.tcp.entry(algorithm.to_owned()).or_default();
            let sender = &self.trial.hosts[stream.from];
            if !hosts.contains(sender) {
                hosts.push(sender.clone());
            }
        }
        Ok(())
    }
}

impl Cues {
    fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// Waits until this long after time zero. It gives time zero, unless the trial has stopped.
    fn wait_for(&self, since_zero: Duration) -> Option<Time> {
        while !self.is_stopped() {
            match self.zero.get() {
                Some(&zero) if zero + since_zero <= sys::now() => return Some(zero),
                Some(&zero) => thread::park_timeout((zero + since_zero) - sys::now()),
                None => thread::park(),
            }
        }
        None
    }
}

/// Built-in traffic stands for other people's, so no overlay carries it.
fn bare_socket(kind: Type) -> Result<Socket> {
    let socket = Socket::new(Domain::IPV4, kind, None)?;
    socket.set_mark(crate::overlay::BARE_MARK)?;
    Ok(socket)
}

fn bound(kind: Type, port: u16) -> Result<Socket> {
    let socket = bare_socket(kind)?;
    socket
        .bind(&SocketAddr::from((Ipv4Addr::UNSPECIFIED, port)).into())
        .with_context(|| format!("`traffic` cannot listen on port {port}"))?;
    Ok(socket)
}

/// Its filter takes no datagram, so it never fills and need not be read.
fn udp_sink(port: u16) -> Result<Socket> {
    let socket = bound(Type::DGRAM, port)?;
    let take_nothing = SockFilter::new((libc::BPF_RET | libc::BPF_K) as u16, 0, 0, 0);
    socket.attach_filter(&[take_nothing])?;
    Ok(socket)
}

fn listen(port: u16) -> Result<Socket> {
    let socket = bound(Type::STREAM.nonblocking(), port)?;
    socket.listen(BACKLOG)?;
    Ok(socket)
}

/// Waits a little for any of these sockets, and says of each whether it is ready.
fn ready<'a>(
    sockets: impl Iterator<Item = &'a Socket>,
    flags: PollFlags,
    most: Duration,
) -> Result<Vec<bool>> {
    let mut watched: Vec<_> = sockets.map(|it| PollFd::new(it.as_fd(), flags)).collect();
    sys::wait_on(&mut watched, Some(most.min(LONGEST_WAIT)))?;
    Ok(watched.iter().map(|it| it.any() == Some(true)).collect())
}

/// Throws away all that any connection sends.
fn receive(listener: &Socket, cues: &Cues) -> Result<Option<String>> {
    let mut connections = Vec::new();
    let mut buffer = vec![0; CHUNK];

    while !cues.is_stopped() {
        let sockets = [listener].into_iter().chain(&connections);
        let mut is_ready = ready(sockets, PollFlags::POLLIN, LONGEST_WAIT)?.into_iter();
        let has_caller = is_ready.next() == Some(true);

        // With MSG_TRUNC, TCP copies nothing.
        connections.retain(|socket: &Socket| {
            let flags = MsgFlags::MSG_TRUNC | MsgFlags::MSG_DONTWAIT;
            is_ready.next() == Some(false)
                || matches!(
                    recv(socket.as_raw_fd(), &mut buffer, flags),
                    Ok(1..) | Err(nix::Error::EAGAIN)
                )
        });
        if has_caller && let Ok((socket, _)) = listener.accept() {
            connections.push(socket);
        }
    }
    Ok(None)
}

fn tcp_socket(algorithm: &str) -> Result<Socket> {
    let socket = bare_socket(Type::STREAM.nonblocking())?;
    // When its time is up it must fall quiet, and not go on with what it has buffered.
    socket.set_linger(Some(Duration::ZERO))?;
    socket.set_tcp_notsent_lowat(CHUNK as u32)?;
    choose(&socket, algorithm)?;
    Ok(socket)
}

/// Sets a socket's congestion control, and reads it back.
fn choose(socket: &Socket, algorithm: &str) -> Result<()> {
    socket
        .set_tcp_congestion(algorithm.as_bytes())
        .ok()
        .with_context(|| {
            format!(
                "`traffic` asks for {algorithm}, and this kernel has {}; choose one of those, or run `sudo modprobe tcp_{algorithm}`",
                sysctl("net/ipv4/tcp_available_congestion_control").replace(' ', ", ")
            )
        })?;

    let chosen = socket.tcp_congestion()?;
    let chosen = String::from_utf8_lossy(&chosen);
    let chosen = chosen.trim_end_matches('\0');
    ensure!(
        chosen == algorithm,
        "`traffic` asks for {algorithm}, and its connection runs {chosen}"
    );
    Ok(())
}

struct Sender {
    stream: Stream,
    receiver: SockAddr,
    name: String,
    cues: Arc<Cues>,
}

struct Connection {
    socket: Socket,
    is_open: bool,
}

impl Sender {
    fn run(self) -> Result<Option<String>> {
        sys::wake_promptly(Duration::ZERO);
        let Some(zero) = self.cues.wait_for(self.stream.at) else {
            return Ok(None);
        };

        match &self.stream.load {
            Load::Udp(pacing) => self.send_udp(zero, *pacing),
            Load::Tcp {
                algorithm,
                connections,
            } => self.send_tcp(zero, algorithm, *connections).map(|()| None),
        }
    }

    fn send_udp(&self, zero: Time, pacing: Pacing) -> Result<Option<String>> {
        let socket = bare_socket(Type::DGRAM)?;
        let payload = vec![0; pacing.size];
        let mut lag = Duration::ZERO;
        let mut due = Duration::ZERO;

        for datagram in 0.. {
            due = self.stream.at + pacing.due(datagram);
            let is_over = self.stream.until.is_some_and(|until| due >= until);
            if is_over || self.cues.wait_for(due).is_none() {
                break;
            }
            lag = sys::now() - (zero + due);
            // The interface may be down.
            let _ = socket.send_to(&payload, &self.receiver);
        }

        let allowed = MOST_LAG.max((due - self.stream.at).mul_f64(MOST_LAG_SHARE));
        Ok((lag > allowed).then(|| {
            format!(
                "the traffic {} fell {} ms behind its rate; lower it, or raise `size`",
                self.name,
                lag.as_millis()
            )
        }))
    }

    /// A connection that breaks, as one to a host that has crashed and come back does, is made again.
    fn send_tcp(&self, zero: Time, algorithm: &str, count: usize) -> Result<()> {
        let payload = vec![0; CHUNK];
        let mut connections = Vec::new();
        let mut connect_at = Time::ZERO;

        loop {
            let now = sys::now();
            let left = self.stream.until.map(|until| (zero + until) - now);
            if self.cues.is_stopped() || left == Some(Duration::ZERO) {
                return Ok(());
            }

            if now >= connect_at {
                connect_at = now + RECONNECT_AFTER;
                for _ in connections.len()..count {
                    connections.extend(self.connect(algorithm)?);
                }
            }

            let sockets = connections.iter().map(|it: &Connection| &it.socket);
            let is_ready = ready(sockets, PollFlags::POLLOUT, left.unwrap_or(LONGEST_WAIT))?;
            for place in (0..connections.len()).rev().filter(|&it| is_ready[it]) {
                if !connections[place].send(&payload, algorithm)? {
                    connections.swap_remove(place);
                }
            }
        }
    }

    fn connect(&self, algorithm: &str) -> Result<Option<Connection>> {
        let socket = tcp_socket(algorithm)?;
        let is_begun = |error: io::Error| error.raw_os_error() == Some(libc::EINPROGRESS);
        let has_begun = socket
            .connect(&self.receiver)
            .map_or_else(is_begun, |()| true);
        Ok(has_begun.then_some(Connection {
            socket,
            is_open: false,
        }))
    }
}

impl Connection {
    /// Says whether it still stands.
    fn send(&mut self, payload: &[u8], algorithm: &str) -> Result<bool> {
        // A host's `tcp` may be set on its route, which overrides what a socket chose before it connected.
        if !std::mem::replace(&mut self.is_open, true) {
            choose(&self.socket, algorithm)?;
        }

        let sent = self.socket.send_with_flags(payload, libc::MSG_NOSIGNAL);
        Ok(sent.map_or_else(|error| error.kind() == ErrorKind::WouldBlock, |_| true))
    }
}
