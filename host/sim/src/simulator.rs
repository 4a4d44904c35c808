//! One running simulator, as its user and its tester see it.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use crate::fault::Fault;
use crate::journal::Journal;

/// A running simulator, as a configuration would describe it.
#[derive(Debug, Clone, Serialize)]
pub struct Instrument {
    pub alias: String,
    pub driver: String,
    pub model: String,
    pub address: String,
    pub description: String,
    /// For a described instrument, as TOML.
    #[serde(skip)]
    pub settings: Option<&'static str>,
}

#[derive(Clone)]
pub struct Simulator {
    pub instrument: Instrument,
    pub controls: Arc<dyn Controls>,
}

/// What a tester can do to a simulator from outside its protocol.
pub trait Controls: Send + Sync {
    fn report(&self) -> Report;
    fn state(&self) -> Value {
        self.report().state
    }
    fn panel(&self, text: &str) -> anyhow::Result<()>;
    fn fault(&self, fault: Fault) -> anyhow::Result<()>;
}

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub journal: Journal,
    pub state: Value,
}
