use std::collections::VecDeque;

use laglab_node::Time;

use super::{Backlog, Waiting};

/// First in, first out.
pub struct Fifo<P> {
    waiting: VecDeque<Waiting<P>>,
    bytes: u64,
}

impl<P> Default for Fifo<P> {
    fn default() -> Self {
        Self {
            waiting: VecDeque::new(),
            bytes: 0,
        }
    }
}

impl<P> Fifo<P> {
    pub fn backlog(&self) -> Backlog {
        Backlog {
            packets: self.waiting.len() as u64,
            bytes: self.bytes,
        }
    }

    /// When the first packet came.
    pub fn head_since(&self) -> Option<Time> {
        self.waiting.front().map(|head| head.since)
    }

    pub fn push(&mut self, waiting: Waiting<P>) {
        self.bytes += u64::from(waiting.packet.bytes());
        self.waiting.push_back(waiting);
    }

    pub fn pop(&mut self) -> Option<Waiting<P>> {
        let head = self.waiting.pop_front()?;
        self.bytes -= u64::from(head.packet.bytes());
        Some(head)
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Waiting<P>> {
        self.bytes = 0;
        self.waiting.drain(..)
    }
}
