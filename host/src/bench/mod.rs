//! The bench as the operator has configured it, and the names that an agent adds to it.

mod connect;
mod edition;
mod edits;
mod names;
mod open;
mod registry;
mod same_server;

pub use edition::Bench;
pub use names::{Name, Names};
pub use registry::{Registered, Registry, registered};
