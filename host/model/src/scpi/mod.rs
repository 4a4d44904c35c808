//! SCPI: from the caller's text to canonical commands, by way of IEEE 488.2 syntax and a driver's command table.

mod error;
mod header;
mod parameter;
mod syntax;
mod table;
#[cfg(test)]
mod tests;

pub use error::Error;
pub use header::Pattern;
pub use parameter::Argument;
pub use table::{Command, Read, Row, Table, Timing};
