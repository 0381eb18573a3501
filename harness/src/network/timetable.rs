//! A priority queue of things that are due at a time.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Duration;

use laglab_node::Time;
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    due: Time,
    rank: u64,
    slot: u32,
}

/// It orders small keys, and the things stay put.
pub struct Timetable<T> {
    /// Keys that came in order, as the packets of one link do. They need no sorting.
    in_order: VecDeque<Key>,
    others: BinaryHeap<Reverse<Key>>,
    slots: Vec<Option<T>>,
    vacant: Vec<u32>,
    added: u64,
}

impl<T> Default for Timetable<T> {
    fn default() -> Self {
        Self {
            in_order: VecDeque::new(),
            others: BinaryHeap::new(),
            slots: Vec::new(),
            vacant: Vec::new(),
            added: 0,
        }
    }
}

impl<T> Timetable<T> {
    /// Things that are due together come out in the order that they went in.
    pub fn add(&mut self, due: Time, thing: T) {
        self.added += 1;
        self.add_ranked(due, self.added, thing);
    }

    /// Things that are due together come out by rank, the lowest first.
    pub fn add_ranked(&mut self, due: Time, rank: u64, thing: T) {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        self.slots[slot as usize] = Some(thing);

        let key = Key { due, rank, slot };
        if self.in_order.back().is_none_or(|last| *last <= key) {
            self.in_order.push_back(key);
        } else {
            self.others.push(Reverse(key));
        }
    }

    fn first(&self) -> Option<&Key> {
        match (self.in_order.front(), self.others.peek()) {
            (Some(key), Some(Reverse(other))) => Some(key.min(other)),
            (key, other) => key.or(other.map(|other| &other.0)),
        }
    }

    pub fn next_time(&self) -> Option<Time> {
        self.first().map(|first| first.due)
    }

    /// The first time after `after` and before `before`, if each thing may be put off by its `slack`.
    pub fn first_between(
        &self,
        after: Time,
        mut before: Option<Time>,
        slack: impl Fn(&T) -> Duration,
    ) -> Option<Time> {
        let mut found = None;
        // Says whether keys that follow this one are still worth a look.
        let mut consider = |key: &Key| {
            if before.is_some_and(|before| key.due >= before) {
                return false;
            }

            let thing = self.slots[key.slot as usize].as_ref();
            let put_off = key.due + thing.map_or(Duration::ZERO, &slack);
            if put_off > after && before.is_none_or(|before| put_off < before) {
                found = Some(put_off);
                before = found;
            }
            true
        };

        for key in &self.in_order {
            if !consider(key) {
                break;
            }
        }

        // Each key in the heap precedes its two children.
        let mut places = SmallVec::<usize, 32>::from(&[0]);
        while let Some(place) = places.pop() {
            if self
                .others
                .as_slice()
                .get(place)
                .is_some_and(|key| consider(&key.0))
            {
                places.extend([2 * place + 2, 2 * place + 1]);
            }
        }
        found
    }

    /// The first thing, if it is due by `now`.
    pub fn take(&mut self, now: Time) -> Option<(Time, T)> {
        let key = *self.first().filter(|first| first.due <= now)?;
        if self.in_order.front() == Some(&key) {
            self.in_order.pop_front();
        } else {
            self.others.pop();
        }

        self.vacant.push(key.slot);
        Some((key.due, self.slots[key.slot as usize].take()?))
    }

    /// In no order.
    pub fn things(&self) -> impl Iterator<Item = &T> {
        self.slots.iter().flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn things_come_out_in_order_however_they_went_in() {
        let mut times = Vec::from_iter((1..500).map(|n| Time::from_nanos(n * 7919 % 100 + n)));
        let mut timetable = Timetable::default();
        for &time in times.iter() {
            timetable.add(time, ());
        }

        let taken = std::iter::from_fn(|| timetable.take(Time::from_nanos(1000)));
        times.sort();
        assert_eq!(Vec::from_iter(taken.map(|(time, ())| time)), times);
    }

    #[test]
    fn the_first_time_after_another_is_found_whatever_the_slack() {
        let times = || (1..200).map(|n| Time::from_nanos(n * 7919 % 1000));
        let mut timetable = Timetable::default();
        for time in times() {
            timetable.add(time, time);
        }

        for most in [1, 90] {
            let slack = |time: &Time| Duration::from_nanos(time.as_nanos() * 31 % most);
            for after in (0..1100).step_by(13).map(Time::from_nanos) {
                let put_off = times().map(|time| time + slack(&time));
                assert_eq!(
                    timetable.first_between(after, None, slack),
                    put_off.filter(|&time| time > after).min()
                );
            }
        }
    }
}
