//! Hands packets to the radio, and takes them on from it.

use laglab_node::Time;

use super::forwarding::segments_of;
use super::radio::Report;
use super::{Event, Network, Packet, Payload, Size};

/// The medium moves after all that is offered to it at one moment, so that a broadcast's copies are one frame.
const AIR_RANK: u64 = u64::MAX;

impl<P: Payload> Network<P> {
    pub(super) fn enter_air(&mut self, now: Time, packet: &Packet<P>) {
        if let Some(medium) = &mut self.medium {
            for segment in segments_of(packet) {
                medium.offer(now, segment);
            }
        }
        self.follow_air(now);
    }

    /// It does nothing if the medium's plans have changed since the step was scheduled.
    pub(super) fn step_air(&mut self, now: Time) {
        if self.air_due.take_if(|due| *due <= now).is_none() {
            return;
        }

        if let Some((medium, radio)) = self.medium.as_mut().zip(self.layout.radio.as_ref()) {
            medium.step(radio, self.bounds, now);
        }
        self.follow_air(now);
    }

    /// Acts on what the medium has done, and waits for its next step.
    fn follow_air(&mut self, now: Time) {
        let Some(medium) = &mut self.medium else {
            return;
        };
        let reports = std::mem::take(&mut medium.reports);

        if let Some(next) = medium.next_time()
            && self.air_due.is_none_or(|due| next < due)
        {
            self.air_due = Some(next);
            self.events.add_ranked(next, AIR_RANK, Event::Air);
        }

        for report in reports {
            match report {
                Report::Turn { from, waited } if self.has_started => {
                    let meter = self.links.meter(self.links.radio(from), now);
                    meter.wait(self.bounds, now, waited);
                }
                Report::Turn { .. } => {}
                Report::Carried { from, bytes } => {
                    let id = self.links.radio(from);
                    self.links.count(id, self.bounds, now, Size::single(bytes));
                }
                Report::Arrived(packet) => self.carry(now, packet),
                Report::Lost(packet, cause) => {
                    self.discard_on(now, self.links.radio(packet.sender()), &packet, cause);
                }
            }
        }
    }
}
