//! SCPI: from the caller's text to canonical commands, by way of IEEE 488.2 syntax and a driver's command table.

mod header;
mod parameter;
mod syntax;
mod table;
#[cfg(test)]
mod tests;

pub use header::Pattern;
pub use parameter::Argument;
pub use table::{Command, Read, Row, Table, Timing};

/// Why text is not a list of commands that can be sent.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// Counted from 1.
    pub line: usize,
    pub message: String,
}
