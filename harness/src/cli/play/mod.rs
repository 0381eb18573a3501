//! `laglab play`: the sample game on the library's own `Session`.

mod screen;

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use laglab_node::{Config, Entry, Event, Mode, NodeId, Path, Profile, Session, Time};

use self::screen::{Input, Screen};
use super::shell::{network_of, visit};
use super::tunnel::KEY_VARIABLE;
use crate::backend::{Backend, Job};
use crate::campaign::Request;
use crate::game::{Game, Rules, Sync, Workload};
use crate::network::Addresses;
use crate::trial::Program;
use crate::{address, sys};

const TICK: Duration = Duration::from_millis(50);
const MOST_HOSTS: usize = 50;

#[derive(Args)]
pub struct Play {
    /// Play on this scenario's first host, with a bot on each of the others [default: on loopback]
    #[arg(conflicts_with_all = ["listen", "join", "bots"])]
    scenario: Option<String>,
    /// How messages travel
    #[arg(long, default_value = "angel", value_parser = ["p2p", "angel", "adaptive"])]
    mode: String,
    /// Use ANGEL's wireless thresholds
    #[arg(long)]
    wireless: bool,
    /// Bots that play beside you [default: 2, or 0 with --listen or --join]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(..MOST_HOSTS as i64))]
    bots: Option<u8>,
    /// Host a game for others at this address. All players need the same secret in $LAGLAB_KEY
    #[arg(long, value_name = "ADDRESS:PORT")]
    listen: Option<SocketAddr>,
    /// Join the game that a player hosts there
    #[arg(long, value_name = "HOST:PORT")]
    join: Option<String>,
    /// Be a bot, with no screen
    #[arg(long)]
    bot: bool,
    /// Show players by these names, in the order of their numbers, and take this number
    #[arg(long, hide = true, num_args = 2, value_names = ["NUMBER", "NAMES"])]
    seat: Vec<String>,
}

/// What has come from another player.
pub struct Heard {
    via: Path,
    latency: Duration,
    at: Duration,
}

/// Updates are stamped by the wall clock, so between machines a latency is only as good as their clocks agree.
fn clock() -> Duration {
    sys::wall_clock() - Time::ZERO
}

impl Play {
    pub fn execute(self) -> Result<i32> {
        ensure!(
            self.bot || std::io::stdout().is_terminal(),
            "`play` needs a terminal"
        );
        match &self.scenario {
            Some(scenario) => self.inside(scenario),
            None => tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?
                .block_on(self.play())
                .map(|()| 0),
        }
    }

    fn inside(&self, scenario: &str) -> Result<i32> {
        let (scenario, mut trial) = network_of(
            &Request {
                scenario: scenario.into(),
                ..Request::default()
            },
            None,
        )?;
        ensure!(
            trial.hosts.len() <= MOST_HOSTS,
            "`play` takes at most {MOST_HOSTS} hosts"
        );

        let wireless = self.wireless
            || scenario
                .source
                .value
                .pointer("/game/profile")
                .is_some_and(|profile| profile == "wireless");
        let addresses = Addresses::new(&trial.layout);
        let names = address::slugs(&trial.hosts).join(",");
        let command = |host: usize| {
            format!(
                "exec /proc/1/exe play --mode {} {} --seat {host} '{names}'",
                self.mode,
                if wireless { "--wireless" } else { "" }
            )
        };

        let entry = trial
            .programs
            .iter()
            .map(|program| program.entry + 1)
            .max()
            .unwrap_or(0);
        for host in 1..trial.hosts.len() {
            let command = format!(
                "{} --bot --join {}:{}",
                command(host),
                addresses.seen_from(&trial.layout, host, 0),
                address::GAME_PORT
            );
            trial.programs.push(Program {
                entry,
                host,
                command,
                background: true,
                ready: None,
                at: Some(Duration::ZERO),
                timeout: None,
                ok_status: vec![0],
                patterns: Vec::new(),
            });
        }

        // Nobody outside the sandbox can reach this game.
        trial
            .environment
            .insert(KEY_VARIABLE.into(), "sandbox".into());
        let own = format!("{} --listen 0.0.0.0:{}", command(0), address::GAME_PORT);
        visit(
            Job {
                trial,
                backend: Backend::Pipe,
                folder: Default::default(),
                pcap: false,
                crowd: 1,
            },
            None,
            0,
            &["/bin/sh".into(), "-c".into(), own.into()],
        )
    }

    async fn play(&self) -> Result<()> {
        let with_others = self.listen.is_some() || self.join.is_some();
        let key = match std::env::var(KEY_VARIABLE) {
            Err(_) if !with_others => {
                rand::TryRng::try_next_u64(&mut rand::rngs::SysRng)?.to_string()
            }
            key => key.with_context(|| {
                format!("playing with others needs a shared secret; set ${KEY_VARIABLE}")
            })?,
        };

        let mode = Mode::ALL
            .into_iter()
            .find(|mode| mode.name() == self.mode)
            .context("unknown mode")?;
        let mut config = Config::new(mode, key);
        config.angel.profile = if self.wireless {
            Profile::Wireless
        } else {
            Profile::Wired
        };
        let own = Config {
            id: self
                .seat
                .first()
                .map(|number| number.parse().map(NodeId))
                .transpose()?,
            ..config.clone()
        };

        let member = self.join.as_ref().map(|name| {
            name.to_socket_addrs()
                .ok()
                .and_then(|mut all| all.next())
                .with_context(|| format!("cannot find `{name}`; give HOST:PORT"))
        });
        let session = match (member.transpose()?, self.listen) {
            (Some(member), Some(listen)) => {
                Session::open(listen, Entry::Join(vec![member]), own).await?
            }
            (Some(member), None) => Session::join(member, own).await?,
            (None, listen) => {
                Session::host(listen.unwrap_or(([127, 0, 0, 1], 0).into()), own).await?
            }
        };

        for _ in 0..self.bots.unwrap_or(if with_others { 0 } else { 2 }) {
            tokio::spawn(run(
                Session::join(session.local_addr(), config.clone()).await?,
                None,
            ));
        }

        let names = self
            .seat
            .get(1)
            .map(|names| names.split(',').map(String::from).collect())
            .unwrap_or_default();
        run(
            session,
            (!self.bot).then(|| Screen::open(mode, names)).transpose()?,
        )
        .await
    }
}

async fn run(mut session: Session, mut screen: Option<Screen>) -> Result<()> {
    let mut game = Game::new(
        Rules {
            seed: 1,
            tick: TICK,
            sync: Sync::Time,
            workload: Workload::Fixed(48),
        },
        session.id(),
    );
    let mut heard = BTreeMap::new();
    let mut ticks = tokio::time::interval(TICK);
    if screen.is_some() {
        let here = game.character(clock()).position;
        game.steer(clock(), here);
    }

    loop {
        tokio::select! {
            event = session.next_event() => match event? {
                Event::Message(message) => {
                    if let Some(update) = game.receive(clock(), message.from, &message.payload).filter(|_| !message.repaired) {
                        heard.insert(message.from, Heard { via: message.via, latency: clock().saturating_sub(update.sent_at), at: clock() });
                    }
                }
                Event::Left(player) => {
                    game.forget(player);
                    heard.remove(&player);
                }
                _ => {}
            },
            _ = ticks.tick() => {
                if let Some(message) = game.tick(clock()) {
                    session.send(message).await?;
                }
                let Some(screen) = &mut screen else { continue };
                let stats = session.stats().await?;
                let own = game.character(clock());
                screen.draw(clock(), (session.id(), own), &game, &heard, &stats)?;
                match screen.input(own.pointer)? {
                    Input::Pointer(pointer) if pointer != own.pointer => game.steer(clock(), pointer),
                    Input::Pointer(_) => {}
                    Input::Quit => return Ok(session.leave().await?),
                }
            }
        }
    }
}
