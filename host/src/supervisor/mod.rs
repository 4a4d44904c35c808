//! What the service does unasked, with or without a client.

mod deadlines;

pub use deadlines::{Deadlines, Duty};
