//! How much later than usual a message has been on a link, through jitter or a burst of loss, and the link lived on.

use std::time::Duration;

use crate::{NodeId, Time};

/// A link that is failing hiccups more and more, so one counts only when the link has outlived it by this much.
const OUTLIVED: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Hiccups {
    pub longest: Duration,
    /// The longest in this spell of `OUTLIVED` and in the last, and when this one ends.
    recent: ([Duration; 2], Time),
    /// One source is followed, since several make an uneven stream: when it was last heard, and its usual gap.
    followed: Option<(NodeId, Time, Option<Duration>)>,
}

impl Hiccups {
    /// The usual time between one source's messages.
    pub fn tick(&self) -> Option<Duration> {
        self.followed?.2
    }

    pub fn on_message(&mut self, now: Time, source: NodeId) {
        if self
            .followed
            .take_if(|(_, heard_at, _)| now - *heard_at >= OUTLIVED)
            .is_some()
        {
            self.recent.0 = Default::default();
        }
        let ([this, last], ends_at) = &mut self.recent;
        if *ends_at <= now {
            // It halves in about three minutes.
            self.longest = (*last).max(self.longest - self.longest / 250);
            *last = std::mem::take(this);
            *ends_at = now + OUTLIVED;
        }
        match &mut self.followed {
            Some((followed, heard_at, usual)) if *followed == source => {
                let gap = now - std::mem::replace(heard_at, now);
                let usual = usual.get_or_insert(gap);
                *this = gap.saturating_sub(*usual).max(*this);
                *usual = (*usual * 15 + gap) / 16;
            }
            Some(_) => {}
            None => self.followed = Some((source, now, None)),
        }
    }
}
