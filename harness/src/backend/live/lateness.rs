//! How late things ran. It is counted for every packet, so adding touches one word of memory.

use std::time::Duration;

use hdrhistogram::Histogram;

use crate::distribution::Distribution;

/// Whole µs, to 1%.
pub struct Lateness(Histogram<u64>);

impl Default for Lateness {
    fn default() -> Self {
        Self(
            Histogram::new_with_max(3_600_000_000, 2)
                .expect("an hour to two figures is a valid range"),
        )
    }
}

impl Lateness {
    pub fn add(&mut self, late: Duration, count: u64) {
        self.0.saturating_record_n(late.as_micros() as u64, count);
    }
}

/// In ms, rounded up.
impl From<Lateness> for Distribution {
    fn from(lateness: Lateness) -> Self {
        let buckets = lateness
            .0
            .iter_recorded()
            .map(|it| (it.value_iterated_to() as f64 / 1e3, it.count_at_value()));
        buckets.collect::<Vec<_>>().into()
    }
}
