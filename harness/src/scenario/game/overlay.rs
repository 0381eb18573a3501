//! The `overlay` key: the game's modes, carrying the packets of the user's own programs.

use std::time::Duration;

use laglab_node::{LONGEST_ON_ETHERNET, Mode, NodeId, Probing, Profile, Tested};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{GameSpec, ModeName, ProbingName, ProfileName, TestedName};
use crate::address::{self, NETWORK, PRIVATE_NETWORK};
use crate::network::{Addresses, Layout, Owner};
use crate::overlay::Directory;
use crate::scenario::forms::Many;
use crate::scenario::hosts::{Hosts, Name, Names};
use crate::scenario::source::Fault;
use crate::trial::Game;
use crate::units::Span;

const USUAL_MODES: [Mode; 3] = [Mode::P2p, Mode::Angel, Mode::Adaptive];

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OverlaySpec {
    /// The hosts whose packets to one another it carries, and which relay (all).
    hosts: Option<Names>,
    /// The modes to compare (p2p, angel and adaptive).
    #[schemars(with = "Option<Many<ModeName>>")]
    modes: Option<Many<Mode>>,
    /// A packet this late or later counts as late (100ms).
    deadline: Option<Span>,
    /// Encrypts every datagram, as the library does by default (true).
    authenticate: Option<bool>,
    /// ANGEL's time between probes; a list sweeps it (100ms).
    probe_interval: Option<Many<Span>>,
    /// The least time that ANGEL waits for a probe (400ms).
    probe_timeout: Option<Span>,
    /// ANGEL's thresholds (wired).
    #[schemars(with = "Option<ProfileName>")]
    profile: Option<Profile>,
    /// Whether each of ANGEL's probes waits for the one before (overlapping).
    #[schemars(with = "Option<ProbingName>")]
    probing: Option<Probing>,
    /// Which path ANGEL holds to its thresholds (path-in-use).
    #[schemars(with = "Option<TestedName>")]
    tested: Option<Tested>,
    /// ANGEL's master: a host, or `elected` (elected).
    master: Option<Name>,
    /// Hosts from the most powerful down; the election then puts power before latency.
    power: Option<Names>,
}

impl OverlaySpec {
    /// The same settings as the sample game would take them.
    pub fn protocol(&self) -> GameSpec {
        let Self {
            hosts,
            modes,
            deadline,
            authenticate,
            probe_interval,
            probe_timeout,
            profile,
            probing,
            tested,
            master,
            power,
        } = self.clone();
        GameSpec {
            players: hosts,
            modes: modes.or(Some(Many(USUAL_MODES.into()))),
            deadline,
            authenticate: authenticate.or(Some(true)),
            probe_interval,
            probe_timeout,
            profile,
            probing,
            tested,
            master,
            power,
            ..GameSpec::default()
        }
    }

    pub fn resolve(
        &self,
        mode: Mode,
        hosts: &Hosts,
        layout: &Layout,
        seed: u64,
        duration: Duration,
    ) -> Result<Game, Fault> {
        if mode.has_server() {
            return Fault::at(
                "overlay.modes",
                format!("`{mode}` is for the sample game; an overlay has p2p, angel and adaptive"),
            );
        }
        let named = self
            .hosts
            .as_ref()
            .map(|names| hosts.group("overlay.hosts", names))
            .transpose()?;
        if named.map_or(hosts.names.len(), |named| named.len()) < 2 {
            return Fault::at("overlay.hosts", "an overlay needs two hosts");
        }

        let mut game = self
            .protocol()
            .resolve(mode, hosts, layout, seed, duration)
            .map_err(as_overlays)?;
        for (_, part) in game.parts.iter_mut() {
            part.config.longest_message = LONGEST_ON_ETHERNET;
            // On the bare network nothing is sealed.
            if mode == Mode::P2p {
                part.config.security = laglab_node::Security::Unauthenticated;
            }
        }
        game.overlay = Some(directory(game.shared().members.iter(), layout));
        Ok(game)
    }
}

fn as_overlays(fault: Fault) -> Fault {
    Fault {
        path: fault.path.replacen("game", "overlay", 1),
        ..fault
    }
}

/// A host has the addresses of all its interfaces, as they are at the start.
fn directory(members: impl Iterator<Item = NodeId>, layout: &Layout) -> Directory {
    let addresses = Addresses::new(layout);
    let mut directory = Directory {
        broadcasts: [NETWORK, PRIVATE_NETWORK]
            .map(address::broadcast_beside)
            .into(),
        ..Directory::default()
    };

    for member in members {
        for interface in layout.interfaces_of(member.index()).map(Owner::Interface) {
            directory
                .owners
                .insert(addresses.v4(interface).into(), member);
            directory
                .owners
                .insert(addresses.v6(interface).into(), member);
        }
    }
    directory
}
