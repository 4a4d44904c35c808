//! The SDK's logic, with no host.

mod course;
mod draw;
mod drivers;
mod findings;
mod settings;
