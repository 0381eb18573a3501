//! `laglab tunnel`: a small virtual LAN between machines, routed by `adaptive`.

mod interface;
mod news;
mod secrets;

use std::ffi::OsString;
use std::io::Read;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use laglab_node::{
    Config, Endpoint, Entry, Error, Event, LONGEST_ON_ETHERNET, MAX_PLAYERS, Machine, Mode, NodeId,
    Time, socket,
};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use signal_hook::consts::{SIGCHLD, SIGINT, SIGTERM};

use self::news::News;
pub use self::secrets::KEY_VARIABLE;
use super::parse_span;
use crate::address::{GAME_PORT, broadcast_beside};
use crate::backend::live::sandbox::FIRST_SIGNAL_STATUS;
use crate::overlay::{DEVICE, Device, Directory, Passage, Pump, WHOLE_PACKET};
use crate::sys;
use crate::units::Span;

const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 99, 0, 1);
const JOIN_PATIENCE: Duration = Duration::from_secs(10);
/// The command starts once every member has been reached, or after this long.
const MEET_PATIENCE: Duration = Duration::from_secs(2);
const LEAVE_PATIENCE: Duration = Duration::from_secs(1);
/// How often paths are looked at for news.
const LOOK: Duration = Duration::from_millis(250);

#[derive(Args)]
pub struct Tunnel {
    /// Join the LAN through this member, which must be reachable; give several in case one is away [default: start a LAN]
    #[arg(long, value_name = "HOST[:PORT]")]
    join: Vec<String>,
    /// The UDP socket's address; `[::]:47700` takes IPv6 too [default: 0.0.0.0:47700, or any port with --join]
    #[arg(long, value_name = "ADDRESS:PORT")]
    listen: Option<SocketAddr>,
    /// This machine's address in the LAN, from 10.99.0.1 to 10.99.0.250 [default: the first free one]
    #[arg(long, value_parser = parse_address)]
    address: Option<NodeId>,
    /// A file with the secret that all members share [default: $LAGLAB_KEY]
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// Keep this machine's own key pair in this file, so that it is known again and gets its address back
    #[arg(long, value_name = "FILE")]
    identity: Option<PathBuf>,
    /// Paths are chosen so that packets arrive within this time
    #[arg(long, value_name = "T", default_value = "100ms", value_parser = parse_span)]
    deadline: Span,
    /// The interface's name
    #[arg(long, value_name = "NAME", default_value = DEVICE)]
    interface: String,
    /// A command to run inside the LAN, which needs no root [default: an interface for the whole machine, which does]
    #[arg(last = true)]
    command: Vec<OsString>,
}

fn address_of(member: NodeId) -> Ipv4Addr {
    Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + u32::from(member.0))
}

fn every_member() -> impl Iterator<Item = NodeId> {
    (0..MAX_PLAYERS as u8).map(NodeId)
}

fn parse_address(text: &str) -> Result<NodeId, String> {
    let address = text.parse::<Ipv4Addr>().ok();
    let member = every_member().find(|&it| Some(address_of(it)) == address);
    member.ok_or("the LAN's addresses are 10.99.0.1 to 10.99.0.250".into())
}

fn directory() -> Directory {
    Directory {
        owners: every_member()
            .map(|it| (address_of(it).into(), it))
            .collect(),
        broadcasts: vec![broadcast_beside(FIRST_ADDRESS)],
    }
}

fn resolve(member: &str) -> Result<Vec<SocketAddr>> {
    let bare = member.trim_matches(['[', ']']);
    let found = member
        .to_socket_addrs()
        .or_else(|_| (bare, GAME_PORT).to_socket_addrs());
    Ok(found
        .with_context(|| format!("--join: cannot find `{member}`"))?
        .collect())
}

impl Tunnel {
    pub fn execute(self) -> Result<i32> {
        let mut contacts = self
            .join
            .iter()
            .map(|it| resolve(it))
            .collect::<Result<Vec<_>>>()?
            .concat();
        contacts.sort_by_key(SocketAddr::is_ipv6);
        // A socket of the later family can send to both.
        let usual = contacts
            .last()
            .map_or((Ipv4Addr::UNSPECIFIED, GAME_PORT).into(), |&it| {
                socket::any_beside(it)
            });
        let listen = self.listen.unwrap_or(usual);
        let entry = if contacts.is_empty() {
            Entry::Host
        } else {
            Entry::Join(contacts)
        };

        // The socket stays in the machine's own network when this process leaves it.
        let udp = socket::bind(listen).with_context(|| format!("cannot listen on {listen}"))?;
        let config = Config {
            id: self.address,
            identity: self
                .identity
                .as_deref()
                .map(secrets::identity_in)
                .transpose()?,
            deadline: self.deadline.0,
            longest_message: LONGEST_ON_ETHERNET,
            local_addresses: Vec::from_iter(socket::own_address(udp.local_addr()?, &entry)),
            ..Config::new(
                Mode::Adaptive,
                secrets::shared_key(self.key_file.as_deref())?,
            )
        };
        let is_enclosed = !self.command.is_empty();
        if is_enclosed {
            interface::leave_machines_network()?;
        }

        let advice = if is_enclosed {
            "cannot make the LAN"
        } else {
            "an interface for the whole machine needs root; without it, give a command after `--`"
        };
        let device = Device::open(&self.interface, WHOLE_PACKET as u32).context(advice)?;
        let index = device.index()?;
        let endpoint = Endpoint::new(config, entry, sys::now())?;
        let mut member = Member::new(Pump::new(endpoint, directory(), device, udp)?)?;

        let status = member.join(self.address).and_then(|id| {
            interface::configure(index, address_of(id), is_enclosed)?;
            member.news.on_admitted(id, member.pump.endpoint());
            member.serve(id, &self.command)
        });
        member.leave()?;
        status
    }
}

/// This machine's part in the LAN.
struct Member {
    pump: Pump,
    news: News,
    /// Readable after a signal.
    signals: UnixStream,
    is_interrupted: Arc<AtomicBool>,
    is_terminated: Arc<AtomicBool>,
    is_refused: bool,
}

impl Member {
    fn new(pump: Pump) -> Result<Self> {
        let (signals, bell) = UnixStream::pair()?;
        let [is_interrupted, is_terminated] = [Arc::<AtomicBool>::default(), Arc::default()];
        signal_hook::flag::register(SIGINT, is_interrupted.clone())?;
        signal_hook::flag::register(SIGTERM, is_terminated.clone())?;
        for signal in [SIGINT, SIGTERM, SIGCHLD] {
            signal_hook::low_level::pipe::register(signal, bell.try_clone()?)?;
        }
        Ok(Self {
            pump,
            news: News::default(),
            signals,
            is_interrupted,
            is_terminated,
            is_refused: false,
        })
    }

    fn is_asked_to_stop(&self) -> bool {
        self.is_interrupted.load(Ordering::Relaxed) || self.is_terminated.load(Ordering::Relaxed)
    }

    /// Says whether there was a signal.
    fn step(&mut self) -> Result<bool> {
        let stepped = self
            .pump
            .step(self.signals.as_fd(), sys::now() + LOOK, |_, passage| {
                if let Passage::Event(event) = passage {
                    self.is_refused |= event == Event::Refused;
                    self.news.on_event(event);
                }
            })?;

        self.news.look(stepped.now, self.pump.endpoint());
        if stepped.is_called {
            self.signals.read_exact(&mut [0])?;
        }
        Ok(stepped.is_called)
    }

    fn step_until(&mut self, limit: Time, is_done: impl Fn(&mut Self) -> bool) -> Result<()> {
        while !is_done(self) && sys::now() < limit {
            self.step()?;
        }
        Ok(())
    }

    fn join(&mut self, wanted: Option<NodeId>) -> Result<NodeId> {
        let is_settled = |it: &mut Self| {
            it.pump.endpoint().id().is_some() || it.is_refused || it.is_asked_to_stop()
        };
        self.step_until(sys::now() + JOIN_PATIENCE, is_settled)?;
        ensure!(!self.is_refused, "the LAN is full");
        ensure!(!self.is_asked_to_stop(), "interrupted while joining");

        let id = self.pump.endpoint().id().ok_or(Error::NoAnswer)?;
        if let Some(wanted) = wanted.filter(|&wanted| wanted != id) {
            bail!(
                "{} is taken, or this machine's identity holds {}; choose another `--address`",
                address_of(wanted),
                address_of(id)
            );
        }
        Ok(id)
    }

    /// Returns the exit status.
    fn serve(&mut self, id: NodeId, command: &[OsString]) -> Result<i32> {
        let has_met_all = |it: &mut Self| it.pump.endpoint().peers() == it.pump.endpoint().roster();
        self.step_until(sys::now() + MEET_PATIENCE, has_met_all)?;
        let mut child = command
            .split_first()
            .map(|(program, arguments)| start(program, arguments, id))
            .transpose()?;

        let mut has_signal = true;
        while self.pump.endpoint().id() == Some(id) {
            if has_signal && let Some(status) = self.on_signal(child.as_mut())? {
                return Ok(status);
            }
            has_signal = self.step()?;
        }

        child.as_ref().map(terminate);
        bail!(
            "another machine has taken {}; give each its own `--address` and `--identity`",
            address_of(id)
        )
    }

    /// Gives the exit status, if it is time to end. Ctrl-C reaches a command by itself, and need not end it.
    fn on_signal(&mut self, child: Option<&mut Child>) -> Result<Option<i32>> {
        let Some(child) = child else {
            return Ok(self.is_asked_to_stop().then_some(0));
        };
        if self.is_terminated.swap(false, Ordering::Relaxed) {
            terminate(child);
        }

        let status = child.try_wait()?;
        Ok(status.and_then(|it| {
            it.code()
                .or(it.signal().map(|signal| FIRST_SIGNAL_STATUS + signal))
        }))
    }

    fn leave(&mut self) -> Result<()> {
        // The command's last packets may still be in the device.
        self.step_until(sys::now() + Duration::from_millis(50), |_| false)?;
        self.news.fall_silent();
        self.pump.endpoint().leave(sys::now());
        self.step_until(sys::now() + LEAVE_PATIENCE, |it| {
            it.pump.endpoint().next_deadline().is_none()
        })
    }
}

fn start(program: &OsString, arguments: &[OsString], id: NodeId) -> Result<Child> {
    Command::new(program)
        .args(arguments)
        .env("LAGLAB_ADDRESS", address_of(id).to_string())
        .env_remove(KEY_VARIABLE)
        .spawn()
        .with_context(|| format!("cannot run {}", program.display()))
}

fn terminate(child: &Child) {
    // It may just have ended.
    let _ = kill(Pid::from_raw(child.id() as i32), Signal::SIGTERM);
}
