//! Built-in UDP traffic in virtual time.

use laglab_node::Time;

use super::{SimNetwork, UdpDatagram, send};

use crate::network::{Addresses, Timetable};
use crate::traffic::{Load, Pacing};
use crate::trial::Trial;

/// The senders' ports count from here, as a kernel's would.
const FIRST_PORT: u16 = 32_768;

pub struct Traffic<'a> {
    trial: &'a Trial,
    /// Those at the start. Like any program, a sender does not learn of a new one.
    addresses: Addresses,
    zero: Time,
    due: Timetable<Next>,
}

/// A stream's next datagram.
#[derive(Clone, Copy)]
struct Next {
    stream: usize,
    pacing: Pacing,
    number: u64,
}

impl<'a> Traffic<'a> {
    pub fn new(trial: &'a Trial) -> Self {
        Self {
            trial,
            addresses: Addresses::new(&trial.layout),
            zero: Time::ZERO,
            due: Timetable::default(),
        }
    }

    pub fn start(&mut self, zero: Time) {
        self.zero = zero;
        for (stream, it) in self.trial.traffic.iter().enumerate() {
            if let Load::Udp(pacing) = it.load {
                self.schedule(Next {
                    stream,
                    pacing,
                    number: 0,
                });
            }
        }
    }

    fn schedule(&mut self, next: Next) {
        let stream = &self.trial.traffic[next.stream];
        let due = stream.at + next.pacing.due(next.number);
        if due < stream.until.unwrap_or(self.trial.duration) {
            self.due.add(self.zero + due, next);
        }
    }

    pub fn next_time(&self) -> Option<Time> {
        self.due.next_time()
    }

    /// Sends a datagram if one is due, and says whether one was.
    pub fn send(&mut self, now: Time, network: &mut SimNetwork) -> bool {
        let Some((_, next)) = self.due.take(now) else {
            return false;
        };

        let stream = &self.trial.traffic[next.stream];
        let receiver = self
            .addresses
            .seen_from(&self.trial.layout, stream.from, stream.to);
        let datagram = UdpDatagram {
            from: stream.from,
            from_port: FIRST_PORT + next.stream as u16,
            to: (receiver, stream.port).into(),
            length: next.pacing.size,
            payload: Vec::new(),
        };
        send(network, now, datagram);

        self.schedule(Next {
            number: next.number + 1,
            ..next
        });
        true
    }
}
