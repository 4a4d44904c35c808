//! The writing end of the ledger, and what the bench remembers from it.

mod queue;
mod state;
mod writer;

pub use queue::{Records, Underway};
pub use state::{Claim, LedgerState, Pending};
pub use writer::{OS_USER, RecordWriter};
