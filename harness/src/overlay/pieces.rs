//! Cuts IP packets to the size of a message, and puts them together again.
//!
//! A piece begins with the microsecond at which its packet was sent, which also tells packets apart. A byte follows with
//! the piece's place and the number of pieces.

use std::collections::VecDeque;
use std::time::Duration;

use laglab_node::{LONGEST_ON_ETHERNET, Time};

pub const PIECE_HEADER: usize = 5;
/// The longest packet that travels in one piece.
pub const WHOLE_PACKET: usize = LONGEST_ON_ETHERNET - PIECE_HEADER;
const HALF_BYTE: u8 = 4;
const LOW_HALF: u8 = 0x0f;
/// Of one sender's packets. The oldest makes room, since its missing piece is probably lost.
const MOST_UNFINISHED: usize = 64;

fn micros(time: Time) -> u64 {
    time.as_nanos() / 1000
}

#[derive(Default)]
pub struct Cutter {
    last_cut_micros: u64,
    message: Vec<u8>,
}

impl Cutter {
    /// Hands each piece to `send`, and returns the time that they bear.
    pub fn cut(&mut self, now: Time, packet: &[u8], mut send: impl FnMut(&[u8])) -> Time {
        let pieces = packet.len().div_ceil(WHOLE_PACKET);
        let mut stamp = micros(now);
        if pieces > 1 {
            stamp = stamp.max(self.last_cut_micros + 1);
            self.last_cut_micros = stamp;
        }

        for (place, piece) in (0..).zip(packet.chunks(WHOLE_PACKET)) {
            self.message.clear();
            self.message.extend((stamp as u32).to_be_bytes());
            self.message.push(place << HALF_BYTE | pieces as u8);
            self.message.extend(piece);
            send(&self.message);
        }
        Time::ZERO + Duration::from_micros(stamp)
    }
}

/// The low bits of a time in microseconds.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp(u32);

impl Stamp {
    /// It means something only if the sender shares this clock.
    pub fn time_near(self, now: Time) -> Time {
        let ahead = self.0.wrapping_sub(micros(now) as u32).cast_signed();
        Time::ZERO + Duration::from_micros(micros(now).saturating_add_signed(ahead.into()))
    }
}

struct Unfinished {
    stamp: Stamp,
    pieces: Vec<Option<Vec<u8>>>,
}

/// For one sender.
#[derive(Default)]
pub struct Joiner {
    unfinished: VecDeque<Unfinished>,
}

impl Joiner {
    /// If the message completes a packet, appends that to `packet`.
    pub fn join(&mut self, message: &[u8], packet: &mut Vec<u8>) -> Option<Stamp> {
        let (&stamp, rest) = message.split_first_chunk()?;
        let (&counts, piece) = rest.split_first()?;
        let stamp = Stamp(u32::from_be_bytes(stamp));
        let [place, pieces] = [counts >> HALF_BYTE, counts & LOW_HALF].map(usize::from);
        if pieces == 1 {
            packet.extend(piece);
            return Some(stamp);
        }

        let index = self.unfinished.iter().position(|it| it.stamp == stamp);
        let index = index.unwrap_or_else(|| self.begin(stamp, pieces));
        *self.unfinished[index].pieces.get_mut(place)? = Some(piece.to_vec());
        if self.unfinished[index].pieces.contains(&None) {
            return None;
        }

        let finished = self.unfinished.remove(index)?;
        packet.extend(finished.pieces.into_iter().flatten().flatten());
        Some(stamp)
    }

    fn begin(&mut self, stamp: Stamp, pieces: usize) -> usize {
        if self.unfinished.len() == MOST_UNFINISHED {
            self.unfinished.pop_front();
        }
        self.unfinished.push_back(Unfinished {
            stamp,
            pieces: vec![None; pieces],
        });
        self.unfinished.len() - 1
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::seq::SliceRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn packets_of_one_moment_come_out_whole_in_any_order() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let now = Time::ZERO + Duration::from_secs(5000);
        let packet = |number| vec![number; rng.random_range(20..=9000)];
        let packets = Vec::from_iter((0..40).map(packet));

        let mut cutter = Cutter::default();
        let mut messages = Vec::new();
        for packet in &packets {
            cutter.cut(now, packet, |message| messages.push(message.to_vec()));
        }
        messages.shuffle(&mut rng);

        let mut joiner = Joiner::default();
        let mut joined = Vec::new();
        for message in messages {
            let mut packet = Vec::new();
            if let Some(stamp) = joiner.join(&message, &mut packet) {
                assert!(stamp.time_near(now) - now < Duration::from_micros(40));
                joined.push(packet);
            }
        }
        joined.sort();
        assert_eq!(joined, packets);
    }
}
