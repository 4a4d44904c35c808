//! What the ledger records.

mod channels;
mod keys;
mod parts;
mod phase;
mod read;

pub use channels::Channels;
pub use keys::Event;
pub use parts::{
    Change, Enforce, Hashes, InstrumentChange, RecordedStep, Rejection, RuleChange, SafeStatus, Saved, StopSummary,
};
pub use phase::Phase;
