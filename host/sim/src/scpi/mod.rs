//! The frame of a simulated SCPI instrument: a model supplies a [`Device`], and gets the rest from here.

mod data;
mod firmware;
mod parser;
mod server;

pub use data::{Bounds, real};
pub use parser::{Unit, spells};
pub(super) use server::serve;

/// What makes one model differ from another.
pub trait Device: Send + 'static {
    /// The answer to `*IDN?`.
    fn identity(&self, serial: &str) -> String;

    /// `*RST`.
    fn reset(&mut self);

    /// Carries out a command, and gives the reply if it is a query.
    fn execute(&mut self, unit: &Unit) -> Result<Reply, Error>;

    /// Lets time pass and protections act. Runs around every command.
    fn settle(&mut self);

    /// The condition registers of `STATus:OPERation` and `STATus:QUEStionable`.
    fn conditions(&self) -> [u16; 2];

    /// The state, for a report.
    fn state(&self) -> serde_json::Value;

    /// Switches on a function that can stick. False if it has none of this name.
    fn force_on(&mut self, _function: &str) -> bool {
        false
    }

    /// The answer to `*OPC?`, which most models hold back until it is true.
    fn is_complete(&mut self) -> bool {
        true
    }

    /// What an empty error queue answers.
    fn no_error(&self) -> &'static str {
        "0,\"No error\""
    }

    /// Whether the rest of a message is lost after this unit.
    fn ends_message(&self, _: &Unit) -> bool {
        false
    }

    /// Runs before a command from the front panel.
    fn before_panel(&mut self) {}

    /// Runs after a command from the front panel.
    fn after_panel(&mut self) {}

    /// How long to spend on the message that was just run.
    fn time_taken(&mut self) -> std::time::Duration {
        std::time::Duration::ZERO
    }

    fn frailty(&self) -> Option<Frailty> {
        None
    }
}

/// What an instrument's network service cannot bear.
#[derive(Clone, Copy, PartialEq)]
pub enum Frailty {
    /// A second client, or a burst of messages, hangs it until it is restarted.
    Crowding,
    /// It loses one in nine of the messages that do not come in one piece.
    SplitMessages,
}

/// Bytes, because a block need not be text.
pub type Reply = Option<Vec<u8>>;

pub fn reply(text: impl Into<String>) -> Result<Reply, Error> {
    Ok(Some(text.into().into_bytes()))
}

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
