//! Shares work out among the cores.

use std::sync::Mutex;

use crate::sys::cores;

/// The results are in the order of the items.
pub fn map<I: Sync, T: Send>(items: &[I], work: impl Fn(&I) -> T + Sync) -> Vec<T> {
    let waiting = Mutex::new(items.iter().enumerate());
    let next = || {
        waiting
            .lock()
            .expect("nothing panics while it is held")
            .next()
    };
    let take_turns = || {
        let mine = std::iter::from_fn(next);
        Vec::from_iter(mine.map(|(place, item)| (place, work(item))))
    };

    let mut results = std::thread::scope(|scope| {
        let helpers = 1..cores().min(items.len());
        let helpers = Vec::from_iter(helpers.map(|_| scope.spawn(take_turns)));

        let mut results = take_turns();
        for helper in helpers {
            results.extend(helper.join().expect("the work does not panic"));
        }
        results
    });
    results.sort_unstable_by_key(|(place, _)| *place);
    results.into_iter().map(|(_, result)| result).collect()
}
