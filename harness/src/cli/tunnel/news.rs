//! Tells the user of the LAN's members and their paths, on standard error, since the output is the command's.

use laglab_node::{Departure, Endpoint, Event, NodeId, Path, PeerStats, PerNode, Reach, Time};

use super::{LOOK, address_of};
use crate::console::warn;
use crate::units::{millis, round};

/// Enough of a public key to check it over the phone.
const KEY_DIGITS: usize = 16;

#[derive(Default)]
pub struct News {
    is_speaking: bool,
    look_at: Time,
    /// For each member whose joining has been told, the path that was last told.
    told: PerNode<Option<Path>>,
}

fn tell(member: NodeId, what: impl std::fmt::Display) {
    warn(format!("tunnel: {} {what}", address_of(member)));
}

fn short(key: Option<laglab_node::PublicKey>) -> String {
    key.map(|key| format!("{:.KEY_DIGITS$}", key.to_string()))
        .unwrap_or_default()
}

impl News {
    pub fn on_admitted(&mut self, me: NodeId, endpoint: &Endpoint) {
        self.is_speaking = true;
        tell(
            me,
            format!(
                "is this machine, with the key {}",
                short(endpoint.public_key())
            ),
        );
    }

    pub fn fall_silent(&mut self) {
        self.is_speaking = false;
    }

    pub fn on_event(&mut self, event: Event) {
        match event {
            Event::Joined(_) => self.look_at = Time::ZERO,
            Event::Departed(member, reason) if self.is_speaking => {
                self.told.remove(member);
                tell(
                    member,
                    if reason == Departure::TimedOut {
                        "has timed out"
                    } else {
                        "has left"
                    },
                );
            }
            Event::Reach(member, Reach::Unreachable) if self.is_speaking => {
                self.told.get_mut(member).map(Option::take);
                tell(member, "cannot be reached");
            }
            Event::SendFailed(to, reason) => warn(format!("tunnel: cannot send to {to}: {reason}")),
            _ => {}
        }
    }

    pub fn look(&mut self, now: Time, endpoint: &Endpoint) {
        if !self.is_speaking || now < self.look_at {
            return;
        }
        self.look_at = now + LOOK;

        for peer in endpoint.stats().peers {
            let Some(member) = endpoint
                .member(peer.id)
                .filter(|it| it.reach != Reach::Unreachable)
            else {
                continue;
            };
            let told = self.told.slot(peer.id).get_or_insert_with(|| {
                tell(
                    peer.id,
                    format!("has joined, with the key {}", short(member.public_key)),
                );
                None
            });

            let is_known =
                !peer.route.is_empty() || peer.link.is_some_and(|link| link.rtt.is_some());
            if is_known && told.as_ref() != Some(&peer.route) {
                *told = Some(peer.route.clone());
                tell(peer.id, describe_path(&peer, member.address));
            }
        }
    }
}

fn describe_path(peer: &PeerStats, address: Option<std::net::SocketAddr>) -> String {
    let relays = Vec::from_iter(
        peer.route
            .iter()
            .map(|&relay| address_of(relay).to_string()),
    );
    match peer.link.and_then(|link| link.rtt).zip(address) {
        Some((rtt, address)) if relays.is_empty() => format!(
            "is reached directly at {address}, with a round trip of {} ms",
            round(millis(rtt))
        ),
        _ => format!("is reached through {}", relays.join(" and then ")),
    }
}
