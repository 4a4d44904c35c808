//! What the rules were told about the bench, as a record keeps it.

use serde::{Deserialize, Serialize};

use crate::{Observation, PastValue, Signal};

/// An observation of one instrument.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Reading {
    pub instrument: String,
    #[serde(flatten)]
    pub observation: Observation,
}

impl Reading {
    pub fn signal(&self) -> Signal {
        Signal::new(&self.instrument, &self.observation.channel, &self.observation.quantity)
    }
}

/// The answer to one question about the past.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Recollection {
    #[serde(flatten)]
    pub signal: Signal,
    /// Where the window starts, in seconds since 1970.
    pub from: f64,
    pub values: Vec<PastValue>,
}

/// A question that got no answer, in the rule's own spelling.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Unread {
    #[serde(flatten)]
    pub signal: Signal,
    /// For a question about the past, where the window starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<f64>,
    pub error: String,
}
