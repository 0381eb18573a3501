//! The shared air, frame by frame: who sends, who receives it, and whether it is acknowledged.

use std::sync::Arc;
use std::time::Duration;

use laglab_node::{Time, derive_seed};

use super::Radio;
use super::signal::{Heard, Level, Signals, failure_chance};
use super::standard::{DataRate, SIFS};
use super::station::{Activity, Address, Frame, PastBroadcast, Reception, Station};
use crate::network::observe::Bounds;
use crate::network::{Cause, Condition, Host, Packet, Timetable};

/// For each station, with the one being sent.
const QUEUE_FRAMES: usize = 50;
/// Links before the air may bring a broadcast's copies to it at different times. So many of a station's are remembered.
const PAST_BROADCASTS: usize = 16;
/// The sample game's, with its headers.
const SMALL_PACKET: u32 = 76;

/// What the medium has to tell the network.
pub enum Report<P> {
    /// A frame's first attempt has begun, this long after it came.
    Turn {
        from: Host,
        waited: Duration,
    },
    /// A frame has reached its receiver, or has been broadcast.
    Carried {
        from: Host,
        bytes: u32,
    },
    Arrived(Packet<P>),
    Lost(Packet<P>, Cause),
}

/// Of one station, over the measured time.
#[derive(Clone, Copy, Default)]
pub struct AirUsage {
    /// Of its frames, and of its acknowledgements of others'.
    pub airtime: Duration,
    pub attempts: u64,
    pub retries: u64,
    /// Attempts that would have succeeded, but for another frame.
    pub collisions: u64,
}

#[derive(Clone, Copy)]
enum Kind {
    Data(Address),
    Ack { to: Host },
}

#[derive(Clone)]
struct Transmission {
    id: u64,
    from: Host,
    kind: Kind,
    rate: DataRate,
    began: Time,
    /// At each host.
    levels: Arc<[Level]>,
}

enum Event {
    Sensed(Transmission),
    Ended(Transmission),
    AckDue {
        from: Host,
        to: Host,
        rate: DataRate,
    },
    AckTimeout {
        station: Host,
        cause: Cause,
    },
}

/// What a step needs to know.
#[derive(Clone, Copy)]
struct Moment<'a> {
    radio: &'a Radio,
    bounds: Bounds,
    now: Time,
}

pub struct Medium<P> {
    pub reports: Vec<Report<P>>,
    pub usage: Vec<AirUsage>,
    /// The measured time for which any station was sending.
    pub busy: Duration,

    signals: Signals,
    stations: Vec<Station<P>>,
    events: Timetable<Event>,
    transmissions: u64,
    busy_until: Time,
}

fn seed_of(seed: u64, name: &str) -> u64 {
    derive_seed(derive_seed(seed, name, 0), "radio", 0)
}

impl<P> Medium<P> {
    /// `names` are the hosts'.
    pub fn new(radio: &Radio, names: &[String], seed: u64, now: Time) -> Self {
        let station = |name: &String| Station::new(radio.standard, seed_of(seed, name), now);
        Self {
            reports: Vec::new(),
            usage: vec![AirUsage::default(); names.len()],
            busy: Duration::ZERO,

            signals: Signals::new(names.len(), seed, now),
            stations: names.iter().map(station).collect(),
            events: Timetable::default(),
            transmissions: 0,
            busy_until: now,
        }
    }

    /// Begins the movement and the draws afresh. The frames that it holds stay.
    pub fn start(&mut self, names: &[String], seed: u64, zero: Time) {
        self.signals = Signals::new(self.stations.len(), seed, zero);
        for (station, name) in self.stations.iter_mut().zip(names) {
            station.reseed(seed_of(seed, name));
        }
    }

    /// What a small packet would meet on idle air now: a first attempt's time, and the share that would run out of
    /// retries, leaving fast fading aside.
    pub fn condition(&self, radio: &Radio, now: Time, from: Host, to: Host) -> Condition {
        let signal_dbm = self.signals.dbm(radio, now, from, to);
        let rate = data_rate(radio, from, signal_dbm);
        let attempts = radio.retries.map_or(f64::INFINITY, |it| f64::from(it + 1));
        Condition {
            delay: radio.standard.data_time(SMALL_PACKET, rate),
            loss: failure_chance(signal_dbm - rate.sensitivity_dbm).powf(attempts),
        }
    }

    pub fn set_outage(&mut self, host: Host, outage: Option<Cause>) {
        self.stations[host].outage = outage;
    }

    /// How many packets it holds.
    pub fn held(&self) -> u64 {
        let frames = self.stations.iter().flat_map(|station| &station.queue);
        frames.map(|frame| frame.packets.len() as u64).sum()
    }

    /// The packet that has been on its way for the longest is sure to need this long.
    pub fn longest_transit(&self) -> Duration {
        let firsts = self.stations.iter().filter_map(|it| it.queue.front());
        let oldest = firsts.map(|frame| frame.entered).min();
        (self.next_time().zip(oldest)).map_or(Duration::ZERO, |(next, oldest)| next - oldest)
    }

    pub fn offer(&mut self, now: Time, packet: Packet<P>) {
        let station = &mut self.stations[packet.sender()];
        let address = match packet.broadcast {
            Some(number) => Address::Broadcast(number),
            None => Address::Station(packet.receiver()),
        };

        // All copies of a broadcast are one frame.
        if let Some(number) = packet.broadcast {
            if let Some(frame) = station.queue.iter_mut().rfind(|it| it.address == address) {
                return frame.packets.push(packet);
            }
            if let Some(past) = station
                .past_broadcasts
                .iter()
                .find(|it| it.number == number)
            {
                return self.reports.push(past.report_on(packet));
            }
        }

        if station.queue.len() == QUEUE_FRAMES {
            return self.reports.push(Report::Lost(packet, Cause::QueueFull));
        }
        let frame = Frame {
            address,
            bytes: packet.bytes(),
            since: now,
            entered: packet.entered,
            packets: vec![packet],
        };
        station.enqueue(now, frame);
    }

    /// The station that will send next, if the air stays as it is.
    fn next_turn(&self) -> Option<(Time, Host)> {
        let turns = self.stations.iter().map(Station::turn).zip(0..);
        turns.filter_map(|(turn, host)| Some((turn?, host))).min()
    }

    pub fn next_time(&self) -> Option<Time> {
        let turn = self.next_turn().map(|(time, _)| time);
        Time::earliest([turn, self.events.next_time()])
    }

    /// Call it at each [`Self::next_time`].
    pub fn step(&mut self, radio: &Radio, bounds: Bounds, now: Time) {
        let moment = Moment { radio, bounds, now };
        loop {
            if let Some((_, event)) = self.events.take(now) {
                self.handle(moment, event);
            } else if let Some((_, host)) = self.next_turn().filter(|&(time, _)| time <= now) {
                self.attempt(moment, host);
            } else {
                return;
            }
        }
    }

    fn handle(&mut self, moment: Moment, event: Event) {
        match event {
            Event::Sensed(frame) => {
                for (host, station) in self.stations.iter_mut().enumerate() {
                    if host != frame.from {
                        station.hear(moment.now, frame.id, frame.began, frame.levels[host]);
                    }
                }
            }
            Event::Ended(frame) => self.end(moment, &frame),
            Event::AckDue { from, to, rate } => {
                let length = moment.radio.standard.ack_time(rate);
                self.transmit(moment, from, Kind::Ack { to }, rate, length);
            }
            Event::AckTimeout { station, cause } => self.fail(moment, station, cause),
        }
    }

    fn attempt(&mut self, moment: Moment, from: Host) {
        let Moment { radio, bounds, now } = moment;
        if let Some(cause) = self.stations[from].outage {
            let unsent = self.finish_frame(now, from).packets.into_iter();
            return self
                .reports
                .extend(unsent.map(|it| Report::Lost(it, cause)));
        }

        let station = &self.stations[from];
        let frame = &station.queue[0];
        let is_retry = station.failures > 0;

        if !is_retry {
            let waited = now - frame.since;
            self.reports.push(Report::Turn { from, waited });
        }
        if bounds.is_measured(now) {
            self.usage[from].attempts += 1;
            self.usage[from].retries += u64::from(is_retry);
        }

        let rate = match frame.address {
            Address::Station(to) => {
                data_rate(radio, from, self.signals.levels(radio, now, from)[to].dbm)
            }
            Address::Broadcast(_) => radio.standard.slowest_rate(),
        };
        let length = radio.standard.data_time(frame.bytes, rate);
        self.transmit(moment, from, Kind::Data(frame.address), rate, length);
    }

    fn transmit(
        &mut self,
        moment: Moment,
        from: Host,
        kind: Kind,
        rate: DataRate,
        length: Duration,
    ) {
        let Moment { radio, bounds, now } = moment;
        let end = now + length;
        self.stations[from].set_activity(now, Activity::Sending);

        self.usage[from].airtime += bounds.measured_part(now..end);
        self.busy += bounds.measured_part(now.max(self.busy_until)..end);
        self.busy_until = self.busy_until.max(end);

        self.transmissions += 1;
        let frame = Transmission {
            id: self.transmissions,
            from,
            kind,
            rate,
            began: now,
            levels: self.signals.levels(radio, now, from),
        };
        let sensed = now + radio.standard.sensing_time();
        self.events.add(sensed, Event::Sensed(frame.clone()));
        self.events.add(end, Event::Ended(frame));
    }

    fn end(&mut self, moment: Moment, frame: &Transmission) {
        let mut losses = vec![None; self.stations.len()];
        for host in (0..self.stations.len()).filter(|&host| host != frame.from) {
            losses[host] = self.end_at(moment, frame, host);
        }

        match frame.kind {
            Kind::Data(Address::Station(to)) => self.end_unicast(moment, frame, to, losses[to]),
            Kind::Data(Address::Broadcast(number)) => {
                self.end_broadcast(moment.now, frame.from, PastBroadcast { number, losses });
            }
            Kind::Ack { to } => {
                self.stations[frame.from].set_activity(moment.now, Activity::Contending);
                match losses[to] {
                    None => _ = self.finish_frame(moment.now, to),
                    Some(cause) => self.fail(moment, to, cause),
                }
            }
        }
    }

    /// Says why a host that the frame was for has lost it.
    fn end_at(&mut self, moment: Moment, frame: &Transmission, host: Host) -> Option<Cause> {
        let (standard, now) = (moment.radio.standard, moment.now);
        let reception = self.stations[host].stop_hearing(now, frame.id, frame.levels[host]);
        if let Some(cause) = self.stations[host].outage {
            return Some(cause);
        }

        let is_detected = reception.is_some_and(|it| it.is_detected());
        let is_for_it = match frame.kind {
            Kind::Data(Address::Station(to)) | Kind::Ack { to } => to == host,
            Kind::Data(Address::Broadcast(_)) => true,
        };
        if !is_detected && !is_for_it {
            return None;
        }

        // The frame's own header says how long its acknowledgement takes (the NAV). Without that, it is EIFS.
        let loss = self.loss(now, frame, host, reception);
        let until_acknowledged = |rate| SIFS + standard.ack_time(rate);
        let deferral = match (loss, frame.kind) {
            (None, Kind::Data(Address::Station(_))) => {
                until_acknowledged(standard.ack_rate(frame.rate))
            }
            (None, _) => Duration::ZERO,
            (Some(_), _) if is_detected => until_acknowledged(standard.slowest_rate()),
            (Some(_), _) => return loss,
        };
        self.stations[host].defer(now, deferral);
        loss
    }

    fn loss(
        &mut self,
        now: Time,
        frame: &Transmission,
        host: Host,
        reception: Option<Reception>,
    ) -> Option<Cause> {
        let reception = reception.filter(|it| !it.is_garbled);
        let heard = Heard {
            from: frame.from,
            by: host,
            rate: frame.rate,
            level: frame.levels[host],
            interference: reception.map_or(0, |it| it.interference),
        };
        let loss = self.signals.loss(now, heard, || self.stations[host].draw());

        // Without a reception the station was sending, or another frame was in the way.
        loss.or(reception.is_none().then_some(Cause::Collision))
    }

    fn end_unicast(&mut self, moment: Moment, frame: &Transmission, to: Host, loss: Option<Cause>) {
        let standard = moment.radio.standard;
        let now = moment.now;
        let from = frame.from;
        let station = &mut self.stations[from];
        station.set_activity(now, Activity::AwaitingAck);

        if let Some(cause) = loss {
            let timeout = Event::AckTimeout {
                station: from,
                cause,
            };
            return self.events.add(now + standard.ack_timeout(), timeout);
        }

        // A retry whose earlier attempt lost only its acknowledgement brings nothing new.
        if let Some(packet) = station.queue[0].packets.pop() {
            let bytes = packet.bytes();
            self.reports.push(Report::Carried { from, bytes });
            self.reports.push(Report::Arrived(packet));
        }
        let ack = Event::AckDue {
            from: to,
            to: from,
            rate: standard.ack_rate(frame.rate),
        };
        self.events.add(now + SIFS, ack);
    }

    fn end_broadcast(&mut self, now: Time, from: Host, past: PastBroadcast) {
        let Frame { packets, bytes, .. } = self.finish_frame(now, from);
        self.reports.push(Report::Carried { from, bytes });
        let reports = packets.into_iter().map(|copy| past.report_on(copy));
        self.reports.extend(reports);

        let remembered = &mut self.stations[from].past_broadcasts;
        remembered.truncate(PAST_BROADCASTS - 1);
        remembered.push_front(past);
    }

    fn fail(&mut self, moment: Moment, host: Host, cause: Cause) {
        if cause == Cause::Collision && moment.bounds.is_measured(moment.now) {
            self.usage[host].collisions += 1;
        }

        let station = &mut self.stations[host];
        if Some(station.failures) == moment.radio.retries {
            let lost = self.finish_frame(moment.now, host).packets.pop();
            self.reports.extend(lost.map(|it| Report::Lost(it, cause)));
        } else {
            station.failures = station.failures.saturating_add(1);
            station.back_off();
            station.set_activity(moment.now, Activity::Contending);
        }
    }

    fn finish_frame(&mut self, now: Time, host: Host) -> Frame<P> {
        let station = &mut self.stations[host];
        station.failures = 0;
        station.back_off();
        station.set_activity(now, Activity::Contending);
        station.queue.pop_front().expect("it was being sent")
    }
}

impl PastBroadcast {
    fn report_on<P>(&self, copy: Packet<P>) -> Report<P> {
        match self.losses[copy.receiver()] {
            Some(cause) => Report::Lost(copy, cause),
            None => Report::Arrived(copy),
        }
    }
}

fn data_rate(radio: &Radio, from: Host, signal_dbm: f64) -> DataRate {
    let fixed = radio.fixed_rates[from].and_then(|mbit| radio.standard.rate_of(mbit));
    fixed.unwrap_or_else(|| radio.standard.rate_for(signal_dbm))
}
