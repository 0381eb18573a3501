use std::cmp::Reverse;
use std::collections::BinaryHeap;

use laglab_node::Time;

/// Things that are due at a time. Those due together come out in the order that they went in.
pub struct Timetable<T> {
    /// The heap holds small keys, and the things stay put.
    order: BinaryHeap<Reverse<(Time, u64, u32)>>,
    slots: Vec<Option<T>>,
    vacant: Vec<u32>,
    added: u64,
}

impl<T> Default for Timetable<T> {
    fn default() -> Self {
        Self {
            order: BinaryHeap::new(),
            slots: Vec::new(),
            vacant: Vec::new(),
            added: 0,
        }
    }
}

impl<T> Timetable<T> {
    pub fn add(&mut self, due: Time, thing: T) {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        self.slots[slot as usize] = Some(thing);
        self.added += 1;
        self.order.push(Reverse((due, self.added, slot)));
    }

    pub fn next_time(&self) -> Option<Time> {
        self.order.peek().map(|first| first.0.0)
    }

    /// The first time after `time`. It looks only at those before it, since each in the heap precedes its two children.
    pub fn time_after(&self, time: Time) -> Option<Time> {
        fn search(heap: &[Reverse<(Time, u64, u32)>], place: usize, time: Time) -> Option<Time> {
            match heap.get(place)?.0.0 {
                due if due > time => Some(due),
                _ => Time::earliest([
                    search(heap, 2 * place + 1, time),
                    search(heap, 2 * place + 2, time),
                ]),
            }
        }
        search(self.order.as_slice(), 0, time)
    }

    /// The first thing, if it is due by `now`.
    pub fn take(&mut self, now: Time) -> Option<(Time, T)> {
        self.next_time().filter(|&due| due <= now)?;
        let Reverse((due, _, slot)) = self.order.pop()?;
        self.vacant.push(slot);
        Some((due, self.slots[slot as usize].take()?))
    }

    pub fn count(&self) -> usize {
        self.order.len()
    }
}
