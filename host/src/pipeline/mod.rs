//! The path of one call. `change.rs` has it from top to bottom.

mod ask;
mod call;
mod change;
mod claims;
mod client;
mod confirm;
mod door;
mod driver_services;
mod hazard;
mod held;
mod judge;
mod lab;
mod liveness;
mod obstacles;
mod predicted;
mod proposal;
mod read;
mod read_back;
mod record;
mod redact;
mod reply;
mod retry;
mod rights;
mod run;
mod send;
#[cfg(test)]
mod tests;
mod tool;
mod turn;
mod twins;

pub use call::{Call, Caller, Progress};
pub use claims::{Claim, Claimant, Halt};
pub use client::{Client, Edits, View};
pub use door::admit;
pub use hazard::{Grant, Hazard};
pub use lab::{Lab, Look};
pub use liveness::{Ending, Mark};
pub use predicted::PredictedState;
pub use proposal::is_switch_off;
pub use redact::is_false_alias;
pub use reply::Reply;
pub use retry::recorded_result;
pub use rights::Rights;
pub use run::{call_instrument, run};
pub use tool::{MAX_ARGUMENT_BYTES, MAX_RESULT_CHARS, Need, Route, Tool, UNREADABLE_ARGUMENTS, tree_mib};
pub use turn::{Queue, Role};
