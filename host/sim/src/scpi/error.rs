//! The standard errors.

/// An entry of the error queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Error(pub i16, pub &'static str);

impl Error {
    pub const SYNTAX: Self = Self(-102, "Syntax error");
    pub const DATA_TYPE: Self = Self(-104, "Data type error");
    pub const EXTRA_PARAMETER: Self = Self(-108, "Parameter not allowed");
    pub const MISSING_PARAMETER: Self = Self(-109, "Missing parameter");
    pub const UNDEFINED_HEADER: Self = Self(-113, "Undefined header");
    pub const INVALID_SUFFIX: Self = Self(-131, "Invalid suffix");
    pub const CONFLICT: Self = Self(-221, "Settings conflict");
    pub const OUT_OF_RANGE: Self = Self(-222, "Data out of range");
    pub const ILLEGAL_VALUE: Self = Self(-224, "Illegal parameter value");
    pub const QUEUE_OVERFLOW: Self = Self(-350, "Queue overflow");
}

impl std::fmt::Display for Error {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{:+},\"{}\"", self.0, self.1)
    }
}
