use std::net::SocketAddr;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::driver::Driver;

use crate::{
    Config, Endpoint, Entry, Error, Event, MAX_MESSAGE, Machine, MemberInfo, Message, NodeId,
    NodeSet, Pose, PublicKey, Stats, Time, socket,
};

const JOIN_PATIENCE: Duration = Duration::from_secs(10);
const LEAVE_PATIENCE: Duration = Duration::from_secs(1);
const QUEUE: usize = 1024;

type Call = Box<dyn FnOnce(&mut Endpoint, Time) + Send>;

/// A node on a UDP socket. A task of its own answers probes and relays, however busy the game is. Dropping the session
/// leaves the game.
pub struct Session {
    id: NodeId,
    address: SocketAddr,
    calls: mpsc::Sender<Call>,
    public_key: Option<PublicKey>,
    longest_message: usize,
    events: mpsc::Receiver<Event>,
    task: tokio::task::JoinHandle<std::io::Result<()>>,
}

impl Session {
    /// Starts a game that others join at `listen`.
    pub async fn host(listen: SocketAddr, config: Config) -> Result<Self, Error> {
        Self::open(listen, Entry::Host, config).await
    }

    /// Joins the game that `member` is in, from a port that the system picks.
    pub async fn join(member: SocketAddr, config: Config) -> Result<Self, Error> {
        Self::open(
            socket::any_beside(member),
            Entry::Join(vec![member]),
            config,
        )
        .await
    }

    /// Enters a game from `listen` in any of the ways there are, and waits up to ten seconds to be admitted.
    pub async fn open(listen: SocketAddr, entry: Entry, mut config: Config) -> Result<Self, Error> {
        let mut driver =
            Driver::bind(listen).map_err(|cause| Error::Io("bind the UDP socket", cause))?;
        let address = driver.socket().local_addr().map_err(socket_failed)?;
        config
            .local_addresses
            .extend(socket::own_address(address, &entry));

        let contacts = entry.contacts().len();
        let longest_message = config.longest_message;
        let mut endpoint = Endpoint::new(config, entry, driver.now())?;
        let id = be_admitted(&mut driver, &mut endpoint, contacts).await?;

        let (calls, called) = mpsc::channel(QUEUE);
        let (emit, events) = mpsc::channel(QUEUE);
        Ok(Self {
            id,
            address,
            calls,
            public_key: endpoint.public_key(),
            longest_message,
            events,
            task: tokio::spawn(serve(driver, endpoint, called, emit)),
        })
    }

    /// This node's number in the game.
    pub fn id(&self) -> NodeId {
        self.id
    }

    /// What the others know this node by, in a game with a key.
    pub fn public_key(&self) -> Option<PublicKey> {
        self.public_key
    }

    /// The address of its socket.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    async fn call(
        &self,
        call: impl FnOnce(&mut Endpoint, Time) + Send + 'static,
    ) -> Result<(), Error> {
        self.calls
            .send(Box::new(call))
            .await
            .map_err(|_| Error::NotInGame)
    }

    /// Sends a message to every other player. Like UDP, it may be lost or overtaken.
    pub async fn send(&self, payload: impl Into<Vec<u8>>) -> Result<(), Error> {
        let payload = payload.into();
        Error::unless_within(self.longest_message, &payload)?;
        // It can fail only while the node is being admitted anew, which is one more way to lose a message.
        self.call(move |endpoint, now| drop(endpoint.send(now, &payload)))
            .await
    }

    /// Sends a message to these players alone. See [`Endpoint::send_to`].
    pub async fn send_to(
        &self,
        players: impl IntoIterator<Item = NodeId>,
        payload: impl Into<Vec<u8>>,
    ) -> Result<(), Error> {
        let players = NodeSet::from_iter(players);
        let payload = payload.into();
        Error::unless_within(self.longest_message, &payload)?;
        self.call(move |endpoint, now| drop(endpoint.send_to(now, players, &payload)))
            .await
    }

    /// The next message, with its header already taken off. Other events are passed over. It is safe to cancel.
    pub async fn recv(&mut self) -> Result<Message, Error> {
        loop {
            if let Event::Message(message) = self.next_event().await? {
                return Ok(message);
            }
        }
    }

    /// The next event, messages included. It is safe to cancel.
    pub async fn next_event(&mut self) -> Result<Event, Error> {
        let event = self.events.recv().await.ok_or(Error::NotInGame)?;
        if let Event::Admitted(id) = event {
            self.id = id;
        }
        Ok(event)
    }

    /// See [`Endpoint::set_state`].
    pub async fn set_state(&self, state: impl Into<Vec<u8>>) -> Result<(), Error> {
        let state = state.into();
        Error::unless_within(MAX_MESSAGE, &state)?;
        self.call(move |endpoint, _| drop(endpoint.set_state(&state)))
            .await
    }

    /// See [`Endpoint::set_pose`].
    pub async fn set_pose(&self, player: NodeId, pose: Pose) -> Result<(), Error> {
        self.call(move |endpoint, _| endpoint.set_pose(player, pose))
            .await
    }

    /// Links, routes and counters.
    pub async fn stats(&self) -> Result<Stats, Error> {
        self.ask(Endpoint::stats).await
    }

    /// See [`Endpoint::member`].
    pub async fn member(&self, id: NodeId) -> Result<Option<MemberInfo>, Error> {
        self.ask(move |endpoint| endpoint.member(id)).await
    }

    async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&Endpoint) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        self.call(|endpoint, _| drop(reply.send(question(endpoint))))
            .await?;
        answer.await.map_err(|_| Error::NotInGame)
    }

    /// Leaves the game, and waits up to a second for the others to confirm it.
    pub async fn leave(self) -> Result<(), Error> {
        drop(self.calls);
        let ended = self
            .task
            .await
            .unwrap_or_else(|panic| Err(std::io::Error::other(panic)));
        ended.map_err(socket_failed)
    }
}

fn socket_failed(cause: std::io::Error) -> Error {
    Error::Io("use the UDP socket", cause)
}

/// Waits until a message can be sent: this node is admitted, and has reached a member if it knows of any. It fails at once
/// if none of the `contacts` can be sent to.
async fn be_admitted(
    driver: &mut Driver,
    endpoint: &mut Endpoint,
    contacts: usize,
) -> Result<NodeId, Error> {
    let mut closed_contacts = 0;
    let admission = async {
        let id = loop {
            match endpoint.poll_event() {
                Some(Event::Admitted(id)) => break id,
                Some(Event::Refused) => return Err(Error::Refused),
                Some(Event::SendFailed(to, reason)) => {
                    closed_contacts += 1;
                    if closed_contacts == contacts {
                        return Err(Error::Io(
                            "send",
                            std::io::Error::other(format!("to {to}: {reason}")),
                        ));
                    }
                }
                _ => driver.step(endpoint).await.map_err(socket_failed)?,
            }
        };
        while endpoint.peers().is_empty() && !endpoint.roster().is_empty() {
            driver.step(endpoint).await.map_err(socket_failed)?;
        }
        Ok(id)
    };

    let admitted = timeout(JOIN_PATIENCE, admission).await;
    admitted.unwrap_or(Err(Error::NoAnswer))
}

async fn serve(
    mut driver: Driver,
    mut endpoint: Endpoint,
    mut calls: mpsc::Receiver<Call>,
    events: mpsc::Sender<Event>,
) -> std::io::Result<()> {
    let mut next_event = None;
    loop {
        driver.flush(&mut endpoint).await;
        next_event = next_event.or_else(|| endpoint.poll_event());
        tokio::select! {
            Ok(room) = events.reserve(), if next_event.is_some() => {
                room.send(next_event.take().expect("the branch runs only with an event"));
            }
            call = calls.recv() => match call {
                Some(call) => call(&mut endpoint, driver.now()),
                None => break,
            },
            stepped = driver.step(&mut endpoint) => stepped?,
        }
    }
    endpoint.leave(driver.now());
    let farewell = async {
        while endpoint.next_deadline().is_some() {
            driver.step(&mut endpoint).await?;
        }
        Ok(())
    };
    timeout(LEAVE_PATIENCE, farewell).await.unwrap_or(Ok(()))
}
