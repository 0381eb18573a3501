//! A queue in front of a rate. It is first in, first out, so a packet's turn is known when it arrives, and a later
//! change of the link leaves it alone.

use std::collections::VecDeque;
use std::time::Duration;

use laglab_node::Time;

use super::trace::Cursor;
use super::{Aqm, Capacity, Cause, FULL_MTU, Link, Trace};

/// RFC 8289's defaults.
const CODEL_TARGET: Duration = Duration::from_millis(5);
const CODEL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Queue {
    /// When each waiting packet's turn comes, and its size. The one being sent is not among them.
    waiting: VecDeque<(Time, u32)>,
    waiting_bytes: u64,
    free_at: Time,
    /// The part of a ns left over, which at high rates adds up.
    carry: f64,
    cursor: Cursor,
    codel: Codel,
}

impl Queue {
    /// When the packet starts and finishes leaving. `trace` comes with the time at which it began.
    pub fn admit(
        &mut self,
        now: Time,
        size: u32,
        link: &Link,
        trace: Option<(&Trace, Time)>,
    ) -> Result<(Time, Time), Cause> {
        let Some(rate) = trace.and_then(|(trace, _)| trace.mean_rate()).or(link.rate) else {
            return Ok((now, now));
        };
        while let Some((_, size)) = self.waiting.pop_front_if(|(turn, _)| *turn <= now) {
            self.waiting_bytes -= u64::from(size);
        }
        let turn = now.max(self.free_at);
        let full = match link.capacity(rate) {
            Capacity::Packets(packets) => self.waiting.len() as u64 >= packets,
            Capacity::Bytes(bytes) => self.waiting_bytes + u64::from(size) > bytes,
            Capacity::Time(wait) => turn - now > wait,
        };
        if full && turn > now {
            return Err(Cause::QueueFull);
        }
        if turn > now {
            self.waiting.push_back((turn, size));
            self.waiting_bytes += u64::from(size);
        }
        // The RFC spares a queue of one packet; ours is judged by what the packet found, not by what it leaves behind.
        let standing = turn - now >= CODEL_TARGET && self.waiting_bytes > u64::from(FULL_MTU);
        if link.aqm == Aqm::Codel && self.codel.drops(turn, standing) {
            return Err(Cause::Codel);
        }
        self.free_at = match trace {
            Some((trace, origin)) => {
                origin
                    + Duration::from_nanos(trace.finish(
                        &mut self.cursor,
                        (turn - origin).as_nanos() as u64,
                        size,
                    ))
            }
            None => {
                let nanos = f64::from(size) * 8e9 / rate + self.carry;
                self.carry = nanos.fract();
                turn + Duration::from_nanos(nanos as u64)
            }
        };
        Ok((turn, self.free_at))
    }

    /// For a link that is given another trace.
    pub fn rewind(&mut self) {
        self.cursor = Cursor::default();
    }
}

/// RFC 8289's dequeue logic, run for each packet at the time of its turn.
#[derive(Default)]
struct Codel {
    above_until: Option<Time>,
    dropping: bool,
    drop_at: Time,
    count: u32,
    last_count: u32,
}

impl Codel {
    fn drops(&mut self, now: Time, standing: bool) -> bool {
        if !standing {
            (self.above_until, self.dropping) = (None, false);
            return false;
        }
        if now < *self.above_until.get_or_insert(now + CODEL_INTERVAL)
            || (self.dropping && now < self.drop_at)
        {
            return false;
        }
        if std::mem::replace(&mut self.dropping, true) {
            self.count += 1;
        } else {
            let lately = self.count - self.last_count;
            self.count = if lately > 1 && now - self.drop_at < CODEL_INTERVAL * 16 {
                lately
            } else {
                1
            };
            (self.last_count, self.drop_at) = (self.count, now);
        }
        self.drop_at += CODEL_INTERVAL.div_f64(f64::from(self.count).sqrt());
        true
    }
}
