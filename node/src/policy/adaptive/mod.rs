//! Our policy. Links are measured on the game's own packets, each source takes any detour that the evidence favours,
//! and a receiver asks a neighbour for a lost message while it can still arrive in time.

mod adverts;
mod copies;
mod estimate;
mod hiccups;
mod link;
mod note;
mod overload;
mod repair;
mod routing;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::adverts::{Advert, Adverts};
use self::copies::Copies;
use self::link::Link;
use self::note::Note;
use self::overload::Overload;
use self::repair::Repairs;
use self::routing::{Router, View};
use super::courier::Courier;
use super::{Context, Policy};
use crate::wire::{self, Frame, Malformed, Onward, Routed, Seq};
use crate::{LinkStats, NodeId, Path, PerNode, Time};

/// Up to this many peers get a burst of probes at the start. In a larger game the burst would itself be a load, and the
/// game's first packets do the measuring.
const BURST_PEERS: usize = 7;
/// New evidence is weighed this soon, plus a millisecond for each peer.
const THINK: Duration = Duration::from_millis(4);

#[derive(Serialize, Deserialize)]
enum Control {
    Advert(Advert),
    Again { source: NodeId, seq: Seq },
}

#[derive(Default)]
pub struct Adaptive {
    started: bool,
    links: PerNode<Link>,
    adverts: Adverts,
    router: Router,
    repairs: Repairs,
    copies: Copies,
    overload: Overload,
    courier: Courier,
    /// No link or repair timer is due before this.
    wake_at: Option<Time>,
    think_at: Option<Time>,
}

impl Adaptive {
    pub fn new(deadline: Duration) -> Self {
        Self {
            repairs: Repairs::new(deadline),
            ..Self::default()
        }
    }

    fn wake_by(&mut self, at: Option<Time>) {
        self.wake_at = Time::earliest([self.wake_at, at]);
    }

    fn think_soon(&mut self, cx: &Context) {
        let soon = cx.now + THINK + Duration::from_millis(cx.peers.len() as u64);
        self.think_at = Time::earliest([self.think_at, Some(soon)]);
    }

    fn think(&mut self, cx: &mut Context) {
        self.courier.weak = self.links.select(|link| link.is_weak(cx.now));
        self.courier.silent = self.links.select(|link| link.is_unheard(cx.now));
        let refusing = self
            .overload
            .judge(cx.now, cx.me, &self.links, &self.adverts);
        self.think_at = self
            .adverts
            .publish(cx, &mut self.courier, &self.links, refusing);
        let unanswered = self
            .links
            .iter()
            .any(|(_, link)| link.unanswered_for(cx.now).is_some());
        if unanswered {
            self.think_soon(cx);
        }
        if self.adverts.take_news() || unanswered || self.router.is_due(cx.now) {
            let view = View {
                now: cx.now,
                me: cx.me,
                links: &self.links,
                adverts: &self.adverts,
            };
            let first_hops = self.router.first_hops(cx.peers);
            let moved = self.router.review(&view, cx.peers);
            self.copies.review(&view, self.router.first_hops(cx.peers));
            for peer in self.router.first_hops(cx.peers) - first_hops {
                self.links
                    .get_mut(peer)
                    .into_iter()
                    .for_each(|link| link.verify(cx.now));
                self.wake_by(Some(cx.now));
            }
            // Those who could not be reached get the latest message now, not a tick later.
            if let Some((seq, payload)) = self.repairs.latest_own(cx.now, cx.me) {
                self.router.send_again(cx, moved, seq, payload);
            }
        }
    }

    fn on_control(
        &mut self,
        cx: &mut Context,
        origin: NodeId,
        body: &[u8],
    ) -> Result<(), Malformed> {
        match wire::unpack(body)? {
            Control::Advert(advert) => {
                self.adverts.on_advert(origin, advert);
                self.think_soon(cx);
            }
            Control::Again { source, seq } => self.repairs.on_request(cx, origin, source, seq),
        }
        Ok(())
    }
}

impl Policy for Adaptive {
    fn send(&mut self, cx: &mut Context, seq: Seq, payload: &[u8]) {
        self.repairs.keep(cx.now, cx.me, seq, payload);
        cx.multicast(&mut self.router.routes, seq, payload);
        let copy = Frame::Message(Routed {
            repair: true,
            ..Routed::direct(seq, payload)
        });
        self.copies
            .receivers()
            .iter()
            .for_each(|peer| cx.send(peer, copy));
    }

    fn start(&mut self, cx: &mut Context) {
        self.started = true;
        cx.peers
            .iter()
            .for_each(|peer| self.on_member_change(cx, peer));
    }

    fn on_frame(
        &mut self,
        cx: &mut Context,
        sender: NodeId,
        frame: Frame,
        fresh: bool,
    ) -> Result<(), Malformed> {
        let Some(link) = self.links.get_mut(sender) else {
            return Ok(());
        };
        let source = match frame {
            Frame::Message(message) if !message.repair => Some(message.source(sender)),
            _ => None,
        };
        link.on_datagram(cx.now, source);
        let due = link.next_deadline();
        self.wake_by(Some(due));
        match frame {
            Frame::Message(message) => {
                if message.onward != Onward::NOBODY && !message.repair {
                    self.overload
                        .on_relayed(cx.now, message.source(sender), &mut self.links);
                }
                if fresh {
                    let due = self.repairs.on_message(cx.now, sender, message);
                    self.wake_by(due);
                }
            }
            Frame::Control(body) => self.on_control(cx, sender, body)?,
            Frame::Passed(parcel) => {
                if let Some((origin, body)) = self.courier.on_passed(cx, parcel)? {
                    self.on_control(cx, origin, &body)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn note_for(&mut self, now: Time, peer: NodeId, datagram: &[u8]) -> Option<Vec<u8>> {
        let probing = matches!(
            Frame::decode(datagram, false),
            Ok(Frame::Probe(_) | Frame::Echo(_))
        );
        Some(
            self.links
                .get_mut(peer)?
                .on_send(now, probing, self.adverts.version_of(peer))?
                .encode(),
        )
    }

    fn on_note(&mut self, cx: &mut Context, sender: NodeId, note: &[u8]) -> Result<(), Malformed> {
        let note = Note::decode(note)?;
        if let Some(link) = self.links.get_mut(sender) {
            link.on_note(cx.now, note);
            self.adverts
                .on_version_held(cx, sender, note.version_held, link.round_trip());
            let due = link.next_deadline();
            self.wake_by(Some(due));
            self.think_soon(cx);
        }
        Ok(())
    }

    fn on_timeout(&mut self, cx: &mut Context) {
        if self.wake_at.take_if(|due| *due <= cx.now).is_some() {
            for (peer, link) in self.links.iter_mut() {
                if link.poll(cx, peer) {
                    self.think_at = Some(cx.now);
                }
                self.wake_at = Time::earliest([self.wake_at, Some(link.next_deadline())]);
            }
            let view = View {
                now: cx.now,
                me: cx.me,
                links: &self.links,
                adverts: &self.adverts,
            };
            let due = self.repairs.poll(cx, &view);
            self.wake_by(due);
        }
        if self.think_at.take_if(|due| *due <= cx.now).is_some() {
            self.think(cx);
        }
    }

    fn next_deadline(&self) -> Option<Time> {
        Time::earliest([self.wake_at, self.think_at])
    }

    fn on_member_change(&mut self, cx: &mut Context, member: NodeId) {
        let present = self.started && cx.peers.contains(member);
        *self.links.slot(member) = present.then(|| Link::new(cx, cx.peers.len() <= BURST_PEERS));
        self.adverts.forget(member);
        self.repairs.forget(member);
        self.courier.forget(member);
        self.wake_by(Some(cx.now));
        self.think_soon(cx);
    }

    fn link(&self, peer: NodeId) -> Option<LinkStats> {
        self.links.get(peer).map(Link::stats)
    }

    fn route(&self, peer: NodeId) -> Path {
        self.router.routes.tree().path_to(peer)
    }
}
