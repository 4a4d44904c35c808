//! What is wrong with SCPI text.

/// Why text is not a list of commands that can be sent.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// Counted from 1.
    pub line: usize,
    pub message: String,
}
