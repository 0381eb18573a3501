//! One direction of a link in a few bytes, as a node tells it to the others.

use serde::{Deserialize, Serialize};

use super::journey::{COST_OF_MS, Journey};
use super::note::Stamp;
use super::way::Way;

/// Repairs and copies leave at least this share of a link's losses, since some come in bursts.
const UNMENDED: f64 = 0.3;
/// At this price there is no room for repairs and copies.
const NO_ROOM: f64 = 0.02;

/// A figure in steps of one in `PARTS`, which takes one byte while it is small and never more than two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fixed<const PARTS: u16>(u16);

impl<const PARTS: u16> Fixed<PARTS> {
    pub fn new(value: f64) -> Self {
        Self(((value * f64::from(PARTS)).round() as u16).min(u16::MAX >> 2))
    }

    pub fn get(self) -> f64 {
        f64::from(self.0) / f64::from(PARTS)
    }
}

pub type Price = Fixed<10_000>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rating {
    /// As it would be if both directions were equally quick with empty queues.
    pub delay_ms: Fixed<4>,
    /// The clocks' offset on the same assumption. The sum of the two is measured, and assumes nothing.
    pub offset: Stamp,
    deviation_ms: Fixed<4>,
    doubt_ms: Fixed<10>,
    loss: Fixed<1000>,
    loss_doubt: Fixed<1000>,
    pub price: Price,
}

/// How much a rating has changed.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub enum Change {
    None,
    Slight,
    Great,
}

impl Change {
    /// `cost` is in missed messages.
    fn of(is_certain: bool, cost: f64) -> Self {
        match is_certain {
            false => Self::None,
            true if cost < 0.1 => Self::Slight,
            true => Self::Great,
        }
    }

    pub fn in_price(old: Price, new: Price) -> Self {
        let (old, new) = (old.get(), new.get());
        let has_doubled = old.max(new) > 2.0 * old.min(new) + 5.0 * COST_OF_MS;
        Self::of(has_doubled, (new - old).abs())
    }
}

impl Rating {
    pub fn of(way: &Way, back: &Way) -> Option<Self> {
        let least_ms = (way.least_lag_ms + back.least_lag_ms) / 2.0;
        let delay_ms = Fixed::new(least_ms + way.lag_ms - way.least_lag_ms);
        (way.samples.min(back.samples) >= 3.0).then(|| Self {
            delay_ms,
            offset: Stamp::of_ms(way.lag_ms - delay_ms.get()),
            deviation_ms: Fixed::new(way.deviation_ms),
            doubt_ms: Fixed::new(way.doubt_ms()),
            loss: Fixed::new(way.loss()),
            loss_doubt: Fixed::new(way.loss_doubt()),
            price: Price::new(way.price),
        })
    }

    /// A guess at the other direction, until its receiver has spoken.
    pub fn mirrored(self) -> Self {
        let offset = Stamp::of_ms(-self.offset.ms_near(0.0));
        Self { offset, ..self }
    }

    /// Off by `errors` standard errors.
    pub fn loss(self, errors: f64) -> f64 {
        (self.loss.get() + errors * self.loss_doubt.get()).clamp(0.0, 0.95)
    }

    /// Worse than it seems by `errors` standard errors, and with the losses that cannot be made up for.
    pub fn journey(self, errors: f64) -> Journey {
        let loss = self.loss(errors);
        let unmended = (self.price.get() / NO_ROOM).clamp(loss.max(UNMENDED), 1.0);
        Journey {
            delay_ms: self.delay_ms.get() + errors * self.doubt_ms.get(),
            // 1.25 turns a mean deviation into a standard one.
            variance: (1.25 * self.deviation_ms.get()).powi(2),
            kept: 1.0 - loss * unmended,
        }
    }

    /// For those who know `told`.
    pub fn change_from(self, told: Self, deadline_ms: f64) -> Change {
        let doubt_ms = self.doubt_ms.get().max(told.doubt_ms.get());
        let noise_ms = 0.5 + 0.02 * told.delay_ms.get();
        let offset_ms = told.offset.ms_near(0.0);
        let delayed_ms = self.delay_ms.get() - told.delay_ms.get();
        let lagged_ms = delayed_ms + self.offset.ms_near(offset_ms) - offset_ms;
        let moved_ms = lagged_ms.abs().max(delayed_ms.abs() / 4.0);
        let is_surer = told.doubt_ms.get() > noise_ms + 2.0 * self.doubt_ms.get();
        let has_moved = moved_ms > noise_ms + 2.5 * doubt_ms;

        let loss_moved = (self.loss(0.0) - told.loss(0.0)).abs();
        let loss_doubt = self.loss_doubt.get().max(told.loss_doubt.get());
        let is_surer_of_loss = told.loss_doubt.get() > 0.01 + 2.0 * self.loss_doubt.get();
        let loss_has_moved = loss_moved > 0.002 + 1.5 * loss_doubt;

        Change::of(has_moved || is_surer, moved_ms / deadline_ms)
            .max(Change::of(loss_has_moved || is_surer_of_loss, loss_moved))
            .max(Change::in_price(told.price, self.price))
    }
}
