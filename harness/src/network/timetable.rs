use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use laglab_node::Time;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    due: Time,
    rank: u64,
    slot: u32,
}

/// Things that are due at a time.
pub struct Timetable<T> {
    /// The heap holds small keys, and the things stay put.
    order: BinaryHeap<Reverse<Key>>,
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
        self.order.push(Reverse(Key { due, rank, slot }));
    }

    pub fn next_time(&self) -> Option<Time> {
        self.order.peek().map(|first| first.0.due)
    }

    /// The first time after `after` and before `before`, if each thing may be put off by its `slack`.
    pub fn first_between(
        &self,
        after: Time,
        mut before: Option<Time>,
        slack: impl Fn(&T) -> Duration,
    ) -> Option<Time> {
        let mut found = None;
        let mut places = smallvec::SmallVec::<[usize; 32]>::from_slice(&[0]);

        // Each in the heap precedes its two children, so only those before the best so far are looked at.
        while let Some(place) = places.pop() {
            let Some(Reverse(key)) = self.order.as_slice().get(place) else {
                continue;
            };
            if before.is_some_and(|before| key.due >= before) {
                continue;
            }

            let thing = self.slots[key.slot as usize].as_ref();
            let put_off = key.due + thing.map_or(Duration::ZERO, &slack);
            if put_off > after && before.is_none_or(|before| put_off < before) {
                found = Some(put_off);
                before = found;
            }
            places.extend([2 * place + 2, 2 * place + 1]);
        }
        found
    }

    /// The first thing, if it is due by `now`.
    pub fn take(&mut self, now: Time) -> Option<(Time, T)> {
        self.next_time().filter(|&due| due <= now)?;
        let Reverse(key) = self.order.pop()?;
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
    fn the_first_time_after_another_is_found_whatever_the_slack() {
        let times = || (1..200).map(|n| Time::from_nanos(n * 7919 % 1000));
        let mut timetable = Timetable::default();
        times().for_each(|time| timetable.add(time, time));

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
