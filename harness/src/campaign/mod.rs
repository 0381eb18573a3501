//! Many trials: which to run, and how many at once.

mod forecast;
mod inputs;
mod load;
mod notes;
mod plan;
mod ramp;
mod request;
mod runner;
mod variants;

pub use self::load::{Budget, Jobs};
pub use self::plan::Plan;
pub use self::request::{Opened, Request};
pub use self::runner::{Ending, run};
