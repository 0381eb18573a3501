//! Many trials: which to run, and how many at once.

mod load;
mod plan;
mod runner;

pub use self::load::Budget;
pub use self::plan::{Opened, Plan, Request};
pub use self::runner::{Ending, run};
