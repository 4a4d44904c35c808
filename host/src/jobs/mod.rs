//! Series of ordinary calls. A job runs by itself, so that it can outlive the call that began it.

mod conclusion;
mod job;
mod journal;
mod order;
mod outputs;
mod reading;
mod recovery;
mod roster;
mod run;
mod table;

pub use order::Order;
pub use recovery::end_killed_sweeps;
pub use roster::{Jobs, Started};
