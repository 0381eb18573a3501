//! Sums over time, in steps that double in length as the trial goes on, so that its length need not be known.

use std::ops::{AddAssign, Range};
use std::time::Duration;

const FINEST: Duration = Duration::from_millis(100);
const MOST_STEPS: u64 = 128;

/// The step of every series in a trial of this length. Trials of any lengths can be pooled in the longest.
pub fn step_for(length: Duration) -> Duration {
    let mut step = FINEST;
    while length > step * MOST_STEPS as u32 {
        step *= 2;
    }
    step
}

#[derive(Default)]
pub struct Steps<T> {
    doublings: u32,
    sums: Vec<T>,
}

impl<T: AddAssign + Copy + Default> Steps<T> {
    pub fn at(&mut self, since_zero: Duration) -> &mut T {
        let finest = since_zero.as_nanos() as u64 / FINEST.as_nanos() as u64;
        while finest >> self.doublings >= MOST_STEPS {
            self.double();
        }

        let index = (finest >> self.doublings) as usize;
        if index >= self.sums.len() {
            self.sums.resize(index + 1, T::default());
        }
        &mut self.sums[index]
    }

    fn double(&mut self) {
        let add_up = |pair: &[T]| {
            let mut sum = T::default();
            for &part in pair.iter() {
                sum += part;
            }
            sum
        };
        self.sums = self.sums.chunks(2).map(add_up).collect();
        self.doublings += 1;
    }

    fn step(&self) -> Duration {
        FINEST * (1 << self.doublings)
    }

    pub fn finish(mut self, length: Duration) -> Stepped<T> {
        while self.step() < step_for(length) {
            self.double();
        }

        // A last step under half of the others' length would give a wild rate.
        let step = self.step();
        let count = length.div_duration_f64(step).round() as u32;
        self.sums.resize(count as usize, T::default());
        let spans = (0..count).map(|index| step * index..length.min(step * (index + 1)));
        Stepped {
            step,
            sums: spans.zip(self.sums).collect(),
        }
    }
}

/// A sum for each step of a whole trial.
pub struct Stepped<T> {
    pub step: Duration,
    pub sums: Vec<(Range<Duration>, T)>,
}
