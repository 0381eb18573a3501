//! Foresees the outside ports of a NAT that gives them out in order, one for each new destination.
//!
//! A node cannot ask its NAT. But it knows in which order it first sent to each destination, and some of those have
//! told it the port that they see. Other hosts behind the NAT make the true port a little higher.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use crate::Time;

/// Most NATs forget an idle destination after about this long (RFC 4787 asks for more, and few obey).
const MAPPING_LIFE: Duration = Duration::from_secs(30);
const MOST_MAPPINGS: usize = 4096;

struct Mapping {
    place: u16,
    used_at: Time,
}

/// A mapping whose port is known.
#[derive(Clone, Copy)]
struct Sighting {
    place: u16,
    port: u16,
}

#[derive(Default)]
pub struct OwnPorts {
    mappings: BTreeMap<SocketAddr, Mapping>,
    /// It wraps, as ports do.
    opened: u16,
    latest: Option<Sighting>,
}

impl OwnPorts {
    pub fn on_send(&mut self, now: Time, to: SocketAddr) {
        let is_alive = |mapping: &Mapping| now - mapping.used_at < MAPPING_LIFE;
        if let Some(mapping) = self.mappings.get_mut(&to).filter(|it| is_alive(it)) {
            mapping.used_at = now;
            return;
        }

        if self.mappings.len() == MOST_MAPPINGS {
            self.mappings.retain(|_, mapping| is_alive(mapping));
        }
        if self.mappings.len() < MOST_MAPPINGS {
            self.mappings.insert(
                to,
                Mapping {
                    place: self.opened,
                    used_at: now,
                },
            );
        }
        self.opened = self.opened.wrapping_add(1);
    }

    /// The member at `witness` sees this node at `port`.
    pub fn on_seen(&mut self, witness: SocketAddr, port: u16) {
        let Some(&Mapping { place, .. }) = self.mappings.get(&witness) else {
            return;
        };
        let age = |place: u16| self.opened.wrapping_sub(place);
        if self
            .latest
            .is_none_or(|latest| age(place) <= age(latest.place))
        {
            self.latest = Some(Sighting { place, port });
        }
    }

    /// The NAT has forgotten everything, and has since been sent to each of `destinations`.
    pub fn start_over(&mut self, now: Time, destinations: impl Iterator<Item = SocketAddr>) {
        *self = Self::default();
        for to in destinations {
            self.on_send(now, to);
        }
    }

    fn port_at(&self, place: u16) -> Option<u16> {
        let latest = self.latest?;
        Some(latest.port.wrapping_add(place.wrapping_sub(latest.place)))
    }

    pub fn towards(&self, destination: SocketAddr) -> Option<u16> {
        self.port_at(self.mappings.get(&destination)?.place)
    }

    pub fn next(&self) -> Option<u16> {
        self.port_at(self.opened)
    }
}
