//! A queue, and the packet that is being sent from it.

use std::time::Duration;

use laglab_node::Time;

use super::playback::Playback;
use crate::network::queue::{Limit, Queue, Signals, Waiting};
use crate::network::{Cause, Packet};

/// What decides how long a packet takes to send.
pub enum Pace<'a> {
    /// Bits a second.
    Rate(f64),
    Trace(&'a mut Playback),
    Unlimited,
}

pub struct Transmitter<P> {
    queue: Queue<P>,
    sending: Option<Sending<P>>,
    /// A frame can be read after its time, and must then not use capacity that has been spent.
    free_at: Time,
    /// The part of a ns left over, which at high rates adds up.
    carry: f64,
}

struct Sending<P> {
    packet: Packet<P>,
    /// The bytes that were left at `from`.
    bytes: f64,
    from: Time,
    until: Time,
}

/// A packet whose turn has come.
pub struct Turn {
    pub until: Time,
    /// When it entered the network.
    pub entered: Time,
}

impl<P> Transmitter<P> {
    pub fn new(queue: Queue<P>) -> Self {
        Self {
            queue,
            sending: None,
            free_at: Time::ZERO,
            carry: 0.0,
        }
    }

    pub fn waiting_bytes(&self) -> u64 {
        self.queue.backlog().bytes
    }

    /// How many packets it holds.
    pub fn held(&self) -> u64 {
        self.queue.backlog().packets + u64::from(self.sending.is_some())
    }

    pub fn enqueue(&mut self, waiting: Waiting<P>, limit: Limit, signals: &mut Signals<P>) {
        // On an idle link it has no need to wait, however little may.
        let is_idle = self.held() == 0;
        let limit = if is_idle { Limit::None } else { limit };
        self.queue.enqueue(waiting, limit, signals);
    }

    /// Begins to send the next packet, if the link is free and one waits, and says how long that has waited.
    pub fn begin(&mut self, now: Time, pace: Pace, signals: &mut Signals<P>) -> Option<Duration> {
        if self.sending.is_some() {
            return None;
        }

        let from = now.max(self.free_at);
        let Waiting { packet, since } = self.queue.dequeue(from, signals)?;
        self.send(from, f64::from(packet.bytes()), packet, pace);
        Some(from - since)
    }

    pub fn turn(&self) -> Option<Turn> {
        let sending = self.sending.as_ref()?;
        Some(Turn {
            until: sending.until,
            entered: sending.packet.entered,
        })
    }

    /// Sends the rest of the present packet at another pace.
    pub fn change_pace(&mut self, now: Time, pace: Pace) -> Option<Turn> {
        let sending = self.sending.take()?;
        let now = now.max(sending.from);
        let share_left = if now < sending.until {
            (sending.until - now).div_duration_f64(sending.until - sending.from)
        } else {
            0.0
        };
        self.send(now, sending.bytes * share_left, sending.packet, pace);
        self.turn()
    }

    fn send(&mut self, from: Time, bytes: f64, packet: Packet<P>, pace: Pace) {
        let until = match pace {
            Pace::Rate(rate) => {
                let nanos = bytes * 8e9 / rate + self.carry;
                self.carry = nanos.fract();
                from + Duration::from_nanos(nanos as u64)
            }
            Pace::Trace(playback) => playback.send(from, bytes.ceil() as u32),
            Pace::Unlimited => from,
        };

        self.sending = Some(Sending {
            packet,
            bytes,
            from,
            until,
        });
    }

    /// The packet whose last bit has left by now.
    pub fn finish(&mut self, now: Time) -> Option<Packet<P>> {
        let sent = self.sending.take_if(|sending| sending.until <= now)?;
        self.free_at = sent.until;
        Some(sent.packet)
    }

    pub fn take_waiting(&mut self) -> Vec<Waiting<P>> {
        self.queue.drain()
    }

    /// Hands what waits to another discipline.
    pub fn replace_queue(&mut self, mut queue: Queue<P>, signals: &mut Signals<P>) {
        for waiting in self.queue.drain() {
            queue.enqueue(waiting, Limit::None, signals);
        }
        self.queue = queue;
    }

    pub fn drop_all(&mut self, cause: Cause, signals: &mut Signals<P>) {
        let sending = self.sending.take().map(|sending| sending.packet);
        let waiting = self.queue.drain().into_iter().map(|it| it.packet);
        let all = sending.into_iter().chain(waiting);
        signals.dropped.extend(all.map(|packet| (packet, cause)));
    }
}
