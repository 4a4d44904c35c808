//! Running today's rules over recorded plans, with the values, history and time of then. No instrument is contacted.

mod answers;
mod candidate;
mod compare;
mod recorded;
mod replayer;

pub use candidate::Candidate;
pub use compare::Comparison;
pub use replayer::Replay;
