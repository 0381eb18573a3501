//! One direction of a link in operation. The order is Dummynet's: loss, queue, rate, delay.

mod impairments;
mod jitter;
mod playback;
mod settings;
mod transmitter;

use std::ops::Range;
use std::time::Duration;

use laglab_node::Time;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use self::impairments::Impairments;
use self::playback::Playback;
pub use self::settings::{
    Capacity, FULL_MTU, Gilbert, JitterShape, Link, MAX_MTU, NO_MTU, Offset, Patch, Police, Spells,
    TraceUse,
};
pub use self::transmitter::Turn;
use self::transmitter::{Pace, Transmitter};
use super::observe::{Bounds, LinkMeter, Supply};
use super::queue::{Limit, Queue, Signals, Waiting};
use super::{AqmKind, Cause, Condition, Layout, Packet, Usage};

/// What decides a link's draws. Each purpose has a stream of its own.
#[derive(Clone, Copy)]
pub struct Seeds {
    pub one_way: u64,
    /// The opposite direction has the same.
    pub both_ways: u64,
}

impl Seeds {
    fn chances(self) -> u64 {
        self.one_way
    }

    fn jitter(self) -> u64 {
        self.one_way.wrapping_add(1)
    }

    fn queue(self) -> u64 {
        self.one_way.wrapping_add(2)
    }

    fn spells(self) -> u64 {
        self.both_ways
    }

    fn share_of_trace(self) -> f64 {
        Xoshiro256PlusPlus::seed_from_u64(self.both_ways.wrapping_add(1)).random()
    }
}

/// What a link needs to know of the network around it.
#[derive(Clone, Copy)]
pub struct Surroundings {
    pub seeds: Seeds,
    /// The longest across it, if any queue is measured by that.
    pub round_trip: Duration,
    /// The longest packet that its hosts handle, which matters if it has no MTU of its own.
    pub hosts_mtu: u32,
}

pub struct LinkState<P> {
    settings: Link,
    is_plain: bool,
    pub usage: Usage,
    pub meter: Option<Box<LinkMeter>>,
    surroundings: Surroundings,
    /// The latest time at which any packet leaves the delay line, and what that was at the last change.
    last_exit: Time,
    last_exit_before_change: Time,
    /// When its draws began.
    origin: Time,
    /// These are made when first needed: most links of a large mesh only delay.
    playback: Option<Box<Playback>>,
    impairments: Option<Box<Impairments>>,
    transmitter: Option<Box<Transmitter<P>>>,
}

impl<P> LinkState<P> {
    pub fn new(settings: Link, surroundings: Surroundings, layout: &Layout, origin: Time) -> Self {
        let mut link = Self {
            settings,
            is_plain: settings.is_plain(),
            usage: Usage::default(),
            meter: None,
            surroundings,
            last_exit: Time::ZERO,
            last_exit_before_change: Time::ZERO,
            origin,
            playback: None,
            impairments: None,
            transmitter: None,
        };
        link.begin_trace(layout, origin);
        link
    }

    /// Begins its draws and its trace afresh. The packets that it holds stay.
    pub fn start(&mut self, zero: Time, layout: &Layout, signals: &mut Signals<P>) -> Option<Turn> {
        self.origin = zero;
        self.impairments = None;
        if self.settings.drop.is_some() {
            let (link, impairments) = self.settings_and_impairments();
            impairments.follow_drop_list(link.drop, layout);
        }

        self.begin_trace(layout, zero);
        self.renew_queue(zero, signals);
        self.change_pace(zero)
    }

    /// Returns the new end of the present packet's turn, if it has moved.
    pub fn change(
        &mut self,
        now: Time,
        patch: &Patch,
        layout: &Layout,
        signals: &mut Signals<P>,
    ) -> Option<Turn> {
        let before = self.settings;
        self.settings = before.patched(patch);
        self.is_plain = self.settings.is_plain();
        self.last_exit_before_change = self.last_exit;
        if !self.is_plain || self.impairments.is_some() {
            let (_, impairments) = self.settings_and_impairments();
            impairments.change(now, &before, patch, layout);
        }

        if patch.trace.is_some() {
            self.begin_trace(layout, now);
        } else if let Some(playback) = &mut self.playback {
            playback.yield_to(patch);
        }

        if self.settings.aqm != before.aqm || self.settings.mtu != before.mtu {
            self.renew_queue(now, signals);
        }
        if self.settings.is_down {
            self.transmitter
                .as_mut()?
                .drop_all(Cause::LinkDown, signals);
        }
        if patch.rate.is_some() || patch.trace.is_some() {
            self.change_pace(now)
        } else {
            None
        }
    }

    fn begin_trace(&mut self, layout: &Layout, now: Time) {
        let play = |used| Box::new(Playback::new(used, layout, self.surroundings.seeds, now));
        self.playback = self.settings.trace.map(play);
    }

    fn settings_and_impairments(&mut self) -> (&Link, &mut Impairments) {
        let fresh = || Box::new(Impairments::new(self.surroundings.seeds, self.origin));
        (&self.settings, self.impairments.get_or_insert_with(fresh))
    }

    fn new_queue(&self, now: Time) -> Queue<P> {
        let mtu = match self.settings.mtu {
            NO_MTU => self.surroundings.hosts_mtu,
            own => own,
        };
        Queue::new(self.settings.aqm, mtu, self.surroundings.seeds.queue(), now)
    }

    fn renew_queue(&mut self, now: Time, signals: &mut Signals<P>) {
        let queue = self.new_queue(now);
        if let Some(transmitter) = &mut self.transmitter {
            transmitter.replace_queue(queue, signals);
        }
    }

    fn change_pace(&mut self, now: Time) -> Option<Turn> {
        let pace = pace_of(&self.settings, &mut self.playback);
        self.transmitter.as_mut()?.change_pace(now, pace)
    }

    pub fn set_round_trip(&mut self, round_trip: Duration) {
        self.surroundings.round_trip = round_trip;
    }

    pub fn settings(&self) -> &Link {
        &self.settings
    }

    /// In bits a second, if it is limited.
    pub fn mean_rate(&self) -> Option<f64> {
        let traced = self.playback.as_ref().and_then(|it| it.mean_rate());
        traced.or(self.settings.rate)
    }

    /// What it can carry from now on.
    pub fn supply(&self, now: Time) -> Supply {
        let traced = self.playback.as_ref().filter(|it| it.mean_rate().is_some());
        match (traced, self.settings.rate) {
            (None, None) => Supply::Unlimited,
            _ if self.settings.is_down => Supply::Rate(0.0),
            (Some(playback), _) => playback.supply(now),
            (None, Some(rate)) => Supply::Rate(rate),
        }
    }

    pub fn take_bad_spells(&mut self) -> Vec<Range<Time>> {
        let impairments = self.impairments.as_mut();
        impairments.map_or_else(Vec::new, |it| std::mem::take(&mut it.bad_spells))
    }

    pub fn limit(&self) -> Limit {
        let Some(rate) = self.mean_rate() else {
            return Limit::None;
        };

        let sent_in = |time: Duration| Limit::AboutBytes((time.as_secs_f64() * rate / 8.0) as u64);
        match self.settings.capacity(rate) {
            Capacity::Packets(packets) => Limit::Packets(packets),
            Capacity::Bytes(bytes) => Limit::Bytes(bytes),
            Capacity::Time(time) => sent_in(time),
            // A link that an event has made had no round trip at the start.
            Capacity::RoundTrips(count) => {
                let round_trip = match self.surroundings.round_trip {
                    Duration::ZERO => self.settings.delay * 2,
                    known => known,
                };
                sent_in(round_trip.mul_f64(count))
            }
            Capacity::Unlimited => Limit::None,
        }
    }

    /// The delay and loss in force, before any chance.
    fn setting(&self, now: Time) -> Condition {
        let traced = self.playback.as_ref().map(|it| it.state(now));
        let traced = traced.unwrap_or_default();
        Condition {
            delay: traced.delay.unwrap_or(self.settings.delay),
            loss: traced.loss.unwrap_or(self.settings.loss),
        }
    }

    /// What a lone small packet would meet, apart from chance.
    pub fn condition(&self, now: Time) -> Condition {
        let Condition { delay, loss } = self.setting(now);
        let outage = self.playback.as_ref().map(|it| it.outage(now));
        Condition {
            delay: delay + outage.unwrap_or_default(),
            loss: if self.settings.is_down { 1.0 } else { loss },
        }
    }

    /// As things stand, no packet spends less than this in the delay line.
    pub fn least_delay(&self) -> Duration {
        let link = &self.settings;
        let traced = self.playback.as_ref().map(|it| it.state(self.origin));
        if link.reorder > 0.0 || traced.is_some_and(|traced| traced.delay.is_some()) {
            return Duration::ZERO;
        }
        if link.jitter.is_zero() {
            return link.delay;
        }
        link.delay
            .saturating_sub(link.jitter.mul_f64(-link.jitter_shape.floor()))
    }

    /// How many packets wait for it or are being sent.
    pub fn held(&self) -> u64 {
        self.transmitter.as_ref().map_or(0, |it| it.held())
    }

    /// The last packet in the queue needs at least this long, unless the link changes.
    pub fn least_backlog_time(&self) -> Duration {
        let is_steady = self.settings.aqm.kind == AqmKind::DropTail && self.playback.is_none();
        match (&self.transmitter, self.settings.rate) {
            (Some(transmitter), Some(rate)) if is_steady => {
                Duration::from_secs_f64(transmitter.waiting_bytes() as f64 * 8.0 / rate)
            }
            _ => Duration::ZERO,
        }
    }

    /// When a packet that enters at `now` comes out, if the link would only delay it. Such packets may be passed ahead
    /// of their time and in any order, as long as no change comes first.
    pub fn pass_plainly(&mut self, now: Time, longest: u32) -> Option<Time> {
        if !self.is_plain || longest > self.settings.mtu {
            return None;
        }

        let exit = self.last_exit_before_change.max(now + self.settings.delay);
        self.last_exit = self.last_exit.max(exit);
        Some(exit)
    }

    pub fn duplicates(&mut self) -> bool {
        let (link, impairments) = self.settings_and_impairments();
        impairments.happens(link.duplicate)
    }

    /// Why a packet that comes now does not reach the queue.
    pub fn refusal(&mut self, now: Time, bytes: u32) -> Option<Cause> {
        let loss = self.setting(now).loss;
        let (link, impairments) = self.settings_and_impairments();
        impairments.refusal(now, bytes, link, loss)
    }

    pub fn enqueue(&mut self, now: Time, packet: Packet<P>, signals: &mut Signals<P>) {
        let limit = self.limit();
        if self.transmitter.is_none() {
            self.transmitter = Some(Box::new(Transmitter::new(self.new_queue(now))));
        }

        if let Some(transmitter) = &mut self.transmitter {
            transmitter.enqueue(Waiting { packet, since: now }, limit, signals);
        }
    }

    /// Begins to send the next packet, if the link is free and one waits.
    pub fn begin_sending(
        &mut self,
        now: Time,
        bounds: Bounds,
        signals: &mut Signals<P>,
    ) -> Option<Turn> {
        let pace = pace_of(&self.settings, &mut self.playback);
        let waited = self.transmitter.as_mut()?.begin(now, pace, signals)?;
        if let Some(meter) = &mut self.meter {
            meter.wait(bounds, now, waited);
        }
        self.turn()
    }

    pub fn count_waits_so_far(&mut self, bounds: Bounds, now: Time) {
        if let Some((transmitter, meter)) = self.transmitter.as_mut().zip(self.meter.as_mut()) {
            for waiting in transmitter.take_waiting() {
                meter.leave_waiting(bounds, now, now - waiting.since);
            }
        }
    }

    /// That of the packet being sent.
    pub fn turn(&self) -> Option<Turn> {
        self.transmitter.as_ref()?.turn()
    }

    /// The packet whose last bit has left by now.
    pub fn finish_sending(&mut self, now: Time) -> Option<Packet<P>> {
        self.transmitter.as_mut()?.finish(now)
    }

    /// Puts a packet into the delay line, and says when it comes out.
    pub fn propagate(&mut self, now: Time, packet: &mut Packet<P>) -> Time {
        if let Some(exit) = self.pass_plainly(now, 0) {
            return exit;
        }

        let delay = self.setting(now).delay;
        let (link, impairments) = self.settings_and_impairments();
        if impairments.happens(link.corrupt) {
            packet.corruption = Some(impairments.draw());
        }
        if impairments.happens(link.reorder) {
            return now;
        }

        let spell = impairments.bad_spell(now, link);
        let delay = delay + spell.map_or(Duration::ZERO, |spell| spell.delay);
        let exit = now + impairments.jittered(now, delay, link);
        self.last_exit = self.last_exit.max(exit);
        if self.settings.keep_order {
            self.last_exit
        } else {
            exit
        }
    }
}

fn pace_of<'a>(settings: &Link, playback: &'a mut Option<Box<Playback>>) -> Pace<'a> {
    match playback.as_deref_mut() {
        Some(playback) if playback.mean_rate().is_some() => Pace::Trace(playback),
        _ => settings.rate.map_or(Pace::Unlimited, Pace::Rate),
    }
}
