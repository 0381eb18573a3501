//! The sockets through which `ctl` and `attach` reach a running network.
//!
//! Inside the network there is one in the sandbox's own scratch folder. A named network also has an abstract one in
//! the machine's namespace, which leaves no file behind. Both ends refuse a peer of another user.

use std::ffi::OsString;
use std::fs::File;
use std::io::ErrorKind;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::geteuid;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{get, mounts, put};
use crate::sys;

const MAX_NAME: usize = 60;
/// How long a client may take over its request.
const PATIENCE: Duration = Duration::from_secs(2);
/// So many shells on one scenario know of one another.
const SCENARIO_SLOTS: usize = 16;

/// A host's namespaces, in the order in which they are entered.
pub const NAMESPACES: [&str; 5] = ["user", "net", "uts", "pid", "mnt"];

#[derive(Serialize, Deserialize)]
pub struct Request {
    /// Of the network that is meant, if the user gave one.
    pub name: Option<String>,
    pub ask: Ask,
}

#[derive(Serialize, Deserialize)]
pub enum Ask {
    Event(String),
    Attach { host: String },
}

/// All that a process needs to be on a host.
pub struct Entrance {
    pub environment: Vec<(String, OsString)>,
    pub namespaces: Vec<File>,
}

/// A request that awaits its answer.
pub struct Call {
    pub request: Request,
    stream: UnixStream,
}

impl Call {
    /// A caller that has gone needs no answer.
    pub fn answer(&mut self, answer: Result<impl Serialize>) {
        let _ = put(
            &mut self.stream,
            &answer.map_err(|error| format!("{error:#}")),
        );
    }

    pub fn let_in(&mut self, entrance: Result<Entrance>) {
        match entrance {
            Ok(entrance) => {
                self.answer(Ok(entrance.environment));
                let _ = sys::send_files(&self.stream, &entrance.namespaces);
            }
            Err(error) => self.answer(Err::<(), _>(error)),
        }
    }
}

/// A network's name, and the socket by which it is found.
pub struct Named {
    pub name: String,
    pub listener: UnixListener,
}

fn address_of(kind: &str, name: &str) -> Result<SocketAddr> {
    let name = format!("laglab/{}/{kind}/{}", geteuid(), name.to_lowercase());
    Ok(SocketAddr::from_abstract_name(name)?)
}

fn check_name(name: &str) -> Result<()> {
    let is_fit = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    ensure!(
        (1..=MAX_NAME).contains(&name.len()) && name.chars().all(is_fit),
        "a network's name has 1 to {MAX_NAME} letters, digits, `-`, `_` and `.`"
    );
    Ok(())
}

impl Named {
    /// Call it before entering the sandbox.
    pub fn claim(name: &str) -> Result<Self> {
        check_name(name)?;
        match UnixListener::bind_addr(&address_of("name", name)?) {
            Ok(listener) => Ok(Self {
                name: name.to_owned(),
                listener,
            }),
            Err(error) if error.kind() == ErrorKind::AddrInUse => bail!(
                "a network called `{name}` is running already; enter it with `laglab attach {name} HOST`, or choose another name"
            ),
            Err(error) => Err(error).context("cannot name the network"),
        }
    }
}

/// Tells later shells on the same scenario that there is this one, for as long as it is kept.
pub struct Presence {
    _slot: Option<UnixListener>,
    pub has_others: bool,
}

impl Presence {
    pub fn on(scenario: &[u8]) -> Result<Self> {
        let digest = crate::data::digest_text(blake3::hash(scenario));
        let mut presence = Self {
            _slot: None,
            has_others: false,
        };

        for slot in 0..SCENARIO_SLOTS {
            match UnixListener::bind_addr(&address_of("scenario", &format!("{digest}/{slot}"))?) {
                Ok(free) => _ = presence._slot.get_or_insert(free),
                Err(error) => presence.has_others |= error.kind() == ErrorKind::AddrInUse,
            }
        }
        Ok(presence)
    }
}

fn is_own_user(stream: &UnixStream) -> bool {
    getsockopt(stream, sockopt::PeerCredentials).is_ok_and(|peer| peer.uid() == geteuid().as_raw())
}

pub fn listen_inside() -> Result<UnixListener> {
    UnixListener::bind(mounts::control_socket()).context("cannot open the socket for `ctl`")
}

/// Hands each call over from a thread of its own, for as long as `hand_over` succeeds.
pub fn serve<E>(
    listener: UnixListener,
    hand_over: impl Fn(Call) -> Result<(), E> + Send + 'static,
) -> Result<()> {
    let take = |mut stream: UnixStream| {
        if !is_own_user(&stream) {
            return None;
        }
        stream.set_read_timeout(Some(PATIENCE)).ok()?;
        stream.set_write_timeout(Some(PATIENCE)).ok()?;
        let request = get(&mut stream).ok()?;
        Some(Call { request, stream })
    };

    std::thread::Builder::new().spawn(move || {
        let mut calls = listener.incoming().flatten().filter_map(take);
        calls.try_for_each(|call| hand_over(call).ok())
    })?;
    Ok(())
}

fn connect(name: Option<&str>) -> Result<UnixStream> {
    let inside = || UnixStream::connect(mounts::control_socket());
    let stream = match name {
        None => inside().map_err(|_| {
            anyhow!("this is not inside a laglab network; name one with --name, as given to `laglab shell`")
        })?,
        Some(name) => {
            check_name(name)?;
            let named = UnixStream::connect_addr(&address_of("name", name)?);
            named.or_else(|_| inside()).map_err(|_| {
                anyhow!("you have no network called `{name}`; start one with `laglab shell SCENARIO HOST --name {name}`")
            })?
        }
    };

    ensure!(is_own_user(&stream), "that network is another user's");
    Ok(stream)
}

fn call<T: DeserializeOwned>(request: &Request) -> Result<(T, UnixStream)> {
    let mut stream = connect(request.name.as_deref())?;
    let answer: Result<T, String> = put(&mut stream, request)
        .and_then(|()| get(&mut stream))
        .map_err(|_| anyhow!("the network gave no answer; it may have ended"))?;
    Ok((answer.map_err(|why| anyhow!(why))?, stream))
}

/// Returns once the event has been made, with the time from zero at which it was.
pub fn make_event(name: Option<String>, event: String) -> Result<Duration> {
    let ask = Ask::Event(event);
    Ok(call(&Request { name, ask })?.0)
}

pub fn ask_to_enter(name: String, host: String) -> Result<Entrance> {
    let request = Request {
        name: Some(name),
        ask: Ask::Attach { host },
    };
    let (environment, stream) = call(&request)?;

    let namespaces = sys::receive_files(&stream)?;
    ensure!(
        namespaces.len() == NAMESPACES.len(),
        "the network ended before it could be entered"
    );
    Ok(Entrance {
        environment,
        namespaces,
    })
}
