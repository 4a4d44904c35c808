//! What the service does unasked, with or without a client. `rounds.rs` has the course of watching.

mod context;
mod cover;
mod deadlines;
mod handle;
mod look;
mod notes;
mod notify;
mod poller;
mod review;
mod rounds;
mod snapshot;
mod trip;
mod watchdog;
mod watcher;

pub use context::Context;
pub use deadlines::{Deadlines, Duty};
pub use handle::Supervisor;
pub use look::demands_if_live;
pub use notes::signals_left;
pub use notify::Notifier;
pub use snapshot::SignalStatus;
