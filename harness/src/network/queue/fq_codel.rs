//! Flow queue CoDel, by RFC 8290, section 4.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use laglab_node::Time;
use rustc_hash::{FxHashMap, FxSeededState};

use super::{Aqm, Backlog, Cause, Codel, Fifo, Limit, Signals, Waiting};

/// Flows are hashed into this many queues, so now and then two share one.
const BUCKETS: u64 = 1024;
/// On overflow, half of the fattest queue goes, but no more than this many packets.
const MOST_DROPPED_AT_ONCE: usize = 64;

type Bucket = u16;

struct FlowQueue<P> {
    fifo: Fifo<P>,
    codel: Codel,
    /// The bytes that it may still send in this turn.
    credit: i64,
    is_listed: bool,
}

pub struct FqCodel<P> {
    /// What each queue's CoDel starts as.
    fresh: Codel,
    quantum: i64,
    hashing: FxSeededState,
    queues: FxHashMap<Bucket, FlowQueue<P>>,
    /// Queues that have just become active, which go first.
    new: VecDeque<Bucket>,
    old: VecDeque<Bucket>,
    backlog: Backlog,
}

impl<P> FqCodel<P> {
    pub fn new(aqm: Aqm, mtu: u32, seed: u64) -> Self {
        Self {
            fresh: Codel::new(aqm, mtu),
            quantum: aqm.quantum.into(),
            hashing: FxSeededState::with_seed(seed as usize),
            queues: FxHashMap::default(),
            new: VecDeque::new(),
            old: VecDeque::new(),
            backlog: Backlog::default(),
        }
    }

    pub fn backlog(&self) -> Backlog {
        self.backlog
    }

    pub fn enqueue(&mut self, waiting: Waiting<P>, limit: Limit, signals: &mut Signals<P>) {
        let hash = self.hashing.hash_one(waiting.packet.datagram.header.flow);
        let bucket = (hash % BUCKETS) as Bucket;
        let queue = self.queues.entry(bucket).or_insert_with(|| FlowQueue {
            fifo: Fifo::default(),
            codel: self.fresh.clone(),
            credit: 0,
            is_listed: false,
        });

        self.backlog = self.backlog.with(waiting.packet.bytes());
        queue.fifo.push(waiting);
        if !queue.is_listed {
            queue.is_listed = true;
            queue.credit = self.quantum;
            self.new.push_back(bucket);
        }

        while self.backlog.exceeds(limit) {
            self.thin_fattest(signals);
        }
    }

    fn thin_fattest(&mut self, signals: &mut Signals<P>) {
        let fattest = self
            .new
            .iter()
            .chain(&self.old)
            .max_by_key(|bucket| self.queues[bucket].fifo.backlog().bytes);
        let fifo = &mut fattest
            .and_then(|bucket| self.queues.get_mut(bucket))
            .expect("a queue that holds packets is listed")
            .fifo;

        let half = fifo.backlog().bytes / 2;
        for _ in 0..MOST_DROPPED_AT_ONCE {
            let Some(head) = fifo.pop() else { break };
            self.backlog = self.backlog.without(head.packet.bytes());
            signals.drop(head, Cause::QueueFull);
            if fifo.backlog().bytes <= half {
                break;
            }
        }
    }

    pub fn dequeue(&mut self, now: Time, signals: &mut Signals<P>) -> Option<Waiting<P>> {
        loop {
            let is_new = !self.new.is_empty();
            let list = if is_new { &mut self.new } else { &mut self.old };
            let bucket = *list.front()?;
            let queue = self.queues.get_mut(&bucket).expect("it is listed");

            if queue.credit <= 0 {
                queue.credit += self.quantum;
                list.pop_front();
                self.old.push_back(bucket);
                continue;
            }

            let before = queue.fifo.backlog();
            let other_bytes = self.backlog.bytes - before.bytes;
            let next = queue
                .codel
                .dequeue(now, &mut queue.fifo, other_bytes, signals);
            let after = queue.fifo.backlog();
            self.backlog = Backlog {
                packets: self.backlog.packets - before.packets + after.packets,
                bytes: other_bytes + after.bytes,
            };
            if let Some(next) = next {
                queue.credit -= i64::from(next.packet.bytes());
                return Some(next);
            }

            // Leaving by way of the old list keeps a flow from being new for ever, and starving the others.
            list.pop_front();
            if is_new {
                self.old.push_back(bucket);
            } else {
                queue.is_listed = false;
            }
        }
    }

    pub fn drain(&mut self) -> Vec<Waiting<P>> {
        self.backlog = Backlog::default();
        let queues = self.queues.values_mut();
        queues.flat_map(|queue| queue.fifo.drain()).collect()
    }
}
