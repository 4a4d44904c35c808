//! Running today's rules over recorded plans and trips, with the values, history and time of then. No instrument is contacted.

mod answers;
mod candidate;
mod compare;
mod recorded;
mod replayer;
mod trip;

pub use candidate::Candidate;
pub use compare::Comparison;
pub use replayer::Replay;
