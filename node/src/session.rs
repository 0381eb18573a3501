use std::net::SocketAddr;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::driver::Driver;
use crate::endpoint::check_length;
use crate::{Config, Endpoint, Entry, Error, Event, Machine, Message, NodeId, Pose, Stats, Time};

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
        let any = if member.is_ipv4() {
            SocketAddr::from(([0; 4], 0))
        } else {
            SocketAddr::from(([0; 16], 0))
        };
        Self::open(any, Entry::Join(vec![member]), config).await
    }

    /// Enters a game from `listen` in any of the ways there are, and waits up to ten seconds to be admitted.
    pub async fn open(listen: SocketAddr, entry: Entry, config: Config) -> Result<Self, Error> {
        let failed = |cause| Error::Io("use the UDP socket", cause);
        let mut driver = Driver::bind(listen)
            .await
            .map_err(|cause| Error::Io("bind the UDP socket", cause))?;
        let address = driver.socket().local_addr().map_err(failed)?;
        let mut endpoint = Endpoint::new(config, entry, driver.now())?;
        let admission = async {
            loop {
                match endpoint.poll_event() {
                    Some(Event::Admitted(id)) => return Ok(id),
                    Some(Event::Refused) => return Err(Error::Refused),
                    _ => driver.step(&mut endpoint).await.map_err(failed)?,
                };
            }
        };
        let id = timeout(JOIN_PATIENCE, admission)
            .await
            .map_err(|_| Error::NoAnswer)??;
        let ((calls, called), (emit, events)) = (mpsc::channel(QUEUE), mpsc::channel(QUEUE));
        Ok(Self {
            id,
            address,
            calls,
            events,
            task: tokio::spawn(serve(driver, endpoint, called, emit)),
        })
    }

    /// This node's number in the game.
    pub fn id(&self) -> NodeId {
        self.id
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
        check_length(&payload)?;
        // It can fail only while the node is being admitted anew, which is one more way to lose a message.
        self.call(move |endpoint, now| drop(endpoint.send(now, &payload)))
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
        check_length(&state)?;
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
        let (reply, stats) = oneshot::channel();
        self.call(|endpoint, _| drop(reply.send(endpoint.stats())))
            .await?;
        stats.await.map_err(|_| Error::NotInGame)
    }

    /// Leaves the game, and waits up to a second for the others to confirm it.
    pub async fn leave(self) -> Result<(), Error> {
        drop(self.calls);
        let ended = self
            .task
            .await
            .unwrap_or_else(|panic| Err(std::io::Error::other(panic)));
        ended.map_err(|cause| Error::Io("use the UDP socket", cause))
    }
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
