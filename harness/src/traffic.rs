//! Built-in traffic, as every back end is given it.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::network::{Host, Protocol, Service};

/// What one host sends to another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stream {
    pub from: Host,
    pub to: Host,
    pub port: u16,
    /// From time zero. Without an end it lasts as long as the trial does.
    pub at: Duration,
    pub until: Option<Duration>,
    pub load: Load,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Load {
    Tcp {
        algorithm: String,
        connections: usize,
    },
    Udp(Pacing),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Pacing {
    /// Of each datagram's payload.
    pub size: usize,
    pub interval_s: f64,
    /// The part of an interval before the first datagram. It differs between repeats, since which of two even flows
    /// finds a queue full depends on it.
    pub phase: f64,
}

impl Pacing {
    /// When a datagram is due, from the stream's start. They count from 0.
    pub fn due(self, datagram: u64) -> Duration {
        Duration::from_secs_f64((datagram as f64 + self.phase) * self.interval_s)
    }
}

impl Stream {
    pub fn service(&self) -> Service {
        Service {
            from: self.from,
            to: self.to,
            protocol: match self.load {
                Load::Tcp { .. } => Protocol::TCP,
                Load::Udp(_) => Protocol::UDP,
            },
            port: self.port,
        }
    }

    /// From when its first packet is due at the latest, until its last is at the earliest.
    pub fn planned(&self, duration: Duration) -> Range<Duration> {
        let interval = match self.load {
            Load::Udp(pacing) => Duration::from_secs_f64(pacing.interval_s),
            Load::Tcp { .. } => Duration::ZERO,
        };
        self.at + interval..self.until.unwrap_or(duration).saturating_sub(interval)
    }

    pub fn algorithm(&self) -> Option<&str> {
        match &self.load {
            Load::Tcp { algorithm, .. } => Some(algorithm),
            Load::Udp(_) => None,
        }
    }
}
